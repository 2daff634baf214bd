"""--one-run: estimates the totals of passes in which each thread counted one of several sets.

The classes at the top fill the gaps in the totals, and flag the results. `compare_threads` judges
whether the threads that counted an event are like the others, by the instructions and cycles that
all of them count. `extrapolate` then gives the total. docs/one-run.md describes the method.

Every matrix is groups by passes, with NaN if missing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from perf_helper.analysis.engine import Derivation, Engine
from perf_helper.analysis.groups import Groups
from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import Floats, Ints, Mask, combine, in_any_pass, known, mean_where
from perf_helper.model.catalog import Catalog, Metric
from perf_helper.model.cpus import event_table
from perf_helper.model.datafiles import data_table
from perf_helper.model.fields import COUNT, NONE, ROW_KEYS
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import Tables
from perf_helper.model.values import Bounded, Flag, Flagged, Values

_TABLE = "one-run"
_INSTRUCTIONS = ("INST_RETIRED", "EFFECTIVE_INST_SPEC", "INST_SPEC")
# For a count shared by a node: the longest time of any thread there, over that of its reader.
_SAME_TIME, _MOST_STRETCH = 1.002, 1.25
_NODE_MARGIN = 3  # The missed time may have had this many times the rate.
_MOST_OF_RANGE = 0.5  # that the bounds of a percentage may span

_Objections = dict[str, Mask]  # cells that get no estimate, by the code of a flag

# How far a thread may be from the nearest one that counted. docs/one-run.md has the evidence.
IPC_FACTOR = 1.25
CALLS_FACTOR = 2.0
AMOUNT_FACTOR = 8.0
SPIN_DIFFERENCE = 0.1
# Threads that together have less of a section's instructions and cycles may be of any kind.
SLIGHT_SHARE = 0.005
# The most that a few threads may execute beyond all the rest, as a share of the instructions.
SURPLUS_SHARE = 0.25
# With this many counted threads, IPCs outside their range are accepted, by this share of it.
WIDE_SAMPLE, IPC_REACH = 8, 0.5

STANDARD_ERRORS = 3
LEAST_MARGIN = 0.005
# Cycles replace instructions only where they fit this much better: on three threads, and on two.
BETTER_FIT, BETTER_FIT_OF_TWO = 1.5, 10
# A set's own threads are unlike if their spread exceeds this share, and the event's usual scatter.
MOST_SPREAD, LEAST_SCATTER = 0.25, 0.03
# A count does not follow IPC if, over a wide range of that, its rate per cycle spreads by less.
STEADY_SPREAD = 0.15
LEAST_WORKERS = 2  # that must have counted, to do without the master


def keep(rows: pd.DataFrame) -> Tables:
    """Each thread is compared with those of all other ranks, so its row outlives the reduction."""
    if (rows["set"] == NONE).all():
        return {}
    figures = ["section", "is_section", "set", "calls", "seconds", "wait_seconds", "mpi_seconds"]
    counts = [name for name in rows.columns if name.startswith(COUNT)]
    return {_TABLE: rows.loc[rows["calls"] != 0, [*ROW_KEYS, *figures, *counts]]}


def make_engine(groups: Groups, failed: Mapping[str, str]) -> Engine | None:
    """None unless threads counted different sets."""
    return EstimatingEngine(EstimatedTotals(groups, failed)) if _TABLE in groups.tables else None


class Estimate(NamedTuple):
    """Of one event."""

    bounded: Bounded  # NaN in the cells that are not estimated
    threads: Ints  # that counted it
    raw: Floats  # for each group, the sum of those threads
    objections: Flagged


class EstimatedTotals(Totals):
    """Fills the gaps in counts, where the threads that counted are like the others."""

    def __init__(self, groups: Groups, failed: Mapping[str, str]) -> None:
        super().__init__(groups, failed)
        self._rows, self._cells = groups.tables[_TABLE], groups.cells(_TABLE)
        self._has_sets = groups.combine(self._rows["set"] != NONE, self._cells, "any")
        self._samples: dict[bytes, Sample] = {}
        self.is_auto = bool(self._rows["wait_seconds"].notna().any())
        self.estimates: dict[str, Estimate] = {}
        for event in sorted(self.events):
            self._counts[event] = self._estimate(event, groups.total(event))

    def _estimate(self, event: str, totals: Floats) -> Floats:
        groups, scope = self.groups, self.profile.event(event).scope
        counts = self._counts_of(event)
        counted = np.where(known(counts), self._cells, NONE)
        threads = groups.tally(counted)
        partial = self._has_sets & (threads > 0) & (threads < groups.threads)
        if scope == "host" or not partial.any():
            return totals
        with np.errstate(all="ignore"):
            if scope == "node":
                raw, (bounded, objections) = totals, self._over_time(event, totals)
                partial &= bounded.values != totals
            else:
                raw = groups.combine(counts, counted, "sum")
                bounded, objections = self._over_threads(event)

        exact = np.where(partial, np.nan, totals)
        # No estimate may dilute what another pass measured.
        wanted = partial & ~in_any_pass(known(exact))[:, None]
        raw, flagged = mean_where(raw, wanted), []
        for code, cells in objections.items():
            flagged.append((in_any_pass(wanted & cells), Flag(code)))
            wanted &= ~cells
        nothing = Bounded.exact(np.full(self.shape, np.nan))
        self.estimates[event] = Estimate(bounded.where(wanted, nothing), threads, raw, flagged)
        return np.where(wanted, bounded.values, exact)

    def explain_count(self, event: str) -> Flagged:
        return self.why_no_estimate(event) + super().explain_count(event)

    def why_no_estimate(self, event: str) -> Flagged:
        groups, profile, scope = self.groups, self.profile, self.profile.event(event).scope
        if event in profile.refusals or scope == "host":
            return []
        asked = self._has_sets & np.array([event in each.events for each in profile.passes])
        ours = in_any_pass(asked) & ~self.has_gap  # Prefer the library's own reason.
        if scope == "node":
            ours &= ~groups.having("no_node")
        if groups.by == "thread":
            return [(ours, Flag("other-set"))]
        objections = self.estimates[event].objections if event in self.estimates else []
        flagged = [(ours & holds, flag) for holds, flag in objections]
        return [*flagged, (ours, Flag("no-thread-of-set"))]

    def _counts_of(self, event: str) -> Floats:
        if COUNT + event not in self._rows:
            return np.full(len(self._rows), np.nan)
        return self._rows[COUNT + event].to_numpy()

    def _sample(self, event: str) -> tuple[Sample, Floats]:
        """The threads that counted an event, and the counts, with 0 for the others."""
        chosen, threads = self._comparable
        counts = self._counts_of(event)[chosen]
        key = np.packbits(known(counts)).tobytes()  # The events of one set share their sample.
        if key not in self._samples:
            self._samples[key] = compare_threads(threads, known(counts))
        return self._samples[key], np.nan_to_num(counts)

    def _over_threads(self, event: str) -> tuple[Bounded, _Objections]:
        shape, kind, (chosen, threads) = self.shape, kind_of(event), self._comparable
        incomparable = self.groups.tally(threads.cell) < self.groups.threads
        if not chosen.any():
            return Bounded.exact(np.full(shape, np.nan)), {"not-comparable": incomparable}
        sample, counts = self._sample(event)
        steady = is_steady(sample, counts)
        if kind.steady_with:
            steady = sample.spans_ipc & is_steady(*self._sample(kind.steady_with))
        bounded, disagree = extrapolate(sample, counts, kind, steady)
        objections = {"not-comparable": incomparable, **sample.unlike, "unlike-counts": disagree}
        objections["unlike-ipc"] = objections["unlike-ipc"] & ~steady
        return (
            Bounded(*(each.reshape(shape) for each in bounded)),
            {code: cells.reshape(shape) for code, cells in objections.items()},
        )

    def _over_time(self, event: str, totals: Floats) -> tuple[Bounded, _Objections]:
        """A node's count is whole, but covers only the time that its reader was in the section."""
        groups = self.groups
        places = groups.tables["places"].assign(cell=groups.cells("places"))
        nodes = places.groupby(["cell", "host", "node"], observed=True)["seconds"].max().dropna()
        longest = groups.combine(nodes, nodes.index.get_level_values("cell").to_numpy(), "sum")
        stretch = longest / groups.shared_total(COUNT + event, "node", of="seconds")
        stretch = np.where(stretch > _SAME_TIME, stretch, 1)
        high = totals * (1 + _NODE_MARGIN * (stretch - 1))
        objections = {"no-reader": ~known(totals), "brief-reader": stretch > _MOST_STRETCH}
        return Bounded(totals * stretch, totals, high), objections

    @cached_property
    def _comparable(self) -> tuple[Mask, Threads]:
        """The rows that have instructions and cycles, and the figures that compare them."""
        rows, cells, table = self._rows, self._cells, event_table(self.profile.cpu)
        candidates = (self._counts_of(table.canonical(name)) for name in _INSTRUCTIONS)
        instructions = max(candidates, key=lambda counts: known(counts).sum())
        cycles = self._counts_of(table.cycles)
        chosen = (cells != NONE) & (instructions > 0) & (cycles > 0)
        figures = (instructions, cycles, rows["calls"], self._spin(cycles), rows["thread"] == 0)
        size = self.shape[0] * self.shape[1]
        return chosen, Threads(cells[chosen], size, *(np.asarray(f)[chosen] for f in figures))

    def _spin(self, cycles: Floats) -> Floats:
        """The share of each row's cycles spent spinning in known waits; 0 if threads sleep."""
        seconds, waits = self._rows["seconds"].to_numpy(), self._rows["mpi_seconds"].fillna(0)
        if set(self.profile.processes["wait"]) - {"passive", ""}:
            waits = waits + self._rows["wait_seconds"].fillna(0)
        clock = self.groups.combine(cycles / seconds, self._cells, "max").ravel()[self._cells]
        spin = 1 - (seconds - waits.to_numpy()) * clock / cycles
        return np.asarray(np.nan_to_num(np.clip(spin, 0, waits.to_numpy() / seconds)))


