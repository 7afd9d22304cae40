//! Transactions: atomic, from many threads, from async code, and larger than memory.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use furldb::{Error, Metric, Options, Query, TableDef, col, limits};
use futures::executor::block_on;
use futures::future::join_all;

use crate::scene::*;

#[test]
fn a_commit_publishes_its_own_rows_in_all_its_tables() {
    let scene = Scene::new(t());
    let mut other = t();
    other.name = "other".into();
    scene.declare(other).unwrap();
    let counts = |scene: &Scene| ["t", "other"].map(|table| scene.query(&Query::on(table)).unwrap().row_count());
    let (mut kept, mut dropped) = (scene.transaction(), scene.transaction());
    for table in ["t", "other"] {
        kept.insert(table, &event(START, "kept", 1)).unwrap();
        dropped.append(table, &batch_of(&history(1))).unwrap();
    }
    dropped.spill().unwrap();
    assert_eq!(counts(&scene), [0, 0]);
    assert_eq!(kept.commit().unwrap().rows, 2);
    assert_eq!(counts(&scene), [1, 1]);
    drop(dropped);
    assert_eq!(counts(&scene.reopen()), [1, 1]);
}

#[test]
fn many_threads_commit_while_queries_and_merges_run() {
    let scene = Scene::with(t().rollup(hourly()).rollup(daily()), Options::default().threads(2));
    let done = AtomicBool::new(false);
    let write = |key: String| {
        for round in 1..=40 {
            let mut transaction = scene.transaction();
            transaction.insert("t", &event(START + HOUR * round, &key, 7)).unwrap();
            transaction.insert("t", &event(START - DAY * round, &key, -7)).unwrap();
            transaction.commit().unwrap();
            assert_eq!(scene.rows(&totals().filter(col("k").eq(&key))), [format!("{} 0 7", 2 * round)]);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                let [(count, sum, _)] =
                    scene.query(&totals()).unwrap().rows::<(i64, Option<i64>, Option<i64>)>().unwrap()[..]
                else {
                    panic!("an aggregate with no groups has one row");
                };
                assert_eq!((count % 2, sum.unwrap_or(0)), (0, 0), "half a commit is visible");
            }
        });
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(format!("writer {writer}")))).collect();
        let outcomes: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert_eq!(scene.reopen().rows(&totals()), ["640 0 7"]);
}

#[test]
fn forks_fill_one_commit_from_several_threads() {
    let (scene, events) = (Scene::new(t().rollup(hourly())), history(4));
    let mut transaction = scene.transaction();
    for part in events.chunks(500).map(batch_of) {
        let mut fork = transaction.fork();
        let filled = thread::spawn(move || fork.append("t", &part).and_then(|()| fork.spill()).map(|()| fork));
        transaction.join(filled.join().unwrap().unwrap()).unwrap();
    }
    assert_eq!(scene.rows(&totals()), ["0 NULL NULL"]);
    transaction.commit().unwrap();
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn async_commits_need_no_runtime_and_fail_one_by_one() {
    let scene = Scene::new(t());
    let doomed = scene.declare(TableDef::new("doomed", "ts")).unwrap();
    let mut orphan = scene.transaction();
    orphan.insert_values(&doomed, &[START.into()]).unwrap();
    scene.drop_table(doomed.name()).unwrap();
    drop(doomed);
    let filled = |v| {
        let mut transaction = scene.transaction();
        transaction.insert("t", &event(START, "a", v)).unwrap();
        transaction
    };
    drop(filled(1_000).commit_async());
    let mut outcomes = block_on(join_all((1..=100).map(filled).chain([orphan]).map(|each| each.commit_async())));
    refused(outcomes.pop().unwrap(), &[r#""doomed" was dropped"#]);
    assert!(outcomes.into_iter().all(|commit| commit.unwrap().rows == 1));
    assert_eq!(scene.reopen().rows(&totals()), ["101 6050 1000"]);
}

#[test]
fn a_commit_can_be_far_larger_than_the_budget() {
    const BUDGET: usize = 1 << 20;
    let scene =
        Scene::with(t().rollup(daily().by([""; 0])), Options::default().memory(BUDGET).background_merges(false));
    let nth = |n: u64| event(START + MINUTE * (scatter(n) % 100_000) as u32, &format!("{:040x}", scatter(n)), n as i64);
    let events: Vec<_> = (0..200_000).map(nth).collect();
    let batch = batch_of(&events);
    assert!(batch.get_array_memory_size() > 12 * BUDGET);
    let empty = scene.files().len();

    let mut discarded = scene.transaction();
    discarded.append("t", &batch.slice(0, 100_000)).unwrap();
    assert!(scene.files().len() > empty, "it has spilled");
    drop(discarded);
    assert_eq!(scene.files().len(), empty);

    scene.t().append(&batch).unwrap();
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    let scene = scene.reopen();
    scene.compact().unwrap();
    assert_eq!(scene.rows_from("daily", &totals()), totals_of(&events, |_| true));
    assert_eq!(scene.rows(&all().filter(col("k").eq(&events[777].k)).select(["v"])), ["777"]);
}

#[test]
fn positions_make_a_retried_commit_harmless() {
    let deliver = |scene: &Scene, positions| {
        let mut transaction = scene.transaction();
        transaction.insert("t", &event(START, "a", 1)).unwrap();
        transaction.add_positions("orders/0", positions).unwrap();
        transaction.commit()
    };
    let scene = Scene::new(t());
    assert!(!deliver(&scene, 0..10).unwrap().repeat);
    let scene = scene.reopen();
    assert_eq!((scene.position("orders/0").unwrap(), scene.position("orders/1").unwrap()), (Some(10), None));
    assert!(deliver(&scene, 0..10).unwrap().repeat);
    assert!(matches!(deliver(&scene, 5..15), Err(Error::Overlap { stored: 10, .. })));
    assert_eq!(scene.rows(&totals()), ["1 1 1"]);
}

#[test]
fn with_no_threads_the_caller_drives_the_merges() {
    let scene = Scene::new(t().rollup(hourly()));
    let events = history(1);
    events.chunks(9).for_each(|part| _ = scene.write(part));
    assert_eq!((scene.raw_stats().segments.len(), scene.stats_of("hourly").rows), (48, 0));
    while let Some(job) = scene.start_job().unwrap() {
        assert!(job.commit().unwrap());
        assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
    }
    assert!(scene.raw_stats().segments.len() < 8);
    assert_eq!(scene.rows_from("hourly", &totals()), totals_of(&events, |_| true));
    scene.compact().unwrap();
    assert_eq!((scene.raw_stats().segments.len(), scene.stats_of("hourly").rows), (1, 3 * 24));
}

#[test]
fn commits_are_held_back_when_merges_fall_behind() {
    let scene = Scene::new(t());
    (0..=limits::BACKLOG_SEGMENTS).for_each(|_| _ = scene.write(&[event(START, "a", 1)]));
    let mut transaction = scene.transaction();
    transaction.insert("t", &event(START, "a", 1)).unwrap();
    assert!(matches!(transaction.commit_within(std::time::Duration::ZERO), Err(Error::Busy(_))));
    transaction.commit().unwrap();
    assert!(scene.t().stats().unwrap().merge_backlog < limits::BACKLOG_SEGMENTS);
    assert_eq!(scene.rows(&all().metric(Metric::count())), [(limits::BACKLOG_SEGMENTS + 2).to_string()]);
}
