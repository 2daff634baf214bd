"""The CPUs: their names, cores and constants, and their events with every spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property

from perf_helper.errors import PerfHelperError
from perf_helper.model.datafiles import data_table, macro_rows

GENERIC = "generic"
CONSTANTS = (
    "nominal_ghz",
    "max_ghz",
    "sve_bits",
    "line_bytes",
    "slots",
    "flop_per_cycle",
    "peak_gbs",
    "socket_cores",
    "socket_nodes",
)

_RAW_CODE = re.compile(r"0x([0-9a-f]+)|r([0-9a-f]{2,})", re.IGNORECASE)


@dataclass(frozen=True)
class Cpu:
    name: str  # the platform where known, else the core, else "generic"
    core: str | None  # None on machines that are not Arm
    symbol: str | None  # the core's symbol in the .def files, such as N1
    counters: int | None  # programmable, beside the cycle counter
    midr: int | None
    settings: Mapping[str, str] = field(compare=False, repr=False)  # from cpus.ini

    def constant(self, name: str) -> float | None:
        """One of CONSTANTS, if it is known for this CPU."""
        return float(self.settings[name]) if name in self.settings else None

    def matches(self, selector: str) -> bool:
        """Whether a list of globs such as `neoverse-* !graviton2` picks this CPU.

        They are tried on the name, the core, the MIDR in hex, and the word `arm`.
        """
        return _matches(self._tags, selector)

    @cached_property
    def _tags(self) -> tuple[str, ...]:
        tags = [self.name, *self.settings.get("aliases", "").split()]
        if self.core:
            tags += [self.core, "arm"]
        if self.midr is not None:
            tags.append(f"{self.midr:#010x}")
        return tuple(tags)

    def keys_for_cpu(
        self, section: Mapping[str, str], defaults: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """A section's keys for this CPU. The last `key @ cpus` that matches overrides `key`.

        A key that is given only for other CPUs is empty.
        """
        keys = dict(defaults or {})
        for qualified in sorted(section, key=lambda key: "@" in key):
            key, _, selector = (part.strip() for part in qualified.partition("@"))
            keys.setdefault(key, "")
            if self.matches(selector):
                keys[key] = section[qualified]
        return keys

    @property
    def is_platform(self) -> bool:
        """Whether the name is that of a chip, such as graviton3, and not only of its core."""
        return self.name not in (self.core, GENERIC)

    def agrees_with(self, other: Cpu) -> bool:
        """Whether both names can describe one machine."""
        if self.core != other.core:
            return False
        if not (self.is_platform and other.is_platform):
            return True
        return self.settings.get("same_as", self.name) == other.settings.get("same_as", other.name)


@cache
def _matches(tags: tuple[str, ...], selector: str) -> bool:
    words = selector.lower().replace(",", " ").split()
    wanted = [word for word in words if not word.startswith("!")] or ["*"]
    refused = [word[1:] for word in words if word.startswith("!")]

    def any_tag(patterns: list[str]) -> bool:
        return any(fnmatchcase(tag, pattern) for tag in tags for pattern in patterns)

    return any_tag(wanted) and not any_tag(refused)


@cache
def _core_symbols() -> dict[str, str | None]:
    symbols: dict[str, str | None] = {row[1]: row[0] for row in macro_rows("cores.def", "CORE")}
    symbols.update({row[0]: row[1] for row in macro_rows("platforms.def", "PLATFORM")})
    symbols.update({row[0]: None for row in macro_rows("platforms.def", "X86_PLATFORM")})
    return symbols


def cpu_names() -> list[str]:
    """Every CPU, without aliases."""
    return sorted(_core_symbols())


def find_cpu(
    name: str, midr: int | None = None, sve_bits: int | None = None, *, arm: bool = False
) -> Cpu:
    """The CPU of that name or alias. `generic` is an Arm core if `midr` or `arm` says so."""
    table = data_table("cpus.ini")
    aliases = {each: cpu for cpu, keys in table.items() for each in keys.get("aliases", "").split()}
    typed = name.strip().lower()
    canonical = aliases.get(typed, typed)
    if canonical not in _core_symbols():
        known = ", ".join(sorted([*cpu_names(), *aliases]))
        raise PerfHelperError(f"unknown CPU {name!r}. Choose from: {known}.")

    symbol = _core_symbols()[canonical]
    if symbol is None or (canonical == GENERIC and midr is None and not arm):
        return Cpu(canonical, None, None, None, None, table.get(canonical, {}))

    core, counters = next(row[1:3] for row in macro_rows("cores.def", "CORE") if row[0] == symbol)
    settings = dict(table["arm"])
    if canonical != GENERIC:
        settings.update({**table.get(core, {}), **table.get(canonical, {})})
    # Some names, such as cobalt100, also say which revision of the core it is.
    implied = dict(pair.split(":") for pair in settings.get("alias_midrs", "").split())
    if midr is None and typed in implied:
        midr = int(implied[typed], 16)
    if sve_bits:
        settings["sve_bits"] = str(sve_bits)
    return Cpu(canonical, core, symbol, int(counters), midr, settings)


def core_of_midr(midr: int) -> str:
    """The name of the core with this MIDR, or `generic`."""
    identity = (midr >> 24 & 0xFF, midr >> 4 & 0xFFF)
    names = {row[0]: row[1] for row in macro_rows("cores.def", "CORE")}
    for symbol, implementer, part in macro_rows("cores.def", "PART"):
        if (int(implementer, 0), int(part, 0)) == identity:
            return names[symbol]
    return GENERIC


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
