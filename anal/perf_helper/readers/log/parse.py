"""Turns a chunk of a log into frames. docs/log-format.md describes the lines."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Floats, Ints, known
from perf_helper.model.fields import (
    COUNT,
    NONE,
    PROCESS_FIELDS,
    ROW_FIELDS,
    SELF_COUNT,
    THREAD_FIELDS,
)
from perf_helper.readers.log.crc import is_cut_line
from perf_helper.readers.log.tokenizer import PADDING, Words

MAX_EVENTS = 2000
MAIN_HEADERS = ("begin", "end", "event", "note")

_MAX_ID = 2**31 - 1
_FIELDS = {**ROW_FIELDS, **THREAD_FIELDS}
_ID_KEYS = {name for name, field in _FIELDS.items() if field.type is int} - {"path"}
_NUMBER_KEYS = {name for name, field in _FIELDS.items() if field.type in (float, bool)}
_LIST_KEYS = {"counts": COUNT, "self_counts": SELF_COUNT}
_KEYS = sorted({*_FIELDS, *_LIST_KEYS, "name", "block"} - PROCESS_FIELDS.keys() | {"rank"})
_PER_BLOCK_KEYS = re.compile(rb" (?:block|check|rank)=\w*")


class Header(NamedTuple):
    """A `# perf_helper` line other than a row or a thread, such as `begin`, `event` or `end`."""

    position: int
    stream: int
    rank: int
    type: str  # its first key
    keys: dict[str, str]  # lines with the same text share one dict


class Parsed(NamedTuple):
    """Every frame has the columns position (in bytes), rank and stream.

    `stream` is a hash of the rank and the `block` key, so all lines of one block have the same.
    """

    headers: list[Header]
    lines: pd.DataFrame  # as in RawInput; `is_typed` says that the first key is section or path
    threads: pd.DataFrame
    # Count lines that no CRC ties to a record. They also have section, thread, event and value.
    counts: pd.DataFrame
    unreadable: list[int]  # the positions of damaged count lines
    interrupted: list[int]  # the positions of lines that begin in the middle of another


class _Spans(NamedTuple):
    """Where one key's values are: on which `# perf_helper` lines, and at which bytes."""

    lines: Ints
    starts: Ints
    ends: Ints


class Counts(NamedTuple):
    """Counts, each with its `# perf_helper` line."""

    lines: Ints
    events: pd.Categorical
    values: Floats


def parse(chunk: bytes, offset: int, is_verified: bool) -> Parsed:
    """`offset` is added to positions. A verified chunk has only records that passed their CRC."""
    words = Words(chunk)
    offset -= PADDING
    # Search for each line's second word, since a launcher's prefix may be joined to the first.
    comments, counts = words.find(b"perf_helper"), words.find(b"counts")
    comments = comments[words.end_with(comments - 1, b"#")]
    counts = counts[words.end_with(counts - 1, b"Measured") & words.equal(counts + 1, b"for")]
    if is_verified:
        owners = np.searchsorted(comments, counts) - 1
        in_records = Counts(owners, _words_as_texts(words, counts + 2), words.numbers(counts + 3))
        return Parsed(*_parse_comments(words, comments, offset, in_records), pd.DataFrame(), [], [])
    comments, counts, interrupted = _drop_interrupted(words, comments, counts)
    count_lines, unreadable = _parse_counts(words, counts, offset)
    frames = _parse_comments(words, comments, offset, None)
    return Parsed(*frames, count_lines, unreadable, (interrupted + offset).tolist())


