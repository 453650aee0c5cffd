"""Inputs that are stored as numbers, mostly through .npz files."""

import hashlib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycert.data import open_dataset
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 6, 3), dtype=np.uint8)
LABELS = np.arange(12) % 4
CHW = PIXELS.transpose(0, 3, 1, 2)


@pytest.fixture
def saved(tmp_path):
    def save(x=PIXELS, y=LABELS, write=np.savez, **keys):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npz"
        write(path, x=x, y=y)
        return open_dataset(Dataset(path=path, **keys))

    return save


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (PIXELS, LABELS),
        (np.ascontiguousarray(CHW), LABELS[:, None]),
        (PIXELS / 255, LABELS.astype(float)),
        (CHW.astype(np.float32) / 255, LABELS.astype(np.uint8)),
        (np.asfortranarray(PIXELS), LABELS.astype(str)),
        ((PIXELS / 255).astype(">f8"), LABELS.astype(">i4")),
    ],
)
def test_the_same_images_give_the_same_examples_however_they_are_stored(saved, x, y, write):
    examples = saved(x, y, write)
    assert (examples.size, examples.shape) == (12, (3, 8, 6))
    labels, digests = examples.survey(range(12))
    assert labels.dtype == np.int64
    assert labels.tolist() == LABELS.tolist()
    for index in (11, 0, 5):
        truth = CHW[index].astype(np.float32) / 255
        example = examples.read(index)
        np.testing.assert_array_equal(example.x, truth, strict=True)
        assert example.x.flags.writeable
        assert example.label == LABELS[index]
        # Stored votes rest on this very recipe.
        recipe = f"{LABELS[index]}:".encode() + truth.tobytes()
        assert example.digest == digests[index] == hashlib.sha256(recipe).hexdigest()[:16]


def test_negative_zero_is_zero(saved):
    digests = saved(np.array([[0.0, 1], [-0.0, 1]]), [0, 0]).survey([0, 1])[1]
    assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("stored", "layout", "shape"),
    [
        ((), None, (1,)),
        ((7,), None, (7,)),
        ((5, 4), None, (1, 5, 4)),
        ((5, 4, 1), None, (1, 5, 4)),
        ((3, 5, 3), "hwc", (3, 3, 5)),
        ((3, 5, 3), "chw", (3, 5, 3)),
        ((8, 8, 13), "hwc", (13, 8, 8)),
    ],
)
def test_shapes(saved, stored, layout, shape):
    examples = saved(np.zeros((12, *stored)), layout=layout)
    assert examples.shape == examples.read(3).x.shape == shape


def test_own_bounds_leave_the_values_as_they_are(saved):
    assert saved(np.array([[-40.0, 900]]), [1], bounds=[-50, 1000]).read(0).x.tolist() == [-40, 900]
    np.testing.assert_array_equal(saved(bounds=[0, 255]).read(2).x, CHW[2])


