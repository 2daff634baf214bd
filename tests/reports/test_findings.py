"""Findings and peaks, on synthetic logs."""

from collections import Counter

import pytest

from analyzer.synthetic import block, metric, path, process, row
from perf_helper.advice.findings import find_findings, hot_sections
from perf_helper.advice.rules import DERIVED, Figures, load_rules
from perf_helper.analysis.peaks import Limit, find_roofs
from perf_helper.model.cpus import cpu_names
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.formula import names, parse

SELFTEST = """# perf_helper selftest format=1 cpu=a64fx
# perf_helper peak threads=1 gflops=60 gbs=50
# perf_helper peak threads=48 gflops=2400 gbs=800
"""


def found(analysis, **options):
    return find_findings(analysis, **options)


def findings(analysis):
    return {each.rule: each.text for each in found(analysis)}


def gains(analysis):
    return [(each.section, each.rule, pytest.approx(each.seconds)) for each in found(analysis)]


def streaming(lines):
    """One thread for a second in one CMG, whose peak is 1024 / 4 = 256 GB/s, or 1e9 lines."""
    counts = {"CPU_CYCLES": 2e9, "LD_COMP_WAIT_L2_MISS": 1.24e9, "L2D_CACHE_REFILL": lines}
    counts.update(L2D_SWAP_DM=0, L2D_CACHE_MIBMCH_PRF=0, L2D_CACHE_WB=0)
    return block(row(counts, node=4), cpu="a64fx")


def test_bandwidth_is_told_from_latency(analyse):
    assert findings(analyse(streaming(0.81e9))) == {
        "bandwidth_bound": "62% of cycles wait on memory, at 81% of peak bandwidth "
        "(256 GB/s, CPU data)."
    }
    assert "at only 10% of peak" in findings(analyse(streaming(0.1e9)))["latency_bound"]


def test_a_peak_that_the_traffic_disproves_is_not_cited(analyse):
    assert findings(analyse(streaming(3.2e9))) == {"memory_bound": "62% of cycles wait on memory."}


def threads(times, **keys):
    return [row(thread=number, seconds=time, **keys) for number, time in enumerate(times)]


def test_the_slow_thread_is_named(analyse):
    times = [1] * 7 + [2.18]  # 2.18 / (9.18 / 8) = 1.9
    expected = {"slow_thread": "Thread 7 takes 1.9 times the mean."}
    assert findings(analyse(block(*threads(times)))) == expected


def test_no_thread_is_blamed_when_another_is_slow_in_each_pass(analyse):
    log = block(*threads([3, 1])) + block(*threads([1, 3]))
    assert list(findings(analyse(log))) == ["wandering_slow_thread"]


def ranks(*times_of_ranks, **keys):
    return "".join(block(*threads(times, **keys), rank=n) for n, times in enumerate(times_of_ranks))


@pytest.mark.parametrize("team", [None, 1])
def test_the_slow_rank_is_named_and_gets_advice_on_ranks(analyse, team):
    (finding,) = found(analyse(ranks([0.1, 0.1], [0.1, 0.1], [0.1, 0.1], [0.4, 0.4], team=team)))
    assert finding.text == "Rank 3 takes 2.3 times the mean of the ranks."  # 0.4 / 0.175
    assert finding.seconds == pytest.approx(0.4 - 0.175)
    assert "ranks" in finding.next_step
    assert "schedule" not in finding.next_step


def test_uneven_threads_in_even_ranks_blame_no_rank(analyse):
    assert findings(analyse(ranks([3, 3], [1, 3]))) == {
        "slow_thread": "Rank 1 thread 1 takes 1.5 times its rank's mean."
    }


def test_no_rank_is_blamed_when_another_is_slow_in_each_pass(analyse):
    assert list(findings(analyse(ranks([3], [1]) + ranks([1], [3])))) == ["wandering_slow_rank"]


def test_one_slow_call(analyse):
    def calls(longest):
        return analyse(process(row(calls=10, seconds=4, path=1, shortest=0.1, longest=longest)))

    assert findings(calls(3.1)) == {"slow_call": "One call of 10 takes 3.1 s of the 4 s."}
    assert list(findings(calls(1.2))) == ["none"]
    preempted = process(row(calls=10, seconds=0.02, path=1, shortest=0.001, longest=0.011))
    assert list(findings(analyse(preempted))) == ["none"]


def test_share_of_sve(analyse):
    counts = {"CPU_CYCLES": 1000, "FP_SCALE_OPS_SPEC": 20, "FP_FIXED_OPS_SPEC": 920}
    log = block(row(counts), cpu="a64fx")  # 20 x 512 / 128 = 80 of 1,000
    assert findings(analyse(log)) == {"little_sve": "8% of FLOPs use SVE."}


def test_heavy_overhead_silences_the_other_rules(analyse):
    log = block(*threads([1, 3], calls=1000), pair_ns=1_000_000)  # 2 s of 4
    assert list(findings(analyse(log))) == ["none"]


