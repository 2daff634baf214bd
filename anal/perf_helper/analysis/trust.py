"""Finds what cannot be trusted, and notes it on the values."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from perf_helper.analysis.agreement import disagreement
from perf_helper.analysis.times import ELAPSED_VARIABLES, TIME_VARIABLES
from perf_helper.analysis.totals import Totals
from perf_helper.analysis.uncounted import counts_one_thread, unreached_seconds
from perf_helper.model.arrays import Mask, in_any_pass, mean_where
from perf_helper.model.catalog import Formula
from perf_helper.model.formula import evaluate, names
from perf_helper.model.notes import Notes
from perf_helper.model.reasons import Reason

PASS_TOLERANCE = 0.05
OVERHEAD_LIMIT = 0.02
CLEAR_IMBALANCE = 1.2
_SUMMED_VARIABLES = ("thread_seconds", "pair_seconds", "threads", "nodes")
_MEANS = {"elapsed_seconds": "time", "seconds": "time", "self_seconds": "time", "calls": "calls"}


class Doubts:
    """One mask over the groups for each kind of doubt."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        groups, log = totals.groups, totals.log
        cycles, thread_seconds = totals.input(totals.cycles_name), totals.input("thread_seconds")
        from_cycles, best = totals.times.from_cycles, totals.best(totals.present)
        self._compared = {
            "cycles": cycles,
            "time": np.where(from_cycles[:, None], np.nan, totals.input("elapsed_seconds")),
            "calls": totals.input("calls"),
            "threads": totals.input("threads"),
        }
        self.disagree = {what: self._disagree(what, best) for what in self._compared}
        with np.errstate(all="ignore"):
            self.top_ghz = np.fmax.reduce(cycles / thread_seconds / 1e9, axis=1)
            overhead = totals.input("pair_seconds") / thread_seconds
        limit = log.cpu.constant("max_ghz") or np.inf
        self.impossible_clock = (self.top_ghz > limit) & ~from_cycles
        self.costly = mean_where(overhead, totals.present) > OVERHEAD_LIMIT

        whole = totals.present & ~np.array([each.lost_rows for each in log.passes])
        self.cut_off = ~in_any_pass(whole) & in_any_pass(totals.present) & (groups.by != "thread")
        running, missed = groups.column("open_seconds") > 0, groups.column("missed") > 0
        self.unfinished = in_any_pass((groups.tally(running) > 0) & best)
        left_open = groups.any_row((groups.column("open") == 1) & ~missed)
        self.open, self.missed = left_open & ~groups.any_row(running), groups.any_row(missed)
        self.dropped = groups.any_row(groups.column("dropped") == 1)
        self.one_thread = counts_one_thread(totals)
        self.unreached_seconds = unreached_seconds(totals)

        self.team = groups.any_row(groups.column("team") == 1)
        self.threaded = groups.any_row(groups.column("thread") > 0) & in_any_pass(
            totals.input("threads") > 1
        )
        self.spinning = bool(log.processes["wait"].isin(["active", "default"]).any())
        # Spinning can only hide imbalance, so what shows in spite of it is real.
        shows = mean_where(totals.input("thread_imbalance"), best) >= CLEAR_IMBALANCE
        sound = totals.times.from_cpu_time & (shows | (not self.spinning))
        self.hidden_balance = self.team & self.threaded & ~sound

    def annotate(
        self, notes: Notes, formula: Formula, groups: Mask, passes: Mask, combined: bool
    ) -> None:
        """Note the doubts about `formula`, in the groups that computed it from `passes`."""
        totals, variables = self.totals, formula.variables
        if combined:
            notes.add(groups, Reason("combined"), "estimate")
        for what in self._must_agree(formula, combined):
            status = "suspect" if combined else "estimate"
            notes.add(
                groups & self._disagree(what, passes), Reason("passes-disagree"), status, what
            )
        if variables & TIME_VARIABLES:
            reason = Reason("time-from-cycles", f"{totals.ghz or 0:g}")
            notes.add(groups & totals.times.from_cycles, reason, "estimate")
            notes.add(groups & self.impossible_clock, Reason("impossible-clock"), "suspect")
        if "threads" in variables and not formula.events:
            notes.add(groups & self.team & self.threaded, Reason("team-waits"), "suspect")
        if "thread_imbalance" in variables:
            notes.add(groups & self.threaded & totals.times.from_cpu_time, Reason("from-cpu-time"))
            notes.add(groups & self.hidden_balance, Reason("team-waits"), "suspect")
            notes.add(groups & (self.unreached_seconds > 0), Reason("unreached"), "suspect")
        if "pair_seconds" in variables:
            notes.add(groups & self.costly, Reason("costly"))
        if "sve_bits" in variables and totals.log.guessed_sve:
            notes.add(groups, Reason("guessed-sve", f"{totals.log.cpu.constant('sve_bits'):g}"))
        self.annotate_inputs(notes, groups, names(formula.expression), passes, _is_sum(formula))

    def annotate_inputs(
        self, notes: Notes, groups: Mask, inputs: Iterable[str], passes: Mask, is_sum: bool = True
    ) -> None:
        """The doubts about whatever rests on `inputs`. A ratio survives a lack of threads."""
        totals, inputs = self.totals, sorted(inputs)
        log, lacking = totals.log, "suspect" if is_sum else "ok"
        events = [name for name in inputs if name in totals.counts]
        for scope in sorted({log.event(name).scope for name in events} - {"thread"}):
            notes.add(groups, Reason(scope))
        if any(log.event(name).scope == "thread" for name in events):
            notes.add(groups & self.one_thread, Reason("one-thread"))
            notes.add(groups & (self.unreached_seconds > 0), Reason("unreached"), lacking)
        if totals.estimates:
            totals.estimates.annotate(notes, groups, events, passes)
        if log.with_kernel.intersection(events):
            notes.add(groups, Reason("with-kernel"))
        for name in events:
            if name in log.coverage:
                coverage = log.coverage[name]
                reason = Reason("multiplexed", f"{coverage.values.min(initial=1):.0%}")
                notes.add(groups & totals.groups.any_row(coverage.rows), reason, "estimate", name)
        for reason, flawed in totals.flaws.items():
            status = lacking if reason.code == "lacks-rank" else "estimate"
            notes.add(groups & in_any_pass(passes & flawed), reason, status)
        notes.add(groups & self.cut_off, Reason("cut-off"), "suspect")
        notes.add(groups & self.open, Reason("open"), "estimate")
        notes.add(groups & self.missed, Reason("missed-stop"))
        notes.add(groups & self.dropped, Reason("dropped"), "estimate")
        if ELAPSED_VARIABLES.intersection(inputs):
            notes.add(groups & self.unfinished, Reason("unfinished"), "estimate")
        else:
            notes.add(groups & self.unfinished, Reason("finished-calls"))

    def _disagree(self, what: str, passes: Mask) -> Mask:
        result: Mask = disagreement(self._compared[what], passes) > PASS_TOLERANCE
        return result

    def _must_agree(self, formula: Formula, combined: bool) -> list[str]:
        """A ratio within each pass holds whatever their lengths; a plain mean of them does not."""
        cycles = self.totals.cycles_name
        if combined:
            by_time = formula.variables & TIME_VARIABLES or cycles not in self.totals.inputs
            return [what for what in self._compared if what != "time" or by_time]
        averaged = {**_MEANS, cycles: "cycles"}.get(str(formula.expression))
        return [*filter(None, [averaged]), *([] if formula.events else ["threads"])]


def _is_sum(formula: Formula) -> bool:
    """Whether the value changes when twice as many threads each do the same work."""
    samples = {name: np.sqrt(2.0 + n) for n, name in enumerate(names(formula.expression))}

    def value(threads: int) -> float:
        inputs: dict[float | str, float] = {
            name: sample * (threads if name in (*formula.events, *_SUMMED_VARIABLES) else 1)
            for name, sample in samples.items()
        }
        with np.errstate(all="ignore"):
            return float(
                evaluate(formula.expression, lambda term: np.float64(inputs.get(term, term)))
            )

    return not math.isclose(value(1), value(2))
