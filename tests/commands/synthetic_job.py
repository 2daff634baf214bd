"""Stands in for a job on other machines, with one process on each host. Its logs are synthetic.

Arguments such as threads=12 change the settings below.
"""

import os
import sys

settings = {"cpu": "a64fx", "hosts": "1", "threads": "1", "counters": "99", "refusal": "no-counter"}
settings.update(word.split("=") for word in sys.argv[1:])
COUNTS = {"CPU_CYCLES": 2_000_000_000, "INST_RETIRED": 1_000_000_000}
sets = [events.split(",") for events in os.environ["PERF_EVENTS"].split(";")]
counted = [events[: 1 + int(settings["counters"])] for events in sets]

for rank in range(int(settings["hosts"])):
    lines = [f"# perf_helper begin format=1 cpu={settings['cpu']} host=n{rank} pid=1 rank={rank}"]
    for event in sorted(set().union(*sets)):
        status = "counted" if event in set().union(*counted) else settings["refusal"]
        lines.append(f"# perf_helper event={event} status={status} rank={rank}")
    for thread in range(int(settings["threads"])):
        taken = (thread + thread // len(sets)) % len(sets)
        row = f"section=1 thread={thread} calls=1 seconds=1.0 node={thread // 12} set={taken}"
        lines.append(f"# perf_helper {row} rank={rank}")
        for event in counted[taken]:
            count = COUNTS.get(event, 1000)
            lines.append(
                f"Measured counts for {event} {count} section 1 thread {thread} rank {rank}"
            )
    lines.append(f"# perf_helper end rank={rank}")

    path = os.environ["PERF_OUTPUT"].replace("%h", f"n{rank}").replace("%p", "1")
    if os.path.isdir(os.path.dirname(path)):
        with open(path, "a") as log:
            print(*lines, sep="\n", file=log)
    else:  # as the libraries of log format 1 do, which make no folders
        print(*lines, sep="\n")
