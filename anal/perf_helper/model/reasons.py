"""Why a value is missing or in doubt. Code passes reasons around, and only this file words them."""

from __future__ import annotations

from typing import NamedTuple

_UNLIKE = "threads did unlike work"

# The notes on single values. {} stands for a reason's detail.
_NOTES = {
    # No value
    "not-counted": "not counted",
    "refused": "{}",
    "events-refused": "their events were refused; the notes say why",
    "withheld": "withheld by the library: {}",
    "not-for-section": "missing from the log for this section",
    "partly-missing": "missing for some {}",
    "never-completed": "the section never completed",
    "failed-selftest": "failed the self-test, with {}",
    "impossible-zero": "read 0, which is impossible, so this machine does not count it",
    "maybe-filtered": "read 0 everywhere, on a machine that filters other events",
    "host-only": "counted for the whole host, so given only by section",
    "nodes-unknown": "shared by a NUMA node, and the log does not say which threads share one",
    "no-time": "the log has no time, which needs CPU_CYCLES and --ghz",
    "no-measured-time": "the log has no measured time",
    "time-only": "only time is measured here",
    "no-waits": (
        "measured for OpenMP regions under --auto, but not with libgomp's tasks, "
        "or OMPT's nested or changing teams"
    ),
    "no-mpi": "no MPI call was timed, which needs --auto",
    "summed": "the tool gave one total for all threads",
    "undivided": "known only for all of the section's callers together",
    "not-logged": "not in the log",
    "no-pair-cost": "the log has no pair_ns",
    "no-sve-length": "the log gives no SVE length",
    "not-nested": "sections overlap or were left open",
    "zero-divisor": "its divisor is 0",
    "guard": "{}",
    "not-on-cpu": "perf-helper knows no events for this on {}",
    "not-in-run": "not in this run",
    "run-incomplete": "the run is cut off or did not finish",
    "no-base": "no trusted time at {} to compare with",
    # No value, as threads counted different sets
    "other-set": "this thread counted another set",
    "no-thread-of-set": "too few threads ran this section for one to count every set",
    "no-witness": "counted by some threads, and not all have instructions and cycles to compare",
    "unlike-amount": f"{_UNLIKE} (those that counted did far less than others)",
    "unlike-waits": f"{_UNLIKE} (they spun in waits of different lengths)",
    "unlike-ipc": f"{_UNLIKE} (their instructions per cycle differ)",
    "unlike-calls": f"{_UNLIKE} (their calls differ in number and length)",
    "unlike-counts": f"{_UNLIKE} (those that counted disagree)",
    "no-reader": "shared by a NUMA node, and on some node no thread counted it",
    "brief-reader": "shared by a NUMA node, and counted for only part of the section's time",
    "too-vague": "too few threads counted it to narrow it down",
    "exact-run": "`perf-helper run {} -- COMMAND` measures it exactly",
    # A value in doubt
    "carried": "estimated from {} threads",
    "combined": "combined across passes",
    "passes-disagree": "passes disagree by over 5%",
    "only-disturbed": "counted only in a disturbed pass",
    "out-of-range": "outside its possible range of {}",
    "time-from-cycles": "time is estimated from cycles at {} GHz",
    "impossible-clock": "the clock is impossible, so the timing cannot be trusted",
    "team-waits": "team calls: every thread's time includes waiting for the others",
    "cut-off": "the log is cut off or damaged, so threads or ranks may be missing",
    "open": "a call was started and never stopped, and is left out",
    "unfinished": "unfinished: includes the time so far of a call that had not ended",
    "finished-calls": "covers the finished calls only",
    "ended-early": "covers only the start of a job that did not finish ({})",
    "dropped": "lacks calls that were past a limit of the library",
    "lacks-rank": "lacks a rank",
    "unreached": "lacks threads that the team calls did not reach",
    "multiplexed": "the measuring tool's estimate, from {} of the time",
    "undocumented": "undocumented on {}",
    # Good to know
    "some-threads": "the sum of the threads that counted it",
    "missed-stop": "without the calls whose stop was missed",
    "noise": "outside its range of {} by no more than noise",
    "remark": "{}",
    "one-thread": "counts one thread, while others worked too",
    "from-cpu-time": "from each thread's CPU time, as team calls make wall times equal",
    "costly": "above 2%: measuring disturbs this section",
    "host": "counted for the whole host, other processes included",
    "node": "covers whole NUMA nodes (CMGs), other threads and processes included",
    "with-kernel": "includes the kernel's work",
    "guessed-sve": "assumes {}-bit SVE",
    "scale": "one count is {}",
}

