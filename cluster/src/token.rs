//! The secret that workers and their callers share.

use std::fmt;

use furldb_sql::Result;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use subtle::ConstantTimeEq;

use crate::error::refuse;

/// The secret that every request to a worker carries. Whoever has it can read all of the worker's tables.
///
/// Printing it with `{:?}` does not show it.
#[derive(Clone)]
pub struct Token(HeaderValue);

impl Token {
    /// The environment variable that [`Self::from_env`] reads.
    pub const VARIABLE: &str = "FURL_TOKEN";
    /// The most characters of a token.
    pub const MAX_LENGTH: usize = 1024;

    /// A token of printable ASCII characters, with no spaces.
    pub fn new(secret: &str) -> Result<Self> {
        let is_valid = (1..=Self::MAX_LENGTH).contains(&secret.len()) && secret.bytes().all(|c| c.is_ascii_graphic());
        let Some(mut header) = HeaderValue::from_str(&format!("Bearer {secret}")).ok().filter(|_| is_valid) else {
            return refuse(format!("a token has 1 to {} printable ASCII characters, and no spaces", Self::MAX_LENGTH));
        };
        header.set_sensitive(true);
        Ok(Self(header))
    }

    /// The token in `FURL_TOKEN`.
    pub fn from_env() -> Result<Self> {
        let name = Self::VARIABLE;
        let Some(secret) = std::env::var_os(name).filter(|secret| !secret.is_empty()) else {
            return refuse(format!(
                "{name} is not set; give the workers and their callers one long random secret in it"
            ));
        };
        Self::new(&secret.to_string_lossy()).or_else(|error| refuse(format!("{name}: {error}")))
    }

    pub(crate) fn sign(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }

    /// Takes the same time wherever a token of the right length differs.
    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        headers.get(AUTHORIZATION).is_some_and(|given| given.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
