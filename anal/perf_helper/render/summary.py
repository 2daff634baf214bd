"""The columns of a summary, and their cells for any section, path, rank or thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perf_helper.advice.unavailable import absent_metrics
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Breakdown, Part
from perf_helper.analysis.trust import OVERHEAD_LIMIT
from perf_helper.model.arrays import Floats, Ints, known
from perf_helper.model.regions import MPI
from perf_helper.render.figures import MARKS, mark_of, short

SHARE = "share"
# By metric, in their order. Those in SHARES are shown as a share of the section's time.
TITLES = {
    SHARE: "Wall%",
    "seconds": "Seconds",
    "self_seconds": "Self",
    "calls": "Calls",
    "shortest_call_seconds": "Shortest",
    "longest_call_seconds": "Longest",
    "rank_imbalance": "R.imb",
    "thread_imbalance": "T.imb",
    "wait_seconds": "Wait%",
    "mpi_seconds": "MPI%",
    "cpu_utilization": "CPU%",
    "ipc": "IPC",
    "gflops": "GFLOP/s",
    "mem_gbs": "GB/s",
    "l2_refill_gbs": "L2 GB/s",
    "overhead_percentage": "Ovhd%",
}
_SHARES = ("wait_seconds", "mpi_seconds")
# Columns that are left out without a word where they have no value.
_OPTIONAL = (
    *_SHARES,
    "shortest_call_seconds",
    "longest_call_seconds",
    "cpu_utilization",
    "l2_refill_gbs",
    "overhead_percentage",
)


@dataclass(frozen=True)
class Bar:
    parts: list[tuple[Part, float]]  # percentages; empty if there are none
    mark: str = ""


def choose_columns(
    analysis: Analysis, extra: Sequence[str] = ()
) -> tuple[dict[str, str], list[str]]:
    """The titles of the columns that say something, and the metrics that are n/a throughout."""
    whole = analysis.by_section
    names = [name for name in dict.fromkeys([*TITLES, *extra]) if name != SHARE]
    absent = absent_metrics(analysis, names)
    sections = whole.sections
    dull = {
        "rank_imbalance": "rank" in analysis.places or sections["ranks"].max() == 1,
        "thread_imbalance": analysis.by == "thread" or not whole.doubts.threaded.any(),
        "cpu_utilization": "seconds" not in absent,  # all that perf gives of a thread's time
        "l2_refill_gbs": "mem_gbs" not in absent,  # a proxy for it, under its own name
        **dict.fromkeys(
            ["shortest_call_seconds", "longest_call_seconds"], sections["calls"].max() == 1
        ),
    }
    names = [name for name in names if name in extra or not dull.get(name)]
    titles = {name: TITLES.get(name, name) for name in names if name not in absent}
    if "seconds" in titles:
        titles = {SHARE: TITLES[SHARE] if analysis.paths.are_recorded else "Time%", **titles}
    return titles, [name for name in names if name in absent and name not in _OPTIONAL]


def cells(analysis: Analysis, name: str, groups: Ints) -> list[str]:
    """One column's cells for these groups."""
    column = analysis.column("seconds" if name == SHARE else name)
    values = column.values[groups]
    if name == SHARE:
        return shares(values, analysis.total_seconds)
    if name in _SHARES:
        texts = shares(values, analysis.column("seconds").values[groups])
        is_call = analysis.keys["name"].iloc[groups].str.startswith(MPI)
        texts = ["" if blank else text for blank, text in zip(is_call, texts)]
    elif name == "overhead_percentage":
        flags = np.where(values > 100 * OVERHEAD_LIMIT, "!", "")
        texts = [text + flag for text, flag in zip(shares(values, 100), flags)]
    elif name == "calls":
        texts = [f"{value:.0f}" if value < 1e5 else short(value) for value in values.tolist()]
    elif name == "self_seconds":
        texts = self_times(values, analysis.total_seconds)
    else:
        texts = list(map(short, values.tolist()))
    marks = [mark_of(note) for note in column.notes]
    return [text and marks[code] + text for code, text in zip(column.codes[groups].tolist(), texts)]


def shares(values: Floats, total: Floats | float) -> list[str]:
    """As percentages. Means over different passes could exceed 100, which no share can."""
    with np.errstate(all="ignore"):
        percents = np.minimum(100 * values / total, 100)
    return list(map(_percent, percents.tolist()))


def _percent(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if 0 < value < 0.1:
        return "<0.1"
    return f"{value:.1f}" if 0 < value < 99.95 else f"{value:.0f}"


def self_times(values: Floats, total: float) -> list[str]:
    """What is left after a subtraction is not spelt out below a thousandth of the run or so."""
    least = 10.0 ** (math.floor(math.log10(total)) - 3) if total > 0 else 0
    return [f"<{least:g}" if value < least else short(value) for value in values.tolist()]


def bar_shares(analysis: Analysis, breakdown: Breakdown) -> tuple[Floats, list[str]]:
    """Each group's percentages, NaN without any, and the mark of their status."""
    percents, statuses = breakdown.shares(analysis)
    return percents.to_numpy(), [MARKS.get(status, "") for status in statuses.tolist()]


def bars(analysis: Analysis, breakdown: Breakdown, groups: Ints) -> list[Bar]:
    percents, marks = bar_shares(analysis, breakdown)
    return [
        Bar(list(zip(breakdown.parts, percents[group])), marks[group])
        if known(percents[group]).all()
        else Bar([])
        for group in groups
    ]
