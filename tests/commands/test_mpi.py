"""Real launchers, on this host and on a second one that a launch agent stands in for."""

import os
import signal
from contextlib import suppress

import pytest

from perf_helper.collect.runner import forward
from support import PERF_HELPER, ROOT, parse_blocks, require, shell

LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo",
    "mpich": "mpirun.mpich -launcher fork -localhost 127.0.0.1",
}
SETTINGS = {"WORK": 1, "OMP_NUM_THREADS": 2, "OMP_WAIT_POLICY": "passive", "UCX_TLS": "self,sm"}
COLLECTORS = {
    "run": f"{PERF_HELPER} run --no-report --metrics page_faults_per_second -o out -- {{}}",
    "sweep": f"env COUNTER1=page-faults {ROOT}/scripts/sweep.sh -- {{}} >out",
}


@pytest.fixture(params=LAUNCHERS)
def mpi(request):
    require(f"mpirun.{request.param}", f"mpicc.{request.param}")
    return request.param


@pytest.mark.parametrize("collector", COLLECTORS)
def test_three_ranks_of_two_threads(host, checkout, mpi, values, tmp_path, collector):
    """Rank r's thread t has 1,000 x (r + 1) x (t + 1) page faults. Its output is labelled."""
    steps = "init omp:2 [ start:1 share:$((10 * (rank + 1))) stop:1 ] finalize"
    rank = "rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"
    (tmp_path / "rank.sh").write_text(f"{rank}; echo hello; exec {host.folder}/steps {steps}\n")
    label = {"openmpi": "--tag-output", "mpich": "-prepend-rank"}[mpi]
    job = f"{LAUNCHERS[mpi]} {label} -n 3 sh rank.sh"
    shell(COLLECTORS[collector].format(job), tmp_path, **SETTINGS)
    assert values("page-faults", "out --by thread") == {
        (1, r, t): host.about(10 * (r + 1) * (t + 1)) for r in range(3) for t in range(2)
    }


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


