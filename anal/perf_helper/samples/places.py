"""Finds the function and line of sampled addresses, and keeps them in a run folder."""

from __future__ import annotations

import json
import linecache
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perf_helper.model.filenames import SAMPLE_PLACES
from perf_helper.readers.auto.names import files_by_build
from perf_helper.readers.auto.symbols import ask, functions, inlined_frames, place_of
from perf_helper.samples import compiler
from perf_helper.samples.tally import Address, entries

_DISASSEMBLED_SHARE = 0.005  # of all samples, in one function
_SYSTEM_HEADER = re.compile(r"/usr/include/|/include/c\+\+/|/lib(64)?/(gcc|clang|llvm)")
_LONGEST_SOURCE = 200


class Location(NamedTuple):
    function: str = ""
    file: str = ""
    line: int = 0
    source: str = ""  # the text of that line
    traits: str = ""  # names from data/samples.ini
    symbol: str = ""  # the function that it was inlined into, or else the same


def look_up(
    counts: Mapping[Address, int], known: Mapping[Address, Location], files: Mapping[str, Path]
) -> dict[Address, Location]:
    """Adds to `known` the sampled addresses whose files, by build, are at hand."""
    found, wanted = dict(known), defaultdict[str, dict[int, int]](dict)
    for (build, offset), count in counts.items():
        if build in files:
            wanted[build][offset] = count
    least = _DISASSEMBLED_SHARE * sum(counts.values())
    for build, own in wanted.items():
        if new := sorted(offset for offset in own if (build, offset) not in known):
            with suppress(OSError):  # no binutils here; a later report may have them
                located = _locate(files[build], new, own, least)
                found.update({(build, offset): each for offset, each in located.items()})
    return found


def _locate(
    program: Path, offsets: list[int], counts: Mapping[int, int], least: float
) -> dict[int, Location]:
    symbols = {range(start, start + size): name for start, size, name in sorted(functions(program))}
    ranges, starts = list(symbols), [each.start for each in symbols]
    inside = defaultdict(list)
    for offset in counts:
        if ranges and offset in (function := ranges[bisect_right(starts, offset) - 1]):
            inside[function].append(offset)
    names = {offset: symbols[function] for function, own in inside.items() for offset in own}
    traits: dict[int, list[str]] = {}
    for function, own in inside.items():
        if sum(counts[offset] for offset in own) >= least and not {*own}.isdisjoint(offsets):
            traits.update(compiler.loop_traits(program, function, own))
    flags = [each for each in compiler.flag_traits(program) if each[1]]

    lines, locations = _lines(program, offsets), {}
    for offset in offsets:
        inlined, file, line = lines.get(offset, ("", "", 0))
        symbol = place_of(names.get(offset, inlined), f"{file}:{line}").function
        name = place_of(inlined, f"{file}:{line}").function or symbol
        built_with = next((own for code, own in flags if offset in code), [])
        words = " ".join([*built_with, *traits.get(offset, [])])
        locations[offset] = Location(name, file, line, _source(program, file, line), words, symbol)
    return locations


def _lines(program: Path, offsets: list[int]) -> dict[int, tuple[str, str, int]]:
    """The symbol, file and line. Code inlined from a system header counts as its caller's."""
    lines = {}
    for offset, frames in inlined_frames(program, offsets).items():
        symbol, source = next((f for f in frames if not _SYSTEM_HEADER.search(f[1])), frames[-1])
        if symbol == "operator()":  # An inlined lambda has no name of its own.
            symbol = frames[-1][0]
        if match := re.match(r"([^?].*):([1-9]\d*)", source):
            lines[offset] = (symbol.strip("?"), match[1], int(match[2]))
    if lines and not any(file.endswith("<artificial>") for _, file, _ in lines.values()):
        return lines
    # With GCC's split DWARF addr2line gives no line, and after link-time optimisation no file.
    # The table has both, though without the file's folder. A line of `-` ends a run of code.
    table = ask(["readelf", "--wide", "--debug-dump=decodedline", str(program)])
    found = re.findall(r"^(\S+) +(\d+|-) +(0x[0-9a-f]+)", table, flags=re.MULTILINE)
    rows = {
        int(at, 16): (file, line) for file, line, at in sorted(found, key=lambda r: r[1] != "-")
    }
    starts = sorted(rows)
    for offset in offsets if rows else ():
        file, line = rows[starts[bisect_right(starts, offset) - 1]]  # before all: the last, a `-`
        symbol, known_file, _ = lines.get(offset, ("", "<artificial>", 0))
        if line != "-" and known_file.endswith("<artificial>"):
            lines[offset] = (symbol, file, int(line))
    return lines


def _source(program: Path, file: str, line: int) -> str:
    """Empty if the file is not at hand, or was changed after the program was built."""
    with suppress(OSError, ValueError):
        path, built = Path(file), program.stat().st_mtime
        if path.is_absolute() and path.is_file() and path.stat().st_mtime <= built:
            linecache.checkcache(file)
            return linecache.getline(file, line).strip()[:_LONGEST_SOURCE]
    return ""


def read_kept(folder: Path) -> dict[Address, Location]:
    """Empty if the file is absent or damaged, since the places can then be looked up again."""
    try:
        return {
            (str(build), int(offset)): Location(str(name), str(file), int(line), *map(str, texts))
            for build, offset, name, file, line, *texts in json.loads(
                (folder / SAMPLE_PLACES).read_bytes()
            )
        }
    except (OSError, ValueError, TypeError, OverflowError):
        return {}


def to_keep(folder: Path, lines: Sequence[Mapping[str, str]]) -> list[list[object]]:
    """The run folder's places, with those of the samples on these lines of its logs."""
    counts, builds = Counter[Address](), ""
    for line in reversed(lines):  # A block lists its builds last.
        builds = line.get("sample_modules", builds)
        for address, caller, count in entries(line, builds):
            counts.update({address: count, caller: 0})
    found = look_up(counts, read_kept(folder), files_by_build(lines))
    return [[*address, *each] for address, each in found.items()]
