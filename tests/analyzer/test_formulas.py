"""The built-in formulas, against worked and published values."""

import re
from pathlib import Path

import pytest

from analyzer import worked_values as worked
from analyzer.synthetic import block, codes, metric, row
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, find_cpu
from perf_helper.model.events import event_table
from perf_helper.reference import COMMAND, reference_page


@pytest.fixture
def derive_all(analyse):
    def derive(name, midr=None, without=()):
        events = event_table(find_cpu(name, midr and int(midr, 16))).events
        counts = {
            event: value * worked.MILLION
            for event, value in worked.COUNTS.items()
            if event in events and event not in without
        }
        times = {"seconds": worked.SECONDS, "self_seconds": 0.0015, "host_seconds": 0.0025}
        sve_bits = 128 if name == "generic" and midr else None
        log = block(
            row(counts, calls=4, **times), cpu=name, midr=midr, pair_ns=5000, sve_bits=sve_bits
        )
        return analyse(log).metrics.set_index("metric")["value"].to_dict()

    return derive


@pytest.mark.parametrize(("name", "midr"), worked.OWN)
def test_every_formula_gives_its_worked_value(derive_all, name, midr):
    own = worked.table(worked.OWN[name, midr])
    values = derive_all(name, midr)
    assert set(own) <= set(values)
    assert values == pytest.approx(
        {key: {**worked.COMMON, **own}[key] for key in values}, nan_ok=True
    )


def test_every_cpu_has_worked_values():
    assert {name for name, _ in worked.OWN} == set(cpu_names())


@pytest.mark.parametrize(("name", "midr"), [key for key in worked.OWN if "neoverse" in key[0]][1:])
def test_topdown_adds_up_without_stall_slot(derive_all, name, midr):
    values = derive_all(name, midr, without=["STALL_SLOT"])
    parts = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
    assert sum(values[part] for part in parts) == pytest.approx(100)


@pytest.mark.parametrize("group", ["cycle_accounting", "mix_tree"])
def test_a64fx_trees_add_up(derive_all, group):
    values = {**derive_all("a64fx"), "": 100}
    tree = load_catalog(find_cpu("a64fx")).select(group)
    for parent in {node.parent for node in tree}:
        children = [values[node.name] for node in tree if node.parent == parent]
        assert sum(children) == pytest.approx(values[parent]), parent


@pytest.mark.parametrize("name", cpu_names())
def test_formulas_use_only_verified_events_of_their_core(name):
    cpu = find_cpu(name)
    for each in load_catalog(cpu).metrics.values():
        assert each.meaning and each.unit and each.source
        for formula in each.formulas:
            assert all(event_table(cpu).events[event].verified for event in formula.events)


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("a72", "gflops mem_gbs mem_read_gbs frontend_stalled_cycles retiring"),
        ("a64fx", "l1d_cache_miss_ratio retiring ll_cache_read_mpki"),
        ("graviton2", "gflops retiring mem_gbs"),
        ("graviton3", "mem_read_gbs dp_gflops fp64_percentage energy_j"),
        ("neoverse-v2", "mem_gbs backend_mem_bound"),
        ("generic", "l1d_cache_mpki gflops"),
    ],
)
def test_nothing_is_derived_that_a_cpu_cannot_give(name, absent):
    assert not set(absent.split()) & set(load_catalog(find_cpu(name)).metrics)


