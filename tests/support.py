"""Builds the test programs, runs them on the host or in the emulator, and splits their logs."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests/programs"
_OURS = ("PERF_", "PAPI_", "OMP_", "COUNTER", "SLURM_", "PMI", "OMPI_", "MAKE", "MFLAGS")


def clean_environment(**settings):
    return {**{k: v for k, v in os.environ.items() if not k.startswith(_OURS)}, **settings}


def shell(script, cwd=ROOT, check=True, timeout=400, **settings):
    done = subprocess.run(
        ["sh", "-c", script],
        cwd=cwd,
        env=clean_environment(**{name: str(value) for name, value in settings.items()}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    assert not (check and done.returncode), f"{script}\n{done.stdout}\n{done.stderr}"
    return done


PERF_HELPER = f"env PYTHONPATH={ROOT}/anal {sys.executable} -m perf_helper"


def report(path, options=""):
    """The analyzer's CSV rows, by (section, metric) and then any rank and thread."""
    text = shell(f"{PERF_HELPER} report --format csv {options} {path}").stdout
    return {
        (int(row["section"]), row["metric"], *(row[k] for k in ("rank", "thread") if k in row)): row
        for row in csv.DictReader(text.splitlines())
    }


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def build(folder, cc="cc", fc="gfortran", flags="-O2"):
    """The library, its programs, `steps` and `stand_in.so`."""
    make = f"make -s -j2 O={folder} CC={cc} FC={fc} CFLAGS='{flags} -Werror'"
    everything = f"all {folder}/perf-helper-selftest"
    shell(f"{make} {'libraries' if 'sanitize' in flags else everything}")
    compile_c = f"{cc} {flags} -D_GNU_SOURCE -Wall -Wextra -Werror -I."
    link = f"-L{folder} -Wl,-rpath,{folder} -Wl,-z,now -lperf_helper"
    shell(f"{compile_c} -fopenmp {PROGRAMS}/steps.c {PROGRAMS}/mishaps.c {link} -o {folder}/steps")
    shell(f"{compile_c} -shared -fPIC {PROGRAMS}/stand_in.c -o {folder}/stand_in.so")
    return folder


@dataclass
class Block:
    header: dict
    events: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)  # by (section, thread)
    counts: dict = field(default_factory=dict)  # by (event, section, thread)
    paths: list = field(default_factory=list)  # the keys of every line that has a path
    notes: list = field(default_factory=list)  # (code, text)

    @property
    def counted(self):
        return list(dict.fromkeys(event for event, _, _ in self.counts))

    @property
    def tree(self):
        """The completed calls of each path and thread."""
        calls = Counter()
        for keys in self.paths:
            calls[keys["path"], int(keys["thread"])] += int(keys["calls"])
        return dict(+calls)

    @property
    def refused(self):
        statuses = {name: keys["status"] for name, keys in self.events.items()}
        return {name: status for name, status in statuses.items() if status != "counted"}


def assert_records_are_whole(log):
    for record in re.findall(r"^# perf_helper .*\n(?:Measured counts .*\n)*", log, re.MULTILINE):
        before, check, after = re.split(r"(?<= check=)([0-9a-f]{8})", record)
        assert zlib.crc32(f"{before}00000000{after}".encode()) == int(check, 16), record


def named(name):
    """The id that the manual promises for a name."""
    return 100 + zlib.crc32(name.encode()) % 999_999_900


def parse_blocks(log):
    """Independent of the analyzer's reader, and strict where that one is lenient."""
    blocks, open_block = [], None
    assert_records_are_whole(log)
    for line in log.split("\n"):
        if line.startswith("Measured counts"):
            pattern = r"Measured counts for (\S+) (\d+) section (\d+) thread (\d+)( rank \d+)?"
            event, *numbers, _ = re.fullmatch(pattern, line).groups()
            count, section, thread = map(int, numbers)
            assert (event, section, thread) not in open_block.counts
            open_block.counts[event, section, thread] = count
        elif line.startswith("# perf_helper "):
            words = [word.partition("=") for word in line.split(" ")[2:]]
            kind, keys = words[0][0], {key: unquote(value) for key, _, value in words}
            if kind == "begin":
                open_block = Block(keys)
            elif kind == "end":
                blocks.append(open_block)
                open_block = None
            elif kind == "event":
                open_block.events[keys["event"]] = keys
            elif kind == "note":
                open_block.notes.append((keys["note"], keys["text"]))
            elif kind == "section":
                place = (int(keys["section"]), int(keys["thread"]))
                assert place not in open_block.rows
                open_block.rows[place] = keys
            if "path" in keys:
                open_block.paths.append(keys)
    return blocks


class Outcome:
    def __init__(self, done, machine):
        self.status, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        self.machine = machine
        assert "Sanitizer" not in self.stderr and "runtime error" not in self.stderr, self.stderr

    @property
    def blocks(self):
        return parse_blocks(self.stdout)

    @property
    def log(self):
        """The one block of a program that ended well."""
        assert self.status == 0, self.stderr
        (block,) = self.blocks
        return block

    @property
    def failed_steps(self):
        return re.findall(r"^(\S+) failed$", self.stdout, flags=re.MULTILINE)

    def printed(self, key):
        return int(re.search(rf"^{key}[= ](-?\d+)$", self.stdout, flags=re.MULTILINE)[1])

    def message(self, code):
        """The one message with this code, which must be on stderr and in the log alike."""
        (text,) = re.findall(rf"^perf_helper: \[{code}\] (.*)$", self.stderr, flags=re.MULTILINE)
        assert (code, text) in self.blocks[-1].notes
        return text

    def assert_work(self, expected, block=None):
        """The log counts exactly these (section, thread) rows, each with these units of work."""
        counts = (block or self.log).counts
        found = {key[1:]: count for key, count in counts.items() if key[0] == self.machine.event}
        assert found == {place: self.machine.about(units) for place, units in expected.items()}


class Machine:
    """Where `steps` runs. `event` is the one whose count for a unit of work is known."""

    def steps(self, steps, before="", after="", **settings):
        settings = {"PERF_EVENTS": self.event, **self.settings, **settings}
        if "fork" in steps:  # LLVM's race-checking tool does not survive one
            settings["OMP_TOOL"] = "disabled"
        words = [f"{name}={value}" for name, value in settings.items() if value is not None]
        words += ["steps", *shlex.split(steps)]
        return self.run(f"{before}\nenv {shlex.join(words)} {after}")


class Host(Machine):
    event = "page-faults"

    def __init__(self, build_folder, scratch):
        self.folder, self.scratch = build_folder, scratch
        self.settings = {"WORK": "faults", "OMP_WAIT_POLICY": "passive"}

    def about(self, units):
        # New stack and code pages fault too, and after a fork so does every page written again.
        return pytest.approx(100 * units, abs=60 + units / 10)

    def run(self, script):
        path = f"{self.folder}:{os.environ['PATH']}"
        return Outcome(shell(script, self.scratch, check=False, PATH=path), self)


class Emulated(Machine):
    event = "INST_RETIRED"
    folder = "/work"

    def __init__(self, guest, read_path):
        self.guest, self.read_path, self.settings = guest, read_path, {}

    def about(self, units):
        return pytest.approx(100_000 * units, rel=0.001)

    def steps(self, steps, root=False, **others):
        return super().steps(steps if root else f"user:1000 {steps}", **others)

    def run(self, script):
        sysctl = f"perf_event_paranoid=2 kernel.perf_user_access={int(self.read_path == 'user')}"
        return Outcome(self.guest.run(f"sysctl -eqw kernel.{sysctl}\n{script}"), self)
