"""Labels as papers print them. Only raycert's own words change, and never a user's."""

# ruff: noqa: RUF001  (Greek letters are meant)

from collections.abc import Sequence
from dataclasses import replace

from raycert.analysis.curves import name_of, varying
from raycert.analysis.seeds import Series
from raycert.report.setting import settings_of
from raycert.report.wording import some

_PROPER_NAMES = {
    "gaussian": "Gaussian",
    "laplace": "Laplace",
    "uniform_l1": "uniform ℓ1",
    "uniform_l2": "uniform ℓ2",
    "uniform_linf": "uniform ℓ∞",
    "neyman_pearson": "Neyman-Pearson",
    "tv": "TV",
    "kl": "KL",
    "renyi": "Rényi",
    "hockey_stick": "hockey-stick",
}


def with_sigma(text: str) -> str:
    """For raycert's own name of a noise or its parameter."""
    return text.replace("sigma", "σ")


def norm_symbol(norm: str) -> str:
    return "ℓ" + norm[1:].replace("inf", "∞")


def with_symbols(series: Series) -> Series:
    return replace(series, labels=series.labels | {"noise": with_sigma(series.labels["noise"])})


def for_print(series: Series) -> Series:
    """The measure gets a label apart from its level, so that a legend can name the level alone."""
    labels, curve = series.labels, series.first
    measure = _PROPER_NAMES.get(curve.cell.measure or "", curve.cell.measure)
    certificate = _PROPER_NAMES.get(curve.certificate, curve.certificate) + " certificate"
    threat = ["within bounds"] * curve.within_bounds
    printed = {
        **{name: labels[name] for name in ("run", "dataset", "model")},
        "measure": f"{measure} noise" if measure else "",
        "noise": with_sigma(curve.cell.level_name),
        "seed": labels["seed"],
        "certificate": " ".join(filter(None, ["" if curve.imported else certificate, *threat])),
    }
    return replace(series, labels=printed)


def differing(series: Sequence[Series]) -> list[str]:
    """The labels that differ. What a log does not record is no difference, unless it has to be."""
    names = varying(series)
    # Units and bounds are part of the threat, so a log that has none differs in them.
    can_be_unknown = {
        "dataset": not any(each.cell.units for each in series),
        "measure": True,
        "seed": all(each.is_mean for each in series if each.seeds),
        "certificate": not any(each.first.within_bounds for each in series),
    }
    for name in filter(can_be_unknown.get, tuple(names)):
        known = {each.labels[name] for each in series} - {""}
        others = [other for other in names if other != name]
        if len(known) == 1 and _count_names(series, others) == _count_names(series, names):
            names = others
    return names


def left_unsaid(series: Sequence[Series]) -> str:
    """What only some of the series record, and `differing` therefore passes over."""
    shown = differing(series)
    names = [name for name in varying(series) if name not in shown]
    facts = [max(each.labels[name] for each in series) for name in names if name != "seed"]
    for texts in zip(*(settings_of(each, symbols=True) for each in series), strict=True):
        if "" in texts and len(set(texts)) == 2:
            facts.append(max(texts))
    sentences = [f"Where it is recorded: {', '.join(facts)}."] if facts else []
    if "seed" in names:
        means = [each for each in series if each.is_mean]
        models = list(dict.fromkeys(each.labels["model"] for each in means))
        sentences.append(f"{some(models)}: {means[0].labels['seed']}.")
    return " ".join(sentences)


def _count_names(series: Sequence[Series], labels: Sequence[str]) -> int:
    return len({name_of(each, labels) for each in series})
