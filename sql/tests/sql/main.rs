//! SQL through the crate's public interface.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking, in its helpers too")]

mod cases;
mod embedding;
mod errors;
mod harness;
mod limits;
mod logic;
mod manual;
mod memory;
mod names;
mod plans;
mod rust_tables;
mod stopping;
mod values;
