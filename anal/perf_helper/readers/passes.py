"""Groups blocks into passes: executions of the whole job with one set of events."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import EventTable
from perf_helper.model.fields import NONE
from perf_helper.model.notices import Notice, name_ranks, notice, some_of
from perf_helper.model.profile import Pass
from perf_helper.readers import released
from perf_helper.readers.raw_input import Block, Section, grouped, whole_number
from perf_helper.readers.sources import STDIN, log_of_snapshot, run_folder_of, unfinished_pass_of

EventsOf = dict[Block, frozenset[str]]

_MISSING_RANKS_LISTED = 100
_EARLY_ENDS = {
    "signal": "was ended by a signal",
    "snapshot": "left only a snapshot",
    "unfinished": "did not finish",
    "child snapshot": "has a process that left only a snapshot",
}


@dataclass(eq=False)
class Execution:
    """The blocks of one pass."""

    blocks: list[Block]
    events: frozenset[str]
    ended_early: str
    kinds: frozenset[str]  # of its sections

    @property
    def files(self) -> str:
        sources = dict.fromkeys(
            unfinished_pass_of(block.path) or block.path for block in self.blocks
        )
        return some_of("standard input" if source == STDIN else source for source in sources)


def processes_of(blocks: Iterable[Block]) -> list[list[Block]]:
    """The phases of each process, in order."""
    processes = grouped(blocks, lambda block: block.keys.get("process", block))
    return [sorted(phases, key=lambda block: block.value("phase", 0)) for phases in processes]


def _without_copies(blocks: list[Block]) -> list[Block]:
    """Each block once, in its latest and most complete state."""

    def identity(block: Block) -> Hashable:
        content = block.checksum, block.sections
        if "process" in block.keys:
            return block.keys["process"], block.keys.get("phase"), block.keys.get("rank")
        if block.sections and "pid" in block.keys:
            return content, tuple(block.keys.items())
        return content, str(block.path.resolve()).removesuffix(".gz"), block.position, block.rank

    def completeness(block: Block) -> tuple[bool, bool, float]:
        return not block.lost_rows, "snapshot" not in block.keys, block.value("wall_seconds", 0)

    named = [block for block in blocks if block.keys or block.bare]
    kept = {max(copies, key=completeness) for copies in grouped(named, identity)}
    return [block for block in blocks if block in kept or not (block.keys or block.bare)]


def _without_bystanders(blocks: list[Block]) -> list[Block]:
    """--auto measures even a process with no section, such as a script that starts the job.

    Such a one is kept if no process has a section, unless it ran all around the busiest.
    """
    bare = {
        block
        for block in blocks
        if {"auto", "sampling"} <= block.keys.keys()
        and all(each.kind in ("serial", "other") for each in block.sections)
    }
    if any(block.sections for block in blocks if block not in bare):
        return [block for block in blocks if block not in bare]
    drivers = set()
    for own in grouped(bare, lambda block: block.keys.get("pass")):
        job = max(own, key=lambda block: block.value("cpu_seconds", 0))
        for block in own:
            lead = job.value("began") - block.value("began")
            is_around = 0 < lead < block.value("wall_seconds") - job.value("wall_seconds")
            if is_around and block.rank in (NONE, job.rank):
                drivers.add(block)
    return [block for block in blocks if block not in drivers]


def group_into_passes(all_blocks: list[Block], table: EventTable) -> list[Execution]:
    """Sorted by events, and then by time. Passes without any section are left out."""

    @cache
    def canonical(spellings: frozenset[str]) -> frozenset[str]:
        return frozenset(map(table.canonical, spellings))

    events_of = {
        block: canonical(block.counted.union(keys["event"] for keys in block.events))
        for block in _without_copies(_without_bystanders(all_blocks))
    }
    passes: list[list[Block]] = []
    for blocks in grouped(events_of, lambda block: unfinished_pass_of(block.path)):
        numbered, unnumbered, older = [], [], {}
        for block in blocks:
            if "pass" in block.keys:
                numbered.append(block)
            elif "process" in block.keys:
                unnumbered.append(block)
            elif block.keys or block.bare:
                older[block] = events_of[block]
        passes += grouped(numbered, lambda block: (block.keys.get("run"), block.keys["pass"]))
        passes += _passes_by_time(unnumbered, events_of)
        passes += released.passes_of_blocks(older)
    for block in events_of:
        if not (block.keys or block.bare):
            _add_block_without_begin(block, passes, events_of)
    executions = []
    for blocks in passes:
        if kinds := frozenset(section.kind for section in _sections(blocks)):
            _number_spawned_ranks(blocks)
            events = _events(blocks, events_of)
            executions.append(Execution(blocks, events, _early_end(blocks), kinds))
    return sorted(executions, key=lambda each: (sorted(each.events), span_of(each.blocks)[0]))


def _number_spawned_ranks(blocks: list[Block]) -> None:
    """Every MPI_Comm_spawn starts from rank 0 again. Renumbers its ranks after earlier ones."""
    worlds = grouped(blocks, lambda block: block.keys.get("spawned"))
    if len(worlds) > 1:
        first = 0
        for world in sorted(worlds, key=lambda each: ("spawned" in each[0].keys, span_of(each))):
            logged = [max(whole_number(block.keys.get("rank", "")), 0) for block in world]
            for block, rank in zip(world, logged):
                block.rank = first + rank
            first += max(max(logged) + 1, whole_number(world[0].keys.get("ranks", "")))


def with_blocks_of(executions: Iterable[Execution], blocks: list[Block]) -> list[Execution]:
    """The same passes, made of blocks from a second reading of their files."""
    by_location = {block.location: block for block in blocks}

    def read_again(block: Block) -> Block:
        if block.location not in by_location:
            raise PerfHelperError(f"{block.path} has changed while it was read.")
        by_location[block.location].rank = block.rank
        return by_location[block.location]

    return [replace(each, blocks=list(map(read_again, each.blocks))) for each in executions]


def span_of(blocks: list[Block]) -> tuple[float, float]:
    """The earliest start and the latest end of the blocks. Missing times count as 0."""
    starts = [block.value("began", 0) for block in blocks]
    ends = [start + block.value("wall_seconds", 0) for start, block in zip(starts, blocks)]
    return min(starts), max(ends)


def _events(blocks: list[Block], events_of: EventsOf) -> frozenset[str]:
    return frozenset().union(*{events_of[block] for block in blocks})


def _passes_by_time(blocks: list[Block], events_of: EventsOf) -> list[list[Block]]:
    """For a job that was started by hand, whose ranks share no `run` or `pass`."""

    def setting(phases: list[Block]) -> Hashable:
        return events_of[phases[0]], phases[0].keys.get("ranks"), phases[0].rank < 0

    passes = []
    for alike in grouped(processes_of(blocks), setting):
        members = [block for phases in alike for block in phases]
        by_rank = map(_executions_of_rank, grouped(members, lambda block: block.rank))
        joined, *others = sorted(by_rank, key=len, reverse=True)
        starts = [span_of(each)[0] for each in joined]
        for of_rank in others:
            # The hosts' clocks may differ, so time decides only where the order cannot.
            free = 0
            for index, execution in enumerate(of_rank):
                start = span_of(execution)[0]
                choices = range(free, len(joined) - len(of_rank) + index + 1)
                chosen = min((abs(starts[choice] - start), choice) for choice in choices)[1]
                joined[chosen] += execution
                free = chosen + 1
        passes += joined
    return passes


def _executions_of_rank(blocks: list[Block]) -> list[list[Block]]:
    """The processes of one `run` belong together, and so do runs that overlap in time."""
    executions: list[list[Block]] = []
    latest = -math.inf
    runs = grouped(blocks, lambda block: block.keys.get("run", block.keys["process"]))
    for run in sorted(runs, key=span_of):
        start, end = span_of(run)
        if start >= latest:
            executions.append([])
        executions[-1] += run
        latest = max(latest, end)
    return executions


def _add_block_without_begin(block: Block, passes: list[list[Block]], events_of: EventsOf) -> None:
    """Adds the block to the pass in its file that lacks its rank, if there is exactly one."""
    fitting = [each for each in passes if events_of[block] <= _events(each, events_of)]
    waiting = [
        each
        for each in fitting
        if any(other.path == block.path for other in each)
        and all(other.rank != block.rank for other in each)
    ]
    if len(waiting) == 1:
        waiting[0].append(block)
    elif not passes:
        passes.append([block])


def _early_end(blocks: list[Block]) -> str:
    """Why the pass ended early, if it did.

    If most ranks finished, those that left only a snapshot have merely lost their logs. Their
    blocks are marked as incomplete instead.
    """
    by_rank = grouped(blocks, lambda block: block.rank)
    of_ranks = [_early_ends_of_rank(of_rank) for of_rank in by_rank]
    causes = set().union(*of_ranks, ["unfinished"] if unfinished_pass_of(blocks[0].path) else [])
    if causes.isdisjoint({"signal", "unfinished"}) and 2 * sum(map(bool, of_ranks)) < len(by_rank):
        for block in blocks:
            block.lost_rows |= "snapshot" in block.keys
        return ""
    return next((cause for cause in _EARLY_ENDS if cause in causes), "")


def _early_ends_of_rank(blocks: list[Block]) -> set[str]:
    lasts = [phases[-1] for phases in processes_of(blocks)]
    roots = [block for block in lasts if "forked_from" not in block.keys]
    if len(roots) != 1 and blocks[0].rank == NONE:
        # A pool ends its idle workers by a signal, which does not cut the job short.
        roots = [each for each in lasts if each.has_open_call or "signal" not in each.keys]
    causes = {"child snapshot"} if any("snapshot" in block.keys for block in lasts) else set()
    if all("signal" in block.keys or "snapshot" in block.keys for block in roots):
        causes.update(key for block in roots for key in ("signal", "snapshot") if key in block.keys)
    return causes


def without_failed_attempts(executions: list[Execution], notices: list[Notice]) -> list[Execution]:
    """Keeps a pass that ended early only if no complete or longer one has its events."""

    def length(execution: Execution) -> float:
        start, end = span_of(execution.blocks)
        return end - start

    kept = [each for each in executions if not each.ended_early]
    early = [each for each in executions if each.ended_early]
    for each in sorted(early, key=length, reverse=True):
        details = each.files, _EARLY_ENDS[each.ended_early]
        if any(each.events <= other.events for other in kept):
            notices.append(notice("partial", *details))
        else:
            kept.append(each)
            notices.append(notice("ended-early", *details))
    return [each for each in executions if each in kept]


# Whether the passes are of one job, and which ranks they lack.


class _Job:
    """Passes that are known to be of one command."""

    def __init__(self, executions: list[Execution], arguments: set[Path]) -> None:
        blocks = [block for each in executions for block in each.blocks]
        self.executions = executions
        # The command-line arguments under which its logs were found.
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
        """Words for how this job differs from the other, or "" if it could be the same job."""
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
        # A program's own threads may vary from run to run, so prefer the OpenMP team size.
        teams = (self.team_size, other.team_size)
        threads = teams if min(teams) > 0 else (self.threads, other.threads)
        for what, (mine, theirs) in (("ranks", (self.ranks, other.ranks)), ("threads", threads)):
            if mine > theirs:
                return f"numbers of {what} ({theirs} and {mine})"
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
    """The argument through which the file was found: a folder, itself, or a snapshot's log."""
    candidates = (*reversed(path.parents), path, log_of_snapshot(path))
    return next((each for each in candidates if each in arguments), path)


