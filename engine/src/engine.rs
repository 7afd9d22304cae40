//! What queries, jobs and writes all work on.

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use crate::draft::Draft;
use crate::error::Result;
use crate::execute::Pool;
use crate::options::Options;
use crate::produce::Producer;
use crate::seal;
use crate::storage::manifest::{Edit, TableId, TableState};
use crate::storage::{Folder, Store};
use crate::timestamp::Timestamp;
use crate::turns::Turns;

pub(crate) struct Engine {
    pub options: Options,
    pub store: Store,
    pub pool: Pool,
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
            pool: Pool::new(options.threads - 1),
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
