"""Which sets go into one execution, where each thread counts one of them.

The library deals the sets in turn over threads and ranks. How many threads there are, and where,
shows only in an execution's logs, so the sets that it missed are dealt again in the next.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import cycle, islice

from perf_helper.collect.passlogs import Thread
from perf_helper.model.cpus import Cpu
from perf_helper.model.events import Event, event_table

MOST_SETS, MOST_BYTES = 32, 4095  # in the library's PERF_EVENTS

EventSet = tuple[str, ...]


def perf_events(hand: Sequence[EventSet]) -> str:
    return ";".join(",".join(events) for events in hand)


class Dealer:
    """Deals one hand of sets for each execution, until every set has been counted."""

    def __init__(self, cpu: Cpu, sets: Sequence[EventSet]) -> None:
        self.left = list(sets)
        self._events = event_table(cpu).events
        self._most_sets = MOST_SETS
        cores, nodes = cpu.constant("socket_cores") or 1, cpu.constant("socket_nodes") or 1
        self._node_threads = int(cores // nodes)

    def deal(self) -> list[EventSet]:
        hand = self._on_every_node(self._of_one_batch())[: self._most_sets]
        while len(hand) > 1 and len(perf_events(hand)) > MOST_BYTES:
            hand.pop()
        return hand

    def settle(self, hand: Sequence[EventSet], threads: Collection[Thread]) -> None:
        """Takes note of which threads counted what."""
        populations = Counter(thread.node for thread in threads)
        counted = []
        for events in hand:
            nodes = {each.node for each in threads if hand[each.event_set % len(hand)] == events}
            if len(nodes) >= (len(populations) if self._is_shared(events) else 1):
                counted.append(events)
        if not counted:
            self._most_sets = 1  # which every thread counts
        self._node_threads = min([self._node_threads, *populations.values()])
        self.left = [events for events in self.left if events not in counted and [events] != hand]

    def would_do(self, threads: Collection[Thread]) -> bool:
        """Whether one execution on these threads would count every set."""
        hand = self.deal()
        if not set(self.left) <= set(hand) or len(threads) < len(hand):
            return False
        fewest = min(Counter(thread.node for thread in threads).values())
        return not any(map(self._is_shared, hand)) or fewest >= min(len(hand), self._node_threads)

    def _known(self, events: EventSet) -> list[Event]:
        return [self._events[name] for name in events if name in self._events]

    def _is_shared(self, events: EventSet) -> bool:
        return any(event.scope == "node" for event in self._known(events))

    def _of_one_batch(self) -> list[EventSet]:
        """Memory controllers count for the whole host, and hold one batch of events at a time."""
        batches = [max((e.batch for e in self._known(one)), default=0) for one in self.left]
        first = next(filter(None, batches), 0)
        return [events for events, batch in zip(self.left, batches) if batch in (0, first)]

    def _on_every_node(self, sets: list[EventSet]) -> list[EventSet]:
        """Orders and repeats the sets, so that those shared by a CMG reach a thread of each.

        The library skips a set after each round of n. So any 2n - 1 neighbouring threads hold a
        whole round, and a longer hand must be rows of a node's length, each with the shared sets.
        """
        width = self._node_threads
        shared = [events for events in sets if self._is_shared(events)][:width]
        if not shared or 2 * len(sets) - 1 <= width:
            return sets
        others = [events for events in sets if not self._is_shared(events)]
        room = width - len(shared)
        rows = 2 if 0 < room < len(others) else 1
        filling = cycle(others or shared)
        return [events for _ in range(rows) for events in (*shared, *islice(filling, room))]
