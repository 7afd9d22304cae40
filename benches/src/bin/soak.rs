//! Sustained load: `soak SECONDS [FOLDER]`. The databases go in a temporary folder inside `FOLDER`, whose disk decides
//! what a commit costs. It fails if a total is ever wrong.
//!
//! The clock is simulated, so that a run of any length spans a day and sees rows expire.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use furldb::sketch::{Quantiles, Sketch};
use furldb::{ColumnType, Database, Grain, Metric, Options, Query, Rollup, TableDef, Timestamp, col};
use furldb_benches::Result;
use furldb_benches::measure::heap_resident_bytes;

const HOUR: Duration = Duration::from_secs(3_600);
const DAY_SECONDS: u32 = 86_400;
const START: Timestamp = Timestamp::from_seconds(1_767_225_600);
const DEVICES: i64 = 100;
const WRITERS: i64 = 8;
const READERS: i64 = 4;
const COMMIT_ROWS: i64 = 10;
/// One row in this many is late by up to three hours, which is longer than raw rows are kept.
const LATE_EVERY: i64 = 20;
const SINGLE_ROW_WRITERS: i64 = 32;
const SAMPLES: u32 = 15;

fn open(folder: &Path, options: Options) -> Result<Database> {
    let metrics = || [Metric::count(), Metric::sum("value"), Metric::max("value")];
    let rollup = |name, grain| Rollup::new(name).by(["device"]).every(grain).metrics(metrics());
    let table = TableDef::new("events", "ts").column("device", ColumnType::String).column("value", ColumnType::Int64);
    let table = table.order_by(["device"]).retention(2 * HOUR).rollup(rollup("hourly", Grain::HOUR));
    let database = Database::open_with(folder, options)?;
    database.declare(table.rollup(rollup("minutes", Grain::MINUTE).retention(6 * HOUR)))?;
    Ok(database)
}

fn noise(number: i64) -> i64 {
    let mixed = (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 24) as i64
}

fn device(number: i64) -> String {
    format!("device-{:03}", number % DEVICES)
}

/// The rows that writers have begun to commit, and those that are acknowledged. Each row has a number of its own.
#[derive(Default)]
struct Ledger {
    begun: AtomicI64,
    acknowledged: AtomicI64,
}

impl Ledger {
    fn commit(&self, database: &Database, rows: i64, now: Timestamp) -> Result {
        let (first, mut transaction) = (self.begun.fetch_add(rows, SeqCst), database.transaction());
        for row in first..first + rows {
            let lateness = Duration::from_secs(if row % LATE_EVERY == 0 { noise(row) as u64 % 10_800 } else { 0 });
            let values = [(now - lateness).into(), device(noise(row) >> 16).into(), (noise(row) % 1_000).into()];
            transaction.insert_values("events", &values)?;
        }
        transaction.commit()?;
        self.acknowledged.fetch_add(rows, SeqCst);
        Ok(())
    }

    /// Fails unless the database is sound and holds every row once. Returns their number.
    fn audit(&self, database: &Database) -> Result<i64> {
        let (rows, report) = (self.begun.load(SeqCst), database.check()?);
        let totals = database.query(&Query::on("events").metrics([Metric::count(), Metric::sum("value")]))?;
        let expected = [(rows, (0..rows).map(|row| noise(row) % 1_000).sum::<i64>())];
        if totals.rows::<(i64, i64)>()? != expected || !report.is_sound() || database.stats()?.failed_jobs > 0 {
            return Err(format!("expected {expected:?} and no failed job, and found\n{totals}{report}").into());
        }
        Ok(rows)
    }
}

/// Calls `work` over and over on each of `threads`, with the thread's number and state, until `meanwhile` returns.
fn repeat<T: Default + Send>(
    threads: i64,
    work: impl Fn(i64, &mut T) -> Result + Sync,
    meanwhile: impl FnOnce() -> Result,
) -> Result<Vec<T>> {
    let is_done = AtomicBool::new(false);
    let run = |thread| {
        let mut state = T::default();
        while !is_done.load(SeqCst) {
            work(thread, &mut state)?;
        }
        Ok(state)
    };
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run(thread))).collect();
        let outcome = meanwhile();
        is_done.store(true, SeqCst);
        outcome.and(handles.into_iter().map(|handle| handle.join().map_err(|_| "a thread panicked")?).collect())
    })
}

fn single_rows(folder: &Path, length: Duration) -> Result {
    let (database, ledger, start) = (open(folder, Options::default())?, Ledger::default(), Instant::now());
    let wait = || {
        std::thread::sleep(length);
        Ok(())
    };
    repeat(SINGLE_ROW_WRITERS, |_, ()| ledger.commit(&database, 1, Timestamp::now()), wait)?;
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{SINGLE_ROW_WRITERS} threads: {:.0} single-row commits a second",
        ledger.audit(&database)? as f64 / seconds
    );
    Ok(())
}

/// Asks for all time by device, which must count every acknowledged row, or for a device's last hour by the minute.
fn query(database: &Database, ledger: &Ledger, turn: i64, now: Timestamp) -> Result {
    if turn % 2 == 0 {
        let least = ledger.acknowledged.load(SeqCst);
        let answer = database.query(&Query::on("events").group_by("device").metric(Metric::count()))?;
        let rows: i64 = answer.rows::<(String, i64)>()?.iter().map(|(_, count)| count).sum();
        let allowed = least..=ledger.begun.load(SeqCst);
        return if allowed.contains(&rows) { Ok(()) } else { Err(format!("{rows} rows, not {allowed:?}").into()) };
    }
    let query = Query::on("events").filter(col("device").eq(device(turn / 2))).time_range(now - HOUR..);
    Ok(database.query(&query.bucket(Grain::MINUTE).widen_to_buckets().metric(Metric::max("value"))).map(drop)?)
}

