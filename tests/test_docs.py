"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import importlib
import io
import operator
import re
import shlex

import numpy as np
import pytest
from PIL import Image

from raycert.cli.main import COMMANDS
from raycert.demo import write_demo
from raycert.logs.facts import FACTS
from raycert.store import schemas
from raycert.sweep.certify import Certify
from raycert.sweep.dataset import Dataset
from raycert.sweep.model import Model
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Resources, Sampling
from raycert.sweep.train import Train
from tests.runs import raycert
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert (tmp_path / "runs/points/accuracy").is_dir()


@pytest.mark.slow
def test_the_first_page_leads_to_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(tmp_path / "raycert-demo")
    [sweep] = blocks("docs/first-table.md", "yaml")
    (tmp_path / "first.yaml").write_text(sweep)
    for line in "".join(blocks("docs/first-table.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        without_ray = ["--inline"] if command == "submit" else []
        assert raycert(command, *arguments, *without_ray).exit_code == 0, line
    assert (tmp_path / "curves.pdf").is_file()


@pytest.mark.slow
def test_the_web_handler_labels_an_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(tmp_path / "raycert-demo")
    sweep = tmp_path / "raycert-demo/sweep.yaml"
    sweep.write_text(sweep.read_text().replace("limit: 200", "limit: 2"))
    assert raycert("submit", sweep, "--inline").exit_code == 0
    app, png = {}, io.BytesIO()
    exec(*blocks("docs/serving.md", "python"), app)
    with np.load("raycert-demo/fashion-mnist.npz") as data:
        Image.fromarray(data["x"][2]).save(png, "PNG")  # trousers, which are class 1
    request = {"wsgi.input": io.BytesIO(png.getvalue()), "CONTENT_LENGTH": png.tell()}
    assert app["application"](request, lambda *_: None) == [b"1"]


def test_the_reference_sweep_is_valid(tmp_path):
    [text] = blocks("docs/sweeps.md", "yaml")
    (tmp_path / "sweep.yaml").write_text(text)
    assert read_sweep(tmp_path / "sweep.yaml", lambda *_: True).sampling.n == 100_000


@pytest.mark.parametrize("page", ["development.md", "one-vote.md"])
def test_the_source_that_contributors_are_sent_to_exists(page):
    places = re.findall(r"`(\w+/\w+)\.py:?([\w.]*)`", (ROOT / "docs" / page).read_text())
    in_package = [(file, name) for file, name in places if not file.startswith("tests/")]
    assert in_package
    for file, name in in_package:
        module = importlib.import_module(f"raycert.{file.replace('/', '.')}")
        if name:
            assert callable(operator.attrgetter(name)(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}


def test_every_command_and_key_is_in_the_manual():
    sections = Dataset, Model, Sampling, Certify, Resources, Train
    keys = [key for section in sections for key in section.model_fields]
    assert [key for key in keys if not re.search(rf"`(\w+\.)?{key}\b", MANUAL)] == []
    assert [name for name in COMMANDS if f"raycert {name}" not in MANUAL] == []


def test_every_column_is_in_the_manual():
    tables = schemas.CELLS, schemas.VOTES, schemas.CERTIFICATES, schemas.ACCURACY, schemas.FAILURES
    page = (ROOT / "docs/tables.md").read_text()
    assert [name for table in tables for name in table.names if f"`{name}`" not in page] == []


def test_every_column_of_an_exported_log_is_in_the_manual():
    page = (ROOT / "docs/reports.md").read_text()
    assert [name for name in FACTS if f"`{name}`" not in page] == []
