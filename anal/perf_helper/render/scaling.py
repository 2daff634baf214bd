"""A scaling study, in every format."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TextIO

import numpy as np

from perf_helper.analysis.scaling import NEGLIGIBLE_SHARE, Curve, Limit, Point, Scaling
from perf_helper.analysis.series import SizedRun
from perf_helper.model.notices import some_of
from perf_helper.render.export import JSON_HEADER, as_text, records
from perf_helper.render.formatting import Row, Table, explain_marks, marked, share, short, spread
from perf_helper.render.html import write_page
from perf_helper.render.summary import Advice
from perf_helper.render.terminal import SCREEN_LINES, Terminal, column_widths, shorten
from perf_helper.render.text import advice_lines

FEWEST_LIMITS, MOST_LIMITS, DEFAULT_NOTICES = 3, 6, 4
PAGE_ROWS = 30
_NAME_ROOM, _PAGE_NAME_WIDTH = 24, 160
_LEAST_ROWS = 6
_LINES_AROUND_ROWS = 7  # a gap, the titles, the count of the others, and the legend
_GOOD_EFFICIENCY = 0.9


def write_csv(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    texts = {key: scaling.rows[key].map(as_text) for key in ("name", "note")}
    scaling.rows.assign(**texts).to_csv(out, index=False, lineterminator="\n")


def write_json(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    document = {
        **JSON_HEADER,
        "weak": scaling.weak,
        "runs": records(scaling.runs),
        "limits": records(scaling.limits),
        "notices": [asdict(notice) for notice in scaling.notices],
        "rows": records(scaling.rows),
    }
    out.write(json.dumps(document, allow_nan=False) + "\n")


def write_text(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    terminal, runs = Terminal(out), _run_table(scaling)
    opening = terminal.paragraph(f"perf-helper scaling: {_describe(scaling)}", style="bold")
    opening += ["", *terminal.table(runs)]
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
    advice = _advice(scaling, most, terminal.width - len("  * Section :"))
    return [line for each in advice for line in advice_lines(terminal, each, "  * ")]


def _section_lines(
    terminal: Terminal, scaling: Scaling, run_table: Table, most: int | None
) -> list[str]:
    ranked, runs = _ranked(scaling), _compared(scaling)
    curves = ranked[:most]
    table = _section_table(scaling, curves, runs)
    while len(runs) > 1 and sum(column_widths(table).values()) > terminal.width - _NAME_ROOM:
        runs = runs[::-2][::-1]  # every second run, and always the largest
        table = _section_table(scaling, curves, runs)
    lines = terminal.table(table)
    if len(curves) < len(ranked):
        lines.append(f"({len(ranked) - len(curves):,} more: see --detail)")
    return lines + terminal.paragraph(_legend(scaling, run_table, table))


def write_html(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    from perf_helper.render.scaling_charts import draw

    ranked, runs = _ranked(scaling), _run_table(scaling)
    whole = _section_table(scaling, ranked, _compared(scaling))
    if causes := {limit.curve: limit.cause for limit in scaling.ranked_limits}:
        whole.columns["Cause"] = [causes.get(curve, "") for curve in ranked]
    brief = replace(whole, rows=whole.rows[: None if detail else PAGE_ROWS])
    charts, colours = draw(scaling, ranked)
    write_page(
        "scaling.html",
        out,
        description=_describe(scaling),
        runs=runs,
        limits_title=_limits_title(scaling),
        advice=_advice(scaling, None if detail else MOST_LIMITS, _PAGE_NAME_WIDTH),
        charts=charts,
        colours=colours,
        brief=brief,
        whole=whole,
        legend=_legend(scaling, runs, whole),
        notices=scaling.notices,
    )


def _describe(scaling: Scaling) -> str:
    kind = "weak scaling" if scaling.weak else "strong scaling"
    cpu = scaling.base.analysis.cpu.name
    return f"{cpu}, {len(scaling.sized_runs)} runs, {kind} from {scaling.base.size}"


def _run_table(scaling: Scaling) -> Table:
    runs, points = scaling.sized_runs, scaling.total.points.values()
    columns = {
        "Ranks": [f"{run.size.ranks:,}" for run in runs],
        "Threads": [f"{run.size.threads:,}" for run in runs],
        "Seconds" if scaling.has_wall else "Marked, s": [
            f"{_seconds(point)} {spread(point.time.value, point.time.stdev)}".rstrip()
            for point in points
        ],
        "Speed-up": list(map(_speedup, points)),
        "Efficiency": list(map(_efficiency, points)),
    }
    if all(run.size.ranks == 1 for run in runs):
        del columns["Ranks"]
    return _spaced("Run", [run.source for run in runs], columns)


def _compared(scaling: Scaling) -> list[SizedRun]:
    return [each for each in scaling.sized_runs if each.is_complete and each is not scaling.base]


def _ranked(scaling: Scaling) -> list[Curve]:
    """The limits, then the other sections by length. Negligible unmarked time is left out."""
    limits = dict.fromkeys(limit.curve for limit in scaling.ranked_limits)
    lengths = {
        curve: np.nan_to_num([point.time.value for point in curve.points.values()]).max()
        for curve in scaling.parts
    }
    least = scaling.total.points[scaling.last].time.value / 1000
    others = [c for c in scaling.parts if c not in limits and (c.ids or lengths[c] > least)]
    return [*limits, *sorted(others, key=lambda curve: -lengths[curve])]


def _section_table(scaling: Scaling, curves: Sequence[Curve], runs: Sequence[SizedRun]) -> Table:
    def points(run: SizedRun) -> list[Point]:
        return [curve.points[run] for curve in curves]

    columns = {}
    for run in (scaling.base, scaling.last):
        columns[f"s@{scaling.tick(run)}"] = list(map(_seconds, points(run)))
    if runs:
        columns["Speed-up"] = list(map(_speedup, points(scaling.last)))
        for run in runs:
            columns[f"E@{scaling.tick(run)}"] = list(map(_efficiency, points(run)))
        columns["Lost, s"] = list(map(_lost, points(scaling.last)))
    return _spaced("Section", [curve.label for curve in curves], columns)


def _spaced(title: str, labels: list[str], columns: dict[str, list[str]]) -> Table:
    return Table(title, list(map(Row, labels)), {f" {key}": columns[key] for key in columns})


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
    is_rounding = point.lost_seconds <= np.nan_to_num(point.time.value) / 1000
    return "-" if is_rounding else short(point.lost_seconds)


def _legend(scaling: Scaling, runs: Table, sections: Table) -> str:
    key = f"s@N, E@N: seconds and efficiency, with N for {scaling.axis}."
    if _compared(scaling):
        key += (
            f" Speed-up and Lost are at {scaling.last.size}. "
            "Lost: time over the ideal, outside nested sections."
        )
    if scaling.weak:
        key += " Speed-up allows for the larger problem."
    return f"{key} {explain_marks(runs.marks() + sections.marks())}".strip()


def _limits_title(scaling: Scaling) -> str:
    at = f", at {scaling.last.size}" if _compared(scaling) else ""
    return f"What stops the scaling{at}"


def _advice(scaling: Scaling, most: int | None, name_width: int) -> list[Advice]:
    advice = [_limit_advice(scaling, each, name_width) for each in scaling.ranked_limits[:most]]
    if others := scaling.ranked_limits[len(advice) :]:
        by_cause = defaultdict(list)
        for limit in others:
            by_cause[limit.cause].append(limit)
        losses = {cause: scaling.lost_together(own) for cause, own in by_cause.items()}
        causes = sorted(losses, key=lambda cause: -losses[cause])
        text = f"By cause: {some_of(f'{cause} {short(losses[cause])} s' for cause in causes)}."
        loss = _loss(scaling, scaling.lost_together(others))
        advice.append(Advice(f"{len(others):,} more: {loss}", text))
    return advice or [_without_limits(scaling)]


def _limit_advice(scaling: Scaling, limit: Limit, name_width: int) -> Advice:
    curve, last = limit.curve, limit.curve.points[scaling.last]
    title = f"Section {shorten(curve.label, name_width)}" if curve.ids else "Unmarked time"
    nests = curve.self_seconds(scaling.last) < 0.99 * last.time.value
    where = " outside nested sections" if nests else ""
    times = (
        f"It takes {short(last.own.value)} s{where}, where "
        f"{short(last.own.value - limit.lost_seconds)} s would be ideal."
    )
    text = f"{limit.text} {times}" if last.own.value > limit.lost_seconds else limit.text
    return Advice(f"{title}: {_loss(scaling, limit.lost_seconds)}", text, limit.next_step)


def _loss(scaling: Scaling, seconds: float) -> str:
    percent = share(seconds, scaling.total.points[scaling.last].time.value)
    whole = "the run" if scaling.has_wall else "the marked time"
    return f"{short(seconds)} s lost ({percent}% of {whole})"


def _without_limits(scaling: Scaling) -> Advice:
    efficiency = scaling.total.points[scaling.last].efficiency
    if not _compared(scaling) or math.isnan(efficiency):
        return Advice("Unknown", "That takes two whole runs with trusted times. See the warnings.")
    if efficiency >= _GOOD_EFFICIENCY:
        return Advice("Nothing stands out", f"The program keeps an efficiency of {efficiency:.0%}.")
    return Advice(
        "No section stands out",
        f"The efficiency is {efficiency:.0%}, but clear losses explain under "
        f"{NEGLIGIBLE_SHARE:.0%} of the run. The other times are untrusted, or vary too much "
        "between passes: see the warnings, or repeat the runs on a quiet machine.",
    )
