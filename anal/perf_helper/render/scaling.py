"""A scaling study, for the terminal or as a page."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from perf_helper.advice.scaling import Explanation, explain_limits
from perf_helper.analysis.scaling import NEGLIGIBLE_SHARE, Curve, Point, Scaling
from perf_helper.analysis.series import Member
from perf_helper.model.notices import some_of
from perf_helper.render.figures import explain_marks, marked, short, spread
from perf_helper.render.rows import printable
from perf_helper.render.summary import shares
from perf_helper.render.terminal import Terminal, shorten
from perf_helper.render.text import SCREEN_LINES

FEWEST_LIMITS, MOST_LIMITS, DEFAULT_NOTICES = 3, 6, 4
PAGE_ROWS = 30
_NAME_ROOM, _PAGE_NAME_WIDTH = 24, 160
_LEAST_ROWS = 6
_LINES_AROUND_ROWS = 7  # a gap, the titles, the count of the others, and the key
_GOOD_EFFICIENCY = 0.9


@dataclass(frozen=True)
class _Table:
    labels: list[str]
    columns: dict[str, list[str]]  # by title


@dataclass(frozen=True)
class _Card:
    heading: str
    text: str
    next_step: str = ""


def write_text(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    terminal, runs = Terminal(out), _run_table(scaling)
    opening = terminal.paragraph(f"perf-helper scaling: {_describe(scaling)}", style="bold")
    opening += ["", *_table_lines(terminal, "Run", runs)]
    opening += terminal.heading(_limits_title(scaling))

    notices = scaling.notices[: None if detail else DEFAULT_NOTICES]
    warnings = terminal.heading("Warnings") if notices else []
    for notice in notices:
        warnings += terminal.paragraph(str(notice), "  ! ")
    if len(notices) < len(scaling.notices):
        warnings.append(f"({len(scaling.notices) - len(notices):,} more: see --detail)")

    room = SCREEN_LINES - len(opening) - len(warnings) - _LINES_AROUND_ROWS
    for most in range(MOST_LIMITS, FEWEST_LIMITS - 1, -1):
        limits = _limit_lines(terminal, scaling, None if detail else most)
        if detail or room - len(limits) >= _LEAST_ROWS:
            break
    rows = max(room - len(limits), _LEAST_ROWS)
    sections = _section_lines(terminal, scaling, runs, None if detail else rows)
    terminal.write([*opening, *limits, "", *sections, *warnings])


def _limit_lines(terminal: Terminal, scaling: Scaling, most: int | None) -> list[str]:
    lines = []
    for card in _cards(scaling, most, terminal.width - len("  * Section :")):
        lines += terminal.paragraph(card.heading, "  * ", "bold")
        lines += terminal.paragraph(card.text, "    ")
        lines += terminal.paragraph(card.next_step, "    Next: ")
    return lines


def _section_lines(
    terminal: Terminal, scaling: Scaling, runs: _Table, most: int | None
) -> list[str]:
    ranked, members = _ranked(scaling), _compared(scaling)
    curves = ranked[:most]
    table = _section_table(scaling, curves, members)
    while len(members) > 1 and _width(table) > terminal.width - _NAME_ROOM:
        members = members[::-2][::-1]  # every second run, and always the largest
        table = _section_table(scaling, curves, members)
    lines = _table_lines(terminal, "Section", table)
    if len(curves) < len(ranked):
        lines.append(f"({len(ranked) - len(curves):,} more: see --detail)")
    return lines + terminal.paragraph(_key(scaling, runs, table))


def write_html(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    from perf_helper.render.page import write_page
    from perf_helper.render.scaling_charts import draw

    ranked, runs, members = _ranked(scaling), _run_table(scaling), _compared(scaling)
    whole = _section_table(scaling, ranked, members)
    if causes := {limit.curve: limit.cause for limit in scaling.ranked_limits}:
        whole.columns["Cause"] = [causes.get(curve, "") for curve in ranked]
    brief = _Table(whole.labels[: None if detail else PAGE_ROWS], whole.columns)
    charts, legend = draw(scaling, ranked)
    write_page(
        "scaling.html",
        out,
        description=_describe(scaling),
        runs=runs,
        limits_title=_limits_title(scaling),
        cards=_cards(scaling, None if detail else MOST_LIMITS, _PAGE_NAME_WIDTH),
        charts=charts,
        legend=legend,
        brief=brief,
        whole=whole,
        key=_key(scaling, runs, whole),
        notices=scaling.notices,
    )


def _describe(scaling: Scaling) -> str:
    kind = "weak scaling" if scaling.weak else "strong scaling"
    cpu = scaling.base.analysis.cpu.name
    return f"{cpu}, {len(scaling.members)} runs, {kind} from {scaling.base.size}"


def _table_lines(terminal: Terminal, title: str, table: _Table) -> list[str]:
    columns = ([f" {title}", *cells] for title, cells in table.columns.items())
    return terminal.table([title, *table.labels], columns)


def _width(table: _Table) -> int:
    return sum(1 + max(1 + len(title), *map(len, cells)) for title, cells in table.columns.items())


def _run_table(scaling: Scaling) -> _Table:
    members, points = scaling.members, scaling.total.points.values()
    columns = {
        "Ranks": [f"{member.size.ranks:,}" for member in members],
        "Threads": [f"{member.size.threads:,}" for member in members],
        "Seconds" if scaling.has_wall else "Marked, s": [
            f"{_seconds(point)} {spread(point.time.value, point.time.stdev)}".rstrip()
            for point in points
        ],
        "Speed-up": list(map(_speedup, points)),
        "Efficiency": list(map(_efficiency, points)),
    }
    if all(member.size.ranks == 1 for member in members):
        del columns["Ranks"]
    return _Table([printable(member.source) for member in members], columns)


def _compared(scaling: Scaling) -> list[Member]:
    return [each for each in scaling.members if each.is_whole and each is not scaling.base]


def _ranked(scaling: Scaling) -> list[Curve]:
    """The limits, and then the other sections by their length. No unmarked time gets no row."""
    limits = dict.fromkeys(limit.curve for limit in scaling.ranked_limits)
    lengths = {
        curve: np.nan_to_num([point.time.value for point in curve.points.values()]).max()
        for curve in scaling.parts
    }
    least = scaling.total.points[scaling.last].time.value / 1000
    others = [c for c in scaling.parts if c not in limits and (c.track or lengths[c] > least)]
    return [*limits, *sorted(others, key=lambda curve: -lengths[curve])]


def _section_table(scaling: Scaling, curves: Sequence[Curve], members: Sequence[Member]) -> _Table:
    def points(member: Member) -> list[Point]:
        return [curve.points[member] for curve in curves]

    columns = {}
    for member in (scaling.base, scaling.last):
        columns[f"s@{scaling.tick(member)}"] = list(map(_seconds, points(member)))
    if members:
        columns["Speed-up"] = list(map(_speedup, points(scaling.last)))
        for member in members:
            columns[f"E@{scaling.tick(member)}"] = list(map(_efficiency, points(member)))
        columns["Lost, s"] = list(map(_lost, points(scaling.last)))
    return _Table([printable(curve.label) for curve in curves], columns)


def _seconds(point: Point) -> str:
    time = point.time
    return "n/a" if math.isnan(time.value) else marked(short(time.value), time.status)


def _speedup(point: Point) -> str:
    return "n/a" if math.isnan(point.speedup) else marked(f"{short(point.speedup)}x", point.status)


def _efficiency(point: Point) -> str:
    if math.isnan(point.efficiency):
        return "n/a"
    return marked("<1%" if point.efficiency < 0.01 else f"{point.efficiency:.0%}", point.status)


def _lost(point: Point) -> str:
    """Less than a thousandth of the section is the rounding of a subtraction."""
    return (
        "-"
        if point.lost_seconds <= np.nan_to_num(point.time.value) / 1000
        else short(point.lost_seconds)
    )


def _key(scaling: Scaling, runs: _Table, sections: _Table) -> str:
    key = f"s@N, E@N: seconds and efficiency, with N for {scaling.axis}."
    if _compared(scaling):
        key += (
            f" Speed-up and Lost are at {scaling.last.size}. "
            "Lost: time over the ideal, outside nested sections."
        )
    if scaling.weak:
        key += " Speed-up allows for the larger problem."
    cells = (cell for table in (runs, sections) for each in table.columns.values() for cell in each)
    return f"{key} {explain_marks(''.join(cells))}".strip()


def _limits_title(scaling: Scaling) -> str:
    at = f", at {scaling.last.size}" if _compared(scaling) else ""
    return f"What stops the scaling{at}"


def _cards(scaling: Scaling, most: int | None, name_width: int) -> list[_Card]:
    explanations = explain_limits(scaling)[:most]
    cards = [_card(scaling, each, name_width) for each in explanations]
    if others := scaling.ranked_limits[len(cards) :]:
        by_cause = defaultdict(list)
        for limit in others:
            by_cause[limit.cause].append(limit)
        losses = {cause: scaling.lost_together(own) for cause, own in by_cause.items()}
        causes = sorted(losses, key=lambda cause: -losses[cause])
        text = f"By cause: {some_of(f'{cause} {short(losses[cause])} s' for cause in causes)}."
        loss = _loss(scaling, scaling.lost_together(others))
        cards.append(_Card(f"{len(others):,} more: {loss}", text))
    return cards or [_without_limits(scaling)]


def _card(scaling: Scaling, explanation: Explanation, name_width: int) -> _Card:
    limit = explanation.limit
    curve, last = limit.curve, limit.curve.points[scaling.last]
    title = f"Section {shorten(curve.label, name_width)}" if curve.track else "Unmarked time"
    nests = curve.self_seconds(scaling.last) < 0.99 * last.time.value
    where = " outside nested sections" if nests else ""
    times = (
        f"It takes {short(last.own.value)} s{where}, where "
        f"{short(last.own.value - limit.lost_seconds)} s would be ideal."
    )
    text = (
        f"{explanation.text} {times}" if last.own.value > limit.lost_seconds else explanation.text
    )
    return _Card(f"{title}: {_loss(scaling, limit.lost_seconds)}", text, explanation.next_step)


def _loss(scaling: Scaling, seconds: float) -> str:
    share = shares(np.array([seconds]), scaling.total.points[scaling.last].time.value)[0]
    whole = "the run" if scaling.has_wall else "the marked time"
    return f"{short(seconds)} s lost ({share}% of {whole})"


def _without_limits(scaling: Scaling) -> _Card:
    efficiency = scaling.total.points[scaling.last].efficiency
    if not _compared(scaling) or math.isnan(efficiency):
        return _Card("Unknown", "That takes two whole runs with trusted times. See the warnings.")
    if efficiency >= _GOOD_EFFICIENCY:
        return _Card("Nothing stands out", f"The program keeps an efficiency of {efficiency:.0%}.")
    return _Card(
        "No section stands out",
        f"The efficiency is {efficiency:.0%}, but clear losses explain under "
        f"{NEGLIGIBLE_SHARE:.0%} of the run. The other times are untrusted, or vary too much "
        "between passes: see the warnings, or repeat the runs on a quiet machine.",
    )
