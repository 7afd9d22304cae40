//! Tables that were declared in Rust, as SQL shows them.

use std::time::Duration;

use furldb::{
    ColumnType, CoveringIndex, Grain, IndexKind, Metric, Query, Rollup, Routing, TableDef, Timestamp, Value, col,
};

use crate::harness::{Harness, Way};

const DAY: Duration = Duration::from_secs(86_400);

fn metrics() -> Vec<Metric> {
    let rows = [
        col("PM2.5").gt(f64::NEG_INFINITY).and(col("PM2.5").ne(f64::NAN)).or(col("order").lt(-7.5)),
        col("it's \"k\"").is_in(["''", "a\\'b", "; DROP"]).and(!col("it's \"k\"").starts_with("50%_\\")),
        col("it's \"k\"").matches("^a.b$").or(col("it's \"k\"").ilike("%x_")),
        col("price").between(Value::Decimal { units: -5, scale: 2 }, 10).and(col("order").not_in([0; 0])),
        col("bytes").starts_with(&[1, 255][..]).or(col("up").eq(true)).or(col("big").eq(u64::MAX)),
        col("up").is_not_null().and(col("order").not_in([Some(1), None])),
    ];
    let plain = [
        Metric::count_values("up"),
        Metric::sum("price").named("Total"),
        Metric::avg("big"),
        Metric::first("PM2.5"),
        Metric::last("it's \"k\""),
        Metric::variance("order"),
        Metric::stddev_pop("price"),
        Metric::quantile("PM2.5", 0.5),
        Metric::quantile("PM2.5", 0.99),
        Metric::approx_distinct("order").precision(10),
        Metric::hll_image("users"),
        Metric::bloom("bytes").bloom_size(500, 0.001),
        Metric::bloom_fill("order"),
        Metric::might_contain("PM2.5", 2),
    ];
    rows.map(|rows| Metric::count().filter(rows)).into_iter().chain(plain).collect()
}

fn awkward() -> TableDef {
    let zoned =
        Rollup::new("hourly").by(["order", "up"]).every("15 minutes".parse().unwrap()).in_zone("Asia/Kathmandu");
    TableDef::new("Odd table", "Time, UTC")
        .required_column("it's \"k\"", ColumnType::String)
        .column("PM2.5", ColumnType::Float64)
        .column("order", ColumnType::Int64)
        .column("big", ColumnType::UInt64)
        .column("price", ColumnType::Decimal { precision: 10, scale: 2 })
        .column("up", ColumnType::Boolean)
        .column("bytes", ColumnType::Bytes)
        .hll_column("users", 12)
        .order_by(["it's \"k\"", "order"])
        .index("PM2.5", IndexKind::bloom(1e-6))
        .index("order", IndexKind::value_set(7))
        .covering_index(CoveringIndex::new("by price", ["price"]).include(["up"]))
        .retention(3_650 * DAY)
        .accept_future(Duration::from_millis(1_500))
        .event_key(["order", "PM2.5"], DAY)
        .rollup(zoned.metrics(metrics()).retention(7_000 * DAY).comment("not SQL"))
        .rollup(Rollup::new("recent").filter(col("Time, UTC").ge(Timestamp::from_micros(-1))).metric(Metric::count()))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn show_create_makes_the_same_tables_again() {
    let (mut first, mut second) = (Harness::new(Way::Direct), Harness::new(Way::Direct));
    let other = TableDef::new("other", "ts")
        .keep_raw(false)
        .rollup(Rollup::new("hourly").every(Grain::HOUR).metric(Metric::count()));
    for table in [awkward(), other] {
        first.database.declare(table).unwrap();
    }
    let show = "SHOW CREATE TABLE \"Odd table\"";
    second.run(&(first.text(show).await + &first.text("SHOW CREATE TABLE other").await)).await;
    assert_eq!(second.text(show).await, first.text(show).await);
    assert_eq!(
        second.text("SHOW TABLES").await,
        "Odd table table\nOdd table.hourly view\nother table\nother.hourly view\nrecent view"
    );
    assert!(second.error("SELECT * FROM hourly").await.contains("several tables"));

    let (mut remade, mut declared) = ((*second.database.tables().unwrap()[0]).clone(), awkward());
    let frame =
        |rollup: Rollup| (rollup.name, rollup.dimensions, rollup.grain, rollup.zone, rollup.retention, rollup.filter);
    assert!(remade.rollups.drain(..).map(frame).eq(declared.rollups.drain(..).map(frame)));
    assert_eq!(remade, declared);

    let row = r#"INSERT INTO "Odd table" VALUES (now(), 'a', 2, 1, 3, 4.25, true, X'01ff02', NULL)"#;
    let view = r#"SELECT "order", "Total", "might_contain_PM2.5", "count", count_5 FROM "Odd table.hourly""#;
    for harness in [&mut first, &mut second] {
        assert_eq!(harness.text(&format!("{row}; {view}")).await, "1 4.25 true 1 1");
        let query = Query::on("Odd table").metrics(metrics()).routing(Routing::Only("hourly".into()));
        let plan = harness.database.explain(&query).unwrap();
        assert!(plan.steps.iter().any(|step| step.name == "hourly"), "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sketches_have_the_same_bytes_whoever_makes_them() {
    let mut harness = Harness::new(Way::Direct);
    let script = "
        CREATE TABLE t (ts TIMESTAMP, k VARCHAR, v BIGINT, u BIGINT UNSIGNED, x DOUBLE, d DECIMAL(12, 3), b BOOLEAN, y BYTEA)
          WITH (time = 'ts');
        INSERT INTO t SELECT to_timestamp(n), 'k' || n, n - 9000, n, (n - 9000) / 7.0, n / 8.0, n % 2 = 0, CAST('y' || n AS BYTEA)
          FROM range(20000) AS numbers (n)";
    harness.run(script).await;
    for column in ["ts", "k", "v", "u", "x", "d", "b", "y"] {
        let quantile =
            if "vuxd".contains(column) { format!("approx_quantile({column}, 0.3)") } else { "count(*)".into() };
        let sql = format!(
            "SELECT hll_sketch({column}), approx_distinct({column}, 11), bloom_filter_agg({column}, 999), {quantile} FROM t"
        );
        let engine = harness.run(&format!("SET furl.pushdown = true; {sql}")).await;
        assert!(engine == harness.run(&format!("SET furl.pushdown = false; {sql}")).await, "{column}");
    }
}
