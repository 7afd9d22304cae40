//! Skipping and covering indexes read less and change no answer.

use furldb::{BloomFilter, CoveringIndex, Filter, IndexKind, Reads, SourceKind, col};

use crate::scene::*;

const ROWS: u64 = 80_000;

/// Each stretch of 1,000 rows has ten keys and ten values of its own, from all over their ranges.
fn clustered() -> Vec<Event> {
    let nth = |n: u64| {
        let id = scatter(n / 1_000 * 10 + n % 10) as i64;
        event(START + MINUTE * n as u32, &format!("{id:x}"), id)
    };
    (0..ROWS).map(nth).collect()
}

fn by_time() -> furldb::TableDef {
    t().order_by(["ts"])
}

fn raw_reads(scene: &Scene, filter: Filter, use_indexes: bool) -> Reads {
    scene.query(&totals().filter(filter).skipping_indexes(use_indexes)).unwrap().reads()[0].clone()
}

#[test]
fn each_kind_skips_rows_and_whole_segments() {
    let events = clustered();
    let needle = &events[12_345];
    for kind in [IndexKind::VALUE_SET, IndexKind::bloom(0.0001), IndexKind::INVERTED] {
        let scene = Scene::new(by_time().index("k", kind).index("v", kind).index("x", kind));
        events.chunks(40_000).for_each(|half| _ = scene.write(half));
        for filter in [col("k").eq(&needle.k), col("v").eq(needle.v), col("x").eq(needle.x)] {
            let (with, without) = (raw_reads(&scene, filter.clone(), true), raw_reads(&scene, filter.clone(), false));
            assert_eq!((with.rows_matched, without.rows_matched), (100, 100), "{kind} {filter}");
            assert!(with.rows_read <= 8_192 && without.rows_read > 2 * 8_192, "{kind} {filter}: {with}; {without}");
            assert_eq!((with.segments_read, with.segments_skipped), (1, 1), "{kind} {filter}");
            assert_eq!(with.rows_read + with.rows_skipped, ROWS);
        }
    }
}

#[test]
fn every_column_skips_by_its_least_and_greatest() {
    let scene = Scene::new(by_time());
    let events: Vec<_> = (0..20_000).map(|n| event(START + MINUTE * n, "a", n.into())).collect();
    events.chunks(10_000).for_each(|half| _ = scene.write(half));
    let reads = raw_reads(&scene, col("v").between(3_000, 3_009), true);
    assert_eq!((reads.rows_matched, reads.blocks_read, reads.segments_skipped), (10, 1, 1));
}

#[test]
fn a_value_set_past_its_bound_says_maybe() {
    let (scene, events) = Scene::with_history(by_time().index("v", IndexKind::value_set(4)), 20);
    assert_eq!(scene.rows(&totals().filter(col("v").eq(17))), totals_of(&events, |event| event.v == 17));
}

#[test]
fn an_index_added_later_reaches_raw_rows_and_rollups() {
    let (scene, events) = (Scene::new(by_time().rollup(hourly().by(["x", "v"]))), clustered());
    scene.write(&events);
    scene.compact().unwrap();
    let needle = totals().filter(col("v").eq(events[500].v));
    let rows_read = |scene: &Scene| {
        assert_eq!(scene.rows_from("hourly", &needle), totals_of(&events, |event| event.v == events[500].v));
        raw_reads(scene, col("v").eq(events[500].v).and(col("k").is_not_null()), true).rows_read
    };
    let is_indexed = |source: furldb::SourceStats| {
        source
            .columns
            .iter()
            .flat_map(|column| &column.indexes)
            .any(|&(kind, bytes)| kind == IndexKind::BLOOM && bytes > 0)
    };
    let before = rows_read(&scene);
    scene.t().add_index("v", IndexKind::BLOOM).unwrap();
    scene.wait_for_merges().unwrap();
    assert!(rows_read(&scene) < before / 3);
    assert!(is_indexed(scene.raw_stats()) && is_indexed(scene.stats_of("hourly")));
    scene.t().drop_indexes("v").unwrap();
    scene.compact().unwrap();
    assert!(!is_indexed(scene.raw_stats()) && !is_indexed(scene.stats_of("hourly")));
}

#[test]
fn a_covering_index_serves_lookups_in_its_own_order() {
    let (scene, mut events) = (Scene::new(by_time()), clustered());
    scene.write(&events);
    scene.t().add_covering_index(CoveringIndex::new("by_k", ["k"]).include(["v"])).unwrap();
    scene.compact().unwrap();
    events.push(event(START, &events[777].k, -1));
    scene.write(&events[ROWS as usize..]);

    let lookup = all().filter(col("k").eq(&events[777].k));
    let answer = scene.query(&lookup.clone().select(["ts", "v"]).order_by("ts")).unwrap();
    let mut expected: Vec<_> = events.iter().filter(|e| e.k == events[777].k).map(|e| (e.ts, e.v)).collect();
    expected.sort();
    assert_eq!(answer.rows::<(_, i64)>().unwrap(), expected);
    assert_eq!(answer.explain().steps[0].kind, SourceKind::CoveringIndex);
    assert!(answer.reads().iter().map(|reads| reads.rows_read).sum::<u64>() < 3_000, "{}", answer.explain());
    assert_eq!(scene.explain(&lookup).unwrap().unused[0].reason, r#"it lacks column "x""#);

    scene.t().drop_covering_index("by_k").unwrap();
    assert_eq!(scene.sources(&lookup.select(["v"])), ["t"]);
}

#[test]
fn the_bloom_filter_works_by_itself() {
    let (mut words, mut others) = (BloomFilter::new(1_000, 0.01).unwrap(), BloomFilter::new(1_000, 0.01).unwrap());
    words.insert("oslo");
    others.insert(&42_i64);
    others.insert(&b"\x00\x01"[..]);
    words.union(&others).unwrap();
    let copy = BloomFilter::from_bytes(&words.to_bytes()).unwrap();
    assert!(copy.might_contain("oslo") && copy.might_contain(&42_i64) && copy.might_contain(&b"\x00\x01"[..]));
    assert!(!copy.might_contain("bergen") && copy.fill() > 0.0 && copy.estimated_rate() < 0.01);
}
