//! The SQL in the guide to outside files.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, StringArray, TimestampMicrosecondArray};

use crate::{Setup, parquet};

#[test]
fn every_block_runs_in_order() {
    let mut setup = Setup::new();
    let file = parquet(
        [
            ("ts", Arc::new(TimestampMicrosecondArray::from(vec![0]))),
            ("clientip", Arc::new(StringArray::from(vec!["203.0.113.7"]))),
            ("request", Arc::new(StringArray::from(vec!["GET /"]))),
            ("status", Arc::new(Int64Array::from(vec![200]))),
        ],
        10,
    );
    setup.write("year=1970/a.parquet", file);
    let guide = std::fs::read_to_string("../docs/external.md").unwrap();
    let blocks = guide.split("```sql\n").skip(1).filter_map(|rest| rest.split("```").next());
    let rows: Vec<_> = blocks.map(|block| setup.rows(&block.replace("'logs/'", "'$/logs/'"))).collect();
    assert_eq!(
        rows,
        [vec![format!("1970-01-01T00:00:00Z|GET /|{}", setup.path("year=1970/a.parquet").display())], vec![]]
    );
}
