"""What a report says about a whole log or section, beside the notes on single values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

_LISTED = 6


@dataclass(frozen=True)
class Notice:
    code: str  # docs/analyzer.md lists them
    text: str
    sections: tuple[int, ...] = ()  # empty: the whole log
    labels: tuple[str, ...] = ()  # of the sections, as people know them

    def __str__(self) -> str:
        if not self.sections:
            return self.text
        label = "Sections" if len(self.sections) > 1 else "Section"
        return f"{label} {some_of(self.labels or self.sections)}: {self.text}"


def some_of(items: Iterable[object]) -> str:
    """A list that stays short."""
    words = [str(item) for item in items]
    more = len(words) - _LISTED
    return ", ".join(words[:_LISTED]) + (f" and {more} more" if more > 0 else "")
