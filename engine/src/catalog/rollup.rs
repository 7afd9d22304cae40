//! A rollup with its names resolved.

use std::time::Duration;

use furldb_codecs::expression::{Function, Typed};
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, ColumnSpec, ColumnType, Expression, Layout, Shape, Value};
use furldb_merge::State;
use furldb_merge::fold::{Feed, GroupKey, StateFeed};

use super::{Need, Schema, SidecarDef, SidecarId, Timing};
use crate::define::expr::{Branch, Form};
use crate::define::{Expr, Filter, Rollup};
use crate::error::{Result, invalid};

// The ids of a rollup's own columns. A table's columns stay below them all. On disk.
/// Those of a part's states, in order.
pub(crate) const FIRST_STATE_COLUMN: u32 = 0x8000_0000;
/// Two for each place in the list of dimensions: for a computed one, and for its high half if it is a decimal.
const FIRST_DIMENSION_COLUMN: u32 = 0xc000_0000;
/// The marks of each place in that list.
const FIRST_DIMENSION_MARK: u32 = 0xd000_0000;
const FILTER_MARK: ColumnId = ColumnId(0xe000_0000);
/// The marks of each of a part's states.
const FIRST_STATE_MARK: u32 = 0xf000_0000;

pub(crate) struct BoundRollup {
    pub name: String,
    /// The table's columns that are dimensions as they are.
    pub columns: Vec<ColumnId>,
    computed: Vec<Computed>,
    pub timing: Timing,
    /// Conditions that a dimension answers, each with the test of that dimension which passes the same rows.
    synonyms: Vec<(Predicate, Predicate)>,
    /// What its rows are grouped by: the dimensions with their marks, and then any buckets. They suit raw segments and its own.
    pub keys: Vec<GroupKey>,
    pub filter: Predicate,
    /// The raw rows that it takes: those that pass its filter, and those on which that fails, which it marks.
    pub taken: Predicate,
    /// Fails on the rows that are so marked.
    pub guard: Predicate,
    pub retention: Option<Duration>,
    /// It starts with one, and gains another whenever metrics are added, so that these have their own coverage and their
    /// own time from which they are complete.
    parts: Vec<Part>,
}

/// A dimension that is an expression.
struct Computed {
    from_rows: Expression,
    /// The same from the rollup's own columns. It fails on a row that stands for one where the other does.
    from_rollup: Expression,
}

struct Part {
    id: SidecarId,
    states: Vec<HeldState>,
    shape: Shape,
}

/// A state, and the columns that hold it.
#[derive(Clone)]
pub(crate) struct HeldState {
    pub need: Need,
    pub columns: Vec<ColumnId>,
    /// The column that marks the rows where its input or filter has failed, if these can.
    mark: Option<ColumnId>,
}

/// Some of the states of a rollup, in segments of their own.
#[derive(Clone, Copy)]
pub(crate) struct RollupPart<'a> {
    pub rollup: &'a BoundRollup,
    pub id: SidecarId,
    /// Those of its metrics, and then the marks.
    pub states: &'a [HeldState],
    /// The keys in order, which it is sorted by, and then the columns of the states.
    pub shape: &'a Shape,
}

/// What all parts of a rollup have.
#[derive(Default)]
struct Keys {
    keys: Vec<GroupKey>,
    specs: Vec<ColumnSpec>,
    computed: Vec<Computed>,
    marks: Vec<HeldState>,
}

/// The conditions that a dimension answers if it is a condition or a flag, each with the test of it that says the same.
fn synonyms_of(dimension: &Expr) -> Vec<(Filter, Filter)> {
    let is = |value: Value| dimension.clone().eq(value);
    match dimension.form() {
        Form::Condition(condition) => {
            vec![(condition.clone(), is(true.into())), (!condition.clone(), is(false.into()))]
        }
        Form::Case(branches, otherwise)
            if let [Branch { when, then }] = &branches[..]
                && let Form::Literal(flag @ Value::Int64(_)) = then.form()
                && let Form::Literal(other @ (Value::Int64(_) | Value::Null)) = otherwise.form()
                && flag != other =>
        {
            vec![(when.clone(), is(flag.clone())), (!when.clone().is_true(), !is(flag.clone()).is_true())]
        }
        _ => Vec::new(),
    }
}

