//! Expressions in queries and rollups: which rollup serves them, what they cost in memory, and what fails.

use std::collections::BTreeMap;

use furldb::{
    ColumnDef, ColumnType, Error, Expr, Grain, Metric, Part, Query, Rollup, Routing, SplitQuery, TableDef, Timestamp,
    Value, col, limits, lit, rows_of, when,
};
use jiff::tz::TimeZone;

use crate::scene::*;

const ZONES: [&str; 3] = ["America/St_Johns", "Asia/Kolkata", "Pacific/Auckland"];

#[derive(Clone)]
struct Order {
    ts: Timestamp,
    customer: String,
    zone: &'static str,
    quantity: i64,
    returned: Option<i64>,
    cents: i64,
}

fn decimal(units: i128, scale: u8) -> Value {
    Value::Decimal { units, scale }
}

fn table() -> TableDef {
    TableDef::new("t", "ts")
        .column("customer", ColumnType::String)
        .column("zone", ColumnType::String)
        .column("quantity", ColumnType::Int64)
        .column("returned", ColumnType::Int64)
        .column("price", ColumnType::Decimal { precision: 18, scale: 2 })
        .column("shipped", ColumnType::Timestamp)
}

/// An order every ten minutes, over the end of February and the changes of the clocks on 10 March.
fn orders(count: u32) -> Vec<Order> {
    let order = |number: u32| {
        let drawn = scatter(number.into());
        Order {
            ts: at("2024-02-26") + MINUTE * 10 * number,
            customer: ["Ada", "BOB", "cy", "ADA", "Bob", "Cy"][drawn as usize % 6].into(),
            zone: ZONES[drawn as usize % 3],
            quantity: (drawn / 7 % 10) as i64,
            returned: (!drawn.is_multiple_of(11)).then_some((drawn / 100 % 6) as i64),
            cents: (drawn / 1000 % 5000) as i64,
        }
    };
    (0..count).map(order).collect()
}

fn write(scene: &Scene, orders: &[Order]) {
    let mut transaction = scene.transaction();
    for Order { ts, customer, zone, quantity, returned, cents } in orders.iter().cloned() {
        let shipped = ts + DAY * quantity as u32;
        let price = decimal(cents.into(), 2);
        let row = [ts.into(), customer.into(), zone.into(), quantity.into(), returned.into(), price, shipped.into()];
        transaction.insert_values("t", &row).unwrap();
    }
    transaction.commit().unwrap();
}

/// Three weeks of orders, which are rolled up.
fn shop(rollups: impl IntoIterator<Item = Rollup>) -> (Scene, Vec<Order>) {
    let scene = Scene::new(rollups.into_iter().fold(table(), TableDef::rollup));
    let orders = orders(21 * 144);
    orders.chunks(1500).for_each(|some| write(&scene, some));
    scene.compact().unwrap();
    (scene.reopen(), orders)
}

fn by_day() -> Rollup {
    Rollup::new("r").every(Grain::Day).metric(Metric::count())
}

fn revenue() -> Metric {
    Metric::sum(col("quantity") * col("price"))
}

/// The answer that the rollup `r` gives alone, which must be that of the raw rows.
#[track_caller]
fn served(scene: &Scene, query: Query) -> Vec<String> {
    let rows = scene.rows_from("r", &query);
    assert_eq!(rows, scene.rows(&query.routing(Routing::ForbidRollups)));
    rows
}

fn count_of(orders: &[Order], wanted: impl Fn(&Order) -> bool) -> [String; 1] {
    [orders.iter().filter(|order| wanted(order)).count().to_string()]
}

/// A line for each key, with the total of its numbers.
fn totals_by<K: Ord>(pairs: impl Iterator<Item = (K, i64)>, line: impl Fn(K, i64) -> String) -> Vec<String> {
    let mut totals = BTreeMap::new();
    for (key, number) in pairs {
        *totals.entry(key).or_insert(0) += number;
    }
    totals.into_iter().map(|(key, total)| line(key, total)).collect()
}

fn in_zone(time: Timestamp, zone: &str) -> jiff::civil::DateTime {
    TimeZone::get(zone).unwrap().to_datetime(jiff::Timestamp::from_microsecond(time.micros()).unwrap())
}

