//! Reads Azure's answers and the URLs in its settings.

use serde_json::Value;
use url::Url;

use super::{Answer, Doubt};

pub fn json_of(answer: &Answer, what: &str) -> Result<Value, Doubt> {
    let status = answer.status();
    if !status.is_success() {
        return Err(Doubt::new(format!("the request for {what} got {status}")));
    }
    serde_json::from_slice(answer.body()).map_err(|_| Doubt::new(format!("{what} is not JSON")))
}

pub fn parse_url(text: &str, setting: &str) -> Result<Url, Doubt> {
    Url::parse(text).map_err(|_| Doubt::invalid(setting))
}
