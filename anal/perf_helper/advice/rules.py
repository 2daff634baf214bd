"""The rules of data/findings.ini and data/job_findings.ini, judged for all sections at once.

`Figures` has what the rules may use: trusted metrics, and facts about each section.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from string import Formatter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.advice.placement import binding_hints
from perf_helper.analysis import Analysis
from perf_helper.analysis.job import parse_cpus
from perf_helper.analysis.peaks import Roof, find_roofs
from perf_helper.model import formula
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.model.cpus import Cpu
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import name_ranks
from perf_helper.model.values import MISSING, OK, Bounded, Values, compute_bounded
from perf_helper.samples import hot

DERIVED = {
    "gbs_of_peak": "100 * mem_gbs / gbs_limit",
    "gflops_of_peak": "100 * gflops / gflops_limit",
    "gathers_and_scatters": "mix_load_gather + mix_store_scatter",
    "spills_and_fills": "mix_store_spill + mix_load_fill",
    "loads_and_stores": "load_percentage + store_percentage",
}

# A rank is late if its time in a call is within this part of the range above the least.
_LATE_PART = 0.25
_SMALLEST_PAGE = 4096
_FIRST_FAULTS_PER_PAGE = 2  # one for its first read, and one for its first write
_UNTIMED_MPI = "If the section calls MPI, the rank may only be waiting for another."


class Condition(NamedTuple):
    left: formula.Expression
    comparison: str  # < or >=
    limit: float

    def holds(self, figures: Figures) -> Mask:
        """Where it is true, wherever between their bounds the figures lie."""
        _, low, high = figures.compute(self.left)
        return self.is_met(low) & self.is_met(high)

    def may_hold(self, figures: Figures) -> Mask:
        _, low, high = figures.compute(self.left)
        return self.is_met(low) | self.is_met(high)

    def seems_to_hold(self, figures: Figures) -> Mask:
        return self.is_met(figures.compute(self.left).values)

    def is_met(self, values: Floats) -> Mask:
        return values < self.limit if self.comparison == "<" else values >= self.limit


_Test = Callable[[Condition, "Figures"], Mask]


@dataclass(frozen=True)
class Rule:
    name: str
    keys: Mapping[str, str]
    conditions: tuple[Condition, ...]
    exceptions: tuple[Condition, ...]

    @property
    def needs(self) -> list[str]:
        """The figures that its conditions and its text use."""
        tested = (name for each in self.conditions for name in formula.names(each.left))
        return list(dict.fromkeys([*tested, *_cited(self.keys["say"])]))

    @property
    def cause(self) -> str:
        title = self.keys["title"]
        return self.keys.get("cause", title[0].lower() + title[1:])

    @property
    def metrics(self) -> list[str]:
        """All that it may use, its exceptions' too. A derived figure gives those it is made of."""
        optional = (name for each in self.exceptions for name in formula.names(each.left))
        figures = (DERIVED.get(name, name) for name in (*self.needs, *optional))
        return [name for figure in figures for name in formula.names(formula.parse(figure))]

    def can_judge(self, figures: Figures) -> Mask:
        return np.asarray(np.all([figures.has(name) for name in self.needs], axis=0))

    def holds(self, figures: Figures) -> Mask:
        return self._where(figures, Condition.holds, Condition.may_hold)

    def is_ruled_out(self, figures: Figures) -> Mask:
        """Where the figures at hand show that it cannot hold, whatever the missing ones are."""
        ruled_out = [each.holds(figures) for each in self.exceptions]
        for each in self.conditions:
            ruled_out.append(known(figures.compute(each.left).values) & ~each.may_hold(figures))
        return np.asarray(np.any(ruled_out, axis=0))

    def seems_to_hold(self, figures: Figures) -> Mask:
        """By the values alone, whatever their bounds."""
        return self._where(figures, Condition.seems_to_hold, Condition.seems_to_hold)

    def _where(self, figures: Figures, is_true: _Test, excuses: _Test) -> Mask:
        holds = self.can_judge(figures)
        if holds.any():
            for condition in self.conditions:
                holds &= is_true(condition, figures)
            for exception in self.exceptions:
                holds &= ~excuses(exception, figures)
        return holds

    def words(self, figures: Figures, where: Mask) -> Iterator[tuple[int, str, str]]:
        """The place, text and next step of its finding in each of these sections."""
        needs = self.needs
        is_estimated = np.any([figures.flagged(name) for name in needs], axis=0)
        for place in np.flatnonzero(where).tolist():
            values = figures.at(place, [*needs, *_cited(self.keys["next"])])
            text = self.keys["say"].format_map(values)
            if is_estimated[place]:
                stand_ins = ", ".join(figures.near_equivalents(place, needs))
                mark = f"estimated from {stand_ins}" if stand_ins else "estimated"
                first, stop, rest = text.removesuffix(".").partition(". ")
                text = f"{first} ({mark}){stop}{rest}."
            yield place, text, self.keys["next"].format_map(values)

    def share(self, figures: Figures) -> Floats:
        """The part of each section's time, from 0 to 1, that a fix could win at most."""
        percent = np.full(figures.size, np.nan)
        wins = self.keys["wins"]
        for alternative in formula.expand(formula.parse(wins), lambda name: [name]) if wins else ():
            percent = np.where(known(percent), percent, figures.compute(alternative).values)
        return np.asarray(np.clip(percent / 100, 0, 1))


