"""The report as one page, which needs no other file, no script and no network.

Its bar charts and maps are data that data/pages/charts.html draws. A page has dozens of them, and
matplotlib would take longer to draw them than the logs take to read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from perf_helper import __version__
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import COLOURS, Breakdown
from perf_helper.analysis.compare import is_trusted
from perf_helper.analysis.job import parse_cpus
from perf_helper.model.cpus import event_table
from perf_helper.model.datafiles import DATA
from perf_helper.model.notices import printable, some_of
from perf_helper.model.values import ESTIMATE, OK, STATUSES, SUSPECT
from perf_helper.render.details import Details
from perf_helper.render.formatting import fit_list, marked, short
from perf_helper.render.summary import Options, Summary, describe_run, efficiency_table
from perf_helper.samples.hot import listing

# These keep a page under 5 MB. CSV and JSON have no limits.
MOST_CHARTED, MOST_PAGE_ROWS = 20, 400
_MOST_RANK_ROWS = 600  # in all tables of ranks or threads together
_MOST_ENTRIES = 6000  # in all lists of values together
_MOST_GROUPS = 200  # past this many ranks or threads, values are listed by section only

MOST_COLUMNS = 128
_MOST_THREADS = 2000  # a larger job is drawn by rank
_MOST_HOSTS = 3  # whose placement is drawn
_OUTLIER = 1.15  # times the median
_BLUE, _PALE, _ROSE = COLOURS[3], COLOURS[5], COLOURS[1]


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
    brief = whole if options.top or options.detail else summary.table(summary.row_count)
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
        time_parts=summary.time_parts(),
        hot_lines=partial(listing, run),
        account=summary.job_sentences(),
        efficiencies=efficiency_table({"": run}),
        breakdown=summary.breakdown,
        brief=brief,
        whole=whole.rows != brief.rows and whole,
        legend=summary.legend(whole),
        advice=advice,
        remarks=summary.remarks(options.in_full),
        job_charts=_job_charts(run),
        placements=list(_placements(run)),
        roofline=_roofline(run, charted),
        sections=sections,
        unlisted=len(summary.chosen or summary.sections) - len(sections),
        charted=charted,
        charts=sections and SectionCharts(run, summary.breakdown),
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


class Columns(NamedTuple):
    """A column chart. Each layer has a colour and heights, and is drawn over those before it."""

    title: str
    caption: str
    layers: list[tuple[str, list[float]]]
    top: str  # the label of the greatest height
    first: str  # the labels of the first and last column
    last: str
    line: float = 0  # the height of a dashed line


class Placement(NamedTuple):
    """One host's threads, each with its label, its colour and its ranges of CPUs."""

    host: str
    cpus: int
    threads: list[tuple[str, str, list[tuple[int, int]]]]


def _job_charts(analysis: Analysis) -> list[Columns]:
    """How the time outside MPI is spread over ranks and hosts."""
    ranks = analysis.ranks
    by_host = ranks.groupby("host", observed=True)["busy_seconds"].mean()
    charts = [
        _spread("Work by rank", ranks["busy_seconds"], "s", analysis.place),
        _spread("Work by host", by_host, "s", lambda host: f"host {host}"),
    ]
    return list(filter(None, charts))


