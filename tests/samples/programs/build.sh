#!/bin/sh
# build.sh CC FC: builds the unmarked programs in the current folder.
set -e
here=$(dirname "$0")
$1 -O2 -g -fopenmp "$here/shares.c" -o shares_c
$2 -O2 -g -fno-inline "$here/shares.f90" -o shares_fortran
case $($1 -dumpmachine) in aarch64*)
    $1 -O2 -DLIBRARY -shared -fPIC "$here/polling.c" -o libmpi_polling.so
    $1 -O2 "$here/polling.c" -L. -lmpi_polling -o polling
    $1 -O3 -g -mcpu=a64fx "$here/sum.c" -o sum_in_order
    $1 -O3 -g -mcpu=a64fx -fopenmp-simd "$here/sum.c" -o sum_in_any_order
    ;;
esac
