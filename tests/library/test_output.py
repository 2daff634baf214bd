"""Where the log goes, and that it gets there."""

import os
import re

import pytest

from support import ROOT, parse_blocks, require, shell

ONE = "start:1 work:100 stop:1 finalize"


def test_perf_output_is_expanded_and_appended_to(anywhere):
    run = anywhere.steps(
        f"init chdir {ONE}",
        before="umask 0; echo earlier >100%-3.log",
        after="; cat 100%-3.log",
        PERF_OUTPUT="100%%-%r.log",
        PMIX_RANK=3,
    )
    assert run.stdout.startswith("earlier\n# perf_helper begin format=2 ")
    run = anywhere.steps(ONE, after="; ls *_*; cat *_*", PERF_OUTPUT="%h_%p")
    assert run.stdout.startswith(f"{run.log.header['host']}_{run.log.header['pid']}\n")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/nonexistent/log", "No such file"), ("/dev/full", "No space"), ("x" * 5000, "too long")],
    ids=["no folder", "full", "too long"],
)
def test_an_unwritable_file_falls_back_to_stdout(anywhere, path, cause):
    run = anywhere.steps(ONE, PERF_OUTPUT=path)
    run.assert_work({(1, 0): 100})
    assert cause in run.message("output")


def test_a_file_size_limit_does_not_kill_the_job(host):
    run = host.steps(ONE, before="ulimit -f 0", PERF_OUTPUT="log")
    run.assert_work({(1, 0): 100})
    assert "too large" in run.message("output")


def test_a_fifo_without_a_reader_does_not_hang_the_job(host):
    host.steps(ONE, before="mkfifo log", PERF_OUTPUT="log").assert_work({(1, 0): 100})


def test_a_closed_pipe_does_not_kill_the_job(host):
    run = host.run("(steps start:1 stop:1 sleep:300 finalize exit:5; echo status $? >&2) | true")
    assert "status 5" in run.stderr
    assert list(parse_blocks(run.stderr)[0].rows) == [(1, 0)]


def test_processes_sharing_a_file_do_not_interleave(host):
    job = "PERF_OUTPUT=log steps threads:100 [ start:1 start:2 meet stop:2 stop:1 ] finalize &"
    run = host.run(f"{job * 6} wait; cat log")
    assert [len(block.rows) for block in run.blocks] == [200] * 6


@pytest.mark.parametrize("language", ["de_DE", "tr_TR"])
def test_a_locale_with_a_decimal_comma(host, tmp_path, language):
    """In Turkish, i and I are also different letters."""
    require("localedef")
    shell(f"localedef -i {language} -f ISO-8859-9 {tmp_path}/test_locale")
    run = host.steps(
        f"locale {ONE}", LOCPATH=tmp_path, LC_ALL="test_locale", PERF_EVENTS="MINOR-FAULTS"
    )
    assert run.stdout.startswith("1,5\n")
    assert re.fullmatch(r"\d+\.\d{9}", run.log.rows[1, 0]["seconds"])
    assert run.log.counts == {("minor-faults", 1, 0): host.about(100)}


@pytest.mark.parametrize("name", ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"])
def test_every_line_carries_the_rank(host, name):
    run = host.steps(ONE, PERF_EVENTS="faults,typo", **{"SLURM_PROCID": 0, name: 12})
    lines = run.stdout.splitlines()
    assert len(lines) == 8
    assert all(line.endswith(" rank=12" if "#" in line else " rank 12") for line in lines)


def test_a_rank_that_only_finalizes_still_reports(host):
    assert host.steps("finalize", PMI_RANK=0, PMI_SIZE=4).log.header["rank"] == "0"
    assert host.steps("finalize").stdout == ""


def test_the_manual_lists_every_message():
    codes = set(
        re.findall(r'MESSAGE\(\w+, "(.*?)", "[^"]', (ROOT / "src/messages.def").read_text())
    ) - {""}
    manual = (ROOT / "docs/messages.md").read_text()
    assert set(re.findall(r"^\| `([a-z-]+)` \|", manual, flags=re.MULTILINE)) == codes


def test_hydras_rank_wins_over_what_its_proxy_got_from_slurm(host):
    inherited = {"PMIX_RANK": 0, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}
    header = host.steps(ONE, PMI_RANK=3, PMI_SIZE=4, **inherited).log.header
    assert (header["rank"], header["ranks"]) == ("3", "4")


def test_under_pmix_the_size_comes_from_slurm(host):
    header = host.steps(ONE, PMIX_RANK=3, SLURM_PROCID=3, SLURM_STEP_NUM_TASKS=4).log.header
    assert (header["rank"], header["ranks"]) == ("3", "4")


def test_a_folder_for_each_host_is_made(host):
    run = host.steps(ONE, after="; cat $(uname -n)/log", PERF_OUTPUT="%h/log")
    assert (run.log.tree, run.stderr) == ({("1", 0): 1}, "")


def test_memory_and_bytes_are_the_programs_own(host):
    """100 units touch 10,000 pages. Each pair reads the counters twice, and dd moves 1 MiB."""
    dd = "'system:dd if=/dev/zero of=/dev/null bs=1M count=1 status=none'"
    header = host.steps(f"init work:100 pairs:20000 {dd} finalize").log.header
    touched = 10_000 * os.sysconf("SC_PAGESIZE")
    assert touched < int(header["peak_rss_bytes"]) < 1.5 * touched
    assert int(header["written_bytes"]) == 2**20
    assert int(header["read_bytes"]) == pytest.approx(2**20, rel=0.05)
