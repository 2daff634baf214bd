"""Adds up times over sections, which different threads and ranks may have run at the same time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from perf_helper.analysis.tables import Analysis
from perf_helper.model.arrays import Floats, Ints, max_by, number_groups

Seconds = Mapping[int, float]  # by section, or by path in an analysis by path


class Overlap:
    """A section's time is its slowest thread's, so a plain sum can exceed the whole run."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    def slowest_sum(self, seconds: Seconds) -> float:
        """Each thread has its part of each of these times. The greatest sum of one thread."""
        return self._greatest_sum(seconds, self._parts)

    def gain(self, seconds: Seconds, by_balance: bool = False) -> float:
        """The most that the run could win, if each section won this much.

        Better balance shortens the slow threads, but lengthens the others.
        """
        if len(seconds) < 2 or self._may_run_in_turn:
            return sum(seconds.values())
        if by_balance:
            before = {section: self._own_seconds[section] for section in seconds}
            after = {section: before[section] - seconds[section] for section in seconds}
            entered = self._analysis.doubts.totals.groups.timed
            gain = self.slowest_sum(before) - self._greatest_sum(after, entered)
        else:
            gain = self.slowest_sum(seconds)
        return max(gain, *seconds.values())

    def _greatest_sum(self, seconds: Seconds, parts: Floats) -> float:
        analysis = self._analysis
        by_group = analysis.places[analysis.by].map(dict(seconds)).fillna(0).to_numpy()
        totals, (threads, passes) = analysis.doubts.totals, self._threads
        by_thread = np.bincount(threads, parts * by_group[totals.groups.group])
        # As a share of the plain sum, since a pass may lack some of the sections.
        plain = by_group @ totals.present
        if not plain.any():
            return 0
        greatest = max_by(passes, by_thread, len(plain))
        return float(by_group.sum() * np.mean(greatest[plain > 0] / plain[plain > 0]))

    @cached_property
    def _own_seconds(self) -> Seconds:
        sections = self._analysis.sections
        return dict(zip(sections["section"], sections["self_seconds"].fillna(sections["seconds"])))

    @cached_property
    def _may_run_in_turn(self) -> bool:
        """Whether the run is long enough for all to have waited for each section's slowest."""
        return bool(np.nansum([*self._own_seconds.values()]) <= self._analysis.total_seconds)

    @cached_property
    def _threads(self) -> tuple[Ints, Ints]:
        """For each row, a number for its thread in its pass. Also the pass of each number."""
        groups = self._analysis.doubts.totals.groups
        threads, examples = number_groups(*map(groups.column, ("pass", "rank", "thread")))
        return threads, groups.column("pass")[examples]

    @cached_property
    def _parts(self) -> Floats:
        """For each row, its time over that of the slowest thread."""
        totals = self._analysis.doubts.totals
        slowest = totals.input("elapsed_seconds").ravel()[totals.groups.cell]
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(totals.times.elapsed / slowest, posinf=0))
