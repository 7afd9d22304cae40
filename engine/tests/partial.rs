//! Partials of several databases, combined, against one database with all their rows.

use std::sync::Arc;

use furldb::arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch};
use furldb::arrow::schema::DataType;
use furldb::{
    ColumnType, Database, Error, Filter, Grain, Metric, Query, Result, Rollup, Routing, SplitQuery, TableDef,
    Timestamp, Value, col, limits,
};
use tempfile::TempDir;

fn bare() -> TableDef {
    TableDef::new("t", "ts").column("k", ColumnType::String)
}

fn union() -> TableDef {
    bare().column("v", ColumnType::Int64).column("note", ColumnType::String)
}

fn database(table: TableDef, rows: impl Iterator<Item = i64>) -> Result<(Database, TempDir)> {
    let folder = tempfile::tempdir().expect("a folder");
    let (database, width) = (Database::open(folder.path())?, table.columns.len());
    database.declare(table)?;
    let mut transaction = database.transaction();
    for row in rows {
        let key = if row % 11 == 0 { Value::Null } else { format!("key {}", row * 7 % 13).into() };
        // The first shard has no column for notes, and the second one refuses a NULL value.
        let note = if row % 3 == 0 { Value::Null } else { format!("note {}", row % 9000).into() };
        let value = if row % 3 != 1 && row % 5 == 0 { Value::Null } else { (row * 31 % 1009 - 300).into() };
        transaction.insert_values("t", &[Timestamp::from_seconds(row * 10).into(), key, value, note][..width])?;
    }
    transaction.commit()?;
    database.wait_for_merges()?;
    Ok((database, folder))
}

fn shards() -> Result<Vec<(Database, TempDir)>> {
    let hourly = Rollup::new("hourly").by(["k"]).every(Grain::HOUR).metrics([Metric::avg("v"), Metric::count()]);
    let tables = [
        bare().column("v", ColumnType::Int64),
        bare().required_column("v", ColumnType::Int64).column("note", ColumnType::String).rollup(hourly),
        union().order_by(["k"]),
    ];
    tables.into_iter().zip(0..).map(|(table, first)| database(table, (first..30_000).step_by(3))).collect()
}

fn partials(shards: &[(Database, TempDir)], split: &SplitQuery) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for (shard, _) in shards {
        batches.extend(shard.snapshot()?.partial(split)?.collect::<Result<Vec<_>>>()?);
    }
    Ok(batches)
}

fn combined(split: &SplitQuery, batches: &[RecordBatch]) -> Result<RecordBatch> {
    let mut combiner = split.combiner()?;
    batches.iter().try_for_each(|batch| combiner.add(batch))?;
    combiner.finish()
}

fn metrics() -> Vec<Metric> {
    vec![
        Metric::count(),
        Metric::count_values("v"),
        Metric::avg("v"),
        Metric::sum("v").filter(col("note").is_null()),
        Metric::min("note"),
        Metric::first("note"),
        Metric::last("v"),
        Metric::quantile("v", 0.9),
        Metric::approx_distinct("note"),
        Metric::might_contain("note", "note 5"),
    ]
}

#[test]
fn combined_partials_equal_one_database() -> Result<()> {
    let (shards, (whole, _folder)) = (shards()?, database(union(), 0..30_000)?);
    let on = || Query::on("t");
    let distinct = [Metric::count_distinct("note"), Metric::count_distinct("v").filter(col("v").gt(0))];
    for query in [
        on().metrics(metrics()),
        on().metrics(metrics()).filter(col("k").eq("absent")),
        on().group_by("k").bucket(Grain::Day).metrics(metrics()),
        on().group_by("note").group_by("k").metric(Metric::count()).memory_limit(8 << 20),
        on().group_by("k").metrics(distinct.clone()).metric(Metric::avg("v")),
        on().metrics(distinct),
        on().group_by("v").metric(Metric::count()).order_by_desc("count").limit(7),
        on().group_by("k").filter(col("note").starts_with("note 12")),
    ] {
        let split = SplitQuery::new(union(), query.clone())?;
        assert_eq!(combined(&split, &partials(&shards, &split)?)?, whole.query(&query)?.batches()[0], "{query:?}");
    }
    Ok(())
}

#[test]
fn a_shard_keeps_its_rollup_where_others_allow_null() -> Result<()> {
    let query = Query::on("t").metrics([Metric::avg("v"), Metric::count()]).routing(Routing::ForceRollups);
    let part = shards()?[1].0.snapshot()?.partial(&SplitQuery::new(union(), query)?)?;
    assert_eq!(part.reads()[0].rows_read, 0);
    assert!(part.reads()[1].rows_read > 0);
    Ok(())
}

#[test]
fn bad_partials_are_errors_and_never_panic() -> Result<()> {
    let query = Query::on("t").group_by("k").metrics(metrics()).metric(Metric::variance("v"));
    let split = SplitQuery::new(union(), query)?;
    let good = partials(&shards()?, &split)?.swap_remove(2);
    assert!(matches!(combined(&split, &[good.project(&[0, 1]).unwrap()]), Err(Error::Invalid(_))));
    let (rows, mut refused) = (good.num_rows(), 0);
    for at in 0..good.num_columns() {
        let mut columns = good.columns().to_vec();
        columns[at] = match columns[at].data_type() {
            DataType::Binary => Arc::new(BinaryArray::from_iter_values(vec![[0xff; 9]; rows])) as ArrayRef,
            _ => {
                Arc::new([Some(i64::MIN), Some(i64::MAX), None].into_iter().cycle().take(rows).collect::<Int64Array>())
            }
        };
        let bad = RecordBatch::try_new(good.schema(), columns).unwrap();
        refused += usize::from(combined(&split, &[good.clone(), bad.clone(), bad]).is_err());
    }
    assert!(refused >= 4, "the key and the three sketches are checked, and {refused} columns were");
    Ok(())
}

#[test]
fn a_combiner_keeps_to_the_memory_limit() -> Result<()> {
    let query = Query::on("t").group_by("note").metric(Metric::count());
    let batches = partials(&shards()?, &SplitQuery::new(union(), query.clone())?)?;
    let small = SplitQuery::new(union(), query.memory_limit(50_000))?;
    assert!(matches!(combined(&small, &batches), Err(Error::OutOfMemory(50_000))));
    Ok(())
}

#[test]
fn a_clashing_type_is_refused() -> Result<()> {
    let (database, _folder) = database(union(), 0..1)?;
    let split = SplitQuery::new(bare().column("v", ColumnType::Float64), Query::on("t").metric(Metric::sum("v")))?;
    let error = database.snapshot()?.partial(&split).expect_err("an error").to_string();
    assert!(error.contains(r#"column "v" of table "t" has type"#), "{error}");
    Ok(())
}

#[test]
fn the_depth_that_a_filter_claims_is_not_believed() -> Result<()> {
    let mut filter = serde_json::to_value(col("v").is_null()).unwrap();
    for _ in 0..=limits::FILTER_DEPTH {
        filter = serde_json::json!({"node": {"Not": filter}, "depth": 0});
    }
    let query = Query::on("t").filter(serde_json::from_value::<Filter>(filter).unwrap());
    assert!(SplitQuery::new(union(), query).err().expect("an error").to_string().contains("nested more than"));
    Ok(())
}
