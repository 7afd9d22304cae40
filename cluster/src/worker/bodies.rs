//! The bodies of a query's requests and replies, which can be cut off while nobody is reading them.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use http::HeaderMap;
use http_body::{Body as _, Frame};
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;

enum State {
    Open { body: Body, reader: Option<Waker> },
    Cut(Status),
    Ended,
}

#[derive(Default)]
pub(super) struct Bodies(Mutex<Vec<Weak<Mutex<State>>>>);

impl Bodies {
    /// The same body, until [`Self::cut`] is called.
    pub fn watch(&self, body: Body) -> Body {
        let state = Arc::new(Mutex::new(State::Open { body, reader: None }));
        self.0.lock().push(Arc::downgrade(&state));
        let frames = futures::stream::poll_fn(move |context| {
            let state = &mut *state.lock();
            if let State::Open { body, reader } = state {
                *reader = Some(context.waker().clone());
                return Pin::new(body).poll_frame(context);
            }
            let State::Cut(status) = std::mem::replace(state, State::Ended) else { return Poll::Ready(None) };
            let mut trailers = HeaderMap::new();
            Poll::Ready(Some(status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
        });
        Body::new(StreamBody::new(frames))
    }

    /// Drops the bodies and all that they hold. Whoever reads on gets `status`.
    pub fn cut(&self, status: &Status) {
        let bodies = std::mem::take(&mut *self.0.lock());
        for state in bodies.iter().filter_map(Weak::upgrade) {
            let before = std::mem::replace(&mut *state.lock(), State::Cut(status.clone()));
            if let State::Open { reader: Some(reader), .. } = before {
                reader.wake();
            }
        }
    }
}
