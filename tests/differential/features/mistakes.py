"""Statements that are wrong, for the sake of their error messages."""

from ..builder import Builder, columns_of
from ..case import Case
from ..tree import sql
from ..values import Type

_SCOPE = columns_of("")
_EXPRESSIONS = [
    *["nothing", "a.nothing", "elsewhere.n", '"N"', "lenght(s)", "no_such_function(n)", "abs()", "abs(n, n)"],
    *[
        "abs(ts)",
        "sqrt(f)",
        "date_trunc('day')",
        "date_trunc('day', f)",
        "round(ts, 2)",
        "substr(s)",
        "ts + ts",
        "f + 1",
    ],
    *[
        "ts * 2",
        "f = ts",
        "bin > x",
        "- f",
        "n AND f",
        "NOT ts",
        "ts IN (f, f)",
        "f BETWEEN ts AND ts",
        "n + * 2",
        "(n",
    ],
    *["CASE WHEN f THEN ts ELSE f END", "coalesce(ts, f)", "CAST(n AS nothing)", "CAST(f AS DATE)", "n n n"],
    *["row_number()", "lag() OVER ()", "abs(n) OVER ()", "(SELECT k, n FROM b)", "n IN (SELECT k, n FROM b)"],
]
_STATEMENTS = [
    "SELECT n FROM nowhere",
    "SELECT n FROM a JOIN b ON a.k = b.k",
    "SELECT a.n FROM a JOIN b USING (nothing)",
    "SELECT n, count(*) FROM a",
    "SELECT k, n + 1 FROM a GROUP BY k",
    "SELECT k FROM a GROUP BY k HAVING n > 1",
    "SELECT k FROM a GROUP BY k ORDER BY n",
    "SELECT k FROM a GROUP BY 3",
    "SELECT k FROM a ORDER BY 3",
    "SELECT DISTINCT k FROM a ORDER BY n",
    "SELECT k FROM a WHERE count(*) > 1",
    "SELECT k FROM a WHERE row_number() OVER () > 1",
    "SELECT k FROM a WHERE n",
    "SELECT sum(count(*)) FROM a",
    "SELECT sum(s) FROM a",
    "SELECT avg(f) FROM a",
    "SELECT max(n, k) FROM a",
    "SELECT k FROM a UNION SELECT k, n FROM b",
    "SELECT ts FROM a UNION SELECT f FROM b",
    "SELECT min(n), min(m) FROM a ORDER BY min",
    "SELECT min FROM (SELECT min(n), min(m) FROM a) AS q",
    "SELECT sum(n) OVER nothing FROM a",
    "SELECT k FROM a WHERE",
    "SELECT k FROM a GROUP k",
    "SELEC k FROM a",
    "DELETE FROM nowhere",
    "DELETE FROM d WHERE nothing = 1",
]


def statement(build: Builder) -> Case:
    if build.chance(0.4):
        text = build.rng.choice(_STATEMENTS)
        return Case(sql(text, construct=text), is_mistake=True)
    text = build.rng.choice(_EXPRESSIONS)
    mistake = sql(text, construct=text)
    if build.chance(0.3):
        return Case(sql("SELECT id FROM a WHERE (", mistake, ") IS NULL"), is_mistake=True)
    return Case(sql("SELECT ", build.column(_SCOPE, Type.INT), ", ", mistake, " FROM a"), is_mistake=True)
