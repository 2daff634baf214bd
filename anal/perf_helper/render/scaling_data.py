"""A scaling study as CSV or JSON, in the forms that docs/scaling.md describes."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TextIO

import pandas as pd

from perf_helper import __version__
from perf_helper.advice.scaling import explain_limits
from perf_helper.analysis.scaling import Scaling
from perf_helper.render.csv import as_text
from perf_helper.render.json import FORMAT, records

_LIMIT_COLUMNS = ["section", "name", "lost_seconds", "cause", "grew", "text", "next_step"]


def write_csv(scaling: Scaling, out: TextIO) -> None:
    texts = {key: scaling.rows[key].map(as_text) for key in ("name", "note")}
    scaling.rows.assign(**texts).to_csv(out, index=False, lineterminator="\n")


def write_json(scaling: Scaling, out: TextIO) -> None:
    document = {
        "format": FORMAT,
        "version": __version__,
        "weak": scaling.weak,
        "runs": records(scaling.runs),
        "limits": records(limit_table(scaling)),
        "notices": [asdict(notice) for notice in scaling.notices],
        "rows": records(scaling.rows),
    }
    out.write(json.dumps(document, allow_nan=False) + "\n")


def limit_table(scaling: Scaling) -> pd.DataFrame:
    rows = []
    for explanation in explain_limits(scaling):
        limit = explanation.limit
        grew = {each.cause: [each.before, each.after] for each in limit.growths}
        figures = [limit.curve.section, limit.curve.name, limit.lost_seconds]
        rows.append([*figures, limit.cause, grew, explanation.text, explanation.next_step])
    return pd.DataFrame(rows, columns=_LIMIT_COLUMNS).astype({"section": "Int64"})
