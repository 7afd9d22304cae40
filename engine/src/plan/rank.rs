//! The choice among indexes over rows that are kept outside the database.

use super::explain::{self, Why};
use super::{Check, Routing, SourceKind, Unused};

/// An index that might serve a query in place of the rows.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its name.
    pub name: String,
    /// What the query would cost with it, in the unit of [`Snapshot::cost`](crate::Snapshot::cost).
    pub cost: Result<f64, Obstacle>,
}

/// Why an index cannot serve a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Obstacle {
    /// The query needs this column, and the index lacks it.
    LacksColumn(String),
    /// The query has no condition on this column that the index can test.
    NoCondition(String),
    /// It holds none of the rows that the query needs, as they are now.
    Stale,
    /// Another index does the same for less.
    Outranked,
}

/// The outcome of [`rank`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranking {
    /// The place of the candidate to use; `None` if the rows themselves are to be read.
    pub chosen: Option<usize>,
    /// Why not each of the others.
    pub unused: Vec<Unused>,
}

/// Chooses the cheapest candidate that `routing` allows, unless reading the rows, at `raw_cost`, is cheaper still.
pub fn rank(candidates: &[Candidate], raw_cost: f64, routing: &Routing) -> Ranking {
    let admit = |candidate: &Candidate| match (routing, &candidate.cost) {
        (Routing::ForbidRollups, _) => Err(explain::forbidden()),
        (Routing::Only(name), _) if *name != candidate.name => Err(explain::forbidden()),
        (_, Err(obstacle)) => Err(obstacle.why()),
        (Routing::Cheapest, &Ok(cost)) if raw_cost < cost => Err(explain::costlier(cost, raw_cost)),
        (_, &Ok(cost)) => Ok(cost),
    };
    let verdicts: Vec<_> = candidates.iter().map(admit).collect();
    let admitted = verdicts.iter().enumerate().filter_map(|(at, verdict)| Some((at, *verdict.as_ref().ok()?)));
    let chosen = admitted.min_by(|left, right| left.1.total_cmp(&right.1)).map(|(at, _)| at);
    let others = verdicts.into_iter().enumerate().filter(|&(at, _)| Some(at) != chosen);
    let unused =
        others.map(|(at, verdict)| unused(&candidates[at].name, verdict.err().unwrap_or_else(explain::outranked)));
    Ranking { chosen, unused: unused.collect() }
}

fn unused(name: &str, (check, reason, remedy): Why) -> Unused {
    Unused { name: name.into(), kind: SourceKind::CoveringIndex, check, reason, remedy }
}

impl Obstacle {
    /// The planner's words for an index called `name` that meets this obstacle.
    pub fn against(&self, name: &str) -> Unused {
        unused(name, self.why())
    }

    fn why(&self) -> Why {
        match self {
            Self::LacksColumn(column) => explain::lacks_column(column, SourceKind::CoveringIndex),
            Self::NoCondition(column) => (
                Check::RowFilter,
                format!("the query has no condition on {column:?} that it can test"),
                format!("compare {column:?} with a value"),
            ),
            Self::Stale => (Check::Complete, "it holds none of the rows as they are now".into(), "refresh it".into()),
            Self::Outranked => {
                let (check, reason, _) = explain::outranked();
                (check, reason, "drop the other".into())
            }
        }
    }
}
