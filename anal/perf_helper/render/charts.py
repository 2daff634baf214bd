"""The data of the page's bar charts and maps, which data/pages/charts.html draws.

A page has dozens of them, and matplotlib would take longer to draw them than the logs take to read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import COLOURS, Breakdown
from perf_helper.analysis.placement import parse_cpus
from perf_helper.model.events import event_table
from perf_helper.model.flags import ESTIMATE, OK, STATUSES, SUSPECT
from perf_helper.model.notices import some_of
from perf_helper.render.formatting import marked, short

MOST_COLUMNS = 128
_MOST_THREADS = 2000  # a larger job is drawn by rank
_MOST_HOSTS = 3  # whose placement is drawn
_OUTLIER = 1.15  # times the median
_BLUE, _PALE, _ROSE = COLOURS[3], COLOURS[5], COLOURS[1]


class Columns(NamedTuple):
    """A column chart. Each layer has a colour and heights, and is drawn over those before it."""

    title: str
    caption: str
    layers: list[tuple[str, list[float]]]
    top: str  # the label of the greatest height
    first: str  # the labels of the first and last column
    last: str
    line: float = 0  # the height of a dashed line


class Placement(NamedTuple):
    """One host's threads, each with its label, its colour and its ranges of CPUs."""

    host: str
    cpus: int
    threads: list[tuple[str, str, list[tuple[int, int]]]]


def job_charts(analysis: Analysis) -> list[Columns]:
    """How the time outside MPI is spread over ranks and hosts."""
    ranks = analysis.ranks
    by_host = ranks.groupby("host", observed=True)["busy_seconds"].mean()
    charts = [
        _spread("Work by rank", ranks["busy_seconds"], "s", analysis.place),
        _spread("Work by host", by_host, "s", lambda host: f"host {host}"),
    ]
    return list(filter(None, charts))


