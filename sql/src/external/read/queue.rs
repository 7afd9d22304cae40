//! Shares out the parts of files among threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::OpenFile;
use crate::external::files::Listing;
use crate::external::format::Encoding;

/// A Parquet file is offered to one more thread for each this many bytes.
const SHARE_BYTES: u64 = 4 << 20;
/// A thread that reads from a server mostly waits.
const REMOTE_THREADS: usize = 16;

/// A file of a listing that is to be read.
#[derive(Clone)]
pub struct Wanted {
    pub file: usize,
    /// If only some of its parts are: which. That holds only for the version that was listed.
    pub parts: Option<Vec<usize>>,
}

/// One part of an open file.
#[derive(Clone)]
pub struct Part {
    pub file: usize,
    pub open: Arc<OpenFile>,
    pub number: usize,
    /// Whether no other part of the file was handed out before.
    pub is_first: bool,
    /// How many parts of the file are handed out in all.
    pub out_of: usize,
}

struct Job {
    wanted: Wanted,
    /// Opened once, so that all threads read the same file even if it is replaced.
    open: OnceLock<Result<Option<Arc<OpenFile>>, String>>,
    taken: AtomicUsize,
}

/// The work that is left, with the largest files next so that the threads end together.
pub struct Queue {
    jobs: Mutex<Vec<Arc<Job>>>,
    /// How many threads it is worth giving to the work.
    pub threads: usize,
}

impl Queue {
    pub fn new(listing: &Listing, mut wanted: Vec<Wanted>, cores: usize) -> Self {
        let threads = if listing.table.location.is_remote() { cores.max(REMOTE_THREADS) } else { cores };
        wanted.sort_by_key(|wanted| listing.files[wanted.file].size);
        let offers = |wanted: Wanted| {
            let shares = match listing.table.format.encoding {
                Encoding::Parquet => listing.files[wanted.file].size / SHARE_BYTES + 1,
                _ => 1,
            };
            let job = Arc::new(Job { wanted, open: OnceLock::new(), taken: AtomicUsize::new(0) });
            std::iter::repeat_n(job, threads.min(shares as usize))
        };
        let jobs: Vec<_> = wanted.into_iter().flat_map(offers).collect();
        Self { threads: threads.min(jobs.len()), jobs: Mutex::new(jobs) }
    }

    /// The parts for one thread. A file that cannot be opened comes once, as its place and the error.
    pub fn parts<'a>(&'a self, listing: &'a Listing) -> impl Iterator<Item = Result<Part, (usize, String)>> + 'a {
        let jobs = std::iter::from_fn(|| self.jobs.lock().pop());
        jobs.flat_map(move |job| std::iter::from_fn(move || job.next(listing)))
    }
}

impl Job {
    fn next(&self, listing: &Listing) -> Option<Result<Part, (usize, String)>> {
        let file = self.wanted.file;
        let open = || OpenFile::open(listing, file).map(|open| open.map(Arc::new)).map_err(|error| error.to_string());
        let (opened, taken) = (self.open.get_or_init(open), self.taken.fetch_add(1, Relaxed));
        let open = match opened {
            Ok(open) => open.clone()?,
            Err(error) => return (taken == 0).then(|| Err((file, error.clone()))),
        };
        let (number, out_of) = match &self.wanted.parts {
            Some(parts) if open.contents.version() == listing.files[file].version => (*parts.get(taken)?, parts.len()),
            _ => (taken, open.parts()),
        };
        (taken < out_of).then_some(Ok(Part { file, open, number, is_first: taken == 0, out_of }))
    }
}
