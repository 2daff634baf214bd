"""Passes that do not quite agree: noise, disturbances and bounds, on synthetic logs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.synthetic import block, codes, metric, process, row
from perf_helper.analysis.totals import disturbed_passes
from perf_helper.model.formula import parse
from perf_helper.model.values import Bounded, compute, compute_bounded


def a64fx(cycles=1e9, seconds=0.5, **counts):
    return block(row({"CPU_CYCLES": cycles, **counts}, seconds=seconds), cpu="a64fx")


@pytest.mark.parametrize(
    ("cycles", "floating", "status"),
    [
        (1e9, 400.005e6, "estimate"),  # -0.0005%
        (1e9, 410e6, "suspect"),  # -1%, though the passes are equally long
        (1.02e9, 1.02 * 410e6, "estimate"),  # -1%, between passes that differ by 2%
        (1.02e9, 1.02 * 450e6, "suspect"),  # -5%
    ],
)
def test_a_remainder_may_be_negative_by_what_the_passes_differ(analyse, cycles, floating, status):
    analysis = analyse(a64fx(EU_COMP_WAIT=400e6) + a64fx(cycles, FL_COMP_WAIT=floating))
    remainder = metric(analysis, "wait_execution_integer")
    assert remainder.value == pytest.approx(40 - 100 * floating / cycles)
    assert remainder.status == status
    assert "outside its" in remainder.note
    assert metric(analysis, "wait_execution_fp").status == "ok"


def test_disagreement_spoils_only_what_combines_those_passes(analyse):
    first = a64fx(EU_COMP_WAIT=4e8, LD_COMP_WAIT_L2_MISS=2e8)
    near, far = a64fx(1.01e9, FL_COMP_WAIT=1e8), a64fx(1.08e9, LD_COMP_WAIT_L2_MISS_EX=1e8)
    analysis = analyse(first + near + far)
    assert metric(analysis, "wait_execution_integer").status == "estimate"
    assert metric(analysis, "wait_memory_fp").status == "suspect"


@pytest.mark.parametrize(
    ("seconds", "disturbed"),
    [
        ([3.5, 3.4, 3.6, 5.2, 3.5, 5.5, 3.5], [3, 5]),
        ([1, 1.01, 1.5], [2]),
        ([1, 1, 1.09], []),  # too slight
        ([1, 1.5, 2.5], []),  # no two agree
        ([1, 2], []),
        ([1, 2, 2], []),
        ([0.32, 0.31, 0.32, 0.33, 0.07], [4]),  # which did other work
        ([1, np.nan, 2], []),
    ],
)
def test_which_passes_are_disturbed(seconds, disturbed):
    assert np.flatnonzero(disturbed_passes(np.array([seconds], float))).tolist() == disturbed


def test_a_disturbed_pass_is_named_and_left_out(analyse):
    def one(number, seconds, event):
        counts = {"CPU_CYCLES": 2e9 * seconds, "INST_RETIRED": 7e9, event: 1e9}
        own = row(counts, seconds=seconds, path=1, first=0, last=seconds)
        return process(own, cpu="a64fx", pass_=number, wall_seconds=seconds + 1)

    events = ["EXA_VAL", "EXB_VAL", "EAGA_VAL", "EAGB_VAL"]
    analysis = analyse("".join(map(one, range(1, 5), [3.45, 3.5, 3.55, 5.25], events)))
    seconds = metric(analysis, "seconds")
    assert (seconds.value, seconds.max, seconds.status) == (pytest.approx(3.5), 5.25, "ok")
    assert analysis.tree["seconds"].tolist() == pytest.approx([3.5])
    assert analysis.wall_seconds == pytest.approx(4.5)
    assert metric(analysis, "ipc").value == pytest.approx(1)
    assert codes(analysis) == {"disturbed"}
    assert "(5.25 s), against the usual 3.5 s" in str(analysis.notices[0])
    assert metric(analysis, "exa_busy_percentage").status == "ok"
    assert (
        metric(analysis, "eagb_busy_percentage").note
        == "counted only in a pass that took an unusual time"
    )


def test_bounds_stay_tight_when_an_input_occurs_twice():
    inputs = {"a": Bounded(*np.array([[2.0], [1], [3]])), "b": Bounded.exact(np.array([1.0]))}
    assert np.ravel(compute_bounded(parse("a / (a + b)"), inputs)).tolist() == [2 / 3, 1 / 2, 3 / 4]
    assert np.isnan(compute_bounded(parse("b / (a - 1.5)"), inputs).low)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.sampled_from(["(a - b) / c", "a / (a + b + c)", "(1 - a / b) * c", "a * b - c"]),
    st.lists(st.tuples(st.floats(1, 100), st.floats(0.8, 1.25)), min_size=3, max_size=3),
)
def test_bounds_hold_the_value_of_any_inputs_between_theirs(text, draws):
    counts = {name: np.array([count]) for name, (count, _) in zip("abc", draws)}
    true = {name: counts[name] * error for name, (_, error) in zip("abc", draws)}
    inputs = {name: Bounded(count, 0.8 * count, 1.25 * count) for name, count in counts.items()}
    _, low, high = compute_bounded(parse(text), inputs)
    assert low - 1e-9 <= compute(parse(text), true) <= high + 1e-9
