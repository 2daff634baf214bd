"""A run folder: the passes of one command, finished or not."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
import shutil
import socket
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from perf_helper import __version__
from perf_helper.collect.runner import TUNE_FILE, named_programs
from perf_helper.errors import PerfHelperError
from perf_helper.model import filenames
from perf_helper.model.filenames import OUTPUT, RECORD, SNAPSHOT, UNFINISHED
from perf_helper.model.notices import Notice, notice

FLAT_FORMAT, HOST_FOLDERS_FORMAT = 1, 2
DEFAULT_PREFIX = "perf-helper-run-"
Identity = dict[str, Any]

_PASS = r"pass-\d+-repeat-\d+"
_FILE_OF_A_PASS = rf".+-\d+\.log|{OUTPUT}|{TUNE_FILE}|.+{SNAPSHOT}(\.new)?"
_DRAFT = "run.new"
LOCK_PREFIX = ".running-"
# Another host's processes cannot be seen, so a live lock is one that is still being touched.
_TOUCH_SECONDS, _STALE_SECONDS = 10, 120


def identify(command: Sequence[str], variables: Mapping[str, str], **settings: object) -> Identity:
    """Everything that must be the same for two passes to belong to one run."""
    stdin = os.fstat(0)
    return {
        "command": list(command),
        "directory": os.getcwd(),
        "program": [digest(file) for file in named_programs(command)],
        "input": [stdin.st_size, stdin.st_mtime_ns] if stat.S_ISREG(stdin.st_mode) else None,
        "environment": {
            name: value
            for name, value in {**os.environ, **variables}.items()
            if name.startswith("OMP_") or name == "SLURM_NTASKS"
        },
        **settings,
    }


def digest(path: Path) -> str:
    with suppress(PermissionError), path.open("rb") as file:  # launchers may be execute-only
        checksum = hashlib.sha256()
        while block := file.read(1 << 20):
            checksum.update(block)
        return checksum.hexdigest()
    return ""


@contextmanager
def open_run(identity: Identity, named: str | None, overwrite: bool) -> Iterator[RunFolder]:
    """Locks the named folder, else that of this command's unfinished run, else a new one."""
    folder = RunFolder(Path(named) if named else _default_path(identity))
    folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path):
        folder.start(identity, overwrite)
        yield folder