class EstimatingEngine(Engine):
    """Gives estimates their bounds and flags, and withholds those that say too little."""

    totals: EstimatedTotals
    metric_numbers = ("low", "high", "counted_threads")
    count_numbers = (*metric_numbers, "raw_value")

    @property
    def has_bounds(self) -> bool:
        return any(known(each.bounded.values).any() for each in self.totals.estimates.values())

    def metric(self, metric: Metric) -> Values:
        derivations = self.derive(metric)
        values = self.finish(metric, derivations)
        threads = np.full(self.totals.shape[0], np.nan)
        for each in derivations:
            groups = each.groups & known(values.values)
            threads[groups] = self._flag(values, groups, each.formula.events, each.passes)[groups]
        estimates = self.totals.estimates.values()
        codes = {flag.code for each in estimates for _, flag in each.objections}
        options = f"{'--auto ' * self.totals.is_auto}--metrics {metric.group}"
        lacking = values.has_flag(*codes, "no-thread-of-set", "too-uncertain")
        values.add_flag(lacking, Flag("exact-run", options))
        return _with_bounds(values, _within_range(metric, values.bounded), threads)

    def count(self, name: str) -> Values:
        values, totals = super().count(name), self.totals
        passes = totals.best(known(totals.count(name)))
        threads = self._flag(values, known(values.values), [name], passes)
        raw = totals.estimates[name].raw if name in totals.estimates else np.nan * threads
        bounded = self.bound_count(name, values.values, passes, np.zeros(1))
        return _with_bounds(
            values,
            bounded,
            threads,
            self_value=np.where(known(raw), np.nan, values.numbers["self_value"]),
            raw_value=np.where(known(raw), raw, values.values),
        )

    def bound_count(self, name: str, count: Floats, passes: Mask, noise: Floats) -> Bounded:
        noisy = super().bound_count(name, count, passes, noise)
        if name not in self.totals.estimates:
            return noisy
        values, low, high = self.totals.estimates[name].bounded
        with np.errstate(all="ignore"):
            scale = count / mean_where(values, passes)
        scale = np.where(np.isfinite(scale), scale, 1)
        below = scale * np.nan_to_num(mean_where(values - low, passes))
        above = scale * np.nan_to_num(mean_where(high - values, passes))
        return Bounded(count, np.maximum(noisy.low - below, 0), noisy.high + above)

    def meaningless(self, metric: Metric, derivation: Derivation) -> Iterator[tuple[Mask, Flag]]:
        """Also the estimates whose divisor may be 0, or whose bounds span most of the range."""
        yield from super().meaningless(metric, derivation)
        _, low, high = _within_range(metric, derivation.result)
        is_narrow = high - low <= _MOST_OF_RANGE * (metric.high - metric.low)
        threads = self._fewest_threads(derivation.formula.events, derivation.passes)
        yield ~is_narrow & known(threads), Flag("too-uncertain")

    def notices(self, catalog: Catalog) -> list[Notice]:
        totals, notices = self.totals, []
        samples = [
            (counted / threads, f"{counted:,} of {threads:,}")
            for each in totals.estimates.values()
            for cells in [known(each.bounded.values)]
            for counted, threads in zip(each.threads[cells], self.groups.threads[cells])
        ]
        if samples:
            notices.append(notice("one-run", min(samples, key=lambda sample: sample[0])[1]))
        withheld = ~self.groups.everywhere
        for event in totals.events.union(totals.profile.event_keys):
            for holds, _ in totals.why_no_estimate(event):
                withheld |= holds & ~in_any_pass(known(totals.count(event)))
        if withheld.any():
            sections = tuple(self.groups.keys.loc[withheld, "section"].tolist())
            notices.append(notice("not-carried", sections=sections))
        metrics = map(self.metric, catalog.metrics.values())
        if vague := [each.name for each in metrics if each.has_flag("too-uncertain").any()]:
            notices.append(notice("not-carried vague", some_of(vague)))
        return notices

    def _flag(self, values: Values, groups: Mask, events: Iterable[str], passes: Mask) -> Floats:
        """Flags values that use an estimate. Returns the fewest threads that counted any input."""
        fewest = np.where(groups, self._fewest_threads(events, passes), np.nan)
        of_all = np.where(passes, self.groups.threads, 0).max(axis=1)
        for counted, threads in sorted(set(zip(fewest[known(fewest)], of_all[known(fewest)]))):
            flag = Flag("extrapolated", f"{counted:,.0f} of {threads:,}")
            values.add_flag((fewest == counted) & (of_all == threads), flag)
        return fewest

    def _fewest_threads(self, events: Iterable[str], passes: Mask) -> Floats:
        """For each group, NaN unless some of these events are estimated."""
        fewest = np.full(len(passes), np.nan)
        for estimate in filter(None, map(self.totals.estimates.get, events)):
            threads = np.where(passes & known(estimate.bounded.values), estimate.threads, np.nan)
            fewest = np.fmin(fewest, np.fmin.reduce(threads, axis=1))
        return fewest


