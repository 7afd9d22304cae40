//! Names columns as PostgreSQL does.
//!
//! DataFusion names a computed column after its own spelling of the expression, and needs all the names in a `SELECT`
//! to differ. So each computed column gets an alias here. Where that would repeat another, or take the place of a
//! column of the input, it is *hidden*: it gets a suffix that no user writes, which results leave out.

mod implicit;
mod select;
mod shown;
mod twins;

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::SchemaError;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Query, SetExpr, VisitMut, VisitorMut};

pub(super) use self::implicit::{first_select, name as implicit_name};
use self::select::Role;
pub use self::shown::with_distinct_names;
pub(crate) use self::shown::{shown_name, shown_schema, without_hidden_suffixes};
pub(super) use self::twins::{has_twins, plan_apart};

/// Each lesson costs another planning of the statement.
const MOST_LESSONS: usize = 32;

/// What the syntax alone cannot tell: whether a name is also that of an input column. It is guessed, and corrected if
/// planning fails.
#[derive(Default)]
pub(super) struct Naming {
    is_view: bool,
    /// Names that were hidden, since a later clause may mean the input's column by them.
    taken_for_inputs: HashSet<String>,
    /// Those of them that the input turned out not to have.
    not_inputs: HashSet<String>,
    /// Names that were not hidden, though a `*` or a sort key may bring them again.
    taken_for_unique: HashSet<String>,
    /// Those of them that did come again.
    repeated: HashSet<String>,
}

impl Naming {
    pub fn of_view() -> Self {
        Self { is_view: true, ..Self::default() }
    }

    pub fn apply(&mut self, statement: &mut Statement) -> Result<()> {
        let flow = match statement {
            Statement::Explain(explain) => return self.apply(&mut explain.statement),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => self.name_result(query),
                CopyToSource::Relation(_) => return Ok(()),
            },
            Statement::Statement(statement) => match &mut **statement {
                ast::Statement::Query(query) => self.name_result(query),
                other => VisitMut::visit(other, &mut Namer { naming: self, roles: Vec::new() }),
            },
            _ => return Ok(()),
        };
        flow.break_value().map_or(Ok(()), Err)
    }

    fn name_result(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        let role = if self.is_view { Role::View } else { Role::Result };
        let roles = vec![(std::ptr::from_ref(&*query), role)];
        VisitMut::visit(query, &mut Namer { naming: self, roles })
    }

    /// Whether `error` shows that a guess was wrong, so that another attempt may succeed.
    pub fn learn_from(&mut self, error: &DataFusionError) -> bool {
        if self.not_inputs.len() + self.repeated.len() >= MOST_LESSONS {
            return false;
        }
        let repeated = match error.find_root() {
            DataFusionError::SchemaError(error, _) => match &**error {
                SchemaError::FieldNotFound { field, .. } => {
                    return self.taken_for_inputs.contains(&field.name) && self.not_inputs.insert(field.name.clone());
                }
                SchemaError::AmbiguousReference { field } => self.taken_for_unique.get(&field.name),
                SchemaError::DuplicateQualifiedField { name, .. } | SchemaError::DuplicateUnqualifiedField { name } => {
                    self.taken_for_unique.get(name)
                }
            },
            DataFusionError::Plan(message) if message.starts_with("Projections require unique") => {
                let is_named = |name: &&String| {
                    ['"', '.', ' '].iter().any(|before| message.contains(&format!("{before}{name}\" at position")))
                };
                self.taken_for_unique.iter().find(is_named)
            }
            _ => None,
        };
        repeated.is_some_and(|name| self.repeated.insert(name.clone()))
    }
}

struct Namer<'a> {
    naming: &'a mut Naming,
    /// The queries under way that are not [`Role::Table`], by their addresses.
    roles: Vec<(*const Query, Role)>,
}

impl Namer<'_> {
    fn place_of(&self, query: &Query) -> Option<usize> {
        self.roles.iter().rposition(|(other, _)| std::ptr::eq(*other, query))
    }
}

impl VisitorMut for Namer<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::Subquery(query) | Expr::Exists { subquery: query, .. } | Expr::InSubquery { subquery: query, .. } =
            expr
        {
            self.roles.push((std::ptr::from_ref(&**query), Role::Operand));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let (Some(place), SetExpr::Query(bracketed)) = (self.place_of(query), &*query.body)
            && self.roles[place].1 == Role::Result
        {
            self.roles.push((std::ptr::from_ref(&**bracketed), Role::Result));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let role = self.place_of(query).map_or(Role::Table, |place| self.roles.remove(place).1);
        match select::name_columns(query, role, self.naming) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }
}

fn normalized(name: &Ident) -> String {
    IdentNormalizer::default().normalize(name.clone())
}
