"""What fills the holes of forms that take no expression."""

from .. import values
from ..spelling import quoted


def _texts(*texts: str) -> list[str]:
    return [quoted(text) for text in texts]


_DATE_FIELDS = [
    "year",
    "month",
    "day",
    "dow",
    "isodow",
    "doy",
    "week",
    "quarter",
    "isoyear",
    "decade",
    "century",
    "epoch",
]

WORDS = {
    "compare": ["=", "=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT "],
    "small": ["0", "1", "2", "3", "5"],
    "positive": ["1", "2", "3", "7"],
    "signed": ["-3", "-1", "0", "1", "2", "4"],
    "fraction": ["0", "0.25", "0.5", "0.9", "0.95", "1"],
    "decimal_literal": values.DECIMALS + values.EXTREME_DECIMALS,
    "decimal_type": ["DECIMAL(8, 0)", "DECIMAL(8, 2)", "NUMERIC(4, 1)", "DECIMAL(18, 4)", "DECIMAL(30, 6)"],
    "int_text": _texts("7", " 42 ", "-3", "+5", "1.5", "", "x", "9223372036854775808", "007"),
    "number_text": _texts("1.5", " 2.345 ", "-0.005", "1e2", ".5", "5.", "", "x", "1,5"),
    "float_text": _texts("NaN", "inf", "-Infinity", "1e400", "1e-400", " 1.5", "0.1", "x"),
    "bool_text": _texts("t", "true", "FALSE", "yes", "no", "on", "off", "1", "0", " true ", "2", ""),
    "like": _texts(
        "%", "", "a%", "%b", "_", "a_b", "a\\_b", "%\\%", "%a%b%", "A%", "é%", "_本_", "a.b", "%\\\\%", "two_l%"
    ),
    "like_escaped": _texts("5!%", "a!_b", "%!!%", "a\\b", "a%"),
    "similar": _texts("a", "a%", "%(b|c)", "_", "a.b", "[a-c]+", "(ab)*", "5\\%", "a|b", "%", "[0-9]{2}"),
    "regex": _texts(
        ".*", "", "^a", "b$", "^$", "a|b", "^ab?c?$", "[0-9]+", "a.b", "a\\.b", "^(a|ab)$", "\\d", "o.l", "É"
    ),
    "replacement": _texts("", "-", "<>", "$1"),
    "needle": _texts("a", "X", ",", " ", "ab", "é", ""),
    "zone": _texts("UTC", *values.ZONES),
    "unit": _texts("second", "minute", "hour", "day", "day", "week", "month", "quarter", "year"),
    "field": [*_DATE_FIELDS, "hour", "hour", "minute", "second", "milliseconds", "microseconds"],
    "clock_field": ["year", "month", "day", "dow", "doy", "week", "hour", "minute"],
    "date_field": _DATE_FIELDS,
    "interval_field": ["epoch", "epoch", "year", "month", "day", "hour", "minute", "second"],
    "part": _texts("year", "month", "day", "dow", "hour", "minute", "second", "epoch"),
    "stride": [f"INTERVAL '{text}'" for text in ["15 minutes", "1 hour", "7 hours", "1 day", "7 days", "1 second"]],
    "time_text": _texts(
        *values.TIME_TEXTS[:4],
        *["2024-01-01", "2024-01-02", "2024-01-01 06:00", "2024-01-01T20:00:00Z", "2024-03-10 02:30:00"],
        *["2024-11-03 01:30:00", "2024-01-01 12:00:00+05:45", "2024-07-01 12:00:00 Europe/Berlin"],
        "2024-02-29 06:15:30.4999996",
    ),
    "wall_text": _texts("2024-01-01 00:00:00", "2024-03-10 02:30:00", "2024-11-03 01:30:00", "2024-01-31 12:00"),
    "interval_text": _texts("1 day", "36 hours", "1 mon", "02:30:00", "-90 minutes", "1 week 1 day", "1.5 hours"),
    "key": _texts("a", "a", "a", "b", "b", "t", "c", "", "é", "0"),
    "path": _texts("{a}", "{a,b}", "{a,c,1}", "{t,0}", "{t,-1}", "{0,a}", "{1,0}", "{0}", "{}"),
    "keys": _texts("{a,b}", "{t}", "{b,c}", "{}"),
    "json_text": _texts(*values.JSON_TEXTS, '{"t": ["a"]}', '{"a": {"b": 1}}', "[[2]]", "1.0", "{", "a", ""),
    "pattern": _texts(
        *["YYYY-MM-DD", "YYYY-MM", "HH24:MI:SS", "HH12:MI AM", "Dy, DD Mon YYYY", "FMMonth FMDD", "IYYY-IW", "Day"],
        *['YYYY"Q"Q', "SS.MS", "SS.US", "DDD D", "YY/MM/DD HH24"],
    ),
}
