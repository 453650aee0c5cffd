"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import re

import pytest

from raycert.cli.main import COMMANDS
from raycert.store import schemas
from raycert.sweep.certify import Certify
from raycert.sweep.dataset import Dataset
from raycert.sweep.model import Model
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Resources, Sampling
from raycert.sweep.train import Train
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert (tmp_path / "runs/points/accuracy").is_dir()


@pytest.mark.parametrize("page", ["README.md", "docs/sweeps.md"])
def test_the_sweeps_are_valid(page, tmp_path):
    [text] = blocks(page, "yaml")
    (tmp_path / "sweep.yaml").write_text(text)
    assert read_sweep(tmp_path / "sweep.yaml", lambda *_: True).sampling.n == 100_000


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
