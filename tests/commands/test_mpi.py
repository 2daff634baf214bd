"""Real launchers, on this host alone."""

import pytest

from support import PERF_HELPER, ROOT, parse_blocks, report, require, shell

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
