"""From a profile to metrics, the call tree and comparisons.

reduce.py turns the rows of threads into rows of ranks, and groups.py adds those up. totals.py
gives formulas their inputs, engine.py applies them, and flagging.py says how far to trust them.
"""

from perf_helper.analysis.analysis import Analysis, PathLike, load
from perf_helper.analysis.flagging import OVERHEAD_LIMIT

__all__ = ["OVERHEAD_LIMIT", "Analysis", "PathLike", "load"]
