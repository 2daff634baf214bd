"""The job as a whole, on synthetic logs of --auto."""

import zlib

from analyzer.synthetic import process, row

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
