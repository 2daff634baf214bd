"""Reduces the rows of threads to one row for each pass, rank and call path or section.

A rank needs nothing from other ranks, so a large job is reduced batch by batch as it is read.
Everything but `--by thread` is computed from the result, which is a dict of frames:

    figures      the FIGURES of each row, and conditions such as `team`
    counts ...   its counts, in one frame for each set of events, so that few cells are empty
    places       the hosts and NUMA nodes that its threads ran on
    shared NAME  for each such place, one reading of a count that the threads there share
    ranks        one row for each pass and rank, over all sections, which job.py needs
    threads      each thread's times; only for a job that was small enough to be read whole
    outermost    the outermost calls of the busiest rank, which wall.py needs

Where a rank reached a section by one call path, one row stands for the path and the section.
Otherwise each path has a row, and the section has one whose `path` is NONE. `is_section` is set
on the rows that stand for a section.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from perf_helper.analysis.job import rank_totals
from perf_helper.analysis.wall import outermost_calls
from perf_helper.model.arrays import Floats, Ints, Mask, combine, group_numbers, known
from perf_helper.model.calltree import CallTree
from perf_helper.model.events import event_table
from perf_helper.model.fields import COUNT, COVERAGE, NONE, SELF_COUNT, is_section_column
from perf_helper.model.profile import SECTION_KEYS, TIME_ONLY, Profile, Tables

# More prefixes of an event's columns. They are NaN unless they apply.
PARTIAL = "partial:"  # the sum of the threads that have the count, if others lack it
ZERO = "zero:"  # 1 if a thread read 0 of an event that all code raises
_TYPICAL_GHZ = 2.0


class Figure(NamedTuple):
    rule: str  # how threads combine, and then ranks: sum, max or min. One NaN makes the result NaN.
    over: str  # which threads: those with a finished call, those with any call, or all


FINISHED, STARTED, ALL = "threads", "started_threads", "all_threads"  # figures that count them
FIGURES = {
    FINISHED: Figure("sum", ALL),
    STARTED: Figure("sum", ALL),
    ALL: Figure("sum", ALL),
    "missed": Figure("sum", ALL),
    "open_seconds": Figure("max", ALL),
    "other_cpu_seconds": Figure("sum", ALL),
    "probed_seconds": Figure("sum", ALL),
    "seconds": Figure("max", FINISHED),
    "thread_seconds": Figure("sum", FINISHED),
    "busy_seconds": Figure("max", FINISHED),
    "thread_busy_seconds": Figure("sum", FINISHED),
    "shortest_call_seconds": Figure("min", FINISHED),
    "longest_call_seconds": Figure("max", FINISHED),
    "pair_seconds": Figure("sum", FINISHED),
    "own_pair_seconds": Figure("sum", FINISHED),
    "wait_seconds": Figure("sum", FINISHED),
    "mpi_seconds": Figure("sum", FINISHED),
    "mpi_calls": Figure("sum", FINISHED),
    "mpi_bytes": Figure("sum", FINISHED),
    "lock_seconds": Figure("sum", FINISHED),
    "calls": Figure("max", STARTED),
    "elapsed_seconds": Figure("max", STARTED),
    "self_seconds": Figure("max", STARTED),
    "most_busy_seconds": Figure("max", STARTED),
    "total_busy_seconds": Figure("sum", STARTED),
    "most_cpu_seconds": Figure("max", STARTED),
    "total_cpu_seconds": Figure("sum", STARTED),
}
_OF_THREADS = (
    *(STARTED, "from_cycles", "elapsed_seconds", "most_busy_seconds", "total_busy_seconds"),
    *("most_cpu_seconds", "total_cpu_seconds"),
)


def unit_keys(by_thread: bool) -> list[str]:
    return ["pass", "rank", "thread"] if by_thread else ["pass", "rank"]


def thread_rows(profile: Profile, by_thread: bool) -> pd.DataFrame:
    """The profile's rows, with rows for whole sections, and the figures that need the call tree."""
    rows = profile.rows.assign(**_overhead(profile.rows, profile.tree), is_section=True)
    is_split = rows.groupby(["pass", "rank", "section"])["path"].transform("nunique") > 1
    is_split |= rows["section"].isin(rows.loc[rows["remainder_seconds"] != 0, "section"])
    rows["undivided"] = rows.duplicated(SECTION_KEYS, keep=False) & is_split
    if is_split.any():
        split = replace(profile, rows=rows[is_split].drop(columns=["is_section", "undivided"]))
        sections = split.by_section(summed=["pair_seconds", "has_helpers"])
        # What is known only for a whole section says nothing about one of its paths.
        for name in rows.select_dtypes(float).columns.drop(["missed", "pair_ns"]):
            if is_section_column(name, profile.host_events):
                rows[name] = rows[name].mask(rows["undivided"])
        sections = sections.assign(path=np.int32(NONE), is_section=True, undivided=False)
        rows = pd.concat([rows.assign(is_section=~is_split), sections], ignore_index=True)
    if not by_thread:
        rows = _with_mpi_of_rank(rows)
    if profile.processes["wall_seconds"].notna().any():
        rows["self_seconds"] = _self_seconds(rows, profile.tree, unit_keys(by_thread))
    return rows


