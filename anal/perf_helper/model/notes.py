"""The note and status of one metric in every group, built without a loop over groups."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask
from perf_helper.model.notices import some_of
from perf_helper.model.reasons import Reason

STATUSES = ("ok", "estimate", "suspect", "missing")
OK, ESTIMATE, SUSPECT, MISSING = range(len(STATUSES))

Causes = list[tuple[Mask, Reason]]  # each reason, with the groups for which it holds


@dataclass(frozen=True)
class Note:
    text: str
    status: int  # index into STATUSES
    reasons: tuple[Reason, ...]
    doubts: frozenset[str]  # the codes of those that make the status other than ok


class Notes:
    def __init__(self, size: int) -> None:
        self.status = np.zeros(size, np.int8)  # index into STATUSES
        # How many threads counted a value that is carried to all, if any is; else NaN.
        self.counted_threads: Floats | None = None
        self._entries: list[tuple[Mask, Reason, str, str]] = []

    def add(self, groups: Mask, reason: Reason, status: str = "ok", subject: str = "") -> None:
        """Subjects that share a reason are listed together: `A, B: not counted`."""
        if groups.any():
            self._entries.append((groups, reason, status, subject))
            np.maximum(self.status, groups * np.int8(STATUSES.index(status)), out=self.status)

    def add_first(self, groups: Mask, causes: Causes, subject: str) -> None:
        """Give each of these groups, which lack a value, the first reason that holds for it."""
        for holds, reason in causes:
            self.add(groups & holds, reason, "missing", subject)
            groups = groups & ~holds

    def having(self, codes: Collection[str]) -> Mask:
        """The groups that have a reason with one of these codes."""
        found = np.zeros(len(self.status), bool)
        for groups, reason, *_ in self._entries:
            if reason.code in codes:
                found |= groups
        return found

    def distinct(self) -> tuple[Ints, list[Note]]:
        """For each group an index into the distinct notes, and those notes."""
        partial = [groups for groups, *_ in self._entries if not groups.all()]
        if not partial:
            return np.broadcast_to(0, self.status.shape), [self._note(0)]
        codes = np.zeros(len(self.status), np.int64)
        for groups in partial:
            codes = pd.factorize(codes * 2 + groups)[0]
        examples = np.empty(codes.max() + 1, np.int64)
        examples[codes] = np.arange(len(codes))
        return codes.astype(np.min_scalar_type(len(examples))), list(map(self._note, examples))

    def _note(self, group: int) -> Note:
        subjects: dict[Reason, list[str]] = {}
        doubts: set[str] = set()
        for groups, reason, status, subject in self._entries:
            if groups[group]:
                doubts.update([] if status == "ok" else [reason.code])
                subjects.setdefault(reason, []).extend([subject] if subject else [])
        texts = (
            f"{some_of(names)}: {reason}" if names else str(reason)
            for reason, names in subjects.items()
        )
        return Note("; ".join(texts), int(self.status[group]), tuple(subjects), frozenset(doubts))
