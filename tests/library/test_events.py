"""PERF_EVENTS, and what is said of events that cannot be counted."""

import pytest

from support import ROOT, shell
from sysfs_trees import arm_tree, opened

ONE = "start:1 work:100 stop:1 finalize"
SIX = ["INST_RETIRED", "L1D_CACHE", "L2D_CACHE", "BR_PRED", "LD_SPEC", "ST_SPEC"]


@pytest.mark.parametrize("extra", [["DP_SPEC"], ["DP_SPEC", "VFP_SPEC", "ASE_SPEC"]])
def test_more_events_than_counters(a72, extra):
    """Cycles come last and still fit, on their own counter."""
    run = a72.steps(ONE, PERF_EVENTS=",".join([*SIX, *extra, "CPU_CYCLES"]))
    assert run.log.counted == [*SIX, "CPU_CYCLES"]
    assert run.log.refused == dict.fromkeys(extra, "no-counter")
    assert f"Not counted: {', '.join(extra)}." in run.message("no-counter")
    assert run.log.header["read"] == a72.read_path
    run.assert_work({(1, 0): 100})


@pytest.mark.parametrize(
    ("taken", "fitting"), [("hold:4", 2), ("hold-cycles:1", 5)], ids=["two left", "watchdog"]
)
def test_counters_that_another_user_holds(a72, taken, fitting):
    steps = f"{taken} user:1000 omp:2 [ start:1 work:100 stop:1 ] finalize"
    run = a72.steps(steps, root=True, PERF_EVENTS=",".join(["CPU_CYCLES", *SIX]))
    assert run.log.counted == ["CPU_CYCLES", *SIX[:fitting]]
    assert ", ".join(SIX[fitting:]) in run.message("no-counter")
    run.assert_work({(1, 0): 100, (1, 1): 100})


@pytest.mark.parametrize(
    ("event", "code", "words"),
    [
        ("FP_SCALE_OPS_SPEC", "not-on-core", "cortex-a72"),
        ("0x8008", "bad-code", "10 bits"),  # would count as 0x008, INST_RETIRED
        ("0x1FFFFFFFFFFFFFFFF", "bad-code", "64 bits"),
        ("CHAIN", "bad-code", "joins"),
        ("L1D_CACHE_REFIL", "unknown-event", "`perf-helper events`"),
        ("context-switches", "paranoid", "perf_event_paranoid=1"),  # would read 0
        ("armv8_pmuv3/event=0x10000/", "bad-code", "config:0-15"),
        ("armv8_pmuv3/nosuch/", "unknown-event", "no event or term nosuch"),
        ("armv8_pmuv3/inst_retired", "unknown-event", "pmu/name/"),
    ],
)
def test_one_bad_event_leaves_the_others(a72, event, code, words):
    run = a72.steps(ONE, PERF_EVENTS=f"{event},INST_RETIRED")
    assert run.log.refused == {event: code}
    assert run.log.counted == ["INST_RETIRED"]
    assert words in run.message(code)
    run.assert_work({(1, 0): 100})


@pytest.mark.parametrize(
    "typed",
    [
        " cpu_cycles , Inst_Retired ,",
        ",,CPU_CYCLES,,INST_RETIRED,CPU_CYCLES\r\n",
        "cycles,0x11,instructions,r8,0X008",
        "armv8_pmuv3/cpu_cycles/,ARMV8_PMUV3/event=0x8/,INST_RETIRED",
        "",
        None,
    ],
)
def test_untidy_lists_equal_the_clean_one(a72, typed):
    run = a72.steps(ONE, PERF_EVENTS=typed)
    assert list(run.log.events) == run.log.counted == ["CPU_CYCLES", "INST_RETIRED"]
    assert run.stderr == ""


def test_none_gives_time_and_calls(anywhere):
    run = anywhere.steps("start:1 sleep:20 stop:1 descriptors:1 finalize", PERF_EVENTS="None")
    assert (run.log.counts, run.stderr, run.printed("descriptors1")) == ({}, "", 0)
    assert float(run.log.rows[1, 0]["seconds"]) >= 0.02


def test_papi_events_only_when_perf_events_is_unset(anywhere):
    run = anywhere.steps(ONE, PERF_EVENTS=None, PAPI_EVENTS="task-clock")
    assert run.log.counted == ["task-clock"]
    assert "PERF_EVENTS" in run.message("papi-events")
    both = anywhere.steps(ONE, PAPI_EVENTS="task-clock")
    assert (both.log.counted, both.stderr) == ([anywhere.event], "")


def test_strict(anywhere):
    run = anywhere.steps("init exit:0", PERF_EVENTS=f"{anywhere.event},typo", PERF_STRICT=1)
    assert run.status == 1
    assert "typo" in run.stderr
    assert anywhere.steps(ONE, PERF_STRICT=1).status == 0


@pytest.mark.parametrize(
    ("typed", "limit"),
    [
        ("task-clock" + " " * 4087, "4096 bytes"),
        (",".join(f"e{n}" for n in range(129)), "128 events"),
        ("x" * 128, "127 bytes"),
    ],
    ids=["list", "events", "name"],
)
@pytest.mark.parametrize("anywhere", ["host", "asan"], indirect=True)
def test_past_the_limits(anywhere, typed, limit):
    run = anywhere.steps(ONE, PERF_EVENTS=typed)
    assert (run.log.counts, run.log.rows[1, 0]["calls"]) == ({}, "1")
    assert limit in run.message("over-limit")


def test_at_the_limits(host):
    assert host.steps(ONE, PERF_EVENTS="task-clock" + " " * 4086).log.counted == ["task-clock"]
    events = [f"software/config=2,config2={n}/" for n in range(23)]
    run = host.steps(ONE, PERF_EVENTS=",".join(events))
    assert run.log.refused == {events[22]: "over-limit"}
    assert list(run.log.counts.values()) == [host.about(100)] * 22


