//! Checks JSON text and makes it canonical.
//!
//! No library's parser serves here: each turns numbers into floats, unless a feature is set that changes it for all its users.

use std::borrow::Cow;
use std::ops::Range;

use super::{Json, MAX_DEPTH, MAX_EXPONENT};
use crate::dictionary::MAX_VALUE_BYTES;
use crate::number::Failure;

/// Keeps its memory from one text to the next.
#[derive(Default)]
pub struct Canonicalizer {
    out: Vec<u8>,
    /// Those of the objects that are open.
    members: Vec<Member>,
    /// The keys that had escapes, without them.
    unescaped: Vec<u8>,
    /// The members of an object, while they are put in order.
    ordered: Vec<u8>,
}

struct Member {
    /// Where its key is in the output or, if that `is_escaped`, in `unescaped`.
    key: Range<usize>,
    is_escaped: bool,
    /// Its key and value in the output.
    text: Range<usize>,
}

/// Why a text is refused.
enum Flaw {
    /// What should be at this place.
    Expected(&'static str, usize),
    TooDeep,
    TooLong,
    Exponent,
}

/// The place after what was read.
type Read = Result<usize, Flaw>;

/// The canonical text of a JSON text.
pub fn canonical(text: &str) -> Result<Vec<u8>, Failure> {
    let mut canonicalizer = Canonicalizer::default();
    canonicalizer.read(text)?;
    Ok(canonicalizer.out)
}

/// One object with the members of both. Fails if `own` is no object, or has a key of `others`.
pub fn united(own: &str, others: &str) -> Result<Vec<u8>, Failure> {
    let (own, others) = (canonical(own)?, canonical(others)?);
    if !own.starts_with(b"{") {
        return Err(Failure::invalid("its own value is no object, so it cannot take the row's other fields"));
    }
    let keys: std::collections::HashSet<_> = Json(&own).members().map(|(key, _)| key).collect();
    if let Some((key, _)) = Json(&others).members().find(|(key, _)| keys.contains(key)) {
        let key = String::from_utf8_lossy(&key);
        return Err(Failure::invalid(format!("the row has {key:?} both as a field and as a key of this column")));
    }
    let comma: &[u8] = if own.len() > 2 && others.len() > 2 { b"," } else { b"" };
    canonical(&String::from_utf8_lossy(&[&own[..own.len() - 1], comma, &others[1..]].concat()))
}

/// Appends `text` in quotes, with the escapes of canonical text.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    if plain_end(text, 0) == text.len() {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        // Writing to a vector does not fail.
        _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    }
}

/// The place of the first quote, backslash or control character from `at` on, or else the end.
#[inline]
fn plain_end(text: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let rest = text.get(at..).unwrap_or_default();
    rest.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ').map_or(text.len(), |place| at + place)
}

/// The content of the string whose quote is at `start`, and the place after it. It is borrowed unless it has escapes.
#[inline]
pub(super) fn read_string(text: &[u8], start: usize) -> Option<(Cow<'_, [u8]>, usize)> {
    let end = plain_end(text, start + 1);
    if text.get(end) == Some(&b'"') {
        return Some((Cow::Borrowed(&text[start + 1..end]), end + 1));
    }
    let end = string_end(text, start)?;
    Some((serde_json::from_slice::<String>(&text[start..end]).ok()?.into_bytes().into(), end))
}

/// The place after the string whose quote is at `start`.
pub(super) fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = plain_end(text, start + 1);
    while *text.get(at)? == b'\\' {
        at = plain_end(text, at + 2);
    }
    (text[at] == b'"').then_some(at + 1)
}

#[inline]
fn after_space(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// The place after the digits at `start`, of which there must be one.
#[inline]
fn after_digits(text: &[u8], start: usize) -> Read {
    match text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(Flaw::Expected("a digit", start)),
        count => Ok(start + count),
    }
}

