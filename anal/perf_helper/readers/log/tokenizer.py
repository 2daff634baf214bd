"""A chunk of bytes as words, with whole-array operations on them.

Logs reach millions of lines, too many for a Python loop. Working on bytes also
means that the program's own output never has to be decoded. Eight bytes at a time
are handled as one little-endian 64-bit integer, called an octet here.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, reduce

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask

# Filler words, so that a pattern can look before the first word and beyond the last.
_BEFORE = b"\n" + b"." * 62 + b"\n"
PADDING = len(_BEFORE)  # the position of the chunk's first byte
_AFTER = b".\n" * 16 + b"." * 64
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_MAX_DIGITS = 20
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_LAST_BYTES = ~_FIRST_BYTES[::-1]
_ZEROS, _ABOVE_NINE, _TOP_BITS = (np.uint64(byte * 0x0101010101010101) for byte in (48, 118, 128))
# Joins neighbouring numbers of one, two and four digits: (factor, shift, mask).
_JOINS = np.array(
    [
        (1 + (10 << 8), 8, 0x00FF00FF00FF00FF),
        (1 + (100 << 16), 16, 0x0000FFFF0000FFFF),
        (1 + (10000 << 32), 32, 0x00000000FFFFFFFF),
    ],
    np.uint64,
)


class Words:
    """The words of a chunk. Word number n is at the bytes from `starts[n]` to `ends[n]`."""

    def __init__(self, chunk: bytes) -> None:
        self.data = b"".join([_BEFORE, chunk, b"" if chunk.endswith(b"\n") else b"\n", _AFTER])
        self._bytes = np.frombuffer(self.data, np.uint8)
        # The octet at every byte position.
        self._octets: Ints = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        blanks = np.flatnonzero(self._bytes <= ord(" "))
        self.starts, self.ends = blanks[:-1] + 1, blanks[1:]
        filled = self.starts != self.ends
        if not filled.all():
            self.starts, self.ends = self.starts[filled], self.ends[filled]
        self._heads = self._octets[self.starts]
        separators = self._bytes.take(blanks)
        self._line_ends = blanks[(separators == ord("\n")) | (separators == ord("\r"))]

    # These methods take byte positions.

    def _windows(self, positions: Ints, size: int) -> Ints:
        """The octets that cover `size` bytes from each position, one row for each offset.

        Fetching several at once costs no more than fetching one.
        """
        count = max(-(-size // 8), 1)
        places = len(self.data) - 8 * count + 1
        windows: Ints = np.ndarray(places, f"V{8 * count}", self.data, strides=(1,))
        return np.ascontiguousarray(windows[positions].view("<u8").reshape(-1, count).T)

    def has_text(self, positions: Ints, text: bytes) -> Mask:
        """Whether the bytes at each position are `text`."""
        mask, head = _octet(text)
        result: Mask = self._octets[positions] & mask == head
        if len(text) > 8:
            result[result] = self.has_text(positions[result] + 8, text[8:])
        return result

    def positions_of(self, byte: bytes) -> Ints:
        return np.flatnonzero(self._bytes == ord(byte))

    def first_bytes(self, starts: Ints, ends: Ints) -> Ints:
        """Up to eight bytes of each range, as one integer."""
        result: Ints = self._octets[starts] & _FIRST_BYTES.take(ends - starts, mode="clip")
        return result

    def integers(self, starts: Ints, ends: Ints) -> Floats:
        """Decimal numbers, as floats so that anything else can be NaN."""
        lengths = ends - starts
        valid = (lengths > 0) & (lengths <= _MAX_DIGITS)
        values = np.zeros(len(starts))
        size = -(-min(int(lengths.max(initial=0)), _MAX_DIGITS) // 8) * 8
        for place, digits in zip(range(0, size, 8), self._windows(ends - size, size)[::-1]):
            digits ^= _ZEROS
            digits &= _LAST_BYTES.take(lengths - place, mode="clip")
            valid &= ((digits + _ABOVE_NINE) | digits) & _TOP_BITS == 0  # all are 0 to 9
            for factor, shift, mask in _JOINS:
                digits *= factor
                digits >>= shift
                digits &= mask
            values += digits.view(np.int64) * 10.0**place
        values[~valid] = np.nan
        return values

    def slices(self, starts: Ints, ends: Ints) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist())]

    def texts(self, starts: Ints, ends: Ints) -> tuple[Ints, list[bytes]]:
        """A code for each range, and the distinct texts. Fast when few texts are distinct."""
        lengths = ends - starts
        if 0 < lengths.max(initial=0) <= 64:
            octets = self._windows(starts, int(lengths.max()))
            for number, part in enumerate(octets):
                part &= _FIRST_BYTES.take(lengths - 8 * number, mode="clip")
            codes = pd.factorize(reduce(lambda a, b: a * _HASH_FACTOR + b, octets), size_hint=64)[0]
            examples = np.zeros(codes.max() + 1, np.int64)
            examples[codes] = np.arange(len(codes))
            if all((part[examples].take(codes) == part).all() for part in octets[1:]):
                return codes, self.slices(starts[examples], ends[examples])
        # Slower, for long texts and colliding hashes.
        codes, distinct = pd.factorize(np.array(self.slices(starts, ends), dtype=object))
        return codes, list(distinct)

    # These methods take or give word numbers.

    def find(self, text: bytes) -> Ints:
        """The words that equal `text`."""
        mask, head = _octet(text)
        found = np.flatnonzero(self._heads & mask == head)
        starts = self.starts[found]
        equal: Ints = found[(self.ends[found] - starts == len(text)) & self.has_text(starts, text)]
        return equal

    def with_prefixes(self, words: Ints, prefixes: Iterable[bytes]) -> dict[bytes, Ints]:
        """For each prefix (four bytes or more), the indexes of the `words` that start with it."""
        heads = self._heads.take(words)
        codes, beginnings = pd.factorize(heads.astype(np.uint32), size_hint=64)
        order = np.argsort(codes.astype(np.min_scalar_type(len(beginnings))), kind="stable")
        by_beginning = dict(
            zip(beginnings.tolist(), np.split(order, np.cumsum(np.bincount(codes))))
        )
        result = {}
        for prefix in prefixes:
            found = by_beginning.get(int.from_bytes(prefix[:4], "little"))
            if found is not None:
                mask, head = _octet(prefix)
                found = found[heads.take(found) & mask == head]
                if prefix[8:]:
                    found = found[self.has_text(self.starts[words[found]] + 8, prefix[8:])]
                if len(found):
                    result[prefix] = found
        return result

    def equal(self, words: Ints, text: bytes) -> Mask:
        """Whether each word is `text`, which must be shorter than eight bytes."""
        (mask, head), heads = _octet(text), self._heads[words]
        same: Mask = (heads & mask == head) & (heads.view(np.uint8)[len(text) :: 8] <= ord(" "))
        return same

    def numbers(self, words: Ints) -> Floats:
        return self.integers(self.starts[words], self.ends[words])

    def start_with(self, words: Ints, text: bytes) -> Mask:
        """For a text of up to eight bytes."""
        mask, head = _octet(text)
        result: Mask = self._heads.take(words) & mask == head
        return result

    def end_with(self, words: Ints, text: bytes) -> Mask:
        return self.has_text(self.ends[words] - len(text), text)

    def line_starts(self, words: Ints) -> Ints:
        starts: Ints = self._line_ends[np.searchsorted(self._line_ends, self.starts[words]) - 1] + 1
        return starts

    def line_ends(self, words: Ints) -> Ints:
        """The byte position at which each word's line ends."""
        ends: Ints = self._line_ends[np.searchsorted(self._line_ends, self.starts[words])]
        return ends


@cache
def _octet(text: bytes) -> tuple[np.uint64, np.uint64]:
    """A mask and a value that match the first 8 bytes of `text`."""
    return _FIRST_BYTES[min(len(text), 8)], np.uint64(int.from_bytes(text[:8], "little"))
