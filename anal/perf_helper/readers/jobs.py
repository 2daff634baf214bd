"""Checks that the passes are of one job, and finds the ranks that they lack."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import number_groups, run_starts
from perf_helper.model.filenames import RECORD
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.record import ABSENT_COLUMNS, NONE, SILENT_RANKS_LISTED, frame
from perf_helper.readers.parts import Block, Columns, Parts, column_of, grouped, whole_number
from perf_helper.readers.passes import Execution, processes_of, span_of
from perf_helper.readers.sources import log_of_snapshot

# Sections that --auto makes wherever a rank happens to wait or communicate.
_INCIDENTAL = ("omp-", "MPI_")


@dataclass
class _Run:
    """Passes that are known to be of one command."""

    executions: list[Execution]
    arguments: set[Path]  # those of the command line that led to it
    sections: dict[int, str]
    ranks: int
    team_size: int
    threads: int  # the most that one process measured
    commands: set[str]

    @property
    def is_whole(self) -> bool:
        return any(
            not (each.ended_early or any(block.lost_rows for block in each.blocks))
            and len({block.rank for block in each.blocks}) >= _size_of_job(each.blocks)
            for each in self.executions
        )

    def has_beyond(self, other: _Run) -> str:
        """What this run has and the other should have too, in words."""
        if self.commands != other.commands:
            return f"commands ({some_of(sorted(self.commands | other.commands))})"
        for section, name in self.sections.items():
            if name and other.sections.get(section) not in (name, "", None):
                return f"names for section {section} ({name} and {other.sections[section]})"
        if not other.is_whole:
            return ""
        extra = [name or key for key, name in self.sections.items() if key not in other.sections]
        if extra:
            return f"sections (only one has {some_of(extra)})"
        # How many threads a program starts by itself may vary, so its team's size is surer.
        teams = (self.team_size, other.team_size)
        threads = teams if min(teams) > 0 else (self.threads, other.threads)
        for what, (own, others) in (("ranks", (self.ranks, other.ranks)), ("threads", threads)):
            if own > others:
                return f"numbers of {what} ({others} and {own})"
        return ""


def keep_one_job(
    executions: list[Execution], lines: Columns, parts: Parts, arguments: Sequence[Path]
) -> list[Execution]:
    """Refuses arguments that hold different jobs. Of several in one argument, keeps the last."""
    given = set(arguments)
    sources = {path: _argument_of(path, given) for path in {b.path for b in parts.blocks}}

    def origin(execution: Execution) -> Hashable:
        first = execution.blocks[0]
        if (first.path.parent.parent / RECORD).exists():
            return first.path.parent.parent
        return first.keys.get("run") or frozenset(sources[each.path] for each in execution.blocks)

    origins = grouped(executions, origin)
    if len(origins) == 1:
        return executions
    runs = [_describe(members, lines, parts, sources) for members in origins]
    runs.sort(key=lambda run: (run.is_whole, span_of(run.executions[-1].blocks)[0]))
    last, left_out = runs[-1], []
    for run in runs[:-1]:
        difference = run.has_beyond(last) or last.has_beyond(run)
        if difference and not run.arguments & last.arguments:
            raise PerfHelperError(
                f"{some_of(sorted(run.arguments))} and {some_of(sorted(last.arguments))} have "
                f"different {difference}, so they cannot be averaged. Report them one at a "
                "time, or compare them with `perf-helper diff`."
            )
        if difference:
            left_out += run.executions
            parts.notices.append(notice("different-runs", run.executions[0].files, difference))
    return [each for each in executions if each not in left_out]


def _argument_of(path: Path, arguments: set[Path]) -> Path:
    """The shortest that leads to the file: its folder, itself, or the log of a snapshot."""
    candidates = (*reversed(path.parents), path, log_of_snapshot(path))
    return next((each for each in candidates if each in arguments), path)


def _describe(
    executions: list[Execution], lines: Columns, parts: Parts, sources: dict[Path, Path]
) -> _Run:
    blocks = [block for each in executions for block in each.blocks]
    own = np.isin(lines["block"], [block.number for block in blocks]) & (lines["section"] != NONE)
    block, thread, section = (lines[key][own] for key in ("block", "thread", "section"))
    name = column_of(lines, "name", int)[own]
    texts = [*parts.texts.decoded(), ""]
    examples = number_groups(section, name)[1]
    return _Run(
        executions,
        {sources[each.path] for each in blocks},
        {
            int(section[each]): texts[name[each]]
            for each in examples
            if not texts[name[each]].startswith(_INCIDENTAL)
        },
        max(_size_of_job(blocks), 1),
        max(whole_number(each.keys.get("team_size", "")) for each in blocks),
        int(np.bincount(block[number_groups(block, thread)[1]]).max()),
        {each.keys["command"] for each in blocks if "command" in each.keys},
    )


def _size_of_job(blocks: list[Block]) -> int:
    return max(max(block.rank + 1, whole_number(block.keys.get("ranks", ""))) for block in blocks)


def find_absent(
    executions: list[Execution], rows: pd.DataFrame, notices: list[Notice]
) -> pd.DataFrame:
    """The record's `absent`."""
    keys = list(ABSENT_COLUMNS)
    present = rows[[*keys, "name"]].iloc[run_starts(*(rows[key].to_numpy() for key in keys))]
    is_incidental = present["name"].astype(str).str.startswith(_INCIDENTAL)
    regular, present = present.loc[~is_incidental, keys], present[keys]
    measured = present[["pass", "section"]].drop_duplicates()
    expected = measured.merge(regular[["section", "rank"]].drop_duplicates())
    joined = expected.merge(present, how="left", indicator=True)
    uneven = joined.loc[joined["_merge"] == "left_only", keys]
    uneven = uneven[~np.array([bool(each.ended_early) for each in executions])[uneven["pass"]]]
    if len(uneven):
        ranks, sections = (np.unique(uneven[key]).tolist() for key in ("rank", "section"))
        notices.append(notice("missing-section", _ranks(ranks), sections=tuple(sections)))

    blocks = [block for each in executions for block in each.blocks]
    heard = {block.rank for block in blocks}
    size = 0 if NONE in heard else _size_of_job(blocks)
    silent = list(islice((rank for rank in range(size) if rank not in heard), SILENT_RANKS_LISTED))
    if silent:
        notices.append(notice("missing-ranks", len(heard), size, _ranks(silent[:3])))
    lost = measured.merge(pd.DataFrame({"rank": np.array(silent, int)}), how="cross")
    return frame(ABSENT_COLUMNS, dict(pd.concat([uneven, lost]).sort_values(keys)))


def note_shared_ranks(executions: list[Execution], notices: list[Notice]) -> None:
    shared = set()
    for execution in executions:
        unrelated = (b for b in execution.blocks if b.rank != NONE and "forked_from" not in b.keys)
        for blocks in grouped(unrelated, lambda block: block.rank):
            if len(blocks) > 1 and len(processes_of(blocks)) > 1:
                shared.add(blocks[0].rank)
    if shared:
        notices.append(notice("shared-rank", _ranks(sorted(shared))))


def _ranks(ranks: list[int]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {some_of(ranks)}"
