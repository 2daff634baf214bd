"""The account of a whole job, and the advice on its launch, threads and ranks."""

import json
import re
import sys

import pytest
from pytest import approx

from analyzer.synthetic import process, row
from reports.logs import auto_job, id_of, job, mpi_call, section
from reports.test_findings import found
from support import ROOT, require

sys.path.append(str(ROOT / "bench"))
import advice as planted


def rules(analysis):
    return [each.rule for each in found(analysis) if each.rule != "none"]


def region(times, waits, **keys):
    rows = section("solve", times, kind="region", **keys)
    for (own, _), wait in zip(rows, waits):
        own.update(barrier_seconds=wait, serial=int(own["thread"] == 0))
    return rows


def hybrid(slow=2):
    """Serial code of 0.4 s, then threads that work 0.8 and 0.4 s, times `slow` on rank 1."""

    def rank(number, factor):
        solve = region([0.8 * factor] * 2, [0, 0.4 * factor])
        barrier = mpi_call("MPI_Barrier", 0.8 * (slow - factor), calls=20, shortest=0)
        lines = ["partners=0-1 call=MPI_Barrier"]
        return auto_job(solve, barrier, unmarked=0.4, rank=number, ranks=2, lines=lines, **USAGE)

    return rank(0, 1) + rank(1, slow)


USAGE = {"peak_rss_bytes": 2_500_000_000, "system_seconds": 0.01, "read_bytes": 0}


def test_the_report_opens_with_an_account_that_adds_up(command, save):
    """Of 8 s in all threads, 4.4 compute, 0.8 are in MPI, 1.2 wait and 1.6 idle."""
    out = command("report", save(hybrid()))[1]
    bar = out.splitlines()[2].removeprefix("All threads' time: ")
    assert [bar.count(symbol) / len(bar) for symbol in "cMw."] == approx(
        [0.55, 0.1, 0.15, 0.2], abs=0.02
    )
    text = " ".join(out.split())
    assert (
        "compute 55.0% M MPI 10.0% w waiting in regions 15.0% . idle in serial code 20.0%" in text
    )
    assert "Parallel efficiency 55%. Weakest is serialization (76%)" in text
    assert "Peak memory 2.50 GB, system time 0.0200 s, read 0 B, written n/a." in text
    assert "add up to over 100%" in text  # 1.6 s of work on one rank, 0.8 s of waiting on the other


def test_json_and_diff_have_the_efficiencies(command, save):
    before, after = save(hybrid(), "before"), save(hybrid(slow=1), "after")
    account = json.loads(command("report", "--format=json", before)[1])["job"]
    assert (account["mpi_load_balance"], account["written_bytes"]) == (approx(0.8), None)
    assert re.search(r"^  MPI +80% +100%$", command("diff", before, after)[1], re.M)


def test_a_slow_rank_and_the_wait_for_it_are_one_finding(analyse):
    assert sorted(rules(analyse(hybrid()))) == ["serial_code", "slow_rank", "slow_thread"]


def test_a_rank_is_not_slow_for_one_slow_thread(analyse):
    ranks = (job(section("solve", [1, 1, 1, 1 + (n == 3)]), rank=n) for n in range(4))
    assert rules(analyse("".join(ranks))) == ["slow_thread"]


def in_one_call(seconds, partners, **keys):
    """Ranks that each spend these seconds in MPI_Bcast, and all work for 10 s."""

    def rank(number):
        lines = [f"partners={partners[number]} call=MPI_Bcast"] if partners else []
        call = mpi_call("MPI_Bcast", seconds[number], **{"calls": 10, "shortest": 0, **keys})
        return auto_job(call, unmarked=10, rank=number, ranks=len(seconds), lines=lines)

    return "".join(map(rank, range(len(seconds))))


