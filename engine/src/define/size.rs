//! How deep and how large a filter or an expression is. It is known as they are built, so that nothing ever has to recurse
//! through one that is past the limits, not even to drop it.

use crate::limits;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Size {
    pub depth: usize,
    /// Its columns, constants and operations. One that is shared counts for each use.
    pub parts: usize,
    /// Whether one of them is a [look-up](super::Expr::look_up).
    pub looks_up: bool,
}

impl Size {
    pub const LEAF: Self = Self { depth: 0, parts: 1, looks_up: false };
    pub const TOO_LARGE: Self = Self { depth: limits::FILTER_DEPTH + 1, parts: 1, looks_up: false };

    /// Of an operation on things of these sizes.
    pub fn above(inner: impl IntoIterator<Item = Self>) -> Self {
        inner.into_iter().fold(Self { depth: 1, parts: 1, looks_up: false }, |whole, part| {
            whole.beside(Self { depth: part.depth + 1, ..part })
        })
    }

    /// Of both on one level.
    pub fn beside(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            parts: self.parts.saturating_add(other.parts),
            looks_up: self.looks_up || other.looks_up,
        }
    }

    pub fn suits_a_filter(self) -> bool {
        self.depth <= limits::FILTER_DEPTH
    }

    pub fn suits_an_expression(self) -> bool {
        self.suits_a_filter() && self.parts <= limits::EXPRESSION_PARTS
    }
}
