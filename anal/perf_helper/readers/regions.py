"""Completes a record of --auto: names its regions, and turns its bookkeeping into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper import region_names
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.record import (
    PATH_COLUMNS,
    ROW_COLUMNS,
    TIME_ONLY,
    WAIT_COLUMNS,
    Readings,
    Record,
    frame,
    section_ids,
)
from perf_helper.model.regions import MEASURING, MEASURING_ROW, SERIAL, is_bookkeeping
from perf_helper.readers.outlasting import lift_outlasting, unnest
from perf_helper.readers.waits import AutoSections, add_waits

_ROW_ORDER = ["pass", "section", "rank", "thread"]
_PATH_ORDER = ["pass", "path", "rank", "thread"]
# Measuring gets a row from this share of the wall time, if it comes from so many calls.
_NOTABLE_SHARE, _NOTABLE_CALLS = 0.01, 1000


def apply(record: Record, paths: Iterable[Path]) -> Record:
    """`paths` are the files and folders that the record was read from."""
    sections = AutoSections(record)
    bookkeeping = {key for key, name in sections.logged.items() if is_bookkeeping(name)}
    if not (sections.regions or sections.mpi or bookkeeping):
        return record
    if sections.are_concurrent:
        # The library takes every other thread's region for part of the serial thread's.
        record = unnest(record, sections.regions | sections.named(MEASURING))
        record = replace(record, notices=[*record.notices, notice("concurrent-regions")])
    record = _with_hidden_waits(add_waits(lift_outlasting(record), sections), sections)
    names, notices = _region_names(sections.logged, paths)
    measuring = _if_notable(record, sections.named(MEASURING))
    names.update(dict.fromkeys(measuring, MEASURING_ROW))
    record = _with_serial_time(record, bookkeeping - measuring, sections)
    renamed = {sections.logged[key]: name for key, name in names.items()}
    labels = record.rows["name"].astype("category").map(lambda name: renamed.get(name, name))
    # That probe finds threads that a section did not count, and a region counts all of its own.
    probed = record.paths[["other_cpu_seconds", "probed_seconds"]]
    probed = probed.mask(record.paths["section"].isin(sections.regions), axis=0)
    # On a time-only row, `team_seconds` is the part of its time that measuring cost.
    all_cost = record.paths["section"].isin(measuring)
    cost = record.paths["team_seconds"].mask(all_cost, record.paths["seconds"])
    return replace(
        record,
        paths=record.paths.assign(**probed, team_seconds=cost),
        rows=record.rows.assign(name=pd.Categorical(labels.astype(str))),
        names={**record.names, **{key: (name,) for key, name in names.items()}},
        notices=[*record.notices, *notices],
    )


def _with_hidden_waits(record: Record, sections: AutoSections) -> Record:
    """Threads leave a region together, so where its waits are unknown it is like a team section."""
    rows = record.rows
    untimed = rows["section"].isin(sections.regions) & rows["wait_seconds"].isna()
    hides_waits = rows["section"].isin(rows.loc[untimed, "section"])
    return replace(record, rows=rows.assign(team=rows["team"].mask(hides_waits, 1)))


def _if_notable(record: Record, sections: set[int]) -> set[int]:
    rows = record.rows[record.rows["section"].isin(sections)]
    least = _NOTABLE_SHARE * record.processes["wall_seconds"].max()
    return set(rows.loc[(rows["seconds"] >= least) & (rows["calls"] >= _NOTABLE_CALLS), "section"])


def _region_names(
    logged: Mapping[int, str], paths: Iterable[Path]
) -> tuple[dict[int, str], list[Notice]]:
    known: dict[str, str] = {}
    for path in map(Path.absolute, paths):
        # A pass of a run folder, or one log of it, may be reported alone.
        for folder in (path, *list(path.parents)[:2]):
            known = {**region_names.read_kept(folder), **known}
    known.update(region_names.look_up(set(logged.values()), known))

    ids = {name: key for key, name in logged.items()}
    regions = region_names.find_regions(ids)
    names, uses = {}, Counter[str]()
    for region in regions:
        name = known.get(region.logged, region.place)
        uses[name] += 1  # Templates and inlining make several regions of one line.
        names[ids[region.logged]] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    lost = sorted({region.module for region in regions if region.logged not in known})
    return names, [notice("region-names", some_of(lost), region_names.FILE_NAME)] if lost else []


def _with_serial_time(record: Record, without: set[int], sections: AutoSections) -> Record:
    """Adds the time outside all sections as a section, and removes the given ones."""
    taken = {names[0] for names in record.names.values()}
    serial = section_ids({*taken, SERIAL})[SERIAL]
    call_paths = sorted(
        {(serial,), *(path for path in record.call_paths if path[-1] not in without)}
    )
    numbers = {path: number for number, path in enumerate(call_paths)}
    renumbered = np.array([numbers.get(path, -1) for path in record.call_paths], np.int32)

    extra = _serial_time(record, without - sections.named(MEASURING), sections)
    extra = extra.assign(section=serial, path=numbers[(serial,)], thread=0, calls=1)
    extra = extra.assign(name=SERIAL, gap=TIME_ONLY, serial=1)
    extra["self"] = "all"
    for column in WAIT_COLUMNS:
        extra[column] = 0 if record.rows[column].notna().any() else np.nan
    rows, row_places = _merge(record.rows, frame(ROW_COLUMNS, dict(extra)), without, _ROW_ORDER)
    paths = record.paths.assign(path=renumbered[record.paths["path"]])
    paths, path_places = _merge(paths, frame(PATH_COLUMNS, dict(extra)), without, _PATH_ORDER)
    names = {key: names for key, names in record.names.items() if key not in without}
    return replace(
        record,
        rows=rows,
        paths=paths,
        call_paths=call_paths,
        counts=_moved(record.counts, row_places),
        self_counts=_moved(record.self_counts, row_places),
        path_counts=_moved(record.path_counts, path_places),
        absent=record.absent[~record.absent["section"].isin(without)].reset_index(drop=True),
        names={**names, serial: (SERIAL,)} if len(extra) else names,
    )


def _serial_time(record: Record, without: set[int], sections: AutoSections) -> pd.DataFrame:
    """For each pass and rank: its wall time, less that of its busiest thread's outermost calls.

    `team_seconds` is what the program's own outermost markers are estimated to add to it.
    """
    is_outermost = np.array([len(path) == 1 for path in record.call_paths], bool)
    outermost = record.paths[is_outermost[record.paths["path"]]]
    outermost = outermost[~outermost["section"].isin(without)]
    elapsed = outermost["seconds"].fillna(0) + outermost["open_seconds"].fillna(0)
    by_thread = elapsed.groupby([outermost[key] for key in ("pass", "rank", "thread")]).sum()
    covered = by_thread.groupby(["pass", "rank"]).max()
    counted = record.rows.loc[record.rows["gap"] != TIME_ONLY, "section"]
    markers = outermost[outermost["section"].isin(set(counted) - sections.regions)]
    pairs_by_thread = markers.groupby(["pass", "rank", "thread"])["calls"].sum()
    pairs = pairs_by_thread.groupby(["pass", "rank"]).max()
    processes = record.processes.assign(
        rank=record.processes["rank"].clip(lower=0), host=record.processes["host"].astype(str)
    )
    ranks = processes.groupby(["pass", "rank"]).agg(
        seconds=("wall_seconds", "sum"), host=("host", "first"), pair_ns=("pair_ns", "first")
    )
    ranks["team_seconds"] = ranks.pop("pair_ns") * pairs.reindex(ranks.index) / 1e9
    # A pass that lost rows would make their time look serial.
    whole = [number for number, each in enumerate(record.passes) if not each.lost_rows]
    ranks = ranks.assign(seconds=(ranks["seconds"] - covered).clip(lower=0))
    ranks = ranks.dropna(subset="seconds").reset_index()
    is_unknown = sections.are_concurrent or _times_overlap(record, outermost)
    return ranks[ranks["pass"].isin([] if is_unknown else whole)]


def _times_overlap(record: Record, outermost: pd.DataFrame) -> bool:
    """Whether outermost sections, or the processes of one rank, ran at the same time."""
    overlapping = record.rows.loc[record.rows["self"] == "overlap", "section"]
    processes = record.processes.sort_values("began")
    ends = processes["began"] + processes["wall_seconds"]
    earlier_ends = ends.groupby([processes["pass"], processes["rank"]]).shift()
    return bool(
        outermost["section"].isin(overlapping).any() or (processes["began"] < earlier_ends).any()
    )


def _merge(
    table: pd.DataFrame, extra: pd.DataFrame, without: set[int], order: list[str]
) -> tuple[pd.DataFrame, pd.Index[int]]:
    """The sorted table, and for each of its rows the position that it had in `table`."""
    merged = pd.concat([table, extra], ignore_index=True)
    merged = merged[~merged["section"].isin(without)].sort_values(order)
    texts = dict.fromkeys(table.select_dtypes("category").columns, "category")
    return merged.astype(texts).reset_index(drop=True), merged.index


def _moved(events: Mapping[str, Readings], places: pd.Index[int]) -> dict[str, Readings]:
    moved = {}
    for name, readings in events.items():
        rows = places.get_indexer(pd.Index(readings.rows))
        moved[name] = Readings(rows[rows >= 0], readings.values[rows >= 0])
    return moved