#[test]
fn operands_and_comparisons_match_either_way_round() {
    let kept = col("returned").lt(col("quantity"));
    let (scene, orders) = shop([by_day().filter(kept).metric(revenue())]);
    let is_kept = |order: &&Order| order.returned.is_some_and(|returned| returned < order.quantity);
    let cents: i64 = orders.iter().filter(is_kept).map(|order| order.quantity * order.cents).sum();
    for filter in [col("quantity").gt(col("returned")), !col("returned").ge(col("quantity"))] {
        let query = all().filter(filter).metric(Metric::sum(col("price") * col("quantity")));
        assert_eq!(served(&scene, query), [decimal(cents.into(), 2).to_string()]);
    }
    let wider = all().filter(col("quantity").ge(col("returned"))).metric(revenue());
    assert_eq!(scene.sources(&wider.routing(Routing::ForceRollups)), ["t"]);
}

#[test]
fn a_sum_of_ones_and_a_filtered_count_serve_each_other() {
    let spellings = [
        Metric::sum(when(col("returned").gt(2), 1).otherwise(0)),
        Metric::count().filter(col("returned").ge(3)),
        Metric::count_values(when(col("returned").gt(2), 1).end()),
    ];
    for kept in spellings.clone() {
        let (scene, orders) = shop([Rollup::new("r").every(Grain::Day).metric(kept)]);
        for asked in spellings.clone() {
            assert_eq!(served(&scene, all().metric(asked)), count_of(&orders, |order| order.returned > Some(2)));
        }
        assert_eq!(scene.rows(&all().time_range(day(0)..).metrics(spellings.clone())), ["NULL 0 0"]);
    }
}

#[test]
fn any_expression_over_dimensions_is_served() {
    let (scene, orders) = shop([by_day().by([col("customer").lower(), col("quantity")])]);
    let initial = col("customer").lower().substr(1, 1).upper().concat(col("quantity") / 5);
    let query = all().filter((col("quantity") % 2).eq(1)).group_by(initial).metric(Metric::sum(col("quantity") * 2));
    let key = |order: &Order| format!("{}{}", order.customer[..1].to_uppercase(), order.quantity / 5);
    let odd = orders.iter().filter(|order| order.quantity % 2 == 1).map(|order| (key(order), order.quantity * 2));
    assert_eq!(served(&scene, query), totals_by(odd, |key, total| format!("{key:?} {total}")));
    let metrics = [Metric::count_distinct(col("customer").lower()), Metric::max(col("quantity").least(7) - 1)];
    assert_eq!(served(&scene, all().metrics(metrics)), ["3 6"]);
}

#[test]
fn a_dimension_that_is_a_bucket_of_another_time_can_be_tested() {
    let month = || col("shipped").bucket(Grain::Month);
    let (scene, orders) = shop([by_day().by([month()])]);
    let query = all().filter(month().eq(at("2024-03-01"))).metric(Metric::count());
    assert_eq!(served(&scene, query), count_of(&orders, |it| it.ts + DAY * it.quantity as u32 >= at("2024-03-01")));
}

#[test]
fn a_dimension_that_is_a_flag_or_a_condition_answers_that_condition() {
    let bulk = || col("quantity").ge(8);
    let flag = || when(bulk(), 1).otherwise(0);
    for dimension in [flag(), bulk().into()] {
        let (scene, orders) = shop([by_day().by([dimension])]);
        let expected = count_of(&orders, |order| order.quantity >= 8);
        assert_eq!(served(&scene, all().metric(Metric::sum(flag()))), expected);
        assert_eq!(served(&scene, all().filter(bulk()).metric(Metric::count())), expected);
    }
}

