//! The least and greatest value of each part, and whether it has a NULL.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use furldb::plumbing::arrow_type;
use furldb::plumbing::outside::Condition;
use furldb::{ColumnDef, ColumnType, Query, Snapshot, TableDef, Value};

use super::{Builder, Entries, Kind, PART, Parts};
use crate::external::Result;

pub struct MinMax;

struct Bounds {
    least: MinAccumulator,
    greatest: MaxAccumulator,
    has_null: bool,
}

impl Kind for MinMax {
    fn define(&self, table: TableDef, columns: &[ColumnDef]) -> TableDef {
        let of = columns[0].column_type;
        table.column("least", of).column("greatest", of).required_column("has_null", ColumnType::Boolean)
    }

    fn builder(&self, columns: &[ColumnDef]) -> Result<Box<dyn Builder>> {
        let of = arrow_type(columns[0].column_type);
        Ok(Box::new(Bounds {
            least: MinAccumulator::try_new(&of)?,
            greatest: MaxAccumulator::try_new(&of)?,
            has_null: false,
        }))
    }

    fn probe(&self, snapshot: &Snapshot, table: &str, condition: &Condition) -> Result<Option<Parts>> {
        let mut parts = Parts::new();
        for row in snapshot.query(&Query::on(table).select([PART, "least", "greatest", "has_null"]))?.values() {
            let [Value::Timestamp(part), least, greatest, Value::Boolean(has_null)] = &row[..] else { return Ok(None) };
            if (*has_null && condition.passes_null())
                || (*least != Value::Null && condition.may_pass_between(least, greatest)?)
            {
                parts.insert(*part as u64);
            }
        }
        Ok(Some(parts))
    }
}

impl Builder for Bounds {
    fn add(&mut self, columns: &[ArrayRef], _: &mut Entries) -> Result<()> {
        self.has_null |= columns[0].null_count() > 0;
        self.least.update_batch(columns)?;
        Ok(self.greatest.update_batch(columns)?)
    }

    fn finish(&mut self, out: &mut Entries) -> Result<()> {
        out.append([
            ("least", self.least.evaluate()?.to_array()?),
            ("greatest", self.greatest.evaluate()?.to_array()?),
            ("has_null", Arc::new(BooleanArray::from(vec![self.has_null])) as ArrayRef),
        ])
    }
}
