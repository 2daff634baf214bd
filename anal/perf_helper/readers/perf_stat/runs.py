"""Tells apart runs that have no heading between them, as `2>>FILE` leaves them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.readers.perf_stat.syntax import Reading, Run

TIMERS = ("duration_time", "user_time", "system_time")  # perf's own, and not events
CLOCKS = ("task-clock", "cpu-clock")


def separate_runs(path: Path, run: Run) -> list[Run]:
    if run.command or not run.readings:
        return [run]
    first = run.readings[0]
    pieces = _by_stamps(run.readings) if first.stamp >= 0 else _by_events(run.readings)
    # Ranks that write at once also make the stamps go back, but not to the first interval.
    if any(piece[0].stamp > 1.5 * first.stamp or _has_two_times(piece) for piece in pieces):
        raise PerfHelperError(
            f"{path} has several results of perf stat that cannot be told apart. Write runs with "
            "`perf stat -o FILE --append`, and label ranks with `mpirun --tag-output` or "
            "`srun --label`."
        )
    return [replace(run, readings=piece) for piece in pieces]


def _by_stamps(readings: list[Reading]) -> list[list[Reading]]:
    pieces: list[list[Reading]] = []
    for reading in readings:
        if not pieces or reading.stamp < pieces[-1][-1].stamp:
            pieces.append([])
        pieces[-1].append(reading)
    return pieces


def _by_events(readings: list[Reading]) -> list[list[Reading]]:
    """A run starts where the first event comes again, unless that leaves runs of unlike shape.

    The event is then in several groups of one run.
    """
    pieces: list[list[Reading]] = []
    for reading in readings:
        if (reading.place, reading.event) == (readings[0].place, readings[0].event):
            pieces.append([])
        pieces[-1].append(reading)
    shapes = {frozenset((each.place, _is_time(each)) for each in piece) for piece in pieces}
    return pieces if len(shapes) == 1 else [readings]


def _is_time(reading: Reading) -> bool:
    return reading.event.startswith((*TIMERS, *CLOCKS))


def _has_two_times(readings: list[Reading]) -> bool:
    times = [each for each in readings if _is_time(each) and not each.stamp >= 0]
    return len({(each.place, each.event) for each in times}) < len(times)
