"""The job as a whole, on synthetic logs of --auto."""

import itertools
import math
import zlib

import pandas as pd
import pytest

from analyzer.synthetic import metric, process, row
from perf_helper.analysis import load
from perf_helper.analysis.job import straddling_ranks
from perf_helper.readers import batches

REGION = "1000:app+0x10"


def call(name, seconds, thread=0, **keys):
    """An outermost region or MPI call."""
    section = 100 + zlib.crc32(name.encode()) % 10**8
    kind = {"kind": "region"} if name == REGION else {"kind": "mpi", "gap": "time-only"}
    place = {"section": section, "path": section, "thread": thread, "serial": int(not thread)}
    return row(name=name, seconds=seconds, self="all", **{**place, **kind, **keys})


def auto(*rows, lines=(), **header):
    return process(*rows, format=2, lines=["auto=1", *lines], **{"pair_ns": 0, **header})


def test_a_hung_job_shows_each_rank_in_its_call(analyse):
    def rank(number, name=None):
        hung = [call(name, None, calls=0, open=1, open_seconds=9 - number)] if name else []
        return auto(call(REGION, 1), *hung, rank=number, signal=15)

    analysis = analyse(
        rank(0, "MPI_Recv") + rank(1, "MPI_Barrier") + rank(2, "MPI_Barrier") + rank(3)
    )
    times = analysis.regroup("rank").select("seconds").set_index(["name", "rank"])["value"]
    assert (times["MPI_Recv", 0], times["MPI_Barrier", 1], times["MPI_Barrier", 2]) == (9, 8, 7)
    (text,) = (str(each) for each in analysis.notices if each.code == "stuck")
    assert "rank 0 in MPI_Recv for 9 s, ranks 1, 2 in MPI_Barrier for 8 s" in text
    assert "may wait for rank 3" in text


def hybrid(rank, slow=(0.8, 1.6), **keys):
    """Serial code for 0.4 s, a region whose thread 1 has half the work, and a barrier."""
    longest = slow[rank]
    waits = keys.pop("waits", (0, 0.5))
    region = [
        call(REGION, longest, thread, calls=20, barrier_seconds=share * longest, **keys)
        for thread, share in enumerate(waits)
    ]
    barrier = call("MPI_Barrier", 1.6 - longest, calls=20, shortest=0)
    return auto(call("MPI_Init", 1), *region, barrier, rank=rank, ranks=2, wall_seconds=3)


