"""Chooses the rows of a summary: a tree with its cold parts folded, or a sorted list."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.analysis.sections import section_name
from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import some_of
from perf_helper.model.record import NONE
from perf_helper.render.rows import printable

MOST_ROWS, _LEAST_ROWS = 20, 5
_HOT_SHARE, _COLD_SHARE = 0.05, 0.01
_SORT_WORDS = {"time": "seconds", "self": "self_seconds", "overhead": "overhead_percentage"}


@dataclass(frozen=True)
class Row:
    key: int  # the number of its path, or in a sorted list its section
    section: int
    label: str
    depth: int = 0


def under(tree: pd.DataFrame, sections: Iterable[int]) -> pd.DataFrame:
    """The paths of these sections, and their descendants."""
    wanted = set(sections)
    return tree[[not wanted.isdisjoint(path) for path in tree["path"]]]


def rows_at_a_glance(analysis: Analysis) -> int:
    """All of a small tree, and of a large one only what takes some time."""
    seconds = analysis.tree["seconds"]
    warm = int((seconds >= _COLD_SHARE * analysis.total_seconds).sum())
    return MOST_ROWS if len(seconds) <= MOST_ROWS else min(max(warm, _LEAST_ROWS), MOST_ROWS)


def hottest(analysis: Analysis, tree: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """The paths with much time of their own, and then the longest, in the tree's order."""
    own = tree["self_seconds"].where(tree["self_seconds"] >= _HOT_SHARE * analysis.total_seconds)
    order = np.lexsort((tree["depth"], -tree["seconds"].fillna(0), -own.fillna(0)))
    return tree.iloc[np.sort(order[:limit])]


def tree_rows(analysis: Analysis, shown: pd.DataFrame) -> list[Row]:
    """A row whose caller is not shown names it."""
    parents = analysis.paths.parents
    rows: dict[int, Row] = {}
    for number, path in zip(shown.index, shown["path"]):
        ancestor = parents[number]
        while ancestor != NONE and ancestor not in rows:
            ancestor = parents[ancestor]
        label = analysis.label(path[-1])
        if ancestor != parents[number]:
            label += f", in {analysis.label(path[-2])}"
        depth = 0 if ancestor == NONE else rows[ancestor].depth + 1
        rows[number] = Row(number, path[-1], printable(label), depth)
    return list(rows.values())


def sort_metric(analysis: Analysis, word: str) -> str:
    """The metric that --sort names, or `name`."""
    if word == "name":
        return word
    metrics = analysis.catalog.select([_SORT_WORDS.get(word, word)])
    named = [metric for metric in metrics if metric.name.lower() == word.lower()] or metrics
    if len(named) > 1:
        names = some_of(metric.name for metric in metrics)
        raise PerfHelperError(f"--sort takes one metric, and {word} is a group: {names}.")
    return named[0].name


def sorted_rows(analysis: Analysis, sections: Sequence[int], metric: str) -> list[Row]:
    """The greatest first, or by name."""
    rows = [Row(section, section, printable(analysis.label(section))) for section in sections]
    if metric == "name":
        return sorted(rows, key=lambda row: (section_name(analysis.log, row.section), row.section))
    values = np.nan_to_num(analysis.column(metric).values, nan=-np.inf)
    by_section = dict(zip(analysis.places["section"], values))
    return sorted(rows, key=lambda row: -by_section[row.section])
