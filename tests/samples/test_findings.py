"""Each rule that rests on samples names a planted cause, and is silent once that is cured."""

import pytest

from perf_helper import load
from perf_helper.advice.findings import find_findings
from perf_helper.samples import hot
from support import ROOT, shell

PROGRAMS = ROOT / "tests/samples/programs"
RULES = {"bounds_checks", "sampled_atomics", "math_library", "sampled_locks", "sampled_ordered_sum"}


def causes(run):
    assert hot.table(run)["samples"].sum() >= hot.ENOUGH_SAMPLES  # or silence would prove nothing
    return {finding.rule for finding in find_findings(run)} & RULES


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causes")
    gcc = f"gcc -O3 -g -fopenmp -D_GNU_SOURCE -rdynamic {PROGRAMS}/causes.c -lm -ldl"
    shell(f"{gcc} -o plain; {gcc} -ffast-math -o fast; {gcc} -fsanitize=bounds -o checked", folder)
    return folder


@pytest.mark.parametrize(
    "command, threads, expected",
    [
        ("plain atomic_sum", 2, {"sampled_atomics"}),
        ("plain atomic_sum", 1, set()),  # The advice is about threads.
        ("plain locked_sum", 2, {"sampled_locks"}),  # and not the atomics inside the lock
        ("plain private_sum", 2, set()),
        ("plain exponential", 1, {"math_library"}),
        ("checked scale", 1, {"bounds_checks"}),
        ("plain scale", 1, set()),
    ],
)
def test_a_cause_is_named_and_its_cure_is_not(sample, built, command, threads, expected):
    _, run = sample(f"{built}/{command}", auto=True, OMP_NUM_THREADS=threads)
    assert causes(run) == expected


def test_a_vector_math_library_is_not_advised_to_those_who_use_one(sample, built):
    if b"libmvec" not in (built / "fast").read_bytes():
        pytest.skip("this C library has no vector functions")
    _, run = sample(f"{built}/fast exponential", auto=True, OMP_NUM_THREADS=1)
    assert causes(run) == set()
    assert hot.lines(run)[0].place.startswith("the vector math library")


@pytest.mark.parametrize(
    "program, expected", [("sum_in_order", {"sampled_ordered_sum"}), ("sum_in_any_order", set())]
)
def test_an_ordered_sum_in_sve(emulated, guest_image, tmp_path, program, expected):
    settings = "PERF_SAMPLE=10000 PERF_EVENTS=task-clock LD_PRELOAD=/work/libperf_helper_auto.so"
    (tmp_path / "log").write_text(emulated("a64fx").run(f"{settings} {program}").stdout)
    assert causes(load(tmp_path / "log", exe=guest_image.parent / program)) == expected
