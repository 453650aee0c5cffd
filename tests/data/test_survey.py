"""What the driver learns about a dataset before it samples."""

import gzip
from contextlib import suppress
from math import comb

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.stats import hypergeom

from raycert.data import open_dataset, survey
from raycert.data.shards import refuse_incomplete
from raycert.data.skew import _smaller_tail, compare_labels, is_grouped_by_class
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from tests.data.test_parquet import png, write


def vectors(rows, seed=0):
    return np.random.default_rng(seed).random((rows, 4))


def surveyed(**keys):
    spec = Dataset(**keys)
    examples = open_dataset(spec)
    return survey(spec, examples, spec.subset(examples.size))


def saved(folder, labels, x=None):
    x = vectors(len(labels)) if x is None else x
    np.savez(folder / "data.npz", x=x, y=labels)
    return str(folder / "data.npz")


def test_a_survey_describes_the_subset_and_the_whole(tmp_path):
    found = surveyed(path=saved(tmp_path, [0, 1, 2] * 10), every=7)
    assert found.labels.tolist() == [0, 1, 2, 0, 1]
    assert len(set(found.digests)) == 5
    assert (found.files, found.size, found.skew, found.copies) == (1, 30, None, None)


def test_the_head_of_sorted_data_is_no_sample(tmp_path):
    assert surveyed(path=saved(tmp_path, np.repeat([0, 1, 2], 130)), stop=140).skew == (
        "the examples kept by 'stop' are no sample of the dataset, as class 0 is 92.9% of 140 "
        "examples kept but 0% of 250 left out: remove 'stop', and choose examples at random "
        "with 'sample'"
    )


SORTED = np.repeat(np.arange(3), 130)


def as_parquet(folder):
    words = np.array(["cat", "dog", "eel"])[SORTED].tolist()
    (folder / "map.json").write_text('["cat", "dog", "eel"]')
    write(folder / "a.parquet", x=vectors(390).tolist(), y=[*words[:-2], "unknown", None])
    return {"path": folder / "a.parquet", "class_map": folder / "map.json"}


def as_class_folders(folder):
    for index, label in enumerate(SORTED):
        (folder / f"c{label}").mkdir(exist_ok=True)
        (folder / f"c{label}/{index}.png").write_bytes(png(index % 256)["bytes"])
    return {"path": folder}


def as_builder(folder):
    (folder / "items.py").write_text(
        "def items():\n    return [([i / 400], i // 130) for i in range(390)]"
    )
    return {"build": f"{folder}/items.py:items"}


@pytest.mark.parametrize("source", [as_parquet, as_class_folders, as_builder])
def test_skew_is_seen_in_every_kind_of_source(tmp_path, source):
    keys = source(tmp_path)
    assert "class 0 is 100% of 100 examples kept" in surveyed(**keys, limit=100).skew
    assert "class 0 is 100% of 5 examples kept" in surveyed(**keys, limit=5).skew
    assert surveyed(**keys, every=20).skew is None


@pytest.mark.parametrize(
    ("labels", "keys", "cause"),
    [
        (SORTED, {"start": 260}, "'start'"),
        (np.repeat([0, 1], 500), {"limit": 16}, "'limit'"),  # too few labels to tell alone
        (np.repeat([0, 1], [900, 100]), {"limit": 60}, "'limit'"),
        (np.repeat([0, 1] * 5, 100), {"start": 990}, "'start'"),
        (SORTED, {"stop": 140, "sample": 30}, "'stop'"),
        (np.arange(1000) % 10, {"every": 20}, "'every'"),
        (np.repeat(np.arange(1000), 50), {"limit": 500}, "'limit'"),
        (np.repeat(np.arange(1000), 2), {"stop": 1000}, "'stop'"),  # each class is too rare to tell
    ],
)
def test_skew_names_the_key_that_causes_it(tmp_path, labels, keys, cause):
    assert f"remove {cause}, and" in surveyed(path=saved(tmp_path, labels), **keys).skew


