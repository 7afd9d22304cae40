//! An external table as something to scan.

mod exec;
mod file_name;
mod route;
mod skip;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, project_schema};
use datafusion::datasource::TableType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use furldb::plumbing::outside::Conditions;
use furldb::{Filter, Routing, Snapshot, TableDef};

use self::exec::{ExternalExec, Scan};
pub(crate) use self::file_name::BindFileNames;
use self::route::Demand;
use super::Result;
use super::definition::ExternalTable;
use super::files::Listing;
use super::index::PART;
use super::read::{Columns, Needles, RowTest, Shortcuts};
use crate::provider::{field, unblock};
use crate::setup::pushes_down;
use crate::translate::{Request, Scope};

/// An external table with its indexes as one snapshot has them. Its files are listed for each scan.
#[derive(Clone)]
pub struct ExternalProvider {
    snapshot: Snapshot,
    table: Arc<ExternalTable>,
    /// The table's, and after it the file's name if the query asks for that.
    schema: SchemaRef,
}

impl ExternalProvider {
    pub fn new(snapshot: Snapshot, table: ExternalTable) -> Self {
        Self { snapshot, schema: table.schema.clone(), table: Arc::new(table) }
    }

    /// As much of `filters` as the engine can test.
    fn translate(&self, filters: &[Expr]) -> Result<Filter> {
        let columns: Vec<_> = self.table.engine_columns().collect();
        let table = columns
            .iter()
            .fold(TableDef::new("", PART), |table, column| table.column(&column.name, column.column_type));
        let schema =
            DFSchema::try_from(Schema::new(Vec::from_iter(table.columns.iter().map(|column| field(&table, column)))))?;
        let request = Request::all_of(Arc::new(table));
        Ok(Filter::all(filters.iter().filter_map(|filter| Scope::new(&request, &schema).filter(filter).ok())))
    }

    /// Those of `filters` whose columns are all inside the files, or with `stored` unset all in their paths.
    fn test(&self, session: &dyn Session, filters: &[Expr], stored: bool) -> Result<Option<RowTest>> {
        let fits =
            |filter: &&Expr| filter.column_refs().iter().all(|column| self.table.is_stored(&column.name) == stored);
        let Some(condition) = conjunction(filters.iter().filter(fits).cloned()) else { return Ok(None) };
        let is_tested = |name: &str| condition.column_refs().iter().any(|column| column.name == name);
        let fields = self.schema.fields().iter().filter(|field| is_tested(field.name())).cloned();
        let columns = Arc::new(Schema::new(Vec::from_iter(fields)));
        // One that needs a subquery's value cannot be run here, and is left to DataFusion.
        let predicate = session.create_physical_expr(condition, &DFSchema::try_from(columns.clone())?).ok();
        Ok(predicate.map(|predicate| RowTest { columns, predicate }))
    }
}

/// The files whose paths pass a test.
fn passing(listing: &Listing, test: Option<RowTest>) -> Result<Vec<usize>> {
    let all = 0..listing.files.len();
    let Some(RowTest { columns, predicate }) = test else { return Ok(all.collect()) };
    let verdicts = predicate.evaluate(&listing.path_values(columns)?)?.into_array(all.len())?;
    Ok(all.zip(verdicts.as_boolean()).filter(|(_, verdict)| *verdict == Some(true)).map(|(file, _)| file).collect())
}

impl fmt::Debug for ExternalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.fmt(f)
    }
}

#[async_trait]
impl TableProvider for ExternalProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Indexes only narrow down what is read, and DataFusion tests every row that is.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let (filters, routing) = match pushes_down(session.config_options()) {
            true => (filters, Routing::Cheapest),
            false => (&[][..], Routing::ForbidRollups),
        };
        let (schema, filter) = (project_schema(&self.schema, projection)?, self.translate(filters)?);
        let (of_paths, of_rows) = (self.test(session, filters, false)?, self.test(session, filters, true)?);
        let Self { snapshot, table, .. } = self.clone();
        let plan = move || -> Result<Scan> {
            let listing = Listing::of(table)?;
            let (files, columns) = (passing(&listing, of_paths)?, Columns::new(&listing, schema)?);
            let stored = listing.table.engine_columns().filter(|column| listing.table.is_stored(&column.name));
            let needles = Needles::of(&Conditions::of(&filter, &Vec::from_iter(stored))?);
            let route = Demand { snapshot: &snapshot, listing: &listing, files, filter, stored: &columns.stored }
                .route(&routing)?;
            // Testing rows early pays only if it can save reading another column.
            let test = of_rows.filter(|test| test.columns.fields().len() < columns.stored.fields().len());
            let shortcuts = Shortcuts { test, strings: needles.strings(&listing.table) };
            Ok(Scan { snapshot, listing, columns, needles, shortcuts, route })
        };
        Ok(Arc::new(ExternalExec::new(unblock(plan).await??)))
    }
}
