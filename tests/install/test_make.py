"""make, make install, and building against the result."""

import re
from glob import glob

import pytest

from support import PROGRAMS, ROOT, parse_blocks, require, shell

CALLS = ["initialize", "finalize", "name_section", "section_id"]
CALLS += [f"{verb}_{kind}section" for verb in ("start", "stop") for kind in ("", "team_")]
EXAMPLE_ROWS = [(section, thread) for section in range(3) for thread in range(2)]


@pytest.fixture(scope="module")
def prefix(host_build, tmp_path_factory):
    require("gfortran")
    folder = tmp_path_factory.mktemp("prefix")
    shell(f"make -s O={host_build()} CFLAGS='-O2 -Werror' CC=cc install PREFIX={folder}")
    return folder


def log_of(command, folder, libraries="", status=0):
    done = shell(command, folder, False, LD_LIBRARY_PATH=libraries, OMP_NUM_THREADS=2)
    assert done.returncode == status, done.stderr
    (block,) = parse_blocks(done.stdout)
    return block


@pytest.mark.parametrize(("compiler", "source"), [("cc", "kernels.c"), ("gfortran", "kernels.f90")])
def test_the_examples_through_pkg_config(prefix, tmp_path, compiler, source):
    require("pkg-config")
    flags = "$(pkg-config --cflags --libs perf_helper)"
    command = f"{compiler} -fopenmp -Wall -Wextra -Werror {ROOT}/examples/{source} {flags}"
    shell(command, tmp_path, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert sorted(log_of("./a.out 20 2", tmp_path, prefix / "lib").rows) == EXAMPLE_ROWS


def test_the_examples_through_cmake(prefix, tmp_path):
    require("cmake")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(examples C Fortran)
        find_package(perf_helper 0.1 REQUIRED)
        add_compile_options(-fopenmp)
        add_link_options(-fopenmp)
        add_executable(in_c {ROOT}/examples/kernels.c)
        add_executable(in_fortran {ROOT}/examples/kernels.f90)
        target_link_libraries(in_c perf_helper::static)
        target_link_libraries(in_fortran perf_helper::perf_helper)""")
    shell(
        f"cmake -B out -DCMAKE_PREFIX_PATH={prefix} && cmake --build out", tmp_path, FC="gfortran"
    )
    for program in ("in_c", "in_fortran"):
        assert sorted(log_of(f"out/{program} 20 2", tmp_path).rows) == EXAMPLE_ROWS


def test_exports_soname_and_dependencies(prefix):
    library = prefix / "lib/libperf_helper.so"
    exported = set(shell(f"nm -D --defined-only -j {library}").stdout.split())
    fortran = set(re.findall(r"perf_f_\w+", (ROOT / "perf_helper_mod.f90").read_text()))
    others = {"perf_extension_2", "sigaction", "signal", "__sysv_signal"}
    calls = {f"perf_{call}" for call in CALLS}
    assert {name.rstrip("_") for name in exported} == calls | fortran | others
    dynamic = shell(f"readelf -d {library}").stdout
    assert "soname: [libperf_helper.so.0]" in dynamic
    assert set(re.findall(r"Shared library: \[lib(\w+)", dynamic)) <= {"c", "pthread"}
    static = shell(f"nm -g --defined-only -j {prefix}/lib/libperf_helper.a").stdout.split()
    names = {name for name in static if not name.endswith(":")} - others
    assert all(name.startswith(("perf_", "ph_")) for name in names)


@pytest.mark.parametrize("compiler", ["cc", "cc -static", "g++ -x c++"])
def test_a_program_without_openmp(prefix, tmp_path, compiler):
    require(compiler.split()[0])
    flags = f"-Wall -Wextra -pedantic -Werror -I{prefix}/include -L{prefix}/lib -lperf_helper"
    shell(f"{compiler} {PROGRAMS}/serial.c {flags}", tmp_path)
    block = log_of("./a.out", tmp_path, prefix / "lib")
    assert (list(block.rows), "wait" in block.header) == ([(1, 0), (2, 0)], False)


def assert_early_stop(block):
    assert [(place, row["name"]) for place, row in block.rows.items()] == [((7, 0), "padded name")]
    assert {code for code, _ in block.notes} == {"bad-id", "no-finalize"}


@pytest.mark.parametrize("option", ["", "-fdefault-integer-8"])
def test_fortran_integer_kinds(prefix, tmp_path, option):
    flags = f"-I{prefix}/include -L{prefix}/lib -lperf_helper"
    shell(f"gfortran {option} {PROGRAMS}/early_stop.f90 {flags}", tmp_path)
    assert_early_stop(log_of("./a.out", tmp_path, prefix / "lib", status=3))


def test_destdir_and_uninstall(host_build, tmp_path):
    make = f"make -s O={host_build()} CFLAGS='-O2 -Werror' CC=cc DESTDIR='{tmp_path}/a b' PREFIX=/p"
    shell(f"{make} install")
    assert "prefix=/p\n" in (tmp_path / "a b/p/lib/pkgconfig/perf_helper.pc").read_text()
    for file in ("bin/sweep.sh", "include/perf_helper_mod.f90", "lib/libperf_helper.so.0"):
        assert (tmp_path / "a b/p" / file).is_file()
    shell(f"{make} uninstall")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


def test_the_llvm_preset(tmp_path):
    cc, fc = "clang", [*sorted(glob("/usr/bin/flang-new*")), "flang"][0]
    require(cc, fc)
    shell(f"make -s -j2 O={tmp_path} COMPILER=llvm CFLAGS='-O0 -Werror'")
    flags = f"-I{ROOT} -L. -lperf_helper"
    runtime = shell("dirname $(realpath $(clang -print-file-name=libomp.so.5))").stdout.strip()
    for compiler, source in ((cc, "kernels.c"), (fc, "kernels.f90")):
        shell(f"{compiler} -I. -fopenmp {ROOT}/examples/{source} {flags} -L{runtime}", tmp_path)
        assert sorted(log_of("./a.out 20 2", tmp_path, ".").rows) == EXAMPLE_ROWS
    sources = f"{ROOT}/perf_helper_mod.f90 {PROGRAMS}/early_stop.f90"
    for option in ("-fdefault-integer-8", "-fno-underscoring"):
        shell(f"{fc} {option} {sources} -L. -lperf_helper", tmp_path)
        assert_early_stop(log_of("./a.out", tmp_path, ".", status=3))


@pytest.mark.parametrize(
    ("preset", "on_path", "cc", "fc"),
    [
        ("gcc", [], "gcc", "gfortran"),
        ("acfl", [], "armclang", "armflang"),
        ("nvhpc", [], "gcc", "nvfortran"),
        ("fj", ["fccpx", "fcc"], "fccpx -Nclang", "frtpx"),
        ("fj", ["fcc"], "fcc -Nclang", "frt"),
    ],
)
def test_the_commands_of_the_other_presets(tmp_path, preset, on_path, cc, fc):
    for name in (*on_path, fc):
        (tmp_path / name).symlink_to("/bin/false")
    planned = shell(f"PATH={tmp_path}:$PATH make -n O={tmp_path} COMPILER={preset}").stdout
    assert re.search(rf"^{cc} .* -c perf_helper\.c", planned, re.MULTILINE)
    assert re.search(rf"&& {fc} .*perf_helper_mod\.f90", planned)
    assert not re.search(r" -[Kf]openmp", planned)


def test_install_without_a_fortran_compiler_and_without_the_self_test(tmp_path):
    compiler = tmp_path / "old-cc"
    compiler.write_text('#!/bin/sh\ncase $* in *selftest*) exit 1 ;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    make = f"make -s -j2 O={tmp_path} CC={compiler} FC=no-such-compiler CFLAGS=-O0"
    done = shell(f"{make} install PREFIX={tmp_path}/p")
    assert "skipping perf_helper_mod.mod" in done.stdout
    assert (tmp_path / "p/lib/libperf_helper.a").exists()
    assert "installing without it" in done.stdout
    installed = sorted(path.name for path in (tmp_path / "p/bin").iterdir())
    assert installed == ["perf-helper-doctor", "sweep.sh"]
