"""Expressions, returned and as filters."""

from .. import forms
from ..builder import Builder, columns_of
from ..case import Case
from ..expressions import EVERYTHING, Expressions
from ..tables import SIZES
from ..tree import listed, optional, sql
from ..values import Type

_SCOPE = columns_of("")
_CONDITIONS = {name: [form for form in known if form.result is Type.BOOL] for name, known in forms.TOPICS.items()}


def expression(topic: str, build: Builder) -> Case:
    rng = build.rng
    depth = rng.choice([1, 1, 2, 2, 3])
    if build.chance(0.1):
        constant = Expressions(rng, [], EVERYTHING).fill(rng.choice(forms.TOPICS[topic]), depth)
        return Case(sql("SELECT ", sql(constant, kind="item")), is_strict=True)
    expressions = Expressions(rng, _SCOPE, EVERYTHING)
    if _CONDITIONS[topic] and build.chance(0.3):
        condition = expressions.fill(rng.choice(_CONDITIONS[topic]), depth)
        return Case(sql("SELECT id FROM a WHERE ", build.pick("", "", "NOT "), condition))
    item = sql(expressions.fill(rng.choice(forms.TOPICS[topic]), depth), kind="item")
    # One extreme value can fail the whole statement, so some read only a few rows.
    first = rng.randint(1, SIZES["a"] - 2)
    rows = optional(f" WHERE id BETWEEN {first} AND {first + 2}") if build.chance(0.4) else ""
    # The engine computes the columns of a sorted listing, and DataFusion those of any other.
    order = optional(" ORDER BY id") if build.chance(0.6) else ""
    return Case(sql("SELECT id, ", listed([item]), " FROM a", rows, order), is_strict=True)
