"""The two ways to give a formula its inputs: from passes that hold them all, or from several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from perf_helper.analysis.agreement import disagreement
from perf_helper.analysis.times import TIME_VARIABLES
from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, mean_where
from perf_helper.model.bounds import Bounded, compute, compute_bounded
from perf_helper.model.catalog import Formula
from perf_helper.model.formula import names

# Even passes of equal length differ a little, and so do the moments at which counters are read.
LEAST_NOISE = 0.001


@dataclass(frozen=True)
class Combination:
    """One formula in every group."""

    possible: Mask  # the groups that have its inputs
    result: Bounded
    samples: Floats  # groups by passes: the value from each pass or repeat alone
    passes: Mask  # groups by passes: what the result rests on
    noise: Floats  # the share by which each count may be off


def within_passes(formula: Formula, totals: Totals) -> Combination:
    """Average each input over the passes that hold all of them."""
    inputs = {name: totals.input(name) for name in names(formula.expression)}
    whole = totals.present.copy()
    for matrix in inputs.values():
        whole &= known(matrix)
    passes = totals.best(whole)
    means = {name: mean_where(matrix, passes) for name, matrix in inputs.items()}
    # The spread keeps the disturbed passes, or a busy machine would look steady.
    sampled = passes | (whole & totals.disturbed)
    samples = np.where(sampled, compute(formula.expression, inputs), np.nan)

    noise = np.zeros(totals.shape[0])
    only_disturbed = in_any_pass(passes & totals.disturbed)
    if only_disturbed.any():
        noise = np.where(only_disturbed, _noise(formula, totals, passes), 0)
    result = _bounded(formula, totals, means, passes, noise)
    return Combination(in_any_pass(passes), result, samples, passes, noise)


def across_passes(formula: Formula, totals: Totals) -> Combination:
    """Take each event from the passes that have it, scaled to a common length."""
    inputs, passes = _normalised_inputs(formula, totals, totals.present)
    possible = totals.everywhere
    for values in inputs.values():
        possible &= known(values)
    samples = np.full(totals.shape, np.nan)
    repeats = np.array([each.repeat for each in totals.log.passes])
    for repeat in range(repeats.max() + 1):
        own, _ = _normalised_inputs(formula, totals, totals.present & (repeats == repeat))
        samples[:, repeat] = compute(formula.expression, own)
    noise = np.maximum(_noise(formula, totals, passes), LEAST_NOISE)
    result = _bounded(formula, totals, inputs, passes, noise)
    return Combination(possible, result, samples, passes, noise)


def _normalised_inputs(
    formula: Formula, totals: Totals, passes: Mask
) -> tuple[dict[str, Floats], Mask]:
    """Scale each event from its own pass's length to the mean length of the passes involved."""
    events = formula.events - {totals.cycles_name}
    sources = {name: totals.best(passes & known(totals.input(name))) for name in events}
    involved = np.zeros(totals.shape, bool)
    for own in sources.values():
        involved |= own
    sound = totals.best(involved)

    def lenders(name: str) -> Mask:
        """The passes involved that have it, or else any that do."""
        having = passes & known(totals.input(name))
        near = having & sound
        return np.where(in_any_pass(near)[:, None], near, totals.best(having))

    def typical(name: str) -> Floats:
        return mean_where(totals.input(name), lenders(name))

    inputs = {}
    for name in (formula.events | formula.variables) - events:
        inputs[name] = typical(name)
        involved = involved | lenders(name)
    for name, own in sources.items():
        # A host's count follows its own timer, where the formula divides by that.
        timed = totals.log.event(name).scope == "host" and "host_seconds" in formula.variables
        length = "host_seconds" if timed else totals.cycles_name
        with np.errstate(all="ignore"):
            scale = typical(length)[:, None] / totals.input(length)
        inputs[name] = mean_where(totals.input(name) * np.where(np.isfinite(scale), scale, 1), own)
    return inputs, involved


def _noise(formula: Formula, totals: Totals, passes: Mask) -> Floats:
    """How far these passes differ in length: from each other or, if disturbed, from sound ones."""
    is_disturbed = in_any_pass(passes & totals.disturbed)[:, None]
    compared = passes | (totals.best(totals.present) & is_disturbed)
    cycles, seconds = (
        disagreement(totals.input(name), compared) for name in (totals.cycles_name, "seconds")
    )
    if formula.variables & TIME_VARIABLES:
        return np.asarray(np.fmax(cycles, seconds))
    return np.where(known(cycles), cycles, seconds)


def _bounded(
    formula: Formula, totals: Totals, inputs: Mapping[str, Floats], passes: Mask, noise: Floats
) -> Bounded:
    bounded = {name: Bounded.exact(values) for name, values in inputs.items()}
    if noise.any():
        for name in formula.events - {totals.cycles_name}:
            count = inputs[name]
            bounded[name] = Bounded(count, count / (1 + noise), count * (1 + noise))
    if totals.estimates:
        for name in formula.events:
            bounded[name] = totals.estimates.widen(name, bounded[name], passes)
    return compute_bounded(formula.expression, bounded)
