"""The synthetic skews of bench/estimates.py, with every event in every set once."""

import runpy

import pytest

from support import ROOT

BENCH = runpy.run_path(str(ROOT / "bench/estimates.py"))
SKEWS = BENCH["skews"]()
ALIKE = ["even", "triangular", "random amounts", "one thread does thrice the work"]
UNSEEN = "one thread differs at one IPC and amount"


@pytest.mark.parametrize("name", [name for name in SKEWS if name != UNSEEN])
def test_bounds_hold_the_true_totals_and_metrics(name):
    trials = BENCH["trials"](SKEWS[name], (4,))
    assert len(trials) >= 12
    assert not trials["outside"].any()
    if name in ALIKE:
        assert (trials.loc[trials["kind"] != "metrics", "error"] < 1).all()
