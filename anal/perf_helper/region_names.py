"""Temporary: use readers.auto.names, and REGION_NAMES of model.filenames."""

from perf_helper.model.filenames import REGION_NAMES as FILE_NAME
from perf_helper.readers.auto.names import keep_from_logs

__all__ = ["FILE_NAME", "keep_from_logs"]