def test_only_a_partner_in_the_call_is_blamed(analyse):
    """Ranks 2 and 3 have a communicator of their own, in which nobody waits."""
    seconds = [4, 0.01, 0.01, 0.01]
    (late,) = (
        f
        for f in found(analyse(in_one_call(seconds, ["0-1"] * 2 + ["2-3"] * 2)))
        if f.rule != "none"
    )
    assert "wait 4 s in MPI for rank 1," in late.text
    assert rules(analyse(in_one_call(seconds, None))) == ["mpi_wait"]


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"shortest": 0.001}, "mpi_wait"),
        ({"shortest": 0.19, "sized_calls": 10, "bytes": 10**10}, "mpi_time"),
        ({"shortest": 0.19, "sized_calls": 10, "bytes": 80}, "mpi_wait"),
        ({"calls": 1_000_000}, "small_messages"),
    ],
)
def test_messages_are_blamed_only_where_transfer_is_the_cost(analyse, keys, rule):
    assert rules(analyse(in_one_call([2, 2], ["0-1"] * 2, **keys))) == [rule]


def test_a_thread_in_mpi_does_not_make_the_others_slow(analyse):
    ((call, _),) = mpi_call("MPI_Wait", 0.9)
    call["path"] = f"{id_of('solve', 'region')}/{call['path']}"
    assert rules(analyse(auto_job([*region([1, 1], [0, 0]), (call, {})], rank=0))) == []


def on_cpus(*cpus, **header):
    """Thread 1 has to wait until thread 0 has left the CPU."""
    lines = [
        f"thread={n} role={'worker' if n else 'serial'} cpus={own}" for n, own in enumerate(cpus)
    ]
    return auto_job(region([2, 2], [1, 0]), lines=lines, cpu_seconds=2, **header)


@pytest.mark.parametrize(
    ("header", "cure"),
    [
        ({}, "OMP_NUM_THREADS=1"),
        ({"rank": 0, "rank_variable": "OMPI_COMM_WORLD_RANK"}, "`mpirun --map-by slot:PE=2 "),
        ({"rank": 0, "rank_variable": "SLURM_PROCID"}, "`srun --cpus-per-task=2 "),
    ],
)
def test_a_shared_core_comes_with_its_cure_and_silences_its_effects(analyse, header, cure):
    (finding,) = found(analyse(on_cpus("5", "5", wait="active", **header)))
    assert finding.rule == "shared_core" and cure in finding.next_step
    assert "share CPU 5." in finding.text and "spins" in finding.text


def test_a_hang_in_mpi_is_not_blamed_on_a_shared_core(analyse):
    """With two CPUs, the region's 2 s of work would still leave the job stuck for 98 s."""
    ((call, _),) = mpi_call("MPI_Recv", 0)
    call.update(calls=0, open=1, open_seconds=98)
    lines = ["thread=0 role=serial cpus=5", "thread=1 role=worker cpus=5"]
    rows = [*region([2, 2], [0, 0]), (call, {})]
    log = auto_job(rows, lines=lines, rank=0, cpu_seconds=100, wall_seconds=100)
    assert "shared_core" not in rules(analyse(log))


def test_threads_on_cores_of_their_own_are_not_told_to_check_that(analyse):
    (finding,) = found(analyse(on_cpus("4", "5")))
    assert finding.rule == "slow_thread" and "core" not in finding.next_step


@pytest.mark.parametrize(("preempted", "rule"), [(1, "busy_host"), (0.01, "off_cpu")])
def test_other_programs_on_the_host_are_told_from_sleep(analyse, preempted, rule):
    """An MPI library that yields the CPU makes many switches, which cost nothing."""
    line = f"thread=0 role=serial cpus=0-7 involuntary_switches=500 preempted_seconds={preempted}"
    log = auto_job(section("solve", [2], {"task-clock": 1e9}), lines=[line])
    assert rules(analyse(log)) == [rule]


