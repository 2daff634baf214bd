"""The most FLOP/s and bandwidth that each section's threads could reach."""

from __future__ import annotations

import math
from typing import NamedTuple

from perf_helper.analysis.analysis import Analysis
from perf_helper.model.values import OK

GIVEN, MEASURED, PUBLISHED = "your figure", "self-test", "CPU data"


class Limit(NamedTuple):
    value: float
    source: str


class Roof(NamedTuple):
    gflops: Limit | None
    gbs: Limit | None


def find_roofs(analysis: Analysis) -> dict[int, Roof]:
    """By section: the user's peaks, else the self-test's, else the CPU's published ones."""
    ghz = _peak_clock(analysis)
    sections = analysis.sections.join(analysis.section_facts[["hosts", "nodes"]], on="section")
    sizes = sections[["section", "threads", "hosts", "nodes"]].itertuples(index=False)
    return {
        section: Roof(
            _flop_limit(analysis, threads, hosts, ghz),
            _memory_limit(analysis, threads, hosts, nodes),
        )
        for section, threads, hosts, nodes in sizes
    }


def _peak_clock(analysis: Analysis) -> float:
    """0 if unknown. A measured clock may only raise the nominal one: sleep makes it read low."""
    nominal = analysis.cpu.constant("nominal_ghz")
    clocks, statuses = analysis.by_section.wide(["ghz"])
    return max([nominal, *clocks["ghz"][statuses["ghz"] == OK]]) if nominal else 0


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
    """Scales each self-test peak up to this many threads and hosts, and takes the lowest."""
    bounds = [
        getattr(peak, key) * max(hosts, threads / peak.threads)
        for peak in (analysis.selftest.peaks if analysis.selftest else ())
        if getattr(peak, key) and peak.threads > 0
    ]
    return Limit(min(bounds), MEASURED) if bounds and threads else None
