"""Which blocks make a pass, how they add up, and what is said of those that are missing."""

import gzip
import math
import re
import zlib
from itertools import product
from pathlib import Path

import pytest

from analyzer.synthetic import block, codes, path, process, row
from perf_helper.errors import PerfHelperError
from perf_helper.readers.read import read_profile

RELEASED = Path(__file__).parents[1] / "released" / "a69126e"
CYCLES = {"CPU_CYCLES": 100}


@pytest.fixture
def read(save):
    return lambda content: read_profile([save(content)])


def columns(frame, *keys):
    return list(zip(*(frame[key].tolist() for key in keys)))


def cycles(rows, prefix="count"):
    return rows[f"{prefix}:CPU_CYCLES"].dropna().to_dict()


def paths(profile):
    found = columns(profile.rows, "path", "thread", "seconds")
    return {(profile.tree.paths[number], thread): seconds for number, thread, seconds in found}


def by_hand(name, *rows, **header):
    """A process that neither `run` nor sweep.sh started."""
    return process(*(rows or [row(CYCLES)]), run=name, pass_=None, **header)


def test_paths_have_their_own_times_and_counts(read):
    profile = read(
        process(
            row(CYCLES, path="1", seconds=4),
            row({"CPU_CYCLES": 60}, section=3, calls=3, seconds=3.5),
            path("1/3", {"CPU_CYCLES": 10}, seconds=1, shortest=1, longest=1),
            path("3", {"CPU_CYCLES": 20}, seconds=2),
            path("1/3", {"CPU_CYCLES": 30}, seconds=0.5, shortest=0.5, longest=0.5),
        )
    )
    assert paths(profile) == {((1,), 0): 4, ((1, 3), 0): 1.5, ((3,), 0): 2}
    assert columns(profile.rows, "calls", "shortest", "longest")[1] == (2, 0.5, 1)
    assert cycles(profile.rows) == {0: 100, 1: 40, 2: 20}
    assert cycles(profile.by_section()) == {0: 100, 1: 60}


@pytest.mark.parametrize("number", [1, None])
def test_phases_add_up(read, number):
    outer = row(CYCLES, self="part", self_seconds=0.25, self_counts="CPU_CYCLES:30", path="1")
    leaf = row(CYCLES, self="all", seconds=2, path="1", first=1, last=3)
    profile = read(
        process(outer, pass_=number, process="a")
        + process(leaf, pass_=number, process="a", phase=2, began=1020, wall_seconds=5)
    )
    keys = ("pass", "thread", "calls", "seconds", "self", "self_seconds")
    assert columns(profile.rows, *keys) == [(0, 0, 2, 3, "part", 2.25)]
    assert (cycles(profile.rows), cycles(profile.rows, "self")) == ({0: 200}, {0: 130})
    assert columns(profile.rows, "last") == [(23,)]
    assert columns(profile.processes, "began", "wall_seconds") == [(1000, 15)]


def test_a_count_that_one_phase_lacks_is_a_gap(read):
    first = process(row(CYCLES), row(CYCLES, section=2), process="a")
    never_completed = row(section=2, calls=0, seconds=None, open=1)
    profile = read(first + process(row(gap="evicted"), never_completed, process="a", phase=2))
    assert cycles(profile.rows) == {1: 100}
    assert columns(profile.rows, "gap", "seconds") == [("evicted", 2), ("", 1)]


def test_children_in_turn_share_threads_and_others_do_not(read):
    def child(began):
        return process(row(CYCLES, path="1", first=0, last=1), began=began, forked_from=7)

    parent = process(row(CYCLES, path="1", first=8, last=9), pid=7)
    profile = read(child(1001) + child(1003) + child(1003.5) + parent)
    assert columns(profile.rows, "thread", "calls", "seconds") == [(0, 3, 3), (1, 1, 1)]
    assert (len(profile.passes), profile.notices) == (1, [])


@pytest.mark.parametrize("number", [1, None])
@pytest.mark.parametrize("rank", [0, None])
def test_processes_with_one_rank_are_never_repeats(read, rank, number):
    runs = "ab" if number is None else "aa"
    profile = read("".join(process(row(CYCLES), rank=rank, pass_=number, run=run) for run in runs))
    assert columns(profile.rows, "pass", "rank", "thread") == [(0, 0, 0), (0, 0, 1)]
    assert codes(profile) == ({"shared-rank"} if rank == 0 else set())


