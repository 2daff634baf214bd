"""The hot functions and lines of a run, as tables, as figures for findings, and in words."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.analysis import Analysis
from perf_helper.samples.compiler import patterns

ENOUGH_SAMPLES = 20
_LINE = ["function", "file", "line", "module"]
_COLUMNS = ["section", "name", *_LINE, "samples", "share", "low", "high"]
_DETAILS = ["symbol", "caller", "activity", "code", "source"]
_USER_LINE = ["user_function", "user_file", "user_line", "user_source"]
_LISTED = 10
_Z = 1.96  # standard deviations, for bounds of 95%
_LEAST_SHARE = 1  # percent, of a line in a list or of a change
_FEW = "Too few samples ({}) to say which lines are slow. Run for longer, or raise --sample."


class HotLine(NamedTuple):
    share: float
    samples: int
    place: str
    source: str


class Listing(NamedTuple):
    caption: str
    lines: list[HotLine]
    functions: list[HotLine]


def _bounds(samples: Any, total: Any) -> tuple[Any, Any]:
    """Wilson's score interval, in percent."""
    centre, spread = samples + _Z**2 / 2, _Z * np.sqrt(samples * (1 - samples / total) + _Z**2 / 4)
    low, high = (100 * (centre + sign * spread) / (total + _Z**2) for sign in (-1, 1))
    return np.clip(low, 0, 100 * samples / total), np.clip(high, 100 * samples / total, 100)


def _place(function: str, file: str, line: int, module: str = "") -> str:
    where = f"{PurePosixPath(file).name}:{line}" if file else module
    if function:
        return f"{function} ({where})" if where else function
    return f"unnamed code ({where})" if where else "rare places"


