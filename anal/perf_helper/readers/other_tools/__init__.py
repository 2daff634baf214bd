"""Reads the results of fapp, likwid-perfctr and perf stat. The core calls only this file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from perf_helper.model.fields import NONE
from perf_helper.model.notices import some_of
from perf_helper.model.profile import OWN_TOOL
from perf_helper.readers.other_tools import fapp, likwid, perf_stat
from perf_helper.readers.other_tools.common import add_notice, error
from perf_helper.readers.raw_input import RawInput, grouped

MAX_BYTES = 256 << 20  # in one file
# Each has recognises(text) and read(path, text, raw). Where the input has several, the first wins.
_READERS = {"fapp": fapp, "likwid-perfctr": likwid, "perf stat": perf_stat}
# Output without counts is recognised only to say what to give instead.
_NOT_READ = {
    "topdown-tool": re.compile(r"^Stage [12] \((?:Topdown|uarch) metrics\)", re.MULTILINE),
    "perf record": re.compile(r"\APERFILE2|^# Samples: .* of events? '", re.MULTILINE),
}


def recognise(text: str) -> str:
    """The name of the tool that wrote the text, or nothing."""
    readable = (tool for tool, reader in _READERS.items() if reader.recognises(text))
    others = (tool for tool, sign in _NOT_READ.items() if sign.search(text))
    return next(readable, "") or next(others, "")


def read(texts: Mapping[str, Mapping[Path, str]], raw: RawInput, has_own_log: bool) -> str:
    """Reads one tool's files, unless there is a log of ours, and returns that tool's name."""
    found = [tool for tool in (*_READERS, *_NOT_READ) if tool in texts]
    chosen = found[0] if found and not has_own_log else OWN_TOOL
    if chosen in _NOT_READ:
        raise error(chosen, some_of(texts[chosen]))
    for tool in found:
        if tool == chosen:
            for path, text in texts[tool].items():
                _READERS[tool].read(path, text, raw)
            _check_for_unlabelled_ranks(raw)
        else:
            add_notice(raw, "other-tool", some_of(texts[tool]), tool)
    return chosen


def _check_for_unlabelled_ranks(raw: RawInput) -> None:
    unranked = [block for block in raw.blocks if block.rank == NONE and block.events]
    for alike in grouped(unranked, lambda block: frozenset(each["event"] for each in block.events)):
        if len({block.keys["process"] for block in alike if not block.value("later_group", 0)}) > 1:
            paths = dict.fromkeys(str(block.path) for block in raw.blocks)
            names = ["standard input" if path == "-" else path for path in paths]
            add_notice(raw, "repeats-or-ranks", some_of(names))
            return
