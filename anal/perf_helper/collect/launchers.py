"""What Open MPI and Slurm need beyond other launchers. sweep.sh has its own copy of this."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from perf_helper.collect.programs import named_programs, output_of, script_text

TUNE_FILE = ".open-mpi"
_LIST = "mca_base_env_list"
_TUNE_FILES = "mca_base_envar_file_prefix"
_PATTERNS = "PMIX_MCA_pmdl_ompi_include_envars"
_NODE_COUNTS = ("SLURM_JOB_NUM_NODES", "PJM_NODE", "PBS_NUM_NODES")


def is_multi_node_allocation() -> bool:
    counts = [os.environ.get(name, "") for name in _NODE_COUNTS]
    return any(count.isdecimal() and int(count) > 1 for count in counts)


def signal_slurm_step(srun_pid: int, number: int) -> bool:
    """Signals the tasks of this srun, which would kill them if it got the signal itself."""
    job = os.environ.get("SLURM_JOB_ID", "").split()
    host = re.escape(socket.gethostname().partition(".")[0])
    steps = output_of(["scontrol", "--oneliner", "show", "step", *job]) or ""
    step = re.search(rf"StepId=(\S+) .*SrunHost:Pid={host}(\.\S*)?:{srun_pid}\b", steps)
    return step is not None and output_of(["scancel", f"--signal={number}", step[1]]) is not None


def forward(
    names: Sequence[str], command: Sequence[str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command, and what to add to its environment, so that other hosts get these variables."""
    command, environment = _forward_in_open_mpi(names, command, folder)
    for variable in ("SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"):  # as under `sbatch --export=NONE`
        if os.environ.get(variable):
            environment[variable] = _extend_export_list(os.environ[variable], names)
    if Path(command[0]).name == "srun":
        # Only up to the first word that could be the program, whose own arguments must not change.
        options = takewhile(lambda word: word.startswith("-") or word.isdecimal(), command[1:])
        for index, word in enumerate(options, 1):
            if word.startswith("--export="):
                command[index] = "--export=" + _extend_export_list(word.partition("=")[2], names)
    return command, environment


def _extend_export_list(users_list: str, names: Sequence[str]) -> str:
    return ",".join(names if users_list.upper() in ("NONE", "NIL") else [users_list, *names])


def _forward_in_open_mpi(
    names: Sequence[str], command: Sequence[str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    # Open MPI 5 takes patterns, whatever else the user has set.
    environment = {_PATTERNS: ",".join([os.environ.get(_PATTERNS, "OMPI_*,OPAL_*"), *names])}

    # Open MPI 4 takes a list or -x, and refuses to start with both. So join the user's list
    # if there is one, and else give -x in a file, which mixes with the user's own -x.
    settings = _open_mpi_settings()
    delimiter = settings.get(f"{_LIST}_delimiter") or ";"
    tune_file = folder.resolve() / TUNE_FILE
    if _LIST in command:
        command = _extend_option(command, [_LIST], delimiter + delimiter.join(names))
    elif settings.get(_LIST):
        environment[f"OMPI_MCA_{_LIST}"] = delimiter.join([settings[_LIST], *names])
    elif not (_may_set_list(command) or re.search("[,:]", str(tune_file))):  # path separators
        tune_file.write_text("".join(f"-x {name}\n" for name in names))
        files = filter(None, [settings.get(_TUNE_FILES), str(tune_file)])
        environment[f"OMPI_MCA_{_TUNE_FILES}"] = ",".join(files)
        if any(re.match("mpirun|mpiexec|orterun", Path(word).name) for word in command):
            command = _extend_option(command, ["--tune", "-tune"], f",{tune_file}")
    return list(command), environment


def _open_mpi_settings() -> Mapping[str, str]:
    """Open MPI's parameters, from its configuration files and the environment."""
    no_components = "OMPI_MCA_mca_base_component_path=/dev/null"  # far quicker
    query = f"env {no_components} ompi_info --parsable --level 9 --param mca base"
    listing = output_of(query.split()) or ""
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
