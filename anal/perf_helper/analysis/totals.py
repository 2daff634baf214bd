"""Sums rows over threads and ranks. Every matrix here is groups by passes, NaN for a gap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from perf_helper.model.arrays import (
    Floats,
    Ints,
    Mask,
    in_any_pass,
    known,
    max_by,
    mean_where,
    number_groups,
    sum_by,
)
from perf_helper.model.events import Event, event_table
from perf_helper.model.record import NONE, Readings, Record

LEVELS = {
    "section": ["section"],
    "rank": ["section", "rank"],
    "thread": ["section", "rank", "thread"],
}
ZERO_REASON = "read 0, which is impossible, so this machine does not count it"
_MAYBE_FILTERED = "read 0 everywhere, on a machine that filters other events"
_NO_TIME = "the log has no time, which needs CPU_CYCLES and --ghz"


class Totals:
    """What the formulas work on, for each section, or each of its ranks or threads."""

    def __init__(self, log: Record, by: str, ghz: float | None, failed: Mapping[str, str]) -> None:
        self.log, self.by, self.ghz = log, by, ghz
        self.cycles_name = event_table(log.cpu).cycles
        rows = log.rows
        self._group, examples = number_groups(*(rows[key].to_numpy() for key in LEVELS[by]))
        self.keys = rows[LEVELS[by]].iloc[examples].reset_index(drop=True)
        self.shape = (len(self.keys), len(log.passes))
        self._size = self.shape[0] * self.shape[1]
        self._cell = self._group * self.shape[1] + rows["pass"].to_numpy()
        self._units: dict[str, Ints] = {}

        self.counts: dict[str, Floats] = {}  # as logged
        self.inputs: dict[str, Floats] = {}  # events fit to use, and variables
        self.gaps: dict[str, list[tuple[Mask, str]]] = defaultdict(list)  # why one is not
        self._withheld = self.any_row((rows["gap"] != "").to_numpy())
        self._choose_rows()
        for name, readings in log.counts.items():
            self._add_event(log.event(name), readings, failed)
        self._withhold_filtered()
        for name, refusal in log.refusals.items():
            self.gaps[name].append((self.everywhere, refusal.text))
        self._add_variables(failed)

    @property
    def everywhere(self) -> Mask:
        return np.ones(self.shape[0], bool)

    def input(self, name: str) -> Floats:
        return self.inputs.get(name, np.broadcast_to(np.nan, self.shape))

    def any_row(self, rows: Mask | Ints) -> Mask:
        """The groups that hold any of these rows."""
        return np.bincount(self._group[rows], minlength=self.shape[0]) > 0

    def self_counts(self, name: str) -> Floats:
        """Like `counts`, without what nested sections counted."""
        if self.log.event(name).scope == "host":
            return np.full(self.shape, np.nan)
        values = self._per_row(self.log.self_counts.get(name))
        values[self._leaf] = self._per_row(self.log.counts[name])[self._leaf]
        rows = np.flatnonzero(known(values) & self._used)
        return self._total(self.log.event(name), Readings(rows, values[rows]))

    def _column(self, key: str) -> Floats:
        values: Floats = self.log.rows[key].to_numpy()
        return values

    def _per_row(self, readings: Readings | None) -> Floats:
        values = np.full(len(self._cell), np.nan)
        if readings:
            values[readings.rows] = readings.values
        return values

    def _tally(self, rows: Mask | Ints) -> Ints:
        return np.bincount(self._cell[rows], minlength=self._size).reshape(self.shape)

    def _choose_rows(self) -> None:
        """Leave out a pass that lost threads: its sums would pass for the whole section's."""
        passes = self.log.passes
        self._leaf = (self.log.rows["self"] == "all").to_numpy()
        completed = self._column("calls") != 0
        threads = self._tally(completed)
        cut = np.array([each.lost_rows for each in passes])
        bare = np.array([each.bare for each in passes])
        ranks = np.array([len(each.ranks) for each in passes])
        doubtful = cut | bare | (ranks < ranks.max())
        short = doubtful & (threads > 0) & (threads < threads.max(axis=1, keepdims=True))
        self.lost_a_pass = short.any(axis=1)
        self._threads = np.where(short, 0, threads)
        self.present = self._threads > 0
        self._used = completed & ~short.ravel()[self._cell]
        self.may_lack_threads = ~(self.present & ~cut).any(axis=1) & (self.by != "thread")
        timed_rows = self._column("pass")[known(self._column("seconds"))]
        self._timed = np.bincount(timed_rows, minlength=len(passes)) > 0

    def _add_event(self, event: Event, readings: Readings, failed: Mapping[str, str]) -> None:
        used = self._used[readings.rows]
        readings = Readings(readings.rows[used], readings.values[used])
        totals = self.counts[event.name] = self._total(event, readings)
        self._explain_gaps(event, readings, totals)
        if event.name in failed:
            reason = f"failed the self-test, with {failed[event.name]}"
            self.gaps[event.name].insert(0, (self.everywhere, reason))
            return
        if event.never_zero:
            # A log without times may list threads that never entered the section.
            zero_rows = self._tally(readings.rows[readings.values == 0]) > 0
            zero = (totals == 0) | (zero_rows & self._timed)
            self.gaps[event.name].insert(0, (zero.any(axis=1), ZERO_REASON))
            totals = np.where(zero, np.nan, totals)
        self.inputs[event.name] = totals

    def _withhold_filtered(self) -> None:
        """Once one event is known to be filtered, another's zeros could mean the same."""
        silent = [
            event
            for event in map(self.log.event, self.log.counts)
            if event.needs_counter and not self.log.counts[event.name].values.any()
        ]
        if any(event.never_zero for event in silent):
            for event in silent:
                if not event.never_zero and self.inputs.pop(event.name, None) is not None:
                    self.gaps[event.name].insert(0, (self.everywhere, _MAYBE_FILTERED))

    def _total(self, event: Event, readings: Readings) -> Floats:
        if event.scope != "thread":
            return self._shared_total(event.scope, readings)
        sums = np.bincount(self._cell[readings.rows], readings.values, self._size)
        whole = self.present & (self._tally(readings.rows) == self._threads)
        return np.where(whole, sums.reshape(self.shape), np.nan)

    def _shared_total(self, scope: str, readings: Readings, *, add: bool = True) -> Floats:
        """Take one reading from each host or node: that of the thread that was there longest."""
        if scope == "host" and self.by != "section":
            return np.full(self.shape, np.nan)
        unit = self._unit_of_rows(scope)
        time = self._column("host_seconds" if scope == "host" else "seconds")[readings.rows]
        units, time, size = unit[readings.rows], np.nan_to_num(time), unit.max() + 1
        longest = time == max_by(units, time, size)[units]
        values = max_by(units[longest], readings.values[longest], size)
        cells = np.full(len(values), NONE)
        cells[unit[self._used]] = self._cell[self._used]
        reduce = sum_by if add else max_by
        totals = reduce(cells[cells != NONE], values[cells != NONE], self._size).reshape(self.shape)
        return np.where(self._nodes_unknown(), np.nan, totals) if scope == "node" else totals

    def _unit_of_rows(self, scope: str) -> Ints:
        if scope not in self._units:
            hosts = self.log.rows["host"].cat.codes.to_numpy()
            nodes = [self._column("node")] if scope == "node" else []
            self._units[scope] = number_groups(self._cell, hosts, *nodes)[0]
        return self._units[scope]

    def _nodes_unknown(self) -> Mask:
        unknown: Mask = (self._tally(self._column("node") == NONE) > 0) & (self._threads > 1)
        return unknown

    def _explain_gaps(self, event: Event, readings: Readings, totals: Floats) -> None:
        gaps = self.gaps[event.name]
        if event.scope == "host" and self.by != "section":
            gaps.append((self.everywhere, "counted for the whole host, so given only by section"))
        if event.scope == "node":
            reason = "shared by a NUMA node, and the log does not say which threads share one"
            gaps.append((in_any_pass(self._nodes_unknown()), reason))
        if event.name not in self.log.refusals:
            partial = ((self._tally(readings.rows) > 0) & ~known(totals)).any(axis=1)
            holders = "hosts" if event.scope == "host" else "threads"
            gaps.append((partial & ~self._withheld, f"missing for some {holders}"))

    def reasons(self, name: str) -> list[tuple[Mask, str]]:
        """Why an input may be missing. The first that holds for a group is the reason."""
        reasons = list(self.gaps[name])
        asked = np.array([name in each.events for each in self.log.passes])
        if asked.any():
            reasons += [
                (groups, f"withheld by the library: {self.log.note_text(code)}")
                for code, groups in self._gap_codes(asked)
            ]
            reasons.append((self.everywhere, "missing from the log for this section"))
        return [*reasons, (self.everywhere, "not counted")]

    def _gap_codes(self, passes: Mask) -> list[tuple[str, Mask]]:
        if not self._withheld.any():
            return []
        gap, relevant = self.log.rows["gap"], passes[self._column("pass")]
        codes = sorted(set(pd.unique(gap)) - {""})
        return [(code, self.any_row((gap == code).to_numpy() & relevant)) for code in codes]

    def _reduce(self, values: Floats, *, add: bool) -> Floats:
        reduce = sum_by if add else max_by
        return reduce(self._cell[self._used], values[self._used], self._size).reshape(self.shape)

    def _add_variables(self, failed: Mapping[str, str]) -> None:
        seconds, calls = self._column("seconds"), self._column("calls")
        self.time_from_cycles = ~self.any_row(known(seconds)) & self.present.any(axis=1)
        if self.time_from_cycles.any() and self.ghz and self.cycles_name not in failed:
            cycles = self._per_row(self.log.counts.get(self.cycles_name))
            seconds = np.where(self.time_from_cycles[self._group], cycles / self.ghz / 1e9, seconds)
        self.row_seconds = np.where(self._used, seconds, np.nan)
        self_seconds = np.where(self._leaf, seconds, self._column("self_seconds"))
        self.inputs.update(
            self_seconds=self._reduce(self_seconds, add=False),
            calls=self._reduce(calls, add=False),
            pair_seconds=self._reduce(calls * self._column("pair_ns") / 1e9, add=True),
            threads=np.where(self.present, self._threads, np.nan),
            sve_bits=np.where(self.present, self.log.cpu.constant("sve_bits") or np.nan, np.nan),
        )
        for name, add in (("seconds", False), ("thread_seconds", True)):
            times = self._reduce(seconds, add=add)
            times[self.time_from_cycles[:, None] & (times == 0)] = np.nan
            # Where time is an estimate anyway, a pass without cycles takes the other passes'.
            borrows = self.time_from_cycles[:, None] & self.present & ~self._timed & ~known(times)
            self.inputs[name] = np.where(borrows, mean_where(times, self.present)[:, None], times)
            self.gaps[name] += [(self.time_from_cycles, _NO_TIME)]

        host_rows = np.flatnonzero(known(self._column("host_seconds")) & self._used)
        if len(host_rows):
            times_of_hosts = Readings(host_rows, self._column("host_seconds")[host_rows])
            self.inputs["host_seconds"] = self._shared_total("host", times_of_hosts, add=False)

        unnested = self.any_row(self.log.rows["self"].isin(["overlap", "open"]).to_numpy())
        self.gaps["self_seconds"].append((unnested, "sections overlap or were left open"))
        for name in ("seconds", "thread_seconds", "self_seconds", "host_seconds", "calls"):
            self.gaps[name].append((self.everywhere, "not in the log"))
        self.gaps["pair_seconds"].append((self.everywhere, "the log has no pair_ns"))
        self.gaps["sve_bits"].append((self.everywhere, "the log gives no SVE length"))
