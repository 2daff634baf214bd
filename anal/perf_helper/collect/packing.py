"""Packs overlapping sets into as few bins as it can find. Sets are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from random import Random

# The problem is NP-hard. These keep the largest catalog to a few seconds.
_SHUFFLES = 150
_SEARCH_STEPS = 20_000

Fits = Callable[[int], bool]


def size(mask: int) -> int:
    return bin(mask).count("1")


def pack(sets: Iterable[int], fits: Fits) -> list[int]:
    """Bins that all fit, such that each set lies within one. Every set must fit by itself."""
    distinct = set(sets)
    items = [a for a in distinct if not any(a != b and a | b == b for b in distinct)]
    items.sort(key=lambda item: (-size(item), item))
    random = Random(0)  # the same request always gives the same plan
    best = min((_fill_bins(items, fits, random) for _ in range(_SHUFFLES)), key=len)
    while len(best) > 1 and (smaller := _search(items, fits, len(best) - 1)):
        best = smaller
    return best


def _fill_bins(items: list[int], fits: Fits, random: Random) -> list[int]:
    """One bin after another, each taking the sets that are largest for what they add."""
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


def _search(items: list[int], fits: Fits, count: int) -> list[int] | None:
    """Depth first through every way to use `count` bins, until the steps run out."""
    stack: list[tuple[int, list[int]]] = [(0, [])]
    for _ in range(_SEARCH_STEPS):
        if not stack:
            break
        placed, bins = stack.pop()
        if placed == len(items):
            return bins
        item = items[placed]
        if any(item | filled == filled for filled in bins):
            stack.append((placed + 1, bins))
            continue
        if len(bins) < count:
            stack.append((placed + 1, [*bins, item]))
        for at in sorted(range(len(bins)), key=lambda at: -size(item & ~bins[at])):
            if fits(bins[at] | item):
                stack.append((placed + 1, [*bins[:at], bins[at] | item, *bins[at + 1 :]]))
    return None
