"""Counts against known work: 2 instructions a turn when emulated, a fault a page on the host."""

import time

import pytest

NESTED = (
    "init omp:3 [ start:1 share:100 repeat:4 [ start:2 share:50 stop:2 ] stop:1 ] finalize",
    {(1, t): 300 * (t + 1) for t in range(3)} | {(2, t): 200 * (t + 1) for t in range(3)},
)


@pytest.mark.parametrize("cpu", ["a64fx", "a72", "graviton3"])
def test_nested_sections_on_three_threads(emulated, cpu, read_path):
    events = "CPU_CYCLES,L1D_CACHE,L2D_CACHE,BR_PRED,INST_SPEC,INST_RETIRED"
    run = emulated(cpu, read_path).steps(NESTED[0], PERF_EVENTS=events)
    run.assert_work(NESTED[1])
    assert run.log.header["read"] == read_path
    assert run.log.counted == events.split(",")
    assert [run.log.rows[section, 2]["calls"] for section in (1, 2)] == ["1", "4"]
    assert run.stderr == ""


def test_every_counter_register_of_a_full_group(emulated, read_path):
    """Instructions are read from each of the eight counters in turn, and cycles from their own."""
    others = ["L1D_CACHE", "L2D_CACHE", "BR_PRED", "INST_SPEC", "LD_SPEC", "ST_SPEC", "FP_SPEC"]
    for place in range(8):
        events = ",".join([*others[:place], "INST_RETIRED", *others[place:], "CPU_CYCLES"])
        machine = emulated("a64fx", read_path)
        run = machine.steps("start:1 work:100 stop:1 finalize", PERF_EVENTS=events)
        run.assert_work({(1, 0): 100})
        assert run.log.counts["CPU_CYCLES", 1, 0] == machine.about(100)
        assert {run.log.counts[event, 1, 0] for event in others} == {0}


def test_across_a_32_bit_wrap(emulated):
    """The short calls between the long ones read registers on both sides of each overflow."""
    steps = "start:1 repeat:44 [ start:2 work:1000 stop:2 ] stop:1 finalize"
    run = emulated("a72", "user").steps(steps)
    assert run.log.header["read"] == "user"
    assert run.log.counts["INST_RETIRED", 1, 0] > 2**32
    run.assert_work({(1, 0): 44_000, (2, 0): 44_000})


def test_wall_time(a72):
    """One emulated instruction takes one nanosecond."""
    run = a72.steps("start:1 work:500 stop:1 start:2 sleep:50 stop:2 finalize")
    assert float(run.log.rows[1, 0]["seconds"]) == pytest.approx(0.05, rel=0.02)
    assert float(run.log.rows[2, 0]["seconds"]) >= 0.05
    assert run.log.counts["INST_RETIRED", 2, 0] < 100_000


def test_wall_time_on_the_host_lies_between_the_sleep_and_the_whole_run(host):
    began = time.monotonic()
    run = host.steps("start:1 sleep:400 stop:1 finalize")
    assert 0.4 <= float(run.log.rows[1, 0]["seconds"]) <= time.monotonic() - began


def test_logged_pair_cost_is_that_of_a_pair(a72):
    batches = range(10, 18)  # the guest kernel's own work lengthens some of them
    run = a72.steps(" ".join(f"start:{n} pairs:2000 stop:{n}" for n in batches) + " finalize")
    each = min(float(run.log.rows[n, 0]["seconds"]) for n in batches) * 1e9 / 2000
    assert int(run.log.header["pair_ns"]) == pytest.approx(each, rel=0.1)


def test_overlapping_sections(anywhere):
    run = anywhere.steps(
        "start:0 start:1 work:100 start:99 work:200 stop:1 work:400 stop:99 stop:0 finalize"
    )
    run.assert_work({(0, 0): 700, (1, 0): 300, (99, 0): 600})
    assert {row["self"] for row in run.log.rows.values()} == {"overlap"}


def test_exclusive_counts_with_a_child_of_two_parents(anywhere):
    child = "start:3 work:100 stop:3"
    run = anywhere.steps(
        f"repeat:2 [ start:1 work:100 {child} stop:1 start:2 work:200 {child} {child} stop:2 ] "
        f"{child} finalize"
    )
    run.assert_work({(1, 0): 400, (2, 0): 800, (3, 0): 700})
    for section, units in ((1, 200), (2, 400)):
        row = run.log.rows[section, 0]
        event, count = row["self_counts"].split(":")
        assert (event, int(count)) == (anywhere.event, anywhere.about(units))
        assert 0 < float(row["self_seconds"]) < float(row["seconds"])
    assert (run.log.rows[3, 0]["self"], run.log.rows[3, 0]["parents"]) == ("all", "many")


def test_exclusive_counts_are_exactly_the_difference(anywhere):
    log = anywhere.steps("start:1 work:1 repeat:3 [ start:2 work:1 stop:2 ] stop:1 finalize").log
    outer, inner = (log.counts[anywhere.event, section, 0] for section in (1, 2))
    assert log.rows[1, 0]["self_counts"] == f"{anywhere.event}:{outer - inner}"
    assert log.rows[2, 0]["parent"] == "1"
    assert "parent" not in log.rows[1, 0]


def test_software_and_hardware_events_share_a_group(a72):
    events = "task-clock,INST_RETIRED,page-faults"
    run = a72.steps("start:1 work:200 stop:1 finalize", PERF_EVENTS=events)
    run.assert_work({(1, 0): 200})
    assert run.log.counts["task-clock", 1, 0] == pytest.approx(20_000_000, rel=0.02)
    assert run.log.header["read"] == "syscall"


def test_perf_read_forces_the_system_call(emulated):
    run = emulated("a72", "user").steps("start:1 work:100 stop:1 finalize", PERF_READ="syscall")
    assert run.log.header["read"] == "syscall"
    run.assert_work({(1, 0): 100})


def test_user_access_revoked_in_a_section(emulated):
    steps = "start:1 work:200 user-access:0 work:200 stop:1 start:2 work:100 stop:2 finalize"
    run = emulated("a72", "user").steps(steps, root=True)
    assert (run.log.header["read"], run.failed_steps) == ("user", [])
    run.assert_work({(1, 0): 400, (2, 0): 100})


@pytest.mark.parametrize(("pairs", "events"), [(10_000_000, []), (200_000, ["page-faults"])])
def test_millions_of_pairs_lose_nothing_and_take_no_memory(host, pairs, events):
    steps = f"pairs:1000 memory:1 pairs:{pairs - 1000} memory:2 finalize"
    run = host.steps(steps, PERF_EVENTS=",".join(events) or "none")
    assert (int(run.log.rows[9, 0]["calls"]), run.log.counted) == (pairs, events)
    assert run.printed("kib2") - run.printed("kib1") < 1024  # 8 bytes a call would be more
