"""Says what stops the scaling, and what to try next."""

from __future__ import annotations

from dataclasses import dataclass

from perf_helper.analysis.growth import Growth
from perf_helper.analysis.scaling import Limit, Scaling
from perf_helper.model.regions import SERIAL

_SHARE_OUT = "Divide the work more evenly"
_MARK_MORE = "Mark more of the program, to see which part it is."
# By cause: what grew, and the next step.
_CAUSES = {
    "serial": (
        "Serial time: it runs on 1 of {threads} threads.",
        "Run it in parallel, or shorten it.",
    ),
    "one-works": (
        "Serial time: {place} does nearly all the work, while the others wait.",
        "Look for serial code, `single` or `master` in it, or a loop of too few iterations.",
    ),
    "unmarked-serial": (
        "Serial time: it lies outside all sections, and more cores do not speed it up.",
        f"Look at start-up, input and output. {_MARK_MORE}",
    ),
    "unmarked": ("It lies outside all sections, so only its time is measured.", _MARK_MORE),
    "few-threads": (
        "It runs on only {after:.3g} of {threads} threads.",
        "Look for a `num_threads` clause, or too few pieces of work.",
    ),
    "few-ranks": (
        "Serial time: it runs on only {after:,.0f} of {ranks:,} ranks.",
        "Share its work among all ranks, or overlap it with theirs.",
    ),
    "rank-imbalance": (
        "Imbalance among ranks grew from {before:.2f} to {after:.2f}, and {place} is slowest.",
        f"{_SHARE_OUT} among the ranks.",
    ),
    "thread-imbalance": (
        "Imbalance among threads grew from {before:.2f} to {after:.2f}, and {place} is slowest.",
        f"{_SHARE_OUT}, or try a dynamic schedule.",
    ),
    "barriers": (
        "Waiting at barriers grew from {before:.0f}% to {after:.0f}% of its time.",
        f"{_SHARE_OUT} between each two barriers, or remove some with `nowait`.",
    ),
    "mpi": (
        "This is time in MPI, on the rank that waits least for the others.",
        "Cure any imbalance first. Then send fewer messages, or overlap them with work.",
    ),
    "mpi-start": (
        "Every run starts and ends MPI once, and ranks that end early wait there.",
        "Measure a longer run, in which this matters less.",
    ),
    "measuring": (
        "This is what --auto itself costs at the start and stop of regions.",
        "Merge short parallel regions, or mark the code around them and run without --auto.",
    ),
    "new": (
        "It has no time at {base} to compare with.",
        "See whether the small run skips it, as with an exchange, or does its work elsewhere.",
    ),
    "instructions": (
        "Instructions of all threads grew from {before:.3g} to {after:.3g}, more than the problem.",
        "Look for work that every thread or rank repeats, and for spinning at a barrier, "
        "in a lock or in MPI.",
    ),
    "memory": (
        "Memory stalls grew from {before:.0f}% to {after:.0f}% of cycles.",
        "The cores share memory bandwidth: reuse data in cache, and place it by first touch.",
    ),
    "asleep": (
        "Sleep at barriers and locks grew from {before:.0f}% to {after:.0f}% of cycles.",
        f"{_SHARE_OUT}, or synchronise less often.",
    ),
    "ipc": (
        "Instructions per cycle fell from {before:.2f} to {after:.2f}.",
        "Look for shared caches or cache lines. `perf-helper diff` shows what else moved.",
    ),
    "off-cpu": (
        "Its threads' time on a CPU fell from {before:.0f}% to {after:.0f}%.",
        "Check that each thread has a core of its own. If so, they sleep: at barriers, as after "
        "`single`, in locks or in I/O.",
    ),
    "clock": (
        "Cycles per second of thread time fell from {before:.2f} to {after:.2f} GHz.",
        "Threads sleep, share cores or run in the kernel, or the clock slowed. Check the binding.",
    ),
    "one-thread": (
        "One thread ran its markers around the work of more, which hides the cause.",
        "To see all threads, mark it with the team calls.",
    ),
    "between": (
        "This time lies between its nested sections: in unmarked code, or in waiting for them.",
        "Mark the rest of it.",
    ),
    "unexplained": (
        "Its threads take longer in all, and nothing that was measured says why.",
        "Check that each thread has a core of its own. To learn more, count instructions and "
        "memory stalls.",
    ),
}
_AUTO_TIMES = "`perf-helper run --auto` times barriers and MPI."
# By cause: what ends the next step, unless the run was made with --auto.
_WITHOUT_AUTO = {
    "serial": (
        "If it has parallel regions, mark it with the team calls, or use `perf-helper run --auto`."
    ),
    "one-thread": "Or use `perf-helper run --auto`.",
    "between": _AUTO_TIMES,
    "unexplained": _AUTO_TIMES,
}


@dataclass(frozen=True)
class Explanation:
    limit: Limit
    text: str
    next_step: str


def explain_limits(scaling: Scaling) -> list[Explanation]:
    is_auto = any(row.name == SERIAL for row in scaling.last.sections.values())
    hints = {} if is_auto else _WITHOUT_AUTO
    return [
        Explanation(
            limit,
            " ".join(_sentence(scaling, growth) for growth in limit.growths),
            f"{_CAUSES[limit.cause][1]} {hints.get(limit.cause, '')}".strip(),
        )
        for limit in scaling.ranked_limits
    ]


def _sentence(scaling: Scaling, growth: Growth) -> str:
    figures = {**growth._asdict(), **scaling.last.size._asdict(), "base": scaling.base.size}
    text = _CAUSES[growth.cause][0].format_map(figures)
    return f"{text.removesuffix('.')} (estimated)." if growth.is_estimate else text
