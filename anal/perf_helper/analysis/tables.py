"""The DataFrames that users see: the call tree, the sections, and tidy tables of values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.analysis.flagging import Flagger
from perf_helper.analysis.reduce import STARTED
from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import Floats, in_any_pass, known
from perf_helper.model.fields import NONE
from perf_helper.model.profile import Profile
from perf_helper.model.values import STATUSES, Values

# Even if no rank is late, an MPI call takes somewhat longer than the shortest one.
_USUAL_OVER_SHORTEST, _JITTER_SECONDS = 1.25, 5e-6
# A pessimistic network. Time beyond what a call would take on it counts as waiting.
_WORST_LATENCY, _WORST_BYTES_PER_SECOND = 1e-3, 5e7


def path_labels(profile: Profile) -> list[str]:
    return [" > ".join(map(profile.label, path)) for path in profile.tree.paths]


def tree_table(places: pd.DataFrame, flagger: Flagger) -> pd.DataFrame:
    """One row for each path, indexed by its number: depth first, the longest sibling first."""
    profile = flagger.totals.profile
    table = places.assign(**_sizes(flagger)).set_index("path").sort_index()
    by_length = table["seconds"].rank(method="first", ascending=False, na_option="bottom").tolist()
    orders: list[tuple[float, ...]] = []
    for number, parent in enumerate(profile.tree.parent):
        orders.append((*(() if parent == NONE else orders[parent]), by_length[number]))
    table.insert(0, "path", pd.Series(profile.tree.paths, dtype=object))
    table.insert(1, "call_path", path_labels(profile))
    table.insert(3, "name", [profile.name_of(section) for section in table["section"]])
    table.insert(4, "depth", [len(order) - 1 for order in orders])
    return table.iloc[sorted(range(len(orders)), key=orders.__getitem__)].rename_axis(None)


def section_table(tree: pd.DataFrame, flagger: Flagger) -> pd.DataFrame:
    """One row for each section, under the caller in which it spent longest."""
    totals, groups, calls = flagger.totals, flagger.totals.groups, flagger.totals.profile.tree
    main = tree.sort_values("seconds", ascending=False, kind="stable").drop_duplicates("section")
    callers = np.append(calls.section, NONE)[calls.parent[main.index]]
    nesting = _walk(dict(zip(main["section"], callers.tolist())))
    table = groups.keys.set_index("section")
    table["name"] = [totals.profile.name_of(section) for section in table.index]
    table["parent"] = pd.Series({key: value[0] for key, value in nesting.items()}, dtype="Int64")
    table["depth"] = pd.Series({key: value[1] for key, value in nesting.items()})
    ends = pd.Series([path[-2:] for path in tree["path"]]).groupby(tree["section"].to_numpy())
    table["many_parents"] = groups.having("many_callers") | (ends.nunique() > 1)
    table["team"] = flagger.team
    table["ranks"] = groups.rows.groupby("section")["rank"].nunique()
    table["threads"] = (~groups.holds("summed") * groups.started_threads).max(axis=1).astype(int)
    table["passes"] = totals.present.sum(axis=1)
    table = table.assign(**_sizes(flagger)).join(_slowest_threads(totals))
    return table.loc[list(nesting)].rename_axis("section").reset_index()


def _sizes(flagger: Flagger) -> dict[str, Floats]:
    totals = flagger.totals
    early = np.array([bool(each.ended_early) for each in totals.profile.passes])
    return {
        "calls": totals.mean("calls"),
        "seconds": totals.mean("elapsed_seconds"),
        "self_seconds": totals.mean("self_seconds"),
        "unfinished": flagger.unfinished | in_any_pass(totals.best(totals.present) & early),
    }


def _walk(parents: Mapping[int, int]) -> dict[int, tuple[int | None, int]]:
    """Each section's parent and depth, depth first. Sections that enclose each other are cut."""
    children: dict[int, list[int]] = {section: [] for section in (*parents, NONE)}
    for section in sorted(parents, reverse=True):
        children[parents[section]].append(section)
    nesting: dict[int, tuple[int | None, int]] = {}
    for root in sorted(parents, key=lambda section: (parents[section] != NONE, section)):
        pending = [(root, NONE, 0)]
        while pending:
            section, parent, depth = pending.pop()
            if section not in nesting:
                nesting[section] = (None if parent == NONE else parent, depth)
                pending += [(child, section, depth + 1) for child in children[section]]
    return nesting


