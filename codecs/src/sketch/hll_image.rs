//! The HLL images of Apache DataSketches, serial version 1. Numbers are little-endian.
//!
//! | Byte | Holds |
//! |---|---|
//! | 0, 1, 2 | The header's length in 4-byte words; the version, 1; the family, 7 |
//! | 3, 4 | The precision; the base-2 logarithm of the slots in the table of coupons |
//! | 5 | Flags: 4 empty, 8 compact, 16 made by a union, 32 sums out of date |
//! | 6 | List: the number of coupons. HLL_4: the least register |
//! | 7 | Bits 0 and 1: list, set or registers. Bits 2 and 3: HLL_4, HLL_6 or HLL_8 |
//!
//! A list goes on with its coupons, and a set with a `u32` count and its coupons. Unless the image is compact, free
//! slots lie among them as zeros. Registers go on with three `f64` (a running estimate, and the sums of `2^-register`
//! below 32 and from 32), two `u32` (how many registers are the least, how many are exceptions) and the packed
//! registers. HLL_4 packs each register less the least, or 15 for an exception, which follows as a coupon.

use byteorder::{ByteOrder, LE};

use super::Hll;
use super::coupon::{self, MAX_RANK};
use crate::{Error, Result};

const VERSION: u8 = 1;
const FAMILY: u8 = 7;

const EMPTY: u8 = 4;
const COMPACT: u8 = 8;
const FROM_UNION: u8 = 16;
const STALE_SUMS: u8 = 32;

const LIST_SLOTS: usize = 8;

const LIST: u8 = 0;
const SET: u8 = 1;
const REGISTERS: u8 = 2;
/// The header's length in 4-byte words, by mode.
const HEADER_WORDS: [u8; 3] = [2, 3, 10];

const HLL_4: u8 = 0;
const HLL_6: u8 = 1;
const HLL_8: u8 = 2;
const EXCEPTION: u8 = 15;

/// What an image holds.
pub(super) enum Image {
    Coupons(Vec<u32>),
    /// One byte for each of `2^precision` registers.
    Registers(Vec<u8>),
}

/// The image of distinct coupons, in the mode that DataSketches would have reached with as many.
pub(super) fn of_coupons(precision: u8, coupons: &[u32]) -> Vec<u8> {
    if coupons.len() < LIST_SLOTS || slot_bits(coupons.len()) + 3 <= precision {
        return keeping_coupons(precision, coupons);
    }
    let mut registers = vec![0; 1 << precision];
    coupon::raise(&mut registers, coupons.iter().copied());
    of_registers(&registers)
}

/// The image of distinct coupons as a list or a set, even if DataSketches never makes one so large.
pub(super) fn keeping_coupons(precision: u8, coupons: &[u32]) -> Vec<u8> {
    let count = coupons.len();
    let mut image;
    if count < LIST_SLOTS {
        image = header(LIST, precision, 3, if count == 0 { EMPTY } else { 0 }, count as u8);
    } else {
        image = header(SET, precision, slot_bits(count), 0, 0);
        image.extend((count as u32).to_le_bytes());
    }
    image.extend(coupons.iter().flat_map(|coupon| coupon.to_le_bytes()));
    image
}

fn slot_bits(coupons: usize) -> u8 {
    (coupons * 4).div_ceil(3).next_power_of_two().ilog2().max(5) as u8
}

/// The image of registers. It is marked as a union's, so that readers ignore the running estimate.
pub(super) fn of_registers(registers: &[u8]) -> Vec<u8> {
    let mut image = header(REGISTERS, registers.len().ilog2() as u8, 0, FROM_UNION, 0);
    let [low, high] = sums(registers);
    image.extend([0.0, low, high].into_iter().flat_map(f64::to_le_bytes));
    let zeros = registers.iter().filter(|&&register| register == 0).count() as u32;
    image.extend([zeros, 0].into_iter().flat_map(u32::to_le_bytes));
    image.extend_from_slice(registers);
    image
}

fn header(mode: u8, precision: u8, slot_bits: u8, flags: u8, count: u8) -> Vec<u8> {
    let words = HEADER_WORDS[usize::from(mode)];
    vec![words, VERSION, FAMILY, precision, slot_bits, flags | COMPACT, count, mode | HLL_8 << 2]
}

fn sums(registers: &[u8]) -> [f64; 2] {
    let mut sums = [0.0; 2];
    for &register in registers {
        sums[usize::from(register >= 32)] += f64::from_bits((1023 - u64::from(register)) << 52);
    }
    sums
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("not a valid DataSketches HLL image: {cause}"))
}

pub(super) fn declared_precision(bytes: &[u8]) -> Option<u8> {
    if let &[_, VERSION, FAMILY, precision, ..] = bytes { Some(precision) } else { None }
}

