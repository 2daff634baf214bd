"""The page's charts, each an SVG in a data URL. No user's text is drawn in them."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from perf_helper.analysis.breakdowns import COLOURS, GREY, Breakdown
from perf_helper.analysis.peaks import Roof

MOST_CELLS = 100  # along one side of the balance map, so that each is wide enough to see
_BLUE, _ROSE = COLOURS[3], COLOURS[1]


@dataclass(frozen=True)
class Chart:
    title: str
    url: str  # empty where there is nothing to draw, and the caption says why
    caption: str


def cycle_bars(breakdown: Breakdown, shares: pd.DataFrame, names: Sequence[str], axis: str) -> str:
    axes = new_axes()
    heights = shares.clip(lower=0).fillna(0).to_numpy()
    edges, bottom = np.arange(len(shares) + 1) - 0.5, np.zeros(len(shares))
    for part, height in zip(breakdown.parts, heights.T):
        axes.stairs(bottom + height, edges, baseline=bottom, fill=True, color=part.colour, lw=0)
        bottom = bottom + height
    if len(shares) <= 64:
        axes.vlines(edges, 0, bottom.max(), color="white", lw=min(4, 30 / len(shares)))
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, max(100, bottom.max())))
    axes.set(xlabel=axis, ylabel="percent")
    _name_ticks(axes.xaxis, names)
    return data_url(axes)


def thread_bars(values: pd.Series[float], unit: str) -> str:
    axes = new_axes()
    colours = [_ROSE if value == values.max() else _BLUE for value in values]
    axes.bar(range(len(values)), values, color=colours, width=0.8 if len(values) <= 64 else 1)
    axes.axhline(values.mean(), color="black", lw=1, ls="--")
    axes.set(xlabel="thread", ylabel=unit)
    _name_ticks(axes.xaxis, [str(thread) for thread in values.index])
    return data_url(axes)


def coarsen(grid: pd.DataFrame) -> pd.DataFrame:
    """At most MOST_CELLS a side. A cell keeps its greatest value, so one slow thread shows."""
    for _ in range(2):
        step = math.ceil(len(grid) / MOST_CELLS)
        firsts = grid.index[np.arange(len(grid)) // step * step]
        grid = grid.groupby(firsts).max().T
    return grid


def balance_map(cells: pd.DataFrame) -> str:
    """`cells` has a row for each thread and a column for each rank, relative to the mean."""
    axes = new_axes()
    values = cells.to_numpy()
    reach = max(0.25, np.nanmax(np.abs(values - 1)))
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="#888888")
    image = axes.imshow(
        values, colours, aspect="auto", interpolation="none", vmin=1 - reach, vmax=1 + reach
    )
    row, column = np.unravel_index(np.nanargmax(values), values.shape)
    axes.plot(column, row, "o", ms=13, mfc="none", mec="black", clip_on=False)
    scale = axes.figure.colorbar(image, label="times the mean")
    scale.ax.set_ylim(max(0, 1 - reach), 1 + reach)
    axes.set(xlabel="rank", ylabel="thread")
    _name_ticks(axes.xaxis, [str(rank) for rank in cells.columns])
    _name_ticks(axes.yaxis, [str(thread) for thread in cells.index])
    return data_url(axes)


def mix_bars(names: Sequence[str], values: Sequence[float], texts: Sequence[str]) -> str:
    axes = new_axes()
    bars = axes.barh(names, np.nan_to_num(values), color=_BLUE)
    axes.bar_label(bars, texts, padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.set(xlabel="percent of operations")
    return data_url(axes)


def roofline(points: dict[str, tuple[float, float]], roofs: Sequence[Roof]) -> str:
    """`points` has, by letter, each section's FLOP per byte and GFLOP/s."""
    axes = new_axes(height=3.4)
    ridges = [roof.gflops.value / roof.gbs.value for roof in roofs if roof.gflops and roof.gbs]
    spanned = [*(x for x, _ in points.values()), *ridges]
    intensity = np.sort([*np.geomspace(min(spanned) / 4, max(spanned) * 4), *ridges])
    for roof in roofs:
        bounds = [intensity * roof.gbs.value] if roof.gbs else []
        bounds += [np.full_like(intensity, roof.gflops.value)] if roof.gflops else []
        if bounds:
            axes.plot(intensity, np.min(bounds, axis=0), color=_BLUE, lw=1.5)
    for letter, point in points.items():
        axes.plot(*point, "o", color=_ROSE, mec="white", ms=8)
        axes.annotate(letter, point, xytext=(6, -10), textcoords="offset points")
    axes.set(xscale="log", yscale="log", xlabel="FLOP per byte of memory traffic", ylabel="GFLOP/s")
    axes.set_xlim(intensity[0], intensity[-1])
    lowest, highest = axes.dataLim.intervaly
    axes.set_ylim(lowest / 3, highest * 4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color=GREY, lw=0.5)
    return data_url(axes)


def new_axes(height: float = 2.7) -> Axes:
    # About the width of a phone, so that its text is legible there unscaled.
    axes = Figure(figsize=(4.2, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _name_ticks(axis: matplotlib.axis.Axis, names: Sequence[str]) -> None:
    ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, len(names))
    places = [int(tick) for tick in ticks if 0 <= tick < len(names)]
    axis.set_ticks(places, [names[place] for place in places])


def data_url(axes: Axes) -> str:
    svg = io.BytesIO()
    # Without a date or random ids, the same log always gives the same page.
    with matplotlib.rc_context({"svg.hashsalt": "perf-helper", "svg.image_inline": True}):
        axes.figure.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
