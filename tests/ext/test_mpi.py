"""One build of --auto's library under two MPI libraries, from C and from Fortran."""

import re
from collections import Counter

import pytest

from support import PERF_HELPER, ROOT, require

LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
    "--mca btl self,vader --mca osc pt2pt --mca mpi_yield_when_idle 1 --mca oob_tcp_if_include lo",
    "mpich": "env UCX_TLS=self,sm mpirun.mpich -launcher fork -localhost 127.0.0.1",
}


@pytest.fixture(params=LAUNCHERS)
def mpi(request):
    require(f"mpirun.{request.param}", f"mpicc.{request.param}", f"mpif90.{request.param}")
    return request.param


def call_of(site):
    return site.partition("@")[0].removeprefix("MPI_")


def by_call(bench, key, rank=0):
    """A key of the rank's MPI rows, added up over the sites of each call."""
    totals = Counter()
    for row in bench.lines("section"):
        if row.get("kind") == "mpi" and int(row.get("rank", 0)) == rank and key in row:
            totals[call_of(row["name"])] += float(row[key])
    return dict(totals)


def partners(bench, rank):
    lines = [line for line in bench.lines("partners") if line["rank"] == str(rank)]
    return {call_of(line["call"]): line["partners"] for line in lines}


def test_sites_have_their_time_bytes_and_partners(bench, mpi):
    bench.shell(f"mpicc.{mpi} -O2 -g messages.c")
    done = bench.auto(f"{LAUNCHERS[mpi]} -n 3 ./a.out")
    assert done.returncode == 0 and "perf_helper" not in done.stderr, done.stderr

    common = {"Bcast": 40, "Gather": 16, "Alltoall": 3 * 32, "Allreduce": 4 + 48}
    assert by_call(bench, "bytes", rank=0) == {**common, "Send": 56, "Sendrecv": 24}
    assert by_call(bench, "bytes", rank=2) == common  # It sends to MPI_PROC_NULL.
    assert by_call(bench, "sized_calls", rank=2).keys() == {*common, "Sendrecv"}
    everyone = dict.fromkeys(["Gather", "Alltoall", "Allreduce"], "0-2")
    assert partners(bench, 0) == {**everyone, "Bcast": "0,2", "Send": "2", "Sendrecv": "1"}
    assert partners(bench, 1) == {**everyone, "Bcast": "1", "Sendrecv": "0,2"}
    assert partners(bench, 2) == {**everyone, "Bcast": "0,2", "Sendrecv": "1"}

    reductions = [row for row in bench.lines("section") if call_of(row["name"]) == "Allreduce"]
    assert len({row["name"] for row in reductions}) == 2
    waiting, late = (by_call(bench, "seconds", rank)["Allreduce"] for rank in (0, 1))
    assert waiting > late + 0.1
    assert bench.values("seconds", by="rank")["serial", 1] >= 0.5


def test_calls_are_open_where_a_job_is_aborted(bench, mpi):
    bench.shell(f"mpicc.{mpi} messages.c")
    assert bench.auto(f"{LAUNCHERS[mpi]} -n 3 ./a.out badly").returncode == 9
    assert by_call(bench, "open", rank=2) == {"Abort": 1}
    assert bench.lines("note") == []


@pytest.mark.parametrize("ending", ["raise(SIGTERM)", "abort()", "exit(1)", "_exit(1)", "KILLED"])
def test_a_call_is_open_where_the_rank_ends_inside_it(bench, ending):
    killed = 'alarm(20); while (system("ls | grep -q snapshot$")) usleep(10000); raise(SIGKILL)'
    (bench.folder / "stuck.c").write_text(f"""#include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        int MPI_Recv() {{ usleep(50000); {ending.replace("KILLED", killed)}; }}""")
    bench.shell("echo 'int MPI_Recv(); int main() { return MPI_Recv(); }' >rank.c")
    bench.shell("gcc -shared -fPIC stuck.c -o mpi.so && gcc rank.c ./mpi.so")
    bench.auto("./a.out; cat *.snapshot >>log", PERF_FLUSH=0.1 if ending == "KILLED" else 0)
    assert by_call(bench, "calls") == {"Recv": 0}
    assert by_call(bench, "open_seconds")["Recv"] >= 0.05


@pytest.mark.parametrize("options", ["-DF08", "-fsecond-underscore"])
def test_each_fortran_call_gets_its_arguments_and_counts_once(bench, mpi, options):
    bench.shell(f"touch doomed; mpif90.{mpi} {options} messages.F90")
    done = bench.auto(f"{LAUNCHERS[mpi]} -n 1 ./a.out")
    assert done.returncode == 0, done.stderr
    source = (bench.folder / "messages.F90").read_text()
    assert by_call(bench, "calls") == dict.fromkeys(re.findall(r"call MPI_(\w+)", source), 1)
    assert by_call(bench, "bytes") == {"Bcast": 40, "Allreduce": 4}


ARGUMENT_FORMS = {
    "count": r"int \w*count,\s*MPI_Datatype",
    "count_at_root": r"int \w*count,\s*MPI_Datatype",
    "destination": "int dest",
    "source": "int source",
    "root": "int root",
    "communicator": "MPI_Comm ",
}


