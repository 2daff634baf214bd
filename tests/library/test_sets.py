"""Several sets in PERF_EVENTS: each thread counts one."""

import pytest

SETS = ["task-clock", "cpu-clock", "minor-faults"]
EVENTS = ";".join(f"page-faults,{event}" for event in SETS)


def dealt(run):
    return [int(row["set"]) for row in run.log.rows.values()]


def test_each_thread_counts_its_own_set(host):
    steps = "omp:6 [ start:1 share:100 stop:1 ] finalize"
    run = host.steps(steps, PERF_EVENTS=EVENTS, OMP_NUM_THREADS=6)
    assert dealt(run) == [0, 1, 2, 1, 2, 0]
    run.assert_work({(1, thread): 100 * (thread + 1) for thread in range(6)})
    others = [event for event, _, _ in run.log.counts if event != "page-faults"]
    assert others == [SETS[number] for number in dealt(run)]
    assert [keys["sets"] for keys in run.log.events.values()] == ["0,1,2", "0", "1", "2"]


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_thread_0_has_another_set_on_each_rank(host, threads):
    settings = {"PERF_EVENTS": EVENTS, "OMP_NUM_THREADS": threads}
    runs = [host.steps("start:1 stop:1 finalize", PMI_RANK=r, **settings) for r in range(3)]
    assert sorted(map(dealt, runs)) == [[0], [1], [2]]


def test_ranks_that_are_placed_in_turn_on_three_nodes_get_every_set_on_each(host):
    settings = {"PERF_EVENTS": EVENTS, "OMP_NUM_THREADS": 3}
    runs = [host.steps("start:1 stop:1 finalize", PMI_RANK=r, **settings) for r in (0, 3, 6)]
    assert sorted(map(dealt, runs)) == [[0], [1], [2]]


def test_a_set_that_does_not_fit_is_named_at_the_start(a72):
    seven = "INST_RETIRED,L1D_CACHE,L2D_CACHE,BR_PRED,LD_SPEC,ST_SPEC,DP_SPEC"
    run = a72.steps("start:1 work:100 stop:1 finalize", PERF_EVENTS=f"INST_RETIRED;{seven}")
    assert run.log.refused == {"DP_SPEC": "no-counter"}
    run.assert_work({(1, 0): 100})


def test_too_many_sets(host):
    run = host.steps("start:1 stop:1 finalize", PERF_EVENTS=";".join(["task-clock"] * 33))
    assert "32 sets" in run.message("over-limit")
