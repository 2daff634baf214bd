"""Each row's time at OpenMP barriers and in MPI, nested sections included."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Mask
from perf_helper.model.fields import NONE, ROW_KEYS, find_rows
from perf_helper.model.notices import Notice, notice
from perf_helper.model.profile import Profile

WAIT_COLUMNS = ("wait_seconds", "mpi_seconds", "mpi_calls", "rank_mpi_seconds", "rank_mpi_calls")

_TEAM = ["pass", "rank", "path"]
# Spinning gets a notice above this share of a region's time. Shorter regions than this are ignored.
_NOTABLE = 0.05


def add_waits(profile: Profile) -> Profile:
    """Fills the WAIT_COLUMNS."""
    # A worker that left early starts its region again for each task that it runs at the barrier.
    rows = profile.rows
    rows = rows.assign(
        calls=rows["calls"] - rows["resumed"], reentries=rows["reentries"] + rows["resumed"]
    )
    profile = replace(profile, rows=rows)
    is_region, is_mpi = ((rows["kind"] == kind).to_numpy() for kind in ("region", "mpi"))
    # A wait inside an unfinished call is not included in its section's seconds.
    is_finished = ~(rows["open"] | (rows["missed"] > 0)).to_numpy() | is_mpi

    def where_measured(values: Floats, kind: str) -> Floats:
        has_kind = np.array([kind in each.kinds for each in profile.passes])
        return np.where(is_finished & has_kind[rows["pass"]], values, np.nan)

    at_barriers = _inclusive(profile, _at_barriers(profile))
    after_leaving, extremes = _after_leaving(rows, is_region)
    waits = where_measured(at_barriers + _inclusive(profile, after_leaving), "region")
    if profile.processes["concurrent"].any():
        waits[:] = np.nan
    mpi = {key: where_measured(values, "mpi") for key, values in _in_mpi(profile, is_mpi).items()}
    # Threads leave a region together, so where its waits are unknown it is like a team section.
    hides_waits = rows["section"].isin(rows.loc[is_region & np.isnan(waits), "section"])
    new_rows = rows.assign(
        seconds=rows["seconds"] + np.nan_to_num(after_leaving),
        team=rows["team"] | hides_waits,
        wait_seconds=waits,
        **mpi,
        **extremes,
    )
    notices = [*profile.notices, *_spinning(profile, at_barriers, is_region)]
    return replace(profile, rows=new_rows, notices=notices)


def _with_ancestors(profile: Profile, columns: dict[str, Floats], chosen: Mask) -> pd.DataFrame:
    """The chosen rows, each under its own path and again under each of its ancestors."""
    rows, numbers = profile.rows, np.flatnonzero(chosen)
    positions, paths = profile.tree.ancestors(rows["path"].to_numpy()[numbers])
    columns = {**{key: rows[key].to_numpy() for key in ROW_KEYS}, **columns}
    frame = pd.DataFrame({key: values[numbers[positions]] for key, values in columns.items()})
    return frame.assign(path=paths)


def _inclusive(profile: Profile, exclusive: Floats) -> Floats:
    """For each row, the sum of its value and those of its descendants on its thread."""
    if not exclusive.any() or (profile.tree.parent == NONE).all():
        return exclusive
    parts = _with_ancestors(profile, {"value": exclusive}, exclusive != 0)
    row = find_rows(profile.rows, parts, ROW_KEYS)
    return np.bincount(row[row != NONE], parts["value"][row != NONE], len(exclusive))


def _at_barriers(profile: Profile) -> Floats:
    """NaN where libgomp may have run tasks inside the barrier."""
    rows = profile.rows
    with_tasks = set(rows.loc[rows["tasks"] > 0, "section"])
    is_inside = np.array([not with_tasks.isdisjoint(path) for path in profile.tree.paths], bool)
    has_barrier = (rows["barrier_seconds"] > 0) | rows["section"].isin(with_tasks)
    return np.where(is_inside[rows["path"]] & has_barrier, np.nan, rows["barrier_seconds"])


def _after_leaving(rows: pd.DataFrame, is_region: Mask) -> tuple[Floats, dict[str, Floats]]:
    """For each row, the wait that its seconds lack. Also its corrected shortest and longest call.

    Under OMPT, a worker stops its region on arrival at the closing barrier. It waited for as long
    as the serial thread stayed, which is known if it took part in all of that thread's calls.
    """
    left_early = is_region & ((rows["left_early"] > 0) & ~rows["serial"]).to_numpy()
    if not left_early.any():
        return np.zeros(len(rows)), {}
    extremes = ["shortest", "longest"]
    openers = rows.loc[is_region & rows["serial"], [*_TEAM, "calls", "seconds", *extremes]]
    opener = rows[_TEAM].join(openers.drop_duplicates(_TEAM).set_index(_TEAM), on=_TEAM)
    opener = opener.where(opener["calls"] == rows["calls"])
    waited = (opener["seconds"] - rows["seconds"]).clip(lower=0)
    corrected = {key: np.where(left_early, opener[key], rows[key]) for key in extremes}
    return np.where(left_early, waited, 0), corrected


def _in_mpi(profile: Profile, is_mpi: Mask) -> dict[str, Floats]:
    """The time and calls of each row's thread, and those of its whole rank.

    Calls that began while another thread was in MPI add no time to the rank's, but a rank was in
    MPI for at least as long as any of its threads.
    """
    rows = profile.rows
    if not is_mpi.any():
        return dict.fromkeys(WAIT_COLUMNS[1:], np.zeros(len(rows)))
    seconds = rows["seconds"].fillna(0).to_numpy()
    columns = {
        "seconds": seconds,
        "alone": seconds - rows["overlap_seconds"].to_numpy(),
        "calls": rows["calls"].to_numpy(),
    }
    threads = _with_ancestors(profile, columns, is_mpi).groupby(ROW_KEYS, as_index=False).sum()
    ranks = threads.groupby(_TEAM).agg({"seconds": "max", "alone": "sum", "calls": "sum"})
    ranks = ranks.reset_index()

    def on_rows(totals: pd.DataFrame, keys: list[str], values: Floats) -> Floats:
        row = find_rows(rows, totals, keys)
        return np.bincount(row[row != NONE], values[row != NONE], len(rows))

    rank_seconds = ranks[["seconds", "alone"]].max(axis=1).to_numpy()
    return {
        "mpi_seconds": on_rows(threads, ROW_KEYS, threads["seconds"].to_numpy()),
        "mpi_calls": on_rows(threads, ROW_KEYS, threads["calls"].to_numpy()),
        "rank_mpi_seconds": on_rows(ranks, _TEAM, rank_seconds),
        "rank_mpi_calls": on_rows(ranks, _TEAM, ranks["calls"].to_numpy()),
    }


def _spinning(profile: Profile, at_barriers: Floats, is_region: Mask) -> list[Notice]:
    if not profile.events or set(profile.processes["wait"]) <= {"passive", ""}:
        return []
    times = profile.rows[["section", "seconds"]].assign(waits=at_barriers)
    sums = times[is_region].groupby("section").sum()
    is_hot = sums["seconds"] >= _NOTABLE * sums["seconds"].max()
    sums = sums[is_hot & (sums["waits"] > _NOTABLE * sums["seconds"])]
    spinning = tuple(sums.sort_values("waits", ascending=False).index.tolist())
    return [notice("spinning", sections=spinning)] if spinning else []
