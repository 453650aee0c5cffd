import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import datasets, transforms

from raycert.data import decoding, open_dataset
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset


def picture(width=8, height=8, mode="RGB", seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 4), dtype=np.uint8)
    return Image.fromarray(pixels).convert(mode)


def put(folder, *names, **looks):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed=seed, **looks).save(folder / name)


def labels_of(folder, **keys):
    examples = open_dataset(Dataset(path=folder, **keys))
    return examples.survey(range(examples.size))[0].tolist()


@pytest.mark.filterwarnings("ignore:Palette")  # from torchvision's loader
def test_a_folder_as_people_have_it_reads_as_torchvision_reads_the_clean_one(tmp_path):
    put(tmp_path, "cat/0 grey.JPG", mode="L", width=31, height=20)
    put(tmp_path, "cat/z.png", "cat/more/a.PNG", mode="RGBA", width=17, height=40)
    put(tmp_path, "cat big/b.JPEG", mode="CMYK", width=25, height=25)
    put(tmp_path, "cat big/p.png", mode="P", width=12, height=13)
    put(tmp_path, "éléphant d'Asie/ü 1.bmp", "Zebra/10.webp", "Zebra/9.tiff", width=50, height=21)
    steps = [transforms.Resize(16), transforms.CenterCrop(13), transforms.ToTensor()]
    truth = list(datasets.ImageFolder(tmp_path, transforms.Compose(steps)))
    put(tmp_path, ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png")
    for junk in (".DS_Store", "cat/.DS_Store", "cat/._z.png", "cat/Thumbs.db", "README.txt"):
        (tmp_path / junk).write_text("junk")

    examples = open_dataset(Dataset(path=tmp_path, resize=16, crop=13))
    assert (examples.size, examples.shape) == (8, (3, 13, 13))
    labels, digests = examples.survey(range(8))
    for index, (x, label) in enumerate(truth):
        example = examples.read(index)
        np.testing.assert_array_equal(example.x, x.numpy(), strict=True)
        assert (label, example.digest) == (example.label, digests[index])
        assert labels[index] == label


@given(*[st.integers(2, 60)] * 2, st.none() | st.integers(30, 40), st.integers(1, 30))
def test_resize_and_crop_give_torchvisions_pixels(width, height, resize, crop):
    original = picture(width, height)
    truth = transforms.CenterCrop(crop)(transforms.Resize(resize)(original) if resize else original)
    ours = decoding.resize_and_crop(original, Dataset(path="unused", resize=resize, crop=crop))
    np.testing.assert_array_equal(ours, truth)


def test_an_array_is_resized_like_the_same_image_in_a_file(tmp_path):
    put(tmp_path, "images/a/0.png", width=20, height=14)
    np.savez(tmp_path / "a.npz", x=np.asarray(picture(20, 14))[None], y=[0])
    one, other = (
        open_dataset(Dataset(path=tmp_path / name, resize=9, crop=8)).read(0).x
        for name in ("images", "a.npz")
    )
    np.testing.assert_array_equal(one, other)


def test_channels_follow_the_images_unless_stated(tmp_path):
    put(tmp_path, "a/0.png", "a/1.png", mode="L")
    assert open_dataset(Dataset(path=tmp_path)).shape == (1, 8, 8)
    assert open_dataset(Dataset(path=tmp_path, channels=3)).read(0).x.shape == (3, 8, 8)
    put(tmp_path, "b/0.png")
    assert open_dataset(Dataset(path=tmp_path)).shape == (3, 8, 8)


def test_the_digest_follows_the_file_the_label_and_the_decoding(tmp_path):
    put(tmp_path, "b/0.png")

    def digest(index=0, **keys):
        return open_dataset(Dataset(path=tmp_path, **keys)).read(index).digest

    seen = [digest(), digest(crop=4), digest(resize=4), digest(channels=1), digest(bounds=[0, 255])]
    (tmp_path / "b/0.png").rename(tmp_path / "b/renamed.png")
    assert digest() == seen[0]
    put(tmp_path, "a/0.png")  # makes the image example 1, with label 1
    seen.append(digest(1))
    picture(seed=9).save(tmp_path / "b/renamed.png")
    assert len({*seen, digest(1)}) == 7


def cut_short(path):
    picture(64, 64).save(path)
    path.write_bytes(path.read_bytes()[:1500])


@pytest.mark.parametrize(
    "spoil",
    [
        cut_short,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("<html>404</html>"),
        lambda path: path.symlink_to("gone.jpg"),
        lambda path: Image.new("I;16", (64, 64), 40_000).save(path, "PNG"),
    ],
)
def test_one_corrupt_image_fails_alone_by_name_and_stays_in_the_count(tmp_path, spoil):
    put(tmp_path, "a/1.jpg", "b/2.jpg", width=64, height=64)
    spoil(tmp_path / "a/0 bad.jpg")
    examples = open_dataset(Dataset(path=tmp_path))
    assert examples.survey(range(3))[0].tolist() == [0, 0, 1]
    with pytest.raises(InputError, match=r"cannot read .*a/0 bad\.jpg"):
        examples.read(0)
    assert examples.read(1).x.shape == (3, 64, 64)


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        ([], {}, "holds no images"),
        (["a.png"], {}, "a.png has no label"),
        (["train/a/0.png", "Test/a/0.png"], {}, "holds splits, not classes"),
        ([f"{number}/0.png" for number in range(11)], {}, "class 10 by its name, but class 2"),
        (["a/0.png"], {"bounds": [-1, 1]}, r"\[0, 1\] or \[0, 255\]"),
        (["a/0.png"], {"y": "label"}, "'y' has no meaning with class folders"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, keys, message):
    put(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        labels_of(tmp_path, **keys)


def test_images_of_several_sizes_are_refused_before_sampling(tmp_path):
    put(tmp_path, "a/0.png")
    put(tmp_path, "a/1.png", width=9)
    with pytest.raises(InputError, match=r"1\.png gives 9 x 8 pixels.*set 'resize' and 'crop'"):
        labels_of(tmp_path)


WORDS = ["x", "x", "n02102040", "café noir"]


@pytest.fixture
def mapped(tmp_path):
    put(tmp_path / "set", unicodedata.normalize("NFD", "café noir/0.png"), "n02102040/0.png")

    def labels(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return labels_of(tmp_path / "set", class_map=tmp_path / name)

    return labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.json", '{"café noir": 3, "n02102040": 2}'),
        ("m.json", '```json\n// ours\n{"a//b,]": 0, "café\xa0noir": 3, "n02102040": 2,}\n```'),
        ("m.txt", "```\nx\nx\nn02102040\ncafé noir\n```\n"),
        ("m.csv", "sep=,\ncafé noir,3\nn02102040,2"),
        ("m.JSON", '{"café noir": "3", "n02102040": 2.0}'),
        ("m.json", '{"3": "café noir", "2": "n02102040"}'),
        ("m.json", '{"3": ["n0", "café noir"], "2": ["n02102040", "crane"], "1": ["n1", "crane"]}'),
        ("m.json", json.dumps(WORDS)),
        ("m.json", json.dumps({"depths": [3], "id2label": dict(enumerate(WORDS))})),
        ("m.txt", "x\r\nx\r\nn02102040 English springer, spaniel\r\ncafé noir\r\n\r\n"),
        ("m.csv", "café noir,3\nn02102040,2"),
        ("m.csv", "Our classes;\r\n\r\nIndex;Name\r\n3;café noir\r\n;\r\n2 ; n02102040\r\n"),
        ("m.csv", 'wnid,words,label\nn0,"café noir",3\nn02102040,"a, b",2.0'),
        ("m.csv", ",name,index\n0,café noir,3\n1,n02102040,2"),
        ("m.tsv", "3\tcafé noir\ta, b\n2\tn02102040\tc, d"),
    ],
)
def test_class_maps_as_people_have_them(mapped, name, text, encoding):
    assert mapped(name, text, encoding) == [3, 2]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.json", '{"cafe noir": 3, "n02102040": 2}', "no class 'caf.* noir': it has 'cafe noir'"),
        ("m.json", '{"café noir": 3, "café noir": 1}', "the indices 1 and 3"),
        ("m.json", '{"café noir": -1}', "count from 0"),
        ("m.json", '{"café noir": 0.5}', "is no class map"),
        ("m.json", "3", "is no class map"),
        ("m.csv", "café noir,3\nn02102040,1.000", "line 2: .* thousands or decimals"),
        ("m.json", '{"a" 1}', "cannot read .* as JSON"),
        ("m.txt", "café noir 3\nn02102040 2", "line 1: .*use a .csv"),
        ("m.txt", "3 café noir\n2 n02102040", "line 1: .*use a .csv"),
        ("m.txt", "n02102040 2 springer\ncafé noir", "line 1: .*use a .csv"),
        ("m.txt", "café noir\n\nn02102040", "line 2"),
        ("m.csv", "0,café noir,3\n1,n02102040,2", "several columns of numbers"),
        ("m.csv", "café noir,3\nn02102040,two", "line 2"),
        ("m.csv", "café noir\nn02102040", "is no class map"),
    ],
)
def test_unclear_class_maps_are_refused(mapped, name, text, message):
    with pytest.raises(InputError, match=message):
        mapped(name, text)


