"""A chunk of bytes split into words, with whole-array operations on them.

Logs reach millions of lines, too many for a Python loop. Working on bytes also
means that the program's own output never has to be decoded.
"""

from __future__ import annotations

from functools import reduce

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask

# Filler words, so that a pattern can look before the first word and beyond the last.
_BEFORE = b"\n" + b"." * 32 + b"\n"
_AFTER = b".\n" * 16 + b"." * 16
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_MAX_DIGITS = 20


class Words:
    """Methods take an array of word numbers, or of byte ranges."""

    def __init__(self, chunk: bytes) -> None:
        self.data = b"".join([_BEFORE, chunk, b"" if chunk.endswith(b"\n") else b"\n", _AFTER])
        self._bytes = np.frombuffer(self.data, np.uint8)
        self._octets: Ints = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        blanks = np.flatnonzero(self._bytes <= ord(" "))
        self.starts, self.ends = blanks[:-1] + 1, blanks[1:]
        filled = self.starts != self.ends
        if not filled.all():
            self.starts, self.ends = self.starts[filled], self.ends[filled]
        self.heads = self._octets[self.starts]  # the first 8 bytes of each word
        separators = self._bytes.take(blanks)
        self._line_ends = blanks[(separators == ord("\n")) | (separators == ord("\r"))]

    def find(self, text: bytes) -> Ints:
        """The numbers of the words that equal `text`."""
        mask, head = _octet(text)
        candidates = np.flatnonzero(self.heads & mask == head)
        found: Ints = candidates[self.equal(candidates, text)]
        return found

    def equal(self, words: Ints, text: bytes) -> Mask:
        if len(text) >= 8:
            starts = self.starts[words]
            long: Mask = (self.ends[words] - starts == len(text)) & self.holds(starts, text)
            return long
        # The first 8 bytes hold the whole word, and the blank after it.
        (mask, head), heads = _octet(text), self.heads[words]
        short: Mask = (heads & mask == head) & (heads.view(np.uint8)[len(text) :: 8] <= ord(" "))
        return short

    def starting_with(self, words: Ints, heads: Ints, text: bytes) -> Ints:
        """The places in `words`, whose heads are given, of those that start with `text`."""
        mask, head = _octet(text)
        places = np.flatnonzero(heads & mask == head)
        return places[self.holds(self.starts[words[places]], text)] if len(text) > 8 else places

    def end_with(self, words: Ints, text: bytes) -> Mask:
        return self.holds(self.ends[words] - len(text), text)

    def holds(self, positions: Ints, text: bytes) -> Mask:
        """Whether `text` stands at each byte position."""
        mask, head = _octet(text)
        result: Mask = self._octets[positions] & mask == head
        if len(text) > 8:
            result[result] = self.holds(positions[result] + 8, text[8:])
        return result

    def line_ends(self, words: Ints) -> Ints:
        """The byte position at which each word's line ends."""
        ends: Ints = self._line_ends[np.searchsorted(self._line_ends, self.starts[words])]
        return ends

    def integers(self, starts: Ints, ends: Ints) -> Floats:
        """Decimal numbers, as floats so that anything else can be NaN."""
        lengths = ends - starts
        valid = (lengths > 0) & (lengths <= _MAX_DIGITS)
        values = np.zeros(len(starts))
        for place in range(int(lengths[valid].max(initial=0)), 0, -1):
            digits = self._bytes.take(ends - place) - np.uint8(ord("0"))
            digits *= lengths >= place
            valid &= digits <= 9
            values *= 10
            values += digits
        return np.where(valid, values, np.nan)

    def slices(self, starts: Ints, ends: Ints) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist())]

    def texts(self, starts: Ints, ends: Ints) -> tuple[Ints, list[bytes]]:
        """A code for each range, and the distinct texts. For columns that repeat a few."""
        lengths = ends - starts
        if 0 < lengths.max(initial=0) <= 64:
            octets = [
                self._octets[np.minimum(starts + offset, ends)]
                & _MASKS.take(lengths - offset, mode="clip")
                for offset in range(0, int(lengths.max()), 8)
            ]
            codes = pd.factorize(reduce(lambda a, b: a * _HASH_FACTOR + b, octets))[0]
            examples = np.zeros(codes.max() + 1, np.int64)
            examples[codes] = np.arange(len(codes))
            if all((part[examples].take(codes) == part).all() for part in octets):
                return codes, self.slices(starts[examples], ends[examples])
        # Slower, for long texts and colliding hashes.
        codes, distinct = pd.factorize(np.array(self.slices(starts, ends), dtype=object))
        return codes, list(distinct)


_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def _octet(text: bytes) -> tuple[np.uint64, np.uint64]:
    """A mask and a value that match the first 8 bytes of `text`."""
    return _MASKS[min(len(text), 8)], np.uint64(int.from_bytes(text[:8], "little"))
