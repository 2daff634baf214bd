"""A run folder: the passes of one command, finished or not. See docs/running.md."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from perf_helper import __version__, region_names
from perf_helper.collect.openmpi import TUNE_FILE
from perf_helper.collect.planner import Plan
from perf_helper.collect.programs import named_programs
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import OUTPUT, RECORD, SNAPSHOT, SNAPSHOT_DRAFT, UNFINISHED

FORMAT = 1
DEFAULT_PREFIX = "perf-helper-run-"
Identity = dict[str, Any]

_PASS = re.compile(r"pass-\d+-repeat-\d+")
_ATTEMPT = re.compile(rf"{_PASS.pattern}\.\w+{re.escape(UNFINISHED)}")
_IN_A_PASS = re.compile(
    "|".join([r".+-\d+\.log", OUTPUT, TUNE_FILE, f".+{SNAPSHOT}", f".+{SNAPSHOT_DRAFT}"])
)
_MEMBER = re.compile(r"threads-\d+")


def identify(command: Sequence[str], variables: Mapping[str, str], **settings: object) -> Identity:
    """Everything that must be the same for two passes to belong to one run."""
    return {
        "command": list(command),
        "directory": os.getcwd(),
        "program": [digest(file) for file in named_programs(command)],
        "input": _redirected_input(),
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


def _redirected_input() -> list[int] | None:
    status = os.fstat(0)
    return [status.st_size, status.st_mtime_ns] if stat.S_ISREG(status.st_mode) else None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path / RECORD

    @classmethod
    def choose(cls, identity: Identity, named: str | None) -> RunFolder:
        """The named folder, else this command's unfinished run, else a new one."""
        if named:
            Path(named).mkdir(parents=True, exist_ok=True)
            return cls(Path(named))
        for path in sorted(Path().glob(f"{DEFAULT_PREFIX}*")):
            with suppress(PerfHelperError):
                record = cls(path).record()
                if record and record["identity"] == identity and not record["finished"]:
                    return cls(path)
        numbers = count(1)
        while True:
            with suppress(FileExistsError):
                path = Path(f"{DEFAULT_PREFIX}{next(numbers)}")
                path.mkdir()
                return cls(path)

    def record(self) -> dict[str, Any] | None:
        if not self._file.is_file():
            return None
        try:
            record: dict[str, Any] = json.loads(self._file.read_bytes())
            if record["format"] > FORMAT:
                raise PerfHelperError(f"{self._file} is from a newer perf-helper. Upgrade.")
            required = {key: record[key] for key in ("identity", "passes", "finished")}
            notes = [str(note) for note in record.get("notes", ())]
            return {**record, **required, "notes": notes}
        except (ValueError, KeyError, TypeError):
            raise PerfHelperError(f"{self._file} is damaged. Choose another folder.") from None

    @contextmanager
    def claimed(self, identity: Identity, overwrite: bool) -> Iterator[None]:
        """Refuses a folder that holds anything but this run, or that another process is using."""
        import fcntl  # not on Windows, where only the analyzer runs

        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PerfHelperError(f"another perf-helper is running in {self.path}.") from None
            except OSError:
                pass  # Lustre is often mounted without locks
            if overwrite and self.record():
                self._clear()
            else:
                self._require_own(identity)
            yield
        finally:
            os.close(descriptor)

    def _require_own(self, identity: Identity) -> None:
        record = self.record()
        if record is None and any(self.path.iterdir()):
            raise PerfHelperError(f"{self.path} holds other files. Choose another folder with -o.")
        if record is not None and record["identity"] != identity:
            earlier = record["identity"]
            changed = [
                key for key in {**identity, **earlier} if identity.get(key) != earlier.get(key)
            ]
            raise PerfHelperError(
                f"{self.path} holds a different run (changed: {', '.join(changed)}). "
                "Choose another folder with -o, or replace the run with --overwrite."
            )

    def _clear(self) -> None:
        """Removes the run. The record goes last, so that an interrupted removal can be repeated."""
        for path in self._own_paths():
            if path.is_dir():
                with suppress(OSError):  # the user keeps something else in it
                    path.rmdir()
            else:
                path.unlink()

    def _own_paths(self) -> list[Path]:
        """What `run` and the library wrote here, each folder after its contents."""
        paths = []
        for folder in self._subfolders(_PASS, _ATTEMPT):
            files = sorted(folder.iterdir())
            for file in files:
                if not _IN_A_PASS.fullmatch(file.name):
                    raise PerfHelperError(f"{file} is not part of the run. Move it away first.")
            paths += [*files, folder]
        for member in map(RunFolder, self._subfolders(_MEMBER)):
            if member.record():
                paths += [*member._own_paths(), member.path]
        names = self.path / region_names.FILE_NAME
        return [*paths, *([names] if names.exists() else []), self._file]

    def _subfolders(self, *names: re.Pattern[str]) -> list[Path]:
        folders = [path for path in self.path.iterdir() if path.is_dir() and not path.is_symlink()]
        return sorted(path for path in folders if any(name.fullmatch(path.name) for name in names))

    def save(self, identity: Identity, plan: Plan, finished: bool) -> None:
        record = {
            "format": FORMAT,
            "version": __version__,
            "run": self.run_id(),
            "began": self.began(),
            "identity": identity,
            "passes": plan.passes,
            "notes": plan.notes,
            "finished": finished,
        }
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(record, indent=2) + "\n")
        draft.replace(self._file)

    def started_plan(self) -> Plan | None:
        """The plan to go on with. Until a pass has finished, a new one may be made."""
        record = self.record()
        if not (record and self.pass_path(1, 1).exists()):
            return None
        return Plan(tuple(map(tuple, record["passes"])), notes=record["notes"])

    def run_id(self) -> str:
        """The recorded one, else a new one."""
        return str((self.record() or {}).get("run") or secrets.token_hex(8))

    def began(self) -> str:
        """When the first pass that is kept began. A run without one begins now."""
        passes = self.finished_passes()
        moment = datetime.fromtimestamp(passes[0].stat().st_mtime) if passes else datetime.now()
        recorded = (self.record() or {}).get("began") if passes else None
        return str(recorded or f"{moment.astimezone():%Y-%m-%d %H:%M %Z}")

    def finished_passes(self) -> list[Path]:
        return self._subfolders(_PASS)

    def member_path(self, threads: int) -> Path:
        """In a series of thread counts: the run folder of one."""
        return self.path / f"threads-{threads}"

    def notes(self) -> list[str]:
        """What the plan left out, and why. The logs can be read without it."""
        with suppress(PerfHelperError):
            return list((self.record() or {}).get("notes", ()))
        return []

    def pass_path(self, number: int, repeat: int) -> Path:
        return self.path / f"pass-{number:02}-repeat-{repeat}"

    @staticmethod
    def begin_pass(path: Path) -> tuple[Path, str]:
        """A new name each time, so that ranks left over from a killed attempt cannot add to it."""
        token = secrets.token_hex(3)
        attempt = path.with_name(f"{path.name}.{token}{UNFINISHED}")
        attempt.mkdir()
        return attempt, token

    @staticmethod
    def finish_pass(attempt: Path, path: Path) -> None:
        attempt.rename(path)
        for superseded in path.parent.glob(f"{path.name}.*{UNFINISHED}"):
            shutil.rmtree(superseded, ignore_errors=True)