def _spread(
    title: str, values: pd.Series[float], unit: str, name: Callable[[Any], str], note: str = ""
) -> Columns | None:
    """Of many values, a column shows the greatest of some neighbours, so that one outlier shows."""
    values = values.dropna()
    if len(values) < 2 or not values.mean() > 0:
        return None
    ratio = values.max() / values.mean()
    caption = f"Greatest: {name(values.idxmax())}, {ratio:.2f} times the mean (dashed)."
    is_outlier = values > _OUTLIER * values.median()
    if is_outlier.sum() > 1:
        others = values[is_outlier].sort_values(ascending=False, kind="stable").index[1:]
        caption += f" Also well above the median: {some_of(map(name, others))}."
    step = math.ceil(len(values) / MOST_COLUMNS)
    columns = values.groupby(np.arange(len(values)) // step)
    greatest = columns.max()
    layers = [(_ROSE, greatest), (_BLUE, greatest.mask(greatest > _OUTLIER * values.median(), 0))]
    if step > 1:
        layers.append((_PALE, columns.min()))
        caption += f" A column shows the greatest of {step} neighbours, and in pale the least."
    return Columns(
        title,
        f"{caption} {note}".strip(),
        [(colour, heights.tolist()) for colour, heights in layers],
        f"{short(values.max())} {unit}",
        name(values.index[0]),
        name(values.index[-1]),
        values.mean(),
    )


def placements(analysis: Analysis) -> Iterator[Placement]:
    """The hosts on which threads share cores come first."""
    table, shared = analysis.placement, analysis.shared_cores
    hosts = list(dict.fromkeys([*shared["host"], *table["host"].unique()]))
    for host in hosts[:_MOST_HOSTS]:
        own = table[table["host"] == host].head(_MOST_THREADS // _MOST_HOSTS)
        crowded = set().union(*map(parse_cpus, shared.loc[shared["host"] == host, "cpus"]))
        threads, shades = [], own["rank"].factorize()[0] % 2
        for shade, rank, thread, text in zip(shades, own["rank"], own["thread"], own["cpus"]):
            cpus = parse_cpus(text)
            firsts, lasts = ([n for n in sorted(cpus) if n + side not in cpus] for side in (-1, 1))
            colour = _ROSE if cpus <= crowded else (_BLUE, _PALE)[shade]
            label = f"{analysis.place(rank, thread)}: CPUs {text}"
            threads.append((label, colour, list(zip(firsts, lasts))))
        highest = max((last for _, _, ranges in threads for _, last in ranges), default=0)
        yield Placement(host, highest + 1, threads)


class SectionCharts:
    def __init__(self, analysis: Analysis, breakdown: Breakdown | None) -> None:
        self.analysis, self.breakdown = analysis, breakdown
        is_small = analysis.has_thread_rows and analysis.size.threads <= _MOST_THREADS
        self._threads = analysis.regroup("thread") if is_small else None
        if self._threads:
            times = self._threads.wide(["seconds", "wait_seconds", "mpi_seconds"])[0]
            waits = times[["wait_seconds", "mpi_seconds"]].sum(axis=1)
            self._busy = (times["seconds"] - waits).clip(lower=0)
            self._shares = breakdown.shares(self._threads) if breakdown else None

    def balance(self, section: Any) -> Columns | None:
        analysis, number = self.analysis, section.section
        is_suspect = analysis.metric("seconds").statuses[analysis.groups_of(number)[0]] == SUSPECT
        note = "Not to be trusted, like the section's time." if is_suspect else ""
        if analysis.section_facts.at[number, "kind"] == "mpi":
            seconds = analysis.rank_times["seconds"].loc[number]
            return _spread("Time by rank", seconds, "s", analysis.place, note)
        if not self._threads:
            seconds = analysis.rank_times["busy_seconds"].loc[number]
            return _spread("Work by rank", seconds, "s", analysis.place, note)
        values, unit = self._busy.loc[number], "s"
        if section.team:  # Team calls make all times equal, so a count says more.
            counts, groups = self._threads.event_counts, self._threads.groups_of(number)
            events = [
                each for each in (event_table(analysis.cpu).cycles, "task-clock") if each in counts
            ]
            events = [each for each in events if (counts[each].statuses[groups] == OK).all()]
            if not events:
                return None
            values, unit = pd.Series(counts[events[0]].values[groups], values.index), events[0]
            note += " Threads that spin while they wait add to this count."
        return _spread("Work by thread", values, unit, self._name, note)

    def cycles(self, section: Any) -> Columns | None:
        if not (self._threads and self.breakdown and self._shares):
            return None
        shares, statuses = (table.loc[section.section] for table in self._shares)
        total, missing = len(shares), shares.isna().all(axis=1).sum()
        if missing == total or total < 2:
            return None
        notes = [f"Not measured for {missing:,} threads, left blank."] if missing else []
        for status in (ESTIMATE, SUSPECT):
            if count := (statuses == status).sum():
                notes.append(f"{STATUSES[status].capitalize()} for {count:,} threads.")
        if total > MOST_COLUMNS:
            shares = shares.iloc[np.linspace(0, total - 1, MOST_COLUMNS).round().astype(int)]
            notes.append(f"{MOST_COLUMNS} evenly chosen of {total:,} threads.")
        tops = shares.clip(lower=0).fillna(0).cumsum(axis=1).T.to_numpy().tolist()
        layers = [(part.colour, heights) for part, heights in zip(self.breakdown.parts, tops)]
        title, (first, last) = (
            f"{self.breakdown.title}, by thread",
            map(self._name, shares.index[[0, -1]]),
        )
        return Columns(title, " ".join(notes), layers[::-1], "100%", first, last)

    def mix(self, section: Any) -> list[tuple[str, float, str]]:
        """The name, percentage and text of each kind of instruction."""
        analysis = self.analysis
        group = analysis.groups_of(section.section)[0]
        top_level = [each for each in analysis.catalog.metrics.values() if not each.parent]
        choices: list[Sequence[Any]] = [
            [analysis.metric(each.name).at(group) for each in top_level if each.group == name]
            for name in ("mix_tree", "mix")
        ]
        most_known = max(
            choices, key=lambda own: np.mean([v.status != "missing" for v in own] or 0)
        )
        return [
            (_mix_name(each.metric), each.value, marked(short(each.value), each.status))
            for each in most_known
            if each.status != "missing"
        ]

    def _name(self, place: tuple[int, int]) -> str:
        return self.analysis.place(*place)


def _mix_name(metric: str) -> str:
    return metric.removeprefix("mix_").removesuffix("_percentage").replace("_", " ")
