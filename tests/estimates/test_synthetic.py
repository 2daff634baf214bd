"""Synthetic logs in which each thread counted one set. The true totals follow from arithmetic."""

import csv
import json
import math

import pytest

from analyzer.synthetic import codes, count, metric, path, process, row
from perf_helper.advice.findings import FindingChanges, find_findings
from perf_helper.analysis.compare import Comparison

FLOPS, REFILLS, ENERGY = "FP_SCALE_OPS_SPEC", "L2D_CACHE_REFILL", "EA_MEMORY"
# What one second of the kernel counts. On A64FX, a scalable operation is 4 FLOP.
KERNEL = {
    "CPU_CYCLES": 2e9,
    "INST_RETIRED": 2e9,
    FLOPS: 1e9,
    "FP_FIXED_OPS_SPEC": 0,
    REFILLS: 4e7,
    "L2D_CACHE_WB": 2e7,
    "L2D_SWAP_DM": 5e6,
    "L2D_CACHE_MIBMCH_PRF": 5e6,
    ENERGY: 1e6,
}
SETS = [
    [FLOPS, "FP_FIXED_OPS_SPEC"],
    [REFILLS, "L2D_CACHE_WB", "L2D_SWAP_DM", "L2D_CACHE_MIBMCH_PRF"],
    [ENERGY],
]
ON_ALL_THREADS = ["CPU_CYCLES", "INST_RETIRED"]


