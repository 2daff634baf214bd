"""From --auto's call paths to metrics and findings, on synthetic logs."""

import json
import math
import zlib

import pytest

from analyzer.synthetic import codes, metric, path, process, row
from perf_helper import load
from perf_helper.advice.findings import find_findings
from perf_helper.cli import main
from perf_helper.readers.auto.step import MEASURING, SERIAL

REGION = "omp-region:1000:app+0x10"
LATER_REGION = "omp-region:1000:app+0x20"
SHOWN = "app+0x10"


def section_ids(names):
    return {name: 100 + zlib.crc32(name.encode()) % 999_999_900 for name in names}


def call(*names, seconds, thread=0, **keys):
    ids = section_ids(names)
    if names[-1] not in (REGION, LATER_REGION, "step"):
        keys["gap"] = "time-only"
    keys["path"] = "/".join(str(ids[name]) for name in names)
    section = ids[names[-1]]
    return row(section=section, thread=thread, seconds=seconds, name=names[-1], **keys)


@pytest.fixture
def analyse(tmp_path):
    def analysed(*blocks, by="section"):
        (tmp_path / "log").write_text("".join(blocks))
        return load(tmp_path / "log", by=by)

    return analysed


def values(analysis, name):
    table = analysis.select([name])
    return dict(zip(table["name"], table["value"]))


def findings(analysis):
    found = find_findings(analysis)
    return {(analysis.profile.names[each.section][0], each.rule): each.text for each in found}


def test_waits_show_imbalance_although_threads_leave_together(analyse):
    """Thread 0 works for 2 s of the 8, and thread 1 for 7."""
    analysis = analyse(
        process(
            call("step", seconds=9, serial=1),
            call("step", REGION, seconds=8, serial=1),
            call("step", REGION, "omp-barrier", seconds=2),
            call("step", REGION, "omp-join", seconds=4),
            call("step", REGION, seconds=8, thread=1),
            call("step", REGION, "omp-join", seconds=1, thread=1),
        )
    )
    assert values(analysis, "seconds") == {"step": 9, SHOWN: 8, SERIAL: 1}
    assert values(analysis, "self_seconds") == {"step": 1, SHOWN: 8, SERIAL: 1}
    waits = values(analysis, "wait_seconds")
    assert (waits["step"], waits[SHOWN]) == (6, 3.5)
    assert values(analysis, "thread_imbalance")[SHOWN] == pytest.approx(7 / 4.5)
    assert findings(analysis)[SHOWN, "slow_thread"].startswith("Thread 1 takes 1.6 times")


def test_scaling_names_barriers_at_which_threads_wait_in_turn(tmp_path):
    for threads, wait in ((1, 0), (2, 4)):
        rows = [call(REGION, seconds=8, thread=n, serial=1 - n) for n in range(threads)]
        rows += [call(REGION, "omp-join", seconds=wait, thread=n) for n in range(threads)]
        (tmp_path / f"{threads}.log").write_text(process(*rows, team_size=threads, wall_seconds=8))
    files, output = (str(tmp_path / f"{n}.log") for n in (1, 2)), tmp_path / "out.json"
    assert main(["scaling", *files, "-o", str(output)]) == 0
    assert json.loads(output.read_text())["limits"][0]["grew"] == {"barriers": [0, 50]}


def test_where_waits_are_unknown_cpu_time_shows_the_imbalance(analyse):
    rows = [call(REGION, seconds=8, thread=n, serial=1 - n) for n in (0, 1)]
    rows[0][1]["task-clock"], rows[1][1]["task-clock"] = 7e9, 1e9
    rows += [call(REGION, "omp-join", seconds=4, thread=n) for n in (0, 1)]
    analysis = analyse(process(*rows, call(REGION, "omp-tasks", seconds=0)))
    assert values(analysis, "thread_imbalance")[SHOWN] == pytest.approx(7 / 4)


@pytest.mark.parametrize(("calls", "wait"), [(4, (1 + 3.5) / 2), (3, math.nan)])
def test_a_worker_that_left_early_waited_for_the_rest_if_it_was_in_every_call(analyse, calls, wait):
    analysis = analyse(
        process(
            call(REGION, seconds=8, serial=1, calls=4),
            call(REGION, "omp-barrier", seconds=1),
            call(REGION, seconds=5, thread=1, calls=calls),
            call(REGION, "omp-barrier", seconds=0.5, thread=1),
        )
    )
    assert values(analysis, "wait_seconds")[SHOWN] == pytest.approx(wait, nan_ok=True)
    if calls == 4:  # The threads work for 7 s and 4.5 s.
        assert values(analysis, "thread_imbalance")[SHOWN] == pytest.approx(7 / 5.75)


