//! How a unit uses its providers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::Examined;
use crate::files::{Digest, HashKey};
use crate::lang::Module;

/// What the provider host is told of a unit.
pub struct ProviderNeeds {
    /// `None` if the engine may see more.
    pub code: Option<Vec<Arc<Module>>>,
    /// By the last part of a provider's address.
    pub configurations: BTreeMap<String, usize>,
}

impl ProviderNeeds {
    pub fn of(examined: &Examined) -> ProviderNeeds {
        let survey = examined.survey;
        let is_whole = !examined.summary.health.partial
            && examined.detail.hooks.is_empty()
            && !survey.calls.iter().any(|call| call.is_unseen());
        let configurations = |source: &String| {
            let kind = source.rsplit('/').next().unwrap_or_default();
            let blocks = survey
                .provider_blocks
                .iter()
                .filter(|it| it.address.split('.').any(|name| name == kind));
            (kind.to_owned(), blocks.count().max(1))
        };
        ProviderNeeds {
            code: is_whole.then(|| examined.deployment.modules()),
            configurations: survey.providers.keys().map(configurations).collect(),
        }
    }
}

/// Stands for how the providers are configured, and which of them each block is given: another
/// provider would find other objects. `None` if an expression chooses one.
pub fn provider_use(examined: &Examined, hash: &HashKey) -> Option<Digest> {
    let mut settings = Vec::new();
    for instance in examined.deployment.instances() {
        let context = instance.context();
        for block in instance.module().blocks_of("provider") {
            block.body.each_attribute(&mut |attribute| {
                let value = context.eval(&attribute.expr).canonical();
                settings.push(hash.digest(&(&attribute.name, attribute.expr.text(), value)));
            });
        }
    }
    let mut choices = Vec::new();
    for module in examined.deployment.modules() {
        for block in &module.blocks {
            let name = match block.kind.as_str() {
                "module" => "providers",
                "resource" => "provider",
                _ => continue,
            };
            let Some(choice) = block.body.expr(name) else {
                continue;
            };
            if choice.text().contains('[') {
                return None;
            }
            choices.push(hash.digest(&(&module.dir, &block.labels, choice.text())));
        }
    }
    choices.sort();
    Some(hash.digest(&(settings, choices)))
}
