"""Temporary: the older Record, made from a Profile."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.model import fields
from perf_helper.model import record as old
from perf_helper.readers.read import read_profile


def read_record(
    paths: Sequence[Path], cpu_name: str | None = None, progress: bool = False
) -> old.Record:
    new: Any = read_profile(paths, cpu_name, progress)
    rows = new.by_section().sort_values(["pass", "section", "rank", "thread"], ignore_index=True)
    rows["name"] = pd.Categorical([new.names.get(each, ("",))[0] for each in rows["section"]])
    own = new.rows.sort_values(["pass", "path", "rank", "thread"], ignore_index=True)

    def readings(frame: pd.DataFrame, prefix: str) -> dict[str, old.Readings]:
        return {
            name.removeprefix(prefix): old.Readings(
                np.flatnonzero(frame[name].notna()), frame[name].dropna().to_numpy()
            )
            for name in frame.columns
            if name.startswith(prefix) and frame[name].notna().any()
        }

    return old.Record(
        new.cpu,
        new.passes,
        old.frame(old.ROW_COLUMNS, dict(rows)),
        old.frame(old.PROCESS_COLUMNS, dict(new.processes)),
        readings(rows, fields.COUNT),
        readings(rows, fields.SELF_COUNT),
        old.frame(old.PATH_COLUMNS, dict(own)),
        new.tree.paths,
        {k: v for k, v in readings(own, fields.COUNT).items() if k not in new.host_events},
        new.absent,
        new.names,
        new.event_keys,
        new.refusals,
        new.messages,
        readings(rows, fields.COVERAGE),
        new.with_kernel,
        new.spellings,
        new.guessed_sve,
        new.tool,
        new.notices,
    )
