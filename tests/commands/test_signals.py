"""However a signal is sent to `run` or sweep.sh, the program gets it, and only once."""

import os
import signal
import sys

import pytest

from support import PERF_HELPER, ROOT

# It outlasts the 0.2 s for which a collector holds a signal back.
PROGRAM = """
import os, signal, time
from pathlib import Path
seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
Path("task").write_text(str(os.getpid()))
Path("ready").touch()
deadline = time.monotonic() + 60
while not seen and time.monotonic() < deadline:
    time.sleep(0.02)
time.sleep(0.4)
Path("signals").write_text(str(len(seen)))
"""
WRAPPERS = {
    "plain": "{}\nexit",
    "forwarding": "{} & trap 'kill $!' TERM; wait; wait",
    "own group": "setsid {}\nexit",
    "leaving": "trap exit TERM; {} & wait",
    "slurm": "srun {}\nexit",
}
# Stand-ins for Slurm 22.05. The task is not srun's child, and TERM to srun kills it.
SLURM = {
    "srun": """echo $$ >srun.pid; ("$@" &); trap 'kill -KILL $(cat task); exit' TERM
        until [ -s signals ]; do sleep 0.05; done""",
    "scontrol": """echo "StepId=7.0 State=RUNNING SrunHost:Pid=$(uname -n):$(cat srun.pid)1"
        echo "StepId=7.1 State=RUNNING SrunHost:Pid=$(uname -n):$(cat srun.pid)" """,
    "scancel": """[ "$*" = "--signal=15 7.1" ] && kill "$(cat task)" """,
}
COLLECTORS = {
    "run": f"{PERF_HELPER} run --metrics calls --",
    "sweep": f"{ROOT}/scripts/sweep.sh --",
}


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize(
    ("send", "wrapper"),
    [(os.killpg, "plain"), (os.killpg, "own group")]
    + [(os.kill, name) for name in ("plain", "forwarding", "leaving", "slurm")],
)
def test_the_program_gets_a_signal_once(checkout, start, tmp_path, collector, send, wrapper):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "job.sh").write_text(WRAPPERS[wrapper].format(f"{sys.executable} -S program.py"))
    settings = {"COUNTER1": "task-clock", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    process = start(f"{COLLECTORS[collector]} sh job.sh", (tmp_path / "ready").exists, **settings)
    send(process.pid, signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert (tmp_path / "signals").read_text() == "1"
