"""Unmarked programs with known instruction counts, on emulated arm64."""

import pytest

from support import shell

UNIT = 100_000
EXPECTED = {("even", thread): 90 * UNIT for thread in range(3)} | {
    ("uneven", thread): 20 * UNIT * (thread + 1) for thread in range(3)
}


@pytest.mark.parametrize("program", ["known_c", "known_fortran"])
def test_instructions_by_region_and_thread(a72, guest_image, program):
    preload = "LD_PRELOAD=/work/libperf_helper_auto.so"
    outcome = a72.run(f"PERF_EVENTS=INST_RETIRED {preload} {program}")
    assert (outcome.status, outcome.stderr) == (0, "")
    symbols = shell(f"nm {guest_image.parent / program}").stdout.splitlines()
    bodies = {int(line[:16], 16): line for line in symbols if "._omp_fn." in line}
    counts = {}
    for (_, section, thread), count in outcome.log.counts.items():
        offset = int(outcome.log.rows[section, thread]["name"].rpartition("+")[2], 16)
        counts["uneven" if "uneven" in bodies[offset] else "even", thread] = count
    assert counts == pytest.approx(EXPECTED, rel=0.005)
