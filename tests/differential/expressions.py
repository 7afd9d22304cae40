"""Random expressions of a given type over the columns in scope."""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from . import forms, values
from .differences import UNSIGNED
from .forms.form import Form
from .forms.words import WORDS
from .tree import Node, Part, Trait, sql
from .values import Type

_TYPES = {kind.value: kind for kind in Type}
_COLUMN_HOLES = {f"{kind}_column": kind for kind in Type}


@dataclass(frozen=True, slots=True)
class Reference:
    """A column, as the statement can name it at some place."""

    text: str
    type: Type
    is_extreme: bool = False

    def node(self) -> Node:
        return Node((self.text,), kind=self.type)


Scope = list[Reference]


class Vocabulary:
    """Forms by the type of their result."""

    def __init__(self, known: Iterable[Form], extreme_share: float) -> None:
        self.extreme_share = extreme_share
        self.by_type: dict[Type, list[Form]] = {kind: [] for kind in Type}
        for form in known:
            self.by_type[form.result].append(form)


EVERYTHING = Vocabulary(forms.ALL, extreme_share=0.25)
PLAIN = Vocabulary(forms.PLAIN, extreme_share=0.0)


class Expressions:
    def __init__(self, rng: Random, scope: Scope, vocabulary: Vocabulary) -> None:
        self._rng = rng
        self._scope = scope
        self._vocabulary = vocabulary

    def of(self, kind: Type, depth: int) -> Node:
        """An expression with at most `depth` forms inside each other."""
        known = self._vocabulary.by_type[kind]
        if depth <= 0 or not known:
            return self.leaf(kind)
        return self.fill(self._rng.choice(known), depth)

    def fill(self, form: Form, depth: int) -> Node:
        parts: list[Part] = list(form.pieces)
        column_share = 0.85
        for at in range(1, len(parts), 2):
            hole = form.pieces[at]
            if hole in _COLUMN_HOLES:
                parts[at] = sql(self.leaf(_COLUMN_HOLES[hole], column_share=1).text())
            elif hole not in _TYPES:
                parts[at] = self._rng.choice(WORDS[hole])
            elif depth > 1 and (hole == Type.BOOL or self._rng.random() < 0.45):
                parts[at] = self.of(_TYPES[hole], depth - 1)
            else:
                # A column against constants is what the engine runs itself, and what optimisers rewrite.
                parts[at] = self.leaf(_TYPES[hole], column_share)
                column_share = 0.4
        return sql(*parts, kind=form.result, traits=form.traits, construct=form.template)

    def leaf(self, kind: Type, column_share: float = 0.8) -> Node:
        rng = self._rng
        is_extreme = kind in values.EXTREME_LITERALS and rng.random() < self._vocabulary.extreme_share
        if rng.random() < column_share:
            columns = [column for column in self._scope if column.type is kind and column.is_extreme <= is_extreme]
            if columns:
                return rng.choice([column for column in columns if column.is_extreme] or columns).node()
        if kind is Type.UNSIGNED:
            name = UNSIGNED.spell("BIGINT UNSIGNED", "DECIMAL(20, 0)")
            return sql(f"CAST({rng.choice(values.UNSIGNEDS)} AS {name})", kind=kind)
        if rng.random() < 0.05:
            return sql(f"CAST(NULL AS {values.SQL_NAMES[kind]})", kind=kind, traits=Trait.LAZY)
        return sql(rng.choice(values.EXTREME_LITERALS[kind] if is_extreme else values.LITERALS[kind]), kind=kind)
