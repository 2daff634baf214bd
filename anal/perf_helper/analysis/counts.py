"""From each thread's counts to a group's total, and why a total is missing or unfit to use."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from perf_helper.analysis.groups import Groups, per_row
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, max_by, number_groups, sum_by
from perf_helper.model.notes import Causes
from perf_helper.model.reasons import Reason
from perf_helper.model.record import NONE, TIME_ONLY, Readings

IMPOSSIBLE_ZERO = Reason("impossible-zero")


def event_total(groups: Groups, name: str, readings: Readings) -> Floats:
    scope, readings = groups.record.event(name).scope, _used(groups, readings)
    if scope == "thread":
        return thread_total(groups, readings)
    return shared_total(groups, scope, readings)


def thread_total(groups: Groups, readings: Readings) -> Floats:
    """The sum over a cell's threads. It is a gap unless every one of them has a reading."""
    sums = sum_by(groups.cell[readings.rows], readings.values, groups.size).reshape(groups.shape)
    return np.where(groups.tally(readings.rows) == groups.threads, sums, np.nan)


def shared_total(groups: Groups, scope: str, readings: Readings, *, add: bool = True) -> Floats:
    """Take one reading from each host or node: that of the thread that was there longest."""
    if _needs_whole_host(groups, scope):
        return np.full(groups.shape, np.nan)
    hosts = groups.record.rows["host"].cat.codes.to_numpy()
    nodes = [groups.column("node")] if scope == "node" else []
    unit = number_groups(groups.cell, hosts, *nodes)[0]
    time = groups.column("host_seconds" if scope == "host" else "seconds")[readings.rows]
    units, time, size = unit[readings.rows], np.nan_to_num(time), unit.max() + 1
    longest = time == max_by(units, time, size)[units]
    values = max_by(units[longest], readings.values[longest], size)
    cells = np.full(len(values), NONE)
    cells[unit[groups.used]] = groups.cell[groups.used]
    reduce = sum_by if add else max_by
    totals = reduce(cells[cells != NONE], values[cells != NONE], groups.size).reshape(groups.shape)
    return np.where(_nodes_unknown(groups), np.nan, totals) if scope == "node" else totals


def self_total(groups: Groups, name: str) -> Floats:
    """Like `event_total`, without what nested sections counted on the same thread."""
    record, size = groups.record, len(groups.cell)
    if record.event(name).scope == "host" or name not in record.counts:
        return np.full(groups.shape, np.nan)
    whole, part = (per_row(each.get(name), size) for each in (record.counts, record.self_counts))
    values = np.where(groups.has("self", "all"), whole, part)
    return event_total(groups, name, Readings(np.flatnonzero(known(values)), values[known(values)]))


def screen(
    groups: Groups, name: str, totals: Floats, failed: Mapping[str, str]
) -> tuple[Floats | None, Causes]:
    """The totals that are fit to use, if any, and why the others are not."""
    record = groups.record
    event = record.event(name)
    if name in failed:
        return None, [(groups.everywhere, Reason("failed-selftest", failed[name]))]
    if event.never_zero:
        readings = _used(groups, record.counts[name])
        # A log without times may list threads that never entered the section.
        zero_rows = groups.tally(readings.rows[readings.values == 0]) > 0
        zero = (totals == 0) | (zero_rows & groups.passes_with_times)
        return np.where(zero, np.nan, totals), [(in_any_pass(zero), IMPOSSIBLE_ZERO)]
    # Once one event is known to be filtered, another's zeros could mean the same.
    if _is_silent(groups, name) and any(
        record.event(other).never_zero and _is_silent(groups, other) for other in record.counts
    ):
        return None, [(groups.everywhere, Reason("maybe-filtered"))]
    return totals, []


def explain_gaps(groups: Groups, name: str, totals: Floats) -> Causes:
    """Why an event that has readings may have no total."""
    record, causes = groups.record, []
    scope = record.event(name).scope
    if _needs_whole_host(groups, scope):
        causes.append((groups.everywhere, Reason("host-only")))
    if scope == "node":
        causes.append((groups.any_row(groups.column("summed") == 1), Reason("summed-node")))
        causes.append((in_any_pass(_nodes_unknown(groups)), Reason("nodes-unknown")))
    if name not in record.refusals:
        counted = groups.tally(_used(groups, record.counts[name]).rows) > 0
        partial = in_any_pass(counted & ~known(totals)) & ~groups.any_row(~groups.has("gap", ""))
        causes.append(
            (partial, Reason("partly-missing", "hosts" if scope == "host" else "threads"))
        )
    return causes


def explain_absence(groups: Groups, name: str) -> Causes:
    """Why an event may have no readings. The last reason holds everywhere."""
    record = groups.record
    if name in record.refusals:
        return [(groups.everywhere, Reason("refused", record.refusals[name].text))]
    asked = np.array([name in each.events for each in record.passes])
    if not asked.any():
        return [(groups.everywhere, Reason("not-counted"))]
    causes = []
    for code in sorted(set(record.rows["gap"].cat.categories) - {""}):
        reason = Reason(code) if code == TIME_ONLY else Reason("withheld", record.note_text(code))
        causes.append(
            (groups.any_row(groups.has("gap", code) & asked[groups.column("pass")]), reason)
        )
    return [*causes, (groups.everywhere, Reason("not-for-section"))]


def _used(groups: Groups, readings: Readings) -> Readings:
    if groups.used.all():
        return readings
    used = groups.used[readings.rows]
    return Readings(readings.rows[used], readings.values[used])


def _is_silent(groups: Groups, name: str) -> bool:
    record = groups.record
    return record.event(name).needs_counter and not record.counts[name].values.any()


def _needs_whole_host(groups: Groups, scope: str) -> bool:
    return scope == "host" and "rank" in groups.keys


def _nodes_unknown(groups: Groups) -> Mask:
    unknown: Mask = groups.tally(groups.column("node") == NONE) > 0
    several: Mask = (groups.threads > 1) | (groups.tally(groups.column("summed") == 1) > 0)
    return unknown & several
