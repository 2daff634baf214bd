"""From the record to metrics, the call tree and comparisons."""

from perf_helper.analysis.tables import Analysis, load

__all__ = ["Analysis", "load"]
