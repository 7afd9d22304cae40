//! `furl inspect`.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use furldb::{ColumnType, SourceKind, SourceStats, Table, TableDef, TableStats, Timestamp};
use furldb_sql::external;
use furldb_sql::print::column_type;
use indicatif::{DecimalBytes, HumanCount};

use crate::error::{Error, Result};
use crate::output::{Grid, utc_text};
use crate::terminal::{self, counted, escaped};

/// How many segments of each source are drawn without `--all`.
const SHOWN_SEGMENTS: usize = 20;
/// The same for the paths of each JSON column.
const SHOWN_PATHS: usize = 30;

/// Show tables, rollups, bytes by column and by JSON path, and segments along a time line
#[derive(Args)]
pub struct Inspect {
    /// The database's folder
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// Only this table
    table: Option<String>,
    /// Draw every segment and list up to 1,000 paths of each JSON column, not only the latest and the commonest
    #[arg(long)]
    all: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let database = super::open_read_only(&self.database)?;
        let mut outside = external::tables(&database.snapshot()?)?;
        outside.retain(|table| self.table.as_ref().is_none_or(|name| *name == table.name));
        let tables = match &self.table {
            Some(_) if !outside.is_empty() => Vec::new(),
            Some(name) => vec![database.table(name)?.definition()?],
            None => database.tables()?.into_iter().filter(|table| !external::is_reserved(&table.name)).collect(),
        };
        if tables.is_empty() && outside.is_empty() {
            terminal::note("there are no tables");
        }
        let out = &mut std::io::stdout().lock();
        for table in tables {
            let stats = database.table(&table.name)?.stats()?;
            writeln!(out, "{}", heading(&stats)).map_err(Error::output)?;
            let grids = [overview(&stats), columns(&table, &stats)].into_iter();
            for mut grid in
                grids.chain(self.paths(&database.table(&table.name)?, &stats)?).chain(self.time_line(&stats, &table))
            {
                writeln!(out).map_err(Error::output)?;
                grid.write(out)?;
            }
            writeln!(out).map_err(Error::output)?;
        }
        for table in outside {
            let stored = table.storage.iter().map(|name| Ok(database.table(name)?.stats()?.raw.bytes));
            let (name, location, bytes) = (escaped(&table.name), escaped(&table.location), stored.sum::<Result<_>>()?);
            writeln!(out, "table {name}: external, {} in {location}, {} of indexes", table.format, size(bytes))
                .map_err(Error::output)?;
        }
        if self.table.is_none()
            && let Some(max_bytes) = database.snapshot()?.max_bytes()
        {
            writeln!(
                out,
                "the database takes {} of its cap of {}",
                size(database.stats()?.disk_bytes),
                size(max_bytes)
            )
            .map_err(Error::output)?;
        }
        Ok(())
    }

    /// The paths of the table's JSON columns, if it has any.
    fn paths(&self, table: &Table, stats: &TableStats) -> Result<Option<Grid>> {
        let mut grid = None;
        for column in table.definition()?.columns.iter().filter(|column| column.column_type == ColumnType::Json) {
            let grid = grid
                .get_or_insert_with(|| Grid::new([("path", false), ("types", false), ("rows", true), ("size", true)]));
            let paths = table.json_paths(&column.name)?;
            let shown = if self.all { paths.len() } else { paths.len().min(SHOWN_PATHS) };
            for path in &paths[..shown] {
                let keys: String = path.path.iter().map(|key| format!("->'{}'", key.replace('\'', "''"))).collect();
                let share = 100.0 * path.rows as f64 / stats.raw.rows.max(path.rows) as f64;
                let share = if share < 0.1 { "<0.1%".into() } else { format!("{share:.1}%") };
                grid.push([format!("{}{keys}", column.name), path.types.join(", "), share, size(path.bytes)]);
            }
            if shown < paths.len() {
                grid.push([&format!("{} more, which --all shows", paths.len() - shown), "", "", ""]);
            }
        }
        Ok(grid)
    }

    /// A bar for each segment, from its first time to its last.
    fn time_line(&self, table: &TableStats, definition: &TableDef) -> Option<Grid> {
        // A rollup with no grain has no times of its own, so it is drawn across the table's.
        let has_grain =
            |source: &SourceStats| definition.rollups.iter().all(|it| it.name != source.name || it.grain.is_some());
        let segments = || sources(table).filter(|source| has_grain(source)).flat_map(|source| &source.segments);
        let times = || {
            segments().map(|segment| &segment.times).chain(table.times.iter().filter(|_| segments().next().is_none()))
        };
        let whole = *times().map(RangeInclusive::start).min()?..=*times().map(RangeInclusive::end).max()?;
        let name_width = sources(table).map(|source| source.name.chars().count()).max()?;
        let width = terminal::width().unwrap_or(100).saturating_sub(name_width + 40).max(42);
        let (first, last) = (utc_text(whole.start().micros()), utc_text(whole.end().micros()));
        let axis = format!("{first}{last:>0$}", width - first.len());
        let mut grid =
            Grid::new([("source", false), ("segment", true), ("rows", true), ("size", true), (&*axis, false)]);
        for source in sources(table) {
            let mut segments: Vec<_> = source.segments.iter().collect();
            segments.sort_by_key(|segment| (*segment.times.start(), *segment.times.end(), segment.id));
            let hidden = if self.all { 0 } else { segments.len().saturating_sub(SHOWN_SEGMENTS) };
            if hidden > 0 {
                grid.push([
                    &source.name,
                    "",
                    "",
                    "",
                    &format!("{} more, which --all shows", HumanCount(hidden as u64)),
                ]);
            }
            for segment in &segments[hidden..] {
                let (id, rows) = (format!("{:08x}", segment.id), HumanCount(segment.rows).to_string());
                grid.push([
                    &source.name,
                    &id,
                    &rows,
                    &size(segment.bytes),
                    &bar(if has_grain(source) { &segment.times } else { &whole }, &whole, width),
                ]);
            }
        }
        Some(grid)
    }
}

