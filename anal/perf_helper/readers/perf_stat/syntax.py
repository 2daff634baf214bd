"""The three forms that perf stat prints: text, -x and -j."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.readers.parts import RESAVED

_UNIT = "msec|ms|us|ns|Joules|[KMG]i?B|[Bb]ytes"
_MARK = r"[.,'\u2019 \u202f\ufffd]"  # between groups of digits, or before the decimals
_COUNT = rf"(?P<count><not (?:counted|supported)>|\d+(?:{_MARK}\d+)*)"
# A CPU, a thread, or a core, die, socket or node with its number of CPUs. {0} parts the fields.
_PLACE = (
    r"(?:(?P<place>CPU\d+|(?P<several>[SN]\d+(?:-\w+)*)|\S.{{0,20}}?-\d+){0}(?(several)\d+{0}))?"
)

_HEADING = re.compile(r"Performance counter stats for (.*?)(?: \(\d+ runs\))?:\s*$")
_INTERVAL_HEADING = re.compile(r"#\s+time\s.*counts\s+unit\s+events")
_FOOTER = re.compile(r"\s*(\d+[.,]\d+)\s+(?:\+-\s+\S+\s+)?seconds\s+(time elapsed|user|sys)")
_TABLE_ROW = re.compile(r"\s*[\d.,]+ \([-+][\d.,]+\) #")  # one run's time, with --table
_SHARE = re.compile(r"[(\[]\s*(\d+[.,]\d+)\s*%\s*[)\]]\s*$")
_TEXT_ROW = re.compile(
    r"\s*(?:(?P<stamp>\d+[.,]\d{9})\s+)?"
    + _PLACE.format(r"\s+")
    + rf"{_COUNT}\s+(?:(?P<unit>{_UNIT})\s+)?(?P<event>[^\s#(]*[A-Za-z][^\s#(]*)"
    + r"(?:\s+\((?P<old_unit>msec)\))?\s*(?:[#(\[].*)?$"
)
_CSV_TAIL = re.compile(
    rf"(?P<separator>[,;|\t]) ?(?P<unit>{_UNIT})?(?P=separator) ?"
    r"(?P<event>[\w.-]{1,60}/[^/\n]{0,200}/\w*|[A-Za-z][\w.:-]{0,100})(?P=separator) ?"
    r"(?:[\d.,]+%(?P=separator) ?)?(?P<ran>\d+|\d[.,]\d+[Ee]\+\d+)(?P=separator) ?"
    r"(?P<share>\d{1,3}[.,]\d\d|100|\d\d?(?:[.,]\d)?(?=(?P=separator)))"
    # Perf cuts this figure at a decimal comma, so one without decimals may be far too low.
    r"(?:(?P=separator) ?(?P<cpus>\d+[.,]\d+)(?P=separator) ?CPUs utilized)?(?![\d.])"
)
_TWO_DECIMALS = re.compile(r"\d+[.,]\d\d")
_OTHER_SEPARATOR = re.compile(r"([^\w\n.,;|\t])\d+\1\d{1,3}[.,]\d\d\1")
# An event and three more fields. Lines that hold only a further metric have empty ones there.
_CSV_LIKE = re.compile(r"\s*[\d<].{0,80}?([,;|\t])[^,;|\t]*[A-Za-z][^,;|\t]*\1 ?\d.*\1.*\1")
_CSV_HEAD = (
    r"\s*(?:(?P<stamp>\d+(?:\.\d+|,\d{{9}})){0})?"
    + _PLACE
    + r"(?P<count><not (?:counted|supported)>|\d+(?:\.\d\d?|,\d\d?|[.,]\d{{6}})?)"
)
# Not JSON's own parser: some versions leave a comma before the brace, and locales reach numbers.
_JSON_OBJECT = re.compile(r'\{[^{}]*"counter-value"[^{}]*\}')
_JSON_PAIR = re.compile(r'"([\w-]+)"\s*:\s*(?:"([^"]*)"|(\d+(?:[.,]\d+)?))')
_JSON_PLACES = ("thread", "core", "cluster", "cache", "die", "socket", "node")
_RAN_INTO = "Other output has run into that line. Keep the two apart with `perf stat -o FILE`."


@dataclass
class Reading:
    event: str
    count: str
    unit: str = ""
    place: str = ""  # empty for a total
    stamp: float = math.nan  # with -I: when its interval ended
    share: float = 1.0  # of the time, in which it was on a counter
    ran_seconds: float = math.nan  # that time, over all threads
    cpus_utilized: float = math.nan

    @property
    def value(self) -> float:
        """Perf prints no decimals, two or six. Groups of digits have three, or in Taiwan four."""
        if self.count.startswith("<"):
            return math.nan
        *groups, last = re.split(_MARK, self.count)
        point = "" if not groups or len(last) in (3, 4) else "."
        return float(f"{''.join(groups)}{point}{last}")

    @property
    def clock_seconds(self) -> float:
        """Of task-clock or cpu-clock, which some versions print in nanoseconds with no unit."""
        return self.value / (1e3 if self.unit == "msec" else 1e9)


@dataclass
class Run:
    command: str = ""
    readings: list[Reading] = field(default_factory=list)
    times: dict[str, float] = field(default_factory=dict)  # "time elapsed", "user" and "sys"
    skipped: int = 0  # lines that start like a count, and are none


def recognises(text: str) -> bool:
    words = ("Performance counter stats for", '"counter-value"', "# started on ", "CPUs utilized")
    patterns = (_INTERVAL_HEADING, _CSV_TAIL)
    return any(each in text for each in words) or any(
        each.search(text.replace('"', "")) for each in patterns
    )


def parse(path: Path, lines: list[str]) -> Iterator[Run]:
    """`perf stat -o FILE --append` starts each run with a comment."""
    whole = "\n".join(line.rstrip("\r\n") for line in lines)
    # A spreadsheet drops trailing zeros. Where none has, a row without decimals is the program's.
    is_original = any(
        _TWO_DECIMALS.fullmatch(tail["share"]) and tail["share"].endswith("0")
        for tail in _CSV_TAIL.finditer(whole)
    )
    for text in re.split(r"# started on .*", whole):
        # The program's own output is most easily taken for CSV, so that is tried last.
        if runs := _text_runs(text):
            yield from runs
        elif readings := _json_readings(text):
            yield Run(readings=readings)
        elif (run := _csv_run(path, text, is_original)).readings:
            yield run


def no_counts(path: Path, text: str) -> PerfHelperError:
    if found := _OTHER_SEPARATOR.search(text):
        advice = f"Its fields are parted by {found[1]!r}. Give -x a comma, semicolon, bar or tab."
    else:
        advice = (
            "They cannot be read with --metric-only or --cgroup, without their heading, with other "
            "text before each line than a launcher's rank, or once a spreadsheet has reformatted "
            "the numbers."
        )
    return PerfHelperError(f"{path} is from perf stat, but has no counts to read. {advice}")


def _decimal(text: str | None, default: float = math.nan) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return default


def _text_runs(text: str) -> list[Run]:
    runs: list[Run] = []
    for line in text.split("\n"):
        run = runs[-1] if runs else None
        in_intervals = bool(run and not run.command)
        if heading := _HEADING.search(line):
            if run and in_intervals:  # --summary repeats the intervals' total
                runs.pop()
            runs.append(Run(heading[1].strip("'") or "?"))
        elif _INTERVAL_HEADING.search(line):
            runs += [] if in_intervals else [Run()]
        elif run and (footer := _FOOTER.match(line)):
            run.times.setdefault(footer[2], _decimal(footer[1]))
        elif run and not run.times:
            row = _TEXT_ROW.match(line)
            if row and bool(row["stamp"]) == in_intervals:
                unit, stamp = row["unit"] or row["old_unit"] or "", _decimal(row["stamp"])
                reading = Reading(row["event"], row["count"], unit, row["place"] or "", stamp)
                run.readings.append(reading)
            elif not in_intervals and line.strip()[:1].isdigit():
                run.skipped += not _TABLE_ROW.match(line)
                continue
            # Where an event has several metrics, its share follows the last of them.
            if run.readings and (row or "#" in line) and (share := _SHARE.search(line)):
                run.readings[-1].share = _decimal(share[1]) / 100
    return runs


def _csv_run(path: Path, text: str, is_original: bool) -> Run:
    run = Run()
    for line in text.replace('"', "").split("\n"):
        tail = _CSV_TAIL.search(line)
        run.skipped += bool(not tail and _CSV_LIKE.match(line))
        if not tail or line.lstrip().startswith("summary"):
            continue
        if is_original and not _TWO_DECIMALS.fullmatch(tail["share"]):
            run.skipped += 1
            continue
        separator = re.escape(tail["separator"]) + " ?"
        head = re.fullmatch(_CSV_HEAD.format(separator), line[: tail.start()].rstrip())
        if not head:
            found = line[: tail.start()][-60:]
            is_number = re.fullmatch(r"[\d\s.,'E+]*", found.split(tail["separator"])[-1])
            cause = RESAVED if is_number else _RAN_INTO
            raise PerfHelperError(f"{path} has {found!r} where perf stat writes a count. {cause}")
        run.readings.append(
            Reading(
                tail["event"].replace(tail["separator"], ","),
                head["count"],
                tail["unit"] or "",
                head["place"] or "",
                _decimal(head["stamp"]),
                _decimal(tail["share"]) / 100,
                _decimal(tail["ran"]) / 1e9,
                _decimal(tail["cpus"]),
            )
        )
    return run


def _json_readings(text: str) -> list[Reading]:
    readings = []
    for found in _JSON_OBJECT.findall(text):
        keys = {key: quoted or number for key, quoted, number in _JSON_PAIR.findall(found)}
        if not (keys.get("event") and re.fullmatch(_COUNT, keys.get("counter-value", ""))):
            continue
        place = next((keys[key] for key in _JSON_PLACES if key in keys), "")
        is_utilisation = keys.get("metric-unit") == "CPUs utilized"
        readings.append(
            Reading(
                keys["event"],
                keys["counter-value"],
                keys.get("unit", ""),
                f"CPU{keys['cpu']}" if "cpu" in keys else place,
                _decimal(keys.get("interval")),
                _decimal(keys.get("pcnt-running"), 100) / 100,
                _decimal(keys.get("event-runtime")) / 1e9,
                _decimal(keys.get("metric-value")) if is_utilisation else math.nan,
            )
        )
    # With --summary, the total of the intervals follows them.
    return [each for each in readings if each.stamp >= 0] or readings
