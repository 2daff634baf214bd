"""Chooses the notices of a report. data/notices.ini has their texts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from perf_helper.analysis.engine import Engine
from perf_helper.analysis.flagging import OVERHEAD_LIMIT, Flagger
from perf_helper.analysis.groups import Groups
from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import Mask, in_any_pass, known, mean_where
from perf_helper.model.catalog import Catalog
from perf_helper.model.notices import Notice, name_ranks, notice, some_of
from perf_helper.readers.selftest import SelfTest

_SLIGHT_SHARE = 0.001  # of the wall time: overhead below it is flagged on the value only
_OPEN_SHARE = 0.05  # of the wall time: a less certain unmarked time gets a notice
_NAMED_SHARE = 0.05  # of the longest section. Short ones are disturbed all the time.
_STUCK_SECONDS = 1  # A snapshot of a healthy job finds ranks in shorter calls.
_FEWER_MARKERS = "Mark larger pieces of code."
_FEWER_REGIONS = "To measure with less, mark the code around short regions and run without --auto."

Candidate = tuple[Mask, str, str]  # the sections that a notice holds for, its key and its detail


def find_notices(
    engine: Engine, catalog: Catalog, selftest: SelfTest | None, times: Mapping[str, float]
) -> list[Notice]:
    """`engine` is by section. `times` has the columns of `wall_times`, `total` and `measuring`."""
    profile = engine.totals.profile
    notices = [*profile.notices, *_about_events(engine.totals, catalog, selftest)]
    if lost := sorted(engine.groups.lost_ranks):
        notices.append(notice("lost-ranks", name_ranks(lost), len(engine.groups.used_ranks)))
    notices += [*_stuck_ranks(engine.groups), *engine.notices(catalog)]
    sections = engine.groups.keys["section"].to_numpy()
    for groups, key, detail in _about_sections(engine.flagger):
        if groups.any():
            notices.append(notice(key, detail, sections=tuple(sections[groups].tolist())))
    notices += _overhead(engine.flagger, times["measuring"], times["total"])
    least, most = times["least_unmarked"], times["most_unmarked"]
    if most - least > _OPEN_SHARE * times["wall_seconds"]:
        notices.append(notice("unmarked-estimate", f"{least:.3g}", f"{most:.3g}"))

    # The library's messages follow, except those that a refusal or a notice has repeated.
    said = {each.code for each in profile.refusals.values()} | {each.code for each in notices}
    said |= {"no-finalize", "left-open"}  # harmless, or already shown on the rows
    texts = (each.text for each in profile.messages if each.code not in said)
    notices += [Notice("library", text) for text in texts if text]
    if "limits" in profile.cpu.settings:
        notices.append(Notice("cpu-limits", profile.cpu.settings["limits"]))
    return notices


def _about_events(totals: Totals, catalog: Catalog, selftest: SelfTest | None) -> Iterator[Notice]:
    profile = totals.profile
    yield from (Notice("formula", text) for text in catalog.warnings)
    refused = defaultdict(list)
    for name, refusal in sorted(profile.refusals.items()):
        refused[refusal].append(profile.event(name).label or profile.spellings.get(name, name))
    for refusal, names in refused.items():
        yield notice("not-counted", some_of(names), refusal.text)
    if selftest and selftest.failed:
        yield notice("selftest", some_of(selftest.failed), selftest.path)
    for section, spellings in profile.names.items():
        if len(spellings) > 1:
            quoted = some_of(f'"{name}"' for name in spellings)
            yield notice("two-names", quoted, sections=(section,))
    formulas = (formula for metric in catalog.metrics.values() for formula in metric.formulas)
    usable = (formula for formula in formulas if formula.events <= totals.events)
    if profile.guessed_sve and any("sve_bits" in formula.variables for formula in usable):
        yield notice("guessed-sve", f"{profile.cpu.constant('sve_bits'):g}")


def _stuck_ranks(groups: Groups) -> Iterator[Notice]:
    """Names the MPI calls that ranks had long been in when the log of a pass ended."""
    profile, rows = groups.profile, groups.rows
    rows = rows[rows["is_section"] & (rows["open_seconds"] >= _STUCK_SECONDS)]
    rows = rows[rows["section"].map(profile.kinds) == "mpi"]
    if rows.empty:
        return
    number = rows["pass"].max()
    rows = rows[rows["pass"] == number]
    places = []
    # The call with the fewest ranks is the likeliest cause.
    for section, own in sorted(rows.groupby("section"), key=lambda pair: len(pair[1])):
        call, seconds = profile.label(section), own["open_seconds"].max()
        places.append(f"{name_ranks(own['rank'])} in {call} for {seconds:.3g} s")
    others = sorted({max(rank, 0) for rank in profile.passes[number].ranks} - set(rows["rank"]))
    yield notice("stuck others" if others else "stuck", some_of(places), name_ranks(others))


def _about_sections(flagger: Flagger) -> Iterator[Candidate]:
    """The notices about sections, the most serious first."""
    totals, groups = flagger.totals, flagger.totals.groups
    yield in_any_pass(groups.left_out), "short-pass", ""
    is_mpi = groups.keys["section"].map(totals.profile.kinds).to_numpy() == "mpi"
    yield flagger.unfinished & ~is_mpi, "unfinished", ""
    yield flagger.left_open, "open", ""
    missed = np.nansum(groups.figure("missed"), axis=0).max()
    yield flagger.missed_stop, "missed-stop", f"{missed:,.0f}"
    yield flagger.dropped, "dropped", ""
    seen = flagger.uncounted_seconds[flagger.one_thread].sum()
    yield flagger.one_thread, "one-thread", f"for at least {seen:.3g} s" if seen >= 0.01 else "too"
    yield flagger.unreached_seconds > 0, "unreached", f"{flagger.unreached_seconds.sum():.3g}"
    yield from _disturbed(totals)
    for what, disagree in flagger.disagree.items():
        yield disagree, "passes-disagree", what
    fastest = flagger.top_ghz[flagger.impossible_clock].max(initial=0)
    yield flagger.impossible_clock, "impossible-clock", f"{fastest:.3g}"

    zero_events, wrapped = defaultdict(list), []
    for name, flagged in totals.unfit.items():
        for cells, flag in flagged:
            if flag.code == "impossible-zero":
                zero_events[tuple(in_any_pass(cells))].append(name)
            elif flag.code == "wrapped":
                wrapped.append((in_any_pass(cells), "wrapped", name))
    for where, names in zero_events.items():
        yield np.array(where), "zero-event", some_of(names)
    yield from wrapped

    team_key = "wait-policy team-spinning" if flagger.spinning else "wait-policy team"
    yield flagger.hidden_balance, team_key, ""
    if "active" in set(totals.profile.processes["wait"]):
        measured = in_any_pass(known(totals.input("wait_seconds")))
        yield flagger.threaded & ~flagger.team & ~measured, "wait-policy barrier", ""
    time_key = "no-time" if groups.ghz else "no-time no-clock"
    yield groups.from_cycles, time_key, f"{groups.ghz or 0:g}"


def _disturbed(totals: Totals) -> Iterator[Candidate]:
    """One notice for each set of disturbed passes, with the times of its longest section."""
    seconds = totals.input("elapsed_seconds")
    usual = np.nan_to_num(mean_where(seconds, totals.best(totals.present)))
    named = in_any_pass(totals.disturbed) & (usual >= _NAMED_SHARE * usual.max())
    for passes in np.unique(totals.disturbed[named], axis=0):
        groups = named & (totals.disturbed == passes).all(axis=1)
        longest = np.argmax(usual * groups)
        times = (
            f"{totals.profile.passes[number].label} ({seconds[longest, number]:.3g} s)"
            for number in np.flatnonzero(passes).tolist()
        )
        yield groups, "disturbed", f"{some_of(times)}, against the usual {usual[longest]:.3g} s"


def _overhead(flagger: Flagger, seconds: float, total: float) -> list[Notice]:
    """One notice for all of our own cost. It names the sections that it disturbs, worst first."""
    totals, groups = flagger.totals, flagger.totals.groups
    per_thread = mean_where(totals.input("pair_seconds") / totals.input("threads"), totals.present)
    is_slight = per_thread < _SLIGHT_SHARE * totals.profile.processes["wall_seconds"].max()
    disturbed = flagger.costly & ~is_slight & ~groups.having("time_only")
    if not (seconds > 0 and total > 0 and (disturbed.any() or seconds > OVERHEAD_LIMIT * total)):
        return []
    seconds = min(seconds, total)
    cost = f"{seconds:.3g} s, {seconds / total:.1%} of the run"
    advice = _FEWER_REGIONS if totals.profile.processes["auto"].any() else _FEWER_MARKERS
    order = np.argsort(-flagger.overhead[disturbed], kind="stable")
    sections = groups.keys["section"][disturbed].to_numpy()[order]
    key = "overhead sections" if len(sections) else "overhead"
    return [notice(key, cost, advice, sections=tuple(sections.tolist()))]
