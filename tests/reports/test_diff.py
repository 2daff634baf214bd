"""perf-helper diff, on synthetic logs."""

import random
import re

import pytest

from analyzer.synthetic import block, path, process, row
from reports.logs import auto_job, job, measuring, section


def run(*times, misses=1e6, calls=1, threads=1, cpu="graviton3"):
    """One repeat for each time of section 1. Section 2 always takes a second."""
    steady = {"CPU_CYCLES": 2e9, "INST_RETIRED": 1e9, "L2D_CACHE_REFILL": 1e6}
    return "".join(
        block(
            *(
                row(
                    {**steady, "CPU_CYCLES": 2e9 * time, "L2D_CACHE_REFILL": misses},
                    thread=thread,
                    seconds=time,
                    calls=calls,
                )
                for thread in range(threads)
            ),
            row(steady, section=2),
            cpu=cpu,
        )
        for time in times
    )


@pytest.fixture
def diff(command, save):
    return lambda before, after, *options: command(
        "diff", *options, save(before, "before.log"), save(after, "after.log")
    )


def verdicts(out):
    return re.findall(r"^\d.* (\S+x|n/a) (.+)$", out, re.M)


def test_a_planted_slowdown_is_found_with_its_cause(diff):
    before, after = run(0.99, 1, 1.01), run(1.24, 1.25, 1.26, misses=3e7)
    status, out, err = diff(before, after, "--fail-over", "10")
    assert verdicts(out) == [("0.800x", "slower"), ("1.00x", "same")]
    assert "1.00 +-1.0%" in out
    assert re.search(r"l2_cache_mpki +1.00 \S+ +30.0", out) and "Section 2:" not in out
    assert (status, err) == (
        3,
        "perf-helper: Section 1 takes 25.0% longer, over the limit of 10%.\n",
    )
    assert diff(before, after, "--fail-over", "26%")[0] == 0
    assert diff(before, after)[0] == 0
    assert verdicts(diff(after, before, "--fail-over", "0")[1])[0] == ("1.25x", "faster")


@pytest.mark.parametrize("seed", range(2))
def test_a_repeat_stays_quiet(diff, seed):
    noise = random.Random(seed)
    before, after = (run(*(noise.gauss(1, 0.05) for _ in range(5))) for _ in range(2))
    status, out, _ = diff(before, after, "--fail-over", "1")
    assert status == 0 and not re.search("slower|faster|moved|Warnings", out)


def test_a_slowdown_inside_the_spread_passes_with_a_word(diff):
    status, out, err = diff(run(0.7, 1, 1.3), run(0.9, 1.2, 1.5), "--fail-over", "10")
    assert (status, verdicts(out)[0][1]) == (0, "within spread")
    assert "20.0% longer" in err and "within the spread" in err


def test_single_runs_are_judged_without_a_spread(diff):
    status, out, _ = diff(run(1), run(1.04), "--fail-over", "3")
    assert (status, verdicts(out)[0][1]) == (3, "same") and "One sample" in out
    assert verdicts(diff(run(1.32), run(1))[1])[0] == ("1.32x", "faster (one sample)")


def test_two_samples_of_each_must_differ_by_more(diff):
    """0.32 s is 3.8 standard errors, where Student's t for two degrees of freedom is 4.3."""
    out = diff(run(1.26, 1.38), run(0.94, 1.06))[1]
    assert verdicts(out)[0] == ("1.32x", "within spread") and "within noise" in out


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([0.1], [0.95, 1.06], "slower (one sample)"),
        ([0.1], [0.8, 1.2], "slower (one sample)"),
        ([0.09, 0.11], [0.7, 1.3], "slower"),
        ([1], [1.9, 2], "slower (one sample)"),
        ([1.32], [0.97, 1.03], "within spread"),
        ([1], [2.2, 3], "within spread"),
        ([1], [2, 10], "within spread"),
    ],
)
def test_few_samples_excuse_noise_but_not_any_change(diff, before, after, verdict):
    status, out, _ = diff(run(*before), run(*after), "--fail-over", "10")
    assert {found for _, found in verdicts(out)} == {verdict, "same"}
    assert status == (0 if verdict == "within spread" else 3)


def test_a_large_change_within_the_spread_keeps_its_row(diff):
    def many(first, others):
        return block(row(seconds=first), *(row(section=n, seconds=others) for n in range(2, 40)))

    out = diff(many(1, 0.001), many(2, 0.002) + many(4, 0.002))[1]
    assert verdicts(out)[0] == ("0.333x", "within spread")


def test_samples_that_agree_by_chance_among_many_are_no_change(diff):
    def many(short, long, others):
        rest = (row(section=n, seconds=others) for n in range(3, 30))
        return block(row(seconds=short), row(section=2, seconds=long), *rest)

    after = many(0.008, 1.2, 0.003) + many(0.008, 1.2, 0.007)
    status, _, err = diff(many(0.004, 1, 0.005), after, "--fail-over", "10")
    assert status == 3 and re.findall(r"Section (\d+) .*%\.$", err, re.M) == ["2"]


def test_the_noise_of_long_sections_excuses_no_large_change_of_a_short_one(diff):
    def many(short, others):
        return block(row(seconds=short), *(row(section=n, seconds=others) for n in range(2, 25)))

    before, after = many(0.1, 0.9) + many(0.1, 1.1), many(0.6, 0.9) + many(0.6, 1.1)
    assert diff(before, after, "--fail-over", "10")[0] == 3


def test_instructions_stand_beside_the_time(diff):
    before, after = (block(row({"INST_RETIRED": count})) for count in (4e9, 5e9))
    assert re.search(r"^1 +1.00 +1.00 +5.00e9 \+25% +1.00x same", diff(before, after)[1], re.M)


