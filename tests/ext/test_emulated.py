"""Unmarked programs with known instruction counts, on emulated arm64."""

import pytest

from perf_helper.readers.auto.names import parse_addresses
from perf_helper.readers.auto.symbols import find_places

UNIT = 100_000
EXPECTED = {("even", thread): 90 * UNIT for thread in range(3)} | {
    ("uneven", thread): 20 * UNIT * (thread + 1) for thread in range(3)
}


@pytest.mark.parametrize("program", ["known_c", "known_fortran"])
def test_instructions_by_region_and_thread(a72, guest_image, program):
    preload = "LD_PRELOAD=/work/libperf_helper_auto.so"
    outcome = a72.run(f"PERF_EVENTS=INST_RETIRED {preload} {program}")
    assert (outcome.status, outcome.stderr) == (0, "")
    log = outcome.log
    names = {
        section: row["name"].removeprefix("omp-region:") for (section, _), row in log.rows.items()
    }
    regions = {region.logged: region.offset for region in parse_addresses(names.values())}
    places = find_places(guest_image.parent / program, regions.values())
    counts = {
        (places[regions[names[section]]].function, thread): count
        for (_, section, thread), count in log.counts.items()
    }
    assert counts == pytest.approx(EXPECTED, rel=0.005)
