"""Real launchers, on this host and on a second one that a launch agent stands in for."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from support import PERF_HELPER, ROOT, clean_environment, parse_blocks, report, require, shell

LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo",
    "mpich": "mpirun.mpich -launcher fork -localhost 127.0.0.1",
}
SETTINGS = {"WORK": 1, "OMP_NUM_THREADS": 2, "OMP_WAIT_POLICY": "passive", "UCX_TLS": "self,sm"}


@pytest.fixture(params=LAUNCHERS)
def mpi(request):
    require(f"mpirun.{request.param}", f"mpicc.{request.param}")
    return request.param


@pytest.fixture
def ranks(host, tmp_path):
    """Rank r's thread t has 10,000 x (r + 1) x (t + 1) page faults."""
    steps = "init omp:2 [ start:1 share:$((100 * (rank + 1))) stop:1 ] finalize"
    (tmp_path / "rank.sh").write_text(
        f"rank=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; exec {host.folder}/steps {steps}\n"
    )
    return "-n 3 sh rank.sh"


def assert_six_rows(path, host):
    rows = report(path, "--by thread --debug")
    faults = {key[2:]: float(row["value"]) for key, row in rows.items() if key[1] == "page-faults"}
    assert faults == {
        (str(r), str(t)): host.about(100 * (r + 1) * (t + 1)) for r in range(3) for t in range(2)
    }


def test_three_ranks_of_two_threads_from_one_command(host, checkout, mpi, ranks, tmp_path):
    options = "-o out --metrics page_faults_per_second"
    shell(f"{PERF_HELPER} run {options} -- {LAUNCHERS[mpi]} {ranks}", tmp_path, **SETTINGS)
    assert_six_rows(tmp_path / "out", host)


@pytest.mark.parametrize("labelled", [False, True])
def test_ranks_sharing_stdout(host, mpi, ranks, tmp_path, labelled):
    label = {"openmpi": "--tag-output", "mpich": "-prepend-rank"}[mpi] * labelled
    sweep = f"{ROOT}/scripts/sweep.sh -- {LAUNCHERS[mpi]} {label} {ranks} >log"
    shell(sweep, tmp_path, COUNTER1="page-faults", COUNTER2="task-clock,page-faults", **SETTINGS)
    assert_six_rows(tmp_path / "log", host)


def test_the_example_with_a_file_for_each_rank(host, mpi, tmp_path):
    link = f"-I{ROOT} -L{host.folder} -Wl,-rpath,{host.folder} -lperf_helper"
    shell(f"mpicc.{mpi} -O2 -fopenmp {ROOT}/examples/mpi_pi.c {link} -o pi", tmp_path)
    done = shell(f"{LAUNCHERS[mpi]} -n 3 ./pi", tmp_path, PERF_OUTPUT="%r.log", **SETTINGS)
    assert done.stdout == "pi = 3.141593\n"
    for rank in range(3):
        (block,) = parse_blocks((tmp_path / f"{rank}.log").read_text())
        assert (block.header["rank"], sorted(block.rows)) == (str(rank), [(1, 0), (1, 1), (2, 0)])


# Like ssh, it gives the other host none of our environment.
AGENT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
mkdir -p "$PWD/far"
exec env -i PATH="$PATH" HOME="$PWD" TMPDIR="$PWD/far" sh -c "$*"
"""
FAR = {
    "openmpi": LAUNCHERS["openmpi"] + " --mca plm_rsh_agent $PWD/agent -H localhost,127.0.0.2",
    "mpich": "mpirun.mpich -launcher ssh -launcher-exec $PWD/agent -localhost 127.0.0.1 "
    "-hosts 127.0.0.1,127.0.0.2",
}


@pytest.mark.parametrize("collector", ["run", "sweep"])
@pytest.mark.parametrize(
    ("launcher", "before", "options"),
    [
        ("mpich", "", ""),
        ("openmpi", "", "-x WORK"),
        ("openmpi", "", "--mca mca_base_env_list WORK"),
        ("openmpi", "echo '-x WORK' >mine", "--tune mine"),
        ("openmpi", "export OMPI_MCA_mca_base_env_list=WORK", ""),
        ("openmpi", "mkdir .openmpi; echo mca_base_env_list=WORK >.openmpi/mca-params.conf", ""),
    ],
)
def test_a_second_host_gets_our_variables_beside_the_users_own(
    host, checkout, tmp_path, collector, launcher, before, options
):
    """Only with the user's WORK does the program fault its 1,000 pages."""
    require(f"mpirun.{launcher}")
    (tmp_path / "agent").write_text(AGENT)
    (tmp_path / "agent").chmod(0o755)
    job = f"{FAR[launcher]} {options} -n 2 {host.folder}/steps start:1 work:10 stop:1 finalize"
    command = {
        "run": f"{PERF_HELPER} run --no-report --metrics page_faults_per_second -o out -- {job}"
        " && cat out/*/*.log",
        "sweep": f"COUNTER1=page-faults {ROOT}/scripts/sweep.sh -- {job}",
    }[collector]
    blocks = parse_blocks(shell(f"{before}\n{command}", tmp_path, HOME=tmp_path, **SETTINGS).stdout)
    assert (tmp_path / "far").exists()
    faults = {block.header["rank"]: block.counts["page-faults", 1, 0] for block in blocks}
    assert faults == {"0": host.about(10), "1": host.about(10)}
    assert len({(block.header["run"], block.header["pass"]) for block in blocks}) == 1


