//! Gathers the members of a JSON row that the table has no columns for, as one object for its column of other fields.

use furldb::plumbing::parts::json;

use super::block::Block;
use crate::value::{Cell, Kind};

#[derive(Clone)]
pub struct Others {
    /// The column that takes them.
    pub column: usize,
    /// For each of the splitter's columns, whether its key is loaded elsewhere or ignored.
    is_taken: Vec<bool>,
    /// Those of the current row, each after a comma.
    members: Vec<u8>,
}

impl Others {
    pub fn new(column: usize, is_taken: Vec<bool>) -> Self {
        Self { column, is_taken, members: Vec::new() }
    }

    /// Whether it takes a key that matches this one of the splitter's columns, or none.
    pub fn takes(&self, column: Option<usize>) -> bool {
        column.is_none_or(|column| !self.is_taken[column])
    }

    pub fn start_row(&mut self) {
        self.members.clear();
    }

    /// `key` has its quotes. A null is left out, as it is for a column.
    pub fn push(&mut self, key: &[u8], value: &Cell) {
        if value.kind != Kind::Null {
            for part in [b",", key, b":", &value.as_json().text] {
                self.members.extend_from_slice(part);
            }
        }
    }

    /// Gives them to the row that is being added to `block`, together with what that has for the column itself.
    pub fn end_row(&self, block: &mut Block) -> Result<(), String> {
        let Some(members) = self.members.get(1..) else { return Ok(()) };
        let mut object = [b"{", members, b"}"].concat();
        let row = block.rows.len();
        let cells = &mut block.columns[self.column];
        if let Some(own) = cells.get(row).filter(|own| own.kind != Kind::Null).map(Cell::as_json) {
            let (Ok(own), Ok(others)) = (str::from_utf8(&own.text), str::from_utf8(&object)) else {
                return Err("not UTF-8 (--encoding takes others, such as windows-1252)".into());
            };
            object = json::united(own, others).map_err(|failure| format!("the column for other fields: {failure}"))?;
        }
        cells.resize(row, Cell::NULL);
        cells.push(Cell { text: object.into(), kind: Kind::Nested });
        Ok(())
    }
}
