//! A filter taken apart by column, so that summaries of rows can be asked whether any row may pass.

use furldb_codecs::filter::{Predicate, Spans, Test, Values};
use furldb_codecs::value::Place;
use furldb_codecs::{ColumnType, Value};

use super::Schema;
use super::bind_filter::{place, text};
use crate::define::filter::Node;
use crate::define::{ColumnDef, Filter, TableDef};
use crate::error::Result;

/// What a row must be like to pass a filter. No negation stands above a [`Condition`], so "maybe" is never negated.
///
/// ```
/// use furldb::plumbing::outside::Conditions;
/// use furldb::{ColumnDef, ColumnType, col};
///
/// let filter = !col("status").lt(400).or(col("status").gt(499));
/// let columns = [ColumnDef::new("status", ColumnType::Int64)];
/// let Conditions::Column(status) = Conditions::of(&filter, &columns)? else { panic!("it tests one column") };
/// assert!(status.may_pass_between(&200.into(), &404.into())?);
/// assert!(!status.may_pass_between(&200.into(), &304.into())?);
/// # Ok::<(), furldb::Error>(())
/// ```
#[expect(clippy::large_enum_variant, reason = "most are tests of a column, and there are few")]
pub enum Conditions {
    /// Each of these holds; true if there are none.
    All(Vec<Conditions>),
    /// One of these holds; false if there are none.
    Any(Vec<Conditions>),
    /// The value of one column passes a test.
    Column(Condition),
}

/// A test of one column.
pub struct Condition {
    column: ColumnDef,
    filter: Filter,
    predicate: Predicate,
}

impl Conditions {
    /// The conditions that `filter` puts on `columns`. Tests of other columns, and of expressions, are taken to pass.
    pub fn of(filter: &Filter, columns: &[ColumnDef]) -> Result<Self> {
        Self::giving(filter, true, columns)
    }

    fn giving(filter: &Filter, outcome: bool, columns: &[ColumnDef]) -> Result<Self> {
        if let Some(name) = sole_column(filter) {
            let Some(column) = columns.iter().find(|column| column.name == name) else {
                return Ok(Self::All(Vec::new()));
            };
            return Condition::new(column, if outcome { filter.clone() } else { !filter.clone() }).map(Self::Column);
        }
        match &filter.node {
            Node::Not(inner) => Self::giving(inner, !outcome, columns),
            Node::Join { all, parts } => {
                // The two ends of a range say more together than apart.
                let mut parts: Vec<_> = parts.iter().map(|part| (sole_column(part), part)).collect();
                parts.sort_by_key(|&(column, _)| column);
                let groups = parts.chunk_by(|left, right| left.0.is_some() && left.0 == right.0).map(|group| {
                    let members = group.iter().map(|&(_, part)| part.clone());
                    match group {
                        [(_, part)] => Self::giving(part, outcome, columns),
                        _ if *all => Self::giving(&Filter::all(members), outcome, columns),
                        _ => Self::giving(&Filter::any(members), outcome, columns),
                    }
                });
                groups.collect::<Result<_>>().map(if *all == outcome { Self::All } else { Self::Any })
            }
            Node::IsTrue(inner) if outcome => Self::giving(inner, true, columns),
            Node::IsTrue(_) | Node::Test(..) | Node::TooDeep => Ok(Self::All(Vec::new())),
        }
    }
}

/// The column that `filter` tests, if it tests just one.
fn sole_column(filter: &Filter) -> Option<&str> {
    match &filter.node {
        Node::Test(tested, _) => tested.as_column(),
        Node::Not(inner) | Node::IsTrue(inner) => sole_column(inner),
        Node::Join { parts, .. } => {
            parts.iter().map(sole_column).reduce(|left, right| left.filter(|_| left == right)).flatten()
        }
        Node::TooDeep => None,
    }
}

impl Condition {
    fn new(column: &ColumnDef, filter: Filter) -> Result<Self> {
        let time = if column.name == "time" { "other time" } else { "time" };
        let schema = Schema::revise(None, TableDef::new("rows", time).column(&column.name, column.column_type))?;
        Ok(Self { column: column.clone(), predicate: schema.bind_filter(Some(&filter))?, filter })
    }

    /// The name of the column.
    pub fn column(&self) -> &str {
        &self.column.name
    }

    /// The test itself, for a query on a table that has a column of the same name and type.
    pub fn filter(&self) -> Filter {
        self.filter.clone()
    }

    /// Whether NULL passes.
    pub fn passes_null(&self) -> bool {
        holds(&self.predicate, &|test| test.nulls)
    }

    /// False only if no value from `least` to `greatest` passes. Neither may be NULL.
    pub fn may_pass_between(&self, least: &Value, greatest: &Value) -> Result<bool> {
        let of = self.column.column_type;
        if of.is_text() {
            let (least, greatest) = (text(of, least)?, text(of, greatest)?);
            let meets =
                |set: &Spans<_>| set.contains(&least) || set.next_cut(&least).is_some_and(|cut| *cut <= greatest);
            return Ok(holds(&self.predicate, &|test| match &test.values {
                Values::Codes(codes) => !codes.is_empty(),
                Values::Text(strings) => meets(strings),
                Values::Checked(check, passing) => !passing || meets(&check.within),
            }));
        }
        let (Place::At(least), Place::At(greatest)) = (place(of, least)?, place(of, greatest)?) else {
            return Ok(true);
        };
        Ok(holds(&self.predicate, &|test| match &test.values {
            Values::Codes(codes) => codes.covers(least, greatest) != Some(false),
            _ => true,
        }))
    }

    /// Every value that passes, NULL aside, if they are known and no more than `most`. Text comes as [`Value::Bytes`].
    pub fn values(&self, most: usize) -> Option<Vec<Value>> {
        let of = self.column.column_type;
        let Predicate::Test(_, test) = &self.predicate else {
            return (self.predicate == Predicate::FALSE).then(Vec::new);
        };
        match &test.values {
            Values::Codes(codes) if codes.is_empty() => Some(Vec::new()),
            Values::Codes(codes) if of == ColumnType::Boolean => Some(
                [false, true].into_iter().filter(|&value| codes.contains(&value.into())).map(Value::from).collect(),
            ),
            Values::Codes(codes) => Some(codes.points(most)?.into_iter().map(|code| of.value_of(code)).collect()),
            Values::Text(strings) => {
                // The empty string is below every cut, and a string's successor is the same with a zero byte more.
                let cuts: Vec<&[u8]> = strings
                    .starts_inside()
                    .then_some(&[][..])
                    .into_iter()
                    .chain(strings.cuts().iter().map(Vec::as_slice))
                    .collect();
                let (ranges, []) = cuts.as_chunks::<2>() else { return None };
                let single = |&[start, end]: &[&[u8]; 2]| (end.strip_suffix(&[0]) == Some(start)).then(|| start.into());
                ranges.iter().map(single).collect::<Option<Vec<_>>>().filter(|values| values.len() <= most)
            }
            Values::Checked(..) => None,
        }
    }
}

fn holds(predicate: &Predicate, passes: &impl Fn(&Test) -> bool) -> bool {
    match predicate {
        Predicate::All(parts) => parts.iter().all(|part| holds(part, passes)),
        Predicate::Any(parts) => parts.iter().any(|part| holds(part, passes)),
        Predicate::Test(_, test) => passes(test),
    }
}
