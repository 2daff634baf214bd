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
