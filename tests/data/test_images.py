"""What else lies in a folder of images, and the keys that say how pixels and axes are read."""

import io
import os
import struct
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.lib import format as npy
from PIL import Image
from torchvision import transforms

import raycert
from raycert.data import open_dataset, survey
from raycert.data.preparing import Preparer
from raycert.data.unlabelled import batches_in
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from tests.data.test_folders import labels_of, picture, put
from tests.projects import Project

# Black ink: opaque, half transparent and absent.
DRAWING = np.zeros((2, 3, 4), np.uint8)
DRAWING[..., 3] = [255, 128, 0]

BUILDER = """
from pathlib import Path
import numpy as np
from PIL import Image

def images():
    return [(Image.open(Path(__file__).parent / "folder/a/0.png"), 0)]

def arrays():
    return np.load(Path(__file__).parent / "a.npz")["x"], np.array([0])
"""
MEAN_COLOUR = """
from torch import nn

def build(w):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
"""
MEAN_OF_EACH_CHANNEL = """
from torch import nn

def build(w):
    return nn.Sequential(nn.Flatten(2), nn.AdaptiveAvgPool1d(1), nn.Flatten())
"""
ENCODED = ("folder", "images.parquet", "b.py:images")
SOURCES = (*ENCODED, "a.npz", "numbers.parquet", "b.py:arrays")


def surveyed(**keys):
    spec = Dataset(**keys)
    examples = open_dataset(spec)
    return survey(spec, examples, np.arange(examples.size))


def stored_as(folder, source, pixels):
    """The keys of a dataset that holds this one image."""
    file = folder / "folder/a/0.png"
    file.parent.mkdir(parents=True)
    Image.fromarray(pixels).save(file)
    np.savez(folder / "a.npz", x=pixels[None], y=[0])
    numbers = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([pixels]))
    for name, x in (("images", [file.read_bytes()]), ("numbers", numbers)):
        pq.write_table(pa.table({"x": x, "y": [0]}), folder / f"{name}.parquet")
    (folder / "b.py").write_text(BUILDER)
    keys = {"build" if ":" in source else "path": f"{folder}/{source}"}
    return keys if source == "folder" else keys | {"layout": "hwc"}


@pytest.mark.parametrize("source", SOURCES)
def test_transparent_pixels_become_the_background(tmp_path, source):
    spec = Dataset(**stored_as(tmp_path, source, DRAWING), background="Yellow")
    red_and_green = np.array([0, 127, 255], np.float32) / 255
    truth = np.broadcast_to(np.stack([red_and_green, red_and_green, [0] * 3])[:, None], (3, 2, 3))
    np.testing.assert_array_equal(open_dataset(spec).read(0).x, truth)
    prepared = Preparer(spec, (3, 2, 3)).inputs([tmp_path / "folder/a/0.png", DRAWING])
    np.testing.assert_array_equal(prepared, [truth, truth])


@pytest.mark.parametrize("source", ENCODED)
def test_transparent_pixels_without_a_background_are_warned_of(tmp_path, source):
    keys = stored_as(tmp_path / "drawing", source, DRAWING)
    assert "give the dataset a 'background'" in surveyed(**keys).transparency
    assert surveyed(**keys, background="white").transparency is None
    assert surveyed(**stored_as(tmp_path, source, DRAWING | 255)).transparency is None
    with pytest.warns(UserWarning, match="an image has transparent pixels"):
        Preparer(Dataset(**keys), (3, 2, 3)).inputs([Image.fromarray(DRAWING)])