/// Checks and unpacks an image. It allocates at most twice the image's length.
pub(super) fn read(image: &[u8]) -> Result<Image> {
    let cut_short = || invalid(format_args!("it ends after {} bytes, inside its header", image.len()));
    let &[words, version, family, precision, _, flags, list_count, kind] = image.first_chunk().ok_or_else(cut_short)?;
    let (mode, packing) = (kind & 3, kind >> 2);
    if family != FAMILY {
        return Err(invalid(format_args!("its family is {family}, and HLL's is {FAMILY}")));
    }
    if version != VERSION {
        return Err(invalid(format_args!("its serial version is {version}, not {VERSION}")));
    }
    if !Hll::PRECISIONS.contains(&precision) {
        return Err(invalid(format_args!("its precision {precision} is outside {:?}", Hll::PRECISIONS)));
    }
    if packing > HLL_8 || HEADER_WORDS.get(usize::from(mode)) != Some(&words) {
        return Err(invalid(format_args!("no sketch has mode byte {kind} and a header of {words} words")));
    }
    let (header, body) = image.split_at_checked(4 * usize::from(words)).ok_or_else(cut_short)?;
    if mode == REGISTERS {
        return read_registers(header, body, 1 << precision, packing).map(Image::Registers);
    }
    let count = if mode == LIST { list_count.into() } else { LE::read_u32(&header[8..]) };
    if flags & EMPTY != 0 && count != 0 {
        return Err(invalid("it is marked empty but has coupons"));
    }
    read_coupons(body, count, flags).map(Image::Coupons)
}

fn read_coupons(table: &[u8], count: u32, flags: u8) -> Result<Vec<u32>> {
    let (slots, rest) = table.as_chunks();
    let mut coupons: Vec<u32> = slots.iter().map(|&slot| u32::from_le_bytes(slot)).filter(|&slot| slot != 0).collect();
    coupons.sort_unstable();
    let whole = if flags & COMPACT != 0 { slots.len() == coupons.len() } else { slots.len().count_ones() <= 1 };
    if !whole || !rest.is_empty() || coupons.len() != count as usize {
        return Err(invalid(format_args!(
            "it declares {count} coupons but has {} in {} bytes",
            coupons.len(),
            table.len()
        )));
    }
    if coupons.first().is_some_and(|&least| coupon::rank(least) == 0) || !coupons.is_sorted_by(|a, b| a < b) {
        return Err(invalid("a coupon is repeated or has no rank"));
    }
    Ok(coupons)
}

fn read_registers(header: &[u8], body: &[u8], count: usize, packing: u8) -> Result<Vec<u8>> {
    let (flags, least) = (header[5], header[6]);
    let length = match packing {
        HLL_4 => count / 2,
        HLL_6 => count * 3 / 4 + 1,
        _ => count,
    };
    if body.len() < length || (packing != HLL_4 && body.len() > length) {
        return Err(invalid(format_args!("its registers take {} bytes instead of {length}", body.len())));
    }
    let (packed, table) = body.split_at(length);
    let registers = match packing {
        HLL_4 => unpack_nibbles(packed, least, &read_coupons(table, LE::read_u32(&header[36..]), flags)?)?,
        HLL_6 => (0..count).map(|at| (LE::read_u16(&packed[at * 6 / 8..]) >> (at * 6 % 8)) as u8 & MAX_RANK).collect(),
        _ => packed.to_vec(),
    };
    if registers.iter().any(|&register| register > MAX_RANK) {
        return Err(invalid("a register is above 63"));
    }
    // An image has no checksum, but its header's sums show most damage to the registers.
    let declared = LE::read_f64(&header[16..]) + LE::read_f64(&header[24..]);
    let agrees = (declared / sums(&registers).iter().sum::<f64>() - 1.0).abs() < 1e-9;
    if flags & EMPTY != 0 || !(agrees || flags & STALE_SUMS != 0) {
        return Err(invalid("its registers disagree with its header"));
    }
    Ok(registers)
}

fn unpack_nibbles(packed: &[u8], least: u8, exceptions: &[u32]) -> Result<Vec<u8>> {
    const AWAITED: u8 = u8::MAX;
    let unpack = |nibble: u8| if nibble == EXCEPTION { AWAITED } else { nibble + least.min(MAX_RANK + 1) };
    let mut registers: Vec<u8> = packed.iter().flat_map(|byte| [unpack(byte & 15), unpack(byte >> 4)]).collect();
    let mask = registers.len() - 1;
    let all_awaited = exceptions.iter().all(|&exception| {
        std::mem::replace(&mut registers[exception as usize & mask], coupon::rank(exception)) == AWAITED
    });
    if !all_awaited || registers.contains(&AWAITED) {
        return Err(invalid("its exceptions do not match its registers"));
    }
    Ok(registers)
}