def reduce_rows(
    profile: Profile, rows: pd.DataFrame, by_thread: bool, keep_threads: bool
) -> Tables:
    """`rows` are from `thread_rows`. With `by_thread`, each thread is treated as a rank."""
    keys = [*unit_keys(by_thread), "section", "path", "is_section"]
    group, reduced = group_numbers(rows[keys])
    figures = thread_figures(profile, rows, by_thread)
    alike = defaultdict(list)
    for name in FIGURES:
        alike[FIGURES[name], figures[name].dtype].append(name)
    columns: dict[str, Floats] = {}
    for ((rule, over), _), names in alike.items():
        values = np.column_stack([figures[name] for name in names])
        combined = combine(values, np.where(figures[over], group, NONE), len(reduced), rule)
        columns.update(zip(names, combined.T))
    for name in sorted(figures.keys() - FIGURES.keys()):
        columns[name] = combine(figures[name], group, len(reduced), "any")
    for name in ("busy", "cpu"):
        is_most = figures[f"most_{name}_seconds"] == columns[f"most_{name}_seconds"][group]
        chosen = np.where(is_most, group, NONE)
        columns[f"most_{name}_thread"] = combine(rows["thread"], chosen, len(reduced), "min")
    gaps = rows["gap"].cat
    gap = gaps.categories[combine(gaps.codes, group, len(reduced), "max")]
    places = rows.groupby([*keys, "host", "node"], observed=True)["seconds"].max()
    tables = {
        "figures": pd.DataFrame({**dict(reduced), **columns, "gap": pd.Categorical(gap)}),
        **_counts(profile, rows, np.where(figures[FINISHED], group, NONE), reduced),
        "places": places.reset_index(),
        **_shared_counts(profile, rows[figures[FINISHED] > 0], keys),
        "ranks": rank_totals(profile, _own_cost(profile.rows)),
        "outermost": outermost_calls(profile),
    }
    if keep_threads:
        own = {name: figures[name] for name in _OF_THREADS}
        for name in ("thread", "most_busy_thread", "most_cpu_thread"):
            own[name] = rows["thread"].to_numpy()
        tables["threads"] = pd.DataFrame({**dict(rows[keys]), **own})
    return tables


