//! An HTTP server may answer in chunks. The store's client insists on a length, so this gives it one.

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use http::header::CONTENT_LENGTH;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

/// Of one entry, in bytes.
pub const LARGEST_ENTRY: u64 = 1 << 30;

#[derive(Debug)]
pub struct WithLengths;

impl HttpConnector for WithLengths {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Measuring(
            ReqwestConnector::default().connect(options)?,
        )))
    }
}

#[derive(Debug)]
struct Measuring(HttpClient);

impl HttpService for Measuring {
    fn call<'s: 'f, 'f>(
        &'s self,
        request: HttpRequest,
    ) -> BoxFuture<'f, Result<HttpResponse, HttpError>> {
        async move { with_length(self.0.execute(request).await?).await }.boxed()
    }
}

/// It stops past the largest entry, and whoever asked then refuses the length.
async fn with_length(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    if response.headers().contains_key(CONTENT_LENGTH) {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let mut chunks = body.bytes_stream();
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= LARGEST_ENTRY
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    Ok(HttpResponse::from_parts(head, bytes.into()))
}
