"""Reduces the rows of threads to one row for each pass, rank and call path or section.

A rank needs nothing from other ranks, so a large job is reduced batch by batch as it is read.
Everything but `--by thread` is computed from the result, which is a dict of frames:

    figures      the FIGURES and the conditions of each row
    counts ...   its counts, in one frame for each set of events, so that few cells are empty
    places       the hosts and NUMA nodes that its threads ran on
    shared NAME  for each such place, one reading of a count that the threads there share
    ranks        one row for each pass and rank, over all sections, which job.py needs
    threads      each thread's times; only for a job that was small enough to be read whole
    marked       for each pass, the time that the busiest rank spent in sections; see job.py

Where a rank reached a section by one call path, one row serves for the path and the section.
Otherwise each path has a row, and the section has one whose `path` is NONE. `is_section` is set
on the rows that stand for a section.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from perf_helper.analysis.job import marked_times, rank_totals
from perf_helper.model.arrays import Floats, Ints, combine, group_numbers, known
from perf_helper.model.cpus import event_table
from perf_helper.model.fields import COUNT, COVERAGE, NONE, SELF_COUNT, is_section_column
from perf_helper.model.profile import SECTION_KEYS, TIME_ONLY, CallTree, Profile, Tables

# More prefixes of an event's columns. They are NaN unless they apply.
PARTIAL = "partial:"  # the sum of the threads that have the count, if others lack it
ZERO = "zero:"  # 1 if a thread read 0 of an event that no running code can leave at 0
RANK, THREAD = ["pass", "rank"], ["pass", "rank", "thread"]
_TYPICAL_GHZ = 2.0

# These figures count the threads with a finished call, those with any call, and all of them.
FINISHED, STARTED, ALL = "threads", "started_threads", "all_threads"
# The figures, by how threads and then ranks combine, and by which threads take part. Each is the
# profile's column of that name, unless `_thread_figures` computes it.
_FIGURES_BY_RULE = {
    ("sum", ALL): ["missed", "other_cpu_seconds", "probed_seconds"],
    ("max", ALL): ["open_seconds"],
    ("sum", STARTED): ["total_busy_seconds", "total_cpu_seconds"],
    ("max", STARTED): [
        *("calls", "elapsed_seconds", "self_seconds"),
        *("most_busy_seconds", "most_cpu_seconds"),
    ],
    ("sum", FINISHED): [
        *("thread_seconds", "thread_busy_seconds", "pair_seconds", "wait_seconds", "lock_seconds"),
        *("mpi_seconds", "mpi_calls", "mpi_bytes"),
    ],
    ("max", FINISHED): ["seconds", "busy_seconds", "longest_call_seconds"],
    ("min", FINISHED): ["shortest_call_seconds"],
}
FIGURES = {name: rule for rule, names in _FIGURES_BY_RULE.items() for name in names}
_OF_THREADS = (
    *("thread", STARTED, "from_cycles", "elapsed_seconds"),
    *("most_busy_seconds", "total_busy_seconds", "most_cpu_seconds", "total_cpu_seconds"),
)


def thread_rows(profile: Profile, unit: list[str]) -> pd.DataFrame:
    """The profile's rows, with rows for whole sections, and the figures that need the call tree.

    `unit` is RANK, or THREAD to treat each thread as a rank of its own.
    """
    rows = profile.rows.assign(**_overhead(profile.rows, profile.tree), is_section=True)
    is_split = rows.groupby(["pass", "rank", "section"])["path"].transform("nunique") > 1
    is_split |= rows["section"].isin(rows.loc[rows["remainder_seconds"] != 0, "section"])
    rows["undivided"] = rows.duplicated(SECTION_KEYS, keep=False) & is_split
    if is_split.any():
        split = replace(profile, rows=rows[is_split].drop(columns=["is_section", "undivided"]))
        sections = split.by_section(summed=["pair_seconds", "has_helpers"])
        # What is known only for a whole section says nothing about one of its paths.
        numbers = rows.select_dtypes(float).columns.drop(["missed", "pair_ns"])
        of_section = [name for name in numbers if is_section_column(name, profile.host_events)]
        rows.loc[rows["undivided"], of_section] = np.nan
        sections = sections.assign(path=np.int32(NONE), is_section=True, undivided=False)
        rows = pd.concat([rows.assign(is_section=~is_split), sections], ignore_index=True)
    rows["from_cycles"] = (rows["calls"] != 0) & rows["seconds"].isna() & ~rows["summed"]
    if unit == RANK:
        rows = _with_mpi_of_rank(rows)
    if profile.processes["wall_seconds"].notna().any():
        rows["self_seconds"] = _self_seconds(rows, profile.tree, unit)
    return rows


def reduce_rows(profile: Profile, rows: pd.DataFrame, unit: list[str], is_small: bool) -> Tables:
    """`rows` are from `thread_rows`."""
    keys = [*unit, "section", "path", "is_section"]
    group, reduced = group_numbers(rows[keys])
    figures = _thread_figures(profile, rows, unit)
    columns = {}
    for name in (FINISHED, STARTED, ALL):
        columns[name] = np.bincount(group[figures[name]], minlength=len(reduced)).astype(np.int32)
    for (rule, over), names in _FIGURES_BY_RULE.items():
        values = np.column_stack([figures[name] for name in names])
        combined = combine(values, np.where(figures[over], group, NONE), len(reduced), rule)
        columns.update(zip(names, combined.T))
    for name, holds in _conditions(rows).items():
        columns[name] = combine(holds, group, len(reduced), "any")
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
        **_shared_counts(profile, rows[figures[FINISHED]], keys),
        "ranks": rank_totals(profile, _own_cost(profile.rows)),
        "marked": marked_times(profile),
    }
    if is_small:
        own = {name: figures[name] for name in _OF_THREADS}
        own.update(most_busy_thread=figures["thread"], most_cpu_thread=figures["thread"])
        tables["threads"] = pd.DataFrame({**dict(rows[keys]), **own})
    return tables


def _thread_figures(profile: Profile, rows: pd.DataFrame, unit: list[str]) -> dict[str, Floats]:
    column = {str(name): rows[name].to_numpy() for name in rows.select_dtypes(exclude="category")}
    no_counts = np.full(len(rows), np.nan)
    cycles = column.get(COUNT + event_table(profile.cpu).cycles, no_counts)
    finished, is_mpi = column["calls"] != 0, (rows["kind"] == "mpi").to_numpy()

    # A log without times gives cycles in their place. `Groups` divides them by the clock.
    seconds = np.where(column["from_cycles"], cycles / 1e9, column["seconds"])
    elapsed = np.where(finished, seconds, 0) + column["open_seconds"]
    waits = np.nan_to_num(column["wait_seconds"]) + np.nan_to_num(column["mpi_seconds"])
    waits += column["open_seconds"] * is_mpi
    busy = np.where(column["common_time"], np.nan, np.maximum(elapsed - waits, 0))
    if unit == THREAD:  # Another tool may have timed only the whole run.
        elapsed = np.where(column["common_time"] & ~column["summed"], np.nan, elapsed)
    else:
        column.update(mpi_seconds=column["rank_mpi_seconds"], mpi_calls=column["rank_mpi_calls"])
    if profile.processes["wall_seconds"].isna().all():
        column["self_seconds"] = np.where(rows["self"] == "all", seconds, column["self_seconds"])

    # All threads are compared by one measure, even if only some of them counted task-clock.
    cpu_seconds = column.get(COUNT + "task-clock", no_counts) / 1e9
    lacks_clock = pd.Series(finished & ~known(cpu_seconds))
    by_cycles = lacks_clock.groupby([column[key] for key in (*unit, "section", "path")])
    hertz = 1e9 * (profile.cpu.constant("nominal_ghz") or _TYPICAL_GHZ)
    cpu_seconds = np.where(by_cycles.transform("any"), cycles / hertz, cpu_seconds)

    has_bytes = is_mpi & (rows["sized_calls"] == rows["mpi_calls"])
    has_locks = (rows["kind"] == "region") & bool((profile.processes["format"] >= 2).all())
    return {
        **column,
        FINISHED: finished,
        STARTED: finished | (column["open_seconds"] > 0),
        ALL: np.ones(len(rows), bool),
        "seconds": seconds,
        "thread_seconds": np.where(column["summed"], column["thread_seconds"], seconds),
        "elapsed_seconds": elapsed,
        **dict.fromkeys(["busy_seconds", "most_busy_seconds"], busy),
        **dict.fromkeys(["thread_busy_seconds", "total_busy_seconds"], busy),
        **dict.fromkeys(["most_cpu_seconds", "total_cpu_seconds"], cpu_seconds),
        "shortest_call_seconds": column["shortest"],
        "longest_call_seconds": column["longest"],
        "mpi_bytes": np.where(has_bytes, column["bytes"], np.nan),
        "lock_seconds": np.where(has_locks, column["lock_seconds"], np.nan),
    }


def _conditions(rows: pd.DataFrame) -> dict[str, pd.Series[bool]]:
    """Each holds for a rank if it holds for any of its threads."""
    return {
        **{name: rows[name] for name in ("team", "dropped", "summed", "undivided", "from_cycles")},
        "common_time": rows["common_time"] & ~rows["summed"],
        "has_time": rows["seconds"].notna(),
        "time_only": rows["gap"] == TIME_ONLY,
        "left_open": rows["open"] & (rows["missed"] == 0),
        "has_workers": rows["thread"] > 0,
        "has_helpers": rows["has_helpers"] > 0,
        "has_caller": rows["parent"] != NONE,
        "many_callers": rows["parents"] == "many",
        "overlaps": rows["self"].isin(["overlap", "mixed"]),
        "badly_nested": rows["self"].isin(["overlap", "mixed", "open"]),
        "no_node": rows["node"] == NONE,
    }


def _own_cost(rows: pd.DataFrame) -> Floats:
    """What each row's start and stop cost, and the snapshots that held it up."""
    estimated = (rows["calls"] + rows["reentries"]) * rows["pair_ns"] / 1e9
    markers = np.fmax(estimated.to_numpy(), rows["team_seconds"].to_numpy())
    return np.asarray(np.where(rows["gap"] == TIME_ONLY, 0, markers) + rows["paused_seconds"])