def thread_figures(profile: Profile, rows: pd.DataFrame, by_thread: bool) -> dict[str, Floats]:
    """Each row's FIGURES, and then its conditions, which hold for a rank if for any thread."""
    column = {name: rows[name].to_numpy() for name in rows.select_dtypes(exclude="category")}
    no_counts = np.full(len(rows), np.nan)
    cycles = column.get(COUNT + event_table(profile.cpu).cycles, no_counts)
    finished, running = column["calls"] != 0, column["open_seconds"] > 0

    # A log without times gives cycles in their place. `Groups` divides them by the clock.
    has_time = known(column["seconds"])
    from_cycles = finished & ~has_time & ~column["summed"]
    seconds = np.where(from_cycles, cycles / 1e9, column["seconds"])
    elapsed = np.where(finished, seconds, 0) + column["open_seconds"]
    waits = np.nan_to_num(column["wait_seconds"]) + np.nan_to_num(column["mpi_seconds"])
    waits += column["open_seconds"] * _is_one_of(rows["kind"], "mpi")
    busy = np.where(column["common_time"], np.nan, np.maximum(elapsed - waits, 0))
    common_time = column["common_time"] & ~column["summed"]
    self_seconds = column["self_seconds"]
    if profile.processes["wall_seconds"].isna().all():
        self_seconds = np.where(rows["self"] == "all", seconds, self_seconds)

    # All threads are compared by one measure, even if only some of them counted task-clock.
    cpu_seconds = column.get(COUNT + "task-clock", no_counts) / 1e9
    lacks_clock = pd.Series(finished & ~known(cpu_seconds))
    if lacks_clock.any():
        teams = [column[key] for key in (*unit_keys(by_thread), "section", "path")]
        hertz = 1e9 * (profile.cpu.constant("nominal_ghz") or _TYPICAL_GHZ)
        by_cycles = lacks_clock.groupby(teams).transform("any")
        cpu_seconds = np.where(by_cycles, cycles / hertz, cpu_seconds)

    is_sized = _is_one_of(rows["kind"], "mpi") & (column["sized_calls"] == column["mpi_calls"])
    times_locks = _is_one_of(rows["kind"], "region") & (profile.processes["format"] >= 2).all()
    mpi = "mpi" if by_thread else "rank_mpi"
    return {
        FINISHED: finished.astype(np.int32),
        STARTED: (finished | running).astype(np.int32),
        ALL: np.ones(len(rows), np.int32),
        **{name: column[name] for name in ("calls", "missed", "wait_seconds", "pair_seconds")},
        **{name: column[name] for name in ("open_seconds", "other_cpu_seconds", "probed_seconds")},
        "seconds": seconds,
        "thread_seconds": np.where(column["summed"], column["thread_seconds"], seconds),
        "elapsed_seconds": np.where(common_time & by_thread, np.nan, elapsed),
        "self_seconds": self_seconds,
        **dict.fromkeys(["busy_seconds", "most_busy_seconds"], busy),
        **dict.fromkeys(["thread_busy_seconds", "total_busy_seconds"], busy),
        **dict.fromkeys(["most_cpu_seconds", "total_cpu_seconds"], cpu_seconds),
        "shortest_call_seconds": column["shortest"],
        "longest_call_seconds": column["longest"],
        "own_pair_seconds": column["calls"] * column["pair_ns"] / 1e9,
        "mpi_seconds": column[f"{mpi}_seconds"],
        "mpi_calls": column[f"{mpi}_calls"],
        "mpi_bytes": np.where(is_sized, column["bytes"], np.nan),
        "lock_seconds": np.where(times_locks, column["lock_seconds"], np.nan),
        # Conditions
        **{name: column[name] for name in ("team", "dropped", "summed", "undivided")},
        "common_time": common_time,
        "has_time": has_time,
        "from_cycles": from_cycles,
        "time_only": _is_one_of(rows["gap"], TIME_ONLY),
        "left_open": column["open"] & (column["missed"] == 0),
        "has_workers": column["thread"] > 0,
        "has_helpers": column["has_helpers"] > 0,
        "has_caller": column["parent"] != NONE,
        "many_callers": _is_one_of(rows["parents"], "many"),
        "has_nested": ~_is_one_of(rows["self"], "all"),
        "overlaps": _is_one_of(rows["self"], "overlap", "mixed"),
        "badly_nested": _is_one_of(rows["self"], "overlap", "mixed", "open"),
        "no_node": column["node"] == NONE,
    }


