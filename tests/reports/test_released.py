"""What release a69126e wrote still opens, and gives the rows and keys that it gave then."""

import gzip
import json

import pytest

from analyzer.synthetic import block, metric, row
from perf_helper.analysis import load
from perf_helper.model.cpus import cpu_names, find_cpu
from support import ROOT

RELEASED = ROOT / "tests/released/a69126e"
OVERHEAD_ROW = 4
DISTURBED_SECTION = ("sweep.log", 1)  # one pass of 17 took 14% longer
# How many rows that release printed for a section.
ROWS = {"a64fx": 177, "cortex-a72": 54, "cortex-a76": 47, "cortex-a78": 48, "generic": 17}
ROWS.update({"neoverse-n1": 47, "neoverse-n2": 66, "neoverse-n3": 86, "neoverse-v1": 63})
ROWS.update({"neoverse-v2": 66, "neoverse-v3": 86, "grace": 70, "zen4": 20})
ROWS.update(graviton2=47, graviton3=65, graviton3e=65, graviton4=68)
ROWS.update(dict.fromkeys(["monaka", "ampereone", "kunpeng920", "vera"], 46))  # as any other Arm


@pytest.mark.parametrize(
    ("name", "rows"), [("sweep.log", 177), ("ranks.log", 177), ("run-folder", 17)]
)
def test_noheader_gives_the_same_column(command, name, rows):
    """Overhead now includes that of nested sections, and a disturbed pass is left out."""
    then = (RELEASED / name).with_suffix(".noheader").read_text().split()
    now = command("report", "--noheader", RELEASED / name)[1].split()
    assert len(now) == len(then)
    for line, (old, new) in enumerate(zip(then, now)):
        tolerance = 0.01 if (name, line // rows) == DISTURBED_SECTION else 1e-12
        if line % rows == OVERHEAD_ROW:
            assert float(old) * (1 - tolerance) <= float(new) <= 100
        elif old != "n/a":  # a gap may have been filled since
            assert float(new) == pytest.approx(float(old), rel=tolerance), line


@pytest.mark.parametrize("cpu", cpu_names())
def test_noheader_has_the_same_rows_on_every_cpu(command, save, cpu):
    out = command("report", "--noheader", save(block(row(), cpu=cpu)))[1]
    assert len(out.split()) == (ROWS.get(cpu) or ROWS[find_cpu(cpu).core])


def test_noheader_ends_with_the_users_own_metrics(command, save):
    formulas = save("[rank_imbalance]\nformula = 7\n[twice]\nformula = 2 * calls", "own.ini")
    log = save(block(row(calls=4), cpu="generic"))
    assert command("report", "--noheader", "--formulas", formulas, log)[1].split()[17:] == [
        "7",
        "8",
    ]


def test_json_keeps_every_key_and_value(command):
    then = json.loads(gzip.decompress((RELEASED / "ranks.json.gz").read_bytes()))
    now = json.loads(command("report", "--format", "json", RELEASED / "ranks.log")[1])
    for key in ("passes", "findings", "sections", "metrics", "counts"):
        assert set(then[key][0]) <= set(now[key][0])
    for key in ("cpu", "definitions"):
        assert set(then[key]) <= set(now[key])
    assert set(then) <= set(now)
    for table, key in (("metrics", "metric"), ("counts", "event")):
        values = {(each["section"], each[key]): each["value"] for each in now[table]}
        for old in then[table]:
            if old["value"] is not None:
                assert values[old["section"], old[key]] == pytest.approx(old["value"]), old
    assert (now["wall_seconds"], now["unmarked_seconds"]) == (None, None)


def test_a_log_with_unknown_callers_opens_whole():
    analysis = load(RELEASED / "callers.log")
    assert sorted(analysis.tree["section"]) == [1, 2, 3, 4, 5, 6]
    assert metric(analysis, "seconds", section=3).value == 0.050060256
    assert metric(analysis, "self_seconds", section=2).value == 0.020023344
    assert analysis.marked_seconds == pytest.approx(0.0823, abs=1e-4)  # sections 1, 2, 4 and 5
