//! Who may change or remove what a table has already committed.
//!
//! That right is a table's *turn*. A job takes it to commit; a delete, a repair or a change of definition holds it all
//! the way through. Appends never take it. It is taken before the store's writer, and none of the caller's code runs in
//! it. Claims are served in the order in which they came, each for all its tables at once.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::storage::manifest::TableId;

#[derive(Default)]
pub(crate) struct Turns {
    line: Mutex<Line>,
    has_moved: Condvar,
}

#[derive(Default)]
struct Line {
    places: Vec<Place>,
    next_ticket: u64,
}

struct Place {
    ticket: u64,
    tables: Vec<TableId>,
    /// Whether it lets others pass for now.
    is_aside: bool,
    is_overtaken: bool,
}

/// A place in the line for some tables. Dropping it gives up the place, or the turn.
pub(crate) struct Claim<'a> {
    turns: &'a Turns,
    ticket: u64,
}

impl Place {
    fn competes_with(&self, other: &Self) -> bool {
        self.tables.iter().any(|table| other.tables.contains(table))
    }
}

impl Line {
    fn position(&self, ticket: u64) -> usize {
        self.places.iter().take_while(|place| place.ticket != ticket).count()
    }

    fn has_turn(&self, ticket: u64) -> bool {
        let at = self.position(ticket);
        let place = &self.places[at];
        !place.is_aside && self.places[..at].iter().all(|earlier| earlier.is_aside || !earlier.competes_with(place))
    }
}

impl Turns {
    /// Joins the line, and does not wait.
    pub fn claim(&self, tables: impl IntoIterator<Item = TableId>) -> Claim<'_> {
        let tables = tables.into_iter().collect();
        let mut line = self.line.lock();
        let ticket = line.next_ticket;
        line.next_ticket += 1;
        line.places.push(Place { ticket, tables, is_aside: false, is_overtaken: false });
        Claim { turns: self, ticket }
    }

    /// Waits for the turn of `tables`.
    pub fn take(&self, tables: impl IntoIterator<Item = TableId>) -> Claim<'_> {
        let claim = self.claim(tables);
        self.has_moved.wait_while(&mut self.line.lock(), |line| !line.has_turn(claim.ticket));
        claim
    }

    /// Does `work` in the turn of `tables`.
    pub fn during<T>(&self, tables: impl IntoIterator<Item = TableId>, work: impl FnOnce() -> T) -> T {
        let _turn = self.take(tables);
        work()
    }

    /// Waits no longer than `patience` for the turn of `table`.
    pub fn take_within(&self, table: TableId, patience: Duration) -> Option<Claim<'_>> {
        let claim = self.claim([table]);
        claim.wait(patience).then_some(claim)
    }

    pub fn is_claimed(&self, table: TableId) -> bool {
        self.line.lock().places.iter().any(|place| place.tables.contains(&table))
    }

    /// Whether a claim has [stepped aside](Claim::step_aside), and would rather find the table as it left it.
    pub fn is_set_aside(&self, table: TableId) -> bool {
        self.line.lock().places.iter().any(|place| place.is_aside && place.tables.contains(&table))
    }
}

impl Claim<'_> {
    /// Waits no longer than `patience`, and says whether it has the turn. It keeps its place either way.
    pub fn wait(&self, patience: Duration) -> bool {
        let mut line = self.turns.line.lock();
        self.turns.has_moved.wait_while_for(&mut line, |line| !line.has_turn(self.ticket), patience);
        line.has_turn(self.ticket)
    }

    /// Gives up a turn in which nothing was changed, does `work`, and goes to the end of the line.
    pub fn step_aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut line = self.turns.line.lock();
        let at = line.position(self.ticket);
        line.places[at].is_aside = true;
        line.places[at].is_overtaken = false;
        drop(line);
        self.turns.has_moved.notify_all();

        let outcome = work();

        let mut line = self.turns.line.lock();
        let at = line.position(self.ticket);
        let place = line.places.remove(at);
        line.places.push(Place { is_aside: false, ..place });
        outcome
    }

    /// Whether another has used the turn of one of its tables since it last stepped aside.
    pub fn is_overtaken(&self) -> bool {
        let line = self.turns.line.lock();
        line.places[line.position(self.ticket)].is_overtaken
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut line = self.turns.line.lock();
        let had_turn = line.has_turn(self.ticket);
        let at = line.position(self.ticket);
        let left = line.places.remove(at);
        for place in &mut line.places {
            place.is_overtaken |= had_turn && place.competes_with(&left);
        }
        self.turns.has_moved.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: TableId = TableId(1);
    const B: TableId = TableId(2);

    #[test]
    fn claims_are_served_in_order_and_only_those_of_one_table_wait() {
        let turns = Turns::default();
        let first = turns.take([A]);
        assert!(turns.take_within(B, Duration::ZERO).is_some());
        let both = turns.claim([A, B]);
        assert!(!both.wait(Duration::ZERO) && turns.take_within(B, Duration::ZERO).is_none());
        drop(first);
        assert!(both.wait(Duration::ZERO));
    }

    #[test]
    fn a_claim_that_steps_aside_learns_whether_its_table_was_changed() {
        let turns = Turns::default();
        let claim = turns.take([A]);
        claim.step_aside(|| drop(turns.take([A])));
        assert!(claim.is_overtaken());
        claim.step_aside(|| drop(turns.take([B])));
        assert!(!claim.is_overtaken());
    }
}
