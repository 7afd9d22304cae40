//! Sketches in a `BYTEA` column, where an `INSERT` or a load of a file can put them. The engine would count them.

use datafusion::arrow::array::AsArray;
use furldb::plumbing::parts::Function;
use furldb::sketch::Hll;
use furldb::{ColumnType, Query, col};

use super::{Term, Translated, Translation};

impl Translation {
    /// Declines a distinct count of such a column, for DataFusion to unite the sketches. It goes by the first value.
    pub(super) fn check_sketches(&self) -> Translated<()> {
        let table = &self.request.table;
        for term in self.request.terms() {
            if let Term::Metric(metric, _) = term
                && let (Function::Hll { .. }, Some(input), _) = metric.parts()
                && let Some(column) = input.as_column().and_then(|name| table.find_column(name))
                && column.column_type == ColumnType::Bytes
                && column.hll_precision.is_none()
                && self.may_hold_sketches(&column.name)
            {
                return Err(format!("column {:?} holds sketches, so it needs the type HLL", column.name));
            }
        }
        Ok(())
    }

    fn may_hold_sketches(&self, column: &str) -> bool {
        let table = &self.request.table;
        let Some(local) = self.source.as_local() else {
            // Workers are not asked. A view that counts the column shows that it is meant to be counted.
            return !table
                .rollups
                .iter()
                .flat_map(|rollup| &rollup.metrics)
                .any(|metric| matches!(metric.parts(), (Function::Hll { .. }, Some(input), _) if input.as_column() == Some(column)));
        };
        let first = Query::on(&table.name).select([column]).filter(col(column).is_not_null()).limit(1);
        // What fails here is for the query itself to report.
        let batches = local.snapshot.stream(&first).into_iter().flatten().flatten();
        batches
            .into_iter()
            .any(|batch| batch.column(0).as_binary_opt::<i32>().into_iter().flatten().flatten().any(Hll::is_image))
    }
}
