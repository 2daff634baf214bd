import json
import subprocess
import sys

import pytest

from analyzer.conftest import analyse, command, save  # noqa: F401
from support import ROOT


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The manual's synthetic A64FX log."""
    path = tmp_path_factory.mktemp("sample") / "synthetic.log"
    path.write_bytes(subprocess.check_output([sys.executable, ROOT / "docs/sample_log.py"]))
    return path


@pytest.fixture
def logs(save):  # noqa: F811
    return lambda *texts: [save(text, f"run-{n}.log") for n, text in enumerate(texts)]


@pytest.fixture
def study(logs, command):  # noqa: F811
    """The JSON of `perf-helper scaling` on these logs."""

    def run(*texts, options=()):
        status, out, err = command("scaling", "--format=json", *options, *logs(*texts))
        assert (status, err) == (0, "")
        return json.loads(out)

    return run
