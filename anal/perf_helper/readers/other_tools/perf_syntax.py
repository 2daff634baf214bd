"""Parses the three forms that perf stat prints: text, CSV (-x) and JSON (-j)."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from perf_helper.readers.other_tools.common import error

TIMERS = ("duration_time", "user_time", "system_time")  # perf's own, which are not events
CLOCKS = ("task-clock", "cpu-clock")

_UNIT = "msec|ms|us|ns|Joules|[KMG]i?B|[Bb]ytes"
_DIGIT_MARK = r"[.,'\u2019 \u202f\ufffd]"  # between groups of digits, or before the decimals
_COUNT = rf"(?P<count><not (?:counted|supported)>|\d+(?:{_DIGIT_MARK}\d+)*)"
# A CPU, a thread, or a core, die, socket or node with its number of CPUs. {0} is the separator.
_PLACE = (
    r"(?:(?P<place>CPU\d+|(?P<several>[SN]\d+(?:-\w+)*)|\S.{{0,20}}?-\d+){0}(?(several)\d+{0}))?"
)

_HEADING = re.compile(
    r"Performance counter stats for (?P<command>.*?)(?: \((?P<repeats>\d{1,9}) runs\))?:\s*$"
)
_INTERVAL_HEADING = re.compile(r"#\s+time\s.*counts\s+unit\s+events")
_FOOTER = re.compile(
    r"\s*(?P<time>\d+[.,]\d+)\s+(?:\+-\s+(?P<error>\S+)\s+)?"
    r"seconds\s+(?P<name>time elapsed|user|sys)"
)
_TIME_OF_ONE_REPEAT = re.compile(r"\s*[\d.,]+ \([-+][\d.,]+\) #")  # with --table
_COVERAGE = re.compile(r"[(\[]\s*(\d+[.,]\d+)\s*%\s*[)\]]\s*$")
_TEXT_ROW = re.compile(
    r"\s*(?:(?P<timestamp>\d+[.,]\d{9})\s+)?"
    + _PLACE.format(r"\s+")
    + rf"{_COUNT}\s+(?:(?P<unit>{_UNIT})\s+)?(?P<event>[^\s#(]*[A-Za-z][^\s#(]*)"
    + r"(?:\s+\((?P<old_unit>msec)\))?\s*(?:[#(\[].*)?$"
)

# A CSV row is [timestamp], [place], count, unit, event, [spread], time counted, coverage, metric.
# It is found by the part from the unit on, which also shows the separator.
_CSV_TAIL = re.compile(
    rf"(?P<separator>[,;|\t]) ?(?P<unit>{_UNIT})?(?P=separator) ?"
    r"(?P<event>[\w.-]{1,60}/[^/\n]{0,200}/\w*|[A-Za-z][\w.:-]{0,100})(?P=separator) ?"
    r"(?:[\d.,]+%(?P=separator) ?)?(?P<counted>\d+|\d[.,]\d+[Ee]\+\d+)(?P=separator) ?"
    r"(?P<coverage>\d{1,3}[.,]\d\d|100|\d\d?(?:[.,]\d)?(?=(?P=separator)))"
    # Perf cuts this figure at a decimal comma, so one without decimals may be far too low.
    r"(?:(?P=separator) ?(?P<cpus>\d+[.,]\d+)(?P=separator) ?(?:CPUs +)?CPUs[ _]utilized)?"
    r"(?![\d.])"
)
_CSV_HEAD = (
    r"\s*(?:(?P<timestamp>\d+(?:\.\d+|,\d{{9}})){0})?"
    + _PLACE
    + r"(?P<count><not (?:counted|supported)>|\d+(?:\.\d\d?|,\d\d?|[.,]\d{{6}})?)"
)
# A count, an event and three more fields. A line with only a further metric has no count.
_LIKE_CSV_ROW = re.compile(r"\s*[\d<].{0,80}?([,;|\t])[^,;|\t]*[A-Za-z][^,;|\t]*\1 ?\d.*\1.*\1")
_TWO_DECIMALS = re.compile(r"\d+[.,]\d\d")
_STARTS_LIKE_ROW = re.compile(r"\s*(?:\{|<not|(?:CPU)?\d[\d.]*(?:[,;|\t]|$)|\d+[.,]\d{9}\s)")
_OTHER_SEPARATOR = re.compile(r"([^\w\n.,;|\t])\d+\1\d{1,3}[.,]\d\d\1")

# A JSON parser would fail: some versions leave a comma before the brace, or use decimal commas.
_JSON_OBJECT = re.compile(r'\{[^{}]*"counter-value"[^{}]*\}')
_JSON_PAIR = re.compile(r'"([\w-]+)"\s*:\s*(?:"([^"]*)"|(\d+(?:[.,]\d+)?))')
_JSON_PLACES = ("thread", "core", "cluster", "cache", "die", "socket", "node")

# A share of perf's TopdownL1, in any of the three forms. Current perf prints no counts for these.
_TOPDOWN = re.compile(
    r'(\d+[.,]\d+)[\s",;|]+(?:metric-unit" *: *")?(?:%|percent of slots) +'
    r"(retiring|bad_speculation|frontend_bound|backend_bound)\b"
)


@dataclass
class Reading:
    """One line of counts."""

    event: str
    count: str
    unit: str = ""
    place: str = ""  # a CPU, thread, socket or the like; empty for a total
    timestamp: float = math.nan  # with -I: when its interval ended
    coverage: float = 1.0  # the share of the time in which it was counted
    counted_seconds: float = math.nan  # that time, summed over threads
    cpus_utilized: str = ""  # as printed, since its decimals tell how exact it is

    @property
    def is_counted(self) -> bool:
        return not self.count.startswith("<")

    @property
    def value(self) -> float:
        """Perf prints no decimals, two or six. Groups of digits have three, or in Taiwan four."""
        if not self.is_counted:
            return math.nan
        *groups, last = re.split(_DIGIT_MARK, self.count)
        point = "" if not groups or len(last) in (3, 4) else "."
        return float(f"{''.join(groups)}{point}{last}")

    @property
    def clock_seconds(self) -> float:
        """Of task-clock or cpu-clock, which some versions print in nanoseconds with no unit."""
        return self.value / (1e3 if self.unit == "msec" else 1e9)


@dataclass
class Result:
    """What one perf stat command printed."""

    command: str = ""  # from the heading, which CSV, JSON and intervals lack
    readings: list[Reading] = field(default_factory=list)
    times: dict[str, float] = field(default_factory=dict)  # "time elapsed", "user" and "sys"
    repeats: int = 1  # with -r, counts and times are the means of this many executions
    time_error: float = math.nan  # with -r, the standard error of the mean elapsed time
    topdown: list[tuple[str, float]] = field(default_factory=list)
    has_damaged_lines: bool = False


def recognises(text: str) -> bool:
    words = ("Performance counter stats for", '"counter-value"', "# started on ", "CPUs utilized")
    if any(each in text for each in words):
        return True
    unquoted = text.replace('"', "")
    return bool(_INTERVAL_HEADING.search(unquoted) or _CSV_TAIL.search(unquoted))


def parse(path: Path, lines: list[str]) -> Iterator[Result]:
    whole = "\n".join(line.rstrip("\r\n") for line in lines)
    # A spreadsheet drops trailing zeros. If they are there, a row without decimals is not perf's.
    coverages = [tail["coverage"] for tail in _CSV_TAIL.finditer(whole)]
    has_zeros = any(_TWO_DECIMALS.fullmatch(each) and each.endswith("0") for each in coverages)
    # `perf stat -o FILE --append` starts each result with this comment.
    for text in re.split(r"# started on .*", whole):
        # The program's own output is most easily taken for CSV, so that is tried last.
        results = _parse_text(text) or _parse_json(text) or _parse_csv(path, text, has_zeros)
        if len(results) == 1 and not results[0].command:
            results[0].topdown = _topdown(text)
        for result in results:
            yield from _split_appended(path, result)


def ends_inside_row(text: str) -> bool:
    """Whether the last line lacks its end, and is the start of a row of CSV, JSON or intervals."""
    last_line = text[text.rfind("\n") + 1 :]
    is_whole = _CSV_TAIL.search(last_line) or _JSON_OBJECT.search(last_line)
    is_whole = is_whole or _FOOTER.match(last_line)
    return bool(_STARTS_LIKE_ROW.match(last_line)) and not is_whole


def why_no_counts(path: Path, text: str) -> Exception:
    found = _OTHER_SEPARATOR.search(text)
    return error("perf separator", path, found[1]) if found else error("perf without counts", path)


def _decimal(text: str | None, default: float = math.nan) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return default


def _topdown(text: str) -> list[tuple[str, float]]:
    return [(name, _decimal(share)) for share, name in _TOPDOWN.findall(text)]


def _parse_text(text: str) -> list[Result]:
    results: list[Result] = []
    for line in text.split("\n"):
        in_intervals = bool(results) and not results[-1].command
        if heading := _HEADING.search(line):
            if in_intervals:  # --summary repeats the intervals' total
                results.pop()
            command = heading["command"].strip("'") or "?"
            results.append(Result(command, repeats=int(heading["repeats"] or 1)))
        elif _INTERVAL_HEADING.search(line):
            if not in_intervals:
                results.append(Result())
        elif results and (footer := _FOOTER.match(line)):
            results[-1].times.setdefault(footer["name"], _decimal(footer["time"]))
            results[-1].time_error = _decimal(footer["error"], results[-1].time_error)
        elif results and not results[-1].times:
            _parse_text_row(line, results[-1], in_intervals)
    return results


def _parse_text_row(line: str, result: Result, in_intervals: bool) -> None:
    row = _TEXT_ROW.match(line)
    result.topdown += _topdown(line)
    if row and bool(row["timestamp"]) == in_intervals:
        unit, place = row["unit"] or row["old_unit"] or "", row["place"] or ""
        reading = Reading(row["event"], row["count"], unit, place, _decimal(row["timestamp"]))
        result.readings.append(reading)
    elif not in_intervals and line.strip()[:1].isdigit():
        result.has_damaged_lines |= not _TIME_OF_ONE_REPEAT.match(line)
        return
    # Where an event has several lines of metrics, its coverage ends the last of them.
    lacks_coverage = result.readings and result.readings[-1].coverage == 1
    if lacks_coverage and (row or "#" in line) and (coverage := _COVERAGE.search(line)):
        result.readings[-1].coverage = _decimal(coverage[1]) / 100


def _parse_csv(path: Path, text: str, has_zeros: bool) -> list[Result]:
    result = Result()
    for line in text.replace('"', "").split("\n"):
        tail = _CSV_TAIL.search(line)
        if not tail:
            result.has_damaged_lines |= bool(_LIKE_CSV_ROW.match(line))
        elif line.lstrip().startswith("summary"):
            continue
        elif has_zeros and not _TWO_DECIMALS.fullmatch(tail["coverage"]):
            result.has_damaged_lines = True
        else:
            result.readings.append(_csv_reading(path, line[: tail.start()], tail))
    return [result] if result.readings else []


def _csv_reading(path: Path, start: str, tail: re.Match[str]) -> Reading:
    separator = tail["separator"]
    head = re.fullmatch(_CSV_HEAD.format(re.escape(separator) + " ?"), start.rstrip())
    if not head:
        found = start[-60:]
        if re.fullmatch(r"[\d\s.,'E+]*", found.split(separator)[-1]):
            raise error("reformatted", path, found, "perf stat writes a count")
        raise error("perf mixed line", path, found)
    return Reading(
        event=tail["event"].replace(separator, ","),
        count=head["count"],
        unit=tail["unit"] or "",
        place=head["place"] or "",
        timestamp=_decimal(head["timestamp"]),
        coverage=_decimal(tail["coverage"]) / 100,
        counted_seconds=_decimal(tail["counted"]) / 1e9,
        cpus_utilized=tail["cpus"] or "",
    )


def _parse_json(text: str) -> list[Result]:
    readings, is_damaged = [], False
    for found in _JSON_OBJECT.findall(text):
        keys = {key: quoted or number for key, quoted, number in _JSON_PAIR.findall(found)}
        has_count = keys.get("event") and re.fullmatch(_COUNT, keys.get("counter-value", ""))
        has_unit = re.fullmatch(f"{_UNIT}|", keys.get("unit", "")) or "/" in keys.get("event", "")
        if not (has_count and has_unit) or (
            '"interval"' in found and not _decimal(keys.get("interval")) >= 0
        ):
            is_damaged = True
            continue
        place = next((keys[key] for key in _JSON_PLACES if key in keys), "")
        is_utilization = re.search("CPUs[ _]utilized", keys.get("metric-unit", ""))
        readings.append(
            Reading(
                event=keys["event"],
                count=keys["counter-value"],
                unit=keys.get("unit", ""),
                place=f"CPU{keys['cpu']}" if "cpu" in keys else place,
                timestamp=_decimal(keys.get("interval")),
                coverage=_decimal(keys.get("pcnt-running"), 100) / 100,
                counted_seconds=_decimal(keys.get("event-runtime")) / 1e9,
                cpus_utilized=keys.get("metric-value", "") if is_utilization else "",
            )
        )
    # With --summary, the total of the intervals follows them.
    readings = [each for each in readings if each.timestamp >= 0] or readings
    return [Result(readings=readings, has_damaged_lines=is_damaged)] if readings else []


def _split_appended(path: Path, result: Result) -> list[Result]:
    """Separates results that have no heading between them, as `2>>FILE` leaves them.

    A result starts where the timestamps go back, or else where the first event comes again.
    """
    if result.command or not result.readings:
        return [result]
    first, *others = result.readings
    has_intervals = first.timestamp >= 0
    pieces = [[first]]
    for reading in others:
        is_first_again = (reading.place, reading.event) == (first.place, first.event)
        if reading.timestamp < pieces[-1][-1].timestamp if has_intervals else is_first_again:
            pieces.append([])
        pieces[-1].append(reading)
    # Pieces that differ in their places or times are one result, with that event in several groups.
    shapes = {frozenset((each.place, _is_time(each)) for each in piece) for piece in pieces}
    if not has_intervals and len(shapes) > 1:
        pieces = [result.readings]

    for piece in pieces:
        times = [(each.place, each.event) for each in piece if _is_time(each) and not has_intervals]
        # Ranks that write at once also make the timestamps go back, but not to the first interval.
        if piece[0].timestamp > 1.5 * first.timestamp or len(set(times)) < len(times):
            raise error("perf mixed results", path)
    return [replace(result, readings=piece) for piece in pieces]


def _is_time(reading: Reading) -> bool:
    return reading.event.startswith((*TIMERS, *CLOCKS))
