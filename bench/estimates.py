#!/usr/bin/env python3
"""The errors of --one-run: takes complete counts, hides what threads would not have counted.

Without an argument it tries synthetic skews only. docs/one-run.md describes the real data.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.analysis.analysis import Analysis, Settings
from perf_helper.analysis.one_run import EstimatedTotals, kind_of
from perf_helper.model.arrays import Floats, known
from perf_helper.model.catalog import load_catalog
from perf_helper.model.cpus import find_cpu
from perf_helper.model.fields import COUNT, PROCESS_FIELDS, ROW_FIELDS, THREAD_FIELDS, make_frame
from perf_helper.model.profile import CallTree, Pass, Profile, section_ids
from perf_helper.readers.read import read_profile

SETS = (3, 4, 5, 12)
CYCLES, INSTRUCTIONS, FAPP_INSTRUCTIONS = "CPU_CYCLES", "INST_RETIRED", "EFFECTIVE_INST_SPEC"
FLOPS, REFILLS, STALLS = "FP_SCALE_OPS_SPEC", "L2D_CACHE_REFILL", "LD_COMP_WAIT"
THREADS, NODE_THREADS = 48, 12
COMMON = 0.01  # for each cycle; errors and widths are given for events that are no rarer
# The constants were fitted to these programs, and the others check them.
FITTED = ("ffx", "triadt", "dtrn3", "HV15R", "ASIC_680k", "Freescale2")
EVEN_MATRICES = ("HV15R", "G3_circuit", "kron_g500-logn21")  # in their FLOPs and L2 refills
METRICS, HEADLINES = "summary", ["gflops", "mem_gbs"]
LEAST_RATE = 10  # GFLOP/s or GB/s; errors and widths are given for those that are no lower
ROUNDING = 1e-9
SHUFFLES = 50


def one_pass(counts: Mapping[str, Floats]) -> Profile:
    """On A64FX, from the counts of each thread. Each further 48 are another section."""
    places = np.arange(len(counts[CYCLES]))
    sections, threads = np.divmod(places, THREADS)
    rows = {
        **dict.fromkeys(["pass", "rank"], 0),
        **dict.fromkeys(["section", "path"], sections),
        "thread": threads,
        "node": threads // NODE_THREADS,
        "calls": 1,
        "seconds": counts[CYCLES] / 2.2e9,
        **{COUNT + name: values for name, values in counts.items()},
    }
    return Profile(
        cpu=find_cpu("a64fx"),
        passes=[Pass(frozenset(counts), 0, (0,))],
        tree=CallTree((section,) for section in sections.tolist()),
        rows=make_frame(ROW_FIELDS, rows, len(places)),
        processes=make_frame(PROCESS_FIELDS, {"pass": 0, "rank": 0, "wait": "passive"}, 1),
        threads=make_frame(THREAD_FIELDS, {}, 0),
        absent=pd.DataFrame(),
    )


def skews() -> dict[str, Profile]:
    """Synthetic. Each thread runs some amount of a kernel, and perhaps of other code."""
    random, thread = np.random.default_rng(1), np.arange(THREADS)
    events = (CYCLES, INSTRUCTIONS, FLOPS, REFILLS, STALLS)
    kernel = np.array([1, 1, 0.6, 0.01, 0.3])
    copying = np.array([1, 0.4, 0, 0.04, 0.8])
    spinning = np.array([1, 2, 0, 0, 0])
    lookalike = np.array([1, 1, 0, 0.03, 0.3])  # the kernel's IPC, and none of its arithmetic
    even, first, slope = np.ones(THREADS), 1.0 * (thread == 0), (thread + 0.5) / THREADS

    def mix(amount: Floats, other_amount: Floats = 0 * even, other: Floats = kernel) -> Profile:
        counts = 1e9 * (np.outer(amount, kernel) + np.outer(other_amount, other))
        counts *= random.normal(1, 0.003, counts.shape)
        return one_pass(dict(zip(events, counts.T)))

    hidden_spin = mix(slope, 1 - slope, lookalike)
    waits = hidden_spin.rows["seconds"] * (1 - slope)
    return {
        "even": mix(even),
        "triangular": mix(slope),
        "random amounts": mix(random.lognormal(0, 0.5, THREADS)),
        "one thread does thrice the work": mix(even + 2 * first),
        "every third thread copies": mix(thread % 3 > 0, thread % 3 == 0, copying),
        "one node copies": mix(thread >= NODE_THREADS, thread < NODE_THREADS, copying),
        "one producer": mix(1 - first, first, copying),
        "master only, others sleep": mix(first, 1e-5 * even, spinning),
        "master only, others spin": mix(first, 1 - first, spinning),
        "triangular, spinning": mix(slope, 1 - slope, spinning),
        "the same at one IPC, waits known": replace(
            hidden_spin,
            rows=hidden_spin.rows.assign(wait_seconds=waits),
            processes=hidden_spin.processes.assign(wait="active"),
        ),
        "master adds other work at one IPC": mix(even, 5 * first, lookalike),
        "one thread differs at one IPC and amount": mix(1 - first, first, lookalike),
    }


def real_runs(folder: Path) -> Iterator[tuple[str, str, Profile]]:
    """The kind of work, the name and the profile of each."""
    for path in sorted(folder.glob("kernels/*.log.gz")):
        yield "even, 12 threads", path.name, _with_instructions(read_profile([path]))
    for path in sorted(folder.glob("fapp/axhelm-*")):
        yield "even, 4 x 12 threads", path.name, _with_instructions(read_profile([path]))
    for path in sorted(folder.glob("spmv/*.csv")):
        table = pd.read_csv(path).query("region != 'total'").filter(regex="^[A-Z0-9_]+$")
        work = "even SpMV" if path.stem in EVEN_MATRICES else "uneven SpMV"
        # One order of the threads gives too few assignments to show how often a rule is unlucky.
        shuffled = pd.concat(table.sample(frac=1, random_state=seed) for seed in range(SHUFFLES))
        for label, rows in ((work, table), (f"shuffled {work}", shuffled)):
            counts = {str(name): values.to_numpy(float) for name, values in rows.items()}
            yield label, path.name, _with_instructions(one_pass(counts))


def _with_instructions(profile: Profile) -> Profile:
    """Few of fapp's passes have instructions, so the others borrow each thread's mean."""
    rows = profile.rows.drop(columns=COUNT + INSTRUCTIONS, errors="ignore")
    rows = rows.rename(columns={COUNT + FAPP_INSTRUCTIONS: COUNT + INSTRUCTIONS})
    means = rows.groupby(["path", "rank", "thread"])[COUNT + INSTRUCTIONS].transform("mean")
    return replace(profile, rows=rows.fillna({COUNT + INSTRUCTIONS: means}))


def hide(profile: Profile, sets: int, shift: int) -> Profile:
    """Assigns sets as the library does. Over all shifts, each event is once in every set."""
    rows = profile.rows.copy()
    thread, rank = rows["thread"], rows["rank"]
    rows["set"] = (thread + thread // sets + rank + rank // sets) % sets
    for number, name in enumerate(sorted({*profile.events} - {CYCLES, INSTRUCTIONS})):
        rows[COUNT + name] = rows[COUNT + name].where(rows["set"] == (number + shift) % sets)
    return replace(profile, rows=rows.copy())  # in one piece again, which pandas wants


def trials(profile: Profile, all_sets: tuple[int, ...] = SETS) -> pd.DataFrame:
    """A row for each assignment of sets, and each total or metric that hiding touches."""
    settings = Settings(load_catalog(profile.cpu))
    whole, tables = Analysis(profile, settings), []
    for sets in all_sets:
        for shift in range(sets):
            hidden = Analysis(hide(profile, sets, shift), settings)
            own = pd.concat([_totals(whole, hidden), _metrics(whole, hidden)])
            tables.append(own.assign(sets=sets))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(
        withheld=table["value"].isna(),
        outside=(table["true"] < table["low"] - ROUNDING)
        | (table["true"] > table["high"] + ROUNDING),
        error=100 * (table["value"] / table["true"] - 1).abs(),
        width=100 * (table["high"] - table["low"]) / 2 / table["true"].abs(),
    )


def _totals(whole: Analysis, hidden: Analysis) -> pd.DataFrame:
    """Of each pass alone, beside what the plainer estimators give."""
    truth, totals = whole.engine.totals, hidden.engine.totals
    assert isinstance(totals, EstimatedTotals)
    groups = totals.groups
    rows, cells = groups.tables["one-run"], groups.cells("one-run")
    measures: dict[str, Floats] = {
        "threads": np.ones(len(rows)),
        "cycles": rows[COUNT + CYCLES].to_numpy(),
        "instructions": rows[COUNT + INSTRUCTIONS].to_numpy(),
    }
    cases: dict[str, list[object]] = defaultdict(list)
    for name in sorted(truth.events - {CYCLES, INSTRUCTIONS}):
        if whole.profile.event(name).scope != "thread":
            continue
        true, estimate = truth.count(name), totals.estimates.get(name)
        value, low, high = estimate.bounded if estimate else [true * np.nan] * 3
        columns = {"true": true, "value": value, "low": low, "high": high}
        columns["common"] = true >= COMMON * truth.count(CYCLES)
        counted = np.where(rows[COUNT + name].notna(), cells, -1)
        part = groups.combine(rows[COUNT + name], counted, "sum")
        for measure, work in measures.items():
            share = groups.combine(work, counted, "sum") / groups.combine(work, cells, "sum")
            columns[measure] = part / share
        labels = {
            "section": groups.keys[["section"]].to_numpy(),
            "kind": kind_of(name).name,
            "name": name,
        }
        for key, values in {**columns, **labels}.items():
            cases[key] += np.broadcast_to(np.asarray(values), true.shape)[known(true)].tolist()
    return pd.DataFrame(cases)


def _metrics(whole: Analysis, hidden: Analysis) -> pd.DataFrame:
    true, table = whole.select(METRICS)["value"], hidden.select(METRICS)
    touched = true.notna() & (table["value"].isna() | table["low"].notna())
    # Noise can put a value from several passes outside its range, where no bound goes.
    metrics = [whole.catalog.metrics[name] for name in table["metric"]]
    true = true.clip(*np.array([(each.low, each.high) for each in metrics]).T)
    table = table.assign(
        true=true, name=table["metric"].astype(str), kind="metrics", common=true >= LEAST_RATE
    )
    return table.loc[touched, ["section", "name", "kind", "common", "true", "value", "low", "high"]]


def summary(table: pd.DataFrame, keys: list[str]) -> str:
    common = table[table["common"] & ~table["withheld"]].assign(near=table["error"] <= 3)
    columns = {
        "cases": table.groupby(keys).size(),
        "withheld %": 100 * table.groupby(keys)["withheld"].mean(),
        "outside": table.groupby(keys)["outside"].sum(),
        "within 3%": 100 * common.groupby(keys)["near"].mean(),
        "error %, median": common.groupby(keys)["error"].median(),
        "95th": common.groupby(keys)["error"].quantile(0.95),
        "worst": common.groupby(keys)["error"].max(),
        "bounds +-%, median": common.groupby(keys)["width"].median(),
    }
    return pd.DataFrame(columns).round(1).to_string()


def estimators(table: pd.DataFrame) -> str:
    """The error in percent of each way to extrapolate a common event, where it gives a value."""
    common = table[table["common"]].rename(columns={"value": "ours"})
    ways = common[["threads", "cycles", "instructions", "ours"]]
    errors = 100 * (ways.div(common["true"], axis=0) - 1).abs()
    return errors.groupby(common["work"]).quantile(np.array([0.95, 1])).round(1).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", nargs="?", type=Path, help="has kernels/, fapp/ and spmv/")
    folder = parser.parse_args().real

    table = pd.concat(trials(each, (4,)).assign(work=name) for name, each in skews().items())
    table = table[table["kind"] != "metrics"].reset_index(drop=True)
    print("Synthetic skews, 48 threads and 4 sets", summary(table, ["work"]), sep="\n")
    if not folder:
        return
    runs = [
        trials(profile).assign(
            work=work, run=name, part="fit" if name.startswith(FITTED) else "check"
        )
        for work, name, profile in real_runs(folder)
    ]
    if not runs:
        parser.error(f"{folder} holds none of the real runs")
    table = pd.concat(runs, ignore_index=True)
    # fapp's section `all` is the whole program, much of which is serial.
    (whole_program,) = section_ids([("all", "section")]).values()
    table.loc[table["section"] == whole_program, "work"] = "axhelm with set-up"
    totals = table[table["kind"] != "metrics"]
    even = totals[totals["work"].str.startswith("even")]
    print("\nReal runs: totals", summary(totals, ["work", "sets"]), sep="\n")
    print("\nReal runs: fitted or not", summary(totals, ["part"]), sep="\n")
    print("\nEven work by kind, 3 to 5 sets", summary(even[even["sets"] < 12], ["kind"]), sep="\n")
    headlines = table[table["name"].isin(HEADLINES)]
    print("\nReal runs: metrics", summary(headlines, ["work", "name", "sets"]), sep="\n")
    print("\nEstimators", estimators(totals), sep="\n")
    metrics = table.loc[table["kind"] == "metrics", "withheld"]
    print(f"\n{(~metrics).sum()} of {len(metrics)} metrics have a value. Outside their bounds:")
    print(table.loc[table["outside"], ["run", "sets", "name", "true", "low", "high"]].to_string())


if __name__ == "__main__":
    main()
