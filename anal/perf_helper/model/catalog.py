"""The metrics of a CPU, from the formula files."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model import formula
from perf_helper.model.cpus import (
    CONSTANTS,
    Cpu,
    cpu_names,
    event_table,
    find_cpu,
    is_known_anywhere,
    is_raw_code,
)
from perf_helper.model.datafiles import DATA, data_table, read_ini
from perf_helper.model.formula import Expression

# What a log gives beside counts. docs/export.md defines them.
VARIABLES = (
    "seconds",
    "thread_seconds",
    "self_seconds",
    "host_seconds",
    "pair_seconds",
    "calls",
    "threads",
    "sve_bits",
    "nodes",
    *("elapsed_seconds", "shortest_call_seconds", "longest_call_seconds"),
    *("busy_seconds", "thread_busy_seconds", "rank_imbalance", "thread_imbalance"),
    *("wait_seconds", "lock_seconds", "mpi_seconds", "mpi_calls", "mpi_bytes"),
)
_KEYS = (
    *("formula", "unit", "meaning", "group", "also", "cpus", "source", "caveat", "range"),
    *("parent", "avoid", "approx", "guard", "guard_note"),
    "checked",  # a remark for people; the code ignores it
)
_Keys = dict[str, str]


@dataclass(frozen=True)
class Formula:
    """One way to compute a metric, with every helper expanded."""

    expression: Expression
    text: str
    events: frozenset[str]  # by the names that the library takes
    variables: frozenset[str]
    remarks: tuple[str, ...]  # from data/remarks.ini
    stand_ins: str = ""  # for an `approx` formula: the events that the exact ones do not use


@dataclass(frozen=True)
class Metric:
    name: str
    group: str
    also: frozenset[str]  # other selections that include it, such as summary
    unit: str
    meaning: str
    source: str
    caveat: str
    formulas: tuple[Formula, ...]  # alternatives, best first
    events: frozenset[str]  # of the alternative that a plan should count
    low: float
    high: float
    parent: str  # the metric that this one is a part of
    guard: Formula | None  # the metric is withheld where this gives 0
    guard_note: str


@dataclass(frozen=True)
class Catalog:
    cpu: Cpu
    metrics: dict[str, Metric]  # in report order
    warnings: tuple[str, ...]  # the user's formulas that this CPU cannot give

    @property
    def groups(self) -> list[str]:
        """Every name that selects several metrics."""
        names = (name for m in self.metrics.values() for name in (m.group, *sorted(m.also)))
        return list(dict.fromkeys(["all", *names]))

    def select(self, wanted: str | Iterable[str]) -> list[Metric]:
        """Metrics by name or group, in report order. A string is a comma-separated list."""
        words = split_names(wanted) if isinstance(wanted, str) else wanted
        chosen: set[str] = set()
        for word in words:
            found = {
                metric.name
                for metric in self.metrics.values()
                if word.lower() in ("all", metric.name.lower(), metric.group, *metric.also)
            }
            if not found:
                raise PerfHelperError(self._why_unknown(word))
            chosen |= found
        return [metric for metric in self.metrics.values() if metric.name in chosen]

    def _why_unknown(self, word: str) -> str:
        others = (load_catalog(find_cpu(name)) for name in cpu_names())
        owners = [
            other.cpu.name
            for other in others
            if word.lower() in map(str.lower, [*other.metrics, *other.groups])
        ]
        close = get_close_matches(word, [*self.metrics, *self.groups], n=1, cutoff=0.8)
        if owners:
            hint = f"These CPUs have it: {', '.join(owners)}. "
        else:
            hint = f"Did you mean {close[0]}? " if close else ""
        return (
            f"{self.cpu.name} has no metric or group {word!r}. {hint}"
            f"The groups of {self.cpu.name} are {', '.join(self.groups)}; "
            f"`perf-helper metrics --cpu {self.cpu.name}` lists its metrics."
        )


def split_names(text: str) -> list[str]:
    """The metrics and groups of a list as users type it."""
    return text.replace(",", " ").split()


def load_catalog(cpu: Cpu, formula_files: Sequence[str | Path] = ()) -> Catalog:
    """The built-in metrics that `cpu` has, then those of the user's files."""
    if formula_files:
        return _read_catalog(cpu, formula_files)
    return _built_in_catalog(cpu, tuple(cpu.settings.items()))


@cache
def _built_in_catalog(cpu: Cpu, _settings: object) -> Catalog:
    """CPUs compare equal whatever their settings, so those are part of the cache's key."""
    return _read_catalog(cpu, ())


def _read_catalog(cpu: Cpu, formula_files: Sequence[str | Path]) -> Catalog:
    builder = _Builder(cpu)
    for path in sorted((DATA / "metrics").glob("*.ini")):
        builder.add_file(path, data_table(f"metrics/{path.name}"), built_in=True)
    for path in map(Path, formula_files):
        builder.add_file(path, read_ini(path), built_in=False)
    return builder.build()


def _remarks(cpu: Cpu, labels: list[str]) -> tuple[str, ...]:
    def has(patterns: str) -> bool:
        return any(fnmatch.filter(labels, pattern) for pattern in patterns.split())

    return tuple(
        keys["say"]
        for keys in data_table("remarks.ini").values()
        if has(keys["uses"])
        and not has(keys.get("lacks", ""))
        and cpu.matches(keys.get("cpus", ""))
    )


@dataclass(frozen=True)
class _Definition:
    keys: _Keys
    path: Path
    built_in: bool


