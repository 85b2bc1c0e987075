//! The hosting of one engine call. All its processes and sockets end with it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use super::launch::Launch;
use super::package::Package;
use super::relay::{Relay, Trouble};
use super::schemas::{Schemas, SharedSchemas};
use crate::cloud::{Doubt, RUNTIME};
use crate::process::{Brood, Cancel};

pub const VARIABLE: &str = "TF_REATTACH_PROVIDERS";

/// For each provider. An idle one holds several hundred megabytes.
const MOST_AHEAD: usize = 2;

pub struct Request<'a> {
    /// Each with the number of its configurations that the call is likely to use.
    pub packages: &'a [(Package, usize)],
    /// All the types that the call may meet; `None` if they are not known.
    pub types: Option<&'a HashSet<String>>,
    pub launch: Launch,
    pub shared: &'a dyn SharedSchemas,
    pub cancel: &'a Cancel,
}

pub struct Session {
    providers: Map<String, Value>,
    /// Why each of the others is left to the engine.
    pub left_out: Vec<Doubt>,
    trouble: Trouble,
    listeners: JoinSet<()>,
    brood: Arc<Brood>,
}

/// Without `Test`, the engine would kill the process at its end.
fn reattachment(protocol: u8, socket: &Path) -> Value {
    json!({
        "Protocol": "grpc",
        "ProtocolVersion": protocol,
        "Pid": std::process::id(),
        "Test": true,
        "Addr": {"Network": "unix", "String": socket.to_string_lossy()},
    })
}

/// A value of [`VARIABLE`] with which `init` neither installs nor hashes these providers. It calls none.
pub fn without_providers<'a>(addresses: impl Iterator<Item = &'a String>) -> String {
    Value::from_iter(
        addresses.map(|address| (address.clone(), reattachment(6, Path::new("/dev/null")))),
    )
    .to_string()
}

impl Session {
    pub fn open(schemas: &Schemas, request: &Request) -> Result<Session, Doubt> {
        let brood = Brood::new()
            .map_err(|error| Doubt::new(format!("there is no private directory: {error}")))?;
        let mut session = Session {
            providers: Map::new(),
            left_out: Vec::new(),
            trouble: Trouble::default(),
            listeners: JoinSet::new(),
            brood: Arc::new(brood),
        };
        for (package, configurations) in request.packages {
            if let Err(doubt) = session.add(schemas, request, package, *configurations) {
                session.left_out.push(doubt);
            }
        }
        match session.left_out.first() {
            Some(doubt) if session.providers.is_empty() => Err(doubt.clone()),
            _ => Ok(session),
        }
    }

    fn add(
        &mut self,
        schemas: &Schemas,
        request: &Request,
        package: &Package,
        configurations: usize,
    ) -> Result<(), Doubt> {
        let schema = schemas.of(package, &request.launch, request.shared, request.cancel)?;
        if !schema.is_optional() {
            return Err(Doubt::new(format!(
                "{} must be asked for its schema each time",
                package.address
            )));
        }
        let socket = self.brood.dir().join(self.providers.len().to_string());
        let _runtime = RUNTIME.enter();
        let listener = UnixListener::bind(&socket)
            .map_err(|error| Doubt::new(format!("there is no socket: {error}")))?;
        self.providers.insert(
            package.address.clone(),
            reattachment(schema.protocol, &socket),
        );
        let relay = Relay {
            package: package.clone(),
            schema: request.types.map_or_else(
                || schema.clone(),
                |types| Arc::new(schema.reduced_to(types)),
            ),
            brood: self.brood.clone(),
            trouble: self.trouble.clone(),
            expected: request.launch.clone(),
            actual: Default::default(),
            unconfigured: Default::default(),
            in_use: Default::default(),
        };
        let ahead =
            (0..configurations.min(MOST_AHEAD)).map(|_| relay.start_provider(&request.launch));
        relay.unconfigured.lock().extend(ahead);
        self.listeners.spawn(Arc::new(relay).listen(listener));
        Ok(())
    }

    /// The value of [`VARIABLE`].
    pub fn reattachments(&self) -> String {
        Value::from(self.providers.clone()).to_string()
    }

    /// Why the engine's result is not to be trusted.
    pub fn trouble(&self) -> Option<Doubt> {
        self.trouble.lock().clone().map(Doubt::new)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.listeners.abort_all();
        self.brood.end();
    }
}
