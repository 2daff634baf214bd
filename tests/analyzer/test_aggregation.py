"""Sums over threads, averages over passes, shared counters, and what is flagged."""

import math

import pytest

from analyzer.synthetic import block, codes, count, metric, path, process, row
from perf_helper.analysis import load
from perf_helper.errors import PerfHelperError

FLOPS = {"FP_SCALE_OPS_SPEC": 1e9, "FP_FIXED_OPS_SPEC": 2e9}


def test_rates_use_the_slowest_thread_and_the_logged_sve_length(analyse):
    rows = row(FLOPS, seconds=1), row(FLOPS, thread=1, seconds=2)
    assert metric(analyse(block(*rows)), "gflops").value == 4
    assert metric(analyse(block(*rows, sve_bits=128)), "gflops").value == 3
    assert metric(analyse(block(*rows), by="thread"), "gflops", thread=0).value == 4


def test_a_pass_with_every_event_is_used_alone(analyse):
    log = block(row({"CPU_CYCLES": 100, "INST_RETIRED": 300})) + block(row({"CPU_CYCLES": 900}))
    ipc = metric(analyse(log), "ipc")
    assert (ipc.value, ipc.status) == (3, "ok")


@pytest.mark.parametrize(
    ("cycles", "ratio", "status"), [(104, 0.1, "estimate"), (208, 0.05, "suspect")]
)
def test_passes_are_normalised_by_their_cycles(analyse, cycles, ratio, status):
    accesses = block(row({"CPU_CYCLES": 100, "L1D_CACHE": 1000}))
    analysis = analyse(accesses + block(row({"CPU_CYCLES": cycles, "L1D_CACHE_REFILL": 104})))
    result = metric(analysis, "l1d_cache_miss_ratio")
    assert (result.value, result.status) == (pytest.approx(ratio), status)
    assert "across passes" in result.note
    assert ("passes-disagree" in codes(analysis)) == (status == "suspect")


@pytest.mark.parametrize("key", ["seconds", "calls"])
def test_passes_that_disagree(analyse, key):
    assert codes(analyse(block(row(**{key: 100})) + block(row(**{key: 106})))) == {
        "passes-disagree"
    }
    assert not codes(analyse(block(row(**{key: 100})) + block(row(**{key: 104}))))


def test_spread_of_repeats(analyse):
    analysis = analyse(
        "".join(
            block(row({"L1D_CACHE": 100}, seconds=n))
            + block(row({"L1D_CACHE_REFILL": n}, seconds=n))
            for n in (1, 2, 3)
        )
    )
    ratio, seconds = metric(analysis, "l1d_cache_miss_ratio"), metric(analysis, "seconds")
    assert (ratio.value, ratio.min, ratio.max, ratio.stdev) == pytest.approx(
        (0.02, 0.01, 0.03, 0.01)
    )
    assert (ratio.samples, seconds.samples, seconds.min, seconds.max) == (3, 6, 1, 3)
    assert math.isnan(metric(analyse(block(row())), "seconds").stdev)


def test_one_withheld_thread_makes_the_sum_a_gap(analyse):
    lines = ["note=evicted text=Another%20user%20took%20the%20PMU."]
    analysis = analyse(block(row(FLOPS), row(thread=1, gap="evicted"), lines=lines))
    assert math.isnan(metric(analysis, "gflops").value)
    assert "Another user took the PMU." in metric(analysis, "gflops").note
    assert metric(analysis.regroup("thread"), "gflops", thread=0).value == 4


def test_a_section_that_never_completed(analyse):
    analysis = analyse(block(row(calls=0, seconds=None, open=1, self="open")))
    assert analysis.metrics["value"].isna().all()
    assert "never completed" in metric(analysis, "seconds").note
    assert codes(analysis) == {"open"}


def test_impossible_zero_is_withheld_and_possible_zero_is_not(analyse):
    counts = {"INST_SPEC": 100, "LD_SPEC": 0, "CRYPTO_SPEC": 0, "OP_SPEC": 5}
    analysis = analyse(block(row(counts), row({**counts, "CRYPTO_SPEC": 1}, section=2)))
    assert math.isnan(metric(analysis, "load_percentage", section=1).value)
    loads = count(analysis, "LD_SPEC", section=1)
    assert (loads.value, loads.status) == (0, "suspect")
    assert metric(analysis, "crypto_percentage", section=1).value == 0
    assert codes(analysis) == {"zero-event"}


