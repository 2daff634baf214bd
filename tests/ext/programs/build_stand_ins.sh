#!/bin/sh
# Builds loader, the libraries A.so and B.so, and a.so and b.so, which call them.
# Usage: build_stand_ins.sh COMPILER
set -eu
sources=$(dirname "$0")
"$1" -D_GNU_SOURCE -c "$sources/loader.c"
"$1" loader.o -ldl -o loader
"$1" -D_GNU_SOURCE -O2 -fPIC -c "$sources/stand_in_caller.c" -o caller.o
for pair in A:a B:b; do
    name=${pair%:*}
    "$1" -shared -fPIC -DNAME="\"$name\"" "$sources/stand_in_library.c" -o "$name.so"
    "$1" -shared -Wl,-z,relro caller.o "./$name.so" -o "${pair#*:}.so"
done
