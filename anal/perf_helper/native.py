"""Where the C library and its programs are."""

from __future__ import annotations

from pathlib import Path

from perf_helper.errors import PerfHelperError

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT = _PACKAGE.parents[1]


def native_file(name: str) -> Path:
    """A file that pip built into the package, or that make built in the checkout."""
    in_checkout = (_CHECKOUT / "perf_helper.c").exists()
    path = (_CHECKOUT if in_checkout else _PACKAGE / "built") / name
    if path.exists():
        return path
    if in_checkout:
        target = f" {name}" if name.endswith("selftest") else ""
        raise PerfHelperError(f"{name} is not built. Run `make{target}` in {_CHECKOUT}.")
    raise PerfHelperError(
        f"this installation has no {name}, so it can analyse logs but not measure. "
        "Install again on Linux, with make and a C compiler."
    )
