"""Which lines are slow, from the samples of PERF_SAMPLE. docs/hot-lines.md is the manual.

tally.py adds up the log's lines, and places.py and compiler.py ask binutils about the addresses.
`perf-helper run` uses those three, so they need no pandas. step.py puts the result on a profile,
and hot.py has what reports and findings make of it.
"""
