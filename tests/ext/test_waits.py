"""From --auto's call paths to metrics and findings, on synthetic logs."""

import math

import pytest

from analyzer.synthetic import path, process, row
from perf_helper import load
from perf_helper.advice.findings import find_findings
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model.record import section_ids
from perf_helper.model.regions import SERIAL

REGION = "omp-region:1000:app+0x10"
SHOWN = "app+0x10"


def call(*names, seconds, thread=0, **keys):
    ids = section_ids(names)
    if names[-1] not in (REGION, "step"):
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


def values(analysis, metric):
    table = analysis.select([metric])
    return dict(zip(table["name"], table["value"]))


def findings(analysis):
    found = find_findings(analysis, find_roofs(analysis))
    return {(analysis.log.names[each.section][0], each.rule): each.text for each in found}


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
        process(call("step", seconds=10), call("step", name, seconds=seconds, calls=5), rank=rank)
        for rank, (name, seconds) in enumerate(calls)
    ]


def test_the_late_rank_is_the_one_with_least_time_in_mpi(analyse):
    analysis = analyse(*ranks(*(("MPI_Allreduce", seconds) for seconds in (6, 7, 1, 8))))
    assert values(analysis, "mpi_seconds")["step"] == 5.5
    assert values(analysis, "mpi_calls")["step"] == 5
    found = findings(analysis)
    assert found["MPI_Allreduce", "late_rank"] == (
        "Other ranks wait 7 s in MPI for rank 2, whose own time there is 1 s."
    )
    assert found["step", "slow_rank"].startswith("Rank 2 takes 2.0 times")  # 9 s over 4.5
    assert ("MPI_Allreduce", "slow_rank") not in found


def test_a_late_sender_is_found_from_its_receiver(analyse):
    found = findings(analyse(*ranks(("MPI_Recv", 6), ("MPI_Send", 0.1))))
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
    paths = analysis.log.paths
    assert sorted(paths.loc[paths["section"] == ids[REGION], "wait_seconds"]) == [0.5, 3]


@pytest.mark.parametrize(("later", "serial"), [(10, 2 * 4), (5, None)])
def test_serial_time_adds_up_only_over_processes_that_ran_in_turn(analyse, later, serial):
    blocks = (process(call(REGION, seconds=6, serial=1), began=1000 + each) for each in (0, later))
    assert values(analyse(*blocks), "seconds").get(SERIAL) == serial
