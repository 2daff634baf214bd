"""The rules of data/findings.ini, judged for all sections at once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from string import Formatter
from typing import NamedTuple

import numpy as np

from perf_helper.advice.figures import DERIVED, Figures
from perf_helper.model import formula
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.model.cpus import Cpu
from perf_helper.model.datafiles import data_table


class Condition(NamedTuple):
    left: formula.Expression
    comparison: str  # < or >=
    limit: float

    def holds(self, figures: Figures) -> Mask:
        """Where it is true, wherever between their bounds the figures lie."""
        _, low, high = figures.compute(self.left)
        return self.is_met(low) & self.is_met(high)

    def may_hold(self, figures: Figures) -> Mask:
        _, low, high = figures.compute(self.left)
        return self.is_met(low) | self.is_met(high)

    def seems_to_hold(self, figures: Figures) -> Mask:
        return self.is_met(figures.compute(self.left).values)

    def is_met(self, values: Floats) -> Mask:
        return values < self.limit if self.comparison == "<" else values >= self.limit


_Test = Callable[[Condition, Figures], Mask]


@dataclass(frozen=True)
class Rule:
    name: str
    keys: Mapping[str, str]
    conditions: tuple[Condition, ...]
    exceptions: tuple[Condition, ...]

    @property
    def needs(self) -> list[str]:
        """The figures that its conditions and its text rest on."""
        tested = (name for each in self.conditions for name in formula.names(each.left))
        return list(dict.fromkeys([*tested, *_cited(self.keys["say"])]))

    @property
    def cause(self) -> str:
        title = self.keys["title"]
        return self.keys.get("cause", title[0].lower() + title[1:])

    @property
    def metrics(self) -> list[str]:
        """All that it may use, its exceptions' too. A derived figure gives those it is made of."""
        optional = (name for each in self.exceptions for name in formula.names(each.left))
        figures = (DERIVED.get(name, name) for name in (*self.needs, *optional))
        return [name for figure in figures for name in formula.names(formula.parse(figure))]

    def can_judge(self, figures: Figures) -> Mask:
        return np.asarray(np.all([figures.has(name) for name in self.needs], axis=0))

    def holds(self, figures: Figures) -> Mask:
        return self._where(figures, Condition.holds, Condition.may_hold)

    def is_ruled_out(self, figures: Figures) -> Mask:
        """Where the figures at hand show that it cannot hold, whatever the missing ones are."""
        ruled_out = [each.holds(figures) for each in self.exceptions]
        for each in self.conditions:
            ruled_out.append(known(figures.compute(each.left).values) & ~each.may_hold(figures))
        return np.asarray(np.any(ruled_out, axis=0))

    def seems_to_hold(self, figures: Figures) -> Mask:
        """By the values alone, whatever their bounds."""
        return self._where(figures, Condition.seems_to_hold, Condition.seems_to_hold)

    def _where(self, figures: Figures, is_true: _Test, excuses: _Test) -> Mask:
        holds = self.can_judge(figures)
        if holds.any():
            for condition in self.conditions:
                holds &= is_true(condition, figures)
            for exception in self.exceptions:
                holds &= ~excuses(exception, figures)
        return holds

    def words(self, figures: Figures, where: Mask) -> Iterator[tuple[int, str, str]]:
        """The place, text and next step of its finding in each of these sections."""
        needs = self.needs
        is_estimated = np.any([figures.flagged(name) for name in needs], axis=0)
        for place in np.flatnonzero(where).tolist():
            values = figures.at(place, [*needs, *_cited(self.keys["next"])])
            text = self.keys["say"].format_map(values)
            if is_estimated[place]:
                stand_ins = ", ".join(figures.near_equivalents(place, needs))
                mark = f"estimated from {stand_ins}" if stand_ins else "estimated"
                first, stop, rest = text.removesuffix(".").partition(". ")
                text = f"{first} ({mark}){stop}{rest}."
            yield place, text, self.keys["next"].format_map(values)

    def share(self, figures: Figures) -> Floats:
        """The part of each section's time, from 0 to 1, that a cure could win at most."""
        percent = np.full(figures.size, np.nan)
        wins = self.keys["wins"]
        for alternative in formula.expand(formula.parse(wins), lambda name: [name]) if wins else ():
            percent = np.where(known(percent), percent, figures.compute(alternative).values)
        return np.asarray(np.clip(percent / 100, 0, 1))


@cache
def load_rules(cpu: Cpu) -> list[Rule]:
    rules = []
    keys_of: dict[str, dict[str, str]] = {"": {"wins": ""}}
    sections = {**data_table("job_findings.ini"), **data_table("findings.ini")}
    for name, section in sections.items():
        keys = keys_of[name] = {**keys_of[section.get("like", "")], **cpu.keys_for_cpu(section)}
        if keys["when"]:
            conditions, exceptions = (_parse(keys.get(key, "")) for key in ("when", "unless"))
            rules.append(Rule(name, keys, conditions, exceptions))
    return rules


def _cited(text: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(text) if name]


def _parse(text: str) -> tuple[Condition, ...]:
    parts = (re.split("(<|>=)", each.strip()) for each in text.split(",") if each)
    return tuple(Condition(formula.parse(left), sign, float(limit)) for left, sign, limit in parts)
