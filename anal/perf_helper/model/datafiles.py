"""Readers for the two kinds of file in data/: C macro tables and INI files."""

from __future__ import annotations

import configparser
import csv
import re
from functools import cache
from pathlib import Path

from perf_helper.errors import PerfHelperError

DATA = Path(__file__).parents[1] / "data"


@cache
def macro_rows(file_name: str, macro: str) -> list[list[str]]:
    """The arguments of every `MACRO(...)` line of a .def file."""
    text = (DATA / file_name).read_text(encoding="utf-8")
    calls = re.findall(rf"^{macro}\((.*)\)\s*$", text, flags=re.MULTILINE)
    return list(csv.reader(calls, skipinitialspace=True))


@cache
def data_table(file_name: str) -> dict[str, dict[str, str]]:
    """An INI file of data/. It is read once, so callers must not change the result."""
    return read_ini(DATA / file_name)


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    """Sections in file order, with each value's lines joined."""
    parser = configparser.ConfigParser(
        interpolation=None, delimiters="=", default_section="", inline_comment_prefixes="#"
    )
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), source=path.name)
    except UnicodeDecodeError:
        raise PerfHelperError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.Error as error:
        raise PerfHelperError(f"{path}: {' '.join(error.message.split())}") from None
    return {
        name: {key: " ".join(value.split()) for key, value in parser[name].items()}
        for name in parser.sections()
    }
