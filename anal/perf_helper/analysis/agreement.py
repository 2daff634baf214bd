"""How well the passes of a group agree in length. Every matrix is groups by passes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Mask

# A disturbed pass is longer than the median by this share of it,
LEAST_EXCESS = 0.1
# and by this many times the passes' median deviation: 3.4 standard deviations of normal noise.
LEAST_DEVIATIONS = 5
# Nothing outside makes a pass shorter, so one of under this share of the median did other work.
SHORT_SHARE = 1 / 3
_FEWEST_PASSES = 3  # of two, either may be the odd one


def disturbed_passes(seconds: Floats) -> Mask:
    """The passes that took far longer than the others, or only a fraction of their time."""
    if seconds.shape[1] < _FEWEST_PASSES:
        return np.zeros(seconds.shape, bool)
    usual = _median(seconds)
    excess = seconds - usual
    limit = np.maximum(LEAST_EXCESS * usual, LEAST_DEVIATIONS * _median(np.abs(excess)))
    result: Mask = (np.abs(excess) > limit) & ((excess > 0) | (seconds < SHORT_SHARE * usual))
    return result


def disagreement(values: Floats, passes: Mask) -> Floats:
    """By what share the greatest value of these passes exceeds the least. NaN without values."""
    values = np.where(passes, values, np.nan)
    with np.errstate(all="ignore"):
        result: Floats = np.fmax.reduce(values, axis=1) / np.fmin.reduce(values, axis=1) - 1
    return result


def _median(values: Floats) -> Floats:
    """Unlike np.nanmedian, it does not warn of a row without values."""
    return pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
