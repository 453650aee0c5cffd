import csv
import hashlib
import io
import json
import re
from itertools import accumulate

import pyarrow.parquet as pq
import pytest

from raycert.analysis.results import read_results
from raycert.logs import importing
from tests.runs import Chosen, make_run, raycert, spread

PUBLISHED = {
    0.25: [0.60, 0.43, 0.27, 0.00, 0.00, 0.00],
    0.50: [0.55, 0.41, 0.32, 0.23, 0.15, 0.09],
    1.00: [0.39, 0.34, 0.28, 0.22, 0.17, 0.14],
}
HEADER = "idx\tlabel\tpredict\tradius\tcorrect\ttime\n"
LOG = HEADER + (
    "0\t3\t3\t0.5\t1\t15.4\n"
    "20\t7\t-1\t0.0\t0\t0:02:31.5\n"
    "40\t4\t5\t0.9\t0\t15.7\n"
    "60\t4\t4\t0.0504\t1\t15.7\n"
)


def with_running_total(text):
    header, *rows = (line.split("\t") for line in text.splitlines())
    for row, total in zip(rows, accumulate([int(row[4]) for row in rows]), strict=True):
        row[4] = str(total)
    return "\n".join(map("\t".join, [header, *rows])).encode()


SAVED = {
    "as published": str.encode,
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "with commas": lambda text: text.replace("\t", ",").encode(),
    "in Europe": lambda text: text.replace("\t", ";").replace(".", ",").encode(),
    "with spaces": lambda text: text.replace("\t", "   ").encode(),
    "with empty rows": lambda text: (text + "\n\t\t\t\t\t\n \n").encode(),
    "with a title": lambda text: ("Résultats\n\n" + text.upper()).encode("cp1252"),
    "with a running total": with_running_total,
    "with no header": lambda text: text.partition("\n")[2].encode(),
    "with a total and no header": lambda text: with_running_total(text).partition(b"\n")[2],
    "with a late header": lambda text: re.sub(r"(.*\n)(.*\n)", r"\2\1", text, count=1).encode(),
    "with tensors": lambda text: re.sub(
        r"(?m)^(\d+)\t(\d+)\t(\d+)", r"\1\ttensor([\2], device='cuda:0')\t[\3]", text
    ).encode(),
    "with negative radii": lambda text: re.sub(r"(\d+)\t-1\t0.0", r"\1\t\1\t-0.02", text).encode(),
    "from a chat": lambda text: f"```tsv\n{text}```\n".encode(),
    "with units and a total": lambda text: (
        text.replace("\n", "\n-\t-\t-\tl2\t-\ts\n", 1) + "Total\t\t\t1.45\t2\n"
    ).encode(),
    "by an accountant": lambda text: text.replace("\t-1\t", "\t(1)\t").encode(),
}


