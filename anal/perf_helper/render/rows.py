"""The rows that the flat formats print, and their text made safe."""

from __future__ import annotations

import math
import re

import pandas as pd

from perf_helper.analysis import Analysis

RAW_GROUP = "raw counts"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def report_rows(analysis: Analysis, debug: bool) -> pd.DataFrame:
    """Each group's metrics, then the counts that no metric shows, or with `debug` all counts."""
    counts = analysis.counts
    if not debug:
        counts = counts[counts["event"].isin(analysis.unused_events)]
    parts = [analysis.metrics, counts.assign(metric=counts["event"], group=RAW_GROUP, unit="count")]
    if debug:
        nested = counts[counts["self_value"].notna() & (counts["self_value"] != counts["value"])]
        parts.append(
            nested.assign(
                metric=nested["event"].cat.rename_categories(lambda name: f"self:{name}"),
                value=nested["self_value"],
                stdev=math.nan,
                group=RAW_GROUP,
                unit="count",
            )
        )
    columns = [*analysis.key_columns, "metric", "value", "unit", "note", "group", "status", "stdev"]
    rows = pd.concat([part[columns] for part in parts if len(part)], ignore_index=True)
    return rows.sort_values([key for key in analysis.key_columns if key != "name"], kind="stable")


def full_precision(value: float, missing: str) -> str:
    """The shortest text that reads back as the same number."""
    return missing if math.isnan(value) else repr(value + 0.0).removesuffix(".0")


def printable(text: str, keep: str = "") -> str:
    """Users' text without the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
