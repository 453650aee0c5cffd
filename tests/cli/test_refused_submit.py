"""However early a submit is refused, its run stops passing, and no other run does."""

from pathlib import Path

import pytest

from tests.runs import Chosen, make_run, raycert

PASS, UNDECIDED = 0, 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run("run", Chosen([1] * 50))


def verdict():
    question = ["--norm", "l2", "--radius", "0.25", "--min-accuracy", "0.5"]
    return raycert("check", "run", *question).exit_code


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("s.yaml --inlne", UNDECIDED),
        ("--inlne s.yaml", UNDECIDED),
        ("s.yaml --address", UNDECIDED),
        ("--address s.yaml", UNDECIDED),
        ("s.yaml inline", UNDECIDED),
        ("s.yaml --help", PASS),
        ("other.yaml run --inlne", PASS),
    ],
)
def test_a_rejected_command_line_is_recorded(line, expected):
    Path("s.yaml").write_text("output: run\n")
    Path("other.yaml").write_text("output: other\n")
    assert raycert("submit", *line.split()).exit_code == (0 if "--help" in line else 2)
    assert verdict() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dataset: {path: d.npz\noutput: run  # café\n", UNDECIDED),
        ('dataset: \'d.npz\r\noutput: "run"\r\n', UNDECIDED),
        ("output: run\n dataset: {path: d.npz}\n", UNDECIDED),
        ("output: run\n\tdataset: {path: d.npz}\n", UNDECIDED),
        ("a: [\noutput:\n  run\n", UNDECIDED),
        ("a: [\n# output: run\nargs:\n  output: run\noutput: other\n", PASS),
        ("a: [\nargs:\n  output: run\n", PASS),
        ("args: {a: 1\noutput: run\n}\noutput: other\n", PASS),
        ("output: run\n  two\n", PASS),
    ],
)
def test_a_syntax_error_does_not_hide_the_output(text, expected, encoding):
    Path("s.yaml").write_bytes(text.encode(encoding))
    assert raycert("submit", "s.yaml", "--inline").exit_code == 2
    assert verdict() == expected
