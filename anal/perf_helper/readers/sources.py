"""Files, folders, stdin and gzip, as chunks of whole lines."""

from __future__ import annotations

import gzip
import io
import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import OUTPUT, RECORD, SNAPSHOT, SNAPSHOT_DRAFT, UNFINISHED
from perf_helper.model.notices import Notice, notice

STDIN = Path("-")
CHUNK_BYTES = 4 << 20  # the quickest in the benchmark
PROGRESS_FROM_BYTES = 64 << 20
_RECORD_BYTES = 1 << 14  # more than most records have
_GZIP_MAGIC = b"\x1f\x8b"

Advance = Callable[[int], None]


def find_files(paths: Sequence[Path], notices: list[Notice]) -> list[Path]:
    """Each file once, in an order that does not depend on the arguments' order."""
    files: dict[str, Path] = {}  # by their names without symbolic links
    snapshots = defaultdict(list)
    for folder in {path.parent for path in paths}:
        for snapshot in folder.glob(f"*{SNAPSHOT}"):
            snapshots[log_of_snapshot(snapshot)].append(snapshot)
    for path in paths:
        if path != STDIN and path.is_dir():
            for real_name, file in _walk(path, notices):
                files.setdefault(real_name, file)
        else:
            for file in _with_snapshots(path, snapshots[path]):
                files.setdefault(os.path.realpath(file), file)
    return [files[name] for name in sorted(files)]


def run_folder_of(file: Path) -> Path | None:
    """A log is in its pass's folder, or in a folder for its host inside that."""
    above = file.parent.parent
    return next((each for each in (above, above.parent) if (each / RECORD).exists()), None)


def unfinished_pass_of(file: Path) -> Path | None:
    """The folder of the unfinished pass that holds the file, if one does."""
    if UNFINISHED not in str(file):
        return None
    folders = (file.parent, file.parent.parent)
    return next((each for each in folders if each.name.endswith(UNFINISHED)), None)


def log_of_snapshot(path: Path) -> Path:
    return path.parent / path.name.rsplit(".", 2)[0]


def _with_snapshots(path: Path, snapshots: list[Path]) -> list[Path]:
    """A job that was killed leaves snapshots beside its log, and perhaps no log."""
    files = snapshots if snapshots and not path.exists() else [path, *snapshots]
    return [file for file in files if not file.name.endswith(SNAPSHOT_DRAFT)]


def _walk(folder: Path, notices: list[Notice]) -> Iterator[tuple[str, Path]]:
    """Each file's name without symbolic links, and its path."""
    real_folder = os.path.realpath(folder)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name, path = entry.name, folder / entry.name
        if name.startswith(".") or name.endswith(SNAPSHOT_DRAFT):
            continue
        real_name = os.path.realpath(path) if entry.is_symlink() else f"{real_folder}/{name}"
        if entry.is_file():
            if name != OUTPUT or not _is_output_without_log(path):
                yield real_name, path
        elif entry.is_dir() and not Path(real_folder).is_relative_to(real_name):
            files = list(_walk(path, notices))
            if name.endswith(UNFINISHED) and not files:
                notices.append(notice("partial empty", path))
            yield from files


def _is_output_without_log(path: Path) -> bool:
    """Whether this is a program's output in a run folder, with no log in it.

    A process that cannot write its log prints it, and `run` then leaves the pass unfinished.
    """
    if not (path.parent.parent / RECORD).exists():
        return False
    chunks = read_chunks(path, []) if unfinished_pass_of(path) else ()
    return not any(b"# perf_helper begin " in chunk for chunk in chunks)


@contextmanager
def progress_bar(total: int, wanted: bool) -> Iterator[Advance]:
    """Counts bytes. Shown on a terminal, for logs that take long enough to need it."""
    if not (wanted and total >= PROGRESS_FROM_BYTES and sys.stderr.isatty()):
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading logs", total=total)
        yield lambda size: progress.advance(task, size)


def read_chunks(
    path: Path, notices: list[Notice], advance: Advance | None = None
) -> Iterator[bytes]:
    """Only the last chunk can lack a line end, and then it holds just that one line."""
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        file = cast(io.BufferedReader, raw)
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file
        rest, position = b"", 0
        for block in _read_blocks(stream, path, notices):
            if advance and file.seekable():
                advance(file.tell() - position)
                position = file.tell()
            if len(block) < CHUNK_BYTES // 2:  # the last one
                rest += block
            elif cut := _last_boundary(block):
                yield b"".join([rest, memoryview(block)[:cut]])
                rest = block[cut:]
            else:  # A line this long is the program's own output. Keep only its end.
                rest = (rest + block)[-CHUNK_BYTES:]
        cut = 1 + max(rest.rfind(b"\n"), rest.rfind(b"\r", max(rest.rfind(b"\n"), 0)))
        yield from (chunk for chunk in (rest[:cut], rest[cut:]) if chunk and not chunk.isspace())


def _last_boundary(data: bytes) -> int:
    """Where to end a chunk: before the last record if one is near, or else after the last line."""
    record = data.rfind(b"\n# perf_helper ", -_RECORD_BYTES) if len(data) > _RECORD_BYTES else -1
    return (record if record >= 0 else max(data.rfind(b"\n"), data.rfind(b"\r"))) + 1


def _read_blocks(stream: io.BufferedIOBase, path: Path, notices: list[Notice]) -> Iterator[bytes]:
    pieces: list[bytes] = []
    size = 0
    try:
        # read1, because read discards what it has when a gzip file ends early.
        while piece := stream.read1(CHUNK_BYTES):
            pieces.append(piece)
            size += len(piece)
            if size >= CHUNK_BYTES // 2:
                yield b"".join(pieces)
                pieces, size = [], 0
    except EOFError:
        notices.append(notice("cut-off gzip", path))
    except (gzip.BadGzipFile, zlib.error) as error:
        raise PerfHelperError(f"{path} is a damaged gzip file: {error}") from None
    yield b"".join(pieces)
