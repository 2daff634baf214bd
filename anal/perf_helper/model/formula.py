"""Arithmetic over events: parsed to a tree, never passed to eval."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Union

from perf_helper.errors import PerfHelperError

MAX_LENGTH = 2000
MAX_TERMS = 400

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_FUNCTIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_PRECEDENCE = {"or": 0, "+": 1, "-": 1, "*": 2, "/": 2}
# Quoted text, a number, or (captured) a name that Python would refuse: 0INST_COMMIT, 0x0E1.
_WORD = re.compile(r'"[^"]*"|(?<![\w.])(?:\d+\.?\d*(?:[eE][-+]?\d+)?(?![\w.])|(\d\w*))')


@dataclass(frozen=True)
class Operation:
    symbol: str  # + - * /, or `or` between alternatives
    left: Expression
    right: Expression


Expression = Union[float, str, Operation]


@cache
def parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise PerfHelperError(f"a formula may have at most {MAX_LENGTH} characters")
    quoted = _WORD.sub(lambda word: f'"{word[1]}"' if word[1] else word[0], text)
    try:
        return _convert(ast.parse(quoted, mode="eval").body)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise PerfHelperError(
            f"cannot read the formula {text!r}. Use names, numbers, + - * /, brackets and `or`."
        ) from None


def _convert(node: ast.expr) -> Expression:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return float(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return Operation("-", 0.0, _convert(node.operand))
    if isinstance(node, ast.BinOp) and type(node.op) in _SYMBOLS:
        return Operation(_SYMBOLS[type(node.op)], _convert(node.left), _convert(node.right))
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        result = _convert(node.values[0])
        for value in node.values[1:]:
            result = Operation("or", result, _convert(value))
        return result
    raise ValueError(node)


def terms(expression: Expression) -> Iterator[float | str]:
    """The names and numbers, left to right."""
    pending = [expression]
    while pending:
        part = pending.pop()
        if isinstance(part, Operation):
            pending += [part.right, part.left]
        else:
            yield part


def names(expression: Expression) -> tuple[str, ...]:
    return tuple(dict.fromkeys(term for term in terms(expression) if isinstance(term, str)))


def expand(expression: Expression, resolve: Callable[[str], list[Expression]]) -> list[Expression]:
    """Every way to compute it, best first, with each name replaced through `resolve`."""
    if isinstance(expression, str):
        return resolve(expression)
    if not isinstance(expression, Operation):
        return [expression]
    lefts, rights = expand(expression.left, resolve), expand(expression.right, resolve)
    if expression.symbol == "or":
        candidates = lefts + rights
    else:
        candidates = [Operation(expression.symbol, a, b) for a in lefts for b in rights]
    kept: list[Expression] = []
    for candidate in candidates:
        # Skip a candidate whose inputs include all those of an earlier one: it is never chosen.
        if not any(set(names(earlier)) <= set(names(candidate)) for earlier in kept):
            kept.append(candidate)
            if sum(1 for each in kept for _ in terms(each)) > MAX_TERMS:
                raise PerfHelperError(f"it expands to more than {MAX_TERMS} terms")
    return kept


def evaluate(expression: Expression, value_of: Callable[[float | str], Any]) -> Any:
    """Compute an expanded expression. `value_of` may give numbers or arrays."""
    if not isinstance(expression, Operation):
        return value_of(expression)
    left, right = evaluate(expression.left, value_of), evaluate(expression.right, value_of)
    return _FUNCTIONS[expression.symbol](left, right)


def to_text(expression: Expression, spell: Callable[[str], str] = str, least: int = 0) -> str:
    """With brackets only where an operator binds less tightly than `least`."""
    if isinstance(expression, str):
        return spell(expression)
    if not isinstance(expression, Operation):
        return f"{expression:g}".replace("e+0", "e").replace("e-0", "e-")
    precedence = _PRECEDENCE[expression.symbol]
    left = to_text(expression.left, spell, precedence)
    right = to_text(expression.right, spell, precedence + (expression.symbol in "-/"))
    text = f"{left} {expression.symbol} {right}"
    return f"({text})" if precedence < least else text
