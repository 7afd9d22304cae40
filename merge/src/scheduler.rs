//! Runs jobs on background threads, or on the caller's. It knows nothing of what they are.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::{Condvar, Mutex};

/// How often idle threads look for work that only the passing of time has made due.
const TICK: Duration = Duration::from_millis(500);

/// A source of jobs.
pub trait Jobs: Send + Sync + 'static {
    /// A job that holds its inputs, and frees them when it is dropped.
    type Job;
    /// What a job can fail with.
    type Error;
    /// Which jobs a caller waits for.
    type Focus: Copy;

    /// The time that jobs are picked by. Unlike [`Self::next`], this is called under no lock.
    fn now(&self) -> i64;

    /// The most urgent job that can start. For a caller that is `waiting`, only one in its focus, but also one that
    /// usually waits for a quiet moment or for the pause after a failure, which keeps a failing job from spinning.
    fn next(&self, waiting: Option<Self::Focus>, now: i64) -> Option<Self::Job>;

    /// Does a job.
    fn run(&self, job: Self::Job) -> Result<(), Self::Error>;

    /// Records that a job panicked with this message, and returns the error for it.
    fn panicked(&self, message: &str) -> Self::Error;

    /// Does the `work` of a job, and makes an error of a panic in it.
    fn caught<T>(&self, work: impl FnOnce() -> Result<T, Self::Error>) -> Result<T, Self::Error> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(self.panicked(message.unwrap_or("no message")))
        })
    }
}

struct Shared<J> {
    jobs: J,
    /// How many jobs are running, and how many have ever ended.
    counts: Mutex<(usize, u64)>,
    ended: Condvar,
}

impl<J: Jobs> Shared<J> {
    /// Runs the next job, if there is one.
    fn step(&self, waiting: Option<J::Focus>) -> Option<Result<(), J::Error>> {
        let now = self.jobs.now();
        let job = {
            let mut counts = self.counts.lock();
            let job = self.jobs.next(waiting, now)?;
            counts.0 += 1;
            job
        };
        let outcome = self.jobs.caught(|| self.jobs.run(job));
        let mut counts = self.counts.lock();
        *counts = (counts.0 - 1, counts.1 + 1);
        self.ended.notify_all();
        Some(outcome)
    }
}

/// Background threads that run the jobs of a [`Jobs`]. Dropping it waits for the jobs under way, so these should be
/// told to give up first.
pub struct Scheduler<J> {
    shared: Arc<Shared<J>>,
    wake: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl<J: Jobs> Scheduler<J> {
    /// Starts this many threads; with none, jobs run only on the threads of callers.
    pub fn start(jobs: J, threads: usize) -> std::io::Result<Self> {
        let shared = Arc::new(Shared { jobs, counts: Mutex::new((0, 0)), ended: Condvar::new() });
        let (wake, woken) = channel::bounded(threads.max(1));
        let mut scheduler = Self { shared, wake: Some(wake), threads: Vec::new() };
        for _ in 0..threads {
            let (shared, woken) = (scheduler.shared.clone(), woken.clone());
            scheduler.threads.push(std::thread::Builder::new().name("furl-merge".into()).spawn(move || {
                while woken.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
                    while shared.step(None).is_some() {}
                }
            })?);
        }
        Ok(scheduler)
    }

    /// Says that there may be new work.
    pub fn wake(&self) {
        if let Some(wake) = &self.wake {
            // A full channel means that enough threads are about to look.
            let _ = wake.try_send(());
        }
    }

    /// Runs one job on this thread. `None` if none can start.
    pub fn run_one(&self, focus: J::Focus) -> Option<Result<(), J::Error>> {
        self.shared.step(Some(focus))
    }

    /// Runs jobs on this thread too, until none is due and none is running, or until one of its own fails.
    pub fn run_until_idle(&self, focus: J::Focus) -> Result<(), J::Error> {
        loop {
            let ended = self.shared.counts.lock().1;
            if let Some(outcome) = self.run_one(focus) {
                outcome?;
                continue;
            }
            let mut counts = self.shared.counts.lock();
            match *counts {
                (0, now) if now == ended => return Ok(()),
                (_, now) if now == ended => self.shared.ended.wait(&mut counts),
                _ => {}
            }
        }
    }
}

impl<J> Drop for Scheduler<J> {
    fn drop(&mut self) {
        self.wake = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
