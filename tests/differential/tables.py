"""The tables of one seed, as statements for each database."""

from dataclasses import dataclass
from random import Random

from . import differences, values
from .values import Type


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    declared: str
    values: list[str]
    is_extreme: bool = False


_WIDE_DECIMALS = [f"CAST('{value.strip('()')}' AS DECIMAL(18, 4))" for value in values.EXTREME_DECIMALS]

COLUMNS = [
    Column("ts", Type.TIME, "TIMESTAMPTZ NOT NULL", values.TIMES),
    Column("id", Type.INT, "BIGINT", []),
    Column("k", Type.INT, "BIGINT", values.KEYS),
    Column("n", Type.INT, "BIGINT", values.INTS),
    Column("m", Type.DECIMAL, "DECIMAL(8, 2)", values.DECIMALS),
    Column("x", Type.FLOAT, "DOUBLE PRECISION", values.FLOATS),
    Column("g", Type.TEXT, "TEXT", values.LABELS),
    Column("s", Type.TEXT, "TEXT", values.TEXTS),
    Column("f", Type.BOOL, "BOOLEAN", ["true", "false"]),
    Column("bin", Type.BYTES, "BYTEA", values.BYTES),
    Column("j", Type.JSON, "JSONB", values.JSONS),
    Column("u", Type.UNSIGNED, differences.UNSIGNED.spell("BIGINT UNSIGNED", "DECIMAL(20, 0)"), values.UNSIGNEDS),
    Column("big", Type.INT, "BIGINT", values.EXTREME_INTS, is_extreme=True),
    Column("wide", Type.DECIMAL, "DECIMAL(18, 4)", _WIDE_DECIMALS, is_extreme=True),
    Column("y", Type.FLOAT, "DOUBLE PRECISION", values.EXTREME_FLOATS, is_extreme=True),
    Column("spike", Type.FLOAT, "DOUBLE PRECISION", values.SPIKES, is_extreme=True),
    Column("far", Type.TIME, "TIMESTAMPTZ", values.EXTREME_TIMES, is_extreme=True),
]
BY_NAME = {column.name: column for column in COLUMNS}

# All have the same columns. `id` counts rows from 1. Table `r` is large enough that the planner prefers its views, and
# `d` is a copy of `a` to change. The lookup tables have no time to furl, and `w` is a copy of `l` to change.
SIZES = {"a": 16, "b": 8, "c": 3, "e": 0, "r": 400, "d": 0, "l": 4, "labels": 3, "w": 0}
PRIMARY_KEYS = {"l": "id", "labels": "g", "w": "id"}
REFILL = ["DELETE FROM d", "INSERT INTO d SELECT * FROM a", "DELETE FROM w", "INSERT INTO w SELECT * FROM l"]

