//! Tells early that an aggregate will have too many groups for one table.

use furldb_merge::fold::Folder;

/// With fewer rows than this, or groups in the end, one table serves.
pub(super) const MANY: usize = 512 << 10;
/// The rows after which a thread first counts its groups.
const FIRST_COUNT_ROWS: usize = 68 << 10;
/// With fewer new groups than this for each row, starting over would cost more than the table does.
const CROWDED_RATE: f64 = 0.2;

/// Counts one thread's groups in one segment, each time that its rows have doubled.
pub(super) struct Census {
    /// See [`Aggregate::weight`](super::Aggregate::weight).
    weight: usize,
    /// Whether the groups are in an array, and not hashed.
    is_dense: bool,
    rows: usize,
    rows_at_last_count: usize,
    groups_at_last_count: usize,
}

impl Census {
    pub fn new(weight: usize, is_dense: bool) -> Self {
        Self { weight, is_dense, rows: 0, rows_at_last_count: 0, groups_at_last_count: 0 }
    }

    /// Notes that `folder` has taken `rows` more. If it is crowded, gives its groups for each row.
    pub fn crowding(&mut self, folder: &Folder, rows: usize) -> Option<f64> {
        self.rows += rows;
        if self.rows < (2 * self.rows_at_last_count).max(FIRST_COUNT_ROWS / self.weight) {
            return None;
        }
        let groups = folder.count_groups();
        let is_crowded = if self.is_dense { groups * self.weight > MANY / 4 } else { self.will_have_many(groups) };
        self.rows_at_last_count = self.rows;
        self.groups_at_last_count = groups;
        is_crowded.then(|| groups as f64 / self.rows as f64)
    }

    /// Were all groups equally likely, the share of rows that find their group would be the share of all groups that is
    /// known.
    fn will_have_many(&self, groups: usize) -> bool {
        let new_groups = groups - self.groups_at_last_count;
        let new_rows = self.rows - self.rows_at_last_count;
        let rate = new_groups as f64 / new_rows as f64;
        let known_share = (1.0 - rate).max(0.25);
        let weight = self.weight as f64;
        rate * weight > CROWDED_RATE && groups as f64 * weight > MANY as f64 * known_share
    }
}
