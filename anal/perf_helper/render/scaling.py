"""A scaling study, in every format."""

from __future__ import annotations

import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import TextIO

import numpy as np

from perf_helper.advice.placement import PLACEMENT_RULES, placement_findings
from perf_helper.analysis.scaling import NEGLIGIBLE_SHARE, Curve, Limit, Point, Scaling
from perf_helper.analysis.series import SizedRun
from perf_helper.render.export import JSON_HEADER, as_text, records
from perf_helper.render.formatting import Row, Table, explain_marks, figure, marked, share, short
from perf_helper.render.html import MOST_PAGE_ROWS, write_page
from perf_helper.render.summary import Advice, efficiency_table
from perf_helper.render.text import SCREEN_LINES, Terminal, advice_lines, brief_notice, fit_blocks

_WARNING_LINES, _SECTION_LINES = 10, 11  # at most, and at least
_MOST_COLUMNS = 4  # of efficiencies in a terminal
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
    terminal, run_table = Terminal(out), _run_table(scaling)
    lines = terminal.paragraph(f"perf-helper scaling: {_describe(scaling)}", style="bold")
    lines += ["", *terminal.table(run_table)]
    if efficiencies := _efficiencies(scaling, _some(scaling.sized_runs, 2 * _MOST_COLUMNS)):
        lines += ["", *terminal.table(efficiencies)]
    limits = [advice_lines(terminal, each, "  * ") for each in _advice(scaling)]
    notices = map(str if detail else brief_notice, scaling.notices)
    blocks = [terminal.paragraph(text, "  ! ") for text in notices]
    # With --detail, there is no limit on lines.
    extra = sys.maxsize if detail else 0
    warnings = fit_blocks(terminal, "Warnings", blocks, _WARNING_LINES + extra)
    room = SCREEN_LINES + extra - len(warnings)
    limit_room = room - len(lines) - _SECTION_LINES
    lines += fit_blocks(terminal, _limits_title(scaling), limits, limit_room)
    ranked, runs = _ranked(scaling), _some(_compared(scaling), _MOST_COLUMNS)
    for count in range(min(len(ranked), room), 0, -1):
        table = _section_table(scaling, ranked[:count], runs)
        more = [f"({len(ranked) - count:,} more: see --detail)"] if count < len(ranked) else []
        legend = terminal.paragraph(_legend(scaling, run_table, table))
        rest = ["", *terminal.table(table), *more, *legend]
        if len(lines) + len(rest) <= room:
            break
    terminal.write([*lines, *rest, *warnings])


def _some(runs: list[SizedRun], most: int) -> list[SizedRun]:
    """Evenly chosen, and always with the largest."""
    return runs[:: -math.ceil(len(runs) / most) or 1][::-1]


def _efficiencies(scaling: Scaling, runs: list[SizedRun]) -> Table | None:
    return efficiency_table({f"@{scaling.tick(run)}": run.analysis for run in runs})


def write_html(scaling: Scaling, out: TextIO, detail: bool = False) -> None:
    from perf_helper.render.plots import scaling_plots  # matplotlib is slow to import

    ranked, runs = _ranked(scaling)[:MOST_PAGE_ROWS], _run_table(scaling)
    whole = _section_table(scaling, ranked, _compared(scaling))
    if causes := {limit.curve: limit.cause for limit in scaling.ranked_limits}:
        whole.columns["Cause"] = [causes.get(curve, "") for curve in ranked]
    charts, colours = scaling_plots(scaling, ranked)
    write_page(
        "scaling.html",
        out,
        description=_describe(scaling),
        runs=runs,
        limits_title=_limits_title(scaling),
        advice=_advice(scaling),
        efficiencies=_efficiencies(scaling, scaling.sized_runs),
        charts=charts,
        colours=colours,
        sections=whole,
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
        "Seconds" if scaling.has_wall else "Marked, s": [figure(each.time) for each in points],
        "Speed-up": list(map(_speedup, points)),
        "Efficiency": list(map(_efficiency, points)),
    }
    if all(run.size.ranks == 1 for run in runs):
        del columns["Ranks"]
    return Table("Run", [Row(run.source) for run in runs], columns)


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
    points = {run: [curve.points[run] for curve in curves] for run in scaling.sized_runs}
    columns = {}
    for run in (scaling.base, scaling.last):
        columns[f"s@{scaling.tick(run)}"] = list(map(_seconds, points[run]))
    if runs:
        columns["Speed-up"] = list(map(_speedup, points[scaling.last]))
        for run in runs:
            columns[f"E@{scaling.tick(run)}"] = list(map(_efficiency, points[run]))
        columns["Lost, s"] = list(map(_lost, points[scaling.last]))
    return Table("Section", [Row(curve.label) for curve in curves], columns)


def _seconds(point: Point) -> str:
    return marked(short(point.time.value), point.time.status)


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


def _advice(scaling: Scaling) -> list[Advice]:
    """The largest run's placement, and then one for each cause, by the time that it loses."""
    advice = [
        Advice(PLACEMENT_RULES[rule]["title"], text, step)
        for rule, text, step, _ in placement_findings(scaling.last.analysis)
    ]
    by_cause = defaultdict(list)
    for limit in scaling.ranked_limits:
        by_cause[limit.cause].append(limit)
    losses = {cause: scaling.lost_together(limits) for cause, limits in by_cause.items()}
    for cause in sorted(losses, key=lambda cause: -losses[cause]):
        first, *others = by_cause[cause]
        heading = f"Section {first.curve.label}" if first.curve.ids else "Unmarked time"
        text = _explanation(scaling, first)
        if others:
            heading, text = f"{first.title}, in {len(others) + 1:,} sections", f"{heading}: {text}"
        heading += f": {_loss(scaling, losses[cause])}"
        advice.append(Advice(heading, text, first.next_step, [each.curve.label for each in others]))
    return advice or [_without_limits(scaling)]


def _explanation(scaling: Scaling, limit: Limit) -> str:
    last = limit.curve.points[scaling.last]
    if not last.own.value > limit.lost_seconds:
        return limit.text
    where = " outside nested sections" if last.own.value < 0.99 * last.time.value else ""
    ideal = short(last.own.value - limit.lost_seconds)
    return (
        f"{limit.text} It takes {short(last.own.value)} s{where}, where {ideal} s would be ideal."
    )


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
