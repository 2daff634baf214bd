"""Builds the C library into the Python package. Where that fails, the analyzer installs alone."""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

SHIPPED = ("perf_helper.h", "perf_helper_mod.f90", "scripts/sweep.sh")


def make(folder: str, target: str) -> bool:
    try:
        subprocess.run(["make", "-s", f"O={folder}", target], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"warning: installing without {Path(target).name}: {error}", file=sys.stderr)
        return False
    return True


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        native = Path(self.build_lib, "perf_helper", "built")
        shutil.rmtree(native, ignore_errors=True)
        with tempfile.TemporaryDirectory() as folder:
            if sys.platform != "linux" or not make(folder, "libraries"):
                return
            for optional in ("all", f"{folder}/perf-helper-selftest"):
                make(folder, optional)
            native.mkdir(parents=True)
            for file in [*Path(folder).iterdir(), *map(Path, SHIPPED)]:
                if file.is_file():
                    shutil.copy(file, native)


class WheelForAnyPython(bdist_wheel):
    """The library is tied to the platform, but not to Python's ABI."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", sysconfig.get_platform().replace("-", "_").replace(".", "_")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
)
