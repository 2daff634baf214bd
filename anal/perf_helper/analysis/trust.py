"""Finds what cannot be trusted: as notes on values, and as notices on sections."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from perf_helper.analysis.totals import ZERO_REASON, Totals
from perf_helper.model.arrays import Floats, Mask, known, mean_where
from perf_helper.model.catalog import Formula
from perf_helper.model.notes import Notes
from perf_helper.model.notices import Notice, some_of

PASS_TOLERANCE = 0.05
OVERHEAD_LIMIT = 0.02
TIME_VARIABLES = frozenset({"seconds", "thread_seconds", "self_seconds", "host_seconds"})
SCOPE_NOTES = {
    "host": "includes everything else on the host's sockets",
    "node": "covers whole NUMA nodes (CMGs), other threads and processes included",
}
_MAY_LACK_THREADS = "the log is cut off, so threads or ranks may be missing"
_OPEN = "a call was started and never stopped, and is left out"


class Doubts:
    """One mask over the groups for each kind of doubt."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        rows, cycles = totals.log.rows, totals.input(totals.cycles_name)
        thread_seconds = totals.input("thread_seconds")
        compared = {
            "cycles": cycles,
            "time": np.where(totals.time_from_cycles[:, None], np.nan, totals.input("seconds")),
            "calls": totals.input("calls"),
            "threads": totals.input("threads"),
        }
        self.disagree = {what: _disagree(values) for what, values in compared.items()}
        with np.errstate(all="ignore"):
            self.top_ghz = np.fmax.reduce(cycles / thread_seconds / 1e9, axis=1)
            overhead = totals.input("pair_seconds") / thread_seconds
        limit = totals.log.cpu.constant("max_ghz") or np.inf
        self.impossible_clock = (self.top_ghz > limit) & ~totals.time_from_cycles
        self.costly = mean_where(overhead, totals.present) > OVERHEAD_LIMIT
        self.team = totals.any_row(rows["team"].to_numpy() == 1)
        self.open = totals.any_row(rows["open"].to_numpy() == 1)
        self.parallel = (totals.input("threads") > 1).any(axis=1)

    def annotate(self, notes: Notes, formula: Formula, groups: Mask, combined: bool) -> None:
        """Note the doubts about `formula`, in the groups that used it."""
        totals = self.totals
        if combined:
            notes.add(groups, "combined across passes", "estimate")
        # A ratio within each pass holds whatever their lengths; a plain mean of them does not.
        means = {"seconds": "time", "self_seconds": "time", "calls": "calls"}
        averaged = {**means, totals.cycles_name: "cycles"}.get(str(formula.expression))
        for what, disagree in self.disagree.items():
            if combined or what == averaged or (what == "threads" and not formula.events):
                status = "suspect" if combined else "estimate"
                notes.add(groups & disagree, "passes disagree by over 5%", status, what)
        if formula.variables & TIME_VARIABLES:
            text = f"time is estimated from cycles at {totals.ghz or 0:g} GHz"
            notes.add(groups & totals.time_from_cycles, text, "estimate")
            text = "the clock is impossible, so the timing cannot be trusted"
            notes.add(groups & self.impossible_clock, text, "suspect")
        if "threads" in formula.variables:
            text = "team calls: every thread's time includes waiting for the others"
            notes.add(groups & self.team & self.parallel, text, "suspect")
        if "pair_seconds" in formula.variables:
            notes.add(groups & self.costly, "above 2%: measuring disturbs this section")
        for scope in sorted({totals.log.event(name).scope for name in formula.events} - {"thread"}):
            notes.add(groups, SCOPE_NOTES[scope])
        self.annotate_any(notes, groups)

    def annotate_any(self, notes: Notes, groups: Mask) -> None:
        """The doubts that touch every value of a group."""
        notes.add(groups & self.totals.may_lack_threads, _MAY_LACK_THREADS, "suspect")
        notes.add(groups & self.open, _OPEN, "estimate")

    def notices(self) -> list[Notice]:
        """For totals by section."""
        sections = self.totals.keys["section"].to_numpy()
        return [
            Notice(code, text, tuple(sections[groups].tolist()))
            for code, groups, text in self._findings()
            if groups.any()
        ]

    def _findings(self) -> Iterator[tuple[str, Mask, str]]:
        totals = self.totals
        for what, groups in self.disagree.items():
            text = f"passes disagree by over 5% in {what}. Distrust what is combined across them."
            yield "passes-disagree", groups, text
        fastest = self.top_ghz[self.impossible_clock].max(initial=0)
        text = f"cycles over time gives an impossible {fastest:.3g} GHz."
        yield "impossible-clock", self.impossible_clock, f"{text} The timing cannot be trusted."
        yield from self._zero_events()
        text = "a pass that lacks some threads or ranks is left out."
        yield "short-pass", totals.lost_a_pass, text
        yield (
            "cut-off",
            totals.may_lack_threads & totals.present.any(axis=1),
            f"{_MAY_LACK_THREADS}.",
        )
        yield "open", self.open, f"{_OPEN}."
        text = "start and stop take over 2% of the time. Mark a larger piece of code."
        yield "overhead", self.costly, text
        yield from self._waiting()
        if totals.ghz:
            text = (
                f"the log has no times, so time is cycles over {totals.ghz:g} GHz (see --ghz). "
                "Passes are inferred, and processes without a rank count as repeats."
            )
        else:
            text = "the log has no times. Give --ghz to derive them from cycles."
        yield "no-time", totals.time_from_cycles, text

    def _zero_events(self) -> Iterator[tuple[str, Mask, str]]:
        events = defaultdict(list)
        for name, gaps in self.totals.gaps.items():
            for groups, reason in gaps:
                if reason == ZERO_REASON:
                    events[tuple(groups)].append(name)
        for key, names in events.items():
            text = (
                f"{some_of(names)} read 0, which is impossible. Emulators and small cloud "
                "instances filter events. What rests on them is withheld."
            )
            yield "zero-event", np.array(key), text

    def _waiting(self) -> Iterator[tuple[str, Mask, str]]:
        policies = set(self.totals.log.processes["wait"])
        spinning = (
            "Waiting threads spin, which adds to their cycles and instructions. "
            "With OMP_WAIT_POLICY=passive, cycles by thread show the imbalance."
        )
        text = "with the team calls, every thread's time includes waiting, which hides imbalance."
        advice = spinning if policies & {"active", "default"} else "Compare cycles by thread."
        yield "wait-policy", self.team & self.parallel, f"{text} {advice}"
        if "active" in policies:
            text = "a barrier inside the section would hide imbalance."
            yield "wait-policy", ~self.team & self.parallel, f"{text} {spinning}"


def _disagree(values: Floats) -> Mask:
    least, most = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    result: Mask = known(least) & (most > least * (1 + PASS_TOLERANCE))
    return result