@pytest.mark.parametrize(
    "labels",
    [
        np.repeat(np.arange(1000), 50),  # as ImageNet is sorted
        np.random.default_rng(0).permutation(np.arange(10_000) % 10),  # as CIFAR-10 is shuffled
    ],
)
def test_ordinary_subsets_of_ordinary_test_sets_have_no_skew(tmp_path, labels):
    path = saved(tmp_path, labels)
    for keys in ({"every": 20}, {"every": 100}, {"sample": 500}, {"sample": 500, "limit": 50}):
        assert surveyed(path=path, **keys).skew is None


@pytest.mark.parametrize(("kind", "bad"), [(np.uint8, 2), (float, np.nan), (str, "unknown")])
def test_labels_of_any_type_are_compared_and_a_bad_one_left_out_is_no_fault(tmp_path, kind, bad):
    labels = np.append(SORTED, bad).astype(kind)
    assert "class 0 is 100% of 100" in surveyed(path=saved(tmp_path, labels), limit=100).skew


def test_a_small_subset_is_blamed_only_for_an_unlike_stretch_of_grouped_data(tmp_path):
    labels = np.repeat([0, 1], 500)
    for keys in ({"every": 333}, {"start": 492, "stop": 508}, {"sample": 3}):
        assert surveyed(path=saved(tmp_path, labels), **keys).skew is None
    np.random.default_rng(0).shuffle(labels)
    labels[:8] = 0
    assert surveyed(path=saved(tmp_path, labels), limit=8).skew is None


def test_shuffled_labels_are_not_taken_for_grouped():
    random = np.random.default_rng(0)
    for size, classes in random.integers([1, 1], [300, 12], (500, 2)):
        shares = random.dirichlet(np.ones(classes))
        assert not is_grouped_by_class(random.choice(classes, size, p=shares))


def test_a_random_sample_is_never_blamed_for_bad_luck(tmp_path):
    labels = np.zeros(400, int)
    labels[Dataset(path="unused", sample=50).subset(400)] = 1
    assert surveyed(path=saved(tmp_path, labels), sample=50).skew is None


def test_false_alarms_are_as_rare_as_promised():
    """The exact chance of an alarm, over every way to keep 40 of 100 examples of two classes."""
    chance = 0
    for ones in range(41):
        kept, rest = np.repeat([0, 1], [40 - ones, ones]), np.repeat([0, 1], [10 + ones, 50 - ones])
        if compare_labels(kept, rest):
            chance += comb(50, ones) * comb(50, 40 - ones) / comb(100, 40)
    assert 0 < chance <= 1e-4


@pytest.mark.parametrize(
    ("count", "total", "kept", "rest"),
    [(0, 50, 2500, 47_500), (130, 130, 140, 250), (9, 1000, 500, 9500), (5, 95, 10, 90)],
)
def test_the_tails_are_those_of_scipy(count, total, kept, rest):
    law = hypergeom(kept + rest, total, kept)
    truth = min(law.cdf(count), law.sf(count - 1))
    assert _smaller_tail(count, total, kept, rest) == pytest.approx(truth, rel=1e-8, abs=0)


def test_many_copied_images_are_reported_and_a_stray_few_are_not(tmp_path):
    x = np.random.default_rng(0).random((100, 8, 8))
    x[98:] = x[:2]
    assert surveyed(path=saved(tmp_path, [0] * 100, x)).copies is None
    x[70:] = x[:30]
    assert surveyed(path=saved(tmp_path, [0] * 100, x)).copies.startswith(
        "30 of the 100 images are exact copies of others (example 70 repeats example 0)"
    )


@pytest.mark.parametrize("rows", [20, 200])
def test_long_continuous_vectors_stored_twice_are_reported(tmp_path, rows):
    x = np.tile(np.random.default_rng(0).random((rows, 784)), (2, 1))
    copies = surveyed(path=saved(tmp_path, [0] * len(x), x)).copies
    assert copies.startswith(f"{rows} of the {2 * rows} vectors are exact copies")


@pytest.mark.parametrize(("features", "decimals"), [(4, 6), (784, 0), (100, 1)])
def test_short_or_discrete_vectors_may_repeat(tmp_path, features, decimals):
    x = np.tile(np.random.default_rng(0).random((100, features)).round(decimals), (2, 1))
    assert surveyed(path=saved(tmp_path, [0] * len(x), x)).copies is None


