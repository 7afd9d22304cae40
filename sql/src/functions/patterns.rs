//! The functions of regular expressions, with PostgreSQL's syntax and flags.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder};
use datafusion::arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;
use furldb::plumbing::parts::text::Pattern;
use regex_automata::util::captures::Captures;

use super::scalar::{Scalar, each_row, each_text, each_value, takes, texts, values};
use crate::error::refuse;
use crate::value::pattern;

/// `text ~ pattern`, and with the flag `i` `text ~* pattern`.
pub(crate) static REGEXP_LIKE: Scalar = Scalar {
    name: "regexp_like",
    usage: "regexp_like(text, pattern [, flags])",
    coerce: |types| takes(types, 2, &[Utf8, Utf8, Utf8]),
    returns: |_| Boolean,
    run: |call| {
        let search = Search::of(&call, 2)?;
        let matches: BooleanArray =
            each_row(&call, |row| Ok(Some(search.compiled(row)?.regex.is_match(search.texts.value(row)))))?;
        Ok(Arc::new(matches))
    },
};

/// `substring(text FROM pattern)`: the first group of the first match, or all of that if the pattern has no group.
pub(crate) static MATCHED_PART: Scalar = Scalar {
    name: "regexp_substring",
    usage: "substring(text FROM pattern)",
    coerce: |types| takes(types, 2, &[Utf8, Utf8]),
    returns: |_| Utf8,
    run: |call| {
        let search = Search::of(&call, 2)?;
        each_text(&call, |row| {
            let text = search.texts.value(row);
            Ok(search.compiled(row)?.regex.matched_part(text).map(|bytes| &text[bytes]))
        })
    },
};

pub(crate) static LIKE_ESCAPE: Scalar = Scalar {
    name: "like_escape",
    usage: "like_escape(pattern, escape)",
    coerce: |types| takes(types, 2, &[Utf8, Utf8]),
    returns: |_| Utf8,
    run: |call| translate(&call, pattern::like),
};

pub(crate) static SIMILAR_ESCAPE: Scalar = Scalar {
    name: "similar_escape",
    usage: "similar_escape(pattern, escape)",
    coerce: |types| takes(types, 2, &[Utf8, Utf8]),
    returns: |_| Utf8,
    run: |call| translate(&call, pattern::similar),
};

pub(super) static FUNCTIONS: [Scalar; 6] = [
    Scalar {
        name: "furl_regexp_group",
        usage: "regexp_extract(text, pattern [, group])",
        coerce: |types| takes(types, 3, &[Utf8, Utf8, Int64]),
        returns: |_| Utf8,
        run: |call| {
            let search = Search::of(&call, 3)?;
            let groups = values::<Int64Type>(&call, 2)?;
            // As in DuckDB, what does not match gives the empty text.
            each_text(&call, |row| {
                let text = search.texts.value(row);
                let Ok(group) = usize::try_from(groups.value(row)) else {
                    refuse!("the group of regexp_extract cannot be negative")
                };
                let span = search.compiled(row)?.regex.find(text, 0).and_then(|found| found.get_group(group));
                Ok(Some(span.map_or("", |span| &text[span])))
            })
        },
    },
    Scalar {
        name: "regexp_split_to_array",
        usage: "regexp_split_to_array(text, pattern [, flags])",
        coerce: |types| takes(types, 2, &[Utf8, Utf8, Utf8]),
        returns: |_| DataType::new_list(Utf8, true),
        run: |call| {
            let search = Search::of(&call, 2)?;
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(each_row::<Vec<_>, _>(&call, |row| search.pieces(row).map(Some))?);
            Ok(Arc::new(lists.finish()))
        },
    },
    Scalar {
        name: "regexp_match",
        usage: "regexp_match(text, pattern [, flags])",
        coerce: |types| takes(types, 2, &[Utf8, Utf8, Utf8]),
        returns: |_| DataType::new_list(Utf8, true),
        run: |call| {
            let search = Search::of(&call, 2)?;
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(each_row::<Vec<_>, _>(&call, |row| search.groups(row))?);
            Ok(Arc::new(lists.finish()))
        },
    },
    Scalar {
        name: "regexp_replace",
        usage: "regexp_replace(text, pattern, replacement [, flags])",
        coerce: |types| takes(types, 3, &[Utf8, Utf8, Utf8, Utf8]),
        returns: |_| Utf8,
        run: replace,
    },
    Scalar {
        name: "regexp_count",
        usage: "regexp_count(text, pattern [, start [, flags]])",
        coerce: |types| takes(types, 2, &[Utf8, Utf8, Int64, Utf8]),
        returns: |_| Int64,
        run: |call| {
            let search = Search::of(&call, 3)?;
            let starts = Counts::of(&call, 2, 1)?;
            each_value::<Int64Type>(&call, |row| {
                Ok(search.compiled(row)?.matches(search.texts.value(row), starts.at(row)? - 1).count() as i64)
            })
        },
    },
    Scalar {
        name: "regexp_instr",
        usage: "regexp_instr(text, pattern [, start [, which [, 0 or 1 for its end [, flags [, group]]]]])",
        coerce: |types| takes(types, 2, &[Utf8, Utf8, Int64, Int64, Int64, Utf8, Int64]),
        returns: |_| Int64,
        run: position,
    },
];

