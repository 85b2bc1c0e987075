//! How a unit uses its providers.

use crate::analysis::Examined;
use crate::files::{Digest, HashKey};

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
