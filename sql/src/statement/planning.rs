//! From the syntax of a statement to its logical plan.

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;

use super::clauses::{expand_macros, match_letter_case, write_out_alias};
use super::names::{Naming, has_twins, plan_apart};

/// The expressions in which an alias is written out, or a name is spelled anew. Each costs another planning of the statement.
const MOST_ALIASES: usize = 100;

/// The logical plan of a statement.
pub(crate) async fn plan(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    super::clauses::settle(state, &mut statement).await?;
    plan_named(state, statement, Naming::default()).await
}

/// The logical plan of a view's query, in which no two columns have one name.
pub(crate) async fn plan_view(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    super::clauses::place_all_arguments(&mut statement)?;
    match plan_named(state, statement.clone(), Naming::of_view()).await {
        // A view that release 0.1 stored can refer to its own columns by DataFusion's names, such as `"count(*)"`.
        Err(error) => translate(state, statement).await.map_err(|_| error),
        planned => planned,
    }
}

async fn plan_named(state: &SessionState, mut statement: Statement, mut naming: Naming) -> Result<LogicalPlan> {
    let mut has_clashed = false;
    let mut aliases = 0;
    loop {
        let mut named = statement.clone();
        naming.apply(&mut named)?;
        expand_macros(state, &mut named)?;
        let planned = if has_clashed { plan_apart(state, named).await } else { translate(state, named).await };
        match planned {
            Err(error) if naming.learn_from(&error) => {}
            Err(error) if aliases < MOST_ALIASES && write_out_alias(&mut statement, &error) => aliases += 1,
            Err(error) if aliases < MOST_ALIASES && match_letter_case(&mut statement, &error) => aliases += 1,
            planned if !has_clashed && has_twins(&planned) => has_clashed = true,
            planned => return planned,
        }
    }
}

/// Plans a statement whose columns have their names, so that no rewrite here can change one.
async fn translate(state: &SessionState, statement: Statement) -> Result<LogicalPlan> {
    state.statement_to_plan(statement).await
}
