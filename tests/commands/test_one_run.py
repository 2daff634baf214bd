"""One event set for each thread: `run --one-run`, `plan --one-run` and `sweep.sh --one-run`."""

import math
import re
from functools import cache
from pathlib import Path

import pytest

from perf_helper.collect.logs import Thread
from perf_helper.collect.planner import (
    Machine,
    SetAssigner,
    described_machine,
    make_plan,
    perf_events,
)
from perf_helper.model.cpus import event_table, find_cpu
from support import ROOT, parse_blocks, shell

A64FX = find_cpu("a64fx")


@cache
def planned(name, metrics):
    return make_plan(described_machine(find_cpu(name)), metrics, one_run=True).passes


def executions(cpu, sets, ranks, team, node_threads):
    """The sets that each pass counts, on threads that choose theirs as the library does."""
    assigner, taken = SetAssigner(cpu, sets), []
    while assigner.remaining:
        offered, threads = assigner.next_sets(), []
        n = len(offered)
        assert n <= 32 and len(perf_events(offered)) <= 4096
        for i in range(ranks * team):
            rank, t = divmod(i, team)
            j = rank * team + (t + rank) % team
            turn = j + j // n if team < n else t + t // n + rank + rank // n
            threads.append(Thread(Path(str(rank)), str(t), ("", str(i // node_threads)), turn % n))
        assigner.remove_counted(offered, threads)
        taken.append({(thread.node, offered[thread.event_set]) for thread in threads})
    return taken


@pytest.mark.parametrize(("name", "counters"), [("a64fx", 8), ("graviton3", 6), ("a72", 6)])
def test_every_set_has_cycles_and_instructions_and_fits(name, counters):
    ordinary = make_plan(described_machine(find_cpu(name)), "all").passes
    sets = planned(name, "all")
    assert set().union(*sets) == set().union(*ordinary)
    for events in sets:
        assert events[:2] == ("CPU_CYCLES", "INST_RETIRED")
        assert sum(event.isupper() for event in events) <= 1 + counters


@pytest.mark.parametrize(("ranks", "team"), [(1, 1), (1, 2), (1, 4), (3, 1), (2, 3), (1, 72)])
def test_few_threads_take_the_fewest_runs(ranks, team):
    sets = planned("graviton3", "all")
    taken = executions(find_cpu("graviton3"), sets, ranks, team, 72)
    assert len(taken) == math.ceil(len(sets) / (ranks * team))
    assert {events for one in taken for _, events in one} == set(sets)


@pytest.mark.parametrize(
    ("ranks", "team", "node_threads", "runs"),
    [
        (1, 48, 12, 1),
        (4, 12, 12, 1),
        (48, 1, 12, 1),
        (8, 48, 12, 1),
        (1, 8, 2, None),
        (1, 13, 12, None),
    ],
)
@pytest.mark.parametrize("others", [1, 3, 5, 7, 14])
def test_events_shared_by_a_cmg_reach_every_cmg(ranks, team, node_threads, runs, others):
    shared = [
        ("CPU_CYCLES", event) for event in ("EA_L2", "EA_MEMORY", "L2_MISS_COUNT", "L2_MISS_WAIT")
    ]
    sets = [*(("CPU_CYCLES", f"0x{code}") for code in range(others)), *shared]
    taken = executions(A64FX, sets, ranks, team, node_threads)
    assert runs in (None, len(taken))
    assert {events for one in taken for _, events in one} == set(sets)
    nodes = {node for node, _ in taken[0]}
    for events in shared:
        assert any(all((node, events) in one for node in nodes) for one in taken)


def test_two_batches_of_a_memory_controller_never_share_a_run():
    cpu = find_cpu("zen4")
    events = event_table(cpu).events
    refused = {name: "Load it." for name, event in events.items() if event.source == "umc"}
    sets = make_plan(Machine(cpu, 6, refused=refused, probed=True), one_run=True).passes
    taken = executions(cpu, sets, 1, 64, 64)
    batches = [{events[name].batch for _, names in one for name in names} - {0} for one in taken]
    assert sorted(map(sorted, batches)) == [[1], [2]]


@pytest.fixture
def run_team(cli, synthetic_job, tmp_path):
    """Gives what `run` said, and how often it has started the program."""

    def run(options, threads):
        job = f"{synthetic_job} threads={threads}"
        done = cli(f"run --no-report --cpu fugaku --counters 8 -o out {options} -- {job}")
        assert done.returncode == 0
        return done.stderr, len(list(tmp_path.glob("out/pass-*")))

    return run


def test_a_whole_node_counts_everything_in_one_run_for_each_repeat(run_team, tmp_path):
    assert run_team("--one-run --metrics all --repeat 2", 48)[1] == 2
    log = (tmp_path / "out/pass-01-repeat-2/n0-1.log").read_text()
    counted = set(re.findall(r"Measured counts for (\S+)", log))
    assert counted == set().union(*planned("a64fx", "all"))


def test_too_few_threads_are_reported_and_the_run_resumes(run_team):
    sets = len(planned("a64fx", "summary"))
    said, runs = run_team("--one-run", 2)
    assert runs == math.ceil(sets / 2)
    assert f"{sets - 2} of the {sets} sets are left" in said
    assert run_team("--one-run --repeat 2", 2)[1] == 2 * runs


@pytest.mark.parametrize(("threads", "offers"), [(2, 0), (12, 1)])
def test_one_run_is_offered_where_it_would_have_done(run_team, threads, offers):
    said, runs = run_team("", threads)
    assert (runs, said.count("--one-run")) == (3, offers)


@pytest.mark.parametrize("shell_name", ["dash", "busybox sh"])
@pytest.mark.parametrize(("threads", "runs"), [(3, 1), (2, 2), (1, 3)])
def test_a_sweep_runs_again_what_no_thread_took(host, tmp_path, shell_name, threads, runs):
    sets = {"COUNTER1": "page-faults", "COUNTER2": "minor-faults", "COUNTER3": "task-clock"}
    steps = f"{host.folder}/steps init omp:{threads} [ start:1 stop:1 ] finalize"
    command = f"{shell_name} {ROOT}/scripts/sweep.sh --one-run -- {steps}"
    blocks = parse_blocks(shell(command, tmp_path, OMP_NUM_THREADS=threads, **sets).stdout)
    assert len(blocks) == runs
    assert {event for block in blocks for event in block.counted} >= set(sets.values())


@pytest.mark.parametrize("sets", ["built-in", "planned", "bare"])
def test_six_emulated_threads_count_three_sets_in_one_run(emulated, cli, sets):
    lines = {
        "built-in": "",
        "planned": cli("plan --cpu=graviton3 --counters=6 --one-run").stdout,
        "bare": "COUNTER1=LD_SPEC COUNTER2=ST_SPEC COUNTER3=DP_SPEC",
    }[sets]
    machine = emulated("graviton3", "user")
    sweep = "'exec:sweep.sh --one-run -- steps init omp:6 [ start:1 work:20 stop:1 ] finalize'"
    block = machine.steps(sweep, before=f"set -a\n{lines}", OMP_NUM_THREADS=6).log
    assert (block.header["sets"], block.refused) == ("3", {})
    assert set(block.counted) >= set(re.findall(r"[A-Z0-9]+_\w+", lines))
    assert [block.counts["INST_RETIRED", 1, thread] for thread in range(6)] == [
        machine.about(20)
    ] * 6
