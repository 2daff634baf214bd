"""Stands in for an OpenMP program on A64FX, with the threads given. Its log is synthetic."""

import os
import sys

sets = os.environ["PERF_EVENTS"].split(";")
with open(os.environ["PERF_OUTPUT"].replace("%h-%p", "synthetic-1"), "a") as log:
    print("# perf_helper begin format=1 cpu=a64fx host=synthetic pid=1", file=log)
    for thread in range(int(sys.argv[1])):
        taken = (thread + thread // len(sets)) % len(sets)
        row = f"section=1 thread={thread} calls=1 seconds=1.0 node={thread // 12} set={taken}"
        print("# perf_helper", row, file=log)
        for event in sets[taken].split(","):
            print(f"Measured counts for {event} 1000 section 1 thread {thread}", file=log)
    print("# perf_helper end", file=log)
