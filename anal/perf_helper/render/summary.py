"""What the terminal report and the page both open with: the job's time, sections and findings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.advice.findings import Finding, by_rule, find_findings, is_about_job
from perf_helper.advice.next_steps import absent_metrics
from perf_helper.analysis import OVERHEAD_LIMIT, Analysis
from perf_helper.analysis.breakdowns import Part, choose_breakdown
from perf_helper.analysis.compare import find_sections
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Ints
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import some_of
from perf_helper.model.profile import OWN_TOOL
from perf_helper.model.values import STATUSES
from perf_helper.render import formatting
from perf_helper.render.formatting import MARKS, Bar, Row, Table, byte_size, share, short

MOST_ROWS, _LEAST_ROWS = 20, 5
_HOT_SHARE, _COLD_SHARE = 0.05, 0.01  # of the run's time
_NOTABLE_SUM = 1.02  # of the wall time
_CLOCK_TICK = 1e-9  # seconds; less is the rounding of a subtraction
_SORT_WORDS = {"time": "seconds", "self": "self_seconds", "overhead": "overhead_percentage"}
_COLUMNS = data_table("columns.ini")
TITLES = {metric: keys["title"] for metric, keys in _COLUMNS.items()}

_JOB_WORDS = data_table("account.ini")
_GOOD_FACTOR = 0.95


@dataclass(frozen=True)
class Options:
    """What the user asked a report to show."""

    debug: bool = False  # every raw count
    detail: bool = False  # every section and value
    metrics: str = ""  # the metrics and groups to list; empty for all but PAPI's presets
    sections: tuple[str, ...] = ()  # patterns
    top: int | None = None
    sort: str | None = None

    @property
    def in_full(self) -> bool:
        """Whether the terminal report may be longer than one screen."""
        return bool(self.detail or self.debug or self.metrics or self.sections)


class Advice(NamedTuple):
    """One rule's findings in all sections, or one cause of bad scaling."""

    heading: str
    text: str
    next_step: str = ""
    others: Sequence[str] = ()  # the other sections that have it
    section: int | None = None  # the one that `text` is about


