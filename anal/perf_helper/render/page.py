"""Fills the templates of data/pages, escaping every value."""

from __future__ import annotations

from typing import TextIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perf_helper import __version__
from perf_helper.model.datafiles import DATA
from perf_helper.render.figures import short
from perf_helper.render.rows import printable


def write_page(template: str, out: TextIO, **values: object) -> None:
    environment = Environment(
        loader=FileSystemLoader(DATA / "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(short=short, printable=lambda value: printable(str(value)))
    for text in environment.get_template(template).generate(version=__version__, **values):
        # ASCII, so that the page is the same whatever encoding a redirected stdout has.
        out.write(text.encode("ascii", "xmlcharrefreplace").decode())
