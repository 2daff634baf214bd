"""The steps that complete a profile of --auto. They leave any other profile as it is."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.model.fields import COUNT, NONE, ROW_FIELDS, ROW_KEYS, concat, make_frame
from perf_helper.model.filenames import REGION_NAMES
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import TIME_ONLY, CallPath, CallTree, Profile, section_ids
from perf_helper.readers import nesting
from perf_helper.readers.auto import names
from perf_helper.readers.auto.waits import WAIT_COLUMNS, add_waits

SERIAL = "serial (outside all sections)"
MEASURING = "measuring (start and stop of regions)"

_RANK = ["pass", "rank"]
# Measuring gets a row from this share of the wall time, if it comes from so many calls.
_NOTABLE_SHARE, _NOTABLE_CALLS = 0.01, 1000
_OTHER_THREADS_SHARE = 0.05  # of the wall time; the CPU time of unseen threads that gets a notice


def separate_concurrent_regions(profile: Profile) -> Profile:
    """If several threads opened regions at once, the log does not say which is inside which."""
    if not profile.processes["concurrent"].any():
        return profile
    regions = _of_kind(profile, "region") | _of_kind(profile, "measuring")

    def without_outer_regions(path: CallPath) -> CallPath:
        outer = [section for section in path if section in regions][:-1]
        return tuple(section for section in path if section not in outer)

    profile = nesting.move(profile, without_outer_regions)
    return replace(profile, notices=[*profile.notices, notice("concurrent-regions")])


def add_times(profile: Profile) -> Profile:
    """Adds waits, and a row for each rank's time outside all sections."""
    if not profile.processes["auto"].any():
        return profile
    profile = add_waits(profile)
    rows = profile.rows
    is_region, is_measuring = (rows["kind"] == kind for kind in ("region", "measuring"))
    rows = rows.assign(
        # This probe finds threads that a section did not count, and a region counts all its own.
        other_cpu_seconds=rows["other_cpu_seconds"].mask(is_region, 0),
        probed_seconds=rows["probed_seconds"].mask(is_region, 0),
        team_seconds=rows["team_seconds"].mask(is_measuring, rows["seconds"]),
    )
    is_serial, is_outside = rows["kind"] == "serial", rows["kind"].isin(["serial", "other"])
    if is_outside.all():  # a program with no region, MPI call or marker
        return replace(profile, rows=rows)
    serial_rows = _serial_rows(replace(profile, rows=profile.rows[~is_outside]))
    # The log's own serial row has the counts, but its time ignores the sections of other threads.
    counted = [*_RANK, "gap", "node", "set", *(name for name in rows if COUNT in str(name))]
    if is_serial.any():
        serial_rows = serial_rows.merge(
            rows.loc[is_serial & (rows["thread"] == 0), counted], "left"
        )
        serial_rows = serial_rows.fillna({"node": NONE, "set": NONE})
    is_dropped = is_serial | (is_measuring & (not _is_measuring_notable(profile)))
    return _with_rows(profile, rows[~is_dropped], serial_rows)


def finish(profile: Profile, folders: Iterable[Path], programs: Collection[Path]) -> Profile:
    """Names regions and MPI calls by function and line, and says what --auto could not see."""
    if not profile.processes["auto"].any():
        return profile
    kept: dict[str, str] = {}
    for folder in folders:
        kept = {**names.read_kept(folder), **kept}
    logged = {
        kind: {key: profile.names[key][0] for key in _of_kind(profile, kind) & set(profile.names)}
        for kind in ("region", "mpi")
    }
    new_names, unnamed = names.name_all(
        logged["region"], logged["mpi"], kept, profile.descriptions, programs
    )
    new_names.update(dict.fromkeys(_of_kind(profile, "measuring"), MEASURING))
    notices = [notice("region-names", some_of(unnamed), REGION_NAMES)] if unnamed else []
    return replace(
        profile,
        names={**profile.names, **{key: (name,) for key, name in new_names.items()}},
        notices=[*profile.notices, *notices, *_unseen_time(profile)],
    )


def _unseen_time(profile: Profile) -> Iterator[Notice]:
    """Notices about work that --auto did not see, which would otherwise look like serial code."""
    processes = profile.processes
    others = processes["other_threads_cpu_seconds"]
    others = others[others > _OTHER_THREADS_SHARE * processes["wall_seconds"]]
    # A thread that has only the program's own markers is in that time, but is not unseen.
    are_marked = _of_kind(profile, "section") and (profile.threads["role"] == "other").any()
    if len(others) and (_of_kind(profile, "other") or not are_marked):
        yield notice("other-threads", f"{others.max():.3g}")
    has_ranks = any(each.ranks != (NONE,) for each in profile.passes)
    if has_ranks and (processes["mpi"] == "unseen").any():
        yield notice("mpi-unseen")


