"""Results as DataFrames that draw themselves in Jupyter. docs/export.md is the manual."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cached_property, partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TextIO, Union

import numpy as np
import pandas as pd

from perf_helper import analysis
from perf_helper.advice.findings import Finding, find_findings
from perf_helper.analysis import Analysis, PathLike
from perf_helper.analysis.compare import Comparison, SectionChange
from perf_helper.analysis.scaling import Scaling
from perf_helper.analysis.series import expand
from perf_helper.errors import PerfHelperError
from perf_helper.render import diff as diff_report
from perf_helper.render import html
from perf_helper.render import scaling as scaling_report
from perf_helper.render.summary import Options, describe_run
from perf_helper.samples import hot

Paths = Union[PathLike, Iterable[PathLike]]
Source = Union[Analysis, PathLike]
_PATH = (str, os.PathLike)
_SOURCE = (Analysis, *_PATH)
# Matches an option, or else a quoted shell command, so that the options in that are left alone.
_OPTION = re.compile(
    r"`[^`]*`|(?<![\w/.-])--(cpu|exe|ghz|jobs|match|peak-\w+|threads)(?![\w/-])( OLD NEW)?"
)


class Run(Analysis):
    """One run. `tree`, `sections`, `findings`, `metrics` and `counts` are DataFrames."""

    source = ""  # the paths that it was read from

    def __repr__(self) -> str:
        tables = ".tree, .sections, .findings, .metrics, .counts, .diff(), .scaling()"
        return f"<Run by {self.by} on {describe_run(self)}: {tables}>"

    def _repr_html_(self) -> str:
        return _fragment(
            partial(html.write, self.by_section, options=Options(), with_sections=False)
        )

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row for each finding, by the seconds that it could win."""
        found = find_findings(self.by_section)
        columns = [field.name for field in fields(Finding)]
        table = pd.DataFrame(map(asdict, found), columns=columns)
        table.insert(1, "name", [self.name_of(each.section) for each in found])
        return table

    @cached_property
    def hot(self) -> pd.DataFrame:
        """One row for each section and sampled source line."""
        return hot.table(self)

    def select(self, wanted: str | Iterable[str]) -> pd.DataFrame:
        """Like `metrics`, for some metrics or groups, such as "seconds,topdown"."""
        words = _listed([wanted], str, "select takes the names of metrics or groups")
        return super().select(",".join(words))

    def diff(self, after: Source, **options: Any) -> pd.DataFrame:
        """What changed from this run to a later one: the rows of `perf_helper.diff`."""
        return diff(self, after, **options).rows

    def scaling(self, *others: Source | Iterable[Source], **options: Any) -> pd.DataFrame:
        """The scaling over this run and the others: the rows of `perf_helper.scaling`."""
        return scaling(self, *others, **options).rows


