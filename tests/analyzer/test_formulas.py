"""The built-in formulas, against worked and published values."""

from pathlib import Path

import pytest

from analyzer import worked_values as worked
from analyzer.synthetic import block, metric, process, row
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, event_table, find_cpu
from perf_helper.reference import COMMAND, reference_page
from sysfs_trees import grace_tree


@pytest.fixture
def derive_all(analyse):
    def derive(name, midr=None, without=()):
        events = event_table(find_cpu(name, midr and int(midr, 16))).events
        counts = {
            event: value * worked.MILLION
            for event, value in worked.COUNTS.items()
            if event in events and event not in without
        }
        times = {"seconds": worked.SECONDS, "host_seconds": 0.0025}
        own = row(counts, calls=4, node=0, path=1, shortest=0.0001, longest=0.0009, **times)
        nested = row(section=2, seconds=0.0005, path="1/2")
        sve_bits = 128 if name == "generic" and midr else None
        log = process(own, nested, cpu=name, midr=midr, pair_ns=4000, sve_bits=sve_bits)
        metrics = analyse(log).metrics.query("section == 1")
        return dict(zip(metrics["metric"], metrics["value"]))

    return derive


@pytest.mark.parametrize(("name", "midr"), worked.EXPECTED)
def test_every_formula_gives_its_worked_value(derive_all, name, midr):
    expected = worked.table(worked.EXPECTED[name, midr])
    assert derive_all(name, midr) == pytest.approx(expected, nan_ok=True)


def test_every_cpu_has_worked_values():
    assert {name for name, _ in worked.EXPECTED} == set(cpu_names())


@pytest.mark.parametrize(
    ("name", "midr"), [key for key in worked.EXPECTED if "neoverse" in key[0]][1:]
)
def test_topdown_adds_up_without_stall_slot(derive_all, name, midr):
    values = derive_all(name, midr, without=["STALL_SLOT"])
    parts = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
    assert sum(values[part] for part in parts) == pytest.approx(100)


@pytest.mark.parametrize("group", ["cycle_accounting", "mix_tree"])
def test_a64fx_trees_add_up(derive_all, group):
    values = {**derive_all("a64fx"), "": 100}
    tree = load_catalog(find_cpu("a64fx")).select(group)
    for parent in {node.parent for node in tree}:
        children = [values[node.name] for node in tree if node.parent == parent]
        assert sum(children) == pytest.approx(values[parent]), parent


@pytest.mark.parametrize("name", cpu_names())
def test_formulas_use_only_verified_events_of_their_core(name):
    cpu = find_cpu(name)
    for each in load_catalog(cpu).metrics.values():
        assert each.meaning and each.unit and each.source
        for formula in each.formulas:
            assert all(event_table(cpu).events[event].verified for event in formula.events)


def traffic(cpu, counts):
    """Millions of events that a host counted in a millisecond."""
    counts = {event: value * worked.MILLION for event, value in counts.items()}
    return block(row(counts, host_seconds=0.001), cpu=cpu)


def cmn(node, **events):
    codes = {"requests": 0xD, "retries": 0xC}
    return {f"arm_cmn/type={node},eventid={codes[key]}/": value for key, value in events.items()}


def fabric(*masks):
    return {f"amd_df/event={31 + 64 * n},umask={mask}/": 1 for n in range(12) for mask in masks}


REMOTE = {"arm_cmn/type=0x103,eventid=0x56/": 2}
GRACE = {"nvidia_scf_pmu/cmem_rd_data/": 1, "nvidia_scf_pmu/cmem_wr_total_bytes/": 8}
MEMORY_CAVEATS = ("retried", "counts twice", "other socket's memory", "GPUs")


@pytest.mark.parametrize(
    ("cpu", "counts", "gbs", "caveats"),
    [
        ("graviton3", cmn(5, requests=5, retries=1), 4 * 64, []),
        ("graviton3", cmn(5, requests=5), 5 * 64, ["retried"]),
        ("graviton4", {**cmn(512, requests=5, retries=1), **REMOTE}, 4 * 64 - 2 * 32, []),
        ("graviton4", cmn(512, requests=5, retries=1), 4 * 64, ["counts twice"]),
        ("graviton4", cmn(512, requests=5), 5 * 64, ["retried", "counts twice"]),
        ("zen4", fabric("0xffe", "0xfff"), 24 * 64, []),
        ("zen4", fabric("0x7fe", "0x7ff"), 24 * 64, ["other socket's memory"]),
        ("grace", GRACE, 32 + 8, ["GPUs"]),
    ],
)
def test_memory_traffic_says_what_its_events_get_wrong(analyse, cpu, counts, gbs, caveats):
    found = metric(analyse(traffic(cpu, counts)), "mem_gbs")
    assert found.value == pytest.approx(gbs)
    assert [words for words in MEMORY_CAVEATS if words in found.note] == caveats


def test_effective_instructions_serve_only_where_no_others_were_counted(analyse):
    counts = {"CPU_CYCLES": 100, "EFFECTIVE_INST_SPEC": 80, "LD_SPEC": 20}
    effective = analyse(block(row(counts), cpu="a64fx"))
    plain = analyse(block(row({**counts, "INST_RETIRED": 90, "INST_SPEC": 100}), cpu="a64fx"))
    for name, fallback, usual in (("ipc", 0.8, 0.9), ("mix_load", 25, 20)):
        assert metric(effective, name).value == fallback
        assert "EFFECTIVE_INST_SPEC" in metric(effective, name).note
        assert (metric(plain, name).value, metric(plain, name).note) == (usual, "")


def test_shared_busy_rates_are_of_the_cmgs_in_use(analyse):
    """Two threads in each of two CMGs, whose two L2 pipes are busy for 30% and 50%."""
    rows = [
        row({"CPU_CYCLES": 1000, "L2_PIPE_VAL": busy}, thread=number, node=node, team=1)
        for number, (node, busy) in enumerate([(4, 600), (4, 600), (5, 1000), (5, 1000)])
    ]
    found = metric(analyse(block(*rows, cpu="a64fx")), "l2_busy_percentage")
    assert (found.value, found.status) == (40, "ok")


def test_a_machine_is_listed_by_its_platform(host, checkout, tmp_path, monkeypatch, command):
    monkeypatch.setenv("PERF_SYSFS", str(grace_tree(tmp_path)))
    assert "SCF_READ_BEATS" in command("metrics", "mem_gbs")[1]
    assert "nvidia_scf_pmu/cmem_rd_data/" in command("events", "scf")[1]


def test_platforms_by_their_everyday_names():
    names = {"Axion": "neoverse-v2", "altra": "neoverse-n1", "cobalt100": "neoverse-n2"}
    names.update({"rpi5": "cortex-a76", "neoverse-v3ae": "neoverse-v3"})
    assert {name: find_cpu(name).core for name in names} == names


def test_a_metric_of_other_cpus_names_them(command):
    status, _, error = command("metrics", "--cpu", "neoverse-v2", "mem_read_gbs")
    assert status != 0
    assert "These CPUs have it: a64fx, grace, zen4." in error


def test_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "metrics.md"
    assert page.read_text() == reference_page(), f"run: {COMMAND}"
