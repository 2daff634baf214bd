"""JSON, in the form that docs/analyzer.md describes."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any, TextIO

import pandas as pd

from perf_helper import __version__
from perf_helper.advice.findings import find_findings
from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model.cpus import CONSTANTS

FORMAT = 1


def write(analysis: Analysis, out: TextIO, debug: bool) -> None:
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
        "findings": [asdict(each) for each in find_findings(analysis, find_roofs(analysis))],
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
        "sections": _records(analysis.sections),
        "metrics": _records(analysis.metrics),
        "counts": _records(analysis.counts),
    }
    out.write(json.dumps(document, allow_nan=False) + "\n")


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Not DataFrame.to_json, which rounds."""
    columns = [
        [None if gap else value for value, gap in zip(column.astype(object), column.isna())]
        for _, column in table.items()
    ]
    return [dict(zip(table.columns, values)) for values in zip(*columns)]
