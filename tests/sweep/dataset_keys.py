"""For each key of a dataset, what to set to see whether a cell's id changes."""

NAMED = {"path": None, "name": "cifar10", "root": "data"}

CHANGES_VOTES = {
    "dataset.name": NAMED,
    "dataset.split": {"split": "train"},
    "dataset.args": {"path": None, "build": "a.py:build", "args": {"k": 1}},
    "dataset.x": {"x": "images"},
    "dataset.y": {"y": "labels"},
    "dataset.resize": {"resize": 8},
    "dataset.crop": {"crop": 8},
    "dataset.interpolation": {"resize": 8, "interpolation": "bicubic"},
    "dataset.background": {"background": "white"},
    "dataset.units": {"units": 2},
    "dataset.fixed": {"fixed": [3]},
}
LEAVES_VOTES = {
    # Each vote's `input_digest` answers for what these do to an example.
    "dataset.path": {"path": "b.npz"},
    "dataset.build": {"path": None, "build": "a.py:build"},
    "dataset.layout": {"layout": "hwc"},
    "dataset.channels": {"channels": 3},
    "dataset.class_map": {"class_map": "map.json"},
    "dataset.root": None,
    "dataset.bounds": {"bounds": [-1, 1]},  # unless the model clamps
    "dataset.start": {"start": 3},
    "dataset.stop": {"stop": 3},
    "dataset.every": {"every": 3},
    "dataset.sample": {"sample": 3},
    "dataset.seed": {"sample": 3, "seed": 3},
    "dataset.limit": {"limit": 3},
}
