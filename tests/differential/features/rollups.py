"""Aggregates that a view of table `r` can answer, and ones that it nearly can."""

from dataclasses import dataclass

from .. import values
from ..builder import Builder, columns_of
from ..case import Case
from ..differences import EDGES, INTEGER_SUMS
from ..expressions import EVERYTHING, Expressions
from ..forms.words import WORDS
from ..tree import Node, Trait, listed, optional, sql
from ..values import Type
from .aggregates import group_by
from .calls import aggregate


@dataclass(frozen=True)
class _Shape:
    """What a statement groups and filters by."""

    columns: list[str]
    """Those beside the time."""
    buckets: list[str]
    condition: str = ""


_HOURS = ["date_trunc({long}, ts)", "date_trunc('hour', ts)", "CAST(ts AS DATE)", "extract({clock_field} FROM ts)"]
_SHAPES = [
    _Shape(["g"], _HOURS),
    _Shape(["g", "k"], []),
    _Shape([], ["date_trunc({long}, ts, 'America/New_York')"]),
    _Shape(["k"], ["date_trunc('month', ts)", "date_trunc('year', ts)"], condition="f"),
    _Shape(["g", "k", "f", "n", "s", "y"], [*_HOURS, "date_trunc({unit}, ts)", "date_trunc({unit}, ts, {zone})"]),
]
_COMPUTED_KEYS = {"g": ["lower(g)"], "k": ["k % 2", "coalesce(k, -1)"]}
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
    rng = build.rng
    shape = rng.choice(_SHAPES)
    keys = [_key(build, shape) for _ in range(rng.choice([0, 1, 1, 2]))]
    totals = [_metric(build) for _ in range(rng.randint(1, 3))]
    filters = [_filter(build, shape) for _ in range(rng.choice([0, 1, 1, 2]))]
    if shape.condition:
        filters.append(sql(shape.condition))
    where = optional(" WHERE ", listed(filters, " AND ")) if filters else ""
    return Case(build.select(keys + totals, " FROM r", where, group_by(build, keys), keys=len(keys)))


def _key(build: Builder, shape: _Shape) -> Node:
    computed = [key for column in shape.columns for key in _COMPUTED_KEYS.get(column, [])]
    template = build.pick(*shape.columns * 3, *computed, *shape.buckets)
    words = {name: build.pick(*WORDS[name]) for name in ["unit", "zone", "clock_field"]}
    return sql(template.format(long=build.pick("'day'", "'week'", "'month'", "'year'"), **words), construct=template)


def _metric(build: Builder) -> Node:
    if build.chance(0.25):
        metric = build.pick(*_INEXACT_METRICS)
        return sql(metric, kind=Type.ROUNDED, traits=Trait.INEXACT, construct=metric)
    if build.chance(0.05):
        return aggregate(build, columns_of(""))
    metric = build.pick(*_EXACT_METRICS)
    return sql(metric, construct=metric)


def _filter(build: Builder, shape: _Shape) -> Node:
    if shape.buckets and (not shape.columns or build.chance(0.5)):
        bound = build.pick(*values.TIMES, *WORDS["time_text"])
        return sql(f"ts {build.pick('>=', '<', '>', '<=')} {bound}", kind=Type.BOOL)
    scope = columns_of("", shape.columns)
    if build.chance(0.2):
        return Expressions(build.rng, scope, EVERYTHING).of(Type.BOOL, 2)
    column = build.rng.choice(scope)
    first, second = build.rng.choices(values.LITERALS[column.type], k=2)
    compare = build.pick(*WORDS["compare"])
    test = build.pick(f"{compare} {first}", f"{compare} {first}", f"IN ({first}, {second})", "IS NULL", "IS NOT NULL")
    return sql(f"({build.pick('', '', 'NOT ')}{column.text} {test})", kind=Type.BOOL)
