"""Extrapolates a count from the threads that have it to all threads, and bounds the result."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

import numpy as np

from perf_helper.analysis.one_run.similarity import Sample
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.model.bounds import Bounded
from perf_helper.model.datafiles import DATA, read_ini

STANDARD_ERRORS = 3
LEAST_MARGIN = 0.005
# Cycles replace instructions only where they fit this much better: on three threads, and on two.
BETTER_FIT, BETTER_FIT_OF_TWO = 1.5, 10
# A set's own threads are unlike if their spread exceeds this share, and the event's usual scatter.
MOST_SPREAD, LEAST_SCATTER = 0.25, 0.03
# A count does not follow IPC if, over a wide range of that, its rate per cycle spreads by less.
STEADY_SPREAD = 0.15
LEAST_WORKERS = 2  # that must have counted, to do without the master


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
    return next(
        Kind(
            name,
            float(keys["scatter"]),
            float(keys["ceiling"]),
            keys["per"],
            keys.get("steady_with"),
        )
        for name, keys in read_ini(DATA / "estimates.ini").items()
        if any(fnmatchcase(event, pattern) for pattern in keys["events"].split())
    )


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
