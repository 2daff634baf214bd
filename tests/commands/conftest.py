"""A program for `perf-helper run`, and the command itself."""

import csv
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

from perf_helper.cli import main
from support import clean_environment


@pytest.fixture
def app(host, checkout, tmp_path):
    """Writes ./app, which notes its run in ./runs, runs `first`, and measures 1,000 page faults."""
    steps = f"{host.folder}/steps start:1 work:10 stop:1 finalize 2>/dev/null"

    def write(first="", measure=steps):
        script = f"#!/bin/sh\necho run >>runs; N=$(wc -l <runs)\n{first}\nWORK=1 {measure}\n"
        (tmp_path / "app").write_text(script)
        (tmp_path / "app").chmod(0o755)

    write()
    return write


@pytest.fixture
def runs(tmp_path):
    """How often ./app has run."""
    return lambda: len((tmp_path / "runs").read_text().split())


@pytest.fixture
def synthetic_job():
    return f"{sys.executable} -S {Path(__file__).with_name('synthetic_job.py')}"


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a perf-helper command in this process, which saves starting Python and pandas."""
    monkeypatch.chdir(tmp_path)

    def call(arguments, **settings):
        environment = clean_environment(**{name: str(value) for name, value in settings.items()})
        with mock.patch.dict(os.environ, environment, clear=True):
            status = main(shlex.split(arguments))
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return call


@pytest.fixture
def run(app, cli):
    options = "--no-report --metrics page_faults_per_second"
    return lambda arguments, **settings: cli(f"run {options} {arguments}", **settings)


@pytest.fixture
def values(cli):
    """One metric's values in a report, by section and then any rank and thread."""

    def read(metric, arguments):
        rows = csv.DictReader(cli(f"report --format csv --debug {arguments}").stdout.splitlines())
        keys = ("section", "rank", "thread")
        return {
            tuple(int(row[key]) for key in keys if key in row): float(row["value"])
            for row in rows
            if row["metric"] == metric and row["value"]
        }

    return read


@pytest.fixture
def start(tmp_path):
    """Starts a shell command in a session of its own, and returns once `is_ready()`."""
    started = []

    def launch(command, is_ready, **settings):
        process = subprocess.Popen(
            f"exec {command}",
            shell=True,
            cwd=tmp_path,
            env=clean_environment(**{name: str(value) for name, value in settings.items()}),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        while not is_ready():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        return process

    yield launch
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
