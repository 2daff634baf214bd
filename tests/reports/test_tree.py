"""Call paths, wall time, overhead and balance, on synthetic logs."""

import csv
import json
import math

import pytest
from pytest import approx

from analyzer.synthetic import block, codes, count, metric, path, process, row


def work(instructions):
    return {"CPU_CYCLES": 1e6, "INST_RETIRED": instructions}


def tree(analysis, key="seconds"):
    return dict(zip(analysis.tree["path"], analysis.tree[key]))


def notice(analysis, code):
    (found,) = (each for each in analysis.notices if each.code == code)
    return found


def two_callers(under_1=1, under_2=4):
    """Section 3 has an IPC of 1 under section 1, and of 3 under section 2."""
    return process(
        row(section=1, path=1, seconds=under_1 + 0.5),
        row(section=2, path=2, seconds=under_2),
        row({"CPU_CYCLES": 2e6, "INST_RETIRED": 4e6}, 3, calls=2, seconds=under_1 + under_2),
        path("1/3", work(1e6), seconds=under_1),
        path("2/3", work(3e6), seconds=under_2),
        row(section=4, path="2/3/4", seconds=3),
    )


def test_each_caller_has_its_own_time_and_metrics(analyse):
    analysis = analyse(two_callers())
    times = [((2,), 4), ((2, 3), 4), ((2, 3, 4), 3), ((1,), 1.5), ((1, 3), 1)]
    assert list(tree(analysis).items()) == times
    assert list(analysis.tree["self_seconds"]) == [0, 1, 3, 0.5, 1]
    flat = [metric(analysis, name, section=3).value for name in ("seconds", "self_seconds", "ipc")]
    assert flat == [5, 2, 2]
    by_path = analysis.regroup("path")
    assert [metric(by_path, "ipc", call_path=each).value for each in ("1 > 3", "2 > 3")] == [1, 3]


def test_the_tree_in_every_format(command, save):
    log = save(two_callers())
    document = json.loads(command("report", "--format", "json", log)[1])
    assert [each["seconds"] for each in document["tree"] if each["path"][-1] == 3] == [4, 1]
    assert {"path", "calls", "seconds", "self_seconds"} <= set(document["tree"][0])
    rows = csv.DictReader(command("report", "--format", "csv", "--by", "path", log)[1].splitlines())
    ipcs = {each["call_path"]: each["value"] for each in rows if each["metric"] == "ipc"}
    assert (ipcs["1 > 3"], ipcs["2 > 3"]) == ("1", "3")
    title, *lines = command("report", log)[1].split("\n\n")[1].splitlines()
    shown = [line.split() for line in lines if line.startswith("  3")]
    ipc = title.split().index("IPC")
    assert [(each[1], each[2], each[ipc]) for each in shown] == [
        ("40.0", "4.00", "3.00"),
        ("10.0", "1.00", "1.00"),
    ]


def test_diff_compares_each_caller(command, save):
    out = command("diff", save(two_callers(), "a"), save(two_callers(under_1=2), "b"))[1]
    assert [line.split()[-4:] for line in out.splitlines() if line.startswith("  3")] == [
        ["3.00e6", "+0.0%", "1.00x", "same"],
        ["0.500x", "slower", "(one", "sample)"],
    ]


def test_a_prefix_without_a_row_is_skipped(analyse):
    analysis = analyse(process(row(path=1, seconds=5), row(section=3, path="1/2/3", seconds=2)))
    assert tree(analysis, "depth") == {(1,): 0, (1, 2, 3): 1}
    assert tree(analysis, "self_seconds")[1,] == 3


def test_workers_are_children_and_count_once(analyse):
    workers = (row(section=2, thread=n, path="1/2", seconds=3 + n) for n in (1, 2, 3))
    analysis = analyse(process(row(path=1, seconds=7, serial=1, first=1, last=8), *workers))
    assert tree(analysis, "self_seconds") == {(1,): 1, (1, 2): 6}
    assert metric(analysis, "self_seconds", section=1).value == 1
    assert (analysis.wall_seconds, analysis.unmarked_seconds) == (10, approx(3))
    assert notice(analysis, "one-thread").sections == (1,)
    assert "perf_start_team_section" in notice(analysis, "one-thread").text


