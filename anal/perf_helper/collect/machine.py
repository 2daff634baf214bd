"""What the machine to plan for can count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perf_helper.collect.programs import output_of
from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu, find_cpu
from perf_helper.model.events import event_table
from perf_helper.native import native_file

_FEWEST_X86_COUNTERS = 4


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    counters: int  # programmable, beside the cycle counter
    no_counters: str = ""  # why even cycles cannot be counted
    refused: Mapping[str, str] = field(default_factory=dict)  # event: reason
    probed: bool = False  # it is this machine, and the doctor has opened the events


def described_machine(cpu: Cpu, counters: int | None = None) -> Machine:
    return Machine(cpu, counters or cpu.counters or _FEWEST_X86_COUNTERS)


def cpu_from_keys(keys: Mapping[str, str]) -> Cpu:
    """From the doctor's answer, or from a log's `begin` line."""
    return find_cpu(keys["cpu"], int(keys["midr"], 16) if "midr" in keys else None)


def find_machine(cpu_name: str | None, counters: int | None) -> Machine:
    """Probes this machine with the doctor, unless --cpu or --counters describe another."""
    named = find_cpu(cpu_name) if cpu_name else None
    try:
        keys = _ask_doctor([])
    except PerfHelperError:
        if named is None:
            raise
        return described_machine(named, counters)
    cpu = cpu_from_keys(keys)
    if named and not named.agrees_with(cpu):
        return described_machine(named, counters)
    if "no_counters" in keys and (named or counters):  # a login node
        return described_machine(named or cpu, counters)
    if named and named.is_platform:
        cpu = find_cpu(named.name, cpu.midr)
    found = counters or int(keys.get("counters", 0))
    return Machine(cpu, found, keys.get("no_counters", ""), _refused_events(cpu), probed=True)


def _refused_events(cpu: Cpu) -> dict[str, str]:
    """Tries the events that depend on the kernel. A batch of memory events must open together."""
    trials: dict[object, list[str]] = {}
    for event in event_table(cpu).events.values():
        if event.kind != "core":
            trial = (event.source, event.batch) if event.kind == "memory" else event.name
            trials.setdefault(trial, []).append(event.name)
    keys = _ask_doctor([",".join(names) for names in trials.values()])
    return {
        name: keys[f"refused{index}"]
        for index, names in enumerate(trials.values())
        for name in names
        if keys[f"refused{index}"]
    }


def _ask_doctor(event_lists: Sequence[str]) -> dict[str, str]:
    doctor = native_file("perf-helper-doctor")
    answer = output_of([str(doctor), "--keys", *event_lists])
    if answer is None:
        raise PerfHelperError(
            f"{doctor} does not run here, as after a cross build. Give --cpu and --counters."
        )
    return dict(line.split("=", 1) for line in answer.splitlines())
