//! Brings an index up to date with its table's files.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{FieldRef, Schema};
use furldb::{Cancel, Database, Transaction};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::files::Listing;
use super::format::Encoding;
use super::index::{Entries, Index, Store};
use super::read::{Columns, Part, Queue, Shortcuts, Wanted};
use super::{Failure, Result, fail};

/// A thread commits its finished work this often, which is about what a crash can lose.
const COMMIT_EVERY: Duration = Duration::from_secs(1);

/// One thread builds a filter for a whole file, and holds its distinct hashes, so a larger file has one for each part.
const WHOLE_FILE_ROWS: u64 = 8 << 20;

/// How far the refresh of an index over files has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes of files that have been dealt with. It reaches `total_bytes` unless the refresh fails.
    pub bytes: u64,
    /// The bytes of all new and changed files.
    pub total_bytes: u64,
}

/// Is told of progress, from any thread.
pub struct Observer(pub Box<dyn Fn(Progress) + Send + Sync>);

/// What a refresh runs with.
pub struct Control {
    pub cores: usize,
    pub cancel: Cancel,
    pub observer: Option<Arc<Observer>>,
}

/// What the refresh of an index over files did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refreshed {
    /// The new and changed files that it indexed.
    pub indexed: usize,
    /// The files that it did not have to read.
    pub unchanged: usize,
    /// The files that it forgot, because they had changed or gone.
    pub outdated: usize,
    /// For each file that it left unindexed, in the order of their paths, which it is and why.
    pub failures: Vec<String>,
}

/// A file that is being indexed.
#[derive(Clone, Default)]
struct Tally {
    /// The numbers of its parts, once it has been opened.
    numbers: Range<u64>,
    /// How many parts are in the stores, or will be no later than the file's own row.
    safe: u64,
    failure: Option<String>,
}

/// What one thread has not committed yet.
struct Pending {
    transaction: Transaction,
    /// For each part that is whole in the transaction, its file.
    parts: Vec<usize>,
}

struct Refresh<'a> {
    database: &'a Database,
    index: &'a Index,
    listing: &'a Listing,
    control: &'a Control,
    passes: Vec<Columns>,
    queue: Queue,
    tallies: Mutex<Vec<Tally>>,
    next_part: AtomicU64,
    progress: Mutex<Progress>,
}

/// Indexes the files that are new or changed, and forgets those that have changed or gone. If it is cancelled, the
/// files that it had finished stay indexed.
pub fn refresh(database: &Database, index: &Index, listing: &Listing, control: &Control) -> Result<Refreshed> {
    let before = index.compare(&database.snapshot()?, listing)?;
    let due: Vec<_> = (0..listing.files.len()).filter(|&file| before.parts[file].is_none()).collect();
    // A file is read only once a further write is sure to change its version.
    std::thread::sleep(due.iter().map(|&file| listing.files[file].unsettled).max().unwrap_or_default());
    let refresh = Refresh {
        database,
        index,
        listing,
        control,
        passes: passes(index, listing)?,
        queue: Queue::new(listing, due.iter().map(|&file| Wanted { file, parts: None }).collect(), control.cores),
        tallies: Mutex::new(vec![Tally::default(); listing.files.len()]),
        next_part: index.next_part(database)?.into(),
        progress: Mutex::new(Progress {
            bytes: 0,
            total_bytes: due.iter().map(|&file| listing.files[file].size).sum(),
        }),
    };
    if !due.is_empty() {
        refresh.run()?;
    }
    let tallies = refresh.tallies.into_inner();
    let indexed = tallies.iter().filter(|tally| tally.safe > 0 && tally.is_whole()).count();
    let failures: Vec<_> = tallies.into_iter().filter_map(|tally| tally.failure).collect();
    if before.outdated > 0 || !failures.is_empty() {
        index.sweep(database, listing)?;
    }
    Ok(Refreshed { indexed, unchanged: listing.files.len() - due.len(), outdated: before.outdated, failures })
}

impl Tally {
    fn is_whole(&self) -> bool {
        self.safe == self.numbers.end - self.numbers.start
    }
}

/// Whether an error stops the refresh. A value that the engine refuses is the fault of one file.
fn is_fatal(error: &Failure) -> bool {
    error.downcast_ref::<furldb::Error>().is_some_and(|error| !matches!(error, furldb::Error::Rejected(_)))
}

