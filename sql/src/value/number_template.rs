//! The common part of PostgreSQL's templates for numbers, such as `FM999,990.00`.

use datafusion::error::Result;

use super::decimal::{Decimal, MOST_DIGITS};
use crate::error::refuse;

/// A template: `FM`, the places before the point, those after it, and text that follows.
pub(crate) struct NumberTemplate {
    is_padded: bool,
    /// `9` for a digit, `0` for one that is printed even as a leading zero, and `,`.
    whole: String,
    has_point: bool,
    fraction: String,
    suffix: String,
}

impl NumberTemplate {
    pub fn parse(template: &str) -> Result<Self> {
        let upper = template.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let body = upper.strip_prefix("FM").unwrap_or(&upper);
        let places = body.trim_end_matches(['%', ' ']);
        let (whole, fraction) = places.split_once('.').unwrap_or((places, ""));
        let is_digit = |place: char| matches!(place, '9' | '0');
        let is_known = whole.split(',').all(|group| !group.is_empty() && group.chars().all(is_digit))
            && fraction.chars().all(is_digit)
            && fraction.len() <= usize::from(MOST_DIGITS);
        if !is_known {
            refuse!("a number cannot be printed as {template:?}; write FM if wanted, 9, 0, commas, a point and then %");
        }
        Ok(Self {
            is_padded: body.len() == upper.len(),
            whole: whole.into(),
            has_point: places.contains('.'),
            fraction: fraction.into(),
            suffix: body[places.len()..].into(),
        })
    }

    /// The digits after the point.
    pub fn scale(&self) -> u8 {
        self.fraction.len() as u8
    }

    /// Prints a number that has been rounded to the [scale](Self::scale). One that is too large is all `#`.
    pub fn print(&self, number: Decimal) -> String {
        let text = Decimal { units: number.units.abs(), ..number }.to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let places = self.whole.replace(',', "");
        let zeros_from = places.find('0').unwrap_or(places.len());
        let kept_zeros = self.fraction.rfind('0').map_or(0, |last| last + 1);
        let mut fraction = match fraction.trim_end_matches('0').len() {
            length if !self.is_padded => fraction[..length.max(kept_zeros)].to_string(),
            _ => fraction.to_string(),
        };
        let whole = if whole == "0" && !fraction.is_empty() { "" } else { whole };
        let mut whole = format!("{whole:0>0$}", places.len() - zeros_from);
        if whole.len() > places.len() {
            whole = "#".repeat(places.len());
            fraction = "#".repeat(self.fraction.len());
        }
        let mut reversed = String::new();
        for place in self.whole.chars().rev() {
            reversed.extend(if place == ',' { (!whole.is_empty()).then_some(',') } else { whole.pop() });
        }
        reversed.extend((number.units < 0).then_some('-'));
        let width = if self.is_padded { self.whole.len() + 1 } else { 0 };
        let point = if self.has_point { "." } else { "" };
        format!("{:>width$}{point}{fraction}{}", reversed.chars().rev().collect::<String>(), self.suffix)
    }
}
