"""GROUP BY, HAVING and grouping sets."""

from .. import values
from ..builder import Builder
from ..case import Case
from ..expressions import Scope
from ..forms.words import WORDS
from ..tree import Node, Part, listed, optional, sql
from ..values import Type
from .calls import aggregate
from .sources import any_source


def statement(build: Builder) -> Case:
    rows = any_source(build)
    keys = [build.key(rows.scope) for _ in range(build.rng.choice([0, 1, 1, 1, 2]))]
    totals = [aggregate(build, rows.scope) for _ in range(build.rng.randint(0 if keys else 1, 3))]
    rest: list[Part] = [" FROM ", rows.node, build.where(rows.scope)]
    if keys and build.chance(0.15):
        return Case(_grouping_sets(build, rows.scope, totals, rest))
    having = _having(build, rows.scope) if build.chance(0.25) else ""
    return Case(build.select(keys + totals, *rest, group_by(build, keys), having, keys=len(keys)))


def group_by(build: Builder, keys: list[Node]) -> Part:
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
