"""The runs of a scaling study: how large each is, and which of their sections are the same."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from perf_helper.analysis.analysis import Analysis
from perf_helper.analysis.compare import RunValues, match_sections
from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import RECORD
from perf_helper.model.profile import FIRST_NAMED_ID
from perf_helper.model.values import Value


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


class SizedRun(RunValues):
    def __init__(self, source: str, analysis: Analysis, threads: int) -> None:
        super().__init__(analysis.by_section)
        self.source = source  # as the user named it
        self.size = Size(analysis.size.ranks, threads)
        self.is_complete = analysis.size.is_complete
        self.lacks_ranks = analysis.size.logged_ranks < analysis.size.ranks
        self.kinds: dict[int, str] = dict(analysis.section_facts["kind"])

    def self_seconds(self, section: int | None) -> float:
        return math.nan if section is None else self.value("self_seconds", section).value

    def own_time(self, section: int) -> Value:
        """Outside nested sections, or all of its time where that is not known."""
        own = self._own_times_with_mpi.get(section) or self.value("self_seconds", section)
        return self.value("seconds", section) if math.isnan(own.value) else own

    @cached_property
    def _own_times_with_mpi(self) -> dict[int, Value]:
        """Uses the slowest rank's time for work, and the least-waiting rank's for MPI calls.

        The longest MPI call is a wait for the longest work, and would take the blame for it.
        """
        calls = [section for section, kind in self.kinds.items() if kind == "mpi"]
        if self.size.ranks == 1 or not calls:
            return {}
        by_rank = self.analysis.regroup("rank")
        own = by_rank.metric("self_seconds")
        table = by_rank.places.assign(seconds=own.values).fillna(0)
        in_mpi = table["section"].isin(calls)
        busiest = table["seconds"].where(in_mpi, 0).groupby(table["rank"]).sum().idxmin()
        chosen = table[~in_mpi | (table["rank"] == busiest)].groupby("section")["seconds"].idxmax()
        not_called = {call: self.value("seconds", call)._replace(value=0) for call in calls}
        return {**not_called, **dict(zip(chosen.index, map(own.at, chosen)))}


# A section's id in each run that has it, from the largest run down.
MatchedSection = dict[SizedRun, int]


def expand(path: Path, alone: bool) -> list[Path]:
    """Gives the run folders inside the folder of `run --threads`, or inside a lone argument.

    Beside other arguments, any other folder of run folders holds the repeats of one size.
    """
    folder = path.expanduser()
    is_series = alone or (folder / RECORD).exists()
    runs = [each.parent for each in folder.glob(f"*/{RECORD}")] if is_series else []
    return sorted(runs, key=lambda run: (len(run.name), run.name)) or [path]


def sort_runs(runs: Sequence[tuple[str, Analysis]], threads: Sequence[int] = ()) -> list[SizedRun]:
    """The smallest first. `threads`, if given, has the threads per rank of each run."""
    if len(runs) < 2:
        raise PerfHelperError(
            "scaling needs two runs or more, each in a log or folder of its own. "
            "`perf-helper run --threads 1,2,4 -- COMMAND` makes such a series."
        )
    if threads and len(threads) != len(runs):
        raise PerfHelperError(
            f"--threads takes one count for each of the {len(runs)} runs, not {len(threads)}."
        )
    sized = [SizedRun(*run, count) for run, count in zip(runs, threads or _threads(runs))]
    return sorted(sized, key=lambda run: (run.size.workers, run.size))


def _threads(runs: Sequence[tuple[str, Analysis]]) -> list[int]:
    """The most threads that ran a section. If only the serial thread did, the OpenMP team's size.

    The team's size is the second choice, as it comes from the environment, and a program may
    choose another.
    """
    sizes = [analysis.size for _, analysis in runs]
    for (source, _), size in zip(runs, sizes):
        if not size.has_thread_counts:
            raise PerfHelperError(
                f"{source} does not say how many threads ran. Give the count of each run "
                "with --threads."
            )
    seen = [max(s.threads_per_rank, s.team_size if s.is_cut_off else 1) for s in sizes]
    same_ranks = len({size.ranks for size in sizes}) == 1
    if max(seen) == 1 and (same_ranks or any(size.uses_several_cpus for size in sizes)):
        return [size.team_size for size in sizes]
    return seen


def refuse_equal_sizes(runs: Sequence[SizedRun]) -> None:
    for first, second in zip(runs, runs[1:]):
        if first.size == second.size:
            cut = [each.source for each in (first, second) if not each.is_complete]
            raise PerfHelperError(
                f"{first.source} and {second.source} both show {first.size}, and scaling needs "
                "runs of different sizes. "
                + (f"{cut[0]} is incomplete, and may have had more. " if cut else "")
                + "Put repeats in one folder, or compare the two with `perf-helper diff`. "
                "If their threads did differ, give the counts with --threads."
            )


def match_across(runs: Sequence[SizedRun]) -> list[MatchedSection]:
    """Matches each run's sections with those of the larger runs."""
    matched: list[MatchedSection] = []
    by_id: dict[tuple[SizedRun, int], MatchedSection] = {}
    for position, run in reversed(list(enumerate(runs))):
        for larger in runs[position + 1 :]:
            for section, partner in _pairs(run, larger).items():
                ids = by_id[larger, partner]
                if (run, section) not in by_id and run not in ids:
                    ids[run], by_id[run, section] = section, ids
        for section in run.rows:
            if (run, section) not in by_id:
                matched.append({run: section})
                by_id[run, section] = matched[-1]
    return matched


def _pairs(first: SizedRun, second: SizedRun) -> dict[int, int]:
    pairs = {}
    for section, partner in match_sections(first.analysis, second.analysis).items():
        names = {first.rows[section].name, second.rows[partner].name} - {""}
        # One number under two names is two pieces of code.
        if len(names) < 2 or max(section, partner) >= FIRST_NAMED_ID:
            pairs[section] = partner
    # Any two programs have serial time and MPI calls in common.
    own, others = (
        {section for section, kind in run.kinds.items() if kind in ("section", "region")}
        for run in (first, second)
    )
    if not pairs or (own and others and own.isdisjoint(pairs)):
        raise PerfHelperError(
            f"{first.source} and {second.source} have none of the program's sections in common. "
            "Scaling needs runs of one program, marked in the same way."
        )
    return pairs
