"""What the user asked a report to show."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    debug: bool = False  # every raw count
    detail: bool = False  # every section and value
    metrics: str = ""  # the metrics and groups of the details; empty for all but PAPI's presets
    sections: tuple[str, ...] = ()  # patterns
    top: int | None = None
    sort: str | None = None

    @property
    def in_full(self) -> bool:
        """Whether the terminal report goes on past its one screen."""
        return bool(self.detail or self.debug or self.metrics or self.sections)
