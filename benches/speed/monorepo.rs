//! One monorepo of any size, written for tfgraph, Terragrunt and ninja.
//!
//! Its stacks form columns of five, in which each reads the one above it and that one's neighbour.
//! A stack has ten files, uses the `random` and `null` providers, and calls one of ten modules. Each
//! takes an entry of one catalogue. The first is also a hub, whose map the others of its row read.
//! The code of two stacks differs only where no state shows it, so one column that is really applied
//! gives the states of all.

use std::path::PathBuf;

use crate::measure::{NO_CHANGES, project, tfgraph};
use crate::sharing::catalogue;
use crate::support::{Moto, Project, S3, tool};

const DEPTH: usize = 5;
const HUB: usize = 0;
const ENTRIES_FOR_EACH_UNIT: usize = 5;

fn reads_hub(unit: usize) -> bool {
    unit != HUB && unit.is_multiple_of(DEPTH)
}

pub enum State<'a> {
    /// No backend.
    Beside,
    /// In a directory outside the clone.
    At(PathBuf),
    S3(&'a S3),
    Moto(&'a Moto),
    /// Any `terraform` block, by the state's name.
    Block(&'a dyn Fn(&str) -> String),
}

pub fn stack(unit: usize) -> String {
    format!("stacks/s{unit}")
}

fn upstreams(unit: usize, units: usize) -> Vec<usize> {
    match unit % DEPTH {
        0 => Vec::new(),
        _ => vec![
            unit - 1,
            if unit + DEPTH <= units {
                unit + DEPTH - 1
            } else {
                unit % DEPTH - 1
            },
        ],
    }
}

const VERSIONS: &str = r#"terraform {
  required_version = ">= 1.5"
  required_providers {
    random = { source = "hashicorp/random", version = "~> 3.6" }
    null   = { source = "hashicorp/null", version = "~> 3.2" }
  }
}
"#;

const MODULE: &str = r#"variable "instances" { type = number }
variable "settings" { type = map(string) }

resource "random_id" "cluster" { byte_length = 8 }

resource "null_resource" "node" {
  count    = var.instances
  triggers = merge(var.settings, { cluster = random_id.cluster.hex })
}

output "id" { value = random_id.cluster.hex }
"#;

const VARIABLES: &str = r#"variable "instances" { type = number }
variable "service" { type = string }

variable "upstream" {
  type    = list(string)
  default = []
}
"#;

fn stack_files(
    unit: usize,
    state: &State,
    modules: &str,
    lock_file: &str,
) -> [(&'static str, String); 10] {
    let main = format!(
        r#"locals {{
  label_{unit} = "${{var.service}}-{unit}"
}}

module "cluster" {{
  source    = "{modules}/m{}"
  instances = var.instances
  settings = {{
    upstream = join(",", var.upstream)
    tier     = jsondecode(file("${{path.module}}/settings.json")).tier
    boot     = filesha256("${{path.module}}/boot.sh")
    policy   = templatefile("${{path.module}}/policy.tftpl", {{ instances = var.instances }})
  }}
}}
"#,
        unit % 10
    );
    let mut outputs = format!(
        "output \"id\" {{\n  description = \"The id of cluster {unit}\"\n  value       = module.cluster.id\n}}\n"
    );
    if unit == HUB {
        outputs += "output \"services\" { value = yamldecode(file(\"services.yaml\")) }\n";
    }
    let backend = match state {
        State::Beside => String::new(),
        State::At(dir) => format!(
            "terraform {{\n  backend \"local\" {{\n    path = \"{}/s{unit}.tfstate\"\n  }}\n}}\n",
            dir.display()
        ),
        State::S3(server) => server.backend(&format!("s{unit}.tfstate")),
        State::Moto(server) => server.backend(S3::BUCKET, &format!("s{unit}.tfstate"), &[]),
        State::Block(block) => block(&format!("s{unit}.tfstate")),
    };
    [
        ("main.tf", main),
        ("versions.tf", VERSIONS.into()),
        (
            "variables.tf",
            format!("# The inputs of stack {unit}.\n{VARIABLES}"),
        ),
        ("outputs.tf", outputs),
        ("backend.tf", backend),
        (
            "terraform.tfvars",
            format!("instances = 2 # for team {unit}\n"),
        ),
        (
            "settings.json",
            format!("{{\"tier\": \"basic\", \"owner\": \"team-{unit}\"}}\n"),
        ),
        ("boot.sh", "echo booting\n".into()),
        ("policy.tftpl", "allow ${instances}\n".into()),
        (".terraform.lock.hcl", lock_file.into()),
    ]
}