@cache
def load_rules(cpu: Cpu) -> list[Rule]:
    rules = []
    keys_of: dict[str, dict[str, str]] = {"": {"wins": ""}}
    sections = {**data_table("job_findings.ini"), **data_table("findings.ini")}
    for name, section in sections.items():
        keys = keys_of[name] = {**keys_of[section.get("like", "")], **cpu.keys_for_cpu(section)}
        if keys["when"]:
            conditions, exceptions = (_parse(keys.get(key, "")) for key in ("when", "unless"))
            rules.append(Rule(name, keys, conditions, exceptions))
    return rules


def _cited(text: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(text) if name]


def _parse(text: str) -> tuple[Condition, ...]:
    parts = (re.split("(<|>=)", each.strip()) for each in text.split(",") if each)
    return tuple(Condition(formula.parse(left), sign, float(limit)) for left, sign, limit in parts)


class Figures:
    """Each figure is an array with an element for every section, in the order of `sections`."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis = analysis.by_section
        roofs = find_roofs(analysis)
        self.sections = analysis.sections.set_index("section").sort_index()
        self.size = len(self.sections)
        self.places = {number: place for place, number in enumerate(self.sections.index.tolist())}
        rows = zip(self.places, self.sections.itertuples())
        facts = [_facts(analysis, section, roofs[number]) for number, section in rows]
        self.facts = pd.DataFrame(facts).join(_job_figures(analysis))
        self.facts = self.facts.join(hot.figures(analysis, self.sections.index))
        self.facts["running_threads"] = analysis.section_facts["running_threads"].to_numpy()
        self.facts["is_total_of_threads"] = float(not analysis.size.has_thread_counts)
        threads = self.facts["running_threads"] / self.sections["ranks"].to_numpy()
        self.facts["threads_per_rank"] = threads
        # One thread in our own logs may still share data with threads that are not measured.
        self.facts["is_single_thread"] = (threads < 1.2) * self.facts["is_total_of_threads"]
        self.number, self._values = cache(self._find), cache(self._find_values)
        may_share = (threads >= 1.2) & ~(self.number("invalidations_pkc").values < 0.5)
        self.facts["second_suspect"] = np.where(
            may_share, "false sharing and contended atomics", "chains of dependent operations"
        )

    def compute(self, expression: formula.Expression) -> Bounded:
        inputs = {name: self.number(name) for name in formula.names(expression)}
        return compute_bounded(expression, inputs)

    def has(self, name: str) -> Mask:
        return np.asarray(pd.notna(self._values(name)))

    def at(self, place: int, names: Iterable[str]) -> dict[str, Any]:
        """These figures of one section, for a rule's text."""
        return {name: self._values(name)[place] for name in names}

    def _find_values(self, name: str) -> Any:
        return self.facts[name].to_numpy() if name in self.facts else self.number(name).values

    def flagged(self, name: str) -> Mask:
        """Where it, or a metric that it is derived from, is an estimate or suspect."""
        return self._in_any_part(name, lambda column: ~np.isin(column.statuses, (OK, MISSING)))

    def is_extrapolated(self, name: str) -> Mask:
        """Where it is estimated from some of the threads."""
        return self._in_any_part(name, lambda column: column.has_flag("extrapolated"))

    def near_equivalents(self, place: int, names: Iterable[str]) -> list[str]:
        """The near-equivalent events that these metrics used."""
        metrics = [name for name in names if name in self.analysis.catalog.metrics]
        flags = [flag for name in metrics for flag in self.analysis.metric(name).at(place).flags]
        return sorted({flag.detail for flag in flags if flag.code == "near-equivalent"})

    def _in_any_part(self, name: str, test: Callable[[Values], Mask]) -> Mask:
        found = np.zeros(self.size, bool)
        for part in formula.names(formula.parse(DERIVED.get(name, name))):
            if part in self.analysis.catalog.metrics:
                found |= test(self.analysis.metric(part))
        return found

    def _find(self, name: str) -> Bounded:
        """`number` gives this: a figure, with NaN where it is missing or not to be trusted."""
        if name in self.facts:
            return Bounded.exact(pd.to_numeric(self.facts[name], errors="coerce").to_numpy(float))
        if name in DERIVED:
            return self.compute(formula.parse(DERIVED[name]))
        nothing = Bounded.exact(np.full(self.size, np.nan))
        if name not in self.analysis.catalog.metrics:
            return nothing
        metric = self.analysis.metric(name)
        return metric.bounded.where(metric.for_findings & known(metric.bounded.low), nothing)


