"""The files of fapp, perf stat and likwid-perfctr. These are synthetic, in the tools' layouts."""

import gzip
import math
import re
import zlib

import pytest

from analyzer.synthetic import block, codes, count, metric, row
from perf_helper.analysis import load
from perf_helper.errors import PerfHelperError
from perf_helper.model.fields import COUNT, COVERAGE
from perf_helper.readers.read import read_profile


@pytest.fixture
def read(save):
    return lambda content, cpu=None: read_profile([save(content)], cpu)


def counts_of(profile, prefix=COUNT):
    columns = {event: profile.rows.get(prefix + event, ()) for event in profile.events}
    known = {event: [each for each in own if each >= 0] for event, own in columns.items()}
    return {event: own for event, own in known.items() if own}


def fapp(counts, ticks=50_000_000):
    """Two ranks of two threads. Each thread has these counts in `solve`, and twice them in all."""
    lines = [
        ["LABEL-FAPP-info", "Name", "Value"],
        ["FAPP-info", "Type of program", "MPI & Thread (OpenMP)  2"],
        ["FAPP-info", "Timer clock frequency", 100_000_000],
        ["FAPP-info", "Vector length", 512],
        ["LABEL-FAPP-core", "Spawn", "Process", "Thread", "Node", "CMG", "Core"],
        *(["FAPP-core", 0, n // 2, n % 2, "host", n // 2, 12 + n] for n in range(4)),
        [
            "LABEL-FAPP-cpupa",
            "Level",
            "Spawn",
            "Process",
            "Thread",
            "Region_name",
            "Region_number",
            "Call",
        ],
    ]
    lines[-1] += ["CNTVCT", "PMCCNTR", *counts, "-"]
    for rank in (1, 0):
        for region, factor in ((("all", 0), 2), (("solve", 1), 1)):
            values = [factor * each for each in (1, ticks, ticks * 20, *counts.values())]
            for level, thread, times in (("Process", "-", 2), ("Thread", 0, 1), ("Thread", 1, 1)):
                own = [times * each for each in values]
                lines.append(["FAPP-cpupa", level, 0, rank, thread, *region, *own, "-"])
    return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines)


FAPP = fapp({"0x80c0": 10**9, "0x80c1": 5 * 10**8})


def test_fapp_folder(save, tmp_path):
    save(FAPP, "pa1.csv")
    save(gzip.compress(FAPP.encode()), "copy.gz")
    save(fapp({"0x03e0": 10**8}, ticks=50_200_000), "pa2.csv")  # EA_L2, which a CMG shares
    analysis = load(tmp_path)
    solve = 100 + zlib.crc32(b"solve 1") % 999_999_900
    # Four threads of (1e9 x 512 / 128 + 5e8) operations in 0.5 s; two CMGs at 32 nJ a count.
    expected = {"gflops": 36, "ghz": 2, "seconds": 0.501, "calls": 1, "l2_energy_j": 6.4}
    found = {name: metric(analysis, name, section=solve).value for name in expected}
    assert found == pytest.approx(expected, rel=0.003)
    profile = analysis.profile
    assert [each.ranks for each in profile.passes] == [(0, 1), (0, 1)]
    names = [[profile.names[section][0] for section in path] for path in profile.tree.paths]
    assert (names, profile.notices) == ([["all"], ["all", "solve 1"]], [])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FAPP.replace("\n", "\r\n"),
        FAPP.replace('"', "").replace(",", ";").replace("\n", ";;\n"),
        f"The job's \"own output\n\n{FAPP}done",
    ],
    ids=["windows", "spreadsheet", "program output"],
)
def test_fapp_as_saved(read, text):
    assert (counts_of(read(text)), read(text).notices) == (counts_of(read(FAPP)), [])


