"""Logs that launchers have interleaved or spliced, and logs that users have edited."""

import gzip
import math
import random
import re

import pytest

from analyzer.synthetic import block, codes, process, row
from perf_helper.errors import PerfHelperError
from perf_helper.readers import sources
from perf_helper.readers.read import read_profile

EVENTS = ("CPU_CYCLES", "INST_RETIRED")
LINES = [f"event={event} status=counted" for event in EVENTS]
PLACES = [(section, thread) for section in (1, 12) for thread in (0, 1, 10)]


def value(event, rank, section, thread):
    """No two are alike, nor is any made of the start of one and the end of another."""
    return int(f"{EVENTS.index(event) + 1}{rank}{section:02}{thread:02}" * 2)


def rank_log(rank, write=process, **header):
    rows = [
        row({event: value(event, rank, *place) for event in EVENTS}, *place) for place in PLACES
    ]
    return write(*rows, lines=LINES, **{"rank": rank, "host": "n", "pid": rank + 1, **header})


def counts_of(profile):
    places = list(zip(*(profile.rows[key].tolist() for key in ("rank", "section", "thread"))))
    return {
        (event, *place): count
        for event in profile.events
        for place, count in zip(places, profile.rows[f"count:{event}"].tolist())
        if not math.isnan(count)
    }


def mixed(streams, numbers):
    """Keeps the order within each stream of pieces."""
    turns = [number for number, pieces in enumerate(streams) for _ in pieces]
    numbers.shuffle(turns)
    remaining = [iter(pieces) for pieces in streams]
    return "".join(next(remaining[turn]) for turn in turns)


def records_of(log):
    return re.split(r"(?m)^(?=#)", log)[1:]


LOGS = [rank_log(rank) for rank in range(3)]
LOG = "".join(LOGS)
EVERY_COUNT = {
    (event, rank, *place): value(event, rank, *place)
    for event in EVENTS
    for rank in range(3)
    for place in PLACES
}
BY_LINE = mixed([log.splitlines(True) for log in LOGS], random.Random(1))
HARMLESS = {
    "as written": LOG,
    "crlf": LOG.replace("\n", "\r\n"),
    "bom": f"\ufeff{LOG}",
    "no last newline": LOG.rstrip(),
    "gzip": gzip.compress(LOG.encode()),
    "prefix": LOG.replace("\n", "\n[1,0]<stdout>:"),
    "program output": LOG.replace("\n", "\nstep check=1\n"),
    "lines interleaved": BY_LINE,
    "checks removed": re.sub(" check=[0-9a-f]*", "", BY_LINE),
    "begin and event edited": LOG.replace("host=n", "host=secret").replace(
        "=counted", "=counted x"
    ),
}


@pytest.mark.parametrize("chunk_bytes", [300, sources.CHUNK_BYTES])
@pytest.mark.parametrize("variant", HARMLESS)
def test_every_count_is_kept(save, monkeypatch, variant, chunk_bytes):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk_bytes)
    profile = read_profile([save(HARMLESS[variant])])
    assert (counts_of(profile), profile.notices) == (EVERY_COUNT, [])
    assert [(each.ranks, each.lost_rows) for each in profile.passes] == [((0, 1, 2), False)]


@pytest.mark.parametrize("checks", [" check=[0-9a-f]*", "no such text"])
def test_children_that_write_at_once_lose_no_row(save, checks):
    children = [
        records_of(process(*(row({"CPU_CYCLES": 10**n}, section) for section in range(5))))
        for n in range(4)
    ]
    profile = read_profile([save(re.sub(checks, "", mixed(children, random.Random(2))))])
    assert profile.rows.groupby("section")["count:CPU_CYCLES"].sum().tolist() == [1111] * 5
    assert not profile.notices


@pytest.mark.parametrize("damage", ["1010100101010", ""], ids=["changed", "removed"])
def test_one_bad_record_costs_only_itself(save, damage):
    (victim,) = (each for each in records_of(LOG) if f" {value('CPU_CYCLES', 1, 1, 0)} " in each)
    changed = victim.replace(str(value("CPU_CYCLES", 1, 1, 0)), damage) if damage else ""
    profile = read_profile([save(LOG.replace(victim, changed))])
    assert counts_of(profile) == {k: v for k, v in EVERY_COUNT.items() if k[1:] != (1, 1, 0)}
    assert profile.passes[0].lost_rows
    assert "PERF_OUTPUT=log.%r" in profile.notices[0].text


def test_a_rank_that_lost_its_begin_line_keeps_its_rows(save):
    profile = read_profile([save(LOG.replace(records_of(LOGS[1])[0], ""))])
    assert (counts_of(profile), codes(profile)) == (EVERY_COUNT, {"spliced"})


def test_a_cut_anywhere_keeps_the_records_before_it(save):
    for length in range(len(LOGS[0]) + 20, len(LOGS[0]) + len(LOGS[1]) - 1, 97):
        profile = read_profile([save(LOG[:length])])
        whole = [each for each in records_of(LOG) if each[:-1] in LOG[:length]]
        assert len(counts_of(profile)) == "".join(whole).count("Measured")
        assert counts_of(profile).items() <= EVERY_COUNT.items()
        assert codes(profile) == {"cut-off"}, length


@pytest.mark.parametrize("write", [process, block], ids=["new", "old"])
def test_a_spliced_log_invents_nothing(save, write):
    logs = [rank_log(rank, write) for rank in range(3)]
    for seed in range(12):
        numbers = random.Random(seed)
        size = numbers.randrange(300, 1200)
        chunks = [[log[at : at + size] for at in range(0, len(log), size)] for log in logs]
        text = mixed(chunks, numbers)
        profile = read_profile([save(text)])
        found = counts_of(profile)
        assert found.items() <= EVERY_COUNT.items(), seed
        (only,) = profile.passes
        assert (only.events, set(only.ranks) <= {0, 1, 2}) == (set(EVENTS), True), seed
        assert set(profile.rows["seconds"].dropna()) == {1}, seed
        if len(found) < len(EVERY_COUNT):
            assert only.lost_rows and "spliced" in codes(profile), seed
        if write is process:
            intact = [each for each in records_of("".join(logs)) if each in text]
            assert len(found) >= "".join(intact).count("Measured"), seed


@pytest.mark.parametrize("write", [process, block], ids=["new", "old"])
def test_no_break_spaces_are_named(save, write):
    with pytest.raises(PerfHelperError, match="no-break spaces"):
        read_profile([save(rank_log(0, write).replace(" ", "\xa0"))])
    profile = read_profile([save(rank_log(0, write).replace("CYCLES 1", "CYCLES\xa01", 1))])
    assert "no-break-spaces" in codes(profile)