def test_a_class_map_in_another_encoding_is_refused_by_name(mapped):
    with pytest.raises(InputError, match="not in UTF-8"):
        mapped("m.csv", "café noir,3", "cp1252")


@pytest.fixture
def tabled(tmp_path):
    put(tmp_path, "b é.JPEG", "sub/a.png", "unlisted.png")

    def labels(text, **keys):
        (tmp_path / "Labels.CSV").write_bytes(text.encode())
        return labels_of(tmp_path, **keys)

    return labels


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("file,wnid,class_index\nsub/a.png,n1,950\nb é.JPEG,n2,0\n", {}),
        ("\ufeffTest set;\r\n\r\nFile Name;Label\r\nsub\\a.png;950.0\r\n;\r\nb é.JPEG ; 0\r\n", {}),
        ("```csv\nfile,label\n,-\nsub/a.png,950\nb é.JPEG,0\nTotal,950\n```", {}),
        ("file;label\nsub/a.png;950,000\nb é.JPEG;0,000", {}),
        ("label\tpath\n950\t./sub/a.png\n0\tb e\u0301.JPEG", {}),
        ("photo,fine,label\nsub/a.png,950,1\nb é.JPEG,0,1", {"x": "photo", "y": "fine"}),
    ],
)
def test_a_table_of_labels_as_people_save_it(tabled, text, keys):
    assert tabled(text, **keys) == [950, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\ngone.png,1", "line 2: the folder has no image 'gone.png'"),
        ("file,label\nsub/a.png,1\nsub/a.png,2", "line 3: .*exactly one label"),
        ("file,label\nsub/a.png", "line 2: .*exactly one label"),
        ("file,label\nsub/a.png,1.000\nb é.JPEG,7", "line 2: .* thousands or decimals"),
        ("file,label\nsub/a.png,1.250\nb é.JPEG,0.5", "line 2: the label '1.250' is no whole"),
        ("file,label\n,3\nsub/a.png,1", "line 2: the folder has no image ''"),
        ("file,label\nsub/a.png,cat", "add 'class_map'"),
        ("file,label,class\nsub/a.png,1,2", "set 'y' to one of"),
        ("file,label", "lists no images"),
        ("sub/a.png,1", "has no header"),
        ("", "has no header"),
    ],
)
def test_unclear_tables_are_refused(tabled, text, message):
    with pytest.raises(InputError, match=message):
        tabled(text)


def test_a_folder_that_is_no_class_does_not_shift_the_labels(tmp_path):
    put(tmp_path, "bus/a.png", "train/a.png")
    assert labels_of(tmp_path) == [0, 1]
    (tmp_path / "annotations").mkdir()
    with pytest.raises(InputError, match="annotations holds no images"):
        labels_of(tmp_path)
    put(tmp_path, "test/a.png")
    with pytest.raises(InputError, match="splits, not classes"):
        labels_of(tmp_path)
