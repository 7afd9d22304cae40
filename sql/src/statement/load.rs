//! `COPY ... FROM`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::DataFusionError;
use furldb::{Cancel, ColumnDef, ColumnType, TableDef, Transaction};
use furldb_read::{HasHeader, Input, Reader, Scan, Sink, Target, TextFormat};

use super::copy::Options;
use super::{Command, command};
use crate::error::refuse;
use crate::functions::convert;
use crate::output::{CopyForm, CopyStyle};
use crate::provider::unblock;
use crate::value::json::planned_type;
use crate::value::types::instant_in;
use crate::{Error, Outcome, Permissions, Result, zone};

struct Load {
    table: Arc<TableDef>,
    /// In which times without an offset are read.
    zone: String,
    cancel: Cancel,
}

/// With none of PostgreSQL's options for text, a file is read as `furl ingest` reads it, and its columns go by their names.
pub(super) fn parse(table: String, columns: Vec<String>, path: Option<String>, options: Options) -> Result<Command> {
    let has_names = matches!(options.format.as_deref(), Some("PARQUET" | "JSON" | "ARROW"));
    let is_plain = path.is_some() && options.format.is_none() && options.named.is_empty() && columns.is_empty();
    if has_names && (!options.named.is_empty() || !columns.is_empty()) {
        refuse!("such a file names its own columns; leave out the list of columns and the other options");
    }
    let usual = if path.as_ref().is_some_and(|path| path.to_lowercase().contains(".csv")) {
        CopyForm::Csv
    } else {
        CopyForm::Text
    };
    let style = if has_names || is_plain { None } else { Some(options.style(usual)?) };
    if style.as_ref().is_some_and(|style| style.form == CopyForm::Binary) {
        refuse!("furl has no COPY FROM in the binary format; write FORMAT csv or FORMAT text");
    }
    Ok(command(move |mut context| {
        Box::pin(async move {
            let table = context.written()?.snapshot.table(&table)?;
            let input = match (path, context.input.take()) {
                (Some(path), _) => {
                    Permissions::of(context.state).check_files()?;
                    // To the reader, `-` is standard input.
                    Input::open(if path == "-" { "./-" } else { &path }).map_err(unreadable)?
                }
                (None, Some(input)) => input,
                (None, None) => refuse!("nothing comes on STDIN here; name a file, or pipe the rows into furl ingest"),
            };
            let load = Load { table, zone: zone::of(context.state), cancel: context.signal.cancel.clone() };
            let mut transaction = context.start_writing()?;
            let loading = move || {
                let loaded = match style {
                    Some(style) => (load.by_place(input, &columns, &style, &mut transaction)?, Vec::new()),
                    None => load.by_name(input, &mut transaction)?,
                };
                Result::<_>::Ok((transaction, loaded))
            };
            let (transaction, (rows, notes)) = unblock(loading).await??;
            context.notices.extend(notes);
            Ok(Outcome::Count(context.finish_writing(transaction).await?.map_or(rows, |commit| commit.stored())))
        })
    }))
}

fn unreadable(error: furldb_read::Error) -> Error {
    let advice = if error.to_string().contains("--") { "; such flags are those of furl ingest" } else { "" };
    DataFusionError::External(Box::new(furldb_read::Error::new(format!("{error}{advice}")))).into()
}

impl Load {
    fn check_cancel(&self) -> furldb::Result<()> {
        if self.cancel.is_cancelled() { Err(furldb::Error::Cancelled) } else { Ok(()) }
    }

    /// Gives the number of rows, and what there is to say of columns that did not match.
    fn by_name(&self, mut input: Input, transaction: &mut Transaction) -> Result<(u64, Vec<String>)> {
        let settings = (self.zone != "UTC").then_some(("timezone", &*self.zone));
        let options = furldb_read::Options::from_settings(settings).map_err(unreadable)?;
        let mut rows = 0;
        let sink: Sink = Box::new(|batch| {
            self.check_cancel()?;
            rows += batch.num_rows() as u64;
            Ok(transaction.append_valid(&self.table.name, &batch)?)
        });
        let unmatched = Reader::new(&options).read(&mut input, &Target::of(&self.table), &mut [sink]);
        self.check_cancel()?;
        Ok((rows, unmatched.map_err(unreadable)?.notes(&input.name)))
    }

    /// The reader only cuts the fields apart here. They are then cast as PostgreSQL would.
    fn by_place(
        &self,
        input: Input,
        names: &[String],
        style: &CopyStyle,
        transaction: &mut Transaction,
    ) -> Result<u64> {
        let find = |name: &String| match self.table.find_column(name) {
            Some(column) => Result::<_>::Ok(column),
            None => refuse!("table {:?} has no column {name:?}", self.table.name),
        };
        let columns = if names.is_empty() {
            self.table.columns.iter().collect()
        } else {
            names.iter().map(find).collect::<Result<Vec<_>>>()?
        };
        let texts = Arc::new(Schema::new(Vec::from_iter(
            columns.iter().map(|column| Field::new(&column.name, DataType::Utf8, true)),
        )));
        let mut options = furldb_read::Options::default();
        options.format = Some(TextFormat::Csv);
        options.delimiter = Some(style.delimiter);
        options.columns = columns.iter().map(|column| column.name.clone()).collect();
        options.has_header = HasHeader::No;
        options.skip_lines = Some(style.has_header.into());
        options.no_quotes = style.form == CopyForm::Text;
        options.keep_spaces = true;
        options.keep_empty_rows = true;

        let mut rows = 0;
        for batch in Scan::new(input, texts.clone(), &texts, &options).map_err(unreadable)? {
            self.check_cancel()?;
            let batch = batch.map_err(unreadable)?;
            let typed =
                |(column, fields): (&&ColumnDef, &ArrayRef)| match self.values(column, fields.as_string(), style) {
                    Ok(values) => Result::<_>::Ok((column.name.clone(), values, true)),
                    Err(error) => refuse!("column {:?}: {error}", column.name),
                };
            let arrays = columns.iter().zip(batch.columns()).map(typed).collect::<Result<Vec<_>>>()?;
            transaction.append(&self.table.name, &RecordBatch::try_from_iter_with_nullable(arrays)?).map_err(
                |mut error| {
                    if let furldb::Error::Rejected(rejection) = &mut error {
                        rejection.row += rows + 1;
                    }
                    error
                },
            )?;
            rows += batch.num_rows();
        }
        Ok(rows as u64)
    }

    /// The reader gives NULL for a field that is empty and not in quotes.
    fn values(&self, column: &ColumnDef, fields: &StringArray, style: &CopyStyle) -> Result<ArrayRef> {
        let meant = |field: Option<&str>| match field.unwrap_or_default() {
            _ if style.null.is_empty() && field.is_none() => Ok(None),
            null if null == style.null && !null.is_empty() => Ok(None),
            plain if style.form == CopyForm::Csv || !plain.contains('\\') => Ok(Some(plain.to_owned())),
            escaped => match CopyStyle::unescaped(escaped) {
                None => refuse!("{escaped:?} is not a text in UTF-8"),
                text => Result::<_>::Ok(text),
            },
        };
        let texts: ArrayRef = match (style.form, &*style.null) {
            (CopyForm::Csv, "") => Arc::new(fields.clone()),
            _ => Arc::new(fields.iter().map(meant).collect::<Result<StringArray>>()?),
        };
        Ok(match column.column_type {
            ColumnType::Json => texts,
            ColumnType::Timestamp => convert(&texts, &instant_in(&self.zone))?,
            of => convert(&texts, &planned_type(of))?,
        })
    }
}
