"""Array types, and the reductions that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The names say what an array holds. NumPy's stubs lose the element type too often to check it.
Floats = NDArray[Any]
Ints = NDArray[Any]
Mask = NDArray[Any]


def known(values: Floats) -> Mask:
    result: Mask = ~np.isnan(values)
    return result


def in_any_pass(mask: Mask) -> Mask:
    return np.asarray(mask.any(axis=1))


def mean_where(values: Floats, mask: Mask) -> Floats:
    """The mean of each row's known values under `mask`; NaN where there are none."""
    mask = mask & known(values)
    with np.errstate(invalid="ignore"):
        result: Floats = np.where(mask, values, 0).sum(axis=1) / mask.sum(axis=1)
    return result


def group_numbers(keys: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Each row's group, and the keys of the groups in sorted order."""
    numbers = keys.groupby(list(keys.columns)).ngroup().to_numpy()
    examples = np.empty(numbers.max(initial=-1) + 1, int)
    examples[numbers] = np.arange(len(numbers))
    return numbers, keys.take(examples).reset_index(drop=True)


def combine(values: Any, groups: Ints, size: int, rule: str) -> NDArray[Any]:
    """The sum, max, min or any of the values in each of `size` groups. Negative groups are ignored.

    Unlike in pandas, one NaN makes its group's result NaN. An empty group gives NaN, 0 or False.
    `values` may have several columns, which is much faster than a call for each.
    """
    chosen = groups >= 0
    values, groups = np.asarray(values)[chosen], groups[chosen]
    if rule == "any":
        return np.bincount(groups[values], minlength=size) > 0
    is_float = values.dtype.kind == "f"
    table = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)
    combined = table.groupby(groups, sort=False).agg(rule)
    result = np.full((size, *values.shape[1:]), np.nan if is_float else 0, values.dtype)
    result[combined.index.to_numpy()] = combined.to_numpy()
    if is_float:
        rows, *columns = np.nonzero(np.isnan(values))
        result[(groups[rows], *columns)] = np.nan
    return result