fn translate(call: &ScalarFunctionArgs, translate: fn(&str, &str) -> Result<String>) -> Result<ArrayRef> {
    let patterns = texts(call, 0)?;
    let escapes = texts(call, 1)?;
    each_text(call, |row| translate(patterns.value(row), escapes.value(row)).map(Some))
}

/// An optional argument that counts from `least`, which is also its default.
struct Counts {
    given: Option<Int64Array>,
    least: usize,
}

impl Counts {
    fn of(call: &ScalarFunctionArgs, at: usize, least: usize) -> Result<Self> {
        Ok(Self { given: (at < call.args.len()).then(|| values(call, at)).transpose()?, least })
    }

    fn at(&self, row: usize) -> Result<usize> {
        match self.given.as_ref().map(|given| given.value(row)) {
            None => Ok(self.least),
            Some(count) if count >= self.least as i64 => Ok(count as usize),
            Some(count) => refuse!("{count} cannot be a place in a search, where they count from {}", self.least),
        }
    }
}

struct Compiled {
    pattern: String,
    flags: String,
    regex: Pattern,
}

impl Compiled {
    fn new(pattern: &str, flags: &str) -> Result<Self> {
        let Some(regex) = Pattern::new(&pattern::regular(pattern, flags)?) else {
            refuse!("the regular expression {pattern:?} is malformed or too large")
        };
        Ok(Self { pattern: pattern.into(), flags: flags.into(), regex })
    }

    /// The matches after the first `skipped` characters.
    fn matches(&self, text: &str, skipped: usize) -> impl Iterator<Item = Captures> {
        let after = |start: usize, characters: usize| {
            let places = text[start..].char_indices().map(|(at, _)| start + at);
            places.chain([text.len()]).nth(characters)
        };
        let mut start = after(0, skipped);
        std::iter::from_fn(move || {
            let found = self.regex.find(text, start?)?;
            let span = found.get_match()?.span();
            start = after(span.end, usize::from(span.is_empty()));
            Some(found)
        })
    }
}

thread_local! {
    /// What this thread compiled lately, since a pattern is mostly the same for every batch.
    static COMPILED: RefCell<Vec<Rc<Compiled>>> = const { RefCell::new(Vec::new()) };
}

const MOST_COMPILED: usize = 16;

/// The texts, patterns and flags of a call.
struct Search {
    texts: StringArray,
    patterns: StringArray,
    flags: Option<StringArray>,
    /// Whether the flag `g` is the function's own.
    takes_global: bool,
}

impl Search {
    fn of(call: &ScalarFunctionArgs, flags_at: usize) -> Result<Self> {
        let flags = (flags_at < call.args.len()).then(|| texts(call, flags_at)).transpose()?;
        Ok(Self { texts: texts(call, 0)?, patterns: texts(call, 1)?, flags, takes_global: false })
    }

