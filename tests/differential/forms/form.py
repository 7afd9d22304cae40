"""How an operator or a function is written down for the generator."""

import re
from dataclasses import dataclass

from ..tree import Trait
from ..values import Type

_HOLE = re.compile(r"\{([a-z_]+)\}")


@dataclass(frozen=True)
class Form:
    """A template such as `({int} + {int})`, which binds tighter than any operator around it.

    A hole is filled with an expression if it names a type, with a column if it names one as `{int_column}` does, and
    otherwise with one of the `WORDS` of that name.
    """

    result: Type
    template: str
    pieces: tuple[str, ...]
    """Text and the names of holes, in turn."""
    traits: Trait


def forms(result: Type, *templates: str, traits: Trait = Trait.NONE) -> list[Form]:
    if result is Type.ROUNDED:
        traits |= Trait.INEXACT
    return [Form(result, template, tuple(_HOLE.split(template)), traits) for template in templates]
