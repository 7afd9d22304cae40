//! Lines that start with `#`: comments, and the directives of InfluxDB, Zeek and the W3C log format that IIS writes.

use super::chunks::next_line;
use crate::error::{Result, fail};
use crate::names::excerpt;

/// What starts a line of column names.
const ZEEK_FIELDS: &[u8] = b"#fields\t";
const W3C_FIELDS: &[u8] = b"#Fields:";
const INFLUX_HEADER: &[u8] = b",result,";
const INFLUX_ANNOTATIONS: [&[u8]; 3] = [b"#datatype,", b"#group,", b"#default,"];

/// What lines that start with `#` are, among the rows.
pub enum Annotations {
    /// Rows like any other.
    None,
    /// Comments, unless they can be rows.
    Comments,
    /// Never rows. The writer repeats its header, which starts with `marker`, whenever it starts anew.
    Directives { marker: &'static [u8], header: Vec<u8> },
}

/// The lines at the top of a file that start with `#`.
pub struct Comments<'a> {
    /// With the position of each.
    pub lines: Vec<(usize, &'a [u8])>,
    /// The position of the first line that is neither one of them nor blank.
    pub end: usize,
}

/// A directive that names the columns.
pub struct Fields<'a> {
    pub names: &'a [u8],
    pub annotations: Annotations,
}

impl<'a> Comments<'a> {
    pub fn at(text: &'a [u8], start: usize) -> Self {
        let mut comments = Self { lines: Vec::new(), end: start };
        while comments.end < text.len() {
            let next = next_line(text, comments.end);
            match text[comments.end..next].trim_ascii_end() {
                line @ [b'#', ..] => comments.lines.push((comments.end, line)),
                [] => {}
                _ => break,
            }
            comments.end = next;
        }
        comments
    }

    pub fn fields(&self) -> Option<Fields<'a>> {
        self.lines.iter().rev().find_map(|&(_, line)| {
            let marker = [ZEEK_FIELDS, W3C_FIELDS].into_iter().find(|marker| line.starts_with(marker))?;
            let annotations = Annotations::Directives { marker, header: line.to_vec() };
            Some(Fields { names: line[marker.len()..].trim_ascii(), annotations })
        })
    }

    /// The annotations of InfluxDB's results, if these are those. Its header is the next line of `text`.
    pub fn influx(&self, text: &[u8]) -> Option<Annotations> {
        let is_influx = |line: &[u8]| INFLUX_ANNOTATIONS.iter().any(|start| line.starts_with(start));
        let header = text[self.end..next_line(text, self.end)].trim_ascii_end();
        (self.lines.iter().any(|(_, line)| is_influx(line)) && header.starts_with(b","))
            .then(|| Annotations::Directives { marker: INFLUX_HEADER, header: header.to_vec() })
    }
}

impl Annotations {
    pub fn dash_is_null(&self) -> bool {
        matches!(self, Self::Directives { marker, .. } if *marker != INFLUX_HEADER)
    }

    pub fn may_repeat_header(&self) -> bool {
        matches!(self, Self::Directives { .. })
    }

    /// Whether the line at the start of `text` is a directive. Fails if it gives the rows below other columns.
    #[inline]
    pub fn is_directive(&self, text: &[u8]) -> Result<bool> {
        let Self::Directives { marker, header } = self else { return Ok(false) };
        let is_header = text.starts_with(marker);
        if is_header && text[..next_line(text, 0)].trim_ascii_end() != header {
            fail!(
                "its columns change at {}: load each part of the file by itself",
                excerpt(&text[..next_line(text, 0)])
            );
        }
        Ok(is_header || text.starts_with(b"#"))
    }

    /// Whether a record that is no row is a comment. One such as `#tag,1,2` is more likely a bad row.
    pub fn excuses(&self, record: &[u8], fields: usize) -> bool {
        let is_set_off = matches!(record, [b'#', b' ' | b'#', ..]);
        matches!(self, Self::Comments) && record.starts_with(b"#") && (is_set_off || fields == 1)
    }
}
