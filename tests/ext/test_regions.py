"""--auto on programs with no markers, under GCC's and LLVM's OpenMP runtimes."""

import math
import re
import signal

import pytest

from support import parse_blocks, require

# The last has GCC's calls served by LLVM's runtime, which then reports each region as well.
COMPILERS = {
    "gcc": "gcc -O2 -g -fopenmp {}.c",
    "clang": "clang -O2 -g -fopenmp {}.c",
    "gcc-libomp": "gcc -O2 -g -fopenmp -c {0}.c && clang -fopenmp {0}.o",
}
CONSTRUCTS = [
    *(f"{kind}_loop" for kind in ("static", "dynamic", "guided", "runtime", "default_runtime")),
    *(f"any_{kind}_loop" for kind in ("dynamic", "guided", "runtime")),
    *("sections", "task_reduction", "task_loop", "copy_private", "cancelled"),
]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_construct_is_one_section_on_its_whole_team(bench, compiler):
    require("clang")
    bench.shell(COMPILERS[compiler].format("constructs"))
    done = bench.auto("./a.out", OMP_CANCELLATION="true")
    assert (done.returncode, done.stderr) == (7, "")
    assert set(done.stdout.splitlines()) == {f"{name} 679" for name in ["orphan", *CONSTRUCTS]}
    expected = {(name, thread): 1 for name in CONSTRUCTS for thread in (0, 1)}
    assert bench.values("calls", by="thread") == {**expected, ("serial", 0): 1}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_waits_tasks_nesting_and_serial_time(bench, compiler):
    require(compiler)
    bench.shell(COMPILERS[compiler].format("waits"))
    printed = dict(line.split() for line in bench.auto("./a.out").stdout.splitlines())
    seconds, waits = bench.values("seconds"), bench.values("wait_seconds", by="thread")
    assert 0.3 <= seconds["take_turns"] <= float(printed["take_turns"])
    # A thread cannot wait during its own sleep.
    assert 0.15 <= waits["take_turns", 0] <= seconds["take_turns"] - 0.1
    assert 0.05 <= waits["take_turns", 1] <= seconds["take_turns"] - 0.2

    # The longest work is thread 1's 0.2 s.
    longest = [float(row.get("longest_work_seconds", 0)) for row in bench.lines("section")]
    assert any(0.199 <= each <= seconds["take_turns"] - 0.05 for each in longest)

    analysis = bench.load()
    regions = seconds["take_turns"] + seconds["tasks"] + seconds["outer"]
    assert 0.15 <= seconds["serial"] < analysis.wall_seconds - regions

    # Eight tasks of 0.05 s are work of the region, wherever they ran, and neither calls nor waits.
    by_thread, calls = (bench.values(metric, by="thread") for metric in ("seconds", "calls"))
    in_region = by_thread["tasks", 0] + by_thread["tasks", 1]
    assert in_region >= 0.4
    assert calls["tasks", 0] == calls["tasks", 1] == 1
    task_waits = waits["tasks", 0] + waits["tasks", 1]
    assert math.isnan(task_waits) if compiler == "gcc" else task_waits <= in_region - 0.4

    assert bench.tree() == {"take_turns", "tasks", "outer", "outer/inner", "serial"}
    assert sum(name == "inner" for name, _ in calls) == 4
    # Each runtime has one region here whose waits it cannot tell.
    assert {notice.code for notice in analysis.notices} - {"overhead"} == {"wait-policy"}


def test_spinning_is_noticed_unless_threads_sleep(bench):
    bench.shell(COMPILERS["gcc"].format("waits"))
    bench.auto("./a.out", OMP_WAIT_POLICY="active")
    analysis = bench.load()
    (notice,) = (each for each in analysis.notices if each.code == "spinning")
    assert analysis.profile.names[notice.sections[0]][0].startswith("take_turns (waits.c:")


def test_many_entries_make_no_more_rows_and_a_warning(bench):
    source = 'int main() { for (int i = 0; i < 20000; i++) {\n#pragma omp parallel\nasm(""); } }'
    (bench.folder / "many.c").write_text(source)
    bench.shell(COMPILERS["gcc"].format("many"))
    bench.auto("./a.out", OMP_NUM_THREADS=1)
    assert bench.values("calls")["main"] == 20_000 and bench.log.stat().st_size < 3000
    assert "overhead" in [notice.code for notice in bench.load().notices]
    assert bench.values("calls")["measuring"] == 20_000
    assert bench.values("wait_seconds")["main"] == 0  # One thread waits for nobody.


