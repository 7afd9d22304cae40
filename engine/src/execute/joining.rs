//! Makes room to join frames. Strings cost nothing while they stay in their segments, and joining brings them out.

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, Strings};
use furldb_merge::Frame;

use crate::control::{Control, Reservation};
use crate::error::Result;

/// The reservation for strings grows by this much at a time.
const STEP_BYTES: usize = 4 << 10;

impl Control {
    /// The memory to join `frames` and then fold or sort them. Strings that the join would decode are decoded here,
    /// where that can stop at the limit.
    pub fn room_to_join(&self, frames: &mut [Frame]) -> Result<Reservation> {
        let mut room = Room { control: self, held: self.memory.reserve(), bytes: 0 };
        for at in 0..frames.first().map_or(0, |frame| frame.columns.len()) {
            room.add(frames.iter_mut().filter_map(|frame| frame.columns.get_mut(at)))?;
        }
        Ok(room.held)
    }

    /// The same for the parts of one column.
    pub fn room_to_join_parts(&self, parts: &mut [Column]) -> Result<Reservation> {
        let mut room = Room { control: self, held: self.memory.reserve(), bytes: 0 };
        room.add(parts.iter_mut())?;
        Ok(room.held)
    }
}

struct Room<'a> {
    control: &'a Control,
    held: Reservation,
    bytes: usize,
}

impl Room<'_> {
    fn add<'c>(&mut self, parts: impl Iterator<Item = &'c mut Column>) -> Result<()> {
        let mut sources: Vec<(Words, Vec<&mut Column>)> = Vec::new();
        for part in parts {
            self.bytes += size_of_val(&part.codes[..]);
            let Some(words) = &part.words else { continue };
            match sources.iter_mut().rfind(|(known, _)| known.same_as(words)) {
                Some((_, users)) => users.push(part),
                None => sources.push((words.clone(), vec![part])),
            }
        }
        let is_merged = sources.len() > 1;
        for (words, users) in sources {
            match &words {
                Words::Listed(strings) => self.bytes += strings.heap_bytes(),
                Words::Stored(_) if is_merged => self.decode(&words, users)?,
                Words::Stored(_) => {}
            }
        }
        self.held.hold(self.bytes)
    }

    /// Gives the `users` of a stored dictionary one list of the strings that they use.
    fn decode(&mut self, words: &Words, users: Vec<&mut Column>) -> Result<()> {
        let Words::Stored(dictionary) = words else { return Ok(()) };
        let mut joined = Column::default();
        users.iter().for_each(|user| joined.append(user));
        let used = joined.renumber(words.count()).ok_or_else(|| words.stray_ordinal())?;
        let mut strings = Strings::default();
        let mut granted = 0;
        dictionary.visit(&used, |string| -> Result<()> {
            strings.push(string);
            if strings.heap_bytes() > granted {
                granted = strings.heap_bytes() + STEP_BYTES.max(granted / 16);
                self.control.check()?;
                self.held.hold(self.bytes + granted)?;
            }
            Ok(())
        })?;
        self.bytes += strings.heap_bytes();
        let listed = Words::from(strings);
        let mut codes = &joined.codes[..];
        for user in users {
            let (own, rest) = codes.split_at(user.rows());
            user.codes.copy_from_slice(own);
            user.words = Some(listed.clone());
            codes = rest;
        }
        Ok(())
    }
}
