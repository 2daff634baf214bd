"""Numbers as readers see them."""

from __future__ import annotations

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from perf_helper.model.notes import ESTIMATE, STATUSES, SUSPECT, Note

MARKS = {ESTIMATE: "~", SUSPECT: "?"}
_MARK_MEANINGS = {
    "+-": "one standard deviation",
    "~": "estimate",
    "*": "unfinished: up to where the job or call was cut short",
    "?": "not to be trusted",
    "!": "overhead above 2%",
}


def short(value: float) -> str:
    """Three digits or so, and never a 0 that is only rounding."""
    if math.isnan(value):
        return "n/a"
    if 99.95 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:#.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def in_unit(value: float, unit: str) -> str:
    """Counts in full, and anything else in short."""
    if unit in ("count", "calls") and not math.isnan(value):
        return f"{value:.0f}"
    return short(value)


def marked(text: str, status: str) -> str:
    return MARKS.get(STATUSES.index(status), "") + text


def mark_of(note: Note) -> str:
    """What was measured until the job was cut short is no guess, so it has a mark of its own."""
    cut_short = any(reason.code in ("unfinished", "ended-early") for reason in note.reasons)
    return "*" if cut_short and note.status == ESTIMATE else MARKS.get(note.status, "")


def explain_marks(figures: str) -> str:
    """A key to the marks that these figures carry."""
    return " ".join(f"{mark} {says}." for mark, says in _MARK_MEANINGS.items() if mark in figures)


def bounds(low: float, high: float) -> str:
    """Of an estimate, rounded outwards to three digits. Empty without any."""
    if math.isnan(low):
        return ""
    least = float(Context(3, ROUND_FLOOR).create_decimal(repr(low)))
    most = float(Context(3, ROUND_CEILING).create_decimal(repr(high)))
    return f"{'0' if 0 <= 20 * least <= most else short(least)}..{short(most)}"


def spread(value: float, stdev: float) -> str:
    """One standard deviation, as a share of the value. Empty without one."""
    if math.isnan(stdev) or not value:
        return ""
    percent = 100 * stdev / abs(value)
    return f"+-{percent:.{int(percent < 10)}f}%"
