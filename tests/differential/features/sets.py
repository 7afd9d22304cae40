"""UNION, INTERSECT and EXCEPT."""

from ..builder import COMMON_TYPES, Builder
from ..case import Case
from ..tree import Node, Trait, listed, sql
from ..values import Type
from .sources import source

_NUMBERS = [Type.INT, Type.DECIMAL, Type.FLOAT]


def statement(build: Builder) -> Case:
    kinds = [build.rng.choice([*COMMON_TYPES, Type.INTERVAL]) for _ in range(build.rng.choice([1, 1, 2]))]
    query = _operation(build, _branch(build, kinds), _branch(build, kinds))
    if build.chance(0.3):
        query = _operation(
            build, sql("(", query, ")", kind="query") if build.chance(0.5) else query, _branch(build, kinds)
        )
    if build.chance(0.25):
        where = build.pick("", " WHERE c0 IS NULL", " WHERE c0 IS NOT NULL")
        return Case(sql("SELECT c0, count(*) FROM (", query, f") AS q{where} GROUP BY c0"))
    return Case(sql(query, build.order(len(kinds), Trait.ORDERS) if build.chance(0.3) else ""))


def _operation(build: Builder, left: Node, right: Node) -> Node:
    operator = build.pick("UNION", "INTERSECT", "EXCEPT") + build.pick("", " ALL")
    return sql(left, f" {operator} ", right, kind="query", construct=operator)


def _branch(build: Builder, kinds: list[Type]) -> Node:
    rows = source(build)
    mixed = [build.rng.choice(_NUMBERS) if kind in _NUMBERS and build.chance(0.1) else kind for kind in kinds]
    items = [sql(build.expression(rows.scope, kind), f" AS c{at}") for at, kind in enumerate(mixed)]
    query = sql("SELECT ", listed(items), " FROM ", rows.node, build.where(rows.scope, 0.3), kind="query")
    return sql("(", query, build.order(len(kinds)), ")", kind="query") if build.chance(0.12) else query
