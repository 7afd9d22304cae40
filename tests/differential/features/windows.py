"""Window functions, with every kind of frame."""

from ..builder import Builder, Source
from ..case import Case
from ..tree import Node, Part, Trait, optional, sql
from ..values import LITERALS, Type
from .calls import aggregate

_DISTANCES = {
    "k": ["0", "1", "2"],
    "n": ["1", "5", "100"],
    "big": ["1", "10000000000"],
    "x": ["0.5", "2"],
    "m": ["0.5", "20"],
    "ts": ["INTERVAL '1 hour'", "INTERVAL '1 day'", "INTERVAL '1 month'"],
}


def statement(build: Builder) -> Case:
    rows = build.table()
    calls = [_call(build, rows) for _ in range(build.rng.choice([1, 1, 2, 3]))]
    identity = sql(f"{rows.alias}.id")
    rest: list[Part] = [" FROM ", rows.node, build.where(rows.scope, 0.25)]
    if calls[0].kind == Type.INT and build.chance(0.25):
        other = sql(", ", calls[-1], " AS other")
        inner = sql("SELECT ", identity, f", {rows.alias}.k, ", calls[0], " AS w", other, *rest)
        test = build.pick("w = 1", "w <= 2", "w > 1", "k = 1", "id > 3", "w IS NULL")
        return Case(sql("SELECT * FROM (", inner, ") AS q", optional(f" WHERE {test}", construct="filtered window")))
    if build.chance(0.06):
        key = f"{rows.alias}.{build.pick('k', 'g')}"
        total = f"{build.pick('sum(count(*))', 'rank()', 'lag(count(*))')} OVER (ORDER BY {key}{build.direction()})"
        return Case(build.select([sql(key), sql(total, construct="window of groups")], *rest, f" GROUP BY {key}"))
    if build.chance(0.06):
        window = f" WINDOW w AS (PARTITION BY {rows.alias}.{build.pick('k', 'g')})"
        order = f"ORDER BY {rows.alias}.id{build.direction()}"
        calls = [aggregate(build, rows.scope, " OVER w"), aggregate(build, rows.scope, f" OVER (w {order})")]
        rest.append(sql(window, construct="WINDOW"))
    return Case(build.select([identity, *calls], *rest, keys=1))


def _call(build: Builder, rows: Source) -> Node:
    name = build.pick(*["aggregate"] * 6, "rank", "rank", "row_number", "shift", "shift", "value", "value")
    if name == "aggregate":
        return aggregate(build, rows.scope, _over(build, rows, is_total=build.chance(0.5), has_frame=True))
    if name == "rank":
        name = build.pick("rank", "dense_rank", "percent_rank", "cume_dist")
        kind = Type.INT if name in ("rank", "dense_rank") else Type.FLOAT
        return sql(f"{name}()", _over(build, rows, is_total=False), kind=kind, construct=name)
    if name == "row_number":
        call = build.pick("row_number()", "row_number()", "ntile(3)", "ntile(20)")
        return sql(call, _over(build, rows, is_total=True), kind=Type.INT, construct=call)
    kind = build.rng.choice([Type.INT, Type.INT, Type.TEXT, Type.FLOAT, Type.TIME, Type.DECIMAL])
    value = build.expression(rows.scope, kind) if kind is not Type.TEXT else build.column(rows.scope, kind)
    if name == "shift":
        name = build.pick("lag", "lead")
        more = build.pick("", "", ", 2", ", 0", ", -1", f", 1, {build.rng.choice(LITERALS[kind])}")
        over = _over(build, rows, is_total=True)
    else:
        name = build.pick("first_value", "last_value", "nth_value")
        more = build.pick(", 1", ", 2", ", 3") if name == "nth_value" else ""
        over = _over(build, rows, is_total=True, has_frame=True)
    return sql(f"{name}(", value, more, ")", over, kind=kind, traits=Trait.LAZY, construct=name)


def _over(build: Builder, rows: Source, *, is_total: bool, has_frame: bool = False) -> Node:
    """If `is_total`, no two rows are peers, so that their places are fixed."""
    t = rows.alias
    parts: list[Part] = []
    if build.chance(0.5):
        key = sql(f"{t}.{build.pick('k', 'g', 'f')}") if build.chance(0.8) else build.key(rows.scope)
        parts.append(optional("PARTITION BY ", key, " ", construct="PARTITION BY"))
    if is_total:
        first = optional(build.key(rows.scope), build.direction(), ", ") if build.chance(0.5) else ""
        parts += ["ORDER BY ", first, f"{t}.id{build.direction()}"]
        if has_frame and build.chance(0.8):
            parts.append(_frame(build, "ROWS", ["0", "1", "2", "5"]))
    elif build.chance(0.8):
        column = build.pick(*_DISTANCES)
        parts.append(f"ORDER BY {t}.{column}{build.direction()}")
        if has_frame and build.chance(0.7):
            is_range = build.chance(0.65)
            parts.append(
                _frame(build, "RANGE", _DISTANCES[column]) if is_range else _frame(build, "GROUPS", ["1", "2"])
            )
    return sql(" OVER (", *parts, ")")


def _frame(build: Builder, unit: str, distances: list[str]) -> Node:
    def bound(place: int) -> str:
        distance = build.pick(*distances)
        bounds = ["UNBOUNDED PRECEDING", f"{distance} PRECEDING", "CURRENT ROW", f"{distance} FOLLOWING"]
        return [*bounds, "UNBOUNDED FOLLOWING"][place]

    start = build.rng.choice([0, 1, 1, 1, 2, 3])
    end = build.rng.randint(max(start, 1), 4)
    frame = bound(start) if end == 2 and build.chance(0.5) else f"BETWEEN {bound(start)} AND {bound(end)}"
    return optional(f" {unit} {frame}", construct=unit)
