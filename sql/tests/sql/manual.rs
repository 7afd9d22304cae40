//! The SQL in the manual.

use crate::harness::{Harness, Way};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_block_runs_in_order() {
    let (mut harness, manual) = (Harness::new(Way::Direct), std::fs::read_to_string("../docs/sql.md").unwrap());
    let blocks: Vec<_> = manual.split("```sql\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(blocks.len() > 5);
    for block in blocks {
        harness.run(&block.replace(" TO '", &format!(" TO '{}", harness.path("")))).await;
    }
    assert_eq!(harness.text("SHOW TABLES").await, "", "the manual ends by dropping what it made");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_examples_of_the_other_pages_run() {
    for page in ["expressions", "json", "time-series", "lookups", "recipes"] {
        let mut harness = Harness::new(Way::Direct);
        harness.run("CREATE TABLE readings (ts TIMESTAMP, device VARCHAR) WITH (time = 'ts')").await;
        let page = std::fs::read_to_string(format!("../docs/{page}.md")).unwrap();
        for rest in page.split("```sql\n").skip(1) {
            harness.run(rest.split("```").next().unwrap()).await;
        }
    }
}
