"""However the job ends, finished calls are kept, and it ends as it would have."""

import re
import signal

import pytest

from support import PROGRAMS, ROOT, named, parse_blocks, shell

LOOP = "start:0 repeat:3 [ omp:2 [ start:1 work:100 stop:1 ] ]"
LOOP_TREE = {("0/1", 0): 3, ("0/1", 1): 3}
FATAL = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU, signal.SIGABRT]
STATUS = "; echo status=$?"


@pytest.mark.parametrize("anywhere", ["host", "user"], indirect=True)
@pytest.mark.parametrize("number", [int(each) for each in FATAL])
def test_a_fatal_signal_keeps_every_finished_call(anywhere, number):
    run = anywhere.steps(f"{LOOP} signal:{number} sleep:5000", before="ulimit -c 0", after=STATUS)
    assert (run.printed("status"), run.log.header["signal"]) == (128 + number, str(number))
    assert run.log.tree == LOOP_TREE
    run.assert_work({(1, 0): 300, (1, 1): 300})
    assert float(run.log.rows[0, 0]["open_seconds"]) >= float(run.log.rows[1, 0]["seconds"])


def test_a_signal_inside_start_or_stop_loses_no_count(a72):
    """The loop is nothing but start and stop. Each pair counts about the same."""
    per_pair = a72.steps("pairs:1000 finalize").log.counts[a72.event, 9, 0] / 1000
    for delay in range(1, 6):
        log = a72.steps(f"init signal-soon:15 work:{delay} pairs:100000000", after=STATUS).log
        calls = int(log.rows[9, 0]["calls"])
        assert log.counts[a72.event, 9, 0] == pytest.approx(calls * per_pair, rel=0.1)


def test_a_signal_while_other_threads_measure(anywhere):
    others = "detached:3 [ pairs:1 arrive pairs:1000000000 ] await:3"
    run = anywhere.steps(f"init {others} sleep:30 signal:15", after=STATUS)
    assert run.printed("status") == 128 + 15
    assert len(run.log.counts) == sum(row["calls"] != "0" for row in run.log.rows.values()) > 0


@pytest.mark.parametrize("steps", ["handle:15 init", "init handle:15", "ignore:15 init"])
def test_the_programs_own_choice_for_a_signal_stands(host, steps):
    run = host.steps(f"{steps} signal:15 start:1 stop:1 finalize")
    assert (run.log.tree, "signal" in run.log.header) == ({("1", 0): 1}, False)
    assert ("handled" in run.stdout) == ("handle" in steps)


def test_the_program_sees_default_dispositions(anywhere):
    looks = " ".join(f"is-default:{number:d}" for number in FATAL)
    assert anywhere.steps(f"init {looks} finalize").failed_steps == []


@pytest.mark.parametrize(
    ("link", "keeps_log"),
    [
        ("-L$B -lperf_helper", True),
        ("-std=c99 -L$B -lperf_helper", True),
        ("$B/libperf_helper.a", True),
        ("-static -std=c99 $B/libperf_helper.a", True),
        ("-DUSE_LIKWID -DLIKWID_PERFMON -I$M -L$M -Wl,-rpath,$M -llikwid", True),
        ("-DHOST", False),
    ],
    ids=["shared", "strict C", "archive", "static", "LIKWID's markers", "dlopen"],
)
def test_a_handler_that_is_installed_only_over_the_default(host, link, keeps_log):
    """It ends by a second SIGTERM, after it has restored the default."""
    cc = f"cc -I{ROOT} {PROGRAMS}/careful_handler.c -Wl,-rpath,$B"
    plugin = "" if keeps_log else f"{cc} -shared -fPIC -L$B -lperf_helper -o plugin.so;"
    likwid = host.folder / "extensions/likwid"
    shell(f"{plugin} {cc} {link} -o careful", host.scratch, B=host.folder, M=likwid)
    run = host.run(f"./careful {STATUS}")
    assert (run.printed("checkpoint"), run.printed("status")) == (15, 128 + 15)
    assert [block.header["signal"] for block in run.blocks] == ["15"] * keeps_log


def test_a_full_pipe_does_not_keep_the_job_alive(host):
    reader = "until [ -s status ]; do sleep 0.1; done"
    host.run(f"(steps names:2000 signal:15; echo $? >status) | timeout 60 sh -c '{reader}'")
    assert (host.scratch / "status").read_text() == "143\n"


def test_calls_from_a_signal_handler_work_or_say_why_not(host):
    run = host.steps("init mark-every:200 pairs:50000 mark-every:0 finalize")
    assert run.log.rows[9, 0]["calls"] == "50000"
    assert int(run.log.rows.get((8, 0), {"calls": 0})["calls"]) == run.printed("handler pairs")
    assert [code for code, _ in run.log.notes] == ["in-handler"]


def test_children_that_write_at_once_interleave_between_records(host):
    run = host.run("PERF_EVENTS=task-clock steps init fork:6 [ names:300 finalize ] | cat")
    by_block = {}
    for record in re.findall(r"^# perf_helper .*\n(?:Measured .*\n)*", run.stdout, re.M):
        by_block.setdefault(re.search(r" block=(\w+)", record)[1], []).append(record)
    blocks = [parse_blocks("".join(records))[0] for records in by_block.values()]
    expected = {("task-clock", named(f"n{number}"), 0) for number in range(300)}
    assert [set(block.counts) for block in blocks if block.rows] == [expected] * 6
    assert len({block.header["run"] for block in blocks}) == 1


@pytest.mark.parametrize("shared", [False, True], ids=["unloaded", "openmp loaded later"])
def test_a_plugin(host, shared):
    library = host.folder / ("libperf_helper.so" if shared else "libperf_helper.a")
    plugin = f"-shared -fPIC -fopenmp {PROGRAMS}/plugin.c {library} -Wl,-rpath,{host.folder}"
    shell(f"gcc -I{ROOT} {plugin} -o plugin.so; gcc {PROGRAMS}/driver.c -o driver", host.scratch)
    run = host.run(
        f"OMP_NUM_THREADS=3 PERF_FLUSH=0.01 PERF_SIGNALS=1 ./driver libgomp.so.1 ./plugin.so "
        f"{library if shared else ''} {STATUS}"
    )
    assert run.printed("status") == 128 + signal.SIGTERM
    assert sorted(path for path, _ in run.log.tree) == ["1"] * 3 + ["1/2"] * 3


def test_team_calls_reach_a_runtime_that_is_loaded_after_the_first_section(host):
    link = f"-I{ROOT} -L{host.folder} -Wl,-rpath,{host.folder} -lperf_helper"
    shell(f"gcc -shared -fPIC -fopenmp {PROGRAMS}/plugin.c {link} -o plugin.so", host.scratch)
    shell(f"gcc {PROGRAMS}/late_runtime.c {link} -o late", host.scratch)
    tree = host.run("OMP_NUM_THREADS=3 ./late").log.tree
    assert tree == {("0", 0): 1, **{(p, t): 1 for p in ("0/1", "0/1/2") for t in range(3)}}
