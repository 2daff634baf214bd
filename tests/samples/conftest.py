import pytest

from perf_helper import load
from support import ROOT, shell

PROGRAMS = ROOT / "tests/samples/programs"


@pytest.fixture(scope="session")
def programs(host_build, tmp_path_factory):
    folder, built = tmp_path_factory.mktemp("sampled"), host_build()
    shell(f"sh {PROGRAMS}/build.sh cc gfortran", folder)
    link = f"-I{ROOT} -L{built} -Wl,-rpath,{built} -lperf_helper -lm -ldl -pthread"
    shell(f"cc -O1 -g -D_GNU_SOURCE {PROGRAMS}/hazards.c {link} -o hazards", folder)
    return folder


@pytest.fixture
def sample(host, programs):
    """Runs a command at 1000 Hz. Gives its output and the analysis of its log."""

    def run(command, auto=False, **settings):
        log = host.scratch / "log"
        log.unlink(missing_ok=True)
        usual = {"PERF_SAMPLE": 1000, "PERF_EVENTS": "task-clock", "OMP_WAIT_POLICY": "passive"}
        if auto:
            usual["LD_PRELOAD"] = host.folder / "extensions/libperf_helper_auto.so"
        done = shell(command, programs, check=False, PERF_OUTPUT=log, **{**usual, **settings})
        return done.stdout, load(log)

    return run