def _within_range(metric: Metric, result: Bounded) -> Bounded:
    """Cuts the bounds back to what is possible, but never past the value."""
    values, low, high = result
    low = np.minimum(np.maximum(low, metric.low), values)
    return Bounded(values, low, np.maximum(np.minimum(high, metric.high), values))


def _with_bounds(values: Values, bounded: Bounded, threads: Floats, **others: Floats) -> Values:
    """Reports print the bounds only of the values that `threads` marks as estimates."""
    low, high = (np.where(known(threads), end, np.nan) for end in (bounded.low, bounded.high))
    added = {"value": values.values, **others, "low": low, "high": high, "counted_threads": threads}
    rest = {name: array for name, array in values.numbers.items() if name not in added}
    return replace(values, numbers={**added, **rest}, bounds=(bounded.low, bounded.high))


class _Trait:
    """One figure of every thread, sorted once for the samples of all sets."""

    def __init__(self, cell: Ints, values: Floats) -> None:
        self._order = np.lexsort((values, cell))
        self._cell, self._values = cell[self._order], values[self._order]

    def distance(self, counted: Mask) -> Floats:
        """From each thread to the nearest counted one in its cell."""
        counted, places = counted[self._order], np.arange(len(counted))
        below = np.maximum.accumulate(np.where(counted, places, 0))
        above = np.minimum.accumulate(np.where(counted, places, places[-1])[::-1])[::-1]
        nearest = np.full(len(places), np.inf)
        for other in (below, above):
            is_peer = counted[other] & (self._cell[other] == self._cell)
            gap = np.where(is_peer, np.abs(self._values - self._values[other]), np.inf)
            nearest[self._order] = np.minimum(nearest[self._order], gap)
        return nearest


@dataclass(frozen=True)
class Threads:
    """Each array has an element for every thread of every cell."""

    cell: Ints
    size: int  # the number of cells
    instructions: Floats
    cycles: Floats
    calls: Floats
    spin: Floats  # the share of its cycles in which it is known to have waited
    is_master: Mask

    def sum(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.cell, values, self.size)

    @cached_property
    def traits(self) -> dict[str, _Trait]:
        figures = {
            "ipc": np.log(self.instructions / self.cycles),
            "spin": self.spin,
            "calls": np.log(self.calls),
            "call length": np.log(self.instructions / self.calls),
        }
        return {name: _Trait(self.cell, values) for name, values in figures.items()}

    @cached_property
    def usual_instructions(self) -> Floats:
        """For each cell, Tukey's upper fence. An even slope of work stays below it."""
        ordered = self.instructions[np.lexsort((self.instructions, self.cell))]
        sizes = np.bincount(self.cell, minlength=self.size)
        starts = np.cumsum(sizes) - sizes
        lower, upper = (
            np.interp(starts + share * (sizes - 1), np.arange(len(ordered)), ordered)
            for share in (0.25, 0.75)
        )
        return np.asarray(upper + 1.5 * (upper - lower))


@dataclass(frozen=True)
class Sample:
    """The threads that counted one event. Apart from `counted`, arrays are by cell."""

    threads: Threads
    counted: Mask
    unlike: dict[str, Mask]  # where they are unlike the others, by the code of a flag
    unexplained: Floats  # the share of the work that may be of a kind that none of them did
    spans_ipc: Mask  # where their IPCs range so widely that all others are within reach


def compare_threads(threads: Threads, counted: Mask) -> Sample:
    cell, instructions, cycles = threads.cell, threads.instructions, threads.cycles
    share = np.maximum(
        instructions / threads.sum(instructions)[cell], cycles / threads.sum(cycles)[cell]
    )
    distances = {name: trait.distance(counted) for name, trait in threads.traits.items()}

    def matter(odd: Mask) -> Mask:
        return threads.sum(share * odd) > SLIGHT_SHARE

    ipc, spin = distances["ipc"], distances["spin"]
    # More of the same work means either more calls or longer ones.
    odd_calls = np.minimum(distances["calls"], distances["call length"]) > np.log(CALLS_FACTOR)
    most = combine(instructions[counted], cell[counted], threads.size, "max")
    beyond = instructions - np.fmax(most, threads.usual_instructions)[cell]
    surplus = threads.sum(np.maximum(beyond, 0) / threads.sum(instructions)[cell])
    unlike = {
        "unlike-amount": matter(instructions > AMOUNT_FACTOR * most[cell])
        | (surplus > SURPLUS_SHARE),
        "unlike-waits": matter(spin > SPIN_DIFFERENCE),
        "unlike-ipc": matter(ipc > np.log(IPC_FACTOR)),
        "unlike-calls": matter(odd_calls),
    }
    strangeness = np.where(odd_calls, 1, np.minimum(ipc + spin, 1))
    unexplained = surplus + threads.sum(share * strangeness)
    spans_ipc = (threads.sum(counted) >= WIDE_SAMPLE) & ~matter(_out_of_reach(threads, counted))
    return Sample(threads, counted, unlike, unexplained, spans_ipc)


def _out_of_reach(threads: Threads, counted: Mask) -> Mask:
    cell, ipc = threads.cell, threads.instructions / threads.cycles
    highest = combine(ipc[counted], cell[counted], threads.size, "max")[cell]
    lowest = combine(ipc[counted], cell[counted], threads.size, "min")[cell]
    reach = IPC_REACH * (highest - lowest)
    return np.asarray((ipc < lowest - reach) | (ipc > highest + reach))


