import shutil
from urllib.parse import unquote

import pytest

from perf_helper import load
from support import ROOT, shell


def first_word(name):
    """A region's function, without its file and line."""
    return name.split(" (")[0]


class Bench:
    """Builds and runs the programs in a scratch folder, against one build of the libraries."""

    def __init__(self, built, folder):
        self.built, self.folder, self.log = built, folder, folder / "log"
        self.analyses = {}
        self.preload = built / "extensions/libperf_helper_auto.so"
        self.flags = f"-I{ROOT} -L{built} -Wl,-rpath,{built}"
        shutil.copytree(ROOT / "tests/ext/programs", folder, dirs_exist_ok=True)

    def shell(self, script, **settings):
        return shell(script, self.folder, **settings)

    def run(self, command, **settings):
        self.analyses = {}
        settings = {"PERF_EVENTS": "task-clock", "OMP_WAIT_POLICY": "passive", **settings}
        return self.shell(command, check=False, PERF_OUTPUT=self.log, **settings)

    def auto(self, command, **settings):
        self.log.unlink(missing_ok=True)
        return self.run(command, **{"LD_PRELOAD": self.preload, **settings})

    def lines(self, kind):
        """The keys of the log's lines of one type."""
        prefix = f"# perf_helper {kind}="
        lines = [line for line in self.log.read_text().splitlines() if line.startswith(prefix)]
        pairs = ([word.split("=", 1) for word in line.split(" ")[2:]] for line in lines)
        return [{key: unquote(value) for key, value in line} for line in pairs]

    def load(self, by="section"):
        """The analysis of the latest run."""
        if by not in self.analyses:
            self.analyses[by] = load(self.log, by=by)
        return self.analyses[by]

    def values(self, metric, by="section"):
        """By function, or by function and rank or thread."""
        table = self.load(by).select([metric])
        names = [first_word(name) for name in table["name"]]
        return dict(zip(names if by == "section" else zip(names, table[by]), table["value"]))

    def tree(self):
        analysis = self.load()
        names = {key: first_word(names[0]) for key, names in analysis.profile.names.items()}
        paths = analysis.tree["path"]
        return {"/".join(names.get(key, str(key)) for key in path) for path in paths}


@pytest.fixture
def bench(host, tmp_path):
    return Bench(host.folder, tmp_path)


@pytest.fixture
def preload(host):
    return host.folder / "extensions/libperf_helper_auto.so"
