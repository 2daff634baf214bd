"""PERF_FLUSH keeps the results of a killed job, and costs the job next to nothing."""

import re

import pytest

LOOP = "start:0 repeat:3 [ omp:2 [ start:1 work:100 stop:1 ] ]"
KILLED = {"after": "; ls; cat log.*t", "PERF_OUTPUT": "log"}


def test_a_snapshot_survives_sigkill_and_does_not_grow(a72):
    run = a72.steps(f"{LOOP} sleep:2000 signal:9", PERF_FLUSH=0.05, **KILLED)
    assert (run.log.header["snapshot"], run.log.tree) == ("1", {("0/1", 0): 3, ("0/1", 1): 3})
    files = re.findall(r"^log\S*t$", run.stdout, re.M)
    assert files == [f"log.{run.log.header['process']}.snapshot"]
    run.assert_work({(1, 0): 300, (1, 1): 300})
    assert float(run.log.rows[0, 0]["open_seconds"]) > 1.5


def test_snapshots_change_no_total_and_leave_no_file(anywhere):
    steps = "omp:2 [ repeat:20 [ start:1 pairs:200 stop:1 sleep:25 ] ] finalize"
    run = anywhere.steps(steps, after="; ls", PERF_FLUSH=0.002)
    assert run.log.tree == {(p, t): n for p, n in (("1", 20), ("1/9", 4000)) for t in (0, 1)}
    assert (len(run.log.counts), run.stderr, ".snapshot" in run.stdout) == (4, "", False)


@pytest.mark.parametrize(("sections", "seconds"), [(1, 1), (100, 1), (100, 4)])
def test_they_take_under_half_a_percent_of_the_run(emulated, sections, seconds):
    """The emulator's clock counts instructions, so a busy host does not change the result."""
    steps = f"omp:2 [ names:{sections} ] start:0 sleep:{1000 * seconds} stop:0 finalize"
    header = emulated("a72").steps(steps, PERF_FLUSH=0.001).log.header
    assert 0 < float(header["snapshot_seconds"]) < 0.005 * float(header["wall_seconds"])


def test_a_wait_for_a_snapshot_is_in_no_sections_own_time(host):
    """By system call the thread is nearly always inside start or stop, so it has to wait."""
    run = host.steps("start:1 pairs:400000 stop:1 finalize", PERF_FLUSH=0.01)
    outer, inner = run.log.rows[1, 0], run.log.rows[9, 0]
    parts = (outer["self_seconds"], outer["paused_seconds"], inner["seconds"])
    assert sum(map(float, parts)) == pytest.approx(float(outer["seconds"]), abs=1e-8)
    assert "paused_seconds" not in inner


def test_nothing_is_written_while_nothing_changes(emulated):
    run = emulated("a72").steps("start:1 stop:1 sleep:2000 signal:9", PERF_FLUSH=60, **KILLED)
    assert float(run.log.header["wall_seconds"]) < 0.5


def test_ranks_are_out_of_step_and_many_wait_longer(emulated):
    """The first pause is 6 ms for each rank, less up to half of that."""
    settings = "PERF_OUTPUT=log PMI_RANK=$rank PMI_SIZE=200 PERF_FLUSH=60"
    job = f"{settings} steps start:1 sleep:1300 signal:9"
    run = emulated("a72").run(f"for rank in 0 1 2 3 4 5; do {job} & done; wait; cat log.*t")
    times = [float(block.header["wall_seconds"]) for block in run.blocks]
    assert (len(times), min(times) > 0.59) == (6, True)
    assert max(times) - min(times) > 0.05


def test_a_program_with_one_thread_hears_how_to_keep_its_fast_paths(host):
    steps = "start:1 stop:1 finalize"
    assert "PERF_FLUSH=0" in host.steps(steps, PERF_FLUSH=60).message("extra-thread")
    assert host.steps(steps, PERF_FLUSH=0).stderr == ""
    assert host.steps(f"omp:2 [ work:1 ] {steps}", PERF_FLUSH=60).stderr == ""


def test_the_snapshot_thread_does_not_outlive_the_program(host):
    run = host.run("PERF_FLUSH=0.05 timeout -s KILL 60 steps start:1 stop:1 end-thread")
    assert run.log.tree == {("1", 0): 1}


@pytest.mark.parametrize("setting", ["soon", "-1", "0,5"])
def test_a_bad_interval(host, setting):
    assert "seconds" in host.steps("start:1 stop:1 finalize", PERF_FLUSH=setting).message("flush")
