"""What `run --auto` does beyond `run`. See docs/auto.md."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from perf_helper import region_names
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import SNAPSHOT
from perf_helper.native import native_file

_CHUNK, _LONGEST_LINE = 1 << 20, 4096


def environment() -> dict[str, str]:
    library = str(native_file("extensions/libperf_helper_auto.so"))
    if re.search(r"[\s:]", library):
        raise PerfHelperError(
            "--auto needs LD_PRELOAD, which cannot take a path with a space or a colon: "
            f"{library}. Install perf-helper in another folder."
        )
    # Last, because tools such as AddressSanitizer must come first.
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".lstrip()}


def keep_names(folder: Path) -> None:
    """Looks up the run's regions now, while the program is as it ran."""
    logs = [path for path in folder.glob("*/*") if path.suffix in (".log", SNAPSHOT)]
    region_names.keep_from_logs(folder, logs)


def messages(output: Path) -> list[str]:
    """What the preloaded library said about regions that it could not see."""
    return list(dict.fromkeys(_find_all(r"perf_helper: \[auto-\w+\] ([ -~]+)", output)))


def why_nothing(command: Sequence[str], output: Path) -> str:
    """Why a pass under --auto wrote no section."""
    causes = [*messages(output), *filter(None, map(_cause_in_file, command))]
    usual = (
        "Check that the program was compiled with OpenMP or MPI, is linked dynamically, and gets "
        "LD_PRELOAD from its launcher or container."
    )
    return (
        f"--auto saw no OpenMP region and no MPI call. {causes[0] if causes else usual} "
        f"The program's output is in {output}."
    )


def _find_all(pattern: str, path: Path) -> Iterator[str]:
    with path.open(errors="replace") as file:
        while text := file.read(_CHUNK) + file.readline(_LONGEST_LINE):
            yield from re.findall(pattern, text)


def _cause_in_file(word: str) -> str:
    """Any word of the command may be the program, since a launcher may come first."""
    path = shutil.which(word) or shutil.which(f"./{word}")
    if not path:
        return ""
    remedy = "or mark sections by hand."
    headers = _read_elf(path, "--program-headers")
    if " LOAD " in headers and " INTERP " not in headers:
        return (
            f"{word} is linked statically, so no library can be preloaded into it. "
            f"Link it dynamically, {remedy}"
        )
    if re.search(r" \d+ GOMP_parallel$", _read_elf(path, "--symbols"), flags=re.MULTILINE):
        return (
            f"{word} has libgomp linked in statically, where its calls cannot be seen. "
            f"Link libgomp.so, {remedy}"
        )
    return ""


def _read_elf(path: str, option: str) -> str:
    with suppress(OSError):
        command = ["readelf", "--wide", option, os.path.abspath(path)]
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    return ""