STALLED = {"CPU_CYCLES": 100, "STALL_BACKEND_MEM": 60}
UNTRUSTED = {
    "team calls": block(*threads([1, 3], team=1)),
    "out of range": block(row({**STALLED, "STALL_BACKEND_MEM": 160})),
    "cut off": block(row(STALLED)).replace("# perf_helper end\n", ""),
    "left open": block(row(STALLED, open=1)),
}


@pytest.mark.parametrize("case", UNTRUSTED)
def test_no_finding_rests_on_a_flagged_metric(analyse, case):
    ((rule, text),) = findings(analyse(UNTRUSTED[case])).items()
    assert rule == "none" and "Flagged" in text


@pytest.mark.parametrize(
    ("fixed", "cycles", "expected"),
    [
        (900, 1000, {"little_sve": "10% of FLOPs use SVE (estimated)."}),
        (900 * 1.5, 1500, {"little_sve": "10% of FLOPs use SVE (estimated)."}),  # 20% at most
        (125, 1000, {"little_sve": "44% of FLOPs use SVE (estimated)."}),
    ],
)
def test_an_estimate_serves_if_the_rule_holds_between_its_bounds(analyse, fixed, cycles, expected):
    scalable = block(row({"CPU_CYCLES": 1e6, "FP_SCALE_OPS_SPEC": 50e3}))  # 256 bits: twice that
    other = block(row({"CPU_CYCLES": cycles * 1e3, "FP_FIXED_OPS_SPEC": fixed * 1e3}))
    assert findings(analyse(scalable + other)) == expected


def test_a_cause_that_the_bounds_leave_open_is_not_ruled_out(analyse):
    scalable = block(row({"CPU_CYCLES": 1e6, "FP_SCALE_OPS_SPEC": 50e3}))
    other = block(row({"CPU_CYCLES": 1.5e6, "FP_FIXED_OPS_SPEC": 187.5e3}))  # 44%, and 64% at most
    assert "scalar code" in findings(analyse(scalable + other))["none"]


@pytest.mark.parametrize("cpu", ["a64fx", "graviton2", "grace", "cortex-a72"])
def test_nothing_stands_out_only_if_the_default_counts_are_there(analyse, cpu):
    bare = analyse(block(row({"CPU_CYCLES": 1e9}), cpu=cpu))
    assert "too little was measured" in findings(bare)["none"]
    assert found(bare)[0].next_step.endswith("`perf-helper run --metrics summary -- COMMAND`.")
    counts = {event: 1e3 for each in bare.catalog.select("summary") for event in each.events}
    counts.update(CPU_CYCLES=1e9, INST_RETIRED=1e9, OP_SPEC=4e3)
    counts.update({"LD_COMP_WAIT": 4e3, "L2D_CACHE_REFILL": 4e3} if cpu == "a64fx" else {})
    counts.update(
        {"STALL_SLOT_BACKEND": 1.5e9, "STALL_SLOT_FRONTEND": 1.5e9, "OP_RETIRED": 3.5e3}
        if cpu == "grace"
        else {}
    )
    whole = analyse(block(row(counts), cpu=cpu))
    assert findings(whole) == {"none": "Nothing stands out in what was measured."}


def test_no_finding_rests_on_an_event_that_failed_the_self_test(analyse, save):
    log = block(row(STALLED))
    assert list(findings(analyse(log))) == ["memory_bound"]
    failed = "# perf_helper selftest format=1\nFAIL STALL_BACKEND_MEM expected=1 measured=0\n"
    assert list(findings(analyse(log, selftest=save(failed, "test.txt")))) == ["none"]


def test_hot_sections_go_by_their_own_time(analyse):
    log = block(
        row(section=0, seconds=100, self="part", self_seconds=1),
        *(row(section=n, seconds=s, parent=0, self="all") for n, s in ((1, 4), (2, 15), (3, 80))),
    )
    assert hot_sections(analyse(log)) == [3, 2]


def stalled(percent, seconds, ids, **keys):
    counts = {"CPU_CYCLES": seconds * 1e9, "STALL_BACKEND_MEM": percent * seconds * 1e7}
    return row(counts, section=int(str(ids).split("/")[-1]), seconds=seconds, path=ids, **keys)


def test_findings_go_by_the_time_that_they_could_win(analyse):
    log = process(stalled(30, 5, 1), stalled(90, 2, 2), stalled(0, 3, 3))
    assert gains(analyse(log))[:2] == [(2, "memory_bound", 1.8), (1, "memory_bound", 1.5)]
    assert found(analyse(log))[2].rule == "none"


def test_a_caller_does_not_repeat_a_nested_finding(analyse):
    log = process(stalled(48, 10, 1), stalled(60, 8, "1/2"))  # all 4.8 s of stalls are nested
    assert [(each.section, each.rule) for each in found(analyse(log))] == [
        (2, "memory_bound"),
        (1, "none"),
    ]


def test_a_caller_keeps_its_own_part_of_a_cause(analyse):
    log = process(stalled(60, 10, 1), stalled(60, 6, "1/2"))
    assert gains(analyse(log)) == [(2, "memory_bound", 3.6), (1, "memory_bound", 2.4)]


