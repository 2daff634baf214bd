"""Totals for passes in which each thread counted one of several sets.

Every matrix is groups by passes, with NaN for a gap.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perf_helper.analysis.carry import carry, is_steady, kind_of
from perf_helper.analysis.counts import shared_total
from perf_helper.analysis.groups import Groups, per_row
from perf_helper.analysis.witnesses import Sample, Witnesses, judge
from perf_helper.model.arrays import Floats, Ints, Mask, in_any_pass, known, mean_where
from perf_helper.model.bounds import Bounded
from perf_helper.model.catalog import Formula, Metric
from perf_helper.model.events import event_table
from perf_helper.model.notes import Causes, Notes
from perf_helper.model.reasons import Reason
from perf_helper.model.record import NONE, Readings, Record

_INSTRUCTIONS = ("INST_RETIRED", "EFFECTIVE_INST_SPEC", "INST_SPEC")
# For a count shared by a node: the longest time of any thread there, over that of its reader.
_SAME_TIME, _MOST_STRETCH = 1.002, 1.25
_NODE_MARGIN = 3  # the missed time may have had this many times the rate
_MOST_OF_RANGE = 0.5  # that the bounds of a percentage may span

TOO_VAGUE = Reason("too-vague")

_Objections = dict[str, Mask]  # cells, by the code of a reason


@dataclass(frozen=True)
class Carried:
    """One event's totals, in the cells where they are estimates."""

    bounded: Bounded
    threads: Ints  # that counted it


def is_dealt(record: Record) -> bool:
    return bool((record.rows["set"].to_numpy() != NONE).any())


def within_range(metric: Metric, result: Bounded) -> Bounded:
    """Cuts the bounds back to what is possible, but never past the value."""
    if result.is_exact:
        return result
    values, low, high = result
    low = np.minimum(np.maximum(low, metric.low), values)
    return Bounded(values, low, np.maximum(np.minimum(high, metric.high), values))


