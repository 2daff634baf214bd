"""The formats that programs and spreadsheets read: CSV, JSON and --noheader."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import repeat
from typing import Any, TextIO

import numpy as np
import pandas as pd

from perf_helper import __version__
from perf_helper.advice.findings import find_findings
from perf_helper.analysis import Analysis
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import CONSTANTS, GENERIC, Cpu
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import printable
from perf_helper.model.values import STATUSES, Flag, Note, Values
from perf_helper.render.details import Listed, raw_counts
from perf_helper.render.formatting import bounds
from perf_helper.render.summary import Options
from perf_helper.samples import hot

JSON_HEADER = {"format": 1, "version": __version__}
_GROUPS_AT_ONCE = 2000
_EXACT_INTEGERS = 1e16  # from here on, a float is written with an exponent
_SLOT = "\0"  # stands for a number in a template. It is escaped in users' text.

# Makes a row's text from its metric, its note and the text of each of its numbers.
RowFormat = Callable[[Values, Note, Mapping[str, str]], str]
NumberFormat = Callable[[Floats], list[str]]


def write_csv(analysis: Analysis, out: TextIO, options: Options) -> None:
    def row(values: Values, note: Note, numbers: Mapping[str, str]) -> str:
        return f"{_field(values.name)},{numbers['value']},{_field(values.unit)},{_field(note.text)}"

    keys, names = analysis.key_columns, analysis.catalog.metrics
    out.write(",".join(["section,name,metric,value,unit,note", *keys[2:]]) + "\n")
    for chunk in analysis.chunks():
        listed = [Listed(chunk.metric(name)) for name in names]
        listed += raw_counts(chunk, options.debug, names)
        listed = [Listed(_with_bounds_in_notes(values), only) for values, only in listed]
        texts = _row_texts(listed, ["value"], row, partial(_full_precision, missing=""))
        starts = _key_texts(chunk, keys[:2], lambda _, key: f"{_field(str(key))},")
        ends = _key_texts(chunk, keys[2:], lambda _, key: f",{_field(str(key))}")
        for start, rows, end in zip(starts, texts, ends):
            out.write(start + f"{end}\n{start}".join(rows) + f"{end}\n")


def _with_bounds_in_notes(values: Values) -> Values:
    """The CSV has no columns for the bounds of estimates."""
    if "low" not in values.numbers:
        return values
    ends = (values.numbers[end].tolist() for end in ("low", "high"))
    codes, texts = pd.Series(map(bounds, *ends)).factorize()
    remarks = [
        (codes == n, Flag("remark", f"bounds {text}")) for n, text in enumerate(texts) if text
    ]
    return replace(values, flagged=[*values.flagged, *remarks])


@cache
def _field(text: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow([as_text(text), ""])
    return line.getvalue().removesuffix(",\n")


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text, keep="\n\t")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_noheader(analysis: Analysis, out: TextIO, options: Options) -> None:
    """Values alone, one a line. A line's meaning depends on the CPU, not on what was counted."""
    built_in = {(each.name, each.source) for each in load_catalog(analysis.cpu).metrics.values()}
    metrics = analysis.catalog.metrics.values()
    users = [each.name for each in metrics if (each.name, each.source) not in built_in]
    names = dict.fromkeys([*fixed_rows(analysis.cpu), *users])
    missing = Values("", {"value": np.full(len(analysis.keys), np.nan)})  # on some CPUs
    has = analysis.catalog.metrics
    listed = [Listed(analysis.metric(name) if name in has else missing) for name in names]
    listed += raw_counts(analysis, debug=True) if options.debug else []
    number = partial(_full_precision, missing="n/a")
    for rows in _row_texts(listed, ["value"], lambda _values, _note, text: text["value"], number):
        out.write("\n".join(rows) + "\n")


def fixed_rows(cpu: Cpu) -> list[str]:
    rows = {
        name: keys["rows"].split()
        for names, keys in data_table("noheader.ini").items()
        for name in names.split()
    }
    name = "generic-arm" if cpu.name == GENERIC and cpu.core else cpu.name
    return rows.get(name) or rows.get(cpu.core or GENERIC, rows["generic-arm"])


def write_json(analysis: Analysis, out: TextIO, options: Options) -> None:
    # The two tables are written row by row, as those of a large job do not fit in memory.
    out.write(json.dumps(_json_summary(analysis), allow_nan=False).removesuffix("}"))
    for table in ("metrics", "counts"):
        out.write(f', "{table}": [')
        separator = ""
        for chunk in analysis.chunks():
            metrics = map(chunk.metric, chunk.catalog.metrics)
            columns = list(metrics if table == "metrics" else chunk.event_counts.values())
            keys = list(columns[0].numbers) if columns else []
            number = partial(_full_precision, missing="null", whole=".0")
            texts = _row_texts([Listed(each) for each in columns], keys, _json_row, number)
            places = _key_texts(chunk, chunk.key_columns, lambda k, v: f'"{k}": {json.dumps(v)}, ')
            for place, rows in zip(places, texts):
                out.write(f"{separator}{{{place}" + f", {{{place}".join(rows))
                separator = ", "
        out.write("]")
    out.write("}\n")