def _of_kind(profile: Profile, kind: str) -> set[int]:
    return {section for section, its_kind in profile.kinds.items() if its_kind == kind}


def _is_measuring_notable(profile: Profile) -> bool:
    rows = profile.rows.loc[profile.rows["kind"] == "measuring", [*ROW_KEYS, "calls", "seconds"]]
    if rows.empty:
        return False
    threads = rows.groupby([*_RANK, "thread"]).sum()
    least = _NOTABLE_SHARE * profile.processes["wall_seconds"].max()
    return bool(((threads["seconds"] >= least) & (threads["calls"] >= _NOTABLE_CALLS)).any())


def _serial_rows(profile: Profile) -> pd.DataFrame:
    """For each pass and rank: its wall time, less that of its busiest thread's outermost calls.

    `team_seconds` is what the program's own outermost markers are estimated to add to it.
    """
    rows, processes = profile.rows, profile.processes
    is_outermost = np.array([len(path) == 1 for path in profile.tree.paths], bool)[rows["path"]]
    counted = rows.loc[rows["gap"] != TIME_ONLY, "section"].unique()
    is_marker = rows["section"].isin(counted) & (rows["kind"] == "section")
    outermost = rows[[*_RANK, "thread"]].assign(
        covered=rows["seconds"].fillna(0) + rows["open_seconds"],
        pairs=rows["calls"].where(is_marker),
    )
    threads = outermost[is_outermost].groupby([*_RANK, "thread"]).sum(min_count=1)
    by_rank = processes.astype({"host": object}).groupby(_RANK)
    ranks = by_rank.agg({"wall_seconds": "sum", "host": "first", "pair_ns": "first"})
    ranks = ranks.join(threads.groupby(_RANK).max()).dropna(subset="covered").reset_index()
    # The time of rows that were lost would look serial.
    damaged = {
        (n, max(rank, 0)) for n, one in enumerate(profile.passes) for rank in one.damaged_ranks
    }
    is_known = np.array([each not in damaged for each in zip(ranks["pass"], ranks["rank"])], bool)
    ranks = ranks[is_known & ~_do_times_overlap(profile, rows.loc[is_outermost, "section"])]
    rank_keys: pd.DataFrame = ranks[[*_RANK, "host"]]
    return rank_keys.assign(
        seconds=(ranks["wall_seconds"] - ranks["covered"]).clip(lower=0),
        team_seconds=ranks["pair_ns"] * ranks["pairs"] / 1e9,
    )


def _do_times_overlap(profile: Profile, outermost: pd.Series[int]) -> np.bool_:
    """Whether outermost sections, or the processes of one rank, ran at the same time."""
    overlapping = profile.rows.loc[profile.rows["self"] == "overlap", "section"]
    processes = profile.processes.sort_values("began")
    ends = processes["began"] + processes["wall_seconds"]
    earlier_ends = ends.groupby([processes["pass"], processes["rank"]]).shift()
    are_at_once = (processes["began"] < earlier_ends).any() or processes["concurrent"].any()
    return np.bool_(are_at_once or outermost.isin(overlapping).any())


def _with_rows(profile: Profile, rows: pd.DataFrame, serial_rows: pd.DataFrame) -> Profile:
    """The profile with only these rows, and with the serial section if that has any."""
    serial = section_ids([(SERIAL, "serial")])[SERIAL, "serial"]
    while profile.kinds.get(serial, "serial") != "serial":
        serial += 1
    paths = [profile.tree.paths[number] for number in rows["path"].unique()]
    tree = CallTree([*paths, (serial,)] if len(serial_rows) else paths)
    given = {
        **{name: 0 if rows[name].notna().any() else np.nan for name in WAIT_COLUMNS},
        **{"section": serial, "path": tree.numbers([(serial,)])[0], "thread": 0, "calls": 1},
        **{"kind": "serial", "gap": TIME_ONLY, "serial": True, "self": "all"},
        **dict(serial_rows),
    }
    rows = rows.assign(path=tree.numbers(profile.tree.paths)[rows["path"]])
    rows = concat([rows, make_frame(ROW_FIELDS, given, len(serial_rows))])
    sections = set(tree.section.tolist())
    all_names, kinds = {**profile.names, serial: (SERIAL,)}, {**profile.kinds, serial: "serial"}
    return replace(
        profile,
        tree=tree,
        rows=rows.sort_values(ROW_KEYS, ignore_index=True),
        names={key: name for key, name in all_names.items() if key in sections},
        kinds={key: kind for key, kind in kinds.items() if key in sections},
    )