def test_a_palettes_transparent_colour_counts_too(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("P", (2, 2)).save(tmp_path / "a/0.gif", transparency=0)
    assert surveyed(path=tmp_path).transparency
    assert open_dataset(Dataset(path=tmp_path, background="white")).read(0).x.min() == 1


@pytest.mark.parametrize(
    ("source", "interpolation"),
    [*((source, "bicubic") for source in SOURCES), ("folder", "nearest"), ("a.npz", "lanczos")],
)
def test_interpolation_gives_torchvisions_pixels(tmp_path, source, interpolation):
    image = picture(20, 14)
    resize = transforms.Resize(7, transforms.InterpolationMode(interpolation))
    truth = transforms.ToTensor()(resize(image)).numpy()
    keys = stored_as(tmp_path, source, np.array(image)) | {"resize": 7}
    spec = Dataset(**keys, interpolation=interpolation)
    example = open_dataset(spec).read(0)
    np.testing.assert_array_equal(example.x, truth)
    assert example.digest != open_dataset(Dataset(**keys)).read(0).digest
    prepared = Preparer(spec, truth.shape).inputs([image, np.array(image)])
    np.testing.assert_array_equal(prepared, [truth, truth])


@pytest.mark.parametrize("source", ["a.npz", "a.parquet", "b.py:arrays"])
@pytest.mark.parametrize("shape", [(6, 40), (5, 4, 3), (3, 4, 5, 5)])
def test_as_is_adds_and_moves_no_axis(tmp_path, source, shape):
    x = np.random.default_rng(0).random((1, *shape), np.float32)
    np.savez(tmp_path / "a.npz", x=x, y=[0])
    pq.write_table(pa.table({"x": x.tolist(), "y": [0]}), tmp_path / "a.parquet")
    (tmp_path / "b.py").write_text(BUILDER)
    spec = Dataset(**{"build" if ":" in source else "path": f"{tmp_path}/{source}"}, layout="as_is")
    np.testing.assert_array_equal(open_dataset(spec).read(0).x, x[0], strict=True)
    preparer = Preparer(spec, shape)
    ((_, from_file),) = batches_in(str(tmp_path / "a.parquet"), preparer)
    for prepared in (from_file, preparer.inputs(x), preparer.inputs(x[0]), preparer.inputs([x[0]])):
        np.testing.assert_array_equal(prepared, x, strict=True)
    with pytest.raises(InputError, match="each of the run's inputs has shape"):
        preparer.inputs(np.moveaxis(x, 1, -1))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2, 9), (2, 3, 3, 3)])
def test_sequences_and_volumes_are_certified_and_served(tmp_path, shape):
    project = Project(tmp_path, model=MEAN_OF_EACH_CHANNEL)
    y = np.array([0, 1, 1])
    x = np.broadcast_to(np.eye(2)[y].reshape(3, 2, *[1] * (len(shape) - 1)), (3, *shape))
    project.save_data(x, y)
    run = project.submit(dataset={"layout": "as_is"})
    assert set(run.certificates["correct"].to_pylist()) == {True}
    smoothed = raycert.load(run.uri)
    assert smoothed.predict(smoothed.prepare(x)).tolist() == y.tolist()


def test_rarer_formats_count_and_other_files_are_counted_as_left_out(tmp_path):
    put(tmp_path, *(f"a/0.{kind}" for kind in ("jfif", "jpe", "avif", "jp2", "tga", "qoi", "pcx")))
    for name in ("README.md", "a/Thumbs.db", "a/.DS_Store"):
        (tmp_path / name).touch()
    examples = open_dataset(Dataset(path=tmp_path))
    assert [examples.read(index).x.shape for index in range(examples.size)] == [(3, 8, 8)] * 7
    assert surveyed(path=tmp_path).gaps is None
    picture().save(tmp_path / "a/1.eps")  # Pillow would run Ghostscript on it
    for name in ("a/2.heic", "a/3.HEIC"):
        (tmp_path / name).touch()
    assert surveyed(path=tmp_path).gaps.startswith(
        f"3 files are left out of {tmp_path} (2 .heic, 1 .eps), such as a/1.eps"
    )
    (tmp_path / "labels.csv").write_text("file,label\na/0.jpe,0\na/0.tga,0")
    assert "5 files are left out" in surveyed(path=tmp_path).gaps