def _spread(
    title: str, values: pd.Series[float], unit: str, name: Callable[[Any], str], note: str = ""
) -> Columns | None:
    """With many values, each column is the maximum of several, so an outlier stays visible."""
    values = values.dropna()
    if len(values) < 2 or not values.mean() > 0:
        return None
    ratio = values.max() / values.mean()
    caption = f"Greatest: {name(values.idxmax())}, {ratio:.2f} times the mean (dashed)."
    is_outlier = values > _OUTLIER * values.median()
    if is_outlier.sum() > 1:
        others = values[is_outlier].sort_values(ascending=False, kind="stable").index[1:]
        caption += f" Also well above the median: {some_of(map(name, others))}."
    step = math.ceil(len(values) / MOST_COLUMNS)
    columns = values.groupby(np.arange(len(values)) // step)
    greatest = columns.max()
    layers = [(_ROSE, greatest), (_BLUE, greatest.mask(greatest > _OUTLIER * values.median(), 0))]
    if step > 1:
        layers.append((_PALE, columns.min()))
        caption += f" A column shows the greatest of {step} neighbours, and in pale the least."
    return Columns(
        title,
        f"{caption} {note}".strip(),
        [(colour, heights.tolist()) for colour, heights in layers],
        f"{short(values.max())} {unit}",
        name(values.index[0]),
        name(values.index[-1]),
        values.mean(),
    )


def _placements(analysis: Analysis) -> Iterator[Placement]:
    """The hosts on which threads share cores come first."""
    table, shared = analysis.placement, analysis.shared_cores
    hosts = list(dict.fromkeys([*shared["host"], *table["host"].unique()]))
    for host in hosts[:_MOST_HOSTS]:
        own = table[table["host"] == host].head(_MOST_THREADS // _MOST_HOSTS)
        crowded = set().union(*map(parse_cpus, shared.loc[shared["host"] == host, "cpus"]))
        threads, shades = [], own["rank"].factorize()[0] % 2
        for shade, rank, thread, text in zip(shades, own["rank"], own["thread"], own["cpus"]):
            cpus = parse_cpus(text)
            firsts, lasts = ([n for n in sorted(cpus) if n + side not in cpus] for side in (-1, 1))
            colour = _ROSE if cpus <= crowded else (_BLUE, _PALE)[shade]
            label = f"{analysis.place(rank, thread)}: CPUs {text}"
            threads.append((label, colour, list(zip(firsts, lasts))))
        highest = max((last for _, _, ranges in threads for _, last in ranges), default=0)
        yield Placement(host, highest + 1, threads)


class SectionCharts:
    def __init__(self, analysis: Analysis, breakdown: Breakdown | None) -> None:
        self.analysis, self.breakdown = analysis, breakdown
        is_small = analysis.has_thread_rows and analysis.size.threads <= _MOST_THREADS
        self._threads = analysis.regroup("thread") if is_small else None
        if self._threads:
            times = self._threads.wide(["seconds", "wait_seconds", "mpi_seconds"])[0]
            waits = times[["wait_seconds", "mpi_seconds"]].sum(axis=1)
            self._busy = (times["seconds"] - waits).clip(lower=0)
            self._shares = breakdown.shares(self._threads) if breakdown else None

    def balance(self, section: Any) -> Columns | None:
        analysis, number = self.analysis, section.section
        is_suspect = analysis.metric("seconds").statuses[analysis.groups_of(number)[0]] == SUSPECT
        note = "Not to be trusted, like the section's time." if is_suspect else ""
        if analysis.section_facts.at[number, "kind"] == "mpi":
            seconds = analysis.rank_times["seconds"].loc[number]
            return _spread("Time by rank", seconds, "s", analysis.place, note)
        if not self._threads:
            seconds = analysis.rank_times["busy_seconds"].loc[number]
            return _spread("Work by rank", seconds, "s", analysis.place, note)
        values, unit = self._busy.loc[number], "s"
        if section.team:  # Team calls make all times equal, so a count says more.
            counts, groups = self._threads.event_counts, self._threads.groups_of(number)
            wanted = event_table(analysis.cpu).cycles, "task-clock"
            events = [each for each in wanted if each in counts]
            events = [each for each in events if (counts[each].statuses[groups] == OK).all()]
            if not events:
                return None
            values, unit = pd.Series(counts[events[0]].values[groups], values.index), events[0]
            note += " Threads that spin while they wait add to this count."
        return _spread("Work by thread", values, unit, self._name, note)

    def cycles(self, section: Any) -> Columns | None:
        if not (self._threads and self.breakdown and self._shares):
            return None
        shares, statuses = (table.loc[section.section] for table in self._shares)
        total, missing = len(shares), shares.isna().all(axis=1).sum()
        if missing == total or total < 2:
            return None
        notes = [f"Not measured for {missing:,} threads, left blank."] if missing else []
        for status in (ESTIMATE, SUSPECT):
            if count := (statuses == status).sum():
                notes.append(f"{STATUSES[status].capitalize()} for {count:,} threads.")
        if total > MOST_COLUMNS:
            shares = shares.iloc[np.linspace(0, total - 1, MOST_COLUMNS).round().astype(int)]
            notes.append(f"{MOST_COLUMNS} evenly chosen of {total:,} threads.")
        tops = shares.clip(lower=0).fillna(0).cumsum(axis=1).T.to_numpy().tolist()
        layers = [(part.colour, heights) for part, heights in zip(self.breakdown.parts, tops)]
        title = f"{self.breakdown.title}, by thread"
        first, last = map(self._name, shares.index[[0, -1]])
        return Columns(title, " ".join(notes), layers[::-1], "100%", first, last)

    def mix(self, section: Any) -> list[tuple[str, float, str]]:
        """The name, percentage and text of each kind of instruction."""
        analysis = self.analysis
        group = analysis.groups_of(section.section)[0]
        top_level = [each for each in analysis.catalog.metrics.values() if not each.parent]
        choices: list[Sequence[Any]] = [
            [analysis.metric(each.name).at(group) for each in top_level if each.group == name]
            for name in ("mix_tree", "mix")
        ]
        most_known = max(
            choices, key=lambda own: np.mean([v.status != "missing" for v in own] or 0)
        )
        return [
            (_mix_name(each.metric), each.value, marked(short(each.value), each.status))
            for each in most_known
            if each.status != "missing"
        ]

    def _name(self, place: tuple[int, int]) -> str:
        return self.analysis.place(*place)


def _mix_name(metric: str) -> str:
    return metric.removeprefix("mix_").removesuffix("_percentage").replace("_", " ")
