"""Rewrites the built-in sets of sweep.sh from the planner: `make sweep-sets`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from perf_helper.collect.planner import described_machine, make_plan
from perf_helper.model.cpus import GENERIC, Cpu, event_table, find_cpu
from perf_helper.model.datafiles import macro_rows

SWEEP = Path(__file__).with_name("sweep.sh")

# Users of Graviton3, Graviton4 and Grace know these sets, so they are not planned.
FAMILIAR_CORES = ("V1", "V2")
FAMILIAR_SETS = (
    "INST_SPEC,CPU_CYCLES,STALL_FRONTEND,STALL_BACKEND,FP_SCALE_OPS_SPEC,FP_FIXED_OPS_SPEC",
    "CPU_CYCLES,BR_IMMED_SPEC,BR_INDIRECT_SPEC,LD_SPEC,ST_SPEC",
    "CPU_CYCLES,DP_SPEC,VFP_SPEC,ASE_INST_SPEC,SVE_INST_SPEC",
    "CPU_CYCLES,INST_RETIRED,L1D_CACHE,L1D_CACHE_REFILL,L1D_CACHE_WB",
    "CPU_CYCLES,L2D_CACHE,L2D_CACHE_REFILL,L2D_CACHE_WB,LL_CACHE_RD,LL_CACHE_MISS_RD",
    "CPU_CYCLES,INST_RETIRED,DTLB_WALK,ITLB_WALK,L1I_TLB_REFILL,L1D_TLB_REFILL",
    "CPU_CYCLES,L1D_TLB,L1I_TLB,L2D_TLB_REFILL,L2D_TLB",
    "CPU_CYCLES,0x0E1,0x0E2,0x15B,0x158,0x159,0x15A",
    "CPU_CYCLES,0x15C,0x15D,0x15E,0x15F,0x160",
)


def planned_sets(cpu: Cpu, one_run: bool) -> list[str]:
    """What a user without privileges can measure: every metric, or in one run the summary."""
    events = event_table(cpu).events.values()
    refused = {event.name: "needs privileges" for event in events if event.kind == "scheduler"}
    machine = replace(described_machine(cpu), refused=refused)
    plan = make_plan(machine, "summary" if one_run else "all", one_run=one_run)
    return [",".join(one) for one in plan.passes]


def cases(one_run: bool) -> Iterator[tuple[str, str, Sequence[str]]]:
    """A shell pattern for the core's id, its name, and its sets."""

    def pattern(*symbols: str) -> str:
        parts = [row for row in macro_rows("cores.def", "PART") if row[0] in symbols]
        return " | ".join(f"{int(maker, 0):02x}:{int(part, 0):03x}" for _, maker, part in parts)

    if not one_run:
        yield pattern(*FAMILIAR_CORES), "neoverse-v1, neoverse-v2", FAMILIAR_SETS
    for symbol, name, *_ in macro_rows("cores.def", "CORE"):
        if name != GENERIC and (one_run or symbol not in FAMILIAR_CORES):
            yield pattern(symbol), name, planned_sets(find_cpu(name), one_run)
    yield "?*", "any other Arm core", planned_sets(find_cpu(GENERIC, arm=True), one_run)
    yield "*", "not Arm", planned_sets(find_cpu(GENERIC), one_run)


def shell_function(function: str, one_run: bool) -> str:
    lines = [f"{function}() {{", "    case $1 in"]
    for pattern, name, sets in cases(one_run):
        lines += [f"    {pattern}) # {name}", *(f"        echo {one}" for one in sets)]
        lines.append("        ;;")
    return "\n".join([*lines, "    esac", "}", ""])


def updated_script() -> str:
    functions = f"{shell_function('built_in_sets', False)}\n{shell_function('one_run_sets', True)}"
    return re.sub(r"(# BEGIN .*\n)(?s:.*)(# END )", rf"\1{functions}\2", SWEEP.read_text())


if __name__ == "__main__":
    SWEEP.write_text(updated_script())
