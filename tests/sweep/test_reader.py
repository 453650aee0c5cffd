import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycert.errors import InputError
from raycert.sweep import document
from raycert.sweep.certify import Certify
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Sweep

CLEAN = """\
output: runs/café
dataset: {path: data.npz, every: 20}
models:
  net:
    build: cifar_resnet20
    weights: w.pt
    normalize: cifar10
noise:
  - {measure: gaussian, sigma: [0.25]}
sampling: {scheme: fixed, n: 100000}
certify:
  certificates: [neyman_pearson]
  radii:
    l2: [0, 0.1, 0.2, 0.3]
    linf: [0.00784313725490196]
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("data.npz", "w.pt"):
        (tmp_path / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "sweep.yaml").write_bytes(text.encode(encoding))
        return read_sweep(tmp_path / "sweep.yaml")

    return read


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


def test_a_clean_file(read, tmp_path):
    sweep = read(CLEAN)
    assert sweep.output == str(tmp_path / "runs/café")
    assert sweep.models["net"].normalize.mean == (0.4914, 0.4822, 0.4465)
    assert sweep.certify.radii == {"l2": (0, 0.1, 0.2, 0.3), "linf": (2 / 255,)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_as_editors_save_it(read, encoding, ending):
    assert read(CLEAN.replace("\n", ending), encoding) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("100000", "1e5"),
        ("100000", "100_000"),
        ("100000", "'1E+5'"),
        ("100000", "100000.0"),
        ("[0.00784313725490196]", "2/255"),
        ("[0.00784313725490196]", "[2 / 255]"),
        ("[0.25]", ".25"),
        ("l2:", "L2:"),
        ("linf:", "L_inf:"),
        ("gaussian", "Gaussian"),
        ("fixed", "FIXED"),
        ("cifar10", "CIFAR-10"),
        ("[neyman_pearson]", "Neyman-Pearson"),
        ("w.pt", "~/w.pt"),
        ("data.npz", "./sub/../data.npz"),
        ("  - {measure", "  {measure"),
        ("[0, 0.1, 0.2, 0.3]", "{from: 0, to: 0.3, step: 0.1}"),
        ("[0, 0.1, 0.2, 0.3]", "{to: 0.35, step: 1/10}"),
        ("    normalize: cifar10", "    <<: {normalize: cifar10}"),
        ("output: ", "output:\xa0"),
        ("  - {", "\xa0 -\xa0{"),
        (CLEAN, f"```yaml\n{CLEAN}```\n"),
        ("output:", "---\n# A title\n\noutput:"),
    ],
)
def test_as_people_type_it(read, old, new):
    assert read(changed(old, new)) == read(CLEAN)


def test_names_that_yaml_would_take_for_other_things_stay_text(read, tmp_path):
    sweep = read(changed("runs/café", "2026-03-01").replace("  net:", "  0.50:"))
    assert (sweep.output, list(sweep.models)) == (str(tmp_path / "2026-03-01"), ["0.50"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sampling:", "samplng:", "line 10: samplng: .*did you mean 'sampling'"),
        ("normalize:", "normalise:", "line 7: models.net.normalise: .*did you mean 'normalize'"),
        ("sigma", "sgima", r"line 9: noise\[0\].sgima: .*did you mean 'sigma'"),
        ("gaussian", "gausian", "line 9: .*did you mean 'gaussian'"),
        ("gaussian", "uniform_l2", "line 9: .*papers differ.*'r'.*'std'"),
        ("sigma: [0.25]", "sigma: 1, std: 1", "line 9: .*exactly one of"),
        ("[0.25]", "-1", r"line 9: noise\[0\].sigma: must be greater than 0$"),
        ("[0.25]", ".nan", "line 9: .*not a usable number"),
        ("[0.25]", "true", "line 9: .*not a usable number"),
        ("[0.25]", "1/0", "line 9: .*not a usable number"),
        ("    normalize: cifar10\n", "", "line 4: .*do not record their normalisation"),
        ("w.pt", "x.pt", "line 6: models.net.weights: .*x.pt does not exist.*'raycert train'"),
        ("n: 100000", "alpha: 0.01", "line 10: sampling.alpha: .*it belongs under 'certify'$"),
        ("every: 20", "normalize: mnist", "line 2: .*it belongs under a model$"),
        ("every: 20", "output: run", "line 2: .*it belongs at the top level$"),
        ("w.pt", "{std}.pt", "line 6: .*quote text"),
        ("w.pt", "s3://key:secret@bucket/w.pt", "line 6: (?!.*secret).*credentials"),
        ("runs/café", r'"runs\test"', "line 1: output: .*control character.*with /"),
        ("runs/café", ">\n  s3://key:secret@bucket/run", "line 1: (?!.*secret).*one line"),
        ("w.pt", r'"models\025.pt"', "line 6: models.net.weights: .*control character"),
        ("w.pt", "https://example.org/w.pt", "line 6: .*only s3:// and gs://"),
        ("cifar_resnet20", "model.py", "line 5: .*name the function"),
        ("[0, 0.1, 0.2, 0.3]", "[0,25, 0,5]", "line 14: .*radii must rise"),
        ("linf:", "L2:", "line 13: .*named twice"),
        ("linf:", "l0.5:", "line 15: "),
        ("100000", "0.5", "line 10: sampling.n: .*not a whole number"),
        ("100000", "100,000", "line 10: sampling.000: "),
        ("output: runs/café\n", "", "output: is required"),
        ("sampling:", "output: again\nsampling:", 'line 10: .*duplicate key "output"'),
        ("output: ", "output\xa0", "line 1: a no-break space"),
        ("100000", "1e10", "line 10: sampling.n: passes the limit of 1,000,000,000: give a"),
        ("every: 20", "resize: 9000", "line 2: dataset.resize: passes the limit of 8,192"),
        ("every: 20", "bounds: [0, 1, 2]", "line 2: dataset.bounds: passes the limit of 2 values"),
        ("every: 20", "background: paper", "line 2: dataset.background: 'paper' is no colour"),
        ("runs/café", "data.npz", "give the run a folder of its own"),
        ("normalize: cifar10", "clamp: maybe", "line 7: models.net.clamp: must be true or false"),
        ("100000", "", "line 10: sampling.n: has no value"),
        ("    weights", "\tweights", "line 6: .*tab"),
        ("data.npz", "!!python/object/apply:os.getcwd []", "line 2: .*tag"),
        ("noise:\n  - {measure: gaussian, sigma: [0.25]}\n", "", "'net' has no noise"),
        (CLEAN, "", "is no sweep"),
        (CLEAN, CLEAN + "---\n" + CLEAN, "line 16"),
    ],
)
def test_a_mistake_gets_its_line_key_and_remedy(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(changed(old, new))


def test_all_mistakes_come_at_once_in_order(read):
    text = changed("every", "evry").replace("w.pt", "x.pt").replace("fixed", "fast")
    with pytest.raises(InputError, match=r"^3 mistakes") as caught:
        read(text)
    assert re.findall(r"line (\d+)", str(caught.value)) == ["2", "6", "10"]


def test_a_path_from_python_or_a_stored_run_may_hold_a_tab(read, tmp_path):
    keys = read(CLEAN).model_dump(mode="json", exclude_defaults=True)
    assert Sweep(**keys | {"output": tmp_path / "a\tb"}).output == f"{tmp_path}/a\tb"


def test_a_legacy_encoding_is_named(read):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(CLEAN, "cp1252")


def bomb(use):
    levels = [f"a{i + 1}: &a{i + 1} {use.replace('@', f'*a{i}')}" for i in range(25)]
    return "\n".join(["a0: &a0 {x: 1}", *levels])


@pytest.mark.parametrize(
    "text",
    [
        bomb("[@, @, @, @, @, @, @, @, @]"),
        bomb("{<<: [@, @, @, @, @, @, @, @, @]}"),
        "a: &a [*a]",
        "a: " + "[" * 200 + "]" * 200,
        "#" * (document.MAX_BYTES + 1),
        changed("[0, 0.1, 0.2, 0.3]", "{from: 0, to: 1, step: 1e-12}"),
        changed("[0, 0.1, 0.2, 0.3]", "0" + "".join(f"\n    l{q}: 0" for q in range(3, 102))),
        changed("[0.25]", str([1 + i for i in range(101)])).replace(
            "models:", "models:" + "".join(f"\n  m{i}: {{build: 'a:b'}}" for i in range(100))
        ),
    ],
    ids=["aliases", "merges", "a cycle", "nesting", "size", "a tiny step", "norms", "cells"],
)
def test_past_a_limit(read, text):
    with pytest.raises(InputError, match="limit"):
        read(text)


@pytest.mark.parametrize("n", ["1e10", "'1e999999999'", "9" * 5000])
def test_too_many_draws(read, n):
    with pytest.raises(InputError):
        read(changed("100000", n))


@given(st.integers(0, 50), st.integers(1, 99), st.integers(0, 60))
def test_a_range_holds_the_decimals_that_one_would_type(first, step, steps):
    hundredths = range(first, first + step * steps + 1, step)
    typed = {"from": first / 100, "to": hundredths[-1] / 100, "step": step / 100}
    assert Certify(radii={"l2": typed}).radii["l2"] == tuple(h / 100 for h in hundredths)


def test_a_builders_arguments_may_be_what_python_code_holds():
    args = {"width": np.int64(3), "shape": (1, np.float64(0.5)), "more": {"file": Path("a.csv")}}
    sweep = Sweep(
        output="run",
        dataset={"build": "numpy:load", "args": args},
        models={"net": {"build": "torch.nn:Linear", "args": args}},
        noise={"measure": "gaussian", "sigma": 1},
    )
    plain = '{"width": 3, "shape": [1, 0.5], "more": {"file": "a.csv"}}'
    assert json.dumps(sweep.models["net"].args) == json.dumps(sweep.dataset.args) == plain
