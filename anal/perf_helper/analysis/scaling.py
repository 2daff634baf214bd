"""Speed-up and efficiency of each section over runs of different sizes, and what limits them.

A section's slowdown against the ideal is a product of factors: more threads stay idle, its
imbalance grew, and its busy threads take longer. Counters can split the last factor further.
`find_growth` finds the factors, and data/scaling.ini has the wording of each.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from perf_helper.analysis import series
from perf_helper.analysis.analysis import Analysis
from perf_helper.analysis.compare import TIME_NOTICES, Change, is_trusted
from perf_helper.analysis.job import EFFICIENCIES
from perf_helper.analysis.series import MatchedSection, SizedRun
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.values import STATUSES, Flag, Value

NEGLIGIBLE_SHARE = 0.02  # of the largest run: a loss that needs no explaining
_WORDING = data_table("scaling.ini")
_CALLS_TOLERANCE = 1.1
_WEAK_LEAST, _WEAK_MOST = 0.75, 1.05  # a speed-up between these suggests that --weak was forgotten
_NO_TIME = Value("seconds", "", "s", "missing", "", math.nan)

LEAST_FACTOR = 1.1
_LEAST_PART = 0.15  # a cause is named if it has this part of all factors, on a log scale
_MOSTLY_OWN = 0.8  # from this share of self time, a section's metrics describe its own code
_ONE_WORKS = 0.9  # an imbalance of this times the threads means that one does all the work
# Below these, threads mostly sleep, and the counters describe little of their time.
_AWAKE = {"cpu_utilization": 10, "ghz": 0.2}
_HELPED = 1.25  # a speed-up of this much shows that other threads took part


@dataclass(frozen=True)
class Point:
    """A section, or another part of the program, in one run."""

    time: Value
    own: Value  # see SizedRun.own_time
    is_trusted: bool  # whether the time is trusted, and covers all of the work
    speedup: float = math.nan
    efficiency: float = math.nan
    lost_seconds: float = math.nan  # by which `own` exceeds the ideal
    status: str = "missing"  # of the speed-up and efficiency
    note: str = ""


@dataclass(frozen=True, eq=False)
class Curve:
    """A section, the unmarked time or the whole program, in every run."""

    label: str
    points: dict[SizedRun, Point]
    ids: MatchedSection  # empty unless it is a section

    @property
    def section(self) -> int | None:
        """Its number in the largest run that has it."""
        return next(iter(self.ids.values()), None)

    @property
    def name(self) -> str:
        names = (run.rows[section].name for run, section in self.ids.items())
        return next(filter(None, names), "") if self.ids else self.label


@dataclass(frozen=True)
class Limit:
    """A part of the program that stops the scaling."""

    curve: Curve
    lost_seconds: float
    growths: list[Growth]  # the greatest first
    title: str
    text: str
    next_step: str

    @property
    def cause(self) -> str:
        return self.growths[0].cause


class Scaling:
    """`base` and `last` are the smallest and the largest complete run.

    Speed-ups are relative to `base`, and limits are judged at `last`.
    """

    def __init__(
        self, runs: Sequence[tuple[str, Analysis]], weak: bool = False, threads: Sequence[int] = ()
    ) -> None:
        self.sized_runs, self.weak = series.sort_runs(runs, threads), weak
        matched = series.match_across(self.sized_runs)
        series.refuse_equal_sizes(self.sized_runs)
        complete = [run for run in self.sized_runs if run.is_complete] or self.sized_runs
        self.base, self.last = complete[0], complete[-1]
        self.sections = [self._section(ids) for ids in matched]
        self.parts = list(self.sections)  # with the unmarked time
        self.is_auto = "serial" in self.last.kinds.values()
        self.has_wall = all(run.analysis.has_wall_time for run in self.sized_runs)
        label = "(whole run)" if self.has_wall else "(all sections)"
        self.total = self._part(label, "wall_seconds")
        if self.has_wall and not self.is_auto:  # under --auto, that time is a section already
            self.parts.append(self._part("(unmarked)", "unmarked_seconds"))

    @cached_property
    def axis(self) -> str:
        """What the runs differ in."""
        if len({run.size.threads for run in self.sized_runs}) == 1:
            return "ranks"
        same_ranks = len({run.size.ranks for run in self.sized_runs}) == 1
        return "threads" if same_ranks else "ranks x threads"

    def tick(self, run: SizedRun) -> str:
        """A run's place on the axis."""
        return "x".join(str(getattr(run.size, key)) for key in self.axis.split(" x "))

    def scale(self, run: SizedRun) -> float:
        return run.size.workers / self.base.size.workers

    def ideal(self, run: SizedRun) -> float:
        """What a time should be in this run, as a share of the base's."""
        return 1 if self.weak else 1 / self.scale(run)

    def _section(self, ids: MatchedSection) -> Curve:
        points = {}
        for run in self.sized_runs:
            if run in ids:
                time = run.value("seconds", ids[run])
                trusted = is_trusted(time) and not run.rows[ids[run]].unfinished
                points[run] = Point(time, run.own_time(ids[run]), trusted)
            else:
                # In a complete log, a section that is not there took no time.
                time = _NO_TIME._replace(note=str(Flag("not-in-run")))
                trusted = run.is_complete and not run.lacks_ranks
                points[run] = Point(time, time._replace(value=0), trusted)
        largest, section = next(iter(ids.items()))
        return Curve(largest.analysis.label(section), self._compared(points), ids)

    def _part(self, label: str, column: str) -> Curve:
        """From this column of each run's wall times. Without those, from its time in sections."""
        points = {}
        for run in self.sized_runs:
            if self.has_wall:
                walls = run.analysis.wall_by_pass[column]
                time = Value("seconds", "", "s", "ok", "", walls.mean(), len(walls), walls.std())
            else:  # A sum of sections takes the status of the longest.
                longest = run.analysis.sections.sort_values("seconds", ascending=False)["section"]
                time = run.value("seconds", longest.iloc[0])
                time = time._replace(value=run.analysis.marked_seconds, samples=1, stdev=math.nan)
            if time.status == "missing" or math.isnan(time.value):
                time = _NO_TIME._replace(note=str(Flag("no-measured-time")))
            elif not run.is_complete:
                time = time._replace(status="suspect", note=str(Flag("run-incomplete")))
            points[run] = Point(time, time, is_trusted(time))
        return Curve(label, self._compared(points), {})

    def _compared(self, points: dict[SizedRun, Point]) -> dict[SizedRun, Point]:
        """Adds each point's speed-up, efficiency, loss and note."""
        base, compared = points[self.base], {}
        for run, point in points.items():
            notes = [point.time.note]
            if not run.is_complete:
                notes = [point.time.note or str(Flag("run-incomplete"))]
            elif point.is_trusted and base.is_trusted and self.base.is_complete:
                ideal = self.ideal(run)
                point = replace(point, lost_seconds=point.own.value - ideal * base.own.value)
                if base.time.value > 0 and point.time.value > 0:
                    efficiency = ideal * base.time.value / point.time.value
                    statuses = [base.time.status, point.time.status]
                    if run.lacks_ranks or self.base.lacks_ranks:
                        statuses.append("estimate")
                        notes.append(str(Flag("lacks-rank")))
                    speedup = efficiency * self.scale(run)
                    status = max(statuses, key=STATUSES.index)
                    point = replace(point, speedup=speedup, efficiency=efficiency, status=status)
                elif point.time.value == 0:
                    notes.append(str(Flag("zero-divisor")))
            if run is not self.base and not (base.is_trusted and base.time.value > 0):
                notes.append(str(Flag("no-base", str(self.base.size))))
            compared[run] = replace(point, note="; ".join(dict.fromkeys(filter(None, notes))))
        return compared

    @cached_property
    def ranked_limits(self) -> list[Limit]:
        """The greatest loss first, until the remaining losses are negligible together."""
        losing = [curve for curve in self.parts if self._loses(curve)]
        losing.sort(key=lambda curve: -curve.points[self.last].lost_seconds)
        left = sum(curve.points[self.last].lost_seconds for curve in losing)
        limits = []
        for curve in losing:
            if left < NEGLIGIBLE_SHARE * self.total.points[self.last].time.value:
                break
            limits.append(self._limit(curve))
            left -= limits[-1].lost_seconds
        return limits

    def lost_together(self, limits: Sequence[Limit]) -> float:
        by_section = {n.curve.ids[self.last]: n.lost_seconds for n in limits if n.curve.ids}
        unmarked = sum(each.lost_seconds for each in limits if not each.curve.ids)
        return unmarked + self.last.analysis.gain(by_section)

    def _loses(self, curve: Curve) -> bool:
        """Whether its own time is clearly over the ideal, and beyond the spread of the samples."""
        base, last = curve.points[self.base].own, curve.points[self.last]
        ideal = self.ideal(self.last)
        wanted = base._replace(value=ideal * base.value, stdev=ideal * base.stdev)
        is_clear = last.lost_seconds > (LEAST_FACTOR - 1) * wanted.value
        return is_clear and Change(wanted, last.own).is_beyond_spread

    def _limit(self, curve: Curve) -> Limit:
        old, new = (
            SectionInRun(run, curve.ids.get(run), curve.points[run].own.value)
            for run in (self.base, self.last)
        )
        growths, sentences = find_growth(old, new, self.ideal(self.last)), []
        sizes = {**self.last.size._asdict(), "base": self.base.size}
        for each in growths:
            text = _WORDING[each.cause]["say"].format(**each._asdict(), **sizes)
            sentences.append(f"{text[:-1]} (estimated)." if each.is_estimate else text)
        wording = _WORDING[growths[0].cause]
        step = f"{wording['next']} {'' if self.is_auto else wording.get('without_auto', '')}"
        lost = curve.points[self.last].lost_seconds
        return Limit(curve, lost, growths, wording["title"], " ".join(sentences), step.strip())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each section and run."""
        causes = {limit.curve: limit.cause for limit in self.ranked_limits}
        rows = [
            {
                "section": curve.section,
                "name": curve.name,
                **_figures(run, point),
                "self_seconds": run.self_seconds(curve.ids.get(run)),
                "lost_seconds": point.lost_seconds,
                "cause": causes.get(curve, "") if run is self.last else "",
                "status": point.status,
                "note": point.note,
                "wall_seconds": run.analysis.wall_seconds,
                "unmarked_seconds": run.analysis.unmarked_seconds,
            }
            for curve in self.sections
            for run, point in curve.points.items()
        ]
        return pd.DataFrame(rows)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, about the whole program."""
        return pd.DataFrame(
            {
                "run": run.source,
                **_figures(run, point),
                "status": point.status,
                "note": point.note,
                **{key: run.analysis.job[key] for key in EFFICIENCIES},
            }
            for run, point in self.total.points.items()
        )

    @cached_property
    def limits(self) -> pd.DataFrame:
        """One row for each section that stops the scaling, by the seconds that it loses."""
        rows = []
        for limit in self.ranked_limits:
            grew = {each.cause: [each.before, each.after] for each in limit.growths}
            figures = [limit.curve.section, limit.curve.name, limit.lost_seconds]
            rows.append([*figures, limit.cause, grew, limit.text, limit.next_step])
        columns = ["section", "name", "lost_seconds", "cause", "grew", "text", "next_step"]
        return pd.DataFrame(rows, columns=columns).astype({"section": "Int64"})

    @cached_property
    def notices(self) -> list[Notice]:
        return list(dict.fromkeys([*self._run_notices(), *self._section_notices()]))

    def _run_notices(self) -> Iterator[Notice]:
        """A notice that several runs have is given once."""
        base_cpu = self.base.analysis.cpu
        sources: dict[Notice, list[SizedRun]] = defaultdict(list)
        for run in self.sized_runs:
            if not run.analysis.cpu.agrees_with(base_cpu):
                yield notice("cpu", base_cpu.name, run.analysis.cpu.name)
            if not run.is_complete:
                yield notice("incomplete-run", run.source, run.size)
            for each in run.analysis.notices:
                if each.code in (*TIME_NOTICES, "different-runs", "impossible-clock"):
                    sources[each].append(run)
        speedup = self.total.points[self.last].speedup
        if not self.weak and self.scale(self.last) >= 2 and _WEAK_LEAST < speedup < _WEAK_MOST:
            yield notice("maybe-weak")
        for each, runs in sources.items():
            sizes = some_of(run.size for run in runs)
            where = "In every run" if runs == self.sized_runs else f"At {sizes}"
            yield Notice(each.code, f"{where}: {each}")

    def _section_notices(self) -> Iterator[Notice]:
        by_cause = defaultdict(list)
        for curve in self.sections:
            for cause in self._differences(curve):
                by_cause[cause].append(curve)
        for cause, curves in by_cause.items():
            sections = tuple(curve.section for curve in curves if curve.section is not None)
            labels = tuple(curve.label for curve in curves)
            yield replace(notice(*cause, sections=sections), labels=labels)

    def _differences(self, curve: Curve) -> Iterator[tuple[str, ...]]:
        """The key and details of each notice about a section."""
        whole = {run: point for run, point in curve.points.items() if run.is_complete}
        if lacking := [run.size for run in whole if run not in curve.ids]:
            yield "sections lacking", some_of(lacking)
        if notes := {point.time.note for point in whole.values() if not point.is_trusted}:
            yield "time", "; ".join(sorted(notes))
        ids = curve.ids
        if self.base in ids and self.last in ids and self.last.kinds[ids[self.last]] != "mpi":
            before, after = (run.rows[ids[run]].calls for run in (self.base, self.last))
            # The threads may each make every call, or share the calls between them.
            fewest = before * self.ideal(self.last) / _CALLS_TOLERANCE
            if after > before * _CALLS_TOLERANCE or after + 1 < fewest:
                yield ("calls differ",)


def _figures(run: SizedRun, point: Point) -> dict[str, float]:
    return {
        "threads": run.size.threads,
        "ranks": run.size.ranks,
        "seconds": point.time.value,
        "speedup": point.speedup,
        "efficiency": point.efficiency,
    }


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
    if new.section in new.run.analysis.profile.start_up:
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
        thread = place(row.uneven_rank, row.uneven_thread)
        yield Growth(cause, after / before, before, after, thread)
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
