"""Judges whether the threads that counted an event are like the others, and extrapolates it.

All threads count instructions and cycles, so those are what they are compared by.
"""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property

import numpy as np

from perf_helper.model.arrays import Floats, Ints, Mask, combine, known
from perf_helper.model.bounds import Bounded
from perf_helper.model.datafiles import DATA, read_ini

# How far a thread may be from the nearest one that counted. docs/one-run.md has the evidence.
IPC_FACTOR = 1.25
CALLS_FACTOR = 2.0
AMOUNT_FACTOR = 8.0
SPIN_DIFFERENCE = 0.1
# Threads that together have less of a section's instructions and cycles may be of any kind.
SLIGHT_SHARE = 0.005
# The most that a few threads may execute beyond all the rest, as a share of the instructions.
SURPLUS_SHARE = 0.25
# This many counted threads stand for IPCs beyond theirs, by up to this share of their own range.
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
    for name, keys in read_ini(DATA / "estimates.ini").items():  # The last one matches any event.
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