def test_sweeps_of_many_rows_from_many_ranks_lose_no_count(host, tmp_path):
    """Each rank's log is several of the 4 KiB chunks in which mpirun forwards output."""
    require("mpirun.openmpi")
    pairs = " ".join(f"start:{section} stop:{section}" for section in range(10))
    job = f"{LAUNCHERS['openmpi']} -n 4 {host.folder}/steps init omp:12 [ {pairs} ] finalize"
    sets = {f"COUNTER{number}": "task-clock,page-faults" for number in (1, 2, 3)}
    done = shell(f"{ROOT}/scripts/sweep.sh -- {job}", tmp_path, **sets, **SETTINGS)
    assert [len(block.counts) for block in parse_blocks(done.stdout)] == [10 * 12 * 2] * 4 * 3


@pytest.mark.parametrize(
    ("how", "launcher", "collector"),
    [
        (signal.SIGTERM, "openmpi", "run"),
        (signal.SIGTERM, "mpich", "sweep"),
        (signal.SIGXCPU, "openmpi", "sweep"),
        (signal.SIGKILL, "openmpi", "run"),
        (signal.SIGKILL, "mpich", "sweep"),
    ],
)
def test_four_ranks_that_are_cut_off_give_a_true_report(
    host, checkout, tmp_path, how, launcher, collector
):
    """Each rank finishes three calls of 1,000 page faults, and waits inside section 1."""
    require(f"mpirun.{launcher}")
    steps = "init start:1 repeat:3 [ start:2 work:10 stop:2 ] sleep:100000"
    job = f"{LAUNCHERS[launcher]} -n 4 {host.folder}/steps {steps}"
    (tmp_path / "job.sh").write_text(f"ulimit -c 0\n{job}\nexit\n")  # a wrapper that stays
    command = {
        "run": f"{PERF_HELPER} run --metrics page_faults_per_second -o out -- sh job.sh",
        "sweep": f"{ROOT}/scripts/sweep.sh -- sh job.sh >out",
    }[collector]
    process = subprocess.Popen(
        f"exec {command}",
        shell=True,
        cwd=tmp_path,
        env=clean_environment(COUNTER1="page-faults", **{k: str(v) for k, v in SETTINGS.items()}),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    pids = set()
    while len(pids) < 4:
        assert process.poll() is None
        time.sleep(0.05)
        for snapshot in tmp_path.glob("**/*.snapshot"):
            (block,) = parse_blocks(snapshot.read_text())
            if block.rows.get((2, 0), {}).get("calls") == "3":
                pids.add(int(block.header["pid"]))
    if how == signal.SIGKILL:  # as by the out-of-memory killer; the launcher ends the others
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
    else:
        process.send_signal(how)
    said = process.communicate()[1]
    assert process.returncode != 0
    assert how == signal.SIGKILL or (process.returncode, how.name in said) == (128 + how, True)
    assert collector == "sweep" or "`perf-helper report out`" in said

    rows = report(tmp_path / "out", "--by rank --debug")
    for rank in "0123":
        assert float(rows[2, "calls", rank]["value"]) == 3
        assert float(rows[2, "page-faults", rank]["value"]) == host.about(30)
    text = shell(f"{PERF_HELPER} report out", tmp_path).stdout
    assert "unfinished" in text
