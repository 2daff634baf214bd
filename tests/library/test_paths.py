"""The call tree: several callers, workers, recursion, missed stops and threads that come and go."""

import pytest


def call(section, inside=""):
    return f"start:{section} {inside} stop:{section}"


def path_counts(run):
    counts = {}
    for keys in run.log.paths:
        if "counts" in keys:
            counts[keys["path"]] = counts.get(keys["path"], 0) + int(keys["counts"].split(":")[1])
    return counts


def test_a_section_has_its_own_counts_under_each_caller(anywhere):
    callers = call(1, call(3, "work:100")) + " " + call(2, call(4, call(3, "work:400")))
    run = anywhere.steps(f"{callers} finalize")
    assert run.log.tree == {(path, 0): 1 for path in ("1", "1/3", "2", "2/4", "2/4/3")}
    assert path_counts(run) == {"1/3": anywhere.about(100), "2/4/3": anywhere.about(400)}
    assert sum(path_counts(run).values()) == run.log.counts[anywhere.event, 3, 0]


def test_workers_are_children_of_the_serial_section_and_not_of_each_other(anywhere):
    """Thread 0 holds section 1 open, inside the region, while the other starts section 2."""
    region = f"omp:2 [ only:0 [ {call(1, 'sleep:60')} ] only:1 [ sleep:20 {call(2)} ] ]"
    run = anywhere.steps(f"{call(1)} {call(0, f'{call(1)} {region}')} {region} finalize")
    assert run.log.tree == {
        **{("0", 0): 1, ("0/1", 0): 2, ("0/2", 1): 1},
        **{("1", 0): 2, ("2", 1): 1},
    }


@pytest.mark.parametrize(
    ("start", "stop"), [("team-start:1", "team-stop:1"), ("omp:2 [ start:1 ]", "omp:2 [ stop:1 ]")]
)
def test_a_serial_section_inside_one_that_every_thread_started(host, start, stop):
    inner = f"omp:2 [ {call(3)} ]"
    run = host.steps(f"{start} {call(2, inner)} {inner} {stop} finalize", OMP_NUM_THREADS=2)
    both = {(path, thread): 1 for path in ("1", "1/2/3", "1/3") for thread in (0, 1)}
    assert run.log.tree == {**both, ("1/2", 0): 1}


def test_deep_mutual_recursion_counts_once(anywhere):
    down, up = "repeat:500 [ start:1 start:2 ]", f"repeat:500 [ {call(3)} stop:2 stop:1 ]"
    run = anywhere.steps(f"repeat:2 [ {down} work:100 {up} ] finalize")
    assert run.log.tree == {("1", 0): 2, ("1/2", 0): 2, ("1/2/3", 0): 1000}
    assert sum(int(keys.get("reentries", 0)) for keys in run.log.paths) == 2 * 2 * 499
    assert (run.failed_steps, run.stderr) == ([], "")


@pytest.mark.parametrize("misses", [1, 3, 300])
@pytest.mark.parametrize("around", [None, 0])
def test_a_missed_stop_costs_that_call_alone(host, misses, around):
    """Section 1 calls 3. Section 2 always follows it, also when its stop was missed."""

    def step(stop):
        steps = f"start:1 {call(3)} {stop} {call(2)}"
        return steps if around is None else call(around, steps)

    run = host.steps(f"repeat:{misses} [ {step('stop:1')} {step('')} ] {step('stop:1')} finalize")
    top = "" if around is None else f"{around}/"
    steps = 2 * misses + 1
    expected = {f"{top}1": misses + 1, f"{top}1/3": steps, f"{top}2": steps}
    tree = {path: calls for (path, _), calls in run.log.tree.items()}
    # The call of 3 inside a lost call is shown under 1, or beside it.
    tree[f"{top}1/3"] += tree.pop(f"{top}3", 0)
    assert tree == expected | ({} if around is None else {str(around): steps})
    assert run.log.rows[1, 0]["missed"] == str(misses)
    assert "Section 1 has a call that was never stopped" in run.message("missed-stop")


def test_the_counts_of_the_calls_after_a_missed_stop(anywhere):
    whole = f"{call(1, 'work:100')} {call(2, 'work:50')}"
    run = anywhere.steps(f"{whole} start:1 work:900 {whole} {whole} finalize")
    run.assert_work({(1, 0): 300, (2, 0): 150})


def test_a_section_that_is_both_child_and_sibling_of_one_with_a_missed_stop(host):
    whole = f"{call(1, call(2))} {call(2)}"
    run = host.steps(f"{whole} start:1 repeat:5 [ {whole} ] finalize")
    assert run.log.tree == {("1", 0): 6, ("1/2", 0): 6, ("2", 0): 6}


def test_an_exception_through_a_recursive_section(host):
    recursion = call(1, call(1, call(1)))
    run = host.steps(f"{recursion} start:1 repeat:4 [ {recursion} ] finalize")
    assert run.log.tree == {("1", 0): 5}


def test_an_exception_through_two_sections(host):
    after = call(3)
    whole = f"{call(1, call(2))} {after}"
    run = host.steps(f"{whole} start:1 start:2 {after} repeat:3 [ {whole} ] {call(4)} finalize")
    assert run.log.tree == {("1", 0): 4, ("1/2", 0): 4, ("3", 0): 5, ("4", 0): 1}


