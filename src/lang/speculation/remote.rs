//! Gives remote states their planned outputs. A module's files serve all its instances, so each
//! instance is told its own address through an added variable, and looks its outputs up by that.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rewrite::Rewrite;
use super::{GENERATED_DIR, Obstacle, Speculation, title};
use crate::lang::{Block, Deployment, Flavor, Instance, Module, Resource, Value};

const ADDRESS: &str = "tfgraph_address";
/// OpenTofu's decryption knows a state by its `terraform_version`.
const EMPTY_STATE: &str = r#"{"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "empty", "outputs": {}, "resources": []}"#;

/// One data block, and the planned outputs of some of its instances by their addresses.
struct Replaced {
    module: Arc<Module>,
    block: Arc<Block>,
    is_root: bool,
    outputs: BTreeMap<String, Value>,
}

pub(super) fn replace(
    deployment: &Deployment,
    request: &Speculation,
    rewrite: &mut Rewrite,
) -> Result<(), Obstacle> {
    let mut blocks = BTreeMap::new();
    for instance in deployment.instances() {
        let module = instance.module();
        for Resource {
            address,
            block,
            context,
        } in instance.resources(|block| block.kind == "data")
        {
            let Some(outputs) = request.remote_states.get(&address) else {
                continue;
            };
            // The data source of a `check` cannot be overridden, and an instance without a key
            // cannot be looked up. A downloaded module is not rewritten.
            let is_top_level = module.blocks.iter().any(|other| Arc::ptr_eq(other, &block));
            if block.label(0) != "terraform_remote_state"
                || !is_top_level
                || !context.is_certain()
                || instance.is_fetched()
                || checks_itself(&block)
            {
                return Err((title(&block), block.place()));
            }
            pass_address(&instance, rewrite);
            let is_root = instance.address().is_empty();
            let new = || Replaced {
                module: module.clone(),
                block: block.clone(),
                is_root,
                outputs: BTreeMap::new(),
            };
            let replaced = blocks
                .entry((module.dir.clone(), block.label(1).to_owned()))
                .or_insert_with(new);
            replaced.outputs.insert(address, outputs.clone());
        }
    }
    // One block's settings may use another's outputs, so all redirections come first.
    for ((_, name), Replaced { module, .. }) in &blocks {
        rewrite.module(module).redirect(
            &["data", "terraform_remote_state", name],
            format!("local.tfgraph_state_{name}"),
        );
    }
    blocks.values().for_each(|replaced| replaced.write(rewrite));
    if blocks.is_empty() {
        return Ok(());
    }
    if request.is_encrypted && deployment.flavor == Flavor::Tofu {
        let addresses = blocks.values().flat_map(|it| it.outputs.keys());
        let root = deployment.root();
        rewrite
            .module(root.module())
            .overrides
            .insert(read_in_clear(addresses));
    }
    let generated = deployment.root().module().dir.join(GENERATED_DIR);
    rewrite
        .new_files
        .push((generated.join("empty.json"), EMPTY_STATE.into()));
    Ok(())
}

/// The state that stands in is not encrypted. OpenTofu names a data source by a short form of its address.
fn read_in_clear<'a>(addresses: impl Iterator<Item = &'a String>) -> String {
    let source = |address: &String| {
        let name = address.replacen("data.terraform_remote_state.", "", 1);
        let name = Value::string(name.strip_prefix("module.").unwrap_or(&name)).to_hcl();
        format!("remote_state_data_source {name} {{ method = method.unencrypted.tfgraph }}\n")
    };
    let sources: String = addresses.map(source).collect();
    let settings = format!(
        "method \"unencrypted\" \"tfgraph\" {{}}\nremote_state_data_sources {{\n{sources}}}\n"
    );
    format!("terraform {{\nencryption {{\n{settings}}}\n}}\n")
}

/// A `postcondition` would see the state that stands in, and not the planned outputs.
fn checks_itself(block: &Block) -> bool {
    let mut attributes = block
        .body
        .blocks
        .iter()
        .flat_map(|lifecycle| &lifecycle.body.blocks)
        .flat_map(|it| &it.body.attributes);
    attributes.any(|it| it.expr.roots().contains("self"))
}