def test_parquet_beside_images_is_the_dataset_only_if_they_are_none(tmp_path):
    put(tmp_path, "a/0.png")
    pq.write_table(pa.table({"note": ["indoors"]}), tmp_path / "t.parquet")
    assert labels_of(tmp_path) == [0]
    pq.write_table(pa.table({"x": [[0.5]], "y": [7]}), tmp_path / "t.parquet")
    assert labels_of(tmp_path) == [7]  # shards, with a figure
    put(tmp_path, "b/0.png")
    with pytest.raises(InputError, match=r"labelled images and also examples in t\.parquet"):
        labels_of(tmp_path)
    pq.write_table(pa.table({"image": ["a/0.png"], "label": [7]}), tmp_path / "t.parquet")
    assert labels_of(tmp_path) == [0, 1]


@pytest.mark.slow
def test_a_run_inside_the_folder_and_names_that_are_not_utf_8(tmp_path):
    project = Project(tmp_path / "set", model=MEAN_COLOUR)
    good, bad = (os.fsdecode(b"d\xe9j\xe0/caf\xe9" + end) for end in (b".png", b"2.png"))
    put(project.folder, "a/0.png", good)
    (project.folder / bad).write_text("damaged")
    dataset = {"path": ".", "bounds": [0, 1]}
    first = project.submit(dataset=dataset, output="runs/one")
    assert first.cells["examples"].to_pylist() == [3]
    assert "d\\xe9j\\xe0/caf\\xe92.png" in first.failures["reason"][0].as_py()
    picture().save(project.output / "curves.png")
    assert project.submit().votes == first.votes
    (project.folder / bad).unlink()
    preparer = Preparer(Dataset(path=project.folder), (3, 8, 8))
    names = [name for (name,), _ in batches_in(str(project.folder), preparer)]
    assert names == [f"{project.folder}/a/0.png", f"{project.folder}/d\\xe9j\\xe0/caf\\xe9.png"]
    assert next(batches_in(str(project.folder / good), preparer))[0] == names[1:]


def png_that_claims(path, width, height):
    """It has the pixels of a small one, so any attempt to decode it would show."""
    put(path.parent, path.name)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("size", "keys", "others", "message"),
    [
        ((14_000, 14_000), {}, [], "limit of 178,956,970 pixels.*store it smaller"),
        ((14_000, 14_000), {"crop": 4}, ["a/0.png"], "limit of 178,956,970 pixels"),
        ((9_000, 9_000), {}, [], "limit of 16,777,216 values.*'resize'"),
        ((1, 50_000), {"resize": 256, "crop": 224}, ["a/0.png"], "once resized, it passes"),
    ],
)
def test_a_huge_image_is_refused_by_its_header(tmp_path, size, keys, others, message):
    put(tmp_path, *others)
    png_that_claims(tmp_path / "a/huge.png", *size)
    with pytest.raises(InputError, match=rf"huge\.png.*{message}"):
        labels_of(tmp_path, **keys)


@pytest.mark.parametrize("is_column_major", [False, True])
@pytest.mark.parametrize("shape", [(10**11, 3), (2, 10**11), (-1, 3)])
def test_an_npz_header_that_claims_more_than_is_there(tmp_path, shape, is_column_major):
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, {"shape": shape, "descr": "<f4", "fortran_order": is_column_major}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, header.getvalue())
    with pytest.raises(InputError, match=r"x\.npy .* claims the shape"):
        open_dataset(Dataset(path=tmp_path / "a.npz"))


@pytest.mark.parametrize(
    ("x", "keys", "message"),
    [
        ((1, 2**24 + 1), {}, "limit of 16,777,216 values"),
        ((1, 2, 2), {"resize": 8000}, r"shape \(1, 8000, 8000\), which passes the limit"),
        ((10**8 + 1, 0), {}, "100,000,001 examples, which passes the limit"),
    ],
)
def test_huge_arrays_are_refused(tmp_path, x, keys, message):
    y = np.zeros((x[0], min(x[1], 1)), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(x, np.uint8), y=y)
    with pytest.raises(InputError, match=message):
        open_dataset(Dataset(path=tmp_path / "a.npz", **keys))
