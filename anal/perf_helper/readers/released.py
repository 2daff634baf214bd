"""Reads older logs, by inferring what today's logs state. New features do not belong here.

The first half gives logs of format 1 the rows that format 2 would have. The second guesses what
the oldest logs and bare count lines do not say: passes, call paths and splices.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask
from perf_helper.model.fields import NONE, find_rows
from perf_helper.model.notices import Notice, notice
from perf_helper.model.profile import TIME_ONLY, CallPath, Profile
from perf_helper.readers import nesting
from perf_helper.readers.log.parse import MAIN_HEADERS, Parsed
from perf_helper.readers.raw_input import Block, RawInput, sections_of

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

_BEGIN_KEYS = {"begin", "format", "cpu", "host", "pid", "rank"}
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


def passes_of_blocks(events_of: dict[Block, frozenset[str]]) -> list[list[Block]]:
    """Groups blocks into passes: for each event set, every rank's n-th block is in pass n."""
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


def add_bare_blocks(path: Path, counts: pd.DataFrame, raw: RawInput) -> Ints:
    """Makes a block for each pass and rank of these count lines. Returns each line's block."""
    keys = pd.DataFrame({"pass": _passes_of_bare_lines(counts), "rank": counts["rank"]})
    by_block = keys.groupby(["pass", "rank"])
    first = len(raw.blocks)
    for number, (_, rank) in enumerate(by_block.size().index):
        raw.add_block(Block(path, int(rank), position=number, bare=True))
    numbers: Ints = by_block.ngroup().to_numpy() + first
    return numbers


def _passes_of_bare_lines(counts: pd.DataFrame) -> Ints:
    """Bare lines mark no passes, but the events of one pass alternate from thread to thread.

    Where nothing alternates, as with one thread and one section, a pass lasts until an
    event comes again.
    """
    keys = ["rank", "section", "thread", "event"]
    lines = counts[keys].assign(event=counts["event"].cat.codes, line=np.arange(len(counts)))
    # A reading is the n-th count of one event, on all threads together.
    readings = lines.groupby(["event", lines.groupby(keys).cumcount()], sort=False)
    spans = readings["line"].agg(["min", "max"])
    firsts, lasts = spans["min"].to_numpy(), spans["max"].to_numpy()
    starts_run = np.append(True, firsts[1:] > np.maximum.accumulate(lasts)[:-1])
    is_alone = starts_run & np.append(starts_run[1:], True)

    passes, number = [], 0
    seen: set[int] = set()
    for index, event in enumerate(spans.index.get_level_values("event")):
        continues = is_alone[index] and is_alone[index - 1] and event not in seen
        if starts_run[index] and not continues:
            number += 1
            seen.clear()
        seen.add(event)
        passes.append(number)
    lines["pass"] = np.array(passes)[readings.ngroup()]
    repeats = lines.groupby(["pass", *keys]).cumcount()
    return lines.groupby(["pass", repeats]).ngroup().to_numpy()


def drop_spliced_lines(parsed: Parsed) -> tuple[Parsed, Ints]:
    """Also returns the positions at which a launcher joined the output of different ranks.

    The start of one rank's line and the end of another's can look like a valid line. So once
    a file shows any splice, the first line after every change of rank is distrusted.
    """
    lines, counts = parsed.lines, parsed.counts
    headers = [header for header in parsed.headers if header.type in MAIN_HEADERS]
    is_parallel = len({header.rank for header in headers if header.type == "begin"}) > 1
    if not (is_parallel and (parsed.interrupted or parsed.unreadable)):
        return parsed, np.zeros(0, np.int64)
    of_headers = np.array([(header.position, header.rank) for header in headers])
    positions = np.concatenate([of_headers[:, 0], lines["position"], counts["position"]])
    order = np.argsort(positions)
    ranks = np.concatenate([of_headers[:, 1], lines["rank"], counts["rank"]])[order]
    positions = positions[order]
    changes = np.append(False, ranks[1:] != ranks[:-1])
    is_followed = set(positions[:-1][ranks[1:] == ranks[:-1]].tolist())
    valid_begins = [
        header.position
        for header in headers
        if header.type == "begin"
        and header.position in is_followed
        and {key for key, value in header.keys.items() if value} | {"begin"} == set(header.keys)
        and set(header.keys) >= _BEGIN_KEYS
    ]
    distrusted = np.setdiff1d(positions[changes | (ranks == NONE)], valid_begins)
    dropped = set(distrusted.tolist())
    parsed = parsed._replace(
        headers=[header for header in parsed.headers if header.position not in dropped],
        lines=lines[~lines["position"].isin(distrusted)],
        counts=counts[~counts["position"].isin(distrusted)],
    )
    return parsed, np.sort(np.concatenate([distrusted, parsed.interrupted, parsed.unreadable]))


def add_call_paths(lines: pd.DataFrame, blocks: list[Block], notices: list[Notice]) -> None:
    """Makes paths from `parent`, for the sections that were always reached in one way."""
    is_older = np.array([bool(b.keys) and not {"process", "block"} & set(b.keys) for b in blocks])
    is_older[lines.loc[lines["path"].notna(), "block"]] = False
    chosen = np.flatnonzero(is_older[lines["block"]])
    if not len(chosen):
        return
    older = lines.reindex(columns=["block", "section", "thread", "seconds", "parent", "parents"])
    older = older.iloc[chosen].fillna({"parent": NONE}).astype({"parent": int})
    sections, threads, seconds = (older[key].to_numpy() for key in ("section", "thread", "seconds"))
    callers, is_top = _callers(older)
    exceeds_caller = (seconds > seconds[callers]) & (threads == threads[callers])
    varies = older["parents"].notna().to_numpy() | (~is_top & ((callers == NONE) | exceeds_caller))
    is_clear = ~np.isin(sections, sections[varies])

    # Level by level from the top. The extra last entry is what the caller NONE finds.
    paths = np.full(len(older) + 1, "", object)
    steps = np.array([f"/{section}" for section in sections.tolist()], object)
    ready = np.flatnonzero(is_clear & is_top)
    while len(ready):
        paths[ready] = paths[callers[ready]] + steps[ready]
        ready = np.flatnonzero(is_clear & (paths[:-1] == "") & (paths[callers] != ""))

    unplaced = np.unique(sections[paths[:-1] == ""])
    is_placed = ~np.isin(sections, unplaced)
    texts = lines["path"].to_numpy(object, copy=True)
    texts[chosen[is_placed]] = [path[1:] for path in paths[:-1][is_placed]]
    lines["path"] = pd.Categorical(texts)
    if len(unplaced):
        notices.append(notice("no-call-paths", sections=tuple(unplaced.tolist())))


def _callers(lines: pd.DataFrame) -> tuple[Ints, Mask]:
    """The line of each line's parent or NONE, and whether it is at top level."""
    keys, parent = ["block", "section", "thread"], lines["parent"].to_numpy()
    callers = find_rows(lines, lines.assign(section=parent), keys)
    # A worker was not told of the section that thread 0 alone had open around the team.
    leaders = find_rows(lines, lines.assign(thread=0), keys)
    serial = np.where(leaders == NONE, NONE, parent[leaders])
    is_outside = find_rows(lines, lines.assign(section=serial), keys) == NONE
    is_worker = (parent == NONE) & (serial != NONE) & is_outside
    callers[is_worker] = callers[leaders[is_worker]]
    return callers, (parent == NONE) & ~is_worker