def _slowest_threads(totals: Totals) -> pd.DataFrame:
    """By mean time over passes: the slowest thread, and the one furthest above its rank's mean."""
    groups = totals.groups
    name = groups.finest
    rows, cells = groups.tables[name], groups.cells(name)
    unit = ["rank", "thread"] if "thread" in rows else ["rank"]
    busy = groups.column("most_busy_seconds", name)
    chosen = (cells != NONE) & (rows[STARTED] > 0) & known(busy)
    chosen &= totals.best(totals.present).ravel()[cells]
    by_cpu = totals.compares_cpu_time[cells // groups.shape[1]]

    def work(column: str) -> Floats:
        """A column by the measure that shows the section's balance."""
        cpu, wall = (groups.column(column.format(time), name) for time in ("cpu", "busy"))
        return np.asarray(np.where(by_cpu, cpu, wall)[chosen])

    times = rows.loc[chosen, ["section", *unit, STARTED, "most_busy_thread"]].assign(
        busy=busy[chosen],
        all_busy=groups.column("total_busy_seconds", name)[chosen],
        work=work("most_{}_seconds"),
        all_work=work("total_{}_seconds"),
        most_work_thread=work("most_{}_thread"),
    )
    over_passes = times.groupby(["section", *unit])
    means = over_passes[[STARTED, "busy", "all_busy", "work", "all_work"]].mean()
    means = means.join(over_passes[["most_busy_thread", "most_work_thread"]].first()).reset_index()

    def worst(time: str, among: list[str]) -> pd.DataFrame:
        sums = means.groupby(among)[[f"all_{time}", STARTED]].transform("sum")
        ratio = means[time] / (sums[f"all_{time}"] / sums[STARTED])
        table: pd.DataFrame = means[["section", "rank"]]
        table = table.assign(thread=means[f"most_{time}_thread"], ratio=ratio)
        table = table.sort_values("ratio", ascending=False, kind="stable")
        table = table.drop_duplicates("section").set_index("section")
        return table.astype({"rank": "Int64", "thread": "Int64"})

    slowest = worst("busy", ["section"]).add_prefix("slowest_")
    uneven = worst("work", ["section", "rank"]).add_prefix("uneven_")
    ranks = means.groupby(["section", "rank"])["busy"].max().groupby("section")
    return slowest.join(uneven).assign(slowest_rank_ratio=ranks.max() / ranks.mean())


def transfer_shares(places: pd.DataFrame, totals: Totals) -> pd.Series[float]:
    """For each section, the estimated share of its time in MPI that is not waiting for a late rank.

    The shortest call of any rank found the others ready, so it tells what a transfer takes. The
    arguments are by path.
    """
    profile, ranks = totals.profile, totals.groups.ranks.max(axis=1)
    per_call = _USUAL_OVER_SHORTEST * totals.mean("shortest_call_seconds") + _JITTER_SECONDS
    whole = ranks * totals.mean("mpi_seconds")
    transfer = np.minimum(ranks * totals.mean("mpi_calls") * per_call, whole)
    names = pd.Series([profile.name_of(section) for section in places["section"]])
    logged = pd.Series(ranks * totals.mean("mpi_bytes"))
    # Receives log no bytes, but cannot get more than all sends together.
    logged = logged.mask(names.str.match("MPI_(Recv|Wait|Probe)"), logged.sum(min_count=1))
    sent = logged.mask(names.str.match("MPI_Barrier"), 0).to_numpy()
    worst = ranks * totals.mean("mpi_calls") * _WORST_LATENCY + sent / _WORST_BYTES_PER_SECOND
    transfer = np.fmin(transfer, worst)
    callers = [profile.tree.paths[number] for number in places["path"]]
    calls = pd.DataFrame({"section": callers, "transfer": transfer, "whole": whole})
    calls = calls[places["section"].map(profile.kinds) == "mpi"]
    sums = calls.explode("section").groupby("section").sum(min_count=1)
    return sums["transfer"] / sums["whole"]


def tidy(keys: pd.DataFrame, columns: Sequence[Values], names: Sequence[str]) -> pd.DataFrame:
    """A row for each of `keys` and each column. `names` are the table's columns after the keys."""
    table = keys.iloc[np.repeat(np.arange(len(keys)), len(columns))].reset_index(drop=True)
    item = np.tile(np.arange(len(columns)), len(keys))
    labels = {"metric": "name", "event": "name", "group": "group", "unit": "unit"}

    def interleaved(arrays: list[Any], kind: type) -> Any:
        return np.array(arrays, kind).T.ravel()

    for name in names:
        if name == "status":
            table[name] = categories(STATUSES)[interleaved([c.statuses for c in columns], np.int8)]
        elif name == "note":
            starts = np.cumsum([0, *(len(column.notes) for column in columns)])
            codes = [column.note_codes.astype(np.int32) + n for column, n in zip(columns, starts)]
            texts = categories([note.text for column in columns for note in column.notes])
            table[name] = texts[interleaved(codes, np.int32)]
        elif name in labels:
            table[name] = categories([getattr(column, labels[name]) for column in columns])[item]
        else:
            kind = np.int32 if name == "samples" else float
            table[name] = interleaved([column.numbers[name] for column in columns], kind)
    return table


def categories(texts: Sequence[str]) -> Any:
    """Categories keep the given order, so that pivots and sorts follow the report's."""
    return pd.Categorical(list(texts), categories=list(dict.fromkeys(texts)))
