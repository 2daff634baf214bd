"""The sampler, on real programs. Shares are chance, so they may be off by twice their bounds."""

import math
import re
from collections import Counter

import pytest

from perf_helper.analysis import load
from perf_helper.readers import batches
from perf_helper.samples import hot
from support import ROOT, shell

PROGRAMS = ROOT / "tests/samples/programs"
SERIAL = "serial (outside all sections)"
PRELOAD = "LD_PRELOAD=/work/libperf_helper_auto.so"


def by_function(run, name):
    rows = hot.table(run)
    rows = rows[rows["name"].str.startswith(name)]
    return Counter(rows.groupby("function")["samples"].sum().to_dict())


def assert_shares(samples, expected):
    total = sum(samples[name] for name in expected)
    assert total > max(100, 0.7 * sum(samples.values()))
    for name, share in expected.items():
        error = 4 * math.sqrt(share * (1 - share) / total)
        assert samples[name] / total == pytest.approx(share, abs=error)


def assert_c_shares(run):
    region, serial = by_function(run, "main"), by_function(run, SERIAL)
    assert_shares(region, {"first": 0.3, "second": 0.2, "third": 0.5})
    assert serial.most_common(1)[0][0] == "alone"
    assert "alone" not in region and not {"first", "second", "third"} & set(serial)


def assert_fortran_shares(run):
    assert_shares(by_function(run, SERIAL), {"light": 0.25, "heavy": 0.75})
    top = hot.lines(run)[0]
    assert top.place == "heavy (shares.f90:26) [scalar]" and top.source.endswith("! heavy line")


def counted_ms(run):
    counts = run.counts[run.counts["event"] == "task-clock"]
    return dict(zip(counts["name"].str.split(r" \(").str[0], counts["value"] / 1e6))


def wall_ms(run):
    seconds = run.select("seconds")
    return dict(zip(seconds["name"].str.split(r" \(").str[0], seconds["value"] * 1e3))


def problems(run):
    return " ".join(notice.text for notice in run.notices if notice.code == "sampling")


def test_shares_by_section_of_a_loop_that_resonates_and_counts_of_serial_code(sample):
    _, run = sample("./shares_c 300", auto=True)
    assert_c_shares(run)
    # A hypervisor's stolen time is in task-clock, and not in the program's own clock.
    counted, wall = counted_ms(run), wall_ms(run)
    assert 74 < counted["serial"] < run.wall_seconds * 1e3 - wall["main"] + 10
    assert 590 < counted["main"] < 2 * wall["main"] + 10
    assert problems(run) == ""


def test_a_program_without_openmp_or_mpi_gets_a_row_and_its_shell_gets_none(sample, tmp_path):
    script = "import subprocess; subprocess.run('./shares_fortran')"
    _, run = sample(f'ls | sort; /usr/bin/python3 -Ic "{script}"', auto=True)
    assert_fortran_shares(run)
    assert list(run.sections["name"]) == [SERIAL] and len(run.profile.processes) == 1
    assert (tmp_path / "log").read_text().count("perf_helper begin") == 2  # one is Python's


@pytest.mark.parametrize("program", ["shares_c 100", "shares_fortran"])
def test_shares_on_arm64_without_privileges(emulated, guest_image, tmp_path, program):
    add_user = "mkdir -p /etc && echo somebody:x:1000:1000::/tmp:/bin/sh >/etc/passwd"
    settings = f"PERF_SAMPLE=1000 PERF_EVENTS=INST_RETIRED OMP_WAIT_POLICY=passive {PRELOAD}"
    outcome = emulated("a72").run(f"{add_user}; su somebody -c '{settings} /work/{program}'")
    (tmp_path / "log").write_text(outcome.stdout)
    run = load(tmp_path / "log", exe=guest_image.parent / program.split()[0])
    (assert_c_shares if "_c" in program else assert_fortran_shares)(run)


def test_polling_is_kept_out_of_serial_counts_or_else_declared(a72, tmp_path):
    outcome = a72.run(f"PERF_SAMPLE=100 PERF_EVENTS=INST_RETIRED {PRELOAD} polling")
    (tmp_path / "log").write_text(outcome.stdout)
    count = load(tmp_path / "log").counts.set_index("name").loc[SERIAL]
    is_cheap = a72.read_path == "user"
    assert count["value"] == pytest.approx(100e6 if is_cheap else 200e6, rel=0.01)
    assert ("polling" in count["note"]) != is_cheap


def test_a_wrapper_that_changes_namespaces_keeps_its_single_thread(sample, programs):
    source = 'int main(int n, char **v) { if (n > 1) unshare(0); system("ls /proc/$PPID/task"); }'
    shell(f"echo '{source}' | cc -w -xc - -o wrapper", programs)
    output, _ = sample("./wrapper; ./shares_c 1", auto=True, PERF_FLUSH=60)
    assert len(output.split()) == 1