class Summary:
    def __init__(self, analysis: Analysis, options: Options) -> None:
        self.analysis = analysis = analysis.by_section
        self.breakdown = choose_breakdown(analysis)
        self.row_count = default_row_count(analysis)
        self.chosen = find_sections(analysis, options.sections)
        self.sort = _sort_metric(analysis, options.sort) if options.sort else None
        sorted_by = [self.sort] if self.sort and self.sort != "name" else []
        self.metrics, self.absent = _choose_metrics(analysis, sorted_by)
        self.sections: dict[Any, Any] = {row.section: row for row in analysis.sections.itertuples()}

    def time_parts(self) -> list[tuple[Part, str, float]]:
        """The parts of all threads' time, with labels and percentages. Empty if not logged."""
        job, parts = self.analysis.job, []
        for key, text in _JOB_WORDS["parts"].items():
            symbol, colour, name = text.split(maxsplit=2)
            label = f"{name} {share(job[key], 100)}{'' if math.isnan(job[key]) else '%'}"
            parts.append((Part(symbol, name, f"#{colour}"), label, job[key]))
        return [] if math.isnan(job["compute"]) else parts

    def job_sentences(self) -> list[str]:
        """The parallel efficiency, and then the resources that the job used."""
        analysis, job = self.analysis, self.analysis.job
        if analysis.profile.tool != OWN_TOOL:
            return []
        resources = {
            "peak memory {}": byte_size(job["peak_rss_bytes"]),
            "system time {} s": short(job["system_seconds"]),
            "read {}": byte_size(job["read_bytes"]),
            "written {}": byte_size(job["written_bytes"]),
        }
        if set(resources.values()) == {"n/a"}:
            return [f"{_efficiency(analysis)} Memory and I/O: n/a."]
        used = ", ".join(text.format(figure) for text, figure in resources.items())
        return [_efficiency(analysis), f"P{used[1:]}."]

    def table(self, limit: int | None) -> Table:
        """At most `limit` paths or sections, and then rows for the time that they leave out."""
        analysis, tree = self.analysis, self.analysis.tree
        if self.chosen:
            tree = tree[[not set(self.chosen).isdisjoint(path) for path in tree["path"]]]
        if self.sort:
            level, keys = analysis, _sorted_sections(analysis, tree, self.sort)[:limit]
            rows = [Row(analysis.label(section), 0, section) for section in keys]
            hidden = tree[~tree["section"].isin(keys)]
        else:
            shown = _hottest(analysis, tree, limit)
            level, keys = analysis.regroup("path"), list(shown.index)
            rows, hidden = tree_rows(analysis, shown), tree.drop(keys)
        groups = pd.Index(level.places[level.by]).get_indexer(pd.Index(keys))
        table = self._table("Section", rows, level, groups, self.metrics)

        if len(hidden):
            own = dict(hidden["self_seconds"].dropna())
            seconds = analysis.regroup("path").slowest_sum(own) if own else math.nan
            count = hidden["section"].nunique()
            self._add_row(table, f"({count:,} more section{'s' * (count > 1)})", seconds)
        has_serial_row = (analysis.section_facts["kind"] == "serial").any()
        if analysis.unmarked_seconds >= _CLOCK_TICK and not (self.chosen or has_serial_row):
            self._add_row(table, "(unmarked)", analysis.unmarked_seconds)
        return table

    def rank_table(self, analysis: Analysis, section: int, limit: int | None = None) -> Table:
        """A row for each rank or thread of a section, or for the `limit` slowest."""
        every = analysis.groups_of(section)
        slowest = np.argsort(-analysis.metric("seconds").values[every], kind="stable")
        groups = every[np.sort(slowest[:limit])]
        places = analysis.places.iloc[groups, 1:].to_numpy().tolist()
        rows = [Row(analysis.place(*place)) for place in places]
        table = self._table("", rows, analysis, groups, _choose_metrics(analysis)[0])
        if left_out := len(every) - len(groups):
            self._add_row(table, f"({left_out:,} faster ones: see --format csv)")
        return table

    def _table(
        self, title: str, rows: list[Row], analysis: Analysis, groups: Ints, metrics: list[str]
    ) -> Table:
        table = Table(title, rows, {})
        if "seconds" in metrics:
            seconds = analysis.metric("seconds").values[groups].tolist()
            cells = [share(each, analysis.total_seconds) for each in seconds]
            table.columns["Wall%" if analysis.has_wall_time else "Time%"] = cells
        for metric in metrics:
            table.columns[TITLES.get(metric, metric)] = _cells(analysis, metric, groups)
        _adapt_to_mpi(table, analysis, groups)
        if self.breakdown:
            percents, statuses = (
                each.to_numpy()[groups] for each in self.breakdown.shares(analysis)
            )
            table.bars = [
                Bar([] if np.isnan(parts).any() else parts, MARKS.get(STATUSES[status], ""))
                for parts, status in zip(percents.tolist(), statuses)
            ]
        return table

    def _add_row(self, table: Table, label: str, seconds: float | None = None) -> None:
        cells, total = {}, self.analysis.total_seconds
        if seconds is not None:
            cells = dict.fromkeys(["Wall%", "Time%"], share(seconds, total))
            cells.update(Seconds=short(seconds), Self=_self_time(seconds, total))
        table.rows.append(Row(label))
        for title, column in table.columns.items():
            column.append(cells.get(title, ""))

    def sections_in(self, table: Table) -> list[Any]:
        """The rows of `Analysis.sections` whose values are listed after `table`."""
        shown = dict.fromkeys(row.section for row in table.rows if row.section is not None)
        return [self.sections[n] for n in shown if n in self.chosen or not self.chosen]

    def legend(self, table: Table) -> str:
        """Explains the titles and marks that the table uses."""
        shown = [keys for keys in _COLUMNS.values() if keys["title"] in table.columns]
        sentences = [f"{keys['title']}: {keys['meaning']}." for keys in shown if "meaning" in keys]
        if any(cell.startswith("~") for cell in table.columns.get("Wait%", ())):
            sentences.append("Wait% of an MPI call: waiting for other ranks, not transfer.")
        if "Wall%" in table.columns and not (self.sort or self.chosen):
            # A row whose caller is left out is at the top level too, so use the whole tree.
            top = self.analysis.tree.loc[self.analysis.tree["depth"] == 0, "seconds"].sum()
            if top > _NOTABLE_SUM * self.analysis.total_seconds:
                slowest = "rank" if self.analysis.has_ranks else "thread"
                sentences.append(
                    f"Each row shows its slowest {slowest}, so they add up to over 100%."
                )
        return " ".join([*sentences, formatting.explain_marks(table.marks())]).strip()

    @cached_property
    def findings(self) -> list[Finding]:
        return find_findings(self.analysis, sections=self.chosen or None)

    def advice(self) -> list[Advice]:
        """Placement first, and then in order of the time that each could win."""
        real = [finding for finding in self.findings if finding.rule != "none"]
        return [self._advice(gain, own) for gain, own in by_rule(self.analysis, real)]

    def remarks(self, in_full: bool) -> list[tuple[str, str]]:
        """Why hot sections have no finding. In brief, only if none has any, and for the hottest."""
        empty = [finding for finding in self.findings if finding.rule == "none"]
        if not in_full:
            kinds = self.analysis.section_facts["kind"]
            empty.sort(key=lambda each: kinds[each.section] == "mpi")  # the user's code first
            empty = empty[:1] if len(empty) == len(self.findings) else []
        label = self.analysis.label
        return [(f"Section {label(each.section)}: {each.text}", each.next_step) for each in empty]

    def _advice(self, gain: float, findings: list[Finding]) -> Advice:
        analysis = self.analysis
        first, *others = findings
        heading, text = f"Section {analysis.label(first.section)}", first.text
        if is_about_job(first):
            heading = first.title
        elif others:
            heading, text = f"{first.title}, in {len(findings):,} sections", f"{heading}: {text}"
        if gain:
            percent = share(gain, analysis.total_seconds)
            heading += f": could win up to {short(gain)} s ({percent}%)"
        also = [analysis.label(finding.section) for finding in others]
        return Advice(heading, text, first.next_step, also, first.section)