def test_each_caller_is_relieved_of_its_own_calls(analyse):
    shared = stalled(100, 5, 3)[1]
    log = process(
        stalled(80, 5, 1),  # 4 s nested, and no stall of its own
        stalled(80, 5, 2),  # 1 s nested, and 3 s of its own
        row(shared, section=3, seconds=5, calls=2),
        path("1/3", stalled(100, 4, 3)[1], seconds=4),
        path("2/3", stalled(100, 1, 3)[1], seconds=1),
    )
    assert gains(analyse(log))[:2] == [(3, "memory_bound", 5), (2, "memory_bound", 3)]


def test_cold_sections_speak_only_where_a_finding_adds_up(analyse):
    def rules(cold):
        rows = (stalled(50, 0.01, 2 + number) for number in range(cold))
        return Counter(each.rule for each in found(analyse(process(stalled(0, 5, 1), *rows))))

    assert rules(2) == {"none": 1}
    assert rules(90) == {"none": 1, "memory_bound": 90}


def test_a_cold_section_has_its_findings_on_request(analyse):
    analysis = analyse(process(stalled(0, 5, 1), stalled(50, 0.01, 2)))
    assert [each.rule for each in found(analysis, sections=[2])] == ["memory_bound"]


def test_cpu_time_far_above_the_time_is_flagged(analyse):
    def status(percent):
        return metric(analyse(block(row({"task-clock": percent * 1e7}))), "cpu_utilization").status

    assert (status(103), status(1807)) == ("ok", "suspect")


def test_every_rule_is_whole_and_can_speak_on_some_cpu(analyse):
    spoken, used, known_anywhere = set(), set(), set()
    for cpu in cpu_names():
        analysis = analyse(block(*threads([1, 2], node=0), cpu=cpu), peak_gbs=1, peak_gflops=1)
        figures = Figures(analysis)
        known = {*analysis.catalog.metrics, *figures.facts, *DERIVED}
        known_anywhere |= known | set(analysis.catalog.groups)
        for rule in load_rules(analysis.cpu):
            assert rule.keys["topic"] and rule.keys["title"] and rule.keys["next"]
            assert " " in rule.keys["measure"].format(1.0)
            used.update(names(parse(rule.keys["wins"] or "0")), rule.keys.get("deeper", "").split())
            used.update(*(names(each.left) for each in rule.exceptions))
            if known.issuperset(rule.needs):
                spoken.add(rule.name)
    assert spoken == {name for file in DATA.glob("*findings.ini") for name in read_ini(file)}
    assert used <= known_anywhere


def on_hosts(hosts, threads):
    rows = [row(thread=number, node=4 + number // 12) for number in range(threads)]
    return "".join(block(*rows, cpu="a64fx", rank=n, host=f"n{n}") for n in range(hosts))


@pytest.mark.parametrize(
    ("hosts", "threads", "given", "gflops", "gbs"),
    [
        (1, 48, "", (48 * 32 * 2, "CPU data"), (1024, "CPU data")),
        (2, 12, "", (24 * 32 * 2, "CPU data"), (2 * 256, "CPU data")),
        (2, 48, "selftest", (2 * 2400, "self-test"), (2 * 800, "self-test")),
        (1, 2, "selftest", (2 * 60, "self-test"), (2 * 50, "self-test")),
        (1, 12, "selftest", (12 * 60, "self-test"), (256, "CPU data")),
        (2, 48, "selftest peaks", (2 * 1000, "your figure"), (2 * 900, "your figure")),
    ],
)
def test_peaks(analyse, save, hosts, threads, given, gflops, gbs):
    options = {"selftest": save(SELFTEST, "test.txt")} if "selftest" in given else {}
    options.update({"peak_gflops": 1000, "peak_gbs": 900} if "peaks" in given else {})
    roof = find_roofs(analyse(on_hosts(hosts, threads), **options))[1]
    assert (roof.gflops, roof.gbs) == (Limit(*gflops), Limit(*gbs))


def test_an_unknown_peak_is_not_guessed(analyse):
    roof = find_roofs(analyse(block(row(), cpu="neoverse-v3")))[1]
    assert (roof.gflops, roof.gbs) == (None, None)


def test_passes_of_different_length_still_show_imbalance(analyse):
    analysis = analyse(block(*threads([1, 3])) + block(*threads([2, 6])))
    assert findings(analysis) == {"slow_thread": "Thread 1 takes 1.5 times the mean."}
    assert list(analysis.select("seconds,calls")["status"]) == ["estimate", "ok"]


def test_a_measured_clock_can_raise_the_peak_but_not_make_one(analyse):
    asleep_by_half = block(row({"CPU_CYCLES": 1.4e9}), cpu="neoverse-v2")
    assert find_roofs(analyse(asleep_by_half))[1].gflops is None
    assert find_roofs(analyse(asleep_by_half, cpu="graviton4"))[1].gflops.value == 16 * 2.8
    boosted = block(row({"CPU_CYCLES": 2.2e9}), cpu="a64fx")
    assert find_roofs(analyse(boosted))[1].gflops.value == pytest.approx(32 * 2.2)
