"""Finds the groups whose values cannot be fully trusted, and chooses the flags of each value."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from perf_helper.analysis.groups import Groups
from perf_helper.analysis.reduce import ALL
from perf_helper.analysis.totals import ELAPSED_VARIABLES, TIME_VARIABLES, Totals, disagreement
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import Formula
from perf_helper.model.fields import COVERAGE
from perf_helper.model.formula import names
from perf_helper.model.values import Flag, compute

PASS_TOLERANCE = 0.05
OVERHEAD_LIMIT = 0.02
_FEW_RANKS = 0.15  # A sum that lacks no more than this share of the ranks is an estimate.
_CLEAR_IMBALANCE = 1.2
# How long an idle OpenMP thread may spin before it sleeps, by wait policy.
_SPIN_SECONDS = {"passive": 0.001, "default": 0.025, "active": np.inf}
_SERIAL_LIMIT = 0.25  # other threads' CPU time, as a share of the observed wall time
_TEAM_LIMIT = 0.05  # the same, as a share of the team's own CPU time
_PARALLEL_PROCESS = 1.5  # a process's CPU time divided by its wall time
_SUMMED_VARIABLES = ("thread_seconds", "pair_seconds", "threads", "nodes")
# Formulas that are a plain mean over passes, and what those passes must agree in.
_MEANS = {"elapsed_seconds": "time", "seconds": "time", "self_seconds": "time", "calls": "calls"}


class Flagger:
    """Each attribute is one kind of problem: a mask of the groups that have it, or its size."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        groups, profile, best = totals.groups, totals.profile, totals.best(totals.present)
        cycles, thread_seconds = totals.input(totals.cycles), totals.input("thread_seconds")
        self._compared = {
            "cycles": cycles,
            "time": np.where(groups.from_cycles[:, None], np.nan, totals.input("elapsed_seconds")),
            "calls": totals.input("calls"),
            "threads": totals.input("threads"),
        }
        self.disagree = {what: self._disagree(what, best) for what in self._compared}
        with np.errstate(all="ignore"):
            self.top_ghz = np.fmax.reduce(cycles / thread_seconds / 1e9, axis=1)
            overhead = totals.input("pair_seconds") / thread_seconds
        max_ghz = profile.cpu.constant("max_ghz") or np.inf
        is_serial = groups.keys["section"].map(profile.kinds).to_numpy() == "serial"
        self.polls = is_serial & profile.processes["polling"].any()
        self.impossible_clock = (self.top_ghz > max_ghz) & ~groups.from_cycles & ~self.polls
        self.overhead = mean_where(overhead, totals.present)
        self.costly = self.overhead > OVERHEAD_LIMIT

        intact = totals.present & ~groups.damaged
        self.cut_off = in_any_pass(totals.present) & ~in_any_pass(intact) & (groups.by != "thread")
        running = groups.figure("open_seconds") > 0
        self.unfinished = in_any_pass(running & best)
        self.left_open = groups.having("left_open") & ~in_any_pass(running)
        self.missed_stop = in_any_pass(groups.figure("missed") > 0)
        self.dropped = groups.having("dropped")
        self._lost = None if "rank" in groups.keys else _lost_ranks_flag(groups)
        self.one_thread = _counts_one_thread(totals)
        self.unreached_seconds = _unreached_seconds(totals)

        observed = mean_where(groups.figure("other_cpu_seconds"), totals.present)
        self.uncounted_seconds = np.where(self.one_thread, observed, self.unreached_seconds)

        self.team = groups.having("team")
        self.threaded = groups.having("has_workers") & in_any_pass(totals.input("threads") > 1)
        self.spinning = bool(profile.processes["wait"].isin(["active", "default"]).any())
        # Spinning can only hide imbalance, so what shows in spite of it is real.
        shows = mean_where(totals.input("thread_imbalance"), best) >= _CLEAR_IMBALANCE
        is_sound = totals.compares_cpu_time & (shows | (not self.spinning))
        self.hidden_balance = self.team & self.threaded & ~is_sound

    def of_formula(
        self, formula: Formula, passes: Mask, is_combined: bool
    ) -> Iterator[tuple[Mask, Flag]]:
        """The flags of a formula whose inputs came from `passes`, as (mask, flag) pairs."""
        totals, groups, variables = self.totals, self.totals.groups, formula.variables
        if is_combined:
            yield groups.everywhere, Flag("combined")
        for what in self._must_agree(formula, is_combined):
            key = "passes-disagree combined" if is_combined else "passes-disagree"
            yield self._disagree(what, passes), Flag(key, subject=what)
        if variables & TIME_VARIABLES:
            yield groups.from_cycles, Flag("time-from-cycles", f"{groups.ghz or 0:g}")
            yield self.impossible_clock, Flag("impossible-clock")
        if "threads" in variables and not formula.events:
            yield self.team & self.threaded, Flag("team-waits")
        if "thread_imbalance" in variables:
            yield self.threaded & totals.compares_cpu_time, Flag("from-cpu-time")
            yield self.hidden_balance, Flag("team-waits")
            yield self.unreached_seconds > 0, Flag("unreached")
        if variables & {"rank_imbalance", "busy_seconds"} and totals.profile.has_staggered_ranks:
            yield groups.everywhere, Flag("staggered")
        if "pair_seconds" in variables:
            yield self.costly, Flag("costly")
        if "sve_bits" in variables and totals.profile.guessed_sve:
            bits = totals.profile.cpu.constant("sve_bits")
            yield groups.everywhere, Flag("guessed-sve", f"{bits:g}")
        yield from self.of_inputs(names(formula.expression), passes, _is_sum(formula))
        if formula.stand_ins:
            yield groups.everywhere, Flag("near-equivalent", formula.stand_ins)
        for remark in formula.remarks:
            yield groups.everywhere, Flag("remark", remark)

    def of_inputs(
        self, inputs: Iterable[str], passes: Mask, is_sum: bool = True
    ) -> Iterator[tuple[Mask, Flag]]:
        """The flags of any value that uses `inputs`. A ratio is valid even with threads missing."""
        totals, groups, profile = self.totals, self.totals.groups, self.totals.profile
        inputs, variant = sorted(inputs), "" if is_sum else " ratio"
        events = [name for name in inputs if name in totals.events]
        scopes = {profile.event(name).scope for name in events}
        for scope in sorted(scopes - {"thread"}):
            yield groups.everywhere, Flag(scope)
        if "thread" in scopes:
            yield self.one_thread, Flag("one-thread")
            yield self.polls, Flag("mpi-polling")
            yield self.unreached_seconds > 0, Flag(f"unreached{variant}")
        if profile.with_kernel.intersection(events):
            yield groups.everywhere, Flag("with-kernel")
        for name in events:
            if (column := COVERAGE + name) in groups.event_columns:
                least = min(each[column].min() for each in groups.tables.values() if column in each)
                multiplexed = in_any_pass(groups.has_reading(column))
                yield multiplexed, Flag("multiplexed", f"{least:.0%}", name)
        for flag, flawed in totals.flaws.items():
            key = f"lacks-rank{variant}" if flag.code == "lacks-rank" else flag.key
            yield in_any_pass(passes & flawed), flag._replace(key=key)
        if self._lost:
            lost = self._lost if is_sum else Flag("lost-ranks ratio", self._lost.detail)
            yield groups.everywhere, lost
        yield self.cut_off, Flag("cut-off")
        yield self.left_open, Flag("open")
        yield self.missed_stop, Flag("missed-stop")
        yield self.dropped, Flag("dropped")
        is_elapsed = ELAPSED_VARIABLES.intersection(inputs)
        yield self.unfinished, Flag("unfinished" if is_elapsed else "finished-calls")

    def _disagree(self, what: str, passes: Mask) -> Mask:
        result: Mask = disagreement(self._compared[what], passes) > PASS_TOLERANCE
        return result

    def _must_agree(self, formula: Formula, is_combined: bool) -> list[str]:
        """A ratio within each pass holds whatever their lengths; a plain mean of them does not."""
        if is_combined:
            has_cycles = known(self._compared["cycles"]).any()
            needs_time = formula.variables & TIME_VARIABLES or not has_cycles
            return [what for what in self._compared if what != "time" or needs_time]
        averaged = {**_MEANS, self.totals.cycles: "cycles"}.get(str(formula.expression))
        return ([averaged] if averaged else []) + ([] if formula.events else ["threads"])


