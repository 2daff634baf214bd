"""Which lines are slow, from the samples of PERF_SAMPLE. docs/hot-lines.md is the manual.

places.py adds up the log's lines, and with compiler.py asks binutils about the addresses.
`perf-helper run` uses those two, so they need no pandas. step.py puts the result on a profile,
and hot.py has what reports and findings make of it.
"""