def test_an_exception_through_two_sections_that_a_third_catches(host):
    whole = call(0, f"{call(1, call(2))} {call(3)}")
    run = host.steps(f"{whole} {call(0, f'start:1 start:2 {call(3)}')} {whole} finalize")
    assert run.log.tree == {("0", 0): 3, ("0/1", 0): 2, ("0/1/2", 0): 2, ("0/3", 0): 3}


def test_a_stop_that_is_missed_at_the_bottom_of_a_recursion(host):
    whole = f"{call(1, call(1))} {call(2)}"
    run = host.steps(f"{whole} start:1 {call(1)} {call(2)} repeat:3 [ {whole} ] finalize")
    assert (run.log.tree["2", 0], len(run.log.tree)) == (5, 2)


@pytest.mark.parametrize(
    ("steps", "without_self"),
    [
        (call(1, call(1, call(2))), []),
        ("repeat:9 [ start:1 start:2 stop:2 ] repeat:9 [ stop:1 ]", []),
        (call(0, call(1, call(2, call(1, call(3))))), [1, 2]),
        (f"{call(1, call(2))} start:1 {call(1, call(2))}", []),
        (f"{call(1, call(2))} start:1 {call(2)} {call(1, call(2))}", [1]),
        (call(0, f"{call(1, call(2))} start:1 {call(2)}"), [1]),
    ],
)
def test_self_values_exist_only_where_the_children_lie_within(host, steps, without_self):
    rows = host.steps(f"{steps} finalize").log.rows
    assert [section for (section, _), keys in rows.items() if keys["self"] == "mixed"] == (
        without_self
    )


def test_the_last_stop_is_missed(host):
    run = host.steps(f"repeat:3 [ {call(1)} {call(2)} ] start:1 {call(2)} finalize")
    assert run.log.tree == {("1", 0): 3, ("2", 0): 4}


def test_the_main_loop_is_unfinished_and_keeps_its_children(host):
    run = host.steps(f"start:0 repeat:3 [ {call(1, 'sleep:20')} ] finalize")
    assert run.log.tree == {("0/1", 0): 3}
    assert float(run.log.rows[0, 0]["open_seconds"]) >= 0.06
    assert "missed" not in run.log.rows[0, 0]


def test_a_section_that_outlives_another_is_not_its_child(host):
    run = host.steps(f"repeat:3 [ start:1 start:2 stop:1 {call(3)} stop:2 ] finalize")
    assert (run.log.tree, run.stderr) == ({("1", 0): 3, ("2", 0): 3, ("2/3", 0): 3}, "")


@pytest.mark.parametrize("anywhere", ["host", "asan"], indirect=True)
def test_nested_teams_that_libgomp_makes_anew_each_time(anywhere):
    steps = f"repeat:200 [ omp:2 [ omp:2 [ {call(1)} ] ] ] finalize"
    run = anywhere.steps(steps, OMP_MAX_ACTIVE_LEVELS=2, OMP_NUM_THREADS=2)
    assert run.log.tree == {("1", thread): 200 for thread in range(4)}


def test_threads_in_turn_share_one_row_and_take_no_memory(host):
    turns = f"threads:1 [ {call(1, 'work:1')} ]"
    run = host.steps(f"init {turns} memory:1 repeat:399 [ {turns} ] memory:2 finalize")
    assert list(run.log.tree.values()) == [400]
    assert list(run.log.counts.values()) == [pytest.approx(40_000, rel=0.03)]
    assert run.printed("kib2") - run.printed("kib1") < 1024  # their rows would take 6,400


def test_a_thread_that_ends_inside_a_section_spoils_none_of_its_successors(host):
    run = host.steps(f"init threads:1 [ start:1 ] repeat:3 [ threads:1 [ {call(1)} {call(2)} ] ]")
    assert sorted((path, calls) for (path, _), calls in run.log.tree.items()) == [
        ("1", 3),
        ("2", 3),
    ]


def burned_seconds(run, threads):
    return sum(run.printed(f"burned{thread}") for thread in threads) / 1e9


@pytest.mark.parametrize("threads", [2, 4, 8])
def test_a_team_section_knows_the_cpu_time_that_it_did_not_count(host, threads):
    steps = f"team-start:1 omp:{threads} [ burn:30 ] team-stop:1 finalize"
    run = host.steps(steps, OMP_NUM_THREADS=4)
    uncounted = burned_seconds(run, range(4, threads))
    assert (run.failed_steps, run.stderr) == ([], "")
    assert float(run.log.rows[1, 0]["other_cpu_seconds"]) == pytest.approx(uncounted, abs=0.015)


def test_a_serial_section_knows_that_other_threads_worked(host):
    run = host.steps(f"{call(1, 'omp:3 [ burn:30 ]')} {call(2, 'burn:30')} finalize")
    others = [float(run.log.rows[section, 0]["other_cpu_seconds"]) for section in (1, 2)]
    assert others == pytest.approx([burned_seconds(run, (1, 2)), 0], abs=0.015)


def test_shortest_and_longest_call(a72):
    row = a72.steps(f"{call(1, 'work:300')} {call(1, 'work:100')} finalize").log.rows[1, 0]
    assert [float(row["shortest"]), float(row["longest"])] == pytest.approx([0.01, 0.03], rel=0.03)