def _lost_ranks_flag(groups: Groups) -> Flag | None:
    """For sums that lack the same ranks in every pass."""
    silent = set(groups.profile.absent.get("rank", ())) - groups.used_ranks - groups.lost_ranks
    size = len(groups.used_ranks | groups.lost_ranks)
    if silent:  # Only the first of those are listed.
        size = max(size + len(silent), groups.profile.processes["ranks"].max())
    lost = size - len(groups.used_ranks)
    key = "lost-ranks few" if lost <= _FEW_RANKS * size else "lost-ranks"
    return Flag(key, f"{lost:,} of {size:,}") if lost else None


def _is_sum(formula: Formula) -> bool:
    """Whether the value changes when twice as many threads each do the same work."""
    inputs = {}
    for number, name in enumerate(names(formula.expression)):
        grows = name in formula.events or name in _SUMMED_VARIABLES
        inputs[name] = math.sqrt(2 + number) * np.array([1, 2 if grows else 1])
    once, twice = np.broadcast_to(compute(formula.expression, inputs), 2)
    return not math.isclose(once, twice)


def _counts_one_thread(totals: Totals) -> Mask:
    """The groups that one thread of a rank measured while others worked."""
    groups, rows, processes = totals.groups, totals.groups.rows, totals.profile.processes
    alone = (rows[ALL] == 1) & ~rows["team"] & ~rows["time_only"]
    if groups.by == "thread" or not alone.any():
        return ~groups.everywhere
    # A forked child's sections are descendants too, but no team call would reach them.
    helped = rows["has_helpers"] & (not processes.duplicated(["pass", "rank"]).any())

    spin = max((_SPIN_SECONDS.get(each, 0) for each in set(processes["wait"])), default=0)
    workers = groups.tables["ranks"]["last_thread"].max()
    spin *= max(workers, processes["team_size"].max() - 1, 1)
    other, probed = rows["other_cpu_seconds"], rows["probed_seconds"]
    # On a busy host, threads that work all the time get only a share of a CPU.
    cpus = (processes["cpu_seconds"] / processes["wall_seconds"]).fillna(1).clip(0.25, 1).max()
    observed = other - spin > _SERIAL_LIMIT * cpus * probed

    # A first call that is too short to tell says nothing, but the process's CPU time may.
    parallel = (processes["cpu_seconds"] > _PARALLEL_PROCESS * processes["wall_seconds"]).any()
    cleared = (probed > 0) & (other < _SERIAL_LIMIT * probed)
    is_long = groups.column("seconds") > _SERIAL_LIMIT * processes["wall_seconds"].max()
    has_unseen = bool(parallel and not workers and np.isfinite(spin))
    if "other" in totals.profile.kinds.values():  # a row for a library's own threads
        busy = processes["other_threads_cpu_seconds"] / processes["wall_seconds"]
        has_unseen = bool((busy > _SERIAL_LIMIT).any())
    inferred = is_long & ~cleared & has_unseen
    is_outside = groups.keys["section"].map(totals.profile.kinds).isin(["serial", "other"])
    return groups.having(alone & (helped | observed | inferred)) & ~is_outside.to_numpy()


def _unreached_seconds(totals: Totals) -> Floats:
    """For each team section, the CPU time that the team calls missed, or 0 if it is slight."""
    groups, team = totals.groups, totals.groups.column("team")
    if groups.by == "thread" or not team.any():
        return np.zeros(totals.shape[0])
    other = groups.over_ranks(team * groups.column("other_cpu_seconds"), "sum")
    task_seconds = totals.input("task-clock") / 1e9
    own = np.where(known(task_seconds), task_seconds, totals.input("thread_seconds"))
    other, own = mean_where(other, groups.holds("team")), mean_where(own, totals.present)
    return np.where(other > np.maximum(_TEAM_LIMIT * own, _SPIN_SECONDS["passive"]), other, 0)
