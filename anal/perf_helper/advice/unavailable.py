"""Sums up the metrics that no section has: why, and what would measure them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from perf_helper.analysis import Analysis
from perf_helper.model.notices import some_of


@dataclass(frozen=True)
class Gap:
    text: str
    command: str = ""


def absent_metrics(analysis: Analysis) -> set[str]:
    metrics = analysis.metrics
    return set(analysis.catalog.metrics) - set(metrics.loc[metrics["value"].notna(), "metric"])


def find_gaps(analysis: Analysis, headline: Iterable[str]) -> list[Gap]:
    """`headline` names metrics that the report shows even where the CPU lacks them."""
    catalog, metrics = analysis.catalog, analysis.metrics
    absent = metrics[metrics["metric"].isin(absent_metrics(analysis))]
    unasked: list[str] = []
    by_reason = defaultdict(list)
    for name, note in absent[["metric", "note"]].drop_duplicates().itertuples(index=False):
        if any(refusal.text in note for refusal in analysis.log.refusals.values()):
            by_reason["their events were refused; the notes say why"].append(name)
        elif reason := _first_reason(note):
            by_reason[reason].append(name)
        else:
            unasked.append(name)
    lacking = [name for name in headline if name not in catalog.metrics]
    if lacking:
        by_reason[f"perf-helper knows no events for this on {analysis.cpu.name}"] = lacking

    gaps = [Gap(f"{some_of(dict.fromkeys(names))}: {why}") for why, names in by_reason.items()]
    return [*gaps, _unasked(analysis, list(dict.fromkeys(unasked)))] if unasked else gaps


def _first_reason(note: str) -> str:
    """Without its events, so that metrics share a line. Empty if they were only not asked for."""
    reasons = re.split(r"(?:^|; )[^\s:;,]+(?:, [^\s:;,]+)*(?: and \d+ more)?: ", note)
    return next((reason for reason in reasons if reason not in ("", "not counted")), "")


def _unasked(analysis: Analysis, names: list[str]) -> Gap:
    groups = list(dict.fromkeys(analysis.catalog.metrics[name].group for name in names))
    wanted = ",".join(groups) if len(",".join(groups)) <= 36 else "all"
    text = (
        f"Not counted: {some_of(names)}. Groups: {', '.join(groups)}. "
        "Where `perf-helper doctor` finds the counters, give --metrics the groups you want:"
    )
    return Gap(text, f"perf-helper run --metrics {wanted} -- COMMAND")