fn write_catalogues(p: &Project, units: usize) {
    p.write("catalogue.yaml", catalogue(ENTRIES_FOR_EACH_UNIT * units));
    p.write(&format!("{}/services.yaml", stack(HUB)), catalogue(units));
}

fn write_stacks(p: &Project, units: usize, state: &State, modules: &str) {
    let sample = project();
    sample.write("versions.tf", VERSIONS);
    sample.by_hand(".", "version");
    let lock_file = sample.read(".terraform.lock.hcl");
    (0..10).for_each(|module| {
        p.write(
            &format!("modules/m{module}/main.tf"),
            format!("{VERSIONS}\n{MODULE}"),
        )
    });
    write_catalogues(p, units);
    for unit in 0..units {
        for (name, text) in stack_files(unit, state, modules, &lock_file) {
            p.write(&format!("{}/{name}", stack(unit)), text);
        }
    }
}

pub fn write(p: &Project, units: usize, state: &State) {
    write_stacks(p, units, state, "../../modules");
    let block = |unit| {
        let reads: Vec<_> = upstreams(unit, units)
            .iter()
            .map(|up| format!("stack.s{up}.id"))
            .collect();
        let services = match reads_hub(unit) {
            true => "stack.s0.services",
            false => "local.catalogue",
        };
        format!(
            "stack \"s{unit}\" {{\n  source = \"{}\"\n  inputs = {{ upstream = [{}], service = {services}.s{unit}.name }}\n}}\n",
            stack(unit),
            reads.join(", ")
        )
    };
    let locals = "locals { catalogue = yamldecode(file(\"catalogue.yaml\")) }\n".to_owned();
    p.write(
        "Buildfile",
        locals + &(0..units).map(block).collect::<String>(),
    );
}

/// Terragrunt runs a copy of each stack, so modules get an absolute path: that spares it a copy of
/// the whole tree.
pub fn write_for_terragrunt(p: &Project, units: usize, state: &State) {
    write_stacks(p, units, state, p.path("modules").to_str().unwrap());
    p.write("root.hcl", "locals { catalogue = yamldecode(file(\"${get_parent_terragrunt_dir()}/catalogue.yaml\")) }\n");
    for unit in 0..units {
        let ups = upstreams(unit, units);
        let block = |(n, up)| {
            format!(
                "dependency \"d{n}\" {{\n  config_path  = \"../s{up}\"\n  mock_outputs = {{ id = \"mock\" }}\n}}\n"
            )
        };
        let reads: Vec<_> = (0..ups.len())
            .map(|n| format!("dependency.d{n}.outputs.id"))
            .collect();
        let mut text = "include \"root\" {\n  path   = find_in_parent_folders(\"root.hcl\")\n  expose = true\n}\n".to_owned();
        text.extend(ups.iter().enumerate().map(block));
        let mut services = "include.root.locals.catalogue";
        if reads_hub(unit) {
            services = "dependency.hub.outputs.services";
            text += &format!(
                "dependency \"hub\" {{\n  config_path  = \"../s{HUB}\"\n  mock_outputs = {{ services = {{ s{unit} = {{ name = \"mock\" }} }} }}\n}}\n"
            );
        }
        text += &format!(
            "inputs = {{ upstream = [{}], service = {services}.s{unit}.name }}\n",
            reads.join(", ")
        );
        // Told of the backend, it reads a dependency's outputs from S3 without an engine.
        let key = format!("s{unit}.tfstate");
        let settings = match state {
            State::S3(server) => Some(server.settings(&key)),
            State::Moto(server) => Some(server.settings(S3::BUCKET, &key)),
            _ => None,
        };
        if let Some(settings) = settings {
            text += &format!(
                "remote_state {{\n  backend = \"s3\"\n  config = {{\n{settings}  }}\n}}\n"
            );
        }
        p.write(&format!("{}/terragrunt.hcl", stack(unit)), text);
    }
}

