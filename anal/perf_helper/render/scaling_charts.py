"""The plots of a scaling study. Their legend is the page's, so no user's text is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from perf_helper.analysis.breakdowns import COLOURS, GREY
from perf_helper.analysis.scaling import Curve, Scaling
from perf_helper.analysis.series import SizedRun
from perf_helper.render.charts import Chart, data_url, new_axes

MOST_CURVES = 6
_AXIS_CHARACTERS = 36  # about as many as fit along the axis
_HEIGHT = 3.2


def draw(scaling: Scaling, ranked: Sequence[Curve]) -> tuple[list[Chart], list[tuple[str, str]]]:
    """The charts of the first sections, and the label and colour of each entry of their legend."""
    runs = [run for run in scaling.sized_runs if run.is_complete]
    if len(runs) < 2 or math.isnan(scaling.total.points[scaling.last].speedup):
        return [], []
    colours = dict(zip(_chosen(scaling, ranked), COLOURS))
    lines = {**colours, scaling.total: "#000000"}
    ideal = "The dashed line is ideal."
    charts = [
        Chart("Speed-up", _speedups(scaling, runs, lines), ideal),
        Chart("Efficiency", _efficiencies(scaling, runs, lines), ideal),
        Chart(
            "Where the time goes",
            _shares(scaling, runs, colours),
            "Time outside nested sections. What scales badly takes a growing share.",
        ),
    ]
    legend = [(curve.label, colour) for curve, colour in lines.items()]
    return charts, [*legend, *([("(other sections)", GREY)] if len(ranked) > len(colours) else [])]


def _chosen(scaling: Scaling, ranked: Sequence[Curve]) -> list[Curve]:
    """The greatest limits, and the sections with most time of their own to set them against."""
    limits = [limit.curve for limit in scaling.ranked_limits[: MOST_CURVES - 2]]
    longest = sorted(ranked, key=lambda curve: -_own(curve, scaling.last))
    return list(dict.fromkeys([*limits, *longest]))[:MOST_CURVES]


def _speedups(scaling: Scaling, runs: Sequence[SizedRun], lines: dict[Curve, str]) -> str:
    axes = _lines(scaling, runs, lines, "speedup", list(map(scaling.scale, runs)))
    axes.set_yscale("log", base=2)
    lowest, highest = axes.get_ylim()
    axes.set(ylim=(lowest, max(highest, 2.1)), ylabel="speed-up")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.4g}"))
    return data_url(axes)


def _efficiencies(scaling: Scaling, runs: Sequence[SizedRun], lines: dict[Curve, str]) -> str:
    axes = _lines(scaling, runs, lines, "efficiency", [1] * len(runs))
    axes.set(ylim=(0, max(1.1, axes.get_ylim()[1])), ylabel="efficiency")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return data_url(axes)


def _lines(
    scaling: Scaling,
    runs: Sequence[SizedRun],
    lines: dict[Curve, str],
    figure: str,
    ideal: Sequence[float],
) -> Axes:
    axes, places = new_axes(_HEIGHT), np.log2([run.size.workers for run in runs])
    if len(set(places)) < len(places):  # as many cores, divided in several ways
        places = np.arange(len(runs))
    # Later marks are smaller, so that sections which scale alike do not hide each other.
    for size, (curve, colour) in zip(np.linspace(9, 3, len(lines)), lines.items()):
        values = [getattr(curve.points[run], figure) for run in runs]
        width = 2.2 if curve is scaling.total else 1.4
        axes.plot(places, values, "o-", color=colour, ms=size, lw=width)
    axes.plot(places, ideal, "--", color="#777777", lw=1)
    axes.grid(color=GREY, lw=0.5)
    _name_runs(axes, scaling, runs, places.tolist())
    return axes


def _shares(scaling: Scaling, runs: Sequence[SizedRun], colours: dict[Curve, str]) -> str:
    axes, places = new_axes(_HEIGHT), list(range(len(runs)))
    totals = np.array([sum(_own(curve, run) for curve in scaling.parts) for run in runs])
    bottom = np.zeros(len(runs))
    for curve, colour in colours.items():
        heights = np.array([_own(curve, run) for run in runs]) / np.fmax(totals, 1e-300)
        axes.bar(places, heights, bottom=bottom, color=colour)
        bottom += heights
    axes.bar(places, (totals > 0) - bottom, bottom=bottom, color=GREY)
    axes.set(ylim=(0, 1), ylabel="share of time")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_runs(axes, scaling, runs, places)
    return data_url(axes)


def _name_runs(
    axes: Axes, scaling: Scaling, runs: Sequence[SizedRun], places: Sequence[float]
) -> None:
    """From the largest down, leaving out the names that would collide."""
    names = {places[-1]: scaling.tick(runs[-1])}
    gap = (places[-1] - places[0]) * (1 + len(names[places[-1]])) / _AXIS_CHARACTERS
    for place, run in reversed(list(zip(places, runs))):
        if min(names) - place >= gap:
            names[place] = scaling.tick(run)
    axes.set_xticks(list(names), list(names.values()))
    axes.set_xlabel(scaling.axis)


def _own(curve: Curve, run: SizedRun) -> float:
    return float(np.nan_to_num(curve.points[run].own.value))
