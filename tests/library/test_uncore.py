"""Events of other PMUs. No test here has met a memory controller: encodings are checked on
synthetic sysfs trees, and counting on the emulated core PMU and the software PMU."""

import pytest

from support import report
from sysfs_trees import PMUS, grace_tree, graviton_tree, opened, pmu, write_tree, zen4_tree

WORK = "start:1 work:100 stop:1 finalize"
UMC = "amd_umc/event=0xa,rdwrmask=1/,amd_umc/event=0xa,rdwrmask=2/"


def on_tree(host, tree, events, steps=WORK, **settings):
    """Each counter that is opened counts the 10,000 page faults of the work."""
    preload = host.folder / "stand_in.so"
    return host.steps(steps, PERF_SYSFS=tree, PERF_EVENTS=events, LD_PRELOAD=preload, **settings)


def bytes_moved(tmp_path, metric, *runs):
    """The report's bandwidth, times the logged interval."""
    (tmp_path / "log").write_text("".join(run.stdout for run in runs))
    gbs = float(report(tmp_path / "log")[1, metric]["value"])
    return gbs * 1e9 * float(runs[0].log.rows[1, 0]["host_seconds"])


def about(count):
    return pytest.approx(count, rel=0.005)


def test_zen4_opens_every_channel_of_both_sockets_once(host, tmp_path):
    run = on_tree(host, zen4_tree(tmp_path), UMC)
    calls = opened(run)
    assert sorted((call["type"], call["cpu"], call["config"]) for call in calls) == [
        (1200 + channel, 0 if channel < 12 else 96, config)
        for channel in range(24)
        for config in (0x10A, 0x20A)
    ]
    assert {(c["pid"], c["leader"], c["pinned"], c["excludes"]) for c in calls} == {(-1, -1, 1, 0)}
    assert run.log.header["cpu"] == "zen4"
    assert bytes_moved(tmp_path, "mem_read_gbs", run) == about(24 * 10_000 * 64)
    assert bytes_moved(tmp_path, "mem_gbs", run) == about(2 * 24 * 10_000 * 64)


