//! gRPC calls with one message each way, as bytes.

use std::io;
use std::path::Path;

use bytes::{BufMut, Bytes, BytesMut};
use h2::client::SendRequest;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use tokio::net::UnixStream;

/// Both ends are on this machine, so flow control only slows a large message.
pub const WINDOW: u32 = 1 << 28;

const STATUS: &str = "grpc-status";
/// A flag for compression, and a length.
const PREFIX: usize = 5;

pub const UNIMPLEMENTED: u16 = 12;
pub const UNAVAILABLE: u16 = 14;

pub struct Answer {
    headers: HeaderMap,
    body: Bytes,
    /// `None` for an error whose headers are all of it.
    trailers: Option<HeaderMap>,
}

pub fn framed(message: &[u8]) -> Bytes {
    let mut body = BytesMut::with_capacity(PREFIX + message.len());
    body.put_u8(0);
    body.put_u32(message.len() as u32);
    body.put_slice(message);
    body.freeze()
}

fn usual_headers() -> HeaderMap {
    HeaderMap::from_iter([(
        http::header::CONTENT_TYPE,
        HeaderValue::from_static("application/grpc"),
    )])
}

impl Answer {
    pub fn of(message: &[u8]) -> Answer {
        let mut trailers = HeaderMap::new();
        trailers.insert(STATUS, 0.into());
        Answer {
            headers: usual_headers(),
            body: framed(message),
            trailers: Some(trailers),
        }
    }

    pub fn error(status: u16) -> Answer {
        let mut headers = usual_headers();
        headers.insert(STATUS, status.into());
        Answer {
            headers,
            body: Bytes::new(),
            trailers: None,
        }
    }

    pub fn status(&self) -> Option<u16> {
        self.trailers
            .as_ref()
            .unwrap_or(&self.headers)
            .get(STATUS)?
            .to_str()
            .ok()?
            .parse()
            .ok()
    }

    /// `None` unless the call has succeeded.
    pub fn message(&self) -> Option<&[u8]> {
        self.body
            .get(PREFIX..)
            .filter(|_| self.status() == Some(0) && self.body[0] == 0)
    }

    pub fn send(self, mut to: SendResponse<Bytes>) -> Result<(), h2::Error> {
        let mut head = Response::new(());
        *head.headers_mut() = self.headers;
        let mut stream = to.send_response(head, self.trailers.is_none())?;
        if let Some(trailers) = self.trailers {
            stream.send_data(self.body, false)?;
            stream.send_trailers(trailers)?;
        }
        Ok(())
    }
}

pub async fn read_body(stream: &mut RecvStream) -> Result<Bytes, h2::Error> {
    let mut body = BytesMut::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        body.put(chunk);
    }
    Ok(body.freeze())
}

#[derive(Clone)]
pub struct Client(SendRequest<Bytes>);

impl Client {
    pub async fn connect(socket: &Path) -> io::Result<Client> {
        let stream = UnixStream::connect(socket).await?;
        let mut builder = h2::client::Builder::new();
        builder
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        let (sender, connection) = builder.handshake(stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Client(sender))
    }

    async fn open(
        &self,
        path: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> io::Result<(HeaderMap, RecvStream)> {
        headers.extend(usual_headers());
        headers.insert(http::header::TE, HeaderValue::from_static("trailers"));
        let mut request = Request::new(());
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() =
            Uri::try_from(format!("http://localhost{path}")).map_err(io::Error::other)?;
        *request.headers_mut() = headers;
        let exchange = async {
            let (response, mut stream): (_, SendStream<Bytes>) =
                self.0.clone().ready().await?.send_request(request, false)?;
            stream.send_data(body, true)?;
            response.await
        };
        let (head, stream) = exchange.await.map_err(io::Error::other)?.into_parts();
        Ok((head.headers, stream))
    }

    pub async fn call(&self, path: &str, headers: HeaderMap, body: Bytes) -> io::Result<Answer> {
        let (headers, mut stream) = self.open(path, headers, body).await?;
        let body = read_body(&mut stream).await.map_err(io::Error::other)?;
        let trailers = stream.trailers().await.map_err(io::Error::other)?;
        Ok(Answer {
            headers,
            body,
            trailers,
        })
    }

    /// Makes a call that answers without end, and drops all that it says.
    pub async fn drain(self, path: &str) -> io::Result<()> {
        let (_, mut stream) = self.open(path, HeaderMap::new(), framed(&[])).await?;
        while let Some(Ok(chunk)) = stream.data().await {
            let _ = stream.flow_control().release_capacity(chunk.len());
        }
        Ok(())
    }
}
