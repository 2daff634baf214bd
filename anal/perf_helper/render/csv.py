"""CSV: one row for each group and metric."""

from __future__ import annotations

import csv
from functools import cache
from typing import TextIO

from perf_helper.analysis import Analysis
from perf_helper.render.rows import full_precision, printable, report_rows

_ROWS_AT_ONCE = 100_000


def write(analysis: Analysis, out: TextIO, debug: bool) -> None:
    rows = report_rows(analysis, debug)
    header = ["section", "name", "metric", "value", "unit", "note", *analysis.key_columns[2:]]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(header)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows.iloc[start : start + _ROWS_AT_ONCE]
        columns = {key: part[key].tolist() for key in header}
        columns["value"] = [full_precision(value, "") for value in columns["value"]]
        for key in ("name", "metric", "unit", "note"):
            columns[key] = [as_text(text) for text in columns[key]]
        writer.writerows(zip(*columns.values()))


@cache
def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text, keep="\n\t")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