def test_a_program_with_address_sanitizer_runs(bench):
    bench.shell("gcc -g -fopenmp -fsanitize=address known.c")
    assert bench.auto("./a.out").returncode == 0
    assert bench.values("calls")["even"] > 0


@pytest.mark.parametrize("library", ["-lperf_helper", "-l:libperf_helper.a"])
def test_regions_nest_with_the_programs_own_markers(bench, library):
    bench.shell(f"gcc -O2 -g -fopenmp marked.c {bench.flags} {library}")
    done = bench.auto("./a.out")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(parse_blocks(bench.log.read_text())) == 1
    paths = {"early", "1", "1/solve", "1/solve/3", "2", "2/solve", "2/solve/3", "late", "serial"}
    assert bench.tree() == paths


def test_a_stripped_static_copy_keeps_its_markers_and_says_why_not_more(bench):
    bench.shell(f"gcc -O2 -s -fopenmp marked.c {bench.flags} -l:libperf_helper.a")
    done = bench.auto("./a.out")
    assert done.returncode == 0
    assert re.fullmatch(r"perf_helper: \[auto-static\] .* stripped .*\n", done.stderr)
    assert bench.tree() == {"1", "1/3", "2", "2/3"}


def test_processes_with_no_region_are_silent(bench):
    require("clang")
    bench.shell("echo 'int main() { return 0; }' >idle.c; clang idle.c -Wl,--no-as-needed -fopenmp")
    done = bench.auto("sh -c 'ls idle.c | cat; ./a.out; exit 3'", PERF_STRICT=1, PERF_EVENTS="bad")
    assert (done.returncode, done.stdout, done.stderr) == (3, "idle.c\n", "")
    assert not bench.log.exists()


def test_a_killed_program_keeps_its_regions(bench):
    source = """#include <signal.h>
        int main() { for (int i = 0; ; i++) {
        #pragma omp parallel num_threads(1)
        if (i == 5) raise(SIGTERM); } }"""
    (bench.folder / "killed.c").write_text(source)
    bench.shell(COMPILERS["gcc"].format("killed"))
    assert bench.auto("./a.out; exit $?").returncode == 143
    assert bench.values("calls")["main"] == 5
    assert "serial" in bench.tree()


def test_regions_of_two_threads_stand_side_by_side(bench):
    (bench.folder / "two.c").write_text("""#include <pthread.h>
        void *inside(void *unused) {
        #pragma omp parallel num_threads(2)
            sched_yield();
            return 0;
        }
        int main() {
        #pragma omp parallel num_threads(2)
        #pragma omp master
            { pthread_t other; pthread_create(&other, 0, inside, 0); pthread_join(other, 0); }
        }""")
    bench.shell("gcc -g -fopenmp -pthread two.c")
    bench.auto("./a.out")
    assert bench.tree() == {"main", "inside"}


def test_a_child_that_ends_by_immediate_exit_keeps_its_regions(bench):
    (bench.folder / "child.c").write_text("""#include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main() {
            int status;
            printf("once");
            if (fork() > 0)
                return wait(&status) < 0 || WEXITSTATUS(status) != 7;
            for (int turn = 0; turn < 3; turn++) {
        #pragma omp parallel num_threads(2)
                getpid();
                if (vfork() == 0)
                    _exit(0);
            }
            _exit(7);
        }""")
    bench.shell("gcc -g -fopenmp child.c")
    done = bench.auto("./a.out")
    assert (done.returncode, done.stdout, bench.values("calls")["main"]) == (0, "once", 3)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_waiting_for_a_critical_section_is_timed_once(bench, compiler):
    require("clang")
    (bench.folder / "lock.c").write_text("""#include "work.h"
        int main() {
            _Atomic int arrived = 0, served = 0;
        #pragma omp parallel num_threads(2)
            {
                arrived++;
        #pragma omp critical
                if (served++ == 0) { while (arrived < 2) sleep_ms(1); sleep_ms(100); }
            }
        }""")
    bench.shell(COMPILERS[compiler].format("lock"))
    bench.auto("./a.out")
    rows = [row for row in bench.lines("section") if row["kind"] == "region"]
    waiter = max(rows, key=lambda row: float(row.get("lock_seconds", 0)))
    assert 0.05 <= float(waiter["lock_seconds"]) <= float(waiter["seconds"])


