"""One build of --auto's library under two MPI libraries, from C and from Fortran."""

import pytest

from perf_helper import load
from perf_helper.advice.findings import find_findings
from perf_helper.model.regions import SERIAL
from support import PERF_HELPER, require

LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca mpi_yield_when_idle 1 --mca oob_tcp_if_include lo",
    "mpich": "env UCX_TLS=self,sm mpirun.mpich -launcher fork -localhost 127.0.0.1",
}
CALLS = {"Init": 1, "Barrier": 1, "Allreduce": 3, "Sendrecv": 1, "Finalize": 1}


@pytest.fixture(params=LAUNCHERS)
def mpi(request):
    require(f"mpirun.{request.param}", f"mpicc.{request.param}", f"mpif90.{request.param}")
    return request.param


def run_two_ranks(bench, mpi):
    done = bench.auto(f"{LAUNCHERS[mpi]} -n 2 ./a.out")
    assert done.returncode == 0 and "perf_helper" not in done.stderr, done.stderr
    calls = {key: n for key, n in bench.values("mpi_calls", by="rank").items() if n > 0}
    assert calls == {(f"MPI_{name}", rank): n for name, n in CALLS.items() for rank in (0, 1)}


def test_the_late_rank_is_told_from_the_one_that_waits(bench, mpi):
    bench.shell(f"mpicc.{mpi} -O2 late_rank.c")
    run_two_ranks(bench, mpi)
    in_mpi = bench.values("mpi_seconds", by="rank")
    waiting, late = in_mpi["MPI_Allreduce", 0], in_mpi["MPI_Allreduce", 1]
    assert waiting >= 0.4 and late < 0.2  # of the 0.6 s that rank 1 sleeps
    assert bench.values("mpi_seconds")["MPI_Allreduce"] == pytest.approx((waiting + late) / 2)
    assert bench.values("seconds", by="rank")["serial", 1] >= 0.6

    analysis = load(bench.log)
    (finding,) = (
        each
        for each in find_findings(analysis)
        if analysis.profile.names[each.section] == ("MPI_Allreduce",)
    )
    assert finding.rule == "late_rank" and "for rank 1," in finding.text


def test_each_fortran_call_counts_once(bench, mpi):
    bench.shell(f"mpif90.{mpi} late_rank.f90")
    run_two_ranks(bench, mpi)


@pytest.mark.parametrize("options", ["", "--one-run"])
def test_a_program_with_no_region_takes_one_pass(bench, checkout, options):
    require("mpicc.mpich")
    source = "#include <mpi.h>\nint main() { MPI_Init(0, 0); return MPI_Finalize(); }"
    (bench.folder / "flat.c").write_text(source)
    bench.shell("mpicc.mpich flat.c")
    plan = "--cpu a64fx --counters 8"  # which has several passes
    run = f"{PERF_HELPER} run --auto --no-report {plan} {options} -o flat -- ./a.out"
    assert "No parallel region ran" in bench.shell(run, UCX_TLS="self,sm").stderr
    assert len(list(bench.folder.glob("flat/pass-*"))) == 1
    assert set(load(bench.folder / "flat").sections["name"]) == {"MPI_Init", "MPI_Finalize", SERIAL}


def test_calls_of_two_threads_at_once_count_once(bench):
    """Neither call of the stand-in library returns until both have begun."""
    (bench.folder / "stand_in.c").write_text("""#include <unistd.h>
        _Atomic int arrived;
        int MPI_Comm_create_group() { for (arrived++; arrived < 2;) usleep(100); return 0; }""")
    (bench.folder / "both.c").write_text("""int MPI_Comm_create_group();
        int main() {
        #pragma omp parallel num_threads(2)
        MPI_Comm_create_group(); }""")
    bench.shell("gcc -shared -fPIC stand_in.c -o mpi.so && gcc -g -fopenmp both.c ./mpi.so")
    bench.auto("./a.out")
    by_thread = bench.values("mpi_seconds", by="thread")
    longest = max(by_thread["main", 0], by_thread["main", 1])
    assert bench.values("mpi_seconds")["main"] == pytest.approx(longest) and longest > 0
