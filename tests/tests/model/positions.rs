//! The step that commits with positions, in any order and more than once.

use furldb::Error;

use crate::world::World;

const SOURCE: &str = "feed";

impl World<'_> {
    pub fn commit_with_positions(&mut self) {
        let start = self.dice.below(30) as u64;
        let range = start..start + 1 + self.dice.below(4) as u64;
        step!("commit positions {range:?}");
        let mut draft = self.begin(self.dice.below(6));
        draft.transaction.add_positions(SOURCE, range.clone()).unwrap();
        let missing: Vec<_> = range.clone().filter(|position| !self.positions.contains(position)).collect();
        let listed = self.database().missing_positions(SOURCE, range.clone()).unwrap();
        assert_eq!(listed.into_iter().flatten().collect::<Vec<_>>(), missing);
        match self.finish(draft) {
            Ok(commit) => {
                assert_eq!(missing.len(), if commit.repeat { 0 } else { range.clone().count() });
                self.positions.extend(range);
            }
            Err(Error::Overlap { stored, .. }) => {
                assert!(!missing.is_empty() && missing.len() < range.count());
                assert_eq!(Some(stored), self.first_missing().min(Some(missing[0])));
                self.tally.count("overlaps", true);
            }
            Err(error) => panic!("the commit failed: {error}"),
        }
        assert_eq!(self.database().position(SOURCE).unwrap(), self.first_missing());
    }

    fn first_missing(&self) -> Option<u64> {
        (*self.positions.first()?..).find(|position| !self.positions.contains(position))
    }
}
