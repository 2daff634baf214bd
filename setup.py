"""Builds the C library into the Python package. Where that fails, the analyzer installs alone."""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

SHIPPED = ("perf_helper.h", "perf_helper_mod.f90")


def make(folder: str, target: str) -> bool:
    try:
        subprocess.run(["make", "-s", "-k", f"O={folder}", target], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"warning: installing without {Path(target).name}: {error}", file=sys.stderr)
        return False
    return True


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        if getattr(self, "editable_mode", False):  # it uses what make builds in the checkout
            return
        native = Path(self.build_lib, "perf_helper", "built")
        shutil.rmtree(native, ignore_errors=True)
        native.mkdir(parents=True)
        shutil.copy("scripts/sweep.sh", native)  # `run` needs it even without the library
        with tempfile.TemporaryDirectory() as folder:
            if sys.platform != "linux" or not make(folder, "libraries"):
                return
            for optional in ("all", f"{folder}/perf-helper-selftest"):
                make(folder, optional)
            for file in [*Path(folder).iterdir(), *map(Path, SHIPPED)]:
                if file.is_file():
                    shutil.copy(file, native)
            if Path(folder, "extensions").is_dir():
                shutil.copytree(Path(folder, "extensions"), native / "extensions")


# The library ties the wheel to the platform, but not to Python's ABI.
setup(
    cmdclass={"build_py": BuildWithLibrary},
    options={"bdist_wheel": {"plat_name": sysconfig.get_platform()}},
)
