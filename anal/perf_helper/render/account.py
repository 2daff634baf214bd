"""Words for `Analysis.job`: how all threads' time divides, and the POP efficiencies."""

from __future__ import annotations

import math
from collections.abc import Mapping

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Part
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.profile import OWN_TOOL
from perf_helper.render.formatting import Row, Table, byte_size, share, short

_WORDS = read_ini(DATA / "account.ini")
_GOOD_FACTOR = 0.95


def time_parts(analysis: Analysis) -> list[tuple[Part, float]]:
    """Percentages of all threads' time. Empty if the log does not hold them."""
    parts = []
    for key, text in _WORDS["parts"].items():
        symbol, colour, label = text.split(maxsplit=2)
        parts.append((Part(symbol, label, f"#{colour}"), analysis.job[key]))
    return [] if math.isnan(analysis.job["compute"]) else parts


def part_label(part: Part, percent: float) -> str:
    return f"{part.label} {share(percent, 100)}{'' if math.isnan(percent) else '%'}"


def sentences(analysis: Analysis) -> list[str]:
    """The parallel efficiency, and then the resources that the job used."""
    if analysis.profile.tool != OWN_TOOL:
        return []
    job = analysis.job
    resources = {
        "peak memory {}": byte_size(job["peak_rss_bytes"]),
        "system time {} s": short(job["system_seconds"]),
        "read {}": byte_size(job["read_bytes"]),
        "written {}": byte_size(job["written_bytes"]),
    }
    if set(resources.values()) == {"n/a"}:
        return [f"{_efficiency(analysis)} Memory and I/O: n/a."]
    used = ", ".join(text.format(figure) for text, figure in resources.items())
    return [_efficiency(analysis), f"P{used[1:]}."]


def _efficiency(analysis: Analysis) -> str:
    job = analysis.job
    if math.isnan(job["parallel_efficiency"]):
        is_auto = analysis.profile.processes["auto"].any()
        reason = "some waits were not measured" if is_auto else "it needs `run --auto`"
        return f"Parallel efficiency: n/a, as {reason}."
    factors = {key: job[key] for key in _WORDS["weakest"] if not math.isnan(job.get(key, math.nan))}
    if "openmp_load_balance" not in factors and "openmp_serialization" in factors:
        factors["waiting"] = job["openmp_parallel_efficiency"] / job["openmp_serialization"]
    text = f"Parallel efficiency {job['parallel_efficiency']:.0%}."
    weakest = min(factors, key=lambda key: factors[key], default=None)
    if weakest is None or factors[weakest] >= _GOOD_FACTOR:
        return text
    return f"{text} Weakest is {_WORDS['weakest'][weakest].format(factors[weakest])}."


def efficiency_table(runs: Mapping[str, Analysis]) -> Table | None:
    """A column for each run, by its title. None if no run has any efficiency."""
    table = Table("Efficiency", [], {title: [] for title in runs})
    for key, text in _WORDS["efficiencies"].items():
        values = [run.job[key] for run in runs.values()]
        applies = not key.startswith("mpi_") or any(run.has_ranks for run in runs.values())
        if applies and not all(map(math.isnan, values)):
            depth, label = text.split(maxsplit=1)
            table.rows.append(Row(label, int(depth)))
            for cells, value in zip(table.columns.values(), values):
                cells.append("n/a" if math.isnan(value) else f"{value:.0%}")
    return table if table.rows else None
