//! One client, from its login on.

mod copy;
mod cursors;
mod extended;
mod results;
mod statement;
mod words;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use furldb_sql::{Position, Session, statements};
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};

use self::extended::{Portal, Prepared};
use self::statement::Call;
use crate::activity::Registration;
use crate::error::{Error, Result};
use crate::messages::{Formats, Message};
use crate::options::limits;
use crate::server::Shared;
use crate::wire::Wire;

/// The settings that a client is told of whenever they change.
const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

pub(crate) struct Connection {
    shared: Arc<Shared>,
    wire: Wire,
    session: Session,
    registration: Registration,
    statements: HashMap<String, Prepared>,
    /// Cursors are among them.
    portals: HashMap<String, Portal>,
    /// What the client was last told of each of [`REPORTED`].
    reported: HashMap<&'static str, String>,
    /// Whether the session's transaction was begun here, for writes that the client has sent together.
    is_implicit: bool,
    /// The text that the position of an error is in.
    latest_sql: Arc<str>,
}

impl Connection {
    pub fn new(shared: Arc<Shared>, wire: Wire, session: Session) -> Self {
        Self {
            registration: shared.activities.register(),
            shared,
            wire,
            session,
            statements: HashMap::new(),
            portals: HashMap::new(),
            reported: HashMap::new(),
            is_implicit: false,
            latest_sql: Arc::default(),
        }
    }

    pub async fn serve(mut self) {
        let Err(error) = self.converse().await;
        self.wire.end(error).await;
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible> {
        let key = self.registration.key;
        self.wire.push(Authentication::Ok)?;
        self.report_settings()?;
        self.wire.push(BackendKeyData::new(key.process, SecretKey::I32(key.secret)))?;
        self.ready().await?;
        // After an error in the extended protocol, all up to the next `Sync` is passed over.
        let mut awaits_sync = false;
        loop {
            let (kind, body) = self.wire.message(limits::MESSAGE_BYTES).await?;
            if awaits_sync && !matches!(kind, b'S' | b'X') {
                continue;
            }
            let has_failed = match Message::read(kind, body) {
                Ok(message) => self.timed(async |this| this.answer(message).await).await?,
                Err(error) => self.timed(async |_| Err(error)).await?,
            };
            awaits_sync = has_failed;
            if matches!(kind, b'Q' | b'S') {
                awaits_sync = false;
                self.timed(async |this| this.end_implicit().await).await?;
                self.ready().await?;
            } else if has_failed || self.wire.is_full() {
                self.wire.send().await?;
            }
        }
    }

    /// Does work that can be cancelled and has the time of a statement. Returns whether it failed, which the client is told.
    async fn timed(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        self.start_clock();
        let outcome = work(self).await;
        let is_overdue = self.registration.activity.end();
        let Err(Error::Statement(mut report)) = outcome else { return outcome.map(|()| false) };
        if is_overdue && report.code == "57014" {
            report.message =
                format!("the statement passed the server's limit of {:?}", self.shared.options.statement_timeout);
        }
        self.session.fail();
        self.wire.push_report("ERROR", &report, &self.latest_sql);
        Ok(true)
    }

    fn start_clock(&mut self) {
        let options = &self.shared.options;
        self.registration.activity.begin(self.session.interrupt(), Instant::now() + options.statement_timeout);
    }

    async fn answer(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Query(script) => self.script(script.into()).await,
            Message::Parse { name, sql, types } => self.parse(name, sql, types).await,
            Message::Bind(bind) => self.bind(bind),
            Message::Describe(named) => self.describe(named).await,
            Message::Execute { portal, most_rows } => self.execute(&portal, most_rows).await,
            Message::Close(named) => self.close(named),
            Message::Flush => self.wire.send().await,
            // A `COPY` that has failed may still get these.
            Message::Sync | Message::CopyData(_) | Message::CopyDone | Message::CopyFail => Ok(()),
            Message::Terminate => Err(Error::Gone),
        }
    }

    /// The simple protocol: statements in one text, up to the first that fails.
    async fn script(&mut self, script: Arc<str>) -> Result<()> {
        self.latest_sql = script.clone();
        let mut all = statements(&script).peekable();
        if all.peek().is_none() {
            return self.wire.push(EmptyQueryResponse::new());
        }
        while let Some(sql) = all.next() {
            self.start_clock();
            let call = Call { sql, parameters: &[], is_last: all.peek().is_none() };
            let outcome = async {
                let mut reply = self.run(call).await?;
                self.describe_reply(&reply, None)?;
                self.send_reply(&mut reply, &Formats::default(), None).await
            };
            if let Err(mut error) = outcome.await {
                if let Error::Statement(report) = &mut error {
                    let start = Position::at_end_of(&script[..sql.as_ptr().addr() - script.as_ptr().addr()]);
                    report.position = report.position.map(|position| position.after(start));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn report_settings(&mut self) -> Result<()> {
        for name in REPORTED {
            let mut value = self.session.setting(name)?;
            // PostgreSQL's name for an offset counts westwards.
            if let Some((sign @ ("+" | "-"), size)) = value.split_at_checked(1).filter(|_| name == "TimeZone") {
                value = format!("<{value}>{}{size}", if sign == "+" { "-" } else { "+" });
            }
            if self.reported.insert(name, value.clone()).as_ref() != Some(&value) {
                self.wire.push(ParameterStatus::new(name.into(), value))?;
            }
        }
        Ok(())
    }

    async fn ready(&mut self) -> Result<()> {
        let status = if self.session.has_failed() {
            TransactionStatus::Error
        } else if self.session.in_transaction() {
            TransactionStatus::Transaction
        } else {
            self.portals.retain(|_, portal| portal.is_held);
            TransactionStatus::Idle
        };
        let holds_data = self.session.in_transaction() || !self.portals.is_empty();
        let idle = self.shared.options.idle_timeout;
        self.wire.patience = if holds_data { idle.min(limits::IDLE_IN_TRANSACTION) } else { idle };
        self.wire.push(ReadyForQuery::new(status))?;
        self.wire.send().await
    }
}
