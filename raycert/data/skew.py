"""Whether the labels of a subset differ from the rest of the dataset's by more than chance.

If the order of the examples is random, the subset's count of any classes is hypergeometric. Each
test below gives an upper bound on the chance of what was seen, and they share `FALSE_ALARMS`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, rel_entr, softmax

from raycert.data.examples import NO_LABEL, Examples, Indices, Labels
from raycert.sweep.dataset import Dataset

FALSE_ALARMS = 1e-4  # at most this share of shuffled datasets is flagged
_ALARMS_OF_ONE_TEST = FALSE_ALARMS / 4
_COSTLY_LABELS = (200, 1000)  # the fewest and the most to read, where each costs an input
_MAX_RANGES = 20
_MAX_CLASSES_TRIED = 20
_PLAIN_GAP = 0.2  # between a class's share of the examples kept and of those left out
_PLAIN_ABSENCE = 0.05  # the share of those left out whose classes the subset lacks

Counts = NDArray[np.int64]


def describe_skew(
    spec: Dataset, examples: Examples, indices: Indices, labels: Labels
) -> str | None:
    """Why the planned `indices`, which have `labels`, are no sample of the whole dataset."""
    # A random sample is as fair as the pool that it is drawn from, so the pool is tested.
    unsampled = spec.model_copy(update={"sample": None, "limit": None})
    pool = unsampled.subset(examples.size) if spec.sample else indices
    if len(pool) == examples.size:
        return None
    if examples.storage.has_costly_labels:
        rest = np.delete(np.arange(examples.size), pool)
        count = np.clip(len(indices), *_COSTLY_LABELS)
        drawn = np.random.default_rng(0).permutation(rest)[:count]
        in_order = examples.storage.labels(np.sort(drawn))
        kept, left_out = labels, in_order
    else:
        in_order = examples.storage.labels(np.arange(examples.size))
        kept, left_out = in_order[pool], np.delete(in_order, pool)
    difference = compare_labels(kept, left_out)
    # A short stretch has too few labels to rule chance out, but the dataset's order can.
    is_stretch = (len(pool) + 1) * spec.every < examples.size
    if difference is None and is_stretch and is_grouped_by_class(in_order):
        difference = _plain_difference(kept, left_out)
    if difference is None:
        return None
    keys = ["start", "stop", "every"] if spec.sample else ["start", "stop", "every", "limit"]
    given = [key for key in keys if getattr(spec, key) != Dataset.model_fields[key].default]
    causes = " and ".join(f"'{key}'" for key in given)
    return (
        f"the examples kept by {causes} are no sample of the dataset, as {difference}: "
        f"remove {causes}, and choose examples at random with 'sample'"
    )


def compare_labels(kept: Labels, rest: Labels) -> str | None:
    """How the kept labels differ from the rest, if chance does not explain it."""
    kept, rest = kept[kept != NO_LABEL], rest[rest != NO_LABEL]
    if not len(kept) or not len(rest):
        return None
    classes, totals = np.unique(np.concatenate([kept, rest]), return_counts=True)
    counts = np.bincount(np.searchsorted(classes, kept), minlength=len(classes))

    def shares(count: int, total: int) -> str:
        return (
            f"{100 * count / len(kept):.3g}% of {len(kept):,} examples kept but "
            f"{100 * (total - count) / len(rest):.3g}% of {len(rest):,} left out"
        )

    at = _beyond_chance(counts, totals, len(kept), len(rest))
    if at is not None:
        return f"class {classes[at]} is {shares(counts[at], totals[at])}"

    # Where classes are many, each is too rare to tell alone. Sorted data shows in ranges of them.
    ends = np.unique(np.linspace(0, len(classes) - 1, _MAX_RANGES, dtype=np.int64))
    range_counts, range_totals = counts.cumsum()[ends], totals.cumsum()[ends]
    at = _beyond_chance(range_counts, range_totals, len(kept), len(rest))
    if at is not None:
        found = shares(range_counts[at], range_totals[at])
        return f"the classes up to {classes[ends[at]]} are {found}"

    return _too_few_classes(counts, totals)


def is_grouped_by_class(labels: Labels) -> bool:
    """Whether some common class mostly follows itself, and more often than chance allows."""
    labels = labels[labels != NO_LABEL]
    classes, totals = np.unique(labels, return_counts=True)
    common = classes[np.argsort(-totals, kind="stable")[:_MAX_CLASSES_TRIED]]
    # Pairs of neighbours that do not overlap, so that Fisher's test is exact.
    seconds = labels[1::2]
    firsts = labels[::2][: len(seconds)]
    for label in common:
        followers = seconds[firsts == label]
        repeats, total = int(np.sum(followers == label)), int(np.sum(seconds == label))
        if not repeats:
            continue
        halfway_from_chance_to_always = (total / len(seconds) + 1) / 2
        if repeats / len(followers) > halfway_from_chance_to_always:
            tail = _smaller_tail(repeats, total, len(followers), len(seconds) - len(followers))
            if tail < _ALARMS_OF_ONE_TEST / (2 * len(common)):
                return True
    return False


def _plain_difference(kept: Labels, rest: Labels) -> str | None:
    """How a stretch of data that is grouped by class differs from the rest, if it plainly does."""
    kept, rest = kept[kept != NO_LABEL], rest[rest != NO_LABEL]
    if not len(kept) or not len(rest):
        return None
    classes, places = np.unique(np.concatenate([kept, rest]), return_inverse=True)
    kept_shares = np.bincount(places[: len(kept)], minlength=len(classes)) / len(kept)
    rest_shares = np.bincount(places[len(kept) :], minlength=len(classes)) / len(rest)
    gaps = np.abs(kept_shares - rest_shares)
    if gaps.max() < _PLAIN_GAP and rest_shares[kept_shares == 0].sum() < _PLAIN_ABSENCE:
        return None
    at = gaps.argmax()
    return (
        f"it is grouped by class, and class {classes[at]} is {100 * kept_shares[at]:.3g}% of "
        f"{len(kept):,} examples kept but {100 * rest_shares[at]:.3g}% of {len(rest):,} left out"
    )


def _beyond_chance(counts: Counts, totals: Counts, kept: int, rest: int) -> int | None:
    """Which group of examples was kept least like chance, if any fails Fisher's exact test."""
    cases, first = np.unique(np.stack([counts, totals]), axis=1, return_index=True)
    count, total = cases
    tails = np.array([_smaller_tail(c, t, kept, rest) for c, t in cases.T.tolist()])
    # Bonferroni's correction, for two tails of each group.
    is_beyond = tails < _ALARMS_OF_ONE_TEST / (2 * len(counts))
    if not is_beyond.any():
        return None
    gaps = np.abs(count / kept - total / (kept + rest))
    return int(first[np.argmax(gaps * is_beyond)])


