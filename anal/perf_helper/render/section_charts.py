"""Chooses what each chart of the page shows, and says what it leaves out."""

from __future__ import annotations

import math
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model.events import event_table
from perf_helper.model.flags import ESTIMATE, STATUSES, SUSPECT
from perf_helper.render import charts
from perf_helper.render.charts import Chart
from perf_helper.render.formatting import marked, short
from perf_helper.render.summary import Summary

MOST_BARS = 192
_MIX_GROUPS = ("mix_tree", "mix")


class SectionCharts:
    def __init__(self, summary: Summary) -> None:
        self.summary, self.analysis = summary, summary.analysis
        self._threads = self.analysis.regroup("thread")
        times = self._threads.wide(["seconds", "wait_seconds", "mpi_seconds"])[0]
        waits = times["wait_seconds"].fillna(0) + times["mpi_seconds"].fillna(0)
        self._seconds = (times["seconds"] - waits).clip(lower=0)
        self._time_statuses = self.analysis.wide(["seconds"])[1]["seconds"]
        self._shares = summary.breakdown.shares(self._threads) if summary.breakdown else None

    def of(self, section: Any) -> list[Chart]:
        return [self._cycles(section), self._balance(section), self._mix(section)]

    def _cycles(self, section: Any) -> Chart:
        breakdown = self.summary.breakdown
        if not breakdown or not self._shares:
            return Chart("Cycles by thread", "", "no whole set of parts was measured.")
        shares, statuses = (table.loc[section.section] for table in self._shares)
        title, total = f"{breakdown.title}, by thread", len(shares)
        gaps = int(shares.isna().all(axis=1).sum())
        if gaps == total:
            return Chart(title, "", "the parts are missing, or do not add up.")
        notes = [f"n/a for {gaps:,} threads, left blank."] if gaps else []
        notes += [
            f"{STATUSES[status].capitalize()} for {(statuses == status).sum():,} threads."
            for status in (ESTIMATE, SUSPECT)
            if (statuses == status).any()
        ]
        has_ranks = self.analysis.has_ranks
        names = [f"{rank}:{thread}" if has_ranks else str(thread) for rank, thread in shares.index]
        axis = "rank:thread" if has_ranks else "thread"
        if total > MOST_BARS:
            order = np.argsort(self._seconds.loc[section.section].fillna(0).to_numpy())
            shares = shares.iloc[order[np.linspace(0, total - 1, MOST_BARS).round().astype(int)]]
            names, axis = [], "threads, from fastest to slowest"
            notes.append(f"{MOST_BARS} evenly chosen of {total:,} threads.")
        return Chart(title, charts.cycle_bars(breakdown, shares, names, axis), " ".join(notes))

    def _balance(self, section: Any) -> Chart:
        values, unit, note = self._effort(section)
        if len(values) < 2 or not values.mean() > 0:
            return Chart("Balance", "", "fewer than two threads have a time.")
        rank, thread = values.idxmax()
        worst = f"{self.analysis.place(rank, thread)}, {values.max() / values.mean():.2f}"
        caption = f"Greatest: {worst} times the mean. {note}"
        if section.ranks == 1:
            url = charts.thread_bars(values.droplevel("rank"), unit)
            return Chart("Balance", url, f"The line is the mean. {caption}")
        grid = (values / values.mean()).unstack("rank")
        cells = charts.coarsen(grid)
        if cells.shape != grid.shape:
            size = math.prod(math.ceil(side / charts.MOST_CELLS) for side in grid.shape)
            caption += f" Each cell shows the greatest of {size} neighbours."
        if cells.isna().any(axis=None):
            caption += " Grey cells have no such thread."
        return Chart(f"Balance of {unit}", charts.balance_map(cells), caption)

    def _effort(self, section: Any) -> tuple[Any, str, str]:
        """Each thread's time. Team calls make all times equal, so a count says more there."""
        seconds = self._seconds.loc[section.section].dropna()
        is_suspect = self._time_statuses[(section.section,)] == SUSPECT
        doubt = "Not to be trusted, like the section's time. " if is_suspect else ""
        if not section.team:
            return seconds, "seconds", doubt
        counts = self._threads.counts
        counts = counts[(counts["section"] == section.section) & (counts["status"] == "ok")]
        for event in (event_table(self.analysis.cpu).cycles, "task-clock"):
            own = counts[counts["event"] == event].set_index(["rank", "thread"])["value"]
            if len(own) == len(seconds):
                return own, event, f"{doubt}Threads that spin while they wait add to this count."
        return seconds, "seconds", "Not to be trusted: every thread waits for the team."

    def _mix(self, section: Any) -> Chart:
        metrics = self.analysis.metrics
        top_level = [name for name, m in self.analysis.catalog.metrics.items() if not m.parent]
        own = metrics[(metrics["section"] == section.section) & metrics["metric"].isin(top_level)]
        groups = [own[own["group"] == group] for group in _MIX_GROUPS]
        mix = max(groups, key=lambda rows: rows["value"].notna().mean() if len(rows) else 0)
        if mix["value"].isna().all():
            advice = "not measured; see below" if any(map(len, groups)) else "no events for it"
            return Chart("Instruction mix", "", f"{advice}.")
        names = [
            name.removeprefix("mix_").removesuffix("_percentage").replace("_", " ")
            for name in mix["metric"]
        ]
        texts = [marked(short(value), status) for status, value in zip(mix["status"], mix["value"])]
        caption = "Kinds may overlap." if mix["group"].iloc[0] == "mix" else ""
        return Chart("Instruction mix", charts.mix_bars(names, list(mix["value"]), texts), caption)


def roofline(analysis: Analysis, sections: list[int]) -> tuple[Chart, list[list[str]]]:
    """The chart, and a table row for each of these sections that is in it."""
    all_roofs = find_roofs(analysis)
    values, statuses = analysis.wide(["arithmetic_intensity", "gflops"])
    worst = statuses.max(axis=1)
    usable: pd.DataFrame = values[(worst < SUSPECT) & (values > 0).all(axis=1)]
    points = {place[0]: (x, y) for place, x, y in usable.itertuples() if place[0] in sections}
    if not points:
        reason = "no section has trusted values of both FLOPs and true memory traffic."
        return Chart("Roofline", "", reason), []
    rows = []
    lettered = dict(zip(ascii_uppercase, (number for number in sections if number in points)))
    for letter, number in lettered.items():
        roof, mark = all_roofs[number], marked("", STATUSES[worst[(number,)]])
        peaks = (roof.gflops, roof.gbs)
        rows.append(
            [
                analysis.label(number),
                letter,
                *(mark + short(value) for value in points[number]),
                *(f"{short(peak.value)} ({peak.source})" if peak else "n/a" for peak in peaks),
            ]
        )
    roofs = list(dict.fromkeys(all_roofs[number] for number in points))
    caption = "FLOPs are an upper bound; peaks are for FP64."
    if not all(roof.gflops and roof.gbs for roof in roofs):
        caption += " Give the missing peak with --peak-gflops or --peak-gbs."
    drawn = {letter: points[number] for letter, number in lettered.items()}
    return Chart("Roofline", charts.roofline(drawn, roofs), caption), rows
