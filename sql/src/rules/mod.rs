//! What furl adds to DataFusion's analyser and optimiser.

mod bind_scans;
mod dialect;
mod fold_first;
mod inline;
mod push_down;

pub(crate) use self::bind_scans::BindScans;
pub(crate) use self::dialect::Dialect;
pub(crate) use self::push_down::PushDownQueries;
