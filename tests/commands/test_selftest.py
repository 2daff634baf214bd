import re

import pytest

from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, event_table, find_cpu
from support import ROOT, report


@pytest.fixture(scope="module")
def on_a64fx(emulated):
    return emulated("a64fx").steps("exec:perf-helper-selftest")


def verdicts(run):
    lines = re.findall(r"^(PASS|FAIL|SKIP) (\S+) +(.*)$", run.stdout, flags=re.MULTILINE)
    assert len(lines) == len({event for _, event, _ in lines})
    return {event: (verdict, rest) for verdict, event, rest in lines}


def test_instructions_pass_and_flops_fail_since_the_emulator_leaves_them_at_0(on_a64fx):
    found = verdicts(on_a64fx)
    assert found["INST_RETIRED"][0] == found["CPU_CYCLES"][0] == "PASS"
    assert re.match(r"expected=20000000 measured=2000\d{4} ", found["INST_RETIRED"][1])
    # 24 accumulators x 50,000 turns, of 2 operations a scalar FMA and 4 for 128 bits of SVE.
    for event, expected in (("FP_FIXED_OPS_SPEC", 2_400_000), ("FP_SCALE_OPS_SPEC", 4_800_000)):
        assert found[event][0] == "FAIL"
        assert found[event][1].startswith(f"expected={expected} measured=0 ")
    assert on_a64fx.status == 1


def test_the_peaks_follow_from_one_instruction_a_nanosecond(on_a64fx):
    gflops, gbs = re.search(r"peak threads=1 gflops=(\S+) gbs=(\S+)", on_a64fx.stdout).groups()
    assert float(gflops) == pytest.approx(16 * 24 / 26, rel=0.02)
    assert 128 / 8 < float(gbs) < 128 / 3  # a line read and written in 3 to 8 instructions


def test_the_report_withholds_what_rests_on_a_failed_event(on_a64fx, emulated, tmp_path):
    events = "CPU_CYCLES,INST_RETIRED,FP_FIXED_OPS_SPEC,FP_SCALE_OPS_SPEC"
    run = emulated("a64fx").steps("start:1 work:100 stop:1 finalize", PERF_EVENTS=events)
    (tmp_path / "log").write_text(run.stdout)
    (tmp_path / "saved").write_text(on_a64fx.stdout)
    rows = report(tmp_path / "log", f"--selftest {tmp_path}/saved")
    assert float(rows[1, "ipc"]["value"]) == pytest.approx(1, abs=0.001)
    assert rows[1, "gflops"]["value"] == ""
    assert "self-test" in rows[1, "gflops"]["note"]


@pytest.mark.parametrize("name", cpu_names())
def test_every_hardware_event_of_the_summary_has_a_check(name):
    cpu, checks = find_cpu(name), (ROOT / "tools/selftest_checks.def").read_text()
    for metric in load_catalog(cpu).select("summary"):
        for event in metric.events:
            assert f'"{event}"' in checks or event_table(cpu).events[event].kind == "software"
