//! The settings of a session that can change what a plan computes. They travel with each query.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use furldb_sql::MemoryLimit;
use http::HeaderValue;

use crate::codec::{from_bytes, to_bytes};
use crate::error::failure;

/// The functions and settings that every worker starts from.
static WORKER: LazyLock<SessionState> = LazyLock::new(|| furldb_sql::Session::builder().build());
static DEFAULTS: LazyLock<Vec<Setting>> = LazyLock::new(|| settings_of(WORKER.config_options()));

const FURL: &str = "furl";
const EXECUTION: &str = "datafusion.execution.";

type Setting = (String, String);

/// Those that differ from a worker's own, by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(Vec<Setting>);

/// The others only steer the planner, and are spent once there is a plan.
fn settings_of(options: &ConfigOptions) -> Vec<Setting> {
    let execution = options.entries().into_iter().filter(|entry| entry.key.starts_with(EXECUTION));
    let mut settings: Vec<_> = execution.filter_map(|entry| Some((entry.key, entry.value?))).collect();
    for (_, furl) in options.extensions.iter().filter(|(prefix, _)| *prefix == FURL) {
        let entries = furl.entries().into_iter();
        settings.extend(entries.filter_map(|entry| Some((format!("{FURL}.{}", entry.key), entry.value?))));
    }
    settings
}

impl Settings {
    pub fn of(options: &ConfigOptions) -> Self {
        let mut settings = settings_of(options);
        settings.retain(|setting| !DEFAULTS.contains(setting));
        Self(settings)
    }

    pub fn to_header(&self) -> Result<HeaderValue> {
        HeaderValue::try_from(BASE64_STANDARD.encode(to_bytes(&self.0)?)).map_err(failure)
    }

    pub fn from_header(header: &HeaderValue) -> Result<Self> {
        from_bytes(&BASE64_STANDARD.decode(header).map_err(failure)?).map(Self)
    }

    /// The same, with a memory limit of `most` unless they have a lower one.
    pub fn within(mut self, most: MemoryLimit) -> Self {
        let asked = self.0.iter().filter(|(name, _)| name == MemoryLimit::SETTING);
        let limit = asked.filter_map(|(_, value)| value.parse().ok()).fold(most, MemoryLimit::min);
        self.0.push((MemoryLimit::SETTING.into(), limit.to_string()));
        self
    }

    /// A worker's configuration for the query.
    pub fn config(&self) -> Result<SessionConfig> {
        let mut config = WORKER.config().clone();
        for (name, value) in &self.0 {
            config.options_mut().set(name, value)?;
        }
        Ok(config)
    }
}

/// A worker's session with this configuration.
pub(crate) fn worker_session(config: SessionConfig) -> SessionStateBuilder {
    SessionStateBuilder::new_from_existing(WORKER.clone()).with_config(config)
}
