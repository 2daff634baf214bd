"""diff on real runs."""

import re

from support import PERF_HELPER, ROOT, report, shell


def test_a_planted_slowdown_on_the_emulated_a72(emulated, tmp_path):
    """Emulated time is one nanosecond an instruction, so a quarter more work takes 25% longer."""
    for name, units in (("before", 400), ("repeat", 400), ("after", 500)):
        steps = f"init start:1 share:{units} stop:1 start:2 share:400 stop:2 finalize"
        (tmp_path / name).write_text(emulated("a72").steps(steps).stdout)
    quiet = shell(f"{PERF_HELPER} diff --fail-over 10 before repeat", tmp_path)
    assert re.findall(r"\dx (\w+)", quiet.stdout) == ["same", "same"]
    slower = shell(f"{PERF_HELPER} diff --fail-over 10 before after", tmp_path, check=False)
    assert re.findall(r"\dx (\w+)", slower.stdout) == ["slower", "same"]
    assert slower.returncode == 3 and "INST_RETIRED" in slower.stdout


def test_the_tutorial(host, checkout):
    for name, fixes in (("slow", ""), ("fast", "-DBALANCE -DREUSE")):
        source = f"{ROOT}/examples/tutorial.c"
        shell(f"cc -O2 -fopenmp {fixes} {source} $({PERF_HELPER} flags) -o {name}", host.scratch)
        run = f"{PERF_HELPER} run --no-report --metrics page_faults_per_second -o {name}.run"
        shell(f"{run} -- ./{name}", host.scratch, OMP_NUM_THREADS=2)
    outputs = [path.read_text() for path in host.scratch.glob("*.run/*/output.txt")]
    assert len(outputs) == 2 and outputs[0] == outputs[1]
    slow, fast = (
        float(report(host.scratch / f"{name}.run", "--debug")[1, "page-faults"]["value"])
        for name in ("slow", "fast")
    )
    assert slow >= 10 * 48e6 / 2**29 and fast < slow / 2  # ten buffers, at the largest page size
    assert "page_faults" in shell(f"{PERF_HELPER} diff slow.run fast.run", host.scratch).stdout
