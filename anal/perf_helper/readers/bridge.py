"""Temporary: a Profile from the older Record."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perf_helper.analysis.paths import find_paths
from perf_helper.model import fields as f
from perf_helper.model.calltree import CallTree
from perf_helper.model.profile import Message, Pass, Profile
from perf_helper.model.regions import MEASURING_ROW, SERIAL
from perf_helper.readers.inputs import read_record


def from_record(paths: Sequence[Path], cpu_name: str | None, progress: bool) -> Profile:
    found = find_paths(read_record(paths, cpu_name, progress))
    old, own, row = found.record, found.rows, found.rows["row"].to_numpy()
    given: dict[str, Any] = {}
    for name, field in f.ROW_FIELDS.items():
        if name in own and name not in f.SECTION_FIELDS:
            values = own[name]
        elif name in old.rows:
            values = old.rows[name].iloc[row]
        else:
            continue
        if field.type is bool:
            values = values == 1
        elif field.type is float:
            values = values.fillna(field.absent)
        given[name] = values.to_numpy()
    rows = old.rows.iloc[row]
    is_auto = (old.rows["name"] == SERIAL).any()
    kinds = {
        "serial": rows["name"] == SERIAL,
        "measuring": rows["name"] == MEASURING_ROW,
        "mpi": (rows["gap"] == "time-only") & rows["name"].astype(str).str.startswith("MPI_"),
        "program": (rows["name"] == "all") & (old.tool != "perf_helper"),
        "region": rows["name"].astype(str).str.contains(r"\(.*\)|\+0x") & is_auto,
    }
    given["kind"] = np.select(list(kinds.values()), list(kinds), "section")
    sums = np.bincount(row, np.nan_to_num(given["seconds"]))[row]
    given["remainder_seconds"] = np.nan_to_num(rows["seconds"].to_numpy() - sums)
    several = np.bincount(row)[row] > 1
    for prefix, table in (
        (f.COUNT, old.counts),
        (f.SELF_COUNT, old.self_counts),
        (f.COVERAGE, old.coverage),
    ):
        for name, readings in table.items():
            whole = np.full(len(old.rows), np.nan)
            whole[readings.rows] = readings.values
            given[prefix + name] = whole[row]
            if prefix == f.COUNT and old.event_keys.get(name, {}).get("scope") != "host":
                given[prefix + name][several] = np.nan
                if parts := old.path_counts.get(name):
                    given[prefix + name][parts.rows] = parts.values
    processes = {name: old.processes[name].to_numpy() for name in old.processes}
    return Profile(
        old.cpu,
        [Pass(**vars(each)) for each in old.passes],
        CallTree(found.ids),
        f.make_frame(f.ROW_FIELDS, given, len(row)).sort_values(f.ROW_KEYS, ignore_index=True),
        f.make_frame(f.PROCESS_FIELDS, processes, len(old.processes)),
        f.make_frame(f.THREAD_FIELDS, {}, 0),
        old.absent,
        old.names,
        old.event_keys,
        {name: Message(**vars(each)) for name, each in old.refusals.items()},
        [Message(**vars(each)) for each in old.notes],
        old.with_kernel,
        old.spellings,
        old.guessed_sve,
        old.tool,
        old.notices,
    )
