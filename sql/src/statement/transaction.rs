//! `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints, and the commit of a statement that stands alone.

use datafusion::execution::SessionState;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::tokenizer::Token;
use furldb::{Commit, Transaction};

use super::syntax::name;
use super::{Command, Context, command, immediate, words};
use crate::error::refuse;
use crate::provider::unblock;
use crate::{Local, Outcome, Result};

/// Where a session stands between `BEGIN` and `COMMIT`.
#[derive(Default)]
pub(crate) enum Block {
    #[default]
    Closed,
    /// With what it has written, if anything.
    Open(Option<Box<Transaction>>),
    /// A statement has failed, and what was written is gone.
    Failed,
}

impl Block {
    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Closed)
    }

    /// Whether it holds writes that await their commit.
    pub fn has_rows(&self) -> bool {
        matches!(self, Self::Open(Some(_)))
    }

    pub fn fail(&mut self) {
        if self.is_open() {
            *self = Self::Failed;
        }
    }

    /// Takes out what it has written. It counts as failed until that is put back, in case the statement is dropped.
    fn take(&mut self) -> Option<Transaction> {
        let Self::Open(written) = self else { return None };
        let written = written.take();
        *self = Self::Failed;
        written.map(|transaction| *transaction)
    }

    /// The database with what it has written; `None` if that is nothing.
    pub async fn preview(&mut self, local: &Local) -> Result<Option<Local>> {
        let Some(mut transaction) = matches!(self, Self::Open(Some(_))).then(|| self.take()).flatten() else {
            return Ok(None);
        };
        let (snapshot, transaction) = unblock(move || (transaction.snapshot(), transaction)).await?;
        let local = Local { database: local.database.clone(), snapshot: snapshot? };
        *self = Self::Open(Some(transaction.into()));
        Ok(Some(local))
    }
}

/// What is known of an open transaction beside its rows.
#[derive(Default)]
pub(crate) struct Terms {
    /// `None` if the session's default holds.
    read_only: Option<bool>,
    /// Whether a change of definition has committed by itself meanwhile.
    pub has_defined: bool,
    savepoints: Vec<Savepoint>,
}

struct Savepoint {
    name: String,
    /// Only then can the transaction go back to it.
    precedes_writes: bool,
}

/// As many as loops make that never release theirs.
const MOST_SAVEPOINTS: usize = 10_000;

impl Terms {
    pub fn is_read_only(&self, block: &Block, state: &SessionState) -> bool {
        self.read_only.filter(|_| block.is_open()).unwrap_or_else(|| super::settings::is_read_only_by_default(state))
    }

    fn place_of(&self, savepoint: &str) -> Result<usize> {
        match self.savepoints.iter().rposition(|other| other.name == savepoint) {
            Some(place) => Ok(place),
            None => refuse!("there is no savepoint {savepoint:?}"),
        }
    }
}

impl Context<'_> {
    /// The transaction for the statement's changes, which it hands to [`Self::finish_writing`].
    pub(super) fn start_writing(&mut self) -> Result<Transaction> {
        let local = self.written()?;
        let mut transaction = self.block.take().unwrap_or_else(|| local.database.transaction().sequential());
        transaction.cancel_with(&self.signal.cancel);
        Ok(transaction)
    }

    /// Commits, or after `BEGIN` keeps the changes for `COMMIT`.
    pub(super) async fn finish_writing(&mut self, transaction: Transaction) -> Result<Option<Commit>> {
        if self.block.is_open() {
            *self.block = Block::Open(Some(transaction.into()));
            return Ok(None);
        }
        let commit = unblock(move || transaction.commit()).await??;
        self.notices.extend(commit.omissions());
        Ok(Some(commit))
    }
}

fn noise(parser: &mut DFParser) {
    _ = words(parser, "WORK") || words(parser, "TRANSACTION");
}

/// `[ISOLATION LEVEL READ COMMITTED] [READ ONLY | READ WRITE]`. Gives whether it is read-only, if it says.
pub(super) fn modes(parser: &mut DFParser) -> Result<Option<bool>> {
    let mut read_only = None;
    loop {
        if words(parser, "ISOLATION LEVEL") {
            if !words(parser, "READ COMMITTED") && !words(parser, "READ UNCOMMITTED") {
                refuse!("each statement reads a snapshot of its own; write READ COMMITTED, or leave the level out");
            }
        } else if words(parser, "READ ONLY") {
            read_only = Some(true);
        } else if words(parser, "READ WRITE") {
            read_only = Some(false);
        } else if !words(parser, "NOT DEFERRABLE") && !parser.parser.consume_token(&Token::Comma) {
            return Ok(read_only);
        }
    }
}

