"""One metric or count in every group, stored compactly, and tidy tables of several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.analysis.engine import Result
from perf_helper.model.arrays import Floats, Ints, Mask, known, mean_where
from perf_helper.model.bounds import Bounded
from perf_helper.model.notes import STATUSES, Note

SPREAD = ("min", "max", "stdev")
BOUNDS = ("low", "high", "counted_threads")  # of a value carried from some threads to all


@dataclass(frozen=True)
class Column:
    labels: Mapping[str, str]  # metric, group and unit; or event
    numbers: Mapping[str, Floats]  # value, samples and SPREAD
    codes: Ints  # for each group, an index into `notes`
    notes: Sequence[Note]
    bounded: Bounded | None = None  # the values with their bounds, if any has a value
    only: Mask | None = None  # the groups for which a report lists it, if not all

    @property
    def values(self) -> Floats:
        return self.numbers["value"]

    def noted(self, code: str) -> Mask:
        """The groups whose note has this reason."""
        has_it = [any(reason.code == code for reason in note.reasons) for note in self.notes]
        return np.asarray(np.array(has_it, bool)[self.codes])

    def bounds(self, group: int) -> tuple[float, float]:
        """NaN unless this group's value is carried from some threads to all."""
        if "low" not in self.numbers:
            return np.nan, np.nan
        return self.numbers["low"].item(group), self.numbers["high"].item(group)

    @property
    def statuses(self) -> Ints:
        return np.array([note.status for note in self.notes], np.int8)[self.codes]


def make_column(labels: Mapping[str, str], result: Result, **others: Floats) -> Column:
    """`others` are further numbers, which follow the value."""
    gap = np.broadcast_to(np.nan, result.values.shape)
    numbers = {"value": gap, **others, "samples": np.broadcast_to(0, gap.shape)}
    numbers.update(dict.fromkeys(SPREAD, gap))
    bounded = None
    if known(result.values).any():  # most metrics have no value, and so need no memory
        numbers.update(value=result.values, samples=known(result.samples).sum(axis=1))
        if result.samples.shape[1] > 1:
            numbers.update(_spread(result.samples))
        bounded = result.bounded
    return Column(labels, numbers, *result.notes.distinct(), bounded)


def bound_numbers(result: Result) -> dict[str, Floats]:
    """BOUNDS, with NaN where a value is not carried."""
    threads = result.notes.counted_threads
    if threads is None:
        return dict.fromkeys(BOUNDS, np.broadcast_to(np.nan, result.values.shape))
    low, high = (np.where(known(threads), end, np.nan) for end in result.bounded[1:])
    return dict(zip(BOUNDS, (low, high, threads)))


def tidy(keys: pd.DataFrame, columns: Sequence[Column], names: Sequence[str]) -> pd.DataFrame:
    """A row for each of `keys` and each column. `names` are the table's columns after the keys."""
    table = keys.iloc[np.repeat(np.arange(len(keys)), len(columns))].reset_index(drop=True)
    item = np.tile(np.arange(len(columns)), len(keys))

    def interleaved(arrays: list[Any], kind: type) -> Any:
        return np.array(arrays, kind).T.ravel()

    for name in names:
        if name == "status":
            table[name] = categories(STATUSES)[interleaved([c.statuses for c in columns], np.int8)]
        elif name == "note":
            starts = np.cumsum([0, *(len(column.notes) for column in columns)])
            codes = [column.codes.astype(np.int32) + n for column, n in zip(columns, starts)]
            texts = categories([note.text for column in columns for note in column.notes])
            table[name] = texts[interleaved(codes, np.int32)]
        elif name in ("metric", "event", "group", "unit"):
            table[name] = categories([column.labels[name] for column in columns])[item]
        else:
            kind = np.int32 if name == "samples" else float
            table[name] = interleaved([column.numbers[name] for column in columns], kind)
    return table


def categories(texts: Sequence[str]) -> Any:
    """Categories keep the given order, so that pivots and sorts follow the report's."""
    return pd.Categorical(list(texts), categories=list(dict.fromkeys(texts)))


def _spread(samples: Floats) -> dict[str, Floats]:
    """NaN unless there are two samples or more."""
    sizes = known(samples).sum(axis=1)
    deviations = samples - mean_where(samples, known(samples))[:, None]
    spread = (
        np.fmin.reduce(samples, axis=1),
        np.fmax.reduce(samples, axis=1),
        np.sqrt(np.nansum(deviations**2, axis=1) / np.maximum(sizes - 1, 1)),
    )
    return {key: np.where(sizes > 1, values, np.nan) for key, values in zip(SPREAD, spread)}
