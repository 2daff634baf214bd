"""The terminal report, on synthetic logs."""

import json
import re
import sys

import pytest
from rich.cells import cell_len

from analyzer.synthetic import bare, block, row
from support import ROOT

# Of 8,000 slots, half are backend and an eighth frontend stalls; every other operation retires.
TOPDOWN = {"CPU_CYCLES": 1000, "STALL_SLOT_BACKEND": 4000, "STALL_SLOT_FRONTEND": 1000}
TOPDOWN.update(OP_SPEC=3000, OP_RETIRED=2000, BR_MIS_PRED=0)


def summary(out):
    """The cells of each line of the first table, by title, for sections without names."""
    title, *lines = out.split("\n\n")[1].replace("L2 GB/s", "L2GB/s").splitlines()
    return [dict(zip(title.split(), line.split())) for line in lines if re.match(r" *\d", line)]


def test_the_manual_shows_what_the_sample_gives(command, sample):
    manual = (ROOT / "docs/reports.md").read_text()
    shown = re.search(r"```text\n(perf-helper: a64fx.*?)```", manual, re.S)
    assert command("report", sample)[1].startswith(shown[1])


def test_sections_are_a_tree_ranked_by_time(command, save):
    places = {1: (2, None), 2: (9, None), 3: (1, 2), 4: (7, 2), 5: (6, 4)}
    log = block(*(row(section=n, seconds=s, parent=p) for n, (s, p) in places.items()))
    lines = command("report", save(log))[1].split("\n\n")[1].splitlines()[1:6]
    assert [re.match(r" *\d", line)[0] for line in lines] == ["2", "  4", "    5", "  3", "1"]


@pytest.mark.parametrize(
    ("counts", "bar"),
    [
        (TOPDOWN, "++++bbbbbbbbffss"),
        ({"CPU_CYCLES": 100, "STALL_BACKEND": 25, "STALL_FRONTEND": 25}, "++++++++bbbbffff"),
        ({"CPU_CYCLES": 100, "STALL_BACKEND": 90, "STALL_FRONTEND": 90}, None),
        ({"CPU_CYCLES": 100, "STALL_BACKEND": 25}, None),
    ],
)
def test_bar(command, save, counts, bar):
    assert summary(command("report", save(block(row(counts))))[1])[0].get("Cycles") == bar


def test_gaps_are_never_zero_and_come_with_a_command(command, save):
    log = save(block(row({"CPU_CYCLES": 2e9}, seconds=2, calls=7, self="all")))
    out = command("report", "--detail", log)[1]
    cells = {"Section": "1", "Time%": "100", "Seconds": "2.00", "Self": "2.00", "Calls": "7"}
    assert summary(out) == [cells]
    assert "n/a: ipc, gflops, mem_gbs (not counted)\n" in command("report", log)[1]
    wanted = re.search(r"perf-helper run --metrics (\S+) -- COMMAND", out)[1]
    assert "INST_RETIRED" in command("plan", "--cpu", "graviton3", "--metrics", wanted)[1]


def test_a_gap_in_one_section_has_its_reason_there(command, save):
    counts = {"CPU_CYCLES": 5, "INST_RETIRED": 5}
    log = block(row(counts), row(section=2, gap="other-core"), lines=["note=other-core text=moved"])
    details = command("report", "--detail", save(log))[1].split("Section 2\n")[1]
    assert re.search(r"ipc +n/a per cycle \[\d\]", details)
    assert "withheld by the library: moved" in details


def test_a_proxy_for_bandwidth_has_its_own_title(command, save):
    out = command("report", save(block(row({"L2D_CACHE_REFILL": 1e9}))))[1]
    assert summary(out)[0]["L2GB/s"] == "64.0"


def test_overhead_is_flagged_above_two_percent(command, save):
    log = block(row(calls=19), row(section=2, calls=21), pair_ns=1_000_000)
    assert [cells["Ovhd%"] for cells in summary(command("report", save(log))[1])] == ["1.9", "2.1!"]


def test_estimates_and_doubts_are_marked(command, save):
    out = command("report", "--cpu", "fugaku", save(bare({"CPU_CYCLES": 4e9})))[1]
    assert summary(out)[0]["Seconds"] == "~2.00" and "~ estimate" in " ".join(out.split())
    out = command("report", save(block(row({"CPU_CYCLES": 1, "INST_RETIRED": 99}))))[1]
    assert summary(out)[0]["IPC"] == "?99.0" and "? not to be trusted" in out


def test_repeats_give_a_spread(command, save):
    log = "".join(block(row(seconds=seconds)) for seconds in (1.96, 2, 2.04))
    assert re.search(r"seconds +2.00 \+-2.0% +s", command("report", "--detail", save(log))[1])


def test_by_thread(command, save):
    rows = (row({"CPU_CYCLES": 10, "INST_RETIRED": 10 + 5 * n}, thread=n) for n in range(2))
    out = command("report", "--detail", "--by", "thread", save(block(*rows)))[1]
    assert re.findall(r"^thread (\d) +\S+ +\S+ +\S+ +(\S+)", out, re.M) == [
        ("0", "1.00"),
        ("1", "1.50"),
    ]
    assert re.search(r"ipc +1.50", out.split("Section 1, thread 1")[1])


@pytest.mark.parametrize("name", ["x" * 127, "計算" * 21, "[bold]a[/]:smile:\x1b[2J\n"])
def test_any_name_stays_text_within_80_columns(command, save, name):
    counts = {**TOPDOWN, "INST_RETIRED": 1, "L2D_CACHE_REFILL": 1e18}
    log = block(row(counts, name=name, seconds=1.234e-5, calls=123456789, open=1), pair_ns=5000)
    out = command("report", "--debug", save(log))[1]
    assert max(map(cell_len, out.splitlines())) <= 80
    assert ascii(name)[1:-1] in out.replace("\n", "") or name in out.replace("\n", "")
    assert "\x1b" not in out
    assert " ~1.23e-5 " in out


def test_colour_only_on_a_terminal(command, save, monkeypatch):
    log = save(block(row(TOPDOWN)))
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    piped = command("report", log)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b" in command("report", log)[1] and "\x1b" not in piped
    monkeypatch.setenv("NO_COLOR", "1")
    assert command("report", log)[1] == piped


ODD_LOGS = {
    "never completed": block(row(calls=0, seconds=None, open=1)),
    "one never completed": block(row(TOPDOWN), row(section=2, calls=0, seconds=None, open=1)),
    "no time": bare({"instructions": 5}) + bare({"instructions": 5}, thread=1),
    "zero time": block(row(seconds=0), row(thread=1, seconds=0)),
    "each inside the other": block(row(parent=2), row(section=2, parent=1)),
    "uneven ranks": block(row(TOPDOWN), row(thread=900), rank=0) + block(row(TOPDOWN), rank=5),
}


@pytest.mark.parametrize("case", ODD_LOGS)
def test_odd_logs_give_every_report(command, save, case):
    log = save(ODD_LOGS[case])
    for arguments in (
        ["report", "--detail", "--by", "thread", "--sort", "self", log],
        ["report", "--format", "html", "--by", "rank", log],
        ["diff", log, log],
    ):
        status, out, err = command(*arguments)
        assert (status, err) == (0, "")
        assert not re.search(r"\b(nan|inf|None|NA)\b", re.sub(r'src="[^"]*"', "", out))


def test_json_has_the_findings(command, sample):
    findings = json.loads(command("report", "--format", "json", sample)[1])["findings"]
    assert (findings[0]["section"], findings[0]["rule"]) == (1, "bandwidth_bound")