#[test]
fn hours_serve_a_heat_map_of_weekdays_by_hours() {
    for zone in ["UTC", "Europe/Berlin", "America/New_York", "America/St_Johns", "Asia/Kolkata"] {
        let is_off_the_hour = ZONES.contains(&zone);
        let hours = || Rollup::new("r").every(Grain::HOUR).metric(Metric::count());
        let in_utc = Rollup::new("utc").every(Grain::HOUR).metric(Metric::count());
        let (scene, orders) = shop([if is_off_the_hour { hours().in_zone(zone) } else { hours() }, in_utc]);
        let part = |part| col("ts").part_in(part, zone);
        let query = all().group_by(part(Part::DayOfWeek)).group_by(part(Part::Hour)).metric(Metric::count());
        let shown = orders.iter().map(|order| in_zone(order.ts, zone));
        let cells = shown.map(|time| ((time.weekday().to_sunday_zero_offset(), time.hour()), 1));
        let expected = totals_by(cells, |(weekday, hour), count| format!("{weekday} {hour} {count}"));
        assert_eq!(served(&scene, query.clone()), expected, "{zone}");
        assert_eq!(scene.rows(&query.routing(Routing::Only("utc".into()))), expected, "{zone}");
    }
}

#[test]
fn each_customer_has_the_months_of_their_own_zone() {
    let month = || col("ts").bucket_in(Grain::Month, col("zone"));
    let (scene, mut orders) = shop([Rollup::new("r").by([col("zone"), month()]).metric(revenue())]);
    let late = Order { ts: at("2024-01-31 20:00"), zone: "Asia/Kolkata", quantity: 3, ..orders[0].clone() };
    write(&scene, std::slice::from_ref(&late));
    orders.push(late);
    scene.compact().unwrap();
    let start = |order: &Order| {
        let first = in_zone(order.ts, order.zone).date().first_of_month();
        TimeZone::get(order.zone).unwrap().to_timestamp(first.into()).unwrap()
    };
    let billed = orders.iter().map(|order| ((order.zone, start(order)), order.quantity * order.cents));
    let expected = totals_by(billed, |(zone, start), cents| format!("{zone:?} {start} {}", decimal(cents.into(), 2)));
    let query = all().group_by("zone").group_by(month()).metric(revenue());
    assert_eq!(served(&scene, query.clone()), expected);

    write(&scene, &[Order { zone: "Mars/Olympus", ..orders[0].clone() }]);
    scene.compact().unwrap();
    refused(scene.query(&query.clone().routing(Routing::ForbidRollups)), &["Mars/Olympus"]);
    assert!(matches!(scene.query(&query.clone().routing(Routing::ForceRollups)), Err(Error::Invalid(_))));
    assert_eq!(served(&scene, query.clone().filter(col("zone").is_in(ZONES))), expected);
    scene.t().delete(col("zone").starts_with("Mars")).unwrap();
    assert_eq!(served(&scene.reopen(), query), expected);
}

#[test]
fn a_suggested_rollup_is_accepted_and_serves_its_query() {
    let hour = col("ts").part_in(Part::Hour, "Asia/Kolkata");
    let queries = [
        all().group_by(col("customer").lower()).bucket(Grain::Day).metric(revenue()),
        all().filter(col("returned").lt(col("quantity"))).metric(Metric::avg(col("price") / 100)),
        all().filter((col("quantity") % 3).eq(1)).metric(Metric::count_distinct(col("customer").upper())),
        all().group_by(col("ts").part(Part::DayOfWeek)).group_by(hour).metric(Metric::count()),
        all().group_by(col("ts").bucket_in(Grain::Month, col("zone"))).metric(revenue()),
        all().group_by("zone").metric(Metric::sum(when(col("returned").gt(0), 1).otherwise(0))),
        all().metric(Metric::count_distinct(when(col("quantity").ge(8), col("customer")).end())),
        all().filter(col("quantity").ne(0)).metric(Metric::max(col("returned") / col("quantity"))),
    ];
    let (scene, _) = shop([]);
    for query in queries {
        let Some(suggestion) = scene.explain(&query).unwrap().suggestion else { panic!("none for {query:?}") };
        let statement = suggestion.statement;
        assert!(statement.starts_with("CREATE MATERIALIZED VIEW") && !statement.contains('\n'), "{statement}");
        let (name, expected) = (suggestion.rollup.name.clone(), scene.rows(&query));
        scene.t().add_rollup(suggestion.rollup).unwrap();
        scene.compact().unwrap();
        assert_eq!(scene.rows_from(&name, &query), expected, "{statement}");
        assert!(scene.explain(&query).unwrap().suggestion.is_none(), "{statement}");
        scene.t().drop_rollup(&name).unwrap();
    }
}

