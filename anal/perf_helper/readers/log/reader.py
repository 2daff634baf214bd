"""Reads logs into a `Record`: one row for each pass, section and thread, and their counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model import record
from perf_helper.model.arrays import Ints, known, number_groups, sum_by
from perf_helper.model.events import EventTable, event_table
from perf_helper.model.notices import Notice, some_of
from perf_helper.model.record import NONE, Message, Readings, Record
from perf_helper.readers import sources
from perf_helper.readers.identity import choose_cpu
from perf_helper.readers.log.blocks import Block, split_into_blocks
from perf_helper.readers.log.passes import Pass, group_into_passes
from perf_helper.readers.log.scan import (
    TEXT_KEYS,
    Columns,
    Scan,
    Vocabulary,
    concatenate,
    scan_file,
    whole_number,
)

MAX_EVENTS = 2000
_HARMLESS = ("counted", "other-rank")


def read_log(paths: Sequence[Path], cpu_name: str | None = None, progress: bool = False) -> Record:
    notices: list[Notice] = []
    spellings, texts = Vocabulary(), Vocabulary()
    blocks: list[Block] = []
    scans: dict[Path, Scan] = {}
    files = sources.find_files(paths, notices)
    with sources.progress_bar(files, progress) as advance:
        for path in files:
            scans[path] = scan_file(sources.read_chunks(path, advance, notices), spellings, texts)
            split_into_blocks(path, scans[path], blocks)
    if not any(len(scan.rows["block"]) or len(scan.counts["block"]) for scan in scans.values()):
        raise PerfHelperError(_explain_emptiness(paths, blocks, notices))
    if len(spellings.decoded()) > MAX_EVENTS:
        raise PerfHelperError(f"the logs name more than {MAX_EVENTS} events, which is the limit.")
    notices += _damage(scans, blocks)

    cpu = choose_cpu((block.keys for block in blocks), cpu_name, spellings.decoded(), notices)
    table = event_table(cpu)
    counts = concatenate([scan.counts for scan in scans.values()])
    self_counts = concatenate([scan.self_counts for scan in scans.values()])
    lines = concatenate([scan.rows for scan in scans.values()])
    canonical = [table.canonical(spelling) for spelling in spellings.decoded()]
    names = sorted(set(canonical))
    name_codes = np.array([names.index(name) for name in canonical], np.int16)
    for readings in (counts, self_counts):
        readings["event"] = name_codes[readings["event"]]

    event_keys, refusals, requested = _read_event_lines(blocks, table)
    passes = group_into_passes(_events_of_blocks(blocks, requested, counts, names))
    decoded = texts.decoded()
    is_path_line = lines["section"] == NONE
    last_ids = [whole_number(text.rpartition("/")[2]) for text in decoded]
    lines["section"][is_path_line] = np.array(last_ids, int)[lines["path"][is_path_line]]
    path_lines = {key: column[is_path_line] for key, column in lines.items()}
    lines = {key: column[~is_path_line] for key, column in lines.items()}
    rows = _build_rows(blocks, passes, lines, [counts, self_counts, path_lines], decoded)
    notes = sorted({note for block in blocks for note in block.notes.items()})
    by_event, self_by_event = _by_event(counts, names), _by_event(self_counts, names)
    logged = [
        *zip(canonical, spellings.decoded()),
        *((n, k["event"]) for n, k in event_keys.items()),
    ]
    as_logged = {
        name: spelling.lower()
        for name, spelling in sorted(logged)
        if "/" in name and name not in table.events
    }
    paths_frame, call_paths, path_counts = _paths(rows, path_lines, decoded, by_event, table)
    named = rows.loc[rows["name"] != ""].groupby("section")["name"]
    return Record(
        cpu,
        [
            record.Pass(
                each.events,
                each.repeat,
                tuple(sorted(each.processes)),
                any(block.is_cut_off for block in each.blocks),
                any(block.is_bare for block in each.blocks),
            )
            for each in passes
        ],
        record.frame(record.ROW_COLUMNS, dict(rows)),
        _processes(passes),
        by_event,
        self_by_event,
        paths_frame,
        call_paths,
        path_counts,
        names={int(str(key)): tuple(n.astype(str).value_counts().index) for key, n in named},
        event_keys=event_keys,
        refusals=refusals,
        notes=[Message(*note) for note in notes],
        spellings=as_logged,
        notices=notices,
    )


def _processes(passes: list[Pass]) -> pd.DataFrame:
    keys = [
        {**block.keys, "pass": number, "rank": max(block.rank, 0)}
        for number, each in enumerate(passes)
        for block in each.blocks
    ]
    blanks = {int: NONE, float: np.nan, str: ""}
    given = {
        key: [kind(each.get(key, blanks[kind])) for each in keys]
        for key, kind in record.PROCESS_COLUMNS.items()
    }
    return record.frame(record.PROCESS_COLUMNS, given)


def _paths(
    rows: pd.DataFrame,
    lines: Columns,
    texts: list[str],
    counts: dict[str, Readings],
    table: EventTable,
) -> tuple[pd.DataFrame, list[tuple[int, ...]], dict[str, Readings]]:
    own = rows.assign(**{name: pd.Series(r.values, r.rows) for name, r in counts.items()})
    own = own[own["path"] != ""]
    more = pd.DataFrame(lines).assign(path=[texts[code] for code in lines["path"]])
    for key in ("pass", "section", "rank", "thread"):
        more[key] = rows[key].to_numpy()[lines["row"]]
    for line, code in enumerate(lines["counts"]):
        for item in texts[code].split(";") if code != NONE else ():
            name, _, value = item.rpartition(":")
            more.loc[line, table.canonical(name)] = float(value)
    both = pd.concat([own.astype({"path": str}), more], ignore_index=True)
    ids = [tuple(map(int, text.split("/"))) for text in both["path"]]
    call_paths = sorted(set(ids))
    both["path"] = [call_paths.index(path) for path in ids]
    both = both.sort_values(["pass", "path", "rank", "thread"], ignore_index=True)
    columns = {name: both[name].dropna() for name in counts}
    readings = {name: Readings(c.index.to_numpy(), c.to_numpy()) for name, c in columns.items()}
    return record.frame(record.PATH_COLUMNS, dict(both)), call_paths, readings


def _explain_emptiness(paths: Sequence[Path], blocks: list[Block], notices: list[Notice]) -> str:
    place = some_of("standard input" if path == sources.STDIN else path for path in paths)
    if not blocks:
        advice = (
            "Expected ASCII or UTF-8 lines like `Measured counts for CPU_CYCLES 5 section 1 "
            "thread 0`. Does the program call perf_finalize, and is PERF_OUTPUT set elsewhere?"
        )
    elif all(block.is_cut_off for block in blocks):
        advice = "The log is cut off before its first section."
    else:
        advice = "The program called perf_finalize, but measured no section."
    return " ".join([f"no counts in {place}.", advice, *map(str, notices)])


def _damage(scans: dict[Path, Scan], blocks: list[Block]) -> list[Notice]:
    notices = []
    cut = {block.path for block in blocks if block.is_cut_off}
    cut.update(path for path, scan in scans.items() if scan.ends_mid_line)
    if cut:
        text = f"The log is cut off in {some_of(sorted(cut))}. What is complete in it is used."
        notices.append(Notice("cut-off", text))
    damaged = {path: scan.unreadable for path, scan in scans.items() if scan.unreadable}
    if damaged:
        text = f"Skipped {sum(damaged.values())} damaged count line(s) in {some_of(damaged)}."
        notices.append(Notice("damaged", text))
    return notices


def _read_event_lines(
    blocks: list[Block], table: EventTable
) -> tuple[dict[str, dict[str, str]], dict[str, Message], dict[Block, set[str]]]:
    """Each event's keys, why some were not counted, and the events that each block asked for."""
    names: dict[str, str] = {}
    requested = defaultdict(set)
    distinct = set()
    for block in blocks:
        for keys in block.events:
            if keys["event"] not in names:
                names[keys["event"]] = table.canonical(keys["event"])
            requested[block].add(names[keys["event"]])
            distinct.add(tuple(item for item in keys.items() if item[0] != "rank"))
    event_keys: dict[str, dict[str, str]] = defaultdict(dict)
    refusals = {}
    for keys in map(dict, sorted(distinct)):
        event_keys[names[keys["event"]]].update(keys)
        if keys.get("status", "counted") not in _HARMLESS:
            refusals[names[keys["event"]]] = Message(
                keys["status"], keys.get("reason", keys["status"])
            )
    return dict(event_keys), refusals, requested