/// An expression for the address of the instance with that index or key, followed by `end`.
fn address(is_root: bool, name: &str, block: &Block, [index, key]: [&str; 2], end: &str) -> String {
    let prefix = if is_root {
        String::new()
    } else {
        format!("${{var.{ADDRESS}}}")
    };
    let key = match (
        block.body.attribute("count"),
        block.body.attribute("for_each"),
    ) {
        (Some(_), _) => format!("[${{{index}}}]"),
        (_, Some(_)) => format!("[${{jsonencode({key})}}]"),
        _ => String::new(),
    };
    format!("\"{prefix}{name}{key}{end}\"")
}

fn pass_address(instance: &Instance, rewrite: &mut Rewrite) {
    let Some((call, context)) = instance.caller() else {
        return;
    };
    let (caller, name) = (&context.instance, call.label(0));
    // Instances that other calls make keep the default, which is in no address.
    rewrite.module(instance.module()).additions.insert(format!(
        "variable \"{ADDRESS}\" {{\n  default = \"?\"\n}}\n"
    ));
    let own = address(
        caller.address().is_empty(),
        &format!("module.{name}"),
        &call,
        ["count.index", "each.key"],
        ".",
    );
    rewrite
        .module(caller.module())
        .overrides
        .insert(format!("module \"{name}\" {{\n  {ADDRESS} = {own}\n}}\n"));
    pass_address(caller, rewrite);
}

impl Replaced {
    fn write(&self, rewrite: &mut Rewrite) {
        let (edits, body, name) = (
            rewrite.module(&self.module),
            &self.block.body,
            self.block.label(1),
        );
        let data = format!("data.terraform_remote_state.{name}");
        let numbers = Value::object(
            self.outputs
                .keys()
                .cloned()
                .zip((1..).map(Value::integer))
                .collect(),
        )
        .to_hcl();
        // The instance's place among those that are planned, or 0. An index keeps types apart where
        // `?:` would not.
        let number = |keys| {
            format!(
                "lookup({numbers}, {}, 0)",
                address(self.is_root, &data, &self.block, keys, "")
            )
        };

        let chosen = format!("signum({})", number(["count.index", "each.key"]));
        let empty = format!("{{ path = \"{GENERATED_DIR}/empty.json\" }}");
        let settings = [
            ("backend", "\"local\""),
            ("config", &empty),
            ("workspace", "\"default\""),
        ]
        .map(|(name, instead)| {
            let original = body
                .expr(name)
                .map_or_else(|| "null".into(), |expr| edits.print(&expr.node));
            format!("  {name} = [{original}, {instead}][{chosen}]\n")
        });
        edits.overrides.insert(format!(
            "data \"terraform_remote_state\" \"{name}\" {{\n{}}}\n",
            settings.concat()
        ));

        let state = if self.block.is_repeated() {
            "state"
        } else {
            &data
        };
        // The empty state's outputs are the block's `defaults`. A state does not hold an output
        // that is null.
        let choices = self.outputs.values().map(|outputs| {
            let present = outputs.fields().map(|all| {
                all.into_iter()
                    .filter(|(_, value)| !value.is_null())
                    .collect()
            });
            format!(
                ", {{ outputs = merge({state}.outputs, {}) }}",
                present
                    .map_or(outputs.clone(), Value::object)
                    .to_typed_hcl()
            )
        });
        let one = format!(
            "merge({state}, [{{}}{}][{}])",
            choices.collect::<String>(),
            number(["key", "key"])
        );
        let all = match (body.attribute("count"), body.attribute("for_each")) {
            (Some(_), _) => format!("[for key, state in {data} : {one}]"),
            (_, Some(_)) => format!("{{ for key, state in {data} : key => {one} }}"),
            _ => one,
        };
        edits
            .additions
            .insert(format!("locals {{\n  tfgraph_state_{name} = {all}\n}}\n"));
    }
}
