"""The run folder: resuming, locking, many hosts, and a disk that fails."""

import hashlib
import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from perf_helper.collect.logs import PassLogs
from perf_helper.collect.planner import find_machine
from support import PERF_HELPER, ROOT, parse_blocks, shell


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_failed_pass_shows_its_output_and_the_same_command_resumes(app, run, runs, tmp_path):
    app('[ "$N" != 2 ] || { echo out of memory; exit 9; }')
    failed = run("--repeat 3 -- ./app")
    assert (failed.returncode, "out of memory" in failed.stderr) == (9, True)
    assert (run("--repeat 3 -- ./app").returncode, runs()) == (0, 4)
    folder = tmp_path / "perf-helper-run-1"
    assert names(folder) == [*(f"pass-01-repeat-{n}" for n in (1, 2, 3)), "run.json"]
    headers = [parse_blocks(log.read_text())[0].header for log in sorted(folder.glob("*/*.log"))]
    assert [header["pass"][:4] for header in headers] == ["1.1.", "1.2.", "1.3."]
    assert len({header["run"] for header in headers}) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_killed_in_its_second_pass_resumes_to_the_same_report(
    app, cli, runs, start, synthetic_job, tmp_path, how
):
    wait = """sleep 60 & trap "kill $!; exit 0" TERM INT; touch waiting; wait"""
    app(f'[ "$N" != 2 ] || {{ {wait}; }}', synthetic_job)
    command = "run --cpu fugaku -o out -- ./app"
    process = start(f"{PERF_HELPER} {command}", (tmp_path / "waiting").exists)
    assert "another perf-helper is running" in cli(command).stderr
    process.send_signal(how)
    assert process.wait() in (-how, 128 + how)

    resumed = cli(command)
    assert (resumed.returncode, runs()) == (0, 2 + 2)
    (tmp_path / "out").rename(tmp_path / "resumed")
    assert cli(command).stdout == resumed.stdout


@pytest.mark.parametrize(("age", "passes_run"), [(30, 0), (300, 1)])
def test_a_run_on_another_host_holds_the_folder_until_its_lock_is_stale(
    run, runs, tmp_path, age, passes_run
):
    run("-o out -- ./app")
    lock, live_pass = tmp_path / "out/.running-far-1", tmp_path / "out/pass-01-repeat-2.a.partial"
    live_pass.mkdir()
    lock.touch()
    os.utime(lock, (0, lock.stat().st_mtime - age))
    done = run("-o out --repeat 2 -- ./app")
    assert runs() == 1 + passes_run
    assert live_pass.exists() == ("process 1 on far" in done.stderr) == (not passes_run)


@pytest.mark.parametrize("change", ["command", "program", "environment", "metrics"])
def test_a_different_run_never_enters_an_earlier_folder(app, run, runs, tmp_path, change):
    run("-o out -- ./app")
    before = (tmp_path / "out/run.json").read_text()
    app("true" if change == "program" else "")
    arguments = {"metrics": "--metrics calls -- ./app", "command": "-- ./app x"}
    settings = {"OMP_NUM_THREADS": 2} if change == "environment" else {}
    done = run(f"-o out {arguments.get(change, '-- ./app')}", **settings)
    assert (done.returncode, runs(), f"changed: {change})" in done.stderr) == (1, 1, True)
    assert (tmp_path / "out/run.json").read_text() == before


def test_a_finished_run_gets_a_new_folder_or_more_repeats(run, runs, tmp_path):
    run("-- ./app")
    run("-- ./app")
    run("-o perf-helper-run-2 --repeat 2 -- ./app")
    assert (runs(), len(names(tmp_path / "perf-helper-run-2"))) == (3, 3)


def test_a_series_grows_or_is_replaced(run, runs, tmp_path):
    run("-o out --threads 1,2 -- ./app")
    grown = run("-o out --threads 2,3 -- ./app")
    assert (runs(), "out/threads-2 holds an old result" in grown.stderr) == (3, True)
    run("-o out --overwrite --threads 1,4 -- ./app")
    assert (runs(), names(tmp_path / "out")) == (5, ["run.json", "threads-1", "threads-4"])


def test_an_old_result_is_called_old_and_overwrite_spares_the_users_files(cli, run, runs, tmp_path):
    run("-o out --repeat 2 -- ./app")
    record = json.loads((tmp_path / "out/run.json").read_text())
    (tmp_path / "out/run.json").write_text(json.dumps({**record, "began": "2001-02-03 04:05 UTC"}))
    again = cli("run --metrics page_faults_per_second -o out -- ./app")
    warning = "out holds an old result, from 2001-02-03 04:05 UTC. Add --overwrite"
    assert warning in again.stdout.splitlines()[0] and warning in again.stderr.splitlines()[-1]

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


