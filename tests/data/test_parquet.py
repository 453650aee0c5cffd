import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raycert.data import open_dataset, parquet
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

X = np.random.default_rng(0).random((50, 4), dtype=np.float32)
Y = np.arange(50) % 7


def write(path, rows_a_group=16, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=rows_a_group)
    return path


def png(value):
    file = io.BytesIO()
    Image.new("RGB", (5, 4), (value, 0, 255)).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": f"{value}.png"}


@pytest.mark.parametrize(
    "x",
    [
        pa.array(X.tolist()),
        pa.array(list(X), pa.large_list(pa.float32())),
        pa.FixedSizeListArray.from_arrays(X.reshape(-1), 4),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    ],
)
def test_vectors_equal_those_of_an_npz_in_any_order_and_thread(tmp_path, monkeypatch, x):
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 400)  # several batches in each row group
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    truth = open_dataset(Dataset(path=tmp_path / "a.npz"))
    examples = open_dataset(Dataset(path=write(tmp_path / "a.parquet", id=Y, features=x, label=Y)))
    assert (examples.size, examples.shape) == (50, (4,))
    shuffled = np.random.default_rng(1).permutation(50)
    for indices in (range(50), range(3, 50, 9), shuffled):
        assert examples.survey(indices)[1] == truth.survey(indices)[1]
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(examples.read, shuffled))
    np.testing.assert_array_equal([example.x for example in read], X[shuffled])


def test_nested_lists_are_images_and_names_go_through_the_class_map(tmp_path):
    (tmp_path / "map.json").write_text('["cat", "dog"]')
    words = pa.array(["dog", "cat"]).dictionary_encode()
    path = write(tmp_path / "a.parquet", pixels=X[:2].reshape(2, 2, 2).tolist(), animal=words)
    spec = Dataset(path=path, x="pixels", y="animal", class_map=tmp_path / "map.json")
    x, label, _ = open_dataset(spec).read(0)
    np.testing.assert_array_equal(x, X[0].reshape(1, 2, 2))
    assert label == 1


def test_a_hugging_face_repository_gives_one_split_with_its_shards_in_order(tmp_path):
    for name, values in {"test-10": [3], "test-9": [1, 2], "train-0": [7]}.items():
        write(tmp_path / f"data/{name}.parquet", img=[png(v) for v in values], label=values)
    (tmp_path / "README.md").write_text("# A dataset")
    examples = open_dataset(Dataset(path=tmp_path))
    labels, digests = examples.survey(range(examples.size))
    assert (labels.tolist(), examples.shape) == ([1, 2, 3], (3, 4, 5))
    assert (examples.read(2).x[:, 0, 0] * 255).tolist() == [3, 0, 255]
    assert examples.read(2).digest == digests[2]
    assert open_dataset(Dataset(path=tmp_path, split="train")).read(0).label == 7
    with pytest.raises(InputError, match="set 'split' to test or train"):
        open_dataset(Dataset(path=tmp_path, split="validation"))


def test_a_corrupt_or_absent_image_fails_alone(tmp_path):
    images = [{"bytes": b"junk", "path": "bad.png"}, None, png(1)]
    examples = open_dataset(Dataset(path=write(tmp_path / "a.parquet", image=images, y=[0, 1, 2])))
    assert examples.survey(range(3))[0].tolist() == [0, 1, 2]
    for index, name in enumerate([r"row 0 of .*\(bad\.png\)", "row 1 of .*no bytes"]):
        with pytest.raises(InputError, match=name):
            examples.read(index)
    assert examples.read(2).label == 2


def test_a_worker_reads_only_the_row_groups_of_its_examples(tmp_path):
    path = write(tmp_path / "a.parquet", x=X.tolist(), y=Y)
    middle = pq.read_metadata(path).row_group(1).column(0)
    with path.open("r+b") as file:
        file.seek(middle.dictionary_page_offset)
        file.write(b"\xff" * middle.total_compressed_size)
    examples = open_dataset(Dataset(path=path))
    with pytest.raises(InputError, match=r"cannot read .*a\.parquet"):
        examples.read(20)
    np.testing.assert_array_equal(examples.read(40).x, X[40])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [[0.5], [0.5, 0.5]], "y": [0, 1]}, "lists of 1 and of 2"),
        ({"x": [[0.5], None], "y": [0, 1]}, "column 'x' .* empty"),
        ({"x": [[0.5], [None]], "y": [0, 1]}, "column 'x' .* empty"),
        ({"x": [[0.5], [0.5]], "y": [0, None]}, "column 'y' .* empty"),
        ({"image": [png(0), png(1)], "label": [0, -1]}, "example 1 .* label -1"),
        ({"image": [{"bytes": None, "path": "a.png"}], "label": [0]}, "no image that can be read"),
        ({"img": [png(0)], "fine_label": [0], "coarse_label": [0]}, "set 'y' to one of img, fine"),
        ({"image": ["a.png"], "label": [0]}, "not numbers"),
        ({"x": pa.array([], pa.list_(pa.float32())), "y": pa.array([], pa.int8())}, "no examples"),
    ],
)
def test_nonsense_is_refused(tmp_path, columns, message):
    path = write(tmp_path / "a.parquet", **columns)
    with pytest.raises(InputError, match=message):
        open_dataset(Dataset(path=path)).survey([0, 1])


@pytest.mark.parametrize(
    ("second", "column", "message"),
    [("a/1.parquet", "z", "differ in column 'x'"), ("b/0.parquet", "x", "one folder of shards")],
)
def test_shards_of_different_datasets_are_not_joined(tmp_path, second, column, message):
    write(tmp_path / "a/0.parquet", x=X.tolist(), y=Y)
    write(tmp_path / second, **{column: X.tolist()}, y=Y)
    with pytest.raises(InputError, match=message):
        open_dataset(Dataset(path=tmp_path))


@pytest.mark.parametrize(
    ("sizes", "keys", "expected"),
    [
        ({"train": 9, "val": 2}, {"split": "validation"}, 2),
        ({"test": 3, "dev": 5, "extra": 7}, {}, 3),
        ({"train": 9}, {}, 9),
        ({"train": 9, "val": 2}, {}, None),
        ({"train": 9, "holdout": 2}, {}, None),
        ({"train": 9}, {"split": "test"}, None),
    ],
)
def test_splits_are_never_merged_or_swapped(tmp_path, sizes, keys, expected):
    for name, rows in sizes.items():
        write(tmp_path / f"{name}.parquet", x=X[:rows].tolist(), y=Y[:rows])
    if expected:
        assert open_dataset(Dataset(path=tmp_path, **keys)).size == expected
    else:
        with pytest.raises(InputError, match="has no 'test' files"):
            open_dataset(Dataset(path=tmp_path, **keys))