class Diff(Comparison):
    """What changed between two runs. `rows` and `moved` are DataFrames."""

    def __repr__(self) -> str:
        return _text(partial(diff_report.write_text, self))

    def _repr_html_(self) -> str:
        return _fragment(partial(diff_report.write_html, self))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each section of either run."""
        rows = [
            self._row(self.sections[n]) for n in self.before.sections["section"] if n in self.pairs
        ]
        for run, sections, side in (
            (self.before, self.removed, "before"),
            (self.after, self.added, "after"),
        ):
            seconds = run.sections.set_index("section")["seconds"]
            for section in sections:
                time = {f"{side}_seconds": seconds[section], "verdict": f"only {side}"}
                rows.append({**_key(run, section), **time})
        return pd.DataFrame(rows).fillna({"note": ""})

    @cached_property
    def moved(self) -> pd.DataFrame:
        """One row for each metric that moved clearly in a section."""
        fields = [(side, key) for key in ("status", "low", "high") for side in ("before", "after")]
        rows = [
            [
                *_key(self.before, section).values(),
                *(each.before.metric, each.before.unit, each.before.value, each.after.value),
                *(getattr(getattr(each, side), key) for side, key in fields),
            ]
            for section, change in self.sections.items()
            for each in change.moved
        ]
        columns = ["section", "name", "metric", "unit", "before", "after"]
        return pd.DataFrame(rows, columns=[*columns, *map("_".join, fields)])

    def _row(self, change: SectionChange) -> dict[str, Any]:
        before, after, counts = change.time.before, change.time.after, change.instructions
        return {
            **_key(self.before, change.section),
            "before_seconds": before.value,
            "after_seconds": after.value,
            "speedup": change.time.speedup,
            "verdict": change.time.verdict,
            "samples": change.time.samples,
            "before_instructions": counts.before.value if counts else math.nan,
            "after_instructions": counts.after.value if counts else math.nan,
            "note": "; ".join(dict.fromkeys(filter(None, (before.note, after.note)))),
        }


class Study(Scaling):
    """A scaling study. `rows`, `runs` and `limits` are DataFrames."""

    def __repr__(self) -> str:
        return _text(partial(scaling_report.write_text, self))

    def _repr_html_(self) -> str:
        return _fragment(partial(scaling_report.write_html, self))


def load(
    path: Paths,
    *more: PathLike,
    cpu: str | None = None,
    by: str = "section",
    ghz: float | None = None,
    formulas: Paths | None = (),
    selftest: PathLike | None = None,
    peak_gflops: float | None = None,
    peak_gbs: float | None = None,
    progress: bool = False,
    jobs: int | str | None = None,
    exe: Paths = (),
) -> Run:
    """Analyse the log files or folders of one run; `-` is standard input.

    The arguments are those of `perf-helper report`. Raises PerfHelperError for input that it
    cannot use.
    """
    paths = _listed([path, *more], _PATH, "load takes the path of a log or folder, or several")
    if not paths:
        raise PerfHelperError("load got no path. If it came from a pattern, that matched nothing.")
    given = [] if formulas is None else [formulas]
    files = _listed(given, _PATH, "formulas takes the path of a formula file, or several")
    programs = _listed([exe], _PATH, "exe takes the path of a program or library, or several")
    _check(cpu, (str, type(None)), 'cpu takes a name, such as "a64fx"')
    _check(selftest, (*_PATH, type(None)), "selftest takes the path of the self-test's output")
    numbers: dict[str, Any] = {"ghz": ghz, "peak_gflops": peak_gflops, "peak_gbs": peak_gbs}
    for name, number in numbers.items():
        _check(number, (Real, type(None)), f"{name} takes a number")
    inputs: dict[str, Any] = {"formulas": files, "selftest": selftest, "exe": programs}
    with _in_python_terms():
        run: Run = analysis.load(
            paths, cpu=cpu, by=by, progress=progress, jobs=jobs, cls=Run, **numbers, **inputs
        )
    run.source = ", ".join(map(str, paths))
    return run


def diff(before: Source, after: Source, *, match: Mapping[Any, Any] | None = None) -> Diff:
    """What changed between two runs, each a path or a result of `load`.

    `match` gives the later name or id of each section that was renamed.
    """
    for run in (before, after):
        _check(run, _SOURCE, "diff takes two runs, each a path or what load returned")
    _check(match, (Mapping, type(None)), 'match takes a dict, such as {"old name": "new name"}')
    runs = (run if isinstance(run, Analysis) else load(run) for run in (before, after))
    with _in_python_terms():
        return Diff(*runs, matches=[(str(old), str(new)) for old, new in (match or {}).items()])


def scaling(
    *runs: Source | Iterable[Source], weak: bool = False, threads: Iterable[int] = ()
) -> Study:
    """Speed-up and efficiency over runs of different sizes, each a path or a result of `load`.

    The arguments are those of `perf-helper scaling`.
    """
    _check(weak, (bool, np.bool_), "weak takes True or False")
    counts = _listed([threads], Integral, "threads takes a list of counts, such as [1, 2, 4]")
    if min(counts, default=1) < 1:
        raise PerfHelperError(f"threads takes counts of 1 or more, not {min(counts)}.")
    loaded: list[Analysis] = []
    given = _listed(runs, _SOURCE, "scaling takes runs, each a path or what load returned")
    for run in given:
        if isinstance(run, Analysis):
            loaded.append(run)
        else:
            loaded += map(load, expand(Path(run), alone=len(given) == 1))
    named = [(getattr(run, "source", "") or f"run {n}", run) for n, run in enumerate(loaded, 1)]
    with _in_python_terms():
        return Study(named, bool(weak), list(map(int, counts)))


def _check(value: object, kinds: Any, expectation: str) -> None:
    if not isinstance(value, kinds):
        simple = value is None or isinstance(value, (str, bytes, Real))
        given = repr(value) if simple else f"an object of type {type(value).__name__}"
        raise PerfHelperError(f"{expectation}, not {given}.")


def _listed(values: Iterable[Any], kinds: Any, expectation: str) -> list[Any]:
    """Flattens values and lists of values into one list, and checks their types."""
    items: list[Any] = []
    for value in values:
        # These can be iterated, but not over what the user means.
        is_single = isinstance(value, (str, bytes, dict, io.IOBase, pd.DataFrame))
        items.extend(value if np.iterable(value) and not is_single else [value])
    for item in items:
        _check(item, kinds, expectation)
    return items


@contextmanager
def _in_python_terms() -> Iterator[None]:
    """In error messages, replaces the command line's options by the names of arguments."""
    try:
        yield
    except PerfHelperError as error:
        raise PerfHelperError(_OPTION.sub(_as_argument, str(error))) from None


def _as_argument(found: re.Match[str]) -> str:
    return f"`{found[1].replace('-', '_')}`" if found[1] else found[0]


def _key(run: Analysis, section: int) -> dict[str, Any]:
    return {"section": section, "name": run.name_of(section)}


def _text(write: Callable[[TextIO], None]) -> str:
    out = io.StringIO()
    write(out)
    return out.getvalue()


def _fragment(write: Callable[[TextIO], None]) -> str:
    # The page's <main>, up to its first <section>. Users' text is escaped, so it has no such tags.
    content = re.split("</?main>|<section", _text(write))[1]
    return _text(partial(html.write_page, "notebook.html", content=content))