def imported(folder, text, *flags, name="net_sigma_0.25.tsv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return raycert("import", folder / name, "--output", folder / "run", *flags)


def column(run, table, name):
    return pq.read_table(run / table)[name].to_pylist()


@pytest.mark.parametrize("how", SAVED)
def test_cohens_logs_give_their_published_table(shared_data, tmp_path, how):
    for log in (shared_data / "cohen-logs").glob("cifar10_*"):
        (tmp_path / log.name).write_bytes(SAVED[how](log.read_text()))
    run = tmp_path / "run"
    assert raycert("import", *tmp_path.glob("*.tsv"), "--output", run).exit_code == 0
    assert raycert("certify", run, "--norm", "l2", "--radii", "0.25:1.5:0.25").exit_code == 0
    table = {}
    for row in pq.read_table(run / "accuracy").to_pylist():
        table.setdefault(row["scale"], []).append(round(row["certified_accuracy"], 2))
    assert table == PUBLISHED


def test_the_short_imagenet_log_stands_out(shared_data, tmp_path):
    logs = sorted((shared_data / "cohen-logs").glob("imagenet_*"))
    unplanned = raycert("import", *logs, "--output", tmp_path).stdout
    assert "DIFFERENT EXAMPLES" in unplanned
    assert [line.split()[2] for line in unplanned.splitlines()[5:8]] == ["427", "500", "500"]
    planned = raycert("import", *logs, "--output", tmp_path, "--examples", 500).stdout
    assert "INCOMPLETE" in planned
    assert "427 of 500" in planned
    assert column(tmp_path, "accuracy", "certified_accuracy")[0] == 285 / 500
    assert not read_results(tmp_path).complete


@pytest.mark.parametrize("how", SAVED)
def test_a_log_has_radii_and_no_votes_however_it_was_saved(tmp_path, how):
    assert imported(tmp_path, SAVED[how](LOG)).exit_code == 0
    run = tmp_path / "run"
    assert column(run, "certificates", "prediction") == [3, None, 5, 4]
    assert column(run, "certificates", "radius") == [0.5, 0, 0.9, 0.0504]
    assert column(run, "certificates", "p_lower") == [None] * 4
    assert column(run, "votes", "example") == []
    assert column(run, "accuracy", "certified")[:4] == [2, 1, 1, 0]  # 0.5 counts at 0.5
    assert read_results(run).logs[0].rows["seconds"].to_pylist()[:2] == [15.4, 151.5]


@pytest.mark.parametrize(
    ("name", "flags", "model", "sigma"),
    [
        ("resnet_sigma_0.50.tsv", [], "resnet", 0.5),
        ("sigma_0.25", [], "imported", 0.25),
        ("sigma_0_25.txt", [], "sigma_0_25", None),
        ("noise_0.50", [], "imported", 0.5),
        ("resnet_noise_sd=0.25.log", [], "resnet", 0.25),
        ("noise_0.25_sigma_0.5", [], "noise_0.25", 0.5),
        ("noise_0.25", ["--sigma", "0.5"], "noise_0.25", 0.5),
        ("uniform_noise_0.25", [], "uniform_noise_0.25", None),
        ("results.CSV", [], "results", None),
        ("sigma_0.25", ["--model", "=1+1", "--sigma", "1/2"], "=1+1", 0.5),
    ],
)
def test_a_log_is_named_by_its_file_or_by_flags(tmp_path, name, flags, model, sigma):
    imported(tmp_path, LOG, *flags, name=name)
    (cell,) = pq.read_table(tmp_path / "run" / "cells").to_pylist()
    assert (cell["model"], cell["scale"], cell["scheme"]) == (model, sigma, "imported")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a certification log"),
        (b"\x89PNG\0\xff\0\0", "not a certification log"),
        ("idx\tlabel\tpredict\tcorrect\n0\t1\t1\t1\n", "not a certification log"),
        (HEADER, "no rows"),
        (LOG + "80\t1\t1\t1", "line 6: it has 4 fields"),
        (LOG.replace("\t", ",") + "80,1,1,0,5,1,15\n", "line 6: it has 7 fields"),
        (LOG + "0\t3\t3\t0.5\t1\t15.4\n", "line 6: idx 0 appears twice"),
        (LOG + "1.000\t3\t3\t0.5\t1\t1\n", "line 6: idx: the '.' in '1.000' may mark thousands"),
        (LOG + "80\tcat\t3\t0.5\t1\t1\n", "line 6: label is 'cat'"),
        (LOG + "80\t3\t3\tinf\t1\t1\n", "line 6: radius is 'inf'"),
        (LOG + "80\t3\t3\tnan\t1\t1\n", "line 6: radius is 'nan'"),
        (LOG + "80\ttensor([3, 4])\t3\t0.5\t1\t1\n", "line 6: label is 'tensor([3, 4])'"),
        (LOG.replace("radius", "p_a"), "name it with --column (p_a)"),
        ("0\t3\t3\t0.99\t0.5\t15.4\n", "needs a header"),  # the radius may be either
        (LOG.replace(HEADER, "i\ty\tpred\tp\tok\tt\n"), "needs a header"),
        (LOG + "80\t3\t3\t\t1\t1\n", "line 6: radius is ''"),
    ],
)
def test_a_bad_log_is_refused_with_its_line(tmp_path, text, cause):
    result = imported(tmp_path, text)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "flags",
    [["--examples", 3], ["--sigma", 0], ["--alpha", 0.95], ["--model", "a", "--model", "b"]],
)
def test_flags_that_cannot_be_true_are_refused(tmp_path, flags):
    result = imported(tmp_path, LOG, *flags)
    assert result.exit_code == 2
    assert flags[0] in result.stderr


@pytest.mark.parametrize("mark", [".", ",", "\N{NO-BREAK SPACE}"])
def test_other_rows_show_that_a_mark_groups_thousands(tmp_path, mark):
    imported(tmp_path, LOG + f"1{mark}000\t3\t3\t0.5\t1\t1\n1{mark}020\t3\t3\t0.5\t1\t1\n")
    assert column(tmp_path / "run", "certificates", "example")[-2:] == [1000, 1020]


def test_another_column_has_the_radii_and_a_norm_gets_radii_that_suit_it(tmp_path):
    text = "idx,label,predict,radius,Radius_Linf\n0,3,3,0.5,0.009\n1,3,3,0.9,0.016\n"
    assert "add --norm linf" in imported(tmp_path, text, "--column", "radius_linf").stderr
    assert "no single column 'r'" in imported(tmp_path, text, "--column", "r").stderr
    assert "no single column 'idx'" in imported(tmp_path, text, "--column", "idx").stderr
    imported(tmp_path, text, "--column", "radius_linf", "--norm", "linf")
    assert column(tmp_path / "run", "certificates", "radius") == [0.009, 0.016]
    assert column(tmp_path / "run", "accuracy", "radius") == [n / 255 for n in range(5)]
    assert column(tmp_path / "run", "accuracy", "certified") == [2, 2, 2, 1, 1]


