"""A large input, read in batches, gives what it would give in one piece."""

import sys

import pandas as pd
import pytest

from analyzer.synthetic import process, row
from perf_helper.errors import PerfHelperError
from perf_helper.readers import batches
from perf_helper.readers.read import read_profile

RANKS = 6
EVENTS = {1: "CPU_CYCLES", 2: "INST_RETIRED"}


@pytest.fixture(autouse=True)
def four_files_a_batch(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 16_000)


def log(rank, number, name="solve", **header):
    """The seconds say which rank and pass a row is from. Only odd ranks have section 2."""
    rows = [row({EVENTS[number]: 1}, 100, name=name, path=100, seconds=10 * rank + number)]
    rows += [row(section=2, path="100/2")] * (rank % 2)
    header = {"process": f"{rank}.{number}", "host": f"n{9 - rank}", "pass_": number, **header}
    return process(*rows, rank=rank, ranks=RANKS, **header)


@pytest.fixture
def folder(save, tmp_path):
    for number in EVENTS:
        for rank in range(RANKS):
            save(log(rank, number), f"pass-{number}/n{9 - rank}/job.log")
    return tmp_path


def keep_rows(profile):
    keys = ["pass", "rank", "thread", "section", "path", "host", "seconds"]
    return {"rows": profile.rows[keys]}


def assert_as_in_one_piece(folder, jobs=1):
    whole, large = read_profile([folder]), read_profile([folder], reduce=keep_rows, jobs=jobs)
    expected = keep_rows(whole)["rows"].astype({"host": str})
    pd.testing.assert_frame_equal(large.reduced["rows"].astype({"host": str}), expected)
    for name in ("passes", "names", "kinds", "notices"):
        assert getattr(large, name) == getattr(whole, name)
    assert large.tree.paths == whole.tree.paths
    return whole, large


@pytest.mark.parametrize("jobs", [1, 2])
def test_any_number_of_readers(folder, jobs):
    rows = assert_as_in_one_piece(folder, jobs)[1].reduced["rows"]
    outer = rows[rows["section"] != 2]
    assert outer["seconds"].tolist() == [10 * rank + n for n in EVENTS for rank in range(RANKS)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pass-1/z/old.snapshot", log(5, 1, snapshot=1, wall_seconds=1)),
        ("pass-1/z/child.log", log(5, 1, process="child", forked_from=1)),
        ("pass-1.partial/job.log", log(0, 1, "failed", process="failed", pass_="1.1.x")),
        ("pass-2/n9/job.log", log(0, 2)[:-30]),
    ],
    ids=["a snapshot", "a second process", "a failed attempt", "a cut log"],
)
def test_what_one_batch_cannot_know(folder, save, name, content):
    save(content, name)
    assert_as_in_one_piece(folder)


def test_ranks_started_by_hand(save, tmp_path):
    for rank in range(RANKS):
        for start in (1000, 2000)[rank == 3 :]:
            own = f"{rank}.{start}"
            save(log(rank, 1, pass_=None, run=own, process=own, began=start), f"{start}/{rank}.log")
    passes = assert_as_in_one_piece(tmp_path)[1].passes
    assert [len(each.ranks) for each in passes] == [RANKS - 1, RANKS]


def test_names_that_collide_in_different_batches_stay_apart(folder, save):
    save(log(0, 1, "plumless"), "pass-1/n9/job.log")
    save(log(5, 1, "buckeroo"), "pass-1/n4/job.log")
    names = read_profile([folder], reduce=keep_rows, jobs=1).names
    assert sorted(names.values()) == [("buckeroo",), ("plumless",), ("solve",)]


def test_rows_are_read_again_in_the_order_of_the_ranks(folder):
    whole, large = assert_as_in_one_piece(folder)
    parts = [keep_rows(each)["rows"].drop(columns="host") for each in large.batches()]
    assert [sorted(set(part["rank"])) for part in parts] == [[0, 1], [2, 3], [4, 5]]
    rows = pd.concat(parts).sort_values(["pass", "rank", "path"], ignore_index=True)
    pd.testing.assert_frame_equal(rows, whole.rows[rows.columns])


@pytest.mark.parametrize(("jobs", "message"), [(0, "number of processes"), ("mpi", "pip install")])
def test_readers_that_cannot_be_had(folder, monkeypatch, jobs, message):
    monkeypatch.setitem(sys.modules, "mpi4py.futures", None)
    with pytest.raises(PerfHelperError, match=message):
        read_profile([folder], jobs=jobs)
