"""Reads any input into a profile, telling the formats apart by their content."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu
from perf_helper.model.events import event_table
from perf_helper.model.filenames import SNAPSHOT
from perf_helper.model.notices import notice, some_of
from perf_helper.model.profile import Profile
from perf_helper.readers import build, jobs, nesting, other_tools, passes, sources
from perf_helper.readers.auto import step as auto
from perf_helper.readers.identity import choose_cpu
from perf_helper.readers.log.reader import LogReader, is_log
from perf_helper.readers.passes import Execution
from perf_helper.readers.raw_input import RawInput
from perf_helper.readers.released import format1

# What is done to the rows once they are read. Each step gives a new profile.
STEPS = (
    auto.separate_concurrent_regions,
    format1.lift_outlasting,
    nesting.lift_crossing,
    auto.add_times,
)


def read_profile(
    paths: Sequence[Path], cpu_name: str | None = None, progress: bool = False
) -> Profile:
    """`paths` are files and folders. `cpu_name` is the user's choice, if any."""
    raw = RawInput()
    files = sources.find_files(paths, raw.notices)
    with sources.progress_bar(files, progress) as advance:
        _read_files(files, raw, advance)
    if not raw.has_lines:
        raise PerfHelperError(_explain_emptiness(paths, raw))
    lines = build.prepare_lines(raw)
    cpu = _choose_cpu(raw, cpu_name)
    executions = _choose_passes(raw, cpu, paths)
    profile = build.build_profile(executions, cpu, raw, lines)
    notices = [*raw.notices, *profile.notices]
    jobs.note_shared_ranks(executions, notices)
    absent = jobs.find_absent(executions, notices)
    profile = replace(profile, absent=absent, notices=list(dict.fromkeys(notices)))
    for step in STEPS:
        profile = step(profile)
    return auto.name_sections(profile, paths)


def _read_files(files: Sequence[Path], raw: RawInput, advance: sources.Advance) -> None:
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
    raw.notices += [notice(key, some_of(faulty)) for key, faulty in sorted(logs.finish().items())]
    raw.tool = other_tools.read(foreign, raw, raw.has_lines)


def _choose_cpu(raw: RawInput, cpu_name: str | None) -> Cpu:
    events = set().union(*{block.counted for block in raw.blocks})
    return choose_cpu((block.keys for block in raw.blocks), cpu_name, events, raw.notices)


def _choose_passes(raw: RawInput, cpu: Cpu, paths: Sequence[Path]) -> list[Execution]:
    executions = passes.group_into_passes(raw.blocks, event_table(cpu))
    if not executions:
        raise PerfHelperError(" ".join(["no pass is complete enough.", *map(str, raw.notices)]))
    executions = jobs.keep_one_job(executions, paths, raw.notices)
    return passes.without_failed_attempts(executions, raw.notices)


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
    return " ".join([f"no counts in {names}.", advice, *map(str, raw.notices)])
