"""Checks that the passes are of one job, and finds the ranks that they lack."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.fields import NONE
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import Pass
from perf_helper.readers.passes import Execution, processes_of, span_of
from perf_helper.readers.raw_input import Block, Section, grouped, whole_number
from perf_helper.readers.sources import log_of_snapshot, run_folder_of

_SILENT_RANKS_LISTED = 100


class _Job:
    """Passes that are known to be of one command."""

    def __init__(self, executions: list[Execution], arguments: set[Path]) -> None:
        blocks = [block for each in executions for block in each.blocks]
        self.executions = executions
        # Those of the command line that led to it.
        self.arguments = {_argument_of(path, arguments) for path in {b.path for b in blocks}}
        self.sections = {each.id: each.name for each in sorted(_marked_sections(blocks))}
        self.ranks = max(_size_of_job(blocks), 1)
        self.team_size = max(whole_number(block.keys.get("team_size", "")) for block in blocks)
        self.threads = max(block.threads for block in blocks)
        self.commands = {block.keys["command"] for block in blocks if "command" in block.keys}
        self.is_complete = any(
            not (each.ended_early or any(block.lost_rows for block in each.blocks))
            and len({block.rank for block in each.blocks}) >= _size_of_job(each.blocks)
            for each in executions
        )

    def difference_from(self, other: _Job) -> str:
        """What this job has and the other should have too, in words."""
        if self.commands != other.commands:
            return f"commands ({some_of(sorted(self.commands | other.commands))})"
        for section, name in self.sections.items():
            if name and other.sections.get(section) not in (name, "", None):
                return f"names for section {section} ({name} and {other.sections[section]})"
        if not other.is_complete:
            return ""
        extra = [name or key for key, name in self.sections.items() if key not in other.sections]
        if extra:
            return f"sections (only one has {some_of(extra)})"
        # How many threads a program starts by itself may vary, so its team's size says more.
        teams = (self.team_size, other.team_size)
        threads = teams if min(teams) > 0 else (self.threads, other.threads)
        for what, (own, others) in (("ranks", (self.ranks, other.ranks)), ("threads", threads)):
            if own > others:
                return f"numbers of {what} ({others} and {own})"
        return ""


def keep_one_job(
    executions: list[Execution], arguments: Sequence[Path], notices: list[Notice]
) -> list[Execution]:
    """Refuses arguments that hold different jobs. Of several in one argument, keeps the last."""
    given = set(arguments)

    def origin(execution: Execution) -> Hashable:
        first = execution.blocks[0]
        known = run_folder_of(first.path) or first.keys.get("run")
        return known or frozenset(_argument_of(block.path, given) for block in execution.blocks)

    origins = grouped(executions, origin)
    if len(origins) == 1:
        return executions
    found = [_Job(members, given) for members in origins]
    found.sort(key=lambda job: (job.is_complete, span_of(job.executions[-1].blocks)[0]))
    last, left_out = found[-1], []
    for job in found[:-1]:
        difference = job.difference_from(last) or last.difference_from(job)
        if difference and not job.arguments & last.arguments:
            raise PerfHelperError(
                f"{some_of(sorted(job.arguments))} and {some_of(sorted(last.arguments))} have "
                f"different {difference}, so they cannot be averaged. Report them one at a "
                "time, or compare them with `perf-helper diff`."
            )
        if difference:
            left_out += job.executions
            notices.append(notice("different-runs", job.executions[0].files, difference))
    return [each for each in executions if each not in left_out]


def _argument_of(path: Path, arguments: set[Path]) -> Path:
    """The shortest that leads to the file: its folder, itself, or the log of a snapshot."""
    candidates = (*reversed(path.parents), path, log_of_snapshot(path))
    return next((each for each in candidates if each in arguments), path)


def _size_of_job(blocks: list[Block]) -> int:
    return max(max(block.rank + 1, whole_number(block.keys.get("ranks", ""))) for block in blocks)


def _sections(blocks: list[Block]) -> frozenset[Section]:
    return frozenset().union(*{block.sections for block in blocks})


def _marked_sections(blocks: list[Block]) -> set[Section]:
    """Without those that appear wherever a rank happens to open a region or to communicate."""
    return {each for each in _sections(blocks) if each.kind in ("section", "program")}


def find_absent(executions: list[Execution], notices: list[Notice]) -> pd.DataFrame:
    """The profile's `absent`."""
    blocks = [block for each in executions for block in each.blocks]
    by_rank = grouped(blocks, lambda block: max(block.rank, 0))
    expected = {max(own[0].rank, 0): {s.id for s in _marked_sections(own)} for own in by_rank}
    measured = [{section.id for section in _sections(each.blocks)} for each in executions]
    uneven: list[tuple[int, int, int]] = []
    lost: list[tuple[int, int, int]] = []
    for number, execution in enumerate(executions):
        present = defaultdict(list)
        for block in execution.blocks:
            present[max(block.rank, 0)].append(block)
        for rank, sections in expected.items():
            if sections and not execution.ended_early:
                lacking = (sections & measured[number]) - {s.id for s in _sections(present[rank])}
                # A rank without any log in this pass has a notice of its own.
                target = uneven if present[rank] else lost
                target += [(number, section, rank) for section in lacking]
    if uneven:
        _, ids, ranks = (sorted(set(column)) for column in zip(*uneven))
        notices.append(notice("missing-section", _ranks(ranks), sections=tuple(ids)))

    heard = {block.rank for block in blocks}
    size = 0 if NONE in heard else _size_of_job(blocks)
    silent = list(islice((rank for rank in range(size) if rank not in heard), _SILENT_RANKS_LISTED))
    if silent:
        notices.append(notice("missing-ranks", len(heard), size, _ranks(silent[:3])))
    lost += [(n, key, rank) for n, own in enumerate(measured) for key in own for rank in silent]
    return pd.DataFrame(sorted(uneven + lost), columns=["pass", "section", "rank"]).astype("int32")


def note_lost_logs(executions: list[Execution], passes: list[Pass], notices: list[Notice]) -> None:
    """Names the ranks that have a complete log in some passes only. Cut logs are named already."""
    heard = set().union(*(each.ranks for each in passes)) - {NONE}
    for execution, each in zip(executions, passes):
        if each.ended_early or NONE in each.ranks:
            continue
        if missing := sorted(heard.difference(each.ranks)):
            place = os.path.commonpath([os.path.abspath(b.path) for b in execution.blocks])
            notices.append(notice("lost-log", _ranks(missing), each.label, os.path.relpath(place)))
        if snapshots := [block for block in execution.blocks if "snapshot" in block.keys]:
            ranks = _ranks(sorted({block.rank for block in snapshots}))
            files = some_of(block.path for block in snapshots)
            notices.append(notice("lost-log snapshot", ranks, each.label, files))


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