def _facts(analysis: Analysis, section: Any, roof: Roof) -> dict[str, Any]:
    """The figures of one section that are not metrics. Leave out what is not known."""
    facts: dict[str, Any] = {}
    if pd.notna(section.uneven_thread):
        thread = analysis.place(section.uneven_rank, section.uneven_thread)
        facts["slow_thread"] = thread.capitalize()
        facts["slow_thread_ratio"] = section.uneven_ratio
        facts["slow_rank"] = analysis.place(section.slowest_rank).capitalize()
        facts["slow_rank_ratio"] = section.slowest_rank_ratio
        is_same_rank = section.uneven_rank == section.slowest_rank
        facts["slow_rank_thread_ratio"] = section.uneven_ratio if is_same_rank else 1
        facts["the_mean"] = "its rank's mean" if section.ranks > 1 else "the mean"
    for key, limit, unit in (("gbs", roof.gbs, "GB/s"), ("gflops", roof.gflops, "GFLOP/s")):
        if limit:
            facts[f"{key}_limit"] = limit.value
            facts[f"{key}_peak"] = f"{limit.value:,.0f} {unit}, {limit.source}"
    return facts


def _job_figures(analysis: Analysis) -> pd.DataFrame:
    """For data/job_findings.ini: a row for each section, with NaN where a figure does not apply."""
    facts, job, ranks = analysis.section_facts, analysis.job, analysis.size.logged_ranks
    sections = analysis.sections.set_index("section").sort_index()
    seconds, kind = sections["seconds"], facts["kind"]
    # If --auto missed threads or MPI calls, their time is in the serial row.
    is_blind = any(notice.code in ("other-threads", "mpi-unseen") for notice in analysis.notices)
    is_blind |= analysis.profile.has_unseen_regions
    serial = seconds.where((kind == "serial") & (not is_blind))
    is_call = (kind == "mpi") & ~sections.index.isin(analysis.profile.start_up)
    pages = (job["peak_rss_bytes"] or np.nan) / _SMALLEST_PAGE
    faults = analysis.wide(["page_faults_per_second"])[0].to_numpy()[:, 0] * seconds
    faults_per_page = faults / sections["ranks"] / pages
    faults_recur = (faults_per_page > _FIRST_FAULTS_PER_PAGE) | (kind == "program")
    threads = analysis.profile.threads
    others = pd.MultiIndex.from_frame(threads.loc[threads["role"] == "other", ["rank", "thread"]])
    is_other = pd.MultiIndex.from_frame(sections[["slowest_rank", "slowest_thread"]]).isin(others)
    team = sections["threads"] / sections["ranks"]
    figures = {
        "is_helper_thread": (is_other & (sections["threads"] == sections["ranks"])) * 1.0,
        "is_region": (kind == "region") * 1.0,
        "is_passive": float((analysis.profile.processes["wait"] == "passive").all()),
        "is_mpi": (kind == "mpi") * 1.0,
        "serial_percentage": 100 * serial / analysis.wall_seconds,
        "team_size": team.mask(kind == "serial", team.max()),
        "working_seconds": facts["busy_seconds"],  # of the thread that works longest
        "transfer_seconds": facts["transfer_seconds"].where(is_call),
        "late_seconds": facts["late_seconds"].where(is_call),
        "faults_recur": faults_recur * 1.0,
        # These are known only for whole processes, and are means over the ranks.
        "system_seconds": job["system_seconds"] / ranks,
        "io_megabytes": (job["read_bytes"] + job["written_bytes"]) / 1e6 / ranks,
        "process_page_faults": job["page_faults"] / ranks,
        "process_faults_per_page": job["page_faults"] / ranks / pages,
        **binding_hints(analysis),
        "untimed_mpi": "" if (kind == "mpi").any() else _UNTIMED_MPI,
    }
    columns = ["section", "late_ranks", "late_rank_seconds", "waiting_rank_seconds"]
    late = pd.DataFrame(_late_ranks(analysis, seconds[is_call].index), columns=columns)
    return pd.DataFrame(figures).join(late.set_index("section")).reset_index(drop=True)


