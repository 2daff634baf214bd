#!/usr/bin/env python3
"""Writes a synthetic run folder of `run --auto` on A64FX, for a job of any size.

In each step of the job, every rank runs its regions and then waits for the others in MPI. One
host is slower than the rest. No count was measured.
"""

from __future__ import annotations

import argparse
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# The default passes on A64FX, with each event's count for a cycle.
PASSES = (
    {
        "CPU_CYCLES": 1.0,
        "0INST_COMMIT": 0.6,
        "BR_COMP_WAIT": 0.01,
        "EU_COMP_WAIT": 0.2,
        "FL_COMP_WAIT": 0.15,
        "LD_COMP_WAIT": 0.3,
        "ROB_EMPTY": 0.02,
        "SINGLE_MOVPRFX_COMMIT": 0.01,
        "UOP_ONLY_COMMIT": 0.02,
    },
    {
        "CPU_CYCLES": 1.0,
        "FP_FIXED_OPS_SPEC": 0.1,
        "FP_SCALE_OPS_SPEC": 0.5,
        "INST_RETIRED": 0.9,
        "L1D_CACHE_REFILL": 0.01,
        "L2D_CACHE_MIBMCH_PRF": 0.0002,
        "L2D_CACHE_REFILL": 0.004,
        "L2D_CACHE_WB": 0.001,
        "L2D_SWAP_DM": 0.0003,
    },
    {
        "CPU_CYCLES": 1.0,
        "0INST_COMMIT": 0.6,
        "1INST_COMMIT": 0.14,
        "2INST_COMMIT": 0.1,
        "3INST_COMMIT": 0.08,
        "LD_COMP_WAIT": 0.3,
        "LD_COMP_WAIT_L1_MISS": 0.22,
        "LD_COMP_WAIT_L2_MISS": 0.15,
        "LD_COMP_WAIT_PFP_BUSY": 0.01,
    },
)
HERTZ = 2e9
STEPS = 100
RANKS_PER_HOST = 4
SLOW_HOST, SLOWDOWN = 1, 1.3
NOISE = 0.02  # between threads, ranks and passes
BARRIER_SHARE = 0.05  # of a region's time
START_SECONDS, MEASURING_SECONDS = 0.5, 0.01
KINDS = ("", "region", "mpi", "measuring")  # as the library numbers them
BUILD, PROGRAM = 1234567890, "/home/user/job/app"


def section_id(name: str, kind: str = "") -> int:
    return 100 + (zlib.crc32(name.encode()) + KINDS.index(kind)) % 999_999_900


def offset(region: int) -> int:
    return 0x1200 + 0x140 * region


def address(region: int) -> str:
    return f"{BUILD}:app+{offset(region):#x}"


def call_times(seconds: float, calls: int = STEPS) -> str:
    mean = seconds / calls
    spread = NOISE * mean if calls > 1 else 0
    return f"shortest={mean - spread:.9f} longest={mean + spread:.9f}"


class Log:
    """One process's log, in format 2 with PERF_COMPACT."""

    region_prefix = ""

    def __init__(self, rank: int, process: int) -> None:
        self.rank, self.block = rank, zlib.crc32(process.to_bytes(8, "little"))
        self.records: list[bytes] = []

    def add(self, keys: str, name: str = "", count_lines: str = "") -> None:
        before = f"# perf_helper {keys} block={self.block:08x} check=".encode()
        after = f"{name and ' name='}{name} rank={self.rank}\n{count_lines}".encode()
        check = zlib.crc32(before + b"00000000" + after)
        self.records.append(b"%s%08x%s" % (before, check, after))

    def row_keys(self, name: str, thread: int, seconds: float, calls: int, kind: str = "") -> str:
        section = section_id(name, kind)
        return (
            f"section={section} thread={thread} calls={calls} seconds={seconds:.9f} "
            f"node={4 + self.rank % RANKS_PER_HOST} self=all path={section} "
            f"{call_times(seconds, calls)}"
        )

    def add_program(self, regions: int) -> None:
        self.add("auto=1 concurrent=0 other_threads_cpu_seconds=0.000000000 mpi=seen")
        self.add(f"module={BUILD} size=90000 modified=1798000000000000000 file={PROGRAM}")
        for region in range(regions):
            start = offset(region)
            self.add(
                f"region={address(region)} module={BUILD} offset={start:#x} caller={start + 200:#x}"
            )

    def add_thread(self, thread: int, cpu: int) -> None:
        role = "worker" if thread else "serial"
        self.add(f"thread={thread} role={role} cpus={cpu} involuntary_switches=3")

    def add_time(self, kind: str, name: str, seconds: float, calls: int, span: str) -> None:
        keys = self.row_keys(name, 0, seconds, calls, kind)
        self.add(f"{keys} kind={kind} {span} gap=time-only", name)

    def add_region(
        self, name: str, thread: int, seconds: float, more: str, counts: dict[str, int]
    ) -> None:
        keys = self.row_keys(name, thread, seconds, STEPS, "region")
        listed = ";".join(f"{event}:{count}" for event, count in counts.items())
        waited = BARRIER_SHARE * seconds
        self.add(f"{keys} kind=region {more} barrier_seconds={waited:.9f} counts={listed}", name)


