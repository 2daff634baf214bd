"""`perf-helper run`: what the program sees, and what the user is told."""

import re
import subprocess
import sys
import threading

import pytest

from support import PERF_HELPER, ROOT, clean_environment, parse_blocks, shell


def test_one_command_from_program_to_report(app, cli, values, tmp_path):
    app("echo to stdout; echo to stderr >&2")
    done = cli("run --repeat 2 -- ./app")
    assert done.stdout == cli("report perf-helper-run-1").stdout
    assert re.search(r"Pass 2 of \d+ \(about 0:00:\d\d left\)", done.stderr)
    output = tmp_path / "perf-helper-run-1/pass-01-repeat-2/output.txt"
    assert output.read_text() == "to stdout\nto stderr\n"
    assert values("calls", "perf-helper-run-1") == {(1,): 1}


def test_arguments_affinity_and_openmp_are_left_alone(app, run, tmp_path):
    look = 'printf "[%s]" "$@"; env | grep ^OMP_; grep Cpus_allowed_list /proc/self/status'
    app(look)
    arguments = "-o 'a b' '' -- --repeat '$x'"
    assert run(f"-o '50%p' -- ./app {arguments}", OMP_PLACES="cores").returncode == 0
    seen = (tmp_path / "50%p/pass-01-repeat-1/output.txt").read_text()
    assert seen == shell(f"set -- {arguments}; {look}", OMP_PLACES="cores").stdout


@pytest.mark.parametrize(
    ("options", "settings", "seen"),
    [
        ("", {}, "60 unset"),
        ("--auto", {}, "60 1"),
        ("--auto", {"PERF_FLUSH": 0, "PERF_COMPACT": 0}, "0 0"),
    ],
)
def test_the_users_settings_win_over_the_defaults(app, run, tmp_path, options, settings, seen):
    app('echo "$PERF_FLUSH ${PERF_COMPACT-unset}" >seen')
    run(f"{options} -- ./app", **settings)
    assert (tmp_path / "seen").read_text() == f"{seen}\n"


def test_a_series_resumes_and_gives_every_pass_the_redirected_file(app, tmp_path):
    """With -S, Python has no installed package, as on many compute nodes."""
    app('echo "$OMP_NUM_THREADS $(cat)" >>seen; [ "$N" != 2 ] || exit 5')
    (tmp_path / "deck").write_text("deck")
    bare = f"PYTHONPATH={ROOT}/anal {sys.executable} -S -m perf_helper"
    command = f"{bare} run --metrics calls --threads 4,1,2 -- ./app <deck"
    assert shell(command, tmp_path, check=False, OMP_NUM_THREADS=9).returncode == 5
    done = shell(command, tmp_path, OMP_NUM_THREADS=9)
    folders = [f"perf-helper-run-1/threads-{count}" for count in (1, 2, 4)]
    assert f"pandas is installed, run `perf-helper scaling {' '.join(folders)}`" in done.stderr
    assert (tmp_path / "seen").read_text() == "1 deck\n2 deck\n2 deck\n4 deck\n"
    logs = [log for folder in folders for log in (tmp_path / folder).glob("*/*.log")]
    assert len({parse_blocks(log.read_text())[0].header["run"] for log in logs}) == 3


def test_a_series_ends_with_its_scaling_report(app, cli, host):
    app(measure=f"{host.folder}/steps init omp:$OMP_NUM_THREADS [ start:1 work:1 stop:1 ] finalize")
    done = cli("run --metrics calls --threads 1,2 -- ./app")
    assert "2 runs, strong scaling from 1 thread" in done.stdout


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ("exit 0", "wrote no sections"),
        ("export PERF_EVENTS=typo", "No event has this name.*counted none of its events"),
        ("unset PERF_OUTPUT", "have the launcher pass on PERF_EVENTS.*srun --export=ALL"),
    ],
)
def test_a_useless_first_pass_is_reported_at_once(app, run, runs, first, words):
    app(first)
    done = run("--repeat 3 -- ./app")
    assert (done.returncode, runs()) == (1, 1)
    assert re.search(words, done.stderr, re.DOTALL)


