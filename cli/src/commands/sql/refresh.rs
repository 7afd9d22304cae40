//! Shows how the refresh of an index over files goes, and what came of it.

use std::sync::Arc;

use furldb_sql::Session;
use furldb_sql::external::Refreshed;
use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

use super::runner::Effect;
use crate::terminal::{counted, escaped, note, progress_bar};

/// A progress bar that appears when a refresh starts to read.
pub struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    pub fn of(session: &mut Session) -> Self {
        let bar = Arc::new(Mutex::new(None));
        let shown = bar.clone();
        session.on_progress(move |progress| {
            let start = || progress_bar("indexing", Some(progress.total_bytes));
            shown.lock().get_or_insert_with(start).set_position(progress.bytes);
        });
        Self(bar)
    }

    pub fn clear(&self) {
        self.0.lock().take();
    }
}

pub fn report(refreshed: &Refreshed) -> Effect {
    for failure in &refreshed.failures {
        note(&format!("furl: warning: {}; it is left unindexed", escaped(failure)));
    }
    let [unchanged, outdated] = [refreshed.unchanged, refreshed.outdated].map(|files| HumanCount(files as u64));
    note(&format!("{} indexed, {unchanged} unchanged, {outdated} outdated", counted(refreshed.indexed as u64, "file")));
    Effect::Done
}
