"""CSV: one row for each group and metric."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TextIO

import numpy as np

from perf_helper.analysis import Analysis
from perf_helper.analysis.columns import Column
from perf_helper.model.arrays import known
from perf_helper.model.notes import Note
from perf_helper.render.figures import bounds
from perf_helper.render.options import Options
from perf_helper.render.rows import count_columns, full_precision, key_texts, printable, row_texts


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    out.write(",".join(["section,name,metric,value,unit,note", *analysis.key_columns[2:]]) + "\n")
    columns = [
        *map(analysis.column, analysis.catalog.metrics),
        *count_columns(analysis, options.debug, analysis.catalog.metrics),
    ]
    columns = list(map(_with_bounds, columns))
    texts = row_texts(columns, ["value"], _row_text, partial(full_precision, missing=""))
    starts = key_texts(analysis, analysis.key_columns[:2], lambda _, key: f"{_field(str(key))},")
    ends = key_texts(analysis, analysis.key_columns[2:], lambda _, key: f",{_field(str(key))}")
    for start, rows, end in zip(starts, texts, ends):
        out.write(start)
        out.write(f"{end}\n{start}".join(rows))
        out.write(f"{end}\n")


def _with_bounds(column: Column) -> Column:
    """The columns of the file are fixed, so the bounds of estimates go into their notes."""
    if "low" not in column.numbers:
        return column
    notes, codes = list(column.notes), column.codes.astype(np.int64)
    for group in np.flatnonzero(known(column.numbers["low"])).tolist():
        note = notes[codes[group]]
        codes[group] = len(notes)
        notes.append(replace(note, text=f"{note.text}; bounds {bounds(*column.bounds(group))}"))
    return replace(column, notes=notes, codes=codes)


def _row_text(column: Column, note: Note, numbers: Mapping[str, str]) -> str:
    metric, unit = (_field(column.labels[key]) for key in ("metric", "unit"))
    return f"{metric},{numbers['value']},{unit},{_field(note.text)}"


@cache
def _field(text: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow([as_text(text), ""])
    return line.getvalue().removesuffix(",\n")


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text, keep="\n\t")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
