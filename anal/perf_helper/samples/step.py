"""The steps of the readers that give a profile its samples."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from perf_helper.model.datafiles import data_table
from perf_helper.model.fields import NONE, ROW_KEYS, find_rows
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import Profile
from perf_helper.readers.auto.names import check_programs, files_by_build
from perf_helper.readers.raw_input import Block
from perf_helper.samples import places
from perf_helper.samples.compiler import patterns
from perf_helper.samples.places import Location
from perf_helper.samples.tally import Address, Tally, entries

_NOTABLE_SHARE = 0.1  # of all samples, in a file that cannot be found


def add_up(profile: Profile, blocks: Iterable[Block]) -> Tally:
    """The samples of a profile that has its rows. Those outside its sections are left out."""
    tally = Tally()
    outside = {kind: key for key, kind in profile.kinds.items() if kind in ("serial", "other")}
    ids = {**{str(section): section for section in profile.kinds}, **outside}
    for block in blocks:
        rate = block.value("sampling")
        for line in block.samples if rate > 0 else ():
            if (section := ids.get(line["samples"])) is not None:
                for address, caller, count in entries(line, block.keys.get("sample_modules", "")):
                    tally.counts[section, address, caller] += count
                    tally.sampled_seconds[section] += count / rate
    if tally.counts:
        rows = profile.rows
        seconds = (rows["seconds"].fillna(0) + rows["open_seconds"]).to_numpy()
        callers = rows[ROW_KEYS].assign(path=profile.tree.parent[rows["path"]])
        parent = find_rows(rows, callers, ROW_KEYS)
        nested = np.bincount(parent[parent != NONE], seconds[parent != NONE], len(rows))
        own = pd.Series(seconds - nested).groupby(rows["section"].to_numpy()).sum()
        tally.own_seconds.update(zip(own.index, own))
    return tally


def finish(
    profile: Profile, tally: Tally, folders: Iterable[Path], programs: Collection[Path]
) -> Profile:
    """Names the addresses, and says why samples are missing. See `Profile.samples`."""
    statuses = set(profile.processes["sample_status"])
    reasons = data_table("samples.ini")["problems"] if statuses != {""} else {}
    notices = [Notice("sampling", text) for status, text in reasons.items() if status in statuses]
    profile = replace(profile, notices=[*profile.notices, *notices])
    counts = {key: count for key, count in tally.counts.items() if key[0] in profile.kinds}
    if not counts:
        return profile
    weights, kept = Counter[Address](), {}
    for (_, address, caller), count in counts.items():
        weights.update({address: count, caller: 0})
    for folder in folders:
        kept.update(places.read_kept(folder))
    found = places.look_up(weights, kept, files_by_build(profile.descriptions, programs))
    described = (keys for keys in profile.descriptions if "file" in keys)
    modules = {keys["module"]: PurePosixPath(keys["file"]).name for keys in described}
    lost = Counter[str]()  # samples, by file
    for address in weights.keys() - found.keys():
        lost[modules.get(address[0], "")] += weights[address]
    check_programs(programs, modules, lost.keys() & {each.name for each in programs})
    least = _NOTABLE_SHARE * sum(counts.values())
    if unnamed := sorted(name for name in lost.keys() - {"", "[vdso]"} if lost[name] >= least):
        profile.notices.append(notice("sampling unnamed", some_of(unnamed)))

    records = []
    for (section, address, caller), count in counts.items():
        module, own = modules.get(address[0], ""), found.get(address, Location())
        if own.file and not own.function:  # Clang's region bodies do not say whose they are.
            own = own._replace(function=profile.names.get(section, ("",))[0].partition(" (")[0])
        is_mpi = profile.kinds[section] == "mpi"
        activity = "mpi" if is_mpi else _activity(module, own.function)
        call = Location() if activity in ("mpi", "measuring") else found.get(caller, Location())
        seen = call if call.function or call.file else own  # where the user would look
        records.append((section, count, module, activity, *own, seen is call, *seen[:4]))
    columns = ["section", "samples", "module", "activity", *Location._fields, "is_called"]
    table = pd.DataFrame(records, columns=[*columns, *(f"user_{c}" for c in Location._fields[:4])])
    totals = table.groupby("section")["samples"].transform("sum")
    sampled = table["section"].map(tally.sampled_seconds)
    table["seconds"] = sampled * table["samples"] / totals
    # Where threads gave no samples, the rest of a section's time need not be the kernel's.
    is_complete = statuses == {"complete"}
    return replace(
        profile, samples=table, own_seconds=dict(tally.own_seconds) if is_complete else {}
    )


@cache
def _activity(module: str, function: str) -> str:
    for name, keys in patterns("activity").items():
        in_library = "library" in keys and re.match(keys["library"], module)
        if in_library or ("function" in keys and re.search(keys["function"], function, re.VERBOSE)):
            return name
    return ""