def test_threads_that_wait_by_turns_and_serial_time(analyse):
    rows = [call(REGION, seconds=6, serial=1), call(REGION, seconds=6, thread=1)]
    rows += [call(REGION, "omp-join", seconds=3, thread=thread) for thread in (0, 1)]
    assert findings(analyse(process(*rows))) == {
        (SHOWN, "barrier_wait"): "A thread waits 3 s of the 6 s at barriers.",
        (SERIAL, "serial_code"): "40% of the wall time is outside every parallel region, "
        "MPI call and marker.",
    }


def ranks(*calls):
    """For each rank, a step of 10 s with one kind of MPI call in it."""
    return [
        process(
            call("step", seconds=10),
            call("step", name, seconds=seconds, calls=5, shortest=seconds / 5),
            rank=rank,
        )
        for rank, (name, seconds) in enumerate(calls)
    ]


def test_the_slow_rank_is_the_one_with_least_time_in_mpi(analyse):
    analysis = analyse(*ranks(*(("MPI_Allreduce", seconds) for seconds in (6, 7, 1, 8))))
    assert values(analysis, "mpi_seconds")["step"] == 5.5
    assert values(analysis, "mpi_calls")["step"] == 5
    found = findings(analysis)
    assert found["step", "slow_rank"].startswith("Rank 2 takes 2.0 times")  # 9 s over 4.5
    assert not any(name == "MPI_Allreduce" for name, _ in found)  # The wait is the same loss.


def in_calls(rank, **seconds):
    """Every rank has 3 s of work, so that only these calls show who is late."""
    calls = (call(name, seconds=each) for name, each in seconds.items())
    return process(*calls, rank=rank, wall_seconds=3 + sum(seconds.values()))


def test_a_late_sender_is_found_from_its_receiver(analyse):
    found = findings(analyse(in_calls(0, MPI_Recv=6), in_calls(1, MPI_Send=0.1)))
    assert "wait 6 s in MPI for rank 1," in found["MPI_Recv", "late_rank"]


def test_no_rank_is_blamed_when_all_spend_alike(analyse):
    found = findings(analyse(*ranks(("MPI_Alltoall", 6), ("MPI_Alltoall", 5))))
    assert [rule for name, rule in found if name == "MPI_Alltoall"] == ["mpi_time"]


def test_a_region_with_two_callers_has_its_waits_under_each(analyse):
    ids = section_ids(["step", REGION, "omp-join"])
    alone, nested = f"{ids[REGION]}", f"{ids['step']}/{ids[REGION]}"
    analysis = analyse(
        process(
            call("step", seconds=4, serial=1),
            row(section=ids[REGION], calls=2, seconds=6, name=REGION),
            path(alone, seconds=2, serial=1),
            path(nested, seconds=4, serial=1),
            row(section=ids["omp-join"], calls=2, seconds=3.5, name="omp-join", gap="time-only"),
            path(f"{alone}/{ids['omp-join']}", seconds=0.5),
            path(f"{nested}/{ids['omp-join']}", seconds=3),
        )
    )
    assert values(analysis, "wait_seconds") == {"step": 3, SHOWN: 3.5, SERIAL: 0}
    paths = analysis.profile.rows
    assert sorted(paths.loc[paths["section"] == ids[REGION], "wait_seconds"]) == [0.5, 3]


@pytest.mark.parametrize(("later", "serial"), [(10, 2 * 4), (5, None)])
def test_serial_time_adds_up_only_over_processes_that_ran_in_turn(analyse, later, serial):
    blocks = (process(call(REGION, seconds=6, serial=1), began=1000 + each) for each in (0, later))
    assert values(analyse(*blocks), "seconds").get(SERIAL) == serial


def test_a_worker_that_left_early_has_the_openers_shortest_and_longest_call(analyse):
    analysis = analyse(
        process(
            call(REGION, seconds=8, serial=1, calls=4, shortest=1, longest=3),
            call(REGION, seconds=2, thread=1, calls=4, shortest=1e-7, longest=2),
        ),
        by="thread",
    )
    assert values(analysis, "shortest_call_seconds")[SHOWN] == 1
    assert values(analysis, "longest_call_seconds")[SHOWN] == 3


def test_measured_waits_hide_no_imbalance(analyse):
    rows = [call(REGION, seconds=6, serial=1), call(REGION, seconds=6, thread=1)]
    unknown = call(REGION, "omp-tasks", seconds=0)
    assert "wait-policy" in codes(analyse(process(*rows, unknown, wait="active")))
    rows += [call(REGION, "omp-join", seconds=3, thread=thread) for thread in (0, 1)]
    assert "wait-policy" not in codes(analyse(process(*rows, wait="active")))


@pytest.mark.parametrize(("cost", "shown"), [(8.5, {MEASURING: 8.5}), (0.05, {})])
def test_the_cost_of_measuring_is_a_row_where_it_matters(analyse, cost, shown):
    rows = (
        call(REGION, seconds=1, serial=1, calls=10**6),
        call("omp-measuring", seconds=cost, calls=10**6),
    )
    analysis = analyse(process(*rows, pair_ns=1000 * cost))
    assert values(analysis, "seconds") == {SHOWN: 1, SERIAL: 9 - cost, **shown}
    assert "overhead" in codes(analysis)
    assert {rule for _, rule in findings(analysis)} == {"none"}  # It is a notice, and no finding.