class ReleasedLog(Log):
    """The same in format 1, as release 1b24ad6 wrote it: facts are sections with made-up names."""

    region_prefix = "omp-region:"

    def add_program(self, regions: int) -> None:
        names = [f"omp-file:{BUILD}:90000:1798000000000000000:77:0:{PROGRAM}"]
        names += [f"omp-caller:{address(n)}:{offset(n) + 200:#x}" for n in range(regions)]
        for name in names:
            self.add_time("", name, 0, 1, f"first={START_SECONDS:.9f} last={START_SECONDS:.9f}")

    def add_thread(self, thread: int, cpu: int) -> None:
        pass

    def add_time(self, kind: str, name: str, seconds: float, calls: int, span: str) -> None:
        name = "omp-measuring" if kind == "measuring" else name
        self.add(f"{self.row_keys(name, 0, seconds, calls)} {span} gap=time-only", name)

    def add_region(
        self, name: str, thread: int, seconds: float, more: str, counts: dict[str, int]
    ) -> None:
        place = f"section {section_id(name)} thread {thread} rank {self.rank}"
        lines = "".join(f"Measured counts for {event} {n} {place}\n" for event, n in counts.items())
        self.add(f"{self.row_keys(name, thread, seconds, STEPS)} {more}", name, lines)

    def add_waits(self, thread: int, seconds_by_region: dict[str, float]) -> None:
        for name in ("omp-barrier", "omp-join"):
            waits = {key: BARRIER_SHARE * each / 2 for key, each in seconds_by_region.items()}
            section, first_parent = section_id(name), section_id(next(iter(waits)))
            self.add(
                f"section={section} thread={thread} calls={STEPS * len(waits)} "
                f"seconds={sum(waits.values()):.9f} node={4 + self.rank % RANKS_PER_HOST} "
                f"parent={first_parent} parents=many self=all gap=time-only",
                name,
            )
            for region, seconds in waits.items():
                self.add(
                    f"path={section_id(region)}/{section} thread={thread} calls={STEPS} "
                    f"seconds={seconds:.9f} {call_times(seconds)}"
                )