def spoiled(values, bad):
    values = values.astype(float)
    values.reshape(12, -1)[7, -1] = bad
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": PIXELS.astype(float)}, "values from 0 to 255.*divide by 255"),
        ({"x": PIXELS.astype(np.int64)}, "values from 0 to 255.*store uint8"),
        ({"x": PIXELS / 127.5 - 1}, "values from -1 to 1.*already normalised"),
        ({"x": PIXELS * 10.0}, "from 0 to 2550.*set 'bounds'"),
        ({"bounds": [-1, 1]}, r"outside the bounds \[-1, 1\]"),
        ({"x": spoiled(PIXELS / 255, np.nan)}, "example 7 .* NaN"),
        ({"x": spoiled(PIXELS / 255, 1e300)}, "example 7 .* infinity"),
        ({"x": PIXELS % 2}, "only 0 and 1, but as uint8"),
        ({"x": np.zeros((12, 3, 5, 3))}, "add 'layout: chw' or 'layout: hwc'"),
        ({"x": np.zeros((12, 8, 8, 4))}, "add 'layout: chw' or 'layout: hwc'"),
        ({"x": np.zeros((12, 2, 2, 2, 2))}, r"shape \(2, 2, 2, 2\)"),
        ({"x": np.zeros((12, 0))}, r"shape \(0,\)"),
        ({"x": LABELS.astype(str)}, "not numbers"),
        ({"x": np.array([{}] * 12)}, "Python objects"),
        ({"x": PIXELS[:0], "y": LABELS[:0]}, "no examples"),
        ({"x": 3.0, "y": 1}, "one row for each"),
        ({"x": PIXELS / 255, "crop": 4}, "need greyscale or RGB images in uint8"),
        ({"y": LABELS[:5]}, "one row for each"),
        ({"y": spoiled(LABELS, 0.5)}, "example 7 .* label 0.5"),
        ({"y": spoiled(LABELS, -1)}, "example 7 .* label -1"),
        ({"y": spoiled(LABELS, np.nan)}, "example 7 .* label nan"),
        ({"y": np.eye(4)[LABELS]}, "argmax"),
        ({"y": ["1"] * 11 + ["cat"]}, "label 'cat'.*class_map"),
        ({"channels": 1}, "'channels' has no meaning"),
        ({"split": "train"}, "has no splits"),
    ],
)
def test_nonsense_is_refused(saved, change, message):
    with pytest.raises(InputError, match=message):
        saved(**change).survey(range(12))


def test_only_planned_examples_are_judged(saved):
    examples = saved(spoiled(PIXELS / 255, np.nan))
    assert len(examples.survey([0, 6, 8])[1]) == 3
    with pytest.raises(InputError, match="NaN"):
        examples.read(7)
    for index in (-1, 12):
        with pytest.raises(InputError, match="has 12 examples"):
            examples.read(index)


def test_arrays_are_found_by_their_usual_names_or_asked_for(tmp_path):
    path = tmp_path / "set.NPZ"
    with path.open("wb") as file:
        np.savez(file, Images=PIXELS, labels=LABELS)
    assert open_dataset(Dataset(path=path)).read(3).label == 3
    with path.open("wb") as file:
        np.savez(file, x_train=PIXELS, y_train=LABELS, x_test=PIXELS[:2], y_test=LABELS[:2])
    with pytest.raises(InputError, match="set 'x' to one of x_train, y_train, x_test, y_test"):
        open_dataset(Dataset(path=path))
    assert open_dataset(Dataset(path=path, x="x_test", y="y_test")).size == 2


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.pkl"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_dataset_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_dataset(Dataset(path=tmp_path / name))


def test_a_file_that_is_cut_short_in_mid_run_fails_without_killing_the_process(saved, tmp_path):
    examples = saved()
    (tmp_path / "0.npz").write_bytes(b"")
    with pytest.raises(InputError, match=r"cannot read .*0\.npz"):
        examples.read(11)


@pytest.fixture(scope="module", params=[np.savez, np.savez_compressed])
def large(request, tmp_path_factory):
    """64 MiB in which each example is filled with its own number."""
    path = tmp_path_factory.mktemp("large") / "large.npz"
    numbers = np.arange(4096, dtype=np.float32)
    request.param(path, x=np.repeat(numbers[:, None], 4096, axis=1), y=numbers)
    return Dataset(path=path, bounds=[0, 4096])


def test_a_survey_holds_a_chunk_and_not_the_file(large):
    tracemalloc.start()
    labels, _ = open_dataset(large).survey(range(4096))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.tolist() == list(range(4096))
    assert peak < 24 * 2**20


def test_any_indices_from_any_thread(large):
    examples = open_dataset(large)

    @given(st.lists(st.integers(0, 4095), max_size=12))
    def check(indices):
        with ThreadPoolExecutor(4) as pool:
            read = list(pool.map(examples.read, indices))
        labels, digests = examples.survey(indices)
        assert [example.x[-1] for example in read] == labels.tolist() == indices
        assert [example.digest for example in read] == digests

    check()