def _is_one_of(texts: pd.Series[str], *wanted: str) -> Mask:
    return np.asarray(texts.cat.categories.isin(wanted)[texts.cat.codes.to_numpy()])


def _own_cost(rows: pd.DataFrame) -> Floats:
    """What each row's start and stop cost, and the snapshots that held it up."""
    estimated = (rows["calls"] + rows["reentries"]) * rows["pair_ns"] / 1e9
    markers = np.fmax(estimated.to_numpy(), rows["team_seconds"].to_numpy())
    has_markers = ~_is_one_of(rows["gap"], TIME_ONLY)
    return np.asarray(np.where(has_markers, markers, 0) + rows["paused_seconds"].to_numpy())


def _overhead(rows: pd.DataFrame, tree: CallTree) -> dict[str, Floats]:
    """What measuring a path and its descendants cost, and whether other threads measured any."""
    own_cost = _own_cost(rows)
    # Each row is listed under its own path first, and again under each ancestor.
    sources, paths = tree.ancestors(rows["path"].to_numpy())
    listed = rows[["pass", "rank", "thread"]].iloc[sources].assign(path=paths)
    lane, lanes = group_numbers(listed)
    team, teams = group_numbers(lanes[["pass", "rank", "path"]])
    own_lane = lane[: len(rows)]
    by_lane = combine(own_cost[sources], lane, len(lanes), "sum")
    by_team = combine(by_lane, team, len(teams), "max")

    # The serial thread, and a team under the team calls, waits for the thread that pays most.
    cost = np.where(rows["serial"] | rows["team"], by_team[team[own_lane]], by_lane[own_lane])
    # A row without markers has its cost from the reader.
    cost = np.where(_is_one_of(rows["gap"], TIME_ONLY), rows["team_seconds"] + own_cost, cost)
    seconds = rows["seconds"].fillna(0)
    finished_share = (seconds / (seconds + rows["open_seconds"])).fillna(0)
    has_helpers = np.bincount(team) > np.bincount(team[own_lane], minlength=len(teams))
    return {
        "pair_seconds": np.minimum(cost * finished_share, seconds),
        "has_helpers": has_helpers[team[own_lane]].astype(float),
    }


def _with_mpi_of_rank(rows: pd.DataFrame) -> pd.DataFrame:
    """Gives each row of an MPI call the time and calls of all the rank's threads together."""
    is_call = (rows["kind"] == "mpi") & (rows["mpi_calls"] > 0)
    if not is_call.any():
        return rows
    calls = rows[is_call].groupby(["pass", "rank", "section", "path"])
    totals = calls[["rank_mpi_seconds", "rank_mpi_calls"]].transform("sum")
    sources = {"seconds": "seconds", "mpi_seconds": "seconds", "calls": "calls"}
    return rows.assign(
        **{name: rows[name].mask(is_call, totals[f"rank_mpi_{sources[name]}"]) for name in sources}
    )


def _self_seconds(rows: pd.DataFrame, tree: CallTree, unit: list[str]) -> Floats:
    """For each row, its rank's time in the path, less its children and pauses for snapshots."""
    is_path = rows["path"].to_numpy() != NONE
    calls = rows.loc[is_path, ["pass", "rank", "thread", "section", "path"]]
    calls["seconds"] = rows["seconds"].fillna(0) + rows["open_seconds"]
    calls["parent"] = tree.parent[calls["path"]]
    number, paths = group_numbers(calls[[*unit, "section", "path", "parent"]])
    paths["seconds"] = combine(calls["seconds"], number, len(paths), "max")
    running = calls["seconds"] - rows.loc[is_path, "paused_seconds"]
    paths["running"] = combine(running, number, len(paths), "max")

    # Children whose times do not fit one after another ran side by side, on several threads.
    parents = [*unit, "parent"]
    in_turn = paths.groupby(parents)["seconds"].sum()
    by_thread = calls.groupby(["pass", "rank", "thread", "parent"])["seconds"].sum()
    children = {"in_turn": in_turn, "side_by_side": by_thread.groupby(parents).max()}
    paths = paths.join(pd.DataFrame(children), on=[*unit, "path"]).fillna(0)
    nested = paths["in_turn"].where(paths["in_turn"] <= paths["seconds"], paths["side_by_side"])
    paths["self"] = (paths["running"] - nested).clip(lower=0)

    result = np.empty(len(rows))
    result[is_path] = paths["self"].to_numpy()[number]
    if not is_path.all():
        keys = [*unit, "section"]
        sums = paths.groupby(keys)["self"].sum()
        result[~is_path] = rows.loc[~is_path, keys].join(sums, on=keys)["self"]
    return result


