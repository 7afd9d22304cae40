"""The types of expressions, and the values that tables and literals take."""

from enum import StrEnum

from .spelling import quoted


class Type(StrEnum):
    BOOL = "bool"
    INT = "int"
    UNSIGNED = "unsigned"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BYTES = "bytes"
    TIME = "time"
    DATE = "date"
    INTERVAL = "interval"
    JSON = "json"
    ROUNDED = "rounded"
    """A number whose last digits may differ. It is only ever returned, never compared or computed with."""


EXACT_TYPES = [kind for kind in Type if kind is not Type.ROUNDED]

SQL_NAMES = {
    Type.BOOL: "BOOLEAN",
    Type.INT: "BIGINT",
    Type.DECIMAL: "DECIMAL(8, 2)",
    Type.FLOAT: "DOUBLE PRECISION",
    Type.TEXT: "TEXT",
    Type.BYTES: "BYTEA",
    Type.TIME: "TIMESTAMPTZ",
    Type.DATE: "DATE",
    Type.INTERVAL: "INTERVAL",
    Type.JSON: "JSONB",
}

# The server's zone data may be years older than furl's, so these are zones whose rules have not changed since 2022.
ZONES = [
    "America/New_York",
    "America/Sao_Paulo",
    "America/St_Johns",
    "Asia/Kathmandu",
    "Asia/Tokyo",
    "Australia/Lord_Howe",
    "Europe/Berlin",
    "Europe/London",
    "Pacific/Apia",
]


def _floats(values: str) -> list[str]:
    return [f"CAST('{value}' AS DOUBLE PRECISION)" for value in values.split()]


def _numbers(values: str) -> list[str]:
    return [f"({value})" if value.startswith("-") else value for value in values.split()]


def _typed(name: str, values: list[str]) -> list[str]:
    return [f"{name} '{value}'" for value in values]