def _events_of_blocks(
    blocks: list[Block], requested: dict[Block, set[str]], counts: Columns, names: list[str]
) -> dict[Block, frozenset[str]]:
    for pair in pd.unique(counts["block"].astype(np.int64) * MAX_EVENTS + counts["event"]).tolist():
        requested[blocks[pair // MAX_EVENTS]].add(names[pair % MAX_EVENTS])
    return {block: frozenset(requested[block]) for block in blocks}


def _build_rows(
    blocks: list[Block], passes: list[Pass], lines: Columns, others: list[Columns], texts: list[str]
) -> pd.DataFrame:
    """Every thread and section that any line mentions. Gives `others` the column row."""
    tables = [lines, *others]
    # Counts come in runs that share a row, so only the first of each run need be looked up.
    starts = [_run_starts(table) for table in tables]
    block, section, thread = (
        np.concatenate([table[key][first] for table, first in zip(tables, starts)])
        for key in ("block", "section", "thread")
    )
    number_of = {each: number for number, each in enumerate(blocks)}
    pass_of = np.zeros(len(blocks), np.int32)
    for number, each in enumerate(passes):
        pass_of[[number_of[member] for member in each.blocks]] = number
    rank_of = np.array([max(each.rank, 0) for each in blocks], np.int32)
    thread = thread + _thread_offsets(passes, number_of, block, thread)[block]
    row_of, examples = number_groups(pass_of[block], section, rank_of[block], thread)

    splits = np.cumsum([len(first) for first in starts])[:-1]
    for table, first, rows in zip(tables, starts, np.split(row_of.astype(np.int32), splits)):
        table["row"] = np.repeat(rows, np.diff(first, append=len(table["block"])))
        del table["block"], table["section"], table["thread"]

    block = block[examples]
    hosts = pd.Categorical([each.keys.get("host", "") for each in blocks])
    pair_ns = pd.to_numeric(pd.Series([b.keys.get("pair_ns") for b in blocks]), errors="coerce")
    columns = {
        "pass": pass_of[block],
        "section": section[examples],
        "rank": rank_of[block],
        "thread": thread[examples],
        "pair_ns": pair_ns.to_numpy(float)[block],
    }
    line_rows = lines.pop("row")
    for key, values in lines.items():
        is_float = values.dtype.kind == "f"
        given = known(values) if is_float else values != NONE
        columns[key] = np.full(len(block), np.nan if is_float else NONE, values.dtype)
        columns[key][line_rows[given]] = values[given]
    labels = pd.Categorical([*texts, ""])  # so that NONE picks the empty text
    text_columns = {key: labels[columns.pop(key)] for key in TEXT_KEYS}
    return pd.DataFrame({**columns, **text_columns, "host": hosts[block]}, copy=False)


def _run_starts(table: Columns) -> Ints:
    changes = np.ones(len(table["block"]), bool)
    changes[1:] = False
    for key in ("block", "section", "thread"):
        changes[1:] |= table[key][1:] != table[key][:-1]
    return np.flatnonzero(changes)


def _thread_offsets(
    passes: list[Pass], number_of: dict[Block, int], block: Ints, thread: Ints
) -> Ints:
    """A forked child's threads are numbered on from its parent's."""
    offsets = np.zeros(len(number_of), np.int64)
    families = [family for each in passes for family in each.processes.values() if family[1:]]
    if families:
        widths = np.zeros(len(number_of), np.int64)
        np.maximum.at(widths, block, thread + 1)
        for family in families:
            numbers = [number_of[member] for member in family]
            offsets[numbers] = np.cumsum(widths[numbers]) - widths[numbers]
    return offsets


def _by_event(counts: Columns, names: list[str]) -> dict[str, Readings]:
    order = np.argsort(counts["event"], kind="stable")
    ends = np.cumsum(np.bincount(counts["event"], minlength=len(names)))
    result = {}
    for name, lines in zip(names, np.split(order, ends[:-1])):
        if len(lines):
            # Two spellings of one event in a pass are two readings of one count.
            rows, values = counts["row"][lines], counts["value"][lines]
            first = rows.min()
            repeats = np.bincount(rows - first)
            means = sum_by(rows - first, values, len(repeats))[repeats > 0] / repeats[repeats > 0]
            result[name] = Readings((np.flatnonzero(repeats) + first).astype(np.int32), means)
    return result