fn sources(table: &TableStats) -> impl Iterator<Item = &SourceStats> {
    [&table.raw].into_iter().chain(&table.sidecars)
}

fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

fn heading(table: &TableStats) -> String {
    let bytes = sources(table).map(|source| source.bytes).sum();
    let mut heading = format!("table {}: {}, {}", escaped(&table.name), counted(table.raw.rows, "row"), size(bytes));
    if let Some(times) = &table.times {
        let kept_from = sources(table).map(|source| source.complete_from).min().filter(|from| times.contains(from));
        heading += &format!(
            ", {} to {}",
            utc_text(kept_from.unwrap_or(*times.start()).micros()),
            utc_text(times.end().micros())
        );
    }
    if table.purge_is_held {
        heading +=
            "\nthe clock has leapt ahead, so the rows from before are purged once their retention has passed again";
    }
    heading
}

fn overview(table: &TableStats) -> Grid {
    let figures = ["rows", "size", "segments", "ratio", "coverage"].map(|name| (name, true));
    let mut grid =
        Grid::new([("source", false), ("kind", false)].into_iter().chain(figures).chain([("complete from", false)]));
    for source in sources(table) {
        grid.push([
            source.name.clone(),
            match source.kind {
                SourceKind::Raw => "raw rows".into(),
                kind => kind.to_string(),
            },
            HumanCount(source.rows).to_string(),
            size(source.bytes),
            source.segments.len().to_string(),
            source.ratio.map(|ratio| format!("{ratio:.1}:1")).unwrap_or_default(),
            format!("{}%", (source.coverage * 100.0).floor()),
            match source.complete_from {
                Timestamp::MIN => "the start".into(),
                Timestamp::MAX => "not kept".into(),
                time => utc_text(time.micros()),
            },
        ]);
    }
    grid
}

fn columns(definition: &TableDef, table: &TableStats) -> Grid {
    let mut grid = Grid::new([
        ("source", false),
        ("column", false),
        ("type", false),
        ("size", true),
        ("bytes a row", true),
        ("indexes", false),
    ]);
    for source in sources(table) {
        for column in &source.columns {
            let indexes: Vec<_> =
                column.indexes.iter().map(|(kind, bytes)| format!("{kind} {}", size(*bytes))).collect();
            grid.push([
                source.name.clone(),
                column.name.clone(),
                definition.find_column(&column.name).map(column_type).unwrap_or_default(),
                size(column.bytes),
                format!("{:.2}", column.bytes as f64 / source.rows.max(1) as f64),
                indexes.join(", "),
            ]);
        }
    }
    grid
}

fn bar(times: &RangeInclusive<Timestamp>, whole: &RangeInclusive<Timestamp>, width: usize) -> String {
    let since_start =
        |time: &Timestamp| u128::from(time.clamp(whole.start(), whole.end()).micros().abs_diff(whole.start().micros()));
    let cell = |time| (since_start(time) * width as u128 / (since_start(whole.end()) + 1)) as usize;
    let covered = cell(times.start())..=cell(times.end());
    (0..width).map(|cell| if covered.contains(&cell) { '█' } else { '·' }).collect()
}
