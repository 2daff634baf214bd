"""--noheader: values alone, one a line, for pasting into a spreadsheet column."""

from __future__ import annotations

from functools import partial
from typing import TextIO

from perf_helper.analysis import Analysis
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import GENERIC, Cpu
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.render.options import Options
from perf_helper.render.rows import count_columns, full_precision, row_texts


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    # Without raw counts, a line's meaning depends on the CPU alone and not on what was counted.
    built_in = {(each.name, each.source) for each in load_catalog(analysis.cpu).metrics.values()}
    metrics = analysis.catalog.metrics.values()
    own = [each.name for each in metrics if (each.name, each.source) not in built_in]
    columns = [analysis.column(name) for name in dict.fromkeys([*fixed_rows(analysis.cpu), *own])]
    columns += count_columns(analysis, debug=True) if options.debug else []
    spell = partial(full_precision, missing="n/a")
    for rows in row_texts(columns, ["value"], lambda _column, _note, text: text["value"], spell):
        out.write("\n".join(rows) + "\n")


def fixed_rows(cpu: Cpu) -> list[str]:
    rows = {
        name: keys["rows"].split()
        for names, keys in read_ini(DATA / "noheader.ini").items()
        for name in names.split()
    }
    name = "generic-arm" if cpu.name == GENERIC and cpu.core else cpu.name
    return rows.get(name) or rows.get(cpu.core or GENERIC, rows["generic-arm"])
