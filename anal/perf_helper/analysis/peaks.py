"""The most FLOP/s and bandwidth that each section's threads could reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd

from perf_helper.analysis.tables import Analysis
from perf_helper.model.notes import OK
from perf_helper.model.record import NONE

GIVEN, MEASURED, PUBLISHED = "your figure", "self-test", "CPU data"


@dataclass(frozen=True, order=True)
class Limit:
    value: float
    source: str


@dataclass(frozen=True)
class Roof:
    gflops: Limit | None
    gbs: Limit | None


def find_roofs(analysis: Analysis) -> dict[int, Roof]:
    """By section: the user's peaks, else the self-test's, else the CPU's published ones."""
    ghz = _peak_clock(analysis)
    footprints = _footprints(analysis.log.rows)
    roofs = {}
    for section, threads in zip(analysis.sections["section"], analysis.sections["threads"]):
        hosts, nodes = footprints[section]
        roofs[section] = Roof(
            _flop_limit(analysis, threads, hosts, ghz),
            _memory_limit(analysis, threads, hosts, nodes),
        )
    return roofs


def _peak_clock(analysis: Analysis) -> float:
    """0 if unknown. A measured clock shows a boost, but alone it reads low when threads sleep."""
    nominal = analysis.cpu.constant("nominal_ghz")
    clocks, statuses = analysis.by_section.wide(["ghz"])
    return max([nominal, *clocks["ghz"][statuses["ghz"] == OK]]) if nominal else 0


def _footprints(rows: pd.DataFrame) -> dict[int, tuple[int, int]]:
    """Each section's hosts and NUMA nodes (0 if unknown) in one pass, as others may get others."""
    places = rows[["section", "pass", "host", "node"]].drop_duplicates()
    by_pass = places.groupby(["section", "pass"])
    hosts = by_pass["host"].nunique().groupby("section").max()
    nodes = by_pass.size().groupby("section").max()
    nodes.loc[places.loc[places["node"] == NONE, "section"].unique()] = 0
    return dict(zip(hosts.index.tolist(), zip(hosts.tolist(), nodes.tolist())))


def _flop_limit(analysis: Analysis, threads: int, hosts: int, ghz: float) -> Limit | None:
    given = analysis.given_peaks[0]
    if given:
        return Limit(given * hosts, GIVEN)
    measured = _measured(analysis, "gflops", threads, hosts)
    published = threads * ghz * (analysis.cpu.constant("flop_per_cycle") or 0)
    return measured or (Limit(published, PUBLISHED) if published else None)


def _memory_limit(analysis: Analysis, threads: int, hosts: int, nodes: int) -> Limit | None:
    given, constant = analysis.given_peaks[1], analysis.cpu.constant
    if given:
        return Limit(given * hosts, GIVEN)
    measured = _measured(analysis, "gbs", threads, hosts)
    socket_gbs, socket_cores = constant("peak_gbs"), constant("socket_cores")
    if not (socket_gbs and socket_cores and threads):
        return measured
    if nodes:
        sockets = nodes / (constant("socket_nodes") or 1)
    else:
        sockets = hosts * math.ceil(threads / hosts / socket_cores)
    # Threads in one CMG cannot reach what the self-test measured on all four.
    return min(filter(None, [measured, Limit(socket_gbs * sockets, PUBLISHED)]))


def _measured(analysis: Analysis, key: str, threads: int, hosts: int) -> Limit | None:
    """A team reaches no more than its threads would alone, nor than a larger team did."""
    bounds = [
        getattr(peak, key) * max(hosts, threads / peak.threads)
        for peak in (analysis.selftest.peaks if analysis.selftest else ())
        if getattr(peak, key) and peak.threads > 0
    ]
    return Limit(min(bounds), MEASURED) if bounds and threads else None
