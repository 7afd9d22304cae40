//! Backup, statistics, tracing and closing.

use std::fmt::{Debug, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use furldb::{Database, Grain, IndexKind, Metric, Options, Query, Rollup, SourceKind, Timestamp};
use tracing::span::{Attributes, Id, Record};

use crate::scene::*;

/// Events that are too many and too varied to live in the manifest.
fn bulk(rows: u32) -> Vec<Event> {
    (0..rows).map(|n| event(START + MINUTE * (n / 10), "a", scatter(n.into()) as i64 >> 8)).collect()
}

#[test]
fn a_backup_of_a_live_database_holds_whole_commits() {
    let (scene, events) = (Scene::with(t().rollup(hourly()), Options::default()), bulk(70_000));
    scene.write(&events);
    let (copies, done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let commit_pair = |position: u64| {
        let mut transaction = scene.transaction();
        transaction.append("t", &batch_of(&[event(START, "b", 1), event(day(1), "b", -1)])).unwrap();
        transaction.add_positions("feed", position..position + 1).unwrap();
        transaction.commit().unwrap();
    };
    commit_pair(0);
    std::thread::scope(|scope| {
        scope.spawn(|| (1..).take_while(|_| !done.load(SeqCst)).for_each(commit_pair));
        let backups: furldb::Result<()> = (0..5).try_for_each(|n| scene.backup(copies.path().join(n.to_string())));
        done.store(true, SeqCst);
        backups.unwrap();
    });
    refused(scene.backup(copies.path()), &["is not empty"]);
    drop(scene);
    for n in 0..5 {
        let copy = Database::open(copies.path().join(n.to_string())).unwrap();
        let mut expected = events.clone();
        expected.resize(events.len() + 2 * copy.position("feed").unwrap().unwrap() as usize, event(START, "b", 0));
        assert_eq!(lines(&copy.query(&totals()).unwrap()), totals_of(&expected, |_| true));
        copy.table("t").unwrap().append(&batch_of(&history(1))).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_backup_shares_its_segment_files_and_not_their_fate() {
    use std::os::unix::fs::MetadataExt;
    let (scene, events, copy) = (Scene::new(t()), bulk(70_000), tempfile::tempdir().unwrap());
    scene.write(&events);
    scene.backup(copy.path()).unwrap();
    let is_shared = |file: &&std::path::PathBuf| file.metadata().unwrap().nlink() == 2;
    assert_eq!(scene.files().iter().filter(is_shared).count(), 1);
    scene.drop_table("t").unwrap();
    assert_eq!(scene.files().iter().filter(is_shared).count(), 0);
    assert_eq!(lines(&Database::open(copy.path()).unwrap().query(&totals()).unwrap()), totals_of(&events, |_| true));
}

#[test]
fn statistics_describe_what_is_stored() {
    let seen = Rollup::new("seen").every(Grain::Day).metric(Metric::bloom("v").bloom_size(1_000, 0.01));
    let scene = Scene::new(t().bloom("v").rollup(hourly()).rollup(seen));
    assert_eq!(scene.stats().unwrap().write_amplification, None);
    bulk(6_000).chunks(1_200).for_each(|part| _ = scene.write(part));
    assert_eq!((scene.t().stats().unwrap().merge_backlog, scene.stats_of("hourly").coverage), (5, 0.0));
    scene.compact().unwrap();

    let stats = scene.stats().unwrap();
    assert!(stats.write_amplification.unwrap() > 1.5 && stats.failed_jobs == 0, "{stats:?}");
    let (table, hourly) = (&stats.tables[0], scene.stats_of("hourly"));
    assert_eq!((table.raw.rows, table.merge_backlog), (6_000, 1));
    assert_eq!(table.times, Some(START..=START + MINUTE * 599));
    assert_eq!((hourly.kind, hourly.rows, hourly.ratio), (SourceKind::Rollup, 10, Some(600.0)));
    assert_eq!((hourly.coverage, hourly.complete_from), (1.0, Timestamp::MIN));
    assert!(scene.stats_of("seen").bloom_fill.unwrap() > 0.9, "six times its capacity");

    let v = table.raw.columns.iter().find(|column| column.name == "v").unwrap();
    assert!((6_000 * 5..6_000 * 6).contains(&v.bytes), "40 random bits a value, not {} bytes", v.bytes);
    let [(IndexKind::BLOOM, bloom_bytes)] = v.indexes[..] else { panic!("{v:?}") };
    assert!((6_000 * 9..6_000 * 12).contains(&(bloom_bytes * 8)), "{bloom_bytes}");
    let described: u64 = table.raw.columns.iter().map(|column| column.bytes).sum::<u64>() + bloom_bytes;
    assert!(table.raw.bytes * 9 / 10 < described && described <= table.raw.bytes);
}

/// Each span of the process, as its name and fields.
static SPANS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl tracing::Subscriber for Recorder {
    fn new_span(&self, span: &Attributes) -> Id {
        let mut text = span.metadata().name().to_string();
        span.record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
            write!(text, " {field}={value:?}").unwrap()
        });
        SPANS.lock().unwrap().push(text);
        Id::from_u64(1)
    }

    fn enabled(&self, _: &tracing::Metadata) -> bool {
        true
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn flushes_merges_and_queries_have_spans() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    tracing::callsite::rebuild_interest_cache();
    let mut table = t().rollup(hourly());
    table.name = "traced".into();
    let scene = Scene::new(table);
    scene.table("traced").unwrap().append(&batch_of(&history(1))).unwrap();
    scene.wait_for_merges().unwrap();
    scene.query(&Query::on("traced").metric(Metric::count())).unwrap();
    scene.stream(&Query::on("traced")).unwrap().for_each(drop);
    let spans: Vec<_> =
        SPANS.lock().unwrap().iter().filter(|span| span.contains(r#"table="traced""#)).cloned().collect();
    let names: Vec<_> = spans.iter().map(|span| span.split(' ').next().unwrap()).collect();
    assert_eq!(names, ["flush", "merge", "query", "query"]);
    assert!(spans[0].ends_with("rows=432"), "{spans:?}");
}

#[test]
fn closing_gives_up_the_work_that_is_left() {
    let (scene, events) = (Scene::with(t(), Options::default().threads(1)), bulk(100_000));
    scene.write(&events);
    // Far more work than can be done before the next line: every one of these rollups has a row for each event.
    let heavy = |n| Rollup::new(format!("r{n}")).by(["v"]).metric(Metric::approx_distinct("x"));
    scene.evolve((0..60).map(heavy).fold(t(), |table, rollup| table.rollup(rollup))).unwrap();
    let scene = scene.reopen();
    assert_eq!(scene.stats_of("r59").coverage, 0.0);
    assert_eq!(scene.stats().unwrap().failed_jobs, 0);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}
