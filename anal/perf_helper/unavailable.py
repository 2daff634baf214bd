"""Sums up the metrics that no section has: why, and what would measure them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from perf_helper.analysis import Analysis
from perf_helper.notices import some_of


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
        if any(reason in note for reason in analysis.log.refusals.values()):
            by_reason["their events were refused; the notes say why"].append(name)
        elif note.endswith(": not counted") and ";" not in note:
            unasked.append(name)
        else:
            by_reason[_without_events(note)].append(name)
    lacking = [name for name in headline if name not in catalog.metrics]
    if lacking:
        by_reason[f"perf-helper knows no events for this on {analysis.cpu.name}"] = lacking

    gaps = [Gap(f"{some_of(dict.fromkeys(names))}: {why}") for why, names in by_reason.items()]
    return [*gaps, _unasked(analysis, list(dict.fromkeys(unasked)))] if unasked else gaps


def _without_events(note: str) -> str:
    """Metrics that lack different events for one reason then share a line."""
    reasons = (part.split(": ", 1)[-1] for part in note.split("; "))
    return "; ".join(dict.fromkeys(reasons))


def _unasked(analysis: Analysis, names: list[str]) -> Gap:
    groups = list(dict.fromkeys(analysis.catalog.metrics[name].group for name in names))
    wanted = ",".join(groups) if len(",".join(groups)) <= 36 else "all"
    text = (
        f"Not counted: {some_of(names)}. Their groups are {', '.join(groups)}. "
        "Where `perf-helper doctor` finds the counters, give --metrics the groups you want:"
    )
    return Gap(text, f"perf-helper run --metrics {wanted} -- COMMAND")
