//! Keeps the providers' schemas: in memory, on the machine, and where other machines find them.

use std::sync::Arc;
use std::time::Duration;

use super::launch::Launch;
use super::package::Package;
use super::provider::Provider;
use super::schema::Schema;
use crate::base::Once;
use crate::cloud::{Doubt, block_on};
use crate::files::{Digest, load_value, pack, save_value, unpack, user_cache};
use crate::process::{Brood, Cancel};

const VERSION: u32 = 1;
/// The provider gives a smaller one sooner than a server would.
const SHARED_FROM: u64 = 100 << 20;
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

pub trait SharedSchemas {
    fn get(&self, key: Digest) -> Option<Vec<u8>>;
    fn put(&self, key: Digest, schema: Vec<u8>);
}

#[derive(Default)]
pub struct Schemas(Once<Digest, Result<Arc<Schema>, Doubt>>);

impl Schemas {
    pub(super) fn of(
        &self,
        package: &Package,
        launch: &Launch,
        shared: &dyn SharedSchemas,
        cancel: &Cancel,
    ) -> Result<Arc<Schema>, Doubt> {
        let key = Digest::of_value(&(&package.checksum, launch.variables_of(&package.address)));
        let is_large = || {
            package
                .program
                .metadata()
                .is_ok_and(|it| it.len() >= SHARED_FROM)
        };
        let from_others = || postcard::from_bytes(unpack(VERSION, &shared.get(key)?)?).ok();
        let from_provider = || {
            let schema = ask(package, launch, cancel)?;
            if let Some(bytes) = is_large().then(|| pack(VERSION, &schema).ok()).flatten() {
                shared.put(key, bytes);
            }
            Ok::<_, Doubt>(schema)
        };
        let found = self.0.get(key, || {
            let file = user_cache("schemas").map(|dir| dir.join(key.to_string()));
            if let Some(known) = file.as_ref().and_then(|file| load_value(file, VERSION)) {
                return Ok(Arc::new(known));
            }
            let schema = is_large()
                .then(from_others)
                .flatten()
                .map_or_else(from_provider, Ok)?;
            let _ = file.map(|file| save_value(&file, VERSION, &schema));
            Ok(Arc::new(schema))
        });
        if cancel.is_requested() {
            self.0.forget(&key);
        }
        found
    }
}

fn ask(package: &Package, launch: &Launch, cancel: &Cancel) -> Result<Schema, Doubt> {
    let failed = |error: std::io::Error| {
        Doubt::new(format!("{} cannot be hosted: {error}", package.address))
    };
    let brood = Brood::new().map_err(failed)?;
    let asked =
        async { Schema::of(&Provider::start(&package.program, launch, &brood).await?).await };
    let given_up = async {
        let started = std::time::Instant::now();
        while !cancel.is_requested() && started.elapsed() < LONGEST_ANSWER {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(std::io::Error::other("it did not answer"))
    };
    let first = futures::future::select(Box::pin(asked), Box::pin(given_up));
    block_on(first).factor_first().0.map_err(failed)
}
