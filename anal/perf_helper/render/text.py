"""Plain text: each section's metrics by group, then what is missing and why."""

from __future__ import annotations

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, TextIO

from perf_helper.analysis import Analysis
from perf_helper.notices import some_of
from perf_helper.render.rows import RAW_GROUP, printable, report_rows

_WIDTH = 80


def write(analysis: Analysis, out: TextIO, debug: bool) -> None:
    out.writelines(f"{line}\n" for line in _lines(analysis, debug))


def _lines(analysis: Analysis, debug: bool) -> Iterator[str]:
    yield f"CPU: {analysis.cpu.name}    Passes: {len(analysis.log.passes)}"
    for notice in analysis.notices:
        yield _wrap(f"! {notice}", "")
    sections = {row.section: row for row in analysis.sections.itertuples()}
    rows = report_rows(analysis, debug)
    keys = [key for key in analysis.key_columns if key != "name"]
    for place, own in groupby(rows.itertuples(), lambda row: [getattr(row, key) for key in keys]):
        yield ""
        yield _title(analysis, sections[place[0]], dict(zip(keys[1:], place[1:])))
        yield from _values(analysis, list(own))

    caveats = defaultdict(list)
    for name in rows.loc[rows["value"].notna() & (rows["group"] != RAW_GROUP), "metric"].unique():
        caveats[analysis.catalog.metrics[name].caveat].append(name)
    caveats.pop("", None)
    if caveats:
        yield "\nCaveats"
    for caveat, names in caveats.items():
        yield _wrap(f"{some_of(names)}: {caveat}", "  ")


def _title(analysis: Analysis, section: Any, place: dict[str, int]) -> str:
    parts = [f"Section {section.section} {printable(section.name)}".rstrip()]
    if section.depth:
        parts.append(f"inside section {section.parent}")
    shown = ("rank", "thread") if analysis.has_ranks or analysis.by == "rank" else ("thread",)
    parts += [f"{key} {number}" for key, number in place.items() if key in shown]
    if not place and section.threads > 1 and not math.isnan(section.seconds):
        slowest = " ".join(f"{key} {getattr(section, f'slowest_{key}')}" for key in shown)
        parts.append(f"{section.threads} threads, slowest: {slowest}")
    return ", ".join(parts)


def _values(analysis: Analysis, rows: list[Any]) -> Iterator[str]:
    missing = defaultdict(list)
    footnotes: dict[str, int] = {}
    group = None
    for row in rows:
        if math.isnan(row.value):
            # The notices have already said why the library refused an event.
            reasons = ("not counted", *analysis.log.refusals.values())
            plain = any(reason in row.note for reason in reasons)
            missing["events not counted" if plain else row.note].append(row.metric)
            continue
        if row.group != group:
            group = row.group
            yield f"  {printable(group)}"
        label = "  " * _depth(analysis, row.metric) + printable(row.metric)
        mark = f" [{footnotes.setdefault(row.note, len(footnotes) + 1)}]" if row.note else ""
        yield f"    {label:<34} {_number(row.value, row.unit):>15} {printable(row.unit)}{mark}"
    for note, number in footnotes.items():
        yield _wrap(f"[{number}] {note}", "  ")
    for reason, names in missing.items():
        yield _wrap(f"n/a: {some_of(names)} ({reason})", "  ")


def _depth(analysis: Analysis, name: str) -> int:
    metrics = analysis.catalog.metrics
    ancestors = []
    while name in metrics and name not in ancestors:
        ancestors.append(name)
        name = metrics[name].parent
    return max(len(ancestors) - 1, 0)


def _number(value: float, unit: str) -> str:
    if unit in ("count", "calls"):
        return f"{value:.0f}"
    return f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:#.3g}"


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
    )
