//! Connections to workers, from a coordinator or from another worker.

use std::collections::HashMap;

use datafusion::error::Result;
use datafusion_distributed::WorkerChannel;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use http::{HeaderMap, Request};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::{Host, Url};

use crate::error::{failure, root_cause};
use crate::{Token, limits};

/// What one stream may have in flight.
const STREAM_WINDOW: u32 = 2 << 20;
/// Far more, so that streams that a join is not reading yet cannot starve those that it is.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// Opens connections as they are needed, keeps them, and signs every request.
#[derive(Debug)]
pub(crate) struct Network {
    token: Token,
    /// With one, every connection uses TLS. Without, only loopback can be reached.
    authority: Option<Certificate>,
    channels: Mutex<HashMap<Url, Channel>>,
}

/// `HOST:PORT`, as users and errors name a worker.
pub(crate) fn address(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or_default())
}

/// The scheme has no default port, so none is ever left out or filled in.
pub(crate) fn url(address: &str) -> Result<Url> {
    let is_bare =
        |url: &Url| url.port().is_some() && self::address(url) == url.authority() && !address.contains(['/', '?', '#']);
    let url = Url::parse(&format!("furl://{address}")).ok().filter(is_bare);
    url.ok_or_else(|| failure(format!("{address:?} is not the address of a worker; write HOST:PORT")))
}

fn is_loopback(url: &Url) -> bool {
    match Host::parse(url.host_str().unwrap_or_default()) {
        Ok(Host::Domain(name)) => name == "localhost",
        Ok(Host::Ipv4(ip)) => url.host_str() == Some(&ip.to_string()) && ip.is_loopback(),
        Ok(Host::Ipv6(ip)) => ip.is_loopback(),
        Err(_) => false,
    }
}

impl Network {
    pub fn new(token: Token, authority: Option<&[u8]>) -> Self {
        Self { token, authority: authority.map(Certificate::from_pem), channels: Mutex::default() }
    }

    /// A client whose requests carry `headers` too.
    pub fn client(&self, url: &Url, mut headers: HeaderMap) -> Result<Box<dyn WorkerChannel>> {
        self.token.sign(&mut headers);
        let signed = self.channel(url)?.map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(headers.clone());
            request
        });
        Ok(create_worker_client(BoxCloneSyncChannel::new(signed)))
    }

    fn channel(&self, url: &Url) -> Result<Channel> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(url) {
            return Ok(channel.clone());
        }
        if channels.len() > limits::WORKERS {
            channels.clear();
        }
        let channel = self.endpoint(url)?.connect_lazy();
        channels.insert(url.clone(), channel.clone());
        Ok(channel)
    }

    /// Connects to nothing yet.
    pub fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let endpoint = match &self.authority {
            Some(authority) => Endpoint::from_shared(format!("https://{}", address(url))).and_then(|endpoint| {
                let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
                let tls = ClientTlsConfig::new().ca_certificate(authority.clone()).domain_name(name);
                endpoint.tls_config(tls.timeout(limits::SILENCE))
            }),
            None if is_loopback(url) => Endpoint::from_shared(format!("http://{}", address(url))),
            None => {
                return Err(failure(
                    "any address but loopback needs TLS; give the certificate of the authority that signed the workers'",
                ));
            }
        };
        Ok(endpoint
            .map_err(|error| failure(root_cause(&error)))?
            .connect_timeout(limits::SILENCE)
            .http2_keep_alive_interval(limits::SILENCE / 2)
            .keep_alive_timeout(limits::SILENCE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_reached_without_tls() -> Result<()> {
        let network = Network::new(Token::new("secret")?, None);
        for address in ["127.0.0.1:80", "127.8.0.1:7001", "[::1]:7001", "localhost:7001"] {
            assert_eq!(network.endpoint(&url(address)?)?.uri().authority().unwrap(), address);
        }
        for address in
            ["192.0.2.1:7001", "0.0.0.0:7001", "localhost.invalid:7001", "127.0.0.1.invalid:1", "0177.0.0.1:1"]
        {
            assert!(network.endpoint(&url(address)?).unwrap_err().to_string().contains("needs TLS"), "{address}");
        }
        Ok(())
    }

    #[test]
    fn an_address_is_a_host_and_a_port() {
        for address in ["", "localhost", ":7001", "http://localhost:1", "localhost:1/x", "me@localhost:1", "a:70000"] {
            assert!(url(address).is_err(), "{address}");
        }
    }
}
