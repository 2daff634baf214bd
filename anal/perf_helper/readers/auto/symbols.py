"""Asks binutils which function and line an address of a program belongs to."""

from __future__ import annotations

import os
import re
import struct
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# What compilers add to a function's name for a region's body, and for its optimised copies.
_BODY = r"\.(_omp_fn|_loopfn|omp_outlined|\.omp_par|_OMP_\d+_)"
_SUFFIX = re.compile(rf" \[clone .*|({_BODY}|\.(constprop|isra|part|cold|lto_priv|\d+)\b).*")
_PARAMETERS = re.compile(r"\([^()]*\)( const| &&?)*|\[abi:\w+\]")
# A lambda is called after the function that has it. GCC numbers it there, and clang in its file.
_LAMBDA = re.compile(r"::(?:\{lambda#(\d+)\}|\$_\d+)(?:::operator)?")
_LONGEST_ARGUMENTS = 30
# Libraries that also take a kernel as an object, and the template arguments that are no kernel.
_PORTABILITY_LAYERS = ("Kokkos", "RAJA")
_NO_KERNEL = re.compile(
    r"(std|camp)::.*|(un)?signed|(bool|char|short|int|long|float|double|void|true|false)\W*|[^A-Za-z_].*|"
)
# Fortran procedures: gfortran's in modules and submodules, then flang's.
_PROCEDURE = re.compile(r"__[\w.]+_MOD_(\w+)|_Q\w*P([a-z0-9_]+)")
_FORTRAN_FILE = re.compile(r"\.(f|for|ftn|fpp|f\d\d)$", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    function: str = ""  # empty for clang's region bodies, which do not say whose they are
    source: str = ""  # file:line, where the program has debug information


def build_of(program: Path) -> int | None:
    """The hash by which a log knows this file, or None if it is not a 64-bit ELF file.

    As in ext/auto/sites.c: FNV-1a over the first 4096 bytes of each read-only segment.
    """
    loadable, read_or_write, read_only = 1, 6, 4
    with program.open("rb") as file:
        header = file.read(64)
        if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
            return None
        table_offset, segments = struct.unpack_from("<32xQ16xH", header)
        result = 2166136261
        try:
            file.seek(table_offset)
            table = file.read(56 * segments)
            for kind, flags, offset, size in struct.iter_unpack("<IIQ16xQ16x", table):
                if kind == loadable and flags & read_or_write == read_only:
                    file.seek(offset)
                    for byte in file.read(min(size, 4096)):
                        result = (result ^ byte) * 16777619 % 2**32
        except (struct.error, OSError, ValueError):  # the file is cut off or damaged
            return None
    return result


def find_places(program: Path, addresses: Iterable[int]) -> dict[int, Place]:
    """Leaves out what the program has no symbol for. Raises OSError without binutils."""
    addresses = sorted(set(addresses))
    places = _from_debug_information(program, addresses)
    unplaced = [address for address in addresses if address not in places]
    # addr2line would take the nearest symbol before an address, even one that ends short of it.
    for start, size, symbol in functions(program) if unplaced else ():
        for address in unplaced:
            if start <= address < start + size:
                places.setdefault(address, Place(plain_name(symbol)))
    return places


def inlined_frames(program: Path, addresses: list[int]) -> dict[int, list[tuple[str, str]]]:
    """For each address: the symbol and file:line of each inlined call, the innermost first."""
    options = ["--addresses", "--functions", "--inlines", "--demangle", f"--exe={program}"]
    answer = ask(["addr2line", *options], "".join(f"{address:#x}\n" for address in addresses))
    texts = map(str.splitlines, re.split(r"^0x[0-9a-f]+\n", answer, flags=re.M)[1:])
    return {address: list(zip(own[::2], own[1::2])) for address, own in zip(addresses, texts)}


def _from_debug_information(program: Path, addresses: list[int]) -> dict[int, Place]:
    places, lineless = {}, {}
    for address, frames in inlined_frames(program, addresses).items():
        # Code at the start of a region's body may have been inlined from another function.
        symbol, source = next((each for each in frames if re.search(_BODY, each[0])), frames[0])
        match = re.match(r"(.+):([1-9]\d*)", source)
        if match and symbol != "??":
            places[address] = place_of(symbol, f"{PurePosixPath(match[1]).name}:{match[2]}")
        if symbol != "??" and (not match or "<artificial>:" in source):
            lineless[address] = symbol
    # With GCC's split DWARF addr2line gives no line, and after link-time optimisation no file.
    sources = _from_line_table(program, set(lineless)) if lineless else {}
    for address, symbol in lineless.items():
        if address in sources or address in places:
            places[address] = place_of(symbol, sources.get(address, ""))
    return places


def place_of(symbol: str, source: str) -> Place:
    is_fortran = bool(_FORTRAN_FILE.search(source.rpartition(":")[0]))
    return Place(plain_name(symbol, is_fortran), source)


def _from_line_table(program: Path, addresses: set[int]) -> dict[int, str]:
    table = ask(["readelf", "--wide", "--debug-dump=decodedline", str(program)])
    wanted = "|".join(f"{address:#x}" for address in addresses)
    rows = re.findall(rf"^(\S+) +(\d+) +({wanted})\b", table, flags=re.M)
    return {int(at, 16): f"{PurePosixPath(file).name}:{line}" for file, line, at in reversed(rows)}


def functions(program: Path) -> list[tuple[int, int, str]]:
    """Start, size and name. A stripped library still has those that it exports."""
    command = ["nm", "--defined-only", "--print-size", "--demangle", str(program)]
    listing = ask(command) or ask([*command, "--dynamic"])
    found = re.findall(r"^([0-9a-f]+) ([0-9a-f]+) [tTwW] ([^@\n]+)", listing, flags=re.M)
    return [(int(start, 16), int(size, 16), symbol) for start, size, symbol in found]


def ask(command: list[str], question: str = "") -> str:
    # Some builds of binutils would otherwise fetch debug information from a server.
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}
    return subprocess.run(
        command, input=question, env=environment, capture_output=True, text=True, errors="replace"
    ).stdout


