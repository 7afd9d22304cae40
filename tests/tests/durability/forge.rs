//! Makes the checksums of changed bytes valid again, as docs/format.md lays them out. The fuzz targets use it too.

use std::ops::Range;

const SEGMENT_HEADER: usize = 20;
const PAGE: usize = 16 << 10;
const MANIFEST_HEADER: usize = 40;
const RECORD_HEADER: usize = 36;

fn number<const LEN: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    Some(bytes.get(at..)?.first_chunk::<LEN>()?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn put_crc(bytes: &mut [u8], of: Range<usize>, at: usize) -> Option<()> {
    let crc = crc32fast::hash(bytes.get(of)?);
    *bytes.get_mut(at..)?.first_chunk_mut()? = crc.to_le_bytes();
    Some(())
}

/// `None` if the bytes have no room for what their lengths claim.
pub fn seal_segment(bytes: &mut [u8]) -> Option<()> {
    let trailer = bytes.len().checked_sub(8)?;
    let body = trailer.checked_sub(number::<4>(bytes, trailer)?).filter(|&body| body >= SEGMENT_HEADER)?;
    let crcs = trailer.checked_sub(4 * body.div_ceil(PAGE)).filter(|&crcs| crcs >= body)?;
    for (page, start) in (0..body).step_by(PAGE).enumerate() {
        put_crc(bytes, start..body.min(start + PAGE), crcs + 4 * page)?;
    }
    let crc = crc32fast::hash(&[&bytes[..SEGMENT_HEADER], &bytes[body..trailer + 4]].concat());
    bytes[trailer + 4..].copy_from_slice(&crc.to_le_bytes());
    Some(())
}

/// Seals the header and as many records as fit, and returns where each of these is.
pub fn seal_manifest(bytes: &mut [u8]) -> Vec<Range<usize>> {
    put_crc(bytes, 0..MANIFEST_HEADER - 4, MANIFEST_HEADER - 4);
    let mut start = MANIFEST_HEADER;
    let seal_next = || {
        let head = start + RECORD_HEADER;
        let tail = head.checked_add(number::<8>(bytes, start + 8)?)?;
        let end = tail.checked_add(number::<8>(bytes, start + 16)?)?;
        bytes.copy_within(MANIFEST_HEADER - 12..MANIFEST_HEADER - 4, start);
        put_crc(bytes, head..tail, start + 24)?;
        put_crc(bytes, tail..end, start + 28)?;
        put_crc(bytes, start..head - 4, head - 4)?;
        Some(std::mem::replace(&mut start, end)..end)
    };
    std::iter::from_fn(seal_next).collect()
}
