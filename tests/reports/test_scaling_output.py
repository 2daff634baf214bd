"""The terminal report, CSV and the page."""

import csv

import pytest

from reports.logs import HOSTILE, amdahl, crowd, job, section
from reports.test_page import browser, charts, view  # noqa: F401
from support import PERF_HELPER, shell


def test_the_terminal_names_the_limit_before_the_table(logs, command):
    status, out, _ = command("scaling", *logs(amdahl(1), amdahl(2), amdahl(8)))
    lines = [" ".join(line.split()) for line in out.splitlines()]
    limit = lines.index("* Section setup: 0.875 s lost (43.8% of the run)")
    assert (status, lines[limit + 1][:38]) == (0, "Serial time: it runs on 1 of 8 threads")
    assert lines.index("setup 1.00 1.00 1.00x 50% 12% 0.875") > limit
    assert "solve 8.00 1.00 8.00x 100% 100% -" in lines


def test_perfect_scaling_blames_nothing(logs, command):
    out = command("scaling", *logs(*(job(section("solve", [8 / n] * n)) for n in (1, 4))))[1]
    assert "The program keeps an efficiency of 100%." in out


def test_one_whole_run_compares_nothing(logs, command):
    out = command("scaling", *logs(amdahl(1), amdahl(4, signal=15)))[1]
    assert "That takes two whole runs" in out and "E@4" not in out


def test_hundreds_of_sections_fit_one_screen(logs, command):
    files = logs(*map(crowd, (1, 2, 4)))
    lines = command("scaling", *files)[1].splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= 80
    # 30 sections lose 0.75 s each of 97.5 s. The last two lose under 2% together.
    assert "  * Serial time, in 28 sections: 21.0 s lost (21.5% of the run)" in lines
    assert command("scaling", "--detail", *files)[1].count("4.00x") == 270


def test_many_runs_fit_the_width(logs, command):
    lines = command("scaling", *logs(*map(amdahl, range(1, 15))))[1].splitlines()
    assert max(map(len, lines)) <= 80 and any("E@14" in line for line in lines)


def test_csv_has_full_precision_and_keeps_names_as_text(logs, command):
    out = command("scaling", "--format=csv", *logs(amdahl(1, "=1+1"), amdahl(3, "=1+1")))[1]
    assert out.startswith("section,name,threads,ranks,seconds,speedup,efficiency,")
    rows = {(each["name"], each["threads"]): each for each in csv.DictReader(out.splitlines())}
    assert (len(rows), float(rows["'=1+1", "3"]["efficiency"])) == (4, 1 / 3)


@pytest.mark.parametrize("suffix", ["txt", "csv", "json"])
def test_a_report_may_be_replaced_but_not_a_log(save, command, suffix):
    small, large = save(amdahl(1), "one/a.log"), save(amdahl(2), "two/a.log")
    arguments = ("scaling", small.parent, large.parent, "-o")
    assert [command(*arguments, small.with_name(f"out.{suffix}"))[0] for _ in range(2)] == [0, 0]
    assert "would overwrite" in command(*arguments, large)[2]


@pytest.mark.xdist_group("browser")
def test_the_page(view, logs, command):  # noqa: F811
    files = logs(*(amdahl(n, HOSTILE * 3) for n in (1, 2, 8)))
    page = view("scaling", *files)
    assert charts(page) == ["Speed-up", "Efficiency", "Where the time goes"]
    assert "<script>document.title" in page.locator(".card").first.inner_text()
    assert "\x1b" not in command("scaling", *files)[1]


def test_run_makes_a_series_and_finds_its_serial_section(host, checkout, tmp_path, command):
    (tmp_path / "planted.c").write_text(
        """
        #include <omp.h>
        #include <unistd.h>
        #include "perf_helper.h"
        int main(void) {
            perf_initialize();
            perf_start_section(1);
            usleep(500000);
            perf_stop_section(1);
            perf_start_section(2);
            #pragma omp parallel
            usleep(100000 / omp_get_num_threads());
            perf_stop_section(2);
            perf_finalize();
        }"""
    )
    link = f"-L{host.folder} -Wl,-rpath,{host.folder} -lperf_helper"
    shell(f"cc -fopenmp -I. {tmp_path}/planted.c {link} -o {tmp_path}/planted")
    run = f"{PERF_HELPER} run -o series --metrics seconds --threads 1,4 -- ./planted"
    for out in (shell(run, tmp_path).stdout, command("scaling", tmp_path / "series")[1]):
        limit = " ".join(out.partition("Section 1: ")[2].partition("Next:")[0].split())
        assert "Serial time: it runs on 1 of 4 threads." in limit
