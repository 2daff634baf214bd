"""Machines for the tests: the host, the host under sanitizers, and emulated arm64."""

import fcntl
import gc
import os
import shutil
import signal
import zlib
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from arm import emulator  # noqa: E402
from support import (  # noqa: E402
    PROGRAMS,
    ROOT,
    Emulated,
    Host,
    build,
    clean_environment,
    require,
    shell,
)

READ_PATHS = ("user", "syscall")
SLOW_FIXTURES = {"host_build", "checkout", "guest_image", "browser"}
SANITIZERS = {
    "asan": ("gcc", "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"),
    "tsan": ("clang", "-O1 -g -fsanitize=thread"),  # it understands only LLVM's OpenMP runtime
}


def pytest_configure():
    # The caller's own settings, such as PERF_SAMPLE, must not reach the code under test.
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    # The tests start Python often. It should neither compile again nor start BLAS threads.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(50_000)  # Collecting among pandas' many objects is slow.
    # Under nohup or `&` these are ignored, which the tests' programs would inherit.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Only one worker builds for the emulator and boots it."""
    for item in items:
        place = getattr(item, "callspec", None) and item.callspec.params.get("anywhere")
        if "emulated" in item.fixturenames or place in READ_PATHS:
            item.add_marker(pytest.mark.xdist_group("arm"))
        if SLOW_FIXTURES.intersection(item.fixturenames) or "libpfm" in item.name:
            item.add_marker(pytest.mark.builds)


def pytest_terminal_summary(terminalreporter):
    skipped = len(terminalreporter.stats.get("skipped", []))
    if skipped:
        warning = f"WARNING: {skipped} TESTS DID NOT RUN; the SKIPPED lines say what is missing"
        terminalreporter.write_sep("!", warning, red=True, bold=True)


@pytest.fixture(scope="session")
def host_build(tmp_path_factory):
    """Builds once for each compiler and flags, whichever of the workers asks first."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def built(cc="cc", flags="-O2"):
        require(cc)
        command = f"{os.path.realpath(shutil.which(cc))} {flags}"
        folder = shared / f"build-{zlib.crc32(command.encode()):08x}"
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "finished").exists():
                build(folder, cc, flags=flags)
                (folder / "finished").touch()
        return folder

    return built


@pytest.fixture
def host(host_build, tmp_path):
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    if paranoid > 2 and os.geteuid() != 0:
        pytest.skip("host tests need `sysctl kernel.perf_event_paranoid=2`")
    return Host(host_build(), tmp_path)


@pytest.fixture(scope="session")
def checkout():
    """The Python package uses what make leaves in the checkout."""
    shell("flock Makefile make -s all perf-helper-selftest")
    return ROOT


@pytest.fixture(scope="session")
def guest_image(tmp_path_factory):
    if emulator.missing():
        pytest.skip(f"the Arm emulator lacks {', '.join(emulator.missing())}")
    folder = build(tmp_path_factory.mktemp("arm64"), emulator.CC, emulator.FC)
    kernels = folder / "perf-helper-check-kernels"
    # Not from the checkout, where gfortran would find the module of an earlier build first.
    link = f"-O2 -fopenmp -I{ROOT} -L. -lperf_helper -o"
    shell(f"{emulator.CC} {ROOT}/examples/kernels.c {link} kernels_c", folder)
    shell(f"{emulator.FC} {ROOT}/examples/kernels.f90 {link} kernels_fortran", folder)
    wide_integers = f"{emulator.FC} -fdefault-integer-8"
    shell(f"{wide_integers} {PROGRAMS}/early_stop.f90 {link} early_stop", folder)
    shell(f"{emulator.FC} {PROGRAMS}/by_name.f90 {link} by_name", folder)
    unmarked = f"-O2 -g -fopenmp {ROOT}/tests/ext/programs"
    shell(f"{emulator.CC} {unmarked}/known.c -o known_c", folder)
    shell(f"{emulator.FC} {unmarked}/known.f90 {unmarked}/work.c -o known_fortran", folder)
    shell(f"sh {ROOT}/tests/ext/programs/build_stand_ins.sh {emulator.CC}", folder)
    shell(f"sh {ROOT}/tests/samples/programs/build.sh {emulator.CC} {emulator.FC}", folder)
    shell("cp extensions/libperf_helper_auto.so .", folder)
    shell(f"make -s O={folder} CC={emulator.CC} FC={emulator.FC} CFLAGS='-O2 -Werror' {kernels}")
    released = (ROOT / "tests/released").glob("*/*.arm64")
    files = [*released] + [file for file in folder.iterdir() if file.is_file()]
    return emulator.make_image(folder, [*files, *(ROOT / "scripts").glob("*.sh")])


@pytest.fixture(scope="session")
def emulated(guest_image):
    """Boots each kind of guest once."""
    guests = {}

    def machine(cpu, read_path="syscall", cpus=1):
        if (cpu, cpus) not in guests or not guests[cpu, cpus].alive:
            guests[cpu, cpus] = emulator.Guest(cpu, guest_image, cpus)
        return Emulated(guests[cpu, cpus], read_path)

    yield machine
    for guest in guests.values():
        guest.close()


@pytest.fixture(params=READ_PATHS)
def read_path(request):
    return request.param


@pytest.fixture
def a72(emulated, read_path):
    """Six counters beside the cycle counter, on each read path."""
    return emulated("a72", read_path)


@pytest.fixture(params=["host", *SANITIZERS, *READ_PATHS])
def anywhere(request, host_build, tmp_path):
    if request.param in READ_PATHS:
        return request.getfixturevalue("emulated")("a72", request.param)
    machine = request.getfixturevalue("host")
    if request.param == "host":
        return machine
    machine = Host(host_build(*SANITIZERS[request.param]), tmp_path)
    machine.settings["TSAN_OPTIONS"] = "ignore_noninstrumented_modules=1:die_after_fork=0"
    return machine
