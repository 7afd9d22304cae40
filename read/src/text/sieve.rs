//! Drops the records that cannot be wanted before they are parsed. Searching for bytes is many times faster.

use memchr::memmem::Finder;

use super::chunks::Chunk;
use super::plan::Plan;
use super::syntax::Syntax;

/// The escapes by which JSON can spell a character that needs none.
const JSON_ESCAPES: [&[u8]; 2] = [br"\u", br"\/"];

/// Whether a file spells this string as it is, but for [`JSON_ESCAPES`].
pub fn is_plain(string: &[u8]) -> bool {
    !string.is_empty() && string.iter().all(|byte| (b' '..=b'~').contains(byte) && !br#""\"#.contains(byte))
}

/// Of which bytes a wanted record has some.
pub struct Sieve {
    finders: Vec<Finder<'static>>,
}

impl Sieve {
    /// `None` unless all `strings` are plain, and each record can be read without the others.
    pub fn new(strings: &[Vec<u8>], plan: &Plan) -> Option<Self> {
        let are_plain = strings.iter().all(|string| is_plain(string));
        if !are_plain || plan.options.goes_by_order() || plan.options.file_column.is_some() {
            return None;
        }
        let escapes: &[&[u8]] = match &plan.file.syntax {
            Syntax::Csv(header) if !header.annotations.may_repeat_header() => &[],
            Syntax::Json(_) => &JSON_ESCAPES,
            _ => return None,
        };
        let sought = strings.iter().map(Vec::as_slice).chain(escapes.iter().copied());
        Some(Self { finders: sought.map(|string| Finder::new(string).into_owned()).collect() })
    }

    /// The records that may be wanted. Their places in the file are lost.
    pub fn sift(&self, chunk: &Chunk, syntax: &Syntax) -> Chunk {
        let text = &chunk.text[..];
        let mut hits: Vec<_> = self.finders.iter().flat_map(|finder| finder.find_iter(text)).collect();
        hits.sort_unstable();
        let mut kept = Vec::new();
        let mut end = 0;
        for hit in hits {
            if hit >= end {
                let start = end + syntax.last_record_end(&text[end..hit]).unwrap_or(0);
                end = start;
                while end <= hit {
                    end = syntax.record_end(text, end);
                }
                kept.extend_from_slice(&text[start..end]);
            }
        }
        Chunk { text: kept, ..*chunk }
    }
}