/// One edge a stack, over the same files.
pub fn write_for_ninja(p: &Project, units: usize) {
    let edge = |unit| {
        let own = stack_files(unit, &State::Beside, "", "")
            .map(|(name, _)| format!("{}/{name}", stack(unit)))
            .join(" ");
        let ups: String = upstreams(unit, units)
            .iter()
            .chain(reads_hub(unit).then_some(&HUB))
            .map(|up| format!(" ../stamps/{up}"))
            .collect();
        format!(
            "build ../stamps/{unit}: stamp {own} catalogue.yaml modules/m{}/main.tf{ups}\n",
            unit % 10
        )
    };
    p.write(
        "build.ninja",
        "builddir = ../stamps\nrule stamp\n  command = touch $out\n".to_owned()
            + &(0..units).map(edge).collect::<String>(),
    );
}

/// Applies one column, and gives every unit the state of its row. Where states cannot be copied,
/// it applies all.
pub fn apply(p: &Project, units: usize, state: &State) {
    if matches!(state, State::Moto(_) | State::Block(_)) {
        tfgraph(p, "apply --auto-approve", &format!("{units} applied"));
        return;
    }
    let column = project();
    write(&column, DEPTH, &State::Beside);
    write_catalogues(&column, units);
    tfgraph(&column, "apply --auto-approve", "5 applied");
    let hub_state = column.read(&format!("{}/terraform.tfstate", stack(HUB)));
    let mut plain: serde_json::Value = serde_json::from_str(&hub_state).unwrap();
    plain["outputs"].as_object_mut().unwrap().remove("services");
    column.write("../without-services.tfstate", plain.to_string());
    for unit in 0..units {
        let source = match reads_hub(unit) {
            true => column.path("../without-services.tfstate"),
            false => column.path(&format!("{}/terraform.tfstate", stack(unit % DEPTH))),
        };
        let text = std::fs::read_to_string(&source).unwrap();
        match state {
            State::Beside => p.write(&format!("{}/terraform.tfstate", stack(unit)), text),
            State::At(dir) => p.write(dir.join(format!("s{unit}.tfstate")).to_str().unwrap(), text),
            State::Moto(_) | State::Block(_) => unreachable!("they are applied"),
            State::S3(server) => {
                let url = format!("{}/{}/s{unit}.tfstate", server.endpoint, S3::BUCKET);
                let signing = "--aws-sigv4 aws:amz:us-east-1:s3 --user test:testsecret -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
                crate::measure::once(
                    p,
                    tool("curl"),
                    &format!("-sSf {signing} -T {} {url}", source.display()),
                );
            }
        }
    }
}

/// An applied monorepo whose cache is full. Ten thousand real plans would take an hour, so the
/// wrapper answers `init` and `plan` while the cache fills; what is measured afterwards has the
/// real engine.
pub fn primed(units: usize) -> Project {
    let mut p = project();
    let state = State::At(p.scratch.join("states"));
    write(&p, units, &state);
    apply(&p, units, &state);
    p.before_each("init", "exit 0");
    p.before_each("plan", NO_CHANGES);
    tfgraph(&p, "build --engine tofu", &format!("{units} planned"));
    tfgraph(&p, "build", &format!("{units} cached"));
    // Any engine that starts creates this file.
    p.set("TF_LOG", "error");
    p.set(
        "TF_LOG_PATH",
        p.scratch.join("engine-started").to_str().unwrap(),
    );
    p
}
