"""Applies formulas to totals, for all groups at once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from perf_helper.analysis.times import TIME_VARIABLES
from perf_helper.analysis.totals import Totals
from perf_helper.analysis.trust import Doubts
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import Formula, Metric
from perf_helper.model.events import is_raw_code
from perf_helper.model.formula import evaluate, names
from perf_helper.model.notes import Causes, Notes
from perf_helper.model.reasons import Reason

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Result:
    """One metric or count, in every group."""

    values: Floats
    samples: Floats  # groups by passes: the value from each pass or repeat alone
    notes: Notes


def derive(metric: Metric, totals: Totals, doubts: Doubts) -> Result:
    size = totals.shape[0]
    values, samples = np.full(size, np.nan), np.full(totals.shape, np.nan)
    origins = []
    waiting = totals.everywhere
    # Any alternative that one pass holds whole beats the best one pieced together.
    for combined, method in ((False, _within_passes), (True, _across_passes)):
        for formula in metric.formulas:
            if waiting.any() and all(name in totals.inputs for name in names(formula.expression)):
                possible, own_values, own_samples = method(formula, totals)
                groups = waiting & possible
                values[groups], samples[groups] = own_values[groups], own_samples[groups]
                origins.append((formula, groups, combined))
                waiting = waiting & ~groups

    notes = Notes(size)
    _explain_missing(metric, totals, waiting, notes)
    withheld = waiting
    for groups, reason in _unsound(metric, totals, values, origins):
        notes.add(groups & ~withheld, reason, "missing")
        withheld = withheld | groups
    values[withheld], samples[withheld] = np.nan, np.nan
    for formula, groups, combined in origins:
        doubts.annotate(notes, formula, groups & ~withheld, combined)
    outside = (values < metric.low - _ROUNDING) | (values > metric.high + _ROUNDING)
    notes.add(outside, Reason("out-of-range", f"{metric.low:g} to {metric.high:g}"), "suspect")
    return Result(values, samples, notes)


def average_count(name: str, totals: Totals, doubts: Doubts) -> Result:
    """An event's raw count, averaged over the passes that have it."""
    samples = totals.counts.get(name, totals.input(name))
    values = mean_where(samples, totals.best(known(samples)))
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
    doubts.annotate_inputs(notes, counted, [name])
    return Result(values, samples, notes)


def _compute(formula: Formula, inputs: Mapping[str, Floats], like: Floats | Mask) -> Floats:
    with np.errstate(all="ignore"):
        values = evaluate(
            formula.expression,
            lambda term: inputs[term] if isinstance(term, str) else np.float64(term),
        )
    return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), like.shape)


def _within_passes(formula: Formula, totals: Totals) -> tuple[Mask, Floats, Floats]:
    """Average each input over the passes that hold all of them."""
    inputs = {name: totals.input(name) for name in names(formula.expression)}
    whole = totals.present.copy()
    for matrix in inputs.values():
        whole &= known(matrix)
    whole = totals.best(whole)
    possible = in_any_pass(whole)
    means = {name: mean_where(matrix, whole) for name, matrix in inputs.items()}
    samples = np.where(whole, _compute(formula, inputs, whole), np.nan)
    return possible, _compute(formula, means, possible), samples


def _across_passes(formula: Formula, totals: Totals) -> tuple[Mask, Floats, Floats]:
    inputs = _normalised_inputs(formula, totals, totals.present)
    possible = totals.everywhere
    for values in inputs.values():
        possible &= known(values)
    samples = np.full(totals.shape, np.nan)
    repeats = np.array([each.repeat for each in totals.log.passes])
    for repeat in range(repeats.max() + 1):
        own = _normalised_inputs(formula, totals, totals.present & (repeats == repeat))
        samples[:, repeat] = _compute(formula, own, possible)
    return possible, _compute(formula, inputs, possible), samples


def _normalised_inputs(formula: Formula, totals: Totals, passes: Mask) -> dict[str, Floats]:
    """Scale each event from its own pass's length to the mean length of the passes involved."""
    events = formula.events - {totals.cycles_name}
    involved = np.zeros(totals.shape, bool)
    for name in events:
        involved |= passes & known(totals.input(name))

    def typical(name: str) -> Floats:
        mean = mean_where(totals.input(name), involved)
        return np.where(known(mean), mean, mean_where(totals.input(name), passes))

    inputs = {name: typical(name) for name in (formula.events | formula.variables) - events}
    for name in events:
        # A host's count follows its own timer, where the formula divides by that.
        timed = totals.log.event(name).scope == "host" and "host_seconds" in formula.variables
        length = "host_seconds" if timed else totals.cycles_name
        with np.errstate(all="ignore"):
            scale = typical(length)[:, None] / totals.input(length)
        scaled = totals.input(name) * np.where(np.isfinite(scale), scale, 1)
        inputs[name] = mean_where(scaled, passes)
    return inputs


def _unsound(
    metric: Metric, totals: Totals, values: Floats, origins: list[tuple[Formula, Mask, bool]]
) -> Causes:
    """Where every input is there, and still the result means nothing."""
    unsound = []
    for formula, groups, _ in origins:
        if formula.events == {totals.cycles_name} and formula.variables & TIME_VARIABLES:
            unsound.append((groups & totals.times.from_cycles, Reason("no-measured-time")))
    if metric.guard and origins:
        possible, guard, _ = _within_passes(metric.guard, totals)
        unsound.append((possible & (guard == 0), Reason("guard", metric.guard_note)))
    return [*unsound, (~known(values), Reason("zero-divisor"))]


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
