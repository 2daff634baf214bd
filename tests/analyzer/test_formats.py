"""What log format 2 states, and that format 1's made-up sections give the same rows."""

import math

import pandas as pd
import pytest

from analyzer.synthetic import codes, process, row
from perf_helper.readers.read import read_profile

CLOCK = {"task-clock": 1e9}
REGION = "7:prog+0x10"
TIMES = ["seconds", "calls", "wait_seconds", "mpi_seconds", "rank_mpi_seconds"]


@pytest.fixture
def read(save):
    return lambda content: read_profile([save(content)])


def table(profile, *keys):
    """Values by name and thread."""
    names = [profile.names[section][0] for section in profile.rows["section"]]
    index = pd.MultiIndex.from_arrays([names, profile.rows["thread"]])
    return profile.rows[list(keys)].set_index(index).sort_index()


def timed(section, name, path, **keys):
    return row(section=section, name=name, path=path, gap="time-only", **keys)


def auto(*rows, lines=("auto=1",), **header):
    return process(*rows, format=2, lines=lines, **header)


def test_both_formats_give_the_same_rows(read):
    opener = {"section": 101, "path": "101", "calls": 2, "seconds": 6, "serial": 1}
    worker = {"section": 101, "path": "101", "calls": 5, "seconds": 4, "thread": 1}
    old = process(
        row(CLOCK, name=f"omp-region:{REGION}", **opener),
        timed(102, "omp-barrier", "101/102", seconds=0.5),
        timed(103, "omp-join", "101/103", seconds=0.25),
        timed(104, "MPI_Send", "101/104", seconds=2),
        row(CLOCK, name=f"omp-region:{REGION}", **worker),
        timed(105, "omp-resumed", "101/105", calls=3, seconds=0, thread=1),
        timed(104, "MPI_Send", "101/104", seconds=1.5, thread=1),
        timed(106, "mpi-overlap:MPI_Send", "101/106", seconds=1, thread=1),
    )
    new = auto(
        row(CLOCK, name=REGION, kind="region", barrier_seconds=0.75, **opener),
        timed(104, "MPI_Send", "101/104", kind="mpi", seconds=2),
        row(CLOCK, name=REGION, kind="region", left_early=2, resumed=3, **worker),
        timed(104, "MPI_Send", "101/104", kind="mpi", seconds=1.5, overlap_seconds=1, thread=1),
    )
    for profile in map(read, (old, new)):
        assert table(profile, "kind", *TIMES).T.to_dict("list") == {
            ("MPI_Send", 0): ["mpi", 2, 1, 0, 2, 2.5],
            ("MPI_Send", 1): ["mpi", 1.5, 1, 0, 1.5, 0],
            ("prog+0x10", 0): ["region", 6, 2, 0.75, 2, 2.5],
            ("prog+0x10", 1): ["region", 6, 2, 2, 1.5, 0],
            ("serial (outside all sections)", 0): ["serial", 4, 1, 0, 0, 0],
        }


def test_waits_are_unknown_in_a_region_with_tasks(read):
    region = row(CLOCK, 101, name=REGION, kind="region", path=101, tasks=1, barrier_seconds=0.5)
    waits, team = table(read(auto(region)), "wait_seconds", "team").loc["prog+0x10", 0]
    assert math.isnan(waits) and team


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("name", ["omp-tasks", "MPI_Send", "omp-file:x", "omp-region:mine"])
def test_no_name_is_reserved(read, name, number):
    profile = read(process(row(CLOCK, 101, name=name, path=101, seconds=0.4), format=number))
    assert table(profile, "kind", "seconds").T.to_dict("list") == {(name, 0): ["section", 0.4]}


def test_a_section_and_an_mpi_call_may_share_a_name(read):
    marked = row(CLOCK, 101, name="MPI_Send", path="101", seconds=3)
    rows = read(auto(marked, timed(102, "MPI_Send", "101/102", kind="mpi"))).rows
    assert dict(zip(rows["kind"], rows["seconds"])) == {"section": 3, "mpi": 1, "serial": 7}


def test_an_open_mpi_call_has_its_time(read):
    stuck = {"kind": "mpi", "calls": 0, "seconds": None, "open": 1, "open_seconds": 9}
    profile = read(auto(timed(101, "MPI_Recv", "101", **stuck), signal=15))
    found = table(profile, "seconds", "open_seconds")
    assert found.loc[("MPI_Recv", 0), "open_seconds"] == 9
    assert found.loc[("serial (outside all sections)", 0), "seconds"] == 1