def _size_of_job(blocks: list[Block]) -> int:
    return max(max(block.rank + 1, whole_number(block.keys.get("ranks", ""))) for block in blocks)


def _sections(blocks: list[Block]) -> frozenset[Section]:
    return frozenset().union(*{block.sections for block in blocks})


def _marked_sections(blocks: list[Block]) -> set[Section]:
    """The sections without --auto's regions and MPI calls, which may differ between passes."""
    return {each for each in _sections(blocks) if each.kind in ("section", "program")}


def find_absent(executions: list[Execution], notices: list[Notice]) -> pd.DataFrame:
    """Finds the ranks that lack a section in some pass. See Profile.absent."""
    blocks = [block for each in executions for block in each.blocks]
    by_rank = grouped(blocks, lambda block: max(block.rank, 0))
    expected = {max(group[0].rank, 0): {s.id for s in _marked_sections(group)} for group in by_rank}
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
        notices.append(notice("missing-section", name_ranks(ranks), sections=tuple(ids)))

    logged = {block.rank for block in blocks}
    size = 0 if NONE in logged else _size_of_job(blocks)
    without_log = (rank for rank in range(size) if rank not in logged)
    missing_ranks = list(islice(without_log, _MISSING_RANKS_LISTED))
    if missing_ranks:
        notices.append(notice("missing-ranks", len(logged), size, name_ranks(missing_ranks[:3])))
    for number, measured_ids in enumerate(measured):
        lost += [(number, section, rank) for section in measured_ids for rank in missing_ranks]
    return pd.DataFrame(sorted(uneven + lost), columns=["pass", "section", "rank"]).astype("int32")


