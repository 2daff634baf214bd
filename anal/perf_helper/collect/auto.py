"""What `run --auto` does beyond `run`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from perf_helper.collect.logs import PassLogs, find_all, records
from perf_helper.collect.runfolder import save_json
from perf_helper.collect.runner import output_of
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import REGION_NAMES, SAMPLE_PLACES
from perf_helper.native import native_file
from perf_helper.readers.auto import names
from perf_helper.samples import places


def environment() -> dict[str, str]:
    library = str(native_file("extensions/libperf_helper_auto.so"))
    if re.search(r"[\s:]", library):
        raise PerfHelperError(
            "--auto needs LD_PRELOAD, which cannot take a path with a space or a colon: "
            f"{library}. Install perf-helper in another folder."
        )
    # Last, because tools such as AddressSanitizer must come first.
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}".lstrip()
    return {"LD_PRELOAD": preload, "PERF_COMPACT": os.environ.get("PERF_COMPACT", "1")}


def keep_names(folder: Path, logs: PassLogs) -> None:
    """Looks up addresses now, while the program is as it ran. A report looks up any others."""
    largest = sorted(logs.sizes, key=logs.sizes.__getitem__)[-8:]  # ranks with regions of their own
    lines = list(records("module|region|samples|sampling", {*logs.sample, *largest}))
    for name, found in (
        (REGION_NAMES, names.to_keep(folder, lines)),
        (SAMPLE_PLACES, places.to_keep(folder, lines)),
    ):
        if found:
            save_json(folder / name, found)


def why_nothing(command: Sequence[str], output: Path) -> str:
    """Why a pass under --auto wrote no section."""
    messages = [match[1] for match in find_all(r"perf_helper: \[auto-\w+\] ([ -~]+)", output)]
    if any(find_all(r"libperf_helper_auto.so' from LD_PRELOAD cannot be preloaded", output)):
        messages.append(
            "The job's machine cannot load our library. Install perf-helper on that kind of "
            "machine, in a folder that every node can read, and start `run` there."
        )
    causes = [*messages, *filter(None, map(_cause_in_file, command))]
    usual = (
        "Check that the program is linked dynamically, and gets LD_PRELOAD from its launcher or "
        "container. One in /usr/bin, or any under --sample 0, must use OpenMP or MPI."
    )
    return (
        f"--auto saw no OpenMP region and no MPI call. {causes[0] if causes else usual} "
        f"The program's output is in {output}."
    )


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
    return output_of(["readelf", "--wide", option, os.path.abspath(path)]) or ""