@dataclass(frozen=True)
class Job:
    ranks: int
    threads: int = 12
    regions: int = 40
    log_format: int = 2
    seed: int = 1

    @property
    def run_id(self) -> str:
        return f"{self.seed:016x}"

    def write(self, folder: Path, one_file_a_pass: bool = False) -> Path:
        for number in range(1, len(PASSES) + 1):
            pass_folder = folder / f"pass-{number:02}-repeat-1"
            pass_folder.mkdir(parents=True)
            (pass_folder / "output.txt").touch()
            for name, text in self._logs(number):
                path = pass_folder / ("all.log" if one_file_a_pass else name)
                path.parent.mkdir(exist_ok=True)
                with path.open("ab") as file:
                    file.write(text)
        record = {
            "format": self.log_format,
            "version": "0.1.0",
            "run": self.run_id,
            "began": "2026-01-01 00:00 UTC",
            "identity": {"command": ["synthetic"], "cpu": "a64fx", "auto": True},
            "passes": [list(events) for events in PASSES],
            "notes": ["The counts of this run are synthetic."],
            "finished": True,
        }
        prefix = self._log_type.region_prefix
        names = {
            prefix + address(n): f"kernel{n} (app.c:{10 * n + 5})" for n in range(self.regions)
        }
        (folder / "run.json").write_text(json.dumps(record, indent=2))
        (folder / "regions.json").write_text(json.dumps(names, indent=2))
        return folder

    @property
    def _log_type(self) -> type[Log]:
        return ReleasedLog if self.log_format == 1 else Log

    def _logs(self, pass_number: int) -> Iterator[tuple[str, bytes]]:
        """Each rank's file name within the pass's folder, and its log."""
        has_host_folders = self.log_format > 1 and self.ranks > RANKS_PER_HOST
        for rank in range(self.ranks):
            host = f"node{rank // RANKS_PER_HOST:05}"
            pid = 1000 * pass_number + rank % RANKS_PER_HOST
            name = f"{host}/{host}-{pid}.log" if has_host_folders else f"{host}-{pid}.log"
            yield name, self._log(pass_number, rank, f"host={host} pid={pid}")

    def _log(self, pass_number: int, rank: int, place: str) -> bytes:
        events = PASSES[pass_number - 1]
        random = np.random.default_rng([self.seed, pass_number, rank])
        usual = 10 / np.arange(1, self.regions + 1)  # seconds in each region
        slowdown = SLOWDOWN if rank // RANKS_PER_HOST == SLOW_HOST else 1
        serial = usual * slowdown * random.uniform(1, 1 + NOISE, self.regions)
        # The serial thread enters a region first, and leaves it last.
        seconds = serial * random.uniform(1 - NOISE / 10, 1, (self.threads, self.regions))
        seconds[0] = serial
        rates = list(events.values()) * random.uniform(1 - NOISE, 1, (*seconds.shape, len(events)))
        rates[..., 0] = 1
        counts = (HERTZ * seconds[..., None] * rates).astype(np.int64)
        loop_seconds = usual.sum() * SLOWDOWN * (1 + 2 * NOISE)
        loop_end = START_SECONDS + loop_seconds + MEASURING_SECONDS

        process = (self.seed << 48) + (pass_number << 32) + rank
        log = self._log_type(rank, process)
        log.add(
            f"begin format={self.log_format} version=0.1.0 cpu=a64fx midr=0x461f0010 sve_bits=512 "
            f"{place} run={self.run_id} pass={pass_number}.1.000000 process={process:016x} phase=1 "
            f"ranks={self.ranks} began={1798000000 + 1000 * pass_number}.000000000 "
            f"wall_seconds={loop_end + 0.2:.9f} cpu_seconds={loop_end * self.threads:.9f} "
            f"read=syscall pair_ns=2100 team_size={self.threads} wait=passive"
        )
        for event in events:
            log.add(f"event={event} status=counted")
        log.add_program(self.regions)

        names = [log.region_prefix + address(region) for region in range(self.regions)]
        span = f"first={START_SECONDS:.9f} last={loop_end:.9f}"
        for thread in range(self.threads):
            log.add_thread(thread, cpu=12 + rank % RANKS_PER_HOST * self.threads + thread)
            more = span
            if thread == 0:
                more += " serial=1 other_cpu_seconds=0.000010000 probed_seconds=0.010000000"
                log.add_time("mpi", "MPI_Init", 0.4, 1, "first=0.010000000 last=0.410000000")
                log.add_time("mpi", "MPI_Allreduce", loop_seconds - serial.sum(), STEPS, span)
                calls = STEPS * self.regions
                log.add_time("measuring", "measuring", MEASURING_SECONDS, calls, span)
            times = dict(zip(names, seconds[thread].tolist()))
            for name, values in zip(names, counts[thread].tolist()):
                log.add_region(name, thread, times[name], more, dict(zip(events, values)))
            if isinstance(log, ReleasedLog):
                log.add_waits(thread, times)
        log.add(f"end records={len(log.records)}")
        return b"".join(log.records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ranks", type=int)
    parser.add_argument("--threads", type=int, default=Job.threads)
    parser.add_argument("--regions", type=int, default=Job.regions)
    parser.add_argument("--log-format", type=int, choices=(1, 2), default=Job.log_format)
    parser.add_argument("--seed", type=int, default=Job.seed)
    parser.add_argument("--one-file-a-pass", action="store_true")
    args = parser.parse_args()
    job = Job(args.ranks, args.threads, args.regions, args.log_format, args.seed)
    job.write(args.folder, args.one_file_a_pass)


if __name__ == "__main__":
    main()