#[test]
fn a_suggestion_counts_the_buckets_of_any_time_and_freezes_no_range_of_times() {
    let (scene, _) = shop([]);
    // Three weeks of orders are shipped within 31 days.
    let by_month = all().group_by(col("shipped").bucket(Grain::Month)).metric(revenue());
    let rows = scene.explain(&by_month).unwrap().suggestion.unwrap().rows;
    assert!(rows <= 21 * 2, "{rows}");

    let recent = all().filter(col("shipped").gt(at("2024-03-10"))).metric(revenue());
    let rollup = scene.explain(&recent).unwrap().suggestion.unwrap().rollup;
    assert!(rollup.filter.is_none(), "{rollup:?}");
}

#[test]
fn a_why_not_gives_every_obstacle() {
    let (scene, _) = shop([by_day().by([col("customer").lower()]).filter(col("quantity").gt(col("returned")))]);
    let query = all().filter(col("zone").eq("UTC")).group_by(col("customer").upper());
    let query = query.group_by(col("ts").part(Part::Hour)).metrics([revenue(), Metric::max("price")]);
    let unused = scene.explain(&query).unwrap().unused.remove(0);
    for obstacle in ["quantity > returned", "\"customer\"", "\"zone\"", "grain (day)", "quantity * price", "max(price)"]
    {
        assert!(unused.reason.contains(obstacle), "{} lacks {obstacle}", unused.reason);
    }
}

#[test]
fn two_databases_answer_as_one() {
    let (whole, orders) = shop([]);
    let rollup = by_day().by([col("customer").lower()]).metric(revenue());
    let halves = [Scene::new(table().rollup(rollup)), Scene::new(table())];
    for (scene, orders) in halves.iter().zip(orders.chunks(2000)) {
        write(scene, orders);
        scene.compact().unwrap();
    }
    let wide = || col("price") * col("price") * 1_000_000_000_000i64;
    let label = || col("zone").split_part("/", 2).concat(col("quantity"));
    let queries = [
        all().group_by(col("customer").lower()).metric(revenue()),
        all().group_by(label()).metrics([Metric::max(wide()), Metric::sum(wide()), Metric::avg(col("price") * 2)]),
        all().group_by(wide()).metric(Metric::count_distinct(label())).order_by_desc(wide()).limit(50),
        all().filter(col("quantity").gt(100)).metric(Metric::sum(when(col("returned").gt(0), 1).otherwise(0))),
    ];
    for query in queries {
        let split = SplitQuery::new(table(), query.clone()).unwrap();
        let mut combiner = split.combiner().unwrap();
        for scene in &halves {
            for batch in scene.snapshot().unwrap().partial(&split).unwrap() {
                combiner.add(&batch.unwrap()).unwrap();
            }
        }
        assert_eq!(&[combiner.finish().unwrap()], whole.query(&query).unwrap().batches(), "{query:?}");
    }
}

/// Events of which every second has a long key of its own, in one segment.
fn many_texts(table: TableDef) -> (Scene, Vec<Event>) {
    let key = |number: u64| format!("{:x}/{}", scatter(number / 2), "Path".repeat(10));
    let events: Vec<_> = (0..20_000u32).map(|n| event(START + MINUTE * n, &key(n.into()), (n % 7).into())).collect();
    let scene = Scene::new(table);
    scene.write(&events);
    scene.compact().unwrap();
    (scene, events)
}

fn streamed<T: serde::de::DeserializeOwned>(scene: &Scene, query: &Query) -> Vec<T> {
    let batches = scene.snapshot().unwrap().stream(query).unwrap();
    batches.flat_map(|batch| rows_of::<T>(&batch.unwrap()).unwrap()).collect()
}

