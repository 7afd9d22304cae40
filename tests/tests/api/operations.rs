//! Statistics, async queries, tracing and closing.

use std::fmt::{Debug, Write};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::sync::{Arc, Mutex};

use furldb::{Grain, IndexKind, Metric, Options, Query, Rollup, SourceKind, Timestamp, col};
use futures::executor::block_on;
use tracing::span::{Attributes, Id, Record};

use crate::scene::*;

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

#[test]
fn an_async_query_gives_the_answer_or_the_error_of_a_plain_one() {
    let (scene, events) = Scene::with_history(t().rollup(hourly()), 2);
    let answers = block_on(futures::future::join_all((0..20).map(|_| scene.query_async(totals()))));
    answers.into_iter().for_each(|answer| assert_eq!(lines(&answer.unwrap()), totals_of(&events, |_| true)));
    refused(block_on(scene.query_async(Query::on("missing"))), &["missing"]);
}

#[test]
fn dropping_an_async_query_stops_it() {
    let scene = Scene::with(t(), Options::default().background_merges(false).threads(1));
    scene.write(&bulk(100_000));
    let (reached, has_started) = mpsc::sync_channel(1);
    let may_go_on = Arc::new(Mutex::new(()));
    let tested = Arc::new(AtomicU64::new(0));
    let held = may_go_on.lock().unwrap();
    let (gate, counter) = (may_go_on.clone(), tested.clone());
    let future = scene.query_async(totals().filter(col("v").satisfies(move |_| {
        _ = reached.try_send(());
        drop(gate.lock());
        counter.fetch_add(1, SeqCst) % 2 == 0
    })));
    has_started.recv().unwrap();
    drop(future);
    drop(held);
    // The channel closes when the query is dropped.
    has_started.iter().for_each(drop);
    assert!(tested.load(SeqCst) < 100_000);
}
