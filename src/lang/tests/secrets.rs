//! Where secrets can go.

use std::collections::{BTreeMap, BTreeSet};

use super::{Project, Value};
use crate::lang::Flavor;

const ROOT: &str = r#"
variable "key" { sensitive = true }
variable "credential" {}
data "terraform_remote_state" "up" { backend = "local" }
locals { both = { open = "x", closed = base64encode(var.key) } }
module "m" {
  source   = "../m"
  for_each = toset(["a"])
  given    = local.both
}
module "far" {
  source = "acme/far/aws"
  given  = var.credential
}
resource "terraform_data" "first" {
  input            = data.terraform_remote_state.up.outputs.password
  triggers_replace = data.terraform_remote_state.up.outputs.host
}
resource "x_y" "second" {
  echoed = terraform_data.first.output
  by_id  = terraform_data.first.id
  ended  = nonsensitive(var.key)
  broken = [{}.missing, var.key][2]
  dynamic "rule" {
    for_each = [var.key]
    content { text = rule.value }
  }
  connection { password = var.key }
}
output "computed" { value = x_y.second.rendered }
output "far" { value = module.far.o }
output "id" { value = x_y.second.id }
"#;
const MODULE: &str = r#"
variable "given" {}
resource "x_y" "inner" {
  open     = var.given.open
  password = var.given.closed
}
"#;

#[test]
fn secrets_are_followed_through_states_modules_and_resources() {
    let project = Project::new(&[("stack/a.tf", ROOT), ("m/a.tf", MODULE)]);
    let values = [
        ("key", Value::string("k")),
        ("credential", Value::string("c")),
    ];
    let names = |names: &[&str]| BTreeSet::from_iter(names.iter().map(ToString::to_string));
    let outputs = BTreeMap::from([(
        "data.terraform_remote_state.up".into(),
        names(&["password"]),
    )]);
    let places = project.deploy(Flavor::Tofu, &values, |it| {
        it.secret_places(
            &names(&["credential"]),
            outputs,
            Vec::new(),
            Default::default(),
            &Default::default(),
        )
    });
    let expected = [
        ("data.terraform_remote_state.up", names(&["outputs"])),
        ("module.m.x_y.inner", names(&["password"])),
        ("terraform_data.first", names(&["input", "output"])),
        (
            "x_y.second",
            names(&["broken", "echoed", "provisioner", "rule"]),
        ),
    ];
    assert_eq!(
        places.attributes,
        expected
            .map(|(address, names)| (address.to_owned(), names))
            .into()
    );
    assert_eq!(places.outputs, names(&["computed", "far"]));
    assert!(
        places.hides("module.far.x_y.any", "any") && !places.hides("module.farther.x_y.any", "any")
    );
    assert!(places.hides("x_y.second", "rendered") && !places.hides("x_y.second", "by_id"));
}
