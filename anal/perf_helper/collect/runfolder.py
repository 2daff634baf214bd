"""A run folder: the passes of one command, finished or not. See docs/running.md."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from perf_helper import __version__
from perf_helper.collect.planner import Plan
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import RECORD, UNFINISHED

FORMAT = 1
DEFAULT_PREFIX = "perf-helper-run-"
Identity = dict[str, Any]


def identify(command: Sequence[str], **settings: object) -> Identity:
    """Everything that must be the same for two passes to belong to one run."""
    files = [shutil.which(word) or word for word in command]
    programs = [
        file
        for file in files
        if os.path.isfile(file) and (os.access(file, os.X_OK) or file.endswith((".py", ".sh")))
    ]
    return {
        "command": list(command),
        "directory": os.getcwd(),
        "program": [digest(Path(file)) for file in programs],
        "input": _redirected_input(),
        "environment": {
            name: value
            for name, value in os.environ.items()
            if name.startswith("OMP_") or name == "SLURM_NTASKS"
        },
        **settings,
    }


def digest(path: Path) -> str:
    with suppress(PermissionError):  # launchers are sometimes execute-only
        return hashlib.sha256(path.read_bytes()).hexdigest()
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
            return {**required, "notes": [str(note) for note in record.get("notes", ())]}
        except (ValueError, KeyError, TypeError):
            raise PerfHelperError(f"{self._file} is damaged. Choose another folder.") from None

    @contextmanager
    def claimed(self, identity: Identity) -> Iterator[None]:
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
            self._require_own(identity)
            yield
        finally:
            os.close(descriptor)

    def _require_own(self, identity: Identity) -> None:
        record = self.record()
        if record is None and any(self.path.iterdir()):
            raise PerfHelperError(f"{self.path} holds other files. Choose another folder with -o.")
        if record is not None and record["identity"] != identity:
            changed = [key for key in identity if identity[key] != record["identity"].get(key)]
            raise PerfHelperError(
                f"{self.path} holds a different run (changed: {', '.join(changed)}). "
                "Choose another folder with -o."
            )

    def save(self, identity: Identity, plan: Plan, finished: bool) -> None:
        record = {
            "format": FORMAT,
            "version": __version__,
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
        return Plan(record["passes"], notes=record["notes"])

    def notes(self) -> list[str]:
        """What the plan left out, and why. The logs can be read without it."""
        with suppress(PerfHelperError):
            return list((self.record() or {}).get("notes", ()))
        return []

    def pass_path(self, number: int, repeat: int) -> Path:
        return self.path / f"pass-{number:02}-repeat-{repeat}"

    @staticmethod
    def begin_pass(path: Path) -> Path:
        """A new name each time, so that ranks left over from a killed attempt cannot add to it."""
        attempt = path.with_name(f"{path.name}.{secrets.token_hex(3)}{UNFINISHED}")
        attempt.mkdir()
        return attempt

    @staticmethod
    def finish_pass(attempt: Path, path: Path) -> None:
        attempt.rename(path)
        for superseded in path.parent.glob(f"{path.name}.*{UNFINISHED}"):
            shutil.rmtree(superseded, ignore_errors=True)
