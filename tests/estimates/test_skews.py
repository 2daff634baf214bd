"""The synthetic skews of bench/estimates.py, with every event in every set once."""

import runpy

import pytest

from support import ROOT

BENCH = runpy.run_path(str(ROOT / "bench/estimates.py"))
SKEWS = BENCH["skews"]()
ALIKE = ["even", "triangular", "random amounts", "one thread does thrice the work"]
UNSEEN = "one thread differs at one IPC and amount"


@pytest.mark.parametrize("name", SKEWS)
def test_estimates_are_near_the_true_totals_or_withheld(name):
    trials = BENCH["trials"](SKEWS[name], (4,))
    totals = trials[trials["kind"] != "metrics"]
    assert len(totals) == 12
    if name in ALIKE:
        assert (totals["error"] < 1).all()
    if name != UNSEEN:
        assert not trials["outside"].any()
        return
    # The known limit: nothing shows the odd thread, unless it counted the event itself. It lacks
    # 1 in 48 of the FLOPs, and adds 2 to the 48 refills, in the three sets that do not see it.
    wrong = totals[totals["outside"]]
    assert sorted(wrong["error"]) == pytest.approx([100 / 47] * 3 + [100 * 2 / 50] * 3, abs=0.3)