def test_children_that_ran_side_by_side_are_not_added(analyse):
    children = (row(section=n, thread=n, path=f"1/{n}", seconds=3) for n in (2, 3))
    assert tree(analyse(process(row(path=1, seconds=5), *children)), "self_seconds")[1,] == 2


def test_self_time_is_never_negative(analyse):
    log = process(row(path=1, seconds=1, missed=1), row(section=2, path="1/2", seconds=4))
    assert tree(analyse(log), "self_seconds")[1,] == 0


def test_a_thread_that_outlasts_its_starter_stands_beside_it(analyse):
    log = process(
        row(path=1, seconds=1, serial=1),
        row(work(3e6), section=2, thread=1, calls=2, seconds=8),
        path("1/2", {"CPU_CYCLES": 5e5, "INST_RETIRED": 1e6}, thread=1, seconds=5),
        path("2", {"CPU_CYCLES": 5e5, "INST_RETIRED": 2e6}, thread=1, seconds=3),
        row(section=3, thread=1, path="1/2/3", seconds=4),
    )
    assert tree(analyse(log)) == {(2,): 8, (2, 3): 4, (1,): 1}


@pytest.mark.parametrize(
    ("spans", "unmarked"),
    [
        ([(0, 0, 4, 4), (1, 0, 4, 4)], 6),  # together
        ([(0, 0, 4, 4), (1, 5, 9, 4)], 2),  # in turn, on two threads
        ([(0, 0, 4, 4), (1, 3, 7, 4)], 3),  # partly together
        ([(0, 0, 9, 3), (0, 1, 10, 4)], 3),  # by turns in a loop
    ],
)
def test_unmarked_time(analyse, spans, unmarked):
    rows = (
        row(section=n, path=n, thread=thread, first=first, last=last, seconds=seconds)
        for n, (thread, first, last, seconds) in enumerate(spans)
    )
    analysis = analyse(process(*rows))
    assert analysis.unmarked_seconds == approx(unmarked)
    assert "unmarked-estimate" not in codes(analysis)


def test_unmarked_time_that_the_log_leaves_open_has_bounds(analyse):
    # Of 10 s, 4 are marked if the two always ran together, and 7 if never.
    producer = row(section=1, path=1, thread=0, calls=9, first=0, last=9, seconds=3)
    consumer = row(section=2, path=2, thread=1, calls=9, first=1, last=10, seconds=4)
    analysis = analyse(process(producer, consumer))
    assert "between 3 and 6 s" in notice(analysis, "unmarked-estimate").text


def test_the_children_of_a_lost_call_were_marked(analyse):
    # Between none and all of the caller's 2 s lie outside its child's 6.
    caller = row(path=1, seconds=2, serial=1, first=0, last=10, missed=1, open=1, self="mixed")
    analysis = analyse(process(caller, row(section=2, path="1/2", seconds=6)))
    assert math.isnan(metric(analysis, "self_seconds", section=1).value)
    assert "between 2 and 4 s" in notice(analysis, "unmarked-estimate").text


def test_workers_stay_below_a_caller_that_missed_a_stop(analyse):
    caller = row(path=1, seconds=4, calls=4, serial=1, missed=1, open=1, self="mixed")
    worker = row(section=2, thread=1, path="1/2", seconds=5, calls=5)
    assert tree(analyse(process(caller, worker))) == {(1,): 4, (1, 2): 5}


def test_wall_time_is_the_slowest_ranks_and_adds_phases(analyse):
    def phase(rank, number, began, wall):
        keys = {"process": f"{rank:016x}", "phase": number, "began": began, "wall_seconds": wall}
        return process(row(path=1, first=0, last=1), rank=rank, **keys)

    analysis = analyse(phase(0, 1, 100, 2) + phase(0, 2, 200, 3) + phase(1, 1, 100, 4))
    assert (analysis.wall_seconds, analysis.unmarked_seconds) == (5, approx(3))
    assert math.isnan(analyse(block(row())).unmarked_seconds)


