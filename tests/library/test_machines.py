"""Machines that refuse to count, or stop counting."""

import errno
import re

import pytest

ONE = "start:1 work:100 stop:1"
SEVEN = "CPU_CYCLES,INST_RETIRED,L1D_CACHE,L2D_CACHE,BR_PRED,LD_SPEC,ST_SPEC"


def assert_time_only(run, code):
    assert (run.log.counts, run.log.rows[1, 0]["calls"]) == ({}, "1")
    assert float(run.log.rows[1, 0]["seconds"]) > 0
    assert set(run.log.refused.values()) == {code}
    assert run.stderr.count("\n") == 1


@pytest.mark.parametrize("level", [3, 4])
def test_paranoid(a72, level):
    before = f"sysctl -qw kernel.perf_event_paranoid={level}"
    run = a72.steps(f"omp:2 [ {ONE} ] finalize", before=before, PERF_EVENTS="cycles,task-clock")
    assert_time_only(run, "paranoid")
    assert f"is {level}," in run.message("paranoid")
    assert "sysctl kernel.perf_event_paranoid=2" in run.message("paranoid")


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS])
def test_a_containers_filter(anywhere, error):
    run = anywhere.steps(f"filter:{error} {ONE} finalize")
    assert_time_only(run, "filtered")
    assert "seccomp" in run.message("filtered")


def test_no_pmu(emulated, read_path):
    machine = emulated("no-pmu", read_path)
    assert_time_only(machine.steps(f"{ONE} finalize", PERF_EVENTS=SEVEN), "no-pmu")
    run = machine.steps(f"{ONE} finalize", PERF_EVENTS="cycles,task-clock")
    assert run.log.counted == ["task-clock"]
    assert "no PMU" in run.message("no-pmu")
    by_default = machine.steps(f"{ONE} finalize", PERF_EVENTS=None, PERF_STRICT=1)
    assert (by_default.log.counts, by_default.stderr) == ({}, "")


def test_every_counter_is_held(a72):
    run = a72.steps(f"hold:6 {ONE} finalize", root=True)
    assert_time_only(run, "counters-busy")
    assert "xospastop" in run.message("counters-busy")


def test_counters_taken_away_and_given_back(a72):
    run = a72.steps(
        f"{ONE} start:2 start:3 work:100 hold:6 work:100 release work:100 stop:3 "
        "start:4 work:100 stop:4 stop:2 "
        "hold:6 start:5 release work:100 stop:5 "
        "hold:6 release start:6 work:100 stop:6 finalize",
        root=True,
    )
    run.assert_work({(1, 0): 100, (4, 0): 100, (6, 0): 100})
    for section in (2, 3, 5):
        row = run.log.rows[section, 0]
        assert (row["gap"], row["calls"]) == ("counters-lost", "1")
    assert "withheld" in run.message("counters-lost")


def test_one_lost_call_withholds_the_whole_section(a72):
    run = a72.steps(f"{ONE} start:1 hold:6 release stop:1 {ONE} finalize", root=True)
    assert (run.log.counts, run.log.rows[1, 0]["calls"]) == ({}, "3")


def test_a_later_thread_finds_fewer_counters(a72):
    steps = f"init hold:4 threads:1 [ {ONE} ] release {ONE} finalize"
    run = a72.steps(steps, root=True, PERF_EVENTS=SEVEN, OMP_NUM_THREADS=1)
    run.assert_work({(1, 0): 100, (1, 1): 100})
    assert [key[0] for key in run.log.counts if key[2] == 1] == SEVEN.split(",")[:3]
    assert run.log.rows[1, 1]["gap"] == "no-counter"
    assert "Some threads" in run.message("no-counter")


def test_a_move_to_another_core_type(emulated, read_path):
    """A second PMU in sysfs, and events bound to CPU 0, stand in for big.LITTLE."""
    pmus = "tree/bus/event_source/devices"
    run = emulated("a72", read_path, cpus=3).steps(
        f"cpu:0 {ONE} start:2 work:10 cpu:2 work:10 cpu:0 stop:2 start:3 work:10 stop:3 "
        "cpu:2 start:4 work:10 stop:4 cpu:0 start:5 work:10 stop:5 finalize",
        before=f"mkdir -p {pmus}/big/format {pmus}/little; cd {pmus}; echo 0 >big/cpus; "
        "echo 1-2 >little/cpus; echo config1:1 >big/format/rdpmc; cd /tmp; "
        "cp /sys/bus/event_source/devices/armv8_pmuv3/type " + f"{pmus}/big",
        PERF_SYSFS="/tmp/tree",
        LD_PRELOAD="/work/stand_in.so",
        STAND_IN_CPU=0,
    )
    assert run.log.header["read"] == "syscall"
    assert [key[1] for key in run.log.counts] == [1, 3, 5]
    assert [run.log.rows[section, 0]["gap"] for section in (2, 4)] == ["other-core"] * 2
    assert "core type" in run.message("other-core")


MANY = "init threads:191 [ start:1 stop:1 meet only:0 [ open:200 ] meet ] finalize"


@pytest.mark.parametrize("read_path", ["syscall"])
def test_too_few_descriptors(a72):
    run = a72.steps(MANY, before="ulimit -n 1024", PERF_EVENTS=SEVEN)
    assert run.failed_steps == []
    assert [row["calls"] for row in run.log.rows.values()] == ["1"] * 191
    for (_, thread), row in run.log.rows.items():
        assert (("ST_SPEC", 1, thread) in run.log.counts) == (row.get("gap") != "descriptors")
    message = run.message("descriptors")
    assert "192 threads x 7 events need 1344" in message

    advised = a72.steps(MANY, before=re.search("`(.*)`", message)[1], PERF_EVENTS=SEVEN)
    assert (len(advised.log.counts), advised.stderr) == (191 * 7, "")


@pytest.mark.parametrize("read_path", ["syscall"])
def test_a_low_soft_limit_costs_no_counts_and_leaves_low_numbers_to_the_program(a72):
    run = a72.steps(MANY, before="ulimit -S -n 1024", PERF_EVENTS=SEVEN)
    assert (len(run.log.counts), run.stderr) == (191 * 7, "")
    assert run.printed("last file") < 1024


def test_too_little_locked_memory(emulated):
    """The kernel's own allowance is 129 pages, and 30 threads need 210."""
    steps = "init omp:30 [ start:1 work:100 stop:1 ] finalize"
    run = emulated("a72", "user").steps(steps, before="ulimit -l 0", PERF_EVENTS=SEVEN)
    run.assert_work({(1, thread): 100 for thread in range(30)})
    assert "ulimit -l 840" in run.message("locked-memory")