pub(super) fn begin(parser: &mut DFParser) -> Result<Command> {
    noise(parser);
    let read_only = modes(parser)?;
    Ok(immediate(move |context| {
        match context.block {
            Block::Closed => {
                *context.block = Block::Open(None);
                *context.terms = Terms { read_only, ..Terms::default() };
            }
            _ => context.notices.push("a transaction is open already".into()),
        }
        Ok(Outcome::Done)
    }))
}

/// `SET TRANSACTION`
pub(super) fn set(parser: &mut DFParser) -> Result<Command> {
    let read_only = modes(parser)?;
    Ok(immediate(move |context| {
        context.terms.read_only = read_only.or(context.terms.read_only);
        context.notices.extend((!context.block.is_open()).then(|| NONE_OPEN.into()));
        Ok(Outcome::Done)
    }))
}

pub(super) fn savepoint(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    Ok(immediate(move |context| {
        if !context.block.is_open() {
            refuse!("{NONE_OPEN}; a savepoint comes after BEGIN");
        }
        if context.terms.savepoints.len() >= MOST_SAVEPOINTS || name.len() > furldb::limits::NAME_BYTES {
            refuse!("a transaction has at most {MOST_SAVEPOINTS} savepoints, with names of up to 255 bytes");
        }
        context.terms.savepoints.push(Savepoint { name, precedes_writes: !context.block.has_rows() });
        Ok(Outcome::Done)
    }))
}

pub(super) fn release(parser: &mut DFParser) -> Result<Command> {
    words(parser, "SAVEPOINT");
    let name = name(parser)?;
    Ok(immediate(move |context| {
        context.terms.savepoints.truncate(context.terms.place_of(&name)?);
        Ok(Outcome::Done)
    }))
}

const NONE_OPEN: &str = "no transaction is open";

pub(super) fn commit(parser: &mut DFParser) -> Result<Command> {
    noise(parser);
    Ok(command(|mut context| {
        Box::pin(async move {
            match std::mem::take(context.block) {
                Block::Closed => context.notices.push(NONE_OPEN.into()),
                Block::Failed => {
                    refuse!("a statement of the transaction failed, so it was rolled back; nothing was written")
                }
                Block::Open(None) => {}
                Block::Open(Some(mut transaction)) => {
                    *context.has_written = true;
                    transaction.cancel_with(&context.signal.cancel);
                    context.finish_writing(*transaction).await?;
                }
            }
            Ok(Outcome::Done)
        })
    }))
}

pub(super) fn roll_back(parser: &mut DFParser) -> Result<Command> {
    noise(parser);
    let to_savepoint = words(parser, "TO SAVEPOINT") || words(parser, "TO");
    let savepoint = to_savepoint.then(|| name(parser)).transpose()?;
    Ok(immediate(|context| {
        let has_failed = matches!(context.block, Block::Failed);
        if !context.block.is_open() {
            if savepoint.is_some() {
                refuse!("there is no savepoint outside a transaction");
            }
            context.notices.push(NONE_OPEN.into());
            return Ok(Outcome::Done);
        }
        match savepoint {
            None => *context.block = Block::Closed,
            Some(name) => {
                let place = context.terms.place_of(&name)?;
                if !context.terms.savepoints[place].precedes_writes {
                    refuse!(
                        "furl can go back only to a savepoint from before the transaction's first write; roll back all of it"
                    );
                }
                context.terms.savepoints.truncate(place + 1);
                *context.block = Block::Open(None);
            }
        }
        const STAYS: &str = "the rows were rolled back, but a change of definition has committed by itself and stays";
        match std::mem::take(&mut context.terms.has_defined) {
            // An error here would hide the one that the transaction failed with.
            true if has_failed => context.notices.push(STAYS.into()),
            true => refuse!("{STAYS}"),
            false => {}
        }
        Ok(Outcome::Done)
    }))
}