fn print_sample(database: &Database, folder: &Path, rows: i64, seconds: f64) -> Result {
    let table = database.table("events")?.stats()?;
    let segments: usize = table.sidecars.iter().chain([&table.raw]).map(|source| source.segments.len()).sum();
    // A file may go between the listing and the question.
    let sizes: Vec<_> = std::fs::read_dir(folder)?.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).collect();
    let mapped = std::fs::read_to_string("/proc/self/maps")?.lines().filter(|line| line.contains(".seg")).count();
    let (heap, disk) = (heap_resident_bytes()? as f64 / 1e6, sizes.iter().sum::<u64>() as f64 / 1e6);
    let (files, open) = (sizes.len(), std::fs::read_dir("/proc/self/fd")?.count());
    println!("{seconds:7.0} {rows:10} {heap:9.1} {disk:7.1} {segments:8} {files:5} {mapped:6} {open:4}");
    Ok(())
}

fn soak(folder: &Path, length: Duration) -> Result {
    let start = Instant::now();
    let now = move || START + start.elapsed().mul_f64(f64::from(DAY_SECONDS) / length.as_secs_f64());
    let (database, ledger) = (open(folder, Options::default().clock(now))?, Ledger::default());
    let work = |thread, (turns, latencies): &mut (i64, Quantiles)| {
        let begun = Instant::now();
        if thread < WRITERS {
            ledger.commit(&database, COMMIT_ROWS, now())
        } else {
            query(&database, &ledger, *turns, now())
        }?;
        latencies.add(begun.elapsed().as_secs_f64() * 1e3);
        *turns += 1;
        Ok(())
    };
    println!("\nseconds       rows memory MB disk MB segments files mapped open");
    let threads = repeat(WRITERS + READERS, work, || {
        (1..=SAMPLES).try_for_each(|sample| {
            std::thread::sleep((length * sample / SAMPLES).saturating_sub(start.elapsed()));
            print_sample(&database, folder, ledger.acknowledged.load(SeqCst), start.elapsed().as_secs_f64())
        })
    })?;
    let (writers, readers) = threads.split_at(WRITERS as usize);
    for (what, threads) in [(format!("commits of {COMMIT_ROWS} rows"), writers), ("rollup queries".into(), readers)] {
        let (mut all, mut count) = (Quantiles::new(), 0);
        for (turns, latencies) in threads {
            let mut stored = Vec::new();
            latencies.clone().store(&mut stored);
            all.fold(&stored)?;
            count += turns;
        }
        let [p50, p99, most] = [0.5, 0.99, 1.0].map(|rank| all.quantile(rank).unwrap_or(f64::NAN));
        let (threads, rate) = (threads.len(), count as f64 / length.as_secs_f64());
        println!(
            "{threads} threads: {rate:.0} {what} a second; p50 {p50:.2} ms, p99 {p99:.2} ms, slowest {most:.0} ms"
        );
    }
    let (rows, stats) = (ledger.audit(&database)?, database.stats()?);
    let (amplification, each) =
        (stats.write_amplification.unwrap_or(f64::NAN), stats.written_bytes as f64 / rows as f64);
    println!(
        "totals of {rows} rows are exact; write amplification {amplification:.1}, {each:.0} bytes written a row\n"
    );
    Ok(())
}

/// The bytes that this process has made Linux send to a disk, which is in whole pages.
fn page_bytes() -> Result<u64> {
    let counters = std::fs::read_to_string("/proc/self/io")?;
    Ok(counters.lines().find_map(|line| line.strip_prefix("write_bytes: ")).ok_or("no write_bytes")?.parse()?)
}

/// One commit a second, with all background work done after each, as on an idle machine.
fn trickle(folder: &Path, seconds: u32) -> Result {
    let (elapsed, ledger, pages_before) = (Arc::new(AtomicI64::new(0)), Ledger::default(), page_bytes()?);
    let read = elapsed.clone();
    let now = move || START + Duration::from_secs(read.load(SeqCst) as u64);
    let database = open(folder, Options::default().background_merges(false).clock(now.clone()))?;
    for _ in 0..seconds {
        elapsed.fetch_add(1, SeqCst);
        ledger.commit(&database, 1, now())?;
        database.wait_for_merges()?;
    }
    ledger.audit(&database)?;
    let daily = |bytes: u64| bytes as f64 / 1e6 * f64::from(DAY_SECONDS) / f64::from(seconds);
    let (written, pages) = (daily(database.stats()?.written_bytes), daily(page_bytes()? - pages_before));
    let method =
        if seconds < DAY_SECONDS { format!("extrapolated from {seconds} rows") } else { "simulated clock".into() };
    println!("a day at one row a second ({method}): {written:.0} MB written, {pages:.0} MB in whole pages");
    Ok(())
}

fn main() -> Result {
    let mut arguments = std::env::args().skip(1);
    let seconds: u32 = arguments.next().ok_or("usage: soak SECONDS [FOLDER]")?.parse::<std::num::NonZeroU32>()?.get();
    let scratch = tempfile::tempdir_in(arguments.next().map_or_else(std::env::temp_dir, Into::into))?;
    let length = Duration::from_secs(seconds.into());
    single_rows(&scratch.path().join("single"), (length / 5).min(Duration::from_secs(10)))?;
    soak(&scratch.path().join("soak"), length)?;
    // A run of 15 minutes simulates the whole day.
    trickle(&scratch.path().join("trickle"), seconds.saturating_mul(96).min(DAY_SECONDS))
}
