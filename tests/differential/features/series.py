"""The latest row of each key in all its spellings, and events that are joined to lookup tables."""

from ..builder import Builder, Source, columns_of
from ..case import Case
from ..tree import Node, listed, optional, sql
from .aggregates import group_by
from .calls import aggregate


def latest(build: Builder) -> Case:
    table = build.pick("a", "r", "r")
    scope = columns_of("")
    keys = ", ".join(build.rng.sample(["g", "k", "f", "lower(g)", "date_trunc('year', ts)"], build.rng.randint(1, 2)))
    columns = ", ".join(["id", *build.rng.sample(["ts", "g", "k", "n", "s", "y", "j", "wide", "n + k AS total"], 3)])
    rows = sql(f" FROM {table}", build.where(scope))
    # The last of these settles every tie.
    ties = build.pick("", "", "n DESC, ", "s DESC NULLS LAST, ", "k, ") + build.pick("id DESC NULLS LAST", "id DESC")
    order = f"ts{build.pick(' DESC', ' DESC', '')}, {ties}"
    match build.pick("distinct", "distinct", "number", "number", "in", "join"):
        case "distinct":
            query = sql(f"SELECT DISTINCT ON ({keys}) {columns}", rows, f" ORDER BY {keys}, {order}")
            if build.chance(0.4):
                query = sql("SELECT * FROM (", query, ") AS q", optional(" WHERE id % 3 > 0"))
        case "number":
            inner = sql(f"SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY {order}) AS place", rows)
            first = build.pick("place = 1", "place = 1", "place <= 1", "2 > place", "place = 2")
            others = optional(" AND ", build.condition(scope)) if build.chance(0.4) else ""
            query = sql(f"SELECT {columns}{build.pick('', ', place')} FROM (", inner, f") AS q WHERE {first}", others)
        case "in":
            is_in = sql(f"(g, ts) {build.pick('IN', 'IN', 'NOT IN')} (SELECT g, max(ts)", rows, " GROUP BY g)")
            query = sql(f"SELECT {columns} FROM {table} WHERE ", is_in, optional(build.pick("", " IS NULL")))
        case _:
            last = sql("(SELECT k AS key, max(ts) AS last", rows, " GROUP BY k) AS q")
            query = sql(f"SELECT {columns} FROM {table} JOIN ", last, " ON k = key AND ts = last")
    return Case(query)


def lookups(build: Builder) -> Case:
    rows = Source(sql(f"{build.pick('a', 'r', 'r')} AS t"), columns_of("t"))
    for alias in ["u", "v"][: build.rng.choice([1, 1, 2])]:
        rows = _joined(build, rows, alias)
    if build.chance(0.15):
        return Case(build.select(build.items(rows.scope), " FROM ", rows.node, build.where(rows.scope)))
    few = columns_of("u", ["g", "k", "f", "s"]) * 3 + columns_of("t", ["g", "k"])
    keys = [build.key(few if build.chance(0.8) else rows.scope) for _ in range(build.rng.choice([0, 1, 1, 2]))]
    totals = [_total(build, rows) for _ in range(build.rng.randint(1, 3))]
    where = build.where(few if build.chance(0.5) else rows.scope)
    return Case(build.select(keys + totals, " FROM ", rows.node, where, group_by(build, keys), keys=len(keys)))


def _total(build: Builder, rows: Source) -> Node:
    if build.chance(0.3):
        return aggregate(build, rows.scope)
    total = build.pick("count(*)", "count(t.n)", "sum(t.m)", "min(t.s)", "max(t.x)", "count(u.n)", "sum(u.m)")
    return sql(total, construct=total)


def _joined(build: Builder, rows: Source, alias: str) -> Source:
    """By a primary key, or by another column, which may match several rows."""
    table, column = build.rng.choice([("l", "id"), ("l", "id"), ("labels", "g"), ("l", "k"), ("b", "g")])
    other = build.rng.choice(["t", "u"]) if alias == "v" else "t"
    key = f"{other}.g" if column == "g" else build.pick(f"{other}.k", f"{other}.k", f"{other}.n", f"{other}.k % 3")
    scope = rows.scope + columns_of(alias)
    conditions = [sql(f"{key} = {alias}.{column}")]
    if build.chance(0.3):
        conditions.append(build.condition(columns_of(alias) if build.chance(0.7) else scope))
    kind = build.pick("JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
    sides = [rows.node, sql(f"{table} AS {alias}")]
    if alias == "u" and build.chance(0.3):
        sides.reverse()
    return Source(sql(sides[0], f" {kind} ", sides[1], " ON ", listed(conditions, " AND "), construct=kind), scope)
