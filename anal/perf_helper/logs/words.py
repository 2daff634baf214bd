"""A chunk of bytes split into words, with whole-array operations on them.

Logs reach millions of lines, too many for a Python loop. Working on bytes also
means that the program's own output never has to be decoded.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.arrays import Floats, Ints, Mask

_PADDING = 32  # lets any word be read 8 bytes at a time, and digits be read past its end
_SPARE_WORDS = 16  # lets a pattern look ahead of the last word
_MAX_DIGITS = 20


class Words:
    """Methods take an array of word numbers, or of byte ranges."""

    def __init__(self, chunk: bytes) -> None:
        self.data = (
            b"\n" * _PADDING
            + chunk
            + b"\n"
            + b"." * _PADDING
            + b" ." * _SPARE_WORDS
            + b"\n" * _PADDING
        )
        self._bytes = np.frombuffer(self.data, np.uint8)
        self._octets: Ints = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        blank = self._bytes <= ord(" ")
        edges = np.flatnonzero(blank[1:] != blank[:-1])
        edges += 1
        self.starts, self.ends = edges[0::2], edges[1::2]
        self.heads = self._octets[self.starts]  # the first 8 bytes of each word
        self._line_ends = np.flatnonzero((self._bytes == ord("\n")) | (self._bytes == ord("\r")))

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
        if lengths.max(initial=0) > 64:
            codes, distinct = pd.factorize(np.array(self.slices(starts, ends), dtype=object))
            return codes, list(distinct)
        codes = np.zeros(len(starts), np.int64)
        for offset in range(0, int(lengths.max(initial=0)), 8):
            octets = self._octets[np.minimum(starts + offset, ends)]
            part, parts = pd.factorize(octets & _MASKS[np.clip(lengths - offset, 0, 8)])
            codes = pd.factorize(codes * len(parts) + part)[0]
        examples = np.zeros(codes.max(initial=-1) + 1, np.int64)
        examples[codes] = np.arange(len(codes))
        return codes, self.slices(starts[examples], ends[examples])


_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def _octet(text: bytes) -> tuple[np.uint64, np.uint64]:
    """A mask and a value that match the first 8 bytes of `text`."""
    return _MASKS[min(len(text), 8)], np.uint64(int.from_bytes(text[:8], "little"))
