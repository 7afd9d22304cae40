//! The handle of one table.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use furldb_codecs::IndexKind;

use crate::catalog::Schema;
use crate::define::{
    ColumnDef, ColumnDefault, CoveringIndex, Filter, Metric, PathIndex, Renaming, Rollup, SkippingIndex, TableDef,
};
use crate::error::{Error, Result, invalid};
use crate::paths::PathStats;
use crate::query::Snapshot;
use crate::stats::TableStats;
use crate::storage::manifest::{TableId, TableState};
use crate::write::{Commit, Intake, Transaction};
use crate::{alter, jobs};

/// One table of a database. It is `Send + Sync` and cheap to clone, and can stand wherever a table's name is taken.
///
/// Each change of definition is one commit, and runs while writes and queries go on.
#[derive(Clone)]
pub struct Table {
    intake: Arc<Intake>,
    id: TableId,
    name: Arc<str>,
}

impl AsRef<str> for Table {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").field("name", &self.name).field("database", self.intake.engine()).finish()
    }
}

/// Removes the items that `is_it` accepts, and says whether there were any.
fn remove<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool) -> bool {
    items.extract_if(.., |item| is_it(item)).count() > 0
}

/// Makes to `current` the change from `before` to `wanted`, and leaves what else has changed since.
fn reconcile<T: PartialEq>(current: &mut Vec<T>, before: &[T], mut wanted: Vec<T>) {
    wanted.retain(|item| current.contains(item) || !before.contains(item));
    current.retain(|item| !before.contains(item) && !wanted.contains(item));
    current.splice(..0, wanted);
}

