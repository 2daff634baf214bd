"""No report destroys a file."""

import shutil

import pytest

from analyzer.synthetic import block, row
from perf_helper.render import text
from support import ROOT


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "tests/released/a69126e/run-folder", tmp_path / "run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name", ["run.json", "pass-01-repeat-1/output.txt", "pass-01-repeat-2/node1-13377.log"]
)
def test_a_run_folders_own_files_stay(command, save, folder, name):
    before, other, link = contents(folder), save(block(row())), folder.parent / "link"
    link.symlink_to(folder / name)
    for arguments in (["report", folder], ["report", other], ["diff", folder, folder]):
        for target in (folder / name, link):
            status, _, err = command(*arguments, "-o", target)
            assert status == 1 and "would overwrite" in err
    assert contents(folder) == before


def test_a_snapshot_beside_a_log_stays(command, save):
    log, snapshot = (save(block(row()), name) for name in ("a.log", "a.log.1f.snapshot"))
    assert "would overwrite" in command("report", log, "-o", snapshot)[2]


@pytest.mark.parametrize("name", ["selftest.txt", "regions.json"])
def test_no_report_takes_a_name_that_a_run_folder_reads(command, folder, name):
    assert command("report", folder, "-o", folder / name)[0] == 1
    assert not (folder / name).exists()


def test_a_log_in_a_plain_folder_stays(command, save):
    log = save(block(row()), "logs/deep/output.txt")
    assert command("report", log.parents[1], "-o", log)[0] == 1
    assert log.read_text() == block(row())


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json", "a.html"])
def test_an_earlier_report_is_replaced(command, folder, name):
    for _ in range(2):
        assert command("report", folder, "-o", folder / name)[0] == 0


def test_running_out_of_memory_gives_one_line(command, save, monkeypatch):
    monkeypatch.setattr(text, "write", lambda *_: bytes(1 << 60))
    status, _, err = command("report", save(block(row())))
    assert (status, err.count("\n")) == (1, 1) and "out of memory. Try --jobs 1" in err


def test_a_report_that_fails_leaves_the_file_as_it_was(command, save, tmp_path, monkeypatch):
    def fill_the_disk(analysis, out, options):
        out.write("half")
        raise OSError(28, "No space left on device")

    log, report = save(block(row())), save("earlier", "report.txt")
    before = contents(tmp_path)
    assert command("report", "--section", "none such", log, "-o", report)[0] == 1
    monkeypatch.setattr(text, "write", fill_the_disk)
    assert f"cannot write {report}: No space" in command("report", log, "-o", report)[2]
    assert contents(tmp_path) == before
