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
    "summed-node": "shared by a NUMA node, and the tool added it up once for every thread",
    "no-time": "the log has no time, which needs CPU_CYCLES and --ghz",
    "no-measured-time": "the log has no measured time",
    "time-only": "only time is measured here",
    "no-waits": (
        "measured for OpenMP regions under --auto, but not with libgomp's tasks or cancellation, "
        "or OMPT's nested or changing teams"
    ),
    "no-mpi": "no MPI call was timed, which needs --auto",
    "summed": "the tool gave one total for all threads",
    "common-time": "the tool gave one elapsed time for all threads",
    "undivided": "known only for all of the section's callers together",
    "not-logged": "not in the log",
    "no-pair-cost": "the log has no pair_ns",
    "cost-unknown": "the cost of timing it is not measured",
    "no-sve-length": "the log gives no SVE length",
    "not-nested": "sections overlap, call each other, or missed a stop",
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
    "team-waits": "every thread's time includes waiting for the team",
    "cut-off": "the log is cut off or damaged, so threads or ranks may be missing",
    "open": "a call was started and never stopped, and is left out",
    "unfinished": "unfinished: includes the time so far of a call that had not ended",
    "finished-calls": "covers the finished calls only",
    "ended-early": "covers only the start of a job that did not finish ({})",
    "dropped": "lacks calls that were past a limit of the library",
    "lacks-rank": "lacks a rank",
    "unreached": "lacks threads that the team calls did not reach",
    "multiplexed": "scaled up from the {} of the time in which it was counted",
    "undocumented": "undocumented on {}",
    # Good to know
    "some-threads": "the sum of the threads that counted it",
    "missed-stop": "without the calls whose stop was missed",
    "noise": "outside its range of {} by no more than noise",
    "remark": "{}",
    "one-thread": "counts one thread, while others worked too",
    "from-cpu-time": "from each thread's CPU time, as waiting for the team makes wall times equal",
    "costly": "above 2%: measuring disturbs this section",
    "host": "counted for the whole host, other processes included",
    "node": "covers whole NUMA nodes (CMGs), other threads and processes included",
    "with-kernel": "includes the kernel's work",
    "guessed-sve": "assumes {}-bit SVE",
    "scale": "one count is {}",
}


class Reason(NamedTuple):
    code: str
    detail: str = ""

    def __str__(self) -> str:
        return _NOTES[self.code].format(self.detail)
