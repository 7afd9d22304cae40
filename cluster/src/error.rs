//! Errors, and whom to blame for them.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use datafusion::error::DataFusionError;
use tonic::Status;

const BLAME: &str = "worker ";

/// An error that is just these words. It stays so when it crosses the network.
pub(crate) fn failure(words: impl Display) -> DataFusionError {
    DataFusionError::Execution(words.to_string())
}

/// Fails a public function with these words.
pub(crate) fn refuse<T>(words: impl Display) -> furldb_sql::Result<T> {
    Err(failure(words).into())
}

/// What went wrong, without the wrappers that it has gathered on its way.
pub(crate) fn words(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Execution(words) | DataFusionError::ResourcesExhausted(words) => words.clone(),
        DataFusionError::External(cause) => match cause.downcast_ref::<Status>() {
            Some(status) if status.source().is_none() => status.message().into(),
            Some(status) => format!("the connection failed: {}", root_cause(status)),
            None => cause.to_string(),
        },
        other => other.to_string(),
    }
}

pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Names the worker that `error` came from. One that it only passes on from another keeps that one's name first.
pub(crate) fn blame(address: &str, error: &DataFusionError) -> DataFusionError {
    let (words, own) = (words(error), format!("{BLAME}{address}: "));
    failure(match words.starts_with(BLAME) {
        false => own + &words,
        true if words.starts_with(&own) => words,
        true => format!("{words} (seen from {address})"),
    })
}

/// The error for a deadline that has passed while these workers had not finished.
pub(crate) fn late(workers: &[String], timeout: Duration) -> DataFusionError {
    failure(match workers {
        [] => format!("the query ran past its deadline of {timeout:?}"),
        [worker] => format!("worker {worker}: it had not answered by the deadline of {timeout:?}"),
        workers => format!("workers {}: they had not answered by the deadline of {timeout:?}", workers.join(", ")),
    })
}
