"""Corrects call paths that show a section as the child of one that it only overlaps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from perf_helper.model.profile import CallPath, Profile


def crossing(profile: Profile) -> set[CallPath]:
    """The paths of worker threads that have this fault.

    A marker may start in one parallel region and stop in a later one. The library then moves
    thread 0's call up, but a worker's stays below the section that thread 0 was in.
    """
    rows, paths = profile.rows, profile.tree.paths
    overlapping = set(rows.loc[rows["self"] == "overlap", "section"])
    if not overlapping:
        return set()
    of_thread_0 = {paths[number] for number in rows.loc[rows["thread"] == 0, "path"].unique()}
    return {
        path
        for path in paths
        if len(path) > 1 and overlapping.issuperset(path[-2:])
        if path not in of_thread_0 and (*path[:-2], path[-1]) in of_thread_0
    }


def lift(profile: Profile, find: Callable[[Profile], set[CallPath]] = crossing) -> Profile:
    """Moves each path that `find` returns up one level, and repeats until there are none."""

    def without_parents(path: CallPath) -> CallPath:
        ends = range(2, len(path) + 1)
        return (*(path[end - 2] for end in ends if path[:end] not in misplaced), path[-1])

    while misplaced := find(profile):
        profile = move(profile, without_parents)
    return profile


def move(profile: Profile, new_path: Callable[[CallPath], CallPath]) -> Profile:
    """Reparents rows. One that lacks `first` and `last` takes them from its rank's others."""
    profile = profile.reparent(new_path)
    rows = profile.rows
    team = rows.groupby(["pass", "rank", "path"])
    first = rows["first"].fillna(team["first"].transform("min"))
    last = rows["last"].fillna(team["last"].transform("max"))
    return replace(profile, rows=rows.assign(first=first, last=last))
