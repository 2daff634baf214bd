"""Separates the records that pass their CRC from the rest of a file.

A record is one `# perf_helper` line and the count lines after it. Its `check` key has its CRC-32,
computed with zeros in place of those digits.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

COMMENT, COUNT = b"# perf_helper ", b"Measured counts for "
EDITED = "edited"  # a key that is added to a begin, event or note line that fails its CRC
_BLANK = b" check=00000000"
_CHECK = re.compile(rb" check=([0-9a-f]{8})")
_EDITABLE = (COMMENT + b"begin ", COMMENT + b"event=", COMMENT + b"note=")


def is_all_verified(data: bytes) -> bool:
    """Whether the data has nothing but records that pass their CRC."""
    before, *records = data.split(COMMENT)
    crc32, start = zlib.crc32, zlib.crc32(COMMENT)
    for record in records:
        head, _, tail = record.rpartition(b" check=")
        if b"%08x" % crc32(head + _BLANK + tail[8:], start) != tail[:8]:
            return False
    return not before


@dataclass
class _Record:
    lines: list[bytes]
    stated_crc: int
    crc: int  # of the lines so far


class Verifier:
    """Takes the chunks of one file in order."""

    def __init__(self) -> None:
        self.saw_damage = False  # other than a record that the end of the file cuts short
        self._unfinished: dict[bytes, _Record] = {}  # by rank
        self._is_cut_off = False

    def split(self, chunk: bytes) -> tuple[bytes, bytes]:
        """The records that pass, and the lines that belong to no record with a CRC."""
        if not self._unfinished and b" check=" not in chunk:
            return b"", chunk
        if is_all_verified(chunk):
            return chunk, b""
        self._is_cut_off = not chunk.endswith((b"\n", b"\r"))
        verified: list[bytes] = []
        others: list[bytes] = []
        for line in chunk.splitlines():
            self._take(line.rstrip() + b"\n", verified, others)
        return b"".join(verified), b"".join(others)

    def _take(self, text: bytes, verified: list[bytes], others: list[bytes]) -> None:
        """Checks line by line, which copes with prefixes, CRLF and interleaved ranks."""
        start = max(text.rfind(COMMENT), text.rfind(COUNT))
        if start < 0:
            others.append(text)
            return
        prefix, line = text[:start], text[start:]
        self.saw_damage |= bool(prefix) and is_cut_line(prefix)
        rank = line.rpartition(b" rank")[2][1:-1]
        rank = rank if rank.isdigit() else b""
        record = self._unfinished.pop(rank, None)
        if line.startswith(COMMENT):
            self.saw_damage |= record is not None
            found = _CHECK.search(line)
            blanked = line.replace(found[0], _BLANK) if found else line
            record = _Record([line], int(found[1], 16), zlib.crc32(blanked)) if found else None
        elif record:
            record.lines.append(line)
            record.crc = zlib.crc32(line, record.crc)

        if not record:
            others.append(text)
        elif record.crc == record.stated_crc:
            verified += record.lines
        elif line.startswith(_EDITABLE) and not self._is_cut_off:
            verified.append(line[:-1] + f" {EDITED}\n".encode())
        else:
            self._unfinished[rank] = record


def is_cut_line(prefix: bytes) -> bool:
    """Whether this text, found in front of a log line, is the start of an interrupted one."""
    return any(mark in prefix or mark.startswith(prefix) for mark in (COMMENT, COUNT))
