"""Writes synthetic logs."""

from urllib.parse import quote


def row(counts=None, section=1, thread=0, **keys):
    return {"section": section, "thread": thread, "calls": 1, "seconds": 1, **keys}, counts or {}


def block(*rows, cpu="graviton3", rank=None, lines=(), **header):
    """One process in one pass. A key set to None is left out."""
    text = [f"# perf_helper begin {_words({'format': 1, 'cpu': cpu, **header})}"]
    text += [f"# perf_helper {line}" for line in lines]
    for keys, counts in rows:
        text.append(f"# perf_helper {_words(keys)}")
        text += bare(counts, keys["section"], keys["thread"]).splitlines()
    text.append("# perf_helper end")
    if rank is not None:
        text = [f"{line} rank{'=' if line[0] == '#' else ' '}{rank}" for line in text]
    return "".join(f"{line}\n" for line in text)


def bare(counts, section=1, thread=0):
    return "".join(
        f"Measured counts for {event} {count:.0f} section {section} thread {thread}\n"
        for event, count in counts.items()
    )


def _words(keys):
    return " ".join(
        f"{key}={quote(str(value), safe=':;')}" for key, value in keys.items() if value is not None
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
