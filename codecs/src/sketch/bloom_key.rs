//! The values that a bloom filter takes.

use super::BloomFilter;

/// A value that can be put in a [`BloomFilter`].
///
/// A string is the same key as its UTF-8 bytes. Integers widen to 64 bits, so `7u8` and `7i64` are the same key.
pub trait BloomKey {
    /// The [`BloomFilter::hash`] of the value's canonical bytes.
    fn bloom_hash(&self) -> u64;
}

impl<K: BloomKey + ?Sized> BloomKey for &K {
    #[inline]
    fn bloom_hash(&self) -> u64 {
        K::bloom_hash(self)
    }
}

impl<const N: usize> BloomKey for [u8; N] {
    #[inline]
    fn bloom_hash(&self) -> u64 {
        BloomFilter::hash(self)
    }
}

macro_rules! keys {
    ($($key:ty),+ => |$value:ident| $canonical:expr) => {$(
        impl BloomKey for $key {
            #[inline]
            fn bloom_hash(&self) -> u64 {
                let $value = self;
                BloomFilter::hash($canonical)
            }
        }
    )+};
}

keys!(str, String => |text| text.as_bytes());
keys!([u8], Vec<u8> => |bytes| bytes);
keys!(i64, u64 => |number| &number.to_le_bytes());
keys!(i8, i16, i32, isize => |number| &(*number as i64).to_le_bytes());
keys!(u8, u16, u32, usize => |number| &(*number as u64).to_le_bytes());
