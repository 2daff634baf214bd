#!/usr/bin/env python3
"""`perf-helper report`, straight from the checkout."""

import sys

try:
    from perf_helper.cli import main
except ImportError as error:  # as on a Python that is too old
    sys.exit(str(error))

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
