//! The settings of a server.

use std::time::Duration;
use std::{fmt, io};

use furldb_sql::MemoryLimit;

/// The limits of a server, and the defaults of those that its options set.
pub mod limits {
    use std::time::Duration;

    /// The clients that are served at once, by default.
    pub const CONNECTIONS: usize = 100;
    /// The connections that may be logging in at once.
    pub const LOGINS: usize = 256;
    /// How long a login may take.
    pub const LOGIN_TIME: Duration = Duration::from_secs(10);
    /// How long a client may be silent, by default.
    pub const IDLE: Duration = Duration::from_hours(1);
    /// The same at most, while it has a transaction or a cursor open, since those keep segments on disk.
    pub const IDLE_IN_TRANSACTION: Duration = Duration::from_mins(10);
    /// How long a statement or one fetch may take by default, sending its rows included.
    pub const STATEMENT_TIME: Duration = Duration::from_mins(5);
    /// The memory of one statement, by default.
    pub const STATEMENT_MEMORY: usize = 512 << 20;
    /// The longest message from a client.
    pub const MESSAGE_BYTES: usize = furldb_sql::limits::STATEMENT_BYTES + (1 << 20);
    /// The statements that a connection keeps prepared.
    pub const STATEMENTS: usize = 4096;
    /// The bytes of all those.
    pub const STATEMENT_BYTES: usize = 64 << 20;
    /// The cursors and named portals that a connection has open.
    pub const CURSORS: usize = 16;
}

/// Settings for [`Server::start`](crate::Server::start).
#[derive(Clone)]
#[must_use]
pub struct ServerOptions {
    pub(crate) password: String,
    pub(crate) tls: Option<Pem>,
    pub(crate) allows_writes: bool,
    pub(crate) max_connections: usize,
    pub(crate) idle_timeout: Duration,
    pub(crate) statement_timeout: Duration,
    pub(crate) memory_limit: MemoryLimit,
    pub(crate) settings: Vec<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Pem {
    pub certificates: Vec<u8>,
    pub key: Vec<u8>,
}

/// Longer times are taken as this, which any clock can add.
const LONGEST: Duration = Duration::from_hours(24 * 3660);

impl ServerOptions {
    /// Clients log in with this password, under any user name, and can only read.
    pub fn new(password: impl Into<String>) -> Self {
        Self {
            password: password.into(),
            tls: None,
            allows_writes: false,
            max_connections: limits::CONNECTIONS,
            idle_timeout: limits::IDLE,
            statement_timeout: limits::STATEMENT_TIME,
            memory_limit: MemoryLimit::new(limits::STATEMENT_MEMORY),
            settings: Vec::new(),
        }
    }

    /// The same with the password in `FURL_PASSWORD`.
    pub fn from_env() -> io::Result<Self> {
        match std::env::var("FURL_PASSWORD") {
            Ok(password) if !password.is_empty() => Ok(Self::new(password)),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "set FURL_PASSWORD to the password that clients are to give",
            )),
        }
    }

    /// Offers TLS with this chain of certificates and its key, both in PEM. Any address but loopback needs it.
    pub fn tls(self, certificates: Vec<u8>, key: Vec<u8>) -> Self {
        Self { tls: Some(Pem { certificates, key }), ..self }
    }

    /// Whether clients may change the database. They can never name the server's files.
    pub fn allow_writes(self, allows_writes: bool) -> Self {
        Self { allows_writes, ..self }
    }

    /// How many clients are served at once. Each has a thread.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { max_connections: connections.clamp(1, u16::MAX.into()), ..self }
    }

    /// How long a client may be silent before it is disconnected.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout.min(LONGEST), ..self }
    }

    /// How long a statement may take. A client can only set less.
    pub fn statement_timeout(self, timeout: Duration) -> Self {
        Self { statement_timeout: timeout.min(LONGEST), ..self }
    }

    /// The memory of one statement. A client can only set less.
    pub fn memory_limit(self, memory_limit: MemoryLimit) -> Self {
        Self { memory_limit, ..self }
    }

    /// Gives every session a setting, such as `furl.widen_ranges` or `timezone`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }
}

impl fmt::Debug for ServerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerOptions").field("allows_writes", &self.allows_writes).finish_non_exhaustive()
    }
}
