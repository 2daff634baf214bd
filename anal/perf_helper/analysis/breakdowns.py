"""Where the cycles went: parts that add up to 100, from data/breakdowns.ini."""

from __future__ import annotations

from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd

from perf_helper.analysis.analysis import Analysis
from perf_helper.model import formula
from perf_helper.model.datafiles import data_table
from perf_helper.model.values import MISSING, OK

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
COLOURS = (
    *("#117733", "#CC6677", "#DDCC77", "#332288", "#AA4499"),
    *("#88CCEE", "#882255", "#44AA99", "#999933"),
)
GREY = "#CCCCCC"
# By how many percentage points the parts may miss 100. Passes that disagree allow more.
LEAST_TOLERANCE, MOST_TOLERANCE = 5, 20
SLIGHT = 1  # the flags of a part below this percentage are ignored


class Part(NamedTuple):
    symbol: str
    label: str
    colour: str


class Breakdown(NamedTuple):
    title: str
    parts: tuple[Part, ...]
    expressions: tuple[formula.Expression, ...]  # of each part

    def shares(self, analysis: Analysis) -> tuple[pd.DataFrame, pd.Series[int]]:
        """Each group's percentages, and their worst status. All NaN unless they add up."""
        metrics = {name for each in self.expressions for name in formula.names(each)}
        values, statuses = analysis.wide(sorted(metrics))
        parts = (formula.evaluate(e, lambda term: values.get(term, term)) for e in self.expressions)
        shares = pd.DataFrame(dict(zip((part.label for part in self.parts), parts)))
        tolerance = LEAST_TOLERANCE + 100 * np.nan_to_num(analysis.cycle_disagreement)
        error = (shares.clip(lower=0).sum(axis=1, skipna=False) - 100).abs()
        whole = error <= np.minimum(tolerance, MOST_TOLERANCE)
        worst = statuses.where(values.abs() >= SLIGHT, OK).max(axis=1)
        return shares.where(whole, axis=0), worst.where(whole, MISSING)


def choose_breakdown(analysis: Analysis) -> Breakdown | None:
    for title, keys in data_table("breakdowns.ini").items():
        parts = []
        for key, colour in zip(keys, cycle(COLOURS)):
            symbol, label = key.split(maxsplit=1)
            parts.append(Part(symbol, label, GREY if symbol == "." else colour))
        breakdown = Breakdown(title, tuple(parts), tuple(map(formula.parse, keys.values())))
        if (breakdown.shares(analysis.by_section)[1] != MISSING).any():
            return breakdown
    return None
