//! Tests of furl through its public interfaces.

mod guides;

pub use guides::sample;
