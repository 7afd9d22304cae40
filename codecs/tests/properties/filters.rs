//! Sets of codes and predicates against brute force, on a domain small enough to try in full.

use std::cell::Cell;

use furldb_codecs::ColumnId;
use furldb_codecs::filter::{Predicate, Spans, Values};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::TestRunner;

use crate::inputs::config;

/// Sets are made of these, so that the codes between and beside them stand for all others.
const POINTS: [i64; 6] = [i64::MIN, -1, 0, 1, 3, i64::MAX];
const PROBES: [i64; 10] = [i64::MIN, i64::MIN + 1, -2, -1, 0, 1, 2, 3, 4, i64::MAX];

/// A set, with which of the [`PROBES`] it was meant to have.
#[derive(Clone, Debug)]
struct Set(Spans<i64>, [bool; PROBES.len()]);

fn set() -> impl Strategy<Value = Set> {
    let point = || select(POINTS.to_vec());
    let simple = prop_oneof![
        point().prop_map(|start| Set(Spans::starting_at(start), PROBES.map(|probe| probe >= start))),
        point().prop_map(|start| Set(Spans::above(&start), PROBES.map(|probe| probe > start))),
        vec(point(), 0..4)
            .prop_map(|points| Set(Spans::of(points.clone()), PROBES.map(|probe| points.contains(&probe)))),
        (point(), point()).prop_map(|(start, end)| {
            let has = |probe| start < end && start <= probe && (probe < end || end == i64::MAX);
            Set(Spans::range(start, end), PROBES.map(has))
        }),
    ];
    simple.prop_recursive(2, 6, 2, |inner| {
        (inner.clone(), inner, 0..4).prop_map(|(Set(left, in_left), Set(right, in_right), operation)| {
            let each = |keep: fn(bool, bool) -> bool| std::array::from_fn(|at| keep(in_left[at], in_right[at]));
            match operation {
                0 => Set(left.and(&right), each(|left, right| left && right)),
                1 => Set(left.or(&right), each(|left, right| left || right)),
                2 => Set(left.minus(&right), each(|left, right| left && !right)),
                _ => Set(left.complement(), each(|left, _| !left)),
            }
        })
    })
}

/// Every row of two columns that are null or one of the [`PROBES`], by its place there.
fn rows() -> impl Iterator<Item = [Option<usize>; 2]> {
    let cells = || (0..PROBES.len()).map(Some).chain([None]);
    cells().flat_map(move |first| cells().map(move |second| [first, second]))
}

/// A predicate, with which of the [`rows`] it was meant to pass.
fn predicate() -> impl Strategy<Value = (Predicate, Vec<bool>)> {
    let test = (0..2usize, any::<bool>(), set()).prop_map(|(column, nulls, Set(spans, has))| {
        let passing = rows().map(|row| row[column].map_or(nulls, |at| has[at])).collect::<Vec<_>>();
        (Predicate::column(ColumnId(column as u32), nulls, Values::Codes(spans)), passing)
    });
    test.prop_recursive(3, 12, 3, |inner| {
        (vec(inner, 0..4), any::<bool>()).prop_map(|(parts, all)| {
            let (parts, passing): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            let passes = |row: usize| passing.iter().any(|part| part[row] != all) != all;
            (if all { Predicate::all(parts) } else { Predicate::any(parts) }, (0..rows().count()).map(passes).collect())
        })
    })
}

fn passes(predicate: &Predicate, row: [Option<usize>; 2]) -> bool {
    match predicate {
        Predicate::All(parts) => parts.iter().all(|part| passes(part, row)),
        Predicate::Any(parts) => parts.iter().any(|part| passes(part, row)),
        Predicate::Test(column, test) => row[column.as_column().unwrap().0 as usize]
            .map_or(test.nulls, |at| matches!(&test.values, Values::Codes(spans) if spans.contains(&PROBES[at]))),
    }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn a_set_has_its_members_and_one_form(Set(spans, has) in set(), Set(other, other_has) in set()) {
        prop_assert_eq!(PROBES.map(|probe| spans.contains(&probe)), has);
        prop_assert_eq!(spans == other, has == other_has);
        prop_assert_eq!(spans.as_constant(), has.iter().all(|&each| each == has[0]).then_some(has[0]));
    }

    #[test]
    fn a_set_describes_its_part_of_a_range(Set(spans, has) in set(), ends in subsequence(Vec::from_iter(2..9usize), 1..3)) {
        let places = ends[0]..=ends[ends.len() - 1];
        let (min, max) = (PROBES[*places.start()], PROBES[*places.end()]);
        let members: Vec<_> = places.clone().filter(|&at| has[at]).map(|at| PROBES[at]).collect();
        let ranges = members.chunk_by(|left, right| left + 1 == *right).map(|run| (run[0], run[run.len() - 1]));
        prop_assert!(spans.ranges_within(min, max).eq(ranges));
        prop_assert_eq!(spans.count_within(min, max), members.len() as u128);
        let is_uniform = members.is_empty() || members.len() == places.count();
        prop_assert_eq!(spans.covers(min, max), is_uniform.then_some(!members.is_empty()));
        prop_assert_eq!(spans.and(&Spans::range(min, max + 1)).points(3), (members.len() <= 3).then_some(members));
    }

    #[test]
    fn joining_predicates_keeps_their_meaning((predicate, passing) in predicate()) {
        let possible = predicate.possible_codes(ColumnId(0));
        for (row, is_passing) in rows().zip(passing) {
            prop_assert_eq!(passes(&predicate, row), is_passing);
            prop_assert!(!is_passing || row[0].is_none_or(|at| possible.contains(&PROBES[at])));
        }
    }

    #[test]
    fn a_predicate_implies_itself((predicate, _) in predicate()) {
        prop_assert!(predicate.implies(&predicate));
    }
}

#[test]
fn an_implication_is_never_false_and_is_found_between_two_tests() {
    let found = Cell::new(0);
    let outcome =
        TestRunner::new(config(3000)).run(&(predicate(), predicate()), |((given, in_given), (needed, in_needed))| {
            let (holds, is_found) =
                (in_given.iter().zip(&in_needed).all(|(given, needed)| given <= needed), given.implies(&needed));
            let are_tests = matches!((&given, &needed), (Predicate::Test(..), Predicate::Test(..)));
            prop_assert!(is_found == holds || (holds && !are_tests));
            found.set(found.get() + u32::from(is_found && in_given.contains(&true) && in_needed.contains(&false)));
            Ok(())
        });
    outcome.unwrap();
    assert!(found.get() > 30, "only {} implications that say something were found", found.get());
}
