"""Reads any input into the record, telling the formats apart by content."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import SNAPSHOT
from perf_helper.model.notices import some_of
from perf_helper.model.record import OWN_TOOL, Record
from perf_helper.readers import other_tools, regions, sources
from perf_helper.readers.assemble import assemble
from perf_helper.readers.log.reader import LogReader, is_log
from perf_helper.readers.log.scan import THREADS
from perf_helper.readers.parts import Parts, size_of


def read_record(
    paths: Sequence[Path], cpu_name: str | None = None, progress: bool = False
) -> Record:
    parts = Parts()
    others: dict[str, dict[Path, str]] = defaultdict(dict)
    files = sources.find_files(paths, parts.notices)
    with sources.progress_bar(files, progress) as advance, ThreadPoolExecutor(THREADS) as pool:
        logs = LogReader(parts, pool)
        for path in files:
            tool, text = _read_file(path, sources.read_chunks(path, advance, parts.notices), logs)
            if tool:
                others[tool][path] = text
    parts.notices += logs.notices()

    tool = other_tools.read(others, parts, _has_rows(parts))
    if not _has_rows(parts):
        raise PerfHelperError(_explain_emptiness(paths, parts))
    record = assemble(parts, tool, paths, cpu_name)
    if tool == OWN_TOOL:
        return regions.apply(record, paths)
    return record


def _read_file(path: Path, chunks: Iterator[bytes], logs: LogReader) -> tuple[str, str]:
    """Gives a log to `logs`. For another tool's file, gives its name and its text."""
    tool, pieces, size = "", [], 0
    for chunk in chunks:
        if is_log(chunk):
            logs.read(path, chain([chunk], chunks))
            return "", ""
        text = chunk.decode("utf-8-sig", "replace").replace("\xa0", " ")
        tool = tool or other_tools.recognise(text)
        if tool:
            pieces.append(text)
            size += len(chunk)
            if size > other_tools.MAX_BYTES:
                raise PerfHelperError(
                    f"{path} is over {other_tools.MAX_BYTES >> 20} MiB, the limit for {tool}."
                )
    return tool, "".join(pieces)


def _has_rows(parts: Parts) -> bool:
    return any(size_of(tables.lines) for tables in parts.tables)


def _named(paths: Iterable[Path]) -> str:
    return some_of("standard input" if path == sources.STDIN else path for path in paths)


def _explain_emptiness(paths: Sequence[Path], parts: Parts) -> str:
    snapshots = [each for path in paths for each in path.parent.glob(f"perf_helper.*{SNAPSHOT}")]
    if snapshots:
        advice = f"If the job was killed, report its snapshots: {some_of(sorted(set(snapshots)))}."
    elif not parts.blocks:
        advice = (
            "Expected ASCII or UTF-8 lines like `Measured counts for CPU_CYCLES 5 section 1 "
            "thread 0`, or the results of fapp (CSV), perf stat or likwid-perfctr. Does the "
            "program call perf_finalize, and is PERF_OUTPUT set elsewhere?"
        )
    elif all(block.lost_rows for block in parts.blocks):
        advice = "The log is cut off before its first section."
    else:
        advice = "The program called perf_finalize, but measured no section."
    return " ".join([f"no counts in {_named(paths)}.", advice, *map(str, parts.notices)])
