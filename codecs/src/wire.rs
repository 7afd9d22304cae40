//! Varints and slices, written to a vector and read back with every length checked.

use crate::{Error, Result};

/// Appends `value` as LEB128.
#[inline]
pub(crate) fn put_unsigned(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `value` zigzagged, so that small negative numbers stay short.
#[inline]
pub(crate) fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_unsigned(out, ((value << 1) ^ (value >> 63)) as u64);
}

/// Appends a length and then `bytes`.
pub(crate) fn put_slice(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The unread rest of some stored bytes.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(ends_early)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(ends_early)
    }

    #[inline]
    pub fn unsigned(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::damaged("holds an overlong number"))
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A count that the format bounds by `most`.
    #[inline]
    pub fn count(&mut self, most: usize) -> Result<usize> {
        match self.unsigned()? {
            count if count <= most as u64 => Ok(count as usize),
            count => Err(too_many(count, most)),
        }
    }

    #[inline]
    pub fn slice(&mut self) -> Result<&'a [u8]> {
        let len = self.count(self.0.len())?;
        self.take(len)
    }
}

#[cold]
fn ends_early() -> Error {
    Error::damaged("ends early")
}

#[cold]
fn too_many(count: u64, most: usize) -> Error {
    Error::damaged(format!("holds a count of {count} where {most} is the most"))
}
