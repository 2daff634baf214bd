"""Turns the lines of phases and processes into the profile's rows."""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints
from perf_helper.model.fields import (
    COUNT,
    NONE,
    PATH_FIELDS,
    ROW_FIELDS,
    ROW_KEYS,
    SELF_COUNT,
    THREAD_FIELDS,
    add_up,
    concat,
    find_rows,
    is_section_column,
    make_frame,
    row_rule,
)
from perf_helper.model.profile import SECTION_KEYS, CallTree
from perf_helper.readers.passes import Execution, processes_of
from perf_helper.readers.raw_input import Block, RawInput, grouped

_Extent = tuple[float, float, int]  # when a block was first and last in a section; its threads


def make_rows(
    lines: pd.DataFrame, raw: RawInput, executions: list[Execution], host_events: Collection[str]
) -> tuple[CallTree, pd.DataFrame, pd.DataFrame]:
    """The profile's tree, rows and threads."""
    offsets = _block_offsets(lines, raw.blocks, executions)
    paths = [tuple(map(int, text.split("/"))) for text in lines["path"].cat.categories]
    # Every section may turn out to need a path at the top level.
    top_level = [(section,) for section in lines["section"].unique().tolist() if section != NONE]
    tree = CallTree([*paths, *top_level])

    blocks = lines["block"].to_numpy()
    given: dict[str, Any] = dict(lines.drop(columns=["block", "name"]))
    given.update(_keys_of_lines(offsets, lines))
    given["path"] = np.append(tree.numbers(paths), NONE)[lines["path"].cat.codes]
    given["host"] = pd.Categorical([block.keys.get("host", "") for block in raw.blocks])[blocks]
    given["pair_ns"] = np.array([block.value("pair_ns") for block in raw.blocks])[blocks]
    for key in given.keys() & {"first", "last"}:
        given[key] = given[key] + offsets["delay"].to_numpy()[blocks]
    rows = _merge_lines(make_frame(ROW_FIELDS, given, len(lines)), tree, host_events)

    used = CallTree(tree.paths[number] for number in rows["path"].unique())
    rows["path"] = used.numbers(tree.paths)[rows["path"]]
    rows["self_seconds"] = rows["self_seconds"].where(rows["self"] == "part")
    return used, rows, _threads(raw.threads, offsets)


def _threads(frames: list[pd.DataFrame], offsets: pd.DataFrame) -> pd.DataFrame:
    if not any(map(len, frames)):
        return make_frame(THREAD_FIELDS, {}, 0)
    lines = concat(frames)
    given = {**dict(lines.drop(columns="block")), **_keys_of_lines(offsets, lines)}
    threads = make_frame(THREAD_FIELDS, given, len(lines))
    rules = {name: field.rule for name, field in THREAD_FIELDS.items()}
    return add_up(threads[threads["pass"] != NONE], ["pass", "rank", "thread"], rules)


# Blocks: which pass, rank and threads they are.


def _block_offsets(
    lines: pd.DataFrame, blocks: list[Block], executions: list[Execution]
) -> pd.DataFrame:
    """Each block's pass and rank, and what to add to its thread numbers and to its times."""
    passes, first_threads = np.full(len(blocks), NONE), np.zeros(len(blocks), int)
    delays: Floats = np.zeros(len(blocks))
    extents = None
    for number, execution in enumerate(executions):
        passes[[block.number for block in execution.blocks]] = number
        for of_rank in grouped(execution.blocks, lambda block: max(block.rank, 0)):
            if len(of_rank) > 1:
                extents = extents or _extents(lines, blocks)
                _number_threads(processes_of(of_rank), extents, first_threads)
                began = np.array([block.value("began") for block in of_rank])
                delays[[block.number for block in of_rank]] = began - np.fmin.reduce(began)
    ranks = [max(block.rank, 0) for block in blocks]
    return pd.DataFrame(
        {"pass": passes, "rank": ranks, "thread": first_threads, "delay": np.nan_to_num(delays)}
    )


def _keys_of_lines(offsets: pd.DataFrame, lines: pd.DataFrame) -> dict[str, Ints]:
    """The pass, rank and thread of each line."""
    blocks = lines["block"].to_numpy()
    columns = {key: offsets[key].to_numpy()[blocks] for key in ("pass", "rank", "thread")}
    return {**columns, "thread": columns["thread"] + lines["thread"].to_numpy()}


def _extents(lines: pd.DataFrame, blocks: list[Block]) -> dict[Block, _Extent]:
    rules = {"thread": "max", "first": "min", "last": "max", "open_seconds": "max"}
    summary = lines.reindex(columns=["block", *rules]).groupby("block").agg(rules)
    extents = {}
    for number, thread, first, last, unfinished in summary.itertuples():
        block = blocks[number]
        if math.isnan(last) or unfinished > 0:
            last = block.value("wall_seconds", math.inf)
        start = block.value("began", -math.inf) + (0 if math.isnan(first) else first)
        extents[block] = (start, block.value("began", math.inf) + last, thread + 1)
    return extents


