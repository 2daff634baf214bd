"""Reads any input into a profile, telling the formats apart by their content."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu, event_table
from perf_helper.model.filenames import SNAPSHOT
from perf_helper.model.notices import Notice, some_of
from perf_helper.model.profile import OWN_TOOL, CallTree, Profile
from perf_helper.readers import (
    batches,
    build,
    executors,
    nesting,
    other_tools,
    passes,
    released,
    sources,
)
from perf_helper.readers.auto import step as auto
from perf_helper.readers.batches import Batch, Part
from perf_helper.readers.cpu_choice import choose_cpu
from perf_helper.readers.log.reader import LogReader, is_log
from perf_helper.readers.passes import Execution
from perf_helper.readers.raw_input import RawInput
from perf_helper.samples import step as samples

# What is done to the rows once they are read. Each step returns a new profile.
STEPS: Sequence[Callable[[Profile], Profile]] = (
    auto.separate_concurrent_regions,
    released.lift_outlasting,
    nesting.lift,
    auto.add_times,
)


def read_profile(
    paths: Sequence[Path],
    cpu_name: str | None = None,
    progress: bool = False,
    reduce: batches.Reducer | None = None,
    jobs: executors.Jobs = None,
    programs: Sequence[Path] = (),
) -> Profile:
    """`paths` are files and folders, and `cpu_name` is the user's choice, if any.

    `programs` are copies of the measured program or its libraries, in which to look up names.

    With `reduce`, a large input is read in batches by `jobs` processes, and the profile has
    `reduced` in place of rows. Each frame that `reduce` gives must have the columns pass and rank.
    """
    executors.check_jobs(jobs)
    notices: list[Notice] = []
    files = sources.find_files(paths, notices)
    is_repeatable = all(file != sources.STDIN and not file.is_fifo() for file in paths)
    weights = {file: batches.weight(file) for file in files if is_repeatable}
    profile = None
    if reduce and len(weights) > 1 and sum(weights.values()) > batches.BATCH_BYTES:
        read = partial(_reduce_batch, cpu_name=cpu_name, reduce=reduce)
        raw = RawInput(notices)
        profile = _read_batches(weights, read, jobs, progress, raw, cpu_name, paths)
    if profile is None:
        raw = RawInput(notices)
        with sources.progress_bar(sum(weights.values()), progress) as advance:
            _read_files(files, raw, advance)
        if not raw.has_lines:
            raise PerfHelperError(_explain_emptiness(paths, raw))
        lines = build.prepare_lines(raw)
        cpu, executions = _choose_job(raw, cpu_name, paths)
        profile = _with_job_notices(_make_profile(executions, cpu, raw, lines), executions, raw)
    # A pass of a run folder, or one log of it, may be reported alone.
    folders = [each for path in map(Path.absolute, paths) for each in [path, *path.parents][:4]]
    return samples.finish(auto.finish(profile, folders, programs), raw.samples, folders, programs)


def _read_batches(
    weights: dict[Path, int],
    read: Callable[[Batch], Part],
    jobs: executors.Jobs,
    progress: bool,
    raw: RawInput,
    cpu_name: str | None,
    paths: Sequence[Path],
) -> Profile | None:
    """Reads and reduces batch by batch. Returns None if the input must be read in one piece."""
    files = list(weights)
    numbers = batches.split(([file] for file in files), weights)
    tasks = [Batch([files[number] for number in indexes]) for indexes in numbers]
    collector = batches.Collector()
    with ExitStack() as stack:
        parts = stack.enter_context(executors.mapped(read, tasks, jobs))
        advance = stack.enter_context(sources.progress_bar(sum(weights.values()), progress))
        for task, part in zip(tasks, parts):
            if part.raw.tool != OWN_TOOL:
                return None
            raw.extend(part.raw)
            collector.add(part)
            advance(sum(weights[file] for file in task.files))
    if not any(block.sections for block in raw.blocks):
        raise PerfHelperError(_explain_emptiness(paths, raw))
    if build.have_ids_collided(raw.blocks):
        return None

    cpu, executions = _choose_job(raw, cpu_name, paths)
    units = collector.units_to_reread(executions, cpu)
    tasks = batches.batches_for(units, executions, cpu, weights)
    with executors.mapped(read, tasks, jobs) as parts:
        for part in parts:
            collector.add(part)
    profile = collector.finish(build.describe(executions, cpu, raw), executions)
    read_again = partial(_read_ranks, executions, weights)
    return replace(_with_job_notices(profile, executions, raw), read_again=read_again)


def _read_batch(batch: Batch, cpu_name: str | None) -> Part:
    raw = RawInput([])
    _read_files(batch.files, raw, None)
    if not raw.has_lines or raw.tool != OWN_TOOL:
        return Part(raw, [])
    lines = build.prepare_lines(raw)
    cpu = batch.cpu or choose_cpu(raw.blocks, cpu_name, [])
    if batch.passes is None:
        executions = passes.group_into_passes(raw.blocks, event_table(cpu))
    else:
        executions = passes.with_blocks_of(batch.passes.values(), raw.blocks)
    is_empty = not any(block.sections for each in executions for block in each.blocks)
    return Part(raw, executions, None if is_empty else _make_profile(executions, cpu, raw, lines))


def _reduce_batch(batch: Batch, cpu_name: str | None, reduce: batches.Reducer) -> Part:
    part = _read_batch(batch, cpu_name)
    part.raw.lines, part.raw.threads = [], []
    for block in part.raw.blocks:
        block.samples = []
    if part.profile:
        nothing = pd.DataFrame()
        reduced = reduce(part.profile)
        part.profile = replace(part.profile, reduced=reduced, rows=nothing, processes=nothing)
    return part


def _read_ranks(
    executions: list[Execution], weights: dict[Path, int], job: Profile
) -> Iterator[Profile]:
    """See `Profile.batches`."""
    for batch in batches.batches_for(batches.units_of(executions), executions, job.cpu, weights):
        part = _read_batch(batch, None).profile
        if part and batch.passes:
            numbers = np.array(list(batch.passes), np.int32)
            tree = CallTree([*job.tree.paths, *part.tree.paths])
            rows = part.rows[part.rows["section"].isin(job.kinds)].reset_index(drop=True)
            rows["path"] = tree.numbers(part.tree.paths)[rows["path"]]
            rows["pass"] = numbers[rows["pass"]]
            yield replace(job, tree=tree, rows=rows, reduced=None, read_again=None)


def _make_profile(
    executions: list[Execution], cpu: Cpu, raw: RawInput, lines: pd.DataFrame
) -> Profile:
    profile = build.build_profile(executions, cpu, raw, lines)
    for step in STEPS:
        profile = step(profile)
    raw.samples = samples.add_up(profile, (block for each in executions for block in each.blocks))
    return profile


def _read_files(files: Sequence[Path], raw: RawInput, advance: sources.Advance | None) -> None:
    logs = LogReader(raw)
    foreign: dict[str, dict[Path, str]] = defaultdict(dict)  # texts, by tool and file
    for path in files:
        tool, pieces, size = "", [], 0
        chunks = sources.read_chunks(path, raw.notices, advance)
        for chunk in chunks:
            if is_log(chunk):
                logs.add(path, chunk, chunks)
                break
            text = chunk.decode("utf-8-sig", "replace").replace("\xa0", " ")
            if tool := tool or other_tools.recognise(text):
                pieces.append(text)
                size += len(chunk)
                if size > other_tools.MAX_BYTES:
                    limit = f"{other_tools.MAX_BYTES >> 20} MiB"
                    raise PerfHelperError(f"{path} is over {limit}, the limit for {tool}.")
        else:
            if tool:
                foreign[tool][path] = "".join(pieces)
    logs.finish()
    raw.tool = other_tools.read(foreign, raw, raw.has_lines)


def _choose_job(
    raw: RawInput, cpu_name: str | None, paths: Sequence[Path]
) -> tuple[Cpu, list[Execution]]:
    """The CPU, and the passes that the profile is to have."""
    notices = raw.notices
    notices += raw.fault_notices()
    cpu = choose_cpu(raw.blocks, cpu_name, notices)
    executions = passes.group_into_passes(raw.blocks, event_table(cpu))
    if not executions:
        raise PerfHelperError(" ".join(["no pass is complete enough.", *map(str, notices)]))
    executions = passes.keep_one_job(executions, paths, notices)
    return cpu, passes.without_failed_attempts(executions, notices)


def _with_job_notices(profile: Profile, executions: list[Execution], raw: RawInput) -> Profile:
    notices = list(raw.notices)
    passes.note_lost_logs(executions, profile.passes, notices)
    passes.note_shared_ranks(executions, notices)
    absent = passes.find_absent(executions, notices)
    return replace(profile, absent=absent, notices=list(dict.fromkeys(notices + profile.notices)))


def _explain_emptiness(paths: Sequence[Path], raw: RawInput) -> str:
    snapshots = [each for path in paths for each in path.parent.glob(f"perf_helper.*{SNAPSHOT}")]
    if snapshots:
        advice = f"If the job was killed, report its snapshots: {some_of(sorted(set(snapshots)))}."
    elif not raw.blocks:
        advice = (
            "Expected ASCII or UTF-8 lines like `Measured counts for CPU_CYCLES 5 section 1 "
            "thread 0`, or the results of fapp (CSV), perf stat or likwid-perfctr. Does the "
            "program call perf_finalize, and is PERF_OUTPUT set elsewhere?"
        )
    elif all(block.lost_rows for block in raw.blocks):
        advice = "The log is cut off before its first section."
    else:
        advice = "The program called perf_finalize, but measured no section."
    names = some_of("standard input" if path == sources.STDIN else path for path in paths)
    return " ".join(
        [f"no counts in {names}.", advice, *map(str, raw.notices + raw.fault_notices())]
    )
