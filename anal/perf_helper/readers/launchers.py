"""Sorts another tool's output by the ranks that an MPI launcher has labelled its lines with."""

from __future__ import annotations

import re
from collections import defaultdict

from perf_helper.model.record import NONE

_LABEL = re.compile(
    r"\[(?:[^\s,\]]+,)?(\d{1,9})\](?:\[[^\s\]]+\])?<std...>:?"  # Open MPI
    r"| *(\d{1,9}): "  # Slurm
    r"|\[(\d{1,9})\] "  # MPICH
)


def lines_by_rank(text: str) -> dict[int, list[str]]:
    """Without their labels, and with their line ends. Those that have no label are under NONE."""
    lines = defaultdict(list)
    for line in text.splitlines(keepends=True):
        label = _LABEL.match(line)
        if label and label.lastindex:
            lines[int(label[label.lastindex])].append(line[label.end() :])
        else:
            lines[NONE].append(line)
    return lines
