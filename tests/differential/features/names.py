"""The names of result columns, and the clauses that refer to them."""

from ..builder import Builder
from ..case import Case
from ..tree import Trait, listed, sql

_ITEMS = [
    *["id", "n", "a.n", "(n)", "N", '"n"', "n AS k", 'n AS "Mixed Case"', "n AS Folded", "k + 1", "- n", "1", "'x'"],
    *["NULL", "true", "CAST(n AS TEXT)", "n::DOUBLE PRECISION", "CAST(ts AS DATE)", "ts", "CAST(1 AS BIGINT)"],
    *[
        "CAST(k + 1 AS INT)",
        "CAST('1.5' AS DECIMAL(4, 1))",
        "DATE '2024-01-01'",
        "INTERVAL '1 day'",
        "abs(n)",
        "ABS(k)",
    ],
    *["CAST(abs(n) AS TEXT)", "CASE WHEN f THEN 1 END", "CASE WHEN f THEN 1 ELSE n END", "coalesce(n, 0)", "n IS NULL"],
    *["extract(year FROM ts)", "trim(s)", "trim(TRAILING 'a' FROM s)", "substring(s FROM 2)", "position('a' IN s)"],
    *["(SELECT max(k) FROM b)", "(SELECT count(*) AS many FROM b)", "EXISTS (SELECT 1 FROM b)", "ceil(x)", "*", "a.*"],
    *["row_number() OVER (ORDER BY id)", "count(*) OVER ()"],
]
_ORDERED = [
    "SELECT k, count(*) FROM a GROUP BY k ORDER BY count {}, k",
    "SELECT k, count(*), count(n) FROM a GROUP BY k ORDER BY count(n) {}, 1",
    "SELECT k, min(n), min(m) FROM a GROUP BY 1 ORDER BY 3 {}, 1",
    "SELECT k, max(n) / 2 FROM a GROUP BY 1 ORDER BY 2 {}, 1",
    "SELECT id, - n AS n FROM a ORDER BY n {}, id",
    "SELECT id, - n AS n FROM a ORDER BY n + 0 {}, id",
    "SELECT id, CAST(n AS TEXT) FROM a ORDER BY n {}, id",
    "SELECT id, CAST(n AS TEXT) FROM a ORDER BY a.n {}, id",
    "SELECT id, CAST(n AS TEXT) FROM a ORDER BY abs(n) {}, id",
    "SELECT id, n, n FROM a ORDER BY n {}, id",
    "SELECT id, abs(n) FROM a ORDER BY abs {}, id",
    "SELECT CAST(ts AS DATE), count(*) FROM a GROUP BY ts ORDER BY 1 {}, 2",
    "SELECT CAST(ts AS DATE), count(*) FROM a GROUP BY CAST(ts AS DATE) ORDER BY ts {}",
    "SELECT date_trunc('month', ts), count(*) FROM a GROUP BY date_trunc ORDER BY date_trunc {}",
    "SELECT k % 2 AS k, count(*) FROM a GROUP BY k ORDER BY k {}, 2",
    "SELECT DISTINCT k, k, abs(k) FROM a ORDER BY abs(k) {}",
    "SELECT DISTINCT ON (k) k, id, abs(n) FROM a ORDER BY k {}, id",
    "SELECT a.id, b.id FROM a JOIN b ON a.k = b.k ORDER BY a.id {}, b.id",
    "SELECT count, max FROM (SELECT count(*), max(n) FROM a GROUP BY k) AS q ORDER BY count {}, max",
    "SELECT * FROM (SELECT k, min(n), min(m) FROM a GROUP BY k) AS q ORDER BY k {}",
    "SELECT p, r FROM (SELECT id, id FROM a) AS q(p, r) ORDER BY p {}",
    "WITH w AS (SELECT id, abs(n), n + 1 FROM a) SELECT * FROM w ORDER BY abs {}, id",
    "SELECT abs(n), abs(n) FROM a UNION SELECT k, k FROM b ORDER BY 1 {}",
    "SELECT max(n) FROM a UNION ALL SELECT min(k) FROM b ORDER BY max {}",
    "VALUES (2, 'b'), (1, 'a') ORDER BY column1 {}",
]


def statement(build: Builder) -> Case:
    if build.chance(0.4):
        template = build.rng.choice(_ORDERED)
        return Case(sql(template.format(build.direction().strip()), traits=Trait.ORDERS, construct=template))
    items = [sql(item, construct=item) for item in build.rng.choices(_ITEMS, k=build.rng.randint(1, 4))]
    query = sql("SELECT ", listed(items), " FROM a", kind="query")
    if build.chance(0.25):
        query = sql("SELECT * FROM (", query, ") AS q", kind="query", construct="subquery")
    return Case(query)
