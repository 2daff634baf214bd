"""Event codes against libpfm4. Only its arm64 build has the Arm tables, so it runs emulated."""

import subprocess
from pathlib import Path

import pytest

from arm import emulator
from perf_helper.model.cpus import event_table, find_cpu

PMUS = {
    "a64fx": "arm_a64fx",
    "cortex-a72": "arm_ac57",  # libpfm4 4.13 has no A72, which kept its predecessor's events
    "kunpeng920": "arm_kunpeng",
    **{f"neoverse-{core}": f"arm_{core}" for core in ("n1", "n2", "v1", "v2")},
}


@pytest.fixture(scope="module")
def libpfm_guest(tmp_path_factory):
    library = next(emulator.PACKAGES.glob("**/libpfm.so.4"), None)
    if emulator.missing() or not library or not Path("/usr/include/perfmon").exists():
        pytest.skip("needs the Arm emulator and libpfm4, which `make test` installs")
    folder = tmp_path_factory.mktemp("libpfm")
    source = Path(__file__).with_name("list_libpfm_events.c")
    subprocess.check_call(
        [emulator.CC, "-idirafter", "/usr/include", source, library, "-o", folder / "list"]
    )
    guest = emulator.Guest("a72", emulator.make_image(folder, [folder / "list", library]))
    yield guest
    guest.close()


@pytest.mark.parametrize("core", PMUS)
def test_codes_match_libpfm4(libpfm_guest, core):
    listing = libpfm_guest.run(f"LIBPFM_FORCE_PMU={PMUS[core]} list").stdout
    table = event_table(find_cpu(core))
    theirs = {name: int(code) for name, code in map(str.split, listing.splitlines())}
    ours = {name: table.find(name).code for name in theirs if table.find(name)}
    assert len(ours) > 0.9 * len(theirs) > 0
    assert ours == {name: theirs[name] for name in ours}