def describe_run(analysis: Analysis) -> str:
    size, profile, processes = analysis.size, analysis.profile, analysis.profile.processes
    sizes = [
        *([(size.logged_ranks, "rank", "ranks")] if analysis.has_ranks else []),
        *([(size.threads, "thread", "threads")] if size.has_thread_counts else []),
        (processes.loc[~processes["later_group"], "pass"].nunique(), "pass", "passes"),
    ]
    words = [f"{count:,} {one if count == 1 else many}" for count, one, many in sizes]
    if processes["repeats"].max() > 1:
        words.append(f"mean of {processes['repeats'].max()} repeats")
    if not math.isnan(analysis.wall_seconds):
        words.append(f"{short(analysis.wall_seconds)} s")
    if profile.tool != OWN_TOOL:
        words.append(f"measured by {profile.tool}")
    return ", ".join([analysis.cpu.name, *words])


def default_row_count(analysis: Analysis) -> int:
    """All rows of a small tree. Of a large one, as many as take a real share of the time."""
    seconds = analysis.tree["seconds"]
    warm = int((seconds >= _COLD_SHARE * analysis.total_seconds).sum())
    return MOST_ROWS if len(seconds) <= MOST_ROWS else min(max(warm, _LEAST_ROWS), MOST_ROWS)


def tree_rows(analysis: Analysis, shown: pd.DataFrame) -> list[Row]:
    """Rows for a part of `Analysis.tree`. A row names its caller if that is not shown."""
    known = set(analysis.tree["path"])
    rows: dict[tuple[int, ...], Row] = {}
    for path in shown["path"]:
        callers = [path[:end] for end in range(1, len(path)) if path[:end] in known]
        label = analysis.label(path[-1])
        if callers and callers[-1] not in rows:
            label += f", in {analysis.label(path[-2])}"
        rows[path] = Row(label, sum(caller in rows for caller in callers), path[-1])
    return list(rows.values())