def test_a_huge_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "MAX_BYTES", 50)
    assert "limit" in imported(tmp_path, LOG).stderr


def test_logs_add_up_and_namesakes_are_never_merged_silently(tmp_path):
    imported(tmp_path, LOG)
    imported(tmp_path, LOG, name="net_sigma_0.5.tsv")
    assert "Replaced" in imported(tmp_path, LOG, name="net_sigma_0.50.csv").stderr
    assert column(tmp_path / "run", "cells", "scale") == [0.25, 0.5]
    both = raycert("import", *tmp_path.glob("net_sigma_0.5*"), "--output", tmp_path / "run")
    assert both.exit_code == 2
    assert "tell them apart" in both.stderr


def test_a_sweeps_output_takes_no_logs(tmp_path):
    before = make_run(tmp_path / "run", Chosen([1])).manifest
    assert imported(tmp_path, LOG).exit_code == 2
    assert read_results(tmp_path / "run").manifest == before


@pytest.mark.parametrize("command", ["certify", "report", "export"])
@pytest.mark.parametrize("flags", [["--certificate", "tv"], ["--norm", "linf"]])
def test_what_needs_counts_is_refused(tmp_path, command, flags):
    imported(tmp_path, LOG)
    result = raycert(command, tmp_path / "run", *flags)
    assert result.exit_code == 2
    assert "needs vote counts" in result.stderr


def test_a_log_can_be_checked_and_says_what_is_assumed(tmp_path):
    imported(tmp_path, LOG)
    flags = "--norm", "l2", "--radius", 0.5, "--min-accuracy", 0.9
    result = raycert("check", tmp_path / "run", *flags)
    assert result.exit_code == 1
    assert "assumes alpha=0.001" in result.stdout
    assert raycert("check", tmp_path / "run", *flags, "--alpha", 0.01).exit_code == 2


def test_a_log_stands_beside_a_run_with_votes(tmp_path):
    imported(tmp_path, LOG)
    make_run(tmp_path / "ours", Chosen([1, 0], model="ours"), radii={"l2": [0.3], "linf": [0.1]})
    runs = tmp_path / "run", tmp_path / "ours"
    flags = "--certificate", "tv", "--html", tmp_path / "page.html", "--format", "json"
    rows = json.loads(raycert("report", *runs, *flags).stdout)["accuracy"]
    at = {row["certificate"]: row["certified"] for row in rows if row["radius"] == 0.3}
    assert at == {"as_logged": 1, "tv": 1}
    assert hashlib.sha256(LOG.encode()).hexdigest() in (tmp_path / "page.html").read_text()
    assert "Left out: net" in raycert("report", *runs, "--norm", "linf").stdout


def test_exported_radii_round_down_and_read_back_as_the_same_table(tmp_path):
    ours = make_run(tmp_path / "ours", Chosen(spread(60), first=100), certificates="neyman_pearson")
    result = raycert("export", tmp_path / "ours")
    assert result.exit_code == 0
    assert result.stdout.startswith(HEADER.replace("\n", "\t"))
    lines = csv.DictReader(io.StringIO(result.stdout), delimiter="\t")
    for line, row in zip(lines, ours.certificates.to_pylist(), strict=True):
        assert row["radius"] * (1 - 1e-5) <= float(line["radius"]) <= row["radius"]
        assert int(line["predict"]) == (-1 if row["prediction"] is None else row["prediction"])
        assert (int(line["idx"]), int(line["correct"])) == (row["example"], row["correct"])
        assert line["time"] == "0:00:01.100000"
    imported(tmp_path, result.stdout)
    assert (
        column(tmp_path / "run", "accuracy", "certified") == ours.accuracy["certified"].to_pylist()
    )
    assert raycert("export", tmp_path / "run").stdout == result.stdout


def test_an_incomplete_export_keeps_its_denominator_and_says_so(tmp_path):
    make_run(tmp_path, Chosen([None, 1, "corrupt"]))
    result = raycert("export", tmp_path)
    assert result.exit_code == 1
    assert "INCOMPLETE" in result.stderr
    assert [line.split("\t")[2] for line in result.stdout.splitlines()[1:]] == ["-1", "0", "-1"]


def test_several_cells_go_to_a_folder_under_safe_names(tmp_path):
    run, logs = tmp_path / "run", tmp_path / "logs"
    make_run(run, *(Chosen([1], model=name) for name in ("net", "../a b", "A/b")))
    assert raycert("export", run).exit_code == 2
    assert raycert("export", run, "--output", logs).exit_code == 0
    assert len({path.name.lower() for path in logs.iterdir()}) == 3
    assert sorted(tmp_path.iterdir()) == [logs, run]
    raycert("export", run, "--model", "net", "--output", tmp_path / "one.tsv")
    assert (tmp_path / "one.tsv").read_text() == (logs / "net_sigma_0.5.tsv").read_text()
