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
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter, ScalarFormatter

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import COLOURS, GREY
from perf_helper.analysis.peaks import Roof, find_roofs
from perf_helper.analysis.scaling import Curve, Scaling
from perf_helper.model.values import Value
from perf_helper.render.formatting import Row, Table, marked, short

MOST_CURVES = 6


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


def scaling_plots(scaling: Scaling, ranked: Sequence[Curve]) -> tuple[list[Plot], dict[str, str]]:
    """The plots of the first sections, and the colour of each line by its label."""
    runs = [run for run in scaling.sized_runs if run.is_complete]
    if len(runs) < 2 or math.isnan(scaling.total.points[scaling.last].speedup):
        return [], {}
    ticks = list(map(scaling.tick, runs))
    own = {c: np.nan_to_num([c.points[run].own.value for run in runs]) for c in scaling.parts}
    # The greatest limits, and the longest sections to set them against.
    limits = [limit.curve for limit in scaling.ranked_limits[: MOST_CURVES - 2]]
    longest = sorted(ranked, key=lambda curve: -own[curve][-1])
    colours = dict(zip(dict.fromkeys([*limits, *longest]), COLOURS[:MOST_CURVES]))
    lines = {**colours, scaling.total: "#000000"}

    speedups, efficiencies, shares = (_new_axes() for _ in range(3))
    # Later marks are smaller, so that sections which scale alike do not hide each other.
    for size, (curve, colour) in zip(np.linspace(9, 3, len(lines)), lines.items()):
        points = [curve.points[run] for run in runs]
        speedups.plot(ticks, [point.speedup for point in points], "o-", color=colour, ms=size)
        efficiencies.plot(ticks, [point.efficiency for point in points], "o-", c=colour, ms=size)
    speedups.plot(ticks, list(map(scaling.scale, runs)), "--", color="grey")
    speedups.set_yscale("log", base=2)
    speedups.yaxis.set_major_formatter(ScalarFormatter())
    efficiencies.axhline(1, ls="--", color="grey")
    efficiencies.set_ylim(bottom=0)
    whole = np.fmax(sum(own.values()), 1e-300)
    shares.stackplot(ticks, [own[curve] / whole for curve in colours], colors=colours.values())
    shares.set(ylim=(0, 1), xmargin=0, facecolor=GREY)
    for axes in (efficiencies, shares):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (speedups, efficiencies, shares):
        axes.set(xlabel=scaling.axis, xticks=range(len(runs) - 1, -1, -math.ceil(len(runs) / 6)))
    plots = [
        Plot("Speed-up", _data_url(speedups), "The dashed line is ideal."),
        Plot("Efficiency", _data_url(efficiencies), "The dashed line is ideal."),
        Plot("Where the time goes", _data_url(shares), "Self time. Grey is the other sections."),
    ]
    return plots, {curve.label: colour for curve, colour in lines.items()}
