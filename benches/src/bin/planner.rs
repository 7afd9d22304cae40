//! Times each filter and metric at low and high selectivity and cardinality, with the planner's choice beside the best
//! forced plan; then times planning itself.

use std::time::Duration;

use furldb::{
    CoveringIndex, Database, Filter, Grain, IndexKind, Metric, Options, Query, Rollup, Routing, Timestamp, Value, col,
};
use furldb_benches::measure::median_within;
use furldb_benches::{Result, synthetic};

const ROWS: u64 = 4_000_000;
const PATIENCE: Duration = Duration::from_millis(20);

fn metrics() -> Vec<Metric> {
    vec![
        Metric::count(),
        Metric::avg("value"),
        Metric::max("value"),
        Metric::last("value"),
        Metric::stddev("value"),
        Metric::quantile("value", 0.99),
        Metric::approx_distinct("code"),
        Metric::might_contain("code", 7),
        Metric::count().filter(col("value").gt(900)).named("high"),
    ]
}

/// Each kind of filter, first passing few rows and then many.
fn filters() -> Vec<Filter> {
    let users = |count| (0..count).map(|user| format!("user-{user}"));
    let day = |day: i64| Timestamp::from_seconds(synthetic::START_SECONDS + day * 86_400 + 1_234);
    vec![
        col("user").eq("user-4242"),
        col("zone").eq("zone-3"),
        col("code").eq(7),
        col("zone").ne("zone-3"),
        col("user").is_in(users(10)),
        col("user").is_in(users(100_000).step_by(3)),
        col("user").not_in(users(10)),
        col("value").between(1.0, 1.5),
        col("value").gt(100),
        col("ts").between(day(3), day(4)),
        col("ts").between(day(3), day(40)),
        col("code").is_null(),
        col("code").is_not_null(),
        col("user").like("user-4242%"),
        col("user").like("user-1%"),
        col("user").ilike("%R-4242"),
        col("user").matches("[0-4]$"),
        col("code").satisfies(|code| *code == Value::Int64(7)),
        col("user").eq("user-7").or(col("code").eq(7).and(!col("zone").eq("zone-1"))),
    ]
}

/// Prints the query's time as planned and by the best forced plan, and returns their ratio.
fn compare(database: &Database, label: &str, query: &Query) -> Result<f64> {
    let first_source = |query: &Query| -> Result<String> { Ok(database.explain(query)?.steps.swap_remove(0).name) };
    let time = |query: &Query| median_within(PATIENCE, || Ok(database.query(query)?));
    let raw = query.clone().routing(Routing::ForbidRollups);
    let mut forced = vec![(time(&raw)?, "raw".into()), (time(&raw.skipping_indexes(false))?, "raw, no indexes".into())];
    for name in ["hourly", "daily", "by_user", "user_index"] {
        let only = query.clone().routing(Routing::Only(name.into()));
        if first_source(&only)? == name {
            forced.push((time(&only)?, String::from(name)));
        }
    }
    forced.sort_by(|left, right| left.0.total_cmp(&right.0));
    let (planned, (best, best_name)) = (time(query)?, &forced[0]);
    let label: String = label.chars().take(52).collect();
    println!(
        "{label:54}{:>9.3} ms {:12}{:>9.3} ms {best_name:16}{:>5.2}x",
        planned * 1e3,
        first_source(query)?,
        best * 1e3,
        planned / best
    );
    Ok(planned / best)
}

fn choices() -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open(&folder)?;
    let table = synthetic::table()
        .bloom("user")
        .index("code", IndexKind::INVERTED)
        .covering_index(CoveringIndex::new("user_index", ["user"]).include(["value"]))
        .rollup(Rollup::new("hourly").by(["zone", "code"]).every(Grain::HOUR).metrics(metrics()))
        .rollup(Rollup::new("daily").by(["zone"]).every(Grain::Day).metrics(metrics()))
        .rollup(Rollup::new("by_user").by(["user"]).every(Grain::Week).metrics(metrics()));
    let table = database.declare(table)?;
    (0..ROWS)
        .step_by(500_000)
        .try_for_each(|first| -> Result { Ok(table.append(&synthetic::batch(first..first + 500_000)?).map(drop)?) })?;
    table.compact()?;

    println!("{:54}{:>12} {:12}{:>12}", "", "planned", "", "best forced");
    let mut ratios = Vec::new();
    for filter in filters() {
        ratios.push(compare(
            &database,
            &filter.to_string(),
            &Query::on("events").filter(filter).metric(Metric::avg("value")),
        )?);
    }
    for metric in metrics().into_iter().chain([Metric::count_distinct("code")]) {
        for group in ["zone", "user"] {
            ratios.push(compare(
                &database,
                &format!("{metric} by {group}"),
                &Query::on("events").group_by(group).metric(metric.clone()),
            )?);
        }
    }
    println!(
        "worst of {} choices: {:.2}x the best forced plan",
        ratios.len(),
        ratios.iter().copied().fold(0.0, f64::max)
    );
    Ok(())
}

/// Planning is timed through `explain`, which also puts the plan into words.
fn planning() -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open_with(&folder, Options::default().background_merges(false))?;
    let grains = [Grain::HOUR, Grain::Day, Grain::Week, Grain::Month, Grain::Year];
    let rollups = grains
        .into_iter()
        .flat_map(|grain| ["zone", "code"].map(|by| Rollup::new(format!("{by} by {grain}")).by([by]).every(grain)));
    let table = database
        .declare(rollups.fold(synthetic::table(), |table, rollup| table.rollup(rollup.metric(Metric::avg("value")))))?;
    // Ninety fresh segments, and one that is rolled up into a segment of each rollup.
    table.append(&synthetic::batch(0..3_000_000)?)?;
    (3_000..3_090).try_for_each(|commit| -> Result {
        Ok(table.append(&synthetic::batch(commit * 1_000..(commit + 1) * 1_000)?).map(drop)?)
    })?;
    let stats = table.stats()?;
    let segments: usize = stats.sidecars.iter().chain([&stats.raw]).map(|source| source.segments.len()).sum();
    let since = Timestamp::from_seconds(synthetic::START_SECONDS + 1_234);
    let query = Query::on("events")
        .filter(col("zone").eq("zone-3"))
        .time_range(since..)
        .bucket(Grain::Day)
        .metric(Metric::avg("value"));
    let seconds = median_within(10 * PATIENCE, || Ok(database.explain(&query)?))?;
    println!("planning with 10 rollups and {segments} segments: {:.1} µs", seconds * 1e6);
    Ok(())
}

fn main() -> Result {
    choices()?;
    planning()
}
