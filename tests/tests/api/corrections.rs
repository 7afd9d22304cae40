//! Every row that can be listed can be deleted, and what is erased leaves the disk.

use furldb::{Grain, Metric, Rollup, Value, col};

use crate::scene::*;

fn with_grain(name: &str, grain: Option<Grain>) -> Rollup {
    let mut rollup = daily();
    rollup.name = name.into();
    rollup.grain = grain;
    rollup
}

/// Deletes the greatest value of the rows that are listed, a few times, and expects the totals of the others.
fn assert_correctable(scene: &Scene, mut events: Vec<Event>, rollups: &[&str]) {
    for _ in 0..3 {
        let listed_from = scene.raw_stats().complete_from;
        let listed = events.iter().filter(|event| event.ts >= listed_from);
        let worst = listed.map(|event| event.v).max().unwrap();
        scene.t().delete(col("v").eq(worst).and(col("ts").ge(listed_from))).unwrap();
        events.retain(|event| event.v != worst || event.ts < listed_from);
        scene.compact().unwrap();
        for name in rollups {
            assert_eq!(scene.rows_from(name, &totals()), totals_of(&events, |_| true), "{name}");
        }
    }
}

#[test]
fn a_listed_row_is_deleted_from_buckets_that_purges_have_cut() {
    let table =
        t().retention(DAY * 5).rollup(with_grain("monthly", Some(Grain::Month))).rollup(with_grain("ever", None));
    let (scene, mut events) = Scene::with_history(table, 8);
    events.push(event(START, "a", 1 << 40));
    scene.write(&events[events.len() - 1..]);
    scene.pass_time_to(day(9) + HOUR * 7);
    scene.wait_for_merges().unwrap();
    assert_correctable(&scene.reopen(), events, &["monthly", "ever"]);
}

#[test]
fn so_it_is_from_a_rollup_that_was_built_from_a_finer_one() {
    let (scene, mut events) = Scene::with_history(t().retention(DAY * 5).rollup(daily()), 8);
    scene.pass_time_to(day(8) + HOUR * 15);
    scene.compact().unwrap();
    events.push(event(START, "a", 3));
    scene.write(&events[events.len() - 1..]);
    scene.wait_for_merges().unwrap();
    scene.t().add_rollup(with_grain("monthly", Some(Grain::Month))).unwrap();
    scene.t().add_rollup(with_grain("ever", None)).unwrap();
    assert_correctable(&scene, events, &["daily", "monthly", "ever"]);
}

#[test]
fn an_erasure_reaches_the_sealed_copies_and_waits_for_no_answer_or_job() {
    const SECRET: &str = "a name that must be forgotten";
    let scene = Scene::new(t().retention(DAY * 2).rollup(with_grain("ever", None)));
    // So many rows get a file.
    let mut events: Vec<_> = (0..70_000).map(|row| event(START + MINUTE * (row % 4_000), "z", row.into())).collect();
    events.extend([event(START, SECRET, 1), event(day(2), SECRET, 2)]);
    scene.write(&events);
    scene.pass_time_to(day(3));
    scene.compact().unwrap();
    (0..2).for_each(|_| _ = scene.write(&[event(day(2), SECRET, 3)]));
    let answer = scene.query(&all().metric(Metric::count())).unwrap();
    let job = scene.start_job().unwrap().unwrap();
    let is_on_disk = || {
        let has_it = |bytes: Vec<u8>| bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
        scene.files().iter().any(|file| has_it(std::fs::read(file).unwrap()))
    };
    assert!(is_on_disk());

    scene.t().delete(col("k").eq(SECRET)).unwrap();
    scene.compact().unwrap();
    assert!(!is_on_disk());
    assert!(!job.commit().unwrap());
    assert_eq!(answer.values(), [[Value::Int64(70_004)]]);
    assert_eq!(answer.explain().steps[0].name, "ever");
}
