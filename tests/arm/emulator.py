"""Boots real arm64 Linux, with a PMU that counts instructions exactly, and runs shell jobs."""

from __future__ import annotations

import base64
import select
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ROOT / "build/arm64"
KERNEL = Path("/usr/lib/debian-installer/images/12/arm64/text/debian-installer/arm64/linux")
CROSS_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
CC, FC = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-gfortran"

CPUS = {
    "a64fx": "a64fx",
    "a72": "cortex-a72",
    "a76": "cortex-a76",
    "graviton2": "neoverse-n1",
    "graviton3": "max,midr=0x411fd401,sve-max-vq=2,pauth=off",
    "graviton4": "max,midr=0x410fd4f0,sve-max-vq=1,pauth=off",
    "unknown-core": "cortex-a53",
    "no-pmu": "cortex-a72,pmu=off",
}

# Jobs arrive on the console in base64, ended by a dot; each is answered in one line.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/work:/bin LD_LIBRARY_PATH=/work OMP_WAIT_POLICY=passive
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
chmod 1777 /tmp
stty -echo
echo @@ready
while read -r line; do
    [ "$line" = . ] || { echo "$line" >>/job.base64; continue; }
    base64 -d /job.base64 >/job
    rm -rf /job.base64 /tmp/*
    (cd /tmp && exec sh /job) </dev/null >/out 2>/err
    echo "@@$?:$(base64 -w0 /out):$(base64 -w0 /err)"
done
"""


def missing() -> list[str]:
    """What the emulator needs and this machine lacks."""
    tools = [tool for tool in ("qemu-system-aarch64", "cpio", CC, FC) if not shutil.which(tool)]
    return tools + [str(path) for path in (KERNEL, PACKAGES) if not path.exists()]


def make_image(folder: Path, files: Iterable[Path]) -> Path:
    """An initramfs with busybox, the C, OpenMP and Fortran runtimes, and `files` in /work."""
    root = folder / "root"
    for name in ("bin", "dev", "lib", "proc", "sys", "tmp", "work"):
        (root / name).mkdir(parents=True)
    shutil.copy(next(PACKAGES.glob("**/bin/busybox")), root / "bin")
    for library in ("ld-linux-aarch64", "libc", "libm", "libgcc_s", "libgomp", "libgfortran"):
        shutil.copy(next(CROSS_LIBRARIES.glob(f"{library}.so.?")), root / "lib")
    for file in files:
        shutil.copy(file, root / "work")
    (root / "init").write_text(INIT)
    subprocess.run(
        "chmod -R a+rX . && chmod +x init && find . | cpio --quiet -o -H newc -R 0:0 >../image",
        shell=True,
        cwd=root,
        check=True,
    )
    return folder / "image"


class Guest:
    """One virtual CPU gives exact counts; with two, each picks up some of the other's."""

    def __init__(self, cpu: str, image: Path, cpus: int = 1, kernel: Path = KERNEL) -> None:
        machine = f"-M virt,gic-version=3 -cpu {CPUS[cpu]} -smp {cpus} -m 1024 -icount shift=0"
        console = "-display none -monitor none -serial stdio -nic none -no-reboot"
        command = ["qemu-system-aarch64", *machine.split(), *console.split()]
        command += ["-kernel", kernel, "-initrd", image]
        command += ["-append", "console=ttyAMA0 quiet loglevel=0 panic=-1"]
        self.qemu = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._answer(120)

    def _answer(self, timeout: float) -> bytes:
        deadline, seen = time.monotonic() + timeout, b""
        while not (b"@@" in seen and seen.endswith(b"\n")):
            ready = select.select([self.qemu.stdout], [], [], max(0, deadline - time.monotonic()))
            chunk = self.qemu.stdout.read1() if ready[0] else b""
            if not chunk:
                self.close()
                raise RuntimeError(f"the guest stopped answering after: {seen[-2000:]!r}")
            seen += chunk
        return seen.split(b"@@", 1)[1].strip()

    @property
    def alive(self) -> bool:
        return self.qemu.poll() is None

    def run(self, script: str, timeout: float = 240) -> subprocess.CompletedProcess[str]:
        """Runs a shell script as root in an empty /tmp."""
        self.qemu.stdin.write(base64.encodebytes(script.encode()) + b".\n")
        self.qemu.stdin.flush()
        status, *streams = self._answer(timeout).split(b":")
        out, err = (base64.b64decode(text).decode(errors="replace") for text in streams)
        return subprocess.CompletedProcess(script, int(status), out, err)

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.communicate()
