"""Temporary: use raw_input, or the kind `program`."""

from perf_helper.readers.raw_input import WHOLE_PROGRAM

__all__ = ["WHOLE_PROGRAM"]
