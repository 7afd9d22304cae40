//! `BEGIN`, `COMMIT` and `ROLLBACK`, and the commit of a statement that stands alone.

use datafusion::sql::parser::DFParser;
use furldb::{Commit, Transaction};

use super::{Command, Context, command, words};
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

pub(super) fn begin(parser: &mut DFParser) -> Result<Command> {
    noise(parser);
    if words(parser, "ISOLATION LEVEL") && !words(parser, "READ COMMITTED") {
        refuse!("each statement reads a snapshot of its own; write READ COMMITTED, or leave the level out");
    }
    words(parser, "READ WRITE");
    Ok(command(|context| {
        match context.block {
            Block::Closed => *context.block = Block::Open(None),
            _ => context.notices.push("a transaction is open already".into()),
        }
        Box::pin(std::future::ready(Ok(Outcome::Done)))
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
    if words(parser, "TO") {
        refuse!("furl has no savepoints; roll back the whole transaction");
    }
    Ok(command(|context| {
        if !std::mem::take(context.block).is_open() {
            context.notices.push(NONE_OPEN.into());
        }
        Box::pin(std::future::ready(Ok(Outcome::Done)))
    }))
}
