"""JSON, in the form that docs/analyzer.md describes."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, TextIO

import pandas as pd

from perf_helper import __version__
from perf_helper.advice.findings import find_findings
from perf_helper.analysis import Analysis
from perf_helper.analysis.columns import Column
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model.cpus import CONSTANTS
from perf_helper.model.notes import STATUSES, Note
from perf_helper.render.options import Options
from perf_helper.render.rows import full_precision, key_texts, row_texts

FORMAT = 1


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    cpu, selftest = analysis.cpu, analysis.selftest
    document = {
        "format": FORMAT,
        "version": __version__,
        "by": analysis.by,
        "cpu": {
            "name": cpu.name,
            "core": cpu.core,
            "midr": None if cpu.midr is None else f"{cpu.midr:#010x}",
            **{name: cpu.constant(name) for name in CONSTANTS},
        },
        "passes": [
            {"events": sorted(each.events), "repeat": each.repeat, "ranks": len(each.ranks)}
            for each in analysis.log.passes
        ],
        "selftest": selftest
        and {
            "passed": sorted(selftest.passed),
            "failed": sorted(selftest.failed),
            "peaks": [asdict(peak) for peak in selftest.peaks],
        },
        "notices": [asdict(notice) for notice in analysis.notices],
        "findings": [
            {key: or_null(value) for key, value in asdict(each).items()}
            for each in find_findings(analysis, find_roofs(analysis))
        ],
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
        "tree": records(analysis.tree),
        "sections": records(analysis.sections),
    }
    out.write(json.dumps(document, allow_nan=False).removesuffix("}"))
    metrics = [analysis.column(name) for name in analysis.catalog.metrics]
    _write_table(analysis, out, "metrics", metrics)
    _write_table(analysis, out, "counts", list(analysis.count_columns.values()))
    out.write("}\n")


def _write_table(analysis: Analysis, out: TextIO, name: str, columns: list[Column]) -> None:
    """Row by row, as a large job's table would not fit in memory."""
    out.write(f', "{name}": [')
    keys = list(columns[0].numbers) if columns else []
    texts = row_texts(columns, keys, _row_text, partial(full_precision, missing="null", whole=".0"))
    places = key_texts(analysis, analysis.key_columns, lambda k, v: f'"{k}": {json.dumps(v)}, ')
    for number, (place, rows) in enumerate(zip(places, texts)):
        out.write(f", {{{place}" if number else f"{{{place}")
        out.write(f", {{{place}".join(rows))
    out.write("]")


def _row_text(column: Column, note: Note, numbers: Mapping[str, str]) -> str:
    texts = {**column.labels, "status": STATUSES[note.status], "note": note.text}
    figures = ", ".join(f'"{key}": {text}' for key, text in numbers.items())
    return f"{json.dumps(texts)[1:-1]}, {figures}}}"


def or_null(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Not DataFrame.to_json, which rounds."""
    columns = [
        [None if gap else value for value, gap in zip(column.astype(object), column.isna())]
        for _, column in table.items()
    ]
    return [dict(zip(table.columns, values)) for values in zip(*columns)]