def test_fujitsus_entry_points_on_a_stand_in_runtime(bench):
    bench.shell("gcc -shared -fPIC -pthread fujitsu_runtime.c -o runtime.so")
    bench.shell(f"gcc -g fujitsu_program.c ./runtime.so {bench.flags} -lperf_helper")
    done = bench.auto("./a.out")
    assert (done.returncode, done.stdout, done.stderr) == (0, "3 3 1\n", "")
    calls = bench.values("calls", by="thread")
    teams = {(name, thread) for name in ("solve", "halo") for thread in (0, 1)}
    assert calls.keys() >= teams | {("output", 0)} and ("output", 1) not in calls
    assert {row["thread"] for row in bench.lines("section") if row["section"] == "1"} == {"0", "1"}
    assert bench.values("wait_seconds", by="thread")["solve", 0] >= 0.05


def test_a_worker_stops_at_a_closing_barrier_of_the_oldest_kind(bench):
    """A stand-in for libomp 7 and 8, which give every barrier kind 1, and end it late."""
    bench.shell("gcc -g -D_GNU_SOURCE -pthread old_ompt.c -ldl")
    bench.auto("./a.out")
    rows = [row for row in bench.lines("section") if row["kind"] == "region"]
    assert [(row["calls"], row.get("left_early")) for row in rows] == [("1", None), ("1", "1")]


def test_helper_threads_and_cancelled_tasks_of_libomp_are_no_regions(bench):
    require("clang")
    bench.shell("clang -g -O1 -fopenmp hidden_work.c")
    done = bench.auto("./a.out", OMP_CANCELLATION="true")
    assert (done.returncode, done.stderr) == (0, "")
    assert bench.tree() == {"cancel_tasks", "serial"}
    assert bench.values("calls")["cancel_tasks"] == 10


def test_a_runtime_without_our_tool_is_named_although_other_regions_are_seen(bench):
    require("clang")
    bench.shell("gcc -fopenmp -c hazards.c && clang -fopenmp known.c hazards.o")
    done = bench.auto("./a.out", OMP_TOOL="disabled", OMP_CANCELLATION="true")
    assert "[auto-runtime]" in done.stderr
    assert [line["note"] for line in bench.lines("note")] == ["auto-runtime"]


def test_the_cpu_time_of_threads_outside_regions_is_logged(bench):
    """The thread prints its own clock, which a stall of the host may take far past 0.03 s."""
    (bench.folder / "library.c").write_text("""#include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        void *burn(void *format) {
            struct timespec used = {0};
            while (used.tv_nsec < 30000000) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
            if (format) printf(format, used.tv_sec + used.tv_nsec / 1e9);
            return 0;
        }
        int main() {
            pthread_t other;
            pthread_create(&other, 0, burn, "%f");
        #pragma omp parallel num_threads(2)
            burn(0);
            return pthread_join(other, 0);
        }""")
    bench.shell("gcc -fopenmp -pthread library.c")
    used = float(bench.auto("./a.out").stdout)
    logged = float(bench.lines("auto")[0]["other_threads_cpu_seconds"])
    assert logged == pytest.approx(used, abs=0.015)


def test_immediate_exit_from_a_handler_that_interrupts_regions_and_malloc(bench):
    (bench.folder / "alarm.c").write_text("""#include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main() {
            signal(SIGALRM, _exit);
            for (int turn = 0; ; turn++) {
        #pragma omp parallel num_threads(2)
                free(malloc(5000));
                if (turn == 0) ualarm(2000, 0);
            }
        }""")
    bench.shell("gcc -fopenmp alarm.c")
    done = bench.auto("for turn in $(seq 20); do timeout -s KILL 20 ./a.out; echo $?; done")
    assert done.stdout == f"{signal.SIGALRM.value}\n" * 20
    assert len(parse_blocks(bench.log.read_text())) == 20
