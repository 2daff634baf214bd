"""Carries a count from the threads that have it to all threads, and bounds the result."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

import numpy as np

from perf_helper.analysis.witnesses import Sample
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.model.bounds import Bounded
from perf_helper.model.datafiles import DATA, read_ini

STANDARD_ERRORS = 3
LEAST_MARGIN = 0.005
# Cycles carry a count only where they fit this much better: on three threads or more, and on two.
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
    total, spread = _in_proportion(sample, counts, sample.witnesses.cycles)
    return sample.spans_ipc & (spread <= STEADY_SPREAD * total)


def carry(sample: Sample, counts: Floats, kind: Kind, steady: Mask) -> tuple[Bounded, Mask]:
    """Each cell's total, and where its counted threads disagree. Other threads' counts are 0."""
    witnesses = sample.witnesses
    counted, threads = witnesses.sum(sample.counted), witnesses.sum(np.ones(len(counts)))
    work = {
        "instructions": witnesses.sum(witnesses.instructions),
        "cycles": witnesses.sum(witnesses.cycles),
    }
    by_instructions = _in_proportion(sample, counts, witnesses.instructions)
    by_cycles = _in_proportion(sample, counts, witnesses.cycles)
    # Spinning threads run many instructions that raise few events.
    prefer_cycles = (counted >= 3) & (BETTER_FIT * by_cycles[1] < by_instructions[1])
    prefer_cycles |= steady & sample.unlike["unlike-ipc"]
    total, spread = np.where(prefer_cycles, by_cycles, by_instructions)
    # Two threads may agree by chance, so they need a far better fit, and keep the wider spread.
    two_agree = (counted == 2) & (BETTER_FIT_OF_TWO * by_cycles[1] < by_instructions[1])
    total = np.where(two_agree, by_cycles[0], total)

    # The variance of a mean over the counted threads, in units of one thread's.
    variance = (1 - counted / threads) / counted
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
    return Bounded(total, np.maximum(low, witnesses.sum(counts)), high), disagree


def _in_proportion(sample: Sample, counts: Floats, work: Floats) -> tuple[Floats, Floats]:
    """The total at the counted threads' rates, and one thread's deviation on the same scale."""
    witnesses, counted = sample.witnesses, sample.counted
    threads, own_work = witnesses.sum(counted), witnesses.sum(work * counted)
    rate = witnesses.sum(counts) / own_work
    residuals = np.where(counted, counts - rate[witnesses.cell] * work, 0)
    deviation = np.sqrt(witnesses.sum(residuals**2) / np.maximum(threads - 1, 1))
    # Masters also run the serial code, so each role speaks for itself where it can.
    total = np.zeros(witnesses.size)
    has_workers = witnesses.sum(counted & ~witnesses.is_master) >= LEAST_WORKERS
    for role in (witnesses.is_master, ~witnesses.is_master):
        role_rate = witnesses.sum(counts * role) / witnesses.sum(work * (counted & role))
        total += np.where(known(role_rate) & has_workers, role_rate, rate) * witnesses.sum(
            work * role
        )
    return total, deviation * threads / own_work * witnesses.sum(work)
