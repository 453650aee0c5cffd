"""Which tables a report holds, and what the user calls them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from raycert.analysis.compare import comparisons, envelopes
from raycert.errors import InputError
from raycert.report import notes
from raycert.report.accuracy_tables import accuracy_table, summary_table
from raycert.report.comparison_tables import difference_table, envelope_table
from raycert.report.naming import with_sigma, with_symbols
from raycert.report.paper_tables import class_table, paper_envelope_table, paper_table
from raycert.report.report import Report
from raycert.report.table import Table
from raycert.report.wording import counted

USUAL = ("accuracy", "radii", "envelope", "differences")
TABLES = (*USUAL, "paper", "paper-envelope", "classes")
NO_ENVELOPE = "an envelope needs one model at two or more levels of one noise"
NO_DIFFERENCES = "a difference needs two finished models with the same examples and noise"

# LaTeX has no way to escape a character in a label.
_LABEL = re.compile(r"[A-Za-z0-9:._/+-]+")


@dataclass(frozen=True)
class Contents:
    chosen: Sequence[str] = ()  # by default, those of `USUAL` that the runs allow
    intervals: bool = True
    captions: Sequence[str] = ()  # this and the next: of the first table, the second, and so on
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        for label in self.labels:
            if not _LABEL.fullmatch(label):
                raise InputError(
                    f"--label {label} is no LaTeX label: use only A to Z, a to z, digits and :._/+-"
                )
        if len(set(self.labels)) < len(self.labels):
            raise InputError("--label names two tables alike: give each a label of its own")

    @property
    def has_intervals(self) -> bool:
        return self.intervals and "accuracy" in (self.chosen or USUAL)

    def notes(self, report: Report) -> list[str]:
        said = notes.essential_notes if self.chosen else notes.all_notes
        return said(report, intervals=self.has_intervals)

    def verify(self, report: Report) -> None:
        """Refuse a chosen table that would be empty."""
        if {"envelope", "paper-envelope"} & {*self.chosen} and not envelopes(report.series):
            raise InputError(NO_ENVELOPE)
        if "differences" in self.chosen and not comparisons(report.series):
            raise InputError(NO_DIFFERENCES)

    def tables(self, report: Report, *, symbols: bool = False) -> list[Table]:
        """Norm by norm. With `symbols`, every table spells sigma as those for papers do."""
        tables = [
            table
            for norm in report.grids
            for name in dict.fromkeys(self.chosen or USUAL)
            for table in self._table(report, name, norm, symbols)
        ]
        for flag, texts in (("--caption", self.captions), ("--label", self.labels)):
            if len(texts) > len(tables):
                raise InputError(
                    f"{flag} is given {len(texts)} times for {counted(len(tables), 'table')}: give "
                    "it at most once for each"
                )
        return [
            replace(table, caption=caption or "", label=label or "")
            for table, caption, label in zip_longest(tables, self.captions, self.labels)
        ]

    def _table(self, report: Report, name: str, norm: str, symbols: bool) -> Iterator[Table]:
        """None, if this norm has nothing to put in it."""
        grid, series = report.grids[norm], report.in_norm(norm)
        if symbols:
            series = [with_symbols(each) for each in series]
        match name:
            case "accuracy":
                yield accuracy_table(series, grid, intervals=self.intervals)
            case "radii":
                yield summary_table(series)
            case "envelope" if found := envelopes(series):
                yield envelope_table(found, grid, with_sigma if symbols else str)
            case "differences" if compared := comparisons(series):
                yield difference_table(compared, grid)
            case "paper":
                yield paper_table(series, grid)
            case "paper-envelope" if found := envelopes(series):
                yield paper_envelope_table(found, grid)
            case "classes":
                yield class_table(series, grid, report.class_names)
