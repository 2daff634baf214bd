"""The causes that tuning cures, before and after, on synthetic logs.

The A64FX percentages are those of kernels in RIKEN-RCCS/A64FX_Tuning_Documents, whose authors
found the causes. The Neoverse ones are made up.
"""

from itertools import cycle

import pytest

from analyzer.synthetic import block, row
from analyzer.worked_values import table
from perf_helper.advice.changes import finding_changes
from reports.test_findings import findings, found, streaming

# In percent: l1, integer and fp of cycles; lanes and lanes_b of lanes; the others of instructions.
KERNELS = {
    "ffx": (
        "l1=40 integer=2 fp=3 simd=80 gathers=4.3 lanes=88 lanes_b=98",
        "l1=16 integer=1.4 fp=6.4 simd=76 fills=5.2 lanes=94 lanes_b=100",
    ),
    "triadt": (
        "l1=52 integer=0.2 fp=0.1 simd=37 gathers=18.6 scatters=9.3 lanes=97 lanes_b=100",
        "l1=9.7 integer=0.2 fp=0 simd=73 lanes=50 lanes_b=100",
    ),
    "elecur": (
        "l1=17 integer=24 fp=14 simd=47 fills=15.8 spills=11.3 lanes=57 lanes_b=92",
        "l1=8 integer=8.7 fp=34 simd=56 fills=2 spills=0.1 lanes=77 lanes_b=95",
    ),
    "twst": (
        "l1=12 integer=8.7 fp=48 simd=0.3 lanes=89 lanes_b=100",
        "l1=22 integer=11.5 fp=26.4 simd=38 gathers=7.6 lanes=64 lanes_b=81",
    ),
    "dtrn3": (
        "l1=1.3 integer=4.3 fp=55 simd=51 fills=1.7 spills=1.7 lanes=68 lanes_b=81",
        "l1=2.4 integer=7 fp=52 simd=76 gathers=7.1 fills=10.3 spills=1.6 lanes=86 lanes_b=96",
    ),
}


def swept(passes, cpu):
    """Counts are percentages of cycles. Passes differ by 1.5%, and their counts by 0.3% more."""
    lengths, errors = cycle([1, 1.01, 0.995]), cycle([1.003, 0.997])

    def one(counts, length, error):
        counts = {event: 2e7 * value * length * error for event, value in counts.items()}
        return block(row({"CPU_CYCLES": 2e9 * length, **counts}, seconds=length), cpu=cpu)

    return "".join(map(one, passes, lengths, errors))


def kernel(text, passes=slice(None)):
    """Spread over passes as Fujitsu's profiler does, at one instruction a cycle."""
    given = {"gathers": 0, "scatters": 0, "fills": 0, "spills": 0, **table(text)}
    lanes_a = 2 * given["lanes"] - given["lanes_b"]
    sets = [
        {"LD_COMP_WAIT": given["l1"] + 3, "LD_COMP_WAIT_PFP_BUSY": 0},
        {"EU_COMP_WAIT": given["integer"] + given["fp"]},
        {"LD_COMP_WAIT_L1_MISS": 2, "LD_COMP_WAIT_L2_MISS": 1, "FL_COMP_WAIT": given["fp"]},
        {"EFFECTIVE_INST_SPEC": 100, "SIMD_INST_RETIRED": given["simd"]},
        {"FP_SCALE_OPS_SPEC": given["simd"], "FP_FIXED_OPS_SPEC": 20},
        {"SVE_LD_GATHER_SPEC": given["gathers"], "SVE_ST_SCATTER_SPEC": given["scatters"]},
        {"SVE_LDR_REG_SPEC": given["fills"], "SVE_STR_REG_SPEC": given["spills"]},
        {
            "FLA_VAL": 25,
            "FLB_VAL": 25,
            "FLA_VAL_PRD_CNT": 4 * lanes_a,
            "FLB_VAL_PRD_CNT": 4 * given["lanes_b"],
        },
    ]
    return swept(sets[passes], "a64fx")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("ffx", "l1_wait", "none"),
        ("triadt", "gathers l1_wait", "none"),
        ("elecur", "spills integer_wait", "fp_wait"),
        ("twst", "little_simd fp_wait", "idle_lanes fp_wait"),
        ("dtrn3", "fp_wait idle_lanes", "fp_wait"),
    ],
)
def test_the_experts_cause_is_named_until_it_is_cured(analyse, name, before, after):
    rules = [list(findings(analyse(kernel(text)))) for text in KERNELS[name]]
    assert rules == [before.split(), after.split()]


