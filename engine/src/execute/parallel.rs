//! Runs an operator over all tasks, and calls for help once the work has shown itself to be large.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Sender};
use furldb_merge::Frame;
use parking_lot::Mutex;

use super::work::WORTH_SHARING;
use super::{Open, Pool, Reader, Work};
use crate::control::{Control, Reads, Reservation};
use crate::error::{Error, Result};
use crate::plan::{Task, Tasks};

/// Waking another thread takes about this long, so a query that is over sooner is better off alone.
const WAKING: Duration = Duration::from_micros(60);
/// A thread's frames are reduced when they have grown by this much, and have doubled.
const REDUCE_BYTES: usize = 16 << 20;
/// A part's strings keep its segment mapped until it is reduced.
const MOST_FRAMES: usize = 512;

/// Makes one frame from the rows of many segments.
pub(crate) trait Operator: Send + Sync + Sized + 'static {
    /// What all threads share of one segment.
    type Prepared: Send + Sync;

    /// `None` if the segment has nothing to give.
    fn open(&self, task: &Task) -> Result<Option<Open<Self::Prepared>>>;

    /// Reads blocks of `open` until none is left.
    fn consume(&self, open: &Open<Self::Prepared>, thread: &mut Thread<Self>) -> Result<()>;

    /// One frame for several, which may be none.
    fn reduce(&self, frames: Vec<Frame>) -> Result<Frame>;
}

/// One thread's part in a query.
pub(crate) struct Thread<'a, O: Operator> {
    operator: &'a Arc<O>,
    pub work: &'a Work<O::Prepared>,
    pub reader: Reader,
    frames: Vec<Frame>,
    frame_bytes: usize,
    reduce_at: usize,
    held: Reservation,
}

impl<O: Operator> Thread<'_, O> {
    /// Fails if the query is over its memory limit, when this thread holds `bytes` beside its frames.
    #[inline]
    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held.hold(self.frame_bytes + bytes)
    }

    /// Keeps a part of the result.
    pub fn keep(&mut self, frame: Frame) -> Result<()> {
        self.frame_bytes += frame.heap_bytes();
        self.frames.push(frame);
        if self.frame_bytes > self.reduce_at || self.frames.len() > MOST_FRAMES {
            self.held.resize(0);
            self.frames = vec![reduce(self.operator, std::mem::take(&mut self.frames), &self.work.control)?];
            self.frame_bytes = self.frames[0].heap_bytes();
            self.reduce_at = (2 * self.frame_bytes).max(self.frame_bytes + REDUCE_BYTES);
        }
        self.hold(0)
    }
}

fn reduce<O: Operator>(operator: &Arc<O>, mut frames: Vec<Frame>, control: &Control) -> Result<Frame> {
    let _room = control.room_to_join(&mut frames)?;
    let operator = operator.clone();
    control.step(frames.iter().map(|frame| frame.rows).sum(), move || operator.reduce(frames))
}

struct Shared<O: Operator> {
    operator: Arc<O>,
    work: Work<O::Prepared>,
    /// Taken away when the caller has run out of work, so that it waits for no helper that has not started.
    results: Mutex<Option<Sender<Result<Vec<Frame>>>>>,
}

impl<O: Operator> Shared<O> {
    /// `on_open` is told of each segment before this thread reads it.
    fn take_part(&self, mut on_open: impl FnMut(&Open<O::Prepared>)) -> Result<Vec<Frame>> {
        let (operator, work) = (&self.operator, &self.work);
        let reduce_at = REDUCE_BYTES.min(work.control.memory.limit() / 32);
        let mut thread = Thread {
            operator,
            work,
            reader: Reader::default(),
            frames: Vec::new(),
            frame_bytes: 0,
            reduce_at,
            held: work.control.memory.reserve(),
        };
        let mut read_all = || {
            while let Some(open) = work.next(|task| operator.open(task))? {
                on_open(&open);
                operator.consume(&open, &mut thread)?;
            }
            Ok(())
        };
        read_all().map(|()| thread.frames).inspect_err(|_| work.abandoned.store(true, Relaxed))
    }

    /// Each thread reduces its own frames, so that little is left for one to do alone.
    fn condense(&self, frames: Vec<Frame>) -> Result<Vec<Frame>> {
        if frames.len() > 2 { Ok(vec![reduce(&self.operator, frames, &self.work.control)?]) } else { Ok(frames) }
    }

    fn help(&self) {
        let Some(results) = self.results.lock().clone() else { return };
        let frames = catch_unwind(AssertUnwindSafe(|| self.condense(self.take_part(|_| ())?)));
        // The caller may have failed and gone.
        let _ = results.send(frames.unwrap_or_else(|_| Err(Error::Panicked("in a thread of a query".into()))));
    }
}

/// The frame that `operator` makes of `tasks`, and what it read.
pub(crate) fn run<O: Operator>(
    pool: &Pool,
    operator: O,
    tasks: Tasks,
    control: Control,
) -> Result<(Frame, Vec<Reads>)> {
    let (sender, results) = channel::unbounded();
    let shared = Arc::new(Shared {
        operator: operator.into(),
        work: Work::new(tasks, control),
        results: Mutex::new(Some(sender)),
    });
    let (start, mut helpers) = (Instant::now(), 0);
    let own = shared.take_part(|open| {
        if helpers < pool.threads() {
            let other_segments = if start.elapsed() > WAKING { shared.work.unopened() } else { 0 };
            let wanted = (open.unclaimed() / (2 * WORTH_SHARING) + other_segments).min(pool.threads());
            for _ in helpers..wanted {
                let shared = shared.clone();
                pool.request(move || shared.help());
            }
            helpers = helpers.max(wanted);
        }
    });
    shared.results.lock().take();
    let mut frames = if helpers > 0 { shared.condense(own?)? } else { own? };
    for theirs in results {
        frames.extend(theirs?);
    }
    shared.work.control.check()?;
    Ok((reduce(&shared.operator, frames, &shared.work.control)?, shared.work.reads()))
}
