import importlib
import os
import sys

import pytest

from raycert import usercode
from raycert.errors import InputError


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('_SLASH_', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return f"{folder}/net.py:build"


def project(folder, value=1):
    return write(
        folder,
        net="import json, utils\nfrom parts import *\nimport loose.inner\n"
        "def build():\n    from late import LATE\n"
        "    return utils.VALUE, blocks.DEEP, loose.inner.X, LATE\n",
        utils=f"VALUE = {value}\n",
        late=f"LATE = {value}\n",
        parts_SLASH___init__="__all__ = ['blocks']\n",
        parts_SLASH_blocks="from .deep import DEEP\n",
        parts_SLASH_deep="from utils import VALUE as DEEP\n",
        parts_SLASH_unused="raise SystemExit\n",
        loose_SLASH_inner=f"X = {value}\n",
        train="raise SystemExit\n",
    )


def test_the_files_are_the_builder_and_what_it_imports(tmp_path):
    first, *rest = usercode.source_files(project(tmp_path))
    assert first == tmp_path / "net.py"
    assert {path.relative_to(tmp_path).as_posix() for path in rest} == {
        "utils.py",
        "late.py",
        "parts/__init__.py",
        "parts/blocks.py",
        "parts/deep.py",
        "loose/inner.py",
    }


def test_the_digest_follows_every_imported_file_and_no_other(tmp_path):
    build = project(tmp_path)
    seen = {usercode.source_digest(build)}
    (tmp_path / "train.py").write_text("# edited")
    assert usercode.source_digest(build) in seen
    for path in usercode.source_files(build):
        path.write_text(path.read_text() + "EDITED = 1\n")
        assert usercode.source_digest(build) not in seen
        seen.add(usercode.source_digest(build))


def test_folder_file_name_line_endings_and_bom_leave_the_identity_alone(tmp_path):
    here = project(tmp_path / "here")
    for path in usercode.source_files(project(tmp_path / "thère too")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "thère too/net.py").rename(tmp_path / "thère too/my-net.v2.py")
    there = f"{tmp_path}/thère too/my-net.v2.py:build"
    assert usercode.source_digest(here) == usercode.source_digest(there)
    assert usercode.portable_name(here) == usercode.portable_name(there) == ".py:build"
    assert usercode.load(there)() == (1, 1, 1, 1)


def test_builders_keep_their_own_siblings_even_those_imported_late(tmp_path):
    path_before = list(sys.path)
    one, two = (usercode.load(project(tmp_path / str(value), value)) for value in (1, 2))
    assert (one(), two()) == ((1, 1, 1, 1), (2, 2, 2, 2))
    assert sys.path == path_before
    assert "late" not in sys.modules


def test_loading_again_adds_no_finder(tmp_path):
    build = project(tmp_path)
    usercode.load(build)
    finders = list(sys.meta_path)
    usercode.load(build)
    assert sys.meta_path == finders


def test_a_sibling_shadows_an_installed_module_for_the_builder_alone(tmp_path):
    build = write(tmp_path, net="import pytest\nbuild = lambda: pytest.MINE", pytest="MINE = 7")
    assert usercode.load(build)() == 7
    assert sys.modules["pytest"] is pytest


def test_a_data_folder_named_like_a_library_does_not_hide_it(tmp_path):
    (tmp_path / "json").mkdir()
    build = write(tmp_path, net="import json.decoder\nbuild = lambda: json.loads('3')")
    assert usercode.load(build)() == 3


def test_a_builder_in_a_package_may_import_relatively_and_define_dataclasses(tmp_path):
    write(
        tmp_path,
        __init__="from __future__ import annotations\nimport dataclasses\nfrom .side import N\n"
        "@dataclasses.dataclass\nclass Net:\n    n: int = N\n",
        side="N = 4",
    )
    assert usercode.load(f"{tmp_path}/__init__.py:Net")().n == 4


def rewrite_unnoticeably(path, text):
    """The same size and time, which is all that cached bytecode is checked against."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_edited_file_is_run_anew_and_refused_under_its_old_digest(tmp_path):
    build = project(tmp_path)
    digest = usercode.source_digest(build)
    assert usercode.load(build, digest)()[0] == 1
    rewrite_unnoticeably(tmp_path / "utils.py", "VALUE = 2\n")
    assert usercode.load(build)()[0] == 2
    with pytest.raises(InputError, match="has changed since the run was planned"):
        usercode.load(build, digest)


def test_an_installed_module_is_found_without_importing_it_and_followed_when_edited(
    tmp_path, monkeypatch
):
    write(tmp_path, lab_zoo_SLASH___init__="", lab_zoo_SLASH_nets_SLASH_small="make = lambda: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    build, file = "lab_zoo.nets.small:make", tmp_path / "lab_zoo/nets/small.py"
    assert usercode.source_files(build) == [file]
    assert usercode.portable_name(build) == build
    digest = usercode.source_digest(build)
    assert "lab_zoo" not in sys.modules
    assert usercode.load(build)() == 1
    rewrite_unnoticeably(file, "make = lambda: 2\n")
    assert usercode.source_digest(build) != digest
    assert usercode.load(build)() == 2


@pytest.mark.parametrize("build", ["lenet", "torchvision:resnet50", "timm:hf-hub:timm/resnet18"])
def test_libraries_have_no_source(build):
    assert (usercode.source_files(build), usercode.source_digest(build)) == ([], None)
    assert usercode.portable_name(build) == build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("cifar_resnet11", "did you mean 'cifar_resnet110'"),
        ("vit", "torchvision:NAME, timm:NAME"),
        ("no_such_package.nets:make", "no module 'no_such_package.nets' is installed"),
        ("json.nets:make", "no module 'json.nets' is installed"),
        ("__main__:make", "no module '__main__'"),
        ("{}/absent.py:build", r"cannot read .*absent\.py"),
        ("{}/absent.pt2", "does not exist"),
        ("{}/net.py:build", r"side\.py is not valid Python.*line 2"),
        ("s3://bucket/net.py:build", "must be a local file"),
    ],
)
def test_mistakes_are_found_without_running_anything(tmp_path, build, message):
    write(tmp_path, net="raise SystemExit\nimport side", side="x = 1\ndef (")
    with pytest.raises(InputError, match=message):
        usercode.source_digest(build.format(tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def builds(): ...", "has no 'build': did you mean 'builds'"),
        ("build = 3", "cannot be called"),
        ("\nimport not_installed_anywhere", r"net\.py, line 2 .*install it"),
        ("import side", r"side\.py, line 1 \(ZeroDivisionError"),
        ("from fine import absent", "cannot import name 'absent' from 'fine'"),
        ("import sys; sys.exit(2)", "SystemExit"),
    ],
)
def test_failures_on_import_are_one_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        usercode.load(write(tmp_path, net=text, side="1 / 0", fine=""))


def test_a_training_script_is_told_to_guard_its_own_work(tmp_path):
    build = write(tmp_path, net="import argparse\nargparse.ArgumentParser().parse_args(['x'])\n")
    with pytest.raises(InputError, match=r"line 2 .* if __name__ == '__main__'"):
        usercode.load(build)


@pytest.mark.parametrize("is_imported_by_the_user", [False, True])
@pytest.mark.parametrize("form", ["{top}.builders:build", "{folder}/elsewhere/net.py:build"])
@pytest.mark.parametrize("file", ["{top}/arch.py", "{top}_constants.py"])
def test_an_edit_to_what_a_builder_imports_is_run(
    tmp_path, monkeypatch, file, form, is_imported_by_the_user
):
    top = tmp_path.name  # so that no two tests share a package
    texts = {
        f"{top}_constants": "VALUE = 1\n",
        f"{top}/__init__": "",
        f"{top}/arch": f"from {top}_constants import VALUE as OTHER\nVALUE = 1\n",
        f"{top}/builders": "from .arch import *\nbuild = lambda: VALUE + OTHER\n",
        "elsewhere/net": f"from {top}.builders import build\n",
    }
    write(tmp_path, **texts)
    monkeypatch.syspath_prepend(tmp_path)
    build, path = form.format(top=top, folder=tmp_path), tmp_path / file.format(top=top)
    digest = usercode.source_digest(build)
    if is_imported_by_the_user:
        importlib.import_module(f"{top}.builders")
    else:
        assert usercode.load(build)() == 2
    rewrite_unnoticeably(path, path.read_text().replace("= 1", "= 5"))
    assert usercode.load(build, digest)() == 6


def test_libraries_and_unrelated_modules_are_not_imported_again(tmp_path, monkeypatch):
    libraries = tmp_path / "site-packages"
    write(libraries, lab_library="")
    write(tmp_path, lab_unrelated="", lab_user="import lab_library\nbuild = lambda: lab_library\n")
    monkeypatch.syspath_prepend(libraries)
    monkeypatch.syspath_prepend(tmp_path)
    library, unrelated, _ = map(
        importlib.import_module, ["lab_library", "lab_unrelated", "lab_user"]
    )
    assert usercode.load("lab_user:build")() is library
    assert sys.modules["lab_unrelated"] is unrelated
