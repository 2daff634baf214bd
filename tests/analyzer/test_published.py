"""The formulas on counts from real machines, against what their authors derived from them."""

import re

import pytest

from analyzer import worked_values as worked
from analyzer.synthetic import block, codes, metric, row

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


@pytest.mark.parametrize(("cpu", "status"), [("yitian710", "ok"), ("neoverse-n2", "suspect")])
def test_an_early_n2_can_be_named_where_the_input_has_no_midr(analyse, cpu, status):
    # From Jing Zhang's article on top-down analysis of the Yitian 710, where perf gives 4.4.
    counts = {"CPU_CYCLES": 3922334305, "STALL_SLOT": 22679591134}
    counts.update(OP_SPEC=854404256, OP_RETIRED=853521883)
    retiring = metric(analyse(block(row(counts), cpu=None), cpu=cpu), "retiring")
    assert retiring.status == status
    assert (round(retiring.value, 1) == 4.4) == (status == "ok")
    assert ("--cpu cobalt100" in retiring.note) == (status == "suspect")


def test_part_of_the_a64fx_tree_leaves_the_rest_empty(analyse):
    # From lighttransport/gemm.
    counts = {"CPU_CYCLES": 7398873, "LD_COMP_WAIT": 17472, "LD_COMP_WAIT_L2_MISS": 438}
    tree = analyse(block(row(counts, seconds=0.003393), cpu="fugaku")).select("cycle_accounting")
    assert set(tree.dropna(subset=["value"])["metric"]) == {"wait_load", "wait_memory"}


def test_one_total_of_cpu_time_gives_no_utilization(analyse):
    # From arm-hpc-user-group/tutorial-neoverse. Nothing says how many threads shared the time.
    analysis = analyse(
        " Performance counter stats for 'clover_leaf':\n\n"
        "  19942.691038  task-clock:u (msec)\n  42567273301  cycles:u\n\n"
        "  22.849245764 seconds time elapsed\n"
    )
    assert metric(analysis, "cpu_utilization").status == "missing"
    assert round(metric(analysis, "ghz").value, 3) == 2.134


def test_impossible_clock(analyse):
    # From LIKWID's bug tracker.
    counts = {"CPU_CYCLES": 114714, "INST_RETIRED": 77278, "BUS_READ_TOTAL_MEM": 48}
    analysis = analyse(block(row(counts, seconds=4e-06), cpu="fugaku"))
    assert "28.7 GHz, which is impossible. The timing cannot be trusted" in str(analysis.notices[0])
    assert metric(analysis, "cmg_read_gbs").status == "suspect"
    assert metric(analysis, "ipc").status == "ok"


def test_a72_copy_in_l1_gives_no_bandwidth(analyse):
    # From LIKWID's bug tracker, on a Raspberry Pi 4.
    counts = {"MEM_ACCESS_RD": 1324355000, "MEM_ACCESS_WR": 1330633000, "LD_SPEC": 1328546000}
    analysis = analyse(block(row(counts, seconds=1.780789), cpu="a72"))
    assert analysis.metrics.query("unit == 'GB/s'")["value"].isna().all()
    assert "cpu-limits" in codes(analysis)


# The tuned kernel ffx on one CMG of Fugaku, from RIKEN-RCCS/A64FX_Tuning_Documents. Each line is a
# pass: the mean time of its 12 threads, and their summed counts in millions.
FFX_PASSES = """
seconds=1.9373 CPU_CYCLES=51143 0INST_COMMIT=37328 1INST_COMMIT=2235.6 EU_COMP_WAIT=4024.7
    LD_COMP_WAIT=32356 LD_COMP_WAIT_PFP_BUSY=22689 WFE_WFI_CYCLE=924.96;
seconds=1.935 CPU_CYCLES=51082 FL_COMP_WAIT=3298.2 LD_COMP_WAIT_L1_MISS=933.37
    LD_COMP_WAIT_L2_MISS=513.47;
seconds=1.9352 CPU_CYCLES=51090 EFFECTIVE_INST_SPEC=42865 FP_FIXED_OPS_SPEC=0
    FP_SCALE_OPS_SPEC=56765 L2D_CACHE_MIBMCH_PRF=3.8258 L2D_CACHE_REFILL=1375.2 L2D_CACHE_WB=281.16
    L2D_SWAP_DM=30.743 SIMD_INST_RETIRED=32598;
seconds=1.9349 CPU_CYCLES=51080 FLA_VAL=8954.5 FLA_VAL_PRD_CNT=125290 FLB_VAL=8777.3
    FLB_VAL_PRD_CNT=140450 L1_PIPE0_VAL=27761 L1_PIPE1_VAL=26227 L2_PIPE_VAL=7128.5;
seconds=1.9362 CPU_CYCLES=51116 EAGA_VAL=11989 EAGB_VAL=11062 EA_CORE=6153.3 EA_L2=243.35
    EA_MEMORY=110.89 EXA_VAL=1621.8 EXB_VAL=1532.6;
seconds=1.9388 CPU_CYCLES=51184 L1D_CACHE_REFILL=1386.1 L1D_CACHE_REFILL_PRF=1333.8
    L2D_CACHE_MIBMCH_PRF=4.0971 L2D_CACHE_REFILL=1382.9 L2D_CACHE_REFILL_DM=72.452
    L2D_SWAP_DM=33.908;
seconds=1.9357 CPU_CYCLES=51102 L1D_CACHE_REFILL_HWPRF=1123 L1D_CACHE_REFILL_PRF=1333.8
    L2D_CACHE_MIBMCH_PRF=4.0888 L2D_CACHE_REFILL_HWPRF=1096.2 L2D_CACHE_REFILL_PRF=1309.7;
seconds=1.9322 CPU_CYCLES=51008 FP_FMA_SPEC=11803 FP_RECPE_SPEC=0 FP_SPEC=16580;
seconds=1.9398 CPU_CYCLES=51209 SVE_LDR_REG_SPEC=2248.2;
seconds=1.9326 CPU_CYCLES=51020 BUS_READ_TOTAL_MEM=1340.9 BUS_WRITE_TOTAL_MEM=281.16
"""
# What Fujitsu's report 4.2.1 made of them.
FFX_VALUES = """
seconds=1.935 gflops=117.3 mem_gbs=214.5 ipc=0.839 vector_percentage=76.05
active_lanes_percentage=93.67 active_gflops=109.9 exa_busy_percentage=3.173
exb_busy_percentage=2.998 eaga_busy_percentage=23.45 eagb_busy_percentage=21.64
l1_busy_percentage=52.85 l2_busy_percentage=83.73 memory_busy_percentage=83.8
l1d_demand_percentage=3.772 l1d_hardware_prefetch_percentage=81.02
l1d_software_prefetch_percentage=15.21 l2_demand_percentage=2.868
l2_hardware_prefetch_percentage=81.55 core_power_w=25.44 l2_power_w=4.024 memory_power_w=14.67
cmg_read_gbs=177.4 cmg_write_gbs=37.19 l2_cache_mpki=31.28 wait_memory=1.004 wait_l2=1.825
wait_l1=16.07 wait_prefetch_port=44.36 wait_execution_integer=1.421 wait_execution_fp=6.449
wait_synchronisation=1.809 commit_1=4.371 mix_load_fill=5.245 mix_fp_fma=27.53 mix_fp_basic=11.14
"""
PER_CMG = ("L2_PIPE", "EA_L2", "EA_MEMORY", "BUS_")


def test_a_fugaku_kernel_agrees_with_fujitsus_report(analyse):
    def one_pass(text):
        figures = worked.table(text)
        seconds = figures.pop("seconds")
        counts = {
            event: value * worked.MILLION / (1 if event.startswith(PER_CMG) else 12)
            for event, value in figures.items()
        }
        return block(
            *(row(counts, thread=n, seconds=seconds, node=4) for n in range(12)), cpu="a64fx"
        )

    expected = worked.table(FFX_VALUES)
    found = analyse("".join(map(one_pass, FFX_PASSES.split(";")))).select(expected)
    assert dict(zip(found["metric"], found["value"])) == pytest.approx(expected, rel=0.01)
    assert set(found["status"]) == {"ok", "estimate"}