impl Keys {
    /// Adds the dimension at this `place` of the list.
    fn add_dimension(&mut self, schema: &Schema, place: u32, name: &str, value: Typed) -> Result<()> {
        if let Some(column) = value.expression.as_column() {
            if !self.specs.iter().any(|spec| spec.id == column) {
                self.keys.push(GroupKey::of(column));
                self.specs.push(schema.spec(schema.position(schema.name_of(column))?));
            }
            return Ok(());
        }
        let own = ColumnId(FIRST_DIMENSION_COLUMN + 2 * place);
        let mut stored = if let ColumnType::Decimal { .. } = value.of {
            let [high, low] = value.halves();
            let halves = vec![self.keep(ColumnId(own.0 + 1), name, &high), self.keep(own, name, &low)];
            Typed::internal(Function::Join, halves, value.of)
        } else {
            self.keep(own, name, &value)
        };
        if let Some(mark) = value.expression.mark() {
            // As a key, it keeps the rows that fail apart from those that are NULL.
            let column = ColumnId(FIRST_DIMENSION_MARK + place);
            self.keep(column, "failures", &Typed::any(mark, ColumnType::Int64));
            stored = stored.unless(column);
        }
        self.computed.push(Computed { from_rows: value.expression, from_rollup: stored.expression });
        Ok(())
    }

    /// Makes a key of `value`, and returns the column that holds it.
    fn keep(&mut self, column: ColumnId, name: &str, value: &Typed) -> Typed {
        self.keys.push(GroupKey::of(Expression::Kept(column, value.expression.or_null().into())));
        self.specs.push(ColumnSpec::new(column, name, value.of.into()));
        Typed::column(column, value.of, true)
    }
}

impl BoundRollup {
    /// `parts` are not empty.
    pub(super) fn new(schema: &Schema, def: &Rollup, parts: &[SidecarDef]) -> Result<Self> {
        let mut keys = Keys::default();
        let mut synonyms = Vec::new();
        for (place, name) in (0..).zip(&def.dimensions) {
            let dimension = def.dimension(name);
            let value = schema.bind_expr(&dimension)?;
            if !value.bounds.fallible {
                for (condition, test) in synonyms_of(&dimension) {
                    synonyms.push((schema.bind_filter(Some(&condition))?, schema.bind_filter(Some(&test))?));
                }
            }
            keys.add_dimension(schema, place, name, value)?;
        }
        let columns = keys.keys.iter().filter_map(|key| key.value.as_column()).collect();
        let buckets = parts.first().and_then(|part| part.buckets.clone());
        if buckets.is_some() {
            keys.specs.extend(schema.specs([&schema.def().time])?);
            keys.keys.push(GroupKey { value: schema.time.into(), buckets: buckets.clone() });
        }
        let filter = schema.bind_filter(def.filter.as_ref())?;
        let mut guard = Predicate::TRUE;
        if let Some(mark) = filter.mark(None) {
            keys.marks.push(HeldState::of_marks(mark, FILTER_MARK));
            guard = Predicate::unless(FILTER_MARK);
        }
        Ok(Self {
            name: def.name.clone(),
            columns,
            timing: buckets.map_or(Timing::Always, Timing::Bucket),
            taken: filter.or_failing(),
            filter,
            guard,
            retention: def.retention,
            parts: parts.iter().map(|part| Part::new(schema, part, &keys)).collect::<Result<_>>()?,
            keys: keys.keys,
            computed: keys.computed,
            synonyms,
        })
    }

    pub fn parts(&self) -> impl Iterator<Item = RollupPart<'_>> {
        self.parts.iter().map(|part| RollupPart { rollup: self, id: part.id, states: &part.states, shape: &part.shape })
    }

    /// The part that it started with, which reaches furthest back.
    pub fn first_part(&self) -> SidecarId {
        self.parts[0].id
    }

    /// How its own rows give an expression that is one of its computed dimensions.
    pub fn stored_form(&self, expression: &Expression) -> Option<Expression> {
        self.computed.iter().find(|known| known.from_rows == *expression).map(|known| known.from_rollup.clone())
    }

    /// The same predicate, with the conditions that its dimensions answer as tests of those.
    pub fn in_terms_of_dimensions(&self, predicate: &Predicate) -> Predicate {
        let reworded = |predicate: Predicate, (condition, test): &(Predicate, Predicate)| {
            if predicate == Predicate::FALSE || !predicate.implies(condition) {
                return predicate;
            }
            let others = predicate.conjuncts().iter().filter(|part| !condition.implies(part));
            Predicate::all(others.chain([test]).cloned())
        };
        self.synonyms.iter().fold(predicate.clone(), reworded)
    }

    /// Whether one of its keys, filters or states reads `column`.
    pub fn uses(&self, column: ColumnId) -> bool {
        let is_it = |read: ColumnId| read == column;
        let reads = |value: &Expression| value.find_column(&is_it).is_some();
        let tests = |predicate: &Predicate| predicate.find_column(&is_it).is_some();
        let mut needs = self.parts().flat_map(RollupPart::needs);
        self.keys.iter().any(|key| reads(&key.value))
            || tests(&self.filter)
            || needs.any(|need| need.inputs.iter().any(reads) || tests(&need.filter))
    }
}

