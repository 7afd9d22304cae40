//! A real writing process on the real disk: killed, read from, and competed with. It is this test program, run again.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use furldb::{Access, Database, Error, Metric, Options, Query, Routing};

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

/// Set for the child: the folder to write to.
const CHILD: &str = "FURL_TEST_WRITER";
const ROWS: i64 = 5;

fn options() -> Options {
    Options::default().memory(1 << 20)
}

/// In the child, commits numbered events without end, and prints the number that are durable.
fn write_if_child() {
    let Some(folder) = std::env::var_os(CHILD) else { return };
    let database = Database::open_with(folder, options()).unwrap();
    database.declare(events_table()).unwrap();
    for round in 0.. {
        // With the ballast segments are files, and without it they live in the manifest.
        match round % 40 {
            5 => add_ballast(&database),
            25 => database.compact().unwrap(),
            35 => database.drop_table("ballast").unwrap(),
            _ => {}
        }
        let first = database.position("feed").unwrap().unwrap_or(0) as i64;
        let mut transaction = transaction_of(&database, (first..first + ROWS).map(Event::numbered)).unwrap();
        transaction.add_positions("feed", first as u64..(first + ROWS) as u64).unwrap();
        transaction.commit().unwrap();
        // This panics, and so ends the child, if the test has gone.
        println!("\ndurable {}", first + ROWS);
    }
}

/// Dropping it sends SIGKILL.
struct Writer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Writer {
    /// Runs the current test in a child.
    fn start(folder: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        let mut child = command.env(CHILD, folder).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The rows that were durable after its next commit; `None` once it is dead.
    fn next_commit(&mut self) -> Option<i64> {
        self.lines.by_ref().find_map(|line| line.unwrap().strip_prefix("durable ")?.parse().ok())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// The rows of one snapshot, in which the raw rows, the rollup and the position must agree.
fn consistent_rows(database: &Database) -> i64 {
    let snapshot = database.snapshot().unwrap();
    let rows = snapshot.positions("feed").last().map_or(0, |range| range.end as i64);
    for routing in [Routing::ForbidRollups, Routing::ForceRollups] {
        let query = Query::on("events").metrics([Metric::count(), Metric::sum("value")]).routing(routing);
        assert_eq!(snapshot.query(&query).unwrap().rows::<(i64, i64)>().unwrap(), [totals_of(0..rows)]);
    }
    rows
}

#[test]
fn a_killed_writer_loses_no_commit_that_returned() {
    write_if_child();
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(9));
    for round in 0..std::env::var("FURL_KILLS").map_or(15, |kills| kills.parse().unwrap()) {
        let mut writer = Writer::start(folder.path());
        let seen = (0..random.usize(1..45)).map(|_| writer.next_commit().unwrap()).last().unwrap();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..3_000)));
        writer.child.kill().unwrap();
        let durable = std::iter::from_fn(|| writer.next_commit()).last().unwrap_or(seen);
        drop(writer);
        // Every other time, recovery is left to the next child.
        let access = if round % 2 == 0 { Access::ReadOnly } else { Access::ReadWrite };
        let database = Database::open_with(&folder, options().access(access)).unwrap();
        assert!([durable, durable + ROWS].contains(&consistent_rows(&database)));
        assert_sound(&database);
    }
}

#[test]
fn another_process_reads_while_files_are_merged_away_and_cannot_write() {
    write_if_child();
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::start(folder.path());
    let mut least = writer.next_commit().unwrap();
    assert!(matches!(Database::open(&folder), Err(Error::Locked(path)) if path == folder.path()));
    let reader = Database::open_with(&folder, options().access(Access::OnDemand)).unwrap();
    assert!(matches!(commit(&reader, 0..1), Err(Error::Locked(_))));
    let (old, old_rows) = (reader.snapshot().unwrap(), Query::on("events").order_by("id"));
    for round in 0..150 {
        least = least.max(writer.next_commit().unwrap());
        let rows = consistent_rows(&reader);
        assert!(rows >= least);
        least = rows;
        if round % 10 == 0 {
            assert_sound(&reader);
        }
    }
    let listed = (0..old.positions("feed")[0].end as i64).map(|id| Event::numbered(id).values());
    assert_eq!(old.query(&old_rows).unwrap().values(), listed.collect::<Vec<_>>());
    drop(writer);
    commit(&reader, 0..1).unwrap();
}

#[test]
fn a_reader_starts_again_when_a_file_goes_before_it_is_mapped() {
    let disk = SimulatedDisk::default();
    let writer = open_with_files(&disk);
    [0..5, 5..10].into_iter().for_each(|ids| _ = commit(&writer, ids).unwrap());
    let before = segment_files(&disk);
    disk.set_hook(move |disk, call, path| {
        if call == Call::Read && is_segment(path) {
            disk.clear_hook();
            writer.compact().unwrap();
        }
        Fate::Proceed
    });
    let reader = Database::open_with(FOLDER, Clock::default().options(&disk).access(Access::ReadOnly)).unwrap();
    assert!(segment_files(&disk).iter().all(|name| !before.contains(name)));
    assert_holds(&reader, 0..10);
}

#[test]
fn a_reader_changes_nothing_even_after_a_crash() {
    let live = SimulatedDisk::default();
    let writer = open_with_files(&live);
    commit(&writer, 0..10).unwrap();
    let _uncommitted = writer.start_job().unwrap().unwrap();
    let disk = live.after_kill();
    disk.set_hook(|_, call, path| if call == Call::Read { Fate::Proceed } else { panic!("{call:?} of {path:?}") });
    let reader = Database::open_with(FOLDER, Clock::default().options(&disk).access(Access::ReadOnly)).unwrap();
    assert_holds(&reader, 0..10);
    assert!(matches!(commit(&reader, 10..11), Err(Error::ReadOnly)));
    reader.close().unwrap();
}