def test_an_unknown_core_gets_architectural_events_but_no_false_zero(emulated, read_path):
    run = emulated("unknown-core", read_path).steps(
        ONE, PERF_EVENTS="INST_RETIRED,LD_SPEC,UOP_SPEC"
    )
    assert (run.log.header["cpu"], run.log.header["midr"]) == ("generic", "0x410fd034")
    assert (run.log.counted, run.log.refused) == (["INST_RETIRED"], {"UOP_SPEC": "bad-code"})
    assert "LD_SPEC stayed at 0" in run.message("unconfirmed")
    run.assert_work({(1, 0): 100})


@pytest.mark.parametrize(
    ("cpu", "name", "midr", "sve_bits"),
    [
        ("a64fx", "a64fx", "0x461f0010", "512"),
        ("a72", "cortex-a72", "0x410fd083", None),
        ("graviton3", "neoverse-v1", "0x411fd401", "256"),
    ],
)
def test_the_emulated_cpus_are_identified(emulated, cpu, name, midr, sve_bits):
    header = emulated(cpu).steps("init finalize").log.header
    assert (header["cpu"], header["midr"], header.get("sve_bits")) == (name, midr, sve_bits)


EC2 = {"class/dmi/id/sys_vendor": "Amazon EC2"}
PRODUCT = "class/dmi/id/product_name"


@pytest.mark.parametrize(
    ("midr", "files", "name"),
    [
        (0x410FD4F0, {"devices/soc0/soc_id": "jep106:036b:0241"}, "grace"),
        (0x410FD4F0, {**EC2, "devices/soc1/soc_id": "jep106:036b:0241"}, "grace"),
        (0x410FD4F0, {"bus/event_source/devices/nvidia_scf_pmu_0/type": "20"}, "grace"),
        (0x410FD4F0, {**EC2, PRODUCT: "p6e-gb200.36xlarge"}, "grace"),
        (0x410FD4F1, {**EC2, PRODUCT: "c8g.24xlarge"}, "graviton4"),
        (0x410FD4F0, {}, "neoverse-v2"),
        (0x411FD401, {**EC2, PRODUCT: "c7g.metal"}, "graviton3"),
        (0x411FD401, {**EC2, PRODUCT: "hpc7g.16xlarge"}, "graviton3e"),
        (0x413FD0C1, EC2, "graviton2"),
        (0x414FD0B1, {}, "cortex-a76"),
        (0x410FD421, {}, "cortex-a78"),
        (0x6D0FD490, {}, "neoverse-n2"),
        (0x410FD8E0, {}, "neoverse-n3"),
        (0x460F0030, {}, "monaka"),
        (0xC00FAC30, {}, "ampereone"),
        (0x481FD010, {}, "kunpeng920"),
        (0x4E0F0100, {}, "vera"),
        (0x410FD840, {}, "neoverse-v3"),
        (0x480FD400, {}, "generic"),  # V1's part number, from another implementer
    ],
)
def test_platforms_from_synthetic_sysfs(host, tmp_path, midr, files, name):
    run = host.steps("init finalize", PERF_SYSFS=arm_tree(tmp_path, midr, files))
    assert run.log.header["cpu"] == name


@pytest.mark.parametrize(
    ("midr", "typed", "printed", "code"),
    [
        (0x461F0010, "l2d_cache_refill_prf", "L2D_CACHE_REFILL_PRF", 0x59),
        (0x410FD8E0, "l2d_cache_refill_prf", "L2D_CACHE_REFILL_PRF", 0x828D),
        (0x461F0010, "0x108", "PRD_SPEC", 0x108),
        (0x461F0010, "_0INST_COMMIT", "0INST_COMMIT", 0x190),
        (0x461F0010, "IMP_CT_FLUSH_MEM", "IMP_CT_FLUSH_MEM", None),
        (0x411FD401, "IMP_STALL_FRONTED_FLUSH", "0x15B", 0x15B),
        (0x411FD401, "0xe1", "0x0E1", 0xE1),
        (0x410FD8E0, "BR_IMMED_SPEC", "BR_IMMED_SPEC", None),
        (0x410FD083, "DATA_MEM_ACCESS", "MEM_ACCESS", 0x13),
        (0x410FD083, "stalled-cycles-backend", "STALL_BACKEND", None),
    ],
)
def test_names_are_resolved_for_each_core(host, tmp_path, midr, typed, printed, code):
    run = host.steps(
        ONE,
        PERF_SYSFS=arm_tree(tmp_path, midr),
        PERF_EVENTS=typed,
        LD_PRELOAD=host.folder / "stand_in.so",
    )
    assert list(run.log.events) == [printed]
    assert [call["config"] for call in opened(run)] == ([] if code is None else [code])
    assert ("undocumented" in run.log.events[printed]) == printed.startswith("0x")


def test_the_events_of_a_core_beyond_the_sixteenth(host, tmp_path):
    cores = (ROOT / "anal/perf_helper/data/cores.def").read_text()
    fillers = "".join(f'CORE(FILLER{number}, "filler", 6, 16)\n' for number in range(16))
    (tmp_path / "cores.def").write_text(fillers + cores)
    shell(f"make -s O={tmp_path} CPPFLAGS='-iquote {tmp_path}' CFLAGS=-O0 libraries")
    run = host.steps(
        ONE,
        PERF_SYSFS=arm_tree(tmp_path / "sys", 0x461F0010),
        PERF_EVENTS="L2D_CACHE_REFILL_PRF",
        LD_PRELOAD=f"{tmp_path}/libperf_helper.so:{host.folder}/stand_in.so",
    )
    assert [call["config"] for call in opened(run)] == [0x59]
