"""What grew in a section that did not scale.

Its time over the ideal is a product: of the threads that it leaves idle, its imbalance, and the
growth of the time that its threads are busy. The counters then divide the last of these.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from perf_helper.analysis.compare import Value, instruction_event, value_of
from perf_helper.analysis.series import Member
from perf_helper.model.regions import MEASURING_ROW, SERIAL

LEAST_FACTOR = 1.1
_LEAST_PART = 0.15  # of all factors together, on a logarithmic scale
_MOSTLY_OWN = 0.8  # the share of self time from which a section's metrics describe that time
_ONE_WORKS = 0.9  # an imbalance of this share of the threads means that one does all the work
# Below these, threads mostly sleep, and the counters describe little of their time.
_AWAKE = {"cpu_utilization": 10, "ghz": 0.2}
_HELPED = 1.25  # a speed-up that shows the help of other threads


class Growth(NamedTuple):
    cause: str
    factor: float  # by which it lengthens the section
    before: float
    after: float
    place: str = ""  # the rank or thread at fault
    is_estimate: bool = False  # from some of the threads


@dataclass(frozen=True)
class Side:
    """A section in one run. Its figures are NaN unless they can be trusted."""

    run: Member
    section: int
    seconds: float  # outside nested sections

    def metric(self, name: str) -> float:
        if name not in self.run.analysis.catalog.metrics:
            return math.nan
        return _trusted(self.run.value(name, self.section))

    def count(self, event: str) -> float:
        column = self.run.analysis.count_columns.get(event)
        return _trusted(value_of(event, column, self.group)) if column else math.nan

    @property
    def group(self) -> int:
        return self.run.groups[self.section]

    @property
    def ranks(self) -> int:
        return int(self.run.sections[self.section].ranks)

    @property
    def threads(self) -> float:
        """Of each rank that ran the section. Another tool's total covers them all."""
        logged = float(self.run.sections[self.section].threads) / self.ranks
        return self.run.size.threads if self.run.is_summed else logged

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


def find_growth(old: Side | None, new: Side, ideal: float) -> list[Growth]:
    """The greatest first. `ideal` is what the new time should be, as a share of the old."""
    name, before = new.run.sections[new.section].name, old.seconds if old else 0
    if new.section in new.run.mpi_sections:
        cause = "mpi-start" if name.startswith(("MPI_Init", "MPI_Finalize")) else "mpi"
        return [Growth(cause, math.inf, before, new.seconds)]
    if name == MEASURING_ROW:
        return [Growth("measuring", math.inf, before, new.seconds)]
    if old is None or not before:
        return [Growth("new", math.inf, before, new.seconds)]
    if name == SERIAL:
        scale = new.run.size.workers / old.run.size.workers
        return [
            *_notable(list(_uneven(old, new))),
            unmarked_growth(before, new.seconds, ideal, scale),
        ]

    slowdown = new.seconds / (ideal * before)
    hidden = _hides_threads(old, new, slowdown)
    described = old.is_mostly_own and new.is_mostly_own
    found = _notable([*_idle(old, new, hidden), *(_uneven(old, new) if described else ())])
    rest = slowdown / math.prod(each.factor for each in found)
    counts_tell = described and not (old.is_mostly_asleep and new.is_mostly_asleep)
    counted = _notable(list(_counted(old, new, ideal, hidden))) if counts_tell else []
    if rest >= LEAST_FACTOR:
        # Waiting threads add to the counts too, so these explain no more than what is left.
        explained = math.prod(each.factor for each in counted)
        power = math.log(rest) / math.log(max(explained, rest))
        found += [each._replace(factor=each.factor**power) for each in counted]
        if not counted:
            found.append(_unexplained(old, new, rest, hidden))
    # A measured cause leads, unless it explains under a third on a logarithmic scale.
    found.sort(key=lambda each: -(each.factor ** (0.5 if each.cause == "unexplained" else 1)))
    least = math.prod(each.factor for each in found) ** _LEAST_PART
    main = [each for each in found if each.factor >= least]
    return main or [_unexplained(old, new, rest, hidden)]


def unmarked_growth(before: float, after: float, ideal: float, scale: float) -> Growth:
    """Time outside all sections is serial if `scale` times the threads did not help it."""
    is_serial = scale > 1 and _HELPED * after >= scale * ideal * before > 0
    return Growth("unmarked-serial" if is_serial else "unmarked", math.inf, before, after)


def _hides_threads(old: Side, new: Side, slowdown: float) -> bool:
    """Whether one thread ran the markers, around the work of more."""
    more_threads = new.run.size.threads / old.run.size.threads
    if new.threads > 1 or new.run.size.threads == 1:
        return False
    others_worked = new.run.analysis.doubts.one_thread[new.group] and new.is_mostly_own
    return bool(others_worked or more_threads / slowdown > _HELPED)


def _idle(old: Side, new: Side, hidden: bool) -> Iterator[Growth]:
    """Threads and ranks that never enter the section."""
    if not hidden:
        before, after = (side.run.size.threads / side.threads for side in (old, new))
        cause = "serial" if new.threads == 1 else "few-threads"
        yield Growth(cause, after / before, old.threads, new.threads)
    factor = (new.run.logged_ranks / new.ranks) / (old.run.logged_ranks / old.ranks)
    yield Growth("few-ranks", factor, old.ranks, new.ranks)


def _uneven(old: Side, new: Side) -> Iterator[Growth]:
    row, place = new.run.sections[new.section], new.run.analysis.place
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


def _counted(old: Side, new: Side, ideal: float, hidden: bool) -> Iterator[Growth]:
    if not hidden:
        work = ideal * new.run.size.workers / old.run.size.workers
        before, after = (side.count(instruction_event(side.run.analysis)) for side in (old, new))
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


def _unexplained(old: Side, new: Side, factor: float, hidden: bool) -> Growth:
    if hidden:
        return Growth("one-thread", factor, old.threads, new.threads)
    cause = "unexplained" if old.is_mostly_own and new.is_mostly_own else "between"
    return Growth(cause, factor, old.seconds, new.seconds)


def _notable(growths: list[Growth]) -> list[Growth]:
    return [each for each in growths if each.factor >= LEAST_FACTOR]


def _trusted(value: Value) -> float:
    return value.value if value.status in ("ok", "estimate") else math.nan


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan
