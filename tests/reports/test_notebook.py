"""The Python interface to results, on synthetic logs."""

import io
import re
import sys

import numpy as np
import pandas as pd
import pytest

import perf_helper
from perf_helper import analysis
from reports.logs import HOSTILE, amdahl, job, section
from reports.test_page import browser  # noqa: F401
from support import ROOT, shell


def test_the_public_names_need_no_pandas():
    code = "import perf_helper as p, sys; p.PerfHelperError; print(dir(p), 'pandas' in sys.modules)"
    printed = shell(f'{sys.executable} -c "{code}"', PYTHONPATH=ROOT / "anal").stdout
    public = ["PerfHelperError", "__version__", "diff", "finalize", "load", "scaling", "section"]
    assert printed == f"{public} False\n"


def test_the_folders_import_one_way():
    layers = {"model": 0, "collect": 1, "readers": 1, "analysis": 2, "advice": 3, "render": 4}
    above_all = {"commands": 5, "notebook": 5}
    for folder, layer in layers.items():
        text = "".join(f.read_text() for f in (ROOT / "anal/perf_helper" / folder).rglob("*.py"))
        imported = {
            name
            for module, names in re.findall(
                r"(?:from|import) perf_helper(?:\.(\w+)| import (.*))", text
            )
            for name in [module, *names.split(", ")]
        }
        assert max({**layers, **above_all}.get(name, 0) for name in imported) <= layer, folder


def test_load_gives_an_analysis_with_more_tables(logs):
    (log,) = logs(job(section("solve", [1, 1, 1, 5]), section("setup", [1])))
    run = perf_helper.load(path=log, by="thread", cpu="graviton3")
    assert isinstance(run, analysis.Analysis)
    pd.testing.assert_frame_equal(run.metrics, analysis.load(log, by="thread").metrics)
    assert run.tree[["name", "seconds"]].to_numpy().tolist() == [["solve", 5], ["setup", 1]]
    for each in (run, run.regroup("rank")):
        first = each.findings.iloc[0]
        assert first["name"] == "solve" and "thread 3" in first["text"].lower()


def test_diff_has_every_section_of_either_run(logs):
    before, after = logs(amdahl(1), amdahl(4, "input"))
    rows = perf_helper.load(before).diff(after).set_index("name")
    assert rows["verdict"].to_dict() == {
        "solve": "faster",
        "setup": "only before",
        "input": "only after",
    }
    assert rows.loc["solve", ["before_seconds", "after_seconds", "speedup"]].tolist() == [8, 2, 4]
    assert rows.loc["setup", ["after_seconds", "speedup"]].isna().all()
    paired = perf_helper.load(before).diff(after, match={"setup": "input"})
    assert dict(zip(paired["name"], paired["speedup"])) == {"solve": 4, "setup": 1}


def test_diff_lists_the_metrics_that_moved(logs):
    runs = [
        job(section("solve", [1], {"CPU_CYCLES": 2e9, "INST_RETIRED": n * 1e9})) for n in (1, 4)
    ]
    change = perf_helper.diff(*logs(*runs))
    assert change.moved.set_index("metric").loc["ipc", ["before", "after"]].tolist() == [0.5, 2]
    assert change.rows.loc[0, ["before_instructions", "after_instructions"]].tolist() == [1e9, 4e9]


def test_scaling_takes_runs_paths_and_lists(logs):
    one, two, four = logs(amdahl(1), amdahl(2), amdahl(4))
    rows = perf_helper.load(two, by="thread").scaling(str(one), [analysis.load(four)])
    assert rows.loc[rows["name"] == "setup", "efficiency"].tolist() == [1, 0.5, 0.25]
    study = perf_helper.scaling(one.parent.glob("*.log"))
    assert study.limits[["name", "cause", "lost_seconds"]].to_numpy().tolist() == [
        ["setup", "serial", 0.75]
    ]
    assert study.runs["run"].tolist() == [str(one), str(two), str(four)]
    assert "Serial time" in repr(study)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda log: perf_helper.load(None), "path of a log or folder, or several, not None"),
        (lambda log: perf_helper.load([log, 3]), "not 3"),
        (lambda log: perf_helper.load(io.StringIO("text")), "type StringIO"),
        (lambda log: perf_helper.load(log.parent.glob("*.none")), "matched nothing"),
        (lambda log: perf_helper.load(log.with_name("--ghz")), "/--ghz: No such file"),
        (lambda log: perf_helper.load(log, by=["rank"]), "one of section"),
        (lambda log: perf_helper.load(log, by="threads"), "one of section"),
        (lambda log: perf_helper.load(log, cpu=64), "cpu takes a name"),
        (lambda log: perf_helper.load(log, ghz="2.2"), "ghz takes a number, not '2.2'"),
        (lambda log: perf_helper.load(log, ghz=2200), "^`ghz` takes a clock in GHz"),
        (lambda log: perf_helper.load(log, peak_gbs=0), "^`peak_gbs` takes"),
        (lambda log: perf_helper.load(log, formulas=True), "formulas takes the path"),
        (lambda log: perf_helper.load(log).regroup(["rank"]), "one of section"),
        (lambda log: perf_helper.load(log).select(3), "names of metrics or groups"),
        (lambda log: perf_helper.diff(log, perf_helper.load(log).tree), "type DataFrame"),
        (lambda log: perf_helper.scaling(log), "`perf-helper run --threads 1,2,4 -- COMMAND`"),
        (lambda log: perf_helper.scaling(log, log, "weak"), "cannot read weak"),
        (lambda log: perf_helper.scaling(log, log), "give the counts with `threads`"),
        (lambda log: perf_helper.scaling(log, log, weak="no"), "True or False"),
        (lambda log: perf_helper.scaling(log, log, threads="1,2"), "list of counts"),
        (lambda log: perf_helper.scaling(log, log, threads=[0, 1]), "1 or more, not 0"),
    ],
)
def test_wrong_arguments(logs, call, words):
    with pytest.raises(perf_helper.PerfHelperError, match=words) as raised:
        call(*logs(amdahl(1)))
    assert raised.value._render_traceback_() == [f"PerfHelperError: {raised.value}"]


def test_arrays_serve_as_lists(logs):
    files = pd.Series(logs(amdahl(1), amdahl(4)))
    study = perf_helper.scaling(files, threads=np.array([2, 8]), weak=np.False_)
    assert list(study.runs["threads"]) == [2, 8]


@pytest.mark.xdist_group("browser")
def test_results_draw_themselves_and_leave_the_notebook_alone(browser, logs):  # noqa: F811
    small, large = map(perf_helper.load, logs(amdahl(1, HOSTILE), amdahl(4, HOSTILE)))
    page = browser.new_page(offline=True)
    for result in (small, perf_helper.diff(small, large), perf_helper.scaling(small, large)):
        page.set_content(f"<h1 id=own>The notebook</h1>{result._repr_html_()}")
        assert not page.locator("script, img:not([src^='data:'])").count()
        assert "<script>document.title" in page.locator(".perf-helper").inner_text()
        sizes = "[...document.querySelectorAll('h1')].map(each => getComputedStyle(each).fontSize)"
        assert page.evaluate(sizes) == ["32px", "24px"]
    page.close()