def test_empty_files_are_not_taken_for_copies(tmp_path):
    (tmp_path / "cat").mkdir()
    Image.new("L", (8, 8)).save(tmp_path / "cat/0.png")
    for number in range(1, 9):
        (tmp_path / f"cat/{number}.png").touch()
    found = surveyed(path=tmp_path)
    assert (found.files, found.copies) == (9, None)


def write_shards(folder, parts):
    for name, x in parts.items():
        write(folder / f"{name}.parquet", x=x.tolist(), y=[0] * len(x))
    return folder


def numbered(folder, names):
    return write_shards(folder, {name: vectors(3, seed) for seed, name in enumerate(names)})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["test-00000-of-00002"], "only 1 of the 2 shards"),
        (["data/test-00001-of-00002-5f3a"], "only 1 of the 2 shards"),
        (["test-00000-of-00002", "test-00000-of-00002 (1)"], "only 1 of the 2 shards"),
        (["part_1_of_3", "part_3_of_3"], "only 2 of the 3 shards"),
        (["0000", "0002"], "no shard 1"),
        (["part.0", "part.1", "part.3"], "no shard 2"),
    ],
)
def test_an_incomplete_series_of_shards_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        surveyed(path=numbered(tmp_path, names))


@pytest.mark.parametrize(
    "names",
    [
        ["test-00000-of-00002", "test-00001-of-00002", "train-00003-of-00009"],
        ["part_1_of_2", "part_2_of_2"],
        ["data_2019", "data_2021"],
        ["site_1", "site_3"],
    ],
)
def test_a_complete_series_is_read(tmp_path, names):
    found = surveyed(path=numbered(tmp_path, names))
    assert (found.files, found.size, found.gaps) == (2, 6, None)


SPARK = "part-0000{}-3f2a9c1e-c000.snappy"


@pytest.mark.parametrize(
    ("pattern", "numbers", "missing"),
    [
        (SPARK, [0, 2], 1),
        (SPARK, [1, 2], 0),
        (SPARK, [1], 0),
        (SPARK, [0, 1, 2], None),
        ("part-{}.snappy", [0, 2], 1),
        ("part-{}.snappy", [1, 2], None),
        ("test-{}.zstd", [0, 2], 1),
        ("000{}", [0, 5], 1),
        ("7_00000{}_000000", [0, 2], 1),
        ("3f2a9c1e" * 4 + "-{}", [0, 2], 1),
        ("part-{}", [0, 1000, 2000], None),
        ("{}", [2019, 2021], None),
        ("class_{}", [0, 7], None),
        ("{}_digit", [0, 7], None),
    ],
)
def test_a_gap_that_may_be_innocent_is_a_warning(tmp_path, pattern, numbers, missing):
    gaps = surveyed(path=numbered(tmp_path, map(pattern.format, numbers))).gaps
    assert gaps is None if missing is None else f"but no shard {missing}," in gaps


def test_one_folder_does_not_complete_the_series_of_another():
    names = ["en/test-0-of-2.parquet", "en/test-1-of-2.parquet", "de/test-0-of-2.parquet"]
    with pytest.raises(InputError, match="only 1 of the 2 shards 'de/test-"):
        refuse_incomplete("data", names)


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        (vectors(101), vectors(101), {"every": 20}),  # no row is planned twice
        (vectors(5), vectors(5), {}),
        (vectors(100).round(), vectors(100).round(), {}),
        (vectors(100), vectors(40), {}),
        (vectors(100), vectors(100)[::-1], {}),
        (vectors(200)[:150], vectors(200)[100:], {}),
    ],
)
def test_shards_with_the_same_rows_are_refused(tmp_path, first, second, keys):
    write_shards(tmp_path, {"test (1)": first, "test": second})
    with pytest.raises(InputError, match=r"test \(1\).parquet and .*test.parquet hold the same"):
        surveyed(path=tmp_path, **keys)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_discrete_rows_may_repeat_between_shards(tmp_path, is_sorted):
    x = (vectors(600) > 0.8).astype(float)
    x = x[np.lexsort(x.T)] if is_sorted else x
    write_shards(tmp_path, dict(enumerate(np.split(x, 6))))
    assert surveyed(path=tmp_path).size == 600


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_damaged_archive_is_refused_whatever_the_subset(tmp_path, save, order):
    x = np.random.default_rng(0).integers(256, size=(2000, 16), dtype=np.uint8)
    save(tmp_path / "a.npz", x=np.asarray(x, order=order), y=[0] * 2000)
    flip(tmp_path / "a.npz", 20_000)
    with pytest.raises(InputError, match=r"cannot read .*a\.npz .*CRC"):
        surveyed(path=tmp_path / "a.npz", limit=1)