def test_a_finding_says_what_would_look_deeper_until_that_is_counted(analyse):
    def step(passes):
        analysis = analyse(kernel(KERNELS["ffx"][0], passes))
        return found(analysis)[0].next_step

    assert step(slice(3)).endswith("run with --metrics summary,tuning.")
    assert "--metrics" not in step(slice(None))


def test_changes_are_told_in_the_findings_terms(analyse):
    def changes(before, after):
        return {
            each.rule: each for each in finding_changes(analyse(before), analyse(after), {1: 1})
        }

    before, after = map(kernel, KERNELS["elecur"])
    told = changes(before, after)
    assert {rule: each.state for rule, each in told.items()} == {
        "spills": "gone",
        "integer_wait": "gone",
        "fp_wait": "new",
    }
    assert told["integer_wait"].text == "Waits on integer results: gone, from 24% to 8% of cycles."
    assert changes(before, before)["spills"].state == "remains"
    assert changes(before, kernel(KERNELS["elecur"][1], slice(3)))["spills"].state == "unmeasured"
    assert changes(before, block(row(), cpu="grace"))["spills"].state == "unmeasured"
    # A rule that gives way to a more telling one has not been cured.
    assert changes(streaming(3.2e9), streaming(0.81e9))["memory_bound"].state == "remains"


TOP_DOWN = "STALL_SLOT_BACKEND=320 STALL_BACKEND_MEM=2 BR_MIS_PRED=0;"
NO_SVE = "FP_SCALE_OPS_SPEC=0 FP_FIXED_OPS_SPEC=100;"


@pytest.mark.parametrize(
    ("cpu", "passes", "rule"),
    [
        ("graviton3", "INST_SPEC=100 SVE_PRED_SPEC=40 SVE_PRED_FULL_SPEC=20", "partial_predicates"),
        ("graviton3", "INST_SPEC=100 SVE_PRED_SPEC=2 SVE_PRED_FULL_SPEC=1", "none"),
        ("graviton2", "INST_SPEC=100 VFP_SPEC=30 ASE_SPEC=1", "scalar_fp"),
        ("grace", NO_SVE + "INST_SPEC=100 VFP_SPEC=30 ASE_SPEC=1", "scalar_fp"),
        ("grace", NO_SVE + "INST_SPEC=100 VFP_SPEC=1 ASE_SPEC=30", "none"),  # NEON is as wide
        (
            "grace",
            TOP_DOWN + "INST_SPEC=100 LD_SPEC=40 ST_SPEC=20 INST_RETIRED=100 L1D_CACHE_REFILL=0.1",
            "many_accesses",
        ),
        ("graviton5", "IMP_STALL_BACKEND_IQ_SX=15 IMP_STALL_BACKEND_IQ_MX=5", "integer_queue"),
        ("graviton5", "IMP_STALL_BACKEND_IQ_VX=40", "vector_queue"),
        ("graviton5", "IMP_STALL_BACKEND_IQ_VX=40 STALL_BACKEND_MEM=30", "memory_bound"),
        (
            "graviton5",
            "IMP_STALL_BACKEND_IQ_LS=40 STALL_BACKEND_MEM=2 STALL_BACKEND_L1D=3",
            "load_store_queue",
        ),
        (
            "graviton5",
            "IMP_STALL_BACKEND_IQ_LS=40 STALL_BACKEND_MEM=2 STALL_BACKEND_L1D=30",
            "l2_stalls",
        ),
    ],
)
def test_the_same_causes_on_neoverse(analyse, cpu, passes, rule):
    assert list(findings(analyse(swept(map(table, passes.split(";")), cpu)))) == [rule]
