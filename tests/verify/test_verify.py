import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.driver.test_revisions import Clinic
from tests.runs import raycert
from tests.support import ROOT

AGREES, DISAGREES, CANNOT_TELL = 0, 1, 2


@pytest.fixture
def clinic(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.submit()
    return clinic


def verify(clinic, *flags):
    return raycert("verify", clinic.output, *flags)


def edit(folder, change, **where):
    """Change the stored rows with these values."""
    for file in folder.glob("*.parquet"):
        table = pq.read_table(file)
        rows = [
            row | change(row) if where.items() <= row.items() else row for row in table.to_pylist()
        ]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_a_sound_run_agrees_and_says_what_was_covered(tmp_path, scheme):
    clinic = Clinic(tmp_path)
    clinic.submit(sampling={"scheme": scheme})
    whole, some = verify(clinic, "--all"), verify(clinic, "--stages", 3, "--seed", 1)
    assert (whole.exit_code, some.exit_code) == (AGREES, AGREES)
    assert "(100.00%)" in whole.stdout
    assert "AGREES: fever, gaussian sigma=0.5: 3 of " in some.stdout
    assert verify(clinic, "--stages", 3, "--seed", 1).stdout == some.stdout


def test_the_choice_cannot_be_foreseen_without_a_seed(clinic):
    assert len({verify(clinic, "--stages", 60).stdout for _ in range(12)}) > 1


def test_one_moved_vote_is_found_and_named(clinic):
    one_more = {"classes": [0, 1], "counts": [1, 299]}
    edit(clinic.output / "votes", lambda _: one_more, example=70, stage=1)
    found = verify(clinic, "--all")
    assert found.exit_code == DISAGREES
    assert "fever, gaussian sigma=0.5: example 70, stage 1: class 0 had 1 of 300" in found.stdout


@pytest.mark.parametrize(
    ("table", "change", "where", "said"),
    [
        (
            "certificates",
            lambda row: {"radius": row["radius"] * 1.001},
            {"example": 50},
            "example 50",
        ),
        ("certificates", lambda _: {"prediction": 0}, {"example": 50}, "stored prediction is 0"),
        (
            "accuracy",
            lambda row: {"certified": row["certified"] + 1},
            {"radius": 0.5},
            "radius 0.5",
        ),
        ("votes", lambda _: {"label": 0}, {"example": 3, "stage": 1}, "example 3, stage 1"),
        (
            "votes",
            lambda _: {"classes": [1], "counts": [301]},
            {"example": 3, "stage": 1},
            "add up",
        ),
    ],
)
def test_an_edited_table_disagrees(clinic, table, change, where, said):
    edit(clinic.output / table, change, **where)
    found = verify(clinic, "--stages", 1)
    assert (found.exit_code, said in found.stdout) == (DISAGREES, True)


def test_an_edited_record_disagrees(clinic):
    manifest = json.loads((clinic.output / "run.json").read_text())
    manifest["cells"][0]["examples"] = 90
    (clinic.output / "run.json").write_text(json.dumps(manifest))
    assert verify(clinic).exit_code == DISAGREES


def test_another_model_disagrees(clinic):
    assert verify(clinic.set_limits(38.1), "--all").exit_code == DISAGREES


def test_votes_of_another_device_get_a_test_whose_error_is_stated(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.submit(sampling={"n": 3000})
    clinic.pretend_device("NVIDIA H100")
    found = verify(clinic, "--all")
    assert (found.exit_code, "probability at most 1e-06" in found.stdout) == (AGREES, True)
    assert verify(clinic.set_limits(38.2), "--all").exit_code == DISAGREES


@pytest.mark.parametrize("lost", ["code", "data", "table", "side file"])
def test_it_cannot_tell_without_what_the_run_was_made_from(clinic, lost):
    if lost == "code":
        (clinic.folder / "model.py").write_text("raise SystemExit(0)")
    elif lost == "data":
        clinic.save_data(clinic.x + 1, clinic.y)
    elif lost == "table":
        shutil.rmtree(clinic.output / "accuracy")
    else:
        (clinic.folder / "limit.json").unlink()
    assert verify(clinic).exit_code == CANNOT_TELL


@pytest.mark.parametrize("name", ["fixed", "adaptive"])
def test_a_moved_run_of_format_1_agrees_given_its_sweep(name):
    folder = ROOT / "tests/store/format-1"
    found = raycert("verify", folder / name, "--all", "--sweep", folder / f"{name}.yaml")
    assert (found.exit_code, "(100.00%)" in found.stdout) == (AGREES, True)
