//! Deletes. Rows are marked in their segments, and left out when these are next merged.
//!
//! A delete is worked out on one state of its table, and committed before anything else may remove rows from that:
//!
//! 1. [`selection`] finds the rows that the filter takes.
//! 2. [`method`] decides how each sidecar loses them, or refuses.
//! 3. [`erase`] marks them, and rebuilds the groups that held them.
//! 4. [`truncate`] notices if the table now ends earlier.

mod erase;
mod method;
mod selection;
mod truncate;

use std::time::Duration;

use self::selection::Selection;
use super::request::Request;
use crate::draft::Draft;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::produce::Producer;
use crate::seal;
use crate::storage::manifest::TableId;
use crate::turns::Claim;

/// How often a delete that waits for its turn looks whether it is cancelled.
const CANCEL_CHECKS: Duration = Duration::from_millis(20);
/// A caller's function is given up on when it has fallen behind its table this often,
const MOST_ROUNDS: usize = 100;
/// or by twice the rows that it began with, and this many more.
const SPARE_ROWS: u64 = 1 << 20;

/// What the deletes of one transaction do.
#[derive(Default)]
pub(super) struct Deletes {
    /// One for each table.
    pub drafts: Vec<Draft>,
    /// The raw rows that they take, not counting those that had expired.
    pub rows: u64,
}

/// Works out the deletes of `request`. They stay valid for as long as the claim on their tables is held.
pub(super) fn plan<'e>(engine: &'e Engine, request: &Request, now: i64) -> Result<(Deletes, Claim<'e>)> {
    let producer = Producer { cancel: request.cancel.as_ref(), ..engine.producer() };
    let mut tables: Vec<_> = request.deleted_tables().collect();
    tables.sort_unstable();
    tables.dedup();
    for &table in &tables {
        make_sealed_copies(engine, &producer, table, now)?;
    }
    let claim = engine.turns.claim(tables.iter().copied());
    let mut deletes = Deletes::default();
    for mut selection in select_in_turn(engine, &producer, &claim, request, &tables)? {
        let methods = method::for_each_sidecar(&selection.table, &selection.predicate, now)?;
        selection.check_purposes(&producer, now)?;
        selection.test_rows(&producer)?;
        let mut draft = Draft::of(&selection.table);
        deletes.rows += erase::erase(&producer, &mut draft, &selection, &methods, now)?;
        truncate::truncate(&producer, &mut draft, &selection.predicate, now)?;
        deletes.drafts.push(draft);
    }
    // A caller's function may have cut its work short because of this.
    producer.check_open()?;
    Ok((deletes, claim))
}

fn wait_for_turn(claim: &Claim, producer: &Producer) -> Result<()> {
    while !claim.wait(CANCEL_CHECKS) {
        producer.check_open()?;
    }
    Ok(())
}

/// Does at once what a job would do soon, since without those copies the delete might be refused.
fn make_sealed_copies(engine: &Engine, producer: &Producer, table: TableId, now: i64) -> Result<()> {
    if engine.store.current().tables.get(&table).is_some_and(|table| seal::missing(table).next().is_some()) {
        let claim = engine.turns.claim([table]);
        wait_for_turn(&claim, producer)?;
        engine.make_sealed_copies(producer, table, now)?;
    }
    Ok(())
}

/// Returns once `claim` has the turn, and no function of the caller's has a row left to test.
///
/// Such a function may take any lock, or call into furl, so it runs while the claim has stepped aside. If others change
/// a table meanwhile, it is run on the new segments in another round. Appends alone count as coming after the delete.
fn select_in_turn(
    engine: &Engine,
    producer: &Producer,
    claim: &Claim,
    request: &Request,
    tables: &[TableId],
) -> Result<Vec<Selection>> {
    wait_for_turn(claim, producer)?;
    let select = |&table: &TableId| Selection::new(&engine.store.current(), table, &request.deletes);
    let mut selections = tables.iter().map(select).collect::<Result<Vec<_>>>()?;
    let untested = |selections: &[Selection]| selections.iter().map(Selection::rows_for_caller).sum::<u64>();
    let most_rows = 2 * untested(&selections) + SPARE_ROWS;
    let mut rounds = 0;
    while let Some(behind) = selections.iter().find(|selection| selection.rows_for_caller() > 0) {
        rounds += 1;
        if rounds > MOST_ROUNDS || untested(&selections) > most_rows {
            return Err(Error::Busy(behind.table.schema.def().name.clone()));
        }
        claim.step_aside(|| selections.iter_mut().try_for_each(|selection| selection.test_rows(producer)))?;
        wait_for_turn(claim, producer)?;
        if claim.is_overtaken() {
            for selection in &mut selections {
                *selection = select(&selection.table.id)?.with_results_of(selection);
            }
        }
    }
    Ok(selections)
}
