"""`load` and `Analysis`: all that reports, findings and users see of this package."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Union

import numpy as np
import pandas as pd

from perf_helper.analysis import job, one_run, tables
from perf_helper.analysis.engine import Engine
from perf_helper.analysis.groups import LEVELS, Groups
from perf_helper.analysis.job import wall_times
from perf_helper.analysis.notices import find_notices
from perf_helper.analysis.reduce import ALL, RANK, STARTED, THREAD, reduce_rows, thread_rows
from perf_helper.analysis.totals import Totals, disagreement
from perf_helper.collect.runfolder import RunFolder
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Floats, Ints, known, mean_where
from perf_helper.model.catalog import Catalog, load_catalog
from perf_helper.model.cpus import event_table, find_cpu
from perf_helper.model.fields import NONE, concat
from perf_helper.model.notices import Notice
from perf_helper.model.profile import Profile, Tables
from perf_helper.model.values import MISSING, Values
from perf_helper.readers.executors import Jobs
from perf_helper.readers.read import read_profile
from perf_helper.readers.selftest import FILE_NAME, SelfTest, read_selftest

PathLike = Union[str, "os.PathLike[str]"]
Seconds = Mapping[int, float]  # by section, or by path in an analysis by path
_AFTER_VALUE = ("status", "note", "samples", "min", "max", "stdev")
_ROWS_IN_CHUNK = 12_000  # of reduced rows
_SEVERAL_CPUS = 1.2  # a process's CPU time divided by its wall time


def load(
    path: PathLike | Iterable[PathLike],
    *,
    cpu: str | None = None,
    by: str = "section",
    ghz: float | None = None,
    formulas: PathLike | Iterable[PathLike] = (),
    selftest: PathLike | None = None,
    peak_gflops: float | None = None,
    peak_gbs: float | None = None,
    progress: bool = False,
    jobs: Jobs = None,
    exe: PathLike | Iterable[PathLike] = (),
    cls: type[Analysis] | None = None,
) -> Any:
    """Analyse one or more log files or folders; `-` is standard input.

    The arguments are those of `perf-helper report`. The result's `metrics`, `counts`,
    `sections` and `tree` are DataFrames. Raises PerfHelperError for input that it cannot use.
    """
    _check_level(by)
    if ghz is not None and not 0 < ghz < 10:
        raise PerfHelperError(f"--ghz takes a clock in GHz, such as 2.2, not {ghz:g}.")
    for option, peak in (("--peak-gflops", peak_gflops), ("--peak-gbs", peak_gbs)):
        if peak is not None and not 1e-3 <= peak <= 1e6:
            raise PerfHelperError(f"{option} takes one host's peak, such as 800, not {peak:g}.")
    if cpu:
        find_cpu(cpu)  # refuse an unknown name before a long read
    paths = _paths(path)
    try:
        profile = read_profile(paths, cpu, progress, reduce_ranks, jobs, _paths(exe))
        records = [RunFolder(each).notices_and_command() for each in sorted(paths)]
        profile.notices.extend(dict.fromkeys(each for own, _ in records for each in own))
        catalog = load_catalog(profile.cpu, _paths(formulas))
        found = [each / FILE_NAME for each in sorted(paths) if (each / FILE_NAME).is_file()]
        tests = _paths(selftest) if selftest else found
        test = read_selftest(tests[0], profile.cpu) if tests else None
    except OSError as error:
        raise PerfHelperError(f"cannot read {error.filename}: {error.strerror}.") from None
    command = next((words for _, words in records if words), ())
    settings = Settings(catalog, ghz, test, (peak_gflops, peak_gbs), command)
    return (cls or Analysis)(profile, settings, by)


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    several = [given] if isinstance(given, (str, os.PathLike)) else given
    return [Path(each).expanduser() for each in several]


def _check_level(by: str) -> None:
    if by not in list(LEVELS):
        raise PerfHelperError(f"by must be one of {', '.join(LEVELS)}, not {by!r}.")


def reduce_ranks(profile: Profile, unit: list[str] = RANK, is_small: bool = False) -> Tables:
    """All that the analysis needs of some whole ranks. See reduce.py."""
    rows = thread_rows(profile, unit)
    return {**reduce_rows(profile, rows, unit, is_small), **one_run.keep(rows)}


class Settings(NamedTuple):
    catalog: Catalog
    ghz: float | None = None  # the clock for logs without times, if not the CPU's nominal one
    selftest: SelfTest | None = None
    peaks: tuple[float | None, float | None] = (None, None)  # GFLOP/s and GB/s of one host
    command: Sequence[str] = ()  # that `perf-helper run` measured


class JobSize(NamedTuple):
    ranks: int  # as the launcher gave it, so with those that left no results
    logged_ranks: int
    threads: int  # of the largest pass
    threads_per_rank: int  # the most in one section
    team_size: int
    uses_several_cpus: bool  # in some process
    has_thread_counts: bool  # Another tool may have given only totals.
    is_complete: bool  # Some pass covers the job from start to end.
    is_cut_off: bool  # Every pass lost rows.


class Analysis:
    """The metrics of one run, in groups: by section, path, rank or thread.

    Each table is computed when it is first used.
    """

    def __init__(self, profile: Profile, settings: Settings, by: str = "section") -> None:
        self.profile, self.settings, self.by, self.cpu = profile, settings, by, profile.cpu
        self.catalog, _, self.selftest, self.given_peaks, self.command = settings
        self.name_of, self.label = profile.name_of, profile.label
        self._levels = {by: self}
        self._metrics: dict[str, Values] = {}

    def __repr__(self) -> str:
        return f"<Analysis of {self.cpu.name} by {self.by}: .metrics, .counts, .sections, .tree>"

    def regroup(self, by: str) -> Analysis:
        """The same run by section, path, rank or thread."""
        _check_level(by)
        if by not in self._levels:
            self._levels[by] = type(self)(self.profile, self.settings, by)
            self._levels[by]._levels = self._levels
        return self._levels[by]

    @property
    def by_section(self) -> Analysis:
        return self.regroup("section")

    @property
    def has_thread_rows(self) -> bool:
        """Otherwise the job is large, and grouping by thread reads its logs again."""
        return self.profile.reduced is None

    def chunks(self) -> Iterator[Analysis]:
        """Analyses that together have this one's groups, and each fit in memory."""
        if self.has_thread_rows or self.by in ("section", "path"):
            yield self
            return
        by_thread = self.by == "thread"
        for profile in self.profile.batches() if by_thread else self._ranges_of_ranks():
            chunk = Analysis(profile, self.settings, self.by)
            chunk._levels = {"section": self.by_section}
            yield chunk

    def _ranges_of_ranks(self) -> Iterator[Profile]:
        sizes = self._tables["figures"].groupby("rank").size()
        for _, own in sizes.groupby(sizes.cumsum() // _ROWS_IN_CHUNK):
            first, last = own.index[[0, -1]]
            reduced = {n: t[t["rank"].between(first, last)] for n, t in self._tables.items()}
            yield replace(self.profile, reduced=reduced)

    @cached_property
    def _tables(self) -> Tables:
        if self.by == "thread":
            parts = defaultdict(list)
            for batch in self.profile.batches():
                for name, table in reduce_ranks(batch, THREAD).items():
                    parts[name].append(table)
            return {name: concat(own) for name, own in parts.items()}
        if self.profile.reduced is not None:
            return self.profile.reduced
        if self.by != "section":
            return self.by_section._tables
        return reduce_ranks(self.profile, is_small=True)

    @cached_property
    def engine(self) -> Engine:
        """For this package's own use."""
        if self.by == "path" and len(self.profile.tree) == len(self.by_section.places):
            return self.by_section.engine  # Each section has one path.
        failed = self.selftest.failed if self.selftest else {}
        ghz = self.settings.ghz or self.cpu.constant("nominal_ghz")
        has_cycles = event_table(self.cpu).cycles not in failed
        groups = Groups(self.profile, self._tables, self.by, ghz if has_cycles else None)
        return one_run.make_engine(groups, failed) or Engine(Totals(groups, failed))

    # The groups

    @cached_property
    def places(self) -> pd.DataFrame:
        """The section of each group, and its rank and thread or the number of its path."""
        keys = self.engine.groups.keys
        if self.by == "path" and "path" not in keys:
            return keys.assign(path=np.argsort(self.profile.tree.section))
        return keys

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The columns that say, in every table, which group a row is about."""
        keys = self.places.copy()
        codes, sections = pd.factorize(keys["section"])
        keys.insert(1, "name", tables.categories(list(map(self.name_of, sections)))[codes])
        if self.by == "path":
            labels = tables.categories(tables.path_labels(self.profile))
            keys["call_path"] = labels[keys.pop("path").to_numpy()]
        return keys

    @property
    def key_columns(self) -> list[str]:
        further = ["call_path"] if self.by == "path" else LEVELS[self.by][1:]
        return ["section", "name", *further]

    def groups_of(self, section: int) -> Ints:
        """The positions of a section's groups in `places`, `keys` and all `Values`."""
        return np.arange(*self.places["section"].searchsorted([section, section + 1]))

    def place(self, rank: int, thread: int | None = None) -> str:
        """A rank or thread in words, without the rank where there is no MPI."""
        if thread is None:
            return f"rank {rank}"
        return f"rank {rank} thread {thread}" if self.has_ranks else f"thread {thread}"

    # Metrics and counts

    def metric(self, name: str) -> Values:
        """One metric of the CPU, in every group."""
        if name not in self._metrics:
            self._metrics[name] = self.engine.metric(self.catalog.metrics[name])
        return self._metrics[name]

    @cached_property
    def event_counts(self) -> dict[str, Values]:
        """Each event that was asked for, in every group."""
        return {name: self.engine.count(name) for name in sorted(self.asked_events)}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row for each group and each metric that the CPU has."""
        return self.select("all")

    def select(self, wanted: str | Iterable[str]) -> pd.DataFrame:
        """Like `metrics`, for some metrics or groups. Much cheaper by thread on a large log."""
        columns = [self.metric(metric.name) for metric in self.catalog.select(wanted)]
        names = ("metric", "group", "unit", "value", *_AFTER_VALUE, *self.engine.metric_numbers)
        return tables.tidy(self.keys, columns, names)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """One row for each group and each event that was asked for."""
        names = ("event", "value", "self_value", *_AFTER_VALUE, *self.engine.count_numbers)
        return tables.tidy(self.keys, list(self.event_counts.values()), names)

    def wide(self, names: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Values and indexes into STATUSES, with a row for each group and a column for each name.

        A metric that the CPU lacks is missing everywhere.
        """
        index = pd.MultiIndex.from_frame(self.places)
        values = pd.DataFrame(np.nan, index=index, columns=list(names))
        statuses = pd.DataFrame(MISSING, index=index, columns=list(names))
        for name in set(names) & set(self.catalog.metrics):
            values[name], statuses[name] = self.metric(name).values, self.metric(name).statuses
        return values, statuses

    @property
    def asked_events(self) -> frozenset[str]:
        return self.by_section.engine.totals.events.union(self.profile.event_keys)

    def events_unused_by(self, metrics: Iterable[str]) -> frozenset[str]:
        """The events of the log that none of these metrics uses."""
        used: set[str] = set()
        for name in metrics:
            formulas = self.catalog.metrics[name].formulas
            counted = [each.events for each in formulas if each.events <= self.engine.totals.events]
            if counted and known(self.metric(name).values).any():
                # As in the engine, prefer a formula whose events were all in one pass.
                passes = self.profile.passes
                whole = (own for own in counted if any(own <= each.events for each in passes))
                used.update(next(whole, counted[0]))
        spellings = self.profile.spellings
        return frozenset(spellings.get(name, name) for name in self.asked_events - used)

    @property
    def has_bounds(self) -> bool:
        """Whether some value is estimated from some of the threads."""
        return self.engine.has_bounds

    @property
    def cycle_disagreement(self) -> Floats:
        """For each group, the share by which its passes differ in cycles."""
        totals = self.engine.totals
        return disagreement(totals.input(totals.cycles), totals.best(totals.present))

    # Sections and ranks

    @cached_property
    def tree(self) -> pd.DataFrame:
        """One row for each call path: depth first, and the longest of any siblings first."""
        by_path = self.regroup("path")
        return tables.tree_table(by_path.places, by_path.engine.flagger)

    @cached_property
    def sections(self) -> pd.DataFrame:
        """One row for each section, parents before their children."""
        if self.by != "section":
            return self.by_section.sections
        return tables.section_table(self.tree, self.engine.flagger)

    @property
    def own_seconds(self) -> pd.Series[float]:
        """Each section's self time, or its whole time where that is not known."""
        sections = self.sections.set_index("section")
        return sections["self_seconds"].fillna(sections["seconds"])

    @cached_property
    def section_facts(self) -> pd.DataFrame:
        """What findings need to know of each section, beside `sections`."""
        engine = self.by_section.engine
        groups, totals = engine.groups, engine.totals
        with np.errstate(all="ignore"):
            running = totals.input("thread_seconds") / totals.input("seconds")
        nodes = groups.count_places("host", "node").max(axis=1)
        mpi = totals.mean("mpi_seconds")
        by_path = self.regroup("path")
        shares = tables.transfer_shares(by_path.places, by_path.engine.totals)
        transfer = mpi * groups.keys["section"].map(shares).where(mpi > 0, 0)
        return groups.keys.assign(
            transfer_seconds=transfer,
            late_seconds=mpi - transfer,
            busy_seconds=totals.mean("busy_seconds"),
            open_seconds=mean_where(groups.figure("open_seconds"), totals.present),
            uncounted_seconds=engine.flagger.uncounted_seconds,
            kind=groups.keys["section"].map(self.profile.kinds),
            time_only=groups.having("time_only"),
            hosts=groups.count_places("host").max(axis=1),
            nodes=np.where(groups.having("no_node"), 0, nodes),
            one_thread=engine.flagger.one_thread,
            threaded=engine.flagger.threaded,
            running_threads=np.maximum(mean_where(running, totals.present), 1),
        ).set_index("section")

    @cached_property
    def rank_times(self) -> pd.DataFrame:
        """The host and mean times of each section and rank."""
        names = ("elapsed_seconds", "busy_seconds", "self_seconds", "mpi_seconds", "mpi_calls")
        table = pd.concat(
            chunk.places.assign(**{name: chunk.engine.totals.mean(name) for name in names})
            for chunk in self.regroup("rank").chunks()
        )
        table = table.join(self.ranks["host"], on="rank").rename(columns={names[0]: "seconds"})
        return table.set_index(["section", "rank"]).sort_index()

    def slowest_sum(self, seconds: Seconds) -> float:
        """Adds up times of sections that different threads may have run at the same time.

        A section's time is its slowest thread's, so a plain sum can exceed the whole run. Here each
        thread gets its own share of each time, and the result is the greatest sum of one thread.
        """
        groups = self.engine.groups
        slowest = self.engine.totals.input("elapsed_seconds").ravel()[groups.cells(groups.finest)]
        with np.errstate(all="ignore"):
            shares = groups.column("elapsed_seconds", groups.finest) / slowest
        return self._greatest_sum(seconds, np.nan_to_num(shares, posinf=0))

    def gain(self, seconds: Seconds, by_balance: bool = False) -> float:
        """The most that the run could win, if each section won this much.

        Better balance shortens the slow threads, but lengthens the others.
        """
        own = self.own_seconds
        # The run is long enough for all threads to have waited for each section's slowest.
        if len(seconds) < 2 or own.sum() <= self.total_seconds:
            return sum(seconds.values())
        if by_balance:
            groups = self.engine.groups
            entered = groups.column(STARTED, groups.finest) > 0
            before = {section: own[section] for section in seconds}
            after = {section: own[section] - seconds[section] for section in seconds}
            gain = self.slowest_sum(before) - self._greatest_sum(after, entered)
        else:
            gain = self.slowest_sum(seconds)
        return max(gain, *seconds.values())

    def _greatest_sum(self, seconds: Seconds, shares: Floats) -> float:
        groups = self.engine.groups
        rows, cells = groups.tables[groups.finest], groups.cells(groups.finest)
        unit = THREAD if "thread" in rows else RANK
        by_group = self.places[self.by].map(dict(seconds)).fillna(0).to_numpy()
        parts = np.where(cells == NONE, 0, shares * by_group[cells // groups.shape[1]])
        sums = rows[unit].assign(seconds=parts).groupby(unit)["seconds"].sum()
        # As a share of the plain sum, since a pass may lack some of the sections.
        plain = pd.Series(by_group @ self.engine.totals.present)
        ratios = sums.groupby("pass").max() / plain[plain > 0]
        return float(by_group.sum() * ratios.mean()) if plain.any() else 0

    # The whole run

    @cached_property
    def has_ranks(self) -> bool:
        return any(rank != NONE for each in self.profile.passes for rank in each.ranks)

    @cached_property
    def size(self) -> JobSize:
        passes, processes = self.profile.passes, self.profile.processes
        groups = self.by_section.engine.groups
        logged_ranks = max(len(each.ranks) for each in passes)
        cpus = processes["cpu_seconds"] / processes["wall_seconds"]
        return JobSize(
            ranks=max(int(processes["ranks"].max()), logged_ranks),
            logged_ranks=logged_ranks,
            threads=int(groups.tables["ranks"].groupby("pass")["threads"].sum().max()),
            threads_per_rank=int(groups.rows[ALL].max()),
            team_size=max(int(processes["team_size"].max()), 1),
            uses_several_cpus=bool((cpus > _SEVERAL_CPUS).any()),
            has_thread_counts=not groups.rows["summed"].any(),
            is_complete=any(not (each.lost_rows or each.ended_early) for each in passes),
            is_cut_off=all(each.lost_rows for each in passes),
        )

    @property
    def has_wall_time(self) -> bool:
        """False for the oldest logs, whose call paths are also only inferred."""
        return bool(self.profile.processes["wall_seconds"].notna().any())

    @cached_property
    def wall_by_pass(self) -> pd.DataFrame:
        return wall_times(self.profile, self.by_section._tables["marked"])

    @cached_property
    def _dropped_passes(self) -> list[int]:
        """Passes dropped for the longest section. The wall time skips them, to be comparable."""
        totals = self.by_section.engine.totals
        seconds = np.nan_to_num(mean_where(totals.input("elapsed_seconds"), totals.present))
        return np.flatnonzero(totals.disturbed[seconds.argmax()]).tolist()

    @cached_property
    def _wall(self) -> pd.Series[float]:
        return self.wall_by_pass.drop(index=self._dropped_passes, errors="ignore").mean()

    def _in_usual_passes(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the passes that `wall_seconds` is the mean of."""
        usual = table["pass"].isin(self.wall_by_pass.index.difference(self._dropped_passes))
        return table[usual] if usual.any() else table

    @cached_property
    def _rank_totals(self) -> pd.DataFrame:
        ranks, groups = self.by_section._tables["ranks"], self.by_section.engine.groups
        return self._in_usual_passes(ranks[ranks["rank"].isin(groups.used_ranks)])

    @cached_property
    def job(self) -> dict[str, float]:
        """How all threads' time divides, the efficiencies, and the resources used."""
        is_unknown = self.profile.has_unseen_regions or self.profile.has_staggered_ranks
        ranks = self._rank_totals[:0] if is_unknown else self._rank_totals
        return job.describe_job(ranks, self._in_usual_passes(self.profile.processes))

    @property
    def measuring_seconds(self) -> float:
        """What our own start and stop added to the run's time. NaN if the log does not tell."""
        if self.profile.processes["pair_ns"].isna().all():
            return np.nan
        return job.measuring_seconds(self._rank_totals)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """The host and size of each rank, and its mean times over all sections."""
        return job.describe_ranks(self._in_usual_passes(self.by_section._tables["ranks"]))

    @cached_property
    def slow_hosts(self) -> pd.DataFrame:
        return job.slow_hosts(self.ranks[:0] if self.profile.has_staggered_ranks else self.ranks)

    @cached_property
    def placement(self) -> pd.DataFrame:
        """The CPUs that each thread may run on."""
        return job.placed_threads(self.profile)[["host", "rank", "thread", "cpus"]]

    @cached_property
    def shared_cores(self) -> pd.DataFrame:
        return job.shared_cores(job.placed_threads(self.profile))

    @property
    def wall_seconds(self) -> float:
        """From the library's start to its end, in the slowest process. NaN if not logged."""
        return float(self._wall["wall_seconds"])

    @property
    def unmarked_seconds(self) -> float:
        """The part of the wall time in which no section ran."""
        return float(self._wall["unmarked_seconds"])

    @cached_property
    def marked_seconds(self) -> float:
        """The time in which some section ran."""
        if self.has_wall_time:
            return self.wall_seconds - self.unmarked_seconds
        # A nested section whose callers are unknown is at the top level too.
        rows, top = self.by_section.engine.groups.rows, self.tree[self.tree["depth"] == 0]
        is_nested = top["section"].isin(rows.loc[rows["has_caller"], "section"])
        return float(np.fmax(top.loc[~is_nested, "seconds"].sum(), self.sections["seconds"].max()))

    @property
    def total_seconds(self) -> float:
        """The denominator of all shares: the wall time, or else the marked time."""
        return self.wall_seconds if self.has_wall_time else self.marked_seconds

    @cached_property
    def notices(self) -> list[Notice]:
        """What the reader should know before trusting the values."""
        times = {**self._wall, "total": self.total_seconds, "measuring": self.measuring_seconds}
        notices = find_notices(self.by_section.engine, self.catalog, self.selftest, times)
        return list(map(self.labelled, notices))

    def labelled(self, notice: Notice) -> Notice:
        return replace(notice, labels=tuple(map(self.label, notice.sections)))
