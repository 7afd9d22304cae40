//! The promises of docs/durability.md, under power cuts, failing disks, damaged files, retries and other processes.
#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as the tests do")]

mod appender;
mod archives;
mod damage;
mod disk;
mod event_keys;
mod failures;
mod fixture;
mod flaky_store;
mod forge;
mod forged;
mod full_disk;
mod isolation;
mod limits;
mod merges;
mod positions;
mod power_cuts;
mod processes;
mod races;
mod reading;
mod repair;
mod sealing;
mod specimen;
mod support;
mod workload;
