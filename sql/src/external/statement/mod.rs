//! The statements of external tables. Those that other tables have too are parsed with theirs, and come here through
//! [`OnFiles::or`].

mod index;
mod show;
mod table;

use std::sync::Arc;

use furldb::{Database, Snapshot};

pub(crate) use self::index::{
    create_covering, create_skipping, drop_covering, drop_skipping, refresh_covering, refresh_skipping, vacuum,
};
pub(crate) use self::show::{describe_skipping, show_create};
pub(crate) use self::table::{check_name_is_free, create, drop_table};
use super::catalog::{self, Change};
use super::definition::ExternalTable;
use super::refresh::Control;
use super::{Result, fail};
use crate::Outcome;
use crate::provider::unblock;
use crate::statement::{Command, command};

/// What a statement does if its table is external.
pub(crate) struct OnFiles {
    applies: Box<Applies>,
    command: Command,
}

type Applies = dyn FnOnce(&Snapshot) -> Result<bool> + Send;

impl OnFiles {
    fn new(table: &str, command: Command) -> Self {
        let name = table.to_owned();
        Self { applies: Box::new(move |snapshot| Ok(catalog::find(snapshot, &name)?.is_some())), command }
    }

    /// The whole statement, given what it does otherwise.
    pub fn or(self, otherwise: Command) -> Command {
        command(|context| match context.source.as_local().map(|local| (self.applies)(&local.snapshot)) {
            Some(Ok(true)) => (self.command)(context),
            Some(Err(failure)) => Box::pin(std::future::ready(Err(failure.into()))),
            _ => otherwise(context),
        })
    }
}

fn existing(snapshot: &Snapshot, name: &str) -> Result<ExternalTable> {
    match catalog::find(snapshot, name)? {
        Some(table) => Ok(table),
        None if snapshot.table(name).is_ok() => {
            fail!("table {name:?} is not external; its indexes are always up to date")
        }
        None => fail!("there is no external table {name:?}"),
    }
}

/// An external table that a statement is changing.
struct Changing {
    change: Change,
    table: Arc<ExternalTable>,
    control: Control,
}

impl Changing {
    fn start(database: Database, name: &str, control: Control) -> Result<Self> {
        // A mistaken name must not create a database.
        existing(&database.snapshot()?, name)?;
        let change = Change::start(database, name)?;
        Ok(Self { table: Arc::new(existing(&change.database.snapshot()?, name)?), change, control })
    }
}

/// A command that changes the database off the async threads. It is waited for even if it is cancelled, since it then
/// commits what it has finished.
fn writing(run: impl FnOnce(Database, Control) -> Result<Outcome> + Send + 'static) -> Command {
    command(|mut context| {
        Box::pin(async move {
            let (database, config) = (context.writable()?.database, context.state.config());
            let (cores, cancel) = (config.target_partitions(), context.signal.cancel.clone());
            let control = Control { cores, cancel, observer: config.get_extension() };
            Ok(unblock(move || run(database, control)).await??)
        })
    })
}

fn changing(table: &str, run: impl FnOnce(Changing) -> Result<Outcome> + Send + 'static) -> OnFiles {
    let name = table.to_owned();
    OnFiles::new(table, writing(move |database, control| run(Changing::start(database, &name, control)?)))
}
