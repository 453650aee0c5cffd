"""For each key of a model, what to set to see whether a cell's id changes."""

CHANGES_VOTES = {
    "model.build": {"build": "b.py:build"},
    "model.args": {"args": {"width": 2}},
    "model.weights": {"weights": "b.pt"},
    "model.entry": {"entry": "ema"},
    "model.normalize": {"normalize": "mnist"},
    "model.denoiser": {"denoiser": {"build": "a.py:build"}},
    "model.clamp": {"clamp": True},
    "model.ignore_keys": {"ignore_keys": "criterion.*"},
    "model.resize": {"resize": 8},
    "model.logits": {"logits": 1},
    "model.returns": {"returns": "logit"},
    "model.classes": {"classes": [0, 2]},
    "model.precision": {"precision": "bfloat16"},
    "model.seeds": {"seeds": 1, "args": {"seed": "{seed}"}},  # through what it fills in
    "model.noise": {"noise": {"measure": "gaussian", "sigma": 1}},
}
LEAVES_VOTES = {
    "model.files": {"files": "b.pt"},  # a change of their content makes a revision instead
    "model.allow_pickle": {"allow_pickle": True},
    "model.train": {"train": {"recipe": "consistency"}},
}
