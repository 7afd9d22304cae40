//! What furl adds to DataFusion's analyser and optimiser.

mod bind_scans;
mod calls;
mod dependencies;
mod dialect;
mod edge_rows;
mod fill_gaps;
mod fold_first;
mod frames;
mod inline;
mod join_filters;
mod join_inputs;
mod offsets;
mod optimizer;
mod push_down;
mod read_paths;
pub(crate) mod scalar;
mod scan_names;
mod sorts;
mod stoppable;
mod subqueries;

pub(crate) use self::bind_scans::BindScans;
pub(crate) use self::calls::PlanCalls;
pub(crate) use self::dependencies::ForgetDependencies;
pub(crate) use self::dialect::Types;
pub(crate) use self::fill_gaps::FillGaps;
pub(crate) use self::frames::Frames;
pub(crate) use self::optimizer::mend_rules;
pub(crate) use self::push_down::{PushDownQueries, scan_for};
pub(crate) use self::scan_names::scan_name;
pub(crate) use self::stoppable::make_stoppable;
pub(crate) use self::subqueries::{JoinSubqueries, RECURSIVE_STEP, join, join_conditions};
