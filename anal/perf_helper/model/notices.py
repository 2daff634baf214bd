"""The wording of what a report says about a whole log or section. flags.py has that of values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from perf_helper.model.flags import Flag

_LISTED = 6

_SPINNING = (
    "Waiting threads spin, which adds to their cycles and instructions. "
    "With OMP_WAIT_POLICY=passive, cycles by thread show the imbalance."
)
_TEAM_WAITS = "every thread's time includes waiting for the team, which hides imbalance."

# The notices on sections and whole logs, by code. A word after the code tells wordings apart.
_NOTICES = {
    "passes-disagree": "passes disagree by over 5% in {}. Values that combine them are flagged.",
    "disturbed": "disturbed, and left out where other passes have the same counts: {}.",
    "impossible-clock": (
        "cycles over time gives an impossible {} GHz. The timing cannot be trusted."
    ),
    "wrapped": "{} wrapped around, so what rests on it is withheld. Measure it again.",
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
    "not-carried vague": (
        "Too few threads counted to estimate {} everywhere, so findings on those may be missing. "
        "The same `perf-helper run` without --one-run measures them exactly."
    ),
    "stuck": "When the log ended, these MPI calls had not returned: {}.",
    "stuck others": (
        "When the log ended, these MPI calls had not returned: {}. They may wait for {}."
    ),
    "lost-ranks": (
        "All values but those by rank or thread are without {}, for lack of a complete log. "
        "Sums and rates cover the other {:,}."
    ),
    "short-pass": "a pass that lacks some threads or ranks is left out.",
    "open": f"{Flag('open')}.",
    "dropped": "some calls were past a limit of the library, and are left out.",
    "unfinished": (
        "unfinished. Seconds include the time so far; counts and rates cover finished calls only."
    ),
    "missed-stop": (
        "calls whose stop was missed are left out ({} in a run). "
        "Look for an early return or an exception between start and stop."
    ),
    "overhead": "Measuring cost at least {}. {}",
    "overhead sections": (
        "start and stop take over 2% of the time. In all, measuring cost at least {}. {}"
    ),
    "one-thread": (
        "counted one thread, while other threads ran {}. If there is a parallel region inside, "
        "count them all with perf_start_team_section and perf_stop_team_section. Or start and stop "
        "the section on each thread."
    ),
    "unreached": (
        "threads that the team calls did not reach used {} s of CPU time, which the counts lack. "
        "They belong to nested regions, regions of another size, or a library. Give all regions "
        "the same number of threads, or start and stop the section on each thread."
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
    "unmarked-estimate": (
        "The unmarked time is an estimate, between {} and {} s: a stop was missed, or threads "
        "ran different outermost sections at times that the log does not give."
    ),
    "guessed-sve": "The log gives no SVE length, so SVE operations are counted at {} bits.",
    "not-counted": "Not counted: {}. {}",
    "selftest": "{} failed the self-test in {}. What rests on them is withheld.",
    # Of files
    "cut-off": "The log in {} is cut off. Only its complete records are used.",
    "damaged": "Skipped damaged count lines in {}.",
    "no-break-spaces": (
        "Count lines in {} are skipped because they have no-break spaces, as text copied from a "
        "web page or a mail does. Use the original log, or replace them with plain spaces."
    ),
    "spliced": (
        "Damaged records in {} are left out, so sums may lack threads. Launchers such as mpirun "
        "mix up the ranks' output: give each rank a file with PERF_OUTPUT=log.%r, or use sweep.sh "
        "or `perf-helper run`. If you edited the log, remove its checksums with "
        "sed 's/ check=[0-9a-f]*//'."
    ),
    "cut-off gzip": "The compressed file {} ends early.",
    "partial empty": "Skipped {}, a pass that left no results.",
    "no-cpu": "The log does not name its CPU. Give --cpu to get that CPU's own metrics.",
    "no-call-paths": (
        "this older log has no call paths, so the time cannot be split among the callers. "
        "Measure again with this version of the library."
    ),
    # Of jobs and their passes
    "different-runs": (
        "Ignored a run in {}: it and the reported run have different {}. "
        "To compare runs, keep them in separate files or folders and use `perf-helper diff`."
    ),
    "partial": "The pass in {} {}. A more complete pass is used instead.",
    "ended-early": "The pass in {} {}. Its values cover the job only up to that point.",
    "missing-section": "{} measured it in some passes only.",
    "lost-log": "There is no log of {} for {}, in {}.",
    "lost-log snapshot": "There is only an early snapshot of {} for {}: {}.",
    "missing-ranks": (
        "Only {} of {} ranks left results, so sums and rates lack the others, such as {}. "
        "Were they killed, or are their files elsewhere?"
    ),
    "shared-rank": (
        "Several processes of one pass claim to be {}, and are added up within that rank. "
        "If they are different ranks, the launcher has passed on an outer job's rank. "
        "If they are different jobs, report them separately."
    ),
    # Of --auto
    "region-names": (
        "The regions of {} are shown by address. Their names are not in {}, and cannot be looked "
        "up: the file has changed or moved, or binutils is not installed. If you have the file as "
        "it ran, give it with --exe."
    ),
    "concurrent-regions": (
        "Several threads opened parallel regions at the same time. So no region is shown inside "
        "another, and waits and serial time are not known."
    ),
    "spinning": (
        "threads spin while they wait at barriers, which inflates instructions and cycles. "
        "OMP_WAIT_POLICY=passive keeps the waiting out of the counts."
    ),
    "other-threads": (
        "Other threads used {} s of CPU time outside every region, so the serial row is not all "
        "serial. The likely cause is a library with its own threads (OpenBLAS, TBB, pthreads), or "
        "an OpenMP runtime that --auto does not know. Use that library's OpenMP build, or mark "
        "sections on those threads."
    ),
    "mpi-unseen": (
        "MPI is loaded, but its calls were not seen, so their time is inside the serial row and "
        "the regions. MPI is probably linked statically, or called through dlsym or by its PMPI_ "
        "names. Link it dynamically, or mark the calls as sections."
    ),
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


@dataclass(frozen=True)
class Notice:
    code: str  # docs/messages.md lists them
    text: str
    sections: tuple[int, ...] = ()  # empty: the whole log
    labels: tuple[str, ...] = ()  # of the sections, as people know them

    def __str__(self) -> str:
        if not self.sections:
            return self.text
        label = "Sections" if len(self.sections) > 1 else "Section"
        return f"{label} {some_of(self.labels or self.sections)}: {self.text}"


def notice(key: str, *details: object, sections: tuple[int, ...] = ()) -> Notice:
    return Notice(key.split()[0], _NOTICES[key].format(*details), sections)


def some_of(items: Iterable[object]) -> str:
    """A list that stays short."""
    words = [str(item) for item in items]
    more = len(words) - _LISTED
    return ", ".join(words[:_LISTED]) + (f" and {more} more" if more > 0 else "")


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as `rank 3` or `ranks 0, 1`."""
    numbers = list(ranks)
    return f"{'ranks' if len(numbers) > 1 else 'rank'} {some_of(numbers)}"
