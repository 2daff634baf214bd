"""Applies formulas to the totals, for all groups at once.

A formula takes its inputs from the passes that hold all of them. Where no pass does, it takes
each from the passes that have it, scaled to a common length. Every matrix is groups by passes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from perf_helper.analysis.flagging import Flagger
from perf_helper.analysis.totals import TIME_VARIABLES, Totals, disagreement
from perf_helper.model.arrays import Floats, Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import Catalog, Formula, Metric
from perf_helper.model.cpus import is_raw_code
from perf_helper.model.fields import SELF_COUNT
from perf_helper.model.formula import names
from perf_helper.model.notices import Notice
from perf_helper.model.values import Bounded, Flag, Flagged, Values, compute, compute_bounded

# Even passes of equal length differ a little, and so do the moments at which counters are read.
_LEAST_NOISE = 0.001
_ROUNDING = 1e-9


@dataclass
class Derivation:
    """The formula and the passes that gave a metric's values in some groups."""

    formula: Formula
    groups: Mask
    passes: Mask  # that the values were computed from
    is_combined: bool  # from passes that each hold a part of the inputs
    result: Bounded
    samples: Floats  # the value from each pass or repeat alone
    noise: Floats  # the share by which each count may be off


class Engine:
    metric_numbers: tuple[str, ...] = ()  # that a subclass adds to each metric's Values
    count_numbers: tuple[str, ...] = ()

    def __init__(self, totals: Totals) -> None:
        self.totals, self.groups = totals, totals.groups

    @cached_property
    def flagger(self) -> Flagger:
        return Flagger(self.totals)

    @property
    def has_bounds(self) -> bool:
        """Whether some value has the numbers `low` and `high`."""
        return False

    def notices(self, catalog: Catalog) -> list[Notice]:
        """What a subclass has to say about its method."""
        return []

    def metric(self, metric: Metric) -> Values:
        derivations = self.derive(metric)
        return (not derivations and self._from_tool(metric)) or self.finish(metric, derivations)

    def _from_tool(self, metric: Metric) -> Values | None:
        """The figure that another tool printed, if it is for the only section of the only rank."""
        profile = self.totals.profile
        given = profile.processes.get(f"tool_{metric.name}")
        if given is None or given.isna().all() or len(profile.rows) > len(profile.passes):
            return None
        samples = given[~profile.processes["later_group"]].to_numpy()[None, :]
        values = mean_where(samples, known(samples))
        flagged = [(self.groups.everywhere, Flag("from-tool", profile.tool))]
        numbers = {"value": values, **_spread(values, samples)}
        return Values(metric.name, numbers, metric.group, metric.unit, None, flagged)

    def derive(self, metric: Metric) -> list[Derivation]:
        """Prefers any formula whose events share a pass to one that must combine passes.

        Near equivalents come after both.
        """
        derivations, waiting = [], self.groups.everywhere
        for is_near, method in product((False, True), (self._within_passes, self._across_passes)):
            for formula in (each for each in metric.formulas if bool(each.stand_ins) == is_near):
                if waiting.any() and formula.events <= self.totals.events:
                    derivation = method(formula)
                    derivation.groups = derivation.groups & waiting
                    if derivation.groups.any():
                        derivations.append(derivation)
                        waiting = waiting & ~derivation.groups
        return derivations

    def finish(self, metric: Metric, derivations: list[Derivation]) -> Values:
        missing = self.groups.everywhere
        for derivation in derivations:
            missing = missing & ~derivation.groups
        flagged = self._explain_missing(metric, missing)
        bounded = Bounded.exact(np.broadcast_to(np.nan, missing.shape))
        samples = np.broadcast_to(np.nan, self.totals.shape)
        for derivation in derivations:
            groups = derivation.groups
            for holds, flag in self.meaningless(metric, derivation):
                flagged.append((groups & holds, flag))
                groups = groups & ~holds
            bounded = derivation.result.where(groups, bounded)
            samples = np.where(groups[:, None], derivation.samples, samples)
            basis = derivation.formula, derivation.passes, derivation.is_combined
            flags = [*self.flagger.of_formula(*basis), *_check_range(metric, derivation)]
            flagged += [(groups & holds, flag) for holds, flag in flags]
        processes = self.totals.profile.processes
        if not metric.events and processes["later_group"].any():
            # Event groups that were multiplexed in one execution are not repeats of its time.
            samples = samples.copy()
            samples[:, processes.loc[processes["later_group"], "pass"]] = np.nan
        numbers = {"value": bounded.values, **_spread(bounded.values, samples)}
        if metric.name == "seconds":
            numbers.update(_spread_by_tool(processes, len(missing)))
        bounds = None if bounded.is_exact else (bounded.low, bounded.high)
        return Values(metric.name, numbers, metric.group, metric.unit, bounds, flagged)

    def count(self, name: str) -> Values:
        """An event's raw count, averaged over the passes that have it."""
        totals, profile = self.totals, self.totals.profile
        samples, own = totals.count(name), self.groups.total(name, SELF_COUNT)
        passes = totals.best(known(samples))
        values = mean_where(samples, passes)
        counted = known(values)
        flagged = [(~self.groups.finished, Flag("never-completed"))]
        flagged += _first_that_holds(~counted & self.groups.finished, totals.why_missing(name))

        flags = [
            (in_any_pass(cells & known(samples)), flag._replace(key=f"{flag.key} count"))
            for cells, flag in totals.unfit.get(name, [])
        ]
        keys = profile.event_keys.get(name, {})
        if is_raw_code(name) or not profile.event(name).verified:
            flags.append((counted, Flag("undocumented", profile.cpu.core or "this CPU")))
        if "scale" in keys:
            flags.append((counted, Flag("scale", f"{keys['scale']} {keys.get('unit', 'units')}")))
        flags += self.flagger.of_inputs([name], passes)
        flagged += [(counted & holds, flag) for holds, flag in flags]
        numbers = {"value": values, "self_value": mean_where(own, totals.best(known(own)))}
        numbers.update(_spread(values, samples))
        return Values(profile.spellings.get(name, name), numbers, flagged=flagged)

    def meaningless(self, metric: Metric, derivation: Derivation) -> Iterator[tuple[Mask, Flag]]:
        """Where every input is there, and still the result means nothing."""
        formula = derivation.formula
        if formula.events == {self.totals.cycles} and formula.variables & TIME_VARIABLES:
            yield self.groups.from_cycles, Flag("no-measured-time")
        if formula.events == {"task-clock"} and "thread_seconds" in formula.variables:
            # In another tool's total for all threads, the first stands in for the second.
            yield self.groups.having("summed"), Flag("summed")
        if metric.guard:
            guard = self._within_passes(metric.guard).result.values
            yield guard == 0, Flag("guard", metric.guard_note)
        yield ~known(derivation.result.values), Flag("zero-divisor")

    def _explain_missing(self, metric: Metric, missing: Mask) -> Flagged:
        totals, profile = self.totals, self.totals.profile
        flagged = [(missing & ~self.groups.finished, Flag("never-completed"))]
        missing = missing & self.groups.finished
        if not missing.any():
            return flagged

        def distance(formula: Formula) -> tuple[bool, bool]:
            was_asked = formula.events <= {*totals.events, *profile.event_keys}
            return not was_asked, formula.events != metric.events

        # Of the alternative formulas, explain the one that the run planned to count.
        formula = min(metric.formulas, key=distance)
        lacks_event = ~self.groups.everywhere
        for name in sorted(names(formula.expression), key=lambda name: name in formula.variables):
            lacking = missing & ~in_any_pass(known(totals.input(name)))
            if name in formula.events:
                label = profile.event(name).label or name
                flagged += _first_that_holds(lacking, totals.why_missing(name), label)
                lacks_event = lacks_event | lacking
            else:
                flagged += _first_that_holds(lacking & ~lacks_event, totals.why_missing(name))
        return flagged

    def _within_passes(self, formula: Formula) -> Derivation:
        totals = self.totals
        inputs = {name: totals.input(name) for name in names(formula.expression)}
        complete = np.logical_and.reduce([totals.present, *map(known, inputs.values())])
        passes = totals.best(complete)
        means = {name: mean_where(matrix, passes) for name, matrix in inputs.items()}
        # The spread keeps the disturbed passes, or a busy machine would look steady.
        sampled = passes | (complete & totals.disturbed)
        samples = np.where(sampled, compute(formula.expression, inputs), np.nan)
        only_disturbed = in_any_pass(passes & totals.disturbed)
        noise = np.zeros(totals.shape[0])
        if only_disturbed.any():
            noise = np.where(only_disturbed, self._noise(formula, passes), 0)
        result = self._compute(formula, means, passes, noise)
        return Derivation(formula, in_any_pass(passes), passes, False, result, samples, noise)

    def _across_passes(self, formula: Formula) -> Derivation:
        totals = self.totals
        inputs, passes = self._scaled_inputs(formula, totals.present)
        groups = np.logical_and.reduce([self.groups.everywhere, *map(known, inputs.values())])
        samples = np.full(totals.shape, np.nan)
        repeats = np.array([each.repeat for each in totals.profile.passes])
        for repeat in range(repeats.max() + 1):
            own, _ = self._scaled_inputs(formula, totals.present & (repeats == repeat))
            samples[:, repeat] = compute(formula.expression, own)
        noise = np.maximum(self._noise(formula, passes), _LEAST_NOISE)
        result = self._compute(formula, inputs, passes, noise)
        return Derivation(formula, groups, passes, True, result, samples, noise)

    def _scaled_inputs(self, formula: Formula, passes: Mask) -> tuple[dict[str, Floats], Mask]:
        """Scales each event from its own pass's length to the mean length of the passes involved.

        Also returns the passes involved.
        """
        totals = self.totals
        events = formula.events - {totals.cycles}
        sources = {name: totals.best(passes & known(totals.input(name))) for name in events}
        involved = np.logical_or.reduce([np.zeros(totals.shape, bool), *sources.values()])
        sound = totals.best(involved)

        def passes_for(name: str) -> Mask:
            """The passes involved that have this input, or else any that do."""
            having = passes & known(totals.input(name))
            near = having & sound
            return np.where(in_any_pass(near)[:, None], near, totals.best(having))

        inputs = {}
        for name in (formula.events | formula.variables) - events:
            inputs[name] = mean_where(totals.input(name), passes_for(name))
            involved = involved | passes_for(name)
        for name, own in sources.items():
            # A host's count follows its own timer, where the formula divides by that.
            is_host = totals.profile.event(name).scope == "host"
            length = "host_seconds" if is_host and "host_seconds" in inputs else totals.cycles
            lengths = totals.input(length)
            with np.errstate(all="ignore"):
                scale = mean_where(lengths, passes_for(length))[:, None] / lengths
            scale = np.where(np.isfinite(scale), scale, 1)
            inputs[name] = mean_where(totals.input(name) * scale, own)
        return inputs, involved

    def _noise(self, formula: Formula, passes: Mask) -> Floats:
        """How far these passes differ in length: among them or, if disturbed, from the rest."""
        totals = self.totals
        is_disturbed = in_any_pass(passes & totals.disturbed)[:, None]
        compared = passes | (totals.best(totals.present) & is_disturbed)
        cycles = disagreement(totals.input(totals.cycles), compared)
        seconds = disagreement(totals.input("seconds"), compared)
        if formula.variables & TIME_VARIABLES:
            return np.asarray(np.fmax(cycles, seconds))
        return np.where(known(cycles), cycles, seconds)

    def _compute(
        self, formula: Formula, inputs: Mapping[str, Floats], passes: Mask, noise: Floats
    ) -> Bounded:
        bounded = {name: Bounded.exact(values) for name, values in inputs.items()}
        for name in formula.events:
            bounded[name] = self.bound_count(name, inputs[name], passes, noise)
        return compute_bounded(formula.expression, bounded)

    def bound_count(self, name: str, count: Floats, passes: Mask, noise: Floats) -> Bounded:
        """The bounds of `count`, which is an event's mean over `passes`."""
        if name == self.totals.cycles or not noise.any():
            return Bounded.exact(count)
        return Bounded(count, count / (1 + noise), count * (1 + noise))


