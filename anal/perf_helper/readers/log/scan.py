"""Picks the lines of log format 1 out of one file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, known
from perf_helper.model.record import NONE
from perf_helper.readers.log.words import Words

_MAX_ID = 2**31 - 1
_ID_KEYS = ("section", "thread", "rank", "node", "parent", "open", "team", "set", "serial")
TEXT_KEYS = ("name", "self", "gap", "parents", "path", "counts")
_TIME_KEYS = (
    "seconds",
    "self_seconds",
    "host_seconds",
    "open_seconds",
    "shortest",
    "longest",
    "first",
    "last",
    "team_seconds",
    "other_cpu_seconds",
    "probed_seconds",
    "missed",
    "reentries",
)

Columns = dict[str, Floats]


class Vocabulary:
    """Gives each distinct text a code, so that columns hold only numbers."""

    def __init__(self) -> None:
        self._codes: dict[bytes, int] = {}

    def encode(self, codes: Ints, texts: list[bytes]) -> Ints:
        own = [self._codes.setdefault(text, len(self._codes)) for text in texts]
        return np.array(own, np.int32)[codes]

    def decoded(self) -> list[str]:
        return [decode(text) for text in self._codes]


@dataclass(frozen=True)
class Header:
    """A `# perf_helper` line that is not a section row."""

    position: int
    kind: str  # its first key: begin, event, note or end
    keys: dict[str, str]

    @property
    def rank(self) -> int:
        return whole_number(self.keys.get("rank", ""))


@dataclass
class Scan:
    """Each table has the columns position, rank, section and thread."""

    headers: list[Header] = field(default_factory=list)
    rows: Columns = field(default_factory=dict)
    counts: Columns = field(default_factory=dict)  # and event, value
    self_counts: Columns = field(default_factory=dict)  # the same
    unreadable: int = 0
    ends_mid_line: bool = False


def decode(text: bytes) -> str:
    return unquote(text.decode("utf-8", "replace"))


def whole_number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else NONE


def concatenate(tables: list[Columns]) -> Columns:
    """Empties the tables as it goes, to hold only one column twice."""
    return {key: np.concatenate([table.pop(key) for table in tables]) for key in list(tables[0])}


def scan_file(chunks: Iterable[bytes], events: Vocabulary, texts: Vocabulary) -> Scan:
    whole, parts, offset = Scan(), [], 0
    for chunk in chunks:
        words = Words(chunk)
        part = _ChunkScanner(words, offset, events, texts).scan()
        offset += len(words.data)
        if not chunk.endswith((b"\n", b"\r")) and not any(h.kind == "end" for h in part.headers):
            whole.ends_mid_line = b"Measured counts" in chunk or b"# perf_helper" in chunk
            # Its last number may have lost digits. In a bare log that shows as an odd row.
            if whole.headers or part.headers or part.unreadable:
                continue
        whole.headers += part.headers
        whole.unreadable += part.unreadable
        parts.append(part)
    parts = parts or [_ChunkScanner(Words(b""), 0, events, texts).scan()]
    whole.rows = concatenate([part.rows for part in parts])
    whole.counts = concatenate([part.counts for part in parts])
    whole.self_counts = concatenate([part.self_counts for part in parts])
    return whole


def _ids(values: Floats) -> Ints:
    return np.where(values <= _MAX_ID, values, NONE).astype(np.int32)


def _times(texts: list[bytes]) -> Floats:
    try:
        values = np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        values = np.asarray(pd.to_numeric(pd.Series(list(map(decode, texts))), errors="coerce"))
    return np.where((values >= 0) & (values < np.inf), values, np.nan)


class _ChunkScanner:
    def __init__(self, words: Words, offset: int, events: Vocabulary, texts: Vocabulary) -> None:
        self.words, self.offset, self.events, self.texts = words, offset, events, texts
        self.result = Scan()

    def scan(self) -> Scan:
        self._scan_counts()
        self._scan_comments()
        return self.result

    def _numbers(self, numbers: Ints) -> Floats:
        return self.words.integers(self.words.starts[numbers], self.words.ends[numbers])

    def _scan_counts(self) -> None:
        """Measured counts for EVENT COUNT section ID thread NUMBER [rank RANK]"""
        words = self.words
        at = words.find(b"counts")
        # A launcher's prefix, or output that lacks its newline, may be joined to the first word.
        at = at[words.end_with(at - 1, b"Measured") & words.equal(at + 1, b"for")]
        line_ends = words.line_ends(at)
        ranked = words.equal(at + 8, b"rank") & (words.starts[at + 8] < line_ends)
        rank = np.full(len(at), NONE, np.int32)
        rank[ranked] = _ids(self._numbers(at[ranked] + 9))
        columns: Columns = {
            "position": words.starts[at] + self.offset,
            "rank": rank,
            "section": _ids(self._numbers(at + 5)),
            "thread": _ids(self._numbers(at + 7)),
            "value": self._numbers(at + 3),
        }
        valid = words.equal(at + 4, b"section") & words.equal(at + 6, b"thread")
        valid &= words.starts[at + 7 + 2 * ranked] < line_ends
        valid &= (columns["section"] != NONE) & (columns["thread"] != NONE)
        valid &= known(columns["value"]) & (ranked == (rank != NONE))
        if not valid.all():
            self.result.unreadable += int((~valid).sum())
            at, columns = at[valid], {key: column[valid] for key, column in columns.items()}
        names = words.texts(words.starts[at + 2], words.ends[at + 2])
        self.result.counts = {**columns, "event": self.events.encode(*names)}

    def _scan_comments(self) -> None:
        """# perf_helper KEY=VALUE ..."""
        words = self.words
        at = words.find(b"perf_helper")
        at = at[words.end_with(at - 1, b"#")]
        line_ends = words.line_ends(at)
        # Where a line was cut and another written after it, only the last is whole.
        last_on_line = line_ends != np.append(line_ends[1:], NONE)
        at, line_ends = at[last_on_line], line_ends[last_on_line]
        sizes = np.searchsorted(words.starts, line_ends) - at - 1
        line_of = np.repeat(np.arange(len(at)), sizes)
        numbers = np.arange(len(line_of)) + np.repeat(at + 1 - (np.cumsum(sizes) - sizes), sizes)
        heads = words.heads[numbers]

        def values_of(key: str) -> tuple[Ints, Ints, Ints]:
            found = words.starting_with(numbers, heads, f"{key}=".encode())
            own = numbers[found]
            return line_of[found], words.starts[own] + len(key) + 1, words.ends[own]

        rows: Columns = {"position": words.starts[at] + self.offset}
        for key in (*_ID_KEYS, *TEXT_KEYS, *_TIME_KEYS, "calls"):
            lines, *ranges = values_of(key)
            is_code = key in _ID_KEYS or key in TEXT_KEYS
            rows[key] = np.full(len(at), NONE, np.int32) if is_code else np.full(len(at), np.nan)
            if len(lines):
                rows[key][lines] = self._parse(key, *ranges)

        is_header = np.zeros(len(at), bool)
        for kind in (b"begin", b"end", b"event=", b"note="):
            is_header |= words.holds(words.starts[at + 1], kind) & (sizes > 0)
        is_row = ~is_header & ((rows["section"] != NONE) | (rows["path"] != NONE))
        is_row &= rows["thread"] != NONE
        self.result.rows = {key: column[is_row] for key, column in rows.items()}
        self._add_headers(words.starts[at[is_header] + 1], line_ends[is_header])
        lines, first, last = values_of("self_counts")
        wanted = is_row[lines]
        self._add_self_counts(rows, lines[wanted], words.slices(first[wanted], last[wanted]))

    def _parse(self, key: str, starts: Ints, ends: Ints) -> Floats:
        if key in TEXT_KEYS:
            return self.texts.encode(*self.words.texts(starts, ends))
        if key in _TIME_KEYS:
            return _times(self.words.slices(starts, ends))
        values = self.words.integers(starts, ends)
        return _ids(values) if key in _ID_KEYS else values

    def _add_headers(self, starts: Ints, ends: Ints) -> None:
        for start, line in zip(starts.tolist(), self.words.slices(starts, ends)):
            pairs = (word.partition(b"=") for word in line.split())
            keys = {decode(key): decode(value) for key, _, value in pairs}
            self.result.headers.append(Header(start + self.offset, next(iter(keys)), keys))

    def _add_self_counts(self, rows: Columns, lines: Ints, lists: list[bytes]) -> None:
        """EVENT:COUNT;EVENT:COUNT, one list for each of `lines`"""
        items = Words(b"\n".join(lists).replace(b";", b" ").replace(b":", b" : "))
        colons = items.find(b":")
        owners = np.repeat(lines, [text.count(b":") for text in lists])
        values = items.integers(items.starts[colons + 1], items.ends[colons + 1])
        valid = known(values) & (colons > 0)
        colons, owners = colons[valid], owners[valid]
        names = items.texts(items.starts[colons - 1], items.ends[colons - 1])
        self.result.self_counts = {
            **{key: rows[key][owners] for key in ("position", "rank", "section", "thread")},
            "value": values[valid],
            "event": self.events.encode(*names),
        }
