//! Cuts JSON such as `{"Records": [...]}` down to the array that holds the rows, without ever holding all of it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The arrays at one path in any number of objects, one after another. All line ends are kept, so lines keep their numbers.
pub struct RowsArray<R> {
    text: BufReader<R>,
    walk: Walk,
    kept: Cursor<Vec<u8>>,
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    lines_to_skip: usize,
    /// How many objects and arrays are open, and how many keys of the path have led into them.
    depth: usize,
    followed: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the last string outside the rows.
    string: Vec<u8>,
    /// The value that comes next has the path's next key.
    is_on_path: bool,
    is_in_rows: bool,
    /// The outermost object has had its rows.
    has_rows: bool,
}

impl<R: Read> RowsArray<R> {
    /// `path` is keys with dots between them.
    pub fn new(text: R, path: &str, lines_to_skip: usize) -> Self {
        let walk = Walk { path: path.split('.').map(String::from).collect(), lines_to_skip, ..Walk::default() };
        Self { text: BufReader::with_capacity(64 << 10, text), walk, kept: Cursor::default() }
    }
}

impl<R: Read> Read for RowsArray<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.kept.fill_buf()?.is_empty() {
            let text = self.text.fill_buf()?;
            if text.is_empty() && self.walk.depth > 0 {
                return Err(io::Error::other("the JSON is never closed, so the file may be cut short"));
            } else if text.is_empty() {
                return Ok(0);
            }
            let length = text.len();
            let mut kept = Vec::with_capacity(length);
            for &byte in text {
                let was_in_rows = self.walk.is_in_rows;
                self.walk.step(byte)?;
                if was_in_rows || self.walk.is_in_rows || matches!(byte, b'\n' | b'\r') {
                    kept.push(byte);
                }
            }
            self.text.consume(length);
            self.kept = Cursor::new(kept);
        }
        self.kept.read(buffer)
    }
}

impl Walk {
    #[inline]
    fn step(&mut self, byte: u8) -> io::Result<()> {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            if self.is_in_string && !self.is_in_rows && self.string.len() <= self.path[self.followed].len() {
                self.string.push(byte);
            }
            return Ok(());
        }
        if self.lines_to_skip > 0 {
            self.lines_to_skip -= usize::from(byte == b'\n');
            return Ok(());
        }
        // Whether the innermost open object is the one that the path has led to.
        let is_at_path = self.depth == self.followed + 1;
        let is_last_key = self.followed + 1 == self.path.len();
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => return Ok(()),
            b'{' if self.depth == 0 => self.has_rows = false,
            _ if self.depth == 0 => return Err(self.missing()),
            b'"' => {
                self.is_in_string = true;
                self.string.clear();
            }
            b'{' if self.is_on_path && !is_last_key => self.followed += 1,
            b'[' if self.is_on_path && is_last_key => {
                self.is_in_rows = true;
                self.has_rows = true;
            }
            b'}' | b']' if self.depth == 1 && !self.has_rows => return Err(self.missing()),
            b'}' | b']' if is_at_path => self.followed = self.followed.saturating_sub(1),
            b'}' | b']' if self.depth == self.followed + 2 => self.is_in_rows = false,
            _ => {}
        }
        self.is_on_path = byte == b':' && is_at_path && self.string == self.path[self.followed].as_bytes();
        self.depth += usize::from(matches!(byte, b'{' | b'['));
        self.depth -= usize::from(matches!(byte, b'}' | b']'));
        Ok(())
    }

    fn missing(&self) -> io::Error {
        io::Error::other(format!(
            "--rows names {:?}, but this is no JSON object with such an array",
            self.path.join(".")
        ))
    }
}
