//! Adds furl's dialect and rules to a DataFusion session.

use std::sync::Arc;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;

use crate::budget::{MemoryLimit, Timeout};
use crate::functions;
use crate::rules::scalar::{GuardAggregates, MeetZones};
use crate::rules::{
    BindScans, FillGaps, ForgetDependencies, Frames, JoinSubqueries, PlanCalls, PushDownQueries, make_stoppable,
    mend_rules,
};

extensions_options! {
    /// The settings that `SET furl.<name> = ...` changes.
    pub struct FurlOptions {
        /// Whether the engine runs filters, aggregates, orders and limits. Without it DataFusion does, on raw rows.
        pub pushdown: bool, default = true
        /// Whether an aggregate's range of times is widened to whole buckets, which outlive the raw rows.
        pub widen_ranges: bool, default = false
        /// The most memory for one statement.
        pub memory_limit: MemoryLimit, default = MemoryLimit::default()
        /// How long a statement may take.
        pub statement_timeout: Timeout, default = Timeout::default()
    }
}

impl ConfigExtension for FurlOptions {
    const PREFIX: &'static str = "furl";
}

pub(crate) fn pushes_down(config: &ConfigOptions) -> bool {
    config.extensions.get::<FurlOptions>().is_none_or(|options| options.pushdown)
}

pub(crate) fn widens_ranges(config: &ConfigOptions) -> bool {
    config.extensions.get::<FurlOptions>().is_some_and(|options| options.widen_ranges)
}

/// Adds furl's functions, types and rules to a session that is being built. Call it after the builder has been given
/// its configuration and its default features, since it replaces some of them.
pub fn with_furl(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = builder.config().get_or_insert_default().options_mut();
    if options.extensions.get::<FurlOptions>().is_none() {
        options.extensions.insert(FurlOptions::default());
    }
    // An outer LIMIT or array_agg takes the rows of a sorted subquery in their order.
    options.sql_parser.enable_subquery_sort_elimination = false;
    // The two planners can differ on whether a column may be NULL. The physical one is right.
    options.execution.skip_physical_aggregate_schema_check = true;
    crate::zone::install(&mut builder, "UTC");
    builder.aggregate_functions().get_or_insert_default().extend(functions::aggregate_functions());
    builder.window_functions().get_or_insert_default().extend(functions::window_functions());
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(PlanCalls));
    builder.relation_planners().get_or_insert_default().push(Arc::new(ForgetDependencies));
    let analyzer = builder.analyzer().get_or_insert_default();
    // Scans are bound before subqueries bring aggregates of their own, and those are joins before any expression changes.
    let first: [Arc<dyn AnalyzerRule + Send + Sync>; _] = [
        Arc::new(crate::external::BindFileNames),
        Arc::new(BindScans),
        Arc::new(FillGaps),
        Arc::new(JoinSubqueries),
        Arc::new(MeetZones::in_session("UTC")),
        Arc::new(Frames),
        Arc::new(ApplyFunctionRewrites::new(std::mem::take(&mut analyzer.function_rewrites))),
    ];
    analyzer.rules.splice(0..0, first);
    mend_rules(&mut builder);
    // Filters must have reached the scans, and the rules after that take aggregates apart.
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    let place = rules.iter().position(|rule| rule.name() == "push_down_filter").map_or(rules.len(), |at| at + 1);
    rules.insert(place, Arc::new(PushDownQueries));
    rules.insert(place + 1, Arc::new(GuardAggregates));
    crate::rules::scalar::install(&mut builder);
    make_stoppable(&mut builder);
    builder
}
