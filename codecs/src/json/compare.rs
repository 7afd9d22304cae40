//! Containment and order of JSON values. Both take `1.0` for `1`.

use std::collections::HashSet;

use super::{Json, MAX_DEPTH};

/// An array that is asked for more scalars than this is hashed first.
const FEW_ELEMENTS: usize = 8;

impl<'a> Json<'a> {
    /// The text of a scalar, without the zeros that end a fraction. Equal scalars have the same.
    pub fn trimmed(self) -> &'a [u8] {
        if !self.is_number() || !self.0.contains(&b'.') {
            return self.0;
        }
        let digits = &self.0[..self.0.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)];
        digits.strip_suffix(b".").unwrap_or(digits)
    }

    /// `@>`
    pub fn contains(self, other: Json) -> bool {
        if self.is_array() && other.is_scalar() {
            return self.elements().any(|element| element.covers(other, 0));
        }
        self.covers(other, MAX_DEPTH)
    }

    /// Containment inside a value, where an array does not contain a scalar.
    fn covers(self, other: Json, levels_left: usize) -> bool {
        if other.is_scalar() {
            return self.trimmed() == other.trimmed();
        }
        let Some(levels_left) = levels_left.checked_sub(1).filter(|_| self.0.first() == other.0.first()) else {
            return false;
        };
        if other.is_object() {
            // The keys of both are in one order.
            let mut own = self.members();
            return other.members().all(|(key, wanted)| {
                own.find(|(other, _)| *other == key).is_some_and(|(_, value)| value.covers(wanted, levels_left))
            });
        }
        let is_long = other.elements().nth(FEW_ELEMENTS).is_some();
        let hashed: Option<HashSet<_>> = is_long.then(|| self.elements().map(Json::trimmed).collect());
        other.elements().all(|wanted| match &hashed {
            Some(elements) if elements.contains(wanted.trimmed()) => true,
            Some(_) if wanted.is_scalar() => false,
            _ => self.elements().any(|element| element.covers(wanted, levels_left)),
        })
    }

    /// Bytes that sort as PostgreSQL sorts values: `null`, strings, numbers, booleans, arrays and then objects, with
    /// those of fewer items first. An empty array that is not inside another value comes before them all.
    pub fn sort_key(self) -> Vec<u8> {
        let mut key = Vec::new();
        if self.0 == b"[]" {
            key.push(0);
        } else {
            self.write_key(MAX_DEPTH, &mut key);
        }
        key
    }

    fn write_key(self, levels_left: usize, key: &mut Vec<u8>) {
        match self.0.first() {
            Some(b'"') => write_text_key(&self.as_string().unwrap_or_default(), key),
            Some(b'-' | b'0'..=b'9') => write_number_key(self.trimmed(), key),
            Some(&truth @ (b'f' | b't')) => key.extend([5, truth]),
            Some(b'[') if levels_left > 0 => {
                key.push(6);
                key.extend((self.elements().count() as u32).to_be_bytes());
                self.elements().for_each(|element| element.write_key(levels_left - 1, key));
            }
            Some(b'{') if levels_left > 0 => {
                key.push(7);
                key.extend((self.members().count() as u32).to_be_bytes());
                for (name, value) in self.members() {
                    write_text_key(&name, key);
                    value.write_key(levels_left - 1, key);
                }
            }
            _ => key.push(1),
        }
    }
}

/// UTF-8 has no byte 255, so each can be one higher, and 0 ends them.
fn write_text_key(text: &[u8], key: &mut Vec<u8>) {
    key.push(2);
    key.extend(text.iter().map(|byte| byte.wrapping_add(1)));
    key.push(0);
}

/// The sign, the count of digits before the point, and the digits. Those of a negative number are inverted.
fn write_number_key(number: &[u8], key: &mut Vec<u8>) {
    let size = number.strip_prefix(b"-").unwrap_or(number);
    let is_negative = size.len() < number.len();
    key.push(if is_negative { 3 } else { 4 });
    let whole = size.iter().take_while(|digit| digit.is_ascii_digit()).count() as u32;
    let bytes = whole.to_be_bytes().into_iter().chain(size.iter().copied()).chain([0]);
    key.extend(bytes.map(|byte| if is_negative { !byte } else { byte }));
}
