"""Makes the profile from what the readers gathered."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import cast

import numpy as np
import pandas as pd

from perf_helper.model.cpus import Cpu, EventTable, event_table
from perf_helper.model.fields import COUNT, NONE, PROCESS_FIELDS, add_up, make_frame
from perf_helper.model.profile import FIRST_NAMED_ID, Message, Pass, Profile, section_ids
from perf_helper.readers import released, rows
from perf_helper.readers.passes import Execution, processes_of
from perf_helper.readers.raw_input import Block, RawInput, Section, sections_of, whole_number

_COUNTED = ("counted", "other-rank")  # event statuses that are not errors
_EVENT_KEYS = ("event", "scope", "instances", "scale", "unit", "undocumented", "sets")


def prepare_lines(raw: RawInput) -> pd.DataFrame:
    """Takes the lines out of `raw`, converted to format 2, and fills in each block's summary."""
    lines = released.convert_auto(_resolve_id_collisions(raw.take_lines()), raw)
    _summarise(lines, raw.blocks)
    return lines


def _resolve_id_collisions(lines: pd.DataFrame) -> pd.DataFrame:
    """If two names hash to one id, processes may number them differently. Makes them agree."""
    logged, codes = sections_of(lines)
    named = [each for each in logged if each.id >= FIRST_NAMED_ID and each.name]
    ids = section_ids((each.name, each.kind) for each in named)
    new_ids = {each: ids[each.name, each.kind] for each in named}
    if all(each.id == new for each, new in new_ids.items()):
        return lines

    anywhere = {each.id: new for each, new in new_ids.items()}
    in_block = {
        (block, logged[code].id): new_ids[logged[code]]
        for block, code in set(zip(lines["block"].tolist(), codes.tolist()))
        if logged[code] in new_ids
    }

    def new_path(block: int, path: str) -> str:
        # A forked child's path starts with sections that only its parent has rows for.
        steps = map(int, path.split("/"))
        return "/".join(
            str(in_block.get((block, step), anywhere.get(step, step))) for step in steps
        )

    block_paths = list(zip(lines["block"].tolist(), lines["path"]))
    paths = {pair: new_path(*pair) for pair in set(block_paths) if isinstance(pair[1], str)}
    sections = [in_block.get(each, each[1]) for each in zip(lines["block"], lines["section"])]
    return lines.assign(section=sections, path=pd.Categorical(list(map(paths.get, block_paths))))


def have_ids_collided(blocks: list[Block]) -> bool:
    """Whether blocks of different batches disagree on the id of a named section."""
    sections = set().union(*{block.sections for block in blocks})
    named = [each for each in sections if each.id >= FIRST_NAMED_ID and each.name]
    return len({each.id for each in named}) < len(named)


def _summarise(lines: pd.DataFrame, blocks: list[Block]) -> None:
    sections, codes = sections_of(lines)
    section_lines = lines[["block", "thread"]].assign(code=codes)[lines["section"] != NONE]
    by_block = section_lines.groupby("block")
    counts = lines.filter(regex=f"^{COUNT}")
    events = [name.removeprefix(COUNT) for name in counts.columns]
    times = lines.reindex(columns=["seconds", "open_seconds"])
    sums = pd.concat([times, counts], axis=1).groupby(lines["block"]).sum(min_count=1)

    shared = cache(lambda items: items)  # Most blocks have equal sets, and can share one.
    for number, (seconds, open_seconds, *totals) in zip(sums.index, sums.to_numpy().tolist()):
        block = blocks[number]
        block.counted = shared(frozenset(compress(events, (total >= 0 for total in totals))))
        block.has_open_call = open_seconds >= 0
        if "process" not in block.keys:
            block.checksum = float(np.nansum([seconds, *totals]))
    codes, threads = section_lines["code"].to_numpy(), section_lines["thread"].to_numpy()
    for key, positions in by_block.indices.items():
        block = blocks[cast(int, key)]
        used_codes = set(codes[positions].tolist())
        block.sections = shared(frozenset(sections[code] for code in used_codes))
        block.threads = len(set(threads[positions].tolist()))


def describe(executions: list[Execution], cpu: Cpu, raw: RawInput) -> Profile:
    """The profile of these passes without its rows, from the blocks' headers alone."""
    table = event_table(cpu)
    blocks = [block for each in executions for block in each.blocks]
    event_keys, refusals = _read_event_lines(blocks, table)
    spellings = set().union(*{block.counted for block in raw.blocks})
    spellings.update(keys["event"] for keys in event_keys.values())
    sections = set().union(*{block.sections for block in blocks})
    has_sve_length = any(block.value("sve_bits") > 0 for block in blocks)
    return Profile(
        cpu=cpu,
        passes=_passes(executions),
        processes=_processes(executions),
        kinds={each.id: each.kind for each in sorted(sections)},
        descriptions=[dict(items) for items in sorted(raw.descriptions)],
        partners=_partners(blocks, sections),
        event_keys=event_keys,
        refusals=refusals,
        messages=sorted({message for block in blocks for message in block.messages}),
        with_kernel=frozenset(map(table.canonical, raw.with_kernel)),
        spellings={
            table.canonical(spelling): spelling.lower()
            for spelling in sorted(spellings)
            if "/" in spelling and not table.find(spelling)
        },
        guessed_sve=bool(cpu.constant("sve_bits")) and not has_sve_length,
        tool=raw.tool,
    )


