"""Measuring Python code."""

import sys

import pytest

from support import ROOT, parse_blocks, shell


def python(code, **settings):
    settings = {"PYTHONPATH": "anal", "PERF_EVENTS": "page-faults", **settings}
    return shell(f"{sys.executable} - <<'END'\n{code}\nEND", **settings)


def test_the_example(host, checkout):
    done = python((ROOT / "examples/sections.py").read_text())
    assert (done.stdout.startswith("total = 140000\n"), done.stderr) == (True, "")
    rows = parse_blocks(done.stdout)[0].rows.values()
    assert [(row["name"], row["calls"]) for row in rows] == [("all sizes", "1"), ("multiply", "3")]


def test_a_block_is_measured_even_if_it_raises(host, checkout):
    done = python("""
import contextlib, mmap, perf_helper
memory = mmap.mmap(-1, 5000 * mmap.PAGESIZE)
with contextlib.suppress(KeyError), perf_helper.section(3):
    for page in range(5000):
        memory[page * mmap.PAGESIZE] = 1
    raise KeyError
perf_helper.finalize()
with perf_helper.section(2**32 + 4), perf_helper.section(5):
    pass
""")
    first, second = parse_blocks(done.stdout)
    assert first.counts == {("page-faults", 3, 0): host.about(50)}
    assert list(second.rows) == [(5, 0)]
    assert "[bad-id]" in done.stderr


def test_plain_ctypes(host):
    done = python(f"""
import ctypes
library = ctypes.CDLL("{host.folder}/libperf_helper.so")
assert library.perf_start_section(3) == library.perf_stop_section(3) == 0
library.perf_finalize()
""")
    assert list(parse_blocks(done.stdout)[0].counts) == [("page-faults", 3, 0)]


def test_a_name_is_one_section_wherever_it_is_used(checkout):
    done = python("""
import perf_helper
@perf_helper.section("löse x")
def solve(): pass
with perf_helper.section("step"), perf_helper.section("7"):
    solve()
with perf_helper.section("löse x"):
    pass
""")
    rows = parse_blocks(done.stdout)[0].rows
    calls = {row.get("name", section): row["calls"] for (section, _), row in rows.items()}
    assert (calls, done.stderr) == ({"step": "1", 7: "1", "löse x": "2"}, "")


WORKERS = """
import multiprocessing, sys, perf_helper
from concurrent.futures import ProcessPoolExecutor

def work(_):
    with perf_helper.section("work"):
        pass

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(2) as pool:  # which ends its workers by SIGTERM
        pool.map(work, range(3))
    work(None)
    with ProcessPoolExecutor(2, context) as executor:
        list(executor.map(work, range(5)))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_keep_their_sections_in_one_run(checkout, tmp_path, method):
    (tmp_path / "app.py").write_text(WORKERS)
    command = f"{sys.executable} app.py {method}; cat *.log"
    done = shell(command, tmp_path, PYTHONPATH=ROOT / "anal", PERF_OUTPUT="%p.log")
    blocks = parse_blocks(done.stdout)
    assert sum(int(row["calls"]) for block in blocks for row in block.rows.values()) == 3 + 1 + 5
    assert len({block.header["run"] for block in blocks}) == 1
    assert done.stderr == ""


def test_coroutines_are_timed_to_their_end_and_each_call_counts(checkout):
    done = python("""
import asyncio, perf_helper
@perf_helper.section(1)
async def fetch(seconds):
    await asyncio.sleep(seconds)
    return seconds
@perf_helper.section(2)
async def store(seconds):
    await asyncio.sleep(seconds)
async def main():
    print(await asyncio.gather(fetch(0.1), store(0.15), fetch(0.2), store(0.05), fetch(0.01)))
asyncio.run(main())
""")
    assert (done.stdout.splitlines()[0], done.stderr) == ("[0.1, None, 0.2, None, 0.01]", "")
    (block,) = parse_blocks(done.stdout)
    for section, calls, longest in ((1, 3, 0.2), (2, 2, 0.15)):
        row = block.rows[section, 0]
        assert int(row["calls"]) == calls
        assert 0.9 * longest < float(row["seconds"]) <= float(block.header["wall_seconds"])


def test_a_generator_is_measured_without_its_consumer(host, checkout):
    done = python("""
import mmap, perf_helper
def fault(pages):
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
    for page in range(pages):
        memory[page * mmap.PAGESIZE] = 1
@perf_helper.section(1)
def produce():
    try:
        fault((yield "ready"))
        yield
    except KeyError:
        fault(1000)
        return "caught"
steps = produce()
print(next(steps))
steps.send(2000)
fault(5000)
try:
    steps.throw(KeyError)
except StopIteration as end:
    print(end.value)
@perf_helper.section(2)
async def stream():
    yield
""")
    assert done.stdout.startswith("ready\ncaught\n")
    assert parse_blocks(done.stdout)[0].counts == {("page-faults", 1, 0): host.about(30)}
    assert "asynchronous generator is not measured" in done.stderr
