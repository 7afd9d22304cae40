"""Subqueries in expressions, correlated or not, and WITH."""

from ..builder import Builder, Source, columns_of
from ..case import Case
from ..expressions import Scope
from ..forms.words import WORDS
from ..tree import Node, Part, listed, optional, sql
from ..values import Type
from .calls import aggregate
from .sources import derived, link, source, summary


def statement(build: Builder) -> Case:
    shape = build.pick(*["filter"] * 10, *["item"] * 5, "with", "with", "with", "recursive", "lateral")
    if shape == "with":
        return Case(_with(build))
    if shape == "recursive":
        return Case(_recursive(build))
    rows = source(build)
    if shape == "lateral":
        return Case(_lateral(build, rows))
    if shape == "item":
        item = _scalar(build, rows.scope) if build.chance(0.7) else subquery_test(build, rows.scope)
        return Case(build.select([*build.items(rows.scope)[:1], item], " FROM ", rows.node, build.where(rows.scope)))
    condition = subquery_test(build, rows.scope)
    if build.chance(0.45):
        other = subquery_test(build, rows.scope) if build.chance(0.25) else build.condition(rows.scope)
        connective = build.pick(" AND ", " OR ")
        condition = sql("(", condition, connective, other, ")", kind=Type.BOOL, construct=connective)
    if build.chance(0.15):
        test = build.pick(" IS NULL", " IS NOT TRUE", " = false")
        condition = sql("(", condition, test, ")", kind=Type.BOOL, construct=test)
    return Case(summary(build, rows, " WHERE ", condition))


def _rows(build: Builder, inner: Source, outer: Scope, correlated_share: float) -> Node:
    """FROM and WHERE of a subquery."""
    conditions = []
    if build.chance(correlated_share):
        conditions.append(link(build, inner.scope, outer, is_equality=build.chance(0.6)))
    if build.chance(0.35):
        conditions.append(build.condition(inner.scope))
    if build.chance(0.05):
        conditions.append(subquery_test(build, inner.scope))
    return sql(" FROM ", inner.node, optional(" WHERE ", listed(conditions, " AND ")) if conditions else "")


def _scalar(build: Builder, outer: Scope) -> Node:
    inner = source(build)
    if build.chance(0.12):
        value = build.column(inner.scope, Type.INT)
        first = f" ORDER BY 1{build.direction()} LIMIT 1"
        return sql("(SELECT ", value, _rows(build, inner, outer, 0.3), first, ")", kind=Type.INT, construct="(LIMIT 1)")
    total = aggregate(build, inner.scope, is_exact=True)
    if total.kind == Type.INT and build.chance(0.3):
        before, after = build.rng.choice([("coalesce(", ", 0)"), ("(", " + 1)"), ("nullif(", ", 0)")])
        total = sql(before, total, after, kind=Type.INT)
    having = optional(f" HAVING count(*) {build.pick('= 0', '> 1', '< 2')}") if build.chance(0.1) else ""
    return sql("(SELECT ", total, _rows(build, inner, outer, 0.6), having, ")", kind=total.kind, construct="(SELECT)")


def subquery_test(build: Builder, outer: Scope) -> Node:
    compare = build.rng.choice(WORDS["compare"])
    operator = build.pick(*["EXISTS", "NOT EXISTS", "IN", "NOT IN", "scalar"] * 2, f"{compare} ANY", f"{compare} ALL")
    parts: list[Part]
    if operator == "scalar":
        scalar = _scalar(build, outer)
        parts = [build.expression(outer, Type(scalar.kind)), f" {compare} ", scalar]
    elif operator.endswith("EXISTS"):
        inner = source(build)
        item = build.pick(*["1", "*"] * 5, "count(*)")
        tail = optional(build.pick(" LIMIT 1", " LIMIT 0", " OFFSET 1")) if build.chance(0.06) else ""
        parts = [f"{operator} (SELECT {item}", _rows(build, inner, outer, 0.85), tail, ")"]
    else:
        inner = source(build)
        kind = build.rng.choice([Type.INT, Type.INT, Type.INT, Type.TEXT, Type.FLOAT])
        query = sql("SELECT ", build.expression(inner.scope, kind), _rows(build, inner, outer, 0.35))
        parts = [build.expression(outer, kind), f" {operator} (", query, ")"]
    return sql("(", *parts, ")", kind=Type.BOOL, construct=operator)


def _with(build: Builder) -> Node:
    names = ["k", "n", "g", "x"]
    rows = Source(sql("w AS w1"), columns_of("w1", names))
    if build.chance(0.5):
        second = columns_of("w2", names)
        node = sql(f"w AS w1 {build.pick('JOIN', 'LEFT JOIN')} w AS w2 ON ", link(build, rows.scope, second))
        rows = Source(node, rows.scope + second)
    query = sql("(SELECT * FROM ", derived(build), " AS q)")
    return sql("WITH w AS ", query, " ", summary(build, rows, build.where(rows.scope)), construct="WITH")


def _recursive(build: Builder) -> Node:
    start = build.table()
    first = sql(f"SELECT {start.alias}.k, {start.alias}.n FROM ", start.node, build.where(start.scope))
    step = f" {build.pick('UNION', 'UNION ALL')} SELECT k + 1, {build.pick('n', 'n + k', 'n % 2')} FROM w WHERE k < 4"
    rows = Source(sql("w"), columns_of("w", ["k", "n"]))
    query = summary(build, rows, build.where(rows.scope))
    return sql("WITH RECURSIVE w(k, n) AS (", first, step, ") ", query, construct="RECURSIVE")


def _lateral(build: Builder, left: Source) -> Node:
    inner = build.table()
    alias = build.alias()
    item = build.pick(f"{inner.alias}.n", "count(*)", f"max({inner.alias}.n)")
    query = sql(f"LATERAL (SELECT {item} AS n", _rows(build, inner, left.scope, 1), f") AS {alias}")
    before, after = build.rng.choice([(" CROSS JOIN ", ""), (" LEFT JOIN ", " ON true")])
    scope = left.scope + columns_of(alias, ["n"]) * 8
    return summary(build, Source(sql(left.node, before, query, after, construct="LATERAL"), scope))
