"""Logs as users bring them."""

import gzip
import math
import os
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import pytest

from analyzer.synthetic import bare, block, codes, count, metric, row
from perf_helper.analysis import load
from perf_helper.readers import sources

IPC_2 = {"CPU_CYCLES": 1000, "INST_RETIRED": 2000}
ANAL = Path(__file__).parents[2] / "anal" / "anal.py"


def test_format_1(sample):
    analysis = load(sample)
    expected = {"seconds": 3, "calls": 12, "imbalance": 1.2, "ghz": 2, "ipc": 2.5}
    assert {name: metric(analysis, name, section=1).value for name in expected} == expected
    assert count(analysis, "CPU_CYCLES", section=1).self_value == 9e9
    assert metric(analysis.regroup("rank"), "self_seconds", section=1, rank=0).value == 1.5
    outer, inner = analysis.sections.itertuples()
    assert (outer.name, outer.slowest_rank, outer.threads, outer.depth) == ("time step", 1, 2, 0)
    assert (inner.name, inner.parent, inner.depth) == ("halo", 1, 1)
    assert not analysis.notices


def interleave(data):
    lines = data.splitlines(True)
    return b"".join(a + b for a, b in zip_longest(lines[1:11], lines[11:], fillvalue=b""))


NOISE = "計算 counts\n".encode("shift_jis") + "done\n".encode("utf-16") + b"\xff no newline"
VARIANTS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data.split(b"\n", 1)[1],
    "no last newline": lambda data: data.rstrip(),
    "program output": lambda data: data.replace(b"\n", b"\n" + NOISE),
    "endless line": lambda data: data.replace(b"\n", b"\n" + b"x" * 3_000_000, 1),
    "srun": lambda data: data.replace(b"\n", b"\n 12: "),
    "mpirun": lambda data: data.replace(b"\n", b"\n[1,0]<stdout>:"),
    "interleaved": interleave,
    "lower case": lambda data: data.lower().replace(b"measured", b"Measured"),
    "aliases": lambda data: data.replace(b"CPU_CYCLES", b"cycles").replace(b"INST_RETIRED", b"0x8"),
    "unknown keys": lambda data: data.replace(b"perf_helper section", b"perf_helper new=1 section"),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_reads_like_a_clean_log(command, sample, save, variant):
    changed = save(VARIANTS[variant](sample.read_bytes()))
    assert command("report", "--debug", changed) == command("report", "--debug", sample)


def test_lines_may_straddle_chunks(command, sample, monkeypatch):
    whole = command("report", "--debug", sample)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 211)
    assert command("report", "--debug", sample) == whole