def _hottest(analysis: Analysis, tree: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """Chooses the paths with much self time, and then the longest. Keeps the tree's order."""
    own = tree["self_seconds"].where(tree["self_seconds"] >= _HOT_SHARE * analysis.total_seconds)
    order = np.lexsort((tree["depth"], -tree["seconds"].fillna(0), -own.fillna(0)))
    return tree.iloc[np.sort(order[:limit])]


def _sort_metric(analysis: Analysis, word: str) -> str:
    """The metric that --sort names, or `name`."""
    if word == "name":
        return word
    metrics = analysis.catalog.select([_SORT_WORDS.get(word, word)])
    named = [metric for metric in metrics if metric.name.lower() == word.lower()] or metrics
    if len(named) > 1:
        names = some_of(metric.name for metric in metrics)
        raise PerfHelperError(f"--sort takes one metric, and {word} is a group: {names}.")
    return named[0].name


def _sorted_sections(analysis: Analysis, tree: pd.DataFrame, metric: str) -> list[int]:
    sections = tree["section"].unique().tolist()
    if metric == "name":
        return sorted(sections, key=lambda section: (analysis.name_of(section), section))
    values = np.nan_to_num(analysis.metric(metric).values, nan=-np.inf)
    by_section = dict(zip(analysis.places["section"], values))
    return sorted(sections, key=lambda section: -by_section[section])


def _choose_metrics(analysis: Analysis, extra: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The metrics that deserve a column, and those that would but have no value in any row."""
    whole = analysis.by_section
    names = list(dict.fromkeys([*TITLES, *extra]))
    absent = absent_metrics(analysis, names)
    single_calls = whole.sections["calls"].max() == 1
    is_needless = {
        "shortest_call_seconds": single_calls,
        "longest_call_seconds": single_calls,
        "rank_imbalance": "rank" in analysis.places or whole.sections["ranks"].max() == 1,
        "thread_imbalance": analysis.by == "thread" or not whole.section_facts["threaded"].any(),
        "cpu_utilization": "seconds" not in absent,  # it stands in where perf gives no time
        "l2_refill_gbs": "mem_gbs" not in absent,  # it stands in for memory traffic
    }
    names = [name for name in names if name in extra or not is_needless.get(name)]
    missed = [name for name in names if name in absent and "optional" not in _COLUMNS.get(name, {})]
    return [name for name in names if name not in absent], missed


def _cells(analysis: Analysis, metric: str, groups: Ints) -> list[str]:
    column = analysis.metric(metric)
    values = column.values[groups].tolist()
    if metric in ("wait_seconds", "mpi_seconds"):
        texts = list(map(share, values, analysis.metric("seconds").values[groups].tolist()))
    elif metric == "mpi_bytes":
        texts = [byte_size(value).replace(" ", "") if value > 0 else "" for value in values]
    elif metric == "overhead_percentage":
        texts = [share(value, 100) + "!" * (value > 100 * OVERHEAD_LIMIT) for value in values]
    elif metric == "calls":
        texts = [f"{value:.0f}" if value < 1e5 else short(value) for value in values]
    elif metric == "self_seconds":
        texts = [_self_time(value, analysis.total_seconds) for value in values]
    else:
        texts = list(map(short, values))
    marks = [formatting.mark_of(note) for note in column.notes]
    codes = column.note_codes[groups].tolist()
    return [text and marks[code] + text for code, text in zip(codes, texts)]


def _adapt_to_mpi(table: Table, analysis: Analysis, groups: Ints) -> None:
    """An MPI call's Wait% is for other ranks. It has no counts or threads, so those are blank."""
    facts = analysis.section_facts.loc[analysis.places["section"].iloc[groups]]
    is_call = (facts["kind"] == "mpi").to_numpy()
    if not is_call.any():
        return
    # The estimate is for all ranks together, and says nothing about a single call.
    has_estimate = (analysis.metric("calls").values[groups] > 1) & ("rank" not in analysis.places)
    late = facts["late_seconds"] / (facts["late_seconds"] + facts["transfer_seconds"])
    waits = ["" if math.isnan(each) else f"~{share(each, 1)}" for each in late.where(has_estimate)]
    columns = table.columns
    columns["Wait%"] = np.where(is_call, waits, columns.get("Wait%", "")).tolist()
    for title in columns.keys() - {"Wall%", "Seconds", "Self", "Calls", "Wait%", "Sent"}:
        is_blank = is_call & ((title == "MPI%") | (np.array(columns[title]) == "n/a"))
        columns[title] = np.where(is_blank, "", columns[title]).tolist()
    for title in ("Wait%", "MPI%", "Sent"):
        if set(columns.get(title, ())) <= {"", "0"}:
            columns.pop(title, None)


def _self_time(seconds: float, total: float) -> str:
    """Self time is a difference, so its digits are noise below about a thousandth of the run."""
    least = 10.0 ** (math.floor(math.log10(total)) - 3) if total > 0 else 0
    return f"<{least:g}" if seconds < least else short(seconds)


def _efficiency(analysis: Analysis) -> str:
    job = analysis.job
    if math.isnan(job["parallel_efficiency"]):
        is_auto = analysis.profile.processes["auto"].any()
        reason = "some waits were not measured" if is_auto else "it needs `run --auto`"
        return f"Parallel efficiency: n/a, as {reason}."
    factors = {
        key: job[key] for key in _JOB_WORDS["weakest"] if not math.isnan(job.get(key, math.nan))
    }
    if "openmp_load_balance" not in factors and "openmp_serialization" in factors:
        factors["waiting"] = job["openmp_parallel_efficiency"] / job["openmp_serialization"]
    text = f"Parallel efficiency {job['parallel_efficiency']:.0%}."
    if any(notice.code == "other-threads" for notice in analysis.notices):
        text += " These figures leave out the other threads: see the notes."
    weakest = min(factors, key=lambda key: factors[key], default=None)
    if weakest is None or factors[weakest] >= _GOOD_FACTOR:
        return text
    return f"{text} Weakest is {_JOB_WORDS['weakest'][weakest].format(factors[weakest])}."


def efficiency_table(runs: Mapping[str, Analysis]) -> Table | None:
    """A column for each run, by its title. None if no run has any efficiency."""
    table = Table("Efficiency", [], {title: [] for title in runs})
    for key, text in _JOB_WORDS["efficiencies"].items():
        values = [run.job[key] for run in runs.values()]
        applies = not key.startswith("mpi_") or any(run.has_ranks for run in runs.values())
        if applies and not all(map(math.isnan, values)):
            depth, label = text.split(maxsplit=1)
            table.rows.append(Row(label, int(depth)))
            for cells, value in zip(table.columns.values(), values):
                cells.append("n/a" if math.isnan(value) else f"{value:.0%}")
    return table if table.rows else None
