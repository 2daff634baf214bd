"""The columns of a profile's frames: their types, and how the parts of a row add up.

A field has the name of its key in the log, and docs/log-format.md says what it means. To read
one more number from the log, add it to a table here.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints

# With over 100 events, pandas would advise our users to copy our frames. That would only be slower.
warnings.filterwarnings("ignore", "DataFrame is highly fragmented", module=r"perf_helper\.")

NONE = -1  # an integer that the input does not give
KINDS = ("section", "region", "mpi", "measuring", "serial", "program", "other")
# Whether a section has exclusive values. When rows add up, the later in this list wins.
SELF_STATES = ("all", "part", "", "open", "mixed", "overlap")

# The columns of an event are named by one of these prefixes and the event's name.
COUNT = "count:"  # inclusive
SELF_COUNT = "self:"  # exclusive, where `self` is `part`; where it is `all`, this is the count
COVERAGE = "coverage:"  # for a multiplexed count, the share of the time in which it was counted


class Field(NamedTuple):
    type: Any  # int, float, bool, str, or a tuple of the allowed texts
    # How rows combine. `sum`, `min`, `max`, `first` and `last` skip rows that lack a value.
    # `total` is a sum that is NaN if any row with a finished call lacks a value.
    rule: str
    absent: Any  # the value where the input gives none


ID = Field(int, "max", NONE)
FLAG = Field(bool, "max", False)
TEXT = Field(str, "max", "")
TOTAL = Field(float, "total", np.nan)
AMOUNT = Field(float, "sum", 0.0)
OPTIONAL_AMOUNT = Field(float, "sum", np.nan)
LEAST = Field(float, "min", np.nan)
GREATEST = Field(float, "max", np.nan)

Fields = Mapping[str, Field]

ROW_KEYS = ["pass", "rank", "thread", "path"]

# What a row says about its own call path.
PATH_FIELDS: Fields = {
    "calls": TOTAL,
    "seconds": TOTAL,
    "open_seconds": AMOUNT,
    "reentries": AMOUNT,
    "shortest": LEAST,
    "longest": GREATEST,
    "first": LEAST,  # `first` and `last` count from when the rank's first process began
    "last": GREATEST,
    "serial": FLAG,
    "team_seconds": OPTIONAL_AMOUNT,  # on a time-only row, the part that measuring cost
    "other_cpu_seconds": AMOUNT,
    "probed_seconds": AMOUNT,
    "paused_seconds": AMOUNT,  # held by snapshots, without the time of nested sections
    # Logged under --auto. These exclude nested sections.
    "barrier_seconds": AMOUNT,
    "overlap_seconds": AMOUNT,
    "lock_seconds": AMOUNT,
    "longest_work_seconds": AMOUNT,
    "bytes": AMOUNT,
    "sized_calls": AMOUNT,
    "tasks": AMOUNT,
    "left_early": AMOUNT,
    "resumed": AMOUNT,
    # Derived from those. They include nested sections, and are NaN where not measured.
    "wait_seconds": TOTAL,
    "mpi_seconds": TOTAL,
    "mpi_calls": TOTAL,
    "rank_mpi_seconds": TOTAL,  # the whole rank's, on one of its threads; 0 on the others
    "rank_mpi_calls": TOTAL,
}

# What is known only for all of a section's call paths on a thread together. Each of those rows
# has a copy. The same holds for SELF_COUNT, COVERAGE, and the counts of host-wide events.
SECTION_FIELDS: Fields = {
    "section": ID,
    "kind": Field(KINDS, "max", "section"),  # `program` is another tool's whole program
    "host": Field(str, "first", ""),
    "pair_ns": Field(float, "first", np.nan),
    "node": ID,
    "set": ID,
    "parent": ID,
    "parents": TEXT,
    "gap": TEXT,
    "open": FLAG,
    "team": FLAG,
    "dropped": FLAG,
    "missed": AMOUNT,
    "self": Field(SELF_STATES, "max", ""),
    "self_seconds": TOTAL,
    "host_seconds": OPTIONAL_AMOUNT,
    # The log rounds each time, so the paths' seconds may fall short of the section's by this.
    "remainder_seconds": AMOUNT,
    # From other tools. A `summed` row is a total over an unknown number of threads, which ran
    # for `thread_seconds`. With `common_time`, the tool timed the run and not the thread.
    "summed": FLAG,
    "thread_seconds": TOTAL,
    "common_time": FLAG,
}
ROW_FIELDS: Fields = {**dict.fromkeys(ROW_KEYS, ID), **PATH_FIELDS, **SECTION_FIELDS}

# From `begin` and `auto` lines. The rules combine the phases of a process.
PROCESS_FIELDS: Fields = {
    **dict.fromkeys(["pass", "rank"], ID),
    **dict.fromkeys(["run", "process", "host", "wait", "rank_variable"], Field(str, "first", "")),
    **dict.fromkeys(["ranks", "team_size", "signal", "snapshot"], Field(int, "last", NONE)),
    "format": ID,
    **dict.fromkeys(["began", "pair_ns"], Field(float, "first", np.nan)),
    **dict.fromkeys(["wall_seconds", "cpu_seconds", "system_seconds"], TOTAL),
    **dict.fromkeys(["snapshot_seconds", "read_bytes", "written_bytes"], OPTIONAL_AMOUNT),
    "peak_rss_bytes": GREATEST,
    "page_faults": OPTIONAL_AMOUNT,
    **dict.fromkeys(["auto", "concurrent", "polling"], FLAG),
    # From other tools
    "repeats": ID,  # its counts and time are the means of this many executions,
    "stderr_seconds": GREATEST,  # and this is the standard error of that time
    "later_group": FLAG,  # it is another group of events from an earlier pass's execution
    "window": FLAG,  # it covers a fixed time, and not a whole program
    "target": Field(str, "first", ""),  # the tool's arguments that would measure it again
    # Metrics that the tool derived itself, from counts that it may not have printed.
    **dict.fromkeys(["tool_retiring", "tool_bad_speculation"], GREATEST),
    **dict.fromkeys(["tool_frontend_bound", "tool_backend_bound"], GREATEST),
    "other_threads_cpu_seconds": OPTIONAL_AMOUNT,
    "mpi": Field(str, "last", ""),
    "sampling": GREATEST,
    "sample_status": Field(str, "last", ""),
}

# From `thread` lines.
THREAD_FIELDS: Fields = {
    **dict.fromkeys(["pass", "rank", "thread"], ID),
    "role": Field(str, "first", ""),
    "cpus": Field(str, "last", ""),
    "involuntary_switches": OPTIONAL_AMOUNT,
    "preempted_seconds": OPTIONAL_AMOUNT,
}


def make_frame(fields: Fields, given: Mapping[str, Any], size: int) -> pd.DataFrame:
    """A frame with every field, followed by any other given columns. A scalar fills a column."""
    columns = {
        name: _typed(field, given.get(name, field.absent), size) for name, field in fields.items()
    }
    others = {name: np.asarray(given[name]) for name in given if name not in fields}
    return pd.DataFrame({**columns, **others}, index=pd.RangeIndex(size))


def _typed(field: Field, values: Any, size: int) -> Any:
    """A column of the field's type. A missing or unknown value becomes the field's `absent`."""
    if field.type in (int, float, bool):
        numbers = np.full(size, values, float)
        numbers[np.isnan(numbers)] = field.absent
        if field.type is bool:
            return numbers == 1
        return numbers.astype(np.int32) if field.type is int else numbers
    if isinstance(values, str):
        texts, codes = [values], np.zeros(size, np.int8)
    else:
        given = pd.Categorical(values)
        texts, codes = given.categories.tolist(), given.codes
    allowed = tuple(sorted({*texts, field.absent})) if field.type is str else field.type
    code_of = {text: number for number, text in enumerate(allowed)}
    # The last entry serves the code -1, which marks a missing value.
    new_codes = [code_of.get(text, code_of[field.absent]) for text in (*texts, field.absent)]
    return pd.Categorical.from_codes(np.array(new_codes)[codes], pd.Index(allowed, dtype=object))


def concat(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Like `pandas.concat`, but text columns stay categorical, and empty frames are ignored."""
    frames = [each for each in frames if len(each)] or frames[:1]
    result = pd.concat(frames, ignore_index=True)
    for name in {name for frame in frames for name in frame.select_dtypes("category").columns}:
        result[name] = result[name].astype("category")
    return result