@pytest.mark.parametrize("collector", COLLECTORS)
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
    shell(f"{before}\n{COLLECTORS[collector].format(job)}", tmp_path, HOME=tmp_path, **SETTINGS)
    logs = tmp_path.glob("out/*/*.log" if collector == "run" else "out")
    blocks = parse_blocks("".join(log.read_text() for log in logs))
    assert (tmp_path / "far").exists()
    faults = {block.header["rank"]: block.counts["page-faults", 1, 0] for block in blocks}
    assert faults == {"0": host.about(10), "1": host.about(10)}
    assert len({(block.header["run"], block.header["pass"]) for block in blocks}) == 1


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize("exported", ["NONE", "MINE"])
def test_srun_gets_our_variables_under_sbatch_export(host, checkout, tmp_path, collector, exported):
    """The stand-in passes on only the variables that SLURM_EXPORT_ENV lists, as srun does."""
    listed = '$(env | grep -E "^($(echo "$SLURM_EXPORT_ENV" | tr , "|"))=")'
    (tmp_path / "srun").write_text(f'exec env -i {listed} "$@"\n')
    job = f"sh srun sh -c 'env >seen; {host.folder}/steps start:1 stop:1 finalize'"
    shell(COLLECTORS[collector].format(job), tmp_path, SLURM_EXPORT_ENV=exported, MINE=1, OTHER=1)
    seen = {line.partition("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    ours = {"PERF_EVENTS", "PERF_OUTPUT", "PERF_RUN", "PERF_PASS", "PERF_FLUSH"}
    assert seen & {*ours, "MINE", "OTHER"} == ours | {exported} - {"NONE"}


def test_a_lost_rank_is_noticed_under_sruns_pmix(cli, run):
    """These are the variables that `srun --mpi=pmix -n 2` gives to its first task."""
    run("-o out -- env PMIX_RANK=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 ./app")
    assert "1 of 2 ranks" in cli("report out").stdout


@pytest.mark.parametrize(("script", "has_file"), [("mpirun", True), ("mca_base_env_list", False)])
def test_no_x_options_beside_a_script_that_sets_open_mpis_list(tmp_path, script, has_file):
    (tmp_path / "job.sh").write_text(script)
    command = ["sh", str(tmp_path / "job.sh"), "", "a b", "-n"]
    words, settings = forward(["A"], command, tmp_path)
    assert (words, "OMPI_MCA_mca_base_envar_file_prefix" in settings) == (command, has_file)


@pytest.mark.parametrize(
    "given, expected",
    [
        ("srun -n 2 --export=NONE app --export=csv", "srun -n 2 --export=A,B app --export=csv"),
        ("srun -p debug --export X=NONE app", "srun -p debug --export X=NONE,A,B app"),
        (
            "env /bin/srun --time 1:30 --export=none app",
            "env /bin/srun --time 1:30 --export=A,B app",
        ),
        ("srun -l app --export=csv", "srun -l app --export=csv"),
        ("app --export=csv", "app --export=csv"),
    ],
)
def test_only_sruns_own_export_option_is_extended(tmp_path, given, expected):
    assert forward(["A", "B"], given.split(), tmp_path)[0] == expected.split()


@pytest.mark.parametrize("exported, kept", [("NONE", set()), ("MINE", {"MINE"})])
def test_sweep_gets_its_variables_past_sruns_export_option(tmp_path, exported, kept):
    """The stand-in writes down the list that it is given."""
    (tmp_path / "srun").write_text('#!/bin/sh\necho "${1#--export=}" >listed\n')
    (tmp_path / "srun").chmod(0o755)
    shell(COLLECTORS["sweep"].format(f"./srun --export={exported} app"), tmp_path)
    ours = {"PERF_EVENTS", "PERF_OUTPUT", "PERF_RUN", "PERF_PASS", "PERF_FLUSH"}
    assert set((tmp_path / "listed").read_text().strip().split(",")) == ours | kept


def test_sweeps_of_many_rows_from_many_ranks_lose_no_count(host, tmp_path):
    """Each rank's log is several of the 4 KiB chunks in which mpirun forwards output."""
    require("mpirun.openmpi")
    pairs = " ".join(f"start:{section} stop:{section}" for section in range(10))
    job = f"{LAUNCHERS['openmpi']} -n 4 {host.folder}/steps init omp:12 [ {pairs} ] finalize"
    sets = {f"COUNTER{number}": "task-clock,page-faults" for number in (1, 2)}
    done = shell(f"{ROOT}/scripts/sweep.sh -- {job}", tmp_path, **sets, **SETTINGS)
    assert [len(block.counts) for block in parse_blocks(done.stdout)] == [10 * 12 * 2] * 4 * 2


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
    host, checkout, cli, start, values, tmp_path, how, launcher, collector
):
    """Each rank finishes three calls of 1,000 page faults, and waits inside section 1."""
    require(f"mpirun.{launcher}")
    steps = "init start:1 repeat:3 [ start:2 work:10 stop:2 ] sleep:100000"
    job = f"{LAUNCHERS[launcher]} -n 4 {host.folder}/steps {steps}"
    (tmp_path / "job.sh").write_text(f"ulimit -c 0\n{job}\nexit\n")  # a wrapper that stays
    pids = set()

    def all_ranks_wait():
        for snapshot in tmp_path.glob("**/*.snapshot"):
            (block,) = parse_blocks(snapshot.read_text())
            if block.rows.get((2, 0), {}).get("calls") == "3":
                pids.add(int(block.header["pid"]))
        return len(pids) == 4

    process = start(COLLECTORS[collector].format("sh job.sh"), all_ranks_wait, **SETTINGS)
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

    assert values("calls", "out --by rank").items() >= {(2, r): 3 for r in range(4)}.items()
    faults = values("page-faults", "out --by rank")
    assert [faults[2, rank] for rank in range(4)] == [host.about(30)] * 4
    assert "unfinished" in cli("report out").stdout
