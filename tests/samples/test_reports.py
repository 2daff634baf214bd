"""From `run` to what a user reads, after the program was rebuilt."""

import json

import pytest

from perf_helper import PerfHelperError, cli, load
from support import PERF_HELPER, ROOT, shell

PROGRAMS = ROOT / "tests/samples/programs"
SOURCE = """\
#include "running_time.h"
__attribute__((noinline)) void slow(long ms) {
    for (long end = running_ns() + ms * 1000000; running_ns() < end;)
        for (volatile int i = 0; i < 50000; i++); // <b>hot</b>
}
int main(void) { slow(MS); }
"""


@pytest.fixture(scope="module")
def runs(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "app.c").write_text(SOURCE)
    for name, flags in (("before", "-O0 -DMS=300"), ("after", "-O2 -DMS=60")):
        options = f"--auto --sample 1000 --no-report -o {name}"
        shell(f"gcc -g {flags} -I{PROGRAMS} app.c -o app && cp app {name}.exe", folder)
        shell(f"{PERF_HELPER} run {options} -- ./app", folder)
    shell("rm app app.c", folder)
    return folder


@pytest.fixture
def output(runs, capsys, monkeypatch):
    monkeypatch.chdir(runs)

    def run(words):
        assert cli.main(words.split()) == 0
        return capsys.readouterr().out

    return run


def test_the_first_screen_and_the_finding_name_the_line_and_its_cause(output):
    text = " ".join(output("report before").split())
    assert "% slow (app.c:4) [not optimized]: for (volatile" in text
    assert "built without optimization. Hottest, with" in text
    assert "optimiz" not in output("report after")


def test_json_has_a_row_for_each_line_with_bounds(output):
    found = json.loads(output("report before --format json"))
    top, total = found["hot"][0], sum(row["samples"] for row in found["hot"])
    assert [top[key] for key in ("function", "line", "module")] == ["slow", 4, "app"]
    assert top["share"] == pytest.approx(100 * top["samples"] / total)
    assert 80 < top["low"] < top["share"] <= top["high"] <= 100
    assert "unoptimized" in [finding["rule"] for finding in found["findings"]]


def test_the_page_shows_source_as_text_and_details_list_functions(output):
    page = output("report before --format html")
    assert "&lt;b&gt;hot&lt;/b&gt;" in page and "<b>hot" not in page
    assert "By function:" in output("report before --detail")


def test_diff_names_the_function_that_changed(output):
    assert "* slow: from 0." in output("diff before after")
    assert "slow: from" not in output("diff before before")


def test_a_bare_log_needs_the_very_build_that_ran(runs, tmp_path):
    shell(f"cat $(find {runs}/before -name '*.log') >log; cp {runs}/after.exe app", tmp_path)
    assert "slow" not in set(load(tmp_path / "log").hot["function"])
    assert any("samples in app have no" in each.text for each in load(tmp_path / "log").notices)
    assert load(tmp_path / "log", exe=runs / "before.exe").hot["function"][0] == "slow"
    with pytest.raises(PerfHelperError, match="is not the build of app"):
        load(tmp_path / "log", exe=tmp_path / "app")
