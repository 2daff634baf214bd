"""Why a value is missing, estimated or suspect. data/flags.ini is the table of all flags."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from perf_helper.model.datafiles import data_table

STATUSES = ("ok", "estimate", "suspect", "missing")
OK, ESTIMATE, SUSPECT, MISSING = range(len(STATUSES))


@cache
def _table() -> dict[str, dict[str, str]]:
    """For each flag, the section of the file that has it."""
    return {key: section for section in data_table("flags.ini").values() for key in section}


class Flag(NamedTuple):
    key: str  # in the table
    detail: str = ""
    subject: str = ""  # what it is about, such as an event, if not the whole value

    def __str__(self) -> str:
        """Its wording, without the subject."""
        return _table()[self.key][self.key].format(self.detail)

    @property
    def code(self) -> str:
        return self.key.split()[0]

    @property
    def status(self) -> int:
        return STATUSES.index(_table()[self.key]["status"])

    @property
    def for_findings(self) -> bool:
        return _table()[self.key]["findings"] == "yes"
