"""From logs to tidy DataFrames. Every report is drawn from an `Analysis`."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Union

import numpy as np
import pandas as pd

from perf_helper.analysis.engine import Result, average_count, derive
from perf_helper.analysis.sections import describe_sections
from perf_helper.analysis.totals import LEVELS, Totals
from perf_helper.analysis.trust import Doubts
from perf_helper.collect.runfolder import RunFolder
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Floats, known, mean_where
from perf_helper.model.catalog import Catalog, load_catalog
from perf_helper.model.cpus import find_cpu
from perf_helper.model.notes import MISSING, STATUSES
from perf_helper.model.notices import Notice, some_of
from perf_helper.model.record import NONE, Record
from perf_helper.readers.log.reader import read_log
from perf_helper.readers.selftest import FILE_NAME, SelfTest, read_selftest

PathLike = Union[str, "os.PathLike[str]"]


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
) -> Analysis:
    """Analyse one or more log files or folders; `-` is standard input.

    The arguments are those of `perf-helper report`. The result's `metrics`, `counts`
    and `sections` are DataFrames. Raises PerfHelperError for input that it cannot use.
    """
    if by not in LEVELS:
        raise PerfHelperError(f"by must be one of {', '.join(LEVELS)}, not {by!r}.")
    if ghz is not None and not 0 < ghz < 10:
        raise PerfHelperError(f"--ghz takes a clock in GHz, such as 2.2, not {ghz:g}.")
    for option, peak in (("--peak-gflops", peak_gflops), ("--peak-gbs", peak_gbs)):
        if peak is not None and not 1e-3 <= peak <= 1e6:
            raise PerfHelperError(f"{option} takes one host's peak, such as 800, not {peak:g}.")
    if cpu:
        find_cpu(cpu)  # refuse an unknown name before a long read
    paths = _paths(path)
    try:
        log = read_log(paths, cpu, progress)
        notes = (note for each in sorted(paths) for note in RunFolder(each).notes())
        log.notices.extend(Notice("plan", note) for note in dict.fromkeys(notes))
        catalog = load_catalog(log.cpu, _paths(formulas))
        found = [each / FILE_NAME for each in sorted(paths) if (each / FILE_NAME).is_file()]
        tests = _paths(selftest) if selftest else found
        test = read_selftest(tests[0], log.cpu) if tests else None
    except OSError as error:
        raise PerfHelperError(f"cannot read {error.filename}: {error.strerror}.") from None
    clock = ghz or log.cpu.constant("nominal_ghz")
    return Analysis(log, catalog, by, clock, test, (peak_gflops, peak_gbs))


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    several = [given] if isinstance(given, (str, os.PathLike)) else given
    return [Path(each).expanduser() for each in several]


class Analysis:
    """The metrics of one set of logs. Each table is computed when it is first used."""

    def __init__(
        self,
        log: Record,
        catalog: Catalog,
        by: str,
        ghz: float | None,
        selftest: SelfTest | None,
        given_peaks: tuple[float | None, float | None],
    ) -> None:
        self.log, self.catalog, self.by, self.selftest = log, catalog, by, selftest
        self.cpu = log.cpu
        self.given_peaks = given_peaks  # GFLOP/s and GB/s of one host
        self.key_columns = ["section", "name", *LEVELS[by][1:]]
        self._ghz = ghz
        self._totals = Totals(log, by, ghz, selftest.failed if selftest else {})
        self._doubts = Doubts(self._totals)

    def __repr__(self) -> str:
        return f"<Analysis of {self.cpu.name} by {self.by}: .metrics, .counts, .sections>"

    def regroup(self, by: str) -> Analysis:
        """The same logs by section, rank or thread, without reading them again."""
        if by == self.by:
            return self
        return Analysis(self.log, self.catalog, by, self._ghz, self.selftest, self.given_peaks)

    @cached_property
    def by_section(self) -> Analysis:
        return self.regroup("section")

    @cached_property
    def has_ranks(self) -> bool:
        return any(rank != NONE for each in self.log.passes for rank in each.ranks)

    @cached_property
    def sections(self) -> pd.DataFrame:
        """One row for each section, in tree order."""
        return describe_sections(self.by_section._totals)

    @cached_property
    def marked_seconds(self) -> float:
        """The time of the sections that no other encloses."""
        return float(self.sections.loc[self.sections["depth"] == 0, "seconds"].sum())

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row for each group and each metric that the CPU has."""
        return self.select("all")

    def select(self, wanted: str | Iterable[str]) -> pd.DataFrame:
        """Like `metrics`, for some metrics or groups. Much cheaper by thread on a large log."""
        metrics = self.catalog.select(wanted)
        results = (derive(metric, self._totals, self._doubts) for metric in metrics)
        labels = {
            "metric": [metric.name for metric in metrics],
            "group": [metric.group for metric in metrics],
            "unit": [metric.unit for metric in metrics],
        }
        return self._tidy(labels, results)

    def wide(self, names: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Values and indexes into STATUSES, with a row for each group and a column for each name.

        A metric that the CPU lacks is missing everywhere.
        """
        index = pd.MultiIndex.from_frame(self._totals.keys)
        values = pd.DataFrame(math.nan, index=index, columns=list(names))
        statuses = pd.DataFrame(MISSING, index=index, columns=list(names))
        for name in set(names) & set(self.catalog.metrics):
            result = derive(self.catalog.metrics[name], self._totals, self._doubts)
            values[name], statuses[name] = result.values, result.notes.status
        return values, statuses

    @cached_property
    def counts(self) -> pd.DataFrame:
        """One row for each group and each event that was asked for."""
        totals = self._totals
        events = sorted({*self.log.counts, *self.log.event_keys})
        results = (average_count(name, totals, self._doubts) for name in events)
        table = self._tidy({"event": [self._spell(name) for name in events]}, results)
        own = np.full((totals.shape[0], len(events)), np.nan)
        for column, name in enumerate(events):
            if name in self.log.counts:
                own[:, column] = mean_where(totals.self_counts(name), totals.present)
        table.insert(list(table.columns).index("value") + 1, "self_value", own.ravel())
        return table

    @cached_property
    def unused_events(self) -> frozenset[str]:
        """The events of the log that no derived value rests on."""
        used: set[str] = set()
        derived = self.metrics.loc[self.metrics["value"].notna(), "metric"].unique()
        for name in derived:
            for formula in self.catalog.metrics[name].formulas:
                if formula.events <= set(self.log.counts):
                    used |= formula.events
        return frozenset(map(self._spell, {*self.log.counts, *self.log.event_keys} - used))

    @cached_property
    def notices(self) -> list[Notice]:
        """What the reader should know before trusting the values."""
        notices = [*self.log.notices, *(Notice("formula", text) for text in self.catalog.warnings)]
        refused = defaultdict(list)
        for name, refusal in sorted(self.log.refusals.items()):
            refused[refusal.text].append(self.log.event(name).label or self._spell(name))
        for reason, names in refused.items():
            notices.append(Notice("not-counted", f"Not counted: {some_of(names)}. {reason}"))
        notices += [
            Notice("library", note.text)
            for note in self.log.notes
            if note.text and not any(reason in note.text for reason in refused)
        ]
        if self.selftest and self.selftest.failed:
            text = f"{some_of(self.selftest.failed)} failed the self-test in {self.selftest.path}."
            notices.append(Notice("selftest", f"{text} What rests on them is withheld."))
        notices += self.by_section._doubts.notices()
        if "limits" in self.cpu.settings:
            notices.append(Notice("cpu-limits", self.cpu.settings["limits"]))
        return notices

    def place(self, rank: int, thread: int | None = None) -> str:
        """A rank or thread in words, without the rank where there is no MPI."""
        if thread is None:
            return f"rank {rank}"
        return f"rank {rank} thread {thread}" if self.has_ranks else f"thread {thread}"

    def _spell(self, event: str) -> str:
        return self.log.spellings.get(event, event)

    def _tidy(self, labels: dict[str, list[str]], results: Iterable[Result]) -> pd.DataFrame:
        keys = self._totals.keys
        shape = (len(keys), len(next(iter(labels.values()))))
        numbers = {key: np.empty(shape) for key in ("value", "min", "max", "stdev")}
        codes = {key: np.empty(shape, np.int32) for key in ("samples", "status", "note")}
        notes: dict[str, int] = {}
        for column, result in enumerate(results):
            note_codes, texts = result.notes.texts()
            own_codes = np.array([notes.setdefault(text, len(notes)) for text in texts])
            for key, values in (("value", result.values), *_spread(result.samples).items()):
                numbers[key][:, column] = values
            codes["samples"][:, column] = known(result.samples).sum(axis=1)
            codes["status"][:, column] = result.notes.status
            codes["note"][:, column] = own_codes[note_codes]

        group = np.repeat(np.arange(shape[0]), shape[1])
        item = np.tile(np.arange(shape[1]), shape[0])
        names = self.sections.set_index("section")["name"].loc[keys["section"]]
        table = keys.iloc[group].reset_index(drop=True)
        table.insert(1, "name", _labels(names.tolist())[group])
        for key, texts in labels.items():
            table[key] = _labels(texts)[item]
        table["value"] = numbers.pop("value").ravel()
        table["status"] = _labels(STATUSES)[codes["status"].ravel()]
        table["note"] = _labels(list(notes))[codes["note"].ravel()]
        table["samples"] = codes["samples"].ravel()
        for key, values in numbers.items():
            table[key] = values.ravel()
        return table


def _labels(texts: Sequence[str]) -> Any:
    """Categories keep the given order, so that pivots and sorts follow the report's."""
    return pd.Categorical(list(texts), categories=list(dict.fromkeys(texts)))


def _spread(samples: Floats) -> dict[str, Floats]:
    """NaN unless there are two samples or more."""
    sizes = known(samples).sum(axis=1)
    deviations = samples - mean_where(samples, known(samples))[:, None]
    spread = {
        "min": np.fmin.reduce(samples, axis=1),
        "max": np.fmax.reduce(samples, axis=1),
        "stdev": np.sqrt(np.nansum(deviations**2, axis=1) / np.maximum(sizes - 1, 1)),
    }
    return {key: np.where(sizes > 1, values, math.nan) for key, values in spread.items()}
