"""Speed-ups and limits, on synthetic logs whose right values follow from their times."""

import pytest
from pytest import approx

from analyzer.synthetic import bare, block, process, row
from analyzer.test_other_tools import fapp
from reports.logs import amdahl, auto_job, job, measuring, mpi_call, section


def column(document, name, key):
    return [each[key] for each in document["rows"] if each["name"] == name]


def causes(document):
    return [(limit["name"], *limit["grew"]) for limit in document["limits"]]


def notices(document):
    return " ".join(each["text"] for each in document["notices"])


def test_a_serial_section_is_set_against_the_threads_of_the_run(study):
    found = study(amdahl(8), amdahl(1), amdahl(2))
    assert column(found, "setup", "threads") == [1, 2, 8]
    assert column(found, "setup", "ranks") == [1, 1, 1]
    assert column(found, "setup", "efficiency") == [1, 1 / 2, 1 / 8]
    assert column(found, "solve", "seconds") == [8, 4, 1]
    assert column(found, "solve", "speedup") == [1, 2, 8]
    assert [each["speedup"] for each in found["runs"]] == [1, 9 / 5, 9 / 2]
    assert causes(found) == [("setup", "serial")]
    assert (found["limits"][0]["lost_seconds"], found["notices"]) == (7 / 8, [])


def test_the_smallest_run_is_the_base(study):
    found = study(amdahl(4), amdahl(8))
    assert (column(found, "solve", "speedup"), column(found, "setup", "efficiency")) == (
        [1, 2],
        [1, 0.5],
    )


def test_weak_scaling(study):
    runs = [job(section("solve", [2] * n), section("gather", [n / 4])) for n in (1, 4)]
    found = study(*runs, options=["--weak"])
    assert column(found, "solve", "efficiency") == [1, 1]
    assert column(found, "solve", "speedup") == [1, 4]
    assert column(found, "gather", "efficiency") == [1, 1 / 4]
    assert (causes(found), found["limits"][0]["lost_seconds"]) == ([("gather", "serial")], 0.75)


def test_a_weak_series_taken_for_strong_gets_a_hint(study):
    runs = [job(section("solve", [2] * n)) for n in (1, 4)]
    assert "add --weak" in notices(study(*runs))
    assert notices(study(*runs, options=["--weak"])) == ""


def test_serial_time_outside_all_sections(study):
    found = study(*(job(section("solve", [8 / n] * n), unmarked=2) for n in (1, 4)))
    assert causes(found) == [("(unmarked)", "unmarked-serial")]
    assert found["limits"][0]["lost_seconds"] == approx(1.5)
    assert column(found, "solve", "unmarked_seconds") == approx([2, 2])


@pytest.mark.parametrize(
    ("own_seconds", "expected"), [(0, [("3", "serial")]), (4, [("1", "serial"), ("3", "serial")])]
)
def test_a_parent_answers_only_for_its_own_time(study, own_seconds, expected):
    def run(n):
        whole = own_seconds + 8 / n + 1
        return process(
            row(section=1, name=1, path=1, seconds=whole, serial=1, first=0, last=whole),
            *(row(section=2, thread=t, path="1/2", seconds=8 / n) for t in range(n)),
            row(section=3, name=3, path="1/3"),
            wall_seconds=whole,
        )

    assert causes(study(run(1), run(4))) == expected


def test_markers_on_the_serial_thread_alone_take_the_size_of_the_team(study):
    def run(n):
        def around(name, seconds, others):
            return section(
                name,
                [seconds],
                serial=1,
                probed_seconds=seconds,
                other_cpu_seconds=others * seconds,
            )

        sections = around("setup", 2, 0), around("solve", 8 / n, n - 1), around("stream", 1, n - 1)
        return job(*sections, team_size=n, wait="passive")

    found = study(run(1), run(4))
    assert column(found, "solve", "efficiency") == [1, 1]
    assert causes(found) == [("setup", "serial"), ("stream", "one-thread")]


def test_the_threads_that_ran_count_before_the_environment(study):
    found = study(amdahl(1, team_size=48), amdahl(4, team_size=48))
    assert column(found, "solve", "threads") == [1, 4]


def test_an_idle_team_is_not_counted_in_a_study_of_ranks(study):
    def run(ranks, cpus):
        own = section("solve", [8 / ranks])
        return "".join(
            job(own, rank=r, team_size=cpus, cpu_seconds=8 / ranks) for r in range(ranks)
        )

    assert column(study(run(2, 1), run(4, 12)), "solve", "efficiency") == [1, 1]


def counters(cycles, instructions, stalls=0):
    return {
        "CPU_CYCLES": cycles * 1e9,
        "INST_RETIRED": instructions * 1e9,
        "STALL_BACKEND_MEM": stalls * 1e9,
    }


