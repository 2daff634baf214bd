"""Picks the lines of log format 1 out of one file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask, known
from perf_helper.model.record import NONE
from perf_helper.readers.log.checks import COMMENT, COUNT, Verifier, starts_a_line
from perf_helper.readers.log.words import Lines, Text, Words
from perf_helper.readers.parts import (
    Columns,
    Parts,
    Tables,
    Vocabulary,
    column_of,
    concatenate,
    join,
    select,
)

THREADS = 2  # more would only wait for the interpreter's lock
_POSITIONS_PER_CHUNK = 1 << 26
_MAX_ID = 2**31 - 1
_PLACE_KEYS = ("section", "thread", "rank")
_ID_KEYS = (*_PLACE_KEYS, "node", "set", "parent", "open", "team", "dropped", "serial")
_TEXT_KEYS = ("block", "name", "self", "gap", "parents", "path")
_CALL_KEYS = ("calls", "missed", "reentries")
_TIME_KEYS = (
    *("seconds", "self_seconds", "host_seconds", "open_seconds", "shortest", "longest"),
    *("first", "last", "team_seconds", "other_cpu_seconds", "probed_seconds"),
)
_LIST_KEYS = ("counts", "self_counts")
_PREFIXES = [
    f"{key}=".encode() for key in (*_ID_KEYS, *_TEXT_KEYS, *_CALL_KEYS, *_TIME_KEYS, *_LIST_KEYS)
]
_POWERS_OF_TEN = 10 ** np.arange(1, 10)
_NO_BREAK_SPACE = re.compile(rb"Measured(?: counts[^\n]{0,200}?)?(?:\xc2?\xa0|\xe2\x80\xaf)")


@dataclass(frozen=True)
class Header:
    """A `begin`, `event`, `note` or `end` line."""

    position: int
    rank: int
    block: int  # the code of its `block` key
    keys: dict[str, str]

    @property
    def kind(self) -> str:
        return next(iter(self.keys))


@dataclass
class Scan:
    """Lines have the columns position and rank too. Their `block` is the code of that key."""

    headers: list[Header] = field(default_factory=list)
    tables: Tables = field(default_factory=Tables)
    # Count lines that no check ties to a record: position, rank, section, thread, event, value.
    loose_counts: Columns = field(default_factory=dict)
    unknown: list[tuple[int, int]] = field(default_factory=list)  # block and rank of other lines
    unreadable: list[int] = field(default_factory=list)  # the positions of damaged count lines
    cuts: list[int] = field(default_factory=list)  # and of lines that cut another short


@dataclass
class FileScan:
    checked: Scan
    unchecked: Scan
    fails_checks: bool
    ends_mid_line: bool
    has_no_break_spaces: bool


def scan_file(chunks: Iterable[bytes], parts: Parts, pool: Executor) -> FileScan:
    """Chunks are verified in order, and then parsed in the pool."""
    verifier = Verifier()
    checked: list[Future[Scan]] = []
    unchecked: list[Future[Scan]] = []
    ends_mid_line = has_no_break_spaces = has_comments = False
    for chunk in chunks:
        has_no_break_spaces |= not chunk.isascii() and bool(_NO_BREAK_SPACE.search(chunk))
        has_comments = has_comments or COMMENT in chunk
        records, rest = verifier.split(chunk)
        if records:
            checked.append(pool.submit(_Scanner(parts, len(checked)).scan_records, records))
        elif not chunk.endswith((b"\n", b"\r")) and COMMENT + b"end" not in rest:
            ends_mid_line = COMMENT in chunk or COUNT in chunk
            # Its last number may have lost digits. In a bare log that shows as an odd row.
            if has_comments or not re.search(rb" thread \d+( rank \d+)?\s*$", chunk):
                continue
        if b"perf_helper" in rest or b"Measured" in rest:
            unchecked.append(pool.submit(_Scanner(parts, len(unchecked)).scan_unchecked, rest))
        wait([*checked[-THREADS - 1 : -THREADS], *unchecked[-THREADS - 1 : -THREADS]])
    damage = (verifier.saw_damage, ends_mid_line, has_no_break_spaces)
    return FileScan(_joined(checked), _joined(unchecked), *damage)


def _joined(futures: list[Future[Scan]]) -> Scan:
    scans = [future.result() for future in futures]
    if len(scans) == 1:
        return scans[0]
    return Scan(
        [header for scan in scans for header in scan.headers],
        join([scan.tables for scan in scans]),
        concatenate([scan.loose_counts for scan in scans]),
        [line for scan in scans for line in scan.unknown],
        [position for scan in scans for position in scan.unreadable],
        [position for scan in scans for position in scan.cuts],
    )


class _Values(NamedTuple):
    """Where one key's values stand: on which of the lines, and at which bytes."""

    lines: Ints
    starts: Ints
    ends: Ints


