"""What the readers of other tools share: their messages, ranks' labels and names of CPUs."""

from __future__ import annotations

import re
from collections import defaultdict

from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import GENERIC, cpu_names, find_cpu
from perf_helper.model.datafiles import data_table
from perf_helper.model.fields import NONE
from perf_helper.model.notices import Notice
from perf_helper.readers.raw_input import RawInput

MESSAGES = data_table("tool_messages.ini")
_RANK_LABEL = re.compile(
    r"\[(?:[^\s,\]]+,)?(\d{1,9})\](?:\[[^\s\]]+\])?<std...>:?"  # Open MPI
    r"| *(\d{1,9}): "  # Slurm
    r"|\[(\d{1,9})\] "  # MPICH
)


def add_notice(raw: RawInput, key: str, *details: object) -> None:
    notice = Notice(key.split()[0], MESSAGES["notices"][key].format(*details))
    if notice not in raw.notices:
        raw.notices.append(notice)


def error(key: str, *details: object) -> PerfHelperError:
    return PerfHelperError(MESSAGES["errors"][key].format(*details))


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
