"""Reads the library's logs into a RawInput, and notes which files are cut off or damaged.

A block is one process's part of a log, from `begin` to `end`. "Verified" records pass their CRC.
"Unverified" lines have none, because the log is old or edited, or has only count lines ("bare").
A log is "spliced" if a launcher such as mpirun joined pieces of different ranks' lines.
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
from perf_helper.readers import released, sources
from perf_helper.readers.log import crc
from perf_helper.readers.log.parse import Counts, Header, Parsed, add_counts, parse
from perf_helper.readers.raw_input import Block, RawInput, whole_number

FORMAT = 2
_NO_END = 1 << 62
_END_LINE = re.compile(rb"# perf_helper end [^\n]*\n\Z")
_NO_BREAK_SPACE = re.compile(rb"Measured(?: counts[^\n]{0,200}?)?(?:\xc2?\xa0|\xe2\x80\xaf)")
_END_OF_COUNT_LINE = re.compile(rb" thread \d+( rank \d+)?\s*$")


def is_log(chunk: bytes) -> bool:
    if b"# perf_helper" in chunk:
        return True
    return b"Measured" in chunk and b"counts" in chunk and b"section" in chunk


@dataclass
class _Extent:
    """Where a block starts and ends in its file. `stream` tells interleaved blocks apart."""

    block: Block
    stream: int
    start: int
    end: int = _NO_END
    stated_records: int = NONE  # what its `end` line says
    found_records: int = 1


class LogReader:
    """Call `add` for each file, and then `finish`."""

    def __init__(self, raw: RawInput) -> None:
        # Freeing a large array raises glibc's trim threshold. Otherwise malloc gives memory back
        # to the kernel after every chunk, and page faults take a quarter of the reading time.
        np.empty(31 << 20, np.uint8)
        self._raw = raw
        self._small_files: list[tuple[Path, bytes]] = []
        self._small_bytes = 0

    def add(self, path: Path, first: bytes, rest: Iterator[bytes]) -> None:
        """Reads a file, given as chunks. Small files are queued and parsed together, for speed."""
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
        """Reads the small files that are still queued."""
        files, self._small_files, self._small_bytes = self._small_files, [], 0
        self._read_together(files)

    def _read_together(self, files: Sequence[tuple[Path, bytes]]) -> None:
        """Parses the files in one go. If any is damaged, bisects the list to read it alone."""
        if len(files) == 1:
            self._read_file(files[0][0], [files[0][1]])
        elif files and not self._read_if_intact(files):
            self._read_together(files[: len(files) // 2])
            self._read_together(files[len(files) // 2 :])

    def _read_if_intact(self, files: Sequence[tuple[Path, bytes]]) -> bool:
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
        is_spliced = bool(verified) and self._add_verified(path, _merge_chunks(verified), verifier)
        if unverified and not is_spliced:
            parsed = _merge_chunks(unverified)
            # If records are damaged, lines without a CRC are just their fragments.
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
        """Returns whether records are damaged or missing, other than at the end of the file."""
        extents, is_damaged = _verified_extents(path, parsed, parsed.headers)
        is_damaged |= verifier.saw_damage
        unedited = [header for header in parsed.headers if crc.EDITED not in header.keys]
        # A header with a wrong CRC counts as the user's edit only if nothing else is damaged.
        is_whole = not is_damaged and all(each.end != _NO_END for each in extents)
        if len(unedited) < len(parsed.headers) and not is_whole:
            extents, is_damaged = _verified_extents(path, parsed, unedited)[0], True
        self._add(extents, parsed)
        return is_damaged

    def _add_unverified(self, path: Path, parsed: Parsed) -> bool:
        """Returns whether the file is spliced."""
        parsed, splices = released.drop_spliced_lines(parsed)
        extents = _find_extents(path, parsed.headers)
        for extent in extents:
            before, after = np.searchsorted(splices, [extent.start, extent.end])
            extent.block.lost_rows |= bool(after > before)
        first = len(self._raw.blocks)
        self._add(extents, parsed)
        lines = self._raw.lines.pop()

        counts = parsed.counts
        # A count line has no `block` key, so it belongs to the previous row of the same rank.
        rows = parsed.lines
        row = _last_before(rows["position"], rows["rank"], counts["position"], counts["rank"])
        streams = np.append(rows["stream"], 0)[row]
        counts = counts.assign(stream=np.where(row == NONE, counts["stream"], streams))
        indexes = _extent_of(extents, counts)
        blocks = np.where(indexes == NONE, NONE, indexes + first)
        if (indexes == NONE).any() and not len(splices):
            bare = counts[indexes == NONE]
            blocks[indexes == NONE] = released.add_bare_blocks(path, bare, self._raw)
        self._raw.lines.append(_with_counts(lines, counts.assign(block=blocks)[blocks != NONE]))
        return bool(len(splices))

    def _add(self, extents: list[_Extent], parsed: Parsed) -> None:
        """Adds the blocks, and the lines that lie in them."""
        first = len(self._raw.blocks)
        formats = [_format_of(self._raw.add_block(each.block)) for each in extents]
        for frame, target in ((parsed.lines, self._raw.lines), (parsed.threads, self._raw.threads)):
            indexes = _extent_of(extents, frame)
            is_kept = indexes != NONE
            if "is_typed" in frame:  # from format 2 on, a row starts with section= or path=
                is_older = np.array([*formats, 0])[indexes] < 2
                is_kept &= frame["is_typed"].to_numpy() | is_older
            frame = frame.drop(columns=["position", "stream", "rank", "is_typed"], errors="ignore")
            frame["block"] = indexes + first
            target.append(frame if is_kept.all() else frame[is_kept])
        described = (each.keys for each in parsed.headers if each.type in ("module", "region"))
        distinct = {id(keys): keys for keys in described}  # equal lines share one dict
        self._raw.descriptions.update(tuple(keys.items()) for keys in distinct.values())


def _parse_file(
    chunks: Iterable[bytes], verifier: crc.Verifier
) -> tuple[list[Parsed], list[Parsed], set[str]]:
    """The verified records, the unverified lines, and the file's faults as keys of notices.ini."""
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
            # Skip the unfinished line, unless it is a whole count line in a bare log.
            if has_comments or not _END_OF_COUNT_LINE.search(chunk):
                continue
        if b"perf_helper" in rest or b"Measured" in rest:
            unverified.append(parse(rest, offset, is_verified=False))
            if unverified[-1].unreadable or unverified[-1].interrupted:
                faults.add("damaged")
        offset += max(len(records), len(rest)) + 1
    return verified, unverified, faults