class _Scanner:
    """For one chunk."""

    def __init__(self, parts: Parts, number: int) -> None:
        self.scan, self._parts = Scan(), parts
        self._offset = number * _POSITIONS_PER_CHUNK

    def scan_records(self, lines: Lines) -> Scan:
        """Their checks vouch for the form of their count lines, which makes them quick to read."""
        comments, counts = np.flatnonzero(lines.is_comment), np.flatnonzero(lines.is_count)
        words = Words(b"".join(lines.slices(lines.starts[comments], lines.ends[comments])))
        tables, is_line = self._scan_comments(words)
        places = tables.lines
        widths = {key: np.searchsorted(_POWERS_OF_TEN, places[key], "right") for key in _PLACE_KEYS}
        tails = len(b" section 0 thread 0\n") + widths["section"] + widths["thread"]
        tails += np.where(places["rank"] == NONE, 0, len(b" rank 0") + widths["rank"])

        owners = np.repeat(np.arange(len(comments)), np.diff(comments, append=len(lines.ends)) - 1)
        ends = lines.ends[counts] - tails[owners]
        starts = lines.starts_of_numbers(ends)
        events = lines.texts(lines.starts[counts] + len(COUNT), starts - 1)
        own = {
            "line": owners,
            "event": _encode(self._parts.spellings, *events),
            "value": lines.integers(starts, ends),
        }
        tables.counts = concatenate([own, tables.counts]) if tables.counts else own
        return self._finish(tables, is_line)

    def scan_unchecked(self, chunk: bytes) -> Scan:
        words = Words(chunk)
        counts = words.find(b"counts")
        # A launcher's prefix, or output that lacks its newline, may be joined to the first word.
        counts = counts[words.end_with(counts - 1, b"Measured") & words.equal(counts + 1, b"for")]
        comments = _comments(words)
        marks = np.append(counts, comments)
        starts = np.append(words.ends[counts - 1] - len(b"Measured"), words.ends[comments - 1] - 1)
        order = np.argsort(marks, kind="stable")
        marks, starts = marks[order], starts[order]
        line_starts = words.line_starts(marks)
        cut = marks[:-1][line_starts[:-1] == line_starts[1:]]
        late = np.flatnonzero(starts > line_starts)
        prefixes = words.slices(line_starts[late], starts[late])
        cutters = set(filter(starts_a_line, set(prefixes)))
        cuts = starts[late[[prefix in cutters for prefix in prefixes]]] if cutters else late[:0]
        self.scan.cuts += (cuts + self._offset).tolist()
        self._scan_counts(words, counts[~np.isin(counts, cut)])
        return self._finish(*self._scan_comments(words, cut))

    def _finish(self, tables: Tables, is_line: Mask) -> Scan:
        tables.keep(is_line)
        self.scan.tables = tables
        return self.scan

    def _scan_counts(self, words: Words, at: Ints) -> None:
        """Measured counts for EVENT COUNT section ID thread NUMBER [rank RANK]"""

        def numbers(places: Ints) -> Floats:
            return words.integers(words.starts[places], words.ends[places])

        line_ends = words.line_ends(at)
        ranked = words.equal(at + 8, b"rank") & (words.starts[at + 8] < line_ends)
        rank = np.full(len(at), NONE, np.int32)
        rank[ranked] = _ids(numbers(at[ranked] + 9))
        columns: Columns = {
            "position": words.starts[at] + self._offset,
            "rank": rank,
            "section": _ids(numbers(at + 5)),
            "thread": _ids(numbers(at + 7)),
            "value": numbers(at + 3),
        }
        valid = words.equal(at + 4, b"section") & words.equal(at + 6, b"thread")
        valid &= words.starts[at + 7 + 2 * ranked] < line_ends
        valid &= (columns["section"] != NONE) & (columns["thread"] != NONE)
        valid &= known(columns["value"]) & (ranked == (rank != NONE))
        if not valid.all():
            self.scan.unreadable += columns["position"][~valid].tolist()
            at, columns = at[valid], select(columns, valid)
        names = words.texts(words.starts[at + 2], words.ends[at + 2])
        self.scan.loose_counts = {**columns, "event": _encode(self._parts.spellings, *names)}

    def _scan_comments(self, words: Words, cut: Ints | None = None) -> tuple[Tables, Mask]:
        """# perf_helper KEY=VALUE ... Also gives which of them are section or path lines."""
        at = _comments(words)
        if cut is not None:
            at = at[~np.isin(at, cut)]
        line_ends = words.line_ends(at)
        values = _find_values(words, at, line_ends)
        lines: Columns = {"position": words.starts[at] + self._offset}
        for key in (*_PLACE_KEYS, "block", "path"):
            lines[key] = column_of(lines, key, int)
        for key, parsed in self._parse(words, values):
            lines[key] = column_of(lines, key, float if parsed.dtype.kind == "f" else int)
            lines[key][values[key].lines] = parsed

        is_header = np.zeros(len(at), bool)
        for kind in (b"begin", b"end", b"event=", b"note="):
            is_header |= words.holds(words.starts[at + 1], kind)
        is_header &= words.starts[at + 1] < line_ends
        is_line = ~is_header & (lines["thread"] != NONE)
        is_line &= (lines["section"] != NONE) | (lines["path"] != NONE)
        other = ~is_header & ~is_line
        self.scan.unknown += zip(lines["block"][other].tolist(), lines["rank"][other].tolist())
        places = (lines[key][is_header].tolist() for key in ("position", "rank", "block"))
        texts = words.slices(words.starts[at[is_header] + 1], line_ends[is_header])
        self.scan.headers += map(Header, *places, map(_keys, texts))
        lists = [self._lists(words, values[key]) if key in values else {} for key in _LIST_KEYS]
        return Tables(lines, *lists), is_line

    def _parse(self, text: Text, values: dict[str, _Values]) -> Iterator[tuple[str, Floats]]:
        """The numbers of all keys are read at once, which matters where each rank has a file."""
        for key in filter(values.get, _TEXT_KEYS):
            yield key, _encode(self._parts.texts, *text.texts(values[key].starts, values[key].ends))
        for kind, parse in ((_ID_KEYS + _CALL_KEYS, Text.integers), (_TIME_KEYS, _times)):
            keys = list(filter(values.get, kind))
            if keys:
                _, starts, ends = zip(*(values[key] for key in keys))
                numbers = parse(text, np.concatenate(starts), np.concatenate(ends))
                for key, own in zip(keys, np.split(numbers, np.cumsum(list(map(len, starts))))):
                    yield key, _ids(own) if key in _ID_KEYS else own

    def _lists(self, text: Text, found: _Values) -> Columns:
        """EVENT:COUNT;EVENT:COUNT"""
        lists = text.slices(found.starts, found.ends)
        items = Lines(b";".join(lists).replace(b";", b"\n") + b"\n")
        numbers = items.starts_of_numbers(items.ends - 1)
        values = items.integers(numbers, items.ends - 1)
        valid = known(values) & items.holds(numbers - 1, b":")
        names = items.texts(items.starts[valid], numbers[valid] - 1)
        return {
            "line": np.repeat(found.lines, [each.count(b";") + 1 for each in lists])[valid],
            "event": _encode(self._parts.spellings, *names),
            "value": values[valid],
        }


