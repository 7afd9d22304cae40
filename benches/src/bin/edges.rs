//! Times what a service meets rarely: commits beside a long delete, a reader beside a writer, and very many segments.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use furldb::{
    Access, ColumnType, Database, Grain, Metric, Options, Query, Rollup, TableDef, Timestamp, Transaction, col,
};
use furldb_benches::Result;
use furldb_benches::measure::seconds;
use futures::executor::block_on;

const SEGMENTS: i64 = 100_000;

fn report(what: &str, seconds: f64) {
    println!("{what:64}{:>10.3} ms", seconds * 1e3);
}

fn table(name: &str) -> TableDef {
    let hourly = Rollup::new("hourly").by(["key"]).every(Grain::HOUR).metric(Metric::count());
    TableDef::new(name, "ts").column("key", ColumnType::String).column("id", ColumnType::Int64).rollup(hourly)
}

fn insert(transaction: &mut Transaction, table: &str, id: i64) -> Result {
    let key = format!("key {}", id % 10);
    Ok(transaction.insert_values(table, &[Timestamp::from_seconds(id).into(), key.into(), id.into()])?)
}

fn one_row(database: &Database, table: &str, id: i64) -> Result<Transaction> {
    let mut transaction = database.transaction();
    insert(&mut transaction, table, id)?;
    Ok(transaction)
}

/// Commits single rows to one table while deletes from another, of a second each, keep a core busy.
fn commits_beside_deletes(what: &str, commit: fn(Transaction) -> furldb::Result<furldb::Commit>) -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open(&folder)?;
    database.declare(table("slow"))?;
    database.declare(table("quick"))?;
    let is_done = AtomicBool::new(false);
    let delete_slowly = || -> Result {
        for id in 0..5 {
            for _ in 0..20 {
                one_row(&database, "slow", id)?.commit()?;
            }
            let until = std::time::Instant::now() + Duration::from_secs(1);
            let takes_long = move |_: &_| std::iter::repeat(()).any(|()| std::time::Instant::now() >= until);
            let mut transaction = database.transaction();
            transaction.delete("slow", col("id").satisfies(takes_long))?;
            commit(transaction)?;
        }
        Ok(())
    };
    let mut times = Vec::new();
    std::thread::scope(|scope| {
        let deleter = scope.spawn(|| {
            let outcome = delete_slowly();
            is_done.store(true, Relaxed);
            outcome
        });
        while !is_done.load(Relaxed) {
            let transaction = one_row(&database, "quick", times.len() as i64)?;
            times.push(seconds(|| Ok(commit(transaction)?))?);
        }
        deleter.join().map_err(|_| "the deletes panicked")?
    })?;
    times.sort_by(f64::total_cmp);
    report(&format!("{what} beside deletes, 99th percentile of {}", times.len()), times[times.len() * 99 / 100]);
    report(&format!("{what} beside deletes, slowest"), times[times.len() - 1]);
    Ok(())
}

fn reader_beside_writer() -> Result {
    const COMMITS: i64 = 3_000;
    let folder = tempfile::tempdir()?;
    let writer = Database::open(&folder)?;
    writer.declare(table("events"))?;
    let reader = Database::open_with(&folder, Options::default().access(Access::ReadOnly))?;
    let mut total = 0.0;
    for id in 0..COMMITS {
        one_row(&writer, "events", id)?.commit()?;
        total += seconds(|| Ok(reader.snapshot()?))?;
    }
    report("a reader's snapshot after each commit, mean", total / COMMITS as f64);
    Ok(())
}

fn many_segments() -> Result {
    let folder = tempfile::tempdir()?;
    // With so little memory, nearly every segment gets a file.
    let options = Options::default().memory(1 << 20).background_merges(false);
    let database = Database::open_with(&folder, options.clone())?;
    database.declare(table("events"))?;
    let mut transaction = database.transaction();
    for id in 0..SEGMENTS {
        insert(&mut transaction, "events", id)?;
        transaction.spill()?;
    }
    transaction.commit()?;
    database.close()?;
    for access in [Access::ReadOnly, Access::ReadWrite] {
        let mut opened = None;
        let open = || Database::open_with(&folder, options.clone().access(access));
        report(&format!("{SEGMENTS} segments, {access:?}: open"), seconds(|| Ok(opened.replace(open()?)))?);
        let database = opened.ok_or("no database")?;
        let by_key = Query::on("events").group_by("key").metric(Metric::count());
        let count = || {
            let counts: Vec<(String, i64)> = database.query(&by_key)?.rows()?;
            if counts.iter().map(|(_, rows)| rows).sum::<i64>() == SEGMENTS {
                Ok(())
            } else {
                Err("wrong counts".into())
            }
        };
        report(&format!("{SEGMENTS} segments, {access:?}: group all rows"), seconds(count)?);
        println!("{} mappings", std::fs::read_to_string("/proc/self/maps")?.lines().count());
        if access == Access::ReadWrite {
            report(&format!("{SEGMENTS} segments: drop the table"), seconds(|| Ok(database.drop_table("events")?))?);
        }
    }
    Ok(())
}

fn main() -> Result {
    commits_beside_deletes("a commit", Transaction::commit)?;
    commits_beside_deletes("an async commit", |transaction| block_on(transaction.commit_async()))?;
    reader_beside_writer()?;
    many_segments()
}