class _Builder:
    def __init__(self, cpu: Cpu) -> None:
        self.cpu = cpu
        self.table = event_table(cpu)
        self.definitions: dict[str, _Definition] = {}
        self.texts: dict[str, str] = {}  # formulas of helpers and metrics; empty if not for cpu
        self.expanded: dict[str, list[Expression]] = {}
        self.in_progress: list[str] = []

    def add_file(self, path: Path, sections: dict[str, _Keys], *, built_in: bool) -> None:
        if not sections:
            raise PerfHelperError(f"{path} defines no metric. Each starts with a line [name].")
        self.texts.update(self.cpu.keys_for_cpu(sections.get("helpers", {})))
        defaults = self.cpu.keys_for_cpu(sections.get("defaults", {}))
        for name, section in sections.items():
            if name in ("helpers", "defaults"):
                continue
            keys = self.cpu.keys_for_cpu(section, defaults)
            _check_definition(f"{path}: [{name}]", name, keys, section)
            if not self.cpu.matches(keys.get("cpus", "")):
                keys["formula"] = ""
            if keys["formula"] or name not in self.definitions:
                self.texts[name.lower()] = keys["formula"]
                self.definitions[name] = _Definition(keys, path, built_in)

    def build(self) -> Catalog:
        metrics, warnings = {}, []
        for name, definition in self.definitions.items():
            try:
                formulas = self._formulas(definition.keys["formula"])
                if formulas:
                    metrics[name] = self._metric(name, definition, formulas)
                elif definition.keys["formula"] and not definition.built_in:
                    warnings.append(f"{name} is left out: {self.cpu.name} lacks what it needs.")
            except PerfHelperError as error:
                raise PerfHelperError(f"{definition.path}: [{name}]: {error}") from None
            except RecursionError:
                raise PerfHelperError(f"{definition.path}: [{name}] nests too deeply") from None
        return Catalog(self.cpu, metrics, tuple(warnings))

    def _metric(self, name: str, definition: _Definition, formulas: list[Formula]) -> Metric:
        keys = definition.keys
        avoided = set(keys.get("avoid", "").split())
        planned = next((each for each in formulas if not each.events & avoided), formulas[0])
        exact = frozenset().union(*(each.events for each in formulas))
        for each in self._formulas(keys.get("approx", "")):
            if each.events - exact:
                formulas.append(replace(each, stand_ins=", ".join(sorted(each.events - exact))))
        try:
            low, high = map(float, (keys.get("range") or "-inf inf").split())
        except ValueError:
            raise PerfHelperError("range takes two numbers, such as `0 100` or `0 inf`") from None
        return Metric(
            name=name,
            group=keys.get("group", "user").lower(),
            also=frozenset(keys.get("also", "").lower().split()),
            unit=keys.get("unit", ""),
            meaning=keys.get("meaning", ""),
            source=keys.get("source", definition.path.name),
            caveat=keys.get("caveat", ""),
            formulas=tuple(formulas),
            events=planned.events,
            low=low,
            high=high,
            parent=keys.get("parent", ""),
            guard=next(iter(self._formulas(keys.get("guard", ""))), None),
            guard_note=keys.get("guard_note", "its guard formula gives 0"),
        )

    def _formulas(self, text: str) -> list[Formula]:
        formulas = []
        for expression in self._expand(text):
            names = frozenset(formula.names(expression))
            variables = names.intersection(VARIABLES)
            shown = formula.to_text(expression, self._spell)
            remarks = _remarks(self.cpu, [self._spell(name) for name in names])
            formulas.append(Formula(expression, shown, names - variables, variables, remarks))
        return formulas

    def _spell(self, name: str) -> str:
        event = self.table.events.get(name)
        if event and event.label:
            return event.label
        return f'"{name}"' if "/" in name else name.replace("-", "_")

    def _expand(self, text: str) -> list[Expression]:
        return formula.expand(formula.parse(text), self._resolve) if text else []

    def _resolve(self, name: str) -> list[Expression]:
        """The expressions that a name can expand to, or none if this CPU lacks it."""
        lower = name.lower()
        if lower in VARIABLES:
            return [lower]
        if lower in CONSTANTS:
            constant = self.cpu.constant(lower)
            return [] if constant is None else [constant]
        # An event's own spelling wins, so that a metric may share its name in another case.
        if lower in self.texts and name not in self.table.events:
            return self._definition_of(lower)
        event = self.table.find(name)
        if event:
            return [event.name]
        canonical = self.table.canonical(name)
        if is_raw_code(canonical) or re.fullmatch(r"\w+/[^/]+/", name):
            return [canonical]
        if is_known_anywhere(name):
            return []
        raise PerfHelperError(f"{name!r} is no event, metric or helper. See `perf-helper events`.")

    def _definition_of(self, name: str) -> list[Expression]:
        if name in self.in_progress:
            raise PerfHelperError(f"{name} is defined in terms of itself")
        if name not in self.expanded:
            self.in_progress.append(name)
            self.expanded[name] = self._expand(self.texts[name])
            self.in_progress.pop()
        return self.expanded[name]


def _check_definition(place: str, name: str, keys: _Keys, section: _Keys) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", name):
        raise PerfHelperError(f"{place}: a name is a letter, then letters, digits and underscores")
    for key in keys:
        if key not in _KEYS:
            raise PerfHelperError(f"{place}: unknown key {key!r}. The keys are {', '.join(_KEYS)}.")
    if not any(text for key, text in section.items() if key.startswith("formula")):
        raise PerfHelperError(f"{place} has no `formula = ...` line")
