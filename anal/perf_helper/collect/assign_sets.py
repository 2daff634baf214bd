"""Chooses the event sets of each pass under --one-run, where each thread counts one set.

The library assigns the sets round-robin to threads and ranks. Only a pass's logs show how many
threads there were and where they ran, so sets that no thread counted go into the next pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import cycle, islice

from perf_helper.collect.logs import Thread
from perf_helper.model.cpus import Cpu
from perf_helper.model.events import Event, event_table

MAX_SETS, MAX_BYTES = 32, 4095  # the library's limits for PERF_EVENTS

EventSet = tuple[str, ...]


def perf_events(sets: Sequence[EventSet]) -> str:
    return ";".join(",".join(events) for events in sets)


class SetAssigner:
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
