"""Figures for the findings about what --auto measures: late ranks, and serial time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.model.notices import some_of

_FIGURES = [
    *("late_ranks", "late_rank_seconds", "waiting_rank_seconds", "late_rank_ratio"),
    *("serial_percentage", "team_size"),
]
# The ranks whose time in MPI is within this part of the range above the least are the late ones.
_LATE_PART = 0.25
_START_UP = ["MPI_Init", "MPI_Init_thread"]  # which the launcher makes uneven, not the program


def waiting_facts(analysis: Analysis, sections: Iterable[int]) -> pd.DataFrame:
    """One row for each of these sections, with NaN where a figure does not apply."""
    facts = {**_late_ranks(analysis), **_serial(analysis)}
    return pd.DataFrame([facts.get(section, {}) for section in sections], columns=_FIGURES)


def _late_ranks(analysis: Analysis) -> dict[int, dict[str, Any]]:
    """The rank that the others wait for is the one that spends least time in MPI."""
    kinds = analysis.section_facts["kind"]
    if "mpi" not in kinds.to_numpy():
        return {}
    by_rank = analysis.rank_times["mpi_seconds"].unstack()
    by_rank = by_rank[
        (by_rank > 0).any(axis=1) & ~by_rank.index.map(analysis.name_of).isin(_START_UP)
    ]
    calls = (kinds[by_rank.index] == "mpi").to_numpy()
    whole_job = by_rank[calls].sum()
    facts = {}
    for section, is_call in zip(by_rank.index, calls):
        seconds = by_rank.loc[section]
        # Where some ranks send and others receive, no one call shows both sides.
        is_partial = is_call and seconds.isna().any()
        compared = whole_job if is_partial else seconds.dropna()
        margin = _LATE_PART * (compared.max() - compared.min())
        brief = compared <= compared.min() + margin
        waiting = seconds[compared.index[~brief]].dropna()
        if len(waiting):
            # A rank may be brief here only because it does its waiting in another call.
            overall = whole_job[compared.index[brief]].sort_values()
            margin = max(margin, _LATE_PART * (whole_job.max() - whole_job.min()))
            late = overall.index[overall <= overall.min() + margin]
            facts[int(section)] = {
                "late_ranks": f"rank{'s' if len(late) > 1 else ''} {some_of(late)}",
                "late_rank_seconds": seconds[late].fillna(0).mean(),
                "waiting_rank_seconds": waiting.mean(),
                "late_rank_ratio": compared[late].mean() / compared[~brief].mean(),
            }
    return facts


def _serial(analysis: Analysis) -> dict[int, dict[str, Any]]:
    sections = analysis.sections
    serial = sections[sections["section"].map(analysis.section_facts["kind"]) == "serial"]
    return {
        int(section): {
            "serial_percentage": 100 * seconds / analysis.wall_seconds,
            "team_size": (sections["threads"] / sections["ranks"]).max(),
        }
        for section, seconds in zip(serial["section"], serial["seconds"])
    }