def find_rows(frame: pd.DataFrame, wanted: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """For each wanted row, the position of the frame's first row with the same keys, or NONE."""
    combined = np.zeros(len(frame) + len(wanted), np.int64)
    for key in keys:  # a tenth of the time that `merge` takes on small frames
        codes, values = pd.factorize(np.append(frame[key], wanted[key]))
        combined = pd.factorize(combined * len(values) + codes)[0]
    positions = np.full(len(combined), NONE)
    positions[combined[: len(frame)][::-1]] = np.arange(len(frame))[::-1]
    return positions[combined[len(frame) :]]


def add_up(frame: pd.DataFrame, keys: Sequence[str], rules: Mapping[str, str]) -> pd.DataFrame:
    """One row for each value of `keys`, sorted. `rules` has the rule of every other column."""
    frame = frame.sort_values(list(keys), kind="stable", ignore_index=True)
    is_repeat = frame.duplicated(list(keys)).to_numpy()
    if not is_repeat.any():
        return frame
    groups = np.cumsum(~is_repeat)
    texts = frame.select_dtypes("category").dtypes
    numbers = frame.copy(deep=False)
    for name in texts.index:
        numbers[name] = frame[name].cat.codes
    names_by_rule: dict[str, list[str]] = {}
    for name in frame.columns:
        names_by_rule.setdefault("first" if name in keys else rules[name], []).append(name)

    is_finished = frame["calls"].to_numpy() != 0 if "calls" in frame else np.ones(len(frame), bool)
    parts = []
    for rule, names in names_by_rule.items():
        grouped = numbers[names].groupby(groups, sort=False)
        part = grouped.sum(min_count=1) if rule in ("sum", "total") else grouped.agg(rule)
        if rule == "total":
            is_lacking = numbers[names].isna() & is_finished[:, None]
            part = part.mask(is_lacking.groupby(groups, sort=False).any())
        parts.append(part)
    result = pd.concat(parts, axis=1)[frame.columns].reset_index(drop=True)
    for name, dtype in texts.items():
        result[name] = pd.Categorical.from_codes(result[name].to_numpy(), dtype=dtype)
    return result


def is_section_column(name: str, host_events: Collection[str]) -> bool:
    """Whether the column is known only for all of a section's call paths together."""
    if name.startswith(COUNT):
        return name.removeprefix(COUNT) in host_events
    return name in SECTION_FIELDS or name.startswith((SELF_COUNT, COVERAGE))


def row_rule(name: str, host_events: Collection[str]) -> str:
    """How a column adds up over the phases and processes of one rank."""
    if name in ROW_FIELDS:
        return ROW_FIELDS[name].rule
    if name.startswith(COVERAGE):
        return "min"
    # Only one thread of a process carries a host-wide count.
    return "sum" if name.partition(":")[2] in host_events else "total"
