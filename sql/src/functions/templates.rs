//! `to_char`, `to_timestamp` and `to_date`. They take PostgreSQL's templates, and those of `strftime` such as `%Y`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::DataType::{self, Date32, Float64, Utf8};
use datafusion::arrow::datatypes::{Field, Float64Type, IntervalMonthDayNanoType, TimestampMicrosecondType};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions::datetime;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, lit};

use super::buckets::DATE_TRUNC;
use super::cast::{Exact, cast_call, convert, out_of_range};
use super::dates::from_epoch;
use super::scalar::{Scalar, argument, delegate, each_text, each_value, is_own, takes, texts, values};
use super::zones::in_micros;
use crate::value::clock::{Clock, SECOND, within_rules};
use crate::value::decimal::{Decimal, Numeral, Rounding};
use crate::value::number_template::NumberTemplate;
use crate::value::time_template::Template;
use crate::value::types::{INTERVAL, Kind, READING, instant_in, zone_of};

/// A function that makes an instant of text, or of a count from 1970. It has the microseconds of the count's unit, and
/// those that the instant is cut to.
macro_rules! to_instant {
    ($name:literal, $unit:expr, $step:expr) => {
        Scalar {
            name: $name,
            usage: concat!($name, "(number) or ", $name, "(text, 'YYYY-MM-DD HH24:MI')"),
            coerce: |types| match types {
                [of] if Kind::of(of) == Kind::Integer => Some(vec![DataType::Int64]),
                [of] if Kind::of(of).is_number() => Some(vec![Float64]),
                _ => text_and_templates(types),
            },
            returns: |_| instant_in("UTC"),
            run: |call| to_instant(call, $unit, $step),
        }
    };
}

fn to_instant(call: ScalarFunctionArgs, unit: i64, step: i64) -> Result<ArrayRef> {
    let instants = if call.args[0].data_type().is_numeric() { from_epoch(&call, unit) } else { read(call.clone()) }?;
    let instants = instants.as_primitive::<TimestampMicrosecondType>();
    let cut = instants.unary::<_, TimestampMicrosecondType>(|instant| instant.saturating_sub(instant.rem_euclid(step)));
    Ok(Arc::new(cut.with_data_type(call.return_type().clone())))
}

pub(super) static FUNCTIONS: [Scalar; 7] = [
    Scalar {
        name: "to_char",
        usage: "to_char(time, 'YYYY-MM-DD HH24:MI:SS') or to_char(number, 'FM990.00')",
        coerce: |types| {
            let of = types.first()?;
            let of = match Kind::of(of) {
                Kind::Integer | Kind::Decimal | Kind::TimeOfDay => of.clone(),
                Kind::Float => Float64,
                Kind::Interval => INTERVAL,
                Kind::Timestamp if zone_of(of).is_none() => READING,
                _ => in_micros(of)?,
            };
            Some([vec![of], takes(&types[1..], 1, &[Utf8])?].concat())
        },
        returns: |_| Utf8,
        run: to_char,
    },
    to_instant!("to_timestamp", SECOND, 1),
    to_instant!("to_timestamp_seconds", SECOND, SECOND),
    to_instant!("to_timestamp_millis", 1_000, 1_000),
    to_instant!("to_timestamp_micros", 1, 1),
    Scalar {
        name: "from_unixtime",
        usage: "from_unixtime(seconds), and AT TIME ZONE for another zone",
        coerce: |types| takes(types, 1, &[DataType::Int64]),
        returns: |_| instant_in("UTC"),
        run: |call| from_epoch(&call, SECOND),
    },
    Scalar {
        name: "to_date",
        usage: "to_date(text, 'YYYY-MM-DD')",
        coerce: text_and_templates,
        returns: |_| Date32,
        run: read,
    },
];

/// One value to cast, or a text and the templates to try on it.
fn text_and_templates(types: &[DataType]) -> Option<Vec<DataType>> {
    if types.len() == 1 { Some(types.to_vec()) } else { takes(types, 2, &vec![Utf8; types.len()]) }
}

fn is_strftime(template: &str) -> bool {
    let is_specifier =
        |rest: &str| rest.starts_with(|next: char| next.is_ascii_alphabetic() || "-_.:+0369".contains(next));
    template.split('%').skip(1).any(is_specifier)
}

/// A call of `to_char` on a time as one that prints the same from the time's bucket, which a rollup may have.
pub(crate) fn to_char_of_bucket(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let ("to_char", [time, template]) = (call.name(), &call.args[..]) else { return None };
    let text = template.as_literal()?.try_as_str()??;
    if !is_own(&call.func) || is_strftime(text) || Kind::of(&time.get_type(schema).ok()?) != Kind::Timestamp {
        return None;
    }
    let reading = cast_call(time.clone(), &READING, false).ok()?;
    let bucket = DATE_TRUNC.call(vec![lit(Template::parse(text).unit()?), reading]);
    Some(call.func.call(vec![bucket, template.clone()]))
}

/// Whether the templates of a call are those of `strftime`. The first decides for all rows.
fn has_strftime(templates: &StringArray) -> bool {
    templates.iter().flatten().next().is_some_and(is_strftime)
}

/// What `parse` makes of each row's template. It is called again only where that changes.
struct Parsed<'a, T> {
    templates: &'a StringArray,
    parse: fn(&str) -> Result<T>,
    last: Option<(&'a str, T)>,
}

impl<'a, T> Parsed<'a, T> {
    fn new(templates: &'a StringArray, parse: fn(&str) -> Result<T>) -> Self {
        Self { templates, parse, last: None }
    }