def _overhead(rows: pd.DataFrame, tree: CallTree) -> dict[str, Floats]:
    """What measuring a path and its descendants cost, and whether other threads measured any."""
    own_cost = _own_cost(rows)
    # Each row is listed under its own path first, and again under each ancestor.
    sources, paths = tree.ancestors(rows["path"].to_numpy())
    listed = rows[["pass", "rank", "thread"]].iloc[sources].assign(path=paths)
    number, threads = group_numbers(listed)
    team, teams = group_numbers(threads[["pass", "rank", "path"]])
    by_thread = combine(own_cost[sources], number, len(threads), "sum")
    by_team = combine(by_thread, team, len(teams), "max")
    own_thread = number[: len(rows)]
    own_team = team[own_thread]

    # The serial thread, and a team under the team calls, waits for the thread that pays most.
    cost = np.where(rows["serial"] | rows["team"], by_team[own_team], by_thread[own_thread])
    # A row without markers has its cost from the reader.
    cost = np.where(rows["gap"] == TIME_ONLY, rows["team_seconds"] + own_cost, cost)
    seconds = rows["seconds"].fillna(0)
    finished_share = (seconds / (seconds + rows["open_seconds"])).fillna(0)
    has_helpers = np.bincount(team) > np.bincount(own_team, minlength=len(teams))
    return {
        "pair_seconds": np.minimum(cost * finished_share, seconds),
        "has_helpers": has_helpers[own_team].astype(float),
    }


