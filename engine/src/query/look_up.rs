//! Reads what a query or a delete looks up, from the same snapshot.

use std::borrow::Cow;
use std::sync::Arc;

use furldb_codecs::expression::Mapping;
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ScanPlan, Scanner};
use furldb_merge::{Collector, Frame};

use super::builder::Group;
use super::{Query, Snapshot};
use crate::define::expr::Form;
use crate::define::filter::{Node, Test};
use crate::define::look_up::{Found, LookUp};
use crate::define::{Expr, Filter, Metric, col};
use crate::error::{Result, invalid};
use crate::rows::value_at;

/// With more keys than this, finding each row's value is quicker than listing them.
const MOST_LISTED_KEYS: usize = 1024;

impl Query {
    /// Its expressions, outside its filter and its metrics.
    fn values_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let groups =
            self.groups.iter_mut().filter_map(|group| if let Group::Value(value) = group { Some(value) } else { None });
        let keys = self.edge.iter_mut().flat_map(|(_, keys)| keys);
        groups.chain(keys).chain(self.columns.iter_mut().flatten()).chain(self.order.iter_mut().map(|(value, _)| value))
    }

    fn looks_up(&self) -> bool {
        let keys = self.edge.iter().flat_map(|(_, keys)| keys);
        let mut values = keys.chain(self.columns.iter().flatten()).chain(self.order.iter().map(|(value, _)| value));
        values.any(Expr::looks_up)
            || self.groups.iter().any(|group| matches!(group, Group::Value(value) if value.looks_up()))
            || self.metrics.iter().any(Metric::looks_up)
            || self.filter.iter().any(Filter::looks_up)
    }
}

impl Snapshot {
    /// The same query, with its look-ups read.
    pub(super) fn resolved<'q>(&self, query: &'q Query) -> Result<Cow<'q, Query>> {
        if !query.looks_up() {
            return Ok(Cow::Borrowed(query));
        }
        let mut query = query.clone();
        query.filter = query.filter.map(|filter| self.by_keys(filter)).transpose()?;
        let find = &mut self.finder();
        query.values_mut().try_for_each(|value| value.resolve(find))?;
        query.metrics.iter_mut().try_for_each(|metric| metric.resolve(find))?;
        query.filter.iter_mut().try_for_each(|filter| filter.resolve(find))?;
        Ok(Cow::Owned(query))
    }

    /// The same filter, with its look-ups read.
    pub(crate) fn resolved_filter(&self, filter: Filter) -> Result<Filter> {
        let mut filter = self.by_keys(filter)?;
        filter.resolve(&mut self.finder())?;
        Ok(filter)
    }

    /// A filter that passes the same rows. Where few keys have a looked-up value that passes a test, it lists those keys,
    /// by which blocks and segments are skipped.
    fn by_keys(&self, filter: Filter) -> Result<Filter> {
        let (look_up, test) = match &filter.node {
            Node::Join { all, parts } if filter.looks_up() => {
                let parts = parts.iter().map(|part| self.by_keys(part.clone())).collect::<Result<Vec<_>>>()?;
                return Ok(if *all { Filter::all(parts) } else { Filter::any(parts) });
            }
            // A key that the table lacks has NULL.
            Node::Test(_, Test::IsNull | Test::Satisfies(_)) => return Ok(filter),
            Node::Test(tested, test) if let Form::LookUp(look_up) = tested.form() => (look_up, test.clone()),
            _ => return Ok(filter),
        };
        let def = self.manifest.table(&look_up.table)?.schema.def();
        let ([key], [column]) = (&look_up.keys[..], &def.primary_key[..]) else { return Ok(filter) };
        let passing = Query::on(&def.name).select([column]).filter(look_up.value.clone().test(test));
        let passing = self.query(&passing.limit(MOST_LISTED_KEYS + 1))?;
        let mut keys = Vec::new();
        for batch in passing.batches() {
            keys.extend((0..batch.num_rows()).filter_map(|row| value_at(batch.column(0), row)));
        }
        if keys.len() > MOST_LISTED_KEYS { Ok(filter) } else { self.by_keys(key.clone().is_in(keys)) }
    }

    /// Look-ups of the same value share their mapping, which makes equal expressions of them.
    fn finder(&self) -> impl FnMut(&LookUp) -> Result<Found> {
        let mut known: Vec<(String, Expr, Found)> = Vec::new();
        move |look_up| {
            if let Some((.., found)) =
                known.iter().find(|(table, value, _)| *table == look_up.table && *value == look_up.value)
            {
                return Ok(found.clone());
            }
            let found = self.find(look_up)?;
            known.push((look_up.table.clone(), look_up.value.clone(), found.clone()));
            Ok(found)
        }
    }

    fn find(&self, look_up: &LookUp) -> Result<Found> {
        let table = self.manifest.table(&look_up.table)?;
        let schema = &table.schema;
        if schema.def().primary_key.is_empty() {
            invalid!("table {:?} has no primary key to look rows up by", look_up.table);
        }
        let mut wanted = look_up.value.clone();
        wanted.resolve(&mut self.finder())?;
        let value = schema.bind_expr(&wanted)?;
        if value.bounds.is_wide() {
            invalid!("{wanted} may have more than 18 digits, so it cannot be looked up");
        }
        let keys =
            schema.def().primary_key.iter().map(|name| schema.bind_expr(&col(name))).collect::<Result<Vec<_>>>()?;
        let columns: Vec<_> = keys.iter().chain([&value]).map(|typed| typed.expression.clone()).collect();
        let mut frames = Vec::new();
        let mut scanner = Scanner::default();
        for entry in table.raw() {
            let mut rest = Some(entry.rows()?);
            while let Some(rows) = rest {
                let mut scan = ScanPlan::new(rows, &Predicate::TRUE, false)?;
                frames.push(Collector::read_all(&mut scan, &columns, &mut scanner)?);
                rest = scan.rest();
            }
        }
        let mut columns = Frame::concat(frames, columns.len())?.columns;
        let values = columns.pop().unwrap_or_default();
        Ok(Found {
            key_types: keys.iter().map(|key| key.of).collect(),
            of: schema.shown_type(&wanted, value.of),
            mapping: Arc::new(Mapping::new(columns, values)?),
        })
    }
}
