"""What the readers of other tools share: their notices, ranks' labels and names of CPUs."""

from __future__ import annotations

import re
from collections import defaultdict

from perf_helper.model.cpus import GENERIC, cpu_names, find_cpu
from perf_helper.model.fields import NONE
from perf_helper.model.notices import Notice
from perf_helper.readers.raw_input import WHOLE_PROGRAM, Block, RawInput, Row, grouped, whole_number

__all__ = ["WHOLE_PROGRAM", "Block", "RawInput", "Row", "grouped", "whole_number"]

RESAVED = "A spreadsheet may have rounded or reformatted it. Use the file as the tool wrote it."

# The first word of a key is the notice's code.
_NOTICES = {
    "other-tool": (
        "Skipped {}, from {}: a report is of one tool's results. `perf-helper diff` compares two."
    ),
    "repeats-or-ranks": (
        "The same events come several times in {}, and are averaged as repeats. If they are MPI "
        "ranks, collect them in one file with `mpirun --tag-output` or `srun --label` to have "
        "them added."
    ),
    "cut-off": "{} is cut off. What is complete is used.",
    "cut-off perf": "{} is cut off before its elapsed time. What is complete in it is used.",
    "damaged likwid": "Skipped a damaged row of events in {}.",
    "damaged wrapped": "A counter in {} wrapped around to {}, and is left out.",
    "damaged perf": "Skipped lines in {} that start like a count but cannot be read.",
    "no-elapsed": "{} does not give the elapsed time. For rates, add the event duration_time.",
    "some-controllers": "Memory traffic in {} covers {}, and no other socket or controller.",
    "core-types": "{} has counts from two kinds of core. They are kept apart, as raw counts.",
    "system-wide": "The counts in {} cover everything that ran on the CPUs.",
}
_RANK_LABEL = re.compile(
    r"\[(?:[^\s,\]]+,)?(\d{1,9})\](?:\[[^\s\]]+\])?<std...>:?"  # Open MPI
    r"| *(\d{1,9}): "  # Slurm
    r"|\[(\d{1,9})\] "  # MPICH
)


def add_notice(raw: RawInput, key: str, *details: object) -> None:
    raw.notices.append(Notice(key.split()[0], _NOTICES[key].format(*details)))


def lines_by_rank(text: str) -> dict[int, list[str]]:
    """Sorts lines by the rank that a launcher put before them. The others are under NONE."""
    lines = defaultdict(list)
    for line in text.splitlines(keepends=True):
        label = _RANK_LABEL.match(line)
        if label and label.lastindex:
            lines[int(label[label.lastindex])].append(line[label.end() :])
        else:
            lines[NONE].append(line)
    return lines


def cpu_named_in(description: str) -> dict[str, str]:
    """A block's `cpu` key for words such as `Fujitsu A64FX`, if they name exactly one core."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower())

    named = [find_cpu(name) for name in cpu_names() if letters(name) in letters(description)]
    named = [cpu for cpu in named if cpu.name != GENERIC]
    if len({cpu.core for cpu in named}) != 1:
        return {}
    return {"cpu": max(named, key=lambda cpu: (cpu.is_platform, len(cpu.name))).name}
