"""`perf-helper run --threads`."""

from support import PERF_HELPER, parse_blocks, shell


def test_each_count_gets_a_run_folder_and_a_cut_series_resumes(app, run, tmp_path):
    app('echo "$OMP_NUM_THREADS $(cat)" >>seen; [ "$N" != 2 ] || exit 5')
    (tmp_path / "deck").write_text("deck")
    arguments = "--threads 4,1,2 -- ./app <deck"
    assert run(arguments, OMP_NUM_THREADS=9).returncode == 5
    done = run(arguments, OMP_NUM_THREADS=9)
    folders = [f"perf-helper-run-1/threads-{count}" for count in (1, 2, 4)]
    assert f"`perf-helper scaling {' '.join(folders)}`" in done.stderr
    assert (tmp_path / "seen").read_text() == "1 deck\n2 deck\n2 deck\n4 deck\n"
    logs = [log for folder in folders for log in (tmp_path / folder).glob("*/*.log")]
    assert len({parse_blocks(log.read_text())[0].header["run"] for log in logs}) == 3


def test_a_series_grows_or_is_replaced(run, runs, tmp_path):
    run("-o out --threads 1,2 -- ./app")
    grown = run("-o out --threads 2,3 -- ./app")
    assert (runs(), "out/threads-2 holds an old result" in grown.stderr) == (3, True)
    run("-o out --overwrite --threads 1,4 -- ./app")
    kept = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert (runs(), kept) == (5, ["run.json", "threads-1", "threads-4"])


def test_a_series_ends_with_its_scaling_report(app, host, tmp_path):
    app(measure=f"{host.folder}/steps init omp:$OMP_NUM_THREADS [ start:1 work:1 stop:1 ] finalize")
    done = shell(f"{PERF_HELPER} run --metrics calls -o out --threads 1,2 -- ./app", tmp_path)
    assert "2 runs, strong scaling from 1 thread" in done.stdout
