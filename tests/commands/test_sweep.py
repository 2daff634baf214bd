import os
import shutil
import sys

import pytest

from support import ROOT, parse_blocks, report, require, shell
from sysfs_trees import arm_tree

SWEEP = ROOT / "scripts/sweep.sh"


@pytest.fixture(params=["dash", "busybox sh"])
def sweep(request, tmp_path, tmp_path_factory):
    require(request.param.split()[0])
    script = shutil.copy(SWEEP, tmp_path_factory.mktemp("alone"))

    def run(arguments, body="", before="", **settings):
        (tmp_path / "app").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "app").chmod(0o755)
        command = f"{before} {request.param} {script} {arguments}"
        return shell(command, tmp_path, check=False, **settings)

    return run


def test_each_counter_variable_in_order(sweep):
    sets = {"COUNTER10": "c", "COUNTER2": '"b1, b2"', "COUNTER1": "a*", "COUNTER3": ""}
    done = sweep("app", 'echo "$PERF_EVENTS"', **sets)
    assert done.stdout.splitlines() == ["a*", "b1,b2", "c"]
    assert "pass 2 of 3: b1,b2" in done.stderr


@pytest.mark.parametrize("start", ["-- ./app", "app 1"])
def test_arguments_arrive_intact(sweep, start):
    done = sweep(f"{start} 'a b' '' '*' '$HOME' -- -x", 'printf "[%s]" "$@"', COUNTER1="a")
    assert done.stdout == "[a b][][*][$HOME][--][-x]"


def test_threads_and_binding(sweep):
    body = 'echo "${OMP_NUM_THREADS-unset} ${OMP_PROC_BIND-unset}"'
    assert sweep("app 4", body, COUNTER1="a").stdout == "4 spread\n"
    assert sweep("app 4", body, COUNTER1="a", OMP_PROC_BIND="close").stdout == "4 close\n"
    assert sweep("app", body, COUNTER1="a").stdout == "unset unset\n"


def test_snapshots_are_on_unless_the_user_says_otherwise(sweep):
    assert sweep("app", 'echo "$PERF_FLUSH"', COUNTER1="a").stdout == "60\n"
    assert sweep("app", 'echo "$PERF_FLUSH"', COUNTER1="a", PERF_FLUSH=0).stdout == "0\n"


def test_it_stays_inside_its_cpus(sweep):
    last = max(os.sched_getaffinity(0))
    body = "grep Cpus_allowed_list /proc/self/status"
    done = sweep("app 2", body, before=f"taskset -c {last}", COUNTER1="a")
    assert done.stdout.split() == ["Cpus_allowed_list:", str(last)]


def test_it_stops_with_the_programs_status(sweep):
    body = 'echo "$PERF_EVENTS"; [ "$PERF_EVENTS" != b ] || exit 7'
    done = sweep("app", body, COUNTER1="a", COUNTER2="b", COUNTER3="c")
    assert (done.returncode, done.stdout) == (7, "a\nb\n")


def test_the_cause_of_a_failure_is_named(sweep):
    assert "status 137 (SIGKILL)" in sweep("app", "kill -KILL $$").stderr
    done = sweep("app", before=r"printf '#!/bin/sh\r\n' >app;")
    assert "app has Windows line ends" in done.stderr


def test_runs_share_an_id_and_leave_no_file(sweep, host, tmp_path):
    done = sweep(f"-- {host.folder}/steps start:1 stop:1 exit:0", COUNTER1="cs", COUNTER2="faults")
    first, second = (block.header for block in parse_blocks(done.stdout))
    assert (first["run"], first["pass"], second["pass"]) == (second["run"], "1", "2")
    assert [path.name for path in tmp_path.iterdir()] == ["app"]


def test_the_users_own_perf_output_gets_the_logs(sweep, host, tmp_path):
    sets = {"COUNTER1": "task-clock", "COUNTER2": "page-faults"}
    done = sweep(f"-- {host.folder}/steps start:1 stop:1 finalize", PERF_OUTPUT="mine", **sets)
    assert (done.returncode, done.stdout) == (0, "")
    blocks = parse_blocks((tmp_path / "mine").read_text())
    assert [block.counted for block in blocks] == [["task-clock"], ["page-faults"]]


