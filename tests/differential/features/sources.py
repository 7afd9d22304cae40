"""What a statement reads: tables, subqueries in FROM, lists of values and joins of them."""

from ..builder import Builder, Source, columns_of
from ..expressions import Scope
from ..tables import BY_NAME
from ..tree import Node, Part, listed, optional, sql
from ..values import SQL_NAMES, Type
from .calls import aggregate

# A subquery has columns that tables have too, so that a table can take its place when a statement is shrunk.
_DERIVED = ["k", "n", "g", "x"]
_JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


def source(build: Builder) -> Source:
    """One relation with an alias."""
    if build.chance(0.7):
        return build.table()
    alias = build.alias()
    return Source(sql(derived(build), f" AS {alias}"), columns_of(alias, _DERIVED), alias)


def any_source(build: Builder) -> Source:
    return join(build, source(build)) if build.chance(0.2) else source(build)


def derived(build: Builder) -> Node:
    """A query in brackets, with the columns of `_DERIVED`."""
    inner = build.table()
    t = inner.alias
    rows = sql(" FROM ", inner.node, build.where(inner.scope))
    columns = f"{t}.k, {t}.n, {t}.g, {t}.x"
    shape = build.pick(
        "computed", "computed", "distinct", "limited", "grouped", "total", "union", "ranked", "first", "values"
    )
    query: list[Part]
    match shape:
        case "computed":
            items = [sql(build.expression(inner.scope, BY_NAME[name].type), f" AS {name}") for name in _DERIVED]
            query = ["SELECT ", listed(items), rows]
        case "distinct":
            query = [f"SELECT DISTINCT {t}.k, {t}.k % 2 AS n, {t}.g, CAST({t}.k AS DOUBLE PRECISION) AS x", rows]
        case "limited":
            query = [f"SELECT {columns}", rows, build.order(len(_DERIVED))]
        case "grouped":
            query = [f"SELECT {t}.k, count(*) AS n, min({t}.g) AS g, sum({t}.x) AS x", rows, f" GROUP BY {t}.k"]
        case "total":
            query = [f"SELECT max({t}.k) AS k, count({t}.n) AS n, max({t}.g) AS g, min({t}.x) AS x", rows]
        case "union":
            operator = build.pick("UNION", "UNION ALL", "UNION ALL", "EXCEPT")
            query = [f"SELECT {columns}", rows, f" {operator} SELECT k, n, g, x FROM ", build.table_name()]
        case "ranked":
            rank = f"row_number() OVER (PARTITION BY {t}.k ORDER BY {t}.id{build.direction()})"
            query = [f"SELECT {t}.k, {rank} AS n, {t}.g, {t}.x", rows]
        case "first":
            order = f" ORDER BY {t}.k{build.direction()}, {t}.id{build.direction()}"
            query = [f"SELECT DISTINCT ON ({t}.k) {columns}", rows, order]
        case _:
            tuples = [_tuple(build) for _ in range(build.rng.randint(1, 3))]
            query = ["SELECT * FROM (VALUES ", listed(tuples), f") AS {t}(k, n, g, x)"]
    return sql("(", *query, ")", kind="table", construct=f"{shape} subquery")


def _tuple(build: Builder) -> str:
    def value(name: str) -> str:
        column = BY_NAME[name]
        return f"CAST(NULL AS {SQL_NAMES[column.type]})" if build.chance(0.2) else build.rng.choice(column.values)

    return f"({', '.join(map(value, _DERIVED))})"


def link(build: Builder, left: Scope, right: Scope, *, is_equality: bool = False) -> Node:
    """A comparison of a column from each side."""
    kind = build.rng.choice([*[Type.INT] * 6, Type.TEXT, Type.TEXT, Type.FLOAT])
    operator = "=" if is_equality else build.pick(*["="] * 8, "<", ">=", "<>", "IS NOT DISTINCT FROM")
    first = build.expression(left, kind) if build.chance(0.15) else build.column(left, kind)
    second = build.column(right, Type.INT if kind is Type.FLOAT and build.chance(0.5) else kind)
    return sql("(", first, f" {operator} ", second, ")", kind=Type.BOOL, construct=f"link {operator}")


def join(build: Builder, left: Source) -> Source:
    right = source(build)
    scope = left.scope + right.scope
    if build.chance(0.08):
        return Source(sql(left.node, " CROSS JOIN ", right.node, construct="CROSS JOIN"), scope)
    kind = build.pick(*_JOINS)
    # PostgreSQL runs a full join only if it has an equality.
    is_full = kind == "FULL JOIN"
    condition: list[Part] = [link(build, left.scope, right.scope, is_equality=is_full)]
    if build.chance(0.4):
        connective = " AND " if is_full or build.chance(0.8) else " OR "
        condition.append(optional(connective, build.condition(build.rng.choice([left.scope, right.scope, scope]))))
    return Source(sql(left.node, f" {kind} ", right.node, " ON ", *condition, construct=kind), scope)


def join_by_name(build: Builder) -> Source:
    """USING and NATURAL, whose keys are also columns of the join itself."""
    left = source(build)
    kind = build.pick(*_JOINS)
    if build.chance(0.25):
        alias = build.alias()
        right = sql(f" NATURAL {kind} (SELECT k, g, id AS other FROM ", build.table_name(), f") AS {alias}")
        scope = columns_of("", ["k", "g"]) * 4 + left.scope + columns_of(alias, ["k", "g"])
        return Source(sql(left.node, right, construct=f"NATURAL {kind}"), scope)
    keys = build.rng.choice([["k"], ["k"], ["g"], ["k", "g"], ["n"]])
    node = left.node
    scope = columns_of("", keys) * 8 + left.scope
    for _ in range(build.rng.choice([1, 1, 2])):
        other = source(build)
        node = sql(node, f" {kind} ", other.node, f" USING ({', '.join(keys)})", construct=f"{kind} USING")
        scope += other.scope
        kind = build.pick(*_JOINS)
    return Source(node, scope)


def summary(build: Builder, rows: Source, *rest: Part) -> Node:
    """A statement that lists or aggregates what it reads."""
    if build.chance(0.75):
        return build.select(build.items(rows.scope), " FROM ", rows.node, *rest)
    totals = [aggregate(build, rows.scope) for _ in range(build.rng.randint(1, 2))]
    return build.select(totals, " FROM ", rows.node, *rest)
