"""Compares an engine's rows with the right ones, whatever way each prints its values."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

Rows = Sequence[Sequence[object]]


def value(cell: object) -> int | float | str | datetime | None:
    if cell is None or cell in ("", "\\N"):
        return None
    if isinstance(cell, datetime):
        return cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell
    text = str(cell)
    try:
        return int(text)
    except ValueError:
        pass
    try:
        return float(text)
    except ValueError:
        pass
    try:
        return value(datetime.fromisoformat(text))
    except ValueError:
        return text.lower() if text in ("True", "False") else text


def same(got: object, want: object, approximate: bool) -> bool:
    got, want = value(got), value(want)
    if not (isinstance(got, int | float) and isinstance(want, int | float)):
        return got == want
    if approximate:
        return math.isclose(got, want, rel_tol=0.04, abs_tol=1)
    if isinstance(got, int) and isinstance(want, int):
        return got == want
    return math.isclose(got, want, rel_tol=1e-9, abs_tol=1e-12) or (math.isnan(got) and math.isnan(want))


def difference(got: Rows, want: Rows, approximate: bool = False) -> str | None:
    """The first difference in words, or None where the rows agree."""
    if len(got) != len(want):
        return f"{len(got)} rows, want {len(want)}"
    for a, b in zip(got, want, strict=True):
        if len(a) != len(b) or not all(same(x, y, approximate) for x, y in zip(a, b, strict=True)):
            return f"row {list(a)}, want {list(b)}"
    return None


def exact(sql: str) -> str:
    return sql.replace("approx_count_distinct(", "count(DISTINCT ")