def _find_values(words: Words, comments: Ints, line_ends: Ints) -> dict[str, _Values]:
    """For each key that any of these lines has."""
    sizes = np.searchsorted(words.starts, line_ends) - comments - 1
    lines = np.repeat(np.arange(len(comments)), sizes)
    own = np.arange(len(lines)) + np.repeat(comments + 1 - (np.cumsum(sizes) - sizes), sizes)
    values = {}
    for prefix, places in words.with_prefixes(own, _PREFIXES).items():
        found = own.take(places)
        starts = words.starts.take(found) + len(prefix)
        values[prefix[:-1].decode()] = _Values(lines.take(places), starts, words.ends.take(found))
    return values


def _comments(words: Words) -> Ints:
    found = words.find(b"perf_helper")
    comments: Ints = found[words.end_with(found - 1, b"#")]
    return comments


def _decode(text: bytes) -> str:
    return (unquote_to_bytes(text) if b"%" in text else text).decode("utf-8", "backslashreplace")


def _encode(vocabulary: Vocabulary, codes: Ints, texts: list[bytes]) -> Ints:
    return vocabulary.encode(map(_decode, texts)).take(codes)


def _keys(line: bytes) -> dict[str, str]:
    pairs = (word.partition(b"=") for word in line.split())
    return {key.decode("ascii", "replace"): _decode(value) for key, _, value in pairs}


def _ids(values: Floats) -> Ints:
    return np.where(values <= _MAX_ID, values, NONE).astype(np.int32)


def _times(text: Text, starts: Ints, ends: Ints) -> Floats:
    """The library writes nine decimals, which are read as integers. Other forms take longer."""
    point = ends - 10
    values = (text.integers(starts, point) * 1e9 + text.integers(point + 1, ends)) / 1e9
    other = np.flatnonzero(~(known(values) & text.holds(point, b".")))
    if len(other):
        texts = pd.Series(list(map(_decode, text.slices(starts[other], ends[other]))))
        valid = pd.to_numeric(texts, errors="coerce").between(0, np.inf, inclusive="left")
        values[other] = texts.where(valid, "nan").astype(float)
    return values
