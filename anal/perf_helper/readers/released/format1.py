"""Gives logs of format 1 the rows that format 2 would have."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.model.calltree import CallPath
from perf_helper.model.fields import NONE, find_rows
from perf_helper.model.profile import TIME_ONLY, Profile
from perf_helper.readers import nesting
from perf_helper.readers.raw_input import RawInput, sections_of
from perf_helper.readers.released import auto_names as made_up

# A team's threads start a little before the serial thread, and stop a little after it.
_TOLERANCE = 1.05


def convert_auto(lines: pd.DataFrame, raw: RawInput) -> pd.DataFrame:
    """Turns --auto's made-up sections into kinds, totals and descriptions."""
    is_old = np.array([block.keys.get("format", "1") == "1" for block in raw.blocks])
    is_candidate = is_old[lines["block"]] & lines["kind"].isna().to_numpy()
    logged, codes = sections_of(lines)
    names = {logged[code].id: logged[code].name for code in np.unique(codes[is_candidate])}
    # Only --auto times a section without counters, so a user's section may have any name.
    is_time_only = is_candidate & np.asarray(lines.get("gap") == TIME_ONLY)
    time_only = set(pd.unique(lines["section"].to_numpy()[is_time_only]))
    kinds = {key: _kind(name, key in time_only) for key, name in names.items()}
    marks = {key: name for key, name in names.items() if made_up.is_bookkeeping(name)}
    if not ({"region", "mpi"} & set(kinds.values()) or time_only.intersection(marks)):
        return lines

    is_concurrent = made_up.CONCURRENT in marks.values()
    for number in np.flatnonzero(is_old):
        if raw.blocks[number].keys:
            raw.blocks[number].keys.update(auto="1", concurrent=str(int(is_concurrent)))
    raw.descriptions.update(tuple(keys.items()) for keys in made_up.descriptions(marks.values()))

    # A line that describes a path alone has no section or name, so the path's last id says.
    paths = lines["path"].cat
    last_ids = [path.rpartition("/")[2] for path in paths.categories]
    ids = np.array([*(int(each) if each.isdecimal() else NONE for each in last_ids), NONE])
    sections = pd.Series(np.where(lines["section"] == NONE, ids[paths.codes], lines["section"]))
    is_mark = sections.isin(marks).to_numpy()
    kept = lines[~is_mark].reset_index(drop=True)
    sections = sections[~is_mark].reset_index(drop=True)

    kept["kind"] = pd.Categorical(kept["kind"].astype(object).fillna(sections.map(kinds)))
    is_region = (kept["kind"] == "region").to_numpy() & is_old[kept["block"]]
    _add_totals(
        kept, lines.loc[is_mark, ["block", "thread", "path", "calls", "seconds"]], names, is_region
    )
    new_names = {name: _new_name(name) for name in kept["name"].cat.categories}
    kept["name"] = pd.Categorical(kept["name"].map(new_names))
    return kept


def _kind(name: str, is_time_only: bool) -> str:
    if made_up.REGION.fullmatch(name):
        return "region"
    if name.startswith(made_up.MPI_PREFIX) and is_time_only:
        return "mpi"
    return "measuring" if name == made_up.MEASURING else "section"


def _new_name(name: str) -> str:
    region = made_up.REGION.fullmatch(name)
    return region[1] if region else name


def _add_totals(
    lines: pd.DataFrame, marks: pd.DataFrame, names: dict[int, str], is_region: np.ndarray
) -> None:
    """Moves the time or calls of each mark to the line that it is about."""
    ids = {name: key for key, name in names.items()}
    texts = lines["path"].cat.categories
    targets, mark_names = [], []
    for path in texts:
        parent, _, last = path.rpartition("/")
        name = names.get(int(last), "") if last.isdecimal() else ""
        if name.startswith(made_up.OVERLAP_PREFIX):  # it stands beside its MPI call
            call = ids.get(name.removeprefix(made_up.OVERLAP_PREFIX))
            parent, name = f"{parent}/{call}".lstrip("/"), made_up.OVERLAP_PREFIX
        targets.append(parent)
        mark_names.append(name)

    keys, codes = ["block", "thread", "path"], marks["path"].cat.codes.to_numpy()
    places = lines[keys].assign(path=lines["path"].cat.codes)
    target_codes = np.append(texts.get_indexer(pd.Index(targets, dtype=object)), NONE)[codes]
    target = find_rows(places, marks.assign(path=target_codes), keys)
    target[target_codes == NONE] = NONE

    def total(name: str, column: str) -> np.ndarray:
        chosen = np.array([*(each == name for each in mark_names), False])[codes] & (target != NONE)
        return np.bincount(target[chosen], marks[column].fillna(0)[chosen], len(lines))

    totals = {**made_up.TOTALS, made_up.OVERLAP_PREFIX: ("overlap_seconds", "seconds")}
    for name, (key, column) in totals.items():
        lines[key] = total(name, column) + (lines[key].fillna(0) if key in lines else 0)
    # Under OMPT, a worker stops at the closing barrier, and so has no mark for the wait there.
    joins = total(made_up.JOIN, "calls")[find_rows(places, places, keys)]
    is_worker = lines["serial"] != 1 if "serial" in lines else True
    lines.loc[is_region & is_worker & (joins == 0), "left_early"] = 1.0


def lift_outlasting(profile: Profile) -> Profile:
    """Format 1 shows any thread's sections inside the section that the serial thread had open.

    If a thread's section lasts longer than that one, the two are made siblings.
    """
    if (profile.processes["format"] >= 2).all():
        return profile
    return nesting.lift(profile, lambda each: _longer_than_caller(each) or nesting.crossing(each))


def _longer_than_caller(profile: Profile) -> set[CallPath]:
    """The paths that took longer than their caller, on threads that were never in it."""
    rows, tree = profile.rows, profile.tree
    path, thread = rows["path"].to_numpy(), rows["thread"].to_numpy(np.int64)
    callers = tree.numbers(each[:-1] for each in tree.paths).astype(np.int64)
    stride = thread.max(initial=0) + 1
    was_in_caller = pd.Series(callers[path] * stride + thread).isin(path * stride + thread)
    # A call that missed its stop has no time, though its children do.
    missed = set(rows.loc[rows["missed"] > 0, "section"])
    is_comparable = np.array([missed.isdisjoint(each[:-1]) for each in tree.paths], bool)
    is_foreign = (callers[path] != NONE) & is_comparable[path] & ~was_in_caller
    if not is_foreign.any():
        return set()
    elapsed = rows["seconds"].fillna(0) + rows["open_seconds"]
    longest = elapsed.groupby(path).max()
    foreign = elapsed[is_foreign].groupby(path[is_foreign]).max()
    limits = _TOLERANCE * longest.reindex(callers[foreign.index]).to_numpy()
    return {tree.paths[number] for number in foreign.index[foreign > limits]}
