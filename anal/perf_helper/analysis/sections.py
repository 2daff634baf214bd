"""The tables of call paths and of sections: names, nesting, size and the slowest threads."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from perf_helper.analysis.paths import Paths
from perf_helper.analysis.totals import Totals
from perf_helper.analysis.trust import Doubts
from perf_helper.model.arrays import Floats, in_any_pass, known, mean_where, number_groups
from perf_helper.model.record import FIRST_NAMED_ID, NONE, Record


def section_name(log: Record, section: int) -> str:
    return next(iter(log.names.get(section, ())), "")


def section_label(log: Record, section: int) -> str:
    """A section as people know it. The id of one that was made by name means nothing to them."""
    name = section_name(log, section)
    if not name:
        return str(section)
    return name if section >= FIRST_NAMED_ID else f"{section} {name}"


def path_label(log: Record, path: tuple[int, ...]) -> str:
    return " > ".join(section_label(log, section) for section in path)


def describe_paths(paths: Paths, places: pd.DataFrame, doubts: Doubts) -> pd.DataFrame:
    """One row for each path, indexed by its number: depth first, the longest sibling first."""
    log = paths.record
    table = places.assign(**_sizes(doubts)).set_index("path").sort_index()
    ranks = table["seconds"].rank(method="first", ascending=False, na_option="bottom").tolist()
    orders: list[tuple[float, ...]] = []
    for number, parent in enumerate(paths.parents):
        orders.append((*(() if parent == NONE else orders[parent]), ranks[number]))
    table.insert(0, "path", pd.Series(paths.ids, dtype=object))
    table.insert(1, "call_path", [path_label(log, path) for path in paths.ids])
    table.insert(3, "name", [section_name(log, section) for section in table["section"]])
    table.insert(4, "depth", [len(order) - 1 for order in orders])
    return table.iloc[sorted(range(len(orders)), key=orders.__getitem__)].rename_axis(None)


def describe_sections(paths: Paths, tree: pd.DataFrame, doubts: Doubts) -> pd.DataFrame:
    """One row for each section, under the caller in which it spent longest. By section."""
    totals, groups = doubts.totals, doubts.totals.groups
    main = tree.sort_values("seconds", ascending=False, kind="stable").drop_duplicates("section")
    parents = {
        section: NONE if paths.parents[number] == NONE else paths.ids[paths.parents[number]][-1]
        for number, section in zip(main.index, main["section"])
    }
    places = _walk(parents)
    table = groups.keys.set_index("section")
    table["name"] = [section_name(totals.log, section) for section in table.index]
    table["parent"] = pd.Series({key: value[0] for key, value in places.items()}, dtype="Int64")
    table["depth"] = pd.Series({key: value[1] for key, value in places.items()})
    callers = pd.Series([path[-2:] for path in tree["path"]]).groupby(tree["section"].to_numpy())
    table["many_parents"] = groups.any_row(groups.has("parents", "many")) | (callers.nunique() > 1)
    table["team"] = doubts.team
    table["ranks"] = totals.log.rows.groupby("section")["rank"].nunique()
    table["threads"] = groups.tally(groups.timed & (groups.column("summed") != 1)).max(axis=1)
    table["passes"] = totals.present.sum(axis=1)
    table = table.assign(**_sizes(doubts)).join(_slowest(totals))
    return table.loc[list(places)].rename_axis("section").reset_index()


def _sizes(doubts: Doubts) -> dict[str, Floats]:
    totals = doubts.totals

    def mean(name: str) -> Floats:
        return mean_where(totals.input(name), totals.best(known(totals.input(name))))

    early = np.array([bool(each.ended_early) for each in totals.log.passes])
    return {
        "calls": mean("calls"),
        "seconds": mean("elapsed_seconds"),
        "self_seconds": mean("self_seconds"),
        "unfinished": doubts.unfinished | in_any_pass(totals.best(totals.present) & early),
    }


def _walk(parents: Mapping[int, int]) -> dict[int, tuple[int | None, int]]:
    """Each section's parent and depth, depth first. Sections that enclose each other are cut."""
    children: dict[int, list[int]] = {section: [] for section in (*parents, NONE)}
    for section in sorted(parents, reverse=True):
        children[parents[section]].append(section)
    places: dict[int, tuple[int | None, int]] = {}
    for root in sorted(parents, key=lambda section: (parents[section] != NONE, section)):
        pending = [(root, NONE, 0)]
        while pending:
            section, parent, depth = pending.pop()
            if section not in places:
                places[section] = (None if parent == NONE else parent, depth)
                pending += [(child, section, depth + 1) for child in children[section]]
    return places


def _slowest(totals: Totals) -> pd.DataFrame:
    """By mean time over passes: the slowest thread, and the one furthest above its rank's mean."""
    groups, times = totals.groups, totals.times
    timed = groups.timed & known(times.busy) & totals.best(totals.present).ravel()[groups.cell]
    places = {key: groups.column(key)[timed] for key in ("section", "rank", "thread")}
    codes, examples = number_groups(*places.values())
    threads = pd.DataFrame({key: values[examples] for key, values in places.items()})
    seconds, effort = (
        pd.Series(np.bincount(codes, values[timed]) / np.bincount(codes))
        for values in (times.busy, times.effort)
    )
    ratios = {
        "slowest": seconds / seconds.groupby(threads["section"]).transform("mean"),
        "uneven": effort / effort.groupby([threads["section"], threads["rank"]]).transform("mean"),
    }
    tables = []
    for kind, ratio in ratios.items():
        positions = ratio.fillna(0).groupby(threads["section"]).idxmax().astype(int)
        worst = threads.loc[positions].astype("Int64").assign(ratio=ratio)
        tables.append(
            worst.set_index(positions.index).drop(columns="section").add_prefix(f"{kind}_")
        )
    ranks = seconds.groupby([threads["section"], threads["rank"]]).max().groupby("section")
    return pd.concat(tables, axis=1).assign(slowest_rank_ratio=ranks.max() / ranks.mean())
