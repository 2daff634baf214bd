"""Which section a user means, and which section of one run is which of another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape

from perf_helper.analysis.tables import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import some_of
from perf_helper.model.record import FIRST_NAMED_ID
from perf_helper.model.regions import pair_names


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
    old_names, new_names = (_by_name(names, pairs) for names in (old, new))
    for name, partner in pair_names(old_names, new_names).items():
        pairs[old_names[name]] = new_names[partner]
    # A region's id comes from its build and address, so these ran the very same code.
    same = (old.keys() - pairs.keys()) & (new.keys() - set(pairs.values()))
    pairs.update({section: section for section in same})
    return {section: pairs[section] for section in old if section in pairs}


def _by_name(names: dict[int, str], taken: Iterable[int]) -> dict[str, int]:
    """The sections that are not taken, and have a name that none of the others has."""
    free = {section: name for section, name in names.items() if name and section not in taken}
    uses = Counter(free.values())
    return {name: section for section, name in free.items() if uses[name] == 1}
