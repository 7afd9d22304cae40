//! Worker processes on loopback, against one database that has all their rows.

mod access;
mod answers;
mod failures;
mod placement;
mod tidiness;

use std::io::{BufRead, BufReader};
use std::process::{Child, Output};

use datafusion::arrow::util::pretty::pretty_format_batches;
use furldb::{ColumnType, Database, Grain, Metric, Rollup, TableDef, Timestamp, Value};
use furldb_cluster::{Cluster, ClusterOptions, Token};
use furldb_sql::{Outcome, Result, Rows};

use crate::{Folder, text};

const TOKEN: &str = "correct-horse-battery";
const ROWS: i64 = 30_000;

fn events() -> TableDef {
    TableDef::new("t", "ts")
        .column("k", ColumnType::String)
        .column("v", ColumnType::Int64)
        .column("x", ColumnType::Float64)
}

fn with_notes() -> TableDef {
    events().column("note", ColumnType::String)
}

fn owners() -> TableDef {
    TableDef::lookup("owners").column("k", ColumnType::String).column("owner", ColumnType::String).primary_key(["k"])
}

fn hourly() -> Rollup {
    let metrics = [Metric::count(), Metric::avg("v"), Metric::approx_distinct("v"), Metric::quantile("x", 0.5)];
    Rollup::new("hourly").by(["k"]).every(Grain::HOUR).metrics(metrics)
}

/// Floats are quarters, so their sums do not depend on the order of adding. The first shard's rows have no note.
fn event(row: i64) -> [Value; 5] {
    let unless = |is_null: bool, value: Value| if is_null { Value::Null } else { value };
    [
        Timestamp::from_seconds(1_700_000_000 + row * 10).into(),
        unless(row % 17 == 0, format!("key {}", row * row % 23).into()),
        unless(row % 7 == 0, (row * 7919 % 5003 - 900).into()),
        ((row * 31 % 997) as f64 / 4.0).into(),
        unless(row % 3 == 0, format!("note {}", row % 101).into()),
    ]
}

fn insert(database: &Database, table: TableDef, rows: impl IntoIterator<Item = Vec<Value>>) {
    let (name, width, mut transaction) = (table.name.clone(), table.columns.len(), database.transaction());
    database.declare(table).expect("a table");
    rows.into_iter().for_each(|row| transaction.insert_values(&name, &row[..width]).expect("a row"));
    transaction.commit().expect("a commit");
}

/// A worker process, which is killed when this is dropped.
struct Worker {
    process: Child,
    address: String,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).expect("the worker ends");
    }
}

impl Folder {
    fn open(&self, name: &str) -> Database {
        Database::open(self.path(name)).expect("a database")
    }

    /// Makes the databases `a`, `b` and `c`, which differ in columns, order, rollups and tables, and `db` with all rows.
    fn with_shards() -> Self {
        let folder = Self::new();
        let teams = TableDef::new("teams", "since").column("k", ColumnType::String).column("team", ColumnType::Int64);
        let team = |n: i64| vec![Timestamp::from_seconds(n).into(), format!("key {n}").into(), (n % 4).into()];
        for (name, table, first, step, members) in [
            ("a", events().rollup(hourly()), 0, 3, 0..0),
            ("b", with_notes().order_by(["k"]).rollup(hourly()), 1, 3, 0..9),
            ("c", with_notes().bloom("v"), 2, 3, 9..15),
            ("db", with_notes().rollup(hourly()), 0, 1, 0..15),
        ] {
            let database = folder.open(name);
            insert(&database, table, (first..ROWS).step_by(step).map(|row| event(row).into()));
            if !members.is_empty() {
                insert(&database, teams.clone(), members.map(team));
            }
            // One worker has all the rows, and the others some of them.
            let keys = if name == "a" {
                0..4
            } else if name == "b" {
                3..9
            } else {
                0..20
            };
            insert(
                &database,
                owners(),
                keys.map(|n| vec![format!("key {n}").into(), format!("owner {}", n % 3).into()]),
            );
            database.wait_for_merges().expect("merges");
        }
        folder
    }

    fn worker(&self, database: &str, flags: &[&str]) -> Worker {
        let mut command = self.command(&[&["worker", database, "--listen", "127.0.0.1:0"], flags].concat());
        let mut worker =
            Worker { process: command.env("FURL_TOKEN", TOKEN).spawn().expect("a worker"), address: String::new() };
        let mut line = String::new();
        BufReader::new(worker.process.stderr.as_mut().expect("piped")).read_line(&mut line).expect("its first line");
        assert!(line.starts_with("serving"), "{line}");
        worker.address = line.split_whitespace().last().expect("an address").into();
        worker
    }

    fn workers(&self, flags: &[&str]) -> [Worker; 3] {
        ["a", "b", "c"].map(|database| self.worker(database, flags))
    }

    /// Runs `furl sql --workers`.
    fn ask(&self, token: &str, workers: &[Worker], arguments: &[&str]) -> Output {
        let list = workers.iter().map(|worker| &*worker.address).collect::<Vec<_>>().join(",");
        let mut command = self.command(&[&["sql", "--workers", &list, "--format", "csv"], arguments].concat());
        command.env("FURL_TOKEN", token).output().expect("the program ends")
    }
}

#[track_caller]
fn printed(output: &Output) -> String {
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

/// Checks that a run failed with all of these words, and printed no result.
#[track_caller]
fn assert_refused(output: &Output, words: &[&str]) {
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(1), ""), "{}", text(&output.stderr));
    assert_says(&text(&output.stderr), words);
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should have {words:?}");
}

fn options() -> ClusterOptions {
    ClusterOptions::new(Token::new(TOKEN).expect("a token"))
}

fn cluster(workers: &[Worker], options: ClusterOptions) -> Cluster {
    Cluster::new(workers.iter().map(|worker| &worker.address), options).expect("a cluster")
}

fn rows(outcome: Result<Outcome>) -> Result<Rows> {
    match outcome? {
        Outcome::Rows(rows) => Ok(rows),
        other => panic!("{other:?} has no rows"),
    }
}

/// A result as text, with its types.
async fn shown(outcome: Result<Outcome>) -> Result<String> {
    let rows = rows(outcome)?;
    let types: Vec<_> = rows.schema().fields().iter().map(|field| field.data_type().to_string()).collect();
    let mut batches = rows.collect().await?;
    batches.retain(|batch| batch.num_rows() > 0);
    Ok(format!("{types:?}\n{}", pretty_format_batches(&batches)?))
}

async fn answer(cluster: &Cluster, sql: &str) -> Result<String> {
    shown(cluster.execute(&mut cluster.session(), sql).await).await
}