def test_findings_that_went_away_or_appeared(diff):
    uneven, even = (block(row(), row(thread=1, seconds=time)) for time in (3, 1))
    assert ": gone, from" in diff(uneven, even)[1] and ": new, from" in diff(even, uneven)[1]


def named(times):
    return job(*(section(name, [seconds]) for name, seconds in times.items()))


def test_the_gate_lets_trifles_pass(diff):
    def tiny(seconds, *more):
        return auto_job(section("solve", [1]), section("tiny", [seconds]), *more, unmarked=0.1)

    before = tiny(0.0014, measuring(0.1))
    status, _, err = diff(before, tiny(0.0017), "--fail-over", "10")
    assert status == 0 and "under a thousandth of the run" in err
    assert diff(before, tiny(0.003), "--fail-over", "10")[0] == 3


@pytest.mark.parametrize(
    "after",
    [named({"solve": 1, "check": 3}), job(section("solve", [1]), unmarked=3)],
    ids=["new section", "no section"],
)
def test_the_whole_run_is_judged_too(diff, after):
    status, out, err = diff(named({"solve": 1}), after, "--fail-over", "25")
    assert "Whole run: slower (one sample), from 1.00 to 4.00 s, a speed-up of 0.250x." in out
    assert status == 3 and "The whole run takes 300.0% longer" in err


def test_what_moved_most_goes_by_seconds(diff):
    def three(*times):
        counts = ({"CPU_CYCLES": 2e9 * time, "INST_RETIRED": 1e9} for time in times)
        return job(*(section(name, [time], n) for name, time, n in zip("abc", times, counts)))

    out = diff(three(9, 1, 0.001), three(11, 4, 0.01))[1]
    assert re.findall(r"Section (\w): what moved most", out) == ["b", "a"]


def test_regions_match_after_their_lines_moved(diff):
    before = named({"f (a.c:10)": 1, "f (a.c:20)": 2, "halo": 3, "old": 1})
    out = diff(before, named({"f (a.c:20)": 1, "f (a.c:30)": 1, "halo": 3, "new": 1}))[1]
    speedups = dict(re.findall(r"^(\w.*?) +[\d.]+ +[\d.]+ +([\d.]+)x", out, re.M))
    assert speedups == {"halo": "1.00", "f (a.c:20)": "2.00", "f (a.c:10)": "1.00"}
    assert re.findall(r"! (.*)", out) == [
        "Section old: only in the earlier run.",
        "Section new: only in the later run.",
    ]


def test_other_cpus_compare_what_both_have(diff):
    counts = {"CPU_CYCLES": 1e9, "INST_RETIRED": 1e9}
    before = block(row({**counts, "0INST_COMMIT": 5e8}), cpu="a64fx")
    out = diff(before, block(row({**counts, "INST_RETIRED": 3e9}), cpu="grace"))[1]
    assert re.search(r"ipc +1.00 +3.00", out) and "only the earlier run has them" in out


def test_cpu_names_the_side_that_needs_it(diff):
    fugaku, unnamed = block(row(), cpu="a64fx"), block(row(), cpu=None)
    assert "differ: a64fx, then grace" in diff(fugaku, unnamed, "--cpu", "grace")[1]
    assert "differ: grace, then a64fx" in diff(unnamed, fugaku, "--cpu", "grace")[1]
    assert "contradicts" in diff(fugaku, fugaku, "--cpu", "grace")[2]


def test_a_section_whose_callers_changed_is_compared_whole(diff):
    callers = row(path=1, seconds=3), row(section=2, path=2, seconds=3)
    before = process(*callers, row(section=3, path="1/3", seconds=2))
    after = process(*callers, row(section=3, calls=2, seconds=2), path("1/3"), path("2/3"))
    assert re.search(r"3, all callers +2.00 +2.00 +1.00x same", diff(before, after)[1])


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"cpu": "graviton4"}, "The CPUs differ: graviton3, then graviton4."),
        ({"threads": 2}, "Section 1: threads changed from 1 to 2."),
        ({"calls": 10}, "Section 1: calls changed from 1 to 10."),
    ],
)
def test_warnings(diff, change, warning):
    assert re.findall(r"! (.*)", diff(run(1), run(1, **change))[1])[0] == warning


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (block(row()), "Section 2 is missing"),
        (block(row(), row(section=2, calls=0, seconds=None)), "Section 2 has no trusted time"),
        (run(1).replace("# perf_helper end\n", ""), "Section 1 has no trusted time"),
    ],
    ids=["missing", "unfinished", "cut off"],
)
def test_a_gate_that_cannot_judge_fails(diff, after, reason):
    status, _, err = diff(run(1), after, "--fail-over", "10")
    assert status == 3 and reason in err


def test_runs_with_nothing_in_common(diff):
    status, _, err = diff(run(1), block(row(section=9)))
    assert status == 1 and "no section number or name in common" in err and "--match" in err
    out = diff(run(2), block(row(section=9, name="solve")), "--match", "1", "solve")[1]
    assert verdicts(out) == [("2.00x", "faster (one sample)")]


@pytest.mark.parametrize("limit", ["nan", "-1", "ten"])
def test_a_limit_that_could_never_fail_is_refused(diff, limit):
    with pytest.raises(SystemExit):
        diff(run(1), run(1), f"--fail-over={limit}")


def test_a_lost_log_is_named_and_is_no_change_of_the_counts(diff):
    def ranks(count):
        rows = row({"CPU_CYCLES": 2e9, "INST_RETIRED": 1e9})
        return "".join(process(rows, rank=rank, ranks=8) for rank in range(count))

    out = diff(ranks(8), ranks(7))[1]
    assert "Only 7 of 8 ranks" in out
    assert "-12%" not in out and "INST_RETIRED" not in out
