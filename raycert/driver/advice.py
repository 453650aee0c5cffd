"""What is worth knowing about a sweep before it costs GPU-hours."""

from bisect import bisect_left
from collections.abc import Iterator

from raycert.driver.planning import Plan
from raycert.maths import certificates, reach
from raycert.maths.measures import Measure
from raycert.maths.norms import norm_name
from raycert.maths.stopping import Question
from raycert.report.wording import radius_name

# Below this many draws an input, or above this many radii, stopping early saves little.
ADAPTIVE_PAYS_FROM = 2_000
ADAPTIVE_PAYS_UP_TO = 40


def largest_radius(plan: Plan, measure: Measure, asked: Question) -> float:
    """The radius that unanimous votes would get."""
    sweep = plan.sweep
    return reach.largest_radius(
        asked.certificate,
        measure,
        plan.cells[0].dim,
        asked.q,
        n=sweep.sampling.n,
        alpha=sweep.certify.alpha,
        bound=sweep.certify.bound,
        adaptive=sweep.sampling.scheme == "adaptive",
    )


def out_of_reach(plan: Plan) -> Iterator[str]:
    """A sentence for each measure and norm with radii that no votes could certify."""
    vacuous = set()
    for measure, noise_name in plan.measures.items():
        alike: dict[str, list[str]] = {}
        for asked in plan.sweep.certify.questions:
            if reason := certificates.why_vacuous(asked.certificate, measure):
                vacuous.add(reason)
            elif shortfall := _shortfall(plan, measure, asked):
                alike.setdefault(shortfall, []).append(asked.certificate)
        for shortfall, names in alike.items():
            yield f"{noise_name}, {' and '.join(names)}: {shortfall}"
    yield from sorted(vacuous)


def scheme_advice(plan: Plan) -> str | None:
    sweep = plan.sweep
    radii = sum(map(len, sweep.certify.radii.values()))
    pays = sweep.sampling.n >= ADAPTIVE_PAYS_FROM and radii <= ADAPTIVE_PAYS_UP_TO
    if sweep.sampling.scheme == "fixed" and pays:
        return (
            "'sampling: {scheme: adaptive}' would give this table from a fraction of the forward "
            "passes, with the same guarantee. Radii between the sweep's would be lower bounds."
        )
    return None


def _shortfall(plan: Plan, measure: Measure, asked: Question) -> str | None:
    beyond = asked.radii[bisect_left(asked.radii, largest_radius(plan, measure, asked)) :]
    if not beyond:
        return None
    sweep = plan.sweep
    needed = reach.draws_needed(
        asked.certificate,
        measure,
        plan.cells[0].dim,
        asked.q,
        beyond[0],
        alpha=sweep.certify.alpha,
        bound=sweep.certify.bound,
        adaptive=sweep.sampling.scheme == "adaptive",
    )
    which = (
        f"{norm_name(asked.q)} radius {radius_name(beyond[0])}{' and above' * (len(beyond) > 1)}"
    )
    if needed is None:
        return f"{which} cannot be certified at any allowed n; it takes more noise"
    first = radius_name(beyond[0]) if len(beyond) > 1 else "it"
    return f"{which} cannot be certified at n = {sweep.sampling.n:,}; {first} takes n = {needed:,}"