impl Canonicalizer {
    /// The canonical text of `text`.
    pub fn read(&mut self, text: &str) -> Result<&[u8], Failure> {
        self.out.clear();
        self.members.clear();
        self.unescaped.clear();
        let bytes = text.as_bytes();
        let flaw = match self.value(bytes, 0, MAX_DEPTH).map(|end| after_space(bytes, end)) {
            Ok(end) if end < bytes.len() => Flaw::Expected("the end", end),
            Ok(_) => return Ok(&self.out),
            Err(flaw) => flaw,
        };
        Err(Failure::invalid(match flaw {
            Flaw::Expected(wanted, at) => {
                let found: String = text.get(at..).unwrap_or_default().chars().take(20).collect();
                let found = if found.is_empty() { "the end".into() } else { format!("{found:?}") };
                format!("the text is not JSON: expected {wanted} at byte {}, but found {found}", at + 1)
            }
            Flaw::TooDeep => format!("a JSON value is nested more than {MAX_DEPTH} levels deep"),
            Flaw::TooLong => format!("a JSON value is longer than the limit of {MAX_VALUE_BYTES} bytes"),
            Flaw::Exponent => format!("a JSON number has an exponent beyond {MAX_EXPONENT}"),
        }))
    }

    #[inline]
    fn value(&mut self, text: &[u8], start: usize, levels_left: usize) -> Read {
        let start = after_space(text, start);
        let end = match text.get(start) {
            Some(b'"') => self.string(text, start)?.1,
            Some(b'-' | b'0'..=b'9') => self.number(text, start)?,
            Some(b'{' | b'[') if levels_left == 0 => return Err(Flaw::TooDeep),
            Some(b'{') => self.object(text, start, levels_left - 1)?,
            Some(b'[') => self.array(text, start, levels_left - 1)?,
            _ => {
                let words: [&[u8]; 3] = [b"true", b"false", b"null"];
                let word = words.into_iter().find(|word| text[start..].starts_with(word));
                let word = word.ok_or(Flaw::Expected("a value", start))?;
                self.out.extend_from_slice(word);
                start + word.len()
            }
        };
        if self.out.len() > MAX_VALUE_BYTES { Err(Flaw::TooLong) } else { Ok(end) }
    }

