"""Groups blocks into passes: runs of the whole program with one set of events."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from perf_helper.readers.log.blocks import Block


@dataclass(eq=False)
class Pass:
    events: frozenset[str]  # asked for, whether counted or not
    repeat: int  # how many earlier passes have the same events
    # For each rank: its first process, then the children that it forked.
    processes: dict[int, list[Block]] = field(default_factory=dict)

    @property
    def blocks(self) -> list[Block]:
        return [block for family in self.processes.values() for block in family]


def group_into_passes(events_of: dict[Block, frozenset[str]]) -> list[Pass]:
    """A rank's first block with some events joins the other ranks' first, and so on."""
    by_events: dict[frozenset[str], list[Pass]] = defaultdict(list)
    joined: Counter[tuple[frozenset[str], int]] = Counter()
    families = _families(events_of)
    # Longest lists first: a block that is cut off, or lists no events, may show only some.
    for family in sorted(families, key=lambda family: -len(events_of[family[0]])):
        block = family[0]
        events = events_of[block]
        if block.is_cut_off or not block.events:
            waiting = (
                wider
                for wider, passes in by_events.items()
                if events <= wider and joined[wider, block.rank] < len(passes)
            )
            events = min(waiting, key=len, default=events)
        repeat = joined[events, block.rank]
        joined[events, block.rank] += 1
        if repeat == len(by_events[events]):
            by_events[events].append(Pass(events, repeat))
        by_events[events][repeat].processes[block.rank] = family
    return [each for events in sorted(by_events, key=sorted) for each in by_events[events]]


def _families(events_of: dict[Block, frozenset[str]]) -> list[list[Block]]:
    """Each process, followed by the children that it forked."""

    def identity(block: Block, pid_key: str) -> tuple[object, ...]:
        return block.keys.get("host"), block.rank, block.keys.get(pid_key)

    families = [[block] for block in events_of if "forked_from" not in block.keys]
    by_process = defaultdict(list)
    for family in families:
        by_process[identity(family[0], "pid")].append(family)

    children = [block for block in events_of if "forked_from" in block.keys]
    for child in sorted(children, key=lambda block: block.keys.get("pid", "").zfill(10)):
        candidates = by_process[identity(child, "forked_from")]
        if candidates:
            min(candidates, key=lambda family: _distance(child, family[0], events_of)).append(child)
        else:  # the parent wrote nothing
            families.append([child])
            candidates.append(families[-1])
    return families


def _distance(
    child: Block, parent: Block, events_of: dict[Block, frozenset[str]]
) -> tuple[bool, bool, bool, bool, int]:
    """Containers give every run the same pid. A parent usually writes just after its children."""
    return (
        events_of[child] != events_of[parent],
        child.path.parent != parent.path.parent,
        child.path != parent.path,
        parent.position < child.position,
        abs(parent.position - child.position),
    )