def test_logs_that_cannot_be_printed_are_kept(sweep, host, tmp_path):
    done = sweep(f"-- {host.folder}/steps start:1 stop:1 finalize >/dev/full")
    (log,) = tmp_path.glob("perf-helper-sweep-*/*.log")
    assert (done.returncode, f"kept in {log.parent}" in done.stderr) == (1, True)


def test_piped_input_reaches_the_program(sweep):
    assert sweep("app", "cat", before="echo deck |", COUNTER1="a").stdout == "deck\n"


def test_redirected_input_reaches_every_run(sweep):
    done = sweep("app <in", "cat", before="echo deck >in;", COUNTER1="a", COUNTER2="b")
    assert done.stdout == "deck\ndeck\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("nosuch", 127, "nosuch"),
        ("app many", 2, "THREADS"),
        ("--", 2, "command"),
        ("-x", 2, "usage"),
        ("-- A=1 ./app", 127, "A=1 sets a variable"),
    ],
)
def test_mistakes(sweep, arguments, status, words):
    done = sweep(arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


@pytest.mark.parametrize("midr", [0x411FD401, 0x410FD4F0])
def test_the_nine_neoverse_sets(sweep, tmp_path, midr):
    done = sweep("app", 'echo "$PERF_EVENTS"', PERF_SYSFS=arm_tree(tmp_path, midr))
    sets = [line.split(",") for line in done.stdout.split()]
    assert [len(one) for one in sets] == [6, 5, 5, 5, 6, 6, 5, 7, 6]
    assert all(one.count("CPU_CYCLES") == 1 for one in sets)
    assert sets[7] == ["CPU_CYCLES", "0x0E1", "0x0E2", "0x15B", "0x158", "0x159", "0x15A"]


def test_without_a_pmu_one_run_counts_software_events(sweep, tmp_path):
    done = sweep("app", 'echo "$PERF_EVENTS"', PERF_SYSFS=tmp_path)
    assert done.stdout == "cycles,instructions,task-clock,page-faults\n"


def test_the_built_in_sets_are_current():
    """If this fails, run `make sweep-sets`."""
    code = "from update_sweep_sets import *; print(updated_script(), end='')"
    done = shell(f'{sys.executable} -c "{code}"', PYTHONPATH="anal:scripts")
    assert done.stdout == SWEEP.read_text()


@pytest.mark.parametrize("language", ["c", "fortran"])
def test_the_examples_swept_on_graviton3_have_ipc_1(emulated, tmp_path, language):
    run = emulated("graviton3", "user").steps(f"'exec:sweep.sh kernels_{language} 2 200 2'")
    assert (run.status, len(run.blocks)) == (0, 9)
    assert not any(block.refused for block in run.blocks)
    (tmp_path / "output.txt").write_text(run.stdout)
    rows = report(tmp_path / "output.txt", "--cpu graviton3e --by thread")
    ipc = [row for key, row in rows.items() if key[1] == "ipc"]
    assert [(row["name"], f"{float(row['value']):.2f}") for row in ipc] == [
        (name, "1.00") for name in ("step", "triad", "stencil") for _thread in range(2)
    ]
    text = shell(
        f"{sys.executable} anal/anal.py --detail --cpu graviton3e {tmp_path}/output.txt"
    ).stdout
    assert "1.00" in text
    assert "0x15B" in text
    assert "undocumented" in text


@pytest.mark.parametrize(("cpu", "event"), [("a64fx", "0INST_COMMIT"), ("a72", "L2D_CACHE_RD")])
def test_other_cores_count_all_of_their_built_in_sets(emulated, cpu, event):
    run = emulated(cpu).steps("'exec:sweep.sh -- steps start:1 stop:1 finalize'")
    blocks = parse_blocks(run.stdout)
    assert all(block.counted == list(block.events) for block in blocks)
    assert any(event in block.counted for block in blocks)
