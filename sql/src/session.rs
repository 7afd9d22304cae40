//! Runs statements, one after another.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use furldb::Database;
use furldb_read::Input;

use crate::budget::Timeout;
use crate::error::{Surroundings, refuse};
use crate::interrupt::Signal;
use crate::statement::{self, Block, Command, Context, Named, Terms, describe, settings};
use crate::zone::{self, InZone};
use crate::{
    FurlSchema, Interrupt, Local, Outcome, Parameter, Permissions, Prepared, Result, Source, external, stack, with_furl,
};

/// How often a change is tried while other commits keep changing the rows that it has read.
const MOST_ATTEMPTS: usize = 100;

/// Runs SQL on a database. It needs a Tokio runtime, and starts in about a millisecond.
///
/// A small query is planned on the calling thread. One that the engine answers whole also runs there, and the thread
/// hands its other tasks over meanwhile if the runtime has more threads. Everything else that blocks runs on the
/// runtime's blocking threads.
pub struct Session {
    database: Option<Database>,
    state: Arc<SessionState>,
    catalog: Arc<MemoryCatalogProvider>,
    interrupt: Interrupt,
    has_written: bool,
    notices: Vec<String>,
    block: Block,
    terms: Terms,
    named: Named,
    initial: Option<Arc<SessionState>>,
    input: Option<Input>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("database", &self.database).finish_non_exhaustive()
    }
}

/// A statement's schema. It goes even if the statement is dropped midway: an idle session must not keep a snapshot's files.
struct Registered<'a>(&'a MemoryCatalogProvider, String);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        // With `cascade` this cannot fail.
        let _ = self.0.deregister_schema(&self.1, true);
    }
}

impl Session {
    /// A session with the usual settings.
    pub fn new(database: Database) -> Self {
        Self::build(Some(database), Self::builder())
    }

    /// The DataFusion settings, functions and rules that [`Session::new`] uses, to add to and pass to [`Session::build`].
    pub fn builder() -> SessionStateBuilder {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        let options = config.options_mut();
        options.catalog.default_catalog = "furl".into();
        options.explain.physical_plan_only = true;
        options.sql_parser.collect_spans = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.sql_parser.parse_float_as_decimal = true;
        with_furl(SessionStateBuilder::new().with_config(config).with_default_features())
    }

    /// A session from a builder that has been through [`with_furl`]. With no database, it can only
    /// [run on another source](Self::execute_on).
    pub fn build(database: Option<Database>, builder: SessionStateBuilder) -> Self {
        let (state, catalog) = (Arc::new(builder.build()), Arc::new(MemoryCatalogProvider::new()));
        state.catalog_list().register_catalog(state.config_options().catalog.default_catalog.clone(), catalog.clone());
        Self {
            database,
            state,
            catalog,
            interrupt: Interrupt::default(),
            has_written: false,
            notices: Vec::new(),
            block: Block::Closed,
            terms: Terms::default(),
            named: Named::default(),
            initial: None,
            input: None,
        }
    }

    /// Runs one statement, which may end with a semicolon. All that it reads comes from one snapshot.
    /// [`statements`](crate::statements) cuts a script into such.
    pub async fn execute(&mut self, sql: &str) -> Result<Outcome> {
        self.execute_with(sql, &[]).await
    }

