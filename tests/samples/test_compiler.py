"""What the compiler made, from real binaries."""

import pytest

from perf_helper.readers.auto.symbols import functions
from perf_helper.samples import places
from support import ROOT, require, shell

PROGRAMS = ROOT / "tests/samples/programs"
ARM_CC = "aarch64-linux-gnu-gcc"


def locations(program):
    """For each function, the locations of all its addresses."""
    code = {name: range(start, start + size) for start, size, name in functions(program)}
    counts = {("", offset): 1000 for name, own in code.items() if name[0] != "_" for offset in own}
    found = places.look_up(counts, {}, {"": program})
    return {
        name: [found.get(("", at), places.Location()) for at in own] for name, own in code.items()
    }


def traits(program):
    found = locations(program).items()
    return {name: {word for each in own for word in each.traits.split()} for name, own in found}


@pytest.mark.parametrize(
    "flags, expected",
    [
        (
            "-O2 -fno-tree-vectorize",
            {
                "add": "scalar",
                "divide": "scalar divides",
                "exponential": "math_calls",
                "histogram": "atomics",
            },
        ),
        ("-O3 -mcpu=neoverse-n1", {"add": "neon", "histogram": "atomics atomic"}),
        (
            "-O3 -mcpu=a64fx",
            {
                "add": "sve",
                "divide": "sve divides",
                "gather": "sve gathers",
                "sum": "sve ordered_sum",
            },
        ),
    ],
)
def test_loops_of_arm64(tmp_path, flags, expected):
    require(ARM_CC)
    shell(f"{ARM_CC} {flags} -g -shared -fPIC {PROGRAMS}/loops.c -o loops.so", tmp_path)
    found = traits(tmp_path / "loops.so")
    assert {name: found[name] for name in expected} == {
        k: set(v.split()) for k, v in expected.items()
    }


@pytest.mark.parametrize(
    "compiler, expected",
    [
        ("gcc", {"unoptimized"}),
        ("gcc -O2 -O0", {"unoptimized"}),
        ("gcc -O0 -O1", set()),
        ("gcc -gno-record-gcc-switches", set()),
        ("clang", set()),  # which records no flags
        ("gfortran -O2 -fcheck=bounds", {"bounds_checks"}),
        ("gfortran -O2 -fcheck=all,no-bounds", set()),
        ("gcc -O2 -fbounds-check", set()),  # which does nothing in C
        ("gcc -O2 -fsanitize=address,undefined -fno-sanitize=undefined", {"bounds_checks"}),
        ("gcc -O2 -fsanitize=undefined -fno-sanitize=all", set()),
    ],
)
def test_flags_are_judged_only_where_they_are_recorded(tmp_path, compiler, expected):
    require(compiler.split()[0])
    source = "shares.f90" if "fortran" in compiler else "loops.c"
    shell(f"{compiler} -g -shared -fPIC {PROGRAMS}/{source} -o loops.so", tmp_path)
    found = traits(tmp_path / "loops.so")["light_" if "fortran" in compiler else "add"]
    assert found & {"unoptimized", "bounds_checks"} == expected


@pytest.mark.parametrize("flags", ["", "-gsplit-dwarf", "-flto"])
def test_lines_of_other_kinds_of_debug_information(tmp_path, flags):
    shell(f"gcc -O1 -g {flags} -shared -fPIC {PROGRAMS}/loops.c -o loops.so", tmp_path)
    found = locations(tmp_path / "loops.so")["divide"]
    assert {(each.function, each.file.split("/")[-1]) for each in found} == {("divide", "loops.c")}
    assert 11 in {each.line for each in found} <= {10, 11, 12}
