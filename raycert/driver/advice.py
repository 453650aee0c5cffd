"""What is worth knowing about a sweep before it costs GPU-hours."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from raycert.driver.planning import Plan
from raycert.maths import certificates
from raycert.maths.exact_noise import SHAPES
from raycert.maths.norms import norm_name
from raycert.maths.stopping import Question
from raycert.report.wording import radius_name
from raycert.schemes import Scheme
from raycert.sweep.certify import Certify
from raycert.work import Preflight


def out_of_reach(plan: Plan) -> Iterator[str]:
    """A sentence for each measure and norm with radii that no votes could certify."""
    certify, vacuous = plan.sweep.certify, set()
    for noise_name, scheme in plan.schemes.items():
        alike: dict[str, list[str]] = {}
        for asked in scheme.questions(certify):
            if reason := certificates.why_vacuous(asked.certificate, scheme.measure):
                vacuous.add(reason)
            elif shortfall := _shortfall(scheme, asked, certify):
                alike.setdefault(shortfall, []).append(asked.certificate)
        for shortfall, names in alike.items():
            yield f"{noise_name}, {' and '.join(names)}: {shortfall}"
    yield from sorted(vacuous)


def better_ways(plan: Plan) -> list[str]:
    advice = (scheme.advice(plan.sweep.certify) for scheme in plan.schemes.values())
    return list(dict.fromkeys(filter(None, advice)))


def exact_noise(plan: Plan) -> Iterator[str]:
    """Suggest `levels` for 8-bit data, unless the sweep already has that noise with them."""
    if plan.survey is None or not plan.survey.is_8_bit:
        return
    measures = [cell.measure for cell in plan.cells]
    with_levels = {measure.name for measure in measures if measure.levels}
    without = dict.fromkeys(m.name for m in measures if m.name in SHAPES.keys() - with_levels)
    if without:
        levels = 255 if plan.sweep.dataset.bounds == (0, 1) else 1  # or else they are [0, 255]
        yield (
            f"The data has 8 bits: add 'levels: {levels}' to the {' and '.join(without)} noise, "
            "and the certificates also hold in floating point. That needs new votes, but the same "
            "weights."
        )


def reviewed(found: Preflight, plan: Plan) -> Preflight:
    """With a warning if the dataset numbered its few classes itself, for a model that has more."""
    spec, named = plan.sweep.dataset, len(plan.survey.class_names) if plan.survey else 0
    is_numbered_here = spec.name is None and spec.class_map is None and not found.knows_classes
    if not (is_numbered_here and 0 < named < (found.num_classes or 0)):
        return found
    warning = (
        f"the dataset's {named} classes are numbered 0 to {named - 1} in sorted order, but the "
        f"model has {found.num_classes:,}: add a 'class_map' that gives each name its number"
    )
    return replace(found, warnings=(warning, *found.warnings))


def _shortfall(scheme: Scheme, asked: Question, certify: Certify) -> str | None:
    beyond = asked.radii[bisect_left(asked.radii, scheme.reach(asked, certify)) :]
    if not beyond:
        return None
    first, needed = radius_name(beyond[0]), scheme.draws_needed(asked, certify, beyond[0])
    which = f"{norm_name(asked.q)} radius {first}" + (" and above" if len(beyond) > 1 else "")
    if scheme.is_certain:  # n is no choice of the user's
        return f"{which} cannot be certified; it takes more noise"
    if needed is None:
        return f"{which} cannot be certified at any allowed n; it takes more noise"
    subject = first if len(beyond) > 1 else "it"
    return f"{which} cannot be certified at n = {scheme.n:,}; {subject} takes n = {needed:,}"