#[test]
fn computed_texts_that_outgrow_the_memory_limit_are_all_there() {
    let (scene, events) = many_texts(t());
    scene.t().delete(col("v").eq(3)).unwrap();
    let of_one_column: fn(&Event) -> String = |event| event.k.to_uppercase();
    let of_two: fn(&Event) -> String = |event| format!("{}{}", event.k, event.v);
    for (text, expected_text) in [(col("k").upper(), of_one_column), (col("k").concat(col("v")), of_two)] {
        let mut texts: Vec<_> = events.iter().filter(|it| it.v != 3 && it.v != 5).map(expected_text).collect();
        texts.sort();
        let groups: Vec<_> =
            texts.chunk_by(|left, right| left == right).map(|same| (same[0].clone(), same.len())).collect();
        let listed: Vec<_> = texts.iter().map(|text| (text.clone(),)).collect();
        for bytes in [limits::QUERY_BYTES, 200_000] {
            let base = || all().filter(col("v").ne(5)).memory_limit(bytes);
            let grouped = base().group_by(text.clone()).metric(Metric::count());
            assert!(streamed::<(String, usize)>(&scene, &grouped) == groups);
            let listing = base().select([text.clone()]);
            let mut unsorted = streamed::<(String,)>(&scene, &listing);
            unsorted.sort();
            assert!(unsorted == listed);
            assert!(streamed::<(String,)>(&scene, &listing.clone().order_by(text.clone())) == listed);
            assert_eq!(streamed::<(String,)>(&scene, &listing.order_by(text.clone()).limit(3)), listed[..3]);
            let metrics = [Metric::count(), Metric::count_distinct(text.clone()), Metric::max(text.clone())];
            let expected = (texts.len(), groups.len(), texts[texts.len() - 1].clone());
            assert_eq!(streamed::<(usize, usize, String)>(&scene, &base().metrics(metrics)), [expected]);
        }
    }
}

#[test]
fn a_rollup_keeps_many_computed_texts_through_a_delete() {
    let text = || col("k").extract("^[0-9a-f]+").concat(col("v"));
    let (scene, events) = many_texts(t().rollup(by_day().by([text()])));
    scene.t().delete((col("x") * 4).eq(2)).unwrap();
    let kept =
        events.iter().filter(|it| it.v != 2).map(|it| (format!("{}{}", it.k.split('/').next().unwrap(), it.v), 1));
    let expected = totals_by(kept, |text, count| format!("{text:?} {count}"));
    assert!(served(&scene.reopen(), all().group_by(text()).metric(Metric::count())) == expected);
}

#[test]
fn very_many_groups_by_a_computed_key() {
    let events: Vec<_> = (0..140_000u32).map(|n| event(START + MINUTE * n, "a", scatter(n.into()) as i64)).collect();
    let scene = Scene::new(t());
    for events in events.chunks(70_000) {
        scene.write(events);
    }
    let mut expected = BTreeMap::new();
    for event in &events {
        *expected.entry(event.v % 300_000 * 1_000_003).or_insert(0) += event.v % 10;
    }
    let expected = Vec::from_iter(expected);
    let query = all().group_by(col("v") % 300_000 * 1_000_003).metric(Metric::sum(col("v") % 10));
    for query in [query.clone(), query.clone().metric(Metric::approx_distinct("ts")), query.memory_limit(500_000)] {
        let batches = scene.snapshot().unwrap().stream(&query).unwrap();
        let found = batches.flat_map(|batch| rows_of::<(i64, i64)>(&batch.unwrap().project(&[0, 1]).unwrap()).unwrap());
        assert!(found.eq(expected.iter().copied()));
    }
}

#[test]
fn expressions_work_up_to_the_limits_of_depth_and_size() {
    let nested = |levels: usize| (0..levels).fold(col("quantity"), |inner, _| inner + 1);
    let cases = |levels: usize| (0..levels).fold(col("quantity"), |inner, _| when(inner.ge(0), 1).otherwise(0));
    let doubled = |times: usize| (0..times).fold(col("quantity"), |inner, _| inner.clone() + inner);
    let (deepest, largest) = (limits::FILTER_DEPTH, limits::EXPRESSION_PARTS.ilog2() as usize - 1);
    let fitting = [nested(deepest), cases(deepest), doubled(largest)].map(Metric::max);
    let (scene, _) = shop([by_day().metrics(fitting.clone())]);
    assert_eq!(served(&scene, all().metrics(fitting)), [format!("{} 1 {}", 9 + deepest, 9 << largest)]);
    for excessive in [nested(deepest + 1), nested(100_000), cases(deepest + 1), doubled(largest + 1), doubled(200)] {
        refused(scene.query(&all().group_by(excessive.clone())), &["at most 64 levels and 10000 parts"]);
        refused(scene.t().add_rollup(Rollup::new("other").by([excessive.clone()])), &["64 levels"]);
        refused(scene.t().delete(excessive.eq(1)), &["64 levels"]);
    }
}