def _first_that_holds(groups: Mask, candidates: Flagged, subject: str = "") -> Flagged:
    flagged = []
    for holds, flag in candidates:
        flagged.append((groups & holds, flag._replace(subject=subject)))
        groups = groups & ~holds
    return flagged


def _check_range(metric: Metric, derivation: Derivation) -> Flagged:
    """Only a value that noise cannot have put outside its range is suspect."""
    values, low, high = derivation.result
    excess = np.maximum(metric.low - values, values - metric.high)
    excused = (high >= metric.low) & (low <= metric.high)
    if np.isfinite(metric.high - metric.low):
        # Rare events vary far more than passes do, but not by more than that share of the whole.
        excused |= excess <= np.fmax(derivation.noise, _LEAST_NOISE) * (metric.high - metric.low)
    outside, limits = excess > _ROUNDING, f"{metric.low:g} to {metric.high:g}"
    return [
        (outside & excused, Flag("noise", limits)),
        (outside & ~excused, Flag("out-of-range", limits)),
    ]


def _spread_by_tool(processes: pd.DataFrame, size: int) -> dict[str, Floats]:
    """For a single result that is a mean of repeats, as from `perf stat -r`, their spread."""
    results = processes[~processes["later_group"]]
    if len(results) != 1 or not results["stderr_seconds"].iloc[0] >= 0:
        return {}
    repeats, error = results["repeats"].iloc[0], results["stderr_seconds"].iloc[0]
    return {"samples": np.full(size, repeats), "stdev": np.full(size, error * np.sqrt(repeats))}


def _spread(values: Floats, samples: Floats) -> dict[str, Floats]:
    """The number of samples and, where there are two or more, their min, max and stdev."""
    gap = np.broadcast_to(np.nan, values.shape)  # Most metrics have no value, and need no memory.
    spread = {"samples": np.broadcast_to(0, values.shape), "min": gap, "max": gap, "stdev": gap}
    if not known(values).any():
        return spread
    sizes = spread["samples"] = known(samples).sum(axis=1)
    if samples.shape[1] > 1:
        deviations = samples - mean_where(samples, known(samples))[:, None]
        variance = np.nansum(deviations**2, axis=1) / np.maximum(sizes - 1, 1)
        spread["min"] = np.where(sizes > 1, np.fmin.reduce(samples, axis=1), np.nan)
        spread["max"] = np.where(sizes > 1, np.fmax.reduce(samples, axis=1), np.nan)
        spread["stdev"] = np.where(sizes > 1, np.sqrt(variance), np.nan)
    return spread
