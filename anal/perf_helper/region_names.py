"""Turns the places that --auto logs into `function (file:line)`, and keeps them in a run folder."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from perf_helper.model.regions import CALLER, FILE, FUNCTION, REGION
from perf_helper.symbols import Place, find_places, plain_name

FILE_NAME = "regions.json"

_REGION = re.compile(rf"{REGION}(?P<build>\d+):(?P<module>.*)\+(?P<offset>0x[0-9a-f]+)", re.DOTALL)
_CALLER = re.compile(rf"{CALLER}(.*):(0x[0-9a-f]+)", re.DOTALL)
_FUNCTION = re.compile(rf"{FUNCTION}(.*\+0x[0-9a-f]+):(.*)", re.DOTALL)
_FILE_PIECE = re.compile(rf"{FILE}(\d+):(\d+):(-?\d+):(\d+):(\d+):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Region:
    logged: str
    module: str  # the start of its file's name
    build: int  # a hash of that file
    offset: int

    @property
    def place(self) -> str:
        return f"{self.module}+{self.offset:#x}"


def find_regions(logged: Iterable[str]) -> list[Region]:
    """The regions among a log's section names, in the order that they have in their files."""
    regions = [
        Region(match[0], match["module"], int(match["build"]), int(match["offset"], 16))
        for match in map(_REGION.fullmatch, set(logged))
        if match
    ]
    return sorted(regions, key=lambda region: (region.module, region.build, region.offset))


def look_up(logged: Collection[str], known: Collection[str] = ()) -> dict[str, str]:
    """Names the regions that are not yet known, and whose file is still the one that ran."""
    by_file = defaultdict(list)
    files = _unchanged_files(logged)
    for region in find_regions(name for name in logged if name not in known):
        if region.build in files:
            by_file[files[region.build]].append(region)
    callers, functions = _by_region(_CALLER, logged), _by_region(_FUNCTION, logged)
    names = {}
    for path, regions in by_file.items():
        # The instruction after a call may belong to another line.
        calls = {each: int(callers.get(each.logged, "0"), 16) - 1 for each in regions}
        addresses = [*(each.offset for each in regions), *(at for at in calls.values() if at > 0)]
        try:
            places = defaultdict(Place, find_places(path, addresses))
        except OSError:  # no binutils here; a later report may have them
            break
        for region in regions:
            body, caller = places[region.offset], places[calls[region]]
            stated = plain_name(functions.get(region.logged, ""))
            # clang states a function template's name without its arguments.
            is_instance = caller.function.startswith(f"{stated}<")
            function = body.function or (stated if stated and not is_instance else caller.function)
            source = body.source or caller.source
            name = f"{function or 'region'} ({source or f'+{region.offset:#x}'})"
            names[region.logged] = name if function or source else region.place
    return names


def _by_region(pattern: re.Pattern[str], logged: Iterable[str]) -> dict[str, str]:
    """Sorted, so that of a region's callers the same one is always taken."""
    return {
        REGION + match[1]: match[2] for match in map(pattern.fullmatch, sorted(logged)) if match
    }


def _unchanged_files(logged: Iterable[str]) -> dict[int, Path]:
    """The files that held regions, by build. A long path is logged in pieces."""
    pieces: dict[tuple[int, ...], dict[int, str]] = defaultdict(dict)
    for match in filter(None, map(_FILE_PIECE.fullmatch, logged)):
        *identity, number = map(int, match.groups()[:5])
        pieces[tuple(identity)][number] = match[6]
    files = {}
    for (build, size, modified, _inode), texts in sorted(pieces.items()):
        path = Path("".join(text for _, text in sorted(texts.items())))
        try:
            status = path.stat()
        except (OSError, ValueError):
            continue
        # File servers may drop the fraction of a second.
        same_time = status.st_mtime_ns in (modified, modified - modified % 10**9)
        if path.is_absolute() and path.is_file() and status.st_size == size and same_time:
            files[build] = path
    return files


def read_kept(folder: Path) -> dict[str, str]:
    """Empty if the file is absent or damaged, since the names can then be looked up again."""
    try:
        names = json.loads((folder / FILE_NAME).read_bytes())
        return {logged: name for logged, name in names.items() if name and isinstance(name, str)}
    except (OSError, ValueError, AttributeError):
        return {}


def keep(folder: Path, logged: Collection[str]) -> None:
    kept = read_kept(folder)
    if new := look_up(logged, kept):
        draft = folder / f"{FILE_NAME}.new"
        draft.write_text(json.dumps({**kept, **new}, indent=2) + "\n")
        draft.replace(folder / FILE_NAME)