def test_ranks_started_by_hand_are_joined_by_order_and_time(read):
    # Rank 1's clock is 95 s ahead, and rank 2 left nothing in the first execution.
    starts = [(0, 1000), (1, 1095), (2, 1101), (1, 1195), (0, 1100)]
    logs = (by_hand(str(start), rank=rank, ranks=3, began=start) for rank, start in starts)
    profile = read("".join(logs))
    assert [(each.repeat, each.ranks) for each in profile.passes] == [(0, (0, 1)), (1, (0, 1, 2))]
    assert columns(profile.absent, "pass", "section", "rank") == [(0, 1, 2)]
    assert codes(profile) == {"lost-log"}


@pytest.mark.parametrize("fault", ["removed", "cut", "snapshot"])
def test_a_lost_log_is_named_with_its_rank_pass_and_file(save, tmp_path, fault):
    region = row(CYCLES, 101, name="x", kind="region", path=101)
    for number, rank in product((1, 2), range(3)):
        header = {"format": 2, "lines": ["auto=1"], "pass_": number, "rank": rank}
        log = process(region, **header)
        if (number, rank) == (2, 1):
            log = {"cut": log[:-9], "snapshot": process(region, snapshot=1, **header)}.get(fault)
        if log:
            save(log, f"pass-{number}/n{rank}/job.log")
    profile = read_profile([tmp_path])
    (text,) = (each.text for each in profile.notices)
    assert re.search(r"rank 1 (for|in) pass 2", text)
    assert text.endswith("pass-2.") if fault == "removed" else "pass-2/n1/job.log" in text
    assert [each.ended_early for each in profile.passes] == ["", ""]
    serial = profile.rows[profile.rows["kind"] == "serial"]
    assert columns(serial, "pass", "rank") == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)]


def test_a_rank_that_left_nothing_is_absent_and_an_idle_one_is_not(read):
    profile = read(process(rank=0, ranks=4) + process(row(CYCLES), rank=2, ranks=4))
    assert (profile.passes[0].ranks, len(profile.processes)) == ((0, 2), 2)
    assert columns(profile.absent, "section", "rank") == [(1, 1), (1, 3)]
    assert "Only 2 of 4 ranks" in profile.notices[0].text


def test_names_that_meet_on_an_id(read):
    first, second = "buckeroo", "plumless"
    assert zlib.crc32(first.encode()) == zlib.crc32(second.encode())
    low = 100 + zlib.crc32(first.encode()) % 999_999_900

    def rank(number, outer, inner):
        return process(
            row(section=low, name=outer, path=low, seconds=len(outer) + number),
            row(section=low + 1, name=inner, path=f"{low}/{low + 1}"),
            rank=number,
        )

    profile = read(rank(0, first, second) + rank(1, second, first))
    assert profile.names == {low: (first,), low + 1: (second,)}
    assert paths(profile) == {
        ((low,), 0): 8,
        ((low, low + 1), 0): 1,
        ((low + 1,), 0): 9,
        ((low + 1, low), 0): 1,
    }


def test_every_name_of_an_id_is_kept(read):
    log = "".join(process(row(name=name), rank=rank) for rank, name in enumerate("baa"))
    assert read(log).names == {1: ("a", "b")}


@pytest.mark.parametrize(
    "log", [process(row(CYCLES)), block(row(CYCLES), pid=5)], ids=["new", "old"]
)
def test_a_copy_counts_once(save, log):
    files = [save(log + log), save(gzip.compress(log.encode()), "copy.gz")]
    profile = read_profile(files)
    assert (len(profile.passes), cycles(profile.rows), profile.notices) == (1, {0: 100}, [])


def snapshot(calls):
    return process(row(calls=calls), process="a", snapshot=1, wall_seconds=calls)


