"""What the rules of findings may use: trusted metrics, and facts about each section."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.advice.job_figures import job_figures
from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import Roof, find_roofs
from perf_helper.model import formula
from perf_helper.model.arrays import Mask, known
from perf_helper.model.bounds import Bounded, compute_bounded
from perf_helper.model.flags import MISSING, OK
from perf_helper.model.values import Values
from perf_helper.samples import hot

DERIVED = {
    "gbs_of_peak": "100 * mem_gbs / gbs_limit",
    "gflops_of_peak": "100 * gflops / gflops_limit",
    "gathers_and_scatters": "mix_load_gather + mix_store_scatter",
    "spills_and_fills": "mix_store_spill + mix_load_fill",
    "loads_and_stores": "load_percentage + store_percentage",
}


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
        self._facts = pd.DataFrame(facts).join(job_figures(analysis))
        self._facts = self._facts.join(hot.figures(analysis, self.sections.index))
        self._facts["running_threads"] = analysis.section_facts["running_threads"].to_numpy()
        self._facts["is_total_of_threads"] = float(not analysis.size.has_thread_counts)
        threads = self._facts["running_threads"] / self.sections["ranks"].to_numpy()
        self._facts["threads_per_rank"] = threads
        # One thread in our own logs may still share data with threads that are not measured.
        self._facts["is_single_thread"] = (threads < 1.2) * self._facts["is_total_of_threads"]
        self.number, self._values = cache(self._find), cache(self._find_values)
        may_share = (threads >= 1.2) & ~(self.number("invalidations_pkc").values < 0.5)
        self._facts["second_suspect"] = np.where(
            may_share, "false sharing and contended atomics", "chains of dependent operations"
        )

    @property
    def other_names(self) -> list[str]:
        """The figures that are not metrics."""
        return [*self._facts, *DERIVED]

    def compute(self, expression: formula.Expression) -> Bounded:
        inputs = {name: self.number(name) for name in formula.names(expression)}
        return compute_bounded(expression, inputs)

    def has(self, name: str) -> Mask:
        return np.asarray(pd.notna(self._values(name)))

    def at(self, place: int, names: Iterable[str]) -> dict[str, Any]:
        """These figures of one section, for a rule's text."""
        return {name: self._values(name)[place] for name in names}

    def _find_values(self, name: str) -> Any:
        return self._facts[name].to_numpy() if name in self._facts else self.number(name).values

    def flagged(self, name: str) -> Mask:
        """Where the report shows it, or a metric that it is derived from, with a doubt."""
        return self._in_any_part(name, lambda column: ~np.isin(column.statuses, (OK, MISSING)))

    def is_carried(self, name: str) -> Mask:
        """Where it is estimated from some of the threads."""
        return self._in_any_part(name, lambda column: column.has_flag("extrapolated"))

    def near_equivalents(self, place: int, names: Iterable[str]) -> list[str]:
        """The events that stood in for others in these metrics."""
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
        if name in self._facts:
            return Bounded.exact(pd.to_numeric(self._facts[name], errors="coerce").to_numpy(float))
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
