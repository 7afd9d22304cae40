"""The clauses that all kinds of statement share."""

from dataclasses import dataclass
from random import Random

from .expressions import EVERYTHING, PLAIN, Expressions, Reference, Scope
from .tables import BY_NAME, COLUMNS
from .tree import Node, Part, Trait, listed, optional, sql
from .values import Type

COMMON_TYPES = [*[Type.INT] * 5, *[Type.TEXT] * 2, Type.BOOL, Type.DECIMAL, Type.FLOAT, Type.TIME]


@dataclass(frozen=True)
class Source:
    """What follows FROM."""

    node: Node
    scope: Scope
    alias: str = ""


def columns_of(alias: str, names: list[str] | None = None) -> Scope:
    prefix = f"{alias}." if alias else ""
    columns = COLUMNS if names is None else [BY_NAME[name] for name in names]
    return [Reference(prefix + column.name, column.type, column.is_extreme) for column in columns]


class Builder:
    """Makes the parts of one statement."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self._aliases = 0
        self._vocabulary = EVERYTHING if rng.random() < 0.15 else PLAIN

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def pick(self, *options: str) -> str:
        return self.rng.choice(options)

    def alias(self) -> str:
        self._aliases += 1
        return f"t{self._aliases}"

    def table_name(self) -> Node:
        return sql(self.pick(*"a" * 11, *"b" * 11, *"cccell"), kind="table")

    def table(self) -> Source:
        alias = self.alias()
        return Source(sql(self.table_name(), f" AS {alias}"), columns_of(alias), alias)

    def expression(self, scope: Scope, kind: Type | None = None) -> Node:
        """Most often a column."""
        depth = self.rng.choice([0, 0, 0, 1, 1, 2])
        if kind is None and depth == 0:
            return self.rng.choice(scope).node()
        return Expressions(self.rng, scope, self._vocabulary).of(kind or self.rng.choice(COMMON_TYPES), depth)

    def column(self, scope: Scope, kind: Type) -> Node:
        """A literal, if there is no such column."""
        return Expressions(self.rng, scope, self._vocabulary).leaf(kind, column_share=1)

    def key(self, scope: Scope) -> Node:
        """An expression to group or sort by. It is no constant, which could be read as a column's place."""
        node = self.expression(scope)
        names = {column.text for column in scope}
        if any(part.parts[0] in names for part in node.walk() if isinstance(part.parts[0], str)):
            return node
        return self.rng.choice(scope).node()

    def condition(self, scope: Scope) -> Node:
        return Expressions(self.rng, scope, self._vocabulary).of(Type.BOOL, self.rng.choice([1, 1, 2]))

    def where(self, scope: Scope, share: float = 0.4) -> Part:
        if not self.chance(share):
            return ""
        # Most random conditions hold for few rows, and an empty result shows little.
        return optional(" WHERE ", self.condition(scope), optional(" IS NOT TRUE") if self.chance(0.35) else "")

    def direction(self) -> str:
        return self.pick("", "", " ASC", " DESC", " DESC") + self.pick("", "", "", " NULLS FIRST", " NULLS LAST")

    def order(self, columns: int, traits: Trait = Trait.NONE) -> Node:
        """Sorts by the first `columns` columns, which must settle every tie that matters, and perhaps limits."""
        places = self.rng.sample(range(1, columns + 1), columns)
        keys = ", ".join(f"{place}{self.direction()}" for place in places)
        limit = self.pick(
            *["", "", " LIMIT 1", " LIMIT 3", " LIMIT 20"] * 3,
            " LIMIT 5 OFFSET 2",
            " OFFSET 1",
            " OFFSET 3",
            " LIMIT 0",
            " FETCH FIRST 2 ROWS ONLY",
        )
        return optional(f" ORDER BY {keys}", optional(limit), traits=traits, construct="ORDER BY")

    def select(self, items: list[Node], *rest: Part, keys: int | None = None) -> Node:
        """A whole statement. If the first `keys` items tell its rows apart, the others may be inexact."""
        is_exact = all(item.kind != Type.ROUNDED for item in items)
        sortable = len(items) if is_exact else keys
        distinct = optional("DISTINCT ", construct="DISTINCT") if is_exact and self.chance(0.08) else ""
        named = [
            sql(sql(item, kind="item"), optional(f" AS c{at}") if self.chance(0.5) else "")
            for at, item in enumerate(items)
        ]
        order = self.order(sortable, Trait.ORDERS) if sortable and self.chance(0.3) else ""
        return sql("SELECT ", distinct, listed(named), *rest, order)

    def items(self, scope: Scope) -> list[Node]:
        return [self.expression(scope) for _ in range(self.rng.randint(1, 3))]
