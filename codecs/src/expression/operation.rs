//! What can be computed.

use serde::{Deserialize, Serialize};

use super::JsonOperation;
use crate::ColumnType;
use crate::calendar::{Grain, Part};
use crate::json::Kind;
use crate::number::{Operator, Rounding};

/// A function of values, with PostgreSQL's meaning. Unless it says otherwise, it is NULL where an argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// Of two numbers.
    Arithmetic(Operator),
    /// The number with the other sign.
    Negate,
    /// The number without its sign.
    Abs,
    /// Of a number, and perhaps a constant number of places.
    Round(Rounding),
    /// Of a number, the two bounds and the number of buckets.
    WidthBucket,
    /// The value in another type.
    Cast(ColumnType),
    /// An integer as it is. It fails unless that fits this many bits, with the sign.
    FitBits(u8),
    /// A float with its first 15 digits, as a cast to SQL's `NUMERIC` leaves it.
    Shorten,
    /// The first argument that is not NULL. Those after it cannot fail.
    Coalesce,
    /// The first argument, unless the second equals it.
    NullIf,
    /// The least argument that is not NULL.
    Least,
    /// The greatest argument that is not NULL.
    Greatest,
    /// -1, 0 or 1, as the first argument is less than the second, equal to it or greater.
    Compare,
    /// Of a time, as UTC's clock shows it.
    Part(Part),
    /// The start of a time's bucket in the zone that the second argument names.
    Bucket(Grain),
    /// The time at which UTC's clock shows what that of the zone, which the second argument names, shows at the first.
    WallClock,
    /// A text in lower case.
    Lower,
    /// A text in upper case.
    Upper,
    /// The characters of a text.
    Length,
    /// Of a text, a start and perhaps a length.
    Substring,
    /// Of a text, a separator and a place.
    SplitPart,
    /// Two texts, one after the other.
    Concat,
    /// What a constant regular expression, the second argument, finds in a text.
    MatchedPart,
    /// Of a JSON value.
    Json(JsonOperation),
}

/// What a [`Call`](super::Call) does: an operation that users can ask for, or one that only the engine needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// One of the users'.
    Public(Operation),
    /// The argument after the first that the first, counting from 0, names. The others cannot fail.
    Choose,
    /// Of a decimal's units, `high * 2^64 + low`, with `low` signed. Pairs of them sort as the decimals do.
    High,
    /// See [`Self::High`].
    Low,
    /// The decimal that has this high and this low half.
    Join,
    /// A decimal's units, or the nearest 64-bit integer.
    Saturate,
    /// The argument, or NULL where it fails or is a text too long to store.
    Try,
    /// The mark of the failure where [`Self::Try`] meets one, and otherwise NULL.
    MarkOf,
    /// The second argument. It fails where the first, which is a mark, is not NULL.
    Unless,
    /// The value of a JSON column. It is a call because a raw segment has that in no one column.
    Document,
    /// The JSON value that a field of this kind holds.
    OfField(Kind),
    /// The code that the [mapping](super::Mapping) with this id has for the arguments, or NULL.
    Find(u64),
    /// The text that has the argument as its code in that mapping.
    TextOf(u64),
}

impl From<Operation> for Function {
    fn from(operation: Operation) -> Self {
        Self::Public(operation)
    }
}

impl Operation {
    /// What messages call it.
    pub fn name(self) -> String {
        match self {
            Self::Arithmetic(operator) => return format!("the operator {operator}"),
            Self::Negate => "the sign -",
            Self::Abs => "abs",
            Self::Round(Rounding::Nearest) => "round",
            Self::Round(Rounding::TowardZero) => "trunc",
            Self::Round(Rounding::Down) => "floor",
            Self::Round(Rounding::Up) => "ceil",
            Self::WidthBucket => "width_bucket",
            Self::Cast(_) | Self::FitBits(_) | Self::Shorten => "a cast",
            Self::Coalesce => "coalesce",
            Self::NullIf => "nullif",
            Self::Least => "least",
            Self::Greatest => "greatest",
            Self::Compare => "a comparison",
            Self::Part(_) => "extract",
            Self::Bucket(_) => "date_trunc",
            Self::WallClock => "timezone",
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Length => "length",
            Self::Substring => "substr",
            Self::SplitPart => "split_part",
            Self::Concat => "the operator ||",
            Self::MatchedPart => "substring",
            Self::Json(operation) => operation.name(),
        }
        .into()
    }

    /// Whether its second argument names a zone.
    pub fn takes_zone(self) -> bool {
        matches!(self, Self::Bucket(_) | Self::WallClock)
    }
}
