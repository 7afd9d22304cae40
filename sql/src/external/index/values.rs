//! The distinct values of each part, NULL among them, sorted by value: a value set, or with no bound an inverted index.
//!
//! The engine runs the query's own test on them, so they serve whatever it can test.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use furldb::plumbing::arrow_type;
use furldb::plumbing::outside::Condition;
use furldb::{ColumnDef, ColumnType, Query, Snapshot, TableDef, col};

use super::{Builder, Entries, Kind, PART, Parts, part_numbers};
use crate::external::Result;

/// Set in the one row of a part that has more values than the bound.
const MANY: &str = "furl:many";
/// The values held for a part are handed on once they take this much. A value that is stored twice does no harm.
const HELD_BYTES: usize = 64 << 20;

pub struct Values {
    pub bound: Option<usize>,
}

struct Distinct {
    column: String,
    bound: usize,
    values: Box<dyn GroupValues>,
    scratch: Vec<usize>,
}

impl Kind for Values {
    fn define(&self, table: TableDef, columns: &[ColumnDef]) -> TableDef {
        let ColumnDef { name, column_type, .. } = &columns[0];
        table.column(name, *column_type).column(MANY, ColumnType::Boolean).order_by([name])
    }

    fn builder(&self, columns: &[ColumnDef]) -> Result<Box<dyn Builder>> {
        let ColumnDef { name, column_type, .. } = &columns[0];
        let schema = Arc::new(Schema::new(vec![Field::new(name, arrow_type(*column_type), true)]));
        let (values, bound) = (new_group_values(schema, &GroupOrdering::None)?, self.bound.unwrap_or(usize::MAX));
        Ok(Box::new(Distinct { column: name.clone(), bound, values, scratch: Vec::new() }))
    }

    fn probe(&self, snapshot: &Snapshot, table: &str, condition: &Condition) -> Result<Option<Parts>> {
        let query = Query::on(table).filter(condition.filter().or(col(MANY).eq(true))).group_by(PART);
        Ok(Some(snapshot.query(&query)?.batches().iter().flat_map(part_numbers).collect()))
    }

    fn is_exact(&self) -> bool {
        self.bound.is_none()
    }
}

impl Builder for Distinct {
    fn add(&mut self, columns: &[ArrayRef], out: &mut Entries) -> Result<()> {
        if self.values.len() <= self.bound {
            self.values.intern(columns, &mut self.scratch)?;
        }
        if self.values.size() > HELD_BYTES && self.values.len() <= self.bound {
            self.finish(out)?;
            self.values.clear_shrink(0);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Entries) -> Result<()> {
        match self.values.len() {
            0 => Ok(()),
            count if count > self.bound => out.append([(MANY, Arc::new(BooleanArray::from(vec![true])) as ArrayRef)]),
            _ => out.append(self.values.emit(EmitTo::All)?.into_iter().map(|values| (self.column.as_str(), values))),
        }
    }
}