def test_tiny_regions_win_what_is_neither_work_nor_measuring(analyse):
    """Of 1 s, the opener works 0.1 s. Start and stop take 0.1 s of both threads' 1.15 s."""
    region = {"kind": "region", "calls": 100_000, "path": 100, "section": 100}
    opener = row(thread=0, seconds=1, barrier_seconds=0.9, serial=1, **region)
    worker = row(thread=1, seconds=0.15, barrier_seconds=0.05, **region)
    (finding,) = found(analyse(auto_job([opener, worker], pair_ns=500, wall_seconds=1)))
    assert (finding.rule, finding.seconds) == ("tiny_regions", approx(0.9 - 0.1 / 1.15))


@pytest.mark.parametrize(
    ("policy", "calls", "rule"),
    [
        ("passive", 1000, "wake_ups"),
        ("passive", 10, "barrier_wait"),
        ("active", 1000, "barrier_wait"),
    ],
)
def test_the_time_to_wake_threads_is_not_called_uneven_work(analyse, policy, calls, rule):
    log = auto_job(region([1, 1], [0.2, 0.2], calls=calls, longest=1 / calls), wait=policy)
    assert rules(analyse(log)) == [rule]


def test_the_account_says_that_it_lacks_threads_outside_regions(command, save):
    log = auto_job(region([1, 1], [0, 0]), lines=["auto=1 other_threads_cpu_seconds=0.9"])
    assert "leave out the other threads" in " ".join(command("report", save(log))[1].split())


def test_a_team_that_straddles_two_cmgs(analyse):
    log = process(*(row(thread=n, node=4 + n // 6, path=1) for n in range(12)), cpu="a64fx")
    assert rules(analyse(log)) == ["split_team"]


def test_a_slow_host_is_named_as_a_host(analyse):
    ranks = (
        job(section("solve", [3 if n > 3 else 2]), rank=n, host=f"n{n // 2}") for n in range(6)
    )
    (finding,) = found(analyse("".join(ranks)))
    assert finding.text == "Host n2 (ranks 4, 5) works 1.50 times as long as the median host."
    assert finding.seconds == approx(1)


def test_a_first_touch_is_not_told_to_happen_once(analyse):
    def faults(calls, peak, seconds=1):
        counts = {"page-faults": round(100_000 * seconds)}
        rows = section("fill", [seconds], counts, calls=calls, longest=seconds / calls)
        return rules(analyse(job(rows, peak_rss_bytes=peak)))

    # 100,000 faults, for 122,000 pages or for 12,200. Many calls may share one first touch.
    assert faults(1, 500_000_000) == faults(50, 500_000_000) == ["first_touch"]
    assert faults(1, 50_000_000) == faults(50, 50_000_000) == ["page_faults"]
    assert faults(50, 500_000_000, seconds=0.1) == []


def test_a_sleeping_background_thread_gets_no_finding(analyse):
    writer = row({"task-clock": 1e7}, section=2, thread=1, path=2)
    solve = row({"task-clock": 1e9}, path=1, serial=1)
    log = process(solve, writer, format=2, lines=["thread=0 role=serial", "thread=1 role=other"])
    assert rules(analyse(log)) == []


def test_nothing_to_act_on_is_not_a_numbered_finding(command, save):
    out = command("report", save(job(section("a", [1]), section("b", [1]))))[1]
    assert " 1. " not in out and out.count("No finding") == 1


@pytest.mark.parametrize("name", ["threads", "ranks", "turns", "serial", "lock"])
def test_a_planted_cause_comes_first_and_its_cure_removes_it(name, checkout, tmp_path, monkeypatch):
    """These programs sleep, and each cure saves 0.2 s."""
    case = planted.CASES[name]
    require("mpicc" if case.launcher else "cc")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "anal"))
    # The tests that run beside this one would rightly be named first.
    monkeypatch.setattr("perf_helper.advice.placement._busy_host", lambda analysis: None)
    slow, cured = (planted.findings(planted.build(case, n, tmp_path), tmp_path) for n in (0, 1))
    assert next(iter(slow)) == case.rule
    assert cured.get(case.rule, 0) < 0.2 / 2  # A busy host makes even the twin wait a little.
    assert 0.8 * 0.2 <= slow[case.rule] <= 2 * 0.2
