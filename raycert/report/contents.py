"""The tables and notes of a whole report, which every format for people shows."""

from raycert.report import accuracy_tables, notes
from raycert.report.compare import envelopes, pairs
from raycert.report.report import Report
from raycert.report.table import Table


def all_tables(report: Report, *, intervals: bool) -> list[Table]:
    tables = []
    for norm, grid in report.grids.items():
        curves = report.in_norm(norm)
        tables.append(accuracy_tables.accuracy_table(curves, grid, intervals=intervals))
        tables.append(accuracy_tables.summary_table(curves))
        if found := envelopes(curves):
            tables.append(accuracy_tables.envelope_table(found, grid))
        if paired := pairs(curves):
            tables.append(accuracy_tables.difference_table(paired, grid))
    return tables


def all_notes(report: Report, *, intervals: bool) -> list[str]:
    explained = notes.about_intervals(report) if intervals else []
    return [*explained, *notes.remarks(report), *notes.cautions(report)]
