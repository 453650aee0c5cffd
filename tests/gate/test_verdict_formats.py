"""A verdict for scripts, and for a CI summary."""

import json

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from tests.gate.test_check import FAIL, REFUSED, check
from tests.runs import Chosen, make_run, raycert


def test_json_has_the_verdict_and_its_figures(tmp_path):
    make_run(tmp_path, Chosen([1] * 60 + [0] * 40), certificates="neyman_pearson")
    result = check(tmp_path, 0.9, "--json")
    signed = json.loads(result.stdout)
    assert (result.exit_code, signed["verdict"], signed["min_accuracy"]) == (FAIL, "FAIL", 0.9)
    (found,) = signed["findings"]
    assert (found["model"], found["norm"], found["certified"]) == ("net", "l2", 60)
    assert found["high"] == pytest.approx(stats.beta.ppf(0.95, 61, 40))


def test_a_users_text_stays_text_in_markdown(tmp_path):
    name = "<b>x</b> | [a](b) **PASS** `c`\n# PASS"
    make_run(tmp_path, Chosen([0] * 50, model=name), certificates="neyman_pearson")
    result = check(tmp_path, 0.9, "--markdown")
    assert result.exit_code == FAIL
    assert result.stdout.startswith("### raycert check: FAIL\n")
    tokens = MarkdownIt("commonmark").enable("table").parse(result.stdout)
    inline = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in inline} == {"text"}
    assert sum(name.replace("\n", r"\n") in part.content for part in inline) == 2
    assert [token.type for token in tokens].count("heading_open") == 1


def test_a_check_needs_a_whole_question_and_one_format(tmp_path):
    make_run(tmp_path, Chosen([1] * 50))
    assert raycert("check", tmp_path, "--norm", "l2", "--radius", 0).exit_code == REFUSED
    assert check(tmp_path, 0.5, "--max-drop", 0.1).exit_code == REFUSED
    assert check(tmp_path, 0.5, "--json", "--markdown").exit_code == REFUSED