def _self_counts(rows: pd.DataFrame, event: str) -> Floats:
    own = rows.get(SELF_COUNT + event, np.nan)
    return np.where(_is_one_of(rows["self"], "all"), rows[COUNT + event], own)


def _counts(profile: Profile, rows: pd.DataFrame, group: Ints, keys: pd.DataFrame) -> Tables:
    """Sums over the threads with a finished call. The others are in the group NONE."""
    columns = {}
    for event in profile.events:
        counts = rows[COUNT + event].to_numpy()
        parts = [counts, _self_counts(rows, event), np.nan_to_num(counts)]
        total, own, partial = combine(np.column_stack(parts), group, len(keys), "sum").T
        is_partial = ~known(total) & combine(known(counts), group, len(keys), "any")
        columns[COUNT + event], columns[SELF_COUNT + event] = total, own
        columns[PARTIAL + event] = np.where(is_partial, partial, np.nan)
        if profile.event(event).never_zero:
            has_zero = combine(counts == 0, group, len(keys), "any")
            columns[ZERO + event] = np.where(has_zero, 1.0, np.nan)
        if COVERAGE + event in rows:
            shares = rows[COVERAGE + event].to_numpy()
            scaled = np.where(known(shares), group, NONE)
            columns[COVERAGE + event] = combine(shares, scaled, len(keys), "min")

    tables: dict[str, list[pd.DataFrame]] = {}
    for positions in keys.groupby("pass").indices.values():
        own = {name: values[positions] for name, values in columns.items()}
        kept = {name: values for name, values in own.items() if _is_needed(name, own)}
        table = pd.DataFrame({**dict(keys.iloc[positions]), **kept})
        tables.setdefault(" ".join(["counts", *kept]), []).append(table)
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}


def _is_needed(name: str, columns: dict[str, Floats]) -> bool:
    """An absent column is all NaN, except that absent self counts equal the counts."""
    if name.startswith(SELF_COUNT):
        counts = columns[COUNT + name.removeprefix(SELF_COUNT)]
        return not np.array_equal(columns[name], counts, equal_nan=True)
    return bool(known(columns[name]).any())


def _shared_counts(profile: Profile, rows: pd.DataFrame, keys: list[str]) -> Tables:
    """Each reading comes with the time that it covers, since the longest one is used."""
    readings = {"host_seconds": ("host_seconds", rows["host_seconds"].to_numpy())}
    for event in profile.events:
        scope = profile.event(event).scope
        if scope == "host":
            readings[COUNT + event] = "host_seconds", rows[COUNT + event].to_numpy()
        elif scope == "node":
            readings[COUNT + event] = "seconds", rows[COUNT + event].to_numpy()
            readings[SELF_COUNT + event] = "seconds", _self_counts(rows, event)
    tables, places = {}, [*keys, "host", "node"]
    for name, (time, values) in readings.items():
        if known(values).any():
            table = rows[places].assign(seconds=rows[time].fillna(0), value=values)
            table = table.dropna(subset="value").sort_values(["seconds", "value"])
            tables[f"shared {name}"] = table.drop_duplicates(places, keep="last")
    return tables
