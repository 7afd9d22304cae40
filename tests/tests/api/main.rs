//! The engine's promises, each as a short scenario through its public API.
#![cfg(test)]

mod backfill;
mod backups;
mod batches;
mod caps;
mod cases;
mod clocks;
mod commits;
mod corrections;
mod declare;
mod deletes;
mod deploys;
mod expressions;
mod filters;
mod indexes;
mod json;
mod lookups;
mod many_groups;
mod metrics;
mod no_raw_rows;
mod operations;
mod pages;
mod planner;
mod queries;
mod real_files;
mod renames;
mod retention;
mod rows;
mod rust_types;
mod scene;
mod schema_changes;
mod spilling;
