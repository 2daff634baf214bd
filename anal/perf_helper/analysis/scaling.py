"""Speed-up and efficiency of each section over runs of different sizes, and what limits them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from perf_helper.analysis.compare import TIME_NOTICES, Change, Value
from perf_helper.analysis.growth import LEAST_FACTOR, Growth, Side, find_growth, unmarked_growth
from perf_helper.analysis.overlap import Overlap
from perf_helper.analysis.series import Member, Track, follow_sections, line_up, refuse_equal_sizes
from perf_helper.analysis.tables import Analysis
from perf_helper.analysis.wall import wall_times
from perf_helper.model.notes import STATUSES
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.reasons import Reason
from perf_helper.model.regions import MPI, SERIAL

NEGLIGIBLE_SHARE = 0.02  # of the largest run: a loss that needs no explaining
UNMARKED = "(unmarked)"
_CALLS_TOLERANCE = 1.1
_WEAK_LEAST, _WEAK_MOST = 0.75, 1.05  # the speed-ups of a weak series that is taken for strong
_NO_TIME = Value("seconds", "", "s", "missing", "", math.nan, 0, math.nan)


@dataclass(frozen=True)
class Point:
    """A section, or another part of the program, in one run."""

    time: Value
    own: Value  # see Member.own_time
    is_sound: bool  # whether the time is trusted, and covers all of the work
    speedup: float = math.nan
    efficiency: float = math.nan
    lost_seconds: float = math.nan  # of `own`, over the ideal
    status: str = "missing"  # of these three
    note: str = ""


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    points: dict[Member, Point]  # for every run
    track: Track  # empty unless it is a section

    @property
    def section(self) -> int | None:
        """Its number in the largest run that has it."""
        return next(iter(self.track.values()), None)

    def self_seconds(self, member: Member) -> float:
        section = self.track.get(member)
        return math.nan if section is None else member.value("self_seconds", section).value

    @property
    def name(self) -> str:
        names = (run.sections[section].name for run, section in self.track.items())
        return next(filter(None, names), "") if self.track else self.label


@dataclass(frozen=True)
class Limit:
    curve: Curve
    lost_seconds: float
    growths: list[Growth]  # the greatest first

    @property
    def cause(self) -> str:
        return self.growths[0].cause


class Scaling:
    """Every run is set against `base`, and limits are judged at `last`.

    These are the smallest and the largest of the whole runs.
    """

    def __init__(
        self, runs: Sequence[tuple[str, Analysis]], weak: bool = False, threads: Sequence[int] = ()
    ) -> None:
        self.members, self.weak = line_up(runs, threads), weak
        tracks = follow_sections(self.members)
        refuse_equal_sizes(self.members)
        whole = [member for member in self.members if member.is_whole] or self.members
        self.base, self.last = whole[0], whole[-1]
        self.sections = [self._section(track) for track in tracks]
        self.has_wall = all(member.analysis.paths.are_recorded for member in self.members)
        if self.has_wall:
            walls = {member: wall_times(member.analysis.paths) for member in self.members}
            self.total = self._part("(whole run)", {m: w["wall_seconds"] for m, w in walls.items()})
            unmarked = {member: wall["unmarked_seconds"] for member, wall in walls.items()}
            # Under --auto, that time is a section already.
            is_section = any(c.name == SERIAL and self.last in c.track for c in self.sections)
            self.parts = self.sections + ([] if is_section else [self._part(UNMARKED, unmarked)])
        else:
            marked = {each: pd.Series([each.analysis.marked_seconds]) for each in self.members}
            self.total, self.parts = self._part("(all sections)", marked), self.sections

    @cached_property
    def axis(self) -> str:
        """What the runs differ in."""
        if len({member.size.threads for member in self.members}) == 1:
            return "ranks"
        same_ranks = len({member.size.ranks for member in self.members}) == 1
        return "threads" if same_ranks else "ranks x threads"

    def tick(self, member: Member) -> str:
        """A run's place on the axis."""
        return "x".join(str(getattr(member.size, key)) for key in self.axis.split(" x "))

    def scale(self, member: Member) -> float:
        return member.size.workers / self.base.size.workers

    def ideal(self, member: Member) -> float:
        """What a time should be in this run, as a share of the base's."""
        return 1 if self.weak else 1 / self.scale(member)

    def _section(self, track: Track) -> Curve:
        points = {}
        for member in self.members:
            if member in track:
                time = member.value("seconds", track[member])
                is_finished = not member.sections[track[member]].unfinished
                is_sound = is_finished and time.status in ("ok", "estimate")
                points[member] = Point(time, member.own_time(track[member]), is_sound)
            else:
                # In a whole log, a section that is not there took no time.
                time = _NO_TIME._replace(note=str(Reason("not-in-run")))
                is_sound = member.is_whole and not member.lacks_ranks
                points[member] = Point(time, time._replace(value=0), is_sound)
        largest, section = next(iter(track.items()))
        return Curve(largest.analysis.label(section), self._compared(points), track)

    def _part(self, label: str, samples: dict[Member, pd.Series[float]]) -> Curve:
        points = {}
        for member, seconds in samples.items():
            time = _NO_TIME._replace(
                value=seconds.mean(), samples=len(seconds), stdev=seconds.std(), status="ok"
            )
            if not self.has_wall:  # a sum of sections, as good as the longest of them
                by_length = member.analysis.sections.sort_values("seconds", ascending=False)
                longest = member.value("seconds", by_length["section"].iloc[0])
                time = time._replace(status=longest.status, note=longest.note)
            if time.status == "missing" or math.isnan(time.value):
                time = _NO_TIME._replace(note=str(Reason("no-measured-time")))
            elif not member.is_whole:
                time = time._replace(status="suspect", note=str(Reason("run-incomplete")))
            points[member] = Point(time, time, time.status in ("ok", "estimate"))
        return Curve(label, self._compared(points), {})

    def _compared(self, points: dict[Member, Point]) -> dict[Member, Point]:
        base, compared = points[self.base], {}
        for member, point in points.items():
            notes = [point.time.note]
            if not member.is_whole:
                notes = [point.time.note or str(Reason("run-incomplete"))]
            elif point.is_sound and base.is_sound and self.base.is_whole:
                ideal = self.ideal(member)
                point = replace(point, lost_seconds=point.own.value - ideal * base.own.value)
                if base.time.value > 0 and point.time.value > 0:
                    efficiency = ideal * base.time.value / point.time.value
                    statuses = [base.time.status, point.time.status]
                    if member.lacks_ranks or self.base.lacks_ranks:
                        statuses.append("estimate")
                        notes.append(str(Reason("lacks-rank")))
                    point = replace(
                        point,
                        speedup=efficiency * self.scale(member),
                        efficiency=efficiency,
                        status=max(statuses, key=STATUSES.index),
                    )
                elif point.time.value == 0:
                    notes.append(str(Reason("zero-divisor")))
            if member is not self.base and not (base.is_sound and base.time.value > 0):
                notes.append(str(Reason("no-base", str(self.base.size))))
            compared[member] = replace(point, note="; ".join(dict.fromkeys(filter(None, notes))))
        return compared

    @cached_property
    def ranked_limits(self) -> list[Limit]:
        """By the time that they lose: as many as leave a negligible loss to the others."""
        losing = [curve for curve in self.parts if self._loses(curve)]
        losing.sort(key=lambda curve: -curve.points[self.last].lost_seconds)
        left = sum(curve.points[self.last].lost_seconds for curve in losing)
        limits = []
        for curve in losing:
            if left < NEGLIGIBLE_SHARE * self.total.points[self.last].time.value:
                break
            limits.append(Limit(curve, curve.points[self.last].lost_seconds, self._growth(curve)))
            left -= limits[-1].lost_seconds
        return limits

    def lost_together(self, limits: Sequence[Limit]) -> float:
        by_section = {n.curve.track[self.last]: n.lost_seconds for n in limits if n.curve.track}
        unmarked = sum(each.lost_seconds for each in limits if not each.curve.track)
        return unmarked + Overlap(self.last.analysis).gain(by_section)

    def _loses(self, curve: Curve) -> bool:
        """Whether its own time is clearly over the ideal, and beyond the spread of the samples."""
        base, last = curve.points[self.base].own, curve.points[self.last]
        ideal = self.ideal(self.last)
        wanted = base._replace(value=ideal * base.value, stdev=ideal * base.stdev)
        return (
            last.lost_seconds > (LEAST_FACTOR - 1) * wanted.value
            and Change(wanted, last.own).is_beyond_spread
        )

    def _growth(self, curve: Curve) -> list[Growth]:
        before, after = (curve.points[member].own.value for member in (self.base, self.last))
        if not curve.track:
            return [unmarked_growth(before, after, self.ideal(self.last), self.scale(self.last))]
        old = Side(self.base, curve.track[self.base], before) if self.base in curve.track else None
        new = Side(self.last, curve.track[self.last], after)
        return find_growth(old, new, self.ideal(self.last))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each section and run."""
        causes = {limit.curve: limit.cause for limit in self.ranked_limits}
        walls = {m: (m.analysis.wall_seconds, m.analysis.unmarked_seconds) for m in self.members}
        rows = [
            {
                "section": curve.section,
                "name": curve.name,
                **_figures(member, point),
                "self_seconds": curve.self_seconds(member),
                "lost_seconds": point.lost_seconds,
                "cause": causes.get(curve, "") if member is self.last else "",
                "status": point.status,
                "note": point.note,
                "wall_seconds": walls[member][0],
                "unmarked_seconds": walls[member][1],
            }
            for curve in self.sections
            for member, point in curve.points.items()
        ]
        return pd.DataFrame(rows)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, about the whole program."""
        return pd.DataFrame(
            {
                "run": member.source,
                **_figures(member, point),
                "status": point.status,
                "note": point.note,
            }
            for member, point in self.total.points.items()
        )

    @cached_property
    def notices(self) -> list[Notice]:
        return list(dict.fromkeys([*self._run_notices(), *self._section_notices()]))

    def _run_notices(self) -> Iterator[Notice]:
        """What several runs say alike is said once."""
        base_cpu = self.base.analysis.cpu
        sources: dict[Notice, list[Member]] = defaultdict(list)
        for member in self.members:
            if not member.analysis.cpu.agrees_with(base_cpu):
                yield notice("cpu", base_cpu.name, member.analysis.cpu.name)
            if not member.is_whole:
                yield notice("incomplete-run", member.source, member.size)
            for each in member.analysis.notices:
                if each.code in (*TIME_NOTICES, "different-runs", "impossible-clock"):
                    sources[each].append(member)
        speedup = self.total.points[self.last].speedup
        if not self.weak and self.scale(self.last) >= 2 and _WEAK_LEAST < speedup < _WEAK_MOST:
            yield notice("maybe-weak")
        for each, members in sources.items():
            sizes = some_of(member.size for member in members)
            where = "In every run" if members == self.members else f"At {sizes}"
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
        whole = {member: point for member, point in curve.points.items() if member.is_whole}
        if lacking := [member.size for member in whole if member not in curve.track]:
            yield "sections lacking", some_of(lacking)
        if notes := {point.time.note for point in whole.values() if not point.is_sound}:
            yield "time", "; ".join(sorted(notes))
        if {self.base, self.last} <= curve.track.keys() and not curve.name.startswith(MPI):
            before, after = (m.sections[curve.track[m]].calls for m in (self.base, self.last))
            # The threads may each make every call, or share the calls between them.
            fewest = before * self.ideal(self.last) / _CALLS_TOLERANCE
            if after > before * _CALLS_TOLERANCE or after + 1 < fewest:
                yield ("calls differ",)


def _figures(member: Member, point: Point) -> dict[str, float]:
    return {
        "threads": member.size.threads,
        "ranks": member.size.ranks,
        "seconds": point.time.value,
        "speedup": point.speedup,
        "efficiency": point.efficiency,
    }
