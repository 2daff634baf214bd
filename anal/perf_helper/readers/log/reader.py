"""Reads the library's logs into blocks and lines, and says what is wrong with them.

Records that pass their CRC are read apart from lines that have none. The latter come from older
logs, from logs that a user has edited, and from bare count lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Ints
from perf_helper.model.fields import COUNT, NONE, concat, find_rows
from perf_helper.model.profile import Message
from perf_helper.readers import sources
from perf_helper.readers.log import crc
from perf_helper.readers.log.parse import Counts, Header, Parsed, add_counts, parse
from perf_helper.readers.raw_input import Block, RawInput, whole_number
from perf_helper.readers.released import guesses

FORMAT = 2
_NO_END = 1 << 62
_END_LINE = re.compile(rb"# perf_helper end [^\n]*\n\Z")
_NO_BREAK_SPACE = re.compile(rb"Measured(?: counts[^\n]{0,200}?)?(?:\xc2?\xa0|\xe2\x80\xaf)")
_LAST_COUNT_WORDS = re.compile(rb" thread \d+( rank \d+)?\s*$")


def is_log(chunk: bytes) -> bool:
    if b"# perf_helper" in chunk:
        return True
    return b"Measured" in chunk and b"counts" in chunk and b"section" in chunk


@dataclass
class _Extent:
    """Where a block lies in its stream of lines."""

    block: Block
    stream: int
    start: int
    end: int = _NO_END
    stated_records: int = NONE  # what its `end` line says
    found_records: int = 1


class LogReader:
    """Call `add` for each file, and then `finish`."""

    def __init__(self, raw: RawInput) -> None:
        # Once glibc has freed a block this large, it keeps the heap between chunks. Otherwise it
        # returns the heap after each, and a quarter of the time goes to page faults.
        np.empty(31 << 20, np.uint8)
        self._raw = raw
        self._small_files: list[tuple[Path, bytes]] = []
        self._small_bytes = 0

    def add(self, path: Path, first: bytes, rest: Iterator[bytes]) -> None:
        """Takes a file's first chunk and its others. Small files wait to be parsed together."""
        second = next(rest, b"")
        if not second and _END_LINE.search(first, max(len(first) - 200, 0)):
            self._small_files.append((path, first))
            self._small_bytes += len(first)
            if self._small_bytes >= sources.CHUNK_BYTES:
                self.finish()
        else:
            self.finish()
            self._read_file(path, filter(None, chain([first, second], rest)))

    def finish(self) -> None:
        """Reads the small files that are waiting."""
        files, self._small_files, self._small_bytes = self._small_files, [], 0
        self._read_small(files)

    def _read_small(self, files: Sequence[tuple[Path, bytes]]) -> None:
        """Halves the list until each part is either flawless or a single file."""
        if len(files) == 1:
            self._read_file(files[0][0], [files[0][1]])
        elif files and not self._read_if_flawless(files):
            self._read_small(files[: len(files) // 2])
            self._read_small(files[len(files) // 2 :])

    def _read_if_flawless(self, files: Sequence[tuple[Path, bytes]]) -> bool:
        data = b"".join(text for _, text in files)
        if not crc.is_all_verified(data):
            return False
        parsed = parse(data, 0, is_verified=True)
        extents, _ = _verified_extents(files[0][0], parsed, parsed.headers)
        if any(each.block.lost_rows for each in extents):
            return False
        starts = np.cumsum([0, *(len(text) for _, text in files)])
        file_numbers = np.searchsorted(starts, [each.start for each in extents], "right") - 1
        for extent, number in zip(extents, file_numbers.tolist()):
            extent.block.path = files[number][0]
            extent.block.position -= int(starts[number])
        self._add(extents, parsed)
        return True

    def _read_file(self, path: Path, chunks: Iterable[bytes]) -> None:
        verifier = crc.Verifier()
        verified, unverified, faults = _parse_file(chunks, verifier)
        first = len(self._raw.blocks)
        is_spliced = bool(verified) and self._add_verified(path, _joined(verified), verifier)
        if unverified and not is_spliced:
            parsed = _joined(unverified)
            # Beside damaged records, a line without a CRC is a fragment of one.
            is_damaged = any(block.lost_rows for block in self._raw.blocks[first:])
            if not is_damaged or any(header.type == "end" for header in parsed.headers):
                is_spliced = self._add_unverified(path, parsed)
        if any(block.lost_rows for block in self._raw.blocks[first:]):
            faults.add("cut-off")
        if is_spliced:
            faults = {"spliced"} | (faults - {"cut-off", "damaged"})
        for key in faults:
            self._raw.faults[key].append(path)

    def _add_verified(self, path: Path, parsed: Parsed, verifier: crc.Verifier) -> bool:
        """Gives whether records are lost other than by the file's ending early."""
        extents, is_damaged = _verified_extents(path, parsed, parsed.headers)
        is_damaged |= verifier.saw_damage
        unedited = [header for header in parsed.headers if crc.EDITED not in header.keys]
        # Only in a file that is otherwise whole can an edit be told from a splice.
        is_whole = not is_damaged and all(each.end != _NO_END for each in extents)
        if len(unedited) < len(parsed.headers) and not is_whole:
            extents, is_damaged = _verified_extents(path, parsed, unedited)[0], True
        self._add(extents, parsed)
        return is_damaged

    def _add_unverified(self, path: Path, parsed: Parsed) -> bool:
        """Gives whether a launcher has spliced the lines."""
        parsed, splices = guesses.drop_spliced_lines(parsed)
        extents = _find_extents(path, parsed.headers)
        for extent in extents:
            before, after = np.searchsorted(splices, [extent.start, extent.end])
            extent.block.lost_rows |= bool(after > before)
        first = len(self._raw.blocks)
        self._add(extents, parsed)
        lines = self._raw.lines.pop()

        counts = parsed.counts
        # A count line has no `block` key, so it takes that of its rank's last row before it.
        rows = parsed.lines
        row = _last_before(rows["position"], rows["rank"], counts["position"], counts["rank"])
        streams = np.append(rows["stream"], 0)[row]
        counts = counts.assign(stream=np.where(row == NONE, counts["stream"], streams))
        owners = _owners(extents, counts)
        blocks = np.where(owners == NONE, NONE, owners + first)
        if (owners == NONE).any() and not len(splices):
            bare = counts[owners == NONE]
            blocks[owners == NONE] = guesses.add_bare_blocks(path, bare, self._raw)
        self._raw.lines.append(_with_counts(lines, counts.assign(block=blocks)[blocks != NONE]))
        return bool(len(splices))

    def _add(self, extents: list[_Extent], parsed: Parsed) -> None:
        """Adds the blocks, and the lines that lie in them."""
        first = len(self._raw.blocks)
        formats = [_format_of(self._raw.add_block(each.block)) for each in extents]
        for frame, target in ((parsed.lines, self._raw.lines), (parsed.threads, self._raw.threads)):
            owners = _owners(extents, frame)
            is_kept = owners != NONE
            if "is_typed" in frame:  # from format 2 on, a line's type is its first key
                is_kept &= frame["is_typed"].to_numpy() | (np.array([*formats, 0])[owners] < 2)
            frame = frame.drop(columns=["position", "stream", "rank", "is_typed"], errors="ignore")
            frame["block"] = owners + first
            target.append(frame if is_kept.all() else frame[is_kept])
        described = {}
        for header in parsed.headers:
            if header.type in ("module", "region"):
                described[id(header.keys)] = header.keys
        self._raw.descriptions.update(tuple(keys.items()) for keys in described.values())


def _parse_file(
    chunks: Iterable[bytes], verifier: crc.Verifier
) -> tuple[list[Parsed], list[Parsed], set[str]]:
    """The verified records, the other lines, and the keys of the notices that the file needs."""
    verified, unverified, faults = [], [], set()
    offset, has_comments = 0, False
    for chunk in chunks:
        if not chunk.isascii() and _NO_BREAK_SPACE.search(chunk):
            faults.add("no-break-spaces")
        has_comments = has_comments or crc.COMMENT in chunk
        records, rest = verifier.split(chunk)
        if records:
            verified.append(parse(records, offset, is_verified=True))
        elif not chunk.endswith((b"\n", b"\r")) and crc.COMMENT + b"end" not in rest:
            if crc.COMMENT in chunk or crc.COUNT in chunk:
                faults.add("cut-off")
            # Its last number may have lost digits. In a bare log that shows as an odd row.
            if has_comments or not _LAST_COUNT_WORDS.search(chunk):
                continue
        if b"perf_helper" in rest or b"Measured" in rest:
            unverified.append(parse(rest, offset, is_verified=False))
            if unverified[-1].unreadable or unverified[-1].cuts:
                faults.add("damaged")
        offset += max(len(records), len(rest)) + 1
    return verified, unverified, faults


def _joined(parts: list[Parsed]) -> Parsed:
    return Parsed(
        headers=[header for part in parts for header in part.headers],
        lines=concat([part.lines for part in parts]),
        threads=concat([part.threads for part in parts]),
        counts=concat([part.counts for part in parts]),
        unreadable=[position for part in parts for position in part.unreadable],
        cuts=[position for part in parts for position in part.cuts],
    )


def _find_extents(path: Path, headers: list[Header]) -> list[_Extent]:
    extents = []
    unfinished: dict[int, _Extent] = {}
    for position, stream, rank, line_type, keys in headers:
        extent = unfinished.get(stream)
        if line_type == "begin":
            block = Block(path, rank, dict(keys), position=position, lost_rows=True)
            unfinished[stream] = _Extent(block, stream, position)
            extents.append(unfinished[stream])
        elif extent and line_type == "end":
            extent.end, extent.block.lost_rows = position, False
            extent.stated_records = whole_number(keys.get("records", ""))
            del unfinished[stream]
        elif extent:
            extent.found_records += 1
            if line_type == "event":
                extent.block.events.append(keys)
            elif line_type == "note":
                extent.block.messages.append(Message(keys["note"], keys.get("text", "")))
            elif line_type == "partners":
                extent.block.partners.append(keys)
            elif line_type == "auto":
                extent.block.keys = {**keys, **extent.block.keys}
    return extents


def _verified_extents(
    path: Path, parsed: Parsed, headers: list[Header]
) -> tuple[list[_Extent], bool]:
    """Also gives whether any block lacks a record before its last."""
    is_new = ~parsed.lines["stream"].duplicated().to_numpy()
    ranks = dict(zip(*(parsed.lines[key][is_new].tolist() for key in ("stream", "rank"))))
    ranks.update((header.stream, header.rank) for header in headers)
    begun = {header.stream for header in headers if header.type == "begin"}
    # A block whose `begin` line is lost still has its rows.
    stand_ins = [Header(0, each, ranks[each], "begin", {}) for each in ranks if each not in begun]
    extents = _find_extents(path, stand_ins + headers)
    for extent in extents[: len(stand_ins)]:
        extent.block.keys, extent.block.lost_rows = {}, True

    owners = np.append(_owners(extents, parsed.lines), _owners(extents, parsed.threads))
    sizes = np.bincount(owners + 1, minlength=len(extents) + 1)[1:]
    is_damaged = bool(stand_ins)
    for extent, size in zip(extents, sizes.tolist()):
        if extent.end != _NO_END and extent.stated_records != extent.found_records + size:
            extent.block.lost_rows = is_damaged = True
    return extents, is_damaged


def _owners(extents: list[_Extent], lines: pd.DataFrame) -> Ints:
    """For each line, the index of the extent that holds it, or NONE."""
    if not extents or lines.empty:
        return np.full(len(lines), NONE)
    starts, streams = np.array([(each.start, each.stream) for each in extents], np.int64).T
    found = _last_before(starts, streams, lines["position"], lines["stream"])
    ends = np.array([*(each.end for each in extents), NONE])
    return np.where(lines["position"].to_numpy() < ends[found], found, NONE)


def _last_before(marks: ArrayLike, mark_keys: ArrayLike, lines: ArrayLike, keys: ArrayLike) -> Ints:
    """For each line, the index of the last mark before it that has the same key, or NONE.

    Marks and lines are given by their positions. The marks are in order.
    """
    size, positions = np.size(marks), np.append(marks, lines)
    groups = pd.factorize(np.append(mark_keys, keys))[0]
    places = groups * (positions.max(initial=0) + 1) + positions
    order = np.argsort(places[:size], kind="stable")
    found = np.append(order, NONE)[np.searchsorted(places[order], places[size:], "right") - 1]
    return np.where(groups[found] == groups[size:], found, NONE)


def _with_counts(lines: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Puts each count on its section line. A line is added for counts that have none."""
    keys = ["block", "section", "thread"]
    # Of two section lines for one thread in a block, the last holds.
    lines = lines[(lines["section"] == NONE) | ~lines.duplicated(keys, keep="last")]
    wanted = counts[keys].drop_duplicates()
    lines = concat([lines, wanted[find_rows(lines, wanted, keys) == NONE]])
    events = pd.Categorical(counts["event"])
    columns = dict(lines)
    own = Counts(find_rows(lines, counts, keys), events, counts["value"].to_numpy())
    add_counts(columns, COUNT, own, len(lines))
    return pd.DataFrame(columns)


def _format_of(block: Block) -> int:
    """0 for a block whose `begin` line is lost."""
    if not block.keys:
        return 0
    number = whole_number(block.keys.get("format", ""))
    if number > FORMAT:
        raise PerfHelperError(
            f"{block.path} is in log format {number}, and this version reads formats 1 to "
            f"{FORMAT}. Use a newer perf-helper."
        )
    if number < 1:
        raise PerfHelperError(f"{block.path} has a damaged `begin` line: it has no format number.")
    return number
