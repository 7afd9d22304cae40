"""Reads the values that either database prints, so that equal values compare equal."""

import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal, InvalidOperation

Value = str | Decimal | None

_SECONDS_A_DAY = 86400
_DAYS_IN_400_YEARS = 146097
_TIME = re.compile(
    r"([+-]?\d+)-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d):([\d.]+)(?:Z|([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?)?)?( BC)?"
)
_SPAN = re.compile(r"([+-]?[\d.]+) ([a-z]+?)s?\b|([+-]?)(\d+):(\d\d):([\d.]+)")
# An interval equals another of the same length, with months of 30 days.
_UNIT_SECONDS = {"year": 360 * 86400, "mon": 30 * 86400, "day": 86400, "hour": 3600, "min": 60, "sec": 1}


def _number(text: str) -> Value:
    """Zeros at the end do not count: see `differences.ONE_SCALE`."""
    number = Decimal(text)
    return "NaN" if number.is_nan() else number


def _float(text: str) -> Value:
    return _number(repr(float(text)))


def _boolean(text: str) -> Value:
    return {"t": "true", "f": "false"}.get(text, text)


def _bytes(text: str) -> Value:
    return text.removeprefix("\\x")


def _instant(text: str) -> Value:
    """Seconds since the year 1, and the offset that it is shown with."""
    match = _TIME.fullmatch(text)
    if not match:
        return text
    cycles, year = divmod(1 - int(match[1]) if match[11] else int(match[1]), 400)
    days = date(400 + year, int(match[2]), int(match[3])).toordinal() + (cycles - 1) * _DAYS_IN_400_YEARS - 1
    offset = int(_seconds(match[8], match[9], match[10])) * (-1 if match[7] == "-" else 1)
    seconds = days * _SECONDS_A_DAY + _seconds(match[4], match[5], match[6]) - offset
    return f"{seconds:.6f} at {offset}"


def _date(text: str) -> Value:
    return text if ":" in text else _instant(text)


def _interval(text: str) -> Value:
    total = Decimal(0)
    for count, unit, sign, hours, minutes, seconds in _SPAN.findall(text):
        if unit:
            total += Decimal(count) * _UNIT_SECONDS[unit]
        else:
            total += _seconds(hours, minutes, seconds) * (-1 if sign == "-" else 1)
    return text if _SPAN.sub("", text).strip() else total


def _seconds(hours: str | None, minutes: str | None, seconds: str | None) -> Decimal:
    return int(hours or 0) * 3600 + int(minutes or 0) * 60 + Decimal(seconds or 0)


TEXT = 25
FLOAT8 = 701
INTERVAL = 1186
NUMERIC = 1700
# By PostgreSQL's ids of types. Any other is compared as text.
_READERS: dict[int, Callable[[str], Value]] = {
    16: _boolean,
    17: _bytes,
    20: _number,
    21: _number,
    23: _number,
    FLOAT8: _float,
    1082: _date,
    1114: _instant,
    1184: _instant,
    INTERVAL: _interval,
    NUMERIC: _number,
}


def read(text: str | None, type_id: int) -> Value:
    """Text that is no value of the type stays as it is, and so equals none."""
    if text is None or type_id not in _READERS:
        return text
    try:
        return _READERS[type_id](text)
    except (InvalidOperation, KeyError, ValueError):
        return text
