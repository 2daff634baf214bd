"""`python -m perf_helper`."""

import sys

from perf_helper.cli import main

if __name__ == "__main__":
    sys.exit(main())
