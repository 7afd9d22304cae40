"""Aggregates that the views of expressions can answer, in the spelling of the view and in others. Some rows fail."""

from ..builder import Builder
from ..case import Case
from ..forms.words import WORDS
from ..tables import OWN_ZONE
from ..tree import Node, Trait, listed, optional, sql
from ..values import Type
from .aggregates import group_by

_KEYS = [
    *["lower(g)", "upper(lower(g))", "length(lower(g))", "lower(g) || '!'", "coalesce(lower(g), 'none')"],
    *["n / 10", "n / 10 % 2", "abs(n / 10)", "n / 10 > 0", "CASE WHEN n / 10 < 0 THEN 'low' ELSE lower(g) END"],
    *["10 / k", "coalesce(10 / k, -1)", "round(m * n)", "round(n * m) + 1", "width_bucket(x, -10, 10, 4)"],
    *[f"date_trunc('month', ts, {OWN_ZONE})", f"extract(hour FROM ts AT TIME ZONE ({OWN_ZONE}))"],
    *["date_trunc('day', ts)", "extract(dow FROM ts)", "extract(hour FROM ts AT TIME ZONE {zone})"],
    "CAST(ts AT TIME ZONE {zone} AS DATE)",
    *["to_char(ts, 'YYYY-MM')", "to_char(ts, 'Dy HH24')", "to_char(ts AT TIME ZONE {zone}, 'IYYY-IW DD HH:MI')"],
    *["left(lower(g), 1)", "left(s, 2)", "CASE WHEN k IS NULL THEN n / 10 ELSE k END", "n > k"],
]
_EXACT_METRICS = [
    *["count(*)", "sum(n * m)", "sum(m * n)", "min(m * n)", "max(n * m)", "sum(wide * wide)", "max(wide * wide)"],
    *["sum(CASE WHEN n > k THEN 1 ELSE 0 END)", "count(*) FILTER (WHERE k < n)", "count(CASE WHEN k < n THEN 1 END)"],
    *["sum(CASE WHEN k < n THEN 5 ELSE 0 END)", "sum(least(n, coalesce(k, 4)))", "sum(least(coalesce(k, 4), n))"],
    *["min(s || g)", "count(DISTINCT lower(g))", "max(n / 10)", "sum(n / 10)", "sum(length(lower(g)) * 2)"],
    "sum(CASE WHEN lower(g) = 'a' THEN n * m ELSE 0 END)",
    *["sum(coalesce(n * m, 0))", "sum(coalesce(n, 0))", "sum(CAST(n > k AS INTEGER))", "sum(CAST(id > 7 AS INTEGER))"],
    *["sum(least(n, CASE WHEN k IS NULL THEN 4 ELSE k END))", "bool_or(n > k)", "bool_and(f)"],
    *["sum(extract(epoch FROM far - ts))", "max(extract(epoch FROM (ts AT TIME ZONE {zone}) - far))"],
    "count(DISTINCT CASE WHEN n / 10 > 0 THEN lower(g) END)",
    # These fail on some rows.
    *["sum(n / k)", "count(n / k)", "max(big * n)", "sum(n / k) FILTER (WHERE lower(g) = 'c')"],
    "sum(n / k) FILTER (WHERE k <> 0)",
]
_INEXACT_METRICS = ["avg(n * m)", "sum(x * n)", "avg(CASE WHEN n > k THEN 1 ELSE 0 END)", "stddev(m * n)"]
_FILTERS = [
    *["lower(g) = 'b'", "lower(g) <> 'a'", "lower(g) IS NULL", "upper(lower(g)) LIKE 'A%'"],
    *["n / 10 >= 0", "n / 10 = 4"],
    *["n > k", "k < n", "NOT (k >= n)", "k <> 0", "k <> 0 AND 10 / k > 2", "extract(hour FROM ts) < 12"],
    *["ts >= {time_text}", "ts < {time_text}"],
]


def statement(build: Builder) -> Case:
    rng = build.rng
    keys = [_written(build, template) for template in rng.sample(_KEYS, rng.choice([0, 1, 1, 2]))]
    totals = [_metric(build) for _ in range(rng.randint(1, 2))]
    filters = [_written(build, template) for template in rng.sample(_FILTERS, rng.choice([0, 0, 1, 2]))]
    where = optional(" WHERE ", listed(filters, " AND ")) if filters else ""
    select = sql("SELECT ", listed(keys + totals), " FROM r", where, group_by(build, keys))
    return Case(select, is_strict=not filters)


def _written(build: Builder, template: str) -> Node:
    words = {name: build.pick(*WORDS[name]) for name in ["zone", "time_text"]}
    return sql(template.format(**words), construct=template)


def _metric(build: Builder) -> Node:
    if build.chance(0.15):
        metric = build.pick(*_INEXACT_METRICS)
        return sql(metric, kind=Type.ROUNDED, traits=Trait.INEXACT, construct=metric)
    return _written(build, build.pick(*_EXACT_METRICS))