def _merge_chunks(parts: list[Parsed]) -> Parsed:
    return Parsed(
        headers=[header for part in parts for header in part.headers],
        lines=concat([part.lines for part in parts]),
        threads=concat([part.threads for part in parts]),
        counts=concat([part.counts for part in parts]),
        unreadable=[position for part in parts for position in part.unreadable],
        interrupted=[position for part in parts for position in part.interrupted],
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
            elif line_type == "samples":
                extent.block.samples.append(keys)
            elif line_type in ("auto", "sampling"):
                extent.block.keys = {**keys, **extent.block.keys}
    return extents


def _verified_extents(
    path: Path, parsed: Parsed, headers: list[Header]
) -> tuple[list[_Extent], bool]:
    """The blocks, and whether any has lost its `begin` line or records before its `end` line."""
    is_new = ~parsed.lines["stream"].duplicated().to_numpy()
    ranks = dict(zip(*(parsed.lines[key][is_new].tolist() for key in ("stream", "rank"))))
    ranks.update((header.stream, header.rank) for header in headers)
    begun = {header.stream for header in headers if header.type == "begin"}
    # A block whose `begin` line is lost still has its rows.
    placeholders = [Header(0, key, ranks[key], "begin", {}) for key in ranks if key not in begun]
    extents = _find_extents(path, placeholders + headers)
    for extent in extents[: len(placeholders)]:
        extent.block.keys, extent.block.lost_rows = {}, True

    indexes = np.append(_extent_of(extents, parsed.lines), _extent_of(extents, parsed.threads))
    sizes = np.bincount(indexes + 1, minlength=len(extents) + 1)[1:]
    is_damaged = bool(placeholders)
    for extent, size in zip(extents, sizes.tolist()):
        if extent.end != _NO_END and extent.stated_records != extent.found_records + size:
            extent.block.lost_rows = is_damaged = True
    return extents, is_damaged


def _extent_of(extents: list[_Extent], lines: pd.DataFrame) -> Ints:
    """For each line, the index of the extent that holds it, or NONE."""
    if not extents or lines.empty:
        return np.full(len(lines), NONE)
    starts, streams = np.array([(each.start, each.stream) for each in extents], np.int64).T
    found = _last_before(starts, streams, lines["position"], lines["stream"])
    ends = np.array([*(each.end for each in extents), NONE])
    return np.where(lines["position"].to_numpy() < ends[found], found, NONE)


def _last_before(starts: ArrayLike, labels: ArrayLike, lines: ArrayLike, keys: ArrayLike) -> Ints:
    """For each line, the index of the nearest earlier start with its key as label, or NONE.

    `starts` and `lines` are byte positions, and `starts` is sorted.
    """
    size, positions = np.size(starts), np.append(starts, lines)
    groups = pd.factorize(np.append(labels, keys))[0]
    sort_keys = groups * (positions.max(initial=0) + 1) + positions
    order = np.argsort(sort_keys[:size], kind="stable")
    found = np.append(order, NONE)[np.searchsorted(sort_keys[order], sort_keys[size:], "right") - 1]
    return np.where(groups[found] == groups[size:], found, NONE)


def _with_counts(lines: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Adds the counts as columns of their section's line, which is created if it is missing."""
    keys = ["block", "section", "thread"]
    # If a block repeats a section line for a thread, the last one is used.
    lines = lines[(lines["section"] == NONE) | ~lines.duplicated(keys, keep="last")]
    wanted = counts[keys].drop_duplicates()
    lines = concat([lines, wanted[find_rows(lines, wanted, keys) == NONE]])
    events = pd.Categorical(counts["event"])
    columns = dict(lines)
    on_lines = Counts(find_rows(lines, counts, keys), events, counts["value"].to_numpy())
    add_counts(columns, COUNT, on_lines, len(lines))
    return pd.DataFrame(columns)


def _format_of(block: Block) -> int:
    """The block's log format, or 0 if its `begin` line is lost. Raises if we cannot read it."""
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