_METRICS = (
    "count(*), count(n), sum(n), avg(n), min(n), max(n), sum(m), avg(m), min(m), max(m), sum(x), avg(x), min(x), max(x),"
    " stddev(x), var_pop(n), min(s), max(s), min(y), max(y), sum(spike), min(big), max(big), sum(wide), min(far),"
    " first(n, ts), last(x, ts), count(*) FILTER (WHERE f)"
)
_COMPUTED_METRICS = (
    "count(*), avg(n * m), min(n * m), max(n * m), stddev(n * m), sum(wide * wide), max(wide * wide), sum(n * x), min(s || g),"
    " sum(CASE WHEN n > k THEN 1 ELSE 0 END), sum(least(n, coalesce(k, 4))), sum(n / k), count(n / k), max(big * n)"
)
OWN_ZONE = "CASE WHEN f THEN 'America/St_Johns' WHEN k > 1 THEN 'Asia/Kathmandu' WHEN k = 1 THEN 'UTC' END"
_COMPUTED_KEYS = {
    "r_lower": "lower(g), n / 10, date_trunc('hour', ts)",
    "r_failing": "10 / k, k <> 0, lower(g)",
    "r_rounded": "round(n * m), width_bucket(x, -10, 10, 4), n > k",
    "r_zoned": f"date_trunc('month', ts, {OWN_ZONE}), extract(hour FROM ts AT TIME ZONE ({OWN_ZONE})), lower(g)",
}
VIEWS = [
    *[
        f"CREATE MATERIALIZED VIEW {name} AS SELECT {keys}, {_COMPUTED_METRICS} FROM r GROUP BY 1, 2, 3"
        for name, keys in _COMPUTED_KEYS.items()
    ],
    f"CREATE MATERIALIZED VIEW r_above AS SELECT k, {_COMPUTED_METRICS} FROM r WHERE n > k GROUP BY 1",
    "CREATE MATERIALIZED VIEW d_computed AS SELECT upper(g), 10 / k, sum(n * m), max(big + n) FROM d GROUP BY 1, 2",
    f"CREATE MATERIALIZED VIEW r_hours AS SELECT g, date_trunc('hour', ts), {_METRICS} FROM r GROUP BY 1, 2",
    f"CREATE MATERIALIZED VIEW r_keys AS SELECT g, k, {_METRICS} FROM r GROUP BY 1, 2",
    f"CREATE MATERIALIZED VIEW r_days AS SELECT date_trunc('day', ts, 'America/New_York'), {_METRICS} FROM r GROUP BY 1",
    f"CREATE MATERIALIZED VIEW r_true AS SELECT k, date_trunc('month', ts), {_METRICS} FROM r WHERE f GROUP BY 1, 2",
    "CREATE SKIPPING INDEX ON r (s BLOOM_FILTER, n VALUE_SET, y MIN_MAX, k INVERTED)",
    "CREATE MATERIALIZED VIEW r_labels AS SELECT j, count(*), sum(n) FROM r GROUP BY 1",
    "CREATE MATERIALIZED VIEW r_paths AS SELECT j->>'a', j->'b', g, count(*), max(j #>> '{a,b}') FROM r GROUP BY 1, 2, 3",
    "CREATE SKIPPING INDEX ON r ((j->>'a') BLOOM_FILTER, (j->>'b') INVERTED)",
    "CREATE MATERIALIZED VIEW r_latest AS SELECT DISTINCT ON (g, k) * FROM r ORDER BY g, k, ts DESC",
    "CREATE INDEX r_by_n ON r (n) INCLUDE (x, id)",
    f"CREATE MATERIALIZED VIEW a_keys AS SELECT k, {_METRICS} FROM a GROUP BY 1",
    "CREATE SKIPPING INDEX ON a (s INVERTED, big BLOOM_FILTER, m VALUE_SET)",
    "CREATE MATERIALIZED VIEW b_labels AS SELECT g, count(*), sum(n), min(n), max(n) FROM b GROUP BY 1",
    "CREATE MATERIALIZED VIEW d_flags AS SELECT f, count(*), sum(id) FROM d GROUP BY 1",
]


class Tables:
    """Random rows, of which about one value in six is NULL."""

    def __init__(self, seed: int) -> None:
        rng = Random(f"tables {seed}")
        self._rows = {
            name: [_row(rng, at + 1, PRIMARY_KEYS.get(name)) for at in range(size)] for name, size in SIZES.items()
        }

    def for_postgres(self) -> list[str]:
        script = []
        for name, rows in self._rows.items():
            script += [f"DROP TABLE IF EXISTS {name}", _create(name), *_insert(name, rows), f"ANALYZE {name}"]
        return script + REFILL

    def for_furl(self, *, has_views: bool, shard: int = 0, shards: int = 1) -> list[str]:
        """The last quarter of the rows comes after the rest is rolled up, so that answers need views and raw rows."""
        options = " WITH (time = 'ts', order_by = 'g')"
        script = [_create(name) + ("" if name in PRIMARY_KEYS else options) for name in self._rows]
        if has_views:
            script += VIEWS
        for name, all_rows in self._rows.items():
            rows = all_rows[shard::shards]
            early = len(rows) * 3 // 4
            script += [*_insert(name, rows[:early]), f"OPTIMIZE TABLE {name}", *_insert(name, rows[early:])]
        return script + REFILL


def _row(rng: Random, number: int, key: str | None) -> str:
    def value(column: Column) -> str:
        if column.name == "id":
            return str(number)
        if column.name == key:
            return list(dict.fromkeys(column.values))[number - 1]
        if column.name != "ts" and rng.random() < 1 / 6:
            return "NULL"
        return rng.choice(column.values)

    return f"({', '.join(map(value, COLUMNS))})"


def _create(name: str) -> str:
    parts = [f"{column.name} {column.declared}" for column in COLUMNS]
    if name in PRIMARY_KEYS:
        parts.append(f"PRIMARY KEY ({PRIMARY_KEYS[name]})")
    return f"CREATE TABLE {name} ({', '.join(parts)})"


def _insert(name: str, rows: list[str]) -> list[str]:
    return [f"INSERT INTO {name} VALUES {', '.join(rows)}"] if rows else []