@pytest.mark.parametrize("length", [-9, FAPP.rindex('"FAPP-cpupa"')])
def test_fapp_cut_off(read, length):
    profile = read(FAPP[:length])
    assert (len(profile.rows), profile.passes[0].lost_rows, codes(profile)) == (
        7,
        True,
        {"cut-off"},
    )


PERF_TEXT = """step 5 of 5

 Performance counter stats for './solver':

          4,000.00 msec task-clock:u       #    2.000 CPUs utilized
    12,000,000,000      cycles:u           #    3.000 GHz
    18,000,000,000      armv8_pmuv3_0/event=0x8/u
            46,175      r3                 #    1.1 %  one
                                           #    2.2 %  two       ( +-  0.50% )  (25.00%)
     <not counted>      br_pred:u                                               (0.00%)
   <not supported>      branches:u

       2.000000000 seconds time elapsed
"""
PERF_CSV = """# started on Mon Jan  5 10:00:00 2026

4000.00,msec,task-clock:u,4000000000,100.00,2.000,CPUs utilized
12000000000,,cycles:u,4000000000,100.00,3.000,GHz
18000000000,,armv8_pmuv3_0/event=0x8/u,4000000000,100.00,,
46175,,r3,0.50%,1000000000,25.00,,
<not counted>,,br_pred:u,0,0.00,,
<not supported>,,branches:u,0,100.00,,
"""
PERF_JSON = "".join(
    f'{{"interval" : {second}.000000000, "counter-value" : "{value}", "unit" : "{unit}", '
    f'"event" : "{event}", "pcnt-running" : {share:.2f}, }}\n'
    for second, part in ((1, 0.2), (2, 0.8))
    for value, unit, event, share in (
        (f"{4000 * part:f}", "msec", "task-clock:u", 100),
        (f"{12e9 * part:f}", "", "cycles:u", 100),
        (f"{18e9 * part:f}", "", "instructions:u", 100),
        (f"{46175 * part:f}", "", "r3", 25),
        ("<not counted>", "", "br_pred:u", 0),
        ("<not supported>", "", "branches:u", 100),
    )
)
PERF_FORMS = {
    "text": PERF_TEXT,
    "german": PERF_TEXT.translate(str.maketrans(",.", ".,")),
    "french": PERF_TEXT.translate(str.maketrans(",.", "\u202f,")),
    "copied from a web page": PERF_TEXT.replace(" ", "\xa0"),
    "indian": PERF_TEXT.replace("12,000,000,000", "12,00,00,00,000"),
    "old": PERF_TEXT.replace("4,000.00 msec task-clock:u", "4000.000000  task-clock:u (msec)"),
    "csv": PERF_CSV,
    "csv with semicolons": PERF_CSV.replace(",", ";").replace("\n", "\r\n"),
    "csv with decimal commas": PERF_CSV.replace(".", ","),
    "json in intervals": PERF_JSON,
}


@pytest.mark.parametrize("form", PERF_FORMS)
def test_perf_stat(read, form):
    profile = read(PERF_FORMS[form], "grace")
    expected = {"task-clock": 4e9, "CPU_CYCLES": 12e9, "INST_RETIRED": 18e9}
    assert counts_of(profile) == {
        **{k: [v] for k, v in expected.items()},
        "L1D_CACHE_REFILL": [46175],
    }
    assert profile.rows[["seconds", "thread_seconds", "summed"]].values.tolist() == [[2, 4, 1]]
    coverage = counts_of(profile, COVERAGE)
    assert (coverage, profile.with_kernel) == ({"L1D_CACHE_REFILL": [0.25]}, {"L1D_CACHE_REFILL"})
    assert sorted(each.code for each in profile.refusals.values()) == [
        "not-scheduled",
        "not-supported",
    ]
    assert not profile.notices


def test_a_perf_line_that_cannot_be_read_is_named(read):
    for text in (PERF_CSV.replace("1000000000", "1E9"), PERF_TEXT.replace("46,175", "46k")):
        assert "damaged" in codes(read(text))
    assert "damaged" in codes(read(PERF_JSON.replace("msec", "Msec", 1)))


