//! Scripts of furl's own statements run on a database, which must be sound afterwards and open again unchanged.
#![no_main]

use std::sync::LazyLock;

use furldb_fuzz::disk::SimulatedDisk;
use furldb_fuzz::{seed, specimen};
use furldb_sql::{Outcome, Session, statements};
use tokio::runtime::{Builder, Runtime};

static DISK: LazyLock<SimulatedDisk> = LazyLock::new(|| specimen::specimen(false).unwrap());
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());

/// Queries are DataFusion's, and may run for as long as they like.
const VERBS: [&str; 9] = ["create", "alter", "drop", "delete", "insert", "show", "describe", "optimize", "confirm"];
/// No input may name a file or an address.
const OUTSIDE: [&str; 5] = ["/", "\\", "copy", "external", "read_"];

fn is_ours(statement: &&str) -> bool {
    let statement = statement.to_lowercase();
    VERBS.iter().any(|verb| statement.starts_with(verb)) && !OUTSIDE.iter().any(|word| statement.contains(word))
}

fn run(script: &str) {
    let script: Vec<_> = statements(script).filter(is_ours).take(4).collect();
    if script.is_empty() {
        return;
    }
    let disk = DISK.after_kill();
    let database = specimen::open(&disk).unwrap();
    let mut is_changed = false;
    RUNTIME.block_on(async {
        let mut session = Session::new(database.clone());
        for statement in script {
            match session.execute(statement).await {
                Ok(Outcome::Rows(rows)) => drop(rows.collect().await),
                outcome => is_changed |= outcome.is_ok(),
            }
        }
    });
    if is_changed {
        database.wait_for_merges().unwrap();
        let (report, reopened) = (database.check().unwrap(), specimen::open(&disk.after_kill()).unwrap());
        assert!(report.is_sound(), "{report}");
        assert_eq!(format!("{:?}", reopened.tables()), format!("{:?}", database.tables()));
    }
}

libfuzzer_sys::fuzz_target!(init: seed("statements", include_str!("statements.sql").lines().map(Vec::from)), |input: &[u8]| {
    str::from_utf8(input).into_iter().for_each(run);
});
