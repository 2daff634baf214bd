"""diff on real runs."""

import re


def test_a_planted_slowdown_on_the_emulated_a72(emulated, cli, tmp_path):
    """Emulated time is one nanosecond an instruction, so a quarter more work takes 25% longer."""
    for name, units in (("before", 400), ("repeat", 400), ("after", 500)):
        steps = f"init start:1 share:{units} stop:1 start:2 share:400 stop:2 finalize"
        (tmp_path / name).write_text(emulated("a72").steps(steps).stdout)
    quiet = cli("diff --fail-over 10 before repeat")
    assert re.findall(r"\dx (\w+)", quiet.stdout) == ["same", "same"]
    slower = cli("diff --fail-over 10 before after")
    assert re.findall(r"\dx (\w+)", slower.stdout) == ["slower", "same"]
    assert slower.returncode == 3 and "INST_RETIRED" in slower.stdout
