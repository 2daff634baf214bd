"""Speed-up and efficiency of each section over runs of different sizes, and what limits them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from perf_helper.analysis import growth, series
from perf_helper.analysis.analysis import Analysis
from perf_helper.analysis.compare import TIME_NOTICES, Change, is_trusted
from perf_helper.analysis.job import EFFICIENCIES
from perf_helper.analysis.series import MatchedSection, SizedRun
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.flags import STATUSES, Flag
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.values import Value

NEGLIGIBLE_SHARE = 0.02  # of the largest run: a loss that needs no explaining
_WORDING = read_ini(DATA / "scaling.ini")
_CALLS_TOLERANCE = 1.1
_WEAK_LEAST, _WEAK_MOST = 0.75, 1.05  # a speed-up between these suggests that --weak was forgotten
_NO_TIME = Value("seconds", "", "s", "missing", "", math.nan, 0, math.nan)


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
    growths: list[growth.Growth]  # the greatest first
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
                seconds = run.analysis.wall_by_pass[column]
                time = Value(
                    "seconds", "", "s", "ok", "", seconds.mean(), len(seconds), seconds.std()
                )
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
                    speedup, status = (
                        efficiency * self.scale(run),
                        max(statuses, key=STATUSES.index),
                    )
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
        is_clear = last.lost_seconds > (growth.LEAST_FACTOR - 1) * wanted.value
        return is_clear and Change(wanted, last.own).is_beyond_spread

    def _limit(self, curve: Curve) -> Limit:
        old, new = (
            growth.SectionInRun(run, curve.ids.get(run), curve.points[run].own.value)
            for run in (self.base, self.last)
        )
        growths, sentences = growth.find_growth(old, new, self.ideal(self.last)), []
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
