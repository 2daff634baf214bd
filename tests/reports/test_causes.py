"""The causes that tuning cures, before and after, on synthetic logs.

The A64FX percentages are those of kernels in RIKEN-RCCS/A64FX_Tuning_Documents, whose authors
found the causes. The Neoverse ones are made up.
"""

import random
import re
from itertools import cycle

import pytest

from analyzer.synthetic import block, process, row
from analyzer.test_other_tools import fapp, likwid, perf
from analyzer.worked_values import table
from perf_helper.advice.findings import FindingChanges
from perf_helper.analysis.breakdowns import choose_breakdown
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

    assert step(slice(3)).endswith("run --metrics summary,tuning -- COMMAND`.")
    assert "--metrics" not in step(slice(None))


def test_changes_are_told_in_the_findings_terms(analyse):
    def changes(before, after):
        return {
            each.rule: each for each in FindingChanges(analyse(before), analyse(after)).of(1, 1)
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


def test_a_verdict_never_contradicts_its_figures(analyse):
    def told(before, after):
        changes = FindingChanges(analyse(before), analyse(after)).of(1, 1)
        return {each.rule: each.text for each in changes}

    def asleep(*times):
        rows = (row({"task-clock": 1e7 * time}, seconds=time) for time in times)
        return "".join(block(each, rank=n) for n, each in enumerate(rows))

    def calls(seconds, longest):
        return process(row(calls=10, seconds=seconds, path=1, longest=longest))

    assert told(asleep(1, 1), asleep(1, 3))["off_cpu"] == (
        "Threads are off the CPU: from 1% to 1% of the time on a CPU. "
        "No longer reported, because another condition of the rule changed."
    )
    assert told(calls(8, 2), calls(2, 1)) == {
        "slow_call": "One call is slow: new, from 2.5 to 5.0 times the mean call."
    }


def bar(analysis):
    shares = choose_breakdown(analysis).shares(analysis)[0].iloc[0].round()
    return shares[shares > 0].to_dict()


TOP_LEVEL = "0INST_COMMIT=77 LD_COMP_WAIT=67 EU_COMP_WAIT=5 ROB_EMPTY=4 LD_COMP_WAIT_PFP_BUSY=0"


def test_whole_waits_speak_where_their_parts_are_missing(analyse):
    misses = "EFFECTIVE_INST_SPEC=62 L2D_CACHE_REFILL=0.8 L2D_SWAP_DM=0 L2D_CACHE_MIBMCH_PRF=0"
    loads = analyse(block(row({"CPU_CYCLES": 100, **table(TOP_LEVEL)}), cpu="a64fx"))
    assert bar(loads) == {
        "commit": 23,
        "loads and stores": 67,
        "arithmetic": 5,
        "empty": 4,
        "other": 1,
    }
    assert list(findings(analyse(swept(map(table, [TOP_LEVEL, misses]), "a64fx")))) == ["load_wait"]
    (arithmetic,) = found(analyse(kernel(KERNELS["elecur"][0], slice(2))))
    assert arithmetic.text == "38% of cycles wait on floating-point or integer results."
    assert arithmetic.next_step.endswith("run --metrics summary -- COMMAND`.")


def test_the_bar_needs_no_slight_part_and_tells_prefetches_from_l1(analyse):
    parts = "LD_COMP_WAIT_L2_MISS=1 LD_COMP_WAIT_L1_MISS=6 FL_COMP_WAIT=5 BR_COMP_WAIT=0"
    counts = {"CPU_CYCLES": 100, **table(f"{TOP_LEVEL} {parts} LD_COMP_WAIT_PFP_BUSY=44")}
    shares = bar(analyse(block(row(counts), cpu="a64fx")))
    assert (shares["level-1 cache"], shares["prefetch port"], shares["other"]) == (16, 44, 1)


def test_users_of_other_tools_hear_which_passes_or_events_to_add(analyse):
    # EU_COMP_WAIT is in pa2, with the other whole waits. Its parts are in pa6, and branches in pa7.
    waits = analyse(fapp({"0x0189": 6 * 10**8}))
    assert found(waits)[0].next_step.endswith("pa1, pa2, pa4, pa6, pa7 into the same folder.")
    cycles = analyse(likwid(), cpu="graviton2")
    assert found(cycles)[0].next_step.startswith("To look deeper, also count INST_RETIRED, STALL_")


def test_stalled_slots_speak_without_the_count_of_mispredictions(analyse):
    counts = {"CPU_CYCLES": 100, "STALL_SLOT_BACKEND": 365, "STALL_SLOT_FRONTEND": 100}
    counts.update(STALL_SLOT=465, OP_SPEC=35, OP_RETIRED=35)
    analysis = analyse(block(row(counts), cpu="neoverse-n2"))
    assert findings(analysis) == {"backend_slots": "73% of slots stall in the backend."}
    assert analysis.events_unused_by(analysis.catalog.metrics) == {"STALL_SLOT_FRONTEND"}


def test_page_faults_in_a_total_of_all_threads(analyse):
    def rules(cpu_milliseconds):
        return list(
            findings(analyse(perf(f"{cpu_milliseconds} msec task-clock", "200000 page-faults")))
        )

    assert (rules(2000), rules(64_000)) == (["page_faults"], ["none"])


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


def perf_stat(counts, threads=1, heading="'./app 3'"):
    """One second of perf stat. Counts are per 1,000 cycles, and `-` is `<not supported>`."""
    lines = [f"{1000 * threads:.2f} msec task-clock"]
    for event, count in (word.split("=") for word in counts.split()):
        text = "<not supported>" if count == "-" else f"{float(count) * 2.5e6 * threads:.0f}"
        lines.append(f"{text} {event}")
    return perf(*lines).replace("'a'", heading).replace("2.000000000", "1.000000000")


SLOW = "cycles=1000 instructions=500 stalled-cycles-backend=700 "

FAST = "cycles=1000 instructions=2000 "


@pytest.mark.parametrize(
    ("cpu", "threads", "counts", "rules"),
    [
        # Memory
        ("graviton2", 1, SLOW + "l2d_cache_refill=20", "l2_misses"),
        ("graviton2", 1, SLOW + "LLC-load-misses=5", "ll_misses"),
        ("a72", 1, "cycles=1000 instructions=300 cache-misses=20", "l1_misses"),
        ("graviton2", 1, SLOW + "cache-misses=30 l2d_cache_refill=0.2", "l1_misses_in_l2"),
        ("graviton3", 1, SLOW + "stall_backend_mem=600 l2d_cache_refill=3", "memory_latency"),
        ("graviton3", 8, SLOW + "stall_backend_mem=600 l2d_cache_refill=30", "memory_bound"),
        ("graviton3", 1, "L1-dcache-loads=100 L1-dcache-load-misses=20", "l1_misses_ratio"),
        ("graviton3", 8, "L1-dcache-loads=100 L1-dcache-load-misses=2", "none"),
        # Many misses that the core hides are no cause.
        ("graviton3", 8, "cycles=1000 instructions=2500 cache-misses=90 r17=30", "none"),
        # Stalls that are not on memory
        ("graviton3", 8, SLOW + "stall_backend_mem=70", "core_bound_cycles"),
        ("graviton2", 1, SLOW + "l2d_cache_refill=0.01", "core_bound_few_l2_misses"),
        ("graviton2", 1, SLOW + "cache-misses=0.01", "core_bound_few_l1_misses"),
        # Sharing: a suspect, confirmed, and ruled out in three ways
        ("graviton2", 4, SLOW + "LLC-loads=3", "sharing_suspected_l2"),
        ("graviton2", 4, SLOW + "cache-misses=4", "sharing_suspected_l1"),
        ("grace", 4, SLOW + "stall_backend_mem=600 r17=0.3", "sharing_suspected"),
        ("grace", 4, "L1-dcache-loads=100 L1-dcache-load-misses=9", "sharing_suspected_ratio"),
        ("graviton2", 4, SLOW + "r17=3 r58=2.5", "shared_lines"),
        ("graviton2", 4, SLOW + "r17=3 r58=0.01", "l2_misses"),
        ("graviton2", 4, SLOW + "r17=3 dtlb_walk=2", "l2_misses table_walks"),
        ("graviton2", 1, SLOW + "r17=3", "l2_misses"),
        # Atomics and locks
        ("graviton2", 8, SLOW + "strex_spec=4 strex_fail_spec=3", "contended_atomics"),
        ("graviton2", 8, "cycles=1000 strex_spec=0.001 strex_fail_spec=0.0005", "none"),
        ("graviton2", 1, SLOW + "strex_spec=30 strex_fail_spec=0", "atomics"),
        ("graviton2", 8, "context-switches=0.02", "context_switches"),
        # Instructions, branches and TLBs
        ("graviton3", 1, FAST + "L1-icache-load-misses=40", "instruction_misses"),
        ("graviton3", 1, FAST + "r1=40 stall_frontend=20", "none"),
        ("graviton3", 1, FAST + "r1=0 r23=400", "frontend_stalls_without_misses"),
        ("graviton3", 1, FAST + "branch-misses=14", "mispredictions_per_cycle"),
        ("graviton3", 1, "branches=200 branch-misses=30", "mispredictions_ratio"),
        ("graviton2", 1, "cycles=1000 instructions=1000 l2d_tlb_refill=3", "l2_tlb_misses"),
        ("graviton2", 1, "cycles=1000 instructions=1000 itlb_walk=1", "table_walks_for_code"),
        ("graviton2", 1, "cycles=1000 instructions=1000 dTLB-load-misses=50", "l1_tlb_misses"),
        ("graviton2", 1, "l2d_tlb_refill=8", "l2_tlb_miss_rate"),
        # No stalls, and no work
        ("graviton4", 1, "cycles=1000 instructions=4000", "high_ipc"),
        ("graviton2", 1, FAST + "r70=900 r71=300", "many_accesses_without_slots"),
        ("graviton2", 1, "cycles=5 instructions=3 cache-misses=0.1", "mostly_idle"),
    ],
)
def test_causes_in_perf_stat(analyse, cpu, threads, counts, rules):
    assert list(findings(analyse(perf_stat(counts, threads), cpu=cpu))) == rules.split()


def test_a_near_equivalent_is_named_and_gives_way_to_the_real_event(analyse):
    generic = "cycles=1000 instructions=800 branch-misses=36"
    assert findings(analyse(perf_stat(generic), cpu="graviton3")) == {
        "mispredictions": "45 branches are mispredicted per 1,000 instructions "
        "(estimated from BR_MIS_PRED)."
    }
    # The real event wins even where it shares no pass with the instructions.
    both = analyse(perf_stat(generic) + perf_stat("cycles=1000 r22=32"), cpu="graviton3")
    assert both.metric("branch_mpki").values.tolist() == [40]


def test_naming_the_cpu_never_loses_a_finding(analyse):
    generator = random.Random(1)
    choices = {
        "instructions": (200, 800, 2500),
        "cache-misses": (1, 12, 60),
        "LLC-loads": (0.01, 4),
        "branch-misses": (1, 40),
        "stalled-cycles-backend": (100, 550),
        "stalled-cycles-frontend": (10, 300),
    }
    for _ in range(12):
        events = ["instructions", *generator.sample(list(choices)[1:], 3)]
        counts = " ".join(f"{event}={generator.choice(choices[event])}" for event in events)
        text = perf_stat(f"cycles=1000 {counts}", generator.choice([1, 8]))
        cpu = generator.choice(["graviton2", "graviton3", "grace", "neoverse-v3"])
        unnamed, named = (set(findings(analyse(text, cpu=each))) - {"none"} for each in (None, cpu))
        assert len(named) >= len(unnamed), (cpu, counts)


def asked_for(analysis):
    """The events and the rest of the perf stat command in the first finding."""
    events, target = re.search(r"`perf stat -e (\S+) (.*)`", found(analysis)[0].next_step).groups()
    return events.split(","), target


@pytest.mark.parametrize("cpu", ["a72", "graviton2", "grace", "graviton5", "kunpeng920", None])
def test_the_command_that_is_offered_settles_every_open_cause(analyse, cpu):
    events, target = asked_for(analyse(perf_stat("cycles=1000 instructions=2000"), cpu=cpu))
    assert target == "-- ./app 3"
    usual = {"cycles": 1000, "cpu_cycles": 1000}
    usual.update(dict.fromkeys(["instructions", "inst_retired", "inst_spec"], 1600))
    counts = " ".join(f"{event}={usual.get(event, 0.1)}" for event in events)
    assert findings(analyse(perf_stat(counts), cpu=cpu)) == {
        "none": "Nothing stands out in what was measured."
    }


def test_no_advice_asks_for_what_failed_or_doubts_what_is_ruled_out(analyse):
    counts = "cycles=1000 instructions=2000 stalled-cycles-frontend=- stalled-cycles-backend=100"
    analysis = analyse(perf_stat(counts, heading="process id '77'"), cpu="graviton3")
    events, target = asked_for(analysis)
    assert ("stall_frontend" in events, "dtlb_walk" in events) == (False, True)
    assert target == "-p 77 -- sleep 10"
    text = findings(analysis)["none"]
    assert "TLB misses" in text and not re.search("memory|execution units|threads share", text)


def test_a_long_command_can_be_pasted(command, save):
    text = perf_stat("cycles=1000 instructions=2000", heading="'./app a;b'")
    out = command("report", "--cpu", "grace", save(text))[1]
    assert re.search(r"(?m)^ +perf stat -e cpu_cycles,\S{80,} -- \./app 'a;b'$", out)


def test_a_small_kernel_is_hot_beside_fapps_whole_program(analyse):
    # `solve` takes 0.5 s, and `all` now 100 s.
    text = fapp({"0x0189": 6 * 10**8}).replace(
        '"all","0","2","100000000"', '"all","0","2","10000000000"'
    )
    analysis = analyse(text)
    assert "solve 1" in [analysis.name_of(each.section) for each in found(analysis)]