def test_zen4_data_fabric_has_split_bit_ranges(host, tmp_path):
    events = ",".join(f"amd_df/event={0x1F + 0x40 * n:#x},umask=0x7fe/" for n in range(12))
    run = on_tree(host, zen4_tree(tmp_path, umc=False), events)
    # The event's high bits go to 32-37, and the umask's 0x7 to 24-27.
    configs = [(n // 4) << 32 | 0x700FE00 | (0x1F, 0x5F, 0x9F, 0xDF)[n % 4] for n in range(12)]
    assert [(call["config"], call["cpu"]) for call in opened(run)] == [
        (config, cpu) for config in configs for cpu in (0, 96)
    ]
    assert bytes_moved(tmp_path, "mem_read_gbs", run) == about(2 * 12 * 10_000 * 64)


def test_grace(host, tmp_path):
    events = "nvidia_scf_pmu/cmem_rd_data/,NVIDIA_SCF_PMU/cmem_wr_total_bytes/"
    run = on_tree(host, grace_tree(tmp_path), events)
    assert [(call["type"], call["cpu"], call["config"]) for call in opened(run)] == [
        (1100 + socket, 72 * socket, config) for config in (0x1A5, 0x1DB) for socket in (0, 1)
    ]
    assert bytes_moved(tmp_path, "mem_read_gbs", run) == about(2 * 10_000 * 32)
    assert bytes_moved(tmp_path, "mem_write_gbs", run) == about(2 * 10_000)


@pytest.mark.parametrize(
    ("midr", "meshes", "node"), [(0x411FD401, 1, 0x5), (0x410FD4F1, 2, 0x200)], ids=["3", "4"]
)
def test_graviton(host, tmp_path, midr, meshes, node):
    tree = graviton_tree(tmp_path, midr, meshes)
    run = on_tree(host, tree, f"arm_cmn/type={node:#x},eventid=0xd/")
    assert [call["config"] for call in opened(run)] == [0xD0000 | node] * meshes
    assert bytes_moved(tmp_path, "mem_gbs", run) == about(meshes * 10_000 * 64)


@pytest.mark.parametrize(
    ("event", "encoded"),
    [
        ("arm_cmn_1/hnf_mc_reqs/", [(1101, 0xD0005, 0)]),
        ("arm_cmn_0/hnf_mc_reqs,nodeid=8,eventid=2/", [(1100, 0x8_0002_0005, 0)]),
        ("arm_cmn_0/watchpoint,wp_val=0xff/", [(1100, 0x7770, 0xFF)]),
        ("arm_cmn_0/watchpoint/", []),
        ("arm_cmn/eventid=0x800/", []),
        ("arm_cmn/eventid=-1/", []),
    ],
)
def test_terms(host, tmp_path, event, encoded):
    run = on_tree(host, graviton_tree(tmp_path, 0x410FD4F1, 2), event)
    assert [(call["type"], call["config"], call["config1"]) for call in opened(run)] == encoded
    assert run.log.refused == ({} if encoded else {event: "bad-code"})


def test_scale_and_unit_are_logged_and_the_count_stays_raw(host, tmp_path):
    events = {"reads": "event=4", "reads.scale": "6.103515625e-5", "reads.unit": "MiB"}
    tree = write_tree(tmp_path, pmu("imc_0", 1100, 0, {"event": "config:0-7"}, events))
    log = on_tree(host, tree, "imc/reads/").log
    keys = log.events["imc/reads/"]
    assert (keys["scale"], keys["unit"], keys["scope"]) == ("6.103515625e-5", "MiB", "host")
    assert log.counts == {("imc/reads/", 1, 0): about(10_000)}


def test_only_the_first_rank_of_a_host_opens_them(host, tmp_path):
    ranks = {"OMPI_COMM_WORLD_RANK": 5, "OMPI_COMM_WORLD_LOCAL_RANK": 1, "PERF_STRICT": 1}
    run = on_tree(host, zen4_tree(tmp_path), UMC, **ranks)
    assert (opened(run), run.stderr) == ([], "")
    assert set(run.log.refused.values()) == {"other-rank"}


def test_one_unreadable_channel_withholds_the_event(host, tmp_path):
    zen4_tree(tmp_path)
    run = on_tree(host, write_tree(tmp_path, {f"{PMUS}/amd_umc_7/cpumask": ""}), UMC)
    assert run.log.counts == {}
    assert "amd_umc_7" in run.message("missing-pmu")


def test_an_absent_pmu_is_diagnosed_and_the_rest_is_counted(anywhere):
    run = anywhere.steps(WORK, PERF_EVENTS=f"arm_cmn_9/hnf_mc_reqs/,{anywhere.event}")
    assert "modprobe arm-cmn" in run.message("missing-pmu")
    run.assert_work({(1, 0): 100})


def test_the_report_gives_the_fix_in_place_of_a_bandwidth(host, tmp_path):
    run = on_tree(host, zen4_tree(tmp_path, umc=False), f"{UMC},task-clock")
    (tmp_path / "log").write_text(run.stdout)
    row = report(tmp_path / "log")[1, "mem_read_gbs"]
    assert row["value"] == ""
    assert "modprobe amd-uncore" in row["note"]


# The real core and software PMUs, given a cpumask so that they are opened host-wide.
WHOLE_HOST = f"""
mkdir -p tree/{PMUS}/whole_0 tree/{PMUS}/clock; cd tree/{PMUS}
ln -s /sys/{PMUS}/armv8_pmuv3 .; cat armv8_pmuv3/type >whole_0/type; echo 1 >clock/type
echo 0 | tee whole_0/cpumask >clock/cpumask; cd /tmp; export PERF_SYSFS=/tmp/tree
"""
INSTRUCTIONS, CLOCK = "whole/config=8/", "clock/config=0/"


def test_a_forbidden_pmu_is_diagnosed_and_the_core_is_counted(a72):
    run = a72.steps(WORK, before=WHOLE_HOST, PERF_EVENTS=f"{INSTRUCTIONS},INST_RETIRED")
    assert "sysctl kernel.perf_event_paranoid=0" in run.message("paranoid")
    assert run.log.counted == ["INST_RETIRED"]
    run.assert_work({(1, 0): 100})


def test_counted_once_however_many_threads_are_inside(a72):
    run = a72.steps(
        "team-start:1 omp:3 [ work:300 ] team-stop:1 work:300 finalize",
        before=f"{WHOLE_HOST} sysctl -qw kernel.perf_event_paranoid=0",
        PERF_EVENTS=f"INST_RETIRED,{INSTRUCTIONS},{CLOCK}",
        OMP_NUM_THREADS=3,
    )
    run.assert_work({(1, thread): 300 for thread in range(3)})
    assert run.log.header["read"] == a72.read_path
    assert [key for key in run.log.counts if key[0] == CLOCK] == [(CLOCK, 1, 0)]
    # The kernel's instructions count too.
    assert 90e6 < run.log.counts[INSTRUCTIONS, 1, 0] < 90e6 * 1.02
    seconds = float(run.log.rows[1, 0]["host_seconds"])
    assert run.log.counts[CLOCK, 1, 0] == pytest.approx(seconds * 1e9, rel=0.001)


def test_never_multiplexed(a72):
    run = a72.steps(f"hold:6 {WORK}", root=True, before=WHOLE_HOST, PERF_EVENTS=INSTRUCTIONS)
    assert (run.log.counts, run.log.refused) == ({}, {INSTRUCTIONS: "counters-busy"})


def test_withheld_while_a_thread_never_leaves(a72):
    steps = "omp:2 [ start:1 only:0 [ sleep:10 stop:1 ] ] finalize"
    run = a72.steps(steps, root=True, before=WHOLE_HOST, PERF_EVENTS=CLOCK)
    assert (run.log.counts, run.log.rows[1, 0]["gap"]) == ({}, "left-open")
