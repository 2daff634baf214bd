"""Which events to count in which pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perf_helper.collect.logs import PassLogs
from perf_helper.collect.machine import Machine, cpu_from_keys, described_machine, find_machine
from perf_helper.collect.packing import pack, size
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import Metric, load_catalog, split_names
from perf_helper.model.events import event_table

DEFAULT_METRICS = "summary"
GROUP_LIMIT = 22  # PH_GROUP_EVENTS in the C library
SOFTWARE_PASS = ("task-clock", "page-faults")


@dataclass(frozen=True)
class Plan:
    passes: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


class Planner:
    """Plans for this machine at first, and again if the logs show that the job ran on another."""

    def __init__(
        self, cpu: str | None, counters: int | None, plan_for: Callable[[Machine], Plan]
    ) -> None:
        self._cpu_is_settled, self._counters, self._plan_for = cpu is not None, counters, plan_for
        self._use(find_machine(cpu, counters))

    def _use(self, machine: Machine) -> None:
        self.machine, self.plan = machine, self._plan_for(machine)

    def adapt(self, logs: PassLogs, sets: Sequence[Sequence[str]]) -> str:
        """Plans again if the logs show another CPU or fewer counters. Returns why, or ""."""
        header, machine = logs.header(), self.machine
        if "cpu" not in header:
            return ""
        cpu, host = cpu_from_keys(header), header.get("host")
        is_other_cpu = (cpu.name, cpu.core) != (machine.cpu.name, machine.cpu.core)
        may_have_counters = machine.no_counters and not logs.ran_here
        if (is_other_cpu or may_have_counters) and not self._cpu_is_settled:
            self._cpu_is_settled = True
            self._use(described_machine(cpu, self._counters))
            return f"The job ran on {host}, not on this machine. Next time give --cpu {cpu.name}."

        statuses = logs.event_statuses()
        surplus = {name for name in statuses if statuses[name] == "no-counter"}
        takes_counter = _Layout(machine).takes_counter
        fitting = [set(events) - surplus for events in sets if surplus.intersection(events)]
        counters = min((sum(map(takes_counter, events)) for events in fitting), default=0)
        if 0 < counters < machine.counters:
            self._use(replace(machine, counters=counters))
            return f"{host} has fewer counters than planned. Next time give --counters {counters}."
        return ""


def make_plan(
    machine: Machine,
    wanted: str = DEFAULT_METRICS,
    formula_files: Sequence[str | Path] = (),
    *,
    one_run: bool = False,
) -> Plan:
    """With `one_run`, the passes are sets for different threads, and each has instructions."""
    catalog = load_catalog(machine.cpu, formula_files)
    names = split_names(wanted)
    if not names:
        raise PerfHelperError("--metrics names nothing. Give metrics, groups or `all`.")
    metrics = catalog.select(names)
    if machine.no_counters:
        return Plan((SOFTWARE_PASS,), notes=(f"Software events only. {machine.no_counters}",))

    layout = _Layout(machine)
    # Memory controllers usually need privileges, so unless probed they must be named.
    by_name = catalog.select(name for name in names if name.lower() not in ("all", "summary"))
    needs: dict[str, frozenset[str]] = {}
    left_out: dict[str, list[str]] = {}
    for metric in metrics:
        events, reason = layout.choose_formula(metric, metric in by_name)
        if reason:
            left_out.setdefault(reason, []).append(metric.name)
        else:
            needs[metric.name] = events

    passes = layout.passes(needs.values(), [layout.table.cycles])
    if one_run and len(passes) > 1:
        passes = layout.one_run_sets(needs.values())
    spanning = [name for name in needs if not any(needs[name] <= set(one) for one in passes)]
    notes = [*catalog.warnings]
    notes += [f"Left out: {', '.join(names)}. {reason}" for reason, names in left_out.items()]
    if spanning and not one_run:  # where every count is an estimate anyway
        notes.append(
            f"These metrics span passes, since their events do not fit in one "
            f"({machine.counters} counters): {', '.join(spanning)}."
        )
    return Plan(passes, tuple(notes))


class _Layout:
    """The rules for what may share a pass on one machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.table = event_table(machine.cpu)

    def takes_counter(self, name: str) -> bool:
        event = self.table.events.get(name)
        return name != self.table.cycles and (event.needs_counter if event else "/" not in name)

    def batch(self, name: str) -> int:
        """Not 0 for the events of a memory controller."""
        event = self.table.events.get(name)
        return event.batch if event else 0

    def choose_formula(self, metric: Metric, by_name: bool) -> tuple[frozenset[str], str]:
        """The events of the first formula that can be counted, or why none can."""
        reasons = []
        for events in (metric.events, *(formula.events for formula in metric.formulas)):
            reason = next(filter(None, (self._refusal(e, by_name) for e in sorted(events))), "")
            if not reason:
                return events, ""
            reasons.append(reason)
        return frozenset(), reasons[0]

    def _refusal(self, name: str, by_name: bool) -> str:
        if self.batch(name) and not (self.machine.probed or by_name):
            return "Memory controllers cannot be probed from here; name these in --metrics."
        if self.takes_counter(name) and not self.machine.counters:
            return "No counter is free beside cycles; see `perf-helper doctor`."
        return self.machine.refused.get(name, "")

    def one_run_sets(self, needs: Collection[frozenset[str]]) -> tuple[tuple[str, ...], ...]:
        """Events shared by a CMG are kept together, since their sets take a thread of every CMG."""
        if self.machine.counters < 2:
            raise PerfHelperError("--one-run needs two counters, since instructions take one.")
        # Cycles and instructions show whether the threads did similar work.
        common = (self.table.cycles, self.table.canonical("INST_RETIRED"))
        shared = {event.name for event in self.table.events.values() if event.scope == "node"}
        sets = (
            *self.passes([events - shared for events in needs], common),
            *self.passes([events & shared for events in needs], common),
        )
        return tuple(events for events in sets if events != common)

    def passes(
        self, needs: Iterable[frozenset[str]], in_every_pass: Sequence[str]
    ) -> tuple[tuple[str, ...], ...]:
        groups = {events.difference(in_every_pass) for events in needs} - {frozenset()}
        free_counters = self.machine.counters - sum(map(self.takes_counter, in_every_pass))
        names = sorted(set().union(*groups))
        bits = {name: 1 << index for index, name in enumerate(names)}

        def mask(events: Iterable[str]) -> int:
            return sum(bits[name] for name in events)

        on_counters = mask(filter(self.takes_counter, names))
        in_group = mask(name for name in names if not self.batch(name))
        batches = [
            mask(name for name in names if self.batch(name) == batch)
            for batch in sorted(set(map(self.batch, names)) - {0})
        ]

        def fits(events: int) -> bool:
            return (
                size(events & on_counters) <= free_counters
                and size(events & in_group) <= GROUP_LIMIT - len(in_every_pass)
                and sum(1 for batch in batches if events & batch) <= 1
            )

        items = []
        for group in groups:
            if fits(mask(group)):
                items.append(mask(group))
            else:
                items += [bits[name] for name in group if not self.batch(name)]
                items += [mask(group) & batch for batch in batches if mask(group) & batch]
        return tuple(
            (*in_every_pass, *(name for name in names if bits[name] & events))
            for events in pack(items, fits) or [0]
        )