    #[inline]
    fn string<'t>(&mut self, text: &'t [u8], start: usize) -> Result<(Cow<'t, [u8]>, usize), Flaw> {
        let flaw = Flaw::Expected("a closed string with valid escapes", start);
        let (content, end) = read_string(text, start).ok_or(flaw)?;
        match &content {
            Cow::Borrowed(_) => self.out.extend_from_slice(&text[start..end]),
            Cow::Owned(content) => write_string(content, &mut self.out),
        }
        Ok((content, end))
    }

    #[inline]
    fn number(&mut self, text: &[u8], start: usize) -> Read {
        let first = start + usize::from(text[start] == b'-');
        let point = if text.get(first) == Some(&b'0') { first + 1 } else { after_digits(text, first)? };
        let last = if text.get(point) == Some(&b'.') { after_digits(text, point + 1)? } else { point };
        if first > start && text[first..last].iter().any(|digit| (b'1'..=b'9').contains(digit)) {
            self.out.push(b'-');
        }
        if !matches!(text.get(last), Some(b'e' | b'E')) {
            self.out.extend_from_slice(&text[first..last]);
            return Ok(last);
        }
        let end = after_digits(text, last + 1 + usize::from(matches!(text.get(last + 1), Some(b'+' | b'-'))))?;
        let exponent = String::from_utf8_lossy(&text[last + 1..end]).parse::<isize>().ok();
        let exponent = exponent.filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT).ok_or(Flaw::Exponent)?;
        let digits = text[first..last].iter().copied().filter(u8::is_ascii_digit).collect();
        self.write_digits(digits, (point - first) as isize + exponent);
        Ok(end)
    }

    /// Writes `digits` with a point after the first `whole` of them: `150` is `0.00150` with -2, and `15000` with 5.
    fn write_digits(&mut self, mut digits: Vec<u8>, whole: isize) {
        digits.splice(..0, std::iter::repeat_n(b'0', (1 - whole).max(0) as usize));
        let whole = whole.max(1) as usize;
        digits.resize(digits.len().max(whole), b'0');
        let zeros = digits[..whole - 1].iter().take_while(|&&digit| digit == b'0').count();
        self.out.extend_from_slice(&digits[zeros..whole]);
        if digits.len() > whole {
            self.out.push(b'.');
            self.out.extend_from_slice(&digits[whole..]);
        }
    }

    /// Reads the items between the bracket at `start` and `close`, and writes them after that bracket.
    #[inline]
    fn items(&mut self, text: &[u8], start: usize, close: u8, item: impl Fn(&mut Self, usize) -> Read) -> Read {
        self.out.push(text[start]);
        let mut at = after_space(text, start + 1);
        if text.get(at) == Some(&close) {
            return Ok(at + 1);
        }
        loop {
            at = after_space(text, item(self, at)?);
            match text.get(at) {
                Some(b',') => self.out.extend_from_slice(b", "),
                Some(&next) if next == close => return Ok(at + 1),
                _ => return Err(Flaw::Expected("a comma or a closing bracket", at)),
            }
            at = after_space(text, at + 1);
        }
    }

    fn array(&mut self, text: &[u8], start: usize, levels_left: usize) -> Read {
        let end = self.items(text, start, b']', |this, at| this.value(text, at, levels_left))?;
        self.out.push(b']');
        Ok(end)
    }

    fn object(&mut self, text: &[u8], start: usize, levels_left: usize) -> Read {
        let first = self.members.len();
        let end = self.items(text, start, b'}', |this, at| this.member(text, at, levels_left))?;
        self.put_in_order(first);
        self.members.truncate(first);
        self.out.push(b'}');
        Ok(end)
    }

    #[inline]
    fn member(&mut self, text: &[u8], start: usize, levels_left: usize) -> Read {
        if text.get(start) != Some(&b'"') {
            return Err(Flaw::Expected("a key in double quotes", start));
        }
        let written = self.out.len();
        let (content, end) = self.string(text, start)?;
        let is_escaped = matches!(content, Cow::Owned(_));
        let key_start = if is_escaped { self.unescaped.len() } else { written + 1 };
        if is_escaped {
            self.unescaped.extend_from_slice(&content);
        }
        let colon = after_space(text, end);
        if text.get(colon) != Some(&b':') {
            return Err(Flaw::Expected("a colon", colon));
        }
        self.out.extend_from_slice(b": ");
        let end = self.value(text, colon + 1, levels_left)?;
        let key = key_start..key_start + content.len();
        self.members.push(Member { key, is_escaped, text: written..self.out.len() });
        Ok(end)
    }

    /// Writes the members from `first` on again, unless their keys ascend.
    fn put_in_order(&mut self, first: usize) {
        let Self { out, members, unescaped, ordered } = self;
        let members = &mut members[first..];
        let key =
            |member: &Member| if member.is_escaped { &unescaped[member.key.clone()] } else { &out[member.key.clone()] };
        let order = |left: &Member, right: &Member| {
            left.key.len().cmp(&right.key.len()).then_with(|| key(left).cmp(key(right)))
        };
        if members.is_sorted_by(|left, right| order(left, right).is_lt()) {
            return;
        }
        let start = members[0].text.start;
        members.sort_by(order);
        ordered.clear();
        for last in members.chunk_by(|left, right| order(left, right).is_eq()).filter_map(<[Member]>::last) {
            ordered.extend_from_slice(&out[last.text.clone()]);
            ordered.extend_from_slice(b", ");
        }
        out.truncate(start);
        out.extend_from_slice(&ordered[..ordered.len() - 2]);
    }
}