def test_markers_cost_serial_time_and_mpi_calls_an_unknown_amount(analyse):
    rows = call("step", seconds=1, serial=1, calls=10**6), call("MPI_Test", seconds=1)
    analysis = analyse(process(*rows, pair_ns=6000))
    overhead = values(analysis, "overhead_percentage")
    assert overhead[SERIAL] == pytest.approx(100 * 6 / 8) and math.isnan(overhead["MPI_Test"])
    assert (SERIAL, "serial_code") not in findings(analysis)


def test_a_rank_that_waited_in_another_call_is_not_late(analyse):
    """Rank 3 waits for rank 2 in the halo exchange, and the others in the reduction."""
    times = [(0.01, 7), (0.01, 7), (0.01, 0.02), (7, 0.01)]
    blocks = (
        in_calls(rank, MPI_Sendrecv=halo, MPI_Allreduce=sums)
        for rank, (halo, sums) in enumerate(times)
    )
    found = findings(analyse(*blocks))
    for name in ("MPI_Sendrecv", "MPI_Allreduce"):
        assert "wait 7 s in MPI for rank 2," in found[name, "late_rank"]


def test_each_call_may_have_a_late_rank_of_its_own(analyse):
    blocks = (
        in_calls(rank, MPI_Bcast=first, MPI_Barrier=second)
        for rank, (first, second) in enumerate([(0.1, 4), (4, 0.1), (4, 4)])
    )
    found = findings(analyse(*blocks))
    assert "for rank 0," in found["MPI_Bcast", "late_rank"]
    assert "for rank 1," in found["MPI_Barrier", "late_rank"]


def team_in_mpi(rank, seconds, overlap=0):
    """Both threads of a region of 8 s make three calls, in which each spends `seconds`."""
    rows = [call("step", seconds=9, serial=1)]
    for thread in (0, 1):
        rows += [
            call("step", REGION, seconds=8, thread=thread, serial=1 - thread),
            call("step", REGION, "MPI_Recv", seconds=seconds, thread=thread, calls=3),
        ]
    if overlap:
        rows += [call("step", REGION, "mpi-overlap:MPI_Recv", seconds=overlap, thread=1)]
    return process(*rows, rank=rank)


@pytest.mark.parametrize(("overlap", "in_mpi"), [(0, 6), (1, 5), (3, 3)])
def test_a_ranks_threads_add_up_in_mpi_unless_their_calls_overlap(analyse, overlap, in_mpi):
    analysis = analyse(team_in_mpi(0, 3, overlap), team_in_mpi(1, 0.5))
    for name in ("step", SHOWN, "MPI_Recv"):
        assert values(analysis, "mpi_seconds")[name] == (in_mpi + 1) / 2
        assert values(analysis, "mpi_calls")[name] == 6
    assert values(analysis, "seconds")["MPI_Recv"] == in_mpi
    assert values(analysis, "calls")["MPI_Recv"] == 6
    assert analysis.rank_times.loc[
        section_ids(["MPI_Recv"])["MPI_Recv"], "mpi_seconds"
    ].tolist() == [in_mpi, 1]
    by_thread, section = analysis.regroup("thread"), section_ids(["MPI_Recv"])["MPI_Recv"]
    assert metric(by_thread, "seconds", section=section, rank=0, thread=1).value == 3


def test_self_time_is_that_of_the_rank_with_most(analyse):
    analysis = analyse(*ranks(*(("MPI_Allreduce", seconds) for seconds in (7.5, 7.5, 0.5))))
    assert values(analysis, "self_seconds")["step"] == 9.5


def test_a_marker_that_spans_regions_is_one_row(analyse):
    """It starts in REGION, of 3 s, and thread 1 waits 1 s in LATER_REGION, which it encloses."""
    rows = []
    for thread, caller in enumerate([(), (REGION,)]):
        span = {} if caller else {"first": 3, "last": 5}
        rows += [
            call(
                REGION, seconds=3, thread=thread, serial=1 - thread, self="overlap", first=0, last=3
            ),
            call(*caller, "step", seconds=2, thread=thread, self="overlap", **span),
            call("step", LATER_REGION, seconds=2, thread=thread, serial=1 - thread),
            call("step", LATER_REGION, "omp-join", seconds=thread, thread=thread),
        ]
    analysis = analyse(process(*rows))
    assert sorted(analysis.tree["call_path"]) == [SHOWN, "step", "step > app+0x20"]
    assert values(analysis, "wait_seconds")["step"] == 0.5
    assert analysis.unmarked_seconds == pytest.approx(5)
