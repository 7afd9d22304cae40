"""DELETE, whose filter is AND, OR and NOT over conditions of one column each."""

from ..builder import Builder, columns_of
from ..case import Case
from ..expressions import EVERYTHING, Expressions
from ..tree import Node, sql
from ..values import Type

_CHECKS = ["SELECT id FROM d", "SELECT f, count(*), sum(id) FROM d GROUP BY f"]
_COLUMNS = columns_of("")


def statement(build: Builder) -> Case:
    return Case(sql("DELETE FROM d WHERE ", _filter(build, depth=2)), checks=_CHECKS)


def _filter(build: Builder, depth: int) -> Node:
    if depth == 0 or build.chance(0.55):
        return _condition(build)
    if build.chance(0.3):
        return sql("(NOT ", _filter(build, depth - 1), ")", kind=Type.BOOL, construct="NOT")
    connective = build.pick(" AND ", " OR ")
    return sql("(", _filter(build, depth - 1), connective, _filter(build, depth - 1), ")", kind=Type.BOOL)


def _condition(build: Builder) -> Node:
    column = build.rng.choice(_COLUMNS)
    expressions = Expressions(build.rng, [column], EVERYTHING)
    while True:
        condition = expressions.of(Type.BOOL, build.rng.choice([1, 2, 2, 3]))
        if any(node.parts == (column.text,) for node in condition.walk()):
            return condition