def _smaller_tail(count: int, total: int, kept: int, rest: int) -> float:
    """Of the hypergeometric law. Importing scipy.stats would cost the driver a second."""
    low, high = max(0, total - rest), min(total, kept)
    k = np.arange(low, high + 1)
    cells = k, total - k, kept - k, rest - total + k  # of Fisher's table
    chances = softmax(-sum(gammaln(cell + 1) for cell in cells))
    return float(min(chances[k <= count].sum(), chances[k >= count].sum()))


def _too_few_classes(counts: Counts, totals: Counts) -> str | None:
    kept, classes = int(counts.sum()), len(counts)
    others = totals.sum() - totals
    others = others[others >= kept]  # a class can be absent only if the others fill the subset
    chances = np.exp(_log_orderings(others, kept) - _log_orderings(totals.sum(), kept))
    expected, absent = chances.sum() / classes, np.mean(counts == 0)
    # Chernoff's bound holds, because one class's absence makes another's less likely.
    divergence = rel_entr(absent, expected) + rel_entr(1 - absent, 1 - expected)
    if absent <= expected or np.exp(-classes * divergence) >= _ALARMS_OF_ONE_TEST:
        return None
    return (
        f"they hold {np.count_nonzero(counts):,} of {classes:,} classes where a random choice "
        f"would hold about {classes * (1 - expected):,.0f}"
    )


def _log_orderings(size: Counts | np.int64, drawn: int) -> NDArray[np.float64]:
    """The logarithm of size! / (size - drawn)!."""
    return np.asarray(gammaln(size + 1) - gammaln(size - drawn + 1))
