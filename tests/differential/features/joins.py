"""Joins of all kinds."""

from ..builder import Builder, Source
from ..case import Case
from ..tree import optional, sql
from .sources import join, join_by_name, link, source, summary


def statement(build: Builder) -> Case:
    shape = build.pick(*["on"] * 5, "three", "three", "nested", "comma", "by name", "by name", "by name")
    if shape == "by name":
        rows = join_by_name(build)
        if build.chance(0.15):
            return Case(sql("SELECT * FROM ", rows.node, build.where(rows.scope)))
    elif shape == "comma":
        left = source(build)
        right = source(build)
        rows = Source(sql(left.node, ", ", right.node), left.scope + right.scope)
        more = optional(" AND ", build.condition(rows.scope))
        return Case(summary(build, rows, optional(" WHERE ", link(build, left.scope, right.scope), more)))
    elif shape == "nested":
        left = source(build)
        right = join(build, source(build))
        kind = build.pick("JOIN", "LEFT JOIN", "RIGHT JOIN")
        node = sql(left.node, f" {kind} (", right.node, ") ON ", link(build, left.scope, right.scope), construct=kind)
        rows = Source(node, left.scope + right.scope)
    else:
        rows = join(build, source(build))
        if shape == "three":
            rows = join(build, rows)
    return Case(summary(build, rows, build.where(rows.scope)))
