//! The steps that change a table's definition.

use furldb::Error;

use crate::condition::Scope;
use crate::field::Field;
use crate::measure::Measure;
use crate::table::{RollupModel, duration, free_name};
use crate::world::World;

impl World<'_> {
    pub fn alter(&mut self) {
        let (dice, table) = (self.dice, self.table());
        let rollup = (!self.model.rollups.is_empty()).then(|| dice.below(self.model.rollups.len()));
        let retention = (!dice.one_in(4)).then(|| self.era.retention(dice));
        match (dice.below(20), rollup) {
            (0 | 1, Some(at)) if self.model.keep_raw || self.model.rollups.len() > 1 => {
                let name = self.model.rollups.remove(at).name;
                step!("drop rollup {name}");
                table.drop_rollup(&name).unwrap();
            }
            (2..5, Some(at)) => self.add_metric(at),
            (5, Some(at)) if self.model.expires && self.model.rollups[at].bucket.is_some() => {
                let rollup = &mut self.model.rollups[at];
                step!("keep {} for {retention:?}", rollup.name);
                rollup.retention = retention;
                table.set_rollup_retention(&rollup.name, duration(retention)).unwrap();
            }
            (6 | 7, _) if self.model.expires && self.model.keep_raw => {
                step!("keep raw rows for {retention:?}");
                self.model.retention = retention;
                table.set_retention(duration(retention)).unwrap();
            }
            (8, _) => self.add_column(),
            (9, _) => self.drop_column(),
            (10, _) => self.add_or_drop_index(),
            (11, _) => self.add_or_drop_covering_index(),
            (12, _) => self.set_accepted_times(),
            (13, _) => self.roll_back(),
            (14 | 15, Some(at)) => self.evolve_with_column_and_metric(at),
            _ => self.add_rollup(),
        }
    }

    /// Whether a rollup or metric was added. Only one with no grain may be refused, and only once rows have expired.
    fn is_added(&mut self, rollup: &RollupModel, outcome: furldb::Result<()>) -> bool {
        match outcome {
            Ok(()) => self.tally.count("additions after expiry", self.model.raw_is_whole_from() > i64::MIN),
            Err(Error::Invalid(_)) if rollup.ceil(self.model.raw_is_whole_from()) == i64::MAX => return false,
            Err(error) => panic!("the addition failed: {error}"),
        }
        true
    }

    fn add_rollup(&mut self) {
        let (mut rollup, finer) = self.model.new_rollup(self.dice, self.era);
        let serves = |finer: &&RollupModel| {
            let nests = rollup.bucket.is_none_or(|coarse| finer.bucket.is_some_and(|fine| fine.nests_in(coarse)));
            nests && !finer.tests_time() && finer.added_sure_from.is_none()
        };
        let from_finer = finer.filter(serves).map_or(i64::MAX, |finer| finer.sure_from);
        let from_raw = self.model.raw_is_whole_from();
        step!("add {:?}", rollup.definition());
        let outcome = self.table().add_rollup(rollup.definition());
        if self.is_added(&rollup, outcome) {
            let sure = self.model.sure_range(&rollup);
            let from_finer_buckets = if from_finer < i64::MAX { rollup.ceil(from_finer) } else { i64::MAX };
            rollup.sure_from = sure.start.min(from_finer_buckets);
            rollup.lacks_from = sure.end;
            self.tally.count("rollups built from finer ones", from_finer < from_raw);
            self.model.rollups.push(rollup);
        }
    }

    fn add_metric(&mut self, at: usize) {
        let measure = Measure::random(&Scope { is_stored: true, ..self.model.scope(self.dice, self.era) });
        let mut rollup = self.model.rollups[at].clone();
        step!("add {:?} to {}", measure.metric(), rollup.name);
        let outcome = self.table().add_metric(&rollup.name, measure.metric());
        if self.is_added(&rollup, outcome) {
            let sure = self.model.sure_range(&rollup);
            rollup.added_sure_from = rollup.added_sure_from.max(Some(sure.start));
            rollup.lacks_from = rollup.lacks_from.min(sure.end);
            rollup.measures.push(measure);
            self.model.rollups[at] = rollup;
        }
    }

    fn set_accepted_times(&mut self) {
        self.model.accept_past = self.dice.maybe(3, || 30 * self.era.unit);
        self.model.accept_future = self.dice.maybe(3, || self.era.unit);
        step!("accept {:?} before and {:?} after", self.model.accept_past, self.model.accept_future);
        self.table().set_accepted_times(duration(self.model.accept_past), duration(self.model.accept_future)).unwrap();
    }

    /// An older version of the service starts. It knows less and keeps rows for less long, and must change nothing.
    fn roll_back(&mut self) {
        let mut older = self.model.clone();
        older.indexes.pop();
        older.covering.pop();
        older.rollups.pop_if(|_| self.dice.one_in(2));
        for rollup in &mut older.rollups {
            rollup.measures.pop();
            rollup.retention = rollup.bucket.map(|_| self.era.unit);
        }
        older.retention = older.keep_raw.then_some(self.era.unit);
        let unused = older.fields[1..].iter().rfind(|field| !older.depends_on(field)).cloned();
        older.fields.retain(|field| Some(field) != unused.as_ref());
        step!("evolve to {:?}", older.definition());
        let before = self.table().definition().unwrap();
        let after = self.database().evolve(older.definition()).unwrap().definition().unwrap();
        assert!(std::sync::Arc::ptr_eq(&before, &after), "{before:?} became {after:?}");
        self.tally.count("rollbacks", true);
    }

    /// The metric must be complete as far back as its rollup is.
    fn evolve_with_column_and_metric(&mut self, at: usize) {
        let name = free_name("c", self.model.fields.iter().map(|field| field.name()));
        let field = Field::random(self.dice, self.model.slots, name, true);
        self.model.slots += 1;
        self.model.fields.push(field.clone());
        let scope = Scope { is_stored: true, depth: 0, ..self.model.scope(self.dice, self.era) };
        let mut measures = std::iter::repeat_with(|| Measure::random(&scope));
        let measure = measures.find(|measure| measure.metric().parts().1 == Some(&furldb::col(field.name()))).unwrap();
        let rollup = &mut self.model.rollups[at];
        step!("evolve with {:?} and {:?} in {}", field.def, measure.metric(), rollup.name);
        rollup.added_sure_from = rollup.added_sure_from.max(Some(rollup.sure_from));
        rollup.measures.push(measure);
        self.database().evolve(self.model.definition()).unwrap();
        self.tally.count("metrics added with their column after expiry", self.model.raw_is_whole_from() > i64::MIN);
    }

    fn add_column(&mut self) {
        let name = free_name("c", self.model.fields.iter().map(|field| field.name()));
        let field = Field::random(self.dice, self.model.slots, name, true);
        step!("add {:?}", field.def);
        self.table().add_column(field.def.clone()).unwrap();
        self.model.slots += 1;
        self.model.fields.push(field);
    }

    fn drop_column(&mut self) {
        let Some(field) = self.dice.pick_if_any(&self.model.fields[1..]) else { return };
        step!("drop {field:?}");
        match (self.table().drop_column(field.name()), self.model.depends_on(&field)) {
            (Ok(()), false) => self.model.fields.retain(|other| *other != field),
            (Err(Error::Invalid(_) | Error::NotFound(_)), true) => {}
            (outcome, is_needed) => panic!("dropping gave {outcome:?} for a column that is needed: {is_needed}"),
        }
    }

    fn add_or_drop_index(&mut self) {
        if let Some(index) = self.dice.pick_if_any(&self.model.indexes).filter(|_| self.dice.one_in(3)) {
            step!("drop the indexes of {}", index.column);
            self.table().drop_indexes(&index.column).unwrap();
            self.model.indexes.retain(|other| other.column != index.column);
        } else if let Some(index) = self.model.new_path_index(self.dice) {
            step!("add {index:?}");
            self.table().change_all_indexes(|_, on_paths| on_paths.push(index.clone())).unwrap();
            self.model.path_indexes.push(index);
        } else if let Some(index) = self.model.new_index(self.dice) {
            step!("add {index:?}");
            self.table().add_index(&index.column, index.kind).unwrap();
            self.model.indexes.push(index);
        }
    }

    fn add_or_drop_covering_index(&mut self) {
        if let Some(index) = self.model.covering.pop_if(|_| self.dice.one_in(2)) {
            step!("drop index {}", index.name);
            self.table().drop_covering_index(&index.name).unwrap();
        } else if let Some(index) = self.model.new_covering_index(self.dice) {
            step!("add {index:?}");
            self.table().add_covering_index(index.clone()).unwrap();
            self.model.covering.push(index);
        }
    }
}