KEYS = _numbers("0 1 1 2 2 3 4")
INTS = _numbers("-100 -7 -2 -1 0 1 2 3 5 7 10 15 42 100 1000")
EXTREME_INTS = _numbers(
    "-9223372036854775808 -9223372036854775807 -2147483649 -2147483648 -1 0 1 32768 2147483647 2147483648 "
    "4294967296 10000000000 9007199254740992 9007199254740993 9223372036854775806 9223372036854775807"
)
UNSIGNEDS = _numbers("0 1 2 7 9223372036854775807 9223372036854775808 18446744073709551615")
DECIMALS = _numbers("-19.99 -2.5 -0.5 -0.01 0.0 0.1 0.25 0.5 1.0 1.5 2.5 3.14 7.5 19.99 35.10 100.00")
EXTREME_DECIMALS = _numbers(
    "-99999999999999.9999 -0.0001 0.0 0.0005 0.4999 1.005 12345678901234.5678 99999999999999.9999"
)
# Sums of these are exact in any order.
FLOATS = _floats("-7.75 -2.5 -1 -0.5 0 0.25 0.5 1 1.5 2 2.5 3 10 100.125")
EXTREME_FLOATS = _floats(
    "NaN Infinity -Infinity 0 0.1 -0.3 1e-7 1e15 1e17 9007199254740992 9.3e18 -1e100 1.7976931348623157e308 5e-324"
)
# No two of these cancel, so their sums are close in any order.
SPIKES = _floats("NaN Infinity 1e17 1e17 0.1 0.3 1 1 2 2 4 4 1e9")
LABELS = [quoted(text) for text in ["a", "a", "b", "B", "ab", "c", ""]]
TEXTS = [
    quoted(text)
    for text in [
        *["", " ", "a", "A", "b", "ab", "abc", "aXbXc", "  pad ", "5%", "50", "a_b", "a.b", "a\\b", "it's", 'q"q'],
        *["a,b,,c", "two\nlines", "été", "Éa", "日本語", "😀", "-7", "1.5", "true", "hello big World", "NULL"],
    ]
]
BYTES = [f"decode('{digits}', 'hex')" for digits in ["", "00", "61", "6162", "ff", "00ff10", "c3a9"]]
TIME_TEXTS = [
    "2023-12-31 23:59:59.999999+00",
    "2024-01-01 00:00:00+00",
    "2024-01-01 00:30:00+00",
    "2024-01-01 20:00:00+00",
    "2024-01-02 00:00:00+00",
    "2024-01-31 12:00:00+00",
    "2024-02-29 06:15:30.5+00",
    "2024-03-09 07:30:00+00",
    "2024-03-10 07:00:00+00",
    "2024-03-31 01:00:00+00",
    "2024-04-06 14:45:00+00",
    "2024-10-27 00:30:00+00",
    "2024-11-03 05:30:00+00",
    "2024-11-03 06:30:00+00",
    "2024-12-30 10:00:00.123+00",
]
TIMES = _typed("TIMESTAMPTZ", TIME_TEXTS)
EXTREME_TIMES = _typed(
    "TIMESTAMPTZ",
    [
        "0100-06-15 12:00:00+00",
        "1582-10-10 00:00:00+00",
        "1677-01-01 00:00:00+00",
        "1900-02-28 23:00:00+00",
        "1969-12-31 23:59:59.5+00",
        "1970-01-01 00:00:00+00",
        "2000-01-01 00:00:00+00",
        "2011-12-30 09:59:59+00",
        "2018-11-04 03:00:00+00",
        "2021-01-03 00:00:00+00",
        "2038-01-19 03:14:08+00",
        "2263-07-01 00:00:00+00",
        "9000-12-31 23:59:59.999999+00",
    ],
)
DATES = _typed(
    "DATE", ["2024-01-01", "2024-01-31", "2024-02-29", "2024-03-10", "2024-11-03", "2018-11-04", "1969-12-31"]
)
INTERVALS = _typed(
    "INTERVAL",
    [
        *["0 seconds", "1 second", "90 minutes", "1 hour", "24 hours", "36 hours", "1 day", "-1 day", "7 days"],
        *["30 days", "1 month", "-1 month", "1 year", "360 days", "1 day 2 hours", "1 month -1 day", "1.5 days"],
        *["0.5 seconds", "2 weeks", "-3 hours", "1 year 2 months 3 days 04:05:06.789", "1 microsecond"],
    ],
)
# No two numbers differ only in zeros at their ends, which furl's groups tell apart.
JSON_TEXTS = [
    *[
        "{}",
        "[]",
        "null",
        "true",
        "1",
        "-2.50",
        '"a"',
        '"7"',
        '["a", "b"]',
        "[1, [2, 3], null]",
        '[{"a": 1}, {"b": 2}]',
    ],
    *[
        '{"a": 1}',
        '{"a": 2, "b": "x"}',
        '{"b": "y", "a": 1, "a": 3}',
        '{"a": "7", "t": ["a", "b", "a"]}',
        '{"a": null}',
    ],
    *['{"a": {"b": 1, "c": [1, "a"]}}', '{"a": {"b": "x"}, "t": []}', '{"a": 1e3, "b": true}', '{"a": -2.50, "": 0}'],
    *['{"a": 18446744073709551615, "b": 0.1}', '{"é": "\\u00e9\\n\\"", "0": "zero", "t": ["b", 1, null]}', '{"a": {}}'],
]
JSONS = [f"CAST({quoted(text)} AS JSONB)" for text in JSON_TEXTS]

LITERALS = {
    Type.BOOL: ["true", "false"],
    Type.INT: KEYS + INTS,
    Type.DECIMAL: DECIMALS,
    Type.FLOAT: FLOATS,
    Type.TEXT: LABELS + TEXTS,
    Type.BYTES: BYTES,
    Type.TIME: TIMES,
    Type.DATE: DATES,
    Type.INTERVAL: INTERVALS,
    Type.JSON: JSONS,
}
EXTREME_LITERALS = {
    Type.INT: EXTREME_INTS,
    Type.DECIMAL: EXTREME_DECIMALS,
    Type.FLOAT: EXTREME_FLOATS,
    Type.TIME: EXTREME_TIMES,
}
