"""Programs written for LIKWID, fapp and PAPI, built with `perf-helper flags` and nothing else."""

import pytest

from perf_helper.cli import main
from support import PROGRAMS, require

STEPS = {"whole": 1, "step": 3}
# The calls of each section on each of two threads, and the deepest call path.
EXPECTED = {
    "likwid": (STEPS, "whole/step"),
    "papi": (STEPS, "whole/step"),
    "fapp": ({"fipp": 1, "old": 1, "solve 1": 1, "solve -2": 3}, "fipp/old/solve 1/solve -2"),
}
OWN_LIBRARY = {"likwid": "-llikwid", "papi": "-lpapi", "fapp": "-lfjprof"}


@pytest.fixture
def flags(checkout, capsys):
    def printed(*options):
        assert main(["flags", *options]) == 0
        return capsys.readouterr().out.strip()

    return printed


@pytest.mark.parametrize("tool", EXPECTED)
@pytest.mark.parametrize(
    ("compiler", "ending"), [("gcc", "c"), ("g++ -x c++", "c"), ("gfortran", "f90")]
)
def test_markers_become_sections_on_every_thread(bench, flags, tool, compiler, ending):
    require(compiler.split()[0])
    # The makefile still names the other tool's library, which is installed too in PAPI's case.
    libraries = f"-Wl,--as-needed {OWN_LIBRARY[tool]} {flags(f'--{tool}')}"
    bench.shell(f"{compiler} -fopenmp -Wall -Werror for_{tool}.{ending} {libraries}")
    done = bench.run("./a.out", OMP_NUM_THREADS=2)
    assert done.returncode == 0
    messages = [line.split()[2] for line in done.stderr.splitlines()]
    assert messages == (["LIKWID_MARKER_GET"] if tool == "likwid" else [])
    calls, deepest = EXPECTED[tool]
    expected = {(name, thread): n for name, n in calls.items() for thread in (0, 1)}
    assert bench.values("calls", by="thread") == expected
    assert deepest in bench.tree()


def test_regions_nest_below_fapps_markers(bench, flags):
    bench.shell(f"gcc -g -fopenmp for_fapp.c {flags('--fapp')}")
    done = bench.auto("./a.out", OMP_NUM_THREADS=2)
    assert (done.returncode, done.stderr) == (0, "")
    assert max(bench.tree(), key=len) == "fipp/old/solve 1/main/solve -2"


def test_plain_flags_leave_the_real_papi_in_place(bench, flags):
    included = bench.shell(f"gcc -M for_papi.c {flags()}").stdout
    assert "/usr/include/papi.h" in included


def test_fapp_ignores_a_second_start(bench, flags):
    source = """#include <fj_tool/fapp.h>
        #include <unistd.h>
        int main() { fapp_start("a", 1, 0); usleep(50000);
            fapp_start("a", 1, 0); fapp_stop("a", 1, 0);
            fapp_start("a", 1, 0); fapp_stop("a", 1, 0); }"""
    (bench.folder / "twice.c").write_text(source)
    bench.shell(f"gcc twice.c {flags('--fapp')}")
    assert bench.run("./a.out").stderr.startswith('perf_helper: [fapp] "a 1" was started')
    assert bench.values("calls") == {"a 1": 2} and bench.values("seconds")["a 1"] >= 0.05


def test_likwids_close_does_not_end_auto(bench, flags):
    source = """#include <likwid.h>
        int main() { LIKWID_MARKER_INIT; LIKWID_MARKER_CLOSE;
        #pragma omp parallel
        asm(""); }"""
    (bench.folder / "closed.c").write_text(source)
    bench.shell(f"gcc -g -fopenmp closed.c {flags('--likwid')}")
    bench.auto("./a.out")
    assert bench.tree() == {"main", "serial"}


def test_flags_for_compiling_and_linking_apart(bench, flags):
    cflags, libs = flags("--likwid", "--cflags"), flags("--likwid", "--libs")
    assert {flag[:2] for flag in cflags.split()} == {"-D", "-I"}
    assert {flag[:2] for flag in libs.split()} == {"-L", "-W", "-l"}
    bench.shell(f"gcc -Werror {cflags} -c for_likwid.c && gcc for_likwid.o {libs}")
    assert bench.run("./a.out").returncode == 0
    assert bench.values("calls") == STEPS


def test_fapps_markers_reach_the_team_of_a_runtime_without_gomp_parallel(bench, flags):
    """The runtime is a stand-in for Fujitsu's, with teams of three threads."""
    source = """#include <fj_tool/fapp.h>
        int main() { fapp_start("a", 1, 0); fapp_stop("a", 1, 0); }"""
    (bench.folder / "marked_for_fapp.c").write_text(source)
    runtime = f"-Dmain=unused_main {PROGRAMS}/fujitsu_team.c"
    bench.shell(f"gcc -shared -fPIC {runtime} {flags()} -o libfjomp.so")
    link = f"-Wl,--no-as-needed -L. -Wl,-rpath,$PWD -lfjomp {flags('--fapp')}"
    bench.shell(f"gcc marked_for_fapp.c {link}")
    assert bench.run("./a.out").stderr == ""
    assert bench.values("calls", by="thread") == {("a 1", thread): 1 for thread in range(3)}
