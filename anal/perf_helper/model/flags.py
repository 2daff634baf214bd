"""Why a value is missing, estimated or suspect. Code passes flags around; this table words them."""

from __future__ import annotations

from typing import NamedTuple

STATUSES = ("ok", "estimate", "suspect", "missing")
OK, ESTIMATE, SUSPECT, MISSING = range(len(STATUSES))


class Trust(NamedTuple):
    """What a flag does to a value: its status, and who may still use it."""

    status: int  # an index into STATUSES
    for_findings: bool
    for_diff: bool


_REMARK = Trust(OK, for_findings=True, for_diff=True)
# It is true of the threads that were counted, which may be unlike those that were not.
_PARTIAL = Trust(OK, for_findings=False, for_diff=True)
# The error is within the value's bounds, or the value is true of the part that was measured.
_BOUNDED = Trust(ESTIMATE, for_findings=True, for_diff=True)
_UNBOUNDED = Trust(ESTIMATE, for_findings=False, for_diff=True)
_SUSPECT_BOUNDED = Trust(SUSPECT, for_findings=True, for_diff=False)
_SUSPECT = Trust(SUSPECT, for_findings=False, for_diff=False)
_MISSING = Trust(MISSING, for_findings=False, for_diff=False)

_UNLIKE = "threads did unlike work"
_FAILED_SELFTEST = "failed the self-test, with {}"
_IMPOSSIBLE_ZERO = "read 0, which is impossible, so this machine does not count it"
_MAYBE_FILTERED = "read 0 everywhere, on a machine that filters other events"
_WRAPPED = "far more than a core can count in that time, so a counter wrapped around"
_DISAGREE = "passes disagree by over 5%"
_UNREACHED = "lacks threads that the team calls did not reach"

