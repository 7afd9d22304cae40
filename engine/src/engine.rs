//! What queries, jobs and writes all work on.

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use crate::draft::Draft;
use crate::error::Result;
use crate::execute::Pool;
use crate::options::Options;
use crate::produce::Producer;
use crate::storage::manifest::{Edit, TableId, TableState};
use crate::storage::{Folder, Store};
use crate::timestamp::Timestamp;
use crate::turns::Turns;
use crate::{limits, seal, settle};

pub(crate) struct Engine {
    pub options: Options,
    pub store: Store,
    pub pool: Pool,
    pub async_queries: Pool,
    pub turns: Turns,
    pub is_closing: AtomicBool,
}

/// As the handles show it.
impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("folder", &self.store.folder.path).field("options", &self.options).finish()
    }
}

impl Engine {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Ok(Self {
            store: Store::open(Folder::new(options.file_system.clone(), path)?, options.access, options.lock_patience)?,
            pool: Pool::new(options.threads - 1, 4 * (options.threads - 1)),
            async_queries: Pool::new(4 * options.threads, limits::QUEUED_QUERIES),
            turns: Turns::default(),
            is_closing: false.into(),
            options,
        })
    }

    /// The edits that record a reading of the clock for `table`. A leap is logged.
    pub fn clock_edits(&self, table: &TableState, now: i64) -> Vec<Edit> {
        let clock = table.clock_at(now);
        if let Some(leap) = clock.leaps.last()
            && leap.is_forward()
            && table.clock.leaps.last().is_none_or(|known| known.to != leap.to)
            && leap.to == now
        {
            self.store.folder.warn(format!(
                "the clock has leapt from {} to {}, so table {:?} purges the rows from before only once their \
                 retention has passed again",
                Timestamp::from_micros(leap.from),
                Timestamp::from_micros(leap.to),
                table.schema.def().name
            ));
        }
        table.edits_for(clock)
    }

    pub fn producer(&self) -> Producer<'_> {
        Producer { store: &self.store, options: &self.options, is_closing: &self.is_closing, cancel: None }
    }

    /// Closes the rollups with traces that [hold up a purge](settle). The caller has the table's turn.
    pub fn close_series(&self, table: TableId, now: i64) -> Result<()> {
        let Some(base) = self.store.current().tables.get(&table).cloned() else { return Ok(()) };
        let mut draft = Draft::of(&base);
        settle::close(&self.producer(), &mut draft, now)?;
        let mut writer = self.store.writer()?;
        let manifest = writer.manifest();
        let edits = draft.edits_on(&manifest);
        let is_overtaken =
            manifest.tables.get(&table).is_none_or(|current| settle::is_overtaken(&base, draft.table(), current));
        if edits.is_empty() || is_overtaken { Ok(()) } else { writer.commit_as(&edits, true) }
    }

    /// Gives up the oldest rows under the first cap that needs it. It changes no segment, so it needs no table's turn.
    pub fn cut_for_caps(&self, now: i64) -> Result<()> {
        let mut writer = self.store.writer()?;
        let edits = writer.manifest().caps().map(|cap| cap.next_cut(now)).find(|edits| !edits.is_empty());
        edits.map_or(Ok(()), |edits| writer.commit_as(&edits, true))
    }

    /// Rebuilds the tangled rows of a table's rollups, and returns the edits that did it. The caller has its turn.
    pub fn untangle(&self, table: TableId) -> Result<Vec<Edit>> {
        let Some(mut draft) = self.store.current().tables.get(&table).map(Draft::of) else { return Ok(Vec::new()) };
        settle::untangle(&self.producer(), &mut draft)?;
        let mut writer = self.store.writer()?;
        let edits = draft.edits_on(&writer.manifest());
        if !edits.is_empty() {
            writer.commit_as(&edits, false)?;
        }
        Ok(edits)
    }

    /// Commits the sealed copies that a table [is missing](seal::missing). The caller has its turn.
    pub fn make_sealed_copies(&self, producer: &Producer, table: TableId, now: i64) -> Result<()> {
        let Some(mut draft) = self.store.current().tables.get(&table).map(Draft::of) else { return Ok(()) };
        draft.apply(seal::make_missing(producer, draft.table(), now)?)?;
        let mut writer = self.store.writer()?;
        let edits = draft.edits_on(&writer.manifest());
        // Unlike the copies that go with a purge, these make no room on a full disk.
        if edits.is_empty() { Ok(()) } else { writer.commit_as(&edits, false) }
    }
}
