//! Folds whole segments into groups on one thread, within a bound on memory. Rollups are built, rebuilt and checked so.
//! Queries share their segments among threads in [`crate::execute`].

use std::ops::ControlFlow;

use furldb_codecs::Scanner;
use furldb_codecs::filter::Predicate;
use furldb_merge::Frame;
use furldb_merge::fold::{self, Folder, GroupKey, SegmentFold, StateFeed};

use crate::error::Result;
use crate::storage::manifest::Entry;

/// What was read of a segment keeps it mapped until it is folded with the others.
pub(crate) const MOST_PARTIALS: usize = 1 << 10;

pub(crate) struct Folding<'a> {
    pub predicate: &'a Predicate,
    pub use_indexes: bool,
    pub keys: &'a [GroupKey],
    pub feeds: &'a [StateFeed],
    /// What the groups may take before they are relieved.
    pub memory: usize,
    /// The most of that for a dense array.
    pub dense_bytes: usize,
    /// Called before each block. Its error ends the fold.
    pub check: &'a dyn Fn() -> Result<()>,
}

impl Folding<'_> {
    /// The groups of the rows of `inputs` that pass. Whenever they outgrow the memory, `relieve` is given them all, and
    /// either returns those to go on with or ends the fold.
    pub fn run<'e, B>(
        &self,
        inputs: impl IntoIterator<Item = &'e Entry>,
        mut relieve: impl FnMut(Frame) -> Result<ControlFlow<B, Frame>>,
    ) -> Result<ControlFlow<B, Frame>> {
        let Self { predicate, use_indexes, keys, feeds, dense_bytes, .. } = *self;
        let states: Vec<_> = feeds.iter().map(|feed| feed.state).collect();
        let combine = |partials: &mut Vec<Frame>| fold::combine(std::mem::take(partials), keys.len(), &states);
        let mut partials = Vec::new();
        let mut scanner = Scanner::default();
        let mut inputs = inputs.into_iter().map(Entry::rows_once);
        let mut rest = None;
        while let Some(rows) = rest.take().map(Ok).or_else(|| inputs.next()) {
            let Some(plan) = SegmentFold::new(rows?, predicate, use_indexes, keys, feeds, dense_bytes)? else {
                continue;
            };
            rest = plan.scan.rest();
            if partials.len() >= MOST_PARTIALS {
                partials = vec![combine(&mut partials)?];
            }
            let mut folder = Folder::new(&plan.fold)?;
            let mut held: usize = partials.iter().map(Frame::heap_bytes).sum();
            for &block in &plan.blocks {
                (self.check)()?;
                folder.read(&mut scanner, &plan.scan, block)?;
                if held + folder.heap_bytes() > self.memory {
                    partials.push(folder.take()?);
                    match relieve(combine(&mut partials)?)? {
                        ControlFlow::Continue(kept) => {
                            held = kept.heap_bytes();
                            partials.push(kept);
                        }
                        ended => return Ok(ended),
                    }
                }
            }
            partials.push(folder.take()?);
        }
        Ok(ControlFlow::Continue(combine(&mut partials)?))
    }

    /// As [`Self::run`], for a caller that never ends it early.
    pub fn run_through<'e>(
        &self,
        inputs: impl IntoIterator<Item = &'e Entry>,
        mut relieve: impl FnMut(Frame) -> Result<Frame>,
    ) -> Result<Frame> {
        let ControlFlow::<std::convert::Infallible, _>::Continue(groups) =
            self.run(inputs, |groups| relieve(groups).map(ControlFlow::Continue))?;
        Ok(groups)
    }
}