def _default_path(identity: Identity) -> Path:
    for path in sorted(Path().glob(f"{DEFAULT_PREFIX}*")):
        with suppress(PerfHelperError):
            record = RunFolder(path).read()
            if record and record["identity"] == identity and not record["finished"]:
                return path
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            path = Path(f"{DEFAULT_PREFIX}{next(numbers)}")
            path.mkdir()
            return path


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = {}  # run.json, once the run has started

    def read(self) -> dict[str, Any]:
        """run.json, or nothing if there is none."""
        file = self.path / RECORD
        if not file.is_file():
            return {}
        try:
            record = json.loads(file.read_bytes())
            if record["format"] > HOST_FOLDERS_FORMAT:
                raise PerfHelperError(f"{file} is from a newer perf-helper. Upgrade.")
            return {
                **record,
                "identity": dict(record["identity"]),
                "passes": tuple(map(tuple, record["passes"])),
                "notes": tuple(map(str, record.get("notes", ()))),
                "finished": record["finished"],
            }
        except (ValueError, KeyError, TypeError):
            raise PerfHelperError(f"{file} is damaged. Choose another folder.") from None

    def notices_and_command(self) -> tuple[list[Notice], list[str]]:
        """What the plan left out, and what was measured. The logs can be read without them."""
        try:
            record = self.read()
        except PerfHelperError:
            return [notice("damaged record", self.path / RECORD)], []
        command = record.get("identity", {}).get("command")
        words = map(str, command) if isinstance(command, list) else ()
        return [Notice("plan", note) for note in record.get("notes", ())], list(words)

    def start(self, identity: Identity, overwrite: bool) -> None:
        """Begins or resumes a run. Refuses a folder that holds anything else."""
        old = self.read()
        if old and overwrite:
            self._remove_run()
            old = {}
        elif old and old["identity"] != identity:
            keys = {**identity, **old["identity"]}
            changed = [key for key in keys if identity.get(key) != old["identity"].get(key)]
            raise PerfHelperError(
                f"{self.path} holds a different run (changed: {', '.join(changed)}). "
                "Choose another folder with -o, or replace the run with --overwrite."
            )
        elif not old and not all(
            n.startswith((LOCK_PREFIX, _DRAFT)) for n in os.listdir(self.path)
        ):
            raise PerfHelperError(f"{self.path} holds other files. Choose another folder with -o.")

        passes = self.finished_passes()
        moment = datetime.fromtimestamp(passes[0].stat().st_mtime) if passes else datetime.now()
        began = old.get("began") if passes else None
        self.save(
            format=old.get("format", FLAT_FORMAT),
            version=__version__,
            run=old.get("run") or secrets.token_hex(8),
            began=began or f"{moment.astimezone():%Y-%m-%d %H:%M %Z}",
            identity=identity,
            passes=old.get("passes", ()),
            notes=old.get("notes", ()),
            finished=False,
        )

    def save(self, **changes: object) -> None:
        self.record.update(changes)
        save_json(self.path / RECORD, self.record)

    def _remove_run(self) -> None:
        """run.json goes last, so that an interrupted removal can be repeated."""
        series = [run for run in map(RunFolder, self._subfolders(r"threads-\d+")) if run.read()]
        pattern = rf"{_PASS}(\.\w+{UNFINISHED})?"
        passes = [path for run in (*series, self) for path in run._subfolders(pattern)]
        for file in (file for path in passes for file in path.rglob("*")):
            if not (file.is_dir() or re.fullmatch(_FILE_OF_A_PASS, file.name)):
                raise PerfHelperError(f"{file} is not part of the run. Move it away first.")
        for path in passes:
            shutil.rmtree(path)
        for run in (*series, self):
            (run.path / filenames.REGION_NAMES).unlink(missing_ok=True)
            (run.path / filenames.SAMPLE_PLACES).unlink(missing_ok=True)
            (run.path / RECORD).unlink()
            with suppress(OSError):  # it holds our lock, or files of the user's
                run.path.rmdir()

    def _subfolders(self, pattern: str) -> list[Path]:
        folders = [path for path in self.path.iterdir() if path.is_dir() and not path.is_symlink()]
        return sorted(path for path in folders if re.fullmatch(pattern, path.name))

    def finished_passes(self) -> list[Path]:
        return self._subfolders(_PASS)

    def pass_path(self, number: int, repeat: int) -> Path:
        return self.path / f"pass-{number:02}-repeat-{repeat}"


def save_json(file: Path, content: object) -> None:
    """The file is replaced only once its new text is whole."""
    draft = file.with_name(_DRAFT)
    try:
        draft.write_text(json.dumps(content, indent=2) + "\n")
    except OSError as error:  # a full disk's error names no file
        raise PerfHelperError(f"cannot write in {file.parent}: {error.strerror}.") from None
    draft.replace(file)


def begin_pass(path: Path) -> tuple[Path, str]:
    """A new name each time, so that ranks left over from a killed attempt cannot add to it."""
    token = secrets.token_hex(3)
    attempt = path.with_name(f"{path.name}.{token}{UNFINISHED}")
    attempt.mkdir()
    return attempt, token


def finish_pass(attempt: Path, path: Path) -> None:
    (attempt / TUNE_FILE).unlink(missing_ok=True)
    attempt.rename(path)
    for superseded in path.parent.glob(f"{path.name}.*{UNFINISHED}"):
        shutil.rmtree(superseded, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second `run` out. flock will not do: on Lustre it often fails, or is local.

    Each `run` makes an empty file that is named after its host and pid, and then looks for others.
    """
    our_lock = folder / f"{LOCK_PREFIX}{socket.gethostname()}-{os.getpid()}"
    released = threading.Event()

    def keep_touching() -> None:
        while not released.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(our_lock)

    our_lock.touch()
    try:
        for other in set(folder.glob(f"{LOCK_PREFIX}*")) - {our_lock}:
            with suppress(FileNotFoundError):  # it has just been released
                _remove_if_stale(other)
        threading.Thread(target=keep_touching, daemon=True).start()
        yield
    finally:
        released.set()
        with suppress(OSError):  # the folder has turned read-only
            our_lock.unlink()


def _remove_if_stale(lock: Path) -> None:
    host, _, pid = lock.name.removeprefix(LOCK_PREFIX).rpartition("-")
    if host == socket.gethostname():
        is_live = Path("/proc", pid).exists()
    else:
        is_live = time.time() - lock.stat().st_mtime < _STALE_SECONDS
    if is_live:
        raise PerfHelperError(
            f"another perf-helper is running in {lock.parent}: process {pid} on {host}. "
            f"If it has ended, remove {lock}."
        )
    lock.unlink()
