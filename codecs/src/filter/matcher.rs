//! A predicate resolved against one segment: what can be known from summaries and indexes, and the rest row by row.

use std::sync::Arc;

use super::leaf::{Leaf, Resolved};
use super::{Predicate, Values};
use crate::{ColumnId, Lane, Mask, Result, Segment};

/// Gives a matcher the columns of the block that is being read.
pub(crate) trait Source {
    /// Every row of the column that was given this slot.
    fn lane(&mut self, slot: usize) -> Result<&Lane>;
}

pub(crate) struct Matcher(Node);

enum Node {
    Constant(bool),
    /// With the slot of its column.
    Leaf(Box<Leaf>, usize),
    /// All of the parts, or else any. Those that settle most rows for the least work come first.
    Join {
        all: bool,
        parts: Vec<Node>,
    },
}

impl Matcher {
    /// `slot_of` is called for each column that may have to be read.
    pub fn new(
        segment: &Arc<Segment>,
        predicate: &Predicate,
        use_indexes: bool,
        slot_of: &mut impl FnMut(ColumnId) -> Result<usize>,
    ) -> Result<Self> {
        Node::resolve(segment, predicate, use_indexes, slot_of).map(Self)
    }

    /// `Some(true)` if every row of the segment passes and `Some(false)` if none does.
    pub fn as_constant(&self) -> Option<bool> {
        if let Node::Constant(verdict) = self.0 { Some(verdict) } else { None }
    }

    /// The same for one block, as far as is known without reading it.
    #[inline]
    pub fn verdict(&self, block: usize) -> Option<bool> {
        self.0.verdict(block)
    }

    /// The `candidates` of `block` that pass.
    #[inline]
    pub fn rows(&self, block: usize, candidates: Mask, source: &mut impl Source) -> Result<Mask> {
        self.0.rows(block, candidates, source)
    }
}

/// Parts that may settle the whole segment from its footer come first, and runs over a dictionary last.
fn effort_to_resolve(predicate: &Predicate) -> u8 {
    match predicate {
        Predicate::Column(_, test) => match test.values {
            Values::Codes(_) => 0,
            Values::Text(_) => 1,
            Values::Checked(..) => 3,
        },
        _ => 2,
    }
}

impl Node {
    fn resolve(
        segment: &Arc<Segment>,
        predicate: &Predicate,
        use_indexes: bool,
        slot_of: &mut impl FnMut(ColumnId) -> Result<usize>,
    ) -> Result<Self> {
        let (all, predicates) = match predicate {
            Predicate::All(parts) => (true, parts),
            Predicate::Any(parts) => (false, parts),
            Predicate::Column(column, test) => {
                return Ok(match Leaf::resolve(segment, *column, test, use_indexes)? {
                    Resolved::Constant(verdict) => Self::Constant(verdict),
                    Resolved::Leaf(leaf) => {
                        let slot = slot_of(leaf.column)?;
                        Self::Leaf(leaf, slot)
                    }
                });
            }
        };
        let mut predicates: Vec<_> = predicates.iter().collect();
        predicates.sort_by_key(|predicate| effort_to_resolve(predicate));
        let mut parts = Vec::new();
        for predicate in predicates {
            match Self::resolve(segment, predicate, use_indexes, slot_of)? {
                Self::Constant(verdict) if verdict == all => {}
                Self::Constant(verdict) => return Ok(Self::Constant(verdict)),
                part => parts.push(part),
            }
        }
        parts.sort_by_cached_key(|part| {
            let (selectivity, cost) = part.estimate();
            let settled = if all { 1.0 - selectivity } else { selectivity };
            (cost / settled.max(1e-6) * 1e3) as u64
        });
        Ok(match parts.len() {
            0 => Self::Constant(all),
            1 => parts.swap_remove(0),
            _ => Self::Join { all, parts },
        })
    }

    /// The share of rows that pass, and the cost of testing one.
    fn estimate(&self) -> (f64, f64) {
        match self {
            Self::Constant(verdict) => (f64::from(*verdict), 0.0),
            Self::Leaf(leaf, _) => (leaf.selectivity, leaf.cost()),
            Self::Join { all, parts } => {
                parts.iter().map(Self::estimate).fold((f64::from(*all), 0.0), |so_far, part| {
                    let both = so_far.0 * part.0;
                    (if *all { both } else { so_far.0 + part.0 - both }, so_far.1 + part.1)
                })
            }
        }
    }

    #[inline]
    fn verdict(&self, block: usize) -> Option<bool> {
        match self {
            Self::Constant(verdict) => Some(*verdict),
            Self::Leaf(leaf, _) => leaf.verdict(block),
            Self::Join { all, parts } => {
                let mut verdict = Some(*all);
                for part in parts {
                    match part.verdict(block) {
                        Some(settled) if settled != *all => return Some(settled),
                        Some(_) => {}
                        None => verdict = None,
                    }
                }
                verdict
            }
        }
    }

    fn rows(&self, block: usize, candidates: Mask, source: &mut impl Source) -> Result<Mask> {
        match (self.verdict(block), self) {
            (Some(true), _) => Ok(candidates),
            (None, Self::Leaf(leaf, slot)) => Ok(candidates
                & match leaf.listed_rows(block) {
                    Some(rows) => rows,
                    None => leaf.matching_rows(source.lane(*slot)?, &candidates),
                }),
            (None, Self::Join { all, parts }) => {
                let mut open = candidates;
                for part in parts {
                    let passing = part.rows(block, open, source)?;
                    open = if *all { passing } else { open - passing };
                    if open.is_empty() {
                        break;
                    }
                }
                Ok(if *all { open } else { candidates - open })
            }
            _ => Ok(Mask::NONE),
        }
    }
}
