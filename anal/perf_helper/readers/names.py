"""Gives sections, call paths and events the one name or number that each has in the record."""

from __future__ import annotations

import difflib
from collections import defaultdict

import numpy as np

from perf_helper.model.arrays import number_groups
from perf_helper.model.events import EventTable
from perf_helper.model.record import FIRST_NAMED_ID, NONE, Message, section_ids
from perf_helper.readers.parts import Block, Columns, Vocabulary, column_of

_HARMLESS = ("counted", "other-rank")
_EVENT_KEYS = ("event", "scope", "instances", "scale", "unit", "undocumented", "sets")


def renumber_named_sections(lines: Columns, vocabulary: Vocabulary) -> None:
    """Two names that meet on an id get it in the order that each process came to them."""
    texts, names, sections = vocabulary.decoded(), column_of(lines, "name", int), lines["section"]
    named = np.flatnonzero((sections >= FIRST_NAMED_ID) & (names != NONE))
    examples = named[number_groups(sections[named], names[named])[1]]
    ids = section_ids(texts[code] for code in names[examples])
    anywhere = {str(sections[line]): ids[texts[names[line]]] for line in examples}
    if all(sections[line] == ids[texts[names[line]]] for line in examples):
        return

    blocks, paths = lines["block"], lines["path"]
    codes, examples = number_groups(blocks[named], sections[named])
    own = {(blocks[line], str(sections[line])): ids[texts[names[line]]] for line in named[examples]}
    sections[named] = np.array(list(own.values()))[codes]

    def renumbered(line: int) -> str:
        # A forked child's path starts with sections that only its parent has rows for.
        steps = texts[paths[line]].split("/")
        return "/".join(str(own.get((blocks[line], s), anywhere.get(s, s))) for s in steps)

    with_path = np.flatnonzero(paths != NONE)
    codes, examples = number_groups(blocks[with_path], paths[with_path])
    paths[with_path] = vocabulary.encode(map(renumbered, with_path[examples]))[codes]


def number_call_paths(lines: Columns, texts: list[str]) -> list[tuple[int, ...]]:
    """Turns the column `path` from codes of texts into indexes of the list that it gives."""
    parsed = {}
    for code in np.flatnonzero(np.bincount(lines["path"] + 1)[1:]).tolist():
        steps = texts[code].split("/")
        if all(step.isdecimal() and len(step) <= 10 and int(step) < 2**31 for step in steps):
            parsed[code] = tuple(map(int, steps))
    numbers = {path: number for number, path in enumerate(sorted(set(parsed.values())))}
    number_of = np.full(len(texts) + 1, NONE, np.int32)
    number_of[list(parsed)] = [numbers[path] for path in parsed.values()]
    lines["path"] = number_of[lines["path"]]
    return list(numbers)


def section_names(lines: Columns, texts: list[str]) -> dict[int, tuple[str, ...]]:
    """Every name that each id was given, the commonest first."""
    names = column_of(lines, "name", int)
    named = np.flatnonzero((names != NONE) & (lines["section"] != NONE))
    codes, examples = number_groups(lines["section"][named], names[named])
    found = defaultdict(list)
    for line, size in zip(named[examples].tolist(), np.bincount(codes).tolist()):
        if texts[names[line]]:
            found[int(lines["section"][line])].append((-size, texts[names[line]]))
    return {section: tuple(name for _, name in sorted(own)) for section, own in found.items()}


def read_event_lines(
    blocks: list[Block], table: EventTable
) -> tuple[dict[str, dict[str, str]], dict[str, Message]]:
    """Each event's keys, and why some were not counted."""
    wanted = (*_EVENT_KEYS, "status", "reason")
    distinct = {
        tuple((key, keys[key]) for key in wanted if key in keys)
        for block in blocks
        for keys in block.events
    }
    event_keys: dict[str, dict[str, str]] = defaultdict(dict)
    refusals = {}
    for keys in map(dict, sorted(distinct)):
        name, status = table.canonical(keys["event"]), keys.get("status", "counted")
        event_keys[name].update({key: keys[key] for key in _EVENT_KEYS if key in keys})
        if status not in _HARMLESS:
            reason = keys.get("reason", status)
            if status == "unknown-event" and "/" not in name and "Did you mean" not in reason:
                reason += _suggestion(name, table)
            refusals[name] = Message(status, reason)
    return dict(event_keys), refusals


def _suggestion(name: str, table: EventTable) -> str:
    spellings = {each.upper(): each for each in table.events}
    close = difflib.get_close_matches(name.upper(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""
