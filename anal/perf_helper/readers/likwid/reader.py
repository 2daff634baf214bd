"""Makes each group that likwid-perfctr reports one pass."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from perf_helper.model.notices import notice
from perf_helper.model.record import NONE
from perf_helper.readers.identity import cpu_named_in
from perf_helper.readers.launchers import lines_by_rank
from perf_helper.readers.likwid.syntax import Region, no_counts, parse, recognises
from perf_helper.readers.parts import WHOLE_PROGRAM, Block, Parts, Row, grouped

__all__ = ["TOOL", "read", "recognises"]

TOOL = "likwid-perfctr"
_BANNER = re.compile(r"CPU (?:name|type):(.*)")

Totals = dict[tuple[str, int], dict[str, float]]  # calls and seconds, by region and thread


def read(path: Path, text: str, parts: Parts) -> None:
    keys = cpu_named_in(" ".join(_BANNER.findall(text)))
    first = len(parts.blocks)
    for rank, lines in lines_by_rank(text).items():
        regions, is_cut = parse(path, lines, parts)
        if is_cut:
            parts.notices.append(notice("cut-off tool", path))
        for run in grouped(regions, lambda each: each.run):
            totals = _totals(run)
            for own in grouped(run, lambda each: each.group):
                label = f"group {own[0].group}"
                block = parts.add_foreign_block(path, (text, own[0].run), label, rank, keys)
                block.events += [{"event": event} for event in own[0].counts]
                block.lost_rows = is_cut and rank != NONE
                parts.add_rows([row for each in own for row in _rows(block, each, totals)])
    if len(parts.blocks) == first:
        raise no_counts(path, text)


def _totals(run: list[Region]) -> Totals:
    """The groups of one execution take turns, and each has the calls and time of its own turns."""
    totals: Totals = defaultdict(lambda: {"calls": 0.0, "seconds": 0.0})
    for region in run:
        for thread, seconds in region.seconds.items():
            if seconds > 0:
                totals[region.name, thread]["seconds"] += seconds
        for thread, calls in region.calls.items():
            totals[region.name, thread]["calls"] += calls
    return totals


def _rows(block: Block, region: Region, totals: Totals) -> Iterator[Row]:
    """Scales a group's counts up to the time of all groups, as perf does when it multiplexes."""
    is_whole_program = region.name == WHOLE_PROGRAM and not region.calls
    for thread in next(iter(region.counts.values())):
        own_seconds, total = region.seconds.get(thread, math.nan), totals[region.name, thread]
        if region.calls.get(thread) == 0 or (is_whole_program and own_seconds == 0):
            continue  # the group's turn never came
        is_timed = own_seconds > 0
        share = own_seconds / total["seconds"] if is_timed else 1
        counts = {event: own.get(thread, math.nan) / share for event, own in region.counts.items()}
        keys = {
            "calls": total["calls"] or 1.0,
            "seconds": total["seconds"] if is_timed else math.nan,
            "common_time": int(is_whole_program),
        }
        coverage = dict.fromkeys(counts, share) if share < 1 else {}
        inside = () if region.name == WHOLE_PROGRAM else None
        yield Row(block, region.name, thread, counts, keys, inside, coverage)
