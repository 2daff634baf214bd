"""Makes the record from what the readers gathered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Ints, number_groups
from perf_helper.model.events import EventTable, event_table
from perf_helper.model.record import NONE, PROCESS_COLUMNS, Pass, Readings, Record, frame
from perf_helper.readers import jobs, merge, names, passes
from perf_helper.readers.identity import choose_cpu
from perf_helper.readers.log.guesses import add_call_paths
from perf_helper.readers.parts import Block, Columns, Parts, Tables, column_of, join, whole_number
from perf_helper.readers.passes import Execution

MAX_EVENTS = 2000
_INTEGER_KEYS = ("ranks", "team_size", "signal", "snapshot")


def assemble(parts: Parts, tool: str, arguments: Sequence[Path], cpu_name: str | None) -> Record:
    tables, notices = join(parts.tables), parts.notices
    tables.keep(tables.lines["block"] != NONE)
    spellings = _spellings_in_use(tables, parts)
    headers = (block.keys for block in parts.blocks)
    cpu = choose_cpu(headers, cpu_name, spellings.values(), notices)
    table = event_table(cpu)
    canonical = {code: table.canonical(spelling) for code, spelling in spellings.items()}
    names.renumber_named_sections(tables.lines, parts.texts)

    executions = _choose_passes(parts, tables, canonical, table, arguments)
    blocks = [block for each in executions for block in each.blocks]
    tables.keep(np.isin(tables.lines["block"], [block.number for block in blocks]))
    lines = tables.lines
    add_call_paths(lines, parts)
    texts = parts.texts.decoded()
    call_paths = names.number_call_paths(lines, texts)
    merge.place_lines(lines, parts.blocks, executions)

    event_keys, refusals = names.read_event_lines(blocks, table)
    counts, self_counts, coverage = (_by_event(each, canonical) for each in tables.readings)
    shared = {name for name, keys in event_keys.items() if keys.get("scope") == "host"}
    by_row = merge.Sums(lines, lines["section"] != NONE, ("pass", "section", "rank", "thread"))
    by_path = merge.Sums(lines, lines["path"] != NONE, ("pass", "path", "rank", "thread"))
    merge.include_leaves(by_row, texts, counts, self_counts)
    rows = merge.merge_rows(by_row, parts.blocks, texts)
    jobs.note_shared_ranks(executions, notices)
    as_given = [*spellings.values(), *(keys["event"] for keys in event_keys.values())]
    return Record(
        cpu=cpu,
        passes=_passes(executions),
        rows=rows,
        processes=_processes(executions),
        counts=by_row.readings(counts, shared),
        self_counts=by_row.readings(self_counts, shared),
        paths=merge.merge_paths(by_path, call_paths),
        call_paths=call_paths,
        path_counts=by_path.readings(counts, shared),
        absent=jobs.find_absent(executions, rows, notices),
        names=names.section_names(lines, texts),
        event_keys=event_keys,
        refusals=refusals,
        notes=sorted({note for block in blocks for note in block.notes}),
        coverage=by_row.readings(coverage, shared),
        with_kernel=frozenset(map(table.canonical, parts.with_kernel)),
        spellings={
            table.canonical(spelling): spelling.lower()
            for spelling in sorted(as_given)
            if "/" in spelling and not table.find(spelling)
        },
        guessed_sve=bool(cpu.constant("sve_bits"))
        and not any(b.value("sve_bits") > 0 for b in blocks),
        tool=tool,
        notices=list(dict.fromkeys(notices)),
    )


def _spellings_in_use(tables: Tables, parts: Parts) -> dict[int, str]:
    """By code. The vocabulary also has those of damaged lines."""
    spellings = parts.spellings.decoded()
    used = np.zeros(len(spellings), bool)
    for table in filter(None, tables.readings):
        used[table["event"]] = True
    if used.sum() > MAX_EVENTS:
        raise PerfHelperError(f"the logs name more than {MAX_EVENTS} events, which is the limit.")
    return {code: spellings[code] for code in np.flatnonzero(used).tolist()}


def _choose_passes(
    parts: Parts,
    tables: Tables,
    canonical: dict[int, str],
    table: EventTable,
    arguments: Sequence[Path],
) -> list[Execution]:
    lines, counts, size = tables.lines, tables.counts, len(parts.blocks)
    owners: Ints = lines["block"].take(counts["line"])
    name_of = cache(table.canonical)
    events = [{name_of(keys["event"]) for keys in block.events} for block in parts.blocks]
    examples = number_groups(owners, counts["event"])[1]
    for owner, code in zip(owners[examples].tolist(), counts["event"][examples].tolist()):
        events[owner].add(canonical[code])

    sizes = np.bincount(lines["block"][lines["section"] != NONE], minlength=size)
    seconds = np.bincount(lines["block"], np.nan_to_num(column_of(lines, "seconds")), size)
    totals = np.bincount(owners, counts["value"], size)
    contents: list[Hashable] = [each if each[0] else None for each in zip(sizes, seconds, totals)]
    for number in np.unique(lines["block"][column_of(lines, "open_seconds") >= 0]):
        parts.blocks[number].is_in_section = True
    blocks = passes.without_copies(parts.blocks, contents)
    executions = [
        each
        for each in passes.group_into_passes({b: frozenset(events[b.number]) for b in blocks})
        if any(sizes[block.number] for block in each.blocks)
    ]
    if not executions:
        raise PerfHelperError(" ".join(["no pass is whole enough.", *map(str, parts.notices)]))
    executions = jobs.keep_one_job(executions, lines, parts, arguments)
    return passes.without_failed_attempts(executions, parts.notices)


def _by_event(table: Columns, canonical: dict[int, str]) -> dict[str, Readings]:
    """Over the lines. Empties the table."""
    if not table:
        return {}
    events = sorted(set(canonical.values()))
    number_of = np.zeros(max(canonical, default=0) + 1, np.int16)
    number_of[list(canonical)] = [events.index(name) for name in canonical.values()]
    numbers = number_of.take(table["event"])
    order = np.argsort(numbers, kind="stable")
    ends = np.searchsorted(numbers.take(order), np.arange(1, len(events), dtype=np.int16))
    result = {}
    for name, own in zip(events, np.split(order, ends)):
        if len(own):
            # Two spellings of one event on a line are two readings of one count.
            lines, sums, sizes = merge.tally(table["line"].take(own), table["value"].take(own))
            result[name] = Readings(lines, sums / sizes)
    table.clear()
    return result


def _passes(executions: list[Execution]) -> list[Pass]:
    result = []
    repeats: Counter[frozenset[str]] = Counter()
    in_input_order = sorted(executions, key=lambda each: each.blocks[0].number)
    numbers = {each: number for number, each in enumerate(in_input_order, 1)}
    for each in executions:
        label = each.label or f"pass {numbers[each]}"
        ranks = tuple(sorted({block.rank for block in each.blocks}))
        lost_rows = any(block.lost_rows for block in each.blocks)
        bare = any(block.bare for block in each.blocks)
        repeat = repeats[each.events]
        result.append(Pass(each.events, repeat, ranks, lost_rows, bare, each.ended_early, label))
        repeats[each.events] += 1
    return result


def _processes(executions: list[Execution]) -> pd.DataFrame:
    described = [
        {"pass": number, **_process(phases)}
        for number, each in enumerate(executions)
        for phases in passes.processes_of(sorted(each.blocks, key=lambda block: block.rank))
    ]
    return frame(PROCESS_COLUMNS, {key: [row[key] for row in described] for key in described[0]})


def _process(phases: list[Block]) -> dict[str, Any]:
    first, last = phases[0], phases[-1]
    return {
        "rank": max(first.rank, 0),
        **{key: first.keys.get(key, "") for key in ("run", "process", "host", "wait")},
        **{key: whole_number(last.keys.get(key, "")) for key in _INTEGER_KEYS},
        **{key: first.value(key) for key in ("began", "pair_ns")},
        **{key: sum(b.value(key) for b in phases) for key in ("wall_seconds", "cpu_seconds")},
    }
