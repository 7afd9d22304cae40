//! A predicate resolved against one segment: what can be known from summaries and indexes, and the rest row by row.
//!
//! A row fails where a part fails on it and the other parts leave the answer open, so their order makes no difference.

use std::sync::Arc;

use super::leaf::{Leaf, Resolved};
use super::{CodeTest, Comparison, Predicate, Test, Values};
use crate::scan::Failures;
use crate::{ColumnId, Expression, Lane, Mask, Result, Segment};

/// Gives a matcher the values of the block that is being read.
pub(crate) trait Lanes {
    /// Every row of what was given this slot, and those of them that have failed.
    fn whole(&mut self, slot: usize) -> Result<(&Lane, &Failures)>;

    /// The same for two slots.
    fn both(&mut self, slots: [usize; 2]) -> Result<[(&Lane, &Failures); 2]>;
}

pub(crate) struct Matcher(Node);

enum Node {
    Constant(bool),
    /// With the slot of its column.
    Leaf(Box<Leaf>, usize),
    Computed(Box<Computed>),
    /// All of the parts, or else any. Those that settle most rows for the least work come first.
    Join {
        all: bool,
        parts: Vec<Node>,
    },
}

/// A test of an expression that is no column.
struct Computed {
    slot: usize,
    test: CodeTest,
    /// The same test, if the slot compares two others. It then need not be computed.
    comparison: Option<Comparison>,
    /// What is known of each block from its bounds. It is empty if that is too little to be worth finding.
    verdicts: Vec<Option<bool>>,
}

/// What computing a value is taken to cost, in comparisons.
const COMPUTING_COST: f64 = 5.0;

/// Parts that may settle the whole segment from its footer come first, and runs over a dictionary last.
fn effort_to_resolve(predicate: &Predicate) -> u8 {
    match predicate {
        Predicate::Test(tested, _) if tested.as_column().is_none() => 4,
        Predicate::Test(_, test) => match test.values {
            Values::Codes(_) => 0,
            Values::Text(_) => 1,
            Values::Checked(..) => 3,
        },
        _ => 2,
    }
}

impl Matcher {
    pub fn constant(verdict: bool) -> Self {
        Self(Node::Constant(verdict))
    }

    /// `resolve` gives the matcher of each test that may make a difference.
    pub fn new(
        predicate: &Predicate,
        resolve: &mut dyn FnMut(&Expression, &Arc<Test>) -> Result<Self>,
    ) -> Result<Self> {
        let (all, predicates) = match predicate {
            Predicate::All(parts) => (true, parts),
            Predicate::Any(parts) => (false, parts),
            Predicate::Test(tested, test) => return resolve(tested, test),
        };
        let mut predicates: Vec<_> = predicates.iter().collect();
        predicates.sort_by_key(|predicate| effort_to_resolve(predicate));
        Self::join(all, predicates.into_iter().map(|predicate| Self::new(predicate, resolve)))
    }

    /// All of `matchers`, or else any. It takes no more of them once one settles every row.
    pub fn join(all: bool, matchers: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let mut parts = Vec::new();
        for matcher in matchers {
            match matcher?.0 {
                Node::Constant(verdict) if verdict == all => {}
                Node::Constant(verdict) => return Ok(Self::constant(verdict)),
                part => parts.push(part),
            }
        }
        parts.sort_by_cached_key(|part| {
            let Estimate { selectivity, cost } = part.estimate();
            let settled = if all { 1.0 - selectivity } else { selectivity };
            (cost / settled.max(1e-6) * 1e3) as u64
        });
        Ok(Self(match parts.len() {
            0 => Node::Constant(all),
            1 => parts.swap_remove(0),
            _ => Node::Join { all, parts },
        }))
    }

    /// A test of a column. `slot` is called if that may have to be read.
    pub fn of_column(
        segment: &Arc<Segment>,
        column: ColumnId,
        test: &Test,
        use_indexes: bool,
        slot: impl FnOnce(ColumnId) -> Result<usize>,
    ) -> Result<Self> {
        Ok(Self(match Leaf::resolve(segment, column, test, use_indexes)? {
            Resolved::Constant(verdict) => Node::Constant(verdict),
            Resolved::Leaf(leaf) => {
                let slot = slot(leaf.column)?;
                Node::Leaf(leaf, slot)
            }
        }))
    }

    /// A test of what is computed in `slot`, with what is known unread of each block, or of none.
    pub fn of_slot(slot: usize, test: CodeTest, comparison: Option<Comparison>, verdicts: Vec<Option<bool>>) -> Self {
        Self(Node::Computed(Box::new(Computed { slot, test, comparison, verdicts })))
    }

    /// `Some(true)` if every row of the segment passes, and `Some(false)` if none does and none fails.
    pub fn as_constant(&self) -> Option<bool> {
        if let Node::Constant(verdict) = self.0 { Some(verdict) } else { None }
    }

