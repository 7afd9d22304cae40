"""Aggregates by paths of JSON, which views and indexes can answer, and by the rows that a JSON value is made into."""

from ..builder import Builder
from ..case import Case
from ..tree import listed, optional, sql
from .aggregates import group_by

_KEYS = ["j", "j->>'a'", "j->>'a'", "j->'b'", "j->>'b'", "j #>> '{a,b}'", "jsonb_typeof(j->'a')", "j ? 't'", "g"]
_METRICS = ["count(*)", "count(*)", "sum(n)", "max(j #>> '{a,b}')", "count(j->'a')", "count(DISTINCT j->>'a')"]
_FILTERS = [
    *["j->>'a' = '1'", "j->>'a' IN ('7', '3', 'none')", "j->>'a' <> '2'", "j->>'a' IS NULL", "j->>'b' = 'x'"],
    *["j->'b' = 'true'", "j->>'b' LIKE 'x%'", "j ? 'a'", "NOT j ? 'b'", "j @> '{\"a\": 1}'", "j->'t' ? 'b'"],
    "jsonb_typeof(j->'a') = 'number' AND CAST(j->'a' AS DOUBLE PRECISION) > 1",
]
_OBJECTS = "(SELECT * FROM r WHERE jsonb_typeof(j) = 'object') AS r"
# Each gives a column `item`.
_EXPANDED = [
    "r, jsonb_array_elements_text(j->'t') AS item",
    "r CROSS JOIN LATERAL jsonb_array_elements(j->'t') AS e(item)",
    "r LEFT JOIN LATERAL jsonb_array_elements_text(j->'t') AS e(item) ON true",
    f"{_OBJECTS}, jsonb_object_keys(j) AS item",
    f"(SELECT *, jsonb_object_keys(j) AS item FROM {_OBJECTS}) AS r",
]


def statement(build: Builder) -> Case:
    rng = build.rng
    keys = [sql(key, construct=key) for key in rng.sample(_KEYS, rng.choice([0, 1, 1, 2]))]
    source = "r"
    if build.chance(0.25):
        source = rng.choice(_EXPANDED)
        keys.append(sql("item"))
    totals = [sql(metric, construct=metric) for metric in rng.sample(_METRICS, rng.randint(1, 2))]
    filters = [sql(test, construct=test) for test in rng.sample(_FILTERS, rng.choice([0, 1, 1, 2]))]
    where = optional(" WHERE ", listed(filters, " AND ")) if filters else ""
    return Case(build.select(keys + totals, f" FROM {source}", where, group_by(build, keys), keys=len(keys)))
