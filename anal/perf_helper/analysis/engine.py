"""Applies formulas to totals, for all groups at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from perf_helper.analysis.combine import LEAST_NOISE, Combination, across_passes, within_passes
from perf_helper.analysis.estimates import TOO_VAGUE, within_range
from perf_helper.analysis.times import TIME_VARIABLES
from perf_helper.analysis.totals import Totals
from perf_helper.analysis.trust import Doubts
from perf_helper.model.arrays import Floats, Mask, known, mean_where
from perf_helper.model.bounds import Bounded
from perf_helper.model.catalog import Formula, Metric
from perf_helper.model.events import is_raw_code
from perf_helper.model.formula import names
from perf_helper.model.notes import Causes, Notes
from perf_helper.model.reasons import Reason

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Result:
    """One metric or count, in every group."""

    bounded: Bounded
    samples: Floats  # groups by passes: the value from each pass or repeat alone
    notes: Notes

    @property
    def values(self) -> Floats:
        return self.bounded.values


@dataclass(frozen=True)
class _Origin:
    """How some groups came by their values."""

    formula: Formula
    groups: Mask
    combination: Combination
    is_combined: bool


def derive(metric: Metric, totals: Totals, doubts: Doubts) -> Result:
    origins, waiting = _choose_origins(metric, totals)
    notes = Notes(totals.shape[0])
    _explain_missing(metric, totals, waiting, notes)
    withheld = waiting
    for groups, reason in _unsound(metric, totals, origins):
        notes.add(groups & ~withheld, reason, "missing")
        withheld = withheld | groups

    bounded = Bounded.exact(np.full(totals.shape[0], np.nan))
    samples = np.full(totals.shape, np.nan)
    for origin in origins:
        groups, combination = origin.groups & ~withheld, origin.combination
        bounded = combination.result.where(groups, bounded)
        samples[groups] = combination.samples[groups]
        doubts.annotate(notes, origin.formula, groups, combination.passes, origin.is_combined)
        for remark in origin.formula.remarks:
            notes.add(groups, Reason("remark", remark))
        _check_range(metric, combination, groups, notes)
    if totals.estimates:
        totals.estimates.offer_exact_run(notes, metric.group)
        bounded = within_range(metric, bounded)
    return Result(bounded, samples, notes)


def _choose_origins(metric: Metric, totals: Totals) -> tuple[list[_Origin], Mask]:
    """Also gives the groups that no formula serves."""
    origins, waiting = [], totals.everywhere
    # Any alternative that one pass holds whole beats the best one pieced together.
    for is_combined, method in ((False, within_passes), (True, across_passes)):
        for formula in metric.formulas:
            if waiting.any() and all(name in totals.inputs for name in names(formula.expression)):
                combination = method(formula, totals)
                groups = waiting & combination.possible
                if groups.any():
                    origins.append(_Origin(formula, groups, combination, is_combined))
                    waiting = waiting & ~groups
    return origins, waiting


def _check_range(metric: Metric, combination: Combination, groups: Mask, notes: Notes) -> None:
    """Only a value that noise cannot have put outside its range is suspect."""
    values, low, high = combination.result
    excess = np.maximum(metric.low - values, values - metric.high)
    outside = groups & (excess > _ROUNDING)
    if not outside.any():
        return
    excused = (high >= metric.low) & (low <= metric.high)
    if np.isfinite(metric.high - metric.low):
        # Rare events vary far more than passes do, but not by more than that share of the whole.
        excused |= excess <= np.fmax(combination.noise, LEAST_NOISE) * (metric.high - metric.low)
    limits = f"{metric.low:g} to {metric.high:g}"
    notes.add(outside & excused, Reason("noise", limits))
    notes.add(outside & ~excused, Reason("out-of-range", limits), "suspect")


def average_count(name: str, totals: Totals, doubts: Doubts) -> Result:
    """An event's raw count, averaged over the passes that have it."""
    samples = totals.counts.get(name, totals.input(name))
    passes = totals.best(known(samples))
    values = mean_where(samples, passes)
    counted, notes = known(values), Notes(len(values))
    notes.add_first(_after_unfinished(totals, ~counted, notes), totals.reasons(name), "")
    unusable = counted & (known(samples) & ~known(totals.input(name))).any(axis=1)
    for groups, reason in totals.unfit.get(name, []):
        notes.add(unusable & groups, reason, "suspect")

    event, keys = totals.log.event(name), totals.log.event_keys.get(name, {})
    if is_raw_code(name) or not event.verified:
        notes.add(counted, Reason("undocumented", totals.log.cpu.core or "this CPU"), "suspect")
    if "scale" in keys:
        notes.add(counted, Reason("scale", f"{keys['scale']} {keys.get('unit', 'units')}"))
    doubts.annotate_inputs(notes, counted, [name], passes)
    bounded = Bounded.exact(values)
    if totals.estimates:
        bounded = totals.estimates.widen(name, bounded, passes)
    return Result(bounded, samples, notes)


def _unsound(metric: Metric, totals: Totals, origins: list[_Origin]) -> Causes:
    """Where every input is there, and still the result means nothing."""
    unsound = []
    for origin in origins:
        formula = origin.formula
        if formula.events == {totals.cycles_name} and formula.variables & TIME_VARIABLES:
            unsound.append((origin.groups & totals.times.from_cycles, Reason("no-measured-time")))
        if formula.events == {"task-clock"} and "thread_seconds" in formula.variables:
            # In one total for all threads, the first stands in for the second.
            summed = totals.groups.any_row(totals.groups.column("summed") == 1)
            unsound.append((origin.groups & summed, Reason("summed")))
    if metric.guard and origins:
        guard = within_passes(metric.guard, totals).result.values
        unsound.append((guard == 0, Reason("guard", metric.guard_note)))
    for origin in origins:
        undefined = ~known(origin.combination.result.values)
        unsound.append((origin.groups & undefined, Reason("zero-divisor")))
        if totals.estimates:
            combination = origin.combination
            vague = totals.estimates.too_vague(
                metric, origin.formula, combination.result, combination.passes
            )
            unsound.append((origin.groups & vague, TOO_VAGUE))
    return unsound


def _after_unfinished(totals: Totals, groups: Mask, notes: Notes) -> Mask:
    """Note the groups that never completed a call, and give the rest."""
    notes.add(groups & ~totals.finished, Reason("never-completed"), "missing")
    return groups & totals.finished


def _explain_missing(metric: Metric, totals: Totals, groups: Mask, notes: Notes) -> None:
    groups = _after_unfinished(totals, groups, notes)
    if not groups.any():
        return

    def distance(formula: Formula) -> tuple[bool, bool]:
        asked = formula.events <= {*totals.log.counts, *totals.log.event_keys}
        return not asked, formula.events != metric.events

    # Of the alternatives, explain the one that the run tried for.
    formula = min(metric.formulas, key=distance)
    lacks_event = ~totals.everywhere
    for name in sorted(names(formula.expression), key=lambda name: name in formula.variables):
        lacking = groups & ~known(totals.input(name)).any(axis=1)
        if name in formula.events:
            notes.add_first(lacking, totals.reasons(name), totals.log.event(name).label or name)
            lacks_event = lacks_event | lacking
        else:
            notes.add_first(lacking & ~lacks_event, totals.reasons(name), "")
