//! Several values as one string of bytes, which sorts as the values do in turn, with nulls first.
//!
//! A null is the byte 0. A code is the byte 1 and its eight bytes, big-endian with the sign flipped. A text is the byte 2,
//! its bytes with a 1 after each 0, and then two zeros.

use std::sync::Arc;

use crate::dictionary::Interner;
use crate::expression::Scalar;
use crate::wire::Reader;
use crate::{Column, Error, Result, Strings};

const NULL: u8 = 0;
const CODE: u8 = 1;
const TEXT: u8 = 2;

/// Appends a value. A code keeps its low 64 bits.
#[inline]
pub fn push(tuple: &mut Vec<u8>, value: &Scalar) {
    match value {
        Scalar::Null => tuple.push(NULL),
        Scalar::Code(code) => {
            tuple.push(CODE);
            tuple.extend_from_slice(&(*code as i64 ^ i64::MIN).to_be_bytes());
        }
        Scalar::Text(text) => {
            tuple.push(TEXT);
            let mut start = 0;
            for zero in memchr::memchr_iter(0, text) {
                tuple.extend_from_slice(&text[start..=zero]);
                tuple.push(1);
                start = zero + 1;
            }
            tuple.extend_from_slice(&text[start..]);
            tuple.extend_from_slice(&[0, 0]);
        }
    }
}

/// Takes the first value off a tuple.
#[inline]
pub fn pop<'a>(tuple: &mut &'a [u8]) -> Result<Scalar<'a>> {
    let mut reader = Reader(tuple);
    let value = match reader.byte()? {
        NULL => Scalar::Null,
        CODE => {
            let bytes = reader.take(8)?.try_into().unwrap_or_default();
            Scalar::Code((i64::from_be_bytes(bytes) ^ i64::MIN).into())
        }
        TEXT => {
            let until_zero = |reader: &mut Reader<'a>| reader.take(memchr::memchr(0, reader.0).unwrap_or(usize::MAX));
            let mut text = std::borrow::Cow::Borrowed(until_zero(&mut reader)?);
            while reader.take(2)? != [0, 0] {
                text.to_mut().push(0);
                text.to_mut().extend_from_slice(until_zero(&mut reader)?);
            }
            Scalar::Text(text)
        }
        _ => return Err(Error::damaged("holds a row with a value of no known kind")),
    };
    *tuple = reader.0;
    Ok(value)
}

/// Columns whose strings are at hand.
pub struct Rows(Vec<(Column, Option<Arc<Strings>>)>);

impl Rows {
    /// Decodes the strings that `columns` use.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let listed = |mut column: Column| {
            let strings = column.words.is_some().then(|| column.list_words()).transpose()?;
            Ok((column, strings))
        };
        columns.into_iter().map(listed).collect::<Result<_>>().map(Self)
    }

    /// Appends the values of a row.
    pub fn push_row(&self, row: usize, tuple: &mut Vec<u8>) {
        for (column, strings) in &self.0 {
            let value = match (column.get(row), strings) {
                (None, _) => Scalar::Null,
                (Some(code), Some(strings)) => Scalar::Text(strings.get(code as usize).into()),
                (Some(code), None) => Scalar::Code(code.into()),
            };
            push(tuple, &value);
        }
    }
}

/// Makes a column of single values.
#[derive(Default)]
pub struct ColumnBuilder {
    codes: Column,
    texts: Interner,
}

impl ColumnBuilder {
    /// Adds a row.
    #[inline]
    pub fn push(&mut self, value: &Scalar) {
        self.codes.push(match value {
            Scalar::Null => None,
            Scalar::Code(code) => Some(*code as i64),
            Scalar::Text(text) => Some(self.texts.intern(text).into()),
        });
    }

    /// The column, with its strings in order.
    pub fn finish(self) -> Column {
        if self.texts.strings().is_empty() { self.codes } else { self.texts.resolve(self.codes) }
    }
}
