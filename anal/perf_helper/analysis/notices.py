"""Chooses the notices of a report. model/notices.py words them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from perf_helper.analysis.columns import Column
from perf_helper.analysis.counts import IMPOSSIBLE_ZERO
from perf_helper.analysis.estimates import TOO_VAGUE
from perf_helper.analysis.totals import Totals
from perf_helper.analysis.trust import OVERHEAD_LIMIT, Doubts
from perf_helper.model.arrays import Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import Catalog
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.record import Record
from perf_helper.readers.selftest import SelfTest

_SLIGHT_SHARE = 0.001  # of the wall time: overhead below it is noted on the value only
_OPEN_SHARE = 0.05  # of the wall time: the most by which unmarked time may be unknown in silence
_NAMED_SHARE = 0.05  # of the longest section. Short ones are disturbed all the time.


def log_notices(log: Record, catalog: Catalog, selftest: SelfTest | None) -> Iterator[Notice]:
    yield from log.notices
    yield from (Notice("formula", text) for text in catalog.warnings)
    refused = defaultdict(list)
    for name, refusal in sorted(log.refusals.items()):
        refused[refusal].append(log.event(name).label or log.spellings.get(name, name))
    for refusal, names in refused.items():
        yield notice("not-counted", some_of(names), refusal.text)
    if selftest and selftest.failed:
        yield notice("selftest", some_of(selftest.failed), selftest.path)
    for section, spellings in log.names.items():
        if len(spellings) > 1:
            yield notice(
                "two-names", some_of(f'"{name}"' for name in spellings), sections=(section,)
            )
    formulas = (formula for metric in catalog.metrics.values() for formula in metric.formulas)
    if log.guessed_sve and any(
        "sve_bits" in formula.variables and formula.events <= set(log.counts)
        for formula in formulas
    ):
        yield notice("guessed-sve", f"{log.cpu.constant('sve_bits'):g}")


def library_notices(log: Record, others: list[Notice]) -> Iterator[Notice]:
    """The library's own messages, except those that a refusal or another notice repeats."""
    said = {refusal.code for refusal in log.refusals.values()} | {each.code for each in others}
    said |= {"no-finalize", "left-open"}  # one changes no value, and the rows tell of the other
    return (
        Notice("library", note.text) for note in log.notes if note.text and note.code not in said
    )


def unmarked_notices(wall: pd.Series[float]) -> Iterator[Notice]:
    least, most = wall["least_unmarked"], wall["most_unmarked"]
    if most - least > _OPEN_SHARE * wall["wall_seconds"]:
        yield notice("unmarked-estimate", f"{least:.3g}", f"{most:.3g}")


def vague_notices(metrics: Iterable[Column]) -> Iterator[Notice]:
    """A finding that rests on one of these is missing, too."""
    names = [each.labels["metric"] for each in metrics if each.noted(TOO_VAGUE.code).any()]
    if names:
        yield notice("not-carried vague", some_of(names))


def section_notices(doubts: Doubts) -> Iterator[Notice]:
    """`doubts` are by section."""
    sections = doubts.totals.groups.keys["section"].to_numpy()
    estimates = doubts.totals.estimates
    if estimates and estimates.carried:
        yield notice("one-run", estimates.smallest_sample())
    for groups, key, detail in _candidates(doubts):
        if groups.any():
            yield notice(key, detail, sections=tuple(sections[groups].tolist()))


def _candidates(doubts: Doubts) -> Iterator[tuple[Mask, str, str]]:
    """The groups that each notice holds for, its key and its detail, the gravest first."""
    totals, groups = doubts.totals, doubts.totals.groups
    yield in_any_pass(groups.left_out), "short-pass", ""
    yield doubts.unfinished, "unfinished", ""
    yield doubts.open, "open", ""
    missed = np.bincount(groups.column("pass"), np.nan_to_num(groups.column("missed")))
    yield doubts.missed, "missed-stop", f"{missed.max():,.0f}"
    yield doubts.dropped, "dropped", ""
    yield doubts.one_thread, "one-thread", ""
    if totals.estimates:
        yield totals.estimates.withheld(totals.counts), "not-carried", ""
    yield doubts.unreached_seconds > 0, "unreached", f"{doubts.unreached_seconds.sum():.3g}"
    yield from _disturbed(totals)
    for what, disagree in doubts.disagree.items():
        yield disagree, "passes-disagree", what
    fastest = doubts.top_ghz[doubts.impossible_clock].max(initial=0)
    yield doubts.impossible_clock, "impossible-clock", f"{fastest:.3g}"

    zero_events = defaultdict(list)
    for name, causes in totals.unfit.items():
        for zero, reason in causes:
            if reason == IMPOSSIBLE_ZERO:
                zero_events[tuple(zero)].append(name)
    for key, names in zero_events.items():
        yield np.array(key), "zero-event", some_of(names)

    own_cost = groups.sum(groups.column("calls") * groups.column("pair_ns") / 1e9, groups.used)
    limit = OVERHEAD_LIMIT * mean_where(totals.input("thread_seconds"), totals.present)
    nests = groups.any_row(~groups.has("self", "all") | (groups.column("helped") > 0))
    inherited = nests & ~doubts.team & (mean_where(own_cost, totals.present) <= limit)
    per_thread = mean_where(totals.input("pair_seconds") / totals.input("threads"), totals.present)
    slight = per_thread < _SLIGHT_SHARE * totals.log.processes["wall_seconds"].max()
    yield doubts.costly & ~slight & ~inherited, "overhead", ""
    yield doubts.costly & ~slight & inherited, "overhead nested", ""

    team_key = "wait-policy team-spinning" if doubts.spinning else "wait-policy team"
    yield doubts.hidden_balance, team_key, ""
    if "active" in set(totals.log.processes["wait"]):
        measured = in_any_pass(known(totals.input("wait_seconds")))
        yield doubts.threaded & ~doubts.team & ~measured, "wait-policy barrier", ""
    time_key = "no-time" if totals.ghz else "no-time no-clock"
    yield totals.times.from_cycles, time_key, f"{totals.ghz or 0:g}"


def _disturbed(totals: Totals) -> Iterator[tuple[Mask, str, str]]:
    """One notice for each set of disturbed passes, with the times of its longest section."""
    seconds = totals.input("elapsed_seconds")
    usual = np.nan_to_num(mean_where(seconds, totals.best(totals.present)))
    named = in_any_pass(totals.disturbed) & (usual >= _NAMED_SHARE * usual.max())
    for passes in np.unique(totals.disturbed[named], axis=0):
        groups = named & (totals.disturbed == passes).all(axis=1)
        longest = np.argmax(usual * groups)
        times = (
            f"{totals.log.passes[number].label} ({seconds[longest, number]:.3g} s)"
            for number in np.flatnonzero(passes).tolist()
        )
        yield groups, "disturbed", f"{some_of(times)}, against the usual {usual[longest]:.3g} s"
