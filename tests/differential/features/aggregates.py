"""GROUP BY, over anything and in the shapes that views answer."""

from .. import values
from ..builder import Builder, columns_of
from ..case import Case
from ..differences import EDGES, INTEGER_SUMS
from ..expressions import EVERYTHING, Expressions, Scope
from ..forms.words import WORDS
from ..tree import Node, Part, Trait, listed, optional, sql
from ..values import Type
from .calls import aggregate
from .sources import any_source

_DIMENSIONS = columns_of("", ["g", "k", "f", "ts"])
_EXACT_METRICS = [
    *["count(*)", "count(*)", "count(n)", "min(n)", "max(n)", "sum(m)", "min(m)", "max(m)", "sum(x)", "min(x)"],
    *["max(x)", "min(s)", "max(s)", "min(y)", "max(y)", "min(big)", "max(big)", "sum(wide)", "min(far)"],
    *["count(*) FILTER (WHERE f)", "count(DISTINCT k)", "count(DISTINCT g)", "max(k)", "sum(n)"],
    "sum(CASE WHEN k > 1 THEN n ELSE 0 END)",
    INTEGER_SUMS.wrap("CAST(", "sum(n)", " AS BIGINT)") + " / 7",
    EDGES.spell("first(n, ts)", "(array_agg(n ORDER BY ts, n) FILTER (WHERE n IS NOT NULL))[1]") + " + 0",
    EDGES.spell("last(x, ts)", "(array_agg(x ORDER BY ts DESC, x DESC) FILTER (WHERE x IS NOT NULL))[1]") + " + 0",
]
_INEXACT_METRICS = ["avg(n)", "avg(m)", "avg(x)", "stddev(x)", "var_pop(n)", "sum(spike)"]


def statement(build: Builder) -> Case:
    rows = any_source(build)
    keys = [build.key(rows.scope) for _ in range(build.rng.choice([0, 1, 1, 1, 2]))]
    totals = [aggregate(build, rows.scope) for _ in range(build.rng.randint(0 if keys else 1, 3))]
    rest: list[Part] = [" FROM ", rows.node, build.where(rows.scope)]
    if keys and build.chance(0.15):
        return Case(_grouping_sets(build, rows.scope, totals, rest))
    having = _having(build, rows.scope) if build.chance(0.25) else ""
    return Case(build.select(keys + totals, *rest, _group_by(build, keys), having, keys=len(keys)))


def rollup(build: Builder) -> Case:
    """What a view of table `r` can answer, or nearly."""
    rng = build.rng
    keys = [_dimension(build) for _ in range(rng.choice([0, 1, 1, 2]))]
    totals = [_metric(build) for _ in range(rng.randint(1, 3))]
    filters = [_filter(build) for _ in range(rng.choice([0, 1, 1, 2]))]
    where = optional(" WHERE ", listed(filters, " AND ")) if filters else ""
    return Case(build.select(keys + totals, " FROM r", where, _group_by(build, keys), keys=len(keys)))


def _group_by(build: Builder, keys: list[Node]) -> Part:
    if not keys:
        return ""
    places: list[Part] = [str(at + 1) for at in range(len(keys))]
    return optional(" GROUP BY ", listed(places if build.chance(0.6) else keys), construct="GROUP BY")


def _having(build: Builder, scope: Scope) -> Node:
    total = aggregate(build, scope, is_exact=True)
    test = build.pick(" IS NULL", " IS NOT NULL")
    if build.chance(0.8):
        test = f" {build.rng.choice(WORDS['compare'])} {build.rng.choice(values.LITERALS[Type(total.kind)])}"
    return optional(" HAVING ", total, test, construct="HAVING")


def _grouping_sets(build: Builder, scope: Scope, totals: list[Node], rest: list[Part]) -> Node:
    a, b = (column.text for column in build.rng.sample(scope, 2))
    sets = build.pick(
        f"ROLLUP ({a}, {b})",
        f"CUBE ({a}, {b})",
        f"GROUPING SETS (({a}), ({b}), ())",
        f"GROUPING SETS (({a}, {b}), ({a}), ({a}))",
        f"{a}, ROLLUP ({b})",
    )
    keys = [sql(a), sql(b), sql(f"grouping({a}, {b})")]
    return build.select(keys + totals, *rest, sql(f" GROUP BY {sets}", construct="grouping sets"))


def _dimension(build: Builder) -> Node:
    unit = build.rng.choice(WORDS["unit"])
    return sql(
        build.pick(
            *["g", "g", "k", "k", "f", "lower(g)", "k % 2", "coalesce(k, -1)", "CAST(ts AS DATE)"],
            *[f"date_trunc({unit}, ts)"] * 3,
            f"date_trunc({unit}, ts, 'America/New_York')",
            f"date_trunc({unit}, ts, {build.rng.choice(WORDS['zone'])})",
            f"extract({build.rng.choice(WORDS['clock_field'])} FROM ts)",
        )
    )


def _metric(build: Builder) -> Node:
    if build.chance(0.25):
        metric = build.rng.choice(_INEXACT_METRICS)
        return sql(metric, kind=Type.ROUNDED, traits=Trait.INEXACT, construct=metric)
    if build.chance(0.1):
        return aggregate(build, columns_of(""))
    metric = build.rng.choice(_EXACT_METRICS)
    return sql(metric, construct=metric)


def _filter(build: Builder) -> Node:
    if build.chance(0.35):
        bound = build.rng.choice(values.TIMES + WORDS["time_text"])
        return sql(f"ts {build.pick('>=', '<', '>', '<=')} {bound}", kind=Type.BOOL)
    scope = build.rng.choice([_DIMENSIONS[:1], _DIMENSIONS[:2], _DIMENSIONS, columns_of("")])
    if build.chance(0.3):
        return Expressions(build.rng, scope, EVERYTHING).of(Type.BOOL, 2)
    return build.condition(scope)
