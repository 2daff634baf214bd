"""The CPUs: their names, cores and constants."""

from __future__ import annotations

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