# Counts from real machines: CPU, MIDR, seconds, passes, and the values that their authors gave.
PUBLISHED = {
    "Linux kernel mailing list, N2 metrics patch v7, top-down": (
        *("neoverse-n2", "0x410fd490", 0.455229807),
        """CPU_CYCLES=3408960257 STALL_SLOT=19576079610 OP_SPEC=877673452 OP_RETIRED=876324270;
        CPU_CYCLES=3406548064 STALL_SLOT_FRONTEND=7961814801;
        CPU_CYCLES=3415528440 STALL_SLOT_BACKEND=11746647747""",
        "retiring=5.1",
    ),
    "Linux kernel mailing list, N2 metrics patch v7, branches": (
        *("neoverse-n2", "0x410fd490", 1.000794467),
        "INST_RETIRED=901495 BR_RETIRED=201603 BR_MIS_PRED_RETIRED=9004",
        "branch_mpki=10.0 branch_misprediction_ratio=0.045",
    ),
    "arm-developer-tools/windowsperf, README": (
        *("neoverse-n1", None, 3.303),
        """INST_SPEC=4734051866 LD_SPEC=1787545156; INST_SPEC=4734051866 ST_SPEC=665908289;
        INST_SPEC=4734051866 DP_SPEC=1809734797; INST_SPEC=4173505464 ASE_SPEC=872144;
        INST_SPEC=4173505464 VFP_SPEC=0; INST_SPEC=4141998024 CRYPTO_SPEC=0;
        INST_SPEC=4141998024 BR_IMMED_SPEC=373516721 BR_INDIRECT_SPEC=28900861""",
        """load_percentage=37.759 store_percentage=14.066 integer_dp_percentage=38.228
        simd_percentage=0.021 branch_percentage=9.716""",
    ),
    "harikrishnan94/ClickHouse": (
        *("neoverse-v2", None, 30.004),
        """CPU_CYCLES=997307137126 INST_RETIRED=1368540638201 STALL_FRONTEND=51052638639
        STALL_BACKEND=679496709454; CPU_CYCLES=999001363331 L1D_CACHE_REFILL=15717630443""",
        "ipc=1.372 frontend_stalled_cycles=5.1 backend_stalled_cycles=68.1",
    ),
    "zulianp/sfem": (
        *("gracecpu", None, None),
        """INST_SPEC=52556643401 ASE_SPEC=14043015229 VFP_SPEC=1457039854 LD_SPEC=16704821013
        ST_SPEC=7583615237 CPU_CYCLES=31062286013 INST_RETIRED=52059696679""",
        """ipc=1.68 simd_percentage=26.7 scalar_fp_percentage=2.8 load_percentage=31.8
        store_percentage=14.4""",
    ),
    "NVIDIA/grace-cpu-benchmarking-guide, FMA": (
        *("gracecpu", None, 0.48413632),
        "CPU_CYCLES=1607949685 INST_RETIRED=6704065953",
        "ipc=4.17",
    ),
}


@pytest.mark.parametrize("source", PUBLISHED)
def test_published_values(analyse, source):
    cpu, midr, seconds, passes, expected = PUBLISHED[source]
    rows = [row(worked.table(counts), seconds=seconds) for counts in passes.split(";")]
    analysis = analyse("".join(block(each, cpu=cpu, midr=midr) for each in rows))
    for name, digits in re.findall(r"(\w+)=(\S+)", expected):
        assert f"{metric(analysis, name).value:.{len(digits.split('.')[1])}f}" == digits


def test_only_published_values_count_as_checked():
    published = {
        (find_cpu(cpu).core, name)
        for cpu, *_, expected in PUBLISHED.values()
        for name in worked.table(expected)
    }
    catalogs = [load_catalog(find_cpu(name)) for name in cpu_names()]
    assert published == {
        (c.cpu.core, m.name) for c in catalogs for m in c.select("all") if m.checked
    }


def test_part_of_the_a64fx_tree_leaves_the_rest_empty(analyse):
    # From lighttransport/gemm.
    counts = {"CPU_CYCLES": 7398873, "LD_COMP_WAIT": 17472, "LD_COMP_WAIT_L2_MISS": 438}
    tree = analyse(block(row(counts, seconds=0.003393), cpu="fugaku")).select("cycle_accounting")
    assert set(tree.dropna(subset=["value"])["metric"]) == {"wait_load", "wait_memory"}


def test_impossible_clock(analyse):
    # From LIKWID's bug tracker.
    counts = {"CPU_CYCLES": 114714, "INST_RETIRED": 77278, "BUS_READ_TOTAL_MEM": 48}
    analysis = analyse(block(row(counts, seconds=4e-06), cpu="fugaku"))
    assert "28.7 GHz. The timing cannot be trusted" in str(analysis.notices[0])
    assert metric(analysis, "cmg_read_gbs").status == "suspect"
    assert metric(analysis, "ipc").status == "ok"


def test_a72_copy_in_l1_gives_no_bandwidth(analyse):
    # From LIKWID's bug tracker, on a Raspberry Pi 4.
    counts = {"MEM_ACCESS_RD": 1324355000, "MEM_ACCESS_WR": 1330633000, "LD_SPEC": 1328546000}
    analysis = analyse(block(row(counts, seconds=1.780789), cpu="a72"))
    assert analysis.metrics.query("unit == 'GB/s'")["value"].isna().all()
    assert "cpu-limits" in codes(analysis)


def test_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "metrics.md"
    assert page.read_text() == reference_page(), f"run: {COMMAND}"
