//! The engine against a model: a list of rows that is filtered and aggregated naively.
//!
//! Each case draws a table, takes it through commits, jobs, deletes, changes of definition and a moving clock, and after
//! every step asks random queries under each routing. An answer must be the model's in full, or a refusal where the
//! model agrees that rows have expired. In half the cases a [formula] can stand wherever a column can, and a query must
//! fail just where it needs a row on which one does.
//!
//! - `FURL_MODEL_CASES=100` runs a hundred times as many cases.
//! - `PROPTEST_RNG_SEED=7` runs other cases.
//! - `FURL_MODEL_CASE=N` runs only the case that a failure named. The steps that led to a failure are printed with it.
#![cfg(test)]

/// Records what is about to be done.
macro_rules! step {
    ($($message:tt)+) => {
        $crate::STEPS.with_borrow_mut(|steps| steps.push(format!($($message)+)))
    };
}

mod alterations;
mod calendar;
mod cases;
mod clocks;
mod condition;
mod dice;
mod failure;
mod field;
mod formula;
mod json;
mod judge;
mod measure;
mod positions;
mod question;
mod series;
mod table;
mod values;
mod world;
mod writes;

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::dice::Dice;
use crate::judge::Tally;
use crate::world::{Scale, World};

thread_local! {
    static STEPS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("the setting should be a whole number"))
}

/// Runs `cases`. With the usual seed, it then checks that each of the `events` has happened at least so often.
fn check(cases: u32, scale: Scale, events: &[(&str, u64)]) {
    let chosen = setting("FURL_MODEL_CASE");
    let config = ProptestConfig {
        cases: if chosen.is_some() { 1 } else { cases * setting("FURL_MODEL_CASES").unwrap_or(1) as u32 },
        rng_seed: RngSeed::Fixed(setting("PROPTEST_RNG_SEED").unwrap_or(0) << 32 | scale.first_rows as u64),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let tally = RefCell::new(Tally::default());
    let outcome = TestRunner::new(config).run(&any::<u64>().no_shrink(), |case| {
        STEPS.set(vec![format!("FURL_MODEL_CASE={}", chosen.unwrap_or(case))]);
        World::run(&Dice::new(chosen.unwrap_or(case)), scale, &mut tally.borrow_mut());
        Ok(())
    });
    assert!(outcome.is_ok(), "after these steps:\n{}", STEPS.take().join("\n"));
    let tally = tally.into_inner();
    println!("{tally:#?}");
    for &(event, least) in events.iter().filter(|_| chosen.or(setting("PROPTEST_RNG_SEED")).is_none()) {
        assert!(tally.0.get(event).is_some_and(|&count| count >= least), "fewer than {least} {event}");
    }
}

#[test]
fn long_histories_of_small_commits() {
    let events = [
        ("answers with rows", 2000),
        ("answers from a rollup", 500),
        ("answers from two rollups", 3),
        ("answers from a rollup and raw rows", 200),
        ("answers from a covering index", 30),
        ("answers with stand-ins", 200),
        ("answers past the raw rows", 100),
        ("queries refused", 100),
        ("jobs committed late", 10),
        ("jobs overtaken", 10),
        ("purges", 5),
        ("commits of rows too old", 10),
        ("deletes from rollups", 20),
        ("deletes past the raw rows", 5),
        ("deletes refused", 5),
        ("replacements", 5),
        ("additions after expiry", 10),
        ("rollups built from finer ones", 1),
        ("backups", 3),
        ("repeats", 50),
        ("overlaps", 3),
        ("rows outside the accepted times", 50),
        ("rows refused after a purge", 20),
        ("appenders that refuse some rows", 3),
        ("deletes from buckets that a purge has cut", 3),
        ("rollbacks", 3),
        ("metrics added with their column after expiry", 3),
        ("long stops", 1),
        ("wrong clocks put right", 5),
        ("answers with formulas", 500),
        ("answers with formulas from a rollup", 100),
        ("answers from a rollup that has failed rows", 3),
        ("queries that fail on a row", 100),
        ("deletes by formulas", 5),
        ("deletes that fail on a row", 1),
        ("answers with JSON", 200),
        ("answers with JSON from a rollup", 30),
        ("checks", 20),
    ];
    check(55, Scale { steps: 45, first_rows: 60, most_rows: 150, least_rollups: 0 }, &events);
}

#[test]
fn commits_of_many_blocks() {
    let events = [("answers over many blocks", 50), ("answers from a rollup", 20), ("commits that spill", 1)];
    check(8, Scale { steps: 14, first_rows: 15_000, most_rows: 4000, least_rollups: 0 }, &events);
}

#[test]
fn commits_that_are_rolled_up_as_they_are_flushed() {
    check(
        2,
        Scale { steps: 4, first_rows: 66_000, most_rows: 3000, least_rollups: 2 },
        &[("answers from a rollup", 1)],
    );
}
