"""`perf-helper run` on the host, with software events in several passes."""

import hashlib
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

from perf_helper.cli import main
from perf_helper.collect.machine import find_machine
from support import PERF_HELPER, ROOT, clean_environment, parse_blocks, report, shell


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


def test_a_failed_pass_keeps_its_output_and_the_same_command_resumes(app, run, runs, tmp_path):
    app('[ "$N" != 2 ] || { echo out of memory; exit 9; }')
    failed = run("--repeat 3 -- ./app")
    assert (failed.returncode, "out of memory" in failed.stderr) == (9, True)
    assert run("--repeat 3 -- ./app").returncode == 0
    assert runs() == 4
    passes = [f"pass-01-repeat-{n}" for n in (1, 2, 3)]
    assert names(tmp_path / "perf-helper-run-1") == [*passes, "run.json"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_killed_in_its_second_pass_resumes_to_the_same_report(app, runs, tmp_path, how):
    """The program writes synthetic A64FX logs that depend only on its events."""
    app(
        '[ "$N" != 5 ] || { trap "exit 0" TERM INT; touch waiting; sleep 3 & wait; }',
        f"{sys.executable} {ROOT}/tests/programs/synthetic_a64fx.py",
    )
    command = f"exec {PERF_HELPER} run --cpu fugaku -o {{}} -- ./app"
    whole = shell(command.format("whole"), tmp_path)
    assert runs() == 3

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
    assert runs() == 3 + 2 + 2
    assert resumed.stdout.replace("cut", "whole") == whole.stdout.replace("cut", "whole")
    assert report(tmp_path / "cut") == report(tmp_path / "whole")


@pytest.mark.parametrize("change", ["command", "program", "environment", "metrics"])
def test_a_different_run_never_enters_an_earlier_folder(app, run, runs, tmp_path, change):
    run("-o out -- ./app")
    before = (tmp_path / "out/run.json").read_text()
    app("true" if change == "program" else "")
    arguments = {"metrics": "--metrics calls -- ./app", "command": "-- ./app x"}
    done = run(
        f"-o out {arguments.get(change, '-- ./app')}",
        **({"OMP_NUM_THREADS": 2} if change == "environment" else {}),
    )
    assert (done.returncode, runs()) == (1, 1)
    assert f"changed: {change})" in done.stderr
    assert (tmp_path / "out/run.json").read_text() == before


def test_a_finished_run_gets_a_new_folder_or_more_repeats(run, runs, tmp_path):
    run("-- ./app")
    run("-- ./app")
    run("-o perf-helper-run-2 --repeat 2 -- ./app")
    assert runs() == 3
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
def test_a_useless_first_pass_is_reported_at_once(app, run, runs, tmp_path, first, words):
    app(first)
    done = run("--repeat 3 -- ./app")
    assert (done.returncode, runs()) == (1, 1)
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


def test_the_released_run_folder_resumes(app, runs, tmp_path):
    shutil.copytree(ROOT / "tests/released/a69126e/run-folder", tmp_path / "old")
    shutil.rmtree(tmp_path / "old/pass-01-repeat-2")
    shutil.copy(tmp_path / "app", tmp_path / "kernels")
    record = json.loads((tmp_path / "old/run.json").read_text())
    # Only what ties the folder to the machine that made it is changed.
    record["identity"].update(
        directory=str(tmp_path),
        program=[hashlib.sha256((tmp_path / "app").read_bytes()).hexdigest()],
        cpu=find_machine(None, None).cpu.name,
    )
    (tmp_path / "old/run.json").write_text(json.dumps({**record, "finished": False}))
    command = f"{PERF_HELPER} run --no-report -o old --repeat 2 -- ./kernels 300 5"
    assert "already has 1 pass" in shell(command, tmp_path, OMP_NUM_THREADS=2).stderr
    assert runs() == 1
    assert names(tmp_path / "old") == ["pass-01-repeat-1", "pass-01-repeat-2", "run.json"]


def test_one_run_id_outlives_a_resume_and_each_pass_has_its_own(app, run, tmp_path):
    app('echo "$PERF_FLUSH" >>flush; [ "$N" != 2 ] || exit 1')
    run("-o out --repeat 3 -- ./app")
    run("-o out --repeat 3 -- ./app", PERF_FLUSH="0.5")
    run("-o other -- ./app")
    logs = sorted(tmp_path.glob("o*/pass-*/*.log"))
    other, *headers = (parse_blocks(log.read_text())[0].header for log in logs)
    assert [header["pass"][:4] for header in headers] == ["1.1.", "1.2.", "1.3."]
    assert len({header["run"] for header in headers}) == 1
    assert other["run"] != headers[0]["run"]
    assert (tmp_path / "flush").read_text().split() == ["60", "60", "0.5", "0.5", "60"]


def test_an_old_result_is_called_old_and_overwrite_spares_the_users_files(run, runs, tmp_path):
    run("-o out --repeat 2 -- ./app")
    record = json.loads((tmp_path / "out/run.json").read_text())
    (tmp_path / "out/run.json").write_text(json.dumps({**record, "began": "2001-02-03 04:05 UTC"}))
    command = f"{PERF_HELPER} run --metrics page_faults_per_second -o out -- ./app"
    again = shell(command, tmp_path)
    warning = "out holds an old result, from 2001-02-03 04:05 UTC. Add --overwrite"
    assert runs() == 2
    assert warning in again.stdout.splitlines()[0]
    assert warning in again.stderr.splitlines()[-1]

    for file in ("notes.txt", "pass-01-repeat-2/notes.txt"):
        (tmp_path / "out" / file).write_text("mine")
    assert "notes.txt is not part of the run" in run("-o out --overwrite -- ./app x").stderr
    assert len(list(tmp_path.glob("out/pass-*/*.log"))) == 2
    (tmp_path / "out/pass-01-repeat-2/notes.txt").unlink()
    fresh = run("-o out --overwrite -- ./app x")
    assert (fresh.returncode, runs(), "old result" in fresh.stderr) == (0, 3, False)
    assert names(tmp_path / "out") == ["notes.txt", "pass-01-repeat-1", "run.json"]
    assert record["run"] not in (tmp_path / "out/run.json").read_text()
    assert "holds other files" in run("-o . --overwrite -- ./app").stderr


def test_shown_output_arrives_while_the_program_runs(app, tmp_path):
    """sed holds its output back unless it writes to a terminal, as C programs do."""
    app("{ echo early; read -r _; echo late; } | sed s/^/:/")
    process = subprocess.Popen(
        f"{PERF_HELPER} run --no-report --metrics calls --show-output -o out -- ./app".split(),
        cwd=tmp_path,
        env=clean_environment(),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    watchdog = threading.Timer(120, process.stdin.close)
    watchdog.start()
    assert b":early\n" in iter(process.stderr.readline, b"")
    watchdog.cancel()
    assert not process.stdin.closed
    assert b":late\n" in process.communicate(b"\n")[1]
    assert (tmp_path / "out/pass-01-repeat-1/output.txt").read_bytes() == b":early\n:late\n"


@pytest.mark.parametrize("status", [0, 3])
def test_a_flood_without_line_ends_costs_no_memory_and_is_not_repeated(app, tmp_path, status):
    flood = r"truncate -s 400M /dev/stdout; printf '\033]0;title\007last words' >>/dev/stdout"
    app(f"{flood}; [ {status} = 0 ] || exit {status}")
    command = f"ulimit -d 200000; {PERF_HELPER} run --no-report --metrics calls -- ./app"
    done = shell(command, tmp_path, check=False)
    assert done.returncode == status
    assert len(done.stderr) < 15_000
    assert (r"\x1b]0;title\x07last words" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("script", "command", "cause"),
    [
        (b"#!/bin/sh\r\ntrue\r\n", "./job.sh", "job.sh has Windows line ends"),
        (b"exit 0\r\n", "sh job.sh", "job.sh has Windows line ends"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "./job.sh", "byte-order mark"),
        (b"true\n", "./job.sh", "has no #! line"),
        (b"exit 131\n", "env ./job.sh", "has no #! line"),
        (b"#! /no/shell -e\n", "./job.sh", "'/no/shell', which does not exist"),
        (b"\x7fELF\0\0\0", "./job.sh", "not built for this machine"),
        (b"", "OMP_NUM_THREADS=2 ./app", "env OMP_NUM_THREADS=2 ./app"),
        (b"#!/bin/sh\nulimit -c 0; kill -SEGV $$\n", "./job.sh", "was ended by SIGSEGV"),
        (b"#!/bin/sh\nexit 137\n", "./job.sh", "give for SIGKILL"),
    ],
)
def test_the_cause_of_a_failure_is_named(tmp_path, monkeypatch, capsys, script, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.sh").write_bytes(script)
    (tmp_path / "job.sh").chmod(0o755)
    assert main(["run", "--cpu=a72", "--counters=6", "--", *command.split()]) != 0
    assert cause in capsys.readouterr().err
