//! A list of byte strings in one allocation.

/// A list of byte strings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strings {
    offsets: Vec<usize>,
    bytes: Vec<u8>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { offsets: vec![0], bytes: Vec::new() }
    }
}

/// Appends a string of `N` to `2 * N` bytes by two copies of fixed size, which is faster than a call.
#[inline(always)]
fn extend_by_ends<const N: usize>(bytes: &mut Vec<u8>, string: &[u8]) {
    let last = string.len() - N;
    bytes.extend_from_slice(&string[..N]);
    bytes.truncate(bytes.len() - N + last);
    bytes.extend_from_slice(&string[last..][..N]);
}

impl Strings {
    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The string at `at`.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes[self.offsets[at]..self.offsets[at + 1]]
    }

    /// The strings in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }

    /// Adds a string.
    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.push_with(|bytes| match string.len() {
            8..16 => extend_by_ends::<8>(bytes, string),
            16..=32 => extend_by_ends::<16>(bytes, string),
            _ => bytes.extend_from_slice(string),
        });
    }

    /// Adds the string that `write` appends. It must leave the bytes before it alone.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.offsets.push(self.bytes.len());
    }

    /// An empty list with room for this many strings, and bytes in all.
    pub fn with_capacity(strings: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(strings + 1);
        offsets.push(0);
        Self { offsets, bytes: Vec::with_capacity(bytes) }
    }

    /// Lets the strings grow to this many bytes in all without moving.
    pub fn make_room_for(&mut self, bytes: usize) {
        self.bytes.reserve_exact(bytes.saturating_sub(self.bytes.len()));
    }

    /// Where each string starts and the last ends, and the bytes.
    pub fn into_parts(self) -> (Vec<usize>, Vec<u8>) {
        (self.offsets, self.bytes)
    }

    /// Removes all strings and keeps the memory.
    pub fn clear(&mut self) {
        self.offsets.truncate(1);
        self.bytes.clear();
    }

    /// The memory in use.
    pub fn heap_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    /// The eight bytes that follow the first `skip` of a string, zero-padded, as a number that sorts as they do.
    #[inline]
    pub(crate) fn prefix(&self, at: usize, skip: usize) -> u64 {
        let (start, end) = (self.offsets[at] + skip, self.offsets[at + 1]);
        let len = end.saturating_sub(start).min(8);
        match self.bytes.get(start..).and_then(|rest| rest.first_chunk()) {
            Some(word) => u64::from_be_bytes(*word) & !(u64::MAX.unbounded_shr(8 * len as u32)),
            None => (0..len).fold(0, |word, byte| word | u64::from(self.bytes[start + byte]) << (56 - 8 * byte)),
        }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Strings {
    fn from_iter<I: IntoIterator<Item = T>>(strings: I) -> Self {
        let mut list = Self::default();
        strings.into_iter().for_each(|string| list.push(string.as_ref()));
        list
    }
}
