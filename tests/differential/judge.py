"""Compares what furl made of a case with what PostgreSQL did."""

import math
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from . import cells, messages
from .case import Case
from .cells import Value
from .outcome import Answer, Crash, Failure, Outcome, Row
from .tree import Trait

_DATA_EXCEPTION = "22"


class Kind(StrEnum):
    CRASH = "crashes"
    INTERNAL = "internal errors"
    ROWS = "wrong rows"
    ACCEPTED = "missing errors"
    NAMES = "wrong names"
    MESSAGE = "bad messages"


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    detail: str


def judge(case: Case, theirs: list[Outcome], ours: list[Outcome]) -> list[Verdict]:
    """All that is wrong. A refusal with a good message is not wrong."""
    for outcome in ours:
        if isinstance(outcome, Crash):
            return [Verdict(Kind.CRASH, outcome.message)]
    expected = theirs[0]
    actual = ours[0]
    if isinstance(actual, Failure):
        if "a fault of its own" in actual.message:
            return [Verdict(Kind.INTERNAL, actual.message[:1000])]
        flaw = messages.flaw(actual.message, needs_position=case.is_mistake and not actual.has_position)
        return [Verdict(Kind.MESSAGE, f"{flaw}: {actual.message}")] if flaw else []
    if isinstance(expected, Failure):
        return [Verdict(Kind.ACCEPTED, f"PostgreSQL says: {expected.message}")] if _must_fail(case, expected) else []
    verdicts = []
    for want, got in zip(theirs[: 1 + len(case.checks)], ours, strict=False):
        if not isinstance(want, Answer) or not isinstance(got, Answer):
            return [Verdict(Kind.ROWS, f"PostgreSQL has {want}, and furl {got}")]
        if difference := _difference(case, want, got):
            verdicts.append(Verdict(Kind.ROWS, difference))
        if want.names != got.names:
            verdicts.append(Verdict(Kind.NAMES, f"PostgreSQL has {want.names}, and furl {got.names}"))
    return verdicts


def _must_fail(case: Case, failure: Failure) -> bool:
    if case.is_mistake:
        return True
    # PostgreSQL's literals have 32 bits: see `differences.WIDE_INTEGERS`.
    if failure.message in ("integer out of range", "smallint out of range"):
        is_cast = any(word in case.tree.text() for word in ("AS INT)", "::INT", "AS SMALLINT"))
        if not is_cast or len(case.tree.constructs()) > 1:
            return False
    # Elsewhere a failing part need not be reached: see `differences.EVALUATION_ORDER`.
    return case.is_strict and failure.code.startswith(_DATA_EXCEPTION) and not case.tree.has(Trait.LAZY)


def _difference(case: Case, want: Answer, got: Answer) -> str | None:
    if want.changed != got.changed:
        return f"PostgreSQL changes {want.changed} rows, and furl {got.changed}"
    if len(want.names) != len(got.names):
        return f"PostgreSQL has {len(want.names)} columns, and furl {len(got.names)}"
    if want.rows == got.rows:
        return None
    # '1 day' equals '24 hours', so either may stand for a group of both. A plain expression has only one.
    types = tuple(cells.TEXT if case.is_strict and type_id == cells.INTERVAL else type_id for type_id in want.types)
    wanted = [_values(row, types) for row in want.rows]
    found = [_values(row, types) for row in got.rows]
    if wanted == found:
        return None
    is_inexact = case.tree.has(Trait.INEXACT)

    def agree(left: tuple[Value, ...], right: tuple[Value, ...]) -> bool:
        return left == right or (is_inexact and all(map(_is_close, left, right, want.types)))

    missing = list((Counter(wanted) - Counter(found)).elements())
    extra = []
    for row in (Counter(found) - Counter(wanted)).elements():
        partner = next((other for other in missing if agree(other, row)), None)
        if partner is None:
            extra.append(row)
        else:
            missing.remove(partner)
    if missing or extra:
        only_theirs = [want.rows[wanted.index(row)] for row in missing]
        only_ours = [got.rows[found.index(row)] for row in extra]
        return f"only PostgreSQL has {_shown(only_theirs)}; only furl has {_shown(only_ours)}"
    if case.tree.has(Trait.ORDERS) and not all(map(agree, wanted, found)):
        return f"PostgreSQL's order is {_shown(want.rows)}; furl's is {_shown(got.rows)}"
    return None


def _values(row: Row, types: tuple[int, ...]) -> tuple[Value, ...]:
    return tuple(map(cells.read, row, types))


def _is_close(left: Value, right: Value, type_id: int) -> bool:
    """Allows for `differences.ROUNDING` and `differences.QUOTIENTS`."""
    if type_id in (cells.FLOAT8, cells.NUMERIC) and isinstance(left, Decimal) and isinstance(right, Decimal):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-12)
    return left == right


def _shown(rows: list[Row]) -> str:
    texts = [f"({', '.join('NULL' if value is None else repr(value) for value in row)})" for row in rows[:3]]
    return " ".join(texts) + (f" and {len(rows) - 3} more" if len(rows) > 3 else "") if rows else "no row"