#[test]
fn conditions_that_are_values_can_be_nested_deeply() {
    let nested = (0..40).fold(col("quantity").ge(5), |inner, _| Expr::from(inner).eq(true));
    let (scene, orders) = shop([]);
    match scene.query(&all().filter(nested).metric(Metric::count())) {
        Ok(answer) => assert_eq!(lines(&answer), count_of(&orders, |order| order.quantity >= 5)),
        refusal => refused(refusal, &["10000 parts"]),
    }
}

#[test]
fn evolve_adds_computed_metrics_and_refuses_a_changed_dimension() {
    let rollup = |dimension: Expr| by_day().by([dimension.named("who")]).metric(revenue());
    let (scene, orders) = shop([rollup(col("customer").lower())]);
    let before = scene.t().definition().unwrap();
    let same = table().rollup(rollup(col("customer").lower()));
    assert_eq!(scene.evolve(same).unwrap().definition().unwrap(), before);
    refused(scene.evolve(table().rollup(rollup(col("customer").upper()))), &["\"r\""]);

    let added = [Metric::sum(col("tax") * col("price")), Metric::sum(col("tax").coalesce(1))];
    let newer = table().column("tax", ColumnType::Int64).rollup(rollup(col("customer").lower()).metrics(added.clone()));
    scene.evolve(newer).unwrap();
    scene.compact().unwrap();
    assert_eq!(served(&scene.reopen(), all().metrics(added)), [format!("NULL {}", orders.len())]);
}

#[test]
fn a_metric_of_a_new_column_reaches_as_far_back_as_its_rollup() {
    let is_even = || (lit(100) / col("v").nullif(0) % 2).eq(0);
    let rollup = || by_day().by([col("v") * 2]).filter(is_even());
    let (scene, events) = Scene::with_history(t().retention(DAY * 2).rollup(rollup()), 6);
    let taxes = [Metric::sum(col("tax") * col("v")), Metric::count()];
    let newer = t().column("tax", ColumnType::Int64).retention(DAY * 2).rollup(rollup().metric(taxes[0].clone()));
    scene.evolve(newer).unwrap();
    let count = events.iter().filter(|event| event.v != 0 && 100 / event.v % 2 == 0).count();
    assert_eq!(scene.reopen().rows(&all().filter(is_even()).metrics(taxes)), [format!("NULL {count}")]);
}

#[test]
fn a_metric_with_a_filter_on_the_time_is_read_from_its_own_state() {
    let early = || Metric::count().filter(col("ts").lt(day(1) + HOUR));
    let (scene, events) = Scene::with_history(t().retention(DAY * 2).rollup(by_day().metric(early())), 6);
    let count = events.iter().filter(|event| event.ts < day(1) + HOUR).count();
    assert_eq!(scene.rows(&all().metric(early())), [count.to_string()]);
}

#[test]
fn a_rollup_with_no_grain_does_not_take_its_times_for_null() {
    let (scene, events) = Scene::with_history(t().rollup(Rollup::new("r").metric(Metric::count())), 1);
    let count = |metric| all().metric(metric).routing(Routing::ForceRollups);
    let everything = [events.len().to_string()];
    assert_eq!(scene.rows(&count(Metric::count()).filter(col("ts").is_not_null())), everything);
    assert_eq!(scene.rows(&count(Metric::count().filter(col("ts").is_not_null()))), everything);
    assert_eq!(scene.rows(&count(Metric::count()).filter(col("ts").is_null())), ["0"]);
}

