"""Where the cycles went: parts that add up to 100, from data/breakdowns.ini."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perf_helper.analysis.analysis import Analysis
from perf_helper.model import formula
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.flags import MISSING, OK

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
COLOURS = (
    *("#117733", "#CC6677", "#DDCC77", "#332288", "#AA4499"),
    *("#88CCEE", "#882255", "#44AA99", "#999933"),
)
GREY = "#CCCCCC"
# By how many percentage points the parts may miss 100. Passes that disagree allow more.
LEAST_TOLERANCE, MOST_TOLERANCE = 5, 20
SLIGHT = 1  # the flags of a part below this percentage are ignored


@dataclass(frozen=True)
class Part:
    symbol: str
    label: str
    colour: str


@dataclass(frozen=True)
class Breakdown:
    title: str
    parts: tuple[Part, ...]
    expressions: tuple[formula.Expression, ...]  # of each part

    @property
    def metrics(self) -> list[str]:
        return sorted({name for each in self.expressions for name in formula.names(each)})

    def shares(self, analysis: Analysis) -> tuple[pd.DataFrame, pd.Series[int]]:
        """Each group's percentages, and their worst status. All NaN unless they add up."""
        values, statuses = analysis.wide(self.metrics)
        shares = pd.DataFrame(
            {
                part.label: formula.evaluate(expression, lambda term: values.get(term, term))
                for part, expression in zip(self.parts, self.expressions)
            }
        )
        tolerance = LEAST_TOLERANCE + 100 * np.nan_to_num(analysis.cycle_disagreement)
        error = (shares.clip(lower=0).sum(axis=1, skipna=False) - 100).abs()
        whole = error <= np.minimum(tolerance, MOST_TOLERANCE)
        worst = statuses.where(values.abs() >= SLIGHT, OK).max(axis=1)
        return shares.where(whole, axis=0), worst.where(whole, MISSING)


def choose_breakdown(analysis: Analysis) -> Breakdown | None:
    for title, keys in read_ini(DATA / "breakdowns.ini").items():
        parts = (_part(number, key) for number, key in enumerate(keys))
        breakdown = Breakdown(title, tuple(parts), tuple(map(formula.parse, keys.values())))
        if (breakdown.shares(analysis.by_section)[1] != MISSING).any():
            return breakdown
    return None


def _part(number: int, key: str) -> Part:
    symbol, label = key.split(maxsplit=1)
    colour = GREY if symbol == "." else COLOURS[number]
    return Part(symbol, label, colour)
