"""Prints the SYNTHETIC A64FX log behind the manual's report and picture. Nothing was measured.

usage: sample_log.py [RANKS]
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Iterator

THREADS, CALLS, HERTZ, WALL_SECONDS = 12, 200, 2e9, 12.3
# Events per 100 cycles, in the columns of SECTIONS.
SECTIONS = {1: ("stencil", 6.2), 2: ("particles", 2.1), 3: ("matmul", 1.3)}
PASSES: list[dict[str, tuple[float, float, float]]] = [
    {
        "0INST_COMMIT": (78, 62, 12),
        "1INST_COMMIT": (6, 16, 6),
        "2INST_COMMIT": (5, 10, 14),
        "3INST_COMMIT": (3, 5, 20),
        "LD_COMP_WAIT": (72, 17, 5),
        "LD_COMP_WAIT_L2_MISS": (62, 3, 1),
        "LD_COMP_WAIT_L1_MISS": (7, 5, 1),
        "LD_COMP_WAIT_PFP_BUSY": (0, 0, 0),
    },
    {
        "0INST_COMMIT": (78, 62, 12),
        "LD_COMP_WAIT": (72, 17, 5),
        "EU_COMP_WAIT": (4, 37, 5),
        "FL_COMP_WAIT": (4, 32, 5),
        "BR_COMP_WAIT": (0, 5, 0),
        "ROB_EMPTY": (1, 2, 1),
        "UOP_ONLY_COMMIT": (0, 0, 0),
        "SINGLE_MOVPRFX_COMMIT": (0, 0, 0),
    },
    {
        "INST_RETIRED": (57, 79, 286),
        "FP_SCALE_OPS_SPEC": (75, 0.7, 610),
        "FP_FIXED_OPS_SPEC": (1, 32, 1),
        "L1D_CACHE_REFILL": (4.5, 0.9, 3.1),
        "L2D_CACHE_REFILL": (2.4, 0.12, 0.3),
        "L2D_CACHE_MIBMCH_PRF": (0.05, 0.01, 0.01),
        "L2D_SWAP_DM": (0.05, 0.01, 0.01),
        "L2D_CACHE_WB": (1.08, 0.04, 0.06),
    },
    {
        "INST_SPEC": (57, 79, 286),
        "LD_SPEC": (22, 21, 80),
        "ST_SPEC": (5, 6, 6),
        "FP_SPEC": (21, 24, 155),
        "BR_PRED": (2, 8, 6),
        "PRF_SPEC": (2, 0, 9),
        "PRD_SPEC": (1, 0.2, 2),
        "FP_MV_SPEC": (1, 3, 4),
    },
]


def seconds(section: int, rank: int, thread: int) -> float:
    jitter = random.Random(f"{section} {rank} {thread}").uniform(0.97, 1.03)
    crowded = 1.95 if (section, rank, thread) == (2, 2, 7) else 1
    return SECTIONS[section][1] * jitter * crowded


def row(section: int, thread: int, rank: int, keys: str, counts: Counter[str]) -> Iterator[str]:
    total = counts["CPU_CYCLES"] / HERTZ
    yield (
        f"# perf_helper section={section} thread={thread} calls={CALLS} seconds={total:.9f} "
        f"shortest={0.98 * total / CALLS:.9f} longest={1.3 * total / CALLS:.9f} "
        f"node={4 + rank % 4} {keys} rank={rank}"
    )
    for event, count in counts.items():
        yield f"Measured counts for {event} {count} section {section} thread {thread} rank {rank}"


def block(number: int, rank: int) -> Iterator[str]:
    rates = PASSES[number]
    yield (
        "# perf_helper begin format=1 cpu=a64fx midr=0x461f0010 sve_bits=512 "
        f"host=synthetic{rank // 4} pid={100 + rank} run=synthetic pass={number + 1} "
        f"process={number:08x}{rank:08x} phase=1 began=0 wall_seconds={WALL_SECONDS} "
        f"pair_ns=2500 wait=passive rank={rank}"
    )
    for thread in range(THREADS):
        whole: Counter[str] = Counter()
        for section, (name, _) in SECTIONS.items():
            cycles = round(seconds(section, rank, thread) * HERTZ)
            counts = Counter(CPU_CYCLES=cycles)
            counts.update({key: round(cycles * r[section - 1] / 100) for key, r in rates.items()})
            yield from row(section, thread, rank, f"path=0/{section} self=all name={name}", counts)
            whole.update(counts)
        yield from row(0, thread, rank, "path=0 first=0.5 last=12.2 self=part name=step", whole)
    yield f"# perf_helper end rank={rank}"


if __name__ == "__main__":
    print("This log is synthetic.")
    for number in range(len(PASSES)):
        for rank in range(int(sys.argv[1]) if sys.argv[1:] else 4):
            print(*block(number, rank), sep="\n")