def test_snapshots_are_found_beside_a_missing_log_and_yield_to_it(save, tmp_path):
    save(snapshot(3), "job.log.a.snapshot")
    save(snapshot(4), "job.log.a.snapshot.new")
    for given in (tmp_path / "job.log", tmp_path):
        profile = read_profile([given])
        assert columns(profile.rows, "calls") == [(3,)]
        assert (profile.passes[0].ended_early, codes(profile)) == ("snapshot", {"ended-early"})
    profile = read_profile([save(process(row(calls=5), process="a"), "job.log")])
    assert (columns(profile.rows, "calls"), profile.notices) == ([(5,)], [])


def test_the_longest_attempt_stands_in_for_a_whole_pass(save, tmp_path):
    for attempt, seconds in enumerate((3, 7, 5)):
        log = process(row(CYCLES, seconds=seconds), wall_seconds=seconds, signal=15)
        save(log, f"pass-01-repeat-1.{attempt}.partial/n.log")
    profile = read_profile([tmp_path])
    assert columns(profile.rows, "seconds") == [(7,)]
    assert (profile.passes[0].ended_early, codes(profile)) == ("signal", {"ended-early", "partial"})
    save(process(row(CYCLES, seconds=6)), "pass-01-repeat-1/n.log")
    profile = read_profile([tmp_path])
    assert (columns(profile.rows, "seconds"), codes(profile)) == ([(6,)], {"partial"})


@pytest.mark.parametrize(("open_seconds", "ended_early"), [(None, ""), (0.5, "signal")])
def test_a_pool_that_kills_its_idle_workers_is_whole(read, open_seconds, ended_early):
    busy = process(row(path="1", open_seconds=open_seconds), signal=15)
    assert read(busy + process(row(), signal=15)).passes[0].ended_early == ended_early


def test_a_child_that_left_only_a_snapshot_marks_its_pass(read):
    profile = read(process(row()) + process(row(section=2), forked_from=1, snapshot=1))
    assert (len(profile.rows), codes(profile)) == (2, {"ended-early"})


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ([row(CYCLES, name="output")], "names for section 1"),
        ([row(CYCLES), row(CYCLES, section=2)], "sections"),
        ([row(CYCLES), row(CYCLES, thread=1)], "numbers of threads"),
    ],
)
def test_different_jobs_are_never_averaged(save, read, other, difference):
    first, second = by_hand("a", row(CYCLES, name="solve")), by_hand("b", *other, began=2000)
    for logs in ((first, second), (block(row(CYCLES, name="solve")), block(*other))):
        with pytest.raises(PerfHelperError, match=f"different {difference}.*perf-helper diff"):
            read_profile([save(logs[0], "a.log"), save(logs[1], "b.log")])
    profile = read(first + second)
    assert (len(profile.rows), codes(profile)) == (len(other), {"different-runs"})


def test_team_sizes_are_compared_where_both_logs_have_one(save):
    def log(name, **header):
        return save(process(row(CYCLES), run=name, **header), f"{name}.log")

    assert len(read_profile([log("a", team_size=4), log("b")]).passes) == 2
    with pytest.raises(PerfHelperError, match=r"threads \(4 and 8\)"):
        read_profile([log("a", team_size=4), log("b", team_size=8)])


def test_the_same_job_in_two_files_is_repeated(save):
    files = [save(process(row(CYCLES), run=run), f"{run}.log") for run in "ab"]
    assert [each.repeat for each in read_profile(files).passes] == [0, 1]


def test_an_older_log_nests_sections_only_where_that_is_certain(read):
    profile = read_profile([RELEASED / "callers.log"])
    assert profile.tree.paths == [(1,), (2,), (3,), (4,), (5,), (6,)]
    assert [(each.code, each.sections) for each in profile.notices] == [("no-call-paths", (3,))]

    serial, heavy = row(section=0, seconds=3), row(section=2, parent=1, seconds=2)
    profile = read(block(serial, row(parent=0), row(thread=1), heavy))
    assert paths(profile) == {((0,), 0): 3, ((0, 1), 0): 1, ((0, 1), 1): 1, ((2,), 0): 2}
    assert math.isnan(profile.processes["wall_seconds"][0])


def test_an_unknown_event_gets_a_suggestion(read):
    lines = [f"event={name} status=unknown-event reason=None." for name in ("CPU_CYCELS", "qqq")]
    refusals = read(process(row(), lines=lines)).refusals
    assert [each.text for each in refusals.values()] == ["None. Did you mean CPU_CYCLES?", "None."]