# A key is a flag's code, and maybe a word that tells its variants apart. {} stands for its detail.
FLAGS: dict[str, tuple[Trust, str]] = {
    # Events
    "not-counted": (_MISSING, "not counted"),
    "refused": (_MISSING, "{}"),
    "events-refused": (_MISSING, "their events were refused; the notes say why"),
    "withheld": (_MISSING, "withheld by the library: {}"),
    "not-for-section": (_MISSING, "missing from the log for this section"),
    "partly-missing": (_MISSING, "missing for some {}"),
    "time-only": (_MISSING, "only time is measured here"),
    "not-on-cpu": (_MISSING, "perf-helper knows no events for this on {}"),
    "failed-selftest": (_MISSING, _FAILED_SELFTEST),
    "failed-selftest count": (_SUSPECT, _FAILED_SELFTEST),
    "impossible-zero": (_MISSING, _IMPOSSIBLE_ZERO),
    "impossible-zero count": (_SUSPECT, _IMPOSSIBLE_ZERO),
    "maybe-filtered": (_MISSING, _MAYBE_FILTERED),
    "maybe-filtered count": (_SUSPECT, _MAYBE_FILTERED),
    "wrapped": (_MISSING, _WRAPPED),
    "wrapped count": (_SUSPECT, _WRAPPED),
    "multiplexed": (_BOUNDED, "scaled up from the {} of the time in which it was counted"),
    "undocumented": (_SUSPECT, "undocumented on {}"),
    "with-kernel": (_REMARK, "includes the kernel's work"),
    "scale": (_REMARK, "one count is {}"),
    # Events that several threads share
    "host": (_REMARK, "counted for the whole host, other processes included"),
    "host-only": (_MISSING, "counted for the whole host, so given only by section"),
    "node": (_REMARK, "covers whole NUMA nodes (CMGs), other threads and processes included"),
    "nodes-unknown": (
        _MISSING,
        "shared by a NUMA node, and the log does not say which threads share one",
    ),
    "summed-node": (
        _MISSING,
        "shared by a NUMA node, and the tool added it up once for every thread",
    ),
    # Times
    "no-time": (_MISSING, "the log has no time, which needs CPU_CYCLES and --ghz"),
    "no-measured-time": (_MISSING, "the log has no measured time"),
    "time-from-cycles": (_UNBOUNDED, "time is estimated from cycles at {} GHz"),
    "impossible-clock": (_SUSPECT, "the clock is impossible, so the timing cannot be trusted"),
    "no-waits": (
        _MISSING,
        "measured for OpenMP regions under --auto, but not with libgomp's tasks or cancellation, "
        "or OMPT's nested or changing teams",
    ),
    "no-mpi": (_MISSING, "no MPI call was timed, which needs --auto"),
    "no-bytes": (_MISSING, "known for sends and collectives of one size, under --auto"),
    "no-locks": (_MISSING, "measured for OpenMP regions under --auto"),
    "summed": (_MISSING, "the tool gave one total for all threads"),
    "common-time": (_MISSING, "the tool gave one elapsed time for all threads"),
    "undivided": (_MISSING, "known only for all of the section's callers together"),
    "not-nested": (_MISSING, "sections overlap, call each other, or missed a stop"),
    "not-logged": (_MISSING, "not in the log"),
    "no-pair-cost": (_MISSING, "the log has no pair_ns"),
    "cost-unknown": (_MISSING, "the cost of timing it is not measured"),
    "costly": (_REMARK, "above 2%: measuring disturbs this section"),
    "team-waits": (_SUSPECT, "every thread's time includes waiting for the team"),
    "from-cpu-time": (
        _REMARK,
        "from each thread's CPU time, as waiting for the team makes wall times equal",
    ),
    # Calls, threads and ranks that a value lacks. A ratio holds without them, and a sum does not.
    "never-completed": (_MISSING, "the section never completed"),
    "open": (_UNBOUNDED, "a call was started and never stopped, and is left out"),
    "missed-stop": (_REMARK, "without the calls whose stop was missed"),
    "unfinished": (_BOUNDED, "unfinished: includes the time so far of a call that had not ended"),
    "finished-calls": (_REMARK, "covers the finished calls only"),
    "dropped": (_UNBOUNDED, "lacks calls that were past a limit of the library"),
    "ended-early": (_BOUNDED, "covers only the start of a job that did not finish ({})"),
    "cut-off": (_SUSPECT, "the log is cut off or damaged, so threads or ranks may be missing"),
    "lacks-rank": (_SUSPECT, "lacks a rank"),
    "lacks-rank ratio": (_REMARK, "lacks a rank"),
    "lost-ranks": (_SUSPECT, "lacks {} ranks"),
    "lost-ranks few": (_BOUNDED, "lacks {} ranks"),
    "lost-ranks ratio": (_REMARK, "lacks {} ranks"),
    "unreached": (_SUSPECT, _UNREACHED),
    "unreached ratio": (_PARTIAL, _UNREACHED),
    "one-thread": (_PARTIAL, "counts one thread, while others worked too"),
    # Passes
    "combined": (_BOUNDED, "combined across passes"),
    "passes-disagree": (_BOUNDED, _DISAGREE),
    "passes-disagree combined": (_SUSPECT_BOUNDED, _DISAGREE),
    "only-disturbed": (_BOUNDED, "counted only in a disturbed pass"),
    # Formulas
    "zero-divisor": (_MISSING, "its divisor is 0"),
    "guard": (_MISSING, "{}"),
    "remark": (_REMARK, "{}"),
    "near-equivalent": (_BOUNDED, "from {}, a near equivalent of the usual event"),
    "from-tool": (_BOUNDED, "as {} gave it, from counts that are not all in the file"),
    "out-of-range": (_SUSPECT, "outside its possible range of {}"),
    "noise": (_REMARK, "outside its range of {} by no more than noise"),
    "no-sve-length": (_MISSING, "the log gives no SVE length"),
    "guessed-sve": (_REMARK, "assumes {}-bit SVE"),
    # Scaling studies
    "not-in-run": (_MISSING, "not in this run"),
    "run-incomplete": (_SUSPECT, "the run is cut off or did not finish"),
    "no-base": (_MISSING, "no trusted time at {} to compare with"),
    # --one-run, in which each thread counts one event set
    "extrapolated": (_BOUNDED, "estimated from {} threads"),
    "some-threads": (_REMARK, "the sum of the threads that counted it"),
    "other-set": (_MISSING, "this thread counted another set"),
    "no-thread-of-set": (_MISSING, "too few threads ran this section for one to count every set"),
    "not-comparable": (
        _MISSING,
        "counted by some threads, and not all have instructions and cycles to compare",
    ),
    "unlike-amount": (_MISSING, f"{_UNLIKE} (those that counted did far less than others)"),
    "unlike-waits": (_MISSING, f"{_UNLIKE} (they spun in waits of different lengths)"),
    "unlike-ipc": (_MISSING, f"{_UNLIKE} (their instructions per cycle differ)"),
    "unlike-calls": (_MISSING, f"{_UNLIKE} (their calls differ in number and length)"),
    "unlike-counts": (_MISSING, f"{_UNLIKE} (those that counted disagree)"),
    "no-reader": (_MISSING, "shared by a NUMA node, and on some node no thread counted it"),
    "brief-reader": (
        _MISSING,
        "shared by a NUMA node, and counted for only part of the section's time",
    ),
    "too-uncertain": (_MISSING, "too few threads counted it to narrow it down"),
    "exact-run": (_MISSING, "`perf-helper run {} -- COMMAND` measures it exactly"),
}


class Flag(NamedTuple):
    key: str  # in FLAGS
    detail: str = ""
    subject: str = ""  # what it is about, such as an event, if not the whole value

    def __str__(self) -> str:
        """Its wording, without the subject."""
        return FLAGS[self.key][1].format(self.detail)

    @property
    def code(self) -> str:
        return self.key.split()[0]

    @property
    def status(self) -> int:
        return FLAGS[self.key][0].status

    @property
    def for_findings(self) -> bool:
        return FLAGS[self.key][0].for_findings

    @property
    def for_diff(self) -> bool:
        return FLAGS[self.key][0].for_diff
