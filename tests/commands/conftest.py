"""A program for `perf-helper run`, and the command itself."""

import pytest

from support import PERF_HELPER, shell


@pytest.fixture
def app(host, checkout, tmp_path):
    """Writes ./app, which notes its run in ./runs, runs `first`, and measures 1,000 page faults."""

    def write(first="", measure=f"{host.folder}/steps start:1 work:10 stop:1 finalize"):
        script = f"#!/bin/sh\necho run >>runs; N=$(wc -l <runs)\n{first}\nWORK=1 {measure}\n"
        (tmp_path / "app").write_text(script)
        (tmp_path / "app").chmod(0o755)

    write()
    return write


@pytest.fixture
def run(app, tmp_path):
    def run(arguments, **settings):
        options = "--no-report --metrics page_faults_per_second"
        return shell(f"{PERF_HELPER} run {options} {arguments}", tmp_path, False, **settings)

    return run


@pytest.fixture
def runs(tmp_path):
    """How often ./app has run."""
    return lambda: len((tmp_path / "runs").read_text().split())
