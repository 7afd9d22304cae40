//! What a worker can run as it was meant runs there, and the rest on the coordinator.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};
use furldb_sql::Session;

use super::*;

/// The part of a plan that is sent to workers.
async fn sent(cluster: &Cluster, sql: &str) -> String {
    let plan = answer(cluster, &format!("EXPLAIN {sql}")).await.expect("a plan");
    plan.split_once("── Stage").expect("a stage").1.into()
}

#[tokio::test]
async fn workers_run_what_survives_the_trip() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let cluster = cluster(&workers, options());
    for (sql, node) in [
        ("SELECT upper(k), v + 1 FROM t WHERE v % 7 IN (1, 2, 3, 4) AND reverse(k) LIKE '%1%'", "FilterExec"),
        ("SELECT v * x, corr(x, v), sum(v) FILTER (WHERE x > v) FROM t GROUP BY 1", "mode=FinalPartitioned"),
        ("SELECT count(*) FROM t a JOIN t b ON a.v = b.v AND a.ts < b.ts", "HashJoinExec"),
        ("SELECT k, rank() OVER (PARTITION BY k ORDER BY v), sum(v) OVER (PARTITION BY k ORDER BY v) FROM t", "Window"),
        ("SELECT k, CASE WHEN v > 0 THEN x END FROM t ORDER BY v * sin(x) LIMIT 3", "SortExec"),
    ] {
        assert_says(&sent(&cluster, sql).await, &[node]);
    }
    let lossy = "SELECT lag(v) IGNORE NULLS OVER (PARTITION BY k ORDER BY ts) FROM t WHERE v > sin(x)";
    let sent = sent(&cluster, lossy).await;
    assert!(sent.contains("FilterExec") && !sent.contains("Window"), "{sent}");
}

#[tokio::test]
async fn a_function_that_workers_lack_or_know_otherwise_runs_on_the_coordinator() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let cluster = cluster(&workers, options());
    for name in ["unchanged", "abs"] {
        let body = Arc::new(|arguments: &[datafusion::logical_expr::ColumnarValue]| Ok(arguments[0].clone()));
        let function = create_udf(name, vec![DataType::Int64], DataType::Int64, Volatility::Volatile, body);
        let mut builder = cluster.configure(Session::builder());
        builder.scalar_functions().get_or_insert_default().push(Arc::new(function));
        let sql = format!("SELECT min({name}(v)) AS least FROM t");
        let got = shown(cluster.execute(&mut Session::build(None, builder), &sql).await).await;
        assert_eq!(got.unwrap(), answer(&cluster, "SELECT min(v) AS least FROM t").await.unwrap());
    }
}

#[test]
fn the_longest_chain_of_operators_runs() {
    let folder = Folder::with_shards();
    let chain = vec!["v"; furldb_sql::limits::OPERATORS - 10].join(" - x + ");
    let chain = &chain[..chain.len() / 2].trim_end_matches([' ', '-', '+']);
    let sql = format!("SELECT max({chain}) AS most FROM t");
    assert_eq!(printed(&folder.ask(TOKEN, &folder.workers(&[]), &[&sql])), folder.csv(&sql));
}

#[test]
fn the_most_joins_run() {
    let folder = Folder::with_shards();
    let joins = (1..furldb_sql::limits::RELATIONS).map(|n| format!(" JOIN teams t{n} ON t{n}.k = t{}.k", n - 1));
    let sql = format!("SELECT count(*) AS n FROM teams t0{}", String::from_iter(joins));
    assert_eq!(printed(&folder.ask(TOKEN, &folder.workers(&[]), &[&sql])), "n\n15\n");
}