def test_zero_divisor_range_and_guard(analyse):
    counts = {"L2D_CACHE": 0, "L2D_CACHE_REFILL": 1, "L1D_CACHE": 1, "L1D_CACHE_REFILL": 2}
    analysis = analyse(block(row({**counts, "LL_CACHE_RD": 5, "LL_CACHE_MISS_RD": 5})))
    assert metric(analysis, "l2_cache_miss_ratio").note == "its divisor is 0"
    ratio = metric(analysis, "l1d_cache_miss_ratio")
    assert (ratio.value, ratio.status) == (2, "suspect")
    assert math.isnan(metric(analysis, "ll_demand_read_gbs").value)


def test_overhead_is_flagged_and_not_subtracted(analyse):
    analysis = analyse(block(row(calls=30), row(section=2, calls=10), pair_ns=1_000_000))
    assert metric(analysis, "overhead_percentage", section=1).value == pytest.approx(3)
    assert metric(analysis, "seconds", section=1).value == 1
    assert [(each.code, each.sections) for each in analysis.notices] == [("overhead", (1,))]


def test_a_pause_for_snapshots_is_overhead_and_not_self_time(analyse):
    outer = row(seconds=4, path="1", paused_seconds=0.2)
    inner = row(section=2, path="1/2", paused_seconds=0.1)
    analysis = analyse(process(outer, inner, pair_ns=0))
    assert analysis.tree["self_seconds"].tolist() == pytest.approx([2.8, 0.9])
    assert analysis.metric("overhead_percentage").values == pytest.approx([7.5, 10])


@pytest.mark.parametrize(
    ("wait", "spins"), [("active", True), ("default", True), ("passive", False)]
)
def test_team_calls_hide_imbalance(analyse, wait, spins):
    analysis = analyse(block(row(team=1), row(thread=1, team=1), wait=wait))
    assert metric(analysis, "imbalance").status == "suspect"
    assert ("spin" in analysis.notices[0].text) == spins


@pytest.mark.filterwarnings("ignore:DataFrame is highly fragmented")  # as fields.py does
def test_many_events_on_several_call_paths(analyse):
    counts = {f"0x{0x9000 + n:X}": 2 for n in range(120)}
    own = ";".join(f"{name}:1" for name in counts)
    halves = dict.fromkeys(counts, 1)
    inner = row(counts, section=2, calls=2, seconds=2, self="part", self_counts=own)
    analysis = analyse(process(row(path=1), inner, path("1/2", halves), path("2", halves)))
    assert count(analysis, "0x9077", section=2)[4:6] == (2, 1)
    by_path = analysis.regroup("path").counts.query("event == '0x9077' and section == 2")
    assert by_path["value"].tolist() == [1, 1] and by_path["self_value"].isna().all()


def test_sections_that_enclose_each_other(analyse):
    analysis = analyse(block(row(parent=2, self="overlap"), row(section=2, parent=1)))
    assert analysis.sections["depth"].tolist() == [0, 0]
    assert "overlap" in metric(analysis, "self_seconds", section=1).note


def test_cmg_events_count_once_per_cmg(analyse):
    def one(rank, host, node):
        rows = (row({"EA_L2": 1e9, "EA_CORE": 1e9}, thread=t, node=node) for t in range(3))
        return block(*rows, cpu="a64fx", rank=rank, host=host)

    analysis = analyse(one(0, "a", 4) + one(1, "a", 4) + one(2, "a", 5) + one(3, "b", 4))
    assert metric(analysis, "l2_energy_j").value == pytest.approx(3 * 32)
    assert metric(analysis, "core_energy_j").value == pytest.approx(12 * 8)
    assert "NUMA node" in metric(analyse(one(0, "a", None)), "l2_energy_j").note
    assert math.isnan(metric(analyse(one(0, "a", None)), "l2_energy_j").value)


def test_memory_is_counted_once_per_host(analyse):
    traffic = {"ARM_CMN/eventid=13,type=0x05/": 1e9}

    def one(rank, host, counts):
        first = row({**FLOPS, **counts}, host_seconds=2 if counts else None)
        return block(first, row(FLOPS, thread=1), rank=rank, host=host)

    log = one(0, "a", traffic) + one(1, "a", traffic) + one(2, "a", {})
    analysis = analyse(log + one(3, "b", traffic))
    assert metric(analysis, "mem_gbs").value == 2 * 64 / 2
    assert "other processes" in metric(analysis, "mem_gbs").note
    assert metric(analysis, "arithmetic_intensity").value == 8 * 4 / 128
    assert math.isnan(metric(analysis.regroup("rank"), "mem_gbs", rank=0).value)
    assert "some hosts" in metric(analyse(log + one(3, "b", {})), "mem_gbs").note


