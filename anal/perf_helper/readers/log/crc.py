"""Separates the records that pass their CRC from the rest of a file.

A record is one `# perf_helper` line and the count lines after it. Its `check` key has its CRC-32.
"""

from __future__ import annotations

import binascii
import re
import zlib
from dataclasses import dataclass

import numpy as np

from perf_helper.model.arrays import Ints, Mask
from perf_helper.readers.log.tokenizer import Lines, octets_of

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
        self._is_cut_off = False

    def split(self, chunk: bytes) -> tuple[bytes, bytes]:
        """The records that pass, and the lines that belong to no record with a CRC."""
        if not self._unfinished and _CHECK not in chunk:
            return b"", chunk
        self._is_cut_off = not chunk.endswith((b"\n", b"\r"))
        lines = Lines(chunk)
        is_whole = _in_whole_records(lines)
        if is_whole.all():
            return chunk, b""
        firsts = np.flatnonzero(np.append(True, is_whole[1:] != is_whole[:-1]))
        lasts = np.append(firsts[1:], len(is_whole)) - 1
        whole: list[bytes] = []
        unchecked: list[bytes] = []
        for first, run in zip(firsts, lines.slices(lines.starts[firsts], lines.ends[lasts])):
            if is_whole[first]:
                whole.append(run)
            elif b"perf_helper" in run or b"Measured" in run:
                for line in run.splitlines():
                    self._take(line.rstrip() + b"\n", whole, unchecked)
        return b"".join(whole), b"".join(unchecked)

    def _take(self, text: bytes, whole: list[bytes], unchecked: list[bytes]) -> None:
        """Checks line by line, which copes with prefixes, CRLF and interleaved ranks."""
        start = max(text.rfind(COMMENT), text.rfind(COUNT))
        if start < 0:
            unchecked.append(text)
            return
        prefix, line = text[:start], text[start:]
        self.saw_damage |= bool(prefix) and is_cut_line(prefix)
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
        elif line.startswith(_EDITABLE) and not self._is_cut_off:
            whole.append(line[:-1] + f" {EDITED}\n".encode())
        else:
            self._unfinished[rank] = record


def is_all_verified(data: bytes) -> bool:
    """Whether the data has nothing but records that pass their CRC."""
    return bool(_in_whole_records(Lines(data)).all())


def is_cut_line(prefix: bytes) -> bool:
    """Whether this text, found before one of our lines, is the beginning of another of ours."""
    return any(mark in prefix or mark.startswith(prefix) for mark in (COMMENT, COUNT))


def _in_whole_records(lines: Lines) -> Mask:
    """For each line: whether it is in a record that stands in one piece and passes its check."""
    leads = ~lines.is_count
    leads[0] = True
    firsts = np.flatnonzero(leads)
    sizes = np.diff(firsts, append=len(leads))
    is_record = lines.is_comment[firsts]
    comments = firsts[is_record]
    starts, ends = lines.starts[comments], lines.ends[comments + sizes[is_record] - 1]
    checks = np.append(0, lines.positions_of(_CHECK, rare_byte=b"k"))
    keys = checks[np.searchsorted(checks, lines.ends[comments]) - 1]  # the last on each line
    digits, has_check = keys + len(_CHECK), keys >= starts
    is_record[is_record] = has_check
    starts, ends, digits = starts[has_check], ends[has_check], digits[has_check]

    stated = octets_of(lines.data)[digits]

    def blanked() -> bytearray:
        data = bytearray(lines.data)
        octets_of(data)[digits] = octets_of(_BLANK)[0]
        return data

    if not (is_record.all() and _all_pass(blanked(), starts, int(ends[-1]), stated)):
        view = memoryview(blanked())
        crcs = [zlib.crc32(view[start:end]) for start, end in zip(starts.tolist(), ends.tolist())]
        found = np.array(crcs, ">u4").tobytes().hex().encode()
        is_record[is_record] = np.frombuffer(found, "<u8") == stated
    return np.repeat(is_record, sizes)


def _all_pass(data: bytearray, starts: Ints, end: int, stated: Ints) -> bool:
    """Checks records that follow each other with one call of zlib, and overwrites `data`.

    A record's CRC, XORed into the four bytes after it, puts zlib back in its starting state.
    So the CRC of them all is the last one's exactly if each has the CRC that it states.
    """
    try:
        crcs = np.frombuffer(binascii.unhexlify(stated.tobytes()), ">u4")
    except binascii.Error:
        return False
    octets_of(data)[starts[1:]] ^= crcs[:-1]
    return bool(zlib.crc32(memoryview(data)[starts[0] : end]) == crcs[-1])
