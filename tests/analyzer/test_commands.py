"""Output formats, listings and users' formula files."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import perf_helper
from analyzer.synthetic import block, metric, row
from perf_helper.readers import sources


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv(command, sample):
    out = command("report", "--format", "csv", "--by", "thread", sample)[1]
    assert out.startswith("section,name,metric,value,unit,note,rank,thread\n")
    rows = {(r["section"], r["rank"], r["metric"]): r for r in records(out)}
    assert float(rows["1", "1", "ipc"]["value"]) == 19 / 6
    assert rows["1", "1", "gflops"]["value"] == ""
    assert rows["1", "1", "gflops"]["note"] == "FP_SCALE_OPS_SPEC, FP_FIXED_OPS_SPEC: not counted"


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_holds_no_spreadsheet_formula(command, save, name):
    rows = records(command("report", "--format", "csv", save(block(row({"=A1": 1}, name=name))))[1])
    assert (rows[-1]["name"], rows[-1]["metric"]) == (f"'{name}", "'=A1")


def test_text(command, sample, save):
    out = command("report", "--detail", sample)[1]
    assert "Section 1 time step, 2 threads, slowest: rank 1 thread 0" in out
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in command("report", save(block(row(name="\x1b[2J"))))[1]


def test_raw_counts(command, save, sample):
    log = save(block(row({"CPU_CYCLES": 5, "0xe1": 7, "IMP_STALL_BACKEND_MCQ": 9})))
    rows = records(command("report", "--format", "csv", log)[1])
    raw = {r["metric"]: (r["value"], r["note"]) for r in rows if r["unit"] == "count"}
    note = "undocumented on neoverse-v1"
    assert raw == {"0x0E1": ("7", note), "0x160": ("9", note)}
    out = command("report", "--format", "csv", "--debug", sample)[1]
    assert "CPU_CYCLES,10000000000," in out and "self:CPU_CYCLES,9000000000," in out


def test_noheader_has_a_fixed_order(command, save):
    logs = [block(row(counts, seconds=2.5)) for counts in ({}, {"CPU_CYCLES": 5e9, "0x0E1": 1})]
    few, more = (command("report", "--noheader", save(log))[1].splitlines() for log in logs)
    assert len(few) == len(more)
    assert (few[0], few[5], more[5]) == ("2.5", "n/a", "2")


def test_json(command, sample, tmp_path):
    assert command("report", "--format", "json", "-o", tmp_path / "out", sample) == (0, "", "")
    document = json.loads((tmp_path / "out").read_text())
    values = {row["metric"]: row["value"] for row in document["metrics"] if row["section"] == 1}
    assert (values["ipc"], values["gflops"]) == (2.5, None)
    assert [section["parent"] for section in document["sections"]] == [None, 1]
    assert document["definitions"]["ipc"]["formulas"] == ["INST_RETIRED / CPU_CYCLES"]


def test_output_never_replaces_an_input(command, save):
    log = save(block(row()))
    assert command("report", "-o", log, log)[0] == 1
    assert log.read_text() == block(row())


def test_progress_bar_for_a_large_log_on_a_terminal(command, sample, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sources, "PROGRESS_FROM_BYTES", 1)
    assert command("report", sample)[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Reading logs" in command("report", sample)[2]


def test_load_is_exported(sample):
    assert metric(perf_helper.load(str(sample)), "ipc", section=2).value == 1


def test_listings_need_no_pandas():
    script = (
        "import sys; from perf_helper.cli import main; main(['metrics', '--cpu', 'fugaku']); "
        "main(['events', '--cpu', 'fugaku']); assert not {'pandas', 'numpy'} & set(sys.modules)"
    )
    folder = Path(perf_helper.__file__).parents[1]
    out = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert "= 100 * 0INST_COMMIT / CPU_CYCLES" in out
    assert "0x03E0    counts the whole NUMA node" in out


def test_own_formulas(analyse, save):
    text = """\ufeff
[helpers]
queues = 0x15C + 0x15d
[queue_share]
formula = 100 * queues
    / cycles  # of this thread
formula @ fugaku = 0INST_COMMIT
[cpi]
formula = 1 / ipc
[elsewhere]
formula = EA_CORE
"""
    log = block(row({"CPU_CYCLES": 200, "INST_RETIRED": 400, "0x15C": 10, "0x15D": 20}))
    analysis = analyse(log, formulas=save(text.replace("\n", "\r\n"), "own.ini"))
    assert analysis.select("user")["value"].tolist() == [15, 0.5]
    assert "elsewhere is left out" in analysis.notices[0].text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nformula = __import__('os').getpid()", "cannot read the formula"),
        ("[a]\nformula = 9 ** 9 ** 9", "cannot read the formula"),
        ("[a]\nformula = CPU_CYLCES", "'CPU_CYLCES' is no event"),
        ("[a]\nformula = b\n[b]\nformula = a", "in terms of itself"),
        ("[a]\nfromula = 1", "unknown key"),
        ("[a]\nunit = s", "has no `formula"),
        ("[a]\nformula = 1\nrange = low", "two numbers"),
        ("[a]\nformula =", "has no `formula"),
        ('[a]\nformula = "LD_SPEC / ST_SPEC"', "is no event"),
        ("a = 1", "no section headers"),
        ("[a]\nformula = " + "1+" * 2000, "at most 2000"),
        ("[a0]\nformula=1" + "".join(f"\n[a{n + 1}]\nformula=a{n}+a{n}" for n in range(40)), "400"),
        ("[a]".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(13),
)
def test_mistakes_in_formula_files(command, save, text, message):
    status, _, err = command("metrics", "--cpu", "grace", "--formulas", save(text, "own.ini"))
    assert (status, err.count("\n")) == (1, 1)
    assert message in err and "own.ini" in err
