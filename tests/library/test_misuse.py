"""Whatever order the calls come in, the job runs on and nothing wrong is printed."""

import pytest

ONE = "start:1 work:100 stop:1"


@pytest.mark.parametrize("id", [-1, 100, 2**31 - 1, -(2**31)])
def test_an_id_out_of_range(anywhere, id):
    bad = [f"start:{id}", f"stop:{id}", f"name:{id}:x", f"team-start:{id}", f"team-stop:{id}"]
    run = anywhere.steps(f"init start:1 {' '.join(bad)} work:200 stop:1 finalize")
    assert run.failed_steps == bad
    assert f"Section {id} is out of range" in run.message("bad-id")
    assert list(run.log.rows) == [(1, 0)]


def test_a_stop_without_a_start(anywhere):
    run = anywhere.steps(f"stop:1 init stop:1 {ONE} stop:1 stop:2 finalize")
    assert run.failed_steps == ["stop:1"] * 3 + ["stop:2"]
    assert run.log.rows[1, 0]["calls"] == "1"
    run.assert_work({(1, 0): 100})
    assert "without a start" in run.message("not-started")


def test_calls_after_finalize(anywhere):
    late = ["start:1", "stop:1", "name:1:x", "team-start:1", "team-stop:1"]
    run = anywhere.steps(f"init {ONE} finalize {' '.join(late)} threads:1 [ start:2 ] finalize")
    assert run.failed_steps == [*late, "start:2"]
    assert run.stderr.count("[after-finalize]") == 1
    run.assert_work({(1, 0): 100})


def test_a_start_before_initialize_and_initialize_twice(anywhere):
    run = anywhere.steps(f"{ONE} init {ONE} init {ONE} finalize")
    assert (run.failed_steps, run.stderr) == ([], "")
    run.assert_work({(1, 0): 300})


@pytest.mark.parametrize("caller", ["init", ""], ids=["initialized", "only started"])
def test_a_library_does_not_end_its_callers_measurement(anywhere, caller):
    library = "init start:2 stop:2 finalize"
    run = anywhere.steps(f"{caller} repeat:3 [ start:0 {library} {ONE} stop:0 ] finalize stop:0")
    assert run.log.tree == {(path, 0): 3 for path in ("0", "0/1", "0/2")}
    assert "[after-finalize]" in run.stderr


def test_threads_race_to_be_first(anywhere):
    run = anywhere.steps("omp:3 [ start:1 share:100 stop:1 ] finalize")
    run.assert_work({(1, 0): 100, (1, 1): 200, (1, 2): 300})


def test_initialize_again_after_finalize(anywhere):
    phase = "init omp:2 [ start:1 work:{} stop:1 ] finalize "
    run = anywhere.steps(phase.format(100) + phase.format(200), PERF_EVENTS=f"{anywhere.event},x")
    for block, units in zip(run.blocks, (100, 200)):
        run.assert_work({(1, 0): units, (1, 1): units}, block)
    assert len(run.blocks) == 2
    assert "Not counted: x" in run.message("unknown-event")


def test_recursion_counts_the_outermost_interval_once(anywhere):
    run = anywhere.steps(f"start:1 work:100 start:2 start:1 {ONE} stop:1 stop:2 stop:1 finalize")
    run.assert_work({(1, 0): 200, (2, 0): 100})
    assert (run.log.rows[1, 0]["calls"], run.failed_steps) == ("1", [])


def test_sections_left_open(anywhere):
    run = anywhere.steps(f"{ONE} start:1 work:100 start:2 finalize")
    run.assert_work({(1, 0): 100})
    first, second = run.log.rows[1, 0], run.log.rows[2, 0]
    assert (first["calls"], first["open"], first["self"]) == ("1", "1", "open")
    assert (second["calls"], second["open"], "seconds" in second) == ("0", "1", False)
    assert "Section 1 was left open" in run.message("left-open")


@pytest.mark.parametrize("ending", ["exit:7", "threads:1 [ exit:7 ]"])
def test_exit_without_finalize(anywhere, ending):
    run = anywhere.steps(f"init {ONE} {ending}")
    assert run.status == 7
    run.assert_work({(1, 0): 100}, run.blocks[0])
    assert "at exit" in run.message("no-finalize")


def test_fortran_stop_without_finalize(a72):
    run = a72.run("early_stop")
    assert run.status == 3
    assert list(run.blocks[0].rows) == [(7, 0)]
    assert run.blocks[0].counted == ["CPU_CYCLES", "INST_RETIRED"]


@pytest.mark.parametrize("child", ["", "stop:1 finalize"])
def test_a_child_does_not_repeat_its_parent(anywhere, child):
    run = anywhere.steps(f"start:1 work:500 fork [ descriptors:1 {child} ] stop:1 finalize")
    assert (run.printed("child status"), run.printed("descriptors1")) == (0, 0)
    assert run.log.counts[anywhere.event, 1, 0] == anywhere.about(500)


def test_a_child_measures_its_own_work(anywhere):
    run = anywhere.steps(f"{ONE} fork [ start:2 work:200 stop:2 ] {ONE} finalize")
    child, parent = run.blocks
    run.assert_work({(2, 0): 200}, child)
    run.assert_work({(1, 0): 200}, parent)
    assert child.header["forked_from"] == parent.header["pid"] != child.header["pid"]


def test_system_and_exec_inherit_no_descriptor(anywhere):
    run = anywhere.steps(f"{ONE} descriptors:1 'system:steps descriptors:2' {ONE} finalize")
    assert (run.printed("descriptors1"), run.printed("descriptors2")) == (1, 0)
    run.assert_work({(1, 0): 200})
    assert anywhere.steps(f"{ONE} 'exec:steps descriptors:3'").printed("descriptors3") == 0


@pytest.mark.parametrize("mishap", ["close:3 open:1", "reuse"])
def test_a_program_that_closes_and_reuses_our_descriptors(anywhere, mishap):
    run = anywhere.steps(
        f"{ONE} {mishap} start:2 stop:2 finalize offset:3",
        before="ulimit -n 1024",
        PERF_READ="syscall",
    )
    assert (run.failed_steps, run.printed("offset")) == ([], 0)
    run.assert_work({(1, 0): 100})
    assert run.log.rows[2, 0]["gap"] == "descriptor-closed"
    assert "closed" in run.message("descriptor-closed")


def test_errno_is_left_alone(anywhere):
    steps = "set-errno:33 init start:1 stop:1 errno-is:33 threads:1 [ {} ] finalize".format(
        "set-errno:33 start:1 stop:1 errno-is:33"
    )
    assert anywhere.steps(steps, PERF_EVENTS=f"{anywhere.event},nosuch/x/").failed_steps == []


def test_names(anywhere):
    name, longest = "a b%\tç=\n", "x" * 127
    run = anywhere.steps(
        f"'name:1:{name}' name:2:{longest} name:3:{longest}x name:3 "
        "start:1 start:2 start:3 stop:3 stop:2 stop:1 finalize"
    )
    assert "name=a%20b%25%09ç=%0A\n" in run.stdout
    assert [row.get("name") for row in run.log.rows.values()] == [name, longest, None]
    assert len(run.failed_steps) == 2
    assert "127 bytes" in run.message("bad-name")
