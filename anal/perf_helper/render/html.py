"""The report as one page, which needs no other file, no script and no network."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, TextIO

import numpy as np

from perf_helper import __version__
from perf_helper.analysis import Analysis
from perf_helper.analysis.compare import is_trusted
from perf_helper.model.datafiles import DATA
from perf_helper.render import account, charts
from perf_helper.render.details import Details
from perf_helper.render.formatting import fit_list, printable, short
from perf_helper.render.summary import Options, Summary, default_row_count, describe_run
from perf_helper.samples.hot import listing

# These keep a page under 5 MB. CSV and JSON have no limits.
MOST_CHARTED, MOST_PAGE_ROWS = 20, 400
_MOST_RANK_ROWS = 600  # in all tables of ranks or threads together
_MOST_ENTRIES = 6000  # in all lists of values together
_MOST_GROUPS = 200  # past this many ranks or threads, values are listed by section only


@cache
def _templates() -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to import

    environment = Environment(
        loader=FileSystemLoader(DATA / "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(short=short, printable=printable, fit_list=fit_list)
    return environment


def write_page(template: str, out: TextIO, **values: object) -> None:
    """Fills a template of data/pages, escaping every value."""
    for text in _templates().get_template(template).generate(version=__version__, **values):
        # ASCII, so that the page is the same whatever encoding a redirected stdout has.
        out.write(text.encode("ascii", "xmlcharrefreplace").decode())


def write(analysis: Analysis, out: TextIO, options: Options, *, with_sections: bool = True) -> None:
    summary = Summary(analysis, options)
    run, advice = summary.analysis, summary.advice()
    whole = summary.table(min(options.top or MOST_PAGE_ROWS, MOST_PAGE_ROWS))
    brief = whole if options.top or options.detail else summary.table(default_row_count(run))
    for table in (brief, whole):  # to make room for the bars; the lists of values have them
        table.columns.pop("Shortest", None)
        table.columns.pop("Longest", None)
    by_time = sorted(summary.sections_in(whole), key=lambda row: -np.nan_to_num(row.self_seconds))
    shown = {row.section for row in brief.rows}
    hot = [each.section for each in (*advice, *by_time) if each.section in shown]
    charted = list(dict.fromkeys(hot))[:MOST_CHARTED]

    details = Details(summary, analysis if len(analysis.places) <= _MOST_GROUPS else run, options)
    entries = len(details.listed) * len(details.analysis.places) / len(summary.sections)
    sections = sorted(by_time, key=lambda row: row.section not in charted)
    sections = sections[: int(_MOST_ENTRIES / max(entries, 1)) + 1] if with_sections else []
    rank_rows = max(_MOST_RANK_ROWS // max(len(sections), 1), 1)
    write_page(
        "report.html",
        out,
        run=describe_run(run),
        analysis=analysis,
        time_parts=account.time_parts(run),
        part_label=account.part_label,
        hot_lines=partial(listing, run),
        account=account.sentences(run),
        efficiencies=account.efficiency_table({"": run}),
        breakdown=summary.breakdown,
        brief=brief,
        whole=whole.rows != brief.rows and whole,
        legend=summary.legend(whole),
        advice=advice,
        remarks=summary.remarks(options.in_full),
        job_charts=charts.job_charts(run),
        placements=list(charts.placements(run)),
        roofline=_roofline(run, charted),
        sections=sections,
        unlisted=len(summary.chosen or summary.sections) - len(sections),
        charted=charted,
        charts=sections and charts.SectionCharts(run, summary.breakdown),
        rank_table=lambda section: summary.rank_table(analysis, section, rank_rows),
        details=details,
    )


def _roofline(analysis: Analysis, sections: list[Any]) -> object:
    """A plot and a table of those sections that have trusted figures, or None."""
    axes = ("arithmetic_intensity", "gflops")
    points = {}
    for section in sections if analysis.catalog.metrics.keys() >= set(axes) else []:
        x, y = (analysis.metric(name).at(analysis.groups_of(section)[0]) for name in axes)
        if all(is_trusted(each) and each.value > 0 for each in (x, y)):
            points[section] = x, y
    if not points:
        return None
    from perf_helper.render.plots import roofline  # matplotlib is slow to import

    return roofline(analysis, points)
