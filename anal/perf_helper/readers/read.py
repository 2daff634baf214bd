"""Reads any input into a profile."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from perf_helper.model.profile import Profile


def read_profile(
    paths: Sequence[Path], cpu_name: str | None = None, progress: bool = False
) -> Profile:
    from perf_helper.readers.bridge import from_record

    return from_record(paths, cpu_name, progress)