    /// Those of the first `count` blocks in which a row may pass or fail.
    pub fn open_blocks(&self, count: usize) -> Vec<u32> {
        let tests = match &self.0 {
            Node::Join { all: true, parts } => parts,
            single => std::slice::from_ref(single),
        };
        let indexed = tests.iter().filter_map(|test| match test {
            Node::Leaf(leaf, _) if leaf.has_index() => Some(leaf),
            _ => None,
        });
        let indexed: Vec<_> = indexed.collect();
        let mut open = Vec::new();
        let mut block = 0;
        while block < count {
            if tests.iter().all(|test| test.verdict(block) != Some(false)) {
                open.push(block as u32);
            }
            block = indexed.iter().fold(block + 1, |next, leaf| leaf.skip_zones(next));
        }
        open
    }

    /// The `candidates` of `block` that pass. Those that fail are added to `failures`.
    #[inline]
    pub fn rows(
        &self,
        block: usize,
        candidates: Mask,
        lanes: &mut impl Lanes,
        failures: &mut Failures,
    ) -> Result<Mask> {
        self.0.rows(block, candidates, lanes, failures)
    }
}

impl Computed {
    fn rows(&self, candidates: Mask, lanes: &mut impl Lanes, failures: &mut Failures) -> Result<Mask> {
        let Some(comparison) = &self.comparison else {
            let (lane, failed) = lanes.whole(self.slot)?;
            failures.add_within(failed, &candidates);
            return Ok(failed.without(candidates & self.test.matching_rows(lane, &candidates)));
        };
        let sides = lanes.both(comparison.slots)?;
        let mut passing = candidates & comparison.matching_rows(sides[0].0, sides[1].0);
        for (_, failed) in sides {
            failures.add_within(failed, &candidates);
            passing = failed.without(passing);
        }
        Ok(passing)
    }
}

struct Estimate {
    /// The share of rows that pass.
    selectivity: f64,
    /// Of testing one row.
    cost: f64,
}

impl Node {
    fn estimate(&self) -> Estimate {
        match self {
            Self::Constant(verdict) => Estimate { selectivity: f64::from(*verdict), cost: 0.0 },
            Self::Leaf(leaf, _) => Estimate { selectivity: leaf.selectivity, cost: leaf.test.cost() },
            Self::Computed(computed) => Estimate { selectivity: 0.5, cost: COMPUTING_COST + computed.test.cost() },
            Self::Join { all, parts } => {
                let mut whole = Estimate { selectivity: f64::from(*all), cost: 0.0 };
                for part in parts.iter().map(Self::estimate) {
                    let both = whole.selectivity * part.selectivity;
                    whole.selectivity = if *all { both } else { whole.selectivity + part.selectivity - both };
                    whole.cost += part.cost;
                }
                whole
            }
        }
    }

    /// It is asked of every block, so it calls nothing recursive for a single test, and can be inlined.
    #[inline(always)]
    fn verdict(&self, block: usize) -> Option<bool> {
        match self {
            Self::Constant(verdict) => Some(*verdict),
            Self::Leaf(leaf, _) => leaf.verdict(block),
            Self::Computed(computed) => computed.verdicts.get(block).copied().flatten(),
            Self::Join { all, parts } => Self::joint_verdict(*all, parts, block),
        }
    }

    #[inline(never)]
    fn joint_verdict(all: bool, parts: &[Self], block: usize) -> Option<bool> {
        let mut verdict = Some(all);
        for part in parts {
            match part.verdict(block) {
                Some(settled) if settled != all => return Some(settled),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    fn rows(&self, block: usize, candidates: Mask, lanes: &mut impl Lanes, failures: &mut Failures) -> Result<Mask> {
        match (self.verdict(block), self) {
            (Some(true), _) => Ok(candidates),
            (None, Self::Leaf(leaf, slot)) => Ok(candidates
                & match leaf.listed_rows(block) {
                    Some(rows) => rows,
                    None => leaf.test.matching_rows(lanes.whole(*slot)?.0, &candidates),
                }),
            (None, Self::Computed(computed)) => computed.rows(candidates, lanes, failures),
            (None, Self::Join { all, parts }) => {
                // The rows that no part has settled: none has refused them, or for OR taken them.
                let mut open = candidates;
                let mut failed = Failures::default();
                for part in parts {
                    let mut failed_here = Failures::default();
                    let passing = part.rows(block, open, lanes, &mut failed_here)?;
                    open = if *all { failed_here.with(passing) } else { open - passing };
                    failed.add_within(&failed_here, &open);
                    if open.is_empty() {
                        break;
                    }
                }
                failures.add_within(&failed, &open);
                Ok(if *all { failed.without(open) } else { candidates - open })
            }
            _ => Ok(Mask::NONE),
        }
    }
}