# One thread takes 8 s at 2 GHz, for 16e9 instructions and 20% of memory stalls.
@pytest.mark.parametrize(
    ("times", "counts", "grew"),
    [
        ([1, 5, 1, 1], None, {"thread-imbalance": [1, 2.5]}),
        ([8, 0.01, 0.01, 0.01], None, {"one-works": [1, 8 * 4 / 8.03]}),
        ([4] * 4, counters(8, 8, 1.6), {"instructions": [16e9, 32e9]}),
        ([4] * 4, counters(8, 4, 4.8), {"memory": [20, 60]}),
        ([4] * 4, counters(8, 4, 1.6), {"ipc": [1, 0.5]}),
        ([4] * 4, counters(4, 4, 0.8), {"clock": [2, 1]}),
        ([4] * 4, None, {"unexplained": [8, 4]}),
        ([4] * 2, None, {"few-threads": [1, 2]}),
    ],
)
def test_what_grew(study, times, counts, grew):
    before = job(section("solve", [8], counters(16, 16, 3.2)))
    after = job(section("solve", times, counts), section("wide", [1e-6] * 4))
    (limit,) = study(before, after)["limits"]
    assert limit["grew"] == {cause: approx(figures) for cause, figures in grew.items()}


def test_ranks_imbalance_mpi_and_a_section_of_rank_0(study):
    def rank(number, ranks):
        sections = [
            section("solve", [8 / ranks * (2.5 if number == 3 else 0.5 if ranks > 1 else 1)])
        ]
        sections += [section("output", [2])] if number == 0 else []
        sections += [mpi_call("MPI_Allreduce", 1)] if ranks > 1 else []
        return auto_job(*sections, rank=number, ranks=ranks)

    found = study(rank(0, 1), "".join(rank(n, 4) for n in range(4)))
    assert (column(found, "solve", "ranks"), column(found, "solve", "threads")) == ([1, 4], [1, 1])
    assert causes(found) == [
        ("solve", "rank-imbalance"),
        ("output", "few-ranks"),
        ("MPI_Allreduce", "mpi"),
    ]
    assert "rank 3 is slowest" in found["limits"][0]["text"]
    assert column(found, "MPI_Allreduce", "speedup") == [None, None]


def test_a_wait_in_mpi_is_blamed_on_the_slow_rank(study):
    def rank(number, work, whole):
        (solve,), (wait,) = section("solve", [whole]), mpi_call("MPI_Barrier", whole - work)
        wait[0]["path"] = f"{solve[0]['path']}/{wait[0]['path']}"
        return auto_job([solve, wait], rank=number)

    found = study(
        rank(0, 8, 8.01), "".join(rank(n, work, 5.01) for n, work in enumerate([1, 1, 5, 1]))
    )
    assert causes(found) == [("solve", "rank-imbalance")]
    assert found["limits"][0]["lost_seconds"] == approx(3)


def test_a_loss_within_the_spread_is_no_limit(study):
    def run(threads, *times):
        return "".join(job(section("solve", [t] * threads), pass_=n) for n, t in enumerate(times))

    assert causes(study(run(1, 7, 8, 9), run(4, 1.5, 2.5, 3.5))) == []
    assert causes(study(run(1, 8, 8, 8), run(4, 2.49, 2.5, 2.51))) == [("solve", "unexplained")]


def test_a_missing_section_is_a_gap(study):
    found = study(amdahl(1), job(section("solve", [4, 4])), amdahl(4))
    assert column(found, "setup", "seconds") == [1, None, 1]
    assert column(found, "setup", "efficiency") == [1, None, 0.25]
    assert column(found, "setup", "note") == ["", "not in this run", ""]
    assert notices(found) == "absent at 2 threads."


@pytest.mark.parametrize(
    "spoil",
    [
        lambda n: "".join(amdahl(n, team_size=n).splitlines(keepends=True)[:3]),
        lambda n: amdahl(n, signal=15),
    ],
    ids=["cut off", "killed"],
)
def test_an_incomplete_run_gives_no_speedup_and_is_never_the_base(study, spoil):
    found = study(spoil(1), amdahl(2), amdahl(4), spoil(8))
    assert [each["threads"] for each in found["runs"]] == [1, 2, 4, 8]
    assert column(found, "solve", "speedup") == [None, 1, 2, None]
    assert [each["speedup"] for each in found["runs"]] == [None, 1, 5 / 3, None]
    assert found["limits"][0]["lost_seconds"] == 0.5
    assert "(8 threads) is cut off or did not finish" in notices(found)


def test_a_run_that_lacks_a_rank_keeps_its_size_and_gives_estimates(study):
    three = "".join(job(section("solve", [2]), rank=n, ranks=4) for n in range(3))
    found = study(job(section("solve", [8]), rank=0, ranks=1), three)
    last = found["rows"][-1]
    assert (last["ranks"], last["efficiency"], last["status"]) == (4, 1, "estimate")
    assert notices(found).startswith("At 4 ranks: ")