#[test]
fn a_delete_by_an_expression_of_no_column_takes_only_the_rows_that_pass() {
    let (scene, events) = Scene::with_history(t().rollup(daily()), 3);
    let never = || when(lit(1).gt(2), 1).otherwise(0).eq(1);
    for filter in [never(), never().and(col("ts").ge(day(1) + HOUR))] {
        assert_eq!(scene.t().delete(filter).unwrap().deleted, 0);
    }
    refused(scene.t().delete((lit(1) / 0).eq(1)), &["division by zero"]);
    assert_eq!(scene.rows(&totals().routing(Routing::ForbidRollups)), totals_of(&events, |_| true));
    assert_eq!(scene.rows_from("daily", &totals()), totals_of(&events, |_| true));
}

#[test]
fn a_column_that_a_rollup_computes_with_cannot_be_dropped() {
    let users = [
        by_day().by([col("returned") % 2]),
        by_day().metric(Metric::sum(col("quantity") - col("returned"))),
        by_day().metric(Metric::max(when(col("returned").gt(0), "some").otherwise("none"))),
        by_day().filter(col("quantity").gt(col("returned"))),
    ];
    let scene = Scene::new(table());
    for rollup in users {
        scene.t().add_rollup(rollup).unwrap();
        refused(scene.t().drop_column("returned"), &["\"returned\"", "\"r\""]);
        scene.t().drop_rollup("r").unwrap();
    }
    scene.t().drop_column("returned").unwrap();
}

#[test]
fn a_rollup_fails_only_for_rows_that_fail_on_their_own() {
    let per_unit = || lit(100) / col("quantity");
    let per_return = || lit(100) / col("returned");
    let large = || col("price").gt(10);
    let scene =
        Scene::new(table().rollup(by_day().by([per_unit(), per_return()]).metric(Metric::count().filter(large()))));
    let mut transaction = scene.transaction();
    for (quantity, returned, cents) in [(Some(0), None, 0), (None, Some(0), 0), (Some(5), Some(5), 2000)] {
        let row =
            [START.into(), Value::Null, Value::Null, quantity.into(), returned.into(), decimal(cents, 2), Value::Null];
        transaction.insert_values("t", &row).unwrap();
    }
    transaction.commit().unwrap();
    scene.compact().unwrap();
    assert_eq!(served(&scene, all().filter(per_unit().gt(0).and(per_return().gt(0))).metric(Metric::count())), ["1"]);
    assert_eq!(served(&scene, all().metric(Metric::count().filter(large().and(per_unit().gt(0))))), ["1"]);
    for routing in [Routing::ForceRollups, Routing::ForbidRollups] {
        refused(scene.query(&all().group_by(per_unit()).routing(routing)), &["division by zero"]);
    }
}

#[test]
fn a_sum_of_a_float_dimension_overflows_to_infinity_as_that_of_raw_rows_does() {
    let scene = Scene::new(t().rollup(by_day().by(["x"])));
    scene.write(&vec![Event { x: -f64::MAX, ..event(START, "a", 1) }; 2]);
    scene.compact().unwrap();
    assert_eq!(served(&scene, all().metric(Metric::sum("x"))), ["-inf"]);
}

#[test]
fn a_product_past_64_bits_is_compared_with_any_constant() {
    let (scene, orders) = shop([]);
    scene.t().add_column(ColumnDef::new("rate", ColumnType::Decimal { precision: 18, scale: 18 })).unwrap();
    let half = || col("price") * col("rate").coalesce(decimal(5, 1));
    let count = |filter| scene.rows(&all().filter(filter).metric(Metric::count()));
    let cents = orders[0].cents;
    assert_eq!(count(half().gt(10)), count_of(&orders, |order| order.cents > 2000));
    assert_eq!(count(half().le(10.005)), count_of(&orders, |order| order.cents <= 2001));
    assert_eq!(count(half().lt(f64::INFINITY)), count_of(&orders, |_| true));
    let listed = [decimal(i128::from(cents) * 5, 3), 0.into(), 1e300.into()];
    assert_eq!(count(half().not_in(listed)), count_of(&orders, |order| order.cents != cents && order.cents != 0));
}