def test_zen4_data_fabric_in_two_passes(analyse):
    def fabric(umask, value, seconds, channels=12):
        counts = {f"amd_df/event={31 + 64 * n},umask={umask}/": value for n in range(channels)}
        return block(row(counts, host_seconds=seconds), cpu="zen4")

    analysis = analyse(fabric("0x7fe", 1e9, 4) + fabric("0x7ff", 5e8, 8))
    values = [metric(analysis, name).value for name in ("mem_read_gbs", "mem_write_gbs", "mem_gbs")]
    assert values == [192, 48, 240]
    assert math.isnan(metric(analyse(fabric("0x7fe", 1e9, 4, channels=8)), "mem_read_gbs").value)


def test_one_controller_is_not_the_bandwidth(analyse):
    counts = {"amd_umc_3/event=0xa,rdwrmask=1/": 1e9}
    analysis = analyse(block(row(counts, host_seconds=1), cpu="zen4"))
    assert math.isnan(metric(analysis, "mem_read_gbs").value)
    assert analysis.events_unused_by(analysis.catalog.metrics) == set(counts)


def test_an_absent_pmu_gives_its_logged_fix(analyse):
    line = "event=nvidia_scf_pmu/cmem_rd_data/ status=no-pmu reason=Run%20modprobe."
    analysis = analyse(block(row(FLOPS), cpu="grace", lines=[line]))
    assert metric(analysis, "mem_read_gbs").note == "SCF_READ_BEATS: Run modprobe."
    assert metric(analysis, "gflops").value == 3


SELFTEST = """# perf_helper selftest format=1 version=0.1.0 cpu=a64fx midr=0x461f0010 sve_bits=512
PASS INST_RETIRED               expected=20000000 measured=20000041 (instruction loop)
FAIL FP_SCALE_OPS_SPEC          expected=8000000 measured=0 (SVE FMA loop)
SKIP LD_SPEC                    synthetic
# perf_helper peak threads=48 gflops=3010.2 gbs=810.5
# perf_helper peak threads=1 gbs=41.0
"""


def test_selftest_in_the_folder_withholds_failed_events(save, tmp_path):
    save(SELFTEST.replace("\n", "\r\n"), "selftest.txt")
    save(block(row({**FLOPS, "CPU_CYCLES": 1e9, "INST_RETIRED": 2e9}), cpu="a64fx"))
    analysis = load(tmp_path)
    assert math.isnan(metric(analysis, "gflops").value)
    assert "failed the self-test" in metric(analysis, "gflops").note
    assert metric(analysis, "ipc").value == 2
    peaks = [(peak.threads, peak.gflops, peak.gbs) for peak in analysis.selftest.peaks]
    assert peaks == [(1, None, 41), (48, 3010.2, 810.5)]


def test_selftest_format_1(analyse, sample):
    """The fixture is from the emulated A64FX."""
    saved = sample.with_name("selftest-format1.txt")
    selftest = analyse(block(row(), cpu="a64fx"), selftest=saved).selftest
    assert selftest.passed == {"INST_RETIRED", "CPU_CYCLES"}
    assert len(selftest.failed) == saved.read_text().count("FAIL")
    assert (selftest.peaks[0].gflops, selftest.peaks[0].gbs) == (14.74, 31.97)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SELFTEST.replace("a64fx", "grace"), "ran on grace"),
        (SELFTEST.replace("format=1", "format=2"), "format 2"),
        (SELFTEST.replace("41.0", "41,0"), "damaged peak"),
        ("PASS", "not the output"),
    ],
    ids=["cpu", "format", "peak", "other"],
)
def test_unusable_selftest(analyse, save, text, message):
    with pytest.raises(PerfHelperError, match=message):
        analyse(block(row(), cpu="a64fx"), selftest=save(text, "saved.txt"))


def test_zeros_are_not_believed_on_a_machine_that_filters_events(analyse):
    counts = {"CPU_CYCLES": 9, "FP_SCALE_OPS_SPEC": 0, "FP_FIXED_OPS_SPEC": 0, "page-faults": 0}
    assert metric(analyse(block(row({**counts, "INST_SPEC": 9}))), "gflops").value == 0
    filtering = analyse(block(row({**counts, "INST_SPEC": 0})))
    assert math.isnan(metric(filtering, "gflops").value)
    assert "filters other events" in metric(filtering, "gflops").note
    assert metric(filtering, "page_faults_per_second").value == 0
