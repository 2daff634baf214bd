"""Writes docs/metrics.md from the formula files."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator

from perf_helper.model.catalog import Metric, load_catalog
from perf_helper.model.cpus import GENERIC, Cpu, cpu_names, find_cpu

COMMAND = "PYTHONPATH=anal python3 -m perf_helper.reference > docs/metrics.md"
_EARLY_N2_MIDR, _LATE_N2_MIDR = 0x410FD490, 0x410FD493
_INTRODUCTION = f"""# Metrics

Generated from `anal/perf_helper/data/metrics/` by `{COMMAND}`.
`perf-helper metrics --cpu NAME` lists one CPU's metrics, and [Validation](validation.md) says which
formulas have been checked against real counts.

A platform has its core's metrics, and is named only where it differs. `other` is a machine that is
not Arm, and `arm` is an unknown Arm core. [Your own formulas](export.md#your-own-formulas)
defines the lower-case variables. Where `or` separates formulas, the first that was counted is used.
One marked `approx` rests on a near equivalent, and gives an estimate.
"""

Variants = dict[str, Metric]  # one metric, by CPU label


def _cpus() -> dict[str, Cpu]:
    cpus = {name: find_cpu(name) for name in cpu_names() if name != GENERIC}
    cpus["neoverse-n2"] = find_cpu("neoverse-n2", _LATE_N2_MIDR)
    cpus["neoverse-n2 to r0p2"] = find_cpu("neoverse-n2", _EARLY_N2_MIDR)
    return {**cpus, "arm": find_cpu(GENERIC, arm=True), "other": find_cpu(GENERIC)}


def _by_cpu(variants: Variants, cpus: dict[str, Cpu], part: Callable[[Metric], str]) -> list[str]:
    """Each distinct text, after the CPUs that have it. Platforms only where they differ."""
    labels = defaultdict(list)
    for label, metric in variants.items():
        base = cpus[label].core or "other"
        if base == label or base not in variants or part(variants[base]) != part(metric):
            labels[part(metric)].append(label.removeprefix("neoverse-").removeprefix("cortex-"))
    return [f"{', '.join(names)}: {text}" for text, names in labels.items() if text]


def _formulas(metric: Metric) -> str:
    return " or ".join(f"{'approx ' * bool(f.stand_ins)}`{f.text}`" for f in metric.formulas)


def _row(variants: Variants, cpus: dict[str, Cpu]) -> str:
    def once_or_by_cpu(part: Callable[[Metric], str]) -> list[str]:
        texts = {part(metric) for metric in variants.values()}
        if len(texts) > 1:
            return _by_cpu(variants, cpus, part)
        return [text for text in texts if text]

    first = next(iter(variants.values()))
    caveats = [f"*{text}*" for text in once_or_by_cpu(lambda metric: metric.caveat)]
    cells = [
        [f"`{first.name}`", first.unit],
        [first.meaning + (f" (part of `{first.parent}`)" if first.parent else ""), *caveats],
        _by_cpu(variants, cpus, _formulas),
        once_or_by_cpu(lambda metric: metric.source),
    ]
    return f"| {' | '.join('<br>'.join(cell) for cell in cells)} |"


def _lines() -> Iterator[str]:
    cpus = _cpus()
    groups: dict[str, dict[str, Variants]] = defaultdict(lambda: defaultdict(dict))
    for label, cpu in cpus.items():
        for name, metric in load_catalog(cpu).metrics.items():
            groups[metric.group][name][label] = metric
    yield _INTRODUCTION
    for group in sorted(groups):
        yield f"## {group}\n\n| Metric, unit | Meaning, caveat | Formula | Source |"
        yield "|---|---|---|---|"
        yield from (_row(variants, cpus) for variants in groups[group].values())
        yield ""


def reference_page() -> str:
    return "\n".join(_lines())


if __name__ == "__main__":
    sys.stdout.write(reference_page())
