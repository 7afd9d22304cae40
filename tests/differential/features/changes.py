"""UPDATE, upserts, and DELETE by any filter."""

from ..builder import Builder, columns_of
from ..case import Case
from ..expressions import Scope
from ..tables import BY_NAME
from ..tree import Node, listed, optional, sql
from .subqueries import subquery_test

_CHECKS = ["SELECT * FROM d", "SELECT f, count(*), sum(id) FROM d GROUP BY f", "SELECT * FROM w"]


def statement(build: Builder) -> Case:
    table = build.pick("d", "d", "w")
    own = columns_of(table)
    both = own + columns_of("l")
    joined = sql(f" WHERE {table}.k = l.id", optional(" AND ", build.condition(both)))
    match build.pick("update", "update", "update from", "delete", "delete using", "upsert", "upsert"):
        case "update":
            tree = sql(f"UPDATE {table}", _assignments(build, own), _where(build, own))
        case "update from":
            tree = sql(f"UPDATE {table}", _assignments(build, both), " FROM l", joined)
        case "delete":
            tree = sql(f"DELETE FROM {table}", _where(build, own))
        case "delete using":
            tree = sql(f"DELETE FROM {table} USING l", joined)
        case _:
            tree = _upsert(build)
    return Case(tree, checks=_CHECKS)


def _assignments(build: Builder, scope: Scope) -> Node:
    names = build.rng.sample(["k", "n", "m", "x", "g", "s", "f", "j", "far"], build.rng.randint(1, 3))
    return sql(" SET ", listed(sql(f"{name} = ", build.expression(scope, BY_NAME[name].type)) for name in names))


def _where(build: Builder, scope: Scope) -> Node:
    return optional(" WHERE ", subquery_test(build, scope) if build.chance(0.4) else build.condition(scope))


def _upsert(build: Builder) -> Node:
    rows = sql("INSERT INTO w SELECT * FROM ", build.table_name(), build.where(columns_of("")))
    if build.chance(0.3):
        return sql(rows, " ON CONFLICT DO NOTHING", construct="DO NOTHING")
    scope = columns_of("w") + columns_of("excluded")
    update = sql(" ON CONFLICT (id) DO UPDATE", _assignments(build, scope), build.where(scope), construct="DO UPDATE")
    return sql(rows, update)