@pytest.mark.parametrize(
    ("wait", "other", "probed", "cpu", "said"),
    [
        ("passive", 3, 1, 1, True),
        ("default", 3, 1, 1, True),
        ("default", 0.02, 1, 40, False),  # workers spun briefly, and worked elsewhere
        ("default", 0.003, 0.001, 10, False),  # they spun all through a short first call
        ("default", 0.003, 0.001, 40, True),  # the same, but the process kept four cores busy
        ("active", 3, 1, 40, False),  # they always spin
        ("passive", 0.2, 1, 2.5, True),  # a busy host gave the process a quarter of a CPU
        (None, None, None, 40, True),  # threads without OpenMP
    ],
)
def test_a_serial_section_around_unmarked_threads(analyse, wait, other, probed, cpu, said):
    keys = {"other_cpu_seconds": other, "probed_seconds": probed}
    log = process(row(work(1e6), path=1, seconds=9, serial=1, **keys), wait=wait, cpu_seconds=cpu)
    analysis = analyse(log)
    assert ("one-thread" in codes(analysis)) == said
    assert ("one thread" in count(analysis, "INST_RETIRED").note) == said


@pytest.mark.parametrize(("other", "status"), [(0.09, "ok"), (0.11, "suspect")])
def test_threads_that_the_team_calls_did_not_reach(analyse, other, status):
    counts = {"task-clock": 1e9, **work(1e6)}
    first = row(counts, path=1, team=1, other_cpu_seconds=other, probed_seconds=1)
    analysis = analyse(process(first, row(counts, thread=1, path=1, team=1), wait="passive"))
    assert count(analysis, "task-clock").status == status
    assert ("unreached" in codes(analysis)) == (status == "suspect")
    assert metric(analysis, "ipc").status == "ok"


def test_an_unfinished_call_adds_to_the_time_and_not_to_rates(analyse):
    flops = {"FP_SCALE_OPS_SPEC": 0, "FP_FIXED_OPS_SPEC": 4e9}
    analysis = analyse(
        process(
            row(path=1, calls=0, seconds=None, open=1, open_seconds=9, first=1, self="open"),
            row(flops, section=2, path="1/2", seconds=2, open=1, open_seconds=6, self="open"),
            signal=15,
        )
    )
    assert tree(analysis) == {(1,): 9, (1, 2): 8}
    assert tree(analysis, "self_seconds")[1,] == 1
    assert analysis.unmarked_seconds == approx(1)
    seconds, rate = (metric(analysis, name, section=2) for name in ("seconds", "gflops"))
    assert (seconds.status, "unfinished" in seconds.note, rate.value) == ("estimate", True, 2)
    assert "did not finish" in rate.note
    assert notice(analysis, "unfinished").sections == (1, 2)


def test_a_killed_pass_gives_its_ratios_and_leaves_times_alone(analyse):
    whole = process(row({"CPU_CYCLES": 8e6}, path=1, seconds=8))
    killed = process(row(work(2e6), path=1, seconds=1), pass_=2, signal=15, wall_seconds=1)
    analysis = analyse(whole + killed)
    seconds, ipc = metric(analysis, "seconds"), metric(analysis, "ipc")
    assert (seconds.value, seconds.status, analysis.wall_seconds) == (8, "ok", 10)
    assert (ipc.value, ipc.status) == (2, "estimate")
    assert count(analysis, "CPU_CYCLES").value == 8e6
    assert "passes-disagree" not in codes(analysis)


def test_calls_past_a_limit_mark_the_section(analyse):
    analysis = analyse(process(row(path=1, dropped=1), row(section=2, path=2)))
    assert list(analysis.select("seconds")["status"]) == ["estimate", "ok"]
    assert notice(analysis, "dropped").sections == (1,)


def test_a_killed_run_is_never_faster(command, save):
    before = save(process(row(path=1, seconds=8)), "before")
    after = save(process(row(path=1, seconds=2), signal=15), "after")
    status, out, _ = command("diff", "--fail-over", "10", before, after)
    assert (status, "faster" in out) == (3, False)


