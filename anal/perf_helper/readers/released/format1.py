"""Gives logs of format 1 the rows that format 2 would have."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Mask
from perf_helper.model.fields import NONE, find_rows
from perf_helper.model.profile import TIME_ONLY, CallPath, Profile
from perf_helper.readers import nesting
from perf_helper.readers.raw_input import RawInput, sections_of

# In format 1, --auto encoded its data as sections with these special names.
_REGION = re.compile(r"omp-region:(\d+:.*\+0x[0-9a-f]+)", re.DOTALL)
_CALLER = re.compile(r"omp-caller:(?P<region>.*):(?P<caller>0x[0-9a-f]+)", re.DOTALL)
_FUNCTION = re.compile(r"omp-function:(?P<region>.*\+0x[0-9a-f]+):(?P<function>.*)", re.DOTALL)
_FILE_PIECE = re.compile(r"omp-file:(\d+):(\d+):(-?\d+):(\d+):(\d{1,9}):(.*)", re.DOTALL)
_OVERLAP = "mpi-overlap:"
# These sections hold a total for another row: (that row's key, this row's key with the value).
_TOTALS = {
    "omp-barrier": ("barrier_seconds", "seconds"),
    "omp-join": ("barrier_seconds", "seconds"),
    "omp-tasks": ("tasks", "calls"),
    "omp-resumed": ("resumed", "calls"),
    _OVERLAP: ("overlap_seconds", "seconds"),
}
# Marks: the special sections that only carry data, and are removed from the rows.
_MARK = re.compile(
    r"omp-(barrier|join|tasks|resumed|concurrent)$|omp-(file|caller|function):|mpi-overlap:"
)

_ROW_KEYS = ["block", "thread", "path"]
# A team's threads start a little before the serial thread, and stop a little after it.
_TOLERANCE = 1.05


def convert_auto(lines: pd.DataFrame, raw: RawInput) -> pd.DataFrame:
    """Turns --auto's special sections into kinds, totals and descriptions."""
    is_old = np.array([block.keys.get("format", "1") == "1" for block in raw.blocks])
    is_old_line = is_old[lines["block"]] & lines["kind"].isna().to_numpy()
    logged, codes = sections_of(lines)
    names = {logged[code].id: logged[code].name for code in np.unique(codes[is_old_line])}
    # Only --auto times a section without counters, so a user's section may have any name.
    is_time_only = is_old_line & np.asarray(lines.get("gap") == TIME_ONLY)
    time_only = set(pd.unique(lines["section"].to_numpy()[is_time_only]))
    kinds = {key: _kind(name, key in time_only) for key, name in names.items()}
    marks = {key: name for key, name in names.items() if _MARK.match(name)}
    if not ({"region", "mpi"} & set(kinds.values()) or time_only.intersection(marks)):
        return lines

    is_concurrent = "omp-concurrent" in marks.values()
    for block in compress(raw.blocks, is_old):
        block.keys.update({"auto": "1", "concurrent": f"{is_concurrent:d}"} if block.keys else {})
    raw.descriptions.update(tuple(keys.items()) for keys in _descriptions(marks.values()))

    # A line that describes a path alone has no section, so use the path's last id.
    ids = np.array([*(int(path.split("/")[-1]) for path in lines["path"].cat.categories), NONE])
    sections = lines["section"].where(lines["section"] != NONE, ids[lines["path"].cat.codes])
    is_mark = sections.isin(marks)
    kept = lines[~is_mark].copy()
    kept["kind"] = pd.Categorical(kept["kind"].astype(object).fillna(sections.map(kinds)))
    new_names = {name: _REGION.sub(r"\1", name) for name in kept["name"].cat.categories}
    kept["name"] = pd.Categorical(kept["name"].map(new_names))
    has_join = _add_totals(
        kept, lines.reindex(columns=[*_ROW_KEYS, "calls", "seconds"])[is_mark], names
    )
    # Under OMPT, a worker stops at the closing barrier, and so has no mark for the wait there.
    kept.loc[(kept["kind"] == "region") & is_old[kept["block"]] & ~has_join, "left_early"] = 1.0
    return kept.reset_index(drop=True)


def _kind(name: str, is_time_only: bool) -> str:
    if _REGION.fullmatch(name):
        return "region"
    if name.startswith("MPI_") and is_time_only:
        return "mpi"
    return "measuring" if name == "omp-measuring" else "section"


def _descriptions(names: Iterable[str]) -> Iterator[dict[str, str]]:
    """The `module` and `region` lines that format 2 has in place of these names."""
    pieces: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)  # of long file names
    for name in names:
        if match := _CALLER.fullmatch(name) or _FUNCTION.fullmatch(name):
            yield match.groupdict()
        elif match := _FILE_PIECE.fullmatch(name):
            pieces[match.groups()[:4]][int(match[5])] = match[6]
    for (build, size, modified, _inode), texts in pieces.items():
        file = "".join(text for _, text in sorted(texts.items()))
        yield {"module": build, "size": size, "modified": modified, "file": file}


def _add_totals(lines: pd.DataFrame, marks: pd.DataFrame, names: dict[int, str]) -> Mask:
    """Adds each mark's time or calls to its target line. Returns which lines had an omp-join."""
    ids = {name: key for key, name in names.items()}
    texts = lines["path"].cat.categories
    targets, mark_names = [], []
    for path in texts:
        parent, _, last = path.rpartition("/")
        name = names.get(int(last), "")
        if name.startswith(_OVERLAP):  # It is a sibling of its MPI call, not a child.
            parent, name = f"{parent}/{ids.get(name.removeprefix(_OVERLAP))}".lstrip("/"), _OVERLAP
        targets.append(parent)
        mark_names.append(name)

    codes = marks["path"].cat.codes.to_numpy()
    row_keys = lines[_ROW_KEYS].assign(path=lines["path"].cat.codes)
    target_codes = np.append(texts.get_indexer(pd.Index(targets, dtype=object)), NONE)[codes]
    target = find_rows(row_keys, marks.assign(path=target_codes), _ROW_KEYS)
    has_target = (target != NONE) & (target_codes != NONE)

    def total(name: str, column: str) -> Floats:
        chosen = np.array([*(each == name for each in mark_names), False])[codes] & has_target
        return np.bincount(target[chosen], marks[column].fillna(0)[chosen], len(lines))

    for name, (key, column) in _TOTALS.items():
        lines[key] = total(name, column) + (lines[key].fillna(0) if key in lines else 0)
    return total("omp-join", "calls")[find_rows(row_keys, row_keys, _ROW_KEYS)] > 0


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