    /// The same, with values for `$1`, `$2` and so on.
    pub async fn execute_with(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Outcome> {
        self.execute_on_future_with(std::future::ready(Ok(self.local()?)), sql, parameters).await
    }

    /// Runs one statement on the tables of `source`. Unless that is [`Local`], statements that write are refused.
    pub async fn execute_on(&mut self, source: Arc<dyn Source>, sql: &str) -> Result<Outcome> {
        self.execute_on_future(std::future::ready(Ok(source)), sql).await
    }

    /// The same for a source that takes a while to find. That time is part of the statement's, and can be cancelled.
    pub async fn execute_on_future(
        &mut self,
        source: impl Future<Output = Result<Arc<dyn Source>>>,
        sql: &str,
    ) -> Result<Outcome> {
        self.execute_on_future_with(source, sql, &[]).await
    }

    /// The same, with values for the statement's parameters.
    pub async fn execute_on_future_with(
        &mut self,
        source: impl Future<Output = Result<Arc<dyn Source>>>,
        sql: &str,
        parameters: &[Parameter],
    ) -> Result<Outcome> {
        self.notices.clear();
        let signal = self.interrupt.arm(Timeout::of(self.state.config_options()))?;
        let outcome = async {
            let source = signal.guard(source).await??;
            let outcome = self.run(source.clone(), sql, parameters, signal.clone()).await;
            match outcome {
                Ok(Outcome::Rows(rows)) => Ok(Outcome::Rows(rows.of_statement(sql))),
                Ok(other) => Ok(other),
                Err(error) => Err(error.explained(sql, Some(&Surroundings { state: &self.state, source: &*source }))),
            }
        };
        let outcome = outcome.await;
        self.input = None;
        if outcome.is_err() {
            self.block.fail();
        }
        signal.explain(outcome)
    }

    /// The types of a statement's parameters and columns, without running it. `types` has those that the caller knows.
    /// No plan is kept: each run is planned for its own values.
    pub async fn prepare(&mut self, sql: &str, types: &[Option<DataType>]) -> Result<Prepared> {
        self.prepare_on(self.local()?, sql, types).await
    }

    /// The same for the tables of `source`.
    pub async fn prepare_on(
        &mut self,
        source: Arc<dyn Source>,
        sql: &str,
        types: &[Option<DataType>],
    ) -> Result<Prepared> {
        self.examine(source, sql, async |context| describe::describe(context, sql, types).await).await
    }

    /// Only the types of the parameters, which costs less. It fails only where the statement's syntax is wrong.
    pub async fn parameter_types_on(
        &mut self,
        source: Arc<dyn Source>,
        sql: &str,
        types: &[Option<DataType>],
    ) -> Result<Vec<DataType>> {
        self.examine(source, sql, async |context| describe::parameter_types(context, sql, types).await).await
    }

    async fn examine<T>(
        &mut self,
        source: Arc<dyn Source>,
        sql: &str,
        look: impl AsyncFnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let signal = self.interrupt.arm(None)?;
        let found = {
            let (mut context, _registered) = self.context(source.clone(), signal)?;
            context.is_large = sql.len() > statement::LARGE_BYTES;
            stack::for_depth(usize::MAX, look(&mut context)).await
        };
        found.map_err(|error| error.explained(sql, Some(&Surroundings { state: &self.state, source: &*source })))
    }

    fn local(&self) -> Result<Arc<dyn Source>> {
        let Some(database) = &self.database else { refuse!("this session has no database") };
        Ok(Arc::new(Local::new(database.clone())?))
    }

    async fn run(
        &mut self,
        mut source: Arc<dyn Source>,
        sql: &str,
        parameters: &[Parameter],
        signal: Arc<Signal>,
    ) -> Result<Outcome> {
        let mut attempts = 0;
        loop {
            let parsed = statement::parse(sql, parameters)?;
            if self.has_failed() && !parsed.ends_transaction {
                refuse!("a statement of this transaction has failed; end it with ROLLBACK");
            }
            if let Some(local) = source.as_local().filter(|_| parsed.may_read)
                && let Some(preview) = self.block.preview(local).await?
            {
                source = Arc::new(preview);
            }
            let stands_alone = !self.block.is_open();
            let outcome = self.attempt(source.clone(), parsed.command, signal.clone()).await;
            let was_overtaken = match outcome.as_ref().err().and_then(|error| error.engine()) {
                Some(furldb::Error::Conflict(_)) => true,
                Some(furldb::Error::DuplicateKey { .. }) => parsed.is_upsert,
                _ => false,
            };
            attempts += 1;
            match source.as_local() {
                Some(local) if was_overtaken && stands_alone && attempts < MOST_ATTEMPTS => {
                    source = Arc::new(Local::new(local.database.clone())?);
                }
                _ => return outcome,
            }
        }
    }

    async fn attempt(&mut self, source: Arc<dyn Source>, statement: Command, signal: Arc<Signal>) -> Result<Outcome> {
        let had_written = self.has_written;
        let outcome = {
            let (context, _registered) = self.context(source, signal)?;
            statement(context).await
        };
        if outcome.is_err() {
            self.has_written = had_written;
        }
        outcome
    }

    /// What a statement runs with. Its tables can be found until the second is dropped.
    fn context(&mut self, source: Arc<dyn Source>, signal: Arc<Signal>) -> Result<(Context<'_>, Registered<'_>)> {
        let schema = self.state.config_options().catalog.default_schema.clone();
        let tables = FurlSchema::pinned(source.clone()).with_files(Permissions::of(&self.state));
        self.catalog.register_schema(&schema, Arc::new(InZone { tables, zone: zone::of(&self.state) }))?;
        Arc::make_mut(&mut self.state).mark_start_execution();
        let context = Context {
            source,
            state: &mut self.state,
            signal,
            has_written: &mut self.has_written,
            notices: &mut self.notices,
            block: &mut self.block,
            terms: &mut self.terms,
            named: &mut self.named,
            initial: self.initial.as_ref(),
            input: &mut self.input,
            is_large: false,
        };
        Ok((context, Registered(&self.catalog, schema)))
    }

    /// Limits what later statements may do.
    pub fn restrict(&mut self, permissions: Permissions) {
        Arc::make_mut(&mut self.state).config_mut().set_extension(Arc::new(permissions));
    }

    /// Gives a setting a value, as `SET` does, and makes that the one which `RESET` goes back to.
    pub fn set_default(&mut self, name: &str, value: &str) -> Result<()> {
        settings::set_text(&mut self.state, name, value)?;
        self.initial = Some(self.state.clone());
        Ok(())
    }

    /// The value of a setting, as `SHOW` gives it.
    pub fn setting(&self, name: &str) -> Result<String> {
        settings::value_of(&self.state, name)
    }

    /// The text of a statement that `PREPARE` has named.
    pub fn prepared_text(&self, name: &str) -> Option<&str> {
        self.named.text_of(name)
    }

    /// Gives the next statement something to read, if it is `COPY ... FROM STDIN`.
    pub fn set_input(&mut self, input: impl std::io::Read + Send + 'static) {
        self.input = Some(Input::stream("STDIN", input));
    }

    /// Whether a statement of the open transaction has failed, so that it can only be rolled back.
    pub fn has_failed(&self) -> bool {
        matches!(self.block, Block::Failed)
    }

    /// Has the open transaction fail, for an error that came after its statement had returned.
    pub fn fail(&mut self) {
        self.block.fail();
    }

    /// The most memory for each statement, as `furl.memory_limit` has it.
    pub fn memory_limit(&self) -> crate::MemoryLimit {
        crate::MemoryLimit::of(self.state.config_options())
    }

    /// The handle that cancels this session's statements from another thread.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// Has `observer` told, from any thread, how far each refresh of an index over files has come.
    pub fn on_progress(&mut self, observer: impl Fn(external::Progress) + Send + Sync + 'static) {
        Arc::make_mut(&mut self.state).config_mut().set_extension(Arc::new(external::Observer(Box::new(observer))));
    }

    /// Makes later statements run on another database, or with none lets go of the present one. Settings stay, and an open
    /// transaction is rolled back.
    pub fn set_database(&mut self, database: Option<Database>) {
        self.database = database;
        self.has_written = false;
        self.block = Block::Closed;
    }

    /// Whether a `BEGIN` still awaits its `COMMIT` or `ROLLBACK`.
    pub fn in_transaction(&self) -> bool {
        self.block.is_open()
    }

    /// What the last statement has to say beside its outcome, such as that an `INSERT` left rows out.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Whether a statement has changed the present database.
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// The names of tables, views, indexes, columns and functions, sorted and unquoted, for a shell to complete.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names: Vec<_> = statement::functions(&self.state).into_iter().map(|[name, ..]| name).collect();
        let local = self.database.clone().map(Local::new).transpose()?;
        names.extend(local.as_ref().map(|local| external::names(local)).transpose()?.into_iter().flatten());
        names.extend(
            local
                .as_ref()
                .map(|local| crate::plain_views::all(local))
                .transpose()?
                .into_iter()
                .flatten()
                .map(|view| view.name),
        );
        for table in local.iter().flat_map(Source::tables) {
            names.push(table.name.clone());
            names.extend(table.columns.iter().map(|column| column.name.clone()));
            names.extend(table.rollups.iter().map(|rollup| rollup.name.clone()));
            names.extend(table.covering_indexes.iter().map(|index| index.name.clone()));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}
