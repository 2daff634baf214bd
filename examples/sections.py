"""Marks a block and a function. Run it with `perf-helper run -- python3 examples/sections.py`."""

import numpy as np

import perf_helper


@perf_helper.section(2, "multiply")
def multiply(size: int) -> float:
    matrix = np.ones((size, size))
    return float((matrix @ matrix).trace())


with perf_helper.section(1, "all sizes"):
    total = sum(multiply(size) for size in (100, 200, 300))
print(f"total = {total:.0f}")
