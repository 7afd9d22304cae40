//! One value of an expression.

use std::borrow::Cow;
use std::ops::Range;

use crate::ColumnType;
use crate::number::{Decimal, Failure};
use crate::value::{code_to_float, code_to_unsigned, float_to_code};

/// One value, without its type. Values of one type sort as these do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar<'a> {
    /// SQL's NULL.
    Null,
    /// The code of a fixed-width value. Only those of decimals pass 64 bits.
    Code(i128),
    /// A string or bytes.
    Text(Cow<'a, [u8]>),
}

/// What an expression gives for one row.
pub(crate) type Outcome<'a> = Result<Scalar<'a>, Failure>;

/// The [high and low half](super::Function::High) of a decimal's units.
#[inline]
pub fn split_halves(units: i128) -> (i64, i64) {
    let low = units as i64;
    ((units.wrapping_sub(low.into()) >> 64) as i64, low)
}

/// The reverse of [`split_halves`].
#[inline]
pub fn join_halves(high: i64, low: i64) -> i128 {
    (i128::from(high) << 64).wrapping_add(low.into())
}

/// The accessors take the value to be of their kind, as typing has made sure.
impl<'a> Scalar<'a> {
    pub(crate) fn of_float(number: f64) -> Self {
        Self::Code(float_to_code(number).into())
    }

    pub(crate) fn of_string(text: String) -> Self {
        Self::Text(text.into_bytes().into())
    }

    pub(crate) fn code(&self) -> i128 {
        if let Self::Code(code) = self { *code } else { 0 }
    }

    pub(crate) fn integer(&self) -> i64 {
        self.code() as i64
    }

    pub(crate) fn float(&self) -> f64 {
        code_to_float(self.integer())
    }

    pub(crate) fn decimal(&self, of: ColumnType) -> Decimal {
        let units = if of == ColumnType::UInt64 { code_to_unsigned(self.integer()).into() } else { self.code() };
        Decimal { units, scale: of.scale() }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Text(bytes) = self { bytes } else { &[] }
    }

    pub(crate) fn text(&self) -> Result<&str, Failure> {
        std::str::from_utf8(self.bytes()).map_err(|_| Failure::invalid("a stored text is not UTF-8"))
    }

    /// These bytes of a text.
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Text(Cow::Borrowed(bytes)) => Self::Text(bytes[range].into()),
            other => Self::Text(other.bytes()[range].to_vec().into()),
        }
    }

    /// The same value, without a copy of its text.
    pub(crate) fn borrowed(&self) -> Scalar<'_> {
        match self {
            Self::Text(bytes) => Scalar::Text(Cow::Borrowed(bytes)),
            Self::Code(code) => Scalar::Code(*code),
            Self::Null => Scalar::Null,
        }
    }

    pub(crate) fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Text(bytes) => Scalar::Text(bytes.into_owned().into()),
            Self::Code(code) => Scalar::Code(code),
            Self::Null => Scalar::Null,
        }
    }
}