@pytest.mark.parametrize(
    ("fixture", "options"),
    [
        ("a69126e/run-folder", "--repeat 3"),
        ("1b24ad6/auto-libgomp", "--auto --repeat 2"),
        ("1b24ad6/one-run", "--cpu a64fx --one-run --repeat 2"),
        ("1b24ad6/series", "--threads 1,2,4,8"),
        ("1b24ad6/snapshot", ""),
    ],
)
def test_released_folders_resume_with_the_one_missing_pass(
    app, cli, runs, tmp_path, fixture, options
):
    shutil.copytree(ROOT / "tests/released" / fixture, tmp_path / "old")
    program = hashlib.sha256((tmp_path / "app").read_bytes()).hexdigest()
    for file in (tmp_path / "old").rglob("run.json"):
        # Only what ties the folder to its machine and program is changed.
        record = json.loads(file.read_text())
        record["identity"].update(directory=str(tmp_path), command=["./app"], program=[program])
        if "--cpu" not in options:
            record["identity"]["cpu"] = find_machine(None, None).cpu.name
        file.write_text(json.dumps(record))
    settings = record["identity"]["environment"]
    done = cli(f"run --no-report -o old {options} -- ./app", **settings)
    assert (done.returncode, runs()) == (0, 1), done.stderr


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_and_a_newer_one_is_refused(cli, values, tmp_path, version):
    shutil.copytree(Path(__file__).with_name(f"synthetic-run-format-{version}"), tmp_path / "old")
    assert values("ipc", "old") == {(1,): 0.5}
    assert "holds a different run" in cli("run --cpu fugaku -o old -- true").stderr
    (tmp_path / "old/run.json").write_text('{"format": 3}')
    assert "newer perf-helper" in cli("run --cpu fugaku -o old -- true").stderr
    assert "run.json cannot be read" in cli("report old --format csv").stderr


@pytest.mark.parametrize(
    ("hosts", "nodes", "layout"), [(1, 1, "*.log"), (3, 1, "n?/*.log"), (3, 3, "n?/*.log")]
)
def test_several_hosts_get_a_folder_each_even_from_a_released_library(
    cli, checkout, values, synthetic_job, tmp_path, hosts, nodes, layout
):
    command = f"run --no-report --overwrite --cpu fugaku -o out -- {synthetic_job} hosts={hosts}"
    for _ in range(2):
        assert cli(command, SLURM_JOB_NUM_NODES=nodes).returncode == 0
    assert len(list(tmp_path.glob(f"out/pass-0?-repeat-1/{layout}"))) == 3 * hosts
    assert json.loads((tmp_path / "out/run.json").read_text())["format"] == min(hosts, 2)
    assert values("ipc", "out --by rank") == {(1, rank): 0.5 for rank in range(hosts)}


def test_in_an_allocation_of_many_nodes_the_library_writes_to_its_hosts_folder(run, runs, tmp_path):
    assert (run("-o out -- ./app", SLURM_JOB_NUM_NODES=2).returncode, runs()) == (0, 1)
    assert len(list(tmp_path.glob(f"out/pass-01-repeat-1/{os.uname().nodename}/*.log"))) == 1


def test_the_checks_read_whole_hosts_but_not_all(tmp_path):
    for rank in range(400):
        (tmp_path / f"n{rank // 4:03}-{rank}.log").write_text("# perf_helper section=1 thread=0\n")
    threads = set(PassLogs(tmp_path).threads())
    assert (len(threads), len({thread.node for thread in threads})) == (64, 16)


@pytest.fixture
def with_small_disk(tmp_path):
    """Runs a script that has a file system of 256 kB in ./disk."""
    if shell("unshare --map-root-user --mount true", check=False).returncode:
        pytest.skip("a small tmpfs needs user namespaces")

    def run(script):
        script = f"mkdir disk; mount -t tmpfs -o size=256k tmpfs disk; {script}"
        return shell(f"unshare --map-root-user --mount sh -c {shlex.quote(script)}", tmp_path)

    return run


def test_a_full_disk_is_named_and_the_pass_is_redone(app, runs, with_small_disk):
    app('[ "$N" != 2 ] || cat /dev/zero >disk/filler 2>/dev/null')
    command = f"{PERF_HELPER} run --no-report --metrics calls --repeat 2 -o disk/out -- ./app"
    done = with_small_disk(
        f'{command}; echo "status $?"; rm disk/filler; {command}; echo "status $?"; ls disk/out'
    )
    assert done.stdout == "status 1\nstatus 0\npass-01-repeat-1\npass-01-repeat-2\nrun.json\n"
    assert done.stderr.count("No space left on device") == done.stderr.count("Done") == 1
    assert runs() == 3


def test_a_full_disk_fails_a_sweep(app, runs, with_small_disk):
    app("cat /dev/zero >filler 2>/dev/null")
    sweep = f"COUNTER1=none COUNTER2=none {ROOT}/scripts/sweep.sh ../app >output.txt"
    done = with_small_disk(f'cd disk; ln -s ../runs .; {sweep}; echo "status $?"')
    assert (done.stdout, runs()) == ("status 1\n", 1)
    assert "Is the disk full?" in done.stderr


def test_in_a_folder_that_turns_read_only_the_whole_log_wins_over_a_snapshot(
    app, host, values, with_small_disk, tmp_path
):
    (tmp_path / "freeze").write_text(
        "until ls disk/out/*/*.snapshot; do sleep 0.05; done; cd disk/out/*.partial\n"
        'mount --bind "$PWD" "$PWD" && mount -o remount,bind,ro "$PWD"\n'
    )
    steps = "start:1 stop:1 'system:sh freeze' start:1 stop:1 finalize"
    app(measure=f"{host.folder}/steps {steps}")
    command = f"{PERF_HELPER} run --no-report --metrics calls -o disk/out -- ./app"
    done = with_small_disk(f'{command}; echo "status $?"; cp -r disk/out .')
    assert (done.stdout, "Read-only file system" in done.stderr) == ("status 1\n", True)
    (snapshot,) = tmp_path.glob("out/*.partial/*.snapshot")
    assert " calls=1 " in snapshot.read_text()
    assert values("calls", "out") == {(1,): 2}


def test_a_log_cut_off_while_the_disk_was_full_fails_the_pass(app, run, host):
    app(measure=f"{host.folder}/steps start:1 stop:1 finalize; truncate -s -9 out/*.partial/*.log")
    done = run("-o out -- ./app")
    assert (done.returncode, "1 log(s) are cut off" in done.stderr) == (1, True)
