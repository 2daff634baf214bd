import math
import re
import sys
from functools import cache, reduce
from itertools import product
from operator import or_

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perf_helper.collect.planner import Machine, described_machine, make_plan, pack, size
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, event_table, find_cpu
from support import shell
from sysfs_trees import zen4_tree

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=80)
catalog_of = cache(lambda name: load_catalog(find_cpu(name)))


@SEEDED
@given(st.data(), st.sampled_from(cpu_names()), st.integers(2, 8))
def test_every_plan_fits_and_covers_what_was_asked(data, name, counters):
    catalog = catalog_of(name)
    table = event_table(catalog.cpu)
    wanted = data.draw(st.lists(st.sampled_from(list(catalog.metrics)), min_size=1, max_size=12))
    plan = make_plan(described_machine(catalog.cpu, counters), ",".join(wanted))

    def fits(events):
        events = [table.events[event] for event in set(events) - {table.cycles}]
        batches = {event.batch for event in events if event.batch}
        return sum(event.needs_counter for event in events) <= counters and len(batches) <= 1

    notes = [note for note in plan.notes if "span passes" in note]
    spanning = re.findall(r"\w+", "".join(notes).rpartition(": ")[2])
    for one in plan.passes:
        assert one[0] == table.cycles
        assert len(set(one)) == len(one)
        assert fits(one)
    for metric in catalog.select(wanted):
        assert metric.events <= set().union(*plan.passes)
        together = any(metric.events <= set(one) for one in plan.passes)
        assert together == fits(metric.events) == (metric.name not in spanning)


@SEEDED
@given(st.lists(st.integers(1, 2**9 - 1).filter(lambda mask: size(mask) <= 4), max_size=6))
def test_packing_matches_brute_force(sets):
    def possible(bins):
        return any(
            all(
                size(reduce(or_, (s for s, at in zip(sets, choice) if at == one), 0)) <= 4
                for one in range(bins)
            )
            for choice in product(range(bins), repeat=len(sets))
        )

    packed = pack(sets, lambda mask: size(mask) <= 4)
    assert all(any(one | filled == filled for filled in packed) for one in sets)
    assert all(size(filled) <= 4 for filled in packed)
    assert not sets or not possible(len(packed) - 1)


@pytest.mark.parametrize(
    ("name", "metrics", "passes"),
    [
        *((name, "summary", 3) for name in ("fugaku", "graviton3", "graviton4", "grace")),
        *((name, "topdown", 1) for name in ("graviton3", "grace", "neoverse-n2", "neoverse-v3")),
        ("a72", "summary", 1),
    ],
)
def test_the_manuals_passes_are_the_fewest_that_the_counters_allow(name, metrics, passes):
    cpu = find_cpu(name)
    plan = make_plan(described_machine(cpu), metrics)
    events = set().union(*plan.passes) - {"CPU_CYCLES", "task-clock", "page-faults"}
    published_counters = 8 if name == "fugaku" else 6
    assert len(plan.passes) == passes == math.ceil(len(events) / published_counters)
    assert "span passes" not in str(plan.notes)


def test_overlapping_formulas_share_their_events(tmp_path):
    """Four formulas over eight events fit two passes of four counters in one way only."""
    formulas = {
        "a": "LD_SPEC + ST_SPEC + DP_SPEC",
        "b": "L1D_CACHE + L2D_CACHE",
        "c": "ST_SPEC + DP_SPEC + VFP_SPEC",
        "d": "L2D_CACHE + L1I_CACHE + BR_PRED",
    }
    file = tmp_path / "own.ini"
    file.write_text("".join(f"[{name}]\nformula = {text}\n" for name, text in formulas.items()))
    plan = make_plan(described_machine(find_cpu("a72"), 4), "a,b,c,d", [file])
    assert sorted(plan.passes) == [
        ("CPU_CYCLES", "BR_PRED", "L1D_CACHE", "L1I_CACHE", "L2D_CACHE"),
        ("CPU_CYCLES", "DP_SPEC", "LD_SPEC", "ST_SPEC", "VFP_SPEC"),
    ]


