"""Sections by name, and the limits of names and depth."""

import pytest

from support import PROGRAMS, ROOT, named, require, shell


def test_an_id_follows_from_the_name_alone(anywhere):
    run = anywhere.steps(
        "id:@solve omp:3 [ start:@halo start:@solve share:100 stop:@solve stop:@halo ] finalize"
    )
    assert run.printed("id") == named("solve")
    sections = {named("halo"): "halo", named("solve"): "solve"}
    assert {section: row["name"] for (section, _), row in run.log.rows.items()} == sections
    run.assert_work({(section, t): 100 * (t + 1) for section in sections for t in range(3)})


def test_two_names_with_one_checksum_stay_apart(host):
    assert named("plumless") == named("buckeroo")
    log = host.steps("start:@plumless stop:@plumless start:@buckeroo stop:@buckeroo finalize").log
    assert [row["name"] for row in log.rows.values()] == ["plumless", "buckeroo"]


def test_names_outlast_a_phase_and_serve_the_team_calls(host):
    phase = "init team-start:@all team-stop:@all finalize"
    run = host.steps(f"{phase} {phase}", OMP_NUM_THREADS=2)
    tree = {(str(named("all")), thread): 1 for thread in (0, 1)}
    assert [block.tree for block in run.blocks] == [tree, tree]
    first, second = (block.header for block in run.blocks)
    assert (first["process"], first["phase"], second["phase"]) == (second["process"], "1", "2")


@pytest.mark.parametrize("name", ["", "x" * 128])
def test_a_bad_name_gets_one_message(host, name):
    run = host.steps(f"start:1 start:@{name} stop:@{name} stop:1 finalize")
    assert (len(run.failed_steps), run.log.tree) == (2, {("1", 0): 1})
    assert run.stderr.count("\n") == run.stderr.count("1 to 127 bytes") == 1


def test_one_id_with_two_names(host):
    run = host.steps("name:5:solver name:5:solver start:5 stop:5 name:5:output name:5:x finalize")
    assert '"solver" and "output"' in run.message("two-names")


def test_past_the_limit_of_names(host):
    run = host.steps("names:50010 start:1 stop:1 finalize", PERF_EVENTS="none")
    assert (run.printed("refused"), len(run.log.rows)) == (10, 50_001)
    assert run.stderr.count("\n") == run.stderr.count("50000 section names") == 1


def test_past_the_limit_of_paths(host):
    """Three callers of 40,000 names need 120,003 paths."""
    callers = " ".join(f"start:{caller} names:40000 stop:{caller}" for caller in (1, 2, 3))
    run = host.steps(f"{callers} start:1 stop:1 finalize", PERF_EVENTS="none", PERF_OUTPUT="log")
    assert run.stdout.splitlines() == ["refused=0", "refused=0", "refused=20003"]
    assert run.stderr.count("\n") == run.stderr.count("100,000 call paths") == 1
    log = (host.scratch / "log").read_text()
    assert (log.count("dropped=1"), log.count("section=1 thread=0 calls=2 ")) == (20_003, 1)


@pytest.mark.parametrize("anywhere", ["host", "asan"], indirect=True)
def test_past_the_limit_of_depth(anywhere):
    run = anywhere.steps("nested-names:260 start:1 stop:1 finalize")
    assert run.printed("refused") == 4
    assert sorted(path.count("/") for path, _ in run.log.tree) == [0, *range(256)]
    assert run.stderr.count("\n") == run.stderr.count("inside 256 others") == 1


def test_memory_grows_with_the_names_in_use(host):
    run = host.steps("init memory:1 names:10 memory:2 names:10000 memory:3", PERF_OUTPUT="log")
    assert run.printed("kib2") - run.printed("kib1") < 512
    assert run.printed("kib3") - run.printed("kib1") < 10_000


def test_fortran_strings(a72):
    log = a72.run("OMP_NUM_THREADS=2 by_name").log
    solve, even, odd, io = map(named, ("solve", "even step", "odd  step", "io"))
    steps = {(f"{solve}/{even}", 0): 6, (f"{solve}/{odd}", 0): 6}
    team = {(f"{solve}/{io}", thread): 1 for thread in (0, 1)}
    assert (log.tree, log.notes) == ({(str(solve), 0): 1, **steps, **team}, [])


def test_the_cpp_guard_under_exceptions(host):
    require("c++")
    flags = f"-std=c++98 -Wall -Wextra -Werror -I{ROOT} {host.folder}/libperf_helper.a -pthread"
    shell(f"c++ {PROGRAMS}/scope.cpp {flags} -o {host.scratch}/scope")
    run = host.run("./scope")
    save = named("save")
    assert run.log.tree == {("0", 0): 9, (str(save), 0): 9, (f"{save}/7", 0): 9}
    assert run.stderr == ""


@pytest.mark.parametrize("flag", ["-fsecond-underscore", "-ff2c", "-fno-underscoring"])
def test_fortran_links_however_it_spells_names(host, flag):
    require("gfortran")
    link = f"-I{host.folder} -L{host.folder} -Wl,-rpath,{host.folder} -lperf_helper"
    shell(f"gfortran {flag} {PROGRAMS}/by_name.f90 {link} -o by_name", host.scratch)
    assert (named("solve"), 0) in host.run("./by_name").log.rows
