//! furl's functions, as DataFusion runs them where the engine does not.

mod buckets;
mod parameters;

pub(crate) use self::buckets::{bin_grain, is_utc};
pub(crate) use self::parameters::Parameters;
