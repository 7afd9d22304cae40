//! Folds rows into groups of metric states.
//!
//! Building a rollup, merging one and answering a query all come here. What comes out is a *partial*: a [`Frame`] of
//! the keys and then the columns of each state. A partial has the layout of a rollup segment, and can be folded again.

mod bucketer;
mod combine;
pub(crate) mod grouper;
mod partition;
mod segment;
mod table;

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Lane, Result, ScanPlan, Scanner};

use self::bucketer::Bucketer;
pub use self::combine::{combine, fold_again, join_disjoint, regroup};
use self::grouper::{Grouper, Mode};
pub use self::partition::{Dealer, Dealt};
pub(crate) use self::segment::range_in;
pub use self::segment::{Feed, GroupKey, JointFold, SegmentFold, StateFeed};
use crate::Frame;
use crate::key::{KeyPacker, KeyRange};
use crate::state::{Accumulator, Input, Scratch, StatePlan};
use furldb_codecs::calendar::Buckets;

/// However few the rows, a dense array of this many groups is cheap.
const ALWAYS_DENSE: u128 = 256;

struct KeyPlan {
    lane: usize,
    bucketer: Option<Bucketer>,
    words: Option<Words>,
}

/// How to fold the lanes of one source. Threads share it, each with a [`Folder`] of its own.
pub struct FoldPlan {
    keys: Vec<KeyPlan>,
    packer: KeyPacker,
    mode: Mode,
    states: Vec<StatePlan>,
    /// The groups to make room for at once.
    reserve: usize,
}

/// What is known of the rows before they are read.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    /// No more than this many.
    pub rows: usize,
    /// Rows with equal keys are neighbours.
    pub adjacent: bool,
    /// The most memory for a dense array of states.
    pub memory: usize,
}

/// The memory of one slot of a dense array.
fn group_bytes(states: &[StatePlan]) -> usize {
    1 + states.iter().map(|state| state.state.group_bytes()).sum::<usize>()
}

impl FoldPlan {
    pub(crate) fn new(keys: Vec<(Input, Option<&Buckets>)>, states: Vec<StatePlan>, expected: Expected) -> Self {
        let (keys, ranges): (Vec<_>, Vec<_>) = keys
            .into_iter()
            .map(|(input, buckets)| {
                let bucketer = buckets
                    .zip(input.range.bounds)
                    .map(|(buckets, bounds)| Bucketer::new(buckets, bounds, expected.rows));
                let range = match (&bucketer, input.range.bounds) {
                    (Some(bucketer), Some((min, max))) => {
                        KeyRange { bounds: Some((bucketer.code(min), bucketer.code(max))), ..input.range }
                    }
                    _ => input.range,
                };
                (KeyPlan { lane: input.lane, bucketer, words: input.words }, range)
            })
            .unzip();
        let packer = KeyPacker::ascending(ranges);

        // A slot costs less to clear and scan than a row costs to hash. Neighbours need neither.
        let worthwhile = if expected.adjacent { expected.rows / 16 } else { expected.rows.saturating_mul(4) };
        let most_slots =
            (worthwhile.min(expected.memory / group_bytes(&states)) as u128).clamp(ALWAYS_DENSE, u32::MAX.into());
        let mode = match packer.key_space() {
            Some(slots) if slots <= most_slots => Mode::Dense(slots as usize),
            _ if expected.adjacent => Mode::Adjacent,
            _ => Mode::Hashed,
        };
        let packer = if matches!(mode, Mode::Dense(_)) { packer } else { packer.aligned() };
        Self { keys, packer, mode, states, reserve: 0 }
    }

    /// The memory of its dense array of groups, if it has one.
    pub fn dense_bytes(&self) -> Option<usize> {
        if let Mode::Dense(slots) = self.mode { Some(slots * group_bytes(&self.states)) } else { None }
    }

    /// Folds only long runs where it would hash. Its partials may then have a key more than once, and must go through
    /// [`fold_again`].
    pub fn without_hashing(self) -> Self {
        Self { mode: if self.mode == Mode::Hashed { Mode::Apart } else { self.mode }, ..self }
    }
}

/// The groups that one thread has folded so far.
pub struct Folder<'a> {
    plan: &'a FoldPlan,
    grouper: Grouper,
    /// The bucket numbers of the key that has them.
    buckets: Vec<Lane>,
    accumulators: Vec<Accumulator<'a>>,
    scratch: Scratch,
}

impl<'a> Folder<'a> {
    /// A folder with no groups.
    pub fn new(plan: &'a FoldPlan) -> Result<Self> {
        let bucketed = plan.keys.iter().rposition(|key| key.bucketer.is_some()).map_or(0, |last| last + 1);
        Ok(Self {
            plan,
            grouper: Grouper::new(plan.packer.clone(), plan.mode, plan.reserve),
            buckets: vec![Lane::default(); bucketed],
            accumulators: plan.states.iter().map(Accumulator::new).collect::<Result<_>>()?,
            scratch: Scratch::default(),
        })
    }

    /// Folds a block of one or more `rows`.
    pub fn add(&mut self, lanes: &[Lane], rows: usize) -> Result<()> {
        for (key, out) in self.plan.keys.iter().zip(&mut self.buckets) {
            if let Some(bucketer) = &key.bucketer {
                bucketer.apply(&lanes[key.lane], out);
            }
        }
        let keys = &self.plan.keys;
        let key = |at: usize| if keys[at].bucketer.is_some() { &self.buckets[at] } else { &lanes[keys[at].lane] };
        let constant = (0..keys.len()).all(|at| key(at).constant().is_some());
        let (groups, slots) = self.grouper.assign(rows, constant, |at| (key(at).codes(), key(at).valid));
        self.accumulators
            .iter_mut()
            .try_for_each(|accumulator| accumulator.add(lanes, rows, groups, slots, &mut self.scratch))
    }

    /// Reads a block of a segment, and folds those of its rows that pass.
    pub fn read(&mut self, scanner: &mut Scanner, scan: &ScanPlan, block: u32) -> Result<()> {
        match scanner.read(scan, block)? {
            0 => Ok(()),
            rows => self.add(scanner.lanes(), rows),
        }
    }

    /// The groups so far, unless they are in a dense array.
    pub fn listed_groups(&self) -> usize {
        if matches!(self.plan.mode, Mode::Dense(_)) { 0 } else { self.grouper.slots() }
    }

    /// The groups so far. For a dense array this looks at every slot.
    pub fn count_groups(&self) -> usize {
        self.grouper.count_groups()
    }

    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.grouper.heap_bytes() + self.accumulators.iter().map(Accumulator::heap_bytes).sum::<usize>()
    }

    /// The partial of all rows so far. The folder starts afresh.
    pub fn take(&mut self) -> Result<Frame> {
        let (groups, mut columns) = self.grouper.take(false);
        for (column, key) in columns.iter_mut().zip(&self.plan.keys) {
            column.words = key.words.clone();
            if let Some(bucketer) = &key.bucketer {
                bucketer.starts(&mut column.codes);
            }
        }
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.take(&groups)?);
        }
        Ok(Frame { columns, rows: groups.len() })
    }
}
