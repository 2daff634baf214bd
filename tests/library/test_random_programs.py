"""Random nestings over threads, forks and phases, against a model of the right tree."""

import itertools
import json
import random
from collections import Counter

import pytest

from perf_helper.cli import main

FORGETFUL = 50  # the one section whose stop can be missed


class Program:
    """Makes the steps, and counts the calls that each path must have over all threads."""

    def __init__(self, seed):
        self.random, self.calls = random.Random(seed), Counter()
        self.calling_each_other = set()
        # A child cannot know that a call which its parent had open will never be stopped.
        self.last_kind = self.fork if seed % 2 else self.missed_stop
        phases = [self.body((), 1, 4, "serial") for _ in range(self.random.randint(1, 3))]
        self.steps = " ".join(f"init {self.section((), 1, 0, '')} {p} finalize" for p in phases)

    def body(self, path, times, depth, place):
        kinds = [self.section] * 4 + [self.loop]
        if place == "serial":
            kinds += [self.region, self.team, self.threads, self.last_kind]
        count = self.random.randint(1, 3) if depth else 0
        return " ".join(self.random.choice(kinds)(path, times, depth, place) for _ in range(count))

    def section(self, path, times, depth, place):
        # Serial code and workers use different ids: one id for both would be one path.
        section = self.random.randrange(4) + (10 if place == "worker" else 0)
        if section not in path:  # recursion counts once
            path = (*path, section)
            self.calls[path] += times
        elif section != path[-1]:
            self.calling_each_other.update(path[path.index(section) :])
        return f"start:{section} {self.body(path, times, max(depth - 1, 0), place)} stop:{section}"

    def loop(self, path, times, depth, place):
        return f"repeat:2 [ {self.body(path, 2 * times, depth - 1, place)} ]"

    def region(self, path, times, depth, place):
        size = self.random.randint(2, 4)
        return f"omp:{size} [ {self.body(path, size * times, depth - 1, 'worker')} ]"

    def team(self, path, times, depth, place):
        section = 20 + depth
        self.calls[(*path, section)] += 3 * times
        inside = self.body((*path, section), 3 * times, depth - 1, "worker")
        return f"team-start:{section} omp:3 [ {inside} ] team-stop:{section}"

    def threads(self, path, times, depth, place):
        """Unlike OpenMP's workers, these are not inside the serial thread's section."""
        return f"threads:2 [ {self.body((), 2 * times, depth - 1, 'worker')} ]"

    def fork(self, path, times, depth, place):
        return f"fork [ {self.body(path, times, depth - 1, 'worker')} ]"

    def missed_stop(self, path, times, depth, place):
        self.calls[(*path, FORGETFUL)] += times
        return f"start:{FORGETFUL} start:{FORGETFUL} stop:{FORGETFUL}"


@pytest.mark.parametrize("seed", range(40))
def test_the_log_and_the_report_have_the_models_tree(host, seed):
    program = Program(seed)
    run = host.steps(program.steps, OMP_NUM_THREADS=3, PERF_EVENTS="task-clock")
    logged = Counter()
    for block in run.blocks:
        for (path, _), calls in block.tree.items():
            logged[tuple(map(int, path.split("/")))] += calls
    assert (logged, run.failed_steps) == (program.calls, [])

    if seed < 10:
        log, output = host.scratch / "log", host.scratch / "report.json"
        log.write_text(run.stdout)
        assert main(["report", str(log), "-o", str(output)]) == 0
        report = json.loads(output.read_text())
        tree = {tuple(row["path"]): row for row in report["tree"]}
        assert (set(tree), len(report["passes"])) == (set(program.calls), 1)
        for row in tree.values():
            assert 0 <= (row["self_seconds"] or 0) <= row["seconds"] <= report["wall_seconds"]
        without_self = {path[-1] for path, row in tree.items() if row["self_seconds"] is None}
        assert without_self >= program.calling_each_other
        if str(FORGETFUL) not in program.steps:
            assert without_self == program.calling_each_other
        assert 0 <= report["unmarked_seconds"] <= report["wall_seconds"]


def random_tree(random, ids, depth):
    """Its paths, depth first."""
    for _ in range(random.randint(1, 3)):
        section = next(ids)
        yield (section,)
        if depth and random.random() < 0.7:
            yield from ((section, *path) for path in random_tree(random, ids, depth - 1))


@pytest.mark.parametrize("seed", range(30))
def test_one_exception_costs_only_the_calls_that_it_leaves(host, seed):
    chance = random.Random(seed)
    paths = list(random_tree(chance, itertools.count(), 3))
    thrower = chance.choice(paths)
    catcher = thrower[: chance.randrange(len(thrower))]
    steps, calls = [], Counter()

    def call_children(caller, throws):
        """Returns whether the exception leaves the caller."""
        for path in (each for each in paths if each[:-1] == caller):
            steps.append(f"start:{path[-1]}")
            if not (call_children(path, throws) or (throws and path == thrower)):
                steps.append(f"stop:{path[-1]}")
                calls["/".join(map(str, path)), 0] += 1
            elif caller != catcher:
                return True
        return False

    for throws in (False, True, False, False):
        call_children((), throws)
    assert host.steps(" ".join([*steps, "finalize"])).log.tree == calls
