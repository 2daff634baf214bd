"""Whether the threads that counted an event are like the others, by what all of them count."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perf_helper.model.arrays import Floats, Ints, Mask, combine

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
