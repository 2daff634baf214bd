"""The report as one page, which needs no other file, no script and no network."""

from __future__ import annotations

from typing import TextIO

import numpy as np

from perf_helper import __version__
from perf_helper.advice.unavailable import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.model.datafiles import DATA
from perf_helper.render.details import Details
from perf_helper.render.formatting import printable, short
from perf_helper.render.summary import Options, Summary, default_row_count, describe_run, legend

MOST_CHARTED = 20
MOST_RANK_ROWS = 5000  # in all tables of ranks or threads together
MOST_ENTRIES = 100_000  # past this, values are listed by section only


def write_page(template: str, out: TextIO, **values: object) -> None:
    """Fills a template of data/pages, escaping every value."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to import

    environment = Environment(
        loader=FileSystemLoader(DATA / "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(short=short, printable=printable)
    for text in environment.get_template(template).generate(version=__version__, **values):
        # ASCII, so that the page is the same whatever encoding a redirected stdout has.
        out.write(text.encode("ascii", "xmlcharrefreplace").decode())


def write(analysis: Analysis, out: TextIO, options: Options, *, with_sections: bool = True) -> None:
    from perf_helper.render.section_charts import SectionCharts, roofline

    summary = Summary(analysis, options)
    whole = summary.table(options.top)
    brief = whole if options.top or options.detail else summary.table(default_row_count(analysis))
    sections, advice = summary.sections_in(whole) if with_sections else [], summary.advice()
    by_time = sorted(summary.sections_in(brief), key=lambda row: -np.nan_to_num(row.self_seconds))
    hot = [each.section for each in (*advice, *by_time) if each.section is not None]
    charted = list(dict.fromkeys(hot))[:MOST_CHARTED]
    details = Details(summary, analysis, options)
    if len(details.listed) * len(analysis.keys) > MOST_ENTRIES:
        details = Details(summary, summary.analysis, options)
    charts = SectionCharts(summary)
    rank_rows = max(MOST_RANK_ROWS // max(len(sections), 1), 10)
    write_page(
        "report.html",
        out,
        run=describe_run(analysis),
        analysis=analysis,
        breakdown=summary.breakdown,
        brief=brief,
        whole=whole,
        legend=legend(whole),
        absent=brief_gaps(summary.analysis, summary.absent),
        advice=advice,
        roofline=roofline(summary.analysis, charted),
        sections=sorted(sections, key=lambda section: section.section not in charted),
        charts={number: charts.of(summary.sections[number]) for number in charted if sections},
        rank_table=lambda section: summary.rank_table(analysis, section, rank_rows),
        details=details,
    )
