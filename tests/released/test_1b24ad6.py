"""What release 1b24ad6 built and wrote. Its README says what each program does."""

from pathlib import Path

import pytest
from pytest import approx

import perf_helper
from support import named, shell

RELEASED = Path(__file__).parent / "1b24ad6"
UNIT = 100_000  # instructions
SERIAL = "serial"


def load(name, by="section"):
    return perf_helper.load(RELEASED / name, by=by)


def labels(table):
    """The first word of each row's name, which for a region is its function; else its id."""
    return [name.split(" ")[0] or id_ for id_, name in zip(table["section"], table["name"])]


def values(run, metric):
    table = run.select(metric)
    return dict(zip(labels(table), table["value"]))


def counts(run, event):
    table = run.counts[run.counts["event"] == event].dropna(subset=["value"])
    return dict(zip(labels(table), table["value"]))


def notices(run):
    return {notice.code for notice in run.notices}


def test_markers():
    run = load("markers.log")
    solve = named("solve")
    assert set(run.tree["path"]) == {(1,), (1, solve), (1, solve, 2), (1, 2), (3,)}
    units = {"step": 2 * (10 + 20 + 5), "solve": 2 * 20, 2: 2 * (20 + 40 + 5), 3: 30}
    expected = {section: UNIT * number for section, number in units.items()}
    assert counts(run, "INST_RETIRED") == approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("name", "event", "unit"),
    [("signal.log", "INST_RETIRED", UNIT), ("snapshot", "page-faults", 100)],
)
def test_a_killed_job_keeps_its_finished_calls(name, event, unit):
    run = load(name)
    assert values(run, "calls") == {1: 0, 2: 3}
    assert counts(run, event) == approx({2: 30 * unit}, rel=0.01)
    assert {"ended-early", "unfinished"} <= notices(run)


def test_forked_children_add_up():
    expected = {1: 10 * UNIT, 2: (20 + 40) * UNIT}
    assert counts(load("forks.log"), "INST_RETIRED") == approx(expected, rel=0.01)


def test_one_run():
    run = load("one-run")
    assert counts(run, "INST_RETIRED") == approx({1: 10 * sum(range(1, 9)) * UNIT}, rel=0.01)
    threads = dict(zip(run.counts["event"], run.counts["counted_threads"]))
    assert threads["L2D_CACHE_WB"] == 2  # in one set of the four


def test_a_thread_series():
    rows = perf_helper.scaling(RELEASED / "series").rows
    speedups = dict(zip(zip(rows["section"], rows["threads"]), rows["speedup"]))
    expected = {(1, 1): 1, (1, 2): 1, (1, 4): 1, (2, 1): 1, (2, 2): 2, (2, 4): 4}
    assert speedups == approx(expected, rel=0.05)


def test_auto_counts_by_region_and_thread():
    table = load("auto-counts.log", by="thread").counts.dropna(subset=["value"])
    found = sorted(table[table["event"] == "INST_RETIRED"]["value"])
    assert found == approx([UNIT * units for units in (20, 40, 60, 90, 90, 90)], rel=0.01)


@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
def test_auto_regions_and_waits(runtime):
    run = load(f"auto-{runtime}")
    seconds = {SERIAL: 0.15, "take_turns": 0.3, "tasks": 0.2, "outer": 0.01, "inner": 0.01}
    assert values(run, "seconds") == approx(seconds, rel=0.25)
    assert values(run, "calls") == dict.fromkeys(seconds, 1)
    assert values(run, "wait_seconds")["take_turns"] == approx((0.2 + 0.1) / 2, rel=0.05)


def test_auto_waits_among_tasks_are_unknown_under_libgomp():
    assert values(load("auto-libgomp"), "wait_seconds")["tasks"] == approx(
        float("nan"), nan_ok=True
    )


def test_auto_concurrent_regions():
    run = load("auto-concurrent")
    assert counts(run, "page-faults") == approx({"run_block": 4 * 10 * 100}, rel=0.01)
    assert "concurrent-regions" in notices(run)


def test_auto_mpi():
    run = load("auto-mpi")
    calls = {"Init": 1, "Barrier": 1, "Allreduce": 3, "Sendrecv": 1, "Finalize": 1}
    assert values(run, "mpi_calls") == {SERIAL: 0, **{f"MPI_{k}": n for k, n in calls.items()}}
    # One rank of the two waits three times for 0.2 s.
    assert values(run, "mpi_seconds")["MPI_Allreduce"] == approx(0.6 / 2, rel=0.05)


def test_auto_mpi_time_of_two_threads_at_once_counts_once():
    assert values(load("auto-mpi-threads"), "mpi_seconds")["MPI_Recv"] == approx(0.2, rel=0.05)


def test_the_c_program_runs_unchanged(emulated):
    log = emulated("a72").run("OMP_NUM_THREADS=2 marked-c.arm64").log
    assert log.tree == {("1", 0): 1} | {
        (path, thread): 1 for path in ("1/3", "2", "2/3") for thread in (0, 1)
    }


def test_the_fortran_program_runs_unchanged(emulated):
    log = emulated("a72").run("OMP_NUM_THREADS=2 by-name-fortran.arm64").log
    calls = {row["name"]: int(row["calls"]) for row in log.rows.values()}
    assert calls == {"solve": 1, "even step": 6, "odd  step": 6, "io": 1}


def test_every_symbol_is_still_exported(host):
    exported = shell(f"nm -D --defined-only {host.folder}/libperf_helper.so").stdout.split()
    assert set((RELEASED / "symbols.txt").read_text().split()) <= set(exported)
