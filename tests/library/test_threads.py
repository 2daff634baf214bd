"""Every thread has its own exact row."""

import re

import pytest

from support import PROGRAMS, ROOT, Host, shell

SHARE = "start:1 share:100 stop:1"


def work_by_row(run):
    return sorted(count for key, count in run.log.counts.items() if key[0] == run.machine.event)


def test_pthreads_get_numbers_that_no_openmp_thread_has(anywhere):
    run = anywhere.steps(f"init threads:3 [ meet {SHARE} ] finalize", OMP_NUM_THREADS=4)
    assert sorted(run.log.rows) == [(1, 4), (1, 5), (1, 6)]
    assert work_by_row(run) == [anywhere.about(units) for units in (100, 200, 300)]


def test_a_team_that_grows_shrinks_and_grows(anywhere):
    """During the sleep, the threads that libgomp no longer needs end."""
    teams = " ".join(f"omp:{size} [ {SHARE} ]" for size in (2, 4, 2))
    run = anywhere.steps(f"init {teams} sleep:300 omp:5 [ {SHARE} ] finalize", OMP_NUM_THREADS=2)
    run.assert_work({(1, 0): 400, (1, 1): 800, (1, 2): 600, (1, 3): 800, (1, 4): 500})


def test_nested_teams(anywhere):
    steps = "init omp:2 [ omp:3 [ start:1 work:100 stop:1 arrive await:6 ] ] finalize"
    run = anywhere.steps(steps, OMP_MAX_ACTIVE_LEVELS=2, OMP_NUM_THREADS=2)
    run.assert_work({(1, thread): 100 for thread in range(6)})


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_numbers_and_team_calls_under_each_runtime(host, host_build, tmp_path, compiler):
    machine = Host(host_build(compiler), tmp_path)
    runtime = {"gcc": "libgomp", "clang": "libomp"}[compiler]
    assert runtime in machine.run(f"ldd {machine.folder}/steps").stdout
    steps = f"init team-start:2 omp:4 [ {SHARE} ] team-stop:2 finalize"
    run = machine.steps(steps, OMP_NUM_THREADS=4)
    run.assert_work({(section, t): 100 * (t + 1) for section in (1, 2) for t in range(4)})


def test_team_calls(anywhere):
    steps = "team-start:1 omp:3 [ share:200 ] team-stop:1 finalize"
    run = anywhere.steps(steps, OMP_NUM_THREADS=3)
    run.assert_work({(1, 0): 200, (1, 1): 400, (1, 2): 600})
    assert {row["team"] for row in run.log.rows.values()} == {"1"}
    assert run.log.header["wait"] == "passive"


@pytest.mark.parametrize("between", ["", "omp:2 [ work:1 ]"])
def test_a_team_stop_after_the_team_has_shrunk(anywhere, between):
    steps = f"team-start:1 omp:4 [ share:200 ] set-threads:2 {between} team-stop:1 finalize"
    run = anywhere.steps(steps, OMP_NUM_THREADS=4)
    assert (run.log.tree, run.stderr) == ({("1", thread): 1 for thread in range(4)}, "")
    assert run.log.counts[anywhere.event, 1, 3] == anywhere.about(800)


def test_team_calls_on_a_stand_in_for_fujitsus_runtime(host):
    link = f"-L{host.folder} -Wl,-rpath,{host.folder} -lperf_helper"
    shell(f"cc -I{ROOT} {PROGRAMS}/fujitsu_team.c {link} -o team", host.scratch)
    assert host.run("./team").log.tree == {("1", thread): 1 for thread in range(3)}


def test_a_background_thread_is_no_child_of_the_serial_section(anywhere):
    """Meanwhile the serial thread overlaps two sections, which moves its open calls."""
    overlap = "start:1 start:2 sleep:2 stop:1 stop:2"
    background = "detached:1 [ repeat:100000 [ pairs:5 arrive sleep:1 ] ]"
    steps = f"init {background} repeat:10 [ {overlap} ] await:1 finalize"
    run = anywhere.steps(steps, OMP_NUM_THREADS=1)
    assert set(run.log.tree) == {("1", 0), ("2", 0), ("9", 1)}
    assert re.findall(r" thread=(\d) role=(\w+)", run.stdout) == [("0", "serial"), ("1", "other")]


@pytest.mark.parametrize("anywhere", ["tsan"], indirect=True)
def test_workers_measure_while_the_serial_thread_moves_its_calls(anywhere):
    team = "omp:2 [ only:0 [ sleep:1 stop:1 stop:2 ] only:1 [ pairs:2000 ] ]"
    log = anywhere.steps(f"repeat:10 [ start:1 start:2 {team} ] finalize").log
    assert log.rows[9, 1]["calls"] == "20000"


def test_each_threads_cpus_are_logged(emulated):
    steps = "cpu:2 init omp:2 [ start:1 stop:1 only:1 [ cpu:0 ] ] finalize"
    run = emulated("a72", cpus=3).steps(steps)
    assert re.findall(r" role=(\w+) cpus=(\S+)", run.stdout) == [("serial", "2"), ("worker", "0")]


def test_team_calls_inside_a_parallel_region_are_refused(anywhere):
    run = anywhere.steps("init omp:2 [ team-start:1 ] finalize")
    assert run.failed_steps == ["team-start:1"] * 2
    assert "serial code" in run.message("no-team")


def test_ended_threads_keep_their_rows_and_give_back_descriptors(anywhere):
    worker = "start:5 start:1 work:100 stop:1 stop:5 meet only:0 [ descriptors:1 ] meet"
    run = anywhere.steps(f"init threads:4 [ {worker} ] descriptors:2 finalize descriptors:3")
    assert [run.printed(f"descriptors{moment}") for moment in (1, 2, 3)] == [5, 1, 0]
    assert work_by_row(run) == [anywhere.about(100)] * 8
    assert [row.get("parent") for row in run.log.rows.values()] == ["5", None] * 4


@pytest.mark.parametrize("anywhere", ["host", "asan", "tsan"], indirect=True)
def test_a_thousand_threads_at_once(anywhere):
    steps = "init threads:1000 [ start:1 meet stop:1 pairs:3 ] finalize"
    log = anywhere.steps(steps, before="ulimit -n 4096").log
    assert sorted(row["calls"] for row in log.rows.values()) == ["1"] * 1000 + ["3"] * 1000
    assert len(log.counts) == 2000


def test_finalize_while_other_threads_measure(anywhere):
    others = "detached:3 [ pairs:1 arrive pairs:1000000000 ] await:3"
    run = anywhere.steps(f"init {others} sleep:30 finalize sleep:30")
    assert run.log.rows
    assert len(run.log.counts) == sum(row["calls"] != "0" for row in run.log.rows.values())


def test_sparse_cpu_numbers(emulated, read_path):
    machine = emulated("a72", read_path, cpus=3)
    offline = "/sys/devices/system/cpu/cpu1/online"
    run = machine.steps(
        "cpu:2 init omp:2 [ start:1 share:2 stop:1 ] finalize",
        before=f"echo 0 >{offline}",
        after=f"; echo 1 >{offline}",
        PERF_EVENTS="page-faults,INST_RETIRED",
        WORK="faults",
    )
    # Instructions are inexact with several emulated CPUs; page faults are not.
    faults = [run.log.counts["page-faults", 1, thread] for thread in (0, 1)]
    assert faults == pytest.approx([200, 400], abs=5)
    assert run.log.counted == ["page-faults", "INST_RETIRED"]
