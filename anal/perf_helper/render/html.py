"""One page that needs no other file, no script and no network."""

from __future__ import annotations

from typing import TextIO

from perf_helper.analysis import Analysis
from perf_helper.render.details import Details
from perf_helper.render.options import Options
from perf_helper.render.overview import Overview, describe_run, label
from perf_helper.render.page import write_page
from perf_helper.render.section_charts import SectionCharts, roofline

MOST_CHARTED = 20  # as many as can be hot


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    overview = Overview(analysis)
    charts = SectionCharts(overview)
    charted = list(dict.fromkeys([*overview.findings, *overview.sections]))[:MOST_CHARTED]
    write_page(
        "report.html",
        out,
        run=describe_run(analysis),
        overview=overview,
        label=label,
        notices=analysis.notices,
        roofline=roofline(overview),
        charts={number: charts.of(overview.sections[number]) for number in charted},
        details=Details(analysis, options),
        gaps=overview.gaps(analysis),
    )