def perf(*lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f" Performance counter stats for 'a':\n\n{body}\n 2.000000000 seconds time elapsed\n"


def test_perf_groups_divide_within_themselves(analyse):
    text = perf(
        "1,000 INST_SPEC (50.10%)",
        "100 ST_SPEC (50.10%)",
        "600 LD_SPEC (49.90%)",
        "2,000 INST_SPEC (49.90%)",
    )
    analysis = analyse(text, cpu="neoverse-n2")
    store, loads = metric(analysis, "store_percentage"), metric(analysis, "load_percentage")
    assert (store.value, loads.value, loads.status) == (10, 30, "estimate")


def test_generic_events_are_the_arm_events_that_the_kernel_uses(read):
    names = {
        "branches": "BR_RETIRED",
        "L1-dcache-loads": "L1D_CACHE",
        "L1-icache-load-misses": "L1I_CACHE_REFILL",
        "LLC-loads": "LL_CACHE_RD",
        "LLC-load-misses": "LL_CACHE_MISS_RD",
        "dTLB-load-misses": "L1D_TLB_REFILL",
        "iTLB-loads": "L1I_TLB",
    }
    lines = [f"{number} {name}" for number, name in enumerate(names, 1)]
    expected = {event: [number] for number, event in enumerate(names.values(), 1)}
    # Two names of one event are two readings of it.
    profile = read(perf(*lines, "10 cache-misses", "12 L1-dcache-load-misses"), "graviton3")
    assert counts_of(profile) == {**expected, "L1D_CACHE_REFILL": [11]}


def current_perf(seconds, error, heading="'./a' (4 runs)"):
    """The default output of a recent perf on Arm, with -r."""
    return f""" Performance counter stats for {heading}:
                 0      context-switches:u   #  0.0 cs/sec  cs_per_second
     8,000,000,000      cpu-cycles           #  2.8 GHz  cycles_frequency  ( +-  0.20% )  (30.00%)
     6,000,000,000      stalled-cycles-backend  #  0.75 backend_cycles_idle  ( +- 1.00% )  (30.00%)
     6,010,000,000      stalled-cycles-backend  #  0.60 stalled_cycles_per_instruction     (23.00%)
                        TopdownL1            #  1.5 percent of slots  bad_speculation  (7.00%)
                                             #  2.5 percent of slots  frontend_bound   (7.00%)
                                             # 16.0 percent of slots  retiring         (15.00%)
                                             # 80.0 percent of slots  backend_bound    (15.00%)

       {seconds:.6f} +- {error:.6f} seconds time elapsed  ( +-  1.00% )
"""


def test_current_perf_is_one_pass_with_its_own_spread_and_topdown(analyse):
    analysis = analyse(current_perf(3, 0.03).rstrip(), cpu="neoverse-v3")
    assert (len(analysis.profile.passes), codes(analysis)) == (1, {"not-counted"})
    seconds = metric(analysis, "seconds")
    assert (seconds.value, seconds.samples, seconds.stdev) == (3, 4, 0.06)  # 0.03 x sqrt(4)
    stalls, slots = metric(analysis, "backend_stalled_cycles"), metric(analysis, "backend_bound")
    assert (stalls.value, slots.value, slots.status) == (75, 80, "estimate")
    assert "30%" in stalls.note and "as perf stat gave it" in slots.note
    assert metric(analysis, "context_switches_per_second").status == "missing"


def test_diff_uses_perfs_spread_and_no_other(command, save):
    def diff(before, after, *options):
        status, out, _ = command("diff", *options, save(before, "a.txt"), save(after, "b.txt"))
        return status, " ".join(out.split())

    assert (
        "+-2.0% 2.70 +-2.2% 1.11x faster" in diff(current_perf(3, 0.03), current_perf(2.7, 0.03))[1]
    )
    assert "one sample" not in diff(current_perf(3, 0.03), current_perf(2.7, 0.03))[1]
    assert "within spread" in diff(current_perf(3, 0.3), current_perf(2.7, 0.3))[1]
    groups = perf("90 r1b (50.10%)", "9 r71 (50.10%)", "60 r70 (49.90%)", "200 r1b (49.90%)")
    out = diff(groups, groups.replace("2.000", "1.000"))[1]
    assert "1 pass," in out and out.count("faster (one sample)") == 2
    for heading in ("'system wide'", "process id '5'"):
        window = current_perf(3, 0.03, heading)
        status, out = diff(window, window, "--fail-over", "5")
        assert (status, "same" in out.split("Warnings")[0], "fixed window" in out) == (
            3,
            False,
            True,
        )


@pytest.mark.parametrize(
    ("line", "notices"),
    [
        ("3000.00,msec,task-clock,1,100.00,1.500,CPUs_utilized", set()),
        ("3000.00,msec,task-clock,1,100.00,1.5,CPUs  CPUs_utilized", {"no-elapsed"}),  # +-3%
        (
            '{"counter-value" : "3000.000000", "unit" : "msec", "event" : "task-clock", '
            '"metric-value" : "1.500000", "metric-unit" : "CPUs  CPUs_utilized"}',
            set(),
        ),
    ],
)
def test_elapsed_time_from_cpus_utilized(read, line, notices):
    profile = read(f"{line}\n", "generic")
    assert (profile.rows["seconds"].tolist(), codes(profile)) == ([2], notices)


@pytest.mark.parametrize(
    ("text", "end"),
    [
        (PERF_CSV, "\n180"),
        (PERF_CSV, "46175,,r"),
        (PERF_CSV, "1000000000,25.0"),
        (PERF_JSON, '"r3", "pc'),
        (PERF_JSON, PERF_JSON.split("\n")[7] + "\n"),
        (PERF_TEXT, "46,1"),
    ],
    ids=["count", "event", "coverage", "json", "interval", "text"],
)
def test_perf_cut_off(read, text, end):
    assert "cut-off" in codes(read(text[: text.index(end) + len(end)]))


def test_perf_by_cpu_thread_and_socket(read):
    by_cpu = read(perf("CPU4  1 200  cycles", "CPU7  3 400  cycles"))
    assert (by_cpu.rows["thread"].tolist(), counts_of(by_cpu)) == ([4, 7], {"cycles": [1200, 3400]})
    by_thread = perf("my app-71  5  cycles", "my app-72  <not counted>  cycles", "io-73  6  cycles")
    assert counts_of(read(by_thread)) == {"cycles": [5, 6]}
    by_socket = read(perf("S0  72  100  imc/reads/", "S1  72  200  imc/reads/"))
    assert (counts_of(by_socket), by_socket.event("imc/reads/").scope) == (
        {"imc/reads/": [300]},
        "host",
    )


def test_perf_never_adds_modes_or_kinds_of_core(read):
    modes = read(perf("9 cycles", "7 cycles:u", "2 cycles:k"))
    assert counts_of(modes) == {"cycles": [7], "CYCLES:UK": [9], "CYCLES:K": [2]}
    big, little = "armv8_cortex_a76/cycles/", "armv8_cortex_a55/cycles/"
    one = read(perf(f"5 {big}", f"<not counted> {little} (0.00%)"))
    assert (one.cpu.name, counts_of(one)) == ("cortex-a76", {"CPU_CYCLES": [5]})
    both = read(perf(f"5 {big}", f"3 {little}"))
    assert (counts_of(both), "core-types" in codes(both)) == ({big: [5], little: [3]}, True)


def labelled(label, *outputs):
    """The ranks' lines in turn, as a launcher forwards them."""
    ranks = [
        [f"{label.format(rank)}{line}\n" for line in text.split("\n")]
        for rank, text in enumerate(outputs)
    ]
    return "".join(map("".join, zip(*ranks)))


@pytest.mark.parametrize(
    "label",
    ["{}: ", "[{}] ", "[1,{}]<stderr>:", "[prterun-n1-7@1,{}]<stderr>: ", "[1,{}][n1:7]<stderr>: "],
)
def test_perf_under_mpi(read, label):
    profile = read(labelled(label, perf("5 cycles"), perf("7 cycles")), "generic")
    assert [each.ranks for each in profile.passes] == [(0, 1)]
    assert (counts_of(profile), profile.notices) == ({"cycles": [5, 7]}, [])


def test_results_without_ranks_are_called_repeats(save):
    for one, other in ((perf("5 cycles"), perf("7 cycles")), (likwid(), likwid(thread=1))):
        for paths in ([save(one + other)], [save(one, "0.txt"), save(other, "1.txt")]):
            profile = read_profile(paths)
            assert (len(profile.passes), "repeats-or-ranks" in codes(profile)) == (2, True)


def test_a_total_over_threads_says_nothing_of_a_cmg(analyse):
    total = metric(analyse(perf("12,000,000 r316"), cpu="a64fx"), "cmg_read_gbs")
    assert (total.status, "once for every thread" in total.note) == ("missing", True)
    one_cpu = analyse(perf("CPU12 1,000,000 r316"), cpu="a64fx")
    assert metric(one_cpu, "cmg_read_gbs").value == pytest.approx(256e6 / 2 / 1e9)


def test_perf_cuts_cpus_utilized_at_a_decimal_comma(analyse):
    analysis = analyse("1990,00;msec;task-clock;1990000000;100,00;1;CPUs utilized\n")
    assert (metric(analysis, "seconds").status, "no-elapsed" in codes(analysis)) == (
        "missing",
        True,
    )


@pytest.mark.parametrize(
    "run",
    [
        "{0}000.00,msec,task-clock,1,100.00,1.000,CPUs utilized\n{0}0,,faults,1,100.00,,\n",
        "{0}000000000,,task-clock,1,100.00,1.000,CPUs utilized\n{0}0,,faults,1,100.00,,\n",
        "0.500000000,0,,faults,1,100.00,,\n{0}.000000000,{0}0,,faults,1,100.00,,\n",
        "# time counts unit events\n 0.500000000 0 faults\n {0}.000000000 {0}0 faults\n",
    ],
    ids=["csv", "csv in nanoseconds", "csv in intervals", "text in intervals"],
)
def test_appended_perf_runs_keep_their_own_times(read, run):
    profile = read(run.format(1) + run.format(3))
    assert profile.rows["seconds"].tolist() == [1, 3]
    assert counts_of(profile)["page-faults"] == [10, 30]


def test_perf_groups_in_csv_are_one_run(read):
    rows = [f"S{n},4,{n + 1},,{event},1,50.00,,\n" for n in (0, 1) for event in ("r8", "r8")]
    profile = read("".join(rows))
    assert (len(profile.passes), counts_of(profile)) == (1, {"INST_RETIRED": [1, 2]})


def test_one_time_for_all_threads_shows_no_balance(analyse):
    by_perf = perf("a-71 500.00 msec task-clock", "a-72 20.00 msec task-clock")
    by_likwid = (
        "Group 1: Custom\n| Event | Counter | Core 0 | Core 1 |\n"
        "| Runtime (RDTSC) [s] | TSC | 2 | 2 |\n| CPU_CYCLES | PMC0 | 500 | 20 |\n"
    )
    for text in (by_perf, by_likwid):
        analysis = analyse(text)
        assert metric(analysis, "seconds").value == 2
        threads = analyse(text, by="thread").metrics
        notes = [metric(analysis, name).note for name in ("imbalance", "thread_imbalance")]
        notes += threads.loc[threads["metric"] == "seconds", "note"].tolist()
        assert notes == ["the tool gave one elapsed time for all threads"] * 4


def test_perf_memory_controllers_by_number(analyse):
    reads = [f"1,000,000,000 nvidia_scf_pmu_{socket}/cmem_rd_data/" for socket in (0, 1)]
    writes = "10,000,000,000 nvidia_scf_pmu_0/cmem_wr_total_bytes/"
    one = analyse(perf(reads[0], writes), cpu="grace")
    assert metric(one, "mem_gbs").value == (32 + 10) / 2
    assert any("covers nvidia_scf_pmu_0, and no other" in each.text for each in one.notices)
    both = analyse(perf(*reads, writes), cpu="grace")
    assert (metric(both, "mem_read_gbs").value, metric(both, "mem_gbs").status) == (32, "missing")


def test_perf_codes_in_decimal(read):
    assert counts_of(read(perf("5 armv8_pmuv3_0/event=17/"), "grace")) == {"CPU_CYCLES": [5]}


def test_what_stands_around_perfs_counts(read):
    expected = counts_of(read(PERF_TEXT))
    for line in ("12,ms,solve,200,100\n", "run1,ms,solve,200,100\n"):
        assert counts_of(read(line + PERF_TEXT)) == counts_of(read(line + PERF_CSV)) == expected
    table = perf("5 cycles", "# Table of individual measurements:", "1.9000 (-0.1000) ##")
    assert not read(table, "generic").notices


def test_diff_takes_a_cpu_for_each_run(save, command):
    before = save(perf("1,000,000,000 r80c0", "0 r80c1"), "before.txt")
    after = save(perf("2,000,000,000 r80c0", "0 r80c1"), "after.txt")
    status, out, _ = command("diff", "--detail", "--cpu", "a64fx,grace", before, after)
    assert (status, "differ: a64fx, then grace" in out) == (0, True)
    # An SVE count is four operations at 512 bits, and one at 128.
    assert re.search(r"gflops +2\.00 +1\.00", out), out


LIKWID_TABLES = """CPU name:\tunknown
CPU type:\tFujitsu A64FX
CPU clock:\t0.00 GHz
Region solve, Group 1: DATA
+-------------------+-------------+-------------+
|    Region Info    | HWThread 12 | HWThread 13 |
+-------------------+-------------+-------------+
| RDTSC Runtime [s] |    0.000476 |    0.000500 |
|     call count    |           3 |           3 |

|     Event    | Counter | HWThread 12 |  HWThread 13 |
| INST_RETIRED |   PMC0  |      800000 | 1.200000e+06 |
|  CPU_CYCLES  |   PMC1  |      900000 |      1000000 |

|       Event       | Counter |   Sum   |   Min  |   Max   |   Avg   |
| INST_RETIRED STAT |   PMC0  | 2000000 | 800000 | 1200000 | 1000000 |

|        Metric       | HWThread 12 | HWThread 13 |
| Runtime (RDTSC) [s] |      0.0005 |      0.0005 |

Region solve, Group 2: L2
|    Region Info    | HWThread 12 | HWThread 13 |
| RDTSC Runtime [s] |    0.000480 |    0.000490 |
|     call count    |           3 |           3 |
|       Event      | Counter | HWThread 12 |  HWThread 13 |
| L1D_CACHE_REFILL |   PMC0  |          70 | 1.844674e+19 |
+------------------+---------+-------------+--------------+
"""
LIKWID_CSV = """STRUCT,Info,3,,,
CPU type:,Fujitsu A64FX,,,,
TABLE,Region solve,Group 1 Raw,DATA,2,
Region Info,HWThread 12,HWThread 13,,,
RDTSC Runtime [s],0.000476,0.000500,,,
call count,3,3,,,
Event,Counter,HWThread 12,HWThread 13,,
INST_RETIRED,PMC0,800000,1200000,,
CPU_CYCLES,PMC1,900000,1000000,,
TABLE,Region solve,Group 1 Raw STAT,DATA,2,
Event,Counter,Sum,Min,Max,Avg
INST_RETIRED STAT,PMC0,2000000,800000,1200000,1000000
TABLE,Region solve,Group 2 Raw,L2,1,
Region Info,HWThread 12,HWThread 13,,,
RDTSC Runtime [s],0.000480,0.000490,,,
call count,3,3,,,
Event,Counter,HWThread 12,HWThread 13,,
L1D_CACHE_REFILL,PMC0,70,1.844674e+19,,
"""


@pytest.mark.parametrize("text", [LIKWID_TABLES, LIKWID_CSV], ids=["tables", "csv"])
def test_likwid_regions(read, text):
    profile = read(text)
    assert (profile.cpu.name, list(profile.names.values())) == ("a64fx", [("solve",)])
    # The two groups took turns: the region's time is their sum, and counts are scaled up to it.
    assert profile.rows[["pass", "thread", "calls"]].values.tolist() == [
        [number, thread, 6] for number in (0, 1) for thread in (12, 13)
    ]
    assert profile.rows["seconds"].tolist() == pytest.approx([0.000956, 0.00099] * 2)
    assert counts_of(profile) == {
        "CPU_CYCLES": pytest.approx([9e5 * 956 / 476, 1e6 * 990 / 500]),
        "INST_RETIRED": pytest.approx([8e5 * 956 / 476, 1.2e6 * 990 / 500]),
        "L1D_CACHE_REFILL": pytest.approx([70 * 956 / 480]),
    }
    assert ["wrapped" in each.text for each in profile.notices] == [True]


def likwid(region="solve", thread=0):
    return (
        f"Region {region}, Group 1: DATA\n| Region Info | HWThread {thread} |\n"
        "| RDTSC Runtime [s] | 2.0 |\n| call count | 1 |\n"
        f"| Event | Counter | HWThread {thread} |\n| CPU_CYCLES | PMC0 | 4000 |\n+---+\n"
    )


def test_likwid_on_neoverse_v2(analyse):
    def on_v2(*rows):
        table = "".join(f"| {event} | X | {first} | {second} |\n" for event, first, second in rows)
        return (
            "CPU type:\tNvidia Grace\nRegion a, Group 1: MEM\n| Region Info | Core 0 | Core 1 |\n"
            "| RDTSC Runtime [s] | 2.0 | 2.0 |\n| call count | 1 | 1 |\n"
            f"| Event | Counter | Core 0 | Core 1 |\n{table}+---+\n"
        )

    memory = on_v2(("CMEM_RD_DATA", 0, 10**9), ("CMEM_WR_TOTAL_BYTES", 0, 8 * 10**9))
    assert metric(analyse(memory), "mem_gbs").value == (32 + 8) / 2
    # LIKWID calls Graviton4 a Grace too. One of these counters has wrapped around at 48 bits.
    wrapped = on_v2(("CPU_CYCLES", 2**48, 5 * 10**9), ("INST_RETIRED", 10**9, 10**9))
    analysis = analyse(wrapped, cpu="graviton4")
    assert (metric(analysis, "seconds").status, codes(analysis)) == ("ok", {"wrapped"})
    assert count(analysis, "CPU_CYCLES").status == "suspect"
    assert "wrapped around" in metric(analysis, "ipc").note


def test_likwid_under_mpi(read):
    output = likwid("a|b|c") + likwid("io")
    profile = read(labelled("{}: ", output, output))
    assert sorted(profile.names.values()) == [("a|b|c",), ("io",)]
    assert ([each.ranks for each in profile.passes], len(profile.rows)) == ([(0, 1)], 4)


def test_likwid_groups_share_the_runs_time(analyse):
    analysis = analyse(
        "".join(
            f"Group {group}: Custom\n| Event | Counter | Core 0 |\n"
            f"| Runtime (RDTSC) [s] | TSC | {seconds} |\n"
            f"| CPU_CYCLES | PMC0 | {seconds * 2e9:e} |\n"
            f"| EVENT_{group} | PMC1 | 0 |\n"
            for group, seconds in enumerate((3, 1, 0), 1)
        )
    )
    ghz = metric(analysis, "ghz")
    assert (metric(analysis, "seconds").value, ghz.value, ghz.status) == (4, 2, "estimate")


@pytest.mark.parametrize(
    ("text", "end"),
    [
        (LIKWID_CSV, "900000,100"),
        (LIKWID_CSV, "1200000,,\n"),
        (LIKWID_CSV, "1200000,,\nCPU_"),
        (LIKWID_TABLES, "900000 |      100"),
        (LIKWID_TABLES, "1.200000e+06 |\n"),
    ],
    ids=[
        "csv in a count",
        "csv after a row",
        "csv in a name",
        "table in a count",
        "table after a row",
    ],
)
def test_likwid_cut_off(read, text, end):
    profile = read(text[: text.index(end) + len(end)])
    assert (counts_of(profile), "cut-off" in codes(profile)) == (
        {"INST_RETIRED": [8e5, 12e5]},
        True,
    )


def test_likwid_without_markers(analyse):
    analysis = analyse(
        "Group 1: Custom\n| Event | Counter | Core 0 |\n"
        "| Runtime (RDTSC) [s] | TSC | 2.000000e+00 |\n"
        "| CPU_CYCLES | PMC0 | 5000000000 |\n| NEW_EVENT | PMC1 | nil |\n| OTHER | PMC2 | 4 |\n"
    )
    assert (metric(analysis, "ghz").value, metric(analysis, "ghz").name) == (2.5, "all")
    raw = analysis.counts.set_index("event")["value"]
    assert (raw["OTHER"], math.isnan(raw["NEW_EVENT"]), "no-cpu" in codes(analysis)) == (
        4,
        True,
        True,
    )


def test_a_report_is_of_one_tool(save, tmp_path):
    save(PERF_TEXT, "perf.txt")
    save(PERF_TEXT + block(row({"CPU_CYCLES": 5})))
    profile = read_profile([tmp_path])
    assert (counts_of(profile), codes(profile)) == ({"CPU_CYCLES": [5]}, {"other-tool"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FAPP.replace('"1000000000"', '"1E+09"'), "spreadsheet"),
        (FAPP[: FAPP.index('"LABEL-FAPP-cpupa')], "-Icpupa"),
        (PERF_CSV.replace("12000000000", "1.2E+10"), "spreadsheet"),
        (PERF_CSV.replace("46175", '"46,175"'), "spreadsheet"),
        (perf(), "has no counts"),
        ("Stage 1 (Topdown metrics)\n=====\n", "holds topdown-tool's metrics"),
        ("step 1... " + PERF_CSV.split("\n", 2)[2], "Other output has run into"),
        (PERF_CSV.replace(",", ":"), "separated by ':'"),
        (PERF_CSV.replace(",", " "), "separated by ' '"),
        ("".join(f"{stamp},5,,r8,1,100.00,,\n" for stamp in (1.0, 2.1, 2.0)), "told apart"),
        (
            "".join(f"5,,{e},1,100.00,,\n" for e in ("r8", "task-clock", "r9", "task-clock")),
            "told apart",
        ),
        (LIKWID_CSV.replace("800000", "8.01235E+11"), "spreadsheet"),
        (likwid() + "text" + likwid("io"), "without its `Group` heading"),
        (labelled("node1 ", likwid()), "a prefix other than"),
        (LIKWID_CSV.replace("800000", '"800,000"'), "spreadsheet"),
        (LIKWID_TABLES[: LIKWID_TABLES.index("Region")], "must call the markers"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_true_reason(read, text, message):
    with pytest.raises(PerfHelperError, match=message):
        read(text)