def _json_summary(analysis: Analysis) -> dict[str, Any]:
    cpu, selftest = analysis.cpu, analysis.selftest
    return {
        **JSON_HEADER,
        "by": analysis.by,
        "cpu": {
            "name": cpu.name,
            "core": cpu.core,
            "midr": None if cpu.midr is None else f"{cpu.midr:#010x}",
            **{name: cpu.constant(name) for name in CONSTANTS},
        },
        "passes": [
            {"events": sorted(each.events), "repeat": each.repeat, "ranks": len(each.ranks)}
            for each in analysis.profile.passes
        ],
        "selftest": selftest
        and {
            "passed": sorted(selftest.passed),
            "failed": sorted(selftest.failed),
            "peaks": [asdict(peak) for peak in selftest.peaks],
        },
        "notices": [asdict(notice) for notice in analysis.notices],
        "findings": records(pd.DataFrame(find_findings(analysis))),
        "definitions": {
            name: {
                "meaning": metric.meaning,
                "formulas": [formula.text for formula in metric.formulas],
                "parent": metric.parent or None,
                "source": metric.source,
                "caveat": metric.caveat,
            }
            for name, metric in analysis.catalog.metrics.items()
        },
        "wall_seconds": or_null(analysis.wall_seconds),
        "unmarked_seconds": or_null(analysis.unmarked_seconds),
        "job": {key: or_null(value) for key, value in analysis.job.items()},
        "placement": records(analysis.placement),
        "hot": records(hot.table(analysis)),
        "tree": records(analysis.tree),
        "sections": records(analysis.sections),
    }


def _json_row(values: Values, note: Note, numbers: Mapping[str, str]) -> str:
    """The end of a JSON object, which follows the keys of its group."""
    labels = {"metric": values.name, "group": values.group, "unit": values.unit}
    labels = {"event": values.name} if "self_value" in numbers else labels
    texts = json.dumps({**labels, "status": STATUSES[note.status], "note": note.text})
    return ", ".join([texts[1:-1], *(f'"{key}": {text}' for key, text in numbers.items())]) + "}"


def or_null(value: float) -> float | None:
    return None if math.isnan(value) else value


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Not DataFrame.to_json, which rounds."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _row_texts(
    listed: Sequence[Listed], keys: Sequence[str], row: RowFormat, number: NumberFormat
) -> Iterator[Iterable[str]]:
    """For each group, the text of its rows, which show the numbers that `keys` name."""
    by_metric = [_metric_texts(values, only, keys, row, number) for values, only in listed]
    return (filter(None, texts) for texts in zip(*by_metric))


def _metric_texts(
    values: Values, only: Mask | None, keys: Sequence[str], row: RowFormat, number: NumberFormat
) -> Iterator[str]:
    """One metric's row in each group, or an empty text where it is not listed.

    A large job has tens of millions of rows. So each distinct note is formatted once, as a
    template, and only the numbers that differ between groups are filled in.
    """
    numbers, size = values.numbers, len(values.values)
    varying = [key for key in keys if _varies(numbers[key])]
    texts = {key: _SLOT if key in varying else number(numbers[key][:1])[0] for key in keys}
    templates = np.array([row(values, note, texts).split(_SLOT) for note in values.notes], object)
    if templates.size == 1 and only is None:
        yield from repeat(templates.item(), size)
        return
    for start in range(0, size, _GROUPS_AT_ONCE):
        part = slice(start, start + _GROUPS_AT_ONCE)
        first, *between = templates[values.note_codes[part]].T.tolist()
        pieces = [first]
        for key, following in zip(varying, between):
            pieces += [number(numbers[key][part]), following]
        rows = map("".join, zip(*pieces))
        yield from rows if only is None else np.where(only[part], list(rows), "")


def _varies(numbers: Floats) -> bool:
    return bool(known(numbers).any() and (numbers != numbers[0]).any())


def _key_texts(chunk: Analysis, keys: Iterable[str], text: Callable[[str, Any], str]) -> list[str]:
    """For each group, the joined texts of its keys. `text` takes a key and its value."""
    joined = np.full(len(chunk.keys), "", object)
    for key in keys:
        codes, values = chunk.keys[key].factorize()
        joined += np.array([text(key, value) for value in values.tolist()], object)[codes]
    return list(joined)


def _full_precision(values: Floats, missing: str, whole: str = "") -> list[str]:
    """The shortest texts that read back as the same numbers. `whole` ends a whole float."""
    if values.dtype.kind != "f":
        return list(map(str, values.tolist()))
    is_whole = (values == np.floor(values)) & (np.abs(values) < _EXACT_INTEGERS)
    is_other = known(values) & ~is_whole
    texts = np.full(len(values), missing, object)
    texts[is_whole] = [f"{number}{whole}" for number in values[is_whole].astype(np.int64).tolist()]
    texts[is_other] = list(map(repr, values[is_other].tolist()))
    return list(texts)
