"""What the formulas work on. Every matrix is groups by passes, with NaN for a gap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perf_helper.analysis.agreement import disturbed_passes
from perf_helper.analysis.counts import event_total, explain_absence, explain_gaps, screen
from perf_helper.analysis.estimates import Estimates, is_dealt
from perf_helper.analysis.groups import Groups, group_rows
from perf_helper.analysis.paths import Paths
from perf_helper.analysis.times import RowTimes, explain_variable, row_times, time_variables
from perf_helper.model.arrays import Floats, Mask, in_any_pass
from perf_helper.model.catalog import VARIABLES
from perf_helper.model.events import event_table
from perf_helper.model.notes import Causes
from perf_helper.model.reasons import Reason
from perf_helper.model.record import Record

DISTURBED = Reason("only-disturbed")


@dataclass(frozen=True)
class Totals:
    groups: Groups
    times: RowTimes
    ghz: float | None  # the clock for logs without times
    counts: dict[str, Floats]  # as logged, or carried from some threads to all
    inputs: dict[str, Floats]  # events fit to use, and variables
    unfit: dict[str, Causes]  # why an event's totals are not among the inputs
    flaws: dict[Reason, Mask]  # cells to do without where others remain, the gravest first
    estimates: Estimates | None  # if threads counted different sets

    @property
    def log(self) -> Record:
        return self.groups.record

    @property
    def shape(self) -> tuple[int, int]:
        return self.groups.shape

    @property
    def everywhere(self) -> Mask:
        return self.groups.everywhere

    @cached_property
    def cycles_name(self) -> str:
        return event_table(self.log.cpu).cycles

    @cached_property
    def present(self) -> Mask:
        """The cells that have a call, finished or not."""
        return self.groups.tally(self.groups.timed) > 0

    @property
    def disturbed(self) -> Mask:
        """The cells whose pass took far longer than the group's others."""
        return self.flaws[DISTURBED]

    @cached_property
    def finished(self) -> Mask:
        """The groups that have a finished call."""
        return self.groups.any_row(self.groups.used)

    def input(self, name: str) -> Floats:
        return self.inputs.get(name, np.broadcast_to(np.nan, self.shape))

    def best(self, cells: Mask) -> Mask:
        """These cells without the flawed ones, in each group where that leaves any."""
        for flawed in self.flaws.values():
            sound = cells & ~flawed
            cells = np.where(in_any_pass(sound)[:, None], sound, cells)
        return cells

    def reasons(self, name: str) -> Causes:
        """Why an input may be missing. The first that holds for a group is the reason."""
        if name not in self._reasons:
            self._reasons[name] = self._explain(name)
        return self._reasons[name]

    @cached_property
    def _reasons(self) -> dict[str, Causes]:
        return {}

    def _explain(self, name: str) -> Causes:
        if name in VARIABLES:
            return explain_variable(self.groups, self.times, name)
        dealt = self.estimates.reasons(name) if self.estimates else []
        if name not in self.counts:
            return [*dealt, *explain_absence(self.groups, name)]
        gaps = explain_gaps(self.groups, name, self.counts[name])
        return [*self.unfit[name], *dealt, *gaps, *explain_absence(self.groups, name)]


def add_up(paths: Paths, by: str, ghz: float | None, failed: Mapping[str, str]) -> Totals:
    """`failed` has the events that failed the self-test."""
    paths = paths if by == "thread" else paths.for_ranks
    groups = group_rows(paths.by_path if by == "path" else paths.flat, by)
    record = groups.record
    times = row_times(groups, None if event_table(record.cpu).cycles in failed else ghz)
    counts, inputs, unfit = {}, time_variables(groups, times, paths), {}
    estimates = Estimates(groups) if is_dealt(record) else None
    for name, readings in record.counts.items():
        counts[name] = event_total(groups, name, readings)
        if estimates:
            counts[name] = estimates.complete(name, counts[name])
        fit, unfit[name] = screen(groups, name, counts[name], failed)
        if fit is not None:
            inputs[name] = fit
    flaws = _flaws(groups, inputs["elapsed_seconds"])
    return Totals(groups, times, ghz, counts, inputs, unfit, flaws, estimates)


def _flaws(groups: Groups, seconds: Floats) -> dict[Reason, Mask]:
    record, flaws = groups.record, {}
    ends = np.array([each.ended_early for each in record.passes])
    for end in sorted(set(ends.tolist()) - {""}):
        flaws[Reason("ended-early", end)] = np.broadcast_to(ends == end, groups.shape)
    if len(record.absent) and "rank" not in groups.keys:
        lacking = pd.crosstab(record.absent["section"], record.absent["pass"])
        cells = lacking.reindex(index=groups.keys["section"], columns=range(len(ends)))
        flaws[Reason("lacks-rank")] = (cells > 0).to_numpy()
    for flawed in flaws.values():
        seconds = np.where(flawed, np.nan, seconds)
    return {**flaws, DISTURBED: disturbed_passes(seconds)}
