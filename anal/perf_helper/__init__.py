"""Section profiler for Arm: `section` measures Python code, `load` reads logs into DataFrames."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Python 3.6, which many clusters have as python3, must be able to parse this file.
_OLDEST_PYTHON = (3, 9)
if sys.version_info < _OLDEST_PYTHON:
    raise ImportError(
        f"perf-helper needs Python 3.9 or later, and {sys.executable} is {sys.version.split()[0]}. "
        "Load a newer one, or collect with sweep.sh and read the log on another machine."
    )

if TYPE_CHECKING:
    from perf_helper.errors import PerfHelperError
    from perf_helper.marking import finalize, section
    from perf_helper.notebook import diff, load, scaling

__all__ = ["PerfHelperError", "diff", "finalize", "load", "scaling", "section"]

__version__ = "0.1.0"

# Imported on first use, so that a compute node can collect without pandas.
_HOME_MODULES = {
    "PerfHelperError": "errors",
    **dict.fromkeys(["diff", "load", "scaling"], "notebook"),
    **dict.fromkeys(["finalize", "section"], "marking"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOME_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_MODULES[name]}"), name)


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]