@pytest.mark.parametrize(("number", "paths"), [(1, [(1,), (2,)]), (2, [(1,), (1, 2)])])
def test_only_format_1_guesses_that_a_longer_section_is_no_child(read, number, paths):
    rows = [row(path="1"), row(section=2, path="1/2", thread=1, seconds=2)]
    assert read(process(*rows, format=number)).tree.paths == paths


def test_threads_and_the_keys_of_a_process(read):
    def phase(number, switches, peak):
        lines = [f"thread=1 role=worker cpus=0-3,8 involuntary_switches={switches}"]
        header = {"process": "a", "phase": number, "read_bytes": 10, "peak_rss_bytes": peak}
        return process(row(thread=1), format=2, lines=lines, **header)

    profile = read(phase(1, 5, 700) + phase(2, 7, 600))
    assert profile.threads.pop("preempted_seconds").isna().all()  # which this log does not have
    assert profile.threads.to_numpy().tolist() == [[0, 0, 1, "worker", "0-3,8", 12]]
    assert profile.processes[["read_bytes", "peak_rss_bytes"]].to_numpy().tolist() == [[20, 700]]
    assert not profile.notices


def test_unknown_lines_keys_and_values_are_ignored(read):
    lines = ["sample=1 section=9 thread=0 calls=5", "thread=0 role=new", "region=? caller=?"]
    odd = row(CLOCK, kind="new", self="new", node="x", missed="x", extra=1, path="1/x")
    profile = read(auto(odd, lines=["auto=1 new=1", *lines], wait="adaptive", ranks="x"))
    assert profile.rows[["kind", "seconds"]].to_numpy().tolist() == [["section", 1], ["serial", 9]]
    assert not codes(profile)


@pytest.mark.parametrize(
    ("keys", "rank", "expected"),
    [
        ("other_threads_cpu_seconds=0.4 mpi=none", 0, set()),
        ("other_threads_cpu_seconds=0.6", 0, {"other-threads"}),
        ("mpi=unseen", 0, {"mpi-unseen"}),
        ("mpi=unseen", None, set()),
    ],
)
def test_what_auto_cannot_see_is_said(read, keys, rank, expected):
    log = auto(row(CLOCK, 101, name="x", kind="region"), lines=[f"auto=1 {keys}"], rank=rank)
    assert codes(read(log)) == expected


def test_spawned_processes_get_ranks_of_their_own(read):
    call = timed(101, "MPI_Barrier@7:prog+0x20", "101", kind="mpi")
    parent = auto(call, rank=0, ranks=1, lines=["auto=1", f"partners=0 call={call[0]['name']}"])
    children = [auto(call, rank=n, ranks=2, lines=["auto=1 spawned=5"]) for n in (0, 1)]
    profile = read("".join(children) + parent)
    assert (profile.passes[0].ranks, codes(profile)) == ((0, 1, 2), set())
    ((section, partners),) = profile.partners.items()
    assert (profile.names[section], partners) == (("MPI_Barrier in prog+0x20",), {0: "0"})


def test_a_log_in_the_output_of_a_pass_replaces_its_snapshot(save, tmp_path):
    save("{}", "run.json")
    snapshot = process(row(calls=3), process="a", snapshot=1, wall_seconds=3)
    save(snapshot, "pass-01-repeat-1.partial/n1/n1-7.log.a.snapshot")
    save("step 1\n" + process(row(calls=5), process="a"), "pass-01-repeat-1.partial/output.txt")
    assert read_profile([tmp_path]).rows["calls"].tolist() == [5]


def test_the_stored_log_of_format_2_has_the_page_faults_of_its_program(sample):
    """format2.c says how many pages each section touches. The runtime adds a few."""
    profile = read_profile([sample.with_name("format2.log")])
    rows = profile.rows.query("kind in ('section', 'region')")
    keys = [
        (kind, len(profile.tree.paths[path]), thread, calls)
        for kind, path, thread, calls in rows[["kind", "path", "thread", "calls"]].to_numpy()
    ]
    expected = {  # by kind, depth, thread and calls
        ("section", 1, 0, 1): 500,
        ("section", 1, 0, 2): 2 * (1000 + 2000),
        ("section", 2, 0, 2): 2 * 1000,
        ("region", 2, 0, 2): 2 * 2000,
        ("region", 2, 1, 2): 2 * 4000,
    }
    assert dict(zip(keys, rows["count:page-faults"])) == pytest.approx(expected, rel=0.01)
    assert ("time step",) in profile.names.values()
    assert profile.threads["role"].tolist() == ["serial", "worker"]
    assert not profile.passes[0].lost_rows
