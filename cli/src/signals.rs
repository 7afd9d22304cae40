//! What Ctrl-C, a hangup and a request to terminate do, on a thread of their own so that busy ones cannot delay it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use furldb::Cancel;
use furldb_sql::Interrupt;
use parking_lot::Mutex;

use crate::error::{Context, Result};

/// How long a statement is given to clear up before the program ends all the same, in steps of `RETRY`.
const TRIES: usize = 100;
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum CtrlC {
    CancelsStatement,
    EndsProgram,
}

#[derive(Clone, Copy, PartialEq)]
enum Signal {
    #[cfg(unix)]
    Hangup = 1,
    Interrupt = 2,
    #[cfg(unix)]
    Terminate = 15,
}

/// What the thread that runs statements shares with the one that hears signals.
#[derive(Default)]
pub struct Running {
    /// Locked while a statement runs.
    statement: Mutex<()>,
    is_ending: AtomicBool,
}

impl Running {
    /// Runs a statement. If a signal ends the program meanwhile this never returns, so that the status is the signal's
    /// and not that of a statement that failed.
    pub fn run<T>(&self, statement: impl FnOnce() -> T) -> T {
        let outcome = {
            let _running = self.statement.lock();
            statement()
        };
        while self.is_ending.load(SeqCst) {
            std::thread::park();
        }
        outcome
    }
}

/// From now on a signal that ends the program first cancels the statement, and waits until that has cleared up.
pub fn listen(ctrl_c: CtrlC, interrupt: Interrupt, running: Arc<Running>) -> Result<()> {
    on_each(move |signal| {
        if signal == Signal::Interrupt && ctrl_c == CtrlC::CancelsStatement {
            return interrupt.cancel();
        }
        running.is_ending.store(true, SeqCst);
        let _no_other_starts = (0..TRIES).find_map(|_| {
            interrupt.cancel();
            running.statement.try_lock_for(RETRY)
        });
        exit_by(signal)
    })
}

/// From now on the first signal only sets `stop`. The next ends the program.
pub fn ask_to_stop(stop: Cancel) -> Result<()> {
    on_each(move |signal| if stop.is_cancelled() { exit_by(signal) } else { stop.cancel() })
}

/// With the status that a shell reports for a program that the signal ended.
fn exit_by(signal: Signal) -> ! {
    std::process::exit(128 + signal as i32)
}

fn on_each(act: impl Fn(Signal) + Send + 'static) -> Result<()> {
    const FAILED: &str = "cannot listen for Ctrl-C";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().context(FAILED)?;
    let mut next = runtime.block_on(async { signals() }).context(FAILED)?;
    let watch = move || {
        loop {
            act(runtime.block_on(next()));
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop).context(FAILED)
}

#[cfg(unix)]
fn signals() -> std::io::Result<impl AsyncFnMut() -> Signal + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut hangups = if ends_on_hangup() { Some(signal(SignalKind::hangup())?) } else { None };
    Ok(async move || {
        let hangup = async { hangups.as_mut()?.recv().await };
        tokio::select! {
            Some(()) = hangup => Signal::Hangup,
            _ = interrupts.recv() => Signal::Interrupt,
            _ = terminations.recv() => Signal::Terminate,
        }
    })
}

/// Whether the system says that hangups are not ignored, as they are under `nohup`. Only Linux tells.
#[cfg(unix)]
fn ends_on_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // The lowest bit is that of signal 1.
    ignored.is_some_and(|signals| signals & 1 == 0)
}

#[cfg(windows)]
fn signals() -> std::io::Result<impl AsyncFnMut() -> Signal + Send> {
    let mut interrupts = tokio::signal::windows::ctrl_c()?;
    Ok(async move || {
        interrupts.recv().await;
        Signal::Interrupt
    })
}