def test_no_damage_to_an_archives_headers_gives_other_examples(tmp_path):
    path = tmp_path / "data.npz"
    truth = surveyed(path=saved(tmp_path, [0] * 200)).digests
    for at in [*range(130), *range(-130, 0)]:
        flip(path, at)
        with suppress(InputError):
            assert surveyed(path=path).digests == truth
        flip(path, at)


@pytest.mark.parametrize("column", [0, 1])
def test_a_damaged_page_is_refused_by_the_name_of_its_shard(tmp_path, column):
    for seed, path in enumerate([tmp_path / "0.parquet", tmp_path / "1.parquet"]):
        table = pa.table({"x": vectors(50, seed).tolist(), "y": [0] * 50})
        pq.write_table(
            table, path, compression="none", use_dictionary=False, write_page_checksum=True
        )
    page = pq.read_metadata(path).row_group(0).column(column)
    flip(path, page.data_page_offset + page.total_compressed_size - 8)
    with pytest.raises(InputError, match=r"cannot read .*1\.parquet .*CRC"):
        surveyed(path=tmp_path)


@pytest.mark.parametrize("name", ["0", "1"])
def test_a_shard_that_is_cut_short_is_named(tmp_path, name):
    path = numbered(tmp_path, ["0", "1"]) / f"{name}.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"cannot read .*{name}\.parquet"):
        surveyed(path=tmp_path)


@pytest.mark.parametrize("name", ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"])
def test_a_damaged_gzip_file_is_named(tmp_path, name):
    rows = 20_000
    for stem, shape in {"images-idx3": (rows, 1, 1), "labels-idx1": (rows,)}.items():
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
        content = gzip.compress(header + bytes(rows), compresslevel=0)
        (tmp_path / f"t10k-{stem}-ubyte.gz").write_bytes(content)
    flip(tmp_path / name, -100)
    with pytest.raises(InputError, match=f"cannot read .*{name} .*CRC"):
        surveyed(name="mnist", root=tmp_path, limit=1)


def test_no_damage_to_a_png_gives_other_pixels(tmp_path):
    (tmp_path / "cat").mkdir()
    path, pixels = tmp_path / "cat/a.png", np.arange(16, dtype=np.uint8).reshape(4, 4)
    Image.fromarray(pixels).save(path, compress_level=0)
    examples = open_dataset(Dataset(path=tmp_path, bounds=(0, 255)))
    for at in range(path.stat().st_size - 12):  # the last 12 bytes only mark the end
        flip(path, at)
        with pytest.raises(InputError, match=r"cannot read .*a\.png"):
            examples.read(0)
        flip(path, at)
    np.testing.assert_array_equal(examples.read(0).x[0], pixels)


@pytest.mark.parametrize(
    ("kind", "bounds", "is_8_bit"),
    [
        (np.uint8, (0, 1), True),
        (np.uint8, (0, 255), True),
        (np.uint8, (0, 16), False),
        (np.float32, (0, 255), False),
    ],
)
def test_only_uint8_over_its_whole_range_is_8_bit(tmp_path, kind, bounds, is_8_bit):
    path = saved(tmp_path, [0] * 4, np.arange(16, dtype=kind).reshape(4, 4))
    assert surveyed(path=path, bounds=bounds).is_8_bit is is_8_bit


def test_decoded_images_are_8_bit(tmp_path):
    assert surveyed(**as_class_folders(tmp_path), limit=2).is_8_bit


def test_one_item_in_floats_makes_a_dataset_not_8_bit(tmp_path):
    (tmp_path / "items.py").write_text(
        "import numpy as np\ndef items(): return [(np.uint8([9]), 0), (np.float32([0.3]), 0)]"
    )
    assert surveyed(build=f"{tmp_path}/items.py:items", limit=1).is_8_bit
    assert not surveyed(build=f"{tmp_path}/items.py:items").is_8_bit
