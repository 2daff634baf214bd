"""Values that are known only between bounds, and formulas over them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from perf_helper.model.arrays import Floats, Mask
from perf_helper.model.formula import Expression, evaluate, names


class Bounded(NamedTuple):
    """All three are NaN where there is no value. The bounds alone are NaN where none is known."""

    values: Floats
    low: Floats
    high: Floats

    @classmethod
    def exact(cls, values: Floats) -> Bounded:
        return cls(values, values, values)

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    def where(self, mask: Mask, other: Bounded) -> Bounded:
        """This under `mask`, and `other` elsewhere."""
        if self.is_exact and other.is_exact:
            return Bounded.exact(np.where(mask, self.values, other.values))
        return Bounded(*(np.where(mask, mine, theirs) for mine, theirs in zip(self, other)))


def compute(expression: Expression, inputs: Mapping[str, Floats]) -> Floats:
    """NaN where an input is NaN or a divisor is 0."""
    with np.errstate(all="ignore"):
        values = evaluate(
            expression, lambda term: inputs[term] if isinstance(term, str) else np.float64(term)
        )
    return np.where(np.isfinite(values), values, np.nan)


def compute_bounded(expression: Expression, inputs: Mapping[str, Bounded]) -> Bounded:
    """Moves every input to the bound that lowers the result, and then to the one that raises it.

    Unlike interval arithmetic, this stays tight when an input occurs twice, as in a / (a + b).
    """
    central = {name: inputs[name].values for name in names(expression)}
    values = compute(expression, central)
    uncertain = {name: inputs[name] for name in central if not inputs[name].is_exact}
    if not uncertain:
        return Bounded.exact(values)

    lowering, raising = dict(central), dict(central)
    for name, (_, least, most) in uncertain.items():
        at_least, at_most = (compute(expression, {**central, name: end}) for end in (least, most))
        rises = at_most >= at_least
        lowering[name], raising[name] = np.where(rises, least, most), np.where(rises, most, least)
    low, high = compute(expression, lowering), compute(expression, raising)
    # The order is lost where a divisor passes through 0 between the bounds.
    slack = 1e-9 * np.abs(values)
    ordered = (low <= values + slack) & (values - slack <= high)
    return Bounded(values, np.where(ordered, low, np.nan), np.where(ordered, high, np.nan))