def plain_name(symbol: str, is_fortran: bool = False) -> str:
    """A demangled symbol as its author would say it: without parameters or the compiler's marks."""
    name = _SUFFIX.sub("", symbol)
    if procedure := _PROCEDURE.fullmatch(name):
        return procedure[1] or procedure[2]
    if name in ("MAIN__", "_QQmain"):
        return "main"
    if is_fortran:
        return name.removesuffix("_")
    name = name.replace("(anonymous namespace)::", "")
    if re.search(r"\boperator\b(?!\(\))", name):  # whose brackets need not come in pairs
        return name[: name.rfind("(")] if "(" in name else name
    while _PARAMETERS.search(name):  # from the inside out
        name = _PARAMETERS.sub("", name)
    name = _LAMBDA.sub(lambda found: f"#{found[1] or 1}", name)
    name = _split(name, " ")[-1]  # without the type of the result
    library, *scopes = (part.partition("<")[0] for part in _split(name, ":"))
    # A library's function that runs the user's kernel is named after the kernel.
    if scopes and (kernel := _find_kernel(name, library)):
        name = f"{kernel} via {library}"
    name = re.sub(r"#1\b", "", _with_short_arguments(name))
    return re.sub(r"\boperator\b", "operator()", name)


def _split(text: str, separator: str) -> list[str]:
    """Splits at a character, but not inside template arguments."""
    depth, parts = 0, [""]
    for character in text:
        depth += (character == "<") - (character == ">")
        if character == separator and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()] or [""]


def _find_kernel(name: str, library: str) -> str:
    """Among the template arguments, at any depth: a lambda, or else a class, of the user's."""
    found = []
    pending = [name]
    while pending:
        scopes = [part.partition("<") for part in _split(pending.pop(0), ":")]
        # What follows a scope's arguments, such as a lambda's number, belongs to its name.
        bare = "::".join(scope + rest.rpartition(">")[2] for scope, _, rest in scopes)
        if scopes[0][0] not in (library, *_PORTABILITY_LAYERS) and not _NO_KERNEL.fullmatch(bare):
            found.append(bare)
        for _, _, rest in scopes:
            arguments = _split(rest.rpartition(">")[0], ",") if rest else []
            pending += [_split(each.removesuffix(" const"), " ")[-1] for each in arguments]
    lambdas = [each for each in found if "#" in each]
    return next(iter(lambdas or (found if library in _PORTABILITY_LAYERS else ())), "")


def _with_short_arguments(name: str) -> str:
    """Template arguments lose their own. Of a long list, the lambdas or else the first are kept."""
    depth, parts = 0, [""]
    for piece in re.split(r"([<>])", name):
        depth += piece == "<"
        if depth == 1 and piece in ("<", ">"):
            parts.append("")
        elif depth <= 1:
            parts[-1] += piece
        depth -= piece == ">"
    for place in range(1, len(parts), 2):
        arguments = [each.strip() for each in parts[place].split(",")]
        if len(arguments) > 1 and len(parts[place]) > _LONGEST_ARGUMENTS:
            arguments = [*([each for each in arguments if "#" in each] or arguments[:1]), "..."]
        parts[place] = f"<{', '.join(arguments)}>"
    return "".join(parts)
