import json

import pytest

from analyzer.conftest import command, save  # noqa: F401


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