def test_the_account_and_efficiencies_of_a_hybrid_job(analyse):
    # Of 4 threads' 8 s: work 2 x 0.4 + 1.5 x 2.4, MPI 0.8, waits 0.5 x 2.4, idle 1.2 + 0.4.
    expected = {
        **{"compute": 55, "mpi": 10, "openmp_wait": 15, "serial_idle": 20, "measuring": 0},
        **{"parallel_efficiency": 0.55, "mpi_parallel_efficiency": 0.8},
        **{"mpi_load_balance": 0.8, "mpi_communication": 1},
        **{"openmp_parallel_efficiency": 0.65, "openmp_serialization": 5.2 / 6.8},
        **{"openmp_load_balance": 0.85, "openmp_scheduling": 1},
    }
    job = analyse(hybrid(0) + hybrid(1)).job
    assert {name: job[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert math.isnan(job["peak_rss_bytes"])


def test_imbalance_that_moves_between_threads_needs_the_longest_work_of_each_call(analyse):
    def factors(*longest):
        blocks = (hybrid(n, waits=(0.25, 0.25), longest_work_seconds=longest[n]) for n in (0, 1))
        job = analyse("".join(blocks)).job
        return job["openmp_load_balance"], job["openmp_scheduling"], job["openmp_wait"]

    assert factors(0.8, 1.6) == pytest.approx((0.85, 1, 15))
    assert factors(0.6, 1.2) == pytest.approx((1, 0.85, 15))
    assert factors(None, None) == pytest.approx((math.nan, math.nan, 15), nan_ok=True)


def test_markers_alone_give_resources_and_no_account(analyse):
    used = {"system_seconds": 2, "read_bytes": 10}
    job = analyse("".join(process(row(), rank=n, peak_rss_bytes=5 + n, **used) for n in (0, 1))).job
    known = {name: value for name, value in job.items() if not math.isnan(value)}
    assert known == {"peak_rss_bytes": 6, "system_seconds": 4, "read_bytes": 20}


def test_measuring_is_charged_once(analyse):
    """The opening thread's 1 s is timed. Its worker's 1 s shows as waiting in the region."""
    region = [call(REGION, 4, 0, calls=1000, barrier_seconds=1), call(REGION, 3, 1, calls=1000)]
    measuring = call("measuring", 1, calls=1000, kind="measuring")
    analysis = analyse(auto(*region, measuring, pair_ns=10**6))
    assert analysis.measuring_seconds == 2
    shares = [analysis.job[name] for name in ("compute", "openmp_wait", "serial_idle", "measuring")]
    assert shares == pytest.approx([55, 0, 25, 20])
    (text,) = (each.text for each in analysis.notices if each.code == "overhead")
    assert "at least 2 s, 20.0% of the run" in text


@pytest.mark.parametrize(("shortest", "late"), [(0.0008, 0.99), (0.09, 0)])
def test_waiting_for_a_late_rank_is_told_from_transfer(analyse, shortest, late):
    ranks = (auto(call("MPI_Allreduce", 1, calls=10, shortest=shortest), rank=n) for n in (0, 1))
    facts = analyse("".join(ranks)).section_facts.query("kind == 'mpi'")
    assert facts["late_seconds"].item() == pytest.approx(late, abs=1e-3)
    assert facts["transfer_seconds"].item() == pytest.approx(1 - late, abs=1e-3)


@pytest.mark.parametrize(("slow", "hosts"), [((2, 3), {"n1": 1.5}), ((2,), {}), ((1, 2), {})])
def test_a_host_is_slow_only_if_all_its_ranks_are(analyse, slow, hosts):
    def rank(number):
        work = 9 if number in slow else 6
        rows = call(REGION, work), call("MPI_Barrier", 9 - work)
        return auto(*rows, rank=number, host=f"n{number // 2}", wall_seconds=9)

    assert dict(analyse("".join(map(rank, range(6)))).slow_hosts["ratio"]) == hosts


@pytest.mark.parametrize(
    ("cpus", "cpu_seconds", "switches", "shared"),
    [
        (["0", "0", "1", "2"], 20, 0, [("0", 2, (0,))]),
        (["0-1"] * 4, 10, 0, [("0-1", 4, (0, 1))]),
        (["0-1"] * 4, 1, 1000, [("0-1", 4, (0, 1))]),  # beside other work on the host
        (["0-1"] * 4, 1, 0, []),  # They sleep.
        (["0,2", "0,2", "1,3", "1,3"], 20, 1000, []),
    ],
)
def test_threads_that_compete_for_cpus(analyse, cpus, cpu_seconds, switches, shared):
    def rank(number):
        lines = [
            f"thread={n} role={role} cpus={cpus[2 * number + n]} involuntary_switches={switches}"
            for n, role in enumerate(["serial", "worker"])
        ]
        rows = call(REGION, 9), call(REGION, 9, 1)
        return auto(*rows, lines=lines, rank=number, host="n0", cpu_seconds=cpu_seconds)

    analysis = analyse(rank(0) + rank(1))
    assert analysis.placement["cpus"].tolist() == cpus
    found = analysis.shared_cores
    assert list(zip(found["cpus"], found["threads"], found["ranks"])) == shared


@pytest.mark.parametrize(("threads", "ranks"), [(12, [0]), (13, [])])
def test_a_team_that_would_fit_in_one_cmg(analyse, threads, ranks):
    rows = (row(thread=n, node=4 + n % 2) for n in range(threads))
    analysis = analyse(process(*rows, cpu="a64fx"))
    assert straddling_ranks(analysis.ranks, analysis.cpu) == ranks


def two_passes(ranks, lose=lambda text: ""):
    """Rank n does n + 1 GFLOP. `lose` is what happens to rank 1's log of the second pass."""

    def log(rank, number, **counts):
        own = row({"CPU_CYCLES": 1e9, **counts}, path=1)
        return process(own, row(section=2, path=2), rank=rank, ranks=ranks, pass_=number)

    first = [log(n, 1, FP_FIXED_OPS_SPEC=1e9 * (n + 1), FP_SCALE_OPS_SPEC=0) for n in range(ranks)]
    second = [log(n, 2, INST_RETIRED=2e9) for n in range(ranks)]
    second[1] = lose(second[1])
    return first + second


@pytest.mark.parametrize("lose", [lambda text: "", lambda text: text[: text.rindex("section=2")]])
@pytest.mark.parametrize(("ranks", "gflops", "status"), [(8, 34, "estimate"), (2, 1, "suspect")])
def test_a_lost_log_costs_one_rank(save, tmp_path, lose, ranks, gflops, status):
    for number, text in enumerate(two_passes(ranks, lose)):
        save(text, f"{number}.log")
    analysis = load(tmp_path)
    total, ipc = (metric(analysis, name, section=1) for name in ("gflops", "ipc"))
    assert (total.value, total.status, total.note) == (gflops, status, f"lacks 1 of {ranks} ranks")
    assert (ipc.value, ipc.status) == (2, "ok")
    assert metric(analysis.regroup("rank"), "gflops", section=1, rank=1).value == 2
    assert any("leave out rank 1" in each.text for each in analysis.notices)


def test_a_complete_repeat_replaces_a_pass_that_lost_a_log(analyse):
    counts = {"CPU_CYCLES": 1e9, "INST_RETIRED": 2e9}
    repeat = [process(row(counts, path=1), rank=n, ranks=4, pass_=3) for n in range(4)]
    analysis = analyse("".join(two_passes(4) + repeat))
    total = metric(analysis, "gflops", section=1)
    assert (total.value, total.status) == (10, "ok")


def test_bytes_and_lock_waits_are_given_only_where_they_were_measured(analyse):
    sent = call("MPI_Send", 1, calls=4, sized_calls=4, bytes=64)
    locked = [call(REGION, 2, n, lock_seconds=n) for n in (0, 1)]
    analysis = analyse(auto(sent, call("MPI_Recv", 1), *locked))
    table = analysis.select("mpi_bytes,lock_seconds").dropna(subset="value")
    assert sorted(zip(table["metric"], table["value"])) == [
        ("lock_seconds", 0.5),
        ("mpi_bytes", 64),
    ]


def test_no_finding_may_rest_on_counts_that_lack_threads(analyse):
    counts = {"CPU_CYCLES": 1e9, "INST_RETIRED": 1e8}
    probed = {"path": 1, "serial": 1, "probed_seconds": 1}
    for others, usable in ((3, False), (0, True)):
        analysis = analyse(process(row(counts, other_cpu_seconds=others, **probed), wait="passive"))
        assert analysis.metric("ipc").for_findings.tolist() == [usable]
        assert analysis.section_facts["uncounted_seconds"].tolist() == [others]


@pytest.fixture
def large_and_small(save, tmp_path, monkeypatch):
    """One job, read in batches and in one piece. Two ranks share each CMG."""
    for rank, number in itertools.product(range(6), (1, 2)):
        rows = []
        for thread in range(3):
            counts = {"CPU_CYCLES": 1e9 * (9 + rank), "EA_L2": 1e8 * (1 + rank + thread)}
            counts[["INST_RETIRED", "FP_FIXED_OPS_SPEC"][number - 1]] = 1e9 * (1 + thread)
            keys, listed = call(
                REGION, 5 + rank / 2, thread, barrier_seconds=thread, node=rank // 2
            )
            rows.append((keys, {**listed, **counts}))
        rows.append(call("MPI_Barrier", 3 - rank / 2, shortest=0.1))
        text = auto(*rows, rank=rank, ranks=6, pass_=number, cpu="a64fx", host=f"n{rank // 4}")
        save(text, f"{number}-{rank}.log")
    small = load(tmp_path)
    monkeypatch.setattr(batches, "BATCH_BYTES", 16000)
    monkeypatch.setattr("perf_helper.analysis.analysis._ROWS_IN_CHUNK", 12)
    return load(tmp_path, jobs=1), small


def test_a_job_that_is_reduced_in_batches_gives_the_same_values(large_and_small):
    large, small = large_and_small
    assert (large.has_thread_rows, small.has_thread_rows) == (False, True)
    assert large.job == pytest.approx(small.job, nan_ok=True)
    assert large.unmarked_seconds == small.unmarked_seconds == 2
    for table in ("tree", "sections", "counts", "rank_times"):
        ours, theirs = (getattr(each, table).astype(object) for each in large_and_small)
        pd.testing.assert_frame_equal(ours, theirs)
    # The last thread of ranks 1, 3 and 5 reads their CMG's highest count, and stays longest.
    assert large.event_counts["EA_L2"].values[large.section_facts["kind"] == "region"] == 1.8e9

    for by in ("rank", "thread"):
        chunks = [each.select("seconds,ipc") for each in large.regroup(by).chunks()]
        whole = small.regroup(by).select("seconds,ipc")
        keys = small.regroup(by).key_columns
        joined = pd.concat(chunks).astype({"name": str}).sort_values(keys, kind="stable")
        assert len(chunks) > 1
        assert joined["value"].tolist() == pytest.approx(whole["value"].tolist(), nan_ok=True)


@pytest.mark.parametrize(("end", "is_compared"), [("signal", True), ("snapshot", False)])
def test_ranks_are_not_compared_by_snapshots_of_different_ages(analyse, end, is_compared):
    def rank(number):
        age, host = (30, 60)[number // 2], f"n{number // 2}"
        return auto(call(REGION, age), rank=number, host=host, wall_seconds=age, **{end: 1})

    analysis = analyse("".join(map(rank, range(4))))
    statuses = analysis.select("rank_imbalance").set_index("name")["status"]
    assert statuses.iloc[0] == ("estimate" if is_compared else "suspect")
    assert analysis.slow_hosts.empty != is_compared
    assert math.isnan(analysis.job["mpi_load_balance"]) != is_compared


def test_a_job_with_unseen_regions_has_no_account(analyse):
    rows = call(REGION, 1), call(REGION, 1, 1)
    assert analyse(auto(*rows)).job["serial_idle"] > 0
    analysis = analyse(auto(*rows, lines=["note=auto-runtime text=unseen"]))
    assert math.isnan(analysis.job["serial_idle"])
    assert math.isnan(analysis.job["parallel_efficiency"])