def _late_ranks(analysis: Analysis, calls: pd.Index[int]) -> Iterator[tuple[object, ...]]:
    """For each MPI call, whom the longest waiting rank waits for, and both sides' times in it."""
    if calls.empty or analysis.profile.has_staggered_ranks:
        return
    by_rank = analysis.rank_times["mpi_seconds"].loc[calls].unstack()
    in_all_calls = by_rank.sum()
    for section, seconds in by_rank.dropna(how="all").iterrows():
        waiter = seconds.idxmax()
        met = _partners(analysis, section, waiter, seconds.dropna().index)
        partners = in_all_calls.index.intersection(met).union([waiter])
        here = seconds[partners].fillna(0)
        is_brief = here <= here.min() + _LATE_PART * np.ptp(here.to_numpy())
        # A partner may be brief here only because it does its waiting in another call.
        overall = in_all_calls[partners[is_brief]].sort_values()
        late = overall.index[overall <= overall.min() + _LATE_PART * here.max()]
        if not is_brief.all():
            yield section, name_ranks(late), here[late].mean(), here[~is_brief].mean()


def _partners(analysis: Analysis, section: Any, rank: Any, callers: pd.Index[int]) -> list[int]:
    """The ranks that this one meets in an MPI call. Empty if the log does not tell."""
    if logged := analysis.profile.partners.get(section, {}).get(rank):
        return list(parse_cpus(logged))  # which is the same syntax
    if analysis.size.ranks == 2:
        return [0, 1]
    # Format 1 never has partners, so the best guess is the ranks that made the same call.
    return list(callers) if analysis.profile.processes["format"].max() < 2 else []
