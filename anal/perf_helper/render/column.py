"""--noheader: values alone, one a line, for pasting into a spreadsheet column."""

from __future__ import annotations

from typing import TextIO

from perf_helper.analysis import Analysis
from perf_helper.render.rows import full_precision, report_rows


def write(analysis: Analysis, out: TextIO, debug: bool) -> None:
    # Without raw counts, a line's meaning depends on the CPU alone and not on what was counted.
    rows = report_rows(analysis, debug) if debug else analysis.metrics
    out.writelines(f"{full_precision(value, 'n/a')}\n" for value in rows["value"].tolist())
