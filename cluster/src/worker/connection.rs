//! Accepts connections, and drops those that do not show the token in time.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use http::Extensions;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::limits;

/// A process that is out of descriptors fails to accept at once, again and again, until one is closed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// The connections that come to `listener`. It never ends or fails.
pub(super) fn incoming(listener: TcpListener) -> impl Stream<Item = io::Result<Connection>> {
    futures::stream::unfold(listener, |listener| async move {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => return Some((Ok(Connection::new(socket)), listener)),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    })
}

/// Whether a connection has shown the token. Each of its requests has this among its extensions.
#[derive(Clone, Default)]
pub(super) struct Trust(Arc<AtomicBool>);

impl Trust {
    /// Lets the connection of a request stay open.
    pub fn grant(request: &Extensions) {
        let behind_tls = || request.get::<TlsConnectInfo<Self>>().map(TlsConnectInfo::get_ref);
        if let Some(trust) = request.get::<Self>().or_else(behind_tls) {
            trust.0.store(true, Relaxed);
        }
    }
}

pub(super) struct Connection {
    socket: TcpStream,
    trust: Trust,
    deadline: Pin<Box<Sleep>>,
}

impl Connection {
    fn new(socket: TcpStream) -> Self {
        // Without this it is only slower.
        let _ = socket.set_nodelay(true);
        Self { socket, trust: Trust::default(), deadline: Box::pin(sleep(limits::AUTHENTICATION)) }
    }

    /// The socket, unless its time to show the token is up. The task is woken when that time comes.
    fn socket(&mut self, context: &mut Context) -> io::Result<Pin<&mut TcpStream>> {
        if !self.trust.0.load(Relaxed) && self.deadline.as_mut().poll(context).is_ready() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(Pin::new(&mut self.socket))
    }
}

impl Connected for Connection {
    type ConnectInfo = Trust;

    fn connect_info(&self) -> Trust {
        self.trust.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.socket(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.socket(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.socket(context)?.poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
