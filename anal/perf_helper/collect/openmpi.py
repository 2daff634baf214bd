"""Makes Open MPI pass variables on to other hosts. Other launchers pass all of them unasked.

sweep.sh does the same in `forward_variables`.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from perf_helper.collect.programs import named_programs, script_text

TUNE_FILE = ".open-mpi"
_LIST = "mca_base_env_list"
_TUNE_FILES = "mca_base_envar_file_prefix"
_PATTERNS = "PMIX_MCA_pmdl_ompi_include_envars"


def forward(
    names: Sequence[str], command: Sequence[str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command to run, and what to add to its environment. May write a file in `folder`."""
    # Open MPI 5 takes patterns, whatever else the user has set.
    environment = {_PATTERNS: ",".join([os.environ.get(_PATTERNS, "OMPI_*,OPAL_*"), *names])}

    # Open MPI 4 takes a list or -x, and refuses to start with both. So join the user's list
    # if there is one, and else give -x in a file, which mixes with the user's own -x.
    settings = _settings()
    delimiter = settings.get(f"{_LIST}_delimiter") or ";"
    tune_file = folder.resolve() / TUNE_FILE
    if _LIST in command:
        command = _extend_option(command, [_LIST], delimiter + delimiter.join(names))
    elif settings.get(_LIST):
        environment[f"OMPI_MCA_{_LIST}"] = delimiter.join([settings[_LIST], *names])
    elif not (_may_set_list(command) or re.search("[,:]", str(tune_file))):  # these part paths
        tune_file.write_text("".join(f"-x {name}\n" for name in names))
        files = filter(None, [settings.get(_TUNE_FILES), str(tune_file)])
        environment[f"OMPI_MCA_{_TUNE_FILES}"] = ",".join(files)
        if any(re.match("mpirun|mpiexec|orterun", Path(word).name) for word in command):
            command = _extend_option(command, ["--tune", "-tune"], f",{tune_file}")
    return list(command), environment


def _settings() -> Mapping[str, str]:
    """Open MPI's parameters, from its configuration files and the environment."""
    listing = ""
    with suppress(OSError):
        listing = subprocess.run(
            ["ompi_info", "--parsable", "--level", "9", "--param", "mca", "base"],
            env={**os.environ, "OMPI_MCA_mca_base_component_path": os.devnull},  # far quicker
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        ).stdout
    settings = dict(re.findall(r':param:(\w+):value:"?(.*?)"?$', listing, re.MULTILINE))
    for name, value in os.environ.items():
        if name.startswith("OMPI_MCA_"):
            settings[name.removeprefix("OMPI_MCA_")] = value
    return settings


def _may_set_list(command: Sequence[str]) -> bool:
    texts = [*map(os.fsencode, command), *map(script_text, named_programs(command))]
    return any(_LIST.encode() in text for text in texts)


def _extend_option(command: Sequence[str], options: Sequence[str], suffix: str) -> list[str]:
    return [
        word + suffix if before in options else word
        for before, word in zip(["", *command], command)
    ]
