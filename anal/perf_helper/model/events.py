"""The events of a CPU, and the spellings that lead to them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from perf_helper.model.cpus import Cpu
from perf_helper.model.datafiles import macro_rows

_RAW_CODE = re.compile(r"0x([0-9a-f]+)|r([0-9a-f]{2,})", re.IGNORECASE)


@dataclass(frozen=True)
class Event:
    name: str  # as the library takes and prints it
    kind: str  # core, hardware (perf's generic), software, scheduler or memory
    code: int | None = None
    scope: str = "thread"  # what one count covers: a thread, a NUMA node or the host
    verified: bool = True  # built-in metrics use only verified events
    never_zero: bool = False  # any running code raises it
    label: str = ""  # memory events: the name in formulas
    source: str = ""  # memory events: which PMU; a platform may have several that each suffice
    batch: int = 0  # memory events: those of different batches need different passes

    @property
    def needs_counter(self) -> bool:
        """Whether it is counted by the core's PMU."""
        return self.kind in ("core", "hardware")


class EventTable:
    """Every event that one CPU has, by name."""

    def __init__(self, cpu: Cpu) -> None:
        self.cpu = cpu
        self.events: dict[str, Event] = {}
        self._spellings: dict[str, str] = {}
        self._codes: dict[int, str] = {}
        self._never_zero = cpu.settings.get("never_zero", "").split()
        # Where two tables have the same spelling, the first wins, as in the C library.
        if cpu.symbol:
            self._add_core_events(cpu.symbol)
            self._add_aliases(cpu.symbol)
        self._add_generic_events()
        self._add_memory_events()
        self.cycles = self.canonical("CPU_CYCLES")

    def canonical(self, spelling: str) -> str:
        """The one name of an event, however it is spelled. Unknown events keep theirs."""
        if "/" in spelling:
            return self._spellings.get(_sysfs_key(spelling), _sysfs_key(spelling))
        raw = _RAW_CODE.fullmatch(spelling)
        if raw:
            return self._name_of_code(int(raw[1] or raw[2], 16))
        upper = spelling.upper()
        return self._spellings.get(upper) or self._spellings.get(upper.replace("_", "-"), upper)

    def find(self, spelling: str) -> Event | None:
        return self.events.get(self.canonical(spelling))

    def _name_of_code(self, code: int) -> str:
        return self._codes.get(code, f"0x{code:03X}")

    def _add(self, event: Event, *spellings: str) -> None:
        self.events[event.name] = event
        for spelling in spellings:
            self._spellings.setdefault(spelling, event.name)

    def _add_core_events(self, symbol: str) -> None:
        node_patterns = self.cpu.settings.get("node_events", "").split()
        for name, code, cores, unverified in macro_rows("events.def", "EVENT"):
            verified = symbol in cores.split("|")
            if verified or symbol in unverified.split("|"):
                shared = any(fnmatchcase(name, pattern) for pattern in node_patterns)
                scope = "node" if shared else "thread"
                never_zero = name in self._never_zero
                self._add(Event(name, "core", int(code, 0), scope, verified, never_zero), name)
                self._codes.setdefault(int(code, 0), name)

    def _add_aliases(self, symbol: str) -> None:
        for spelling, name in macro_rows("aliases.def", "ALIAS"):
            self._spellings.setdefault(spelling, name)
        for spelling, code, refusing in macro_rows("aliases.def", "CODE_ALIAS"):
            if symbol not in refusing.split("|"):
                self._spellings.setdefault(spelling, self._name_of_code(int(code, 0)))

    def _add_generic_events(self) -> None:
        for name, other, kind, config in macro_rows("generic.def", "GENERIC"):
            if name.upper() not in self._spellings:
                event = Event(name, kind.lower(), int(config), never_zero=name in self._never_zero)
                self._add(event, name.upper(), (other or name).upper())

    def _add_memory_events(self) -> None:
        for platforms, source, batch, label, spec in macro_rows("memory.def", "MEMORY"):
            if self.cpu.name in platforms.split():
                never_zero = label in self._never_zero
                event = Event(
                    spec, "memory", None, "host", True, never_zero, label, source, int(batch)
                )
                self._add(event, label, _sysfs_key(spec))


@cache
def event_table(cpu: Cpu) -> EventTable:
    return EventTable(cpu)


def is_raw_code(name: str) -> bool:
    return bool(_RAW_CODE.fullmatch(name))


def is_arm_event(name: str) -> bool:
    """Whether some Arm core has an event of this name."""
    return any(row[0] == name.upper() for row in macro_rows("events.def", "EVENT"))


def is_known_anywhere(name: str) -> bool:
    """Whether some CPU has this event. If none does, the name is probably mistyped."""
    labels = [row[3] for row in macro_rows("memory.def", "MEMORY")]
    aliases = [row[0] for row in macro_rows("aliases.def", "ALIAS")]
    return is_arm_event(name) or name.upper() in labels + aliases


def is_memory_event(spec: str) -> bool:
    """Whether `pmu/terms/` counts memory traffic on some platform."""
    return _sysfs_key(spec) in {_sysfs_key(row[4]) for row in macro_rows("memory.def", "MEMORY")}


def _sysfs_key(spec: str) -> str:
    """`pmu/terms/` with the terms sorted and their numbers in hex."""
    pmu, _, body = "".join(spec.lower().split()).partition("/")
    terms = []
    for term in body.strip("/").split(","):
        key, equals, value = term.partition("=")
        if re.fullmatch(r"0x[0-9a-f]+|[0-9]{1,20}", value):
            value = hex(int(value, 16 if value.startswith("0x") else 10))
        terms.append(key + equals + value)
    return f"{pmu}/{','.join(sorted(terms))}/"
