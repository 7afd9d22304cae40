"""Statements as trees of text, which can be written out and made smaller without knowing any SQL."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Flag, auto


class Trait(Flag):
    """What a part of a statement means for the comparison of its results."""

    NONE = 0
    INEXACT = auto()
    """Its value depends on rounding."""
    LAZY = auto()
    """It may have a value without all of its operands being worked out."""
    ORDERS = auto()
    """It fixes the order of the statement's rows."""


@dataclass(slots=True)
class Node:
    """A piece of SQL. Nodes are shared between trees, and never changed."""

    parts: tuple["str | Node", ...]
    kind: str = ""
    """Nodes of one kind, such as expressions of one type, can stand in for each other."""
    traits: Trait = Trait.NONE
    separator: str = ""
    """If there is one, the parts are a list, of which any but the last that remains can be left out."""
    is_optional: bool = False
    construct: str = ""
    """Names what it tests. Findings with the same constructs are taken for one."""

    def text(self) -> str:
        return self.separator.join([part if isinstance(part, str) else part.text() for part in self.parts])

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += [part for part in node.parts if isinstance(part, Node)]

    def has(self, trait: Trait) -> bool:
        return any(node.traits & trait for node in self.walk())

    def constructs(self) -> frozenset[str]:
        return frozenset(node.construct for node in self.walk() if node.construct)


Part = str | Node


def sql(*parts: Part, kind: str = "", traits: Trait = Trait.NONE, construct: str = "") -> Node:
    return Node(parts, kind=kind, traits=traits, construct=construct)


def optional(*parts: Part, traits: Trait = Trait.NONE, construct: str = "") -> Node:
    """A clause without which the statement still has one right answer."""
    return Node(parts, traits=traits, is_optional=True, construct=construct)


def listed(items: Iterable[Part], separator: str = ", ") -> Node:
    return Node(tuple(items), separator=separator)