    fn flags(&self, row: usize) -> &str {
        self.flags.as_ref().map_or("", |flags| flags.value(row))
    }

    fn compiled(&self, row: usize) -> Result<Rc<Compiled>> {
        let pattern = self.patterns.value(row);
        let flags = self.flags(row).chars().filter(|&flag| flag != 'g' || !self.takes_global);
        COMPILED.with_borrow_mut(|known| {
            if let Some(same) =
                known.iter().find(|known| known.pattern == pattern && known.flags.chars().eq(flags.clone()))
            {
                return Ok(same.clone());
            }
            let compiled = Rc::new(Compiled::new(pattern, &flags.collect::<String>())?);
            known.truncate(MOST_COMPILED - 1);
            known.insert(0, compiled.clone());
            Ok(compiled)
        })
    }

    /// What lies between a row's matches. An empty match at either end, or right after another, cuts nothing.
    fn pieces(&self, row: usize) -> Result<Vec<Option<String>>> {
        let text = self.texts.value(row);
        let mut pieces = Vec::new();
        let mut start = 0;
        for found in self.compiled(row)?.matches(text, 0).filter_map(|found| found.get_match()) {
            if !found.is_empty() || (found.start() > start && found.start() < text.len()) {
                pieces.push(Some(text[start..found.start()].into()));
                start = found.end();
            }
        }
        pieces.push(Some(text[start..].into()));
        Ok(pieces)
    }

    /// The groups of a row's first match, or all of that if the pattern has none.
    fn groups(&self, row: usize) -> Result<Option<Vec<Option<String>>>> {
        let text = self.texts.value(row);
        Ok(self.compiled(row)?.regex.find(text, 0).map(|found| {
            let groups = found.iter().skip(usize::from(found.group_len() > 1));
            groups.map(|span| span.map(|span| text[span].to_string())).collect()
        }))
    }
}

/// In the replacement, `\1` to `\9` are groups and `\&` is the whole match.
fn replace(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let search = Search { takes_global: true, ..Search::of(&call, 3)? };
    let replacements = texts(&call, 2)?;
    each_text(&call, |row| {
        let text = search.texts.value(row);
        let most = if search.flags(row).contains('g') { usize::MAX } else { 1 };
        let mut replaced = String::with_capacity(text.len());
        let mut copied = 0;
        for found in search.compiled(row)?.matches(text, 0).take(most) {
            let Some(whole) = found.get_match() else { break };
            let group = |index: usize| found.get_group(index).map_or("", |span| &text[span]);
            replaced += &text[copied..whole.start()];
            copied = whole.end();
            let mut rest = replacements.value(row);
            while let Some((plain, escaped)) = rest.split_once('\\') {
                let (piece, used) = match escaped.as_bytes().first() {
                    Some(digit @ b'1'..=b'9') => (group(usize::from(digit - b'0')), 1),
                    Some(b'&') => (group(0), 1),
                    Some(b'\\') => ("\\", 1),
                    _ => ("\\", 0),
                };
                replaced.extend([plain, piece]);
                rest = &escaped[used..];
            }
            replaced += rest;
        }
        Ok(Some(replaced + &text[copied..]))
    })
}

fn position(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let search = Search::of(&call, 5)?;
    let starts = Counts::of(&call, 2, 1)?;
    let ordinals = Counts::of(&call, 3, 1)?;
    let ends = Counts::of(&call, 4, 0)?;
    let groups = Counts::of(&call, 6, 0)?;
    each_value::<Int64Type>(&call, |row| {
        let text = search.texts.value(row);
        let found = search.compiled(row)?.matches(text, starts.at(row)? - 1).nth(ordinals.at(row)? - 1);
        let group = groups.at(row)?;
        let span = found.filter(|found| group < found.group_len()).and_then(|found| found.get_group(group));
        let place = match ends.at(row)? {
            0 => span.map(|span| span.start),
            1 => span.map(|span| span.end),
            other => refuse!("regexp_instr takes 0 for the start of a match or 1 for its end, not {other}"),
        };
        Ok(place.map_or(0, |place| text[..place].chars().count() as i64 + 1))
    })
}