class Estimates:
    """`complete` is given each event, and the other methods then tell what it did."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self.carried: dict[str, Carried] = {}
        self._objections: dict[str, Causes] = {}
        self._raw: dict[str, Floats] = {}
        self._gap_codes = {"no-thread-of-set", TOO_VAGUE.code}
        self._is_auto = known(groups.column("wait_seconds")).any()
        self._samples: dict[bytes, Sample] = {}
        self._threads = groups.tally(groups.used)
        self._dealt = groups.tally(groups.used & (groups.column("set") != NONE)) > 0

    def complete(self, name: str, totals: Floats) -> Floats:
        """`totals` with estimates where only some threads counted, if the witnesses agree."""
        groups = self._groups
        scope = groups.record.event(name).scope
        if scope == "host":
            return totals
        counts = per_row(groups.record.counts[name], len(groups.cell))
        counted = known(counts) & groups.used
        threads = groups.tally(counted)
        partial = self._dealt & (threads > 0) & (threads < self._threads)
        if not partial.any():
            return totals
        with np.errstate(all="ignore"):
            if scope == "node":
                bounded, objections = self._over_time(counted, totals)
                partial &= bounded.values != totals
                raw = totals
            else:
                bounded, objections = self._over_threads(name)
                raw = groups.sum(counts, counted)

        exact = np.where(partial, np.nan, totals)
        # No estimate may dilute what another pass measured.
        wanted = partial & ~in_any_pass(known(exact))[:, None]
        self._raw[name] = mean_where(raw, wanted)
        self._gap_codes.update(objections)
        self._objections[name] = []
        for code, cells in objections.items():
            self._objections[name].append((in_any_pass(wanted & cells), Reason(code)))
            wanted &= ~cells
        if wanted.any():
            nothing = Bounded.exact(np.full(groups.shape, np.nan))
            self.carried[name] = Carried(bounded.where(wanted, nothing), threads)
        return np.where(wanted, bounded.values, exact)

    def reasons(self, name: str) -> Causes:
        """Why dealing may have left an event without a total."""
        groups, record = self._groups, self._groups.record
        if name in record.refusals or record.event(name).scope == "host":
            return []
        asked = self._dealt & np.array([name in each.events for each in record.passes])
        # The library's own gaps have reasons that tell more.
        ours = in_any_pass(asked) & ~groups.any_row(~groups.has("gap", ""))
        if record.event(name).scope == "node":
            ours &= ~groups.any_row(groups.column("node") == NONE)
        if groups.by == "thread":
            return [(ours, Reason("other-set"))]
        causes = [*self._objections.get(name, []), (ours, Reason("no-thread-of-set"))]
        return [(ours & holds, reason) for holds, reason in causes]

    def offer_exact_run(self, notes: Notes, metrics: str) -> None:
        """Names the command that measures `metrics`, where `notes` say that dealing left a gap."""
        options = f"--auto --metrics {metrics}" if self._is_auto else f"--metrics {metrics}"
        notes.add(notes.having(self._gap_codes), Reason("exact-run", options), "missing")

    def raw_numbers(self, name: str, values: Floats, self_values: Floats) -> dict[str, Floats]:
        """An event's `raw_value`, and its `self_value`, which exists only where it is whole."""
        part = self._raw.get(name, np.nan * values)
        return {
            "self_value": np.where(known(part), np.nan, self_values),
            "raw_value": np.where(known(part), part, values),
        }

    def widen(self, name: str, count: Bounded, passes: Mask) -> Bounded:
        """Adds the bounds of an event's estimates to `count`, its mean over `passes`."""
        if name not in self.carried:
            return count
        values, low, high = self.carried[name].bounded
        with np.errstate(all="ignore"):
            scale = count.values / mean_where(values, passes)
        scale = np.where(np.isfinite(scale), scale, 1)
        below, above = (
            scale * np.nan_to_num(mean_where(gap, passes)) for gap in (values - low, high - values)
        )
        return Bounded(count.values, np.maximum(count.low - below, 0), count.high + above)

    def too_vague(self, metric: Metric, formula: Formula, result: Bounded, passes: Mask) -> Mask:
        """The estimates whose divisor may be 0, or whose bounds leave most of the range open."""
        _, low, high = within_range(metric, result)
        narrow = high - low <= _MOST_OF_RANGE * (metric.high - metric.low)
        return np.asarray(~narrow & known(self._fewest_threads(formula.events, passes)))

    def annotate(self, notes: Notes, groups: Mask, events: Iterable[str], passes: Mask) -> None:
        """Marks what rests on an estimate, with the fewest threads that counted any part."""
        fewest = self._fewest_threads(events, passes)
        marked = groups & known(fewest)
        if not marked.any():
            return
        earlier = np.nan if notes.counted_threads is None else notes.counted_threads
        notes.counted_threads = np.where(marked, fewest, earlier)
        of_all = np.where(passes, self._threads, 0).max(axis=1)
        for counted, threads in sorted(set(zip(fewest[marked].tolist(), of_all[marked].tolist()))):
            reason = Reason("carried", _some_of_all(counted, threads))
            notes.add(marked & (fewest == counted) & (of_all == threads), reason, "estimate")

    def smallest_sample(self) -> str:
        """The threads behind the estimate that rests on the smallest share, as in `2 of 6`."""
        shares = [
            np.where(known(each.bounded.values), each.threads / np.maximum(self._threads, 1), 1)
            for each in self.carried.values()
        ]
        event, *cell = np.unravel_index(np.argmin(shares), np.shape(shares))
        counted = list(self.carried.values())[event].threads
        return _some_of_all(counted[tuple(cell)], self._threads[tuple(cell)])

    def withheld(self, totals: Mapping[str, Floats]) -> Mask:
        """The groups in which dealing leaves some event without `totals`."""
        groups, record = self._groups, self._groups.record
        found = ~groups.everywhere
        for name in {*record.counts, *record.event_keys}:
            lacking = ~in_any_pass(known(totals[name])) if name in totals else groups.everywhere
            for holds, _ in self.reasons(name):
                found |= lacking & holds
        return found

    def _fewest_threads(self, events: Iterable[str], passes: Mask) -> Floats:
        """For each group, NaN unless some of these events are carried."""
        fewest = np.full(len(passes), np.nan)
        for carried in (self.carried[name] for name in events if name in self.carried):
            threads = np.where(passes & known(carried.bounded.values), carried.threads, np.nan)
            fewest = np.fmin(fewest, np.fmin.reduce(threads, axis=1))
        return fewest

    def _sample(self, name: str) -> tuple[Sample, Floats]:
        """The witnessed threads that counted an event, and the counts, with 0 for the others."""
        rows, witnesses = self._witnesses
        counts = per_row(self._groups.record.counts.get(name), len(self._groups.cell))[rows]
        key = np.packbits(known(counts)).tobytes()  # the events of one set share their sample
        if key not in self._samples:
            self._samples[key] = judge(witnesses, known(counts))
        return self._samples[key], np.nan_to_num(counts)

    def _over_threads(self, name: str) -> tuple[Bounded, _Objections]:
        shape, kind = self._groups.shape, kind_of(name)
        rows, _ = self._witnesses
        blind = self._groups.tally(rows) < self._threads
        if not len(rows):
            return Bounded.exact(np.full(shape, np.nan)), {"no-witness": blind}
        sample, counts = self._sample(name)
        steady = is_steady(sample, counts)
        if kind.steady_with:
            steady = sample.spans_ipc & is_steady(*self._sample(kind.steady_with))
        bounded, disagree = carry(sample, counts, kind, steady)
        objections = {"no-witness": blind, **sample.unlike, "unlike-counts": disagree}
        objections["unlike-ipc"] = objections["unlike-ipc"] & ~steady
        return (
            Bounded(*(each.reshape(shape) for each in bounded)),
            {code: cells.reshape(shape) for code, cells in objections.items()},
        )

    def _over_time(self, counted: Mask, totals: Floats) -> tuple[Bounded, _Objections]:
        """A node's count is whole, but covers only the time that its reader was in the section."""
        groups = self._groups
        longest, covered = (
            shared_total(groups, "node", Readings(rows, groups.column("seconds")[rows]))
            for rows in map(np.flatnonzero, (groups.used, counted))
        )
        stretch = np.where(longest / covered > _SAME_TIME, longest / covered, 1)
        high = totals * (1 + _NODE_MARGIN * (stretch - 1))
        objections = {"no-reader": ~known(totals), "brief-reader": stretch > _MOST_STRETCH}
        return Bounded(totals * stretch, totals, high), objections

    @cached_property
    def _witnesses(self) -> tuple[Ints, Witnesses]:
        """The rows that have instructions and cycles, and what they tell."""
        groups, size = self._groups, len(self._groups.cell)
        record, table = groups.record, event_table(groups.record.cpu)
        candidates = (record.counts.get(table.canonical(name)) for name in _INSTRUCTIONS)
        commonest = max(filter(None, candidates), key=lambda each: len(each.rows), default=None)
        instructions = per_row(commonest, size)
        cycles = per_row(record.counts.get(table.cycles), size)
        rows = np.flatnonzero(groups.used & (instructions > 0) & (cycles > 0))
        calls, is_master = groups.column("calls"), groups.column("thread") == 0
        figures = (instructions, cycles, calls, _spin(groups, cycles), is_master)
        return rows, Witnesses(groups.cell[rows], groups.size, *(each[rows] for each in figures))


def _some_of_all(counted: float, threads: float) -> str:
    return f"{counted:,.0f} of {threads:,.0f}"


def _spin(groups: Groups, cycles: Floats) -> Floats:
    """The share of each row's cycles that went by in known waits. A sleeping thread has none."""
    keys = ["mpi_seconds"]
    if set(groups.record.processes["wait"]) - {"passive", ""}:
        keys.append("wait_seconds")
    seconds = groups.column("seconds")
    waits = sum(np.nan_to_num(groups.column(key)) for key in keys)
    clock = groups.max(cycles / seconds, groups.used).ravel()[groups.cell]
    spin = 1 - (seconds - waits) * clock / cycles
    return np.asarray(np.nan_to_num(np.clip(spin, 0, waits / seconds)))