_SPINNING = (
    "Waiting threads spin, which adds to their cycles and instructions. "
    "With OMP_WAIT_POLICY=passive, cycles by thread show the imbalance."
)
_TEAM_WAITS = "with the team calls, every thread's time includes waiting, which hides imbalance."

# The notices on sections and whole logs, by code. A word after the code tells wordings apart.
NOTICES = {
    "passes-disagree": "passes disagree by over 5% in {}. Values that combine them are flagged.",
    "disturbed": "disturbed, and left out where other passes have the same counts: {}.",
    "impossible-clock": (
        "cycles over time gives an impossible {} GHz. The timing cannot be trusted."
    ),
    "zero-event": (
        "{} read 0, which is impossible. Emulators and small cloud instances filter events. "
        "What rests on them is withheld."
    ),
    "one-run": (
        "Each thread counted one set, so values marked ~ are estimated from as few as {} threads. "
        "--detail gives their bounds."
    ),
    "not-carried": (
        "some values are n/a, as threads did unlike work or too few counted them; --detail says "
        "which. The same `perf-helper run` without --one-run measures them exactly."
    ),
    "short-pass": "a pass that lacks some threads or ranks is left out.",
    "open": f"{_NOTES['open']}.",
    "dropped": "some calls were past a limit of the library, and are left out.",
    "unfinished": (
        "unfinished. Seconds include the time so far; counts and rates cover finished calls only."
    ),
    "missed-stop": (
        "calls whose stop was missed are left out ({} in a run). "
        "Look for an early return or an exception between start and stop."
    ),
    "overhead": (
        "start and stop take over 2% of the time. "
        "Mark a larger piece of code, or merge short parallel regions."
    ),
    "overhead nested": "the markers of the sections nested here take over 2% of the time.",
    "one-thread": (
        "counted one thread, while other threads ran too. If there is a parallel region inside, "
        "count them all with perf_start_team_section and perf_stop_team_section, or start and "
        "stop inside the region."
    ),
    "unreached": (
        "threads that the team calls did not reach used {} s of CPU time, which the counts lack. "
        "Regions inside use another number of threads: give them all the same number, or start "
        "and stop inside each region."
    ),
    "wait-policy team": f"{_TEAM_WAITS} Compare cycles by thread.",
    "wait-policy team-spinning": f"{_TEAM_WAITS} {_SPINNING}",
    "wait-policy barrier": f"a barrier inside the section would hide imbalance. {_SPINNING}",
    "no-time": (
        "the log has no times, so time is cycles over {} GHz (see --ghz). "
        "Passes are inferred, and processes without a rank count as repeats."
    ),
    "no-time no-clock": "the log has no times. Give --ghz to derive them from cycles.",
    "two-names": (
        "one id has several names: {}. If they are different pieces of code, their values are "
        "mixed: give each its own id, or use perf_section_id."
    ),
    "guessed-sve": "The log gives no SVE length, so SVE operations are counted at {} bits.",
    "not-counted": "Not counted: {}. {}",
    "selftest": "{} failed the self-test in {}. What rests on them is withheld.",
    # Of a comparison
    "cpu": "The CPUs differ: {}, then {}.",
    **{key: f"{key} changed from {{}} to {{}}." for key in ("name", "ranks", "threads", "calls")},
    "callers": "the callers differ, so all calls are compared together.",
    "sections": "only in the {} run.",
    "one-sided": "Not compared, as only the {} run has them: {}.",
    "time": "no speed-up: {}.",
    # Of a scaling study
    "incomplete-run": "{} ({}) is cut off or did not finish, so it gives no speed-up.",
    "maybe-weak": "The time hardly changes. If the problem grew with the runs, add --weak.",
    "sections lacking": "absent at {}.",
    "calls differ": "the number of calls changed, so the runs may not do the same work.",
}


class Reason(NamedTuple):
    code: str
    detail: str = ""

    def __str__(self) -> str:
        return _NOTES[self.code].format(self.detail)
