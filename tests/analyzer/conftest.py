from pathlib import Path

import pytest

from perf_helper.analysis import load
from perf_helper.cli import main


@pytest.fixture
def sample():
    return Path(__file__).parent / "fixtures" / "format1.log"


@pytest.fixture
def save(tmp_path):
    def write(content, name="synthetic.log"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def analyse(save):
    return lambda content, **options: load(save(content), **options)


@pytest.fixture
def command(capsys):
    """Runs perf-helper in this process, and gives its status, stdout and stderr."""
    return lambda *arguments: (main([str(each) for each in arguments]), *capsys.readouterr())
