//! Dictionaries against an ordered set.

use std::collections::BTreeSet;
use std::sync::Arc;

use furldb_codecs::dictionary::{self, Entries, Interner, Words};
use furldb_codecs::filter::{self, Predicate, Spans, Values};
use furldb_codecs::{Column, Layout, Segment, Strings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::inputs::{COLUMN, config, noise, passing_rows, scan, segment};

/// Made of few pieces, so that many repeat, share long prefixes or differ only in trailing zeros.
fn strings(most: usize) -> impl Strategy<Value = Vec<Vec<u8>>> {
    const PIECES: [&[u8]; 8] = [b"\0", b"\xff", b"a", b"b", b"seven b", b"8 bytes!", b"\0\0\0\0\0\0\0", &[b'x'; 40]];
    (any::<u64>(), prop_oneof![1..9usize, 255..258usize, 1..most]).prop_map(|(seed, count)| {
        let string =
            |bits: u64| (0..bits % 7).flat_map(|at| PIECES[(bits >> (8 * at + 8)) as usize % 8]).copied().collect();
        (0..count).map(|at| string(noise(seed, at))).collect()
    })
}

fn sorted(strings: &[Vec<u8>]) -> Vec<Vec<u8>> {
    strings.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

/// A segment with one row for each of the ascending `strings`.
fn stored(strings: &[Vec<u8>], is_lasting: bool) -> Arc<Segment> {
    let column = Column::from((0..strings.len() as i64).collect::<Vec<_>>());
    segment(column.with_words(Some(Strings::from_iter(strings).into())), Layout::Text, None, is_lasting)
}

fn check_interner(interner: &mut Interner, strings: &[Vec<u8>]) {
    let ids: Vec<_> = strings.iter().map(|string| interner.intern(string) as usize).collect();
    let ((distinct, ordinals), expected) = (interner.sorted(), sorted(strings));
    assert!(distinct.iter().map(|&id| interner.strings().get(id as usize)).eq(&expected));
    assert!(ids.iter().map(|&id| &expected[ordinals[id] as usize]).eq(strings));
}

#[test]
fn an_interner_that_has_stopped_hashing_still_finds_repeats() {
    let strings: Vec<_> = (0..40_000).chain(0..9_000).map(|at| noise(3, at).to_string().into_bytes()).collect();
    check_interner(&mut Interner::default(), &strings);
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn an_interner_gives_each_string_its_rank(first in strings(1500), second in strings(100)) {
        let mut interner = Interner::default();
        check_interner(&mut interner, &first);
        interner.clear();
        check_interner(&mut interner, &second);
    }

    #[test]
    fn pages_give_back_their_strings(strings in strings(2500), is_lasting: bool, ends: [Index; 2], step in 1..400usize) {
        let strings = sorted(&strings);
        let dictionary = stored(&strings, is_lasting).dictionary(COLUMN)?.unwrap();
        let [one, other] = ends.map(|end| end.index(strings.len() + 1));
        for range in [0..strings.len(), one.min(other)..one.max(other)] {
            prop_assert_eq!(dictionary.read(range.clone())?, Strings::from_iter(&strings[range]));
        }
        let ordinals: Vec<_> = (one as u32..strings.len() as u32).step_by(step).collect();
        let (words, expected) = (Words::Stored(dictionary), strings[one..].iter().step_by(step));
        prop_assert_eq!(words.select(&ordinals)?, Strings::from_iter(expected));
        prop_assert!(words.select(&[strings.len() as u32]).is_err());
    }

    #[test]
    fn strings_are_found_by_their_ranks(strings in strings(2500), wanted in strings(600), is_lasting: bool) {
        let (strings, first) = (sorted(&strings), &wanted[0]);
        let segment = stored(&strings, is_lasting);
        let check = |spans: Spans<Vec<u8>>, passes: &dyn Fn(&Vec<u8>) -> bool| {
            let plan = scan(&segment, &Predicate::column(COLUMN, false, Values::Text(spans)), true);
            assert_eq!(passing_rows(&plan), (0..strings.len()).filter(|&row| passes(&strings[row])).collect::<Vec<_>>());
        };
        let set: BTreeSet<_> = wanted.iter().collect();
        check(Spans::of(wanted.clone()), &|string| set.contains(string));
        check(Spans::above(first), &|string| string > first);
        check(Spans::starting_at(first.clone()).complement(), &|string| string < first);
        check(filter::prefix(first), &|string| string.starts_with(first));
    }

    #[test]
    fn a_merge_gives_the_union_of_what_is_used(
        inputs in vec((strings(900), proptest::option::of(1..700usize), any::<bool>()), 0..5),
    ) {
        let (mut lists, mut prepared) = (Vec::new(), Vec::new());
        for (strings, step, is_stored) in inputs {
            let strings = sorted(&strings);
            let used = step.map(|step| (1..=strings.len()).map(|at| at % step == 0).collect::<Vec<_>>());
            let words = match is_stored {
                true => Words::Stored(stored(&strings, true).dictionary(COLUMN)?.unwrap()),
                false => Strings::from_iter(&strings).into(),
            };
            let is_used = |(at, _): &(usize, _)| used.as_ref().is_none_or(|used| used[*at]);
            lists.push(strings.into_iter().enumerate().filter(is_used).collect::<Vec<_>>());
            prepared.push((words, used));
        }
        let entries: Vec<_> = prepared.iter().map(|(words, used)| Entries { words, used: used.as_deref() }).collect();
        let mut merged = Vec::new();
        let maps = dictionary::merge(&entries, |string| {
            merged.push(string.to_vec());
            Ok(())
        })?;
        prop_assert_eq!(&merged, &sorted(&lists.iter().flatten().map(|(_, string)| string.clone()).collect::<Vec<_>>()));
        for (list, map) in lists.iter().zip(maps) {
            prop_assert!(list.iter().all(|(old, string)| merged[map[*old] as usize] == *string));
        }
    }
}

#[test]
fn strings_interned_together_get_the_ids_that_they_would_one_by_one() {
    use furldb_codecs::dictionary::Interner;
    let strings: Vec<_> = (0..30_000u64).map(|n| format!("string {}", n * n % 9_973).into_bytes()).collect();
    let (mut interner, mut ids) = (Interner::default(), vec![0; strings.len()]);
    interner.intern_all(&Vec::from_iter(strings.iter().map(Vec::as_slice)), |at, id| ids[at] = id);
    let mut model = std::collections::HashMap::new();
    for (string, id) in strings.iter().zip(ids) {
        let next = model.len() as u32;
        assert_eq!(id, *model.entry(string).or_insert(next));
    }
}
