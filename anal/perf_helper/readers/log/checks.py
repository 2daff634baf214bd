"""Parts the records that prove themselves whole from the rest of a file."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from perf_helper.model.arrays import Mask, run_starts
from perf_helper.readers.log.words import Lines, octets_of

COMMENT, COUNT = b"# perf_helper ", b"Measured counts for "
EDITED = "edited"  # a key that is added to a begin, event or note line that fails its check
_CHECK = b" check="
_BLANK = b"00000000"
_CHECK_DIGITS = re.compile(rb" check=([0-9a-f]{8})")
_EDITABLE = (COMMENT + b"begin ", COMMENT + b"event=", COMMENT + b"note=")


@dataclass
class _Record:
    lines: list[bytes]
    check: int
    crc: int


class Verifier:
    """Takes the chunks of one file in order."""

    def __init__(self) -> None:
        self.saw_damage = False  # other than a record that the end of the file cuts short
        self._unfinished: dict[bytes, _Record] = {}  # by rank

    def split(self, chunk: bytes) -> tuple[Lines | None, bytes]:
        """The whole records, and the lines that belong to no checked record."""
        if not self._unfinished and _CHECK not in chunk:
            return None, chunk
        lines = Lines(chunk)
        is_whole = _in_whole_records(lines)
        if is_whole.all():
            return lines, b""
        firsts = run_starts(is_whole)
        lasts = np.append(firsts[1:], len(is_whole)) - 1
        whole: list[bytes] = []
        unchecked: list[bytes] = []
        for first, run in zip(firsts, lines.slices(lines.starts[firsts], lines.ends[lasts])):
            if is_whole[first]:
                whole.append(run)
            elif b"perf_helper" in run or b"Measured" in run:
                for line in run.splitlines():
                    self._take(line.rstrip() + b"\n", whole, unchecked)
        return Lines(b"".join(whole)) if whole else None, b"".join(unchecked)

    def _take(self, text: bytes, whole: list[bytes], unchecked: list[bytes]) -> None:
        """The slow way, which sees through prefixes, line ends and other ranks' lines."""
        start = max(text.rfind(COMMENT), text.rfind(COUNT))
        if start < 0:
            unchecked.append(text)
            return
        prefix, line = text[:start], text[start:]
        self.saw_damage |= bool(prefix) and starts_a_line(prefix)
        rank = line.rpartition(b" rank")[2][1:-1]
        rank = rank if rank.isdigit() else b""
        record = self._unfinished.pop(rank, None)
        if line.startswith(COMMENT):
            self.saw_damage |= record is not None
            found = _CHECK_DIGITS.search(line)
            blanked = line.replace(found[0], _CHECK + _BLANK) if found else line
            record = _Record([line], int(found[1], 16), zlib.crc32(blanked)) if found else None
        elif record:
            record.lines.append(line)
            record.crc = zlib.crc32(line, record.crc)

        if not record:
            unchecked.append(text)
        elif record.crc == record.check:
            whole += record.lines
        elif line.startswith(_EDITABLE):
            whole.append(line[:-1] + f" {EDITED}\n".encode())
        else:
            self._unfinished[rank] = record


def starts_a_line(prefix: bytes) -> bool:
    """Whether what stands before one of our lines is the start of another, cut short."""
    return any(mark in prefix or mark.startswith(prefix) for mark in (COMMENT, COUNT))


def _in_whole_records(lines: Lines) -> Mask:
    """For each line: whether it is in a record that stands in one piece and passes its check."""
    leads = ~lines.is_count
    leads[0] = True
    firsts = np.flatnonzero(leads)
    sizes = np.diff(firsts, append=len(leads))
    is_record = lines.is_comment[firsts]
    comments = firsts[is_record]
    starts = lines.starts[comments].tolist()
    ends = lines.ends[comments + sizes[is_record] - 1].tolist()
    found = map(lines.data.rfind, repeat(_CHECK), starts, lines.ends[comments].tolist())
    # Where there is no check, this points into the filler before the text, and matches none.
    digits = np.fromiter(found, np.int64, len(starts)) + len(_CHECK)

    blanked = bytearray(lines.data)
    octets = octets_of(blanked)
    stated = octets[digits]
    octets[digits] = octets_of(_BLANK)[0]
    view = memoryview(blanked)
    crcs = np.array([zlib.crc32(view[start:end]) for start, end in zip(starts, ends)], ">u4")
    is_record[is_record] = np.frombuffer(crcs.tobytes().hex().encode(), "<u8") == stated
    return np.repeat(is_record, sizes)
