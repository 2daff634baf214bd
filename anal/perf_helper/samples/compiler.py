"""What the compiler made of the code at an address: the traits of data/samples.ini."""

from __future__ import annotations

import re
import shutil
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from perf_helper.model.datafiles import data_table
from perf_helper.readers.auto.symbols import ask

_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\s+(.+)", re.MULTILINE)
_BRANCH = re.compile(r"(?:b|b\.\w+|[ct]bn?z|j\w+) (?:.*, )?(?:0x)?([0-9a-f]+) <")
_UNIT = re.compile(
    r"Compilation Unit @ offset (\w+):(?:(?!Compilation Unit).)*?_producer *:([^\n]*)", re.S
)
_RANGES = re.compile(r"Offset into \.debug_info: +(\w+)(.*?)(?=Length:|\Z)", re.DOTALL)


@cache
def patterns(kind: str) -> dict[str, dict[str, str]]:
    """The activities or the traits, by name."""
    sections = data_table("samples.ini").items()
    return {name.split()[1]: keys for name, keys in sections if name.startswith(f"{kind} ")}


def _matching(key: str, texts: Sequence[str]) -> list[str]:
    traits = patterns("trait")
    found = [
        name
        for name, keys in traits.items()
        if key in keys and any(map(re.compile(keys[key]).search, texts))
    ]
    return [name for name in found if not {*traits[name].get("gives_way", "").split()} & {*found}]


def flag_traits(program: Path) -> Iterator[tuple[range, list[str]]]:
    """For the code of each source file. Clang records no flags unless it is asked to."""
    info = ask(["readelf", "--debug-dump=info,no-follow-links", "--dwarf-depth=1", str(program)])
    traits = {
        int(offset, 16): _matching("flags", [producer])
        for offset, producer in _UNIT.findall(info)
        if " -" in producer
    }
    if any(traits.values()):
        for offset, table in _RANGES.findall(ask(["readelf", "-wr", str(program)])):
            for start, size in re.findall(r"^ +([0-9a-f]{16}) ([0-9a-f]{16})", table, re.M):
                code = range(int(start, 16), int(start, 16) + int(size, 16))
                yield code, traits.get(int(offset, 16), [])


def _disassemble(program: Path, code: range) -> dict[int, str]:
    options = ["-d", "--no-show-raw-insn", f"--start-address={code.start}"]
    options += [f"--stop-address={code.stop}", str(program)]
    # A login node's own objdump may not know the instructions of the compute nodes.
    for tool in filter(shutil.which, ("objdump", "aarch64-linux-gnu-objdump")):
        if found := _INSTRUCTION.findall(ask([tool, *options])):
            return {int(address, 16): " ".join(text.split()) for address, text in found}
    return {}


def loop_traits(program: Path, function: range, offsets: Iterable[int]) -> dict[int, list[str]]:
    """For these addresses of one function. A loop is found by its backward branch."""
    listing = _disassemble(program, function)
    addresses, instructions = list(listing), list(listing.values())
    loops = []  # of positions in the listing
    for position, branch in enumerate(map(_BRANCH.match, instructions)):
        if branch and function.start <= int(branch[1], 16) <= addresses[position]:
            start = bisect_right(addresses, int(branch[1], 16)) - 1
            if "ret" not in instructions[start:position]:  # else it may only share an exit
                loops.append(range(start, position + 1))

    @cache
    def of_loop(loop: range) -> list[str]:
        return _matching("loop", instructions[loop.start : loop.stop])

    traits = {}
    for offset in offsets:
        at = bisect_right(addresses, offset) - 1
        innermost = min((loop for loop in loops if at in loop), key=len, default=range(0))
        near = _matching("near", instructions[max(at - 1, 0) : at + 1])
        traits[offset] = [*of_loop(innermost), *near]
    return traits
