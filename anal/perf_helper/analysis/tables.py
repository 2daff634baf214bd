"""From logs to tidy DataFrames. Every report is drawn from an `Analysis`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Union

import numpy as np
import pandas as pd

from perf_helper.analysis.agreement import disagreement
from perf_helper.analysis.columns import (
    BOUNDS,
    SPREAD,
    Column,
    bound_numbers,
    categories,
    make_column,
    tidy,
)
from perf_helper.analysis.counts import self_total
from perf_helper.analysis.engine import Result, average_count, derive
from perf_helper.analysis.groups import LEVELS
from perf_helper.analysis.notices import (
    library_notices,
    log_notices,
    section_notices,
    unmarked_notices,
    vague_notices,
)
from perf_helper.analysis.paths import Paths, find_paths
from perf_helper.analysis.sections import (
    describe_paths,
    describe_sections,
    path_label,
    section_label,
    section_name,
)
from perf_helper.analysis.totals import add_up
from perf_helper.analysis.trust import Doubts
from perf_helper.analysis.wall import wall_times
from perf_helper.collect.runfolder import RunFolder
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Floats, Ints, known, mean_where
from perf_helper.model.catalog import Catalog, load_catalog
from perf_helper.model.cpus import find_cpu
from perf_helper.model.flags import FLAGS, Flag
from perf_helper.model.notes import MISSING, STATUSES
from perf_helper.model.notices import Notice
from perf_helper.model.record import NONE
from perf_helper.model.regions import MEASURING_ROW, SERIAL
from perf_helper.model.values import Values
from perf_helper.readers.inputs import read_record
from perf_helper.readers.parts import WHOLE_PROGRAM
from perf_helper.readers.selftest import FILE_NAME, SelfTest, read_selftest

PathLike = Union[str, "os.PathLike[str]"]
_AFTER_VALUE = ("status", "note", "samples", *SPREAD)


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
    cls: Any = None,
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
        log = read_record(paths, cpu, progress)
        notes = (note for each in sorted(paths) for note in RunFolder(each).notes())
        log.notices.extend(Notice("plan", note) for note in dict.fromkeys(notes))
        catalog = load_catalog(log.cpu, _paths(formulas))
        found = [each / FILE_NAME for each in sorted(paths) if (each / FILE_NAME).is_file()]
        tests = _paths(selftest) if selftest else found
        test = read_selftest(tests[0], log.cpu) if tests else None
    except OSError as error:
        raise PerfHelperError(f"cannot read {error.filename}: {error.strerror}.") from None
    clock = ghz or log.cpu.constant("nominal_ghz")
    return (cls or Analysis)(find_paths(log), catalog, by, clock, test, (peak_gflops, peak_gbs))


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    several = [given] if isinstance(given, (str, os.PathLike)) else given
    return [Path(each).expanduser() for each in several]


def _check_level(by: str) -> None:
    if by not in list(LEVELS):
        raise PerfHelperError(f"by must be one of {', '.join(LEVELS)}, not {by!r}.")


class JobSize(NamedTuple):
    ranks: int
    logged_ranks: int
    threads: int
    threads_per_rank: int
    team_size: int
    uses_several_cpus: bool
    has_thread_counts: bool
    is_complete: bool
    is_cut_off: bool


def _as_values(column: Column, result: Result) -> Values:
    def flag(reason: Any, status: str, subject: str) -> Flag:
        keys = (key for key in FLAGS if key.split()[0] == reason.code)
        key = next(key for key in keys if Flag(key).status == STATUSES.index(status))
        return Flag(key, reason.detail, subject)

    labels, bounded = column.labels, result.bounded
    return Values(
        labels.get("metric") or labels["event"],
        dict(column.numbers),
        labels.get("group", ""),
        labels.get("unit", "count"),
        None if bounded.is_exact else (bounded.low, bounded.high),
        [(groups, flag(*rest)) for groups, *rest in result.notes._entries],
    )


class Analysis:
    """The metrics of one set of logs. Each table is computed when it is first used."""

    def __init__(
        self,
        paths: Paths,
        catalog: Catalog,
        by: str,
        ghz: float | None,
        selftest: SelfTest | None,
        given_peaks: tuple[float | None, float | None],
    ) -> None:
        self.paths, self.catalog, self.by, self.selftest = paths, catalog, by, selftest
        self.log, self.cpu = paths.record, paths.record.cpu
        self.given_peaks = given_peaks  # GFLOP/s and GB/s of one host
        self._ghz = ghz
        self._levels = {by: self}
        self._columns: dict[str, Column] = {}
        self._values: dict[str, Values] = {}
        self._counts: dict[str, Values] = {}
        self.profile = self.log
        self.counted_events = set(self.log.counts)
        self.asked_events = {*self.log.counts, *self.log.event_keys}
        self.call_paths, self.path_parents = paths.ids, paths.parents
        self.has_wall_time, self.has_thread_rows = paths.are_recorded, True

    def __repr__(self) -> str:
        return f"<Analysis of {self.cpu.name} by {self.by}: .metrics, .counts, .sections, .tree>"

    def regroup(self, by: str) -> Analysis:
        """The same logs by section, path, rank or thread, without reading them again."""
        _check_level(by)
        if by not in self._levels:
            settings = (self._ghz, self.selftest, self.given_peaks)
            self._levels[by] = type(self)(self.paths, self.catalog, by, *settings)
            self._levels[by]._levels = self._levels
        return self._levels[by]

    @property
    def by_section(self) -> Analysis:
        return self.regroup("section")

    @cached_property
    def doubts(self) -> Doubts:
        """The totals of each group, and what is wrong with them."""
        if self.by == "path" and self.paths.one_for_each_section:
            return self.by_section.doubts
        failed = self.selftest.failed if self.selftest else {}
        return Doubts(add_up(self.paths, self.by, self._ghz, failed))

    @cached_property
    def places(self) -> pd.DataFrame:
        """The section of each group, and its rank and thread or the number of its path."""
        keys = self.doubts.totals.groups.keys
        if self.by == "path" and "path" not in keys:
            return keys.assign(path=np.argsort([path[-1] for path in self.paths.ids]))
        return keys

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The columns that say, in every table, which group a row is about."""
        keys = self.places.copy()
        codes, sections = pd.factorize(keys["section"])
        keys.insert(1, "name", categories([section_name(self.log, n) for n in sections])[codes])
        if self.by == "path":
            labels = categories([path_label(self.log, path) for path in self.paths.ids])
            keys["call_path"] = labels[keys.pop("path").to_numpy()]
        return keys

    def groups_of(self, section: int) -> Ints:
        """The positions of a section's groups in `places`, `keys` and every column."""
        return np.arange(*self.places["section"].searchsorted([section, section + 1]))

    @property
    def key_columns(self) -> list[str]:
        return list(self.keys.columns)

    @cached_property
    def has_ranks(self) -> bool:
        return any(rank != NONE for each in self.log.passes for rank in each.ranks)

    @cached_property
    def tree(self) -> pd.DataFrame:
        """One row for each call path: depth first, and the longest of any siblings first."""
        by_path = self.regroup("path")
        return describe_paths(self.paths, by_path.places, by_path.doubts)

    @cached_property
    def sections(self) -> pd.DataFrame:
        """One row for each section, parents before their children."""
        return describe_sections(self.paths, self.tree, self.by_section.doubts)

    @cached_property
    def _wall(self) -> pd.Series[float]:
        """Without the passes that the longest section does without, so that it fits inside."""
        totals = self.by_section.doubts.totals
        longest = np.nan_to_num(
            mean_where(totals.input("elapsed_seconds"), totals.present)
        ).argmax()
        disturbed = np.flatnonzero(totals.disturbed[longest]).tolist()
        return wall_times(self.paths).drop(index=disturbed, errors="ignore").mean()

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
        if self.paths.are_recorded:
            return self.wall_seconds - self.unmarked_seconds
        nested = self.log.rows.loc[self.log.rows["parent"] != NONE, "section"]
        tops = self.tree[self.tree["depth"] == 0]
        # A nested section whose callers are unknown stands at the top level too.
        outermost = tops.loc[~tops["section"].isin(nested.unique()), "seconds"].sum()
        return float(np.fmax(outermost, self.sections["seconds"].max()))

    @property
    def total_seconds(self) -> float:
        """What shares are taken of: the wall time, or else the marked time."""
        return self.wall_seconds if self.paths.are_recorded else self.marked_seconds

    def column(self, name: str) -> Column:
        """One metric of the CPU, in every group."""
        if name not in self._columns:
            metric = self.catalog.metrics[name]
            labels = {"metric": name, "group": metric.group, "unit": metric.unit}
            result = derive(metric, self.doubts.totals, self.doubts)
            self._columns[name] = make_column(labels, result, **self._bounds(result))
            self._values[name] = _as_values(self._columns[name], result)
        return self._columns[name]

    @cached_property
    def count_columns(self) -> dict[str, Column]:
        """Each event that was asked for, in every group."""
        totals, columns = self.doubts.totals, {}
        for name in sorted({*self.log.counts, *self.log.event_keys}):
            own, result = self_total(totals.groups, name), average_count(name, totals, self.doubts)
            numbers = {"self_value": mean_where(own, totals.best(known(own)))}
            if totals.estimates:
                numbers = totals.estimates.raw_numbers(name, result.values, numbers["self_value"])
            labels = {"event": self.log.spellings.get(name, name)}
            columns[name] = make_column(labels, result, **numbers, **self._bounds(result))
            self._counts[name] = _as_values(columns[name], result)
        return columns

    def _bounds(self, result: Result) -> dict[str, Floats]:
        """The further numbers of a log whose threads counted different sets."""
        return bound_numbers(result) if self.doubts.totals.estimates else {}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row for each group and each metric that the CPU has."""
        return self.select("all")

    def select(self, wanted: str | Iterable[str]) -> pd.DataFrame:
        """Like `metrics`, for some metrics or groups. Much cheaper by thread on a large log."""
        columns = [self.column(metric.name) for metric in self.catalog.select(wanted)]
        return tidy(self.keys, columns, ("metric", "group", "unit", "value", *self._after_value))

    def wide(self, names: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Values and indexes into STATUSES, with a row for each group and a column for each name.

        A metric that the CPU lacks is missing everywhere.
        """
        index = pd.MultiIndex.from_frame(self.places)
        values = pd.DataFrame(np.nan, index=index, columns=list(names))
        statuses = pd.DataFrame(MISSING, index=index, columns=list(names))
        for name in set(names) & set(self.catalog.metrics):
            values[name], statuses[name] = self.column(name).values, self.column(name).statuses
        return values, statuses

    @cached_property
    def counts(self) -> pd.DataFrame:
        """One row for each group and each event that was asked for."""
        columns = list(self.count_columns.values())
        raw = ["raw_value"] if self.doubts.totals.estimates else []
        return tidy(self.keys, columns, ("event", "value", "self_value", *self._after_value, *raw))

    @property
    def _after_value(self) -> tuple[str, ...]:
        return (*_AFTER_VALUE, *(BOUNDS if self.doubts.totals.estimates else ()))

    @cached_property
    def unused_events(self) -> frozenset[str]:
        """The events of the log that no derived value rests on."""
        return self.events_unused_by(self.catalog.metrics)

    def events_unused_by(self, metrics: Iterable[str]) -> frozenset[str]:
        used: set[str] = set()
        for name in metrics:
            formulas = self.catalog.metrics[name].formulas
            counted = [each.events for each in formulas if each.events <= {*self.log.counts}]
            if counted and known(self.column(name).values).any():
                # As in `derive`, a formula that one pass holds whole comes first.
                whole = (c for c in counted if any(c <= each.events for each in self.log.passes))
                used.update(next(whole, counted[0]))
        unused = {*self.log.counts, *self.log.event_keys} - used
        return frozenset(self.log.spellings.get(name, name) for name in unused)

    @cached_property
    def notices(self) -> list[Notice]:
        """What the reader should know before trusting the values."""
        notices = [
            *log_notices(self.log, self.catalog, self.selftest),
            *section_notices(self.by_section.doubts),
            *unmarked_notices(self._wall),
        ]
        if self.by_section.doubts.totals.estimates:
            columns = map(self.by_section.column, self.catalog.metrics)
            notices += vague_notices(columns)
        notices += list(library_notices(self.log, notices))
        if "limits" in self.cpu.settings:
            notices.append(Notice("cpu-limits", self.cpu.settings["limits"]))
        return list(map(self.labelled, notices))

    def labelled(self, notice: Notice) -> Notice:
        return replace(notice, labels=tuple(map(self.label, notice.sections)))

    def label(self, section: int) -> str:
        """A section as people know it."""
        return section_label(self.log, section)

    def place(self, rank: int, thread: int | None = None) -> str:
        """A rank or thread in words, without the rank where there is no MPI."""
        if thread is None:
            return f"rank {rank}"
        return f"rank {rank} thread {thread}" if self.has_ranks else f"thread {thread}"

    def metric(self, name: str) -> Values:
        self.column(name)
        return self._values[name]

    @property
    def event_counts(self) -> dict[str, Values]:
        return {name: self._counts[name] for name in self.count_columns}

    def name_of(self, section: int) -> str:
        return section_name(self.log, section)

    def chunks(self) -> Iterable[Analysis]:
        return [self]

    @cached_property
    def wall_by_pass(self) -> pd.DataFrame:
        return wall_times(self.paths)

    @property
    def has_bounds(self) -> bool:
        estimates = self.doubts.totals.estimates
        return bool(estimates and estimates.carried)

    @cached_property
    def size(self) -> JobSize:
        log, rows, processes = self.log, self.log.rows, self.log.processes
        logged = max(len(each.ranks) for each in log.passes)
        return JobSize(
            max(int(processes["ranks"].max()), logged),
            logged,
            int(rows[["pass", "rank", "thread"]].drop_duplicates()["pass"].value_counts().max()),
            int(rows.groupby(["pass", "section", "rank"]).size().max()),
            max(int(processes["team_size"].max()), 1),
            bool((processes["cpu_seconds"] > 1.2 * processes["wall_seconds"]).any()),
            not (rows["summed"] == 1).any(),
            any(not (each.lost_rows or each.ended_early) for each in log.passes),
            all(each.lost_rows for each in log.passes),
        )

    @cached_property
    def cycle_disagreement(self) -> Floats:
        totals = self.doubts.totals
        return disagreement(totals.input(totals.cycles_name), totals.best(totals.present))

    @cached_property
    def section_facts(self) -> pd.DataFrame:
        doubts, rows = self.by_section.doubts, self.log.rows
        totals, groups = doubts.totals, doubts.totals.groups
        table = groups.keys.set_index("section")
        table["time_only"] = groups.any_row(groups.has("gap", "time-only"))
        special = {SERIAL: "serial", MEASURING_ROW: "measuring", WHOLE_PROGRAM: "program"}
        table["kind"] = [
            special.get(name, "mpi" if timed and name.startswith("MPI_") else "section")
            for name, timed in zip(map(self.name_of, table.index), table["time_only"])
        ]
        places = rows[["section", "pass", "host", "node"]].drop_duplicates()
        by_pass = places.groupby(["section", "pass"])
        table["hosts"] = by_pass["host"].nunique().groupby("section").max()
        table["nodes"] = by_pass.size().groupby("section").max()
        table.loc[places.loc[places["node"] == NONE, "section"].unique(), "nodes"] = 0
        with np.errstate(all="ignore"):
            threads = totals.input("thread_seconds") / totals.input("seconds")
        table["running_threads"] = np.maximum(mean_where(threads, totals.present), 1)
        return table.assign(one_thread=doubts.one_thread, threaded=doubts.threaded)

    @cached_property
    def rank_times(self) -> pd.DataFrame:
        by_rank = self.regroup("rank")
        totals = by_rank.doubts.totals
        table = by_rank.places.set_index(["section", "rank"])
        table["host"] = self.log.rows.groupby(["section", "rank"])["host"].first()
        for name in ("seconds", "busy_seconds", "self_seconds", "mpi_seconds", "mpi_calls"):
            matrix = totals.input("elapsed_seconds" if name == "seconds" else name)
            table[name] = mean_where(matrix, totals.best(known(matrix)))
        return table

    def slowest_sum(self, seconds: Any) -> float:
        from perf_helper.analysis.overlap import Overlap

        return Overlap(self).slowest_sum(seconds)

    def gain(self, seconds: Any, by_balance: bool = False) -> float:
        from perf_helper.analysis.overlap import Overlap

        return Overlap(self).gain(seconds, by_balance)
