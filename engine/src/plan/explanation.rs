//! What users are told of a plan.

use std::fmt;
use std::ops::Range;

use crate::control::Reads;
use crate::define::Rollup;
use crate::timestamp::Timestamp;
use crate::words::counted;

/// How a query is answered, and why not otherwise. Print it to read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The table.
    pub table: String,
    /// The sources that are read, each with the times that it serves.
    pub steps: Vec<Step>,
    /// The rollups and covering indexes that are not.
    pub unused: Vec<Unused>,
    /// A rollup that would spare it raw rows, if none can serve it yet. Only [`Snapshot::explain`](crate::Snapshot::explain)
    /// looks for one.
    pub suggestion: Option<Suggestion>,
    /// Set if the query works now and will fail once the raw rows that it reads have expired: why.
    pub fails_after_expiry: Option<String>,
    /// What was read of each source, if the query has run.
    pub reads: Vec<Reads>,
}

impl Explanation {
    /// Takes in that of another pass which the same query makes.
    pub(crate) fn absorb(&mut self, other: Self) {
        for step in other.steps {
            if !self.steps.iter().any(|known| known.name == step.name && known.times == step.times) {
                self.steps.push(step);
            }
        }
        self.unused = other.unused;
        self.fails_after_expiry = self.fails_after_expiry.take().or(other.fails_after_expiry);
    }
}

/// A rollup that does not exist, and would serve a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggestion {
    /// The rollup, for [`Table::add_rollup`](crate::Table::add_rollup).
    pub rollup: Rollup,
    /// The `CREATE MATERIALIZED VIEW ...;` that makes the same, on one line.
    pub statement: String,
    /// A guess at its rows, from the footer of the largest segment.
    pub rows: u64,
}

/// A kind of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceKind {
    /// The table's own rows.
    Raw,
    /// A rollup.
    Rollup,
    /// A covering index.
    CoveringIndex,
}

/// One source of a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The name of the rollup or index; for raw rows, that of the table.
    pub name: String,
    /// Its kind.
    pub kind: SourceKind,
    /// The times that it serves.
    pub times: Vec<Range<Timestamp>>,
    /// The raw segments that are read in its place, because it does not hold their rows yet.
    pub stand_ins: usize,
    /// Its estimated cost, in values decoded, where there was a choice to make.
    pub cost: Option<f64>,
}

/// The checks that a rollup or covering index must pass, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// The query's [`Routing`](crate::Routing) allows it.
    Allowed,
    /// A rollup serves only aggregates.
    Aggregate,
    /// The query's filter implies the rollup's.
    RowFilter,
    /// It has each column that the query filters by, groups by or lists.
    Columns,
    /// Its buckets fit inside the query's.
    Grain,
    /// It has the state of each metric.
    Metrics,
    /// It is complete for some of the query's range.
    Complete,
    /// A whole bucket lies inside the query's range.
    Range,
    /// Nothing else serves that range for less.
    Cost,
}

/// A rollup or covering index that a plan does not use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unused {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: SourceKind,
    /// The first check that it fails.
    pub check: Check,
    /// Every obstacle, with semicolons between them.
    pub reason: String,
    /// What would make it usable.
    pub remedy: String,
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "raw rows of",
            Self::Rollup => "rollup",
            Self::CoveringIndex => "index",
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        write!(f, "read {} {:?}", self.kind, self.name)?;
        for (at, range) in self.times.iter().take(SHOWN).enumerate() {
            f.write_str(if at == 0 { "" } else { "," })?;
            match (range.start, range.end) {
                (Timestamp::MIN, Timestamp::MAX) => f.write_str(" for all time")?,
                (Timestamp::MIN, end) => write!(f, " before {end}")?,
                (start, Timestamp::MAX) => write!(f, " from {start}")?,
                (start, end) => write!(f, " from {start} to {end}")?,
            }
        }
        if self.times.len() > SHOWN {
            write!(f, " and {} more ranges", self.times.len() - SHOWN)?;
        }
        if self.stand_ins > 0 {
            write!(f, ", with {} that it does not hold yet", counted(self.stand_ins as u64, "raw segment"))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Unused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, kind, check, reason, remedy } = self;
        write!(f, "why not {kind} {name:?} ({check:?}): {reason}; to use it, {remedy}")
    }
}

/// Two lines, of which the second is the statement.
impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "this view would serve it, from about {}:\n{}", counted(self.rows, "row"), self.statement)
    }
}

/// One line for each step and each unused candidate, the suggestion, and one line for the warning and each source read.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unused = self.unused.iter().map(ToString::to_string);
        let warning =
            self.fails_after_expiry.iter().map(|why| format!("this query will fail once its raw rows expire: {why}"));
        let lines = self
            .steps
            .iter()
            .map(ToString::to_string)
            .chain(unused)
            .chain(self.suggestion.iter().map(ToString::to_string))
            .chain(warning)
            .chain(self.reads.iter().map(ToString::to_string));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
