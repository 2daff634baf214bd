"""Which events to count in which pass.

`find_machine` tells what a machine can count, and `make_plan` packs the events of the wanted
metrics into few sets. Each set takes a pass, unless `SetAssigner` gives it to some of the threads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from random import Random

from perf_helper.collect.logs import PassLogs, Thread
from perf_helper.collect.runner import output_of
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import Metric, load_catalog, split_names
from perf_helper.model.cpus import Cpu, Event, event_table, find_cpu
from perf_helper.native import native_file

_FEWEST_X86_COUNTERS = 4
DEFAULT_METRICS = "summary"
GROUP_LIMIT = 22  # PH_GROUP_EVENTS in the C library
SOFTWARE_PASS = ("task-clock", "page-faults")
MAX_SETS, MAX_BYTES = 32, 4095  # the library's limits for PERF_EVENTS
# Packing sets is NP-hard. This many tries keep the largest catalog to about a second.
_SHUFFLES = 150

EventSet = tuple[str, ...]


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


def perf_events(sets: Sequence[EventSet]) -> str:
    return ";".join(",".join(events) for events in sets)


class SetAssigner:
    """Chooses the event sets of each pass under --one-run, where each thread counts one set.

    The library assigns the sets round-robin to threads and ranks. Only a pass's logs show how many
    threads there were and where they ran, so sets that no thread counted go into the next pass.
    """

    def __init__(self, cpu: Cpu, sets: Sequence[EventSet]) -> None:
        self.remaining = list(sets)
        self._events = event_table(cpu).events
        self._max_sets = MAX_SETS
        cores, nodes = cpu.constant("socket_cores") or 1, cpu.constant("socket_nodes") or 1
        self._threads_per_node = int(cores // nodes)

    def next_sets(self) -> list[EventSet]:
        sets = self._repeat_for_each_node(self._within_one_batch())[: self._max_sets]
        while len(sets) > 1 and len(perf_events(sets)) > MAX_BYTES:
            sets.pop()
        return sets

    def remove_counted(self, sets: Sequence[EventSet], threads: Collection[Thread]) -> None:
        """A set counts as done if a thread took it; a per-node set needs one on every node."""
        node_sizes = Counter(thread.node for thread in threads)
        counted = []
        for events in sets:
            nodes = {each.node for each in threads if sets[each.event_set % len(sets)] == events}
            needed = len(node_sizes) if self._is_per_node(events) else 1
            if len(nodes) >= needed or len(sets) == 1:
                counted.append(events)
        if not counted:
            self._max_sets = 1  # every thread then takes that set, so the next pass succeeds
        self._threads_per_node = min([self._threads_per_node, *node_sizes.values()])
        self.remaining = [events for events in self.remaining if events not in counted]

    def fits_one_pass(self, threads: Collection[Thread]) -> bool:
        sets = self.next_sets()
        if not set(self.remaining) <= set(sets) or len(threads) < len(sets):
            return False
        smallest_node = min(Counter(thread.node for thread in threads).values())
        needed = min(len(sets), self._threads_per_node)
        return smallest_node >= needed or not any(map(self._is_per_node, sets))

    def _known(self, events: EventSet) -> list[Event]:
        return [self._events[name] for name in events if name in self._events]

    def _is_per_node(self, events: EventSet) -> bool:
        """Whether the set has an event that counts for a whole NUMA node (a CMG on A64FX)."""
        return any(event.scope == "node" for event in self._known(events))

    def _within_one_batch(self) -> list[EventSet]:
        """Memory controllers count for the whole host, and hold one batch of events at a time."""
        batches = [max((e.batch for e in self._known(one)), default=0) for one in self.remaining]
        first = next(filter(None, batches), 0)
        return [events for events, batch in zip(self.remaining, batches) if batch in (0, first)]

    def _repeat_for_each_node(self, sets: list[EventSet]) -> list[EventSet]:
        """Orders and repeats the sets, so that each node has a thread for each per-node set.

        The library skips one set after each round of n, so any 2n - 1 neighbouring threads take
        all n sets. A longer list is built from rows of a node's size, each with the per-node sets.
        """
        width = self._threads_per_node
        per_node = [events for events in sets if self._is_per_node(events)][:width]
        if not per_node or 2 * len(sets) - 1 <= width:
            return sets
        others = [events for events in sets if not self._is_per_node(events)]
        room = width - len(per_node)
        rows = 2 if 0 < room < len(others) else 1
        filling = cycle(others or per_node)
        return [events for _ in range(rows) for events in (*per_node, *islice(filling, room))]


def size(mask: int) -> int:
    return bin(mask).count("1")


def pack(sets: Iterable[int], fits: Callable[[int], bool]) -> list[int]:
    """Packs overlapping sets, given as bit masks, into as few bins as it can find.

    Each set lies within one bin, and must fit by itself.
    """
    distinct = set(sets)
    items = [a for a in distinct if not any(a != b and a | b == b for b in distinct)]
    items.sort(key=lambda item: (-size(item), item))
    random = Random(0)  # the same request always gives the same plan
    return min((_fill_bins(items, fits, random) for _ in range(_SHUFFLES)), key=len)


def _fill_bins(items: list[int], fits: Callable[[int], bool], random: Random) -> list[int]:
    """Greedily fills one bin at a time, preferring large sets that add few new members to it."""
    bins = []
    weights = {item: size(item) * (1 + random.random()) for item in items}
    while weights:
        filled = 0
        candidates = list(weights)
        while candidates:
            filled |= max(
                candidates,
                key=lambda item: weights[item] / (size(item & ~filled) if filled else 1),
            )
            candidates = [item for item in candidates if item & ~filled and fits(item | filled)]
        weights = {item: weight for item, weight in weights.items() if item & ~filled}
        bins.append(filled)
    return bins
