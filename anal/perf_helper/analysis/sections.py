"""The table of sections: names, nesting, size and the slowest thread."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pandas as pd

from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import known, mean_where, number_groups
from perf_helper.model.record import NONE


def describe_sections(totals: Totals) -> pd.DataFrame:
    """One row for each section, parents before their children. `totals` are by section."""
    rows = totals.log.rows
    table = totals.keys.set_index("section")
    names = _commonest(rows[rows["name"] != ""], "name")
    table["name"] = [names.get(section, "") for section in table.index]
    parents = {key: int(value) for key, value in _commonest(rows, "parent").items()}
    places = _walk(parents)
    table["parent"] = pd.Series({key: value[0] for key, value in places.items()}, dtype="Int64")
    table["depth"] = pd.Series({key: value[1] for key, value in places.items()})
    by_section = rows.groupby("section")
    table["many_parents"] = totals.any_row((rows["parents"] == "many").to_numpy()) | (
        by_section["parent"].min() != by_section["parent"].max()
    )
    table["team"] = totals.any_row(rows["team"].to_numpy() == 1)
    table["ranks"] = by_section["rank"].nunique()
    table["threads"] = np.nan_to_num(np.fmax.reduce(totals.input("threads"), axis=1)).astype(int)
    table["passes"] = totals.present.sum(axis=1)
    table["seconds"] = mean_where(totals.input("seconds"), totals.present)
    return table.join(_slowest(totals)).loc[list(places)].rename_axis("section").reset_index()


def _commonest(rows: pd.DataFrame, column: str) -> dict[int, str]:
    """Ties go to the first in sorted order, so that the order of lines cannot matter."""
    sizes = rows.groupby(["section", column], observed=True).size().reset_index(name="size")
    sizes = sizes.sort_values(["size", column], ascending=[True, False])
    return dict(zip(sizes["section"].tolist(), sizes[column].tolist()))


def _walk(parents: dict[int, int]) -> dict[int, tuple[int | None, int]]:
    """Each section's parent and depth, depth first. Sections that enclose each other are cut."""
    children = defaultdict(list)
    for section in sorted(parents, reverse=True):
        children[parents[section]].append(section)
    places: dict[int, tuple[int | None, int]] = {}
    for root in sorted(parents, key=lambda section: (parents[section] in parents, section)):
        pending = [(root, NONE, 0)]
        while pending:
            section, parent, depth = pending.pop()
            if section not in places:
                places[section] = (None if parent == NONE else parent, depth)
                pending += [(child, section, depth + 1) for child in children[section]]
    return places


def _slowest(totals: Totals) -> pd.DataFrame:
    """The thread with the longest time, averaged over passes, and that time over the mean."""
    timed = known(totals.row_seconds)
    rows = totals.log.rows.loc[timed, ["section", "rank", "thread"]]
    codes, examples = number_groups(*(rows[key].to_numpy() for key in rows.columns))
    threads = rows.iloc[examples].reset_index(drop=True)
    seconds = pd.Series(np.bincount(codes, totals.row_seconds[timed]) / np.bincount(codes))
    by_section = seconds.groupby(threads["section"])
    slowest = threads.loc[by_section.idxmax().astype(int)].set_index("section").astype("Int64")
    return slowest.assign(ratio=by_section.max() / by_section.mean()).add_prefix("slowest_")
