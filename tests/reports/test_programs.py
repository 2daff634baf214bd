"""Reports of real programs. A sleep lasts at least as long as asked, however busy the host is."""

import pytest

from analyzer.synthetic import codes, count, metric

ROUNDING = 1e-6


@pytest.fixture
def profile(host, analyse):
    return lambda steps, **settings: analyse(host.steps(f"init {steps}", **settings).stdout)


def test_two_callers_on_the_emulated_a72(emulated, analyse):
    """A unit of work is 100,000 instructions, each of which takes a nanosecond."""
    steps = "start:2 start:3 work:400 stop:3 stop:2 start:1 work:50 start:3 work:100 stop:3 stop:1"
    analysis = analyse(emulated("a72").steps(f"init {steps} work:450 finalize").stdout, by="path")
    counted = dict(zip(analysis.counts["call_path"], analysis.counts["value"]))
    expected = {"1": 15e6, "2": 40e6, "1 > 3": 10e6, "2 > 3": 40e6}
    assert counted == pytest.approx(expected, rel=0.001)
    assert list(analysis.tree["self_seconds"]) == pytest.approx([0, 0.04, 0.005, 0.01], abs=0.001)
    assert analysis.unmarked_seconds == pytest.approx(0.045, rel=0.1)


def test_two_callers(host, profile):
    steps = "start:2 start:3 work:40 sleep:40 stop:3 stop:2 start:1 start:3 work:10 stop:3 stop:1"
    analysis = profile(steps).regroup("path")
    for caller, units in ((1, 10), (2, 40)):
        assert count(analysis, "page-faults", call_path=f"{caller} > 3").value == host.about(units)
    seconds = dict(zip(analysis.tree["path"], analysis.tree["seconds"]))
    assert seconds[2,] >= seconds[2, 3] >= 0.04 and seconds[1,] >= seconds[1, 3]


def test_a_serial_section_around_marked_workers(profile):
    analysis = profile("start:0 omp:4 [ start:1 sleep:30 stop:1 ] stop:0")
    outer, inner = analysis.tree.itertuples()
    assert (outer.path, inner.path) == ((0,), (0, 1))
    assert analysis.marked_seconds == pytest.approx(outer.seconds, abs=ROUNDING)
    assert outer.self_seconds == pytest.approx(outer.seconds - inner.seconds)
    assert [each.sections for each in analysis.notices if each.code == "one-thread"] == [(0,)]


def test_a_serial_section_beside_idle_workers(profile):
    analysis = profile("omp:4 [ start:1 work:1 stop:1 ] sleep:20 start:2 sleep:50 stop:2")
    assert metric(analysis, "seconds", section=2).value >= 0.05
    assert "one-thread" not in codes(analysis)


def test_a_team_section_around_a_larger_team(profile):
    steps = "team-start:1 omp:6 [ work:50 ] team-stop:1 team-start:2 omp:2 [ work:50 ] team-stop:2"
    analysis = profile(steps, OMP_NUM_THREADS=2, PERF_EVENTS="task-clock")
    assert count(analysis, "task-clock", section=1).status == "suspect"
    assert count(analysis, "task-clock", section=2).status == "ok"


def test_a_section_of_nothing_but_markers(profile):
    analysis = profile("start:1 pairs:2000 stop:1")
    outer, inner = analysis.tree["seconds"]
    cost = 2000 * analysis.profile.processes["pair_ns"].max() / 1e9
    expected = [min(100, 100 * cost / seconds) for seconds in (outer, inner)]
    assert list(analysis.select("overhead_percentage")["value"]) == pytest.approx(
        expected, rel=0.01
    )


def test_two_phases_are_one_pass(profile):
    analysis = profile("start:1 sleep:10 stop:1 finalize init start:1 sleep:30 stop:1 finalize")
    assert (len(analysis.profile.passes), metric(analysis, "calls").value) == (1, 2)
    assert analysis.wall_seconds >= metric(analysis, "seconds").value >= 0.04


def test_threads_in_turn_fill_the_run(profile):
    analysis = profile("repeat:20 [ threads:1 [ start:1 sleep:2 stop:1 ] ]")
    assert metric(analysis, "calls").value == 20
    assert analysis.marked_seconds + ROUNDING >= metric(analysis, "seconds").value >= 0.04


def test_a_missed_stop(profile):
    step = "start:1 sleep:1 stop:1 start:2 sleep:2 stop:2"
    analysis = profile(f"{step} start:1 start:2 stop:2 repeat:8 [ {step} ]")
    assert dict(zip(analysis.tree["path"], analysis.tree["calls"])) == {(1,): 9, (2,): 10}
    assert [(each.code, each.sections) for each in analysis.notices if "stop was" in each.text] == [
        ("missed-stop", (1,))
    ]


def test_one_id_with_two_names(profile):
    analysis = profile("name:5:solver start:5 stop:5 name:5:output start:5 stop:5")
    assert (
        sum('"solver"' in each.text and '"output"' in each.text for each in analysis.notices) == 1
    )


def test_the_main_loop_of_a_killed_job(profile):
    analysis = profile(
        "start:0 repeat:3 [ start:1 sleep:10 stop:1 ] 'system:0kill $PPID' sleep:9000"
    )
    loop, step = analysis.tree.itertuples()
    assert (loop.calls, step.calls, loop.unfinished) == (0, 3, True)
    assert analysis.wall_seconds >= loop.seconds >= step.seconds >= 0.03
