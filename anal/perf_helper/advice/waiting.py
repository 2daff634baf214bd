"""Figures for the findings about what --auto measures: late ranks, and serial time."""

from __future__ import annotations

from typing import Any

import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.model.notices import some_of
from perf_helper.model.record import TIME_ONLY
from perf_helper.model.regions import MPI, SERIAL

# The ranks whose time in MPI is within this part of the range above the least are the late ones.
_LATE_PART = 0.25


def waiting_facts(analysis: Analysis) -> dict[int, dict[str, Any]]:
    """For the sections that have any."""
    return {**_late_ranks(analysis.log.rows), **_serial(analysis)}


def _late_ranks(rows: pd.DataFrame) -> dict[int, dict[str, Any]]:
    """The rank that the others wait for is the one that spends least time in MPI."""
    rows = rows[rows["mpi_seconds"].notna()]
    rows = rows[~rows["name"].astype(str).str.startswith(f"{MPI}Init")]
    by_pass = rows.groupby(["section", "rank", "pass"])["mpi_seconds"].sum()
    by_rank = by_pass.groupby(["section", "rank"]).mean().unstack()
    calls = by_rank.index.isin(rows.loc[rows["gap"] == TIME_ONLY, "section"])
    whole_job = by_rank[calls].sum()
    facts = {}
    for section, is_call in zip(by_rank.index, calls):
        seconds = by_rank.loc[section]
        # Where some ranks send and others receive, no one call shows both sides.
        is_partial = is_call and seconds.isna().any()
        compared = whole_job if is_partial else seconds.dropna()
        late = compared <= compared.min() + _LATE_PART * (compared.max() - compared.min())
        waiting = seconds[compared.index[~late]].dropna()
        if len(waiting):
            ranks = compared[late].sort_values().index
            facts[int(section)] = {
                "late_ranks": f"rank{'s' if len(ranks) > 1 else ''} {some_of(ranks)}",
                "late_rank_seconds": seconds[ranks].fillna(0).mean(),
                "waiting_rank_seconds": waiting.mean(),
                "late_rank_ratio": compared[late].mean() / compared[~late].mean(),
            }
    return facts


def _serial(analysis: Analysis) -> dict[int, dict[str, Any]]:
    sections = analysis.sections
    serial = sections[sections["name"] == SERIAL]
    return {
        int(section): {
            "serial_percentage": 100 * seconds / analysis.wall_seconds,
            "team_size": (sections["threads"] / sections["ranks"]).max(),
        }
        for section, seconds in zip(serial["section"], serial["seconds"])
    }
