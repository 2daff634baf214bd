"""Guesses what older logs and bare counts do not say: passes, call paths and splices.

A block that has the key `process` needs none of it, unless its checks were removed.
"""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints, Mask, number_groups
from perf_helper.model.notices import notice
from perf_helper.model.record import NONE
from perf_helper.readers.log.scan import Scan
from perf_helper.readers.parts import Block, Columns, Parts, column_of, select

_BEGIN_KEYS = {"begin", "format", "cpu", "host", "pid", "rank"}


def passes_of_blocks(events_of: dict[Block, frozenset[str]]) -> list[list[Block]]:
    """A rank's first block with some events joins the other ranks' first, and so on."""
    by_events: dict[frozenset[str], list[list[Block]]] = defaultdict(list)
    joined: Counter[tuple[frozenset[str], int]] = Counter()
    families = _families(events_of)
    # Longest lists first: a block that lost lines, or lists no events, may show only some.
    for family in sorted(families, key=lambda family: -len(events_of[family[0]])):
        block = family[0]
        events = events_of[block]
        if block.lost_rows or not block.events:
            waiting = (
                wider
                for wider, passes in by_events.items()
                if events <= wider and joined[wider, block.rank] < len(passes)
            )
            events = min(waiting, key=len, default=events)
        repeat = joined[events, block.rank]
        joined[events, block.rank] += 1
        if repeat == len(by_events[events]):
            by_events[events].append([])
        by_events[events][repeat] += family
    return [blocks for passes in by_events.values() for blocks in passes]


def _families(events_of: dict[Block, frozenset[str]]) -> list[list[Block]]:
    """Each process, followed by the children that it forked."""

    def identity(block: Block, pid_key: str) -> tuple[object, ...]:
        return block.keys.get("host"), block.rank, block.keys.get(pid_key)

    families = [[block] for block in events_of if "forked_from" not in block.keys]
    by_process = defaultdict(list)
    for family in families:
        by_process[identity(family[0], "pid")].append(family)

    children = [block for block in events_of if "forked_from" in block.keys]
    for child in sorted(children, key=lambda block: block.keys.get("pid", "").zfill(10)):
        candidates = by_process[identity(child, "forked_from")]
        if candidates:
            min(candidates, key=lambda family: _distance(child, family[0], events_of)).append(child)
        else:  # the parent wrote nothing
            families.append([child])
            candidates.append(families[-1])
    return families


def _distance(
    child: Block, parent: Block, events_of: dict[Block, frozenset[str]]
) -> tuple[bool, bool, bool, bool, int]:
    """Containers give every run the same pid. A parent usually writes just after its children."""
    return (
        events_of[child] != events_of[parent],
        child.path.parent != parent.path.parent,
        child.path != parent.path,
        parent.position < child.position,
        abs(parent.position - child.position),
    )


def passes_of_bare_lines(lines: Columns) -> Ints:
    """Bare lines mark no passes, but the events of one pass alternate from thread to thread.

    Where nothing alternates, as with one thread and one section, a pass lasts until an
    event comes again.
    """
    series = number_groups(lines["rank"], lines["section"], lines["thread"], lines["event"])[0]
    readings, examples = number_groups(lines["event"], _occurrence(series))
    spans = pd.Series(np.arange(len(series))).groupby(readings).agg(["min", "max"])
    firsts, lasts = spans["min"].to_numpy(), spans["max"].to_numpy()
    order = np.argsort(firsts)
    starts_run = np.append(True, firsts[order][1:] > np.maximum.accumulate(lasts[order])[:-1])
    alone = starts_run & np.append(starts_run[1:], True)

    pass_of = np.zeros(len(order), np.int64)
    number = 0
    seen: set[int] = set()
    for index, reading in enumerate(order):
        event = lines["event"][examples[reading]]
        continues = alone[index] and alone[index - 1] and event not in seen
        if starts_run[index] and not continues:
            number += 1
            seen.clear()
        seen.add(event)
        pass_of[reading] = number
    passes = pass_of[readings]
    return number_groups(passes, _occurrence(number_groups(passes, series)[0]))[0]


def _occurrence(codes: Ints) -> Ints:
    """How many equal codes come before each."""
    result: Ints = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return result


