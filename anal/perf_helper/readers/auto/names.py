"""Turns the addresses that --auto logs into `function (file:line)`, and keeps them in a run folder.

The log calls an address BUILD:FILE+0xOFFSET, where BUILD is a hash of the file. This module needs
no pandas, since `perf-helper run` uses it too.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import REGION_NAMES
from perf_helper.readers.auto.symbols import Place, build_of, find_places, plain_name

_ADDRESS = re.compile(r"(\d{1,10}):(.*)\+(0x[0-9a-f]+)", re.DOTALL)

Descriptions = Collection[Mapping[str, str]]  # the keys of `module` and `region` lines


class Address(NamedTuple):
    file: str  # the start of its name
    build: int
    offset: int
    logged: str

    def __str__(self) -> str:
        return f"{self.file}+{self.offset:#x}"


def parse_addresses(logged: Iterable[str]) -> list[Address]:
    """In the order that they have in their files. Texts of another form are skipped."""
    matches = filter(None, map(_ADDRESS.fullmatch, set(logged)))
    return sorted(Address(each[2], int(each[1]), int(each[3], 16), each[0]) for each in matches)


def name_all(
    regions: Mapping[int, str],
    mpi_calls: Mapping[int, str],
    kept: Mapping[str, str],
    descriptions: Descriptions,
    programs: Collection[Path],
) -> tuple[dict[int, str], list[str]]:
    """New names by section id, and the files in which regions are named only by their offsets.

    An MPI call is logged as CALL@ADDRESS, if the place that made it is known. `programs` are the
    files that the user gave with --exe.
    """
    by_address: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for key, logged in regions.items():
        by_address[logged].append((key, ""))
    for key, name in sorted(mpi_calls.items()):
        call, _, logged = name.partition("@")
        by_address[logged].append((key, call))
    known = {**kept, **look_up(by_address.keys() - kept.keys(), descriptions, programs)}

    names, uses = {}, Counter[str]()
    for address in parse_addresses(by_address):
        for key, call in by_address[address.logged]:
            name = known.get(address.logged, str(address))
            name = f"{call} in {name}" if call else name
            uses[name] += 1  # Templates and inlining make several regions of one line.
            names[key] = name if uses[name] == 1 else f"{name} #{uses[name]}"
    unnamed = {each.file for each in parse_addresses(regions.values()) if each.logged not in known}
    check_programs(programs, {str(each.build) for each in parse_addresses(by_address)}, unnamed)
    return names, sorted(unnamed)


def check_programs(programs: Collection[Path], builds: Collection[str], unnamed: set[str]) -> None:
    """`diff` gives the same files for both runs, so an unneeded one is no mistake."""
    if unnamed and programs and not any(str(build_of(each)) in builds for each in programs):
        raise PerfHelperError(
            f"--exe {', '.join(map(str, programs))} is not the build of "
            f"{' or '.join(sorted(unnamed))} that was measured. Give the file exactly as it ran, "
            "not rebuilt or stripped since."
        )


def look_up(
    logged: Iterable[str], descriptions: Descriptions, programs: Iterable[Path] = ()
) -> dict[str, str]:
    """Names those of the addresses whose file is among `programs`, or still where it ran."""
    by_file = defaultdict(list)
    files = files_by_build(descriptions, programs)
    for address in parse_addresses(logged):
        if str(address.build) in files:
            by_file[files[str(address.build)]].append(address)
    origins: dict[str, dict[str, str]] = defaultdict(dict)
    # Sorted, so that of a region's callers the same one is always taken.
    for keys in sorted(descriptions, key=lambda keys: sorted(keys.items())):
        origins[keys.get("region", "")].update(keys)

    names = {}
    for path, addresses in by_file.items():
        calls = {each: _call_address(origins[each.logged]) for each in addresses}
        wanted = [*(each.offset for each in addresses), *(at for at in calls.values() if at > 0)]
        try:
            places = defaultdict(Place, find_places(path, wanted))
        except OSError:  # no binutils here; a later report may have them
            break
        for each in addresses:
            stated = plain_name(origins[each.logged].get("function", ""))
            names[each.logged] = _name(each, places[each.offset], places[calls[each]], stated)
    return names


def _call_address(origin: Mapping[str, str]) -> int:
    """The log has the instruction after the call, which may belong to another line."""
    try:
        return int(origin["caller"], 16) - 1
    except (KeyError, ValueError):
        return -1


def _name(address: Address, body: Place, caller: Place, stated: str) -> str:
    # clang states a function template's name without its arguments.
    is_instance = caller.function.startswith(f"{stated}<") or " via " in caller.function
    function = body.function or (stated if stated and not is_instance else caller.function)
    source = body.source or caller.source
    if not (function or source):
        return str(address)
    return f"{function or 'region'} ({source or f'+{address.offset:#x}'})"


def files_by_build(descriptions: Descriptions, programs: Iterable[Path] = ()) -> dict[str, Path]:
    """`programs`, and the logged files whose size and time of modification are unchanged."""
    files = {}
    for keys in sorted(descriptions, key=lambda keys: keys.get("file", "")):
        with suppress(KeyError, OSError, ValueError):
            path, modified = Path(keys["file"]), int(keys["modified"])
            status = path.stat()
            # File servers may drop the fraction of a second.
            same_time = status.st_mtime_ns in (modified, modified - modified % 10**9)
            same_size = status.st_size == int(keys["size"])
            if path.is_absolute() and path.is_file() and same_size and same_time:
                files[keys["module"]] = path
    return {**files, **{str(build_of(each)): each for each in programs}}


def read_kept(folder: Path) -> dict[str, str]:
    """Empty if the file is absent or damaged, since the names can then be looked up again."""
    try:
        names = json.loads((folder / REGION_NAMES).read_bytes()).items()
    except (OSError, ValueError, AttributeError):
        return {}
    # Release 1b24ad6 wrote a prefix before each address.
    found = ((_ADDRESS.search(key), name) for key, name in names if name and isinstance(name, str))
    return {address[0]: name for address, name in found if address}


def to_keep(folder: Path, lines: Descriptions) -> dict[str, str]:
    """The run folder's names, with those of the addresses on these lines of its logs."""
    kept = read_kept(folder)
    logged = {keys["region"] for keys in lines if "region" in keys}
    return {**kept, **look_up(logged - kept.keys(), lines)}
