//! Runs each file of `tests/slt` in each way.

use std::path::Path;

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::harness::{Harness, WAYS, Way};

#[async_trait]
impl AsyncDB for Harness {
    type Error = furldb_sql::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> furldb_sql::Result<DBOutput<DefaultColumnType>> {
        Ok(match self.execute(sql).await? {
            Ok(mut rows) => {
                rows.iter_mut().flatten().filter(|cell| cell.is_empty()).for_each(|cell| *cell = "(empty)".into());
                DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows }
            }
            Err(count) => DBOutput::StatementComplete(count),
        })
    }

    async fn shutdown(&mut self) {}
}

async fn check(file: &str, ways: &[Way]) {
    let mut failures = Vec::new();
    for &way in ways {
        let mut runner = Runner::new(|| async { Ok(Harness::new(way)) });
        if way != Way::NoPushdown {
            runner.add_label("pushdown");
        }
        if way != Way::Embedded {
            runner.add_label("session");
        }
        for record in sqllogictest::parse_file(Path::new("tests/slt").join(file).with_extension("slt")).unwrap() {
            failures.extend(runner.run_async(record).await.err().map(|error| format!("{way:?}: {error}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! files {
    ($($file:ident),+) => {
        files!(WAYS; $($file),+);
    };
    ($ways:expr; $($file:ident),+) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $file() {
            check(stringify!($file), &$ways).await;
        }
    )+};
}

files!(aggregates, computed, expiry, filters, offsets, queries, repeats, sketches, statements, times, views, writes);
files!(counters, latest, lookups);
files!(clauses, joins, subqueries, windows);
// These need furl's own parser, or its settings.
files!([Way::Direct, Way::NoPushdown]; catalog, dates_and_uuids, everyday, prepared);
files!([Way::Direct, Way::NoPushdown]; corrections, gaps, intervals, json, mixed_zones, quotients, rewrites, twins, zones);
// These read no table.
files!([Way::Direct]; calendar, numbers, patterns);
