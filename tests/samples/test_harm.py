"""A program that is sampled from its start behaves as it does alone."""

from support import ROOT, require, shell

SOURCE = ROOT / "tests/samples/programs/disturbed.c"


def test_a_fiber_with_a_small_stack_survives_its_samples(sample, programs):
    shell(f"cc {SOURCE} -ldl -o fiber", programs)
    output, run = sample("./fiber", auto=True)
    assert output == "done\n" and run.hot["samples"].sum() > 0


def test_a_plugin_may_open_a_region_while_it_is_loaded(sample, programs):
    shell(f"cc {SOURCE} -ldl -o loader", programs)
    shell(f"cc -DPLUGIN -fopenmp -fPIC -shared {SOURCE} -o plugin.so", programs)
    output, _ = sample("timeout -s KILL 20 ./loader ./plugin.so", auto=True, OMP_NUM_THREADS=2)
    assert output == "2 threads\n"


def test_llvms_runtime_reads_the_variables_that_main_sets(sample, programs):
    require("clang")
    shell(f"clang -fopenmp {SOURCE} -o sets_threads", programs)
    assert sample("./sets_threads", auto=True, OMP_NUM_THREADS=2)[0] == "3 threads\n"
