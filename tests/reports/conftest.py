import subprocess
import sys

import pytest

from analyzer.conftest import analyse, command, save  # noqa: F401
from support import ROOT


@pytest.fixture(scope="session")
def sample_of(tmp_path_factory):
    """The README's synthetic A64FX log, for any number of ranks."""

    def written(ranks=4):
        path = tmp_path_factory.mktemp("sample") / "synthetic.log"
        script = ROOT / "docs/sample_log.py"
        path.write_bytes(subprocess.check_output([sys.executable, script, str(ranks)]))
        return path

    return written