def note_lost_logs(executions: list[Execution], passes: list[Pass], notices: list[Notice]) -> None:
    """Adds notices for ranks whose log is missing, or only a snapshot, in some passes."""
    logged_ranks = set().union(*(each.ranks for each in passes)) - {NONE}
    for execution, each in zip(executions, passes):
        if each.ended_early or NONE in each.ranks:
            continue
        if missing := sorted(logged_ranks.difference(each.ranks)):
            files = [os.path.abspath(block.path) for block in execution.blocks]
            folder = os.path.relpath(os.path.commonpath(files))
            notices.append(notice("lost-log", name_ranks(missing), each.label, folder))
        if snapshots := [block for block in execution.blocks if "snapshot" in block.keys]:
            ranks = name_ranks(sorted({block.rank for block in snapshots}))
            names = some_of(block.path for block in snapshots)
            notices.append(notice("lost-log snapshot", ranks, each.label, names))


def note_shared_ranks(executions: list[Execution], notices: list[Notice]) -> None:
    shared = set()
    for execution in executions:
        unrelated = (b for b in execution.blocks if b.rank != NONE and "forked_from" not in b.keys)
        for blocks in grouped(unrelated, lambda block: block.rank):
            if len(blocks) > 1 and len(processes_of(blocks)) > 1:
                shared.add(blocks[0].rank)
    if shared:
        notices.append(notice("shared-rank", name_ranks(sorted(shared))))
