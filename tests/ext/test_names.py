"""How regions are named, with and without symbols, and after the program has changed or gone."""

import re

import pytest

from analyzer.synthetic import process, row
from perf_helper import load
from perf_helper.analysis.compare import match_sections, pair_names
from perf_helper.cli import main
from perf_helper.collect import auto
from perf_helper.errors import PerfHelperError
from perf_helper.readers.auto.step import SERIAL
from perf_helper.readers.auto.symbols import plain_name
from perf_helper.readers.read import read_profile
from support import PERF_HELPER, require

# The lines of the two directives in known.c.
NAMES = {"uneven (known.c:7)", "even (known.c:12)"}


def regions(path):
    return set(load(path).sections["name"]) - {SERIAL}


@pytest.mark.parametrize("compiler", ["gcc", "clang", "gcc -no-pie -gsplit-dwarf"])
def test_function_file_and_line_in_every_run(bench, compiler):
    require(compiler.split()[0])
    program = bench.folder / ("é" * 70) / "a 100% name"
    program.parent.mkdir()
    bench.shell(f"{compiler} -O2 -fno-inline -g -fopenmp known.c -o '{program}'")
    bench.auto(f"'{program}'; '{program}'")
    assert regions(bench.log) == NAMES


def test_fortran_procedures(bench):
    require("gfortran")
    bench.shell("gfortran -g -fopenmp known.f90 work.c")
    bench.auto("./a.out")
    assert regions(bench.log) == {"uneven (known.f90:14)", "even (known.f90:24)"}


def test_by_symbol_and_then_by_offset(bench):
    bench.shell("gcc -O2 -fopenmp known.c && strip a.out -o bare")
    symbols = [line.split() for line in bench.shell("nm a.out").stdout.splitlines()]
    offsets = {each[2].split(".")[0]: int(each[0], 16) for each in symbols if "_omp_fn" in each[-1]}
    bench.auto("./a.out")
    assert regions(bench.log) == {f"{name} (+{offset:#x})" for name, offset in offsets.items()}
    bench.log.unlink()
    bench.auto("./bare")
    assert regions(bench.log) == {f"bare+{offset:#x}" for offset in offsets.values()}


def test_a_stripped_library_is_named_by_what_it_exports(bench):
    bench.shell("gcc -O2 -s -fopenmp -shared -fPIC -DNAME=first plugin.c -o first.so")
    bench.shell("gcc loader.c -ldl")
    bench.auto("./a.out first:n first.first")
    (name,) = regions(bench.log)
    assert name.startswith("first (+0x")


def test_a_rebuilt_program_never_names_an_old_log_but_a_copy_does(bench):
    bench.shell("gcc -O2 -g -fopenmp known.c")
    bench.auto("./a.out")
    bench.shell("cp a.out copy && sed -i s/uneven/unever/ known.c && gcc -O2 -g -fopenmp known.c")
    assert {name[:8] for name in regions(bench.log)} == {"a.out+0x"}
    assert "region-names" in [notice.code for notice in load(bench.log).notices]
    profile = read_profile([bench.log], programs=[bench.folder / "a.out", bench.folder / "copy"])
    assert {name for (name,) in profile.names.values()} == {*NAMES, SERIAL}
    for other in ("a.out", "known.c"):
        with pytest.raises(PerfHelperError, match="not the build of"):
            read_profile([bench.log], programs=[bench.folder / other])


def test_a_run_folder_outlives_its_program_and_diff_follows_moved_lines(bench, checkout, capsys):
    for folder in ("before", "after"):
        bench.shell("gcc -O2 -fno-inline -g -fopenmp known.c")
        bench.shell(f"{PERF_HELPER} run --auto --no-report -o {folder} -- ./a.out && rm a.out")
        bench.shell(r"sed -i '1s/$/\n\n\n\n\n/' known.c")
    assert regions(bench.folder / "before") == NAMES
    assert regions(bench.folder / "after") == {"uneven (known.c:12)", "even (known.c:17)"}
    main(["diff", str(bench.folder / "before"), str(bench.folder / "after")])
    report = capsys.readouterr().out
    assert "uneven (known.c:7)" in report and "only in" not in report


def test_moved_regions_pair_in_order_unless_their_number_changed():
    before = ["f (a.c:9)", "f (a.c:10)", "g (a.c:20)", "h (+0x10)", "a.out+0x10", "solve"]
    after = ["f (a.c:10)", "f (a.c:11)", "g (a.c:21)", "g (a.c:30)", "h (+0x20)", "a.out+0x20"]
    pairs = {"f (a.c:9)": "f (a.c:10)", "f (a.c:10)": "f (a.c:11)", "h (+0x10)": "h (+0x20)"}
    assert pair_names(before, after) == pairs


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (["f (a.c:3)", "f (a.c:3) #2"], []),
        (["f (+0x10)", "f (+0x20)"], []),
        (["a.out+0x10"], []),
        (["each<f> (a.c:3)", "each<f#2> (a.c:3)"], ["each<f#3> (a.c:3)"]),
    ],
)
def test_regions_that_may_have_changed_places_are_not_paired(before, added):
    assert pair_names([*before, "solve"], [*before, *added, "solve"]) == {"solve": "solve"}


@pytest.mark.parametrize(("build", "paired"), [(1, 2), (2, 0)])
def test_regions_without_names_are_paired_within_one_build(tmp_path, build, paired):
    runs = []
    for number in (1, build):
        rows = [row(section=100 + n, name=f"{number}:app+0x{n}", kind="region") for n in (1, 2)]
        (tmp_path / "log").write_text(process(*rows, format=2, lines=["auto=1"]))
        runs.append(load(tmp_path / "log"))
    assert [runs[0].profile.kinds[key] for key in match_sections(*runs)].count("region") == paired