def _by(samples: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sums, the greatest first. `code` has the traits that most of a group's samples have."""
    words = {name: keys["say"] for name, keys in patterns("trait").items() if "say" in keys}
    has = samples["traits"].str.get_dummies(" ").reindex(columns=list(words), fill_value=0)
    weighted = has.mul(samples["samples"], axis=0).join(samples[[*keys, "samples"]])
    sums = weighted.groupby(keys, as_index=False).sum()
    is_usual = sums[list(words)].gt(sums["samples"] / 2, axis=0).to_numpy()
    code = [", ".join(np.array(list(words.values()))[row]) for row in is_usual]
    table = sums[[*keys, "samples"]].assign(code=code)
    return table.sort_values("samples", ascending=False, kind="stable", ignore_index=True)


def table(analysis: Analysis) -> pd.DataFrame:
    """One row for each section and source line, and for each caller of a runtime library's."""
    samples = analysis.profile.samples
    if samples.empty:
        return pd.DataFrame(columns=[*_COLUMNS, *_DETAILS])
    calls = zip(samples["is_called"], *(samples[column] for column in _USER_LINE[:3]))
    callers = [_place(*place) if is_called else "" for is_called, *place in calls]
    keys = ["section", *_LINE, "symbol", "caller", "activity", "source"]
    rows = _by(samples.assign(caller=callers), keys)
    totals = rows.groupby("section")["samples"].transform("sum")
    rows["share"] = 100 * rows["samples"] / totals
    rows["low"], rows["high"] = _bounds(rows["samples"], totals)
    rows["name"] = rows["section"].map(analysis.name_of)
    rows["line"] = rows["line"].astype("Int64").mask(rows["line"] == 0)
    texts = ["function", "file", "module", *_DETAILS]
    rows[texts] = rows[texts].mask(rows[texts] == "")
    rows = rows.sort_values(["section", "samples"], ascending=[True, False], ignore_index=True)
    return rows[[*_COLUMNS, *_DETAILS]]


def _of(analysis: Analysis, section: int | None) -> pd.DataFrame:
    samples = analysis.profile.samples
    return samples if samples.empty or section is None else samples[samples["section"] == section]


def lines(analysis: Analysis, section: int | None = None, by_line: bool = True) -> list[HotLine]:
    """The hot lines or functions of a section or the run. A library's time is at its caller."""
    samples = _of(analysis, section)
    if samples.empty:
        return []
    says = {name: keys["say"] for name, keys in patterns("activity").items()}
    inside = samples["activity"].map(says).fillna(samples["module"].where(samples["is_called"], ""))
    samples = samples.assign(inside=inside)
    # The inner lines and loops of a runtime mean nothing to the user.
    is_inside = samples["inside"] != ""
    samples.loc[is_inside, ["traits", "module"]] = ""
    for column, blank in zip(_USER_LINE, ("", "", 0, "")):
        samples[column] = samples[column].mask(is_inside & ~samples["is_called"], blank)
    if not by_line:
        samples = samples.assign(user_file="", user_line=0, user_source="", traits="")
    rows = _by(samples, [*_USER_LINE, "module", "inside"])
    total, found = rows["samples"].sum(), []
    for function, file, line, source, module, inside, count, code in rows.itertuples(index=False):
        if 100 * count >= _LEAST_SHARE * total:
            place = _place(function, file, line, "" if function and not by_line else module)
            if inside:
                place = f"{inside}, called from {place}" if function or file else inside
            place += f" [{code}]" if code else ""
            found.append(HotLine(100 * count / total, count, place, source))
    return found


def listing(analysis: Analysis, section: int | None = None, with_functions: bool = True) -> Listing:
    """Of a section, or of the whole run. The caption is empty if the run was not sampled."""
    samples, own = _of(analysis, section), analysis.profile.own_seconds
    count = 0 if samples.empty else int(samples["samples"].sum())
    if not (analysis.profile.processes["sampling"] > 0).any():
        return Listing("", [], [])
    text = _FEW.format(count)
    if count >= ENOUGH_SAMPLES:
        error = 100 * _Z / 2 / np.sqrt(count + _Z**2)
        text = f"Shares of {count:,} samples, within {np.ceil(error):.0f} points."
    seconds = sum(own.values()) if section is None else own.get(section, 0)
    # With fewer samples to be expected, chance alone could leave much of the time unsampled.
    if seconds * analysis.profile.processes["sampling"].max() >= ENOUGH_SAMPLES:
        rest = 1 - samples["seconds"].sum() / seconds
        if rest >= 0.1:
            text += f" They lack the time in the kernel or off the CPU, about {rest:.0%}."
    if count < ENOUGH_SAMPLES:
        return Listing(text, [], [])
    functions = lines(analysis, section, by_line=False) if with_functions else []
    return Listing(text, lines(analysis, section)[:_LISTED], functions[:_LISTED])


def hottest(analysis: Analysis, section: int) -> str:
    """A sentence for a finding. Empty if no line is known to have a tenth of the samples."""
    found = lines(analysis, section) if analysis.profile.kinds[section] != "mpi" else []
    total = int(_of(analysis, section)["samples"].sum()) if found else 0
    if total < 3 or _bounds(found[0].samples, total)[0] < 10:
        return ""
    source = f": `{found[0].source}`" if found[0].source else ""
    return f" Hottest, with {found[0].samples:,} of {total:,} samples: {found[0].place}{source}."


def figures(analysis: Analysis, sections: pd.Index[int]) -> pd.DataFrame:
    """For rules: `sampled_NAME`, the percentage of a section's samples with a trait or activity.

    `sampled_time` is the percentage of its own time that the samples cover.
    """
    samples, names = analysis.profile.samples, list(patterns("trait") | patterns("activity"))
    shares = pd.DataFrame(index=sections, columns=[*names, "time"], dtype=float)
    if not samples.empty:
        has = (samples["traits"] + " " + samples["activity"]).str.get_dummies(" ")
        has = has.reindex(columns=names, fill_value=0).mul(samples["samples"], axis=0)
        sums = has.join(samples[["section", "samples", "seconds"]]).groupby("section").sum()
        sums = sums[sums["samples"] >= ENOUGH_SAMPLES]
        own = pd.Series(analysis.profile.own_seconds, dtype=float)
        shares = 100 * sums[names].div(sums["samples"], axis=0)
        shares["time"] = (100 * sums["seconds"] / own).clip(upper=100)
    return shares.reindex(sections).add_prefix("sampled_").reset_index(drop=True)


def changes(before: Analysis, after: Analysis) -> Iterator[str]:
    """The functions whose CPU time in a pass changed by more than chance, the greatest first."""
    if before.profile.samples.empty or after.profile.samples.empty:
        return
    sides = []
    for run in (before, after):
        samples = run.profile.samples
        names = samples["function"].where(samples["function"] != "", samples["module"])
        sums = samples.groupby(names)[["samples", "seconds"]].sum().drop("", errors="ignore")
        seconds = sums["seconds"] / len(run.profile.passes)
        sides.append(pd.DataFrame({"seconds": seconds, "variance": seconds**2 / sums["samples"]}))
    old, new = sides[0].align(sides[1], fill_value=0)
    change = (new["seconds"] - old["seconds"]).abs()
    least = _LEAST_SHARE / 100 * max(old["seconds"].sum(), new["seconds"].sum())
    is_clear = (change > 3 * np.sqrt(old["variance"] + new["variance"])) & (change >= least)
    for name in change[is_clear].sort_values(ascending=False, kind="stable").index:
        yield f"{name}: from {old['seconds'][name]:.3g} to {new['seconds'][name]:.3g} s"
