"""Words for `Analysis.job`: how all threads' time divides, and the POP efficiencies."""

from __future__ import annotations

import math
from collections.abc import Mapping

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import COLOURS, GREY, Part
from perf_helper.model.profile import OWN_TOOL
from perf_helper.render.formatting import Row, Table, byte_size, share, short

_PARTS = {
    "compute": Part("#", "compute", COLOURS[0]),
    "mpi": Part("M", "MPI", COLOURS[3]),
    "openmp_wait": Part("w", "waiting in regions", COLOURS[1]),
    "serial_idle": Part(".", "idle in serial code", COLOURS[2]),
    "measuring": Part("o", "measuring", GREY),
}
EFFICIENCIES = {
    "parallel_efficiency": Row("Parallel efficiency"),
    "mpi_parallel_efficiency": Row("MPI", 1),
    "mpi_load_balance": Row("Load balance", 2),
    "mpi_communication": Row("Communication", 2),
    "openmp_parallel_efficiency": Row("OpenMP", 1),
    "openmp_serialization": Row("Serialization", 2),
    "openmp_load_balance": Row("Load balance", 2),
    "openmp_scheduling": Row("Scheduling", 2),
}
# What it means that a factor is the weakest.
_FACTORS = {
    "mpi_load_balance": "MPI load balance ({}): ranks have unequal work",
    "mpi_communication": "MPI communication ({}): every rank waits or transfers data in MPI",
    "openmp_serialization": "serialization ({}): threads idle during serial code or MPI",
    "openmp_load_balance": "OpenMP load balance ({}): threads have unequal work",
    "openmp_scheduling": "OpenMP scheduling ({}): regions cost time in which no thread works",
    "waiting": "waiting in regions ({}): threads have unequal work, or wait for one",
}
_GOOD_FACTOR = 0.95


def time_parts(analysis: Analysis) -> list[tuple[Part, float]]:
    """Percentages of all threads' time. Empty if the log does not hold them."""
    parts = [(part, analysis.job[key]) for key, part in _PARTS.items()]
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
    factors = {key: job[key] for key in _FACTORS if not math.isnan(job.get(key, math.nan))}
    if "openmp_load_balance" not in factors and "openmp_serialization" in factors:
        factors["waiting"] = job["openmp_parallel_efficiency"] / job["openmp_serialization"]
    text = f"Parallel efficiency {job['parallel_efficiency']:.0%}."
    weakest = min(factors, key=lambda key: factors[key], default=None)
    if weakest is None or factors[weakest] >= _GOOD_FACTOR:
        return text
    return f"{text} Weakest is {_FACTORS[weakest].format(f'{factors[weakest]:.0%}')}."


def efficiency_table(runs: Mapping[str, Analysis]) -> Table | None:
    """A column for each run, by its title. None if no run has any efficiency."""
    jobs = {title: run.job for title, run in runs.items()}
    keys = [key for key in EFFICIENCIES if not all(math.isnan(job[key]) for job in jobs.values())]
    columns = {
        title: ["n/a" if math.isnan(job[key]) else f"{job[key]:.0%}" for key in keys]
        for title, job in jobs.items()
    }
    return Table("Efficiency", [EFFICIENCIES[key] for key in keys], columns) if keys else None
