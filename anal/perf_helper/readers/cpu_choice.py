"""Decides which CPU the logs are from, and checks that they and --cpu agree."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

from perf_helper.errors import OtherCpuError, PerfHelperError
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import GENERIC, Cpu, core_of_midr, find_cpu, is_arm_event, is_raw_code
from perf_helper.model.notices import Notice, notice
from perf_helper.readers.raw_input import Block, whole_number

_MIDR_CORE_BITS = 0xFF00FFF0  # implementer and part number, without the revision


def cpu_of_header(keys: Mapping[str, str]) -> Cpu | None:
    """The CPU that a `begin` or `selftest` line names, if any."""
    try:
        midr = int(keys["midr"], 16) if "midr" in keys else None
    except ValueError:
        midr = None
    if midr is None and "cpu" not in keys:
        return None
    sve_bits = max(whole_number(keys.get("sve_bits", "")), 0)
    try:
        cpu = find_cpu(keys.get("cpu", GENERIC), midr, sve_bits)
    except PerfHelperError:
        if midr is None:
            raise PerfHelperError(
                f"the log is from a CPU that this version does not know: {keys['cpu']!r}."
            ) from None
        cpu = find_cpu(GENERIC, midr, sve_bits)
    if cpu.name == GENERIC and midr is not None:
        return find_cpu(core_of_midr(midr), midr, sve_bits)
    return cpu


def choose_cpu(blocks: list[Block], requested: str | None, notices: list[Notice]) -> Cpu:
    """`requested` is --cpu. Raises if the logs contradict it, or each other."""
    keys = ("cpu", "midr", "sve_bits")
    distinct = {tuple((key, b.keys[key]) for key in keys if key in b.keys) for b in blocks}
    headers: list[dict[str, str]] = [dict(items) for items in sorted(distinct)]
    sve_bits = _common_sve_bits(headers)
    cpus = [cpu for cpu in map(cpu_of_header, headers) if cpu]
    for one, other in combinations(cpus, 2):
        if not _can_share_report(one, other):
            raise PerfHelperError(
                f"the logs are from different CPUs, {describe(one)} and {describe(other)}. "
                "Report them separately."
            )
    if not cpus:
        event_names = set().union(*{block.counted for block in blocks})
        is_arm = any(is_arm_event(name) or is_raw_code(name) for name in event_names)
        if not requested:
            notices.append(notice("no-cpu"))
        return find_cpu(requested or GENERIC, None, sve_bits, arm=is_arm)

    # A platform, such as graviton3, says more than its core, neoverse-v1.
    log_cpu = max(cpus, key=lambda cpu: cpu.is_platform)
    name = log_cpu.name
    if requested:
        user_cpu = find_cpu(requested)
        if user_cpu.name != GENERIC and not user_cpu.agrees_with(log_cpu):
            raise OtherCpuError(
                f"--cpu {requested} contradicts the log, which is from {describe(log_cpu)}. "
                "Leave --cpu out."
            )
        name = user_cpu.name if user_cpu.is_platform else name
    return find_cpu(name, log_cpu.midr, sve_bits)


def describe(cpu: Cpu) -> str:
    if cpu.midr is not None:
        return f"{cpu.name} (MIDR {cpu.midr:#010x})"
    return "a machine that is not Arm" if cpu.name == GENERIC and not cpu.core else cpu.name


def _common_sve_bits(headers: list[dict[str, str]]) -> int | None:
    lengths = {whole_number(keys.get("sve_bits", "")) for keys in headers}
    lengths = {length for length in lengths if length > 0}
    if len(lengths) > 1 and len({keys.get("cpu") for keys in headers}) == 1:
        listed = " and ".join(map(str, sorted(lengths)))
        raise PerfHelperError(
            f"the logs have SVE lengths of {listed} bits. Report them separately."
        )
    return min(lengths, default=None)


def _can_share_report(one: Cpu, other: Cpu) -> bool:
    if not one.agrees_with(other) or one.constant("sve_bits") != other.constant("sve_bits"):
        return False
    if one.midr is None or other.midr is None or one.midr == other.midr:
        return True
    if (one.midr ^ other.midr) & _MIDR_CORE_BITS:
        return False
    # Revisions of one core may be mixed, unless an erratum gives them different formulas.
    first, second = (load_catalog(find_cpu(one.name, cpu.midr)) for cpu in (one, other))
    return first.metrics == second.metrics
