"""`perf-helper run` on the host, with software events in several passes."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from support import PERF_HELPER, ROOT, clean_environment, report, shell

STEPS = "steps start:1 work:10 stop:1 finalize"


@pytest.fixture
def app(host, checkout, tmp_path):
    """Writes ./app, which runs `first` and then measures 1,000 page faults."""

    def write(first="", measure=f"{host.folder}/{STEPS}"):
        script = f"#!/bin/sh\necho run >>runs; N=$(wc -l <runs)\n{first}\nWORK=1 {measure}\n"
        (tmp_path / "app").write_text(script)
        (tmp_path / "app").chmod(0o755)

    write()
    return write


@pytest.fixture
def run(app, tmp_path):
    def run(arguments, **settings):
        options = "--no-report --metrics page_faults_per_second"
        return shell(f"{PERF_HELPER} run {options} {arguments}", tmp_path, False, **settings)

    return run


def runs(folder):
    return len((folder / "runs").read_text().split())


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_one_command_from_program_to_report(app, tmp_path):
    app("echo to stdout; echo to stderr >&2")
    done = shell(f"{PERF_HELPER} run --repeat 2 -- ./app", tmp_path)
    folder = tmp_path / "perf-helper-run-1"
    assert done.stdout == shell(f"{PERF_HELPER} report {folder.name}", tmp_path).stdout
    assert re.search(r"Pass 2 of \d+ \(about 0:00:\d\d left\)", done.stderr)
    assert (folder / "pass-01-repeat-2/output.txt").read_text() == "to stdout\nto stderr\n"
    assert float(report(folder)[1, "calls"]["value"]) == 1


def test_arguments_affinity_and_openmp_are_left_alone(app, run, tmp_path):
    look = 'printf "[%s]" "$@"; env | grep ^OMP_; grep Cpus_allowed_list /proc/self/status'
    app(look)
    arguments = "-o 'a b' '' -- --repeat '$x'"
    assert run(f"-o '50%p' -- ./app {arguments}", OMP_PLACES="cores").returncode == 0
    seen = (tmp_path / "50%p/pass-01-repeat-1/output.txt").read_text()
    assert seen == shell(f"set -- {arguments}; {look}", OMP_PLACES="cores").stdout


def test_a_redirected_file_reaches_every_pass(app, run, tmp_path):
    app("cat >>seen")
    (tmp_path / "deck").write_text("input\n")
    run("--repeat 3 -- ./app <deck")
    assert (tmp_path / "seen").read_text() == "input\n" * 3


def test_a_failed_pass_keeps_its_output_and_the_same_command_resumes(app, run, tmp_path):
    app('[ "$N" != 2 ] || { echo out of memory; exit 9; }')
    failed = run("--repeat 3 -- ./app")
    assert (failed.returncode, "out of memory" in failed.stderr) == (9, True)
    assert run("--repeat 3 -- ./app").returncode == 0
    assert runs(tmp_path) == 4
    passes = [f"pass-01-repeat-{n}" for n in (1, 2, 3)]
    assert names(tmp_path / "perf-helper-run-1") == [*passes, "run.json"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_killed_in_its_second_pass_resumes_to_the_same_report(app, tmp_path, how):
    """The program writes synthetic A64FX logs that depend only on its events."""
    app(
        '[ "$N" != 5 ] || { trap "exit 0" TERM INT; touch waiting; sleep 3 & wait; }',
        f"{sys.executable} {ROOT}/tests/programs/synthetic_a64fx.py",
    )
    command = f"exec {PERF_HELPER} run --cpu fugaku -o {{}} -- ./app"
    whole = shell(command.format("whole"), tmp_path)
    assert runs(tmp_path) == 3

    process = subprocess.Popen(
        command.format("cut"),
        shell=True,
        cwd=tmp_path,
        env=clean_environment(),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "waiting").exists() and process.poll() is None:
        time.sleep(0.02)
    assert "another perf-helper" in shell(command.format("cut"), tmp_path, check=False).stderr
    process.send_signal(how)
    assert process.wait() in (-how, 128 + how)

    resumed = shell(command.format("cut"), tmp_path)
    assert runs(tmp_path) == 3 + 2 + 2
    assert resumed.stdout.replace("cut", "whole") == whole.stdout.replace("cut", "whole")
    assert report(tmp_path / "cut") == report(tmp_path / "whole")


@pytest.mark.parametrize("change", ["command", "program", "environment", "metrics"])
def test_a_different_run_never_enters_an_earlier_folder(app, run, tmp_path, change):
    run("-o out -- ./app")
    before = (tmp_path / "out/run.json").read_text()
    app("true" if change == "program" else "")
    arguments = {"metrics": "--metrics calls -- ./app", "command": "-- ./app x"}
    done = run(
        f"-o out {arguments.get(change, '-- ./app')}",
        **({"OMP_NUM_THREADS": 2} if change == "environment" else {}),
    )
    assert (done.returncode, runs(tmp_path)) == (1, 1)
    assert f"changed: {change})" in done.stderr
    assert (tmp_path / "out/run.json").read_text() == before


def test_a_finished_run_gets_a_new_folder_or_more_repeats(run, tmp_path):
    run("-- ./app")
    run("-- ./app")
    run("-o perf-helper-run-2 --repeat 2 -- ./app")
    assert runs(tmp_path) == 3
    assert len(names(tmp_path / "perf-helper-run-2")) == 3


def test_a_folder_with_other_files_is_refused(run):
    assert "holds other files" in run("-o . -- ./app").stderr


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ("exit 0", "wrote no sections"),
        ("export PERF_EVENTS=typo", "counted none of its events. No event has this name"),
        ("unset PERF_OUTPUT", "have the launcher pass on PERF_EVENTS"),
    ],
)
def test_a_useless_first_pass_is_reported_at_once(app, run, tmp_path, first, words):
    app(first)
    done = run("--repeat 3 -- ./app")
    assert (done.returncode, runs(tmp_path)) == (1, 1)
    assert words in done.stderr


def test_a_missing_program_makes_no_folder(run, tmp_path):
    assert "Did you mean ./app?" in run("-- app").stderr
    assert names(tmp_path) == ["app"]


def test_plan_and_run_need_no_installed_package(app, tmp_path):
    bare = f"PYTHONPATH={ROOT}/anal {sys.executable} -S -m perf_helper"
    assert shell(f"{bare} plan", tmp_path).stdout.startswith("COUNTER1=")
    assert "Where pandas is installed" in shell(f"{bare} run -- ./app", tmp_path).stderr


def test_a_run_folder_of_format_1_opens(tmp_path):
    fixture = ROOT / "tests/commands/synthetic-run-format-1"
    assert float(report(fixture)[1, "ipc"]["value"]) == 0.5
    shutil.copytree(fixture, tmp_path / "old")
    command = f"{PERF_HELPER} run --cpu fugaku -o old -- true"
    assert "holds a different run" in shell(command, tmp_path, check=False).stderr
    (tmp_path / "old/run.json").write_text(json.dumps({"format": 2}))
    assert "newer perf-helper" in shell(command, tmp_path, check=False).stderr


def test_the_report_says_what_the_plan_left_out(app, tmp_path):
    app(measure=f"{sys.executable} {ROOT}/tests/programs/synthetic_a64fx.py")
    shell(f"{PERF_HELPER} run --cpu fugaku --counters 1 --metrics gflops -o out -- ./app", tmp_path)
    assert "! These metrics span passes" in shell(f"{PERF_HELPER} report out", tmp_path).stdout
