"""Packs overlapping sets into as few bins as it can find. Sets are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from random import Random

# The problem is NP-hard. This many tries keep the largest catalog to about a second.
_SHUFFLES = 150

Fits = Callable[[int], bool]


def size(mask: int) -> int:
    return bin(mask).count("1")


def pack(sets: Iterable[int], fits: Fits) -> list[int]:
    """Bins that all fit, such that each set lies within one. Every set must fit by itself."""
    distinct = set(sets)
    items = [a for a in distinct if not any(a != b and a | b == b for b in distinct)]
    items.sort(key=lambda item: (-size(item), item))
    random = Random(0)  # the same request always gives the same plan
    return min((_fill_bins(items, fits, random) for _ in range(_SHUFFLES)), key=len)


def _fill_bins(items: list[int], fits: Fits, random: Random) -> list[int]:
    """Greedily fills one bin at a time, preferring large sets that add few new members to it."""
    bins = []
    weights = {item: size(item) * (1 + random.random()) for item in items}
    while weights:
        filled = 0
        candidates = list(weights)
        while candidates:
            filled |= max(
                candidates,
                key=lambda item: weights[item] / (size(item & ~filled) if filled else 1),
            )
            candidates = [item for item in candidates if item & ~filled and fits(item | filled)]
        weights = {item: weight for item, weight in weights.items() if item & ~filled}
        bins.append(filled)
    return bins