    fn at(&mut self, row: usize) -> Result<&T> {
        let text = self.templates.value(row);
        let parsed = match self.last.take() {
            Some((last, parsed)) if last == text => parsed,
            _ => (self.parse)(text)?,
        };
        Ok(&self.last.insert((text, parsed)).1)
    }
}

fn to_char(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let shown = argument(&call, 0)?;
    let templates = texts(&call, 1)?;
    if shown.data_type().is_numeric() {
        return print_numbers(&call, &shown, &templates);
    }
    if has_strftime(&templates) {
        return strftime(call, shown, &templates);
    }
    let mut parsed = Parsed::new(&templates, |text| Ok(Template::parse(text)));
    let clock = zone_of(shown.data_type()).map(|zone| Clock::of(Some(zone))).transpose()?;
    let intervals = match Kind::of(shown.data_type()) {
        Kind::TimeOfDay => Some(convert(&convert(&shown, &Utf8)?, &INTERVAL)?),
        Kind::Interval => Some(shown.clone()),
        _ => None,
    };
    each_text(&call, |row| {
        let text = match &intervals {
            Some(all) => {
                parsed.at(row)?.print_interval(all.as_primitive::<IntervalMonthDayNanoType>().value(row).into())
            }
            None => {
                parsed.at(row)?.print_time(shown.as_primitive::<TimestampMicrosecondType>().value(row), clock.as_ref())
            }
        };
        Ok(Some(text?).filter(|_| !templates.value(row).is_empty()))
    })
}

fn print_numbers(call: &ScalarFunctionArgs, numbers: &ArrayRef, templates: &StringArray) -> Result<ArrayRef> {
    let mut parsed = Parsed::new(templates, NumberTemplate::parse);
    let exact = (!numbers.data_type().is_floating()).then(|| Exact::of(numbers)).transpose()?;
    each_text(call, |row| {
        let template = parsed.at(row)?;
        let scale = template.scale();
        let rounded = match &exact {
            Some(exact) => {
                exact.at(row).units_at(scale.into(), Rounding::Nearest).map(|units| Decimal { units, scale })
            }
            None => {
                let digits = format!("{:.*}", scale.into(), numbers.as_primitive::<Float64Type>().value(row));
                Numeral::parse(&digits).and_then(|digits| digits.exact())
            }
        };
        match rounded {
            Some(number) => Ok(Some(template.print(number))),
            None => out_of_range("a number in to_char", &DataType::Decimal128(38, scale as i8)),
        }
    })
}

/// Has DataFusion print the wall clock, once what a template says of the zone and the instant is filled in.
fn strftime(call: ScalarFunctionArgs, shown: ArrayRef, templates: &StringArray) -> Result<ArrayRef> {
    let Some(zone) = zone_of(shown.data_type()) else {
        let arguments = call.args.clone();
        return delegate(&datetime::to_char(), call, arguments);
    };
    let clock = Clock::of(Some(zone))?;
    let instants = values::<TimestampMicrosecondType>(&call, 0)?;
    let needs_zone = |template: &str| ["%z", "%Z", "%:", "%+", "%s"].iter().any(|part| template.contains(part));
    let templates = match &call.args[1] {
        ColumnarValue::Scalar(template) if !template.try_as_str().flatten().is_some_and(needs_zone) => {
            call.args[1].clone()
        }
        _ => ColumnarValue::Array(each_text(&call, |row| {
            let seconds = instants.value(row).div_euclid(1_000_000).to_string();
            let time = within_rules(instants.value(row)).to_zoned_datetime(clock.rules.clone());
            let fill = |piece: &str| {
                let piece = piece.replace("%+", "%Y-%m-%dT%H:%M:%S%.f%:z").replace("%s", &seconds);
                let specifiers = ["%z", "%:z", "%::z", "%:::z", "%Z"].into_iter();
                specifiers
                    .fold(piece, |piece, specifier| piece.replace(specifier, &time.strftime(specifier).to_string()))
            };
            Ok(Some(templates.value(row).split("%%").map(fill).collect::<Vec<_>>().join("%%")))
        })?),
    };
    delegate(&datetime::to_char(), call, vec![ColumnarValue::Array(convert(&shown, &READING)?), templates])
}

fn read(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let to = call.return_type().clone();
    if call.args.len() == 1 {
        return convert(&argument(&call, 0)?, &to);
    }
    let templates = texts(&call, 1)?;
    let of = if to == Date32 { READING } else { to.clone() };
    let returning =
        |of: &DataType| ScalarFunctionArgs { return_field: Field::new("", of.clone(), true).into(), ..call.clone() };
    if has_strftime(&templates) && to == Date32 {
        return delegate(&datetime::to_date(), call.clone(), call.args.clone());
    }
    if has_strftime(&templates) {
        let function = datetime::to_timestamp_micros(&Default::default());
        let readings = convert(&delegate(&function, returning(&READING), call.args.clone())?, &READING)?;
        let has_offset =
            |template: &str| ["%z", "%:z", "%#z", "%+", "%s", "%Z"].iter().any(|part| template.contains(part));
        let is_utc = templates.iter().flatten().next().is_some_and(has_offset);
        return convert(&if is_utc { convert(&readings, &instant_in("UTC"))? } else { readings }, &to);
    }
    let written = texts(&call, 0)?;
    let clock = Clock::of(zone_of(&of))?;
    let mut parsed = Parsed::new(&templates, |text| Ok(Template::parse(text)));
    let times = each_value::<TimestampMicrosecondType>(&returning(&of), |row| {
        let reading = parsed.at(row)?.read(written.value(row))?;
        Ok(match reading.offset {
            Some(offset) if to != Date32 => reading.micros - offset,
            _ => clock.instant_of(reading.micros),
        })
    })?;
    convert(&times, &to)
}
