//! Listens, lets clients in, and gives each a thread.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, io};

use furldb::Database;
use furldb_sql::{Local, MemoryLimit, Permissions, Session, Source};
use futures::future::BoxFuture;
use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::server::negotiate_tls;
use pgwire::tokio::tokio_rustls::rustls::pki_types::pem::PemObject;
use pgwire::tokio::tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use pgwire::tokio::tokio_rustls::rustls::{ServerConfig, crypto};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use crate::activity::Activities;
use crate::connection::Connection;
use crate::error::{Error, Result, fatal};
use crate::login::{Verifier, greeting};
use crate::options::{Pem, ServerOptions, limits};
use crate::wire::Wire;

/// How often deadlines are looked at.
const TICK: Duration = Duration::from_millis(50);

/// What a server serves. A [`Database`] is one.
pub trait Backend: Send + Sync + 'static {
    /// The session of a new connection.
    fn session(&self) -> Session;

    /// The tables as they are now, for one statement.
    fn tables(&self) -> BoxFuture<'_, furldb_sql::Result<Arc<dyn Source>>>;
}

impl Backend for Database {
    fn session(&self) -> Session {
        Session::new(self.clone())
    }

    fn tables(&self) -> BoxFuture<'_, furldb_sql::Result<Arc<dyn Source>>> {
        Box::pin(async { Ok(Arc::new(Local::new(self.clone())?) as _) })
    }
}

/// Serves on threads of its own until it is dropped. That cancels all statements, rolls back what is not committed, and waits
/// for the connections to end.
#[must_use = "it stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

pub(crate) struct Shared {
    pub backend: Box<dyn Backend>,
    pub options: ServerOptions,
    pub activities: Arc<Activities>,
    verifier: Verifier,
    tls: Option<TlsAcceptor>,
    connections: Arc<Semaphore>,
    is_stopping: watch::Receiver<bool>,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

#[allow(deprecated, reason = "ring is the provider that workers use too, and needs no more than a C compiler")]
fn acceptor(pem: &Pem) -> io::Result<TlsAcceptor> {
    let unusable = |error: &dyn fmt::Display| invalid(format!("the certificate or its key cannot be used: {error}"));
    let chain = CertificateDer::pem_slice_iter(&pem.certificates)
        .collect::<Result<_, _>>()
        .map_err(|error| unusable(&error))?;
    let key = PrivateKeyDer::from_pem_slice(&pem.key).map_err(|error| unusable(&error))?;
    let versions = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions();
    let config = versions.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| unusable(&error))?;
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(Arc::new(config).into())
}

impl Server {
    /// Starts to listen. Port 0 takes a free one. It needs no runtime of the caller's.
    pub fn start(backend: impl Backend, address: impl ToSocketAddrs, options: ServerOptions) -> io::Result<Self> {
        let address = address.to_socket_addrs()?.next().ok_or_else(|| invalid("the host has no address"))?;
        if options.password.is_empty() {
            return Err(invalid("the password must not be empty"));
        }
        if options.tls.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(invalid(format!("{address} is not loopback, so it needs TLS: give a certificate and its key")));
        }
        let (stop, is_stopping) = watch::channel(false);
        let shared = Arc::new(Shared {
            backend: Box::new(backend),
            activities: Arc::default(),
            verifier: Verifier::new(&options.password),
            tls: options.tls.as_ref().map(acceptor).transpose()?,
            connections: Arc::new(Semaphore::new(options.max_connections)),
            is_stopping,
            options,
        });
        shared.session(BTreeMap::new()).map_err(|error| invalid(error.to_string()))?;
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("furl-postgres").enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(shared.clone().accept(listener));
        let thread =
            std::thread::Builder::new().name("furl-postgres-watch".into()).spawn(move || shared.watch(runtime))?;
        Ok(Self { address, stop, thread: Some(thread) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        if let Some(thread) = self.thread.take() {
            // A panic has been reported where it happened.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Shared {
    /// Keeps the time of statements on a thread of its own, since a runtime's timers wait while its threads are busy.
    fn watch(&self, runtime: Runtime) {
        loop {
            let is_stopping = *self.is_stopping.borrow();
            self.activities.watch(is_stopping);
            if is_stopping && self.connections.available_permits() == self.options.max_connections {
                return drop(runtime);
            }
            std::thread::sleep(TICK);
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let logins = Arc::new(Semaphore::new(limits::LOGINS));
        loop {
            match (listener.accept().await, logins.clone().try_acquire_owned()) {
                (Ok((socket, peer)), Ok(permit)) => {
                    let shared = self.clone();
                    tokio::spawn(async move {
                        shared.let_in(socket, peer).await;
                        drop(permit);
                    });
                }
                (Ok(_), Err(_)) => {}
                (Err(error), _) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(TICK).await;
                }
            }
        }
    }

    async fn let_in(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        let deadline = Instant::now() + limits::LOGIN_TIME;
        let Ok(Ok(Some(negotiated))) = timeout_at(deadline, negotiate_tls::<()>(socket, self.tls.clone())).await else {
            return;
        };
        let parts = negotiated.into_parts();
        let mut wire = Wire::new(parts.io, parts.read_buf, limits::LOGIN_TIME, self.is_stopping.clone());
        let login = async {
            let settings = greeting(&mut wire, &self.activities).await?;
            if !wire.is_secure() && !peer.ip().to_canonical().is_loopback() {
                return Err(fatal("28000", "this server needs TLS; connect with sslmode=require or stricter"));
            }
            self.verifier.check(&mut wire).await?;
            let too_many =
                |_| fatal("53300", format!("the server has its limit of {} connections", self.options.max_connections));
            let permit = self.connections.clone().try_acquire_owned().map_err(too_many)?;
            Result::<_>::Ok((self.session(settings)?, permit))
        };
        let (session, permit) = match timeout_at(deadline, login).await.unwrap_or(Err(Error::Gone)) {
            Ok(admitted) => admitted,
            Err(error) => return wire.end(error).await,
        };
        // On a thread of its own, no client's planning or encoding holds up another's.
        let runtime = Handle::current();
        let serve = move || {
            runtime.block_on(Connection::new(self, wire, session).serve());
            drop(permit);
        };
        if let Err(error) =
            std::thread::Builder::new().name("furl-postgres-client".into()).stack_size(8 << 20).spawn(serve)
        {
            tracing::warn!(%error, "a connection could not get a thread");
        }
    }

    /// A session with the server's settings, and then a client's.
    fn session(&self, settings: BTreeMap<String, String>) -> furldb_sql::Result<Session> {
        let ServerOptions { allows_writes, memory_limit, .. } = self.options;
        let mut session = self.backend.session();
        session.restrict(Permissions::default().writes(allows_writes).files(false).most_memory(memory_limit));
        session.set_default(MemoryLimit::SETTING, &memory_limit.to_string())?;
        self.options
            .settings
            .iter()
            .cloned()
            .chain(settings)
            .try_for_each(|(name, value)| session.set_default(&name, &value))?;
        Ok(session)
    }
}
