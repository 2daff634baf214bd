#!/bin/sh
# Submit with `pjsub fugaku.sh`, after adding your own group and volume options.
# NOT RUN: it follows RIKEN's user guide (version 1.49), and has never run on Fugaku.
#PJM -L "node=2"
#PJM -L "rscgrp=small"
#PJM -L "elapse=00:30:00"
#PJM --mpi "max-proc-per-node=4"

export OMP_NUM_THREADS=12 # one rank for each CMG
xospastop                 # the site's monitoring may hold counters

# This needs no Python on the compute node. Make the sets once, on a login node:
#   perf-helper plan --cpu fugaku >counters.sh
set -a
# shellcheck source=/dev/null
. ./counters.sh
set +a

# mpiexec does not return the ranks' stdout, so each rank appends to a file in its host's folder.
mkdir -p logs
export PERF_OUTPUT="$PWD/logs/%h/rank-%r.log"

# Files go to LLIO's cache first. If the job reaches its elapse limit, that cache is deleted, with
# any log or snapshot that was not yet written out. So stop the sweep three minutes earlier.
timeout --foreground 27m sweep.sh -- mpiexec ./app

# Then, on a login node: perf-helper report logs