def _drop_interrupted(words: Words, comments: Ints, counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Drops log lines that another log line interrupts. Also returns where that one begins."""
    marks = np.append(counts, comments)
    starts = np.append(words.ends[counts - 1] - len(b"Measured"), words.ends[comments - 1] - 1)
    order = np.argsort(marks, kind="stable")
    marks, starts = marks[order], starts[order]
    line_starts = words.line_starts(marks)
    cut = marks[:-1][line_starts[:-1] == line_starts[1:]]
    late = np.flatnonzero(starts > line_starts)
    codes, prefixes = words.texts(line_starts[late], starts[late])
    interrupts = np.array([is_cut_line(prefix) for prefix in prefixes], bool)[codes]
    return (
        comments[~np.isin(comments, cut)],
        counts[~np.isin(counts, cut)],
        starts[late[interrupts]],
    )


def _parse_counts(words: Words, at: Ints, offset: int) -> tuple[pd.DataFrame, list[int]]:
    """Measured counts for EVENT COUNT section ID thread NUMBER [rank RANK]"""
    line_ends = words.line_ends(at)
    has_rank = words.equal(at + 8, b"rank") & (words.starts[at + 8] < line_ends)
    rank = np.where(has_rank, _as_ids(words.numbers(at + 9)), NONE)
    columns = {
        "position": words.starts[at] + offset,
        "rank": rank,
        "stream": _streams(rank, 0),
        "section": _as_ids(words.numbers(at + 5)),
        "thread": _as_ids(words.numbers(at + 7)),
        "value": words.numbers(at + 3),
    }
    valid = words.equal(at + 4, b"section") & words.equal(at + 6, b"thread")
    valid &= words.starts[at + 7 + 2 * has_rank] < line_ends
    valid &= (columns["section"] != NONE) & (columns["thread"] != NONE)
    valid &= known(columns["value"]) & (has_rank == (rank != NONE))
    counts = pd.DataFrame({name: values[valid] for name, values in columns.items()})
    counts["event"] = _words_as_texts(words, at[valid] + 2)
    return counts, columns["position"][~valid].tolist()


def _parse_comments(
    words: Words, at: Ints, offset: int, verified_counts: Counts | None
) -> tuple[list[Header], pd.DataFrame, pd.DataFrame]:
    """# perf_helper KEY=VALUE ... Returns the headers, the row lines and the thread lines."""
    size, line_ends = len(at), words.line_ends(at)
    spans = _find_values(words, at, line_ends)
    block_keys = np.zeros(size, np.uint64)
    if found := spans.pop("block", None):
        block_keys[found.lines] = words.first_bytes(found.starts, found.ends)
    lists = {_LIST_KEYS[key]: spans.pop(key) for key in _LIST_KEYS if key in spans}
    id_keys = ("rank", "section", "thread")
    columns: dict[str, Any] = {key: np.full(size, NONE, np.int32) for key in id_keys}
    columns.update(_parse_values(words, spans, size))
    columns["position"] = words.starts[at] + offset
    columns["stream"] = _streams(columns["rank"], block_keys)

    def starts_with(*texts: str) -> Any:
        return np.any([words.start_with(at + 1, text.encode()) for text in texts], axis=0)

    is_row = columns["section"] != NONE
    is_row[spans["path"].lines if "path" in spans else []] = True
    is_row &= (columns["thread"] != NONE) & ~starts_with("begin", "end", "event=", "note=")
    is_thread = starts_with("thread=") & (columns["thread"] != NONE) & ~is_row
    is_header = ~is_row & ~is_thread
    locations = (columns[key][is_header].tolist() for key in ("position", "stream", "rank"))
    texts = words.slices(words.starts[at[is_header] + 1], line_ends[is_header])
    headers = list(map(_header, *locations, texts))

    thread_keys = columns.keys() & {*THREAD_FIELDS, "position", "stream"}
    threads = pd.DataFrame({key: columns[key][is_thread] for key in sorted(thread_keys)})
    columns["is_typed"] = starts_with("section=", "path=")
    for prefix, found in lists.items():
        add_counts(columns, prefix, _parse_lists(words, found), size)
    if verified_counts:
        add_counts(columns, COUNT, verified_counts, size)
    row_keys = [key for key in columns if key in ROW_FIELDS or key not in THREAD_FIELDS]
    return headers, pd.DataFrame({key: columns[key][is_row] for key in row_keys}), threads


def _find_values(words: Words, comments: Ints, line_ends: Ints) -> dict[str, _Spans]:
    """Locates the values of every known key on these lines."""
    sizes = np.searchsorted(words.starts, line_ends) - comments - 1
    lines = np.repeat(np.arange(len(comments)), sizes)
    all_words = np.arange(len(lines)) + np.repeat(comments + 1 - (np.cumsum(sizes) - sizes), sizes)
    spans = {}
    prefixes = [f"{key}=".encode() for key in _KEYS]
    for prefix, indexes in words.with_prefixes(all_words, prefixes).items():
        found = all_words.take(indexes)
        starts = words.starts.take(found) + len(prefix)
        spans[prefix[:-1].decode()] = _Spans(lines.take(indexes), starts, words.ends.take(found))
    return spans


def _parse_values(words: Words, spans: dict[str, _Spans], size: int) -> dict[str, Any]:
    """A column for each key."""
    columns: dict[str, Any] = {}
    for key, (lines, starts, ends) in spans.items():
        if key in _ID_KEYS or key in _NUMBER_KEYS:
            values = np.full(size, np.nan)
            values[lines] = (
                words.integers(starts, ends) if key in _ID_KEYS else _reals(words, starts, ends)
            )
            columns[key] = _as_ids(values) if key in _ID_KEYS else values
        else:
            texts, codes = _texts(words, starts, ends), np.full(size, -1)
            codes[lines] = texts.codes
            columns[key] = pd.Categorical.from_codes(codes, dtype=texts.dtype)
    return columns


def _parse_lists(words: Words, found: _Spans) -> Counts:
    """EVENT:COUNT;EVENT:COUNT. An event's name may have colons too."""
    items = Words(b" ".join(words.slices(found.starts, found.ends)).replace(b";", b" "))
    colons = np.append(0, items.positions_of(b":"))
    last_colons = colons[np.searchsorted(colons, items.ends) - 1]
    values = items.integers(last_colons + 1, items.ends)
    valid = known(values) & (last_colons > items.starts)
    list_ends = PADDING + np.cumsum(found.ends - found.starts + 1)
    lines = found.lines[np.searchsorted(list_ends, items.starts[valid], "right")]
    return Counts(lines, _texts(items, items.starts[valid], last_colons[valid]), values[valid])


def add_counts(columns: dict[str, Any], prefix: str, counts: Counts, size: int) -> None:
    """Gives each event a column. An event that one line has twice gets the mean of its values."""
    names = counts.events.categories
    if len(names) > MAX_EVENTS:
        raise PerfHelperError(f"the logs name more than {MAX_EVENTS} events, which is the limit.")
    cells = counts.events.codes.astype(int) * size + counts.lines
    sums, sizes = (np.bincount(cells, each, len(names) * size) for each in (counts.values, None))
    with np.errstate(invalid="ignore"):
        means = (sums / sizes).reshape(len(names), size)
    for name, values in zip(names, means):
        columns[prefix + name] = np.fmax(values, columns.get(prefix + name, np.nan))


def _streams(ranks: Ints, block_keys: Any) -> Ints:
    mixed: Ints = (ranks.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(block_keys)
    return mixed.view(np.int64)


def _header(position: int, stream: int, rank: int, text: bytes) -> Header:
    is_unique = text.startswith((b"begin", b"samples"))
    keys = _keys(text) if is_unique else _shared_keys(_PER_BLOCK_KEYS.sub(b"", text))
    return Header(position, stream, rank, next(iter(keys), ""), keys)


def _keys(line: bytes) -> dict[str, str]:
    return dict(map(_key_and_value, line.split()))


# Most of these come again in every block. The caches save time, and let blocks share memory.
_shared_keys = lru_cache(maxsize=1 << 14)(_keys)


@lru_cache(maxsize=1 << 12)
def _key_and_value(word: bytes) -> tuple[str, str]:
    key, _, value = word.partition(b"=")
    return sys.intern(key.decode("ascii", "replace")), _decode(value)


def _decode(text: bytes) -> str:
    return (unquote_to_bytes(text) if b"%" in text else text).decode("utf-8", "backslashreplace")


def _texts(words: Words, starts: Ints, ends: Ints) -> pd.Categorical:
    codes, distinct = words.texts(starts, ends)
    numbers: dict[str, int] = {}  # different bytes may decode to the same text
    renumbered = [numbers.setdefault(_decode(each), len(numbers)) for each in distinct]
    categories = pd.Index(list(numbers), dtype=object)
    return pd.Categorical.from_codes(np.array(renumbered, int)[codes], categories)


def _words_as_texts(words: Words, at: Ints) -> pd.Categorical:
    return _texts(words, words.starts[at], words.ends[at])


def _as_ids(values: Floats) -> Ints:
    return np.where(values <= _MAX_ID, values, NONE).astype(np.int32)


def _reals(words: Words, starts: Ints, ends: Ints) -> Floats:
    """The library writes integers, or numbers with nine decimals. Other forms take longer."""
    point = ends - 10
    has_decimals = words.has_text(point, b".") & (point > starts)
    if has_decimals.any():
        values = (words.integers(starts, point) * 1e9 + words.integers(point + 1, ends)) / 1e9
        values[~has_decimals] = np.nan
    else:
        values = words.integers(starts, ends)
    for other in np.flatnonzero(~known(values)).tolist():
        try:
            value = float(words.data[starts[other] : ends[other]])
        except ValueError:
            continue
        values[other] = value if 0 <= value < np.inf else np.nan
    return values
