"""The rows that the flat formats print, and their text made safe."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from perf_helper.analysis import Analysis
from perf_helper.analysis.columns import Column
from perf_helper.model.arrays import Floats, known
from perf_helper.model.notes import Note, Notes
from perf_helper.model.reasons import Reason

RAW_GROUP = "raw counts"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_GROUPS_AT_ONCE = 2000
_EXACT_INTEGERS = 1e16  # from here on, a float is written with an exponent
_SLOT = "\0"  # no text holds it, once it is made safe

# Gives a row's text from its column, its note, and the text of each of its numbers.
RowText = Callable[[Column, Note, Mapping[str, str]], str]
Spelling = Callable[[Floats], list[str]]


def count_columns(analysis: Analysis, debug: bool, shown: Iterable[str] = ()) -> list[Column]:
    """The counts that no metric in `shown` uses, or with `debug` all, and their exclusive parts."""
    unused = analysis.events_unused_by(shown)
    whole, exclusive = [], []
    for column in analysis.count_columns.values():
        event = column.labels["event"]
        labels = {"metric": event, "group": RAW_GROUP, "unit": "count"}
        if debug or event in unused:
            whole.append(replace(column, labels=labels))
        if debug:
            own = column.numbers["self_value"]
            numbers = {"value": own, "stdev": np.broadcast_to(np.nan, own.shape)}
            exclusive.append(
                replace(
                    column,
                    labels={**labels, "metric": f"self:{event}"},
                    numbers=numbers,
                    only=known(own) & (own != column.values),
                )
            )
        if debug and "raw_value" in column.numbers:
            whole.append(_counted_part(column, {**labels, "metric": f"raw:{event}"}))
    return whole + exclusive


def _counted_part(column: Column, labels: Mapping[str, str]) -> Column:
    """What some threads counted, where that is not the total."""
    raw = column.numbers["raw_value"]
    notes = Notes(len(raw))
    notes.add(known(raw), Reason("some-threads"))
    numbers = {"value": raw, "stdev": np.broadcast_to(np.nan, raw.shape)}
    return Column(labels, numbers, *notes.distinct(), only=known(raw) & (raw != column.values))


def row_texts(
    columns: Sequence[Column], keys: Sequence[str], row_text: RowText, spell: Spelling
) -> Iterator[Iterable[str]]:
    """For each group, the text of its rows, which show the numbers `keys`.

    A large job has tens of millions of rows. Most are the same in every group, and are made once.
    """
    sources = [_column_texts(column, keys, row_text, spell) for column in columns]
    return (filter(None, texts) for texts in zip(*sources))


def _column_texts(
    column: Column, keys: Sequence[str], row_text: RowText, spell: Spelling
) -> Iterator[str]:
    varying = [key for key in keys if _varies(column.numbers[key])]
    numbers = {key: spell(column.numbers[key][:1])[0] for key in keys}
    numbers.update(dict.fromkeys(varying, _SLOT))
    texts = [row_text(column, note, numbers) for note in column.notes]
    if not varying and len(texts) == 1 and column.only is None:
        return repeat(texts[0], len(column.codes))
    return chain.from_iterable(
        _filled(column, [text.split(_SLOT) for text in texts], varying, spell, start)
        for start in range(0, len(column.codes), _GROUPS_AT_ONCE)
    )


def _filled(
    column: Column, templates: list[list[str]], varying: list[str], spell: Spelling, start: int
) -> list[str]:
    """The rows of some groups. A note's template is the text around its varying numbers."""
    part = slice(start, start + _GROUPS_AT_ONCE)
    first, *between = np.array(templates, object)[column.codes[part]].T.tolist()
    pieces = [first]
    for key, texts in zip(varying, between):
        pieces += [spell(column.numbers[key][part]), texts]
    rows = list(map("".join, zip(*pieces)))
    if column.only is None:
        return rows
    return [row if shown else "" for row, shown in zip(rows, column.only[part])]


def key_texts(
    analysis: Analysis, keys: Iterable[str], text: Callable[[str, Any], str]
) -> list[str]:
    """For each group, the texts of these of its keys, joined. `text` takes a key and its value."""
    joined = np.full(len(analysis.keys), "", object)
    for key in keys:
        codes, values = analysis.keys[key].factorize()
        joined += np.array([text(key, value) for value in values.tolist()], object)[codes]
    return list(joined)


def _varies(values: Floats) -> bool:
    return bool(values.strides != (0,) and (values != values[0]).any())


def full_precision(values: Floats, missing: str, whole: str = "") -> list[str]:
    """The shortest texts that read back as the same numbers. `whole` ends a whole float."""
    if values.dtype.kind != "f":
        return list(map(str, values.tolist()))
    is_whole = (values == np.floor(values)) & (np.abs(values) < _EXACT_INTEGERS)
    is_other = known(values) & ~is_whole
    texts = np.full(len(values), missing, object)
    texts[is_whole] = [f"{number}{whole}" for number in values[is_whole].astype(np.int64).tolist()]
    texts[is_other] = list(map(repr, values[is_other].tolist()))
    return list(texts)


def printable(text: str, keep: str = "") -> str:
    """Users' text without the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