def test_every_message_of_the_library_is_shown_once(app, run, host):
    """The second pass has one message in its log alone, and one on stderr alone."""
    stray_stop = '$([ "$N" = 1 ] || echo stop:7)'
    app(
        r"""[ "$N" = 1 ] || printf '3: perf_helper: [new-code] Do\033 this.\n' >&2""",
        f"{host.folder}/steps start:1 stop:1 {stray_stop} finalize 2>/dev/null",
    )
    said = run("--repeat 3 -- ./app").stderr
    assert said.count("[not-started] Section 7") == said.count(r"[new-code] Do\x1b this.") == 1


def test_the_report_says_what_the_plan_left_out(cli, synthetic_job):
    done = cli(f"run --cpu fugaku --counters 1 --metrics gflops -- {synthetic_job}")
    assert "! These metrics span passes" in done.stdout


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


def test_a_flood_without_line_ends_costs_no_memory_and_is_not_repeated(app, tmp_path):
    flood = r"truncate -s 150M /dev/stdout; printf '\033]0;title\007last words' >>/dev/stdout"
    app(f"{flood}; exit 3")
    command = f"ulimit -d 100000; {PERF_HELPER} run --no-report --metrics calls -- ./app"
    done = shell(command, tmp_path, check=False)
    assert (done.returncode, len(done.stderr) < 15_000) == (3, True)
    assert r"\x1b]0;title\x07last words" in done.stderr


def test_a_missing_program_makes_no_folder(run, tmp_path):
    assert "Did you mean ./app?" in run("-- app").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["app"]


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
def test_the_cause_of_a_failure_is_named(cli, tmp_path, script, command, cause):
    (tmp_path / "job.sh").write_bytes(script)
    (tmp_path / "job.sh").chmod(0o755)
    done = cli(f"run --cpu=a72 --counters=6 -- {command}")
    assert (done.returncode != 0, cause in done.stderr) == (True, True)


# The machine that the job runs on


def events_of_passes(said):
    return [events.split(",") for events in re.findall(r"Pass \d+ of .*: (\S+)", said)]


def test_a_job_on_another_cpu_is_planned_again_and_resumes(
    app, cli, runs, values, synthetic_job, tmp_path
):
    app('[ "$N" != 3 ] || exit 1', f"{synthetic_job} cpu=a64fx")
    (tmp_path / "app").rename(tmp_path / "srun")
    said = cli("run -o out -- ./srun").stderr
    assert "The job ran on n0, not on this machine. Next time give --cpu a64fx" in said
    done = cli("run -o out -- ./srun")
    assert (done.returncode, runs()) == (0, 1 + 2 + 2)  # the summary takes three passes there
    assert values("ipc", "out") == {(1,): 0.5}
    assert "Software events only" not in said + done.stdout + done.stderr


def test_a_machine_that_cannot_load_the_library_of_auto_is_named(app, run):
    app("LD_PRELOAD=/nowhere/libperf_helper_auto.so /bin/true; exit")
    assert "The job's machine cannot load our library" in run("--auto -- ./app").stderr


def test_a_job_with_fewer_counters_is_planned_again(cli, checkout, synthetic_job):
    job = f"{synthetic_job} cpu=graviton3 counters=2"
    said = cli(f"run --no-report --cpu graviton3 --metrics topdown -- {job}").stderr
    first, *others = events_of_passes(said)
    assert "--counters 2." in said
    assert (max(map(len, others)), set().union(*others)) == (3, set(first))


@pytest.mark.parametrize(("cpu", "status", "passes"), [("a64fx", 0, 2), ("graviton3", 1, 1)])
def test_a_job_that_may_not_count_goes_on_unless_its_cpu_is_wrong(
    cli, checkout, synthetic_job, cpu, status, passes
):
    job = f"{synthetic_job} counters=-1 refusal=paranoid"
    done = cli(f"run --no-report --cpu {cpu} --repeat 2 -- {job}")
    assert (done.returncode, len(events_of_passes(done.stderr))) == (status, passes)
    assert ("The plan is for graviton3, but n0 is a64fx" in done.stderr) == bool(status)


def test_under_seccomp_every_repeat_and_thread_count_has_times_and_calls(app, values, tmp_path):
    shell(f"cc {ROOT}/tests/commands/without_perf.c -o without_perf", tmp_path)
    options = "--no-report -o out --threads 1,2 --repeat 2"
    done = shell(f"./without_perf {PERF_HELPER} run {options} -- ./app", tmp_path)
    assert "seccomp" in done.stderr
    assert len(list(tmp_path.glob("out/threads-*/pass-01-repeat-?"))) == 4
    assert values("calls", "out/threads-2") == {(1,): 1}