def _number_threads(
    processes: list[list[Block]], extents: dict[Block, _Extent], first_threads: Ints
) -> None:
    """A rank's processes reuse thread numbers if they ran one after another, and else get more."""
    working = [[block for block in phases if block in extents] for phases in processes]
    lanes: list[list[Block]] = []  # each has the blocks that share thread numbers
    for on_host in grouped(filter(None, working), lambda phases: phases[0].keys.get("host")):
        ends: list[tuple[float, int]] = []  # a heap of when each of the host's lanes is free
        for phases in sorted(on_host, key=lambda phases: extents[phases[0]][0]):
            if ends and ends[0][0] <= extents[phases[0]][0]:
                number = heapq.heappop(ends)[1]
            else:
                number = len(lanes)
                lanes.append([])
            lanes[number] += phases
            heapq.heappush(ends, (extents[phases[-1]][1], number))
    first = 0
    for lane in sorted(lanes, key=lambda lane: all("forked_from" in b.keys for b in lane)):
        first_threads[[block.number for block in lane]] = first
        first += max(extents[block][2] for block in lane)


# Lines: one row for each call path, with the facts of its section.


def _merge_lines(lines: pd.DataFrame, tree: CallTree, host_events: Collection[str]) -> pd.DataFrame:
    has_path = lines["path"] != NONE
    path_sections = np.append(tree.section, NONE)[lines["path"]]
    are_alike = has_path.all() and (path_sections == lines["section"]).all()
    if are_alike and not lines.duplicated(SECTION_KEYS).any():  # the usual case: a line is a row
        return lines.sort_values(ROW_KEYS, ignore_index=True)

    rules = {name: row_rule(name, host_events) for name in lines.columns}
    shared = [name for name in lines.columns if is_section_column(name, host_events)]
    sections = _add_sections(lines[lines["section"] != NONE], rules)
    paths = add_up(lines.drop(columns=shared)[has_path], ROW_KEYS, rules)
    owners = find_rows(sections, paths.assign(section=tree.section[paths["path"]]), SECTION_KEYS)

    def sums(column: str) -> Floats:
        return np.bincount(owners + 1, paths[column].fillna(0), len(sections) + 1)[1:]

    # A section that has lost path lines, or never had any, is put at the top level.
    sizes = np.bincount(owners + 1, minlength=len(sections) + 1)[1:]
    is_placed = (sizes > 0) & ~(sums("calls") < sections["calls"].to_numpy())
    sections["remainder_seconds"] = (sections["seconds"] - sums("seconds")).fillna(0) * is_placed
    is_kept = np.append(is_placed, False)[owners]
    section_columns = sections[shared].iloc[owners[is_kept]].reset_index(drop=True)
    placed = pd.concat([paths[is_kept].reset_index(drop=True), section_columns], axis=1)

    unplaced = sections[~is_placed]
    given: dict[str, Any] = {
        name: unplaced[name] for name in lines.columns if name not in PATH_FIELDS
    }
    given.update(calls=unplaced["calls"], seconds=unplaced["seconds"])
    given["path"] = tree.numbers((section,) for section in unplaced["section"].tolist())
    rows = concat([placed[lines.columns], make_frame(ROW_FIELDS, given, len(unplaced))])
    return rows.sort_values(ROW_KEYS, ignore_index=True)


def _add_sections(lines: pd.DataFrame, rules: dict[str, str]) -> pd.DataFrame:
    """Adds up the lines that several phases or processes have for one section and thread."""
    if lines.duplicated(SECTION_KEYS).any():
        lines = lines.copy()
        parts = lines[[*SECTION_KEYS, "parent"]].assign(
            is_finished=lines["calls"] != 0, has_self=lines["self_seconds"].notna()
        )
        by_row = parts.groupby(SECTION_KEYS)
        most, least_parent = by_row.transform("max"), by_row["parent"].transform("min")
        parents = lines["parents"].astype(object).mask(most["parent"] != least_parent, "many")
        lines["parents"] = pd.Categorical(parents)
        # If only some lines have nested sections, the others' exclusive values are their totals.
        is_leaf = (lines["self"] == "all") & most["has_self"]
        lines["self_seconds"] = lines["self_seconds"].mask(is_leaf, lines["seconds"])
        for name in lines.columns:
            whole = COUNT + name.removeprefix(SELF_COUNT)
            if name.startswith(SELF_COUNT) and whole in lines:
                lines[name] = lines[name].mask(is_leaf, lines[whole])
        # A line without a finished call must not decide `self`. Any other state overrides `all`.
        lines.loc[most["is_finished"] & ~parts["is_finished"], "self"] = "all"
    return add_up(lines, SECTION_KEYS, rules)