def test_gzip_on_stdin_from_the_checkout(command, sample, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    data = gzip.compress(sample.read_bytes())
    out = subprocess.check_output([sys.executable, ANAL], input=data, cwd=tmp_path, env=environment)
    assert out.decode() == command("report", sample)[1]


def test_run_folder(save, tmp_path):
    for folder, cycles in (("pass-01-repeat-1", 1000), ("pass-01-repeat-2", 1020)):
        for rank in (0, 1):
            save(block(row({"CPU_CYCLES": cycles}), rank=rank), f"{folder}/n-{cycles - rank}.log")
        save(NOISE, f"{folder}/output.txt")
    save('{"format": 1, "identity": {}, "passes": [], "finished": true}', "run.json")
    partial = save(block(row({"CPU_CYCLES": 7})), "pass-02-repeat-1.partial/n-1.log").parent
    analysis = load([tmp_path, tmp_path / "pass-01-repeat-1"])
    cycles = count(analysis, "CPU_CYCLES")
    assert (cycles.value, cycles.min, cycles.max, cycles.samples) == (2020, 2000, 2040, 2)
    assert codes(analysis) == {"partial"}
    assert count(load(partial), "CPU_CYCLES").value == 7


def test_forked_children_join_their_parents_pass(analyse):
    def family(seconds):
        measured = row(IPC_2, seconds=seconds)
        return block(measured, pid=8, forked_from=7, host="n") + block(measured, pid=7, host="n")

    analysis = analyse(family(1) + family(1.01))
    assert len(analysis.profile.passes) == 2
    assert count(analysis, "CPU_CYCLES").value == 2000
    assert set(analysis.regroup("thread").counts["thread"]) == {0, 1}


def test_a_cut_anywhere_in_a_later_pass_changes_no_value(analyse):
    whole = block(*(row(IPC_2, thread=thread, seconds=1.25) for thread in (1, 12)))
    for length in range(20, len(whole) - 1, 23):
        analysis = analyse(whole + whole[:length])
        assert count(analysis, "INST_RETIRED").value == 4000, length
        assert metric(analysis, "seconds").value == 1.25
        assert "cut-off" in codes(analysis)


def test_a_cut_in_the_only_pass(analyse):
    whole = block(row(IPC_2), row(IPC_2, section=2))
    analysis = analyse(whole[: whole.rindex("2000") + 2])
    assert (metric(analysis, "ipc", section=1).value, "cut-off" in codes(analysis)) == (2, True)
    assert math.isnan(metric(analysis, "ipc", section=2).value)


def test_truncated_gzip(analyse):
    analysis = analyse(gzip.compress(block(row(IPC_2)).encode())[:-6])
    assert (metric(analysis, "ipc").value, codes(analysis)) == (2, {"cut-off"})


def test_a_damaged_count_is_a_gap(analyse):
    analysis = analyse(block(row(IPC_2), row(IPC_2, thread=1)).replace("2000", "2,000", 1))
    assert metric(analysis, "ipc").note == "INST_RETIRED: missing for some threads"
    assert "damaged" in codes(analysis)


def test_bare_lines(analyse):
    passes = [
        {"CPU_CYCLES": 2e9, "FP_SCALE_OPS_SPEC": 1e9, "FP_FIXED_OPS_SPEC": 1e9},
        {"INST_RETIRED": 6e9, "CPU_CYCLES": 2e9},
        {"L1D_CACHE_REFILL": 1e6},
    ]
    log = "".join(bare(counts, thread=thread) for counts in passes for thread in (0, 1))
    analysis = analyse(log, cpu="Fugaku")
    assert len(analysis.profile.passes) == 3
    assert (metric(analysis, "ipc").value, metric(analysis, "ipc").note) == (3, "")
    assert metric(analysis, "gflops").value == 10
    assert "from cycles at 2 GHz" in metric(analysis, "gflops").note
    assert metric(analysis, "l1d_refill_gbs").value == pytest.approx(0.512)
    assert math.isnan(metric(analysis, "ghz").value) and math.isnan(metric(analysis, "calls").value)
    assert metric(analyse(log, cpu="fugaku", ghz=1), "seconds").value == 2
    assert "--ghz" in metric(analyse(log, cpu="neoverse-v1"), "gflops").note
    assert "no-cpu" in codes(analyse(log))


def test_a_bare_pass_beside_a_timed_one_has_no_time_of_its_own(analyse):
    timed = block(row({"CPU_CYCLES": 2e9}), cpu="a64fx")
    flops = {"FP_SCALE_OPS_SPEC": 1e9, "FP_FIXED_OPS_SPEC": 1e9}  # 5e9 at 512 bits
    gflops = metric(analyse(timed + bare(flops)), "gflops")
    assert (gflops.value, gflops.status, gflops.note) == (5, "estimate", "combined across passes")
    longer = analyse(timed + bare({**flops, "CPU_CYCLES": 3e9}))
    assert (metric(longer, "ghz").value, metric(longer, "gflops").status) == (2, "suspect")


def test_bare_passes_of_one_thread_are_averaged(analyse):
    analysis = analyse(bare(IPC_2) + bare({"CPU_CYCLES": 1000, "INST_RETIRED": 4000}), cpu="a72")
    assert (metric(analysis, "ipc").value, metric(analysis, "ipc").samples) == (3, 2)


@pytest.mark.parametrize(
    ("logged", "given", "chosen"),
    [
        ("graviton3", "Graviton3E", "graviton3e"),
        ("neoverse-v2", "gracecpu", "grace"),
        ("graviton4", "neoverse-v2", "graviton4"),
    ],
)
def test_other_names_of_the_same_core(analyse, logged, given, chosen):
    assert analyse(block(row(IPC_2), cpu=logged), cpu=given).cpu.name == chosen


def test_generic_cache_misses_are_l1_refills_only_on_arm(analyse):
    counts = {"cycles": 1000, "instructions": 2000, "cache-misses": 10}
    other = analyse(block(row(counts), cpu="generic"))
    assert (metric(other, "ipc").value, "l1d_cache_mpki" in other.catalog.metrics) == (2, False)
    arm = analyse(block(row(counts), cpu="generic", midr="0x510f8000"))
    assert metric(arm, "l1d_cache_mpki").value == 5


def on(cpu, **header):
    return block(row(IPC_2), cpu=cpu, **header)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("", [], "no counts"),
        (on("grace").encode("utf-16"), [], "UTF-8"),
        (block(), [], "measured no section"),
        (on("grace"), ["--cpu", "pentium"], "unknown CPU"),
        (on("grace"), ["--cpu", "graviton4"], "contradicts"),
        (on("generic"), ["--cpu", "fugaku"], "contradicts"),
        (on("grace") + on("a64fx"), [], "different CPUs"),
        (on("neoverse-n2", midr="0x410fd490") + on("neoverse-n2", midr="0x410fd493"), [], "differ"),
        (on("a64fx", sve_bits=512) + on("a64fx", sve_bits=256), [], "SVE lengths"),
        (on("grace", format=3), [], "format 3"),
        (b"\x1f\x8b" + b"rubbish" * 9, [], "damaged gzip"),
        (bare({f"E{number}": 1 for number in range(2001)}), [], "more than 2000 events"),
        (on("grace"), ["--ghz", "2200"], "such as 2.2"),
        (on("grace"), ["absent.log"], "absent.log"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_one_clear_message(command, save, log, options, message):
    status, out, err = command("report", save(log), *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
