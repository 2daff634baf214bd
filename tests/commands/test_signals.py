"""However a signal is sent to `run` or sweep.sh, the program gets it, and only once."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support import PERF_HELPER, ROOT, clean_environment

# It outlasts the time for which a collector holds a signal back.
PROGRAM = """
import signal, time
from pathlib import Path
seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
Path("ready").touch()
deadline = time.monotonic() + 60
while not seen and time.monotonic() < deadline:
    time.sleep(0.02)
time.sleep(0.5)
Path("signals").write_text(str(len(seen)))
"""
WRAPPERS = {
    "plain": "{}\nexit",
    "forwarding": "{} & trap 'kill $!' TERM; wait; wait",
    "own group": "setsid {}\nexit",
    "leaving": "trap exit TERM; {} & wait",
}
COLLECTORS = {
    "run": f"{PERF_HELPER} run --metrics calls --",
    "sweep": f"{ROOT}/scripts/sweep.sh --",
}


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize(
    ("send", "wrapper"),
    [(os.killpg, "plain"), (os.killpg, "own group")]
    + [(os.kill, name) for name in ("plain", "forwarding", "leaving")],
)
def test_the_program_gets_a_signal_once(checkout, tmp_path, collector, send, wrapper):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "job.sh").write_text(WRAPPERS[wrapper].format(f"{sys.executable} -S program.py"))
    process = subprocess.Popen(
        f"exec {COLLECTORS[collector]} sh job.sh",
        shell=True,
        cwd=tmp_path,
        env=clean_environment(COUNTER1="task-clock"),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    while not (tmp_path / "ready").exists():
        assert process.poll() is None
        time.sleep(0.02)
    send(process.pid, signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert (tmp_path / "signals").read_text() == "1"
