"""The inputs of formulas in each group and pass, and why one may be missing.

An input is an event's count or a variable. docs/export.md defines the variables.
Every matrix is groups by passes, with NaN if missing.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from perf_helper.analysis.groups import Groups
from perf_helper.analysis.reduce import PARTIAL, STARTED, ZERO
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import VARIABLES
from perf_helper.model.cpus import event_table
from perf_helper.model.fields import COUNT, NONE
from perf_helper.model.profile import TIME_ONLY
from perf_helper.model.values import Flag, Flagged

# A disturbed pass is longer than the median by this share of it, and by this many times the
# passes' median deviation, which is 3.4 standard deviations of normal noise.
_LEAST_EXCESS, _LEAST_DEVIATIONS = 0.1, 5
# Noise never shortens a pass, so one below this share of the median did different work.
_SHORT_SHARE = 1 / 3
_FEWEST_PASSES = 3  # with two, either could be the outlier
_LEAST_WRAP = 2**31  # a counter that wraps around adds more than this
_MOST_CYCLES, _MOST_EVENTS = 50e9, 500e9  # a second on one thread, ten times what cores reach
# Below this share of a section's time, its busiest thread mostly slept, and CPU time says little.
_BUSY_SHARE = 0.25

DISTURBED = Flag("only-disturbed")
_BALANCE = {"busy_seconds", "thread_busy_seconds", "rank_imbalance", "thread_imbalance"}
_TIMES = {"seconds", "elapsed_seconds", "thread_seconds", "busy_seconds", "thread_busy_seconds"}
# These include the time so far of an unfinished call.
ELAPSED_VARIABLES = {"elapsed_seconds", "self_seconds", *_BALANCE} - {"thread_busy_seconds"}
TIME_VARIABLES = {*ELAPSED_VARIABLES, *_TIMES, "host_seconds"}
# Why variables may be missing: a flag, its condition from reduce.py, and the variables.
_WHY_MISSING = (
    ("summed", "summed", {"threads", *_BALANCE}),
    ("common-time", "common_time", {"threads", *_BALANCE, *ELAPSED_VARIABLES}),
    ("no-time", "from_cycles", _TIMES | _BALANCE),
    ("not-nested", "badly_nested", {"self_seconds"}),
    ("cost-unknown", "time_only", {"pair_seconds"}),
    ("undivided", "undivided", {"host_seconds", "self_seconds"}),
)
_WHY_ELSE = {
    "pair_seconds": "no-pair-cost",
    "sve_bits": "no-sve-length",
    "wait_seconds": "no-waits",
    "mpi_seconds": "no-mpi",
    "mpi_calls": "no-mpi",
    "mpi_bytes": "no-bytes",
    "lock_seconds": "no-locks",
}


class Totals:
    """Each matrix is computed when it is first used."""

    def __init__(self, groups: Groups, failed: Mapping[str, str]) -> None:
        """`failed` has the events that failed the self-test."""
        self.groups, self.profile, self.shape = groups, groups.profile, groups.shape
        self.cycles = event_table(self.profile.cpu).cycles
        self.present: Mask = groups.started_threads > 0  # the cells that have a call
        self._failed = failed
        self._counts: dict[str, Floats] = {}
        self._inputs: dict[str, Floats] = {}
        self._why_missing: dict[str, Flagged] = {}

    @cached_property
    def events(self) -> frozenset[str]:
        """Those that any thread counted."""
        columns = self.groups.event_columns
        return frozenset(c.partition(":")[2] for c in columns if c.startswith((COUNT, PARTIAL)))

    def count(self, event: str) -> Floats:
        """The event's count as logged, even where it is implausible."""
        if event not in self.events:
            return np.broadcast_to(np.nan, self.shape)
        if event not in self._counts:
            self._counts[event] = self.groups.total(event)
        return self._counts[event]

    def input(self, name: str) -> Floats:
        if name not in self._inputs:
            values = self._variable(name) if name in VARIABLES else self.count(name)
            for cells, _ in self.unfit.get(name, []) if name in self.events else []:
                values = np.where(cells, np.nan, values)
            self._inputs[name] = values
        return self._inputs[name]

    def mean(self, name: str) -> Floats:
        """An input's mean over the best passes that have it."""
        return mean_where(self.input(name), self.best(known(self.input(name))))

    def best(self, cells: Mask) -> Mask:
        """These cells without the flawed ones, in each group where that leaves any."""
        for flawed in self.flaws.values():
            sound = cells & ~flawed
            cells = np.where(in_any_pass(sound)[:, None], sound, cells)
        return cells

    @cached_property
    def flaws(self) -> dict[Flag, Mask]:
        """Cells to drop if their group has better ones, the most serious flaw first."""
        profile, keys, flaws = self.profile, self.groups.keys, {}
        ends = np.array([each.ended_early for each in profile.passes])
        for end in sorted(set(ends.tolist()) - {""}):
            flaws[Flag("ended-early", end)] = np.broadcast_to(ends == end, self.shape)
        absent = profile.absent
        if len(absent) and "rank" not in keys:
            absent = absent[absent["rank"].isin(self.groups.used_ranks)]
            lacking = absent.groupby(["section", "pass"]).size().unstack()
            cells = lacking.reindex(index=keys["section"], columns=range(len(ends)))
            flaws[Flag("lacks-rank")] = (cells > 0).to_numpy()
        seconds = self.input("elapsed_seconds")
        for flawed in flaws.values():
            seconds = np.where(flawed, np.nan, seconds)
        return {**flaws, DISTURBED: disturbed_passes(seconds)}

    @property
    def disturbed(self) -> Mask:
        return self.flaws[DISTURBED]

    @cached_property
    def unfit(self) -> dict[str, Flagged]:
        """For each event, the cells whose count cannot be right, and why."""
        groups, event = self.groups, self.profile.event
        silent = [name for name in self.events if self._is_all_zero(name)]
        # Once one event is known to be filtered, another's zeros could mean the same.
        filters_events = any(event(name).never_zero for name in silent)
        unfit, all_cells = {}, np.broadcast_to(True, self.shape)
        for name in sorted(self.events):
            if name in self._failed:
                unfit[name] = [(all_cells, Flag("failed-selftest", self._failed[name]))]
            elif event(name).never_zero and (zero := groups.has_reading(ZERO + name)).any():
                # A log without times may list threads that never entered the section.
                zero = (zero & groups.passes_with_times) | (self.count(name) == 0)
                unfit[name] = [(zero, Flag("impossible-zero"))]
            elif name in silent and filters_events:
                unfit[name] = [(all_cells, Flag("maybe-filtered"))]
            if (wrapped := self._has_wrapped(name)).any():
                unfit.setdefault(name, []).append((wrapped, Flag("wrapped")))
        return unfit

    def _has_wrapped(self, name: str) -> Mask:
        """Where a count is so far beyond any core's reach that the timer cannot be at fault."""
        event, count = self.profile.event(name), self.count(name)
        is_large = (count >= _LEAST_WRAP) & (event.needs_counter and event.scope == "thread")
        if not is_large.any():
            return is_large
        most_per_second = _MOST_CYCLES if name == self.cycles else _MOST_EVENTS
        return is_large & (count > most_per_second * self.input("thread_seconds"))

    def _is_all_zero(self, event: str) -> bool:
        sums = (self.groups.add_up(prefix + event)[0] for prefix in (COUNT, PARTIAL))
        return not any(map(np.any, sums)) and self.profile.event(event).needs_counter

    @cached_property
    def compares_cpu_time(self) -> Mask:
        """The groups whose balance shows only in CPU time, as team calls make wall times equal."""
        groups = self.groups
        longest = groups.figure("elapsed_seconds")
        idle = known(longest) & ~(groups.figure("most_cpu_seconds") > _BUSY_SHARE * longest)
        return groups.having("team") & ~in_any_pass(idle)

    def _variable(self, name: str) -> Floats:
        groups = self.groups
        if name in _TIMES:
            return self._time(name)
        if name == "self_seconds":
            return self._self_seconds()
        if name in ("rank_imbalance", "thread_imbalance"):
            return self._imbalance(name)
        if name == "host_seconds":
            return groups.shared_total(name, "host", "max")
        if name in ("wait_seconds", "lock_seconds"):
            return groups.figure(name) / np.maximum(groups.threads, 1)
        if name in ("mpi_seconds", "mpi_calls", "mpi_bytes"):
            return groups.figure(name) / np.maximum(groups.ranks, 1)
        finished = np.where(groups.threads > 0, 1.0, np.nan)
        if name == "threads":
            return np.where(groups.holds("summed"), np.nan, finished * groups.threads)
        if name == "nodes":
            nodes = finished * groups.count_places("host", "node")
            return np.where(groups.holds("no_node"), np.nan, nodes)
        if name == "sve_bits":
            return finished * (self.profile.cpu.constant(name) or np.nan)
        return groups.figure(name)

    def _time(self, name: str) -> Floats:
        groups, seconds = self.groups, self.groups.figure(name)
        if not groups.from_cycles.any():
            return seconds
        # Where time is an estimate anyway, a pass without cycles takes the other passes'.
        estimated = groups.from_cycles[:, None] & (groups.threads > 0)
        seconds = np.where(estimated & (seconds == 0), np.nan, seconds)
        borrows = estimated & ~groups.passes_with_times & ~known(seconds)
        return np.where(borrows, mean_where(seconds, groups.threads > 0)[:, None], seconds)

    def _self_seconds(self) -> Floats:
        """Each call path's from the rank that has most of it, added up over the paths."""
        groups, rows = self.groups, self.groups.rows
        if self.profile.processes["wall_seconds"].isna().all():
            return groups.over_ranks(groups.column("self_seconds"), "max")
        paths = rows.loc[rows["path"] != NONE, ["path", "self_seconds"]]
        paths["cell"] = groups.locate(rows)[rows["path"] != NONE]
        most = paths.groupby(["cell", "path"])["self_seconds"].max()
        sums = groups.combine(most, most.index.get_level_values("cell").to_numpy(), "sum")
        sums = np.minimum(sums, self.input("elapsed_seconds"))
        return np.where(groups.holds("overlaps"), np.nan, sums)

    def _imbalance(self, name: str) -> Floats:
        groups, column = self.groups, self.groups.column
        with np.errstate(all="ignore"):
            if name == "rank_imbalance":
                slowest = column("most_busy_seconds")
                ranks = groups.tally(groups.cells("figures")[column(STARTED) > 0])
                mean = groups.over_ranks(slowest, "sum", STARTED) / ranks
                return groups.figure("most_busy_seconds") / mean
            by_cpu, by_wall = (
                column(f"most_{time}_seconds") * column(STARTED) / column(f"total_{time}_seconds")
                for time in ("cpu", "busy")
            )
        by_cpu, by_wall = (groups.over_ranks(each, "max", STARTED) for each in (by_cpu, by_wall))
        return np.where(self.compares_cpu_time[:, None], by_cpu, by_wall)

    def why_missing(self, name: str) -> Flagged:
        """The first flag that holds for a group says why it lacks this input."""
        if name not in self._why_missing:
            unfit = [(in_any_pass(cells), flag) for cells, flag in self.unfit.get(name, [])]
            explain = self._explain_variable if name in VARIABLES else self.explain_count
            self._why_missing[name] = unfit + explain(name)
        return self._why_missing[name]

    def _explain_variable(self, name: str) -> Flagged:
        groups = self.groups
        causes = [(groups.having(c), Flag(key)) for key, c, names in _WHY_MISSING if name in names]
        return [*causes, (groups.everywhere, Flag(_WHY_ELSE.get(name, "not-logged")))]

    def explain_count(self, event: str) -> Flagged:
        groups, profile = self.groups, self.profile
        scope = profile.event(event).scope if event in self.events else None
        causes = []
        if scope == "host" and "rank" in groups.keys:
            causes.append((groups.everywhere, Flag("host-only")))
        if scope == "node":
            causes.append((groups.having("summed"), Flag("summed-node")))
            causes.append((in_any_pass(groups.nodes_unknown), Flag("nodes-unknown")))
        if event in profile.refusals:
            return [*causes, (groups.everywhere, Flag("refused", profile.refusals[event].text))]
        asked = np.array([event in each.events for each in profile.passes])
        if not asked.any() and not scope:
            return [(groups.everywhere, Flag("not-counted"))]

        counted = groups.has_reading(COUNT + event) | groups.has_reading(PARTIAL + event)
        partial = in_any_pass(counted & ~known(self.count(event))) & ~self.has_gap
        causes.append((partial, Flag("partly-missing", "hosts" if scope == "host" else "threads")))
        for code, cells in self._gaps.items():
            flag = Flag(code) if code == TIME_ONLY else Flag("withheld", profile.message_text(code))
            causes.append((in_any_pass(cells & asked), flag))
        return [*causes, (groups.everywhere, Flag("not-for-section"))]

    @cached_property
    def _gaps(self) -> dict[str, Mask]:
        """The cells in which the library gave no counts, by the code of its message."""
        gaps = self.groups.rows["gap"]
        return {code: self.groups.holds(gaps == code) for code in sorted(set(gaps.unique()) - {""})}

    @cached_property
    def has_gap(self) -> Mask:
        return self.groups.having(self.groups.rows["gap"] != "")


def disturbed_passes(seconds: Floats) -> Mask:
    """The passes that took far longer than the group's others, or only a fraction of their time."""
    if seconds.shape[1] < _FEWEST_PASSES:
        return np.zeros(seconds.shape, bool)
    usual = _median(seconds)
    excess = seconds - usual
    limit = np.maximum(_LEAST_EXCESS * usual, _LEAST_DEVIATIONS * _median(np.abs(excess)))
    result: Mask = (np.abs(excess) > limit) & ((excess > 0) | (seconds < _SHORT_SHARE * usual))
    return result


def _median(values: Floats) -> Floats:
    """Unlike np.nanmedian, it does not warn of a group without values."""
    return pd.DataFrame(values).median(axis=1).to_numpy()[:, None]


def disagreement(values: Floats, passes: Mask) -> Floats:
    """By what share the greatest value of these passes exceeds the least. NaN without values."""
    values = np.where(passes, values, np.nan)
    with np.errstate(all="ignore"):
        result: Floats = np.fmax.reduce(values, axis=1) / np.fmin.reduce(values, axis=1) - 1
    return result
