"""From a profile to metrics, the call tree and comparisons."""

from perf_helper.analysis.tables import Analysis, PathLike, load
from perf_helper.analysis.trust import OVERHEAD_LIMIT

__all__ = ["OVERHEAD_LIMIT", "Analysis", "PathLike", "load"]
