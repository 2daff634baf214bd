"""What a report says about a whole run or some of its sections. data/notices.ini has the texts."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from perf_helper.model.datafiles import data_table

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Notice:
    code: str  # docs/messages.md lists them
    text: str
    sections: tuple[int, ...] = ()  # empty: the whole log
    labels: tuple[str, ...] = ()  # of the sections, as people know them

    def __str__(self) -> str:
        if not self.sections:
            return self.text
        label = "Sections" if len(self.sections) > 1 else "Section"
        return f"{label} {some_of(self.labels or self.sections)}: {self.text}"


@cache
def _wordings() -> dict[str, str]:
    sections = data_table("notices.ini").values()
    return {key: text for section in sections for key, text in section.items()}


def notice(key: str, *details: object, sections: tuple[int, ...] = ()) -> Notice:
    return Notice(key.split()[0], _wordings()[key].format(*details), sections)


def printable(text: object, keep: str = "") -> str:
    """Escapes the control characters in users' text, except for those in `keep`."""
    return _CONTROL.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], str(text))


def say(*messages: object) -> None:
    for message in messages:
        print(f"perf-helper: {printable(message)}", file=sys.stderr, flush=True)


def some_of(items: Iterable[object], most: int = 6) -> str:
    """The first few items, as in `a, b, c and 4 more`."""
    words = [str(item) for item in items]
    more = len(words) - most
    return ", ".join(words[:most]) + (f" and {more} more" if more > 0 else "")


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as `rank 3` or `ranks 0, 1`."""
    numbers = list(ranks)
    return f"{'ranks' if len(numbers) > 1 else 'rank'} {some_of(numbers)}"
