"""Programs that were built against an earlier release."""

import pytest

from support import ROOT, shell


@pytest.mark.parametrize("program", ["kernels-c.arm64", "kernels-fortran.arm64"])
def test_they_run_unchanged(a72, program):
    run = a72.run(f"OMP_NUM_THREADS=2 {program} 50 3")
    assert run.log.tree == {(path, t): 3 for path in ("0", "0/1", "0/2") for t in (0, 1)}
    assert [run.log.rows[section, 1]["name"] for section in range(3)] == [
        "step",
        "triad",
        "stencil",
    ]
    assert (run.log.counted, run.stderr) == (["CPU_CYCLES", "INST_RETIRED"], "")


def test_every_symbol_is_still_exported(host):
    exported = shell(f"nm -D --defined-only {host.folder}/libperf_helper.so").stdout.split()
    assert set((ROOT / "tests/released/a69126e/symbols.txt").read_text().split()) <= set(exported)
