"""Every intercepted call reaches the definition that it reaches without --auto."""

import math
import re

import pytest

from support import ROOT, parse_blocks, shell

CALLS = ("mpi", "barrier", "gcc_region", "llvm_region")


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """Stand-in libraries A, B, V1 and V2, the last two with symbol versions, and their callers.

    a, b, v and w call them in that order. n and m call A and B, and lack the start-up code
    through which a module announces itself.
    """
    folder = tmp_path_factory.mktemp("libraries")
    programs = ROOT / "tests/ext/programs"
    link = "gcc -shared -Wl,-z,relro"
    script = [f"sh {programs}/build_stand_ins.sh gcc"]
    for name, caller in {"V1": "v", "V2": "w"}.items():
        (folder / f"{name}.map").write_text(f"{name} {{ *; }};")
        source = f"-fPIC -DNAME='\"{name}\"' {programs}/stand_in_library.c"
        script += [f"{link} {source} -Wl,--version-script={name}.map -o {name}.so"]
        script += [f"{link} caller.o ./{name}.so -o {caller}.so"]
    script += [
        f"{link} -nostartfiles caller.o ./A.so -o n.so",
        f"{link} -nostartfiles caller.o ./B.so -o m.so",
        f"{link} -Wl,-z,now caller.o ./A.so -o read_only.so",
        f"{link} caller.o -o unlinked.so",
        f"{link} -Wl,--no-as-needed ./unlinked.so ./B.so -o parent.so",
    ]
    shell(" && ".join(script), folder)
    return folder


