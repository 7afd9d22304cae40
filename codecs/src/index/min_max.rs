//! The least and greatest value of each block and segment.
//!
//! Every column has these in its block directory and in the footer, where matchers read them, so this kind stores
//! nothing more.

use super::{Format, IndexKind};

pub(super) const FORMAT: Format =
    Format { tag: 0, name: "min_max", zone_blocks: 0, parameter: None, build: |_, _, _| Ok(()), probe: |_| None };

impl IndexKind {
    /// Skips blocks and segments by their least and greatest value. Every column has this, declared or not.
    pub const MIN_MAX: Self = Self { tag: FORMAT.tag, parameter: 0.0 };
}