@dataclass(frozen=True)
class Kind:
    """See data/estimates.ini."""

    name: str
    scatter: float
    ceiling: float
    per: str
    steady_with: str | None


@cache
def kind_of(event: str) -> Kind:
    for name, keys in data_table("estimates.ini").items():  # The last one matches any event.
        if any(fnmatchcase(event, pattern) for pattern in keys["events"].split()):
            scatter, ceiling = float(keys["scatter"]), float(keys["ceiling"])
            return Kind(name, scatter, ceiling, keys["per"], keys.get("steady_with"))
    raise LookupError(event)


def is_steady(sample: Sample, counts: Floats) -> Mask:
    """Where the threads raised the event at one rate whatever their IPC, as when some spin."""
    total, spread = _in_proportion(sample, counts, sample.threads.cycles)
    return sample.spans_ipc & (spread <= STEADY_SPREAD * total)


def extrapolate(sample: Sample, counts: Floats, kind: Kind, steady: Mask) -> tuple[Bounded, Mask]:
    """Each cell's total, and where its counted threads disagree. Other threads' counts are 0."""
    threads = sample.threads
    counted, size = threads.sum(sample.counted), threads.sum(np.ones(len(counts)))
    work = {
        "instructions": threads.sum(threads.instructions),
        "cycles": threads.sum(threads.cycles),
    }
    by_instructions = _in_proportion(sample, counts, threads.instructions)
    by_cycles = _in_proportion(sample, counts, threads.cycles)
    # Spinning threads run many instructions that raise few events.
    prefer_cycles = (counted >= 3) & (BETTER_FIT * by_cycles[1] < by_instructions[1])
    prefer_cycles |= steady & sample.unlike["unlike-ipc"]
    total, spread = np.where(prefer_cycles, by_cycles, by_instructions)
    # Two threads may agree by chance, so they need a far better fit, and keep the wider spread.
    two_agree = (counted == 2) & (BETTER_FIT_OF_TWO * by_cycles[1] < by_instructions[1])
    total = np.where(two_agree, by_cycles[0], total)

    # The variance of a mean over the counted threads, in units of one thread's.
    variance = (1 - counted / size) / counted
    margin = (
        STANDARD_ERRORS * spread * np.sqrt(variance)
        + sample.unexplained * np.maximum(2 * total, kind.ceiling * work[kind.per])
        + LEAST_MARGIN * total
    )
    # So few threads may agree by chance. Rare events scatter more, roughly as a square root does.
    root, scatter = np.sqrt(total / work["cycles"]), kind.scatter * variance
    low = work["cycles"] * np.maximum(root - scatter, 0) ** 2 - margin
    high = work["cycles"] * (root + scatter) ** 2 + margin
    usual = max(kind.scatter, LEAST_SCATTER) * root * work["cycles"]
    disagree = spread > np.maximum(MOST_SPREAD * total, usual)
    return Bounded(total, np.maximum(low, threads.sum(counts)), high), disagree


def _in_proportion(sample: Sample, counts: Floats, work: Floats) -> tuple[Floats, Floats]:
    """The total at the counted threads' rates, and one thread's deviation on the same scale."""
    threads, counted = sample.threads, sample.counted
    size, own_work = threads.sum(counted), threads.sum(work * counted)
    rate = threads.sum(counts) / own_work
    residuals = np.where(counted, counts - rate[threads.cell] * work, 0)
    deviation = np.sqrt(threads.sum(residuals**2) / np.maximum(size - 1, 1))
    # Masters also run the serial code, so masters and workers are extrapolated apart if possible.
    total = np.zeros(threads.size)
    has_workers = threads.sum(counted & ~threads.is_master) >= LEAST_WORKERS
    for role in (threads.is_master, ~threads.is_master):
        role_rate = threads.sum(counts * role) / threads.sum(work * (counted & role))
        role_rate = np.where(known(role_rate) & has_workers, role_rate, rate)
        total += role_rate * threads.sum(work * role)
    return total, deviation * size / own_work * threads.sum(work)
