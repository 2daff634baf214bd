"""One page that needs no other file, no script and no network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TextIO

import numpy as np

from perf_helper.advice.unavailable import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.model.arrays import Ints
from perf_helper.render.details import Details
from perf_helper.render.options import Options
from perf_helper.render.outline import Row, rows_at_a_glance
from perf_helper.render.overview import NO_BREAKDOWN, Overview, Table, describe_run
from perf_helper.render.page import write_page
from perf_helper.render.section_charts import SectionCharts, roofline
from perf_helper.render.summary import Bar, bars, cells, choose_columns

MOST_CHARTED = 20  # as many as can be hot
MOST_MEMBERS = 5000  # ranks or threads in all tables together
MOST_ENTRIES = 100_000  # past this, all values are given by section only


@dataclass(frozen=True)
class _Summary:
    titles: dict[str, str]
    table: Table
    bars: list[Bar]  # empty if no row has one


def write(analysis: Analysis, out: TextIO, options: Options, *, with_sections: bool = True) -> None:
    overview = Overview(analysis, options)
    whole = overview.table(options.top)
    brief = whole if options.top or options.detail else overview.table(rows_at_a_glance(analysis))
    sections, advice = overview.detailed(whole) if with_sections else [], overview.advice()
    by_time = sorted(
        overview.detailed(brief), key=lambda section: -np.nan_to_num(section.self_seconds)
    )
    hot = [*(each.finding.section for each in advice), *(each.section for each in by_time)]
    charted = list(dict.fromkeys(hot))[:MOST_CHARTED]
    details = Details(analysis, options)
    if len(details) > MOST_ENTRIES:
        details = Details(overview.analysis, options)
    summary = _summary(overview, overview.level, overview.titles, brief)
    charts = SectionCharts(overview)
    most_members = max(MOST_MEMBERS // max(len(sections), 1), 10)
    write_page(
        "report.html",
        out,
        run=describe_run(analysis),
        analysis=analysis,
        breakdown=overview.breakdown,
        summary=summary,
        whole=len(whole.rows) > len(brief.rows)
        and _summary(overview, overview.level, overview.titles, whole),
        key=overview.key(whole, list(overview.titles), "".join(bar.mark for bar in summary.bars)),
        absent=brief_gaps(overview.analysis, overview.absent),
        advice=advice,
        roofline=roofline(overview, charted),
        sections=sorted(sections, key=lambda section: section.section not in charted),
        charts={number: charts.of(overview.sections[number]) for number in charted if sections},
        members=lambda section: _members(overview, analysis, section, most_members),
        details=details,
        gaps=[*([] if overview.breakdown else [NO_BREAKDOWN]), *details.gaps(overview.absent)],
    )


def _summary(overview: Overview, level: Analysis, titles: dict[str, str], table: Table) -> _Summary:
    breakdown = overview.breakdown
    return _Summary(titles, table, bars(level, breakdown, table.groups) if breakdown else [])


def _members(overview: Overview, analysis: Analysis, section: int, most: int) -> _Summary:
    """A section's ranks or threads; of very many, the slowest."""
    every = analysis.groups_of(section)
    slowest = np.argsort(-analysis.column("seconds").values[every], kind="stable")
    groups: Ints = every[np.sort(slowest[:most])]
    places = analysis.places.to_numpy()[groups, 1:].tolist()
    rows = [Row(group, section, analysis.place(*place)) for group, place in zip(groups, places)]
    titles, left_out = choose_columns(analysis)[0], len(every) - len(groups)
    rest = [f"({left_out:,} faster ones: see --format csv)"] if left_out else []
    columns = {name: [*cells(analysis, name, groups), *[""] * len(rest)] for name in titles}
    return _summary(overview, analysis, titles, Table(rows, groups, rest, columns))
