"""scripts/hardware-check.sh: collected under the emulator, and judged on synthetic folders."""

import re
import sys

import pytest

from support import ROOT, shell


def verdicts(output):
    """The verdict of each check, by the words before the colon."""
    lines = re.findall(r"^([A-Z]+(?: [A-Z]+)?) +([a-z][^:\n]*)", output, flags=re.MULTILINE)
    return {check: verdict for verdict, check in lines}


def test_the_emulator_passes_only_what_it_can_count(emulated):
    run = emulated("a72", "user").run("""
        mkdir -p /etc && echo somebody:x:1000:1000::/tmp:/bin/sh >/etc/passwd
        old_name=$(hostname) && hostname private-node
        su somebody -c 'PERF_EVENTS=nonsense hardware-check.sh --quick results'
        echo status $?
        hostname "$old_name"
        echo names $(cat $(find results -type f) | grep -c -E 'private-node|somebody|/tmp')
    """)
    assert (run.printed("status"), run.printed("names")) == (0, 0)
    found = verdicts(run.stdout)
    known = {
        f'known count "{section}", {path} reads'
        for section in ("one", "team", "outer", "inner", "overlapping")
        for path in ("user", "syscall")
    }
    assert {check for check in found if found[check] == "PASS"} == {
        "self-test INST_RETIRED",
        *known,
    }
    for check in ("kernel streaming", "cycles of a pair, user reads", "self-test BR_MIS_PRED"):
        assert found[check] == "NOT COUNTED"
    assert found["self-test FP_SCALE_OPS_SPEC"] == "NOT RUN"  # the core has no such event


def test_it_fails_without_a_pmu(emulated):
    run = emulated("no-pmu").run("hardware-check.sh")
    assert run.status == 1 and "no PMU" in run.stderr
    assert "PASS" not in run.stdout


def synthetic_log(*sections):
    """One pass on a Neoverse N2. A section is its name, its other keys and its counts."""
    lines = ["# perf_helper begin format=1 cpu=neoverse-n2 read=syscall"]
    for number, (name, keys, counts) in enumerate(sections):
        lines.append(f"# perf_helper section={number} thread=0 {keys} name={name}")
        for event, count in counts.items():
            lines.append(f"Measured counts for {event} {count:.0f} section {number} thread 0")
    return "\n".join([*lines, "# perf_helper end\n"])


def kernel(name, **counts):
    return name, "calls=1 seconds=1", {"CPU_CYCLES": 3e9, "INST_RETIRED": 2e9, **counts}


@pytest.fixture
def folder(tmp_path):
    """Synthetic results, as from a machine that counts everything."""
    files = {
        "machine.txt": "format=1\n",
        "counts-syscall.log": "expect right 1 1000\nexpect wrong 1 1000\nexpect lost 2 1000\n"
        + synthetic_log(
            kernel("right", INST_RETIRED=1004),
            kernel("wrong", INST_RETIRED=994),
            kernel("lost", INST_RETIRED=1000),
        ),
        "pairs-syscall.log": synthetic_log(
            kernel("clock"),
            ("pairs", "calls=1 seconds=0.02", {"CPU_CYCLES": 4e6, "INST_RETIRED": 3e6}),
            ("empty", "calls=10000 seconds=0.01", {"CPU_CYCLES": 9e5, "INST_RETIRED": 6e5}),
        ),
        "kernels/selftest.txt": "# perf_helper selftest format=1 cpu=neoverse-n2\n"
        "FAIL LD_SPEC expected=1000 measured=500 (copy_in_l1, 0.95 to 1.15x)\n",
        "kernels/kernels.log": synthetic_log(
            kernel("random_branches", BR_MIS_PRED_RETIRED=1e8),
            kernel("pointer_chase", STALL_BACKEND=2.9e9, STALL_BACKEND_MEM=2.8e9),
            kernel("dependent_chain", STALL_BACKEND=1e6),
            kernel("streaming", L2D_CACHE_REFILL=0),
            kernel("false_sharing", L2D_CACHE_REFILL=1e7, L2D_CACHE_INVAL=1e7),
        ),
    }
    (tmp_path / "kernels").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def judge(folder, python):
    return shell(f"{ROOT}/scripts/hardware-check.sh --judge {folder}", check=False, PYTHON=python)


def test_a_folder_is_judged_elsewhere(folder):
    done = judge(folder, sys.executable)
    expected = {
        "self-test LD_SPEC": "FAIL",
        'known count "right", syscall reads': "PASS",
        'known count "wrong", syscall reads': "FAIL",
        'known count "lost", syscall reads': "FAIL",
        "kernel random_branches": "PASS",
        "kernel pointer_chase": "PARTLY",  # without memory traffic, latency looks like bandwidth
        "kernel dependent_chain": "FAIL",
        "kernel streaming": "NOT COUNTED",
        "kernel false_sharing": "PASS",
        "kernel scalar_code": "NOT RUN",
    }
    found = verdicts(done.stdout)
    assert {check: found[check] for check in expected} == expected
    assert "6000 (2000 ns), 90 of them in its section" in done.stdout  # 0.02 s / 10,000 at 3 GHz
    assert done.returncode == 1


def test_without_the_analyzer_no_kernel_passes(folder):
    assert verdicts(judge(folder, "false").stdout)["kernel random_branches"] == "NOT JUDGED"