impl Table {
    pub(crate) fn new(intake: Arc<Intake>, id: TableId, name: &str) -> Self {
        Self { intake, id, name: name.into() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn state(&self) -> Result<Arc<TableState>> {
        self.intake.engine().store.snapshot()?.table_with_id(self.id, &self.name)
    }

    /// Its definition as it is now.
    pub fn definition(&self) -> Result<Arc<TableDef>> {
        Ok(self.state()?.schema.numbered.def.clone())
    }

    /// Its rows, bytes, rollups and segments as they are now.
    pub fn stats(&self) -> Result<TableStats> {
        let snapshot = Snapshot::of(self.intake.engine())?;
        TableStats::of(&snapshot, &*snapshot.manifest.table_with_id(self.id, &self.name)?)
    }

    /// The [most frequent](crate::limits::LISTED_PATHS) paths of a JSON column's raw rows, in that order.
    pub fn json_paths(&self, column: &str) -> Result<Vec<PathStats>> {
        PathStats::of(&*self.state()?, column)
    }

    /// [Appends](crate::Transaction::append) one batch and commits it.
    pub fn append(&self, batch: &RecordBatch) -> Result<Commit> {
        self.commit(|transaction| transaction.append(self, batch))
    }

    /// [Deletes](crate::Transaction::delete) the rows that pass `filter` and commits that.
    pub fn delete(&self, filter: Filter) -> Result<Commit> {
        self.commit(|transaction| transaction.delete(self, filter))
    }

    fn commit(&self, fill: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<Commit> {
        let mut transaction = Transaction::new(self.intake.clone());
        fill(&mut transaction)?;
        // The transaction went by the name, which is another table's only if this one is gone.
        self.state()?;
        transaction.commit()
    }

    /// Rolls up and merges all that is committed into as few segments as their greatest size allows, and returns when
    /// that is done. Deleted and expired rows, and dropped columns, are then in no file that a snapshot does not hold.
    pub fn compact(&self) -> Result<()> {
        jobs::compact(&self.intake.runner, self.id)
    }

    fn alter(&self, change: impl FnOnce(&mut TableDef) -> Result<()>) -> Result<()> {
        alter::alter(&self.intake.runner, self.id, &self.name, change)
    }

    fn add(&self, add: impl FnOnce(&mut TableDef)) -> Result<()> {
        self.alter(|def| {
            add(def);
            Ok(())
        })
    }

    /// Makes a change that says whether it found the `kind` of thing that it was to change.
    fn change(&self, kind: &str, name: &str, change: impl FnOnce(&mut TableDef) -> bool) -> Result<()> {
        self.alter(|def| {
            if change(def) {
                Ok(())
            } else {
                Err(Error::NotFound(format!("table {:?} has no {kind} {name:?}", self.name)))
            }
        })
    }

    fn change_rollup(&self, name: &str, change: impl FnOnce(&mut Rollup)) -> Result<()> {
        self.change("rollup", name, |def| {
            def.rollups.iter_mut().find(|rollup| rollup.name == name).map(change).is_some()
        })
    }

    /// Adds a nullable column. It is null in all rows so far, even if a dropped column had its name.
    pub fn add_column(&self, column: ColumnDef) -> Result<()> {
        self.add(|def| def.columns.push(column))
    }

    /// Drops a column that no sort order, rollup, index or event key uses. Its bytes go as segments are merged.
    pub fn drop_column(&self, name: &str) -> Result<()> {
        let user = self.state()?.schema.user_of(name)?;
        if let Some(user) = user {
            invalid!("column {name:?} cannot be dropped: {user} depends on it");
        }
        self.change("column", name, |def| remove(&mut def.columns, |column| column.name == name))
    }

    /// Adds a rollup. The background fills it from the raw rows, and queries are right meanwhile;
    /// [`SourceStats::coverage`](crate::SourceStats) shows the progress.
    ///
    /// Where raw rows have expired, it is built at once from a finer rollup that can serve. If there is none, it is
    /// complete only from the first whole bucket of the raw rows that remain, and is never used before that.
    pub fn add_rollup(&self, rollup: Rollup) -> Result<()> {
        self.add(|def| def.rollups.push(rollup))
    }

    /// Drops a rollup. The last one of a table that keeps no raw rows cannot be dropped while it holds any.
    pub fn drop_rollup(&self, name: &str) -> Result<()> {
        self.change("rollup", name, |def| remove(&mut def.rollups, |rollup| rollup.name == name))
    }

    /// Adds a metric to a rollup, which keeps its history. The metric is filled as [a new rollup](Self::add_rollup) is.
    pub fn add_metric(&self, rollup: &str, metric: Metric) -> Result<()> {
        self.change_rollup(rollup, |rollup| rollup.metrics.push(metric))
    }

    /// Adds a skipping index. The background writes the segments so far again, to give them it.
    pub fn add_index(&self, column: &str, kind: IndexKind) -> Result<()> {
        self.add(|def| def.indexes.push(SkippingIndex { column: column.into(), kind }))
    }

    /// Drops the skipping indexes of a column, or of its paths. Their bytes go as segments are merged.
    pub fn drop_indexes(&self, column: &str) -> Result<()> {
        self.change("index on column", column, |def| {
            remove(&mut def.indexes, |index| index.column == column)
                || remove(&mut def.path_indexes, |index| index.column == column)
        })
    }

    /// Adds and drops any skipping indexes in one commit. `change` runs under no lock, and what others add or drop
    /// meanwhile stays so.
    pub fn change_indexes(&self, change: impl FnOnce(&mut Vec<SkippingIndex>)) -> Result<()> {
        self.change_all_indexes(|indexes, _| change(indexes))
    }

    /// As [`Self::change_indexes`], with those on paths of JSON columns too.
    pub fn change_all_indexes(&self, change: impl FnOnce(&mut Vec<SkippingIndex>, &mut Vec<PathIndex>)) -> Result<()> {
        let before = self.intake.writable().and_then(|_| self.definition())?;
        let mut on_columns = before.indexes.clone();
        let mut on_paths = before.path_indexes.clone();
        change(&mut on_columns, &mut on_paths);
        self.add(|def| {
            reconcile(&mut def.indexes, &before.indexes, on_columns);
            reconcile(&mut def.path_indexes, &before.path_indexes, on_paths);
        })
    }

    /// Names the JSON column that [takes the fields](TableDef::other_fields) which the table lacks; `None` refuses those.
    pub fn set_other_fields(&self, column: Option<&str>) -> Result<()> {
        self.add(|def| def.other_fields = column.map(Into::into))
    }

    /// Adds a covering index, which the background fills.
    pub fn add_covering_index(&self, index: CoveringIndex) -> Result<()> {
        self.add(|def| def.covering_indexes.push(index))
    }

    /// Drops a covering index.
    pub fn drop_covering_index(&self, name: &str) -> Result<()> {
        self.change("index", name, |def| remove(&mut def.covering_indexes, |index| index.name == name))
    }

    /// Sets how long raw rows are kept; `None` for ever. What has been purged does not come back.
    pub fn set_retention(&self, retention: Option<Duration>) -> Result<()> {
        self.add(|def| def.retention = retention)
    }

    /// Gives it another name, and returns its handle under that.
    pub fn rename(self, name: &str) -> Result<Self> {
        alter::rename(&self.intake.runner, self.id, &self.name, name, false)?;
        Ok(Self::new(self.intake, self.id, name))
    }

    /// As [`Self::rename`], and drops any table that has that name in the same commit.
    pub fn take_place_of(self, name: &str) -> Result<Self> {
        alter::rename(&self.intake.runner, self.id, &self.name, name, true)?;
        Ok(Self::new(self.intake, self.id, name))
    }

    /// Gives a column another name. Rollups, indexes and keys follow, and no row is rewritten.
    pub fn rename_column(&self, from: &str, to: &str) -> Result<()> {
        alter::change_schema(&self.intake.runner, self.id, &self.name, |old| {
            old.with_column_renamed(Renaming { from, to })
        })
    }

    /// Gives a rollup another name. It keeps its history.
    pub fn rename_rollup(&self, from: &str, to: &str) -> Result<()> {
        alter::change_schema(&self.intake.runner, self.id, &self.name, |old| old.with_rollup_renamed(from, to))
    }

    /// Adds a rollup, and drops any of the same name in the same commit. Where raw rows have expired, the new one keeps the
    /// old one's history only if that has its dimensions and metrics.
    pub fn replace_rollup(&self, rollup: Rollup) -> Result<()> {
        alter::change_schema(&self.intake.runner, self.id, &self.name, |old| {
            let mut def = old.def().clone();
            def.rollups.retain(|other| other.name != rollup.name);
            let without = Schema::revise(Some(old), def.clone())?;
            Schema::revise(Some(&without), def.rollup(rollup))
        })
    }

    /// Sets what later rows get that leave a column out; `None` for NULL.
    pub fn set_default(&self, column: &str, default: Option<ColumnDefault>) -> Result<()> {
        self.change("column", column, |def| {
            def.columns.iter_mut().find(|other| other.name == column).map(|column| column.default = default).is_some()
        })
    }

    /// Sets its [cap on the disk](TableDef::max_bytes); `None` for none. What has been given up does not come back.
    pub fn set_max_bytes(&self, max_bytes: Option<u64>) -> Result<()> {
        self.add(|def| def.max_bytes = max_bytes)
    }

    /// Sets how long a rollup's buckets are kept; `None` for ever. What has been purged does not come back.
    pub fn set_rollup_retention(&self, rollup: &str, retention: Option<Duration>) -> Result<()> {
        self.change_rollup(rollup, |rollup| rollup.retention = retention)
    }

    /// Names the columns that tell its [series](TableDef::series) apart. It fails if a rollup depends on others.
    pub fn set_series(&self, columns: Option<Vec<String>>) -> Result<()> {
        self.add(|def| def.series = columns)
    }

    /// Sets how far before and after the clock a row's time may be; `None` for any distance.
    pub fn set_accepted_times(&self, past: Option<Duration>, future: Option<Duration>) -> Result<()> {
        self.add(|def| (def.accept_past, def.accept_future) = (past, future))
    }
}
