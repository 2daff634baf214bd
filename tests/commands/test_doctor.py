import re

import pytest

from support import PERF_HELPER, shell
from sysfs_trees import zen4_tree

DOCTOR = "user:1000 exec:perf-helper-doctor"


def text_of(run):
    return " ".join(run.stdout.split())


@pytest.mark.parametrize(("cpu", "counters"), [("a64fx", 8), ("a72", 6), ("graviton3", 6)])
def test_a_healthy_machine(emulated, cpu, counters, read_path):
    run = emulated(cpu, read_path).steps(DOCTOR, root=True)
    assert run.status == 0
    assert f"PMU armv8_pmuv3 Permissions perf_event_paranoid is 2 Counters {counters} " in text_of(
        run
    )
    assert ("Read path user-space" in text_of(run)) == (read_path == "user")
    assert ("`sysctl kernel.perf_user_access=1`" in run.stdout) == (read_path == "syscall")
    assert max(map(len, run.stdout.splitlines())) <= 80


def test_a_busy_machine_gets_the_same_answers(emulated):
    machine = emulated("a72", "user")
    quiet, busy = (machine.steps(f"{load} {DOCTOR}", root=True) for load in ("", "preempt:15"))
    assert "Read path user-space" in text_of(busy)
    assert busy.stdout == quiet.stdout


@pytest.mark.parametrize(("taken", "left"), [("hold:6", 2), ("hold-cycles:1", 7)])
def test_counters_held_by_others(emulated, taken, left):
    run = emulated("a64fx").steps(f"{taken} {DOCTOR}", root=True)
    assert f"Counters {left} programmable" in text_of(run)
    assert "xospastop" in run.stdout


@pytest.mark.parametrize(
    ("cpu", "before", "steps", "code"),
    [
        ("no-pmu", "", "", "no-pmu"),
        ("a72", "sysctl -qw kernel.perf_event_paranoid=3", "", "paranoid"),
        ("a72", "", "filter:1", "filtered"),
    ],
)
def test_it_agrees_with_the_library_and_fails(emulated, cpu, before, steps, code):
    doctor = emulated(cpu).steps(f"{steps} {DOCTOR}", before=before, root=True)
    library = emulated(cpu).steps(f"{steps} init finalize", before=before)
    assert doctor.status == 1
    assert f"[{code}]. {library.log.events['INST_RETIRED']['reason']}" in text_of(doctor)


def test_a_low_descriptor_limit(emulated):
    run = emulated("a72").steps(DOCTOR, before="ulimit -n 40", root=True)
    assert re.search(r"Descriptors 40: may be too few .* `ulimit -n \d+`", text_of(run))


def test_memory_controllers(host, tmp_path):
    def doctor(folder, umc):
        settings = f"PERF_SYSFS={zen4_tree(folder, umc)} LD_PRELOAD={host.folder}/stand_in.so"
        return text_of(host.run(f"{settings} perf-helper-doctor | grep -v ^open"))

    assert "counted through umc (instances: 24)" in doctor(tmp_path / "new", umc=True)
    old = doctor(tmp_path / "old", umc=False)
    assert re.search("n/a through umc .*modprobe amd-uncore.* counted through df", old)


def test_the_command_runs_the_program(checkout):
    direct, wrapped = (
        shell(command, check=False) for command in ("./perf-helper-doctor", f"{PERF_HELPER} doctor")
    )
    assert direct.stdout.startswith("CPU ")
    assert (wrapped.returncode, wrapped.stdout) == (direct.returncode, direct.stdout)
