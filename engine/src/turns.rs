//! Who may change or remove what a table has already committed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::storage::manifest::TableId;

/// A table's *turn*. A job takes it to commit; a delete, a repair or a change of definition holds it all the way
/// through. Appends never take it. Turns are taken in the order of their tables' ids, and before the store's writer.
pub(crate) type Turn = Arc<Mutex<()>>;

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<TableId, Weak<Mutex<()>>>>);

impl Turns {
    pub fn of(&self, table: TableId) -> Turn {
        let mut turns = self.0.lock();
        turns.get(&table).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Turn::default();
            turns.retain(|_, turn| turn.strong_count() > 0);
            turns.insert(table, Arc::downgrade(&turn));
            turn
        })
    }

    /// Does `work` in the turn of each of `tables`.
    pub fn during<T>(&self, tables: impl IntoIterator<Item = TableId>, work: impl FnOnce() -> T) -> T {
        let mut tables: Vec<_> = tables.into_iter().collect();
        tables.sort_unstable();
        tables.dedup();
        let turns: Vec<_> = tables.into_iter().map(|table| self.of(table)).collect();
        let _guards: Vec<_> = turns.iter().map(|turn| turn.lock()).collect();
        work()
    }

    pub fn is_taken(&self, table: TableId) -> bool {
        self.0.lock().get(&table).and_then(Weak::upgrade).is_some_and(|turn| turn.is_locked())
    }
}
