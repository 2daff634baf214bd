"""Which section of one run is which of another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from perf_helper.analysis.tables import Analysis
from perf_helper.model.record import FIRST_NAMED_ID
from perf_helper.model.regions import moved


def match_sections(before: Analysis, after: Analysis) -> dict[int, int]:
    """Numbered sections match by number, and the others by name, whatever lines have moved.

    Two tools that each measured one section are taken to have measured the same.
    """
    old, new = (dict(zip(run.sections["section"], run.sections["name"])) for run in (before, after))
    if len(old) == len(new) == 1 and before.log.tool != after.log.tool:
        return dict(zip(old, new))
    pairs = {section: section for section in old if section < FIRST_NAMED_ID and section in new}
    old_names, new_names = (_by_name(names, pairs) for names in (old, new))
    renamed = moved(old_names, new_names)
    for name, section in old_names.items():
        partner = new_names.get(renamed.get(name, name))
        if partner is not None and (name in renamed or name not in renamed.values()):
            pairs[section] = partner
    return pairs


def _by_name(names: dict[int, str], taken: Iterable[int]) -> dict[str, int]:
    """The sections that are not taken, and have a name that none of the others has."""
    free = {section: name for section, name in names.items() if name and section not in taken}
    uses = Counter(free.values())
    return {name: section for section, name in free.items() if uses[name] == 1}
