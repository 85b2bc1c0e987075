//! Writes the code as files: a repository for tfgraph, and plain directories for the engine.

use super::code::{Code, Presence, READER, THINGS, UPSTREAM, Unit};
use crate::support::{HttpServer, Project};

/// The things are instances of one resource, since a destroy provisioner runs only while its block
/// is in the code. One that fails has written nothing, and has made or destroyed nothing.
const THINGS_TF: &str = r#"variable "account" {}
variable "size" {}

resource "terraform_data" "it" {
  for_each = toset([NAMES])
  input    = var.size

  provisioner "local-exec" {
    command = "test ! -e $SCRATCH/broken && echo made ${self.id} ${each.key}@${var.account} >>$SCRATCH/ledger"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "test ! -e $SCRATCH/broken && echo gone ${self.id} >>$SCRATCH/ledger"
  }
}

output "ids" {
  value = join(",", [for it in terraform_data.it : it.id])
}
"#;

const WRITES_SIGN_TF: &str = r#"
resource "terraform_data" "sign" {
  triggers_replace = "TEXT"

  provisioner "local-exec" {
    command = "printf TEXT >$SCRATCH/sign-${var.account}"
  }
}
"#;

/// It has no provisioner, for whose sake a review would bind all its variables.
const READER_TF: &str = r#"variable "account" {}
variable "ttl" {}
variable "ids" {
  default = ""
}

resource "terraform_data" "record" {
  input = "${var.ids} ttl=${var.ttl};"
}
"#;

/// The one built-in data source reads a state, which tfgraph follows. This one it cannot follow.
const READS_SIGN_TF: &str = r#"
data "local_file" "sign" {
  filename = "FOLDER/sign-${var.account}"
}

resource "terraform_data" "sign" {
  input = data.local_file.sign.content
}
"#;

/// A thing's address, as it stands inside a string of a `moved` block.
pub fn address(thing: &str) -> String {
    format!(r#"terraform_data.it[\"{thing}\"]"#)
}

/// How the reader's state shows that this value was applied.
pub fn applied_ttl(ttl: usize) -> String {
    format!("ttl={ttl};")
}

/// Writes into an empty work tree. Only the reader is declared; the other stacks are discovered.
pub fn write_repository(p: &Project, server: &HttpServer, code: &Code) {
    let write_stack = |name: &str, key: &str, stack: Option<usize>| {
        let backend = server.backend(&[key, "-{{ env.name }}"].concat());
        p.write(&format!("{name}/backend.tf.j2"), backend);
        write_configuration(p, name, code, stack);
    };
    let (mut excluded, mut ignored) = (Vec::new(), String::from(".tfgraph/\n"));
    for (index, stack) in code.stacks.iter().enumerate() {
        match stack.presence {
            Presence::Built => {}
            Presence::Excluded => excluded.push(stack.name.as_str()),
            Presence::Ignored => ignored += &format!("/{}/\n", stack.name),
            Presence::Deleted => continue,
        }
        let key = stack.key.as_deref().unwrap_or("{{ self.name }}");
        write_stack(&stack.name, key, Some(index));
    }
    write_stack(READER, READER, None);
    p.write(".gitignore", ignored);
    p.write("Buildfile", buildfile(code, &excluded));
}

fn buildfile(code: &Code, excluded: &[&str]) -> String {
    let mut text = String::from("defaults {\n  inputs = { account = env.account }\n}\n");
    text += "stage \"all\" {\n  units = [\"*\"]\n}\n";
    if !excluded.is_empty() {
        text += &format!("project {{\n  exclude = {excluded:?}\n}}\n");
    }
    for (account, env) in code.accounts() {
        text += &format!("env \"{env}\" {{\n  account = \"{account}\"\n}}\n");
    }
    text += &format!("stack \"{READER}\" {{\n  source = \"{READER}\"\n");
    if code.is_built(UPSTREAM) {
        let upstream = &code.stacks[UPSTREAM].name;
        text += &format!("  inputs = {{ ids = stack.{upstream}.ids }}\n");
    }
    format!("{text}}}\n{}", code.blocks.concat())
}

/// Writes a unit into the directory that has its state's name. `ids` is the upstream's output.
pub fn write_plain(p: &Project, server: &HttpServer, code: &Code, unit: &Unit, ids: &str) {
    let dir = &unit.state;
    write_configuration(p, dir, code, unit.stack);
    p.write(&format!("{dir}/backend.tf"), server.backend(dir));
    let mut inputs = format!("account = \"{}\"\n", unit.account);
    if unit.stack.is_none() {
        inputs += &format!("ids = \"{ids}\"\n");
    }
    p.write(&format!("{dir}/inputs.auto.tfvars"), inputs);
}

fn write_configuration(p: &Project, dir: &str, code: &Code, stack: Option<usize>) {
    let (mut main, variables) = match stack {
        Some(stack) => {
            let things = code.things(Some(stack)).into_iter();
            let names: Vec<String> = things.map(|it| format!("{:?}", THINGS[it])).collect();
            let main = THINGS_TF.replace("NAMES", &names.join(", "));
            (main, format!("size = {}\n", code.stacks[stack].size))
        }
        None => (READER_TF.to_owned(), format!("ttl = {}\n", code.ttl)),
    };
    match (code.sign, stack) {
        (Some(sign), Some(UPSTREAM)) => main += &WRITES_SIGN_TF.replace("TEXT", &sign.to_string()),
        (Some(_), None) => main += &READS_SIGN_TF.replace("FOLDER", p.scratch.to_str().unwrap()),
        _ => {}
    }
    p.write(&format!("{dir}/main.tf"), main);
    p.write(&format!("{dir}/terraform.tfvars"), variables);
}