def test_two_counters_name_the_metrics_that_span_passes(cli):
    done = cli("plan --cpu graviton4 --counters 2 --metrics topdown")
    assert re.fullmatch(r'(COUNTER\d="CPU_CYCLES(,\w+){1,2}"\n)+', done.stdout)
    assert re.search("span passes.*retiring", done.stderr)


def test_without_a_pmu_there_is_one_pass_of_software_events():
    plan = make_plan(Machine(find_cpu("grace"), 0, no_counters="No PMU."), "all")
    assert plan.passes == (("task-clock", "page-faults"),)
    assert "No PMU." in plan.notes[0]


def test_memory_events_are_planned_where_they_open():
    cpu = find_cpu("zen4")
    events = event_table(cpu).events.values()

    def plan_without(*sources):
        refused = {event.name: "Load it." for event in events if event.source in sources}
        plan = make_plan(Machine(cpu, 6, refused=refused, probed=True))
        pmus = [[name.split("/")[0] for name in one if "/" in name] for one in plan.passes]
        return pmus, plan.notes

    assert plan_without() == ([["amd_umc"] * 2], ())
    assert plan_without("umc")[0] == [["amd_df"] * 12] * 2
    pmus, (note,) = plan_without("umc", "df")
    assert pmus == [[]]
    assert re.search("mem_read_gbs.*Load it", note)


def test_the_trial_finds_which_memory_events_open(host, checkout, tmp_path):
    code = (
        "from perf_helper.collect.planner import _refused_events, find_cpu; "
        "print(_refused_events(find_cpu('zen4')))"
    )
    refused = shell(
        f'{sys.executable} -c "{code}"',
        PYTHONPATH="anal",
        PERF_SYSFS=zen4_tree(tmp_path, umc=False),
        LD_PRELOAD=host.folder / "stand_in.so",
    ).stdout
    assert "amd_umc/event=0xa,rdwrmask=1/" in refused
    assert "amd_df/" not in refused


@pytest.mark.parametrize(
    ("cpu", "held", "most"),
    [("a64fx", 0, 5), ("graviton3", 0, 3), ("a72", 0, 3), ("graviton3", 4, 9)],
)
def test_a_planned_sweep_runs_with_no_event_refused(emulated, cli, cpu, held, most):
    machine = emulated(cpu, "user")
    doctor = machine.steps(f"hold:{held} 'exec:perf-helper-doctor --keys'", root=True)
    lines = cli(f"plan --cpu {cpu} --counters {doctor.printed('counters')}").stdout
    sweep = "'exec:sweep.sh -- steps start:1 work:1 stop:1 finalize'"
    run = machine.steps(f"hold:{held} user:1000 {sweep}", root=True, before=f"set -a\n{lines}")
    assert len(run.blocks) == lines.count("COUNTER") <= most
    assert [",".join(block.counted) for block in run.blocks] == re.findall('"(.*)"', lines)


@pytest.mark.parametrize("mistake", ["--metrics ipcc", "--metrics ,", "--cpu z80"])
def test_mistakes_get_a_message(cli, mistake):
    done = cli(f"plan --cpu a72 {mistake}")
    assert (done.returncode, done.stdout, done.stderr[:13]) == (1, "", "perf-helper: ")


@pytest.mark.parametrize(("events", "passes"), [(21, 1), (22, 2), (42, 2), (43, 3)])
def test_a_pass_never_outgrows_the_librarys_group_of_22(tmp_path, events, passes):
    cpu = find_cpu("a64fx")
    names = [each.name for each in event_table(cpu).events.values() if each.kind == "core"]
    names.remove("CPU_CYCLES")
    (tmp_path / "own.ini").write_text(f"[wide]\nformula = {' + '.join(names[:events])}\n")
    plan = make_plan(described_machine(cpu, 64), "wide", [tmp_path / "own.ini"])
    assert (len(plan.passes), max(map(len, plan.passes))) == (passes, 22)
