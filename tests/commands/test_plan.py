import re
import sys
from functools import cache, reduce
from itertools import product
from operator import or_

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perf_helper.collect.machine import Machine, described_machine
from perf_helper.collect.packing import pack, size
from perf_helper.collect.planner import GROUP_LIMIT, make_plan
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import cpu_names, find_cpu
from perf_helper.model.events import event_table
from support import PERF_HELPER, ROOT, shell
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

    for one in plan.passes:
        assert one[0] == table.cycles
        assert len(set(one)) == len(one)
        assert fits(one)
    for metric in catalog.select(wanted):
        assert metric.events <= set().union(*plan.passes)
        together = any(metric.events <= set(one) for one in plan.passes)
        assert together == fits(metric.events) == (metric.name not in plan.spanning)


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


for_each_budget = pytest.mark.parametrize(
    ("name", "metrics", "most"),
    [
        *((name, "summary", 3) for name in ("graviton2", "graviton3", "graviton4", "grace")),
        *((name, "topdown", 1) for name in ("graviton3", "grace", "neoverse-n2", "neoverse-v3")),
        ("fugaku", "summary", 5),
        ("a72", "all", 9),
    ],
)


@for_each_budget
def test_selections_pack_into_few_passes(name, metrics, most):
    """Without the planner, so that a failure here is the formulas' own."""
    cpu = find_cpu(name)
    counted = {e.name for e in event_table(cpu).events.values() if e.needs_counter} - {"CPU_CYCLES"}
    needs = [each.events & counted for each in load_catalog(cpu).select(metrics)]
    passes = []
    for events in sorted(needs, key=len, reverse=True):
        assert len(events) <= cpu.counters
        fitting = [each for each in passes if len(each | events) <= cpu.counters]
        if fitting:
            min(fitting, key=lambda each: len(events - each)).update(events)
        else:
            passes.append(set(events))
    assert len(passes) <= most


@for_each_budget
def test_pass_budgets(name, metrics, most):
    cpu = find_cpu(name)
    plan = make_plan(Machine(cpu, cpu.counters, tried=True), metrics)
    assert len(plan.passes) <= most
    assert plan.spanning == ()


def test_two_counters_name_the_metrics_that_span_passes():
    done = shell(f"{PERF_HELPER} plan --cpu graviton4 --counters 2 --metrics topdown")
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
        plan = make_plan(Machine(cpu, 6, refused=refused, tried=True))
        pmus = [[name.split("/")[0] for name in one if "/" in name] for one in plan.passes]
        return pmus, plan.notes

    assert plan_without() == ([["amd_umc"] * 2], ())
    assert plan_without("umc")[0] == [["amd_df"] * 12] * 2
    pmus, (note,) = plan_without("umc", "df")
    assert pmus == [[]]
    assert re.search("mem_read_gbs.*Load it", note)


def test_the_trial_finds_which_memory_events_open(host, checkout, tmp_path):
    code = (
        "from perf_helper.collect.machine import _refused_events, find_cpu; "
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
def test_a_planned_sweep_runs_with_no_event_refused(emulated, cpu, held, most):
    machine = emulated(cpu, "user")
    doctor = machine.steps(f"hold:{held} 'exec:perf-helper-doctor --keys'", root=True)
    lines = shell(f"{PERF_HELPER} plan --cpu {cpu} --counters {doctor.printed('counters')}").stdout
    sweep = "'exec:sweep.sh -- steps start:1 work:1 stop:1 finalize'"
    run = machine.steps(f"hold:{held} user:1000 {sweep}", root=True, before=f"set -a\n{lines}")
    assert len(run.blocks) == lines.count("COUNTER") <= most
    assert [",".join(block.counted) for block in run.blocks] == re.findall('"(.*)"', lines)


@pytest.mark.parametrize("mistake", ["--metrics ipcc", "--metrics ,", "--counters 0", "--cpu z80"])
def test_mistakes_get_a_message(mistake):
    done = shell(f"{PERF_HELPER} plan --cpu a72 {mistake}", check=False)
    assert done.returncode != 0
    assert (done.stdout, "Traceback" in done.stderr) == ("", False)


def test_the_group_limit_is_the_librarys():
    assert f"PH_GROUP_EVENTS = {GROUP_LIMIT}," in (ROOT / "src/bounds.h").read_text()
