//! Listings in the order of other columns than they show, and a page at a time.

use furldb::{ColumnType, Cursor, Metric, Query, TableDef, Value, col};

use crate::scene::*;

/// Five times, so nearly all are equal, and rows that are wholly alike.
fn ties() -> Vec<Event> {
    (0..300)
        .map(|n| event(START + MINUTE * (n % 5), ["a", "b"][n as usize % 2], scatter(n.into()) as i64 % 9))
        .collect()
}

/// The rows of all pages. The cursor travels as text, and `between` runs after each page.
fn paged(scene: &Scene, query: &Query, rows: usize, mut between: impl FnMut()) -> Vec<String> {
    let mut found = Vec::new();
    let mut cursor: Option<Cursor> = None;
    loop {
        let page = scene.page(query, rows, cursor.as_ref()).unwrap();
        found.extend(lines(&page.answer));
        let Some(next) = page.next else { return found };
        assert_eq!(lines(&page.answer).len(), rows);
        cursor = Some(next.to_string().parse().unwrap());
        between();
    }
}

#[test]
fn a_listing_is_ordered_by_a_column_that_it_leaves_out() {
    let scene = Scene::new(t());
    scene.write(&[event(day(1), "a", 3), event(day(2), "b", 1), event(day(0), "c", 2)]);
    assert_eq!(scene.rows(&all().select(["v"]).order_by("ts")), ["2", "3", "1"]);
    assert_eq!(scene.rows(&all().select(["v"]).order_by_desc("k").limit(2)), ["2", "1"]);
}

#[test]
fn pages_give_each_row_once_while_rows_are_added_before_the_cursor_and_merged() {
    for rows in [1, 7, 60, 300] {
        let (scene, mut events) = (Scene::new(t()), ties());
        events.chunks(70).for_each(|part| _ = scene.write(part));
        let query = all().select(["v"]).order_by_desc("ts");
        let found = paged(&scene, &query, rows, || {
            scene.write(&[event(day(1), "a", 100)]);
            scene.wait_for_merges().unwrap();
        });
        events.sort_by_key(|event| (std::cmp::Reverse(event.ts), event.v));
        assert_eq!(found, Vec::from_iter(events.iter().map(|event| event.v.to_string())));
    }
}

#[test]
fn nulls_and_nans_are_paged_in_either_direction() {
    let scene = Scene::new(TableDef::new("t", "ts").column("x", ColumnType::Float64));
    let values = [Value::Null, f64::NAN.into(), 1.5.into(), f64::NEG_INFINITY.into()];
    let mut transaction = scene.transaction();
    values.iter().cycle().take(12).for_each(|x| transaction.insert_values("t", &[START.into(), x.clone()]).unwrap());
    transaction.commit().unwrap();
    for query in [all().select(["x"]).order_by("x"), all().select(["x"]).order_by_desc("x")] {
        assert_eq!(paged(&scene, &query, 2, || {}), scene.rows(&query));
    }
}

#[test]
fn what_cannot_be_paged_is_refused() {
    let scene = Scene::new(t());
    scene.write(&ties());
    refused(scene.page(&all(), 5, None), &["order"]);
    refused(scene.page(&all().group_by(col("k")).metric(Metric::count()).order_by("k"), 5, None), &["listing"]);
    refused("zz".parse::<Cursor>(), &["not a cursor"]);
    let cursor = scene.page(&all().order_by("ts"), 5, None).unwrap().next;
    refused(scene.page(&all().select(["v"]).order_by("ts"), 5, cursor.as_ref()), &["another query"]);
}
