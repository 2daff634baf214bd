"""The roofline and the plots of a scaling study, drawn by matplotlib.

Their legends are part of the page, so no user's text is drawn.
"""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import COLOURS, GREY
from perf_helper.analysis.peaks import Roof, find_roofs
from perf_helper.analysis.scaling import Curve, Scaling
from perf_helper.analysis.series import SizedRun
from perf_helper.model.values import Value
from perf_helper.render.formatting import Row, Table, marked, short

MOST_CURVES = 6
_AXIS_CHARACTERS = 36  # about as many as fit along the axis


class Plot(NamedTuple):
    title: str
    url: str  # an SVG in a data URL
    caption: str


def roofline(analysis: Analysis, points: dict[int, tuple[Value, Value]]) -> tuple[Plot, Table]:
    """`points` has each section's FLOP per byte and GFLOP/s."""
    all_roofs = find_roofs(analysis)
    roofs = [all_roofs[section] for section in points]
    letters = list(ascii_uppercase[: len(points)])
    columns = {"Point": letters}
    for title, values in zip(["FLOP/byte", "GFLOP/s"], zip(*points.values())):
        columns[title] = [marked(short(each.value), each.status) for each in values]
    for title, peaks in zip(["Peak GFLOP/s", "Peak GB/s"], zip(*roofs)):
        columns[title] = [f"{short(p.value)} ({p.source})" if p else "n/a" for p in peaks]
    caption = "FLOPs are an upper bound; peaks are for FP64."
    if not all(map(all, roofs)):
        caption += " Give the missing peak with --peak-gflops or --peak-gbs."
    drawn = {letter: (x.value, y.value) for letter, (x, y) in zip(letters, points.values())}
    plot = Plot("Roofline", _draw_roofline(drawn, list(dict.fromkeys(roofs))), caption)
    return plot, Table("Section", [Row(analysis.label(section)) for section in points], columns)


def _draw_roofline(points: dict[str, tuple[float, float]], roofs: Sequence[Roof]) -> str:
    axes = _new_axes()
    ridges = [roof.gflops.value / roof.gbs.value for roof in roofs if roof.gflops and roof.gbs]
    spanned = [*(x for x, _ in points.values()), *ridges]
    intensity = np.sort([*np.geomspace(min(spanned) / 4, max(spanned) * 4), *ridges])
    for roof in roofs:
        bounds = [intensity * roof.gbs.value] if roof.gbs else []
        bounds += [np.full_like(intensity, roof.gflops.value)] if roof.gflops else []
        if bounds:
            axes.plot(intensity, np.min(bounds, axis=0), color=COLOURS[3], lw=1.5)
    for letter, point in points.items():
        axes.plot(*point, "o", color=COLOURS[1], mec="white", ms=8)
        axes.annotate(letter, point, xytext=(6, -10), textcoords="offset points")
    axes.set(xscale="log", yscale="log", xlabel="FLOP per byte of memory traffic", ylabel="GFLOP/s")
    axes.set_xlim(intensity[0], intensity[-1])
    lowest, highest = axes.dataLim.intervaly
    axes.set_ylim(lowest / 3, highest * 4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color=GREY, lw=0.5)
    return _data_url(axes)


def _new_axes() -> Axes:
    # About the width of a phone, so that its text is legible there unscaled.
    axes = Figure(figsize=(4.2, 3.3), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _data_url(axes: Axes) -> str:
    svg = io.BytesIO()
    # Without a date or random ids, the same log always gives the same page.
    with matplotlib.rc_context({"svg.hashsalt": "perf-helper", "svg.image_inline": True}):
        axes.figure.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def scaling_plots(
    scaling: Scaling, ranked: Sequence[Curve]
) -> tuple[list[Plot], list[tuple[str, str]]]:
    """The plots of the first sections, and the label and colour of each line."""
    runs = [run for run in scaling.sized_runs if run.is_complete]
    if len(runs) < 2 or math.isnan(scaling.total.points[scaling.last].speedup):
        return [], []
    colours = dict(zip(_chosen(scaling, ranked), COLOURS))
    lines = {**colours, scaling.total: "#000000"}
    ideal = "The dashed line is ideal."
    charts = [
        Plot("Speed-up", _speedups(scaling, runs, lines), ideal),
        Plot("Efficiency", _efficiencies(scaling, runs, lines), ideal),
        Plot(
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
    return _data_url(axes)


def _efficiencies(scaling: Scaling, runs: Sequence[SizedRun], lines: dict[Curve, str]) -> str:
    axes = _lines(scaling, runs, lines, "efficiency", [1] * len(runs))
    axes.set(ylim=(0, max(1.1, axes.get_ylim()[1])), ylabel="efficiency")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(axes)


def _lines(
    scaling: Scaling,
    runs: Sequence[SizedRun],
    lines: dict[Curve, str],
    figure: str,
    ideal: Sequence[float],
) -> Axes:
    axes, places = _new_axes(), np.log2([run.size.workers for run in runs])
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
    axes, places = _new_axes(), list(range(len(runs)))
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
    return _data_url(axes)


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
