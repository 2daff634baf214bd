"""From perf's spellings of events, with their PMUs and modifiers, to ours."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from perf_helper.model.cpus import GENERIC, find_cpu
from perf_helper.model.events import event_table, is_memory_event

_MODIFIERS = "[ukhIGHpPSDWeb]+"
_SPELLING = re.compile(
    rf"(?:(?P<pmu>[^/]+)/)?(?P<name>[^/]+?)(?::(?P<inner>{_MODIFIERS}))?(?:/(?P<outer>\w*))?"
)
_CORE_PMU = re.compile(r"armv[789]_.*|cpu|cpu_core|cpu_atom")
_TASK_PMUS = ("software", "msr", "tracepoint", "breakpoint")
_CODE = re.compile(r"(?:r|r0x|(?:event|config)=0x)([0-9a-f]+)", re.IGNORECASE)
_DECIMAL_CODE = re.compile(r"(?:event|config)=(\d{1,20})")
_NUMBERED_PMU = re.compile(r"(.+)_\d+")


@dataclass(frozen=True)
class Meaning:
    name: str
    core_pmu: str = ""
    with_kernel: bool = False
    is_shared: bool = False  # by the whole host
    controller: str = ""  # of memory traffic: the one PMU, of several alike, that counted it


def interpret(spellings: Collection[str], counted: Collection[str]) -> dict[str, Meaning]:
    """An event that was counted in several ways keeps its plain name for user mode alone.

    Counts from different kinds of core keep their PMU's name, so that they are never added.
    """
    meanings = {spelling: _meaning(spelling) for spelling in spellings}
    controllers = {meanings[spelling].controller for spelling in counted} - {""}
    rivals = defaultdict(list)
    for spelling in counted:
        rivals[meanings[spelling].name.upper()].append(meanings[spelling])
    for spelling, own in meanings.items():
        others = rivals[own.name.upper()]
        if own.controller:
            # Reads of two sockets beside writes of one would make a wrong total.
            if others and {each.controller for each in others} != controllers:
                meanings[spelling] = replace(own, name=spelling, controller="")
        elif own.core_pmu and len({each.core_pmu for each in others} - {""}) > 1:
            meanings[spelling] = Meaning(spelling, own.core_pmu, own.with_kernel)
        elif own.with_kernel and not all(each.with_kernel for each in others):
            meanings[spelling] = Meaning(f"{own.name}:uk", own.core_pmu, True)
    return meanings


def _meaning(spelling: str) -> Meaning:
    found = _SPELLING.fullmatch(spelling)
    if not found:
        return Meaning(spelling)
    pmu, name = found["pmu"] or "", found["name"]
    numbered = _NUMBERED_PMU.fullmatch(pmu)
    if numbered and is_memory_event(f"{numbered[1]}/{name}/"):
        return Meaning(f"{numbered[1]}/{name}/", is_shared=True, controller=pmu)
    if pmu and not _CORE_PMU.fullmatch(pmu):
        return Meaning(f"{pmu}/{name}/", is_shared=pmu not in _TASK_PMUS)
    modes = set(found["inner"] or found["outer"] or "") & set("ukh")
    if code := _CODE.fullmatch(name):
        name = f"0x{code[1]}"
    elif code := _DECIMAL_CODE.fullmatch(name):
        name = hex(int(code[1]))
    elif "=" in name:
        name = f"{pmu}/{name}/"
    if modes and "u" not in modes:
        return Meaning(f"{name}:{''.join(sorted(modes))}", pmu)
    known = event_table(find_cpu(GENERIC)).find(name)
    is_hardware = not known or known.needs_counter
    return Meaning(name, pmu, is_hardware and (not modes or "k" in modes))
