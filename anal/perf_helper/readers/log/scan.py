"""Picks the lines of log format 1 out of one file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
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

_HEAP_BYTES = 31 << 20
_MAX_ID = 2**31 - 1
_PLACE_KEYS = ("section", "thread", "rank")
_ID_KEYS = (*_PLACE_KEYS, "node", "set", "parent", "open", "team", "dropped", "serial")
_TEXT_KEYS = ("block", "name", "self", "gap", "parents", "path")
_CALL_KEYS = ("calls", "missed", "reentries")
_TIME_KEYS = (
    *("seconds", "self_seconds", "host_seconds", "open_seconds", "shortest", "longest"),
    *("first", "last", "team_seconds", "other_cpu_seconds", "probed_seconds"),
)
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


def scan_file(chunks: Iterable[bytes], parts: Parts) -> FileScan:
    # Once glibc has freed a block this large, it keeps the heap between chunks. Otherwise it
    # returns the heap after each, and a quarter of the time goes to page faults.
    np.empty(_HEAP_BYTES, np.uint8)
    verifier, checked, unchecked = Verifier(), _Scanner(parts), _Scanner(parts)
    ends_mid_line = has_no_break_spaces = False
    for chunk in chunks:
        has_no_break_spaces |= not chunk.isascii() and bool(_NO_BREAK_SPACE.search(chunk))
        records, rest = verifier.split(chunk)
        if records:
            checked.add_records(records)
        elif not chunk.endswith((b"\n", b"\r")) and COMMENT + b"end" not in rest:
            ends_mid_line = COMMENT in chunk or COUNT in chunk
            # Its last number may have lost digits. In a bare log that shows as an odd row.
            is_whole_count = re.search(rb" thread \d+( rank \d+)?\s*$", chunk)
            if checked.scan.headers or unchecked.scan.headers or not is_whole_count:
                continue
        if rest:
            unchecked.add_unchecked(Words(rest))
    return FileScan(
        checked.finish(),
        unchecked.finish(),
        verifier.saw_damage,
        ends_mid_line,
        has_no_break_spaces,
    )


class _Scanner:
    def __init__(self, parts: Parts) -> None:
        self.scan, self._parts = Scan(), parts
        self._offset = 0
        self._tables: list[Tables] = []
        self._loose_counts: list[Columns] = []

    def finish(self) -> Scan:
        self.scan.tables = join(self._tables)
        self.scan.loose_counts = concatenate(self._loose_counts)
        return self.scan

    def add_records(self, lines: Lines) -> None:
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
        self._add(tables, is_line, words)

    def add_unchecked(self, words: Words) -> None:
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
        self._add(*self._scan_comments(words, cut), words)

    def _add(self, tables: Tables, is_line: Mask, words: Words) -> None:
        tables.keep(is_line)
        self._tables.append(tables)
        self._offset += len(words.data)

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
        self._loose_counts.append({**columns, "event": _encode(self._parts.spellings, *names)})

    def _scan_comments(self, words: Words, cut: Ints | None = None) -> tuple[Tables, Mask]:
        """# perf_helper KEY=VALUE ... Also gives which of them are section or path lines."""
        at = _comments(words)
        if cut is not None:
            at = at[~np.isin(at, cut)]
        line_ends = words.line_ends(at)
        line_of = np.repeat(np.arange(-1, len(at)), np.diff(at, prepend=0, append=len(words.ends)))
        limits = np.append(line_ends, 0)

        def values_of(key: str) -> tuple[Ints, Ints, Ints]:
            found = words.starting_with(f"{key}=".encode())
            found = found[words.starts.take(found) < limits.take(line_of.take(found))]
            return line_of.take(found), words.starts.take(found) + len(key) + 1, words.ends.take(found)

        lines: Columns = {"position": words.starts[at] + self._offset}
        for key in (*_ID_KEYS, *_TEXT_KEYS, *_CALL_KEYS, *_TIME_KEYS):
            owners, starts, ends = values_of(key)
            if len(owners) or key in (*_PLACE_KEYS, "block", "path"):
                lines[key] = column_of(lines, key, int if key in _ID_KEYS + _TEXT_KEYS else float)
                lines[key][owners] = self._parse(key, words, starts, ends)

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
        counts, self_counts = (self._lists(words, *values_of(k)) for k in ("counts", "self_counts"))
        return Tables(lines, counts, self_counts), is_line

    def _parse(self, key: str, text: Text, starts: Ints, ends: Ints) -> Floats:
        if key in _TEXT_KEYS:
            return _encode(self._parts.texts, *text.texts(starts, ends))
        if key in _TIME_KEYS:
            return _times(text, starts, ends)
        values = text.integers(starts, ends)
        return _ids(values) if key in _ID_KEYS else values

    def _lists(self, text: Text, owners: Ints, starts: Ints, ends: Ints) -> Columns:
        """EVENT:COUNT;EVENT:COUNT, one list for each of `owners`"""
        if not len(owners):
            return {}
        lists = text.slices(starts, ends)
        items = Lines(b";".join(lists).replace(b";", b"\n") + b"\n")
        numbers = items.starts_of_numbers(items.ends - 1)
        values = items.integers(numbers, items.ends - 1)
        valid = known(values) & items.holds(numbers - 1, b":")
        names = items.texts(items.starts[valid], numbers[valid] - 1)
        return {
            "line": np.repeat(owners, [each.count(b";") + 1 for each in lists])[valid],
            "event": _encode(self._parts.spellings, *names),
            "value": values[valid],
        }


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
