"""Translates perf's spellings of events, with their PMUs and modifiers, to ours."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from perf_helper.model.cpus import GENERIC, event_table, find_cpu, is_memory_event

# name, name:modifiers, pmu/name/ or pmu/name/modifiers
_SPELLING = re.compile(
    r"(?:(?P<pmu>[^/]+)/)?(?P<name>[^/]+?)(?::(?P<inner>[ukhIGHpPSDWeb]+))?(?:/(?P<outer>\w*))?"
)
_CORE_PMU = re.compile(r"armv[789]_.*|cpu|cpu_core|cpu_atom")
_PER_THREAD_PMUS = ("software", "msr", "tracepoint", "breakpoint")
_NUMBERED_PMU = re.compile(r"(.+)_\d+")
_HEX_CODE = re.compile(r"(?:r|r0x|(?:event|config)=0x)([0-9a-f]+)", re.IGNORECASE)
_DECIMAL_CODE = re.compile(r"(?:event|config)=(\d{1,20})")


@dataclass(frozen=True)
class PerfEvent:
    name: str  # as the library would take it
    core_pmu: str = ""
    with_kernel: bool = False
    is_host_wide: bool = False
    controller: str = ""  # for memory traffic: which instance of the PMU counted it


def translate(spellings: Collection[str], counted: Collection[str]) -> dict[str, PerfEvent]:
    """Counts that must not be added up get different names, even if they are of one event."""
    events = {spelling: _translate_one(spelling) for spelling in spellings}
    controllers = {events[spelling].controller for spelling in counted} - {""}
    by_name = defaultdict(list)
    for spelling in counted:
        by_name[events[spelling].name.upper()].append(events[spelling])
    for spelling, event in events.items():
        same_name = by_name[event.name.upper()]
        if event.controller:
            # Reads of two sockets beside writes of one would make a wrong total.
            if same_name and {each.controller for each in same_name} != controllers:
                events[spelling] = replace(event, name=spelling, controller="")
        elif event.core_pmu and len({each.core_pmu for each in same_name} - {""}) > 1:
            events[spelling] = replace(event, name=spelling)  # from two kinds of core
        elif event.with_kernel and not all(each.with_kernel for each in same_name):
            events[spelling] = replace(event, name=f"{event.name}:uk")  # user mode keeps the name
    return events


def _translate_one(spelling: str) -> PerfEvent:
    found = _SPELLING.fullmatch(spelling)
    if not found:
        return PerfEvent(spelling)
    pmu, name = found["pmu"] or "", found["name"]
    numbered = _NUMBERED_PMU.fullmatch(pmu)
    if numbered and is_memory_event(f"{numbered[1]}/{name}/"):
        return PerfEvent(f"{numbered[1]}/{name}/", is_host_wide=True, controller=pmu)
    if pmu and not _CORE_PMU.fullmatch(pmu):
        return PerfEvent(f"{pmu}/{name}/", is_host_wide=pmu not in _PER_THREAD_PMUS)
    if code := _HEX_CODE.fullmatch(name):
        name = f"0x{code[1]}"
    elif code := _DECIMAL_CODE.fullmatch(name):
        name = hex(int(code[1]))
    elif "=" in name:
        name = f"{pmu}/{name}/"
    modes = set(found["inner"] or found["outer"] or "") & set("ukh")  # user, kernel, hypervisor
    if modes and "u" not in modes:
        return PerfEvent(f"{name}:{''.join(sorted(modes))}", pmu)
    generic = event_table(find_cpu(GENERIC)).find(name)
    is_hardware = not generic or generic.needs_counter
    return PerfEvent(name, pmu, with_kernel=is_hardware and (not modes or "k" in modes))
