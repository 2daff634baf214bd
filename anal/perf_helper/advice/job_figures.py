"""The figures that data/job_findings.ini needs beside the metrics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.advice.placement import binding_hints
from perf_helper.analysis import Analysis
from perf_helper.analysis.placement import parse_cpus
from perf_helper.model.notices import some_of

# A rank is late if its time in a call is within this part of the range above the least.
_LATE_PART = 0.25
_SMALLEST_PAGE = 4096
_UNTIMED_MPI = "If the section calls MPI, the rank may only be waiting for another."


def job_figures(analysis: Analysis) -> pd.DataFrame:
    """One row for each section, in the order of their ids. NaN where a figure does not apply."""
    facts, job, ranks = analysis.section_facts, analysis.job, analysis.size.logged_ranks
    sections = analysis.sections.set_index("section").sort_index()
    seconds, kind = sections["seconds"], facts["kind"]
    # If --auto missed threads or MPI calls, their time is in the serial row.
    is_blind = any(notice.code in ("other-threads", "mpi-unseen") for notice in analysis.notices)
    is_blind |= analysis.profile.has_unseen_regions
    serial = seconds.where((kind == "serial") & (not is_blind))
    is_call = (kind == "mpi") & ~sections["name"].str.startswith(("MPI_Init", "MPI_Finalize"))
    pages = (job["peak_rss_bytes"] or np.nan) / _SMALLEST_PAGE
    longest = analysis.metric("longest_call_seconds").values
    faults = analysis.wide(["page_faults_per_second"])[0].to_numpy()[:, 0] * seconds
    longest_share = (longest / seconds).fillna(1 / sections["calls"])
    faults_per_page = faults / sections["ranks"] / pages
    threads = analysis.profile.threads
    others = pd.MultiIndex.from_frame(threads.loc[threads["role"] == "other", ["rank", "thread"]])
    is_other = pd.MultiIndex.from_frame(sections[["slowest_rank", "slowest_thread"]]).isin(others)
    figures = {
        "is_helper_thread": (is_other & (sections["threads"] == sections["ranks"])) * 1.0,
        "is_region": (kind == "region") * 1.0,
        "is_mpi": (kind == "mpi") * 1.0,
        "serial_percentage": 100 * serial / analysis.wall_seconds,
        "team_size": (sections["threads"] / sections["ranks"]).max(),
        "transfer_seconds": facts["transfer_seconds"].where(is_call),
        "late_seconds": facts["late_seconds"].where(is_call),
        "faults_recur": ((longest_share < 0.5) | (faults_per_page >= 2) | (kind == "program"))
        * 1.0,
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
            names = f"rank{'s' * (len(late) > 1)} {some_of(late)}"
            yield section, names, here[late].mean(), here[~is_brief].mean()


def _partners(analysis: Analysis, section: Any, rank: Any, callers: pd.Index[int]) -> list[int]:
    """The ranks that this one meets in an MPI call. Empty if the log does not tell."""
    if logged := analysis.profile.partners.get(section, {}).get(rank):
        return list(parse_cpus(logged))  # which is the same syntax
    if analysis.size.ranks == 2:
        return [0, 1]
    # Format 1 never has partners, so the best guess is the ranks that made the same call.
    return list(callers) if analysis.profile.processes["format"].max() < 2 else []
