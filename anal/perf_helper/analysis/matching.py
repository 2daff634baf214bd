"""Which section a user means, and which section of one run is which of another."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape
from operator import itemgetter
from typing import Any

from perf_helper.analysis.analysis import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import some_of
from perf_helper.model.profile import FIRST_NAMED_ID

# A region's name, such as `solve (a.c:12)`, or `solve (app+0x1a40)` without debug information.
_REGION = re.compile(r"(?P<function>.+ \(.*?)(?::(?P<line>\d+)|\+0x[0-9a-f]+)\)( #\d+)?")
_ADDRESS_ONLY = re.compile(r".+\+0x[0-9a-f]+( #\d+)?")
_LAMBDA_NUMBER = re.compile(r"#(\d+)")
_Position = tuple[int, tuple[int, ...]]  # a line, and the numbers of the lambdas in a name


def find_sections(analysis: Analysis, patterns: Iterable[str]) -> list[int]:
    """The longest first. A pattern is an id or a name, or else a glob, or else a part of a name."""
    table = analysis.sections.sort_values("seconds", ascending=False)
    words = {n: (name, analysis.label(n)) for n, name in zip(table["section"], table["name"])}
    chosen = set()
    for pattern in patterns:
        found = [section for section, own in words.items() if pattern in (str(section), *own)]
        for glob in (pattern.lower(), f"*{escape(pattern.lower())}*"):
            found = found or [
                section
                for section, own in words.items()
                if any(fnmatchcase(word.lower(), glob) for word in own)
            ]
        if not found:
            raise PerfHelperError(f"no section matches {pattern!r}. There are {listed(analysis)}.")
        chosen.update(found)
    return [section for section in words if section in chosen]


def listed(analysis: Analysis) -> str:
    """The longest sections, quoted, for a message."""
    sections = analysis.sections.sort_values("seconds", ascending=False)["section"]
    return some_of(repr(analysis.label(section)) for section in sections)


def given_pairs(
    before: Analysis, after: Analysis, given: Iterable[Sequence[str]]
) -> dict[int, int]:
    """`given` has pairs of patterns, each for one section."""

    def only(analysis: Analysis, pattern: str) -> int:
        first, *others = find_sections(analysis, [pattern])
        if others:
            raise PerfHelperError(f"{pattern!r} matches {len(others) + 1} sections. Name one.")
        return first

    return {only(before, old): only(after, new) for old, new in given}


def match_sections(before: Analysis, after: Analysis) -> dict[int, int]:
    """Numbered sections match by number, and the others by name, whatever lines have moved.

    Two tools that each measured one section are taken to have measured the same.
    """
    old, new = (dict(zip(run.sections["section"], run.sections["name"])) for run in (before, after))
    if len(old) == len(new) == 1 and before.profile.tool != after.profile.tool:
        return dict(zip(old, new))
    pairs = {section: section for section in old if section < FIRST_NAMED_ID and section in new}
    old_ids, new_ids = (
        _inverse(
            {section: name for section, name in names.items() if name and section not in pairs}
        )
        for names in (old, new)
    )
    for name, partner in pair_names(old_ids, new_ids).items():
        pairs[old_ids[name]] = new_ids[partner]
    # A region's id comes from its build and address, so these ran the very same code.
    same = (old.keys() - pairs.keys()) & (new.keys() - set(pairs.values()))
    pairs.update({section: section for section in same})
    return {section: pairs[section] for section in old if section in pairs}


def pair_names(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pairs the sections of two builds, even if their regions moved to other lines.

    A function's regions are paired in source order, if it has as many in both builds. Regions
    that differ only in their addresses are not paired, since a linker may reorder them.
    """
    old, new = _by_function(before), _by_function(after)
    pairs = {}
    for function in old.keys() & new.keys():
        names, partners = old[function], new[function]
        if len(names) == len(partners):
            found = dict(zip(names, partners))
        else:  # Pair equal names, unless a new lambda may have renumbered the others.
            has_lambdas = any(numbers for _, numbers in (*names.values(), *partners.values()))
            found = {name: name for name in names if name in partners and not has_lambdas}
        distinct, others = set(_inverse(names).values()), set(_inverse(partners).values())
        pairs.update({a: b for a, b in found.items() if a in distinct and b in others})
    return pairs


def _by_function(names: Iterable[str]) -> dict[str, dict[str, _Position]]:
    """Each function's regions, in source order. Any other section counts as a function."""
    functions: dict[str, dict[str, _Position]] = defaultdict(dict)
    for name in names:
        if match := _REGION.fullmatch(name):
            numbers = tuple(map(int, _LAMBDA_NUMBER.findall(match["function"])))
            function = _LAMBDA_NUMBER.sub("", match["function"])
            functions[function][name] = int(match["line"] or 0), numbers
        elif not _ADDRESS_ONLY.fullmatch(name):
            functions[name][name] = 0, ()
    return {key: dict(sorted(own.items(), key=itemgetter(1))) for key, own in functions.items()}


def _inverse(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """The key of each value that only one key has."""
    uses = Counter(mapping.values())
    return {value: key for key, value in mapping.items() if uses[value] == 1}
