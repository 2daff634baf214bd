"""Writes synthetic logs."""

import zlib
from itertools import count as numbers
from urllib.parse import quote

_processes = numbers(1)
_SVE_BITS = {"a64fx": 512, "graviton3": 256, "graviton3e": 256, "graviton4": 128, "grace": 128}


def row(counts=None, section=1, thread=0, **keys):
    """A section row. `path="1/3"` makes that its only call path."""
    return {"section": section, "thread": thread, "calls": 1, "seconds": 1, **keys}, counts or {}


def path(ids, counts=None, thread=0, **keys):
    """A `path` line, to follow the row of a section that has several."""
    listed = ";".join(f"{event}:{count:.0f}" for event, count in (counts or {}).items()) or None
    return {"path": ids, "thread": thread, "calls": 1, "seconds": 1, **keys, "counts": listed}, {}


def block(*rows, cpu="graviton3", rank=None, lines=(), **header):
    """One process in one pass, with only the keys that are given. None leaves a key out."""
    return "".join(_records(rows, rank, lines, {"cpu": cpu, **header}, "end"))


def process(*rows, cpu="graviton3", rank=None, lines=(), pass_=1, **header):
    """Like `block`, as the library writes it: with a run, a pass, a process and checks."""
    identity = f"{next(_processes):016x}"
    defaults = {"cpu": cpu, "run": "synthetic", "pass": pass_, "process": identity, "phase": 1}
    header = {**defaults, "began": 1000, "wall_seconds": 10, **header}
    end = f"end records={1 + len(lines) + len(rows)}"
    tail = f" block={zlib.crc32(repr(header).encode()):08x} check=00000000"
    return "".join(
        record.replace("check=00000000", f"check={zlib.crc32(record.encode()):08x}")
        for record in _records(rows, rank, lines, header, end, tail)
    )


def _records(rows, rank, lines, header, end, tail=""):
    defaults = {"format": 1, "sve_bits": _SVE_BITS.get(header["cpu"])}
    records = [(f"begin {_words({**defaults, **header})}", "")]
    records += [(line, "") for line in lines]
    records += [
        (_words(keys), bare(counts, keys.get("section"), keys["thread"])) for keys, counts in rows
    ]
    for words, counts in [*records, (end, "")]:
        if rank is None:
            yield f"# perf_helper {words}{tail}\n{counts}"
        else:
            yield f"# perf_helper {words}{tail} rank={rank}\n" + counts.replace(
                "\n", f" rank {rank}\n"
            )


def bare(counts, section=1, thread=0):
    return "".join(
        f"Measured counts for {event} {count:.0f} section {section} thread {thread}\n"
        for event, count in counts.items()
    )


def _words(keys):
    return " ".join(
        f"{key}={quote(str(value), safe=':;/')}" for key, value in keys.items() if value is not None
    )


def metric(analysis, name, **place):
    """The one row of a metric at this section, rank or thread."""
    return _only(analysis.select(name), {"metric": name, **place})


def count(analysis, name, **place):
    return _only(analysis.counts, {"event": name, **place})


def codes(analysis):
    return {notice.code for notice in analysis.notices}


def _only(table, place):
    for key, value in place.items():
        table = table[table[key] == value]
    (found,) = table.itertuples()
    return found
