"""The builds of docs/tutorial.md."""

from support import ROOT


def test_the_fixes_keep_the_result_and_the_markers_add_to_the_tree(bench):
    outputs, faults = [], []
    for switches in ("", f"-DBALANCE -DREUSE -DMARKERS {bench.flags} -lperf_helper"):
        bench.shell(f"cc -O2 -g -fopenmp {ROOT}/examples/tutorial.c {switches}")
        outputs.append(bench.auto("./a.out", PERF_EVENTS="page-faults", OMP_NUM_THREADS=2).stdout)
        rates, seconds = (bench.values(name) for name in ("page_faults_per_second", "seconds"))
        faults.append(rates["smooth"] * seconds["smooth"])
    assert outputs[0] == outputs[1] and outputs[0].startswith("energy = ")
    slow, fast = faults
    assert slow >= 9 * 48e6 / 2**29 and fast < slow / 2  # new buffers, at the largest page size
    assert bench.tree() == {"ramp", "step", "step/forces", "step/smooth", "step/total", "serial"}
