"""Instants, dates, intervals and zones."""

from ..differences import BINS
from ..values import Type
from .form import forms
from .logic import comparisons

_EPOCH = BINS.spell("", ", TIMESTAMPTZ '1970-01-01 00:00:00+00'")

TIMES = [
    *forms(
        Type.TIME,
        *["date_trunc({unit}, {time})"] * 3,
        "date_bin({stride}, {time}, TIMESTAMPTZ '2001-01-01 00:00:00+00')",
        f"date_bin({{stride}}, {{time}}{_EPOCH})",
        "CAST({time_text} AS TIMESTAMPTZ)",
        "CAST(TIMESTAMP {wall_text} AS TIMESTAMPTZ)",
        "CAST(CAST({time} AS TIMESTAMP) AS TIMESTAMPTZ)",
        "CAST({date} AS TIMESTAMPTZ)",
        "to_timestamp({int})",
    ),
    *forms(
        Type.DATE,
        *["CAST({time} AS DATE)"] * 2,
        "({date} + {signed})",
        "({date} - {positive})",
        "make_date(2024, {positive}, 28 + {small})",
    ),
    *forms(Type.INT, "({date} - {date})"),
    *forms(Type.DECIMAL, *["extract({field} FROM {time})"] * 3, "extract({date_field} FROM {date})"),
    *forms(Type.FLOAT, "date_part({part}, {time})"),
    *forms(Type.ROUNDED, "(extract({field} FROM {time}) / {positive})"),
    *forms(Type.TEXT, *["to_char({time}, {pattern})"] * 2, "CAST({time} AS TEXT)", "CAST({date} AS TEXT)"),
    *forms(
        Type.BOOL,
        "({time} {compare} {time_text})",
        "({time} {compare} TIMESTAMP {wall_text})",
        "({time_column} {not}BETWEEN {time_text} AND {time_text})",
    ),
    *comparisons(Type.TIME, Type.DATE),
]

INTERVALS = [
    *forms(
        Type.INTERVAL,
        *["({time} - {time})"] * 4,
        "({interval} + {interval})",
        "({interval} - {interval})",
        "(- {interval})",
        "({interval} * {signed})",
        "({int} * {interval})",
        "({interval} * {fraction})",
        "({interval} / {positive})",
        "CAST({interval_text} AS INTERVAL)",
    ),
    *forms(
        Type.TIME,
        *["({time} + {interval})", "({time} - {interval})"] * 2,
        "({interval} + {time})",
        "CAST({date} + {interval} AS TIMESTAMPTZ)",
    ),
    *forms(Type.DECIMAL, *["extract({interval_field} FROM {interval})"] * 2),
    *forms(Type.TEXT, "CAST({interval} AS TEXT)"),
    *forms(Type.BOOL, "({time} - {time} {compare} {interval})", "({interval} {compare} {interval_text})"),
    # The two clocks differ by moments, and no time lies that near to a bound.
    *forms(Type.BOOL, "(now() - {time} {compare} {interval})", "({time} {compare} now() - {interval})"),
    *comparisons(Type.INTERVAL, Type.INTERVAL),
]

ZONES = [
    *forms(Type.TIME, *["date_trunc({unit}, {time}, {zone})"] * 2),
    *forms(Type.DATE, "CAST({time} AT TIME ZONE {zone} AS DATE)"),
    *forms(Type.DECIMAL, "extract({clock_field} FROM {time} AT TIME ZONE {zone})"),
    *forms(
        Type.TEXT,
        "to_char({time} AT TIME ZONE {zone}, {pattern})",
        "CAST(CAST({time} AT TIME ZONE {zone} AS TIMESTAMP) AS TEXT)",
        "to_char(date_trunc({unit}, {time} AT TIME ZONE {zone}), 'YYYY-MM-DD')",
    ),
]