def test_a_folder_of_run_folders_is_a_series_if_alone_and_else_repeats(save, command, tmp_path):
    for name, threads in (("small/a", 1), ("large/a", 2), ("large/b", 2)):
        save("{}", f"{name}/run.json")
        save(amdahl(threads, run=name), f"{name}/pass-01-repeat-1/synthetic.log")
    assert command("scaling", tmp_path / "small", tmp_path / "large")[0] == 0
    assert "large/b both show 2 threads" in command("scaling", tmp_path / "large")[2]


def test_an_untrusted_time_gives_no_speedup(study):
    too_fast = job(section("solve", [2] * 4, {"CPU_CYCLES": 1e11}))
    found = study(amdahl(1), too_fast)
    assert (column(found, "solve", "speedup"), found["limits"]) == ([1, None], [])
    assert "no speed-up: the clock is impossible" in notices(found)


def test_other_work_and_another_cpu_are_pointed_out(study):
    found = study(amdahl(1), job(section("solve", [2] * 4, calls=20), cpu="grace"))
    assert "number of calls changed" in notices(found) and "The CPUs differ" in notices(found)


@pytest.mark.parametrize(
    ("texts", "options", "words"),
    [
        ([amdahl(2)], [], "two runs or more"),
        ([amdahl(1), amdahl(2), amdahl(2)], [], "run-2.log both show 2 threads"),
        (
            [amdahl(1), job(section("other", [1, 1]))],
            [],
            "none of the program's sections in common",
        ),
        ([block(row(name="a")), block(row(name="b"), row(thread=1))], [], "sections in common"),
        ([amdahl(1), amdahl(2)], ["--threads=1,2,4"], "each of the 2 runs, not 3"),
        ([amdahl(1), "nothing\n"], [], "no counts in"),
    ],
    ids=["one", "equal", "other names", "one id", "threads", "empty"],
)
def test_refusals(logs, command, texts, options, words):
    status, out, err = command("scaling", *options, *logs(*texts))
    assert (status, out) == (1, "") and words in err


def test_an_older_log_with_the_threads_given(study):
    runs = [block(row(seconds=seconds), row(section=2)) for seconds in (2, 8)]
    found = study(*runs, options=["--threads=4,1"])
    assert [(each["section"], each["efficiency"]) for each in found["rows"]] == [
        (1, 1),
        (1, 1),
        (2, 1),
        (2, 0.25),
    ]
    assert [limit["section"] for limit in found["limits"]] == [2]


def test_bare_counts_give_estimates(study):
    runs = ["".join(bare({"CPU_CYCLES": 8e9 / n}, thread=t) for t in range(n)) for n in (1, 4)]
    last = study(*runs, options=["--cpu=a64fx"])["rows"][-1]
    assert (last["seconds"], last["speedup"], last["status"]) == (1, 4, "estimate")


def test_counts_without_any_time_give_no_figure(study):
    runs = ["".join(bare({"L1D_CACHE": 5}, thread=t) for t in range(n)) for n in (1, 2)]
    found = study(*runs, options=["--cpu=a64fx"])
    figures = {row[key] for row in found["runs"] + found["rows"] for key in ("seconds", "speedup")}
    assert (figures, found["limits"]) == ({None}, [])


def test_fapp(study):
    two_ranks = fapp({"0x0121": 10**9})
    lines = fapp({"0x0121": 10**9}, ticks=75_000_000).splitlines(keepends=True)
    one_rank = "".join(line for line in lines if '"0","1","' not in line.replace('"0","0","1"', ""))
    found = study(two_ranks, one_rank)
    assert (column(found, "solve 1", "ranks"), column(found, "solve 1", "threads")) == (
        [1, 2],
        [2, 2],
    )
    assert column(found, "solve 1", "efficiency") == [1, 0.75]
    assert ("solve 1", "instructions") in causes(found)


def test_threads_that_always_slept_did_not_lose_their_cpu(study):
    def run(*times):
        own = (section("solve", [time], {"task-clock": 1e6}) for time in times)
        return "".join(job(each, rank=n) for n, each in enumerate(own))

    # Of 12 times the ideal, the imbalance explains 3.
    found = study(run(1, 1), run(1, 1, 2, 12), options=["--weak"])
    assert causes(found) == [("solve", "rank-imbalance", "unexplained")]


@pytest.mark.parametrize("is_auto", [False, True])
def test_auto_is_offered_only_to_runs_without_it(study, is_auto):
    found = study(*((auto_job if is_auto else job)(section("solve", [1] * n)) for n in (1, 4)))
    assert ("--auto" in found["limits"][0]["next_step"]) != is_auto


def test_the_cost_of_auto_is_its_own_cause(study):
    found = study(*(auto_job(section("solve", [8 / n] * n), measuring(1)) for n in (1, 4)))
    assert [limit["cause"] for limit in found["limits"]] == ["measuring"]