impl Part {
    fn new(schema: &Schema, def: &SidecarDef, keys: &Keys) -> Result<Self> {
        let mut columns = keys.specs.clone();
        let order = (0..columns.len()).collect();
        let mut ids = (FIRST_STATE_COLUMN..).map(ColumnId);
        let mut states = Vec::new();
        let mut marks = keys.marks.clone();
        for (state, mark) in def.states.iter().zip((FIRST_STATE_MARK..).map(ColumnId)) {
            let need = schema.bind_state(state)?;
            let name = need.state.describe(&state.input.as_ref().map_or("*".into(), super::short_name));
            let first = columns.len();
            columns.extend(
                need.state.layouts().into_iter().zip(&mut ids).map(|(layout, id)| ColumnSpec::new(id, &name, layout)),
            );
            let marking = need.filter.mark(need.fallible_value().as_ref());
            let mark = marking.is_some().then_some(mark);
            marks.extend(marking.zip(mark).map(|(marking, column)| HeldState::of_marks(marking, column)));
            states.push(HeldState { need, columns: columns[first..].iter().map(|column| column.id).collect(), mark });
        }
        if columns.is_empty() {
            invalid!("rollup {:?} needs a dimension, a grain or a metric", def.name);
        }
        columns.extend(marks.iter().map(|marks| ColumnSpec::new(marks.columns[0], "failures", Layout::Integers)));
        states.extend(marks);
        Ok(Self { id: def.id, states, shape: Shape { columns, order } })
    }
}

impl HeldState {
    /// The greatest of the `marks` of a group's rows, or NULL if none has failed.
    fn of_marks(marks: Expression, column: ColumnId) -> Self {
        let need = Need {
            state: State::Max(ColumnType::Int64),
            inputs: vec![marks],
            value: None,
            input: None,
            filter: Predicate::TRUE,
        };
        Self { need, columns: vec![column], mark: None }
    }

    /// How events feed it. None makes that fail.
    pub fn raw_feed(&self) -> StateFeed {
        self.need.feed_from_rows().tolerant()
    }

    /// Its columns, as a feed of the same state.
    pub fn stored(&self) -> Feed {
        Feed::States(self.columns.iter().map(|&column| column.into()).collect())
    }

    pub fn stored_feed(&self) -> StateFeed {
        StateFeed { state: self.need.state, feed: self.stored(), filter: Predicate::TRUE }
    }

    /// The value of a state that is a sum: a float, or the units of an exact one.
    pub fn sum(&self) -> Typed {
        let column = |at: usize, of| Typed::column(self.columns[at], of, true);
        if self.need.state == State::Sum(ColumnType::Float64) {
            return column(0, ColumnType::Float64);
        }
        let units = ColumnType::Decimal { precision: furldb_codecs::number::MOST_DIGITS, scale: 0 };
        Typed::internal(Function::Join, vec![column(1, ColumnType::Int64), column(0, ColumnType::Int64)], units)
    }

    /// Those of its rows that pass `filter`, for a query. That fails if one of them stands for an event that has.
    pub fn rows_where(&self, mut filter: Predicate) -> Predicate {
        // A row that holds none of its events is not needed, so the filter must not fail on that.
        if filter.can_fail() {
            let has_events = Predicate::any([self.columns[0]].into_iter().chain(self.mark).map(Predicate::not_null));
            filter = Predicate::all([filter, has_events]);
        }
        match self.mark {
            Some(mark) => Predicate::all([filter, Predicate::unless(mark)]),
            None => filter,
        }
    }
}

impl<'a> RollupPart<'a> {
    pub fn needs(self) -> impl Iterator<Item = &'a Need> {
        self.states.iter().map(|state| &state.need)
    }

    pub fn traces(self) -> impl Iterator<Item = &'a HeldState> {
        self.states.iter().filter(|held| matches!(held.need.state, State::Trace(_)))
    }

    pub fn has_traces(self) -> bool {
        self.traces().next().is_some()
    }

    pub fn state_kinds(self) -> Vec<State> {
        self.needs().map(|need| need.state).collect()
    }

    /// How events feed its states.
    pub fn raw_feeds(self) -> Vec<StateFeed> {
        self.states.iter().map(HeldState::raw_feed).collect()
    }

    /// How its own rows feed its states.
    pub fn stored_feeds(self) -> Vec<StateFeed> {
        self.states.iter().map(HeldState::stored_feed).collect()
    }

    /// How another part of its rollup feeds it, for events that are null in the `absent` columns; `None` unless its
    /// metrics take nothing from those. It then gets only the marks of the rollup's filter.
    pub fn feeds_without(self, absent: &impl Fn(ColumnId) -> bool) -> Option<Vec<StateFeed>> {
        let feed = |held: &HeldState| match held.columns[0] {
            FILTER_MARK => Some(held.stored_feed()),
            ColumnId(FIRST_STATE_MARK..) => Some(StateFeed::nothing(held.need.state)),
            _ => held.need.is_empty_without(absent).then(|| StateFeed::nothing(held.need.state)),
        };
        self.states.iter().map(feed).collect()
    }
}
