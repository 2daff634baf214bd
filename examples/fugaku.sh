#!/bin/sh
# NOT RUN: it has never met Fugaku. Add your own group and volume options.
#PJM -L "node=2"
#PJM -L "rscgrp=small"
#PJM -L "elapse=00:30:00"
#PJM --mpi "max-proc-per-node=4"

export OMP_NUM_THREADS=12
xospastop # the site's monitoring may hold counters

# This needs no Python on the compute node. Make the sets once, on a login node:
#   perf-helper plan --cpu fugaku >counters.sh
set -a
# shellcheck source=/dev/null
. ./counters.sh
set +a

# mpiexec does not return the ranks' stdout, so each rank appends to a file of its own.
mkdir -p logs
PERF_OUTPUT="$PWD/logs/rank-%r.log" sweep.sh -- mpiexec ./app

# Then, on a login node: perf-helper report logs
