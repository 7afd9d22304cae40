//! Settles how a file spells its numbers, its dates and its missing values.
//!
//! The rules of a column never depend on which other columns are read with it.

use arrow::datatypes::DataType;

use super::evidence::Evidence;
use super::plan::Plan;
use super::survey::{Surveyed, Surveyor};
use super::syntax::Syntax;
use crate::assemble::Feed;
use crate::binding::Bound;
use crate::convert::Rules;
use crate::error::Result;
use crate::value::{Mark, Marks};
use crate::{Input, Options};

/// The position of the file's column whose cells speak for `bound`.
fn witness(bound: &Bound) -> Option<usize> {
    bound.source.columns().first().copied()
}

fn witnesses<'a>(columns: impl IntoIterator<Item = &'a Bound>, is: impl Fn(&DataType) -> bool) -> Vec<usize> {
    columns.into_iter().filter(|bound| is(bound.field.data_type())).filter_map(witness).collect()
}

fn evidence_of<'a>(survey: &'a [Surveyed], columns: &[usize]) -> Vec<&'a Evidence> {
    columns.iter().map(|&column| &survey[column].evidence).collect()
}

/// The `wanted` columns with their rules. What the first records leave in doubt, the whole file is asked.
pub fn settle(plan: &Plan, wanted: &[&Bound], input: &Input, threads: usize) -> Result<Vec<Feed>> {
    let options = plan.options;
    let syntax = &plan.file.syntax;
    let quotes_all_text = matches!(syntax, Syntax::Csv(header) if header.quoted);
    let wanted_of = |is: &dyn Fn(&DataType) -> bool| witnesses(wanted.iter().copied(), is);
    let dates = wanted_of(&DataType::is_temporal);
    let texts = wanted_of(&|of| quotes_all_text && !of.is_numeric() && !of.is_temporal());
    let wants_numbers = !wanted_of(&DataType::is_numeric).is_empty();
    // All of the table's numbers speak for the file's one decimal mark, and for what `""` means.
    let numbers = witnesses(&plan.binding.columns, |of| of.is_numeric() && (wants_numbers || !texts.is_empty()));

    let looked_at = [&dates[..], &texts, &numbers].concat();
    let first = Surveyor::new(plan.cutter(), options).only(&looked_at).records(&plan.file.sample, &input.name)?;
    let first_numbers = evidence_of(&first, &numbers);
    let mut marks = decimal_marks(syntax, &first_numbers, options);
    let marks_in_doubt = wants_numbers && first_numbers.iter().any(|column| column.marks_are_in_doubt(marks));

    let mut in_doubt = dates;
    in_doubt.retain(|&column| options.date_order.is_none() && first[column].evidence.dates_are_in_doubt());
    if marks_in_doubt {
        in_doubt.extend(&numbers);
    }
    let mut whole = Vec::new();
    if !in_doubt.is_empty() {
        whole = Surveyor::new(plan.cutter(), options).only(&in_doubt).whole(&plan.file, input, &|_| (), threads)?;
    }
    if marks_in_doubt {
        marks = decimal_marks(syntax, &evidence_of(&whole, &numbers), options);
    }

    let empty_is_null = quotes_all_text && first_numbers.iter().any(|column| column.has_empty_quotes);
    let feed = |&bound: &&Bound| {
        let best = |column| if in_doubt.contains(&column) { &whole[column].evidence } else { &first[column].evidence };
        let evidence = witness(bound).map(best);
        let rules = Rules {
            marks,
            times: evidence.map(Evidence::time_rules).unwrap_or_default(),
            bare_na_is_null: quotes_all_text && evidence.is_some_and(Evidence::is_quoted),
            empty_is_null,
            dash_is_null: syntax.dash_is_null(),
        };
        Feed { bound: bound.clone(), rules }
    };
    Ok(wanted.iter().map(feed).collect())
}

/// A file has one decimal mark. Semicolons between fields hint at a comma, but prove nothing.
pub fn decimal_marks(syntax: &Syntax, numbers: &[&Evidence], options: &Options) -> Marks {
    let semicolons = matches!(syntax, Syntax::Csv(header) if header.dialect.delimiter == b';');
    let needed = |mark: Mark| numbers.iter().any(|column| column.needs_mark[mark as usize]);
    match (options.decimal, needed(Mark::Point), needed(Mark::Comma)) {
        (Some(mark), ..) => Marks::Known(mark),
        (None, false, false) if semicolons => Marks::Unknown,
        (None, false, false) => Marks::LikelyPoint,
        (None, point, true) if semicolons || !point => Marks::Known(Mark::Comma),
        (None, ..) => Marks::Known(Mark::Point),
    }
}