def drop_spliced_lines(scan: Scan) -> Ints:
    """Gives the positions at which a launcher joined the output of different ranks.

    The start of one rank's line and the end of another's can look like a sound line. So once
    a file shows any splice, the first line after every change of rank is distrusted.
    """
    lines, counts, headers = scan.tables.lines, scan.loose_counts, scan.headers
    is_parallel = len({header.rank for header in headers if header.kind == "begin"}) > 1
    if not (is_parallel and (scan.cuts or scan.unreadable)):
        return np.zeros(0, np.int64)
    own = np.array([(header.position, header.rank) for header in headers])
    positions = np.concatenate([own[:, 0], lines["position"], counts["position"]])
    order = np.argsort(positions)
    ranks = np.concatenate([own[:, 1], lines["rank"], counts["rank"]])[order]
    positions = positions[order]
    changes = np.append(False, ranks[1:] != ranks[:-1])
    is_followed = set(positions[:-1][ranks[1:] == ranks[:-1]].tolist())
    sound_begins = [
        header.position
        for header in headers
        if header.kind == "begin"
        and header.position in is_followed
        and {key for key, value in header.keys.items() if value} | {"begin"} == set(header.keys)
        and set(header.keys) >= _BEGIN_KEYS
    ]
    distrusted = np.setdiff1d(positions[changes | (ranks == NONE)], sound_begins)
    dropped = set(distrusted.tolist())
    scan.headers = [header for header in headers if header.position not in dropped]
    scan.tables.keep(~np.isin(lines["position"], distrusted))
    scan.loose_counts = select(counts, ~np.isin(counts["position"], distrusted))
    return np.sort(np.concatenate([distrusted, scan.cuts, scan.unreadable]))


def add_call_paths(lines: Columns, parts: Parts) -> None:
    """Makes paths from `parent`, for the sections that were always reached in one way."""
    is_older = np.array(
        [not {"process", "block"} & set(b.keys) and not b.bare for b in parts.blocks]
    )
    is_older &= [bool(block.keys) for block in parts.blocks]
    is_older[lines["block"][lines["path"] != NONE]] = False
    chosen = np.flatnonzero(is_older[lines["block"]] & (lines["block"] != NONE))
    if not len(chosen):
        return
    own = select(lines, chosen)
    sections = own["section"]
    callers, is_top = _callers(own)
    seconds = column_of(own, "seconds")
    outweighs = (seconds > seconds[callers]) & (own["thread"] == own["thread"][callers])
    varied = (column_of(own, "parents", int) != NONE) | (~is_top & ((callers == NONE) | outweighs))
    is_clear = ~np.isin(sections, sections[varied])

    texts = [""]  # the paths so far; `codes` index them
    codes = np.zeros(len(chosen) + 1, np.int64)
    ready = np.flatnonzero(is_clear & is_top)
    while len(ready):
        numbers, examples = number_groups(codes[callers[ready]], sections[ready])
        steps = zip(codes[callers[ready[examples]]].tolist(), sections[ready[examples]].tolist())
        codes[ready] = numbers + len(texts)
        texts += [f"{texts[caller]}/{section}".lstrip("/") for caller, section in steps]
        ready = np.flatnonzero(is_clear & (codes[:-1] == 0) & (codes[callers] > 0))

    unplaced = np.unique(sections[codes[:-1] == 0])
    placed = ~np.isin(sections, unplaced)
    lines["path"][chosen[placed]] = parts.texts.encode(texts)[codes[:-1][placed]]
    if len(unplaced):
        parts.notices.append(notice("no-call-paths", sections=tuple(unplaced.tolist())))


def _callers(lines: Columns) -> tuple[Ints, Mask]:
    """The line of each line's parent or NONE, and whether it is at top level."""
    block, section, thread = lines["block"], lines["section"], lines["thread"]

    def find(sections: Ints, threads: Ints) -> Ints:
        columns = ((block, block), (section, sections), (thread, threads))
        codes, examples = number_groups(*(np.append(*pair) for pair in columns))
        line_of = np.full(len(examples), NONE)
        line_of[codes[: len(block)]] = np.arange(len(block))
        return line_of[codes[len(block) :]]

    parent = column_of(lines, "parent", int)
    callers = find(parent, thread)
    # A worker was not told of the section that thread 0 alone had open around the team.
    leaders = find(section, np.zeros_like(thread))
    serial = np.where(leaders == NONE, NONE, parent[leaders])
    is_worker = (parent == NONE) & (serial != NONE) & (find(serial, thread) == NONE)
    callers[is_worker] = callers[leaders[is_worker]]
    return callers, (parent == NONE) & ~is_worker
