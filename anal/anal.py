#!/usr/bin/env python3
"""`perf-helper report`, straight from the checkout."""

import sys

from perf_helper.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