# The steps of loader.c, with * for each of CALLS, and the libraries that they reach.
ORDERS = {
    "two local libraries": ("a:n b:n a.* b.* a.*", "A B A"),
    "two local libraries, lazily": ("a:l b:l b.* a.* b.*", "B A B"),
    "slots that are read-only": ("read_only:l b:n b.* read_only.*", "B A"),
    "a global library before": ("B:ng a:n a.*", "B"),
    "a global library after": ("a:n B:ng a.*", "A"),
    "a library that becomes global": ("B:n a:n B:ng a.* read_only:n read_only.*", "A B"),
    "a global library before a lazy call": ("a:l B:ng a.* a.*", "B B"),
    "a global library after a lazy call": ("a:l a.* B:ng a.*", "A A"),
    "a deep binding": ("B:ng a:nd a.*", "A"),
    "a lazy deep binding": ("a:ld B:ng a.* a.*", "A A"),
    "a global library that is closed": ("B:ng a:n B- a.*", "B"),
    "a library in place of another": ("a:n a.* a- b:n b.*", "A B"),
    "the parent's dependency": ("a:n a.* parent:n parent.*", "A B"),
    "another version is global": ("V1:ng w:n v:l w.* v.*", "V2 V1"),
    "a global library without versions": ("A:ng w:n w.*", "A"),
    "no start-up code": ("B:n n:n B:ng n.* n.*", "A A"),
    "a weak reference": ("a:n a.weak", "absent"),
    "a look-up by name": ("a:n b:n a.by_name b.by_name", "A B"),
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_call_reaches_the_same_library(preload, libraries, order):
    steps, reached = ORDERS[order]
    calls = CALLS if "*" in steps else [""]
    script = "; ".join(f"./loader {steps.replace('*', call)}" for call in calls)
    alone = shell(script, libraries).stdout
    measured = shell(script, libraries, LD_PRELOAD=preload, PERF_OUTPUT="/dev/null").stdout
    assert alone == measured == f"{reached} " * len(calls)


def test_the_stubs_for_arm64_reach_the_same_library(emulated):
    orders = ["two local libraries", "a global library before a lazy call", "a lazy deep binding"]
    steps = [ORDERS[order][0].replace("*", call) for order in orders for call in CALLS]
    settings = "cd /work; export LD_PRELOAD=$PWD/libperf_helper_auto.so PERF_OUTPUT=/dev/null"
    script = "; ".join([settings, *(f"./loader {each}" for each in steps)])
    expected = "".join(f"{ORDERS[order][1]} " * len(CALLS) for order in orders)
    assert emulated("a72").run(f"({script})").stdout == expected


def test_the_calls_of_both_libraries_are_measured(preload, libraries):
    done = shell("./loader a:n b:l a.mpi b.mpi b.mpi; echo", libraries, LD_PRELOAD=preload)
    (block,) = parse_blocks(re.sub(r"^A B B ", "", done.stdout))
    assert [row["calls"] for row in block.rows.values()] == ["3"]


def test_a_call_whose_library_cannot_be_known_gets_a_message(preload, libraries):
    steps = "./loader A:n B:n n:n m:n m.mpi n.mpi m.mpi"
    done = shell(steps, libraries, LD_PRELOAD=preload, PERF_OUTPUT="/dev/null")
    assert done.stdout.endswith("A B ") and "[auto-ambiguous]" in done.stderr


def test_versions_are_kept_apart_in_a_program_that_links_both(preload, libraries):
    link = "gcc loader.o -ldl -Wl,--no-as-needed ./v.so ./w.so ./V1.so ./V2.so -o linked"
    shell(link, libraries)
    steps = "./linked v:n w:n v.mpi w.mpi w.barrier v.barrier v.weak"
    done = shell(steps, libraries, LD_PRELOAD=preload, PERF_OUTPUT="/dev/null")
    assert done.stdout == "V1 V2 V2 V1 absent "


def test_two_copies_of_libgomp_give_the_right_sums(bench, libraries):
    """Python's wheels bring a copy of libgomp under another name."""
    original = bench.shell("gcc -print-file-name=libgomp.so.1").stdout.strip()
    bench.shell(f"ln -s {original} G.so; sed s/libgomp.so.1/libgomq.so.1/g G.so >libgomq.so.1")
    build = "gcc -O2 -g -fopenmp -fPIC -c plugin.c -DNAME={0} && gcc -shared plugin.o {1} -o {0}.so"
    bench.shell(build.format("wheel", "libgomq.so.1 -Wl,-rpath,$PWD"))
    bench.shell(build.format("first", "-lgomp") + " && " + build.format("other", "-lgomp"))
    # `other` takes the addresses of `first`.
    steps = "wheel:n G:ng wheel.wheel first:n first.first first- other:l other.other wheel.wheel"
    done = bench.auto(f"{libraries}/loader {steps}")
    assert (done.stdout, done.stderr) == ("499500 499500\n" * 4, "")
    calls = bench.values("calls")
    assert (calls["wheel"], calls["first"], calls["other"]) == (2, 1, 1)


def test_calls_past_the_limit_of_stubs_go_unmeasured_with_a_message(bench, libraries):
    names = re.findall(r" T (mpi_\w+)", bench.shell(f"nm -D {bench.preload}").stdout)[:2000]
    definitions = "".join(f".globl {name}\n{name}:\n" for name in names)
    (bench.folder / "many.s").write_text(f"{definitions} ret\n")
    (bench.folder / "user.s").write_text(".data\n" + "".join(f".quad {name}\n" for name in names))
    link = "gcc -shared -Wl,-z,noexecstack"
    bench.shell(f"{link} many.s -o many.so && {link} user.s ./many.so -o x.so")
    bench.shell(f"cp x.so y.so; cp x.so z.so; cp {libraries}/[abAB].so .")
    done = bench.auto(f"{libraries}/loader a:n x:n y:n z:n b:n b.mpi a.mpi")
    assert done.stdout == "B A " and "[auto-unmeasured]" in done.stderr


def test_a_look_up_by_version_finds_the_wrapper(bench):
    (bench.folder / "versioned.c").write_text("""#include <dlfcn.h>
        static void body(void *unused) {}
        int main() {
            void (*parallel)() = dlvsym(RTLD_DEFAULT, "GOMP_parallel", "GOMP_4.0");
            parallel(body, 0, 2, 0);
        }""")
    bench.shell("gcc -g -D_GNU_SOURCE versioned.c -ldl -Wl,--no-as-needed -lgomp")
    bench.auto("./a.out")
    assert bench.values("calls")["body"] == 1


def test_cancelled_regions_in_a_constructor_do_not_hang(bench, libraries):
    bench.shell("gcc -g -fopenmp -shared -fPIC hazards.c -o hazards.so")
    for mode in "nl":
        command = f"timeout -s KILL 20 {libraries}/loader hazards:{mode}"
        done = bench.auto(command, OMP_CANCELLATION="true")
        assert (done.returncode, done.stderr) == (0, "")
    assert bench.values("calls")["cancel"] == 40
    assert math.isnan(bench.values("wait_seconds")["cancel"])