impl Refresh<'_> {
    fn run(&self) -> Result<()> {
        let runtime = Handle::current();
        let work = || {
            let _entered = runtime.enter();
            self.work()
        };
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.queue.threads).map(|_| scope.spawn(work)).collect();
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        let (mut transaction, mut parts) = (self.database.transaction(), Vec::new());
        for outcome in outcomes {
            let pending = outcome.map_err(|_| furldb::Error::Panicked("while indexing a file".into()))??;
            transaction.join(pending.transaction)?;
            parts.extend(pending.parts);
        }
        self.record(parts, &mut transaction)?;
        transaction.commit()?;
        self.check_cancel()?;
        self.advance(u64::MAX);
        Ok(())
    }

    fn check_cancel(&self) -> Result<()> {
        if self.control.cancel.is_cancelled() { Err(furldb::Error::Cancelled.into()) } else { Ok(()) }
    }

    fn work(&self) -> Result<Pending> {
        let start = || (Pending { transaction: self.database.transaction(), parts: Vec::new() }, Instant::now());
        let (mut pending, mut since) = start();
        self.advance(0);
        for part in self.queue.parts(self.listing) {
            let (file, shares, outcome) = match part {
                Ok(part) => (part.file, part.out_of, self.index_part(&part, &mut pending.transaction)),
                Err((file, failure)) => (file, 1, Err(failure.into())),
            };
            match outcome {
                Ok(()) => pending.parts.push(file),
                Err(_) if self.control.cancel.is_cancelled() => break,
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) => self.tallies.lock()[file].failure = Some(error.to_string()),
            }
            self.advance(self.listing.files[file].size / shares as u64);
            if since.elapsed() >= COMMIT_EVERY {
                // Another thread may record the file as soon as these parts count, so they must be durable first.
                pending.transaction.commit()?;
                let mut files = self.database.transaction();
                self.record(pending.parts, &mut files)?;
                files.commit()?;
                (pending, since) = start();
            }
        }
        pending.transaction.spill()?;
        Ok(pending)
    }

    /// Counts parts as safe, and adds the row of each file that this completes.
    fn record(&self, parts: Vec<usize>, transaction: &mut Transaction) -> Result<()> {
        let mut tallies = self.tallies.lock();
        for file in parts {
            tallies[file].safe += 1;
            if tallies[file].is_whole() {
                self.index.record(transaction, self.listing, file, tallies[file].numbers.clone())?;
            }
        }
        Ok(())
    }

    fn advance(&self, bytes: u64) {
        if let Some(observer) = &self.control.observer {
            let mut progress = self.progress.lock();
            progress.bytes = progress.bytes.saturating_add(bytes).min(progress.total_bytes);
            observer.0(*progress);
        }
    }

    /// The number of the first part of the file of `part`.
    fn first_number(&self, part: &Part) -> u64 {
        let numbers = &mut self.tallies.lock()[part.file].numbers;
        if numbers.is_empty() {
            let first = self.next_part.fetch_add(part.out_of as u64, Relaxed);
            *numbers = first..first + part.out_of as u64;
        }
        numbers.start
    }

    fn index_part(&self, part: &Part, transaction: &mut Transaction) -> Result<()> {
        let (first, name) = (self.first_number(part), || self.listing.name_of(part.file));
        let blame = |error: Failure| match error.downcast_ref::<furldb::Error>() {
            Some(furldb::Error::Rejected(rejection)) => format!("cannot index {}: {}", name(), rejection.reason).into(),
            _ => error,
        };
        let numbers = |span: &Range<usize>| first + span.start as u64..first + span.end as u64;
        let mut builders = Vec::new();
        for (store, span) in self.index.stores.iter().filter_map(|store| Some((store, span(store, part)?))) {
            builders.push((store, span, store.kind.builder(&store.columns)?));
        }
        self.check_cancel()?;
        for number in part.number..builders.iter().map(|(_, span, _)| span.end).max().unwrap_or(0) {
            for columns in &self.passes {
                let is_read = |store: &Store| columns.schema.index_of(&store.columns[0].name).is_ok();
                let mut fed: Vec<_> =
                    builders.iter_mut().filter(|(store, span, _)| span.contains(&number) && is_read(store)).collect();
                if fed.is_empty() {
                    continue;
                }
                for batch in (Part { number, ..part.clone() }).read(self.listing, columns, &Shortcuts::default())? {
                    let batch = batch?;
                    self.check_cancel()?;
                    for (store, span, builder) in &mut fed {
                        let mut entries = Entries { transaction, table: &store.table, parts: numbers(span) };
                        builder.add(&arrays_for(store, &batch), &mut entries).map_err(blame)?;
                    }
                }
            }
        }
        let contents = &part.open.contents;
        if contents.version() != self.listing.files[part.file].version || !contents.is_unchanged()? {
            fail!("{} changed during the refresh", name());
        }
        for (store, span, builder) in &mut builders {
            builder.finish(&mut Entries { transaction, table: &store.table, parts: numbers(span) }).map_err(blame)?;
        }
        Ok(())
    }
}

/// The parts that the thread which has taken `part` is to summarise together for `store`, if any.
fn span(store: &Store, part: &Part) -> Option<Range<usize>> {
    let column = &store.columns[0];
    let footer = part.open.footer().filter(|footer| store.kind.is_bloom() && footer.rows() <= WHOLE_FILE_ROWS);
    match footer.is_some_and(|footer| footer.has_own_filters(&column.name, column.column_type)) {
        true => (part.number == 0).then(|| 0..part.open.parts()),
        false => Some(part.number..part.number + 1),
    }
}

fn arrays_for(store: &Store, batch: &RecordBatch) -> Vec<ArrayRef> {
    store.columns.iter().filter_map(|column| batch.column_by_name(&column.name).cloned()).collect()
}

/// The columns to read together. Parquet's are summarised one by one, so that each can come from its dictionary.
fn passes(index: &Index, listing: &Listing) -> Result<Vec<Columns>> {
    let is_indexed =
        |name: &str| index.stores.iter().flat_map(|store| &store.columns).any(|column| column.name == name);
    let fields: Vec<_> =
        listing.table.schema.fields().iter().filter(|field| is_indexed(field.name())).cloned().collect();
    let ignores_repeats = index.stores.iter().all(|store| store.kind.ignores_repeats());
    let is_apart = ignores_repeats && matches!(listing.table.format.encoding, Encoding::Parquet);
    let pass = |fields: &[FieldRef]| {
        let mut columns = Columns::new(listing, Arc::new(Schema::new(fields.to_vec())))?;
        columns.ignores_repeats = ignores_repeats;
        Ok(columns)
    };
    fields.chunks(if is_apart { 1 } else { usize::MAX }).map(pass).collect()
}
