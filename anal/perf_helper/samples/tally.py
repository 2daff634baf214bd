"""Adds up the `samples` lines of logs. docs/log-format.md describes them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

Address = tuple[str, int]  # the build of a file, and an offset in it
NOWHERE: Address = ("", 0)


@dataclass
class Tally:
    """Sums over threads, ranks and passes, so its size does not depend on the job's."""

    # By section, address, and the address of the call if the first is in a runtime library.
    counts: Counter[tuple[int, Address, Address]] = field(default_factory=Counter)
    # By section: the time that its samples stand for, and all of its threads' own time.
    sampled_seconds: dict[int, float] = field(default_factory=partial(defaultdict, float))
    own_seconds: dict[int, float] = field(default_factory=partial(defaultdict, float))

    def extend(self, other: Tally) -> None:
        self.counts.update(other.counts)
        for section, seconds in other.sampled_seconds.items():
            self.sampled_seconds[section] += seconds
        for section, seconds in other.own_seconds.items():
            self.own_seconds[section] += seconds


def entries(line: Mapping[str, str], modules: str) -> Iterator[tuple[Address, Address, int]]:
    """The address, caller and count of each entry, up to the first that is damaged."""
    builds = modules.split(",")
    with suppress(ValueError, IndexError):
        if unlisted := int(line.get("unlisted", 0)):
            yield NOWHERE, NOWHERE, unlisted
        for entry in line.get("at", "").split(";"):
            count, module, offset, *call = map(int, entry.split(":"))
            caller = (builds[call[0]], call[1]) if call else NOWHERE
            if count > 0:
                yield (builds[module], offset), caller, count
