"""The Python package, as pip installs it."""

import ast
import shutil
import sys

import pytest

from support import ROOT, shell

pytestmark = pytest.mark.xdist_group("pip")

# Dependencies and setuptools come from the test environment, so nothing is downloaded.
PIP = f"{sys.executable} -m pip -q install --no-index --no-deps --no-build-isolation --no-compile"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the project's files alone, without what make has left beside them."""
    folder = tmp_path_factory.mktemp("source")
    for name in shell("git ls-files --cached --others --exclude-standard").stdout.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit = "git -c user.name=test -c user.email=test@example.invalid commit -qm snapshot"
    shell(f"git init -q && git add -A && {commit}", folder)
    return folder


def test_a_wheel_made_from_the_source_archive_measures_and_reports(source, tmp_path):
    shell(f"{sys.executable} -m build --no-isolation -o {tmp_path}", source, CFLAGS="-O0")
    shell(f"{PIP} --target site *.whl", tmp_path)
    command = "site/bin/perf-helper"
    script = f"""
        cc -fopenmp {ROOT}/examples/kernels.c $({command} flags)
        {command} run -- ./a.out 50 2 && {command} flags"""
    done = shell(script, tmp_path, PYTHONPATH="site")
    assert "stencil" in done.stdout
    assert f"-I{tmp_path}/site/perf_helper/" in done.stdout
    assert (tmp_path / "site/perf_helper/built/perf-helper-selftest").exists()


def test_the_analyzer_installs_where_the_library_cannot_be_built(source, tmp_path):
    shell(f"{PIP} --target site git+file://{source}", tmp_path, CC="false")

    def run(command):
        return shell(command, tmp_path, check=False, PYTHONPATH="site")

    log = ROOT / "tests/commands/synthetic-run-format-1"
    assert ",ipc,0.5," in run(f"site/bin/perf-helper report --format csv {log}").stdout
    assert run("site/bin/perf-helper plan --cpu a72").stdout.startswith("COUNTER1=")
    assert "can analyse logs but not measure" in run("site/bin/perf-helper doctor").stderr
    done = run(f"{sys.executable} {ROOT}/examples/sections.py")
    assert (done.stdout, "not measured" in done.stderr) == ("total = 140000\n", True)


def test_an_old_python_is_told_what_is_needed():
    for file in ("anal/anal.py", "anal/perf_helper/__init__.py"):
        source = (ROOT / file).read_text()
        ast.parse(source, feature_version=(3, 6))
        assert "__future__" not in source
    code = "import runpy, sys; sys.version_info = (3, 6); runpy.run_path('anal/anal.py')"
    done = shell(f'{sys.executable} -c "{code}"', check=False, PYTHONPATH="anal")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs Python 3.9 or later" in done.stderr