def test_the_table_of_calls_agrees_with_the_headers(bench, mpi):
    header = bench.shell(f"echo '#include <mpi.h>' | mpicc.{mpi} -E -P -x c -").stdout
    found = re.findall(r"\bint\s+MPI_(\w+)\s*\(([^()]*)\)", header)
    prototypes = {name: arguments.split(",") for name, arguments in found}
    source = bench.shell(f"gcc -E -P -I{ROOT}/src {ROOT}/ext/auto/mpi.c").stdout
    passed = re.search(r"timed_call\((.*?)\)", source)[1].count("uintptr_t")
    table = re.findall(r'ph_mpi_call call_\w+ = \{\.name = "MPI_" "(\w+)",(.*?)\};', source)
    known = [(prototypes[name], entry) for name, entry in table if name in prototypes]
    assert len(known) > 150
    for arguments, entry in known:
        assert not re.search(r"\b(double|float)\b|\.\.\.", ",".join(arguments))
        # Fortran adds an error code, and a hidden length for each string.
        assert len(arguments) + 1 + sum("char" in each for each in arguments) <= passed
        places = {key: eval(place) for key, place in re.findall(r"\.(\w+) = (\([^,]+|\d+)", entry)}
        assert places.get("argument_count", len(arguments)) == len(arguments)
        for key in places.keys() & ARGUMENT_FORMS:
            from_there = ",".join(arguments[places[key] - 1 :]).strip()
            assert re.match(ARGUMENT_FORMS[key], from_there), (key, arguments)


def test_another_tool_in_front_sees_its_calls_and_so_do_we(bench):
    require("mpicc.mpich")
    (bench.folder / "tool.c").write_text("""#include <mpi.h>
        #include <stdio.h>
        int MPI_Barrier(MPI_Comm c) { puts("tool"); return PMPI_Barrier(c); }""")
    (bench.folder / "meet.c").write_text("""#include <mpi.h>
        int main() { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }""")
    bench.shell("mpicc.mpich -shared -fPIC tool.c -o tool.so && mpicc.mpich meet.c")
    for libraries in (f"./tool.so {bench.preload}", f"{bench.preload} ./tool.so"):
        done = bench.auto("./a.out", LD_PRELOAD=libraries, UCX_TLS="self,sm")
        assert (done.stdout, by_call(bench, "calls")["Barrier"]) == ("tool\n", 1)


def test_spawned_ranks_name_their_world(bench):
    require("mpicc.openmpi")
    (bench.folder / "spawn.c").write_text("""#include <mpi.h>
        int main(int count, char **words) {
            MPI_Comm other;
            MPI_Init(0, 0);
            MPI_Comm_get_parent(&other);
            if (other == MPI_COMM_NULL)
                MPI_Comm_spawn(*words, 0, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, 0);
            MPI_Barrier(other);
            MPI_Comm_disconnect(&other);
            return MPI_Finalize();
        }""")
    bench.shell("mpicc.openmpi spawn.c")
    launcher = LAUNCHERS["openmpi"].replace("self,vader", "self,tcp --mca btl_tcp_if_include lo")
    assert bench.auto(f"{launcher} -n 1 ./a.out").returncode == 0
    processes = sorted(("spawned" in line, line["rank"]) for line in bench.lines("auto"))
    assert processes == [(False, "0"), (True, "0"), (True, "1")]
    assert bench.lines("partners") == []


def test_calls_that_pass_us_by_are_reported(bench):
    (bench.folder / "direct.c").write_text("""int PMPI_Barrier();
        int main() {
        #pragma omp parallel num_threads(1)
        PMPI_Barrier(); }""")
    bench.shell("echo 'int PMPI_Barrier() { return 0; }' | gcc -shared -x c - -o libmpi.so")
    bench.shell("gcc -fopenmp direct.c ./libmpi.so")
    bench.auto("./a.out", PMI_RANK=0, PMI_SIZE=1)
    assert bench.lines("auto")[0]["mpi"] == "unseen"


def test_a_program_with_no_region_takes_one_pass(bench, checkout):
    bench.shell("echo 'int MPI_Wait() { return 0; }' | gcc -shared -x c - -o mpi.so")
    bench.shell("echo 'int MPI_Wait(); int main() { return MPI_Wait(); }' >flat.c")
    bench.shell("gcc flat.c ./mpi.so")
    plan = "--cpu a64fx --counters 8"  # which has several passes
    done = bench.shell(f"{PERF_HELPER} run --auto --no-report {plan} -o flat -- ./a.out")
    assert "No parallel region ran" in done.stderr
    assert len(list(bench.folder.glob("flat/pass-*"))) == 1


def test_calls_of_two_threads_at_once_count_once(bench):
    """Both calls of the stand-in library go on for 0.05 s after the later one has begun."""
    (bench.folder / "stand_in.c").write_text("""#include <unistd.h>
        _Atomic int arrived;
        int MPI_Comm_create_group() {
            for (arrived++; arrived < 2;) usleep(100);
            return usleep(50000);
        }""")
    (bench.folder / "both.c").write_text("""int MPI_Comm_create_group();
        int main() {
        #pragma omp parallel num_threads(2)
        MPI_Comm_create_group(); }""")
    bench.shell("gcc -shared -fPIC stand_in.c -o mpi.so && gcc -g -fopenmp both.c ./mpi.so")
    bench.auto("./a.out")
    by_thread = bench.values("mpi_seconds", by="thread")
    calls = by_thread["main", 0], by_thread["main", 1]
    in_mpi = bench.values("mpi_seconds")["main"]
    assert in_mpi >= 0.05 and in_mpi >= 0.8 * max(calls)
    assert in_mpi <= sum(calls) - 0.049
