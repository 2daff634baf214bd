"""The runs of a scaling study: how large each is, and which of their sections are the same."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perf_helper.analysis.compare import Value, value_of
from perf_helper.analysis.matching import match_sections
from perf_helper.analysis.tables import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import RECORD
from perf_helper.model.record import FIRST_NAMED_ID, TIME_ONLY
from perf_helper.model.regions import MEASURING_ROW, MPI, SERIAL
from perf_helper.readers.parts import WHOLE_PROGRAM

_PARALLEL_PROCESS = 1.2  # a process's CPU time over its wall time


class Size(NamedTuple):
    ranks: int
    threads: int  # of each rank

    @property
    def workers(self) -> int:
        return self.ranks * self.threads

    def __str__(self) -> str:
        threads = f"{self.threads:,} thread{'s' * (self.threads > 1)}"
        if self.ranks == 1:
            return threads
        return f"{self.ranks:,} ranks" + (f" x {threads}" if self.threads > 1 else "")


@dataclass(frozen=True, eq=False)
class Member:
    """One run of the series."""

    source: str  # as the user named it
    analysis: Analysis  # by section
    size: Size

    @property
    def is_whole(self) -> bool:
        """Whether some pass covers the job from start to end."""
        return any(not (each.lost_rows or each.ended_early) for each in self.analysis.log.passes)

    @cached_property
    def is_summed(self) -> bool:
        return _is_summed(self.analysis)

    @cached_property
    def logged_ranks(self) -> int:
        return max(len(each.ranks) for each in self.analysis.log.passes)

    @property
    def lacks_ranks(self) -> bool:
        return self.logged_ranks < self.size.ranks

    @cached_property
    def sections(self) -> dict[int, Any]:
        """The rows of `Analysis.sections`."""
        return dict(zip(self.analysis.sections["section"], self.analysis.sections.itertuples()))

    @cached_property
    def groups(self) -> dict[int, int]:
        """Each section's position in the analysis's columns."""
        return {section: group for group, section in enumerate(self.analysis.places["section"])}

    def value(self, metric: str, section: int) -> Value:
        return value_of(metric, self.analysis.column(metric), self.groups[section])

    @cached_property
    def mpi_sections(self) -> set[int]:
        """Those of --auto. A section that the user named MPI_Send is not time-only."""
        rows = self.analysis.log.rows
        timed = rows.loc[rows["gap"] == TIME_ONLY, "section"].unique()
        return {section for section in timed if self.sections[section].name.startswith(MPI)}

    def own_time(self, section: int) -> Value:
        """Outside nested sections, or all of its time where that is not known."""
        own = self._own_times_around_mpi.get(section) or self.value("self_seconds", section)
        return self.value("seconds", section) if math.isnan(own.value) else own

    @cached_property
    def _own_times_around_mpi(self) -> dict[int, Value]:
        """Work is taken from its slowest rank, and MPI from the rank that spends least in it.

        The longest MPI call is a wait for the longest work, and would take the blame for it.
        """
        if self.size.ranks == 1 or not self.mpi_sections:
            return {}
        by_rank = self.analysis.regroup("rank")
        column = by_rank.column("self_seconds")
        table = by_rank.places.assign(seconds=np.nan_to_num(column.values))
        in_mpi = table["section"].isin(self.mpi_sections)
        busiest = table["seconds"].where(in_mpi, 0).groupby(table["rank"]).sum().idxmin()
        chosen = table[~in_mpi | (table["rank"] == busiest)].groupby("section")["seconds"].idxmax()
        unused = {n: self.value("seconds", n)._replace(value=0) for n in self.mpi_sections}
        values = (value_of("self_seconds", column, group) for group in chosen)
        return {**unused, **dict(zip(chosen.index, values))}


# One section through the series: its number in each run that has it.
Track = dict[Member, int]


def expand(path: Path, alone: bool) -> list[Path]:
    """The folder of `run --threads` stands for its run folders, as does any that is given alone.

    Beside other arguments, a folder of run folders holds the repeats of one size.
    """
    folder = path.expanduser()
    is_series = alone or (folder / RECORD).exists()
    runs = [each.parent for each in folder.glob(f"*/{RECORD}")] if is_series else []
    return sorted(runs, key=lambda run: (len(run.name), run.name)) or [path]


def line_up(runs: Sequence[tuple[str, Analysis]], threads: Sequence[int] = ()) -> list[Member]:
    """The runs, smallest first. `threads` says, if given, how many each rank of each run had."""
    if len(runs) < 2:
        raise PerfHelperError(
            "scaling needs two runs or more, each in a log or folder of its own. "
            "`perf-helper run --threads 1,2,4 -- COMMAND` makes such a series."
        )
    if threads and len(threads) != len(runs):
        raise PerfHelperError(
            f"--threads takes one count for each of the {len(runs)} runs, not {len(threads)}."
        )
    analyses = [analysis.by_section for _, analysis in runs]
    ranks = [_ranks(analysis) for analysis in analyses]
    sizes = map(Size, ranks, threads or _threads(runs, ranks_vary=len(set(ranks)) > 1))
    members = list(map(Member, (source for source, _ in runs), analyses, sizes))
    return sorted(members, key=lambda member: (member.size.workers, member.size))


def refuse_equal_sizes(members: Sequence[Member]) -> None:
    for first, second in zip(members, members[1:]):
        if first.size == second.size:
            cut = [each.source for each in (first, second) if not each.is_whole]
            raise PerfHelperError(
                f"{first.source} and {second.source} both show {first.size}, and scaling needs "
                "runs of different sizes. "
                + (f"{cut[0]} is incomplete, and may have had more. " if cut else "")
                + "Put repeats in one folder, or compare the two with `perf-helper diff`. "
                "If their threads did differ, give the counts with --threads."
            )


def follow_sections(members: Sequence[Member]) -> list[Track]:
    """Each track has the largest of its runs first."""
    tracks: list[Track] = []
    places: dict[tuple[Member, int], Track] = {}
    for position in reversed(range(len(members))):
        member = members[position]
        for larger in members[position + 1 :]:
            pairs = _pairs(member, larger)
            _refuse_strangers(member, larger, pairs)
            for section, partner in pairs.items():
                track = places[larger, partner]
                if (member, section) not in places and member not in track:
                    track[member], places[member, section] = section, track
        for section in member.sections:
            if (member, section) not in places:
                tracks.append({member: section})
                places[member, section] = tracks[-1]
    return tracks


def _pairs(first: Member, second: Member) -> dict[int, int]:
    """One number under two names is two pieces of code."""
    pairs = {}
    for section, partner in match_sections(first.analysis, second.analysis).items():
        names = {first.sections[section].name, second.sections[partner].name} - {""}
        if len(names) < 2 or max(section, partner) >= FIRST_NAMED_ID:
            pairs[section] = partner
    return pairs


def _refuse_strangers(first: Member, second: Member, pairs: dict[int, int]) -> None:
    """The sections that a tool gives to any program do not show that two runs are of one."""
    own, others = (
        {
            section
            for section, row in member.sections.items()
            if row.name not in (SERIAL, MEASURING_ROW, WHOLE_PROGRAM)
            and not row.name.startswith(MPI)
        }
        for member in (first, second)
    )
    if not pairs or (own and others and own.isdisjoint(pairs)):
        raise PerfHelperError(
            f"{first.source} and {second.source} have none of the program's sections in common. "
            "Scaling needs runs of one program, marked in the same way."
        )


def _is_summed(analysis: Analysis) -> bool:
    """Whether another tool gave totals over its threads."""
    return bool((analysis.log.rows["summed"] == 1).any())


def _ranks(analysis: Analysis) -> int:
    """The launcher's number includes the ranks that left no results."""
    log = analysis.log
    return max(int(log.processes["ranks"].max()), *(len(each.ranks) for each in log.passes))


def _threads(runs: Sequence[tuple[str, Analysis]], ranks_vary: bool) -> list[int]:
    """The most that one rank had in one section, or else the size of its OpenMP team.

    The team's size comes second, as it is only the environment's: a program may choose another.
    """
    seen, teams, others_worked = [], [], False
    for source, analysis in runs:
        log, processes = analysis.log, analysis.log.processes
        if _is_summed(analysis):
            raise PerfHelperError(
                f"{source} does not say how many threads ran. Give the count of each run "
                "with --threads."
            )
        teams.append(max(int(processes["team_size"].max()), 1))
        most = int(log.rows.groupby(["pass", "section", "rank"]).size().max())
        is_cut = all(each.lost_rows for each in log.passes)
        seen.append(max(most, teams[-1]) if is_cut else most)
        busy = processes["cpu_seconds"] > _PARALLEL_PROCESS * processes["wall_seconds"]
        others_worked |= bool(busy.any())
    return teams if max(seen) == 1 and (others_worked or not ranks_vary) else seen
