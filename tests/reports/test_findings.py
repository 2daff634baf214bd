"""Findings and peaks, on synthetic logs."""

import pytest

from analyzer.synthetic import block, row
from perf_helper.advice.findings import find_findings, hot_sections, load_rules
from perf_helper.analysis.peaks import Limit, find_roofs
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, find_cpu

CONTEXT = {"threads", "slowest", "slowest_ratio", "gbs_of_peak", "gflops_of_peak"}
CONTEXT |= {"gbs_peak", "gflops_peak"}
SELFTEST = """# perf_helper selftest format=1 cpu=a64fx
# perf_helper peak threads=1 gflops=60 gbs=50
# perf_helper peak threads=48 gflops=2400 gbs=800
"""


def findings(analysis):
    return {each.rule: each.text for each in find_findings(analysis, find_roofs(analysis))}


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


def test_share_of_sve(analyse):
    counts = {"CPU_CYCLES": 1000, "FP_SCALE_OPS_SPEC": 20, "FP_FIXED_OPS_SPEC": 920}
    log = block(row(counts), cpu="a64fx")  # 20 x 512 / 128 = 80 of 1,000
    assert findings(analyse(log)) == {"little_sve": "8% of FLOPs use SVE."}


def test_heavy_overhead_silences_the_other_rules(analyse):
    log = block(*threads([1, 3], calls=1000), pair_ns=1_000_000)  # 2 s of 4
    assert list(findings(analyse(log))) == ["mostly_overhead"]


STALLED = {"CPU_CYCLES": 100, "STALL_BACKEND_MEM": 60}
UNTRUSTED = {
    "team calls": block(*threads([1, 3], team=1)),
    "out of range": block(row({**STALLED, "STALL_BACKEND_MEM": 160})),
    "cut off": block(row(STALLED)).replace("# perf_helper end\n", ""),
    "left open": block(row(STALLED, open=1)),
    "across passes": block(row({"CPU_CYCLES": 100, "FP_SCALE_OPS_SPEC": 1}))
    + block(row({"CPU_CYCLES": 100, "FP_FIXED_OPS_SPEC": 98})),
}


@pytest.mark.parametrize("case", UNTRUSTED)
def test_no_finding_rests_on_a_flagged_metric(analyse, case):
    ((rule, text),) = findings(analyse(UNTRUSTED[case])).items()
    assert rule == "none" and "Flagged" in text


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


def test_every_rule_can_speak_on_some_cpu():
    spoken = set()
    for cpu in map(find_cpu, cpu_names()):
        known = set(load_catalog(cpu).metrics) | CONTEXT
        for rule in load_rules(cpu):
            assert rule.keys["topic"] and rule.keys["next"]
            if rule.needs <= known:
                assert "{" not in rule.keys["say"].format_map(dict.fromkeys(rule.needs, 1.0))
                spoken.add(rule.name)
    assert spoken == {rule.name for rule in load_rules(cpu)}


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
