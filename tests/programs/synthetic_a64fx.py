"""Stands in for a program on A64FX. Its log is synthetic, and depends only on PERF_EVENTS."""

import os

COUNTS = {"CPU_CYCLES": 2_000_000_000, "INST_RETIRED": 1_000_000_000}
lines = [
    "# perf_helper begin format=1 cpu=a64fx midr=0x461f0010 sve_bits=512 host=synthetic pid=1",
    "# perf_helper section=1 thread=0 calls=1 seconds=1.000000000 node=4",
    *(
        f"Measured counts for {event} {COUNTS.get(event, 1000 * len(event))} section 1 thread 0"
        for event in os.environ["PERF_EVENTS"].split(",")
    ),
    "# perf_helper end",
]
with open(os.environ["PERF_OUTPUT"].replace("%h-%p", "synthetic-1"), "a") as log:
    print(*lines, sep="\n", file=log)