def test_overhead_has_descendants_reentries_and_team_calls(analyse):
    def overheads(*rows):
        table = analyse(process(*rows, pair_ns=1_000_000)).select("overhead_percentage")
        return approx(list(table["value"]))

    inner = row(section=3, path="1/2/3", calls=500, seconds=0.1)
    middle = row(section=2, path="1/2", calls=10, reentries=90)
    assert overheads(row(path=1, seconds=2), middle, inner) == [30.05, 60, 100]
    team = [row(path=1, team=1, team_seconds=0.25), row(path=1, team=1, thread=1)]
    assert overheads(*team) == [25]


def ranks(*times, **keys):
    return "".join(
        process(*(row(path=1, thread=n, seconds=t, **keys) for n, t in enumerate(own)), rank=rank)
        for rank, own in enumerate(times)
    )


def test_rank_and_thread_imbalance_are_separate(analyse):
    analysis = analyse(ranks([6, 6], [1, 3], [3, 3]))
    assert metric(analysis, "rank_imbalance").value == 6 / 4
    assert metric(analysis, "thread_imbalance").value == 3 / 2
    (section,) = analysis.sections.itertuples()
    assert (section.slowest_rank, section.uneven_rank, section.uneven_thread) == (0, 1, 1)


def test_balance_with_team_calls(analyse):
    analysis = analyse(ranks([1, 1], [3, 3], team=1))
    assert metric(analysis, "rank_imbalance")[-7:-5] == (1.5, "ok")
    assert metric(analysis, "thread_imbalance").status == "suspect"
    rows = (row({"task-clock": t}, thread=n, path=1, team=1) for n, t in enumerate([3e8, 9e8]))
    balance = metric(analyse(process(*rows, wait="passive")), "thread_imbalance")
    assert (balance.value, balance.status) == (approx(1.5), "ok")


def test_shortest_and_longest_call(analyse):
    rows = (row(path=1, thread=n, calls=5, shortest=0.1 / n, longest=0.2 * n) for n in (1, 2))
    values = analyse(process(*rows)).select("shortest_call_seconds,longest_call_seconds")["value"]
    assert list(values) == [0.05, 0.4]


def test_a_rank_that_left_no_results_marks_the_sums(analyse):
    counts = {**work(1e6), "FP_SCALE_OPS_SPEC": 1, "FP_FIXED_OPS_SPEC": 1}
    analysis = analyse("".join(process(row(counts, path=1), rank=n, ranks=3) for n in (0, 2)))
    assert metric(analysis, "gflops")[-6:-4] == ("suspect", "lacks 1 of 3 ranks")
    assert metric(analysis, "ipc").status == "ok"
    assert metric(analysis.regroup("rank"), "gflops", rank=0).status == "ok"


def test_a_pass_in_which_a_rank_lacks_the_section_gives_way(analyse):
    both = row(work(1e6), path=1), row(work(1e6), section=2, path=2)
    log = process(*both, rank=0) + process(*both, rank=1)
    log += process(*both, rank=0, pass_=2) + process(both[1], rank=1, pass_=2)
    instructions = count(analyse(log), "INST_RETIRED", section=1)
    assert (instructions.value, instructions.status) == (2e6, "ok")


def test_the_header_counts_a_master_and_its_workers(command, save):
    log = "".join(process(row(section=min(n, 1), path=min(n, 1)), rank=n) for n in range(4))
    assert "4 ranks, 4 threads" in command("report", save(log))[1].splitlines()[0]


def test_one_id_with_two_names_across_ranks(analyse):
    log = process(row(path=1, name="solver"), rank=0) + process(row(path=1, name="output"), rank=1)
    text = notice(analyse(log), "two-names").text
    assert '"solver"' in text and '"output"' in text


@pytest.mark.parametrize("bits", [None, 256])
def test_a_guessed_sve_length_is_noted(analyse, bits):
    analysis = analyse(block(row({"FP_SCALE_OPS_SPEC": 1, "FP_FIXED_OPS_SPEC": 1}), sve_bits=bits))
    assert ("guessed-sve" in codes(analysis)) == (bits is None)
    assert ("256-bit" in metric(analysis, "gflops").note) == (bits is None)