def test_no_system_call_is_interrupted(sample):
    output, run = sample("./hazards sleep_often", PERF_SAMPLE=5000)
    assert output == "interrupted 0\n" and by_function(run, "")["burn"] > 100


def test_the_handler_is_hidden_and_yields_to_the_programs_own(sample):
    output, run = sample("./hazards own_handler")
    assert output == "default 1\nsignals 1\n" and "uses SIGURG itself" in problems(run)
    assert "kernel" not in hot.listing(run).caption


def test_resetting_all_signals_and_a_profiling_timer_leave_both_sides_working(sample):
    output, run = sample("./hazards own_timer")
    assert output == "signals 1\n" and by_function(run, "")["burn"] > 50


@pytest.mark.parametrize(
    "case, rate, cause",
    [("block_signals", 1000, "blocked SIGURG"), ("own_timer", "x", "PERF_SAMPLE")],
)
def test_missing_samples_are_explained(sample, case, rate, cause):
    _, run = sample(f"./hazards {case}", PERF_SAMPLE=rate)
    assert cause in problems(run) and hot.table(run).empty and counted_ms(run)[""] > 95


def test_a_killed_job_keeps_its_samples_and_time_outside_markers_is_left_out(sample):
    _, run = sample("./hazards killed outside")
    rows = hot.table(run)
    assert set(rows["section"]) == {1} and rows["samples"].sum() > 50


def test_a_forked_child_has_only_its_own_samples(sample):
    _, run = sample("./hazards in_child")
    samples = hot.table(run).groupby("section")["samples"].sum()
    assert set(samples.index) == {1, 2} and 0.6 < samples[1] / samples[2] < 1.6


def test_a_log_lists_at_most_4000_addresses_and_counts_the_rest(sample, tmp_path):
    _, run = sample("./hazards many_addresses", PERF_SAMPLE=10000)
    log = (tmp_path / "log").read_text()
    listed = [int(count) for count in re.findall(r"(?:at=|;)(\d+):", log)]
    unlisted = sum(map(int, re.findall(r"samples=1 .*unlisted=(\d+)", log)))
    assert len(listed) <= 4000 and unlisted > 0 and len(log) < 75_000
    assert "rare places" in [each.place for each in hot.lines(run)]


def test_sleep_is_a_remainder_and_not_a_line(sample):
    _, run = sample("./hazards asleep")
    rest = re.search(r"off the CPU, about (\d+)%", hot.listing(run).caption)
    assert int(rest[1]) >= 70 and hot.lines(run, by_line=False)[0].place == "burn"


def test_a_library_that_takes_the_place_of_another_has_its_own_name(sample, programs):
    for name in ("one", "two"):
        source = f"void {name}(void) {{ for (volatile long i = 0; i < 30000000; i++); }}"
        shell(f"echo '{source}' | cc -shared -fPIC -xc - -o {name}.so", programs)
    rows = hot.table(sample("./hazards plugins")[1])
    assert {("one", "one.so"), ("two", "two.so")} <= set(zip(rows["function"], rows["module"]))


def test_time_in_libm_is_shown_at_the_line_that_calls_it(sample):
    top = hot.lines(sample("./hazards use_libm")[1])[0]
    assert top.place.startswith("the math library, called from use_libm (hazards.c:")
    assert top.source.endswith("// calls libm") and top.share > 70


@pytest.mark.parametrize("case, running", [("threads_at_once", 2), ("threads_in_turn", 1)])
def test_threads_that_a_library_starts_are_counted_and_sampled(sample, case, running):
    _, run = sample(f"./hazards {case}", auto=True)
    assert 115 < counted_ms(run)["other threads"] < running * run.wall_seconds * 1e3
    assert by_function(run, "other threads")["burn"] > 60


def test_a_job_that_is_read_in_batches_has_the_same_samples(sample, tmp_path, monkeypatch):
    (tmp_path / "ranks").mkdir()
    ranks = f"for r in 0 1; do PMI_RANK=$r PERF_OUTPUT={tmp_path}/ranks/%r.log ./shares_c 10; done"
    sample(f"{ranks}; cat {tmp_path}/ranks/* >$PERF_OUTPUT", auto=True, PERF_RUN="r", PERF_PASS=1)
    whole = load(tmp_path / "ranks")
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    batched = load(tmp_path / "ranks", jobs=1)
    assert not batched.has_thread_rows and not hot.table(whole).empty
    assert hot.table(batched).equals(hot.table(whole))
