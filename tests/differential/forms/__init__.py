"""The operators and functions that expressions are made of, by topic."""

from ..values import Type
from . import documents, logic, numbers, text, times
from .form import Form, forms

TOPICS: dict[str, list[Form]] = {
    "logic": logic.FORMS,
    "numbers": numbers.FORMS,
    "text": text.FORMS,
    "times": times.TIMES,
    "intervals": times.INTERVALS,
    "zones": times.ZONES,
    "json": documents.FORMS,
}

ALL = [form for topic in TOPICS.values() for form in topic]

# These seldom fail on ordinary values, so that most statements about rows and relations have an answer.
PLAIN = [
    *logic.CONNECTIVES,
    *logic.comparisons(Type.INT, Type.INT) * 2,
    *[form for kind in (Type.TEXT, Type.FLOAT, Type.DECIMAL, Type.TIME) for form in logic.comparisons(kind, kind)],
    *logic.conditionals(Type.INT),
    *logic.conditionals(Type.TEXT),
    *forms(Type.BOOL, "({text} {not}LIKE {like})", *["({int_column} IS {not}NULL)"] * 3),
    *forms(Type.INT, "({int} + {int})", "({int} - {int})", "({int} * {signed})", "({int} % {positive})", "abs({int})"),
    *forms(Type.DECIMAL, "({decimal} + {decimal})", "({decimal} * {signed})", "coalesce({decimal}, {decimal})"),
    *forms(Type.FLOAT, "({float} + {float})", "({float} * {signed})", "coalesce({float}, {float})"),
    *forms(Type.TEXT, "lower({text})", "({text} || {text})"),
    *forms(Type.TIME, "date_trunc({unit}, {time})"),
    *forms(Type.DATE, "CAST({time} AS DATE)"),
    *forms(Type.INTERVAL, "({time} - {time})"),
]
