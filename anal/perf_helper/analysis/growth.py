"""Finds why a section did not scale. data/scaling.ini has the wording of each cause.

A section's slowdown against the ideal is a product of factors: more threads stay idle, its
imbalance grew, and its busy threads take longer. Counters can split the last factor further.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from perf_helper.analysis.compare import is_trusted
from perf_helper.analysis.series import SizedRun
from perf_helper.model.values import Value

LEAST_FACTOR = 1.1
_LEAST_PART = 0.15  # a cause is named if it has this part of all factors, on a log scale
_MOSTLY_OWN = 0.8  # from this share of self time, a section's metrics describe its own code
_ONE_WORKS = 0.9  # an imbalance of this times the threads means that one does all the work
# Below these, threads mostly sleep, and the counters describe little of their time.
_AWAKE = {"cpu_utilization": 10, "ghz": 0.2}
_HELPED = 1.25  # a speed-up of this much shows that other threads took part


class Growth(NamedTuple):
    cause: str
    factor: float  # by which it lengthens the section
    before: float
    after: float
    place: str = ""  # the rank or thread at fault
    is_estimate: bool = False


@dataclass(frozen=True)
class SectionInRun:
    """Its figures are NaN unless they can be trusted."""

    run: SizedRun
    section: Any  # None for the unmarked time, or if this run lacks the section
    seconds: float  # outside nested sections

    def metric(self, name: str) -> float:
        if name not in self.run.analysis.catalog.metrics:
            return math.nan
        return _trusted(self.run.value(name, self.section))

    @property
    def ranks(self) -> int:
        return int(self.run.rows[self.section].ranks)

    @property
    def threads(self) -> float:
        """Of each rank that ran the section. A tool that gives only a total counted them all."""
        logged = float(self.run.rows[self.section].threads) / self.ranks
        return logged if self.run.analysis.size.has_thread_counts else self.run.size.threads

    @property
    def wait_percentage(self) -> float:
        return 100 * _ratio(self.metric("wait_seconds"), self.metric("seconds"))

    @property
    def is_mostly_asleep(self) -> bool:
        return any(self.metric(name) < least for name, least in _AWAKE.items())

    @property
    def is_mostly_own(self) -> bool:
        in_mpi = self.metric("mpi_seconds")
        outside_mpi = self.metric("seconds") - (in_mpi if in_mpi > 0 else 0)
        return self.seconds >= _MOSTLY_OWN * outside_mpi


def find_growth(old: SectionInRun, new: SectionInRun, ideal: float) -> list[Growth]:
    """The greatest first. `ideal` is what the new time should be, as a share of the old."""
    kind, before = new.run.kinds.get(new.section), old.seconds
    # Time outside all sections is serial if more threads did not help it.
    scale = new.run.size.workers / old.run.size.workers
    is_serial = scale > 1 and _HELPED * new.seconds >= scale * ideal * before > 0
    unmarked = Growth("unmarked-serial" if is_serial else "unmarked", math.inf, before, new.seconds)
    if new.section is None:
        return [unmarked]
    if kind == "mpi" and new.run.rows[new.section].name.startswith(("MPI_Init", "MPI_Finalize")):
        kind = "mpi-start"
    if kind in ("mpi", "mpi-start", "measuring"):
        return [Growth(kind, math.inf, before, new.seconds)]
    if old.section is None or not before:
        return [Growth("new", math.inf, before, new.seconds)]
    if kind == "serial":
        return [*_notable(_imbalance(old, new)), unmarked]

    slowdown = new.seconds / (ideal * before)
    hidden = _hides_threads(old, new, slowdown)
    own_code = old.is_mostly_own and new.is_mostly_own
    found = _notable([*_idle(old, new, hidden), *(_imbalance(old, new) if own_code else ())])
    rest = slowdown / math.prod(each.factor for each in found)
    if rest >= LEAST_FACTOR:
        use_counters = own_code and not (old.is_mostly_asleep and new.is_mostly_asleep)
        counted = _notable(_from_counters(old, new, ideal, hidden)) if use_counters else []
        # Waiting threads add to the counts too, so scale these down to explain only the rest.
        explained = math.prod(each.factor for each in counted)
        power = math.log(rest) / math.log(max(explained, rest))
        scaled = [each._replace(factor=each.factor**power) for each in counted]
        found += scaled or [_unexplained(old, new, rest, hidden)]
    # What is unexplained has half the weight, so that a measured cause usually comes first.
    found.sort(key=lambda each: -(each.factor ** (0.5 if each.cause == "unexplained" else 1)))
    least = math.prod(each.factor for each in found) ** _LEAST_PART
    main = [each for each in found if each.factor >= least]
    return main or [_unexplained(old, new, rest, hidden)]


def _hides_threads(old: SectionInRun, new: SectionInRun, slowdown: float) -> bool:
    """Whether only the serial thread ran the markers, while other threads did work inside."""
    more_threads = new.run.size.threads / old.run.size.threads
    if new.threads > 1 or new.run.size.threads == 1:
        return False
    others_ran = new.run.analysis.section_facts.at[new.section, "one_thread"]
    return bool((others_ran and new.is_mostly_own) or more_threads / slowdown > _HELPED)


def _idle(old: SectionInRun, new: SectionInRun, hidden: bool) -> Iterator[Growth]:
    """Threads and ranks that never enter the section."""
    if not hidden:
        before, after = (side.run.size.threads / side.threads for side in (old, new))
        cause = "serial" if new.threads == 1 else "few-threads"
        yield Growth(cause, after / before, old.threads, new.threads)
    before, after = (side.run.analysis.size.logged_ranks / side.ranks for side in (old, new))
    yield Growth("few-ranks", after / before, old.ranks, new.ranks)


def _imbalance(old: SectionInRun, new: SectionInRun) -> Iterator[Growth]:
    row, place = new.run.rows[new.section], new.run.analysis.place
    before, after = old.metric("rank_imbalance"), new.metric("rank_imbalance")
    if after > before:
        yield Growth("rank-imbalance", after / before, before, after, place(row.slowest_rank))
    before = 1 if old.threads == 1 else old.metric("thread_imbalance")
    after = new.metric("thread_imbalance")
    if after > before:
        cause = "one-works" if after >= _ONE_WORKS * new.threads else "thread-imbalance"
        yield Growth(
            cause, after / before, before, after, place(row.uneven_rank, row.uneven_thread)
        )
    uneven = after / before if after > before else 1
    before, after = old.wait_percentage, new.wait_percentage
    yield Growth("barriers", _ratio(100 - before, 100 - after) / uneven, before, after)


def _from_counters(
    old: SectionInRun, new: SectionInRun, ideal: float, hidden: bool
) -> Iterator[Growth]:
    if not hidden:
        work = ideal * new.run.size.workers / old.run.size.workers
        before, after = (_trusted(side.run.instructions(side.section)) for side in (old, new))
        yield Growth("instructions", _ratio(after, work * before), before, after)

    stalls = 1.0
    for cause, name in (("memory", "memory_stalled_cycles"), ("asleep", "wait_synchronisation")):
        before, after = old.metric(name), new.metric(name)
        if (factor := _ratio(100 - before, 100 - after)) >= LEAST_FACTOR:
            stalls *= factor
            lows = (side.run.value(name, side.section).low for side in (old, new))
            yield Growth(cause, factor, before, after, is_estimate=not all(map(math.isnan, lows)))
    before, after = old.metric("ipc"), new.metric("ipc")
    yield Growth("ipc", _ratio(before, after) / stalls, before, after)

    for cause, name in (("off-cpu", "cpu_utilization"), ("clock", "ghz")):
        before, after = old.metric(name), new.metric(name)
        if not math.isnan(before + after):
            yield Growth(cause, _ratio(before, after), before, after)
            break  # a thread that is off its CPU counts no cycles either


def _unexplained(old: SectionInRun, new: SectionInRun, factor: float, hidden: bool) -> Growth:
    if hidden:
        return Growth("one-thread", factor, old.threads, new.threads)
    cause = "unexplained" if old.is_mostly_own and new.is_mostly_own else "between"
    return Growth(cause, factor, old.seconds, new.seconds)


def _notable(growths: Iterable[Growth]) -> list[Growth]:
    return [each for each in growths if each.factor >= LEAST_FACTOR]


def _trusted(value: Value | None) -> float:
    return value.value if value and is_trusted(value) else math.nan


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan
