//! The binary form of `numeric`.
//!
//! ```text
//! groups: u16, weight: i16, sign: u16, scale: u16, each group of four digits: u16
//! ```
//!
//! The first group counts 10,000 to the power of the weight. 12345.6 is the groups 1, 2345 and 6000, of weight 1.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::error::{Result, refusal};

const NEGATIVE: u16 = 0x4000;

/// `text` is plain digits, with or without a sign and a point.
pub(super) fn write(text: &str, output: &mut BytesMut) {
    let size = text.trim_start_matches('-');
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let (whole_width, fraction_width) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let digits = format!("{whole:0>whole_width$}{fraction:0<fraction_width$}");
    let group = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + u16::from(digit & 15));
    let groups: Vec<u16> = digits.as_bytes().chunks(4).map(group).collect();
    let start = groups.iter().position(|&group| group != 0).unwrap_or(groups.len());
    let end = groups.iter().rposition(|&group| group != 0).map_or(start, |last| last + 1);
    output.put_u16((end - start) as u16);
    output.put_i16(if start == end { 0 } else { (whole_width / 4) as i16 - 1 - start as i16 });
    output.put_u16(if size.len() < text.len() { NEGATIVE } else { 0 });
    output.put_u16(fraction.len() as u16);
    groups[start..end].iter().for_each(|&group| output.put_u16(group));
}

pub(super) fn read(bytes: &mut Bytes) -> Result<String> {
    let count = bytes.try_get_u16()?;
    let weight = i32::from(bytes.try_get_i16()?);
    let sign = bytes.try_get_u16()?;
    let scale = bytes.try_get_u16()?;
    let groups = (0..count).map(|_| bytes.try_get_u16()).collect::<Result<Vec<_>, _>>()?;
    if sign & !NEGATIVE != 0 || weight > 100 || scale > 400 || groups.iter().any(|&group| group > 9999) {
        return refusal("22003", "a numeric is not finite, or is out of range; send it as a float");
    }
    let group_of = |power: i32| {
        let group = usize::try_from(weight - power).ok().and_then(|place| groups.get(place));
        format!("{:04}", group.unwrap_or(&0))
    };
    let whole: String = (0..=weight).rev().map(group_of).collect();
    let fraction: String = (1..=i32::from(scale.div_ceil(4))).map(|place| group_of(-place)).collect();
    let sign = if sign == NEGATIVE { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    Ok(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..scale.into()]))
}
