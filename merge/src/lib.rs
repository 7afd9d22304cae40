//! Metric states, the calendar, sorted merges and the merge scheduler of the furl storage engine.

pub mod calendar;