def build_profile(
    executions: list[Execution], cpu: Cpu, raw: RawInput, lines: pd.DataFrame
) -> Profile:
    """The profile of these passes. Lines of other blocks are ignored."""
    profile = describe(executions, cpu, raw)
    is_kept = lines["block"].isin([block.number for each in executions for block in each.blocks])
    lines = lines if is_kept.all() else lines[is_kept].reset_index(drop=True)
    lines = _with_canonical_events(lines, event_table(cpu))
    released.add_call_paths(lines, raw.blocks, profile.notices)
    tree, frame, threads = rows.make_rows(lines, raw, executions, profile.host_events)
    return replace(profile, tree=tree, rows=frame, threads=threads, names=_section_names(lines))


def _with_canonical_events(lines: pd.DataFrame, table: EventTable) -> pd.DataFrame:
    """Two spellings of one event on a line are two readings of one count, and are averaged."""
    columns, readings = {}, defaultdict(list)
    for name, values in lines.items():
        kind, colon, spelling = str(name).partition(":")
        if not colon:
            columns[name] = values
        elif not np.isnan(values.to_numpy()).all():
            readings[f"{kind}:{table.canonical(spelling)}"].append(values)
    for name, spelled in sorted(readings.items()):
        columns[name] = spelled[0] if len(spelled) == 1 else pd.concat(spelled, axis=1).mean(axis=1)
    return pd.DataFrame(columns, copy=False)


def _section_names(lines: pd.DataFrame) -> dict[int, tuple[str, ...]]:
    """Every name that each id was given, the most frequent first."""
    sections, codes = sections_of(lines)
    found = defaultdict(list)
    for section, uses in zip(sections, np.bincount(codes).tolist()):
        if section.name and section.id != NONE:
            found[section.id].append((-uses, section.name))
    return {key: tuple(name for _, name in sorted(found[key])) for key in sorted(found)}


def _read_event_lines(
    blocks: list[Block], table: EventTable
) -> tuple[dict[str, dict[str, str]], dict[str, Message]]:
    """Each event's keys, and why some events were not counted."""
    wanted = (*_EVENT_KEYS, "status", "reason")
    lines = {id(keys): keys for block in blocks for keys in block.events}.values()
    distinct = {tuple((key, keys[key]) for key in wanted if key in keys) for keys in lines}
    event_keys: dict[str, dict[str, str]] = defaultdict(dict)
    refusals = {}
    for keys in map(dict, sorted(distinct)):
        name, status = table.canonical(keys["event"]), keys.get("status", "counted")
        event_keys[name].update({key: keys[key] for key in _EVENT_KEYS if key in keys})
        if status not in _COUNTED:
            reason = keys.get("reason", status)
            if status == "unknown-event" and "/" not in name and "Did you mean" not in reason:
                reason += _suggestion(name, table)
            refusals[name] = Message(status, reason)
    return dict(event_keys), refusals


def _partners(blocks: list[Block], sections: Iterable[Section]) -> dict[int, dict[int, str]]:
    ids = {each.name: each.id for each in sections if each.kind == "mpi"}
    partners: dict[int, dict[int, str]] = defaultdict(dict)
    for block in blocks:
        # After MPI_Comm_spawn, logged ranks are of another MPI_COMM_WORLD and cannot be used.
        for keys in block.partners if "spawned" not in block.keys else ():
            if keys.get("call") in ids:
                partners[ids[keys["call"]]][block.rank] = keys["partners"]
    return dict(partners)


def _suggestion(name: str, table: EventTable) -> str:
    spellings = {each.upper(): each for each in table.events}
    close = difflib.get_close_matches(name.upper(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def _passes(executions: list[Execution]) -> list[Pass]:
    result = []
    repeats: Counter[frozenset[str]] = Counter()
    in_input_order = sorted(executions, key=lambda each: each.blocks[0].number)
    numbers = {each: number for number, each in enumerate(in_input_order, 1)}
    for each in executions:
        damaged = sorted({block.rank for block in each.blocks if block.lost_rows})
        result.append(
            Pass(
                events=each.events,
                repeat=repeats[each.events],
                ranks=tuple(sorted({block.rank for block in each.blocks})),
                lost_rows=bool(damaged),
                bare=any(block.bare for block in each.blocks),
                ended_early=each.ended_early,
                label=each.blocks[0].pass_label or f"pass {numbers[each]}",
                kinds=each.kinds,
                damaged_ranks=tuple(damaged),
            )
        )
        repeats[each.events] += 1
    return result


def _processes(executions: list[Execution]) -> pd.DataFrame:
    processes = [
        (number, phases)
        for number, each in enumerate(executions)
        for phases in processes_of(sorted(each.blocks, key=lambda block: block.rank))
    ]
    blocks = [block for _, phases in processes for block in phases]
    sizes = [len(phases) for _, phases in processes]
    columns: dict[str, Sequence[object]] = {}
    for name in PROCESS_FIELDS.keys() & set().union(*(block.keys for block in blocks)):
        if PROCESS_FIELDS[name].type is float:
            columns[name] = [block.value(name) for block in blocks]
        else:
            texts = [block.keys.get(name, "") for block in blocks]
            is_text = PROCESS_FIELDS[name].type is str
            columns[name] = texts if is_text else list(map(whole_number, texts))
    columns["rank"] = [max(block.rank, 0) for block in blocks]
    columns["pass"] = np.repeat([number for number, _ in processes], sizes).tolist()
    columns["number"] = np.repeat(np.arange(len(processes)), sizes).tolist()
    rules = {name: field.rule for name, field in PROCESS_FIELDS.items()}
    phases = make_frame(PROCESS_FIELDS, columns, len(blocks))
    return add_up(phases, ["number"], rules).drop(columns="number")
