"""The note and status of one metric in every group, built without a loop over groups."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints, Mask
from perf_helper.model.notices import some_of

STATUSES = ("ok", "estimate", "suspect", "missing")
OK, ESTIMATE, SUSPECT, MISSING = range(len(STATUSES))


class Notes:
    def __init__(self, size: int) -> None:
        self.status = np.zeros(size, np.int8)  # index into STATUSES
        self._entries: list[tuple[Mask, str, str]] = []

    def add(self, groups: Mask, text: str, status: str = "ok", subject: str = "") -> None:
        """Subjects that share a text are listed together: `A, B: not counted`."""
        if groups.any():
            self._entries.append((groups, text, subject))
            self.status[groups] = np.maximum(self.status[groups], STATUSES.index(status))

    def add_first(self, groups: Mask, reasons: list[tuple[Mask, str]], subject: str) -> None:
        """Give each of these groups, which lack a value, the first reason that holds for it."""
        for holds, reason in reasons:
            self.add(groups & holds, reason, "missing", subject)
            groups = groups & ~holds

    def texts(self) -> tuple[Ints, list[str]]:
        """A code for each group, and the distinct notes."""
        codes = np.zeros(len(self.status), np.int64)
        for groups, _, _ in self._entries:
            codes = pd.factorize(codes * 2 + groups)[0]
        return codes, [self._text(group) for group in np.unique(codes, return_index=True)[1]]

    def _text(self, group: int) -> str:
        subjects: dict[str, list[str]] = {}
        for groups, text, subject in self._entries:
            if groups[group]:
                subjects.setdefault(text, []).extend([subject] if subject else [])
        return "; ".join(
            f"{some_of(names)}: {text}" if names else text for text, names in subjects.items()
        )
