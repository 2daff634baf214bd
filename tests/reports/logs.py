"""Synthetic runs of a program at any size."""

from analyzer.synthetic import process, row
from perf_helper.model.profile import section_ids

HOSTILE = "<script>document.title='x'</script><img src=x> $\\frac$ {{7*7}} \x1b[2J 計算"


def id_of(name, kind=None):
    key = name, kind or "section"
    return section_ids([key])[key]


def section(name, times, counts=None, **keys):
    """The rows of one rank: thread n takes times[n]."""
    number = id_of(name, keys.get("kind"))
    keys = {"section": number, "name": name, "path": number, "self": "all", **keys}
    return [row(counts, thread=n, seconds=seconds, **keys) for n, seconds in enumerate(times)]


def job(*sections, unmarked=0, **header):
    """One process, whose sections run one after another."""
    rows, clock = [], 0
    for own in sections:
        seconds = max(keys["seconds"] for keys, _ in own)
        rows += [({**keys, "first": clock, "last": clock + seconds}, n) for keys, n in own]
        clock += seconds
    return process(*rows, **{"wall_seconds": clock + unmarked, **header})


def auto_job(*sections, lines=(), **header):
    """The same under --auto."""
    return job(*sections, format=2, lines=["auto=1", *lines], **header)


def mpi_call(name, seconds, **keys):
    return section(name, [seconds], kind="mpi", gap="time-only", **keys)


def measuring(seconds):
    return section("measuring", [seconds], kind="measuring", gap="time-only", calls=1000)


def amdahl(threads, name="setup", **header):
    """One second is serial, and eight are shared out."""
    return job(section(name, [1]), section("solve", [8 / threads] * threads), **header)


def crowd(threads):
    """300 sections of a second, of which every tenth is serial."""
    times = [[1] if n % 10 == 0 else [1 / threads] * threads for n in range(300)]
    return job(*(section(f"{'long_' * 20}kernel_{n}", own) for n, own in enumerate(times)))