def _with_mpi_of_rank(rows: pd.DataFrame) -> pd.DataFrame:
    """Gives each row of an MPI call the time and calls of all the rank's threads together."""
    is_call = (rows["kind"] == "mpi") & (rows["mpi_calls"] > 0)
    if not is_call.any():
        return rows
    calls = rows[is_call].groupby(["pass", "rank", "section", "path"])
    totals = calls[["rank_mpi_seconds", "rank_mpi_calls"]].transform("sum")
    seconds = rows["seconds"].mask(is_call, totals["rank_mpi_seconds"])
    return rows.assign(
        seconds=seconds,
        mpi_seconds=rows["mpi_seconds"].mask(is_call, seconds),
        calls=rows["calls"].mask(is_call, totals["rank_mpi_calls"]),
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

    # If the children's times add up to more than the parent's, they ran on different threads.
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
    return np.where(rows["self"] == "all", rows[COUNT + event], own)


def _counts(profile: Profile, rows: pd.DataFrame, group: Ints, keys: pd.DataFrame) -> Tables:
    """Sums over the threads with a finished call. The others are in the group NONE."""
    if not profile.events:
        return {}

    def add_up(values: Floats) -> Floats:
        return combine(values.astype(float), group, len(keys), "sum").T

    counts = rows[[COUNT + event for event in profile.events]].to_numpy()
    totals, has_zero = add_up(counts), add_up(counts == 0) > 0
    own = add_up(np.column_stack([_self_counts(rows, event) for event in profile.events]))
    is_partial = ~known(totals) & (add_up(known(counts)) > 0)
    partial = np.where(is_partial, add_up(np.nan_to_num(counts)), np.nan)
    columns = {}
    for number, event in enumerate(profile.events):
        columns[COUNT + event], columns[SELF_COUNT + event] = totals[number], own[number]
        columns[PARTIAL + event] = partial[number]
        if profile.event(event).never_zero:
            columns[ZERO + event] = np.where(has_zero[number], 1.0, np.nan)
        if COVERAGE + event in rows:
            shares = rows[COVERAGE + event].to_numpy()
            scaled = np.where(known(shares), group, NONE)
            columns[COVERAGE + event] = combine(shares, scaled, len(keys), "min")

    tables: dict[str, list[pd.DataFrame]] = {}
    for positions in keys.groupby("pass").indices.values():
        of_pass = {name: values[positions] for name, values in columns.items()}
        kept = {name: values for name, values in of_pass.items() if _is_needed(name, of_pass)}
        table = pd.DataFrame({**dict(keys.iloc[positions]), **kept})
        if kept:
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
