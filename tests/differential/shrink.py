"""Makes a statement smaller for as long as it shows the same fault."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from .tree import Node, Part
from .values import EXACT_TYPES, LITERALS, Type

_MOST_TRIALS = 150
_EXPRESSIONS = {*EXACT_TYPES, Type.ROUNDED}


def shrink(tree: Node, is_faulty: Callable[[Node], bool]) -> Node:
    """A candidate need not be valid SQL: if PostgreSQL refuses it, it is not faulty."""
    tried: set[str] = set()
    while True:
        size = len(tree.text())
        candidates = {candidate.text(): candidate for candidate in _smaller(tree)}
        for text in sorted(candidates, key=len):
            if len(text) >= size or len(tried) >= _MOST_TRIALS:
                return tree
            if text not in tried:
                tried.add(text)
                if is_faulty(candidates[text]):
                    tree = candidates[text]
                    break
        else:
            return tree


def _smaller(node: Node) -> Iterator[Node]:
    """The trees that one step makes of this one."""
    for inner in node.walk():
        if node.kind == "item" and inner.kind in _EXPRESSIONS:
            yield replace(node, parts=(inner,))
        elif node.kind and inner.kind == node.kind and inner is not node:
            yield inner
    if node.kind in LITERALS and len(node.parts) > 1:
        yield Node((LITERALS[Type(node.kind)][0],), kind=node.kind)
    for at, part in enumerate(node.parts):
        is_listed = bool(node.separator) and len(node.parts) > 1
        if is_listed or (isinstance(part, Node) and part.is_optional):
            yield _with_parts(node, at, ())
        if isinstance(part, Node):
            for smaller in _smaller(part):
                yield _with_parts(node, at, (smaller,))


def _with_parts(node: Node, at: int, parts: tuple[Part, ...]) -> Node:
    return replace(node, parts=node.parts[:at] + parts + node.parts[at + 1 :])
