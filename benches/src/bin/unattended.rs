//! Measures shipping to an archive in a folder, and a cap on the disk.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use furldb::{Archive, ColumnType, Database, Grain, Metric, Options, Rollup, ShipOptions, TableDef, Timestamp};
use furldb_benches::Result;
use furldb_benches::measure::seconds;

const PATIENCE: Duration = Duration::from_secs(60);

fn report(what: &str, figure: f64) {
    println!("{what:72}{figure:>12.3}");
}

fn table() -> TableDef {
    let hourly =
        Rollup::new("hourly").by(["device"]).every(Grain::HOUR).metrics([Metric::count(), Metric::avg("value")]);
    let columns =
        TableDef::new("readings", "ts").column("device", ColumnType::String).column("value", ColumnType::Int64);
    columns.order_by(["device"]).rollup(hourly)
}

/// Commits rows of 1,000 devices, and returns the seconds of the commit alone.
fn commit(database: &Database, time: Timestamp, rows: u64) -> Result<f64> {
    let mut transaction = database.transaction();
    for row in 0..rows {
        let noise =
            (time.micros() as u64 + row).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_pow(3) >> 32;
        let device = format!("device {}", noise % 1_000);
        transaction
            .insert_values("readings", &[(time + Duration::from_micros(row)).into(), device.into(), noise.into()])?;
    }
    seconds(|| Ok(transaction.commit()?))
}

fn folder_bytes(folder: &Path) -> Result<u64> {
    Ok(std::fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.metadata().ok()).map(|file| file.len()).sum())
}

/// The bytes that this process has asked the system to write, as Linux reports them.
fn written_bytes() -> Result<u64> {
    let counters = std::fs::read_to_string("/proc/self/io")?;
    Ok(counters.lines().find_map(|line| line.strip_prefix("wchar: ")).ok_or("no wchar in /proc/self/io")?.parse()?)
}

/// 100,000 rows a second in 100 commits, for half a minute. Returns the mean seconds of a commit.
fn steady(is_shipped: bool) -> Result<f64> {
    const COMMITS: u32 = 3_000;
    let folder = tempfile::tempdir()?;
    let database = Database::open(folder.path().join("db"))?;
    database.declare(table())?;
    let archive = Archive::folder(folder.path().join("archive"));
    let written_before = written_bytes()?;
    let shipper = is_shipped.then(|| database.ship(&archive, ShipOptions::default())).transpose()?;
    let start = Instant::now();
    let mut committing = 0.0;
    let mut lag = Duration::ZERO;
    for number in 0..COMMITS {
        std::thread::sleep((Duration::from_millis(10) * number).saturating_sub(start.elapsed()));
        committing += commit(&database, Timestamp::now(), 1_000)?;
        lag = lag.max(shipper.as_ref().map_or(Duration::ZERO, |shipper| shipper.stats().lag));
    }
    if let Some(shipper) = shipper {
        shipper.wait(PATIENCE)?;
        let shipped = shipper.stats().bytes;
        report("100,000 rows a second: greatest lag, s", lag.as_secs_f64());
        report(
            "  bytes shipped over bytes written locally",
            shipped as f64 / (written_bytes()? - written_before - shipped) as f64,
        );
        report("  restore, s", seconds(|| Ok(archive.restore(folder.path().join("restored"), None)?))?);
    }
    Ok(committing / f64::from(COMMITS))
}

/// A row and a round of shipping in each second of a simulated clock.
fn quiet_day() -> Result {
    let folder = tempfile::tempdir()?;
    let clock = Arc::new(AtomicI64::new(1_700_000_000));
    let reading = clock.clone();
    let options = Options::default().clock(move || Timestamp::from_seconds(reading.load(Relaxed)));
    let database = Database::open_with(folder.path().join("db"), options)?;
    database.declare(table())?;
    let written_before = written_bytes()?;
    let archive = Archive::folder(folder.path().join("archive"));
    let shipper = database.ship(&archive, ShipOptions::default())?;
    for _ in 0..86_400 {
        commit(&database, Timestamp::from_seconds(clock.fetch_add(1, Relaxed)), 1)?;
        shipper.wait(PATIENCE)?;
    }
    let stats = shipper.stats();
    report("a day at one row a second: MB shipped", stats.bytes as f64 / 1e6);
    report("  MB written locally", (written_bytes()? - written_before - stats.bytes) as f64 / 1e6);
    report("  requests", stats.requests as f64);
    report("  restore, s", seconds(|| Ok(archive.restore(folder.path().join("restored"), None)?))?);
    Ok(())
}

/// Writes ten times the cap as fast as it can, while another thread keeps adding up the folder.
fn capped(max_bytes: u64, rows: u64) -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open(&folder)?;
    database.declare(table().max_bytes(max_bytes))?;
    let is_done = AtomicBool::new(false);
    let peak = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| -> Result<u64> {
            let mut peak = 0;
            while !is_done.load(Relaxed) {
                peak = folder_bytes(folder.path())?.max(peak);
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(peak)
        });
        // A row takes about five bytes.
        let written = (0..2 * max_bytes / rows).try_for_each(|_| commit(&database, Timestamp::now(), rows).map(drop));
        is_done.store(true, Relaxed);
        written.and(watcher.join().map_err(|_| "the watcher panicked")?)
    })?;
    report(
        &format!("a cap of {} MB, commits of {rows} rows: peak over cap", max_bytes / 1_000_000),
        peak as f64 / max_bytes as f64,
    );
    Ok(())
}

fn main() -> Result {
    let alone = steady(false)?;
    report("  time of a commit, over that without shipping", steady(true)? / alone);
    capped(2_000_000, 1_000)?;
    capped(20_000_000, 10_000)?;
    quiet_day()
}