@pytest.mark.parametrize("compiler", ["g++ -flto", "clang++"])
def test_a_template_is_named_after_its_kernel(bench, compiler):
    require(compiler.split()[0])
    source = """template <class F> void forall(F f) {
        #pragma omp parallel
        f(); }
        void flux() { forall([] { asm("nop"); }); }
        void eos() { forall([] { asm("nop; nop"); }); }
        int main() { flux(); eos(); }"""
    (bench.folder / "each.cpp").write_text(source)
    bench.shell(f"{compiler} -O2 -g -fopenmp each.cpp")
    bench.auto("./a.out")
    names = {re.sub(r":[23]\)", ")", name) for name in regions(bench.log)}
    assert names == {"forall<flux> (each.cpp)", "forall<eos> (each.cpp)"}


def test_libraries_of_one_name_and_size_opened_by_relative_paths(bench):
    for name in ("first", "other"):
        build = f"gcc -O2 -g -fopenmp -shared -fPIC -DNAME={name} plugin.c -o {name}/plugin.so"
        bench.shell(f"mkdir {name} && {build}")
    source = """#include <dlfcn.h>
        #include <unistd.h>
        int main() {
            int (*first)(void) = dlsym(dlopen("first/plugin.so", RTLD_NOW), "first");
            int (*other)(void) = dlsym(dlopen("other/plugin.so", RTLD_NOW), "other");
            return chdir("/") || first() != other(); }"""
    (bench.folder / "host.c").write_text(source)
    bench.shell("gcc host.c -ldl")
    assert bench.auto("./a.out").returncode == 0
    assert bench.values("calls") == {"first": 1, "other": 1, "serial": 1}


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("solve._omp_fn.3", "solve"),
        ("solve.constprop.0._omp_fn.0", "solve"),
        ("solve.omp_outlined_debug__", "solve"),
        (".omp_outlined..7", ""),
        ("__mesh_MOD_halo_2d._omp_fn.1", "halo_2d"),
        ("_QMmeshPhalo..omp_par", "halo"),
        ("MAIN__._omp_fn.0", "main"),
        ("ns::Grid::step(int, double*) const [clone ._omp_fn.0]", "ns::Grid::step"),
        (
            "void ns::each<std::pair<int, int> >(void (*)(int)) [clone ._omp_fn.0]",
            "ns::each<std::pair>",
        ),
        ("void each<f()::{lambda(int)#2}>(f()::{lambda(int)#2}) [clone ._omp_fn.0]", "each<f#2>"),
        (
            "K::For<K::RangePolicy<K::OpenMP>, flux(int)::{lambda(int)#1}, K::OpenMP>::run() const",
            "flux via K",
        ),
        (
            "Kokkos::Impl::ParallelReduce<Kokkos::Impl::CombinedFunctorReducer<Hydro<double>::dt("
            "Kokkos::View<double*>)::{lambda(int, double&)#2}, Kokkos::Min<double>, void>, "
            "Kokkos::RangePolicy<>, Kokkos::OpenMP>::execute() const [clone ._omp_fn.0]",
            "Hydro::dt#2 via Kokkos",
        ),
        (
            "std::enable_if<true, void>::type Kokkos::Impl::ParallelFor<md::Force<Kokkos::OpenMP>, "
            "Kokkos::RangePolicy<unsigned long>, Kokkos::OpenMP>::execute_parallel<int>() const",
            "md::Force via Kokkos",
        ),
        (
            "void RAJA::region_impl<RAJA::forall_impl<RAJA::Span<long, 4ul>, eos(int)::{lambda("
            "long)#1}>(int)::{lambda()#1}>(int const&) [clone ._omp_fn.0]",
            "eos via RAJA",
        ),
        ("__ocean.ocean_body_MOD_helper._omp_fn.0", "helper"),
        ("solve._OMP_12_", "solve"),
        ("Grid<double, 3>::operator()(int) [clone ._omp_fn.0]", "Grid<double, 3>::operator()"),
        ("inner.0._omp_fn.0", "inner"),
        ("(anonymous namespace)::f() [clone ._omp_fn.0]", "f"),
        ("main::{lambda(int)#1}::operator()(int) const [clone ._omp_fn.0]", "main"),
        ("Vector::operator<<(double) [clone ._omp_fn.0]", "Vector::operator<<"),
    ],
)
def test_symbols_read_as_their_authors_wrote_them(symbol, name):
    assert plain_name(symbol) == name


@pytest.mark.parametrize(
    ("build", "settings", "cause"),
    [
        ("gcc -static -fopenmp", {}, "a.out is linked statically"),
        ("gcc -fopenmp -l:libgomp.a -Wl,--as-needed", {}, "a.out has libgomp linked in"),
        ("clang -fopenmp", {"OMP_TOOL": "disabled"}, "libomp.so.5 did not start our OMPT tool"),
    ],
)
def test_the_reason_why_nothing_was_seen(bench, build, settings, cause):
    compiler, _, flags = build.partition(" ")
    require(compiler)
    bench.shell(f"{compiler} known.c {flags}")
    assert bench.auto("./a.out >output 2>&1", **settings).returncode == 0
    assert not bench.log.exists()
    assert cause in auto.why_nothing(["env", str(bench.folder / "a.out")], bench.folder / "output")
