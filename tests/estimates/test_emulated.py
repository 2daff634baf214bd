"""Six threads count three sets in one execution on arm64, beside one that counts everything."""

import math

import pytest

from analyzer.synthetic import count

SETS = ";".join(
    f"CPU_CYCLES,INST_RETIRED,{event}" for event in ("page-faults", "minor-faults", "task-clock")
)
FAULTS = ("page-faults", "minor-faults")


@pytest.fixture
def one_run(emulated, analyse):
    def run(steps, **settings):
        outcome = emulated("a72").steps(
            f"init {steps} finalize",
            PERF_EVENTS=SETS,
            OMP_NUM_THREADS=6,
            OMP_WAIT_POLICY="passive",
            **settings,
        )
        assert outcome.log.header["sets"] == "3"
        return analyse(outcome.stdout)

    return run


@pytest.mark.parametrize(("step", "units"), [("work:10", 60), ("share:5", 105)])
def test_instructions_are_exact_and_every_set_has_a_value(one_run, step, units):
    analysis = one_run(f"omp:6 [ start:1 {step} stop:1 ]")
    instructions = count(analysis, "INST_RETIRED")
    assert instructions.status == "ok"
    assert instructions.value == pytest.approx(100_000 * units, rel=0.01)
    for event in (*FAULTS, "task-clock"):
        assert (count(analysis, event).status, count(analysis, event).counted_threads) == (
            "estimate",
            2,
        )


@pytest.mark.parametrize(("step", "units"), [("work:10", 60), ("share:3", 63)])
def test_known_page_faults_are_extrapolated_to_all_threads(one_run, step, units):
    analysis = one_run(f"omp:6 [ work:1 start:1 {step} stop:1 ]", WORK="faults")
    for event in FAULTS:
        faults = count(analysis, event)
        assert faults.status == "estimate"
        # The markers add instructions that raise no faults, most of all to the least work.
        assert faults.value == pytest.approx(100 * units, rel=0.05)
        assert faults.low <= 100 * units <= faults.high


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ("omp:6 [ start:2 stop:2 only:0 [ start:1 work:50 stop:1 ] ]", "ok"),
        ("omp:6 [ start:1 only:0 [ work:50 ] stop:1 ]", "estimate"),
        ("team-start:1 work:50 team-stop:1", "estimate"),
    ],
)
def test_a_master_only_section_gives_no_false_estimate(one_run, steps, status):
    analysis = one_run(steps, WORK="faults")
    masters, others = (count(analysis, event, section=1) for event in FAULTS)
    assert (others.status, math.isnan(others.value)) == ("missing", True)
    assert masters.status == status
    if status == "ok":
        assert masters.value == pytest.approx(5000, abs=10)  # a few pages of stack and code
    else:  # The workers' markers are instructions too, which raise no faults.
        assert 5000 <= masters.low <= 5010 <= masters.value <= min(masters.high, 6500)