def set_of(thread, rank=0):
    """Six threads count the sets 0, 1, 2, 1, 2 and 0."""
    return (thread + thread // 3 + rank) % 3


def counted(thread, seconds, rank=0, common=ON_ALL_THREADS, **rates):
    events = [*common, *SETS[set_of(thread, rank)]]
    return {name: seconds * {**KERNEL, **rates}[name] for name in events}


def worker(thread, seconds=1, rank=0, rates=(), common=ON_ALL_THREADS, **keys):
    counts = counted(thread, seconds, rank, common, **dict(rates))
    keys = {"node": 0, "path": "1", "set": set_of(thread, rank), **keys}
    return row(counts, thread=thread, seconds=seconds, **keys)


def one_run(*rows, **header):
    lines = [f"event={name} status=counted" for name in KERNEL]
    return process(*rows, cpu="a64fx", sets=3, lines=lines, **header)


def team(threads=6, rank=None, pass_=1, **keys):
    rows = (worker(n, rank=rank or 0, **keys) for n in range(threads))
    return one_run(*rows, rank=rank, pass_=pass_)


def assert_estimate(found, true, threads):
    assert (found.status, found.counted_threads) == ("estimate", threads)
    assert found.value == pytest.approx(true)
    assert 0.5 * true < found.low <= true < found.high < 1.5 * true


def assert_withheld(analysis, words):
    found = metric(analysis, "gflops")
    assert (found.status, math.isnan(found.value), math.isnan(found.low)) == ("missing", True, True)
    assert words in found.note
    assert "`perf-helper run --metrics flops -- COMMAND` measures it exactly" in found.note
    assert "not-carried" in codes(analysis)


@pytest.mark.parametrize("amounts", [[1] * 6, [1, 2, 3, 4, 5, 6], [1, 3, 5, 7, 9, 11]])
def test_work_that_differs_in_amount_is_extrapolated_in_proportion(analyse, amounts):
    analysis = analyse(one_run(*(worker(n, amount) for n, amount in enumerate(amounts))))
    total, longest = sum(amounts), max(amounts)
    assert_estimate(count(analysis, REFILLS), 4e7 * total, 2)
    assert_estimate(metric(analysis, "gflops"), 4 * total / longest, 2)
    assert_estimate(metric(analysis, "mem_read_gbs"), 256 * 3e7 / 1e9 * total / longest, 2)
    assert "estimated from 2 of 6 threads" in metric(analysis, "gflops").note
    assert count(analysis, REFILLS).raw_value == 4e7 * (amounts[1] + amounts[3])

    instructions = count(analysis, "INST_RETIRED")
    assert (instructions.status, instructions.value) == ("ok", 2e9 * total)
    assert metric(analysis, "ipc").status == "ok"
    assert math.isnan(metric(analysis, "ipc").low)


def test_a_thread_shows_only_what_it_counted(analyse):
    analysis = analyse(team(), by="thread")
    assert (count(analysis, FLOPS, thread=5).status, count(analysis, FLOPS, thread=5).value) == (
        "ok",
        1e9,
    )
    other = metric(analysis, "gflops", thread=1)
    assert math.isnan(other.value)
    assert "this thread counted another set" in other.note
    assert analysis.metrics["low"].isna().all()


def test_dynamic_scheduling_changes_the_calls_and_is_still_alike(analyse):
    analysis = analyse(one_run(*(worker(n, n + 1, calls=10 * (n + 1)) for n in range(6))))
    assert_estimate(count(analysis, REFILLS), 4e7 * 21, 2)


@pytest.mark.parametrize(
    ("odd_one", "words"),
    [
        (worker(1, rates={"INST_RETIRED": 1e9}), "instructions per cycle differ"),
        (worker(1, calls=1000), "calls differ"),
        (worker(1, 100), "did far less than others"),
        (worker(0, rates={FLOPS: 0}), "those that counted disagree"),
        (worker(1, common=["CPU_CYCLES"]), "needs cycles and instructions from all"),
    ],
)
def test_one_unlike_thread_withholds_the_value(analyse, odd_one, words):
    others = (worker(n) for n in range(6) if n != odd_one[0]["thread"])
    assert_withheld(analyse(one_run(odd_one, *others)), words)


def test_a_master_only_section_has_its_own_set_and_no_other(analyse):
    analysis = analyse(one_run(worker(1)))
    assert_withheld(analysis, "this section ran on too few threads")
    assert (count(analysis, REFILLS).status, count(analysis, REFILLS).value) == ("ok", 4e7)


def test_spinning_threads_extrapolate_by_cycles_where_the_set_shows_that_it_fits(analyse):
    # Each set has threads of both kinds, whose arithmetic is the same.
    rows = (worker(n, rates={"INST_RETIRED": 2e9 * (1 + (n < 4))}) for n in range(12))
    assert_estimate(count(analyse(one_run(*rows)), FLOPS), 12e9, 4)


def spinning_team(slowest_ipc, refills):
    """24 threads with one amount of arithmetic, which wait ever longer. Thread 2 waits least."""
    ipcs = [slowest_ipc if n == 2 else 1 + n / 24 for n in range(24)]
    rates = [{"INST_RETIRED": 2e9 * ipc, REFILLS: refills(ipc)} for ipc in ipcs]
    return one_run(*(worker(n, rates=each) for n, each in enumerate(rates)))


def test_a_count_that_is_steady_over_many_ipcs_is_extrapolated_a_little_beyond_them(analyse):
    analysis = analyse(spinning_team(0.7, lambda ipc: 4e7))
    assert_estimate(count(analysis, FLOPS), 24e9, 8)
    assert_estimate(metric(analysis, "mem_read_gbs"), 24 * 256 * 3e7 / 1e9, 8)


def test_no_count_is_extrapolated_far_beyond_the_ipcs_of_its_threads(analyse):
    assert_withheld(analyse(spinning_team(0.3, lambda ipc: 4e7)), "instructions per cycle differ")


def test_a_count_that_follows_ipc_is_not_extrapolated_beyond_it_nor_are_its_corrections(analyse):
    analysis = analyse(spinning_team(0.7, lambda ipc: 4e7 / ipc**3))
    for event in (REFILLS, "L2D_CACHE_WB"):
        assert math.isnan(count(analysis, event).value)


def test_a_master_with_serial_code_does_not_stand_for_the_workers(analyse):
    master = worker(0, 1.2, rates={FLOPS: 1e9 / 1.2})
    analysis = analyse(one_run(master, *(worker(n) for n in range(1, 9))))
    assert count(analysis, FLOPS).value == pytest.approx(9e9)


def test_two_threads_with_one_count_show_that_the_masters_instructions_are_no_work(analyse):
    master = worker(0, rates={"INST_RETIRED": 2.4e9})
    analysis = analyse(one_run(master, *(worker(n) for n in range(1, 6))))
    assert count(analysis, FLOPS).value == pytest.approx(6e9)


def test_a_finding_is_not_gone_while_its_bounds_leave_it_open(analyse):
    # The threshold is 60% of 256 GB/s. These make 84% and 59%.
    before, after = (analyse(team(12, rates={REFILLS: refills})) for refills in (6e7, 3.92e7))
    (change,) = (each for each in FindingChanges(before, after).of(1, 1) if "peak" in each.rule)
    assert (change.state, "from ~84% to ~59%" in change.text) == ("unclear", True)


def test_a_node_counts_once_and_is_exact(analyse):
    energy = count(analyse(one_run(*(worker(n, node=n // 6) for n in range(12)))), ENERGY)
    assert (energy.status, energy.value) == ("ok", 2e6)


def test_a_node_that_no_thread_read_has_no_total(analyse):
    energy = count(analyse(one_run(*(worker(n, node=n // 2) for n in range(6)))), ENERGY)
    assert math.isnan(energy.value)
    assert "on some node no thread counted it" in energy.note


def test_a_node_that_was_read_for_part_of_the_time_is_not_exact(analyse):
    def energy(longest):
        return count(analyse(one_run(worker(0, longest), worker(1), worker(2))), ENERGY)

    assert_estimate(energy(1.1), 1.1e6, 1)
    assert math.isnan(energy(2).value)
    assert "only part of the section's time" in energy(2).note


def test_ranks_are_estimated_from_their_own_threads(analyse):
    analysis = analyse(team(rank=0) + team(rank=1, seconds=2))
    assert_estimate(count(analysis, FLOPS), 18e9, 4)
    for rank, true in enumerate([6e9, 12e9]):
        assert_estimate(count(analysis.regroup("rank"), FLOPS, rank=rank), true, 2)


def test_call_paths_are_estimated_apart(analyse):
    rows = []
    for thread in range(6):
        rows += [
            worker(thread, 1),
            worker(thread, 4, section=2, calls=2, path=None),
            path("1/2", counted(thread, 1), thread, seconds=1),
            path("2", counted(thread, 3), thread, seconds=3),
        ]
    counts = analyse(one_run(*rows), by="path").counts
    found = counts[(counts["event"] == FLOPS) & (counts["section"] == 2)].sort_values("value")
    for each, true in zip(found.itertuples(), [6e9, 18e9]):
        assert_estimate(each, true, 2)
    assert len(found) == 2


def test_repeats_use_the_same_threads_and_so_do_not_narrow_the_bounds(analyse):
    once = metric(analyse(team()), "gflops")
    twice = metric(analyse(team() + team(pass_=2)), "gflops")
    assert (twice.samples, twice.counted_threads) == (2, 2)
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


def test_a_pass_that_measured_an_event_replaces_its_estimate(analyse):
    counts = {"CPU_CYCLES": 2e9, FLOPS: 1.01e9, "FP_FIXED_OPS_SPEC": 0}
    exact = process(*(row(counts, thread=n, path="1") for n in range(6)), cpu="a64fx", pass_=2)
    found = metric(analyse(team() + exact), "gflops")
    assert (found.status, found.value) == ("ok", pytest.approx(6 * 4 * 1.01))


def test_diff_reports_a_change_only_beyond_the_bounds(analyse):
    def moved(refills):
        after = analyse(team(rates={REFILLS: refills}))
        changes = Comparison(analyse(team()), after).sections[1].moved
        return {change.before.metric for change in changes}

    assert moved(4.6e7) == set()
    assert moved(8e7) >= {REFILLS}


def test_a_finding_may_rest_on_an_estimate(analyse):
    analysis = analyse(team(12, rates={REFILLS: 6e7}))
    assert metric(analysis, "mem_gbs").value == pytest.approx(12 * 256 * 7e7 / 1e9)  # of 256
    first = find_findings(analysis)[0]
    assert "GB/s" in first.text
    assert "(estimated)" in first.text


def test_every_format_marks_an_estimate(command, save):
    def report(*options):
        return command("report", *options, save(team()))[1]

    document = json.loads(report("--format", "json"))
    (found,) = (each for each in document["metrics"] if each["metric"] == "gflops")
    assert (found["status"], found["counted_threads"]) == ("estimate", 2)
    assert 23 < found["low"] < 24 < found["high"] < 25
    low, high = math.floor(10 * found["low"]) / 10, math.ceil(10 * found["high"]) / 10

    text = report("--format", "csv", "--debug")
    rows = {each["metric"]: each for each in csv.DictReader(text.splitlines())}
    assert list(rows["gflops"]) == ["section", "name", "metric", "value", "unit", "note"]
    assert rows["gflops"]["note"] == f"estimated from 2 of 6 threads; bounds {low}..{high}"
    assert float(rows[f"raw:{FLOPS}"]["value"]) == 2e9

    assert "~24.0" in report()
    for options in (["--detail"], ["--format", "html"]):
        text = report(*options)
        assert f"{low}..{high}" in text
        assert "estimated from 2 of 6 threads" in text


def test_without_sets_nothing_is_estimated_and_no_table_grows(analyse):
    analysis = analyse(process(*(worker(n, set=None) for n in range(6)), cpu="a64fx"))
    assert "missing for some threads" in metric(analysis, "gflops").note
    assert not {"low", "raw_value"} & {*analysis.metrics, *analysis.counts}


def test_a_clock_in_one_set_does_not_make_an_even_team_look_uneven(analyse):
    rows = [worker(n, team=1, rates={"CPU_CYCLES": 1e9}) for n in range(6)]
    for thread in (0, 5):
        rows[thread][1]["task-clock"] = 1e9
    assert metric(analyse(one_run(*rows)), "thread_imbalance").value == pytest.approx(1)
