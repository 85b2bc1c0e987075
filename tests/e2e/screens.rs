//! The main screens, as a person sees them. After a change that is meant, `cargo insta review`
//! renews them.

use insta::assert_snapshot;
use regex::Regex;

use crate::support::*;

const NETWORK: &str = "stacks/network/main.tf";
const APP: &str = "stacks/app/main.tf";

/// What differs from run to run, and what stands for it.
const VARYING: [(&str, &str); 5] = [
    (r"(?m)^tofu [0-9.]+", "[ENGINE]"),
    // A unit's time is shown only if it is long enough.
    (r"(?m)   [0-9.]+m?s$", ""),
    (r"\b[0-9]+(\.[0-9])?m?s\b", "[TIME]"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[ID]"),
    (r"(?m) +$", ""),
];

/// Runs tfgraph, and gives its status and both of its streams.
fn screen(p: &Project, args: &str) -> String {
    let Finished {
        status,
        stdout,
        stderr,
    } = p.attempt(args);
    let mut text = format!("status {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
        .replace(p.scratch.to_str().unwrap(), "[SCRATCH]");
    for (pattern, word) in VARYING {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, word)
            .into_owned();
    }
    text.trim_end().to_owned()
}

/// Its units form a chain and have one resource each, so progress comes in one order.
fn project() -> Project {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        r#"
        env "dev" {}

        stack "network" {
          source            = "stacks/network"
          protect_resources = ["terraform_data.vpc"]
        }

        stack "app" {
          source = "stacks/app"
          inputs = { subnet = stack.network.subnet }
        }

        stack "mesh" {
          source = "stacks/mesh"
          inputs = { address = stack.app.address }
        }
        "#,
    );
    p.write(
        NETWORK,
        r#"
        resource "terraform_data" "vpc" {
          input = "10.0.0.0/16"
        }

        output "subnet" {
          value = terraform_data.vpc.output
        }
        "#,
    );
    p.write(
        APP,
        r#"
        variable "subnet" {
          type = string
        }

        resource "terraform_data" "web" {
          input = cidrhost(var.subnet, 5)
        }

        output "address" {
          value = terraform_data.web.output
        }
        "#,
    );
    p.write(
        "stacks/mesh/main.tf",
        r#"
        variable "address" {
          type = string
        }

        resource "terraform_data" "route" {
          for_each = toset([var.address])
        }
        "#,
    );
    p
}

#[test]
fn a_first_build_and_a_cached_one() {
    let p = project();
    assert_snapshot!(screen(&p, "build"), @r"
    status 0
    --- stdout
    [ENGINE] · 3 units

      + network@dev   1 to add   no earlier plan
          + terraform_data.vpc
      + app@dev       1 to add   no earlier plan, network@dev.subnet is known after apply   speculative
          + terraform_data.web
      … mesh@dev      deferred   waits for app@dev.address: the engine needs it for the `count` or `for_each` at stacks/mesh/main.tf:6

    2 planned, 1 deferred in [TIME]
    Next: tfgraph show network@dev · tfgraph apply
    --- stderr
    [network@dev] init
    [network@dev] plan
    [network@dev] planned (1/3)
    [app@dev] init
    [app@dev] plan
    [app@dev] planned (2/3)
    [mesh@dev] init
    [mesh@dev] plan
    [mesh@dev] deferred (3/3)
    ");
    assert_snapshot!(screen(&p, "build"), @r"
    status 0
    --- stdout
    [ENGINE] · 3 units

      + network@dev   1 to add   cached [TIME] ago
          + terraform_data.vpc
      + app@dev       1 to add   speculative   cached [TIME] ago
          + terraform_data.web
      … mesh@dev      deferred   waits for app@dev.address: the engine needs it for the `count` or `for_each` at stacks/mesh/main.tf:6

    1 deferred, 2 cached (oldest [TIME]) in [TIME]
    Next: tfgraph show network@dev · tfgraph apply
    --- stderr
    [mesh@dev] plan
    [mesh@dev] deferred (3/3)
    ");
}

#[test]
fn a_build_after_an_edit_and_its_explanation() {
    let p = project();
    p.apply("");
    p.run("build");
    p.replace(NETWORK, "10.0.0.0/16", "10.1.0.0/16");
    assert_snapshot!(screen(&p, "explain network@dev"), @r"
    status 0
    --- stdout
    network@dev is dirty
      stacks/network/main.tf changed

    unit
      stacks/network runs in a private mirror
      its state is stacks/network/terraform.tfstate.d/dev/terraform.tfstate

    inputs: configuration
      stacks/network/main.tf

    inputs: state
      the state's address
      the state

    inputs: tools
      the engine

    where its settings are set
      protect_resources: Buildfile:5
      source: Buildfile:4
    --- stderr
    ");
    assert_snapshot!(screen(&p, "build"), @r"
    status 0
    --- stdout
    [ENGINE] · 3 units

      ~ network@dev   1 to change   stacks/network/main.tf changed
          ~ terraform_data.vpc
      ~ app@dev       1 to change   var.subnet changed, network@dev.subnet is known after apply   speculative
          ~ terraform_data.web
      … mesh@dev      deferred      waits for app@dev.address: the engine needs it for the `count` or `for_each` at stacks/mesh/main.tf:6

    2 planned, 1 deferred in [TIME]
    Next: tfgraph show network@dev · tfgraph apply
    --- stderr
    [network@dev] plan
    [network@dev] planned (1/3)
    [app@dev] init
    [app@dev] plan
    [app@dev] planned (2/3)
    [mesh@dev] init
    [mesh@dev] plan
    [mesh@dev] deferred (3/3)
    ");
}

#[test]
fn list_and_graph() {
    let p = project();
    assert_snapshot!(screen(&p, "list"), @r"
    status 0
    --- stdout
    app@dev      stacks/app  needs network@dev
    mesh@dev     stacks/mesh  needs app@dev
    network@dev  stacks/network
    --- stderr
    ");
    assert_snapshot!(screen(&p, "graph"), @r"
    status 0
    --- stdout
    network@dev
    app@dev
      ← network@dev: `inputs` read network@dev.subnet (Buildfile:10)
    mesh@dev
      ← app@dev: `inputs` read app@dev.address (Buildfile:15)
    --- stderr
    ");
}

#[test]
fn an_apply() {
    let p = project();
    assert_snapshot!(screen(&p, "apply --auto-approve app"), @r#"
    status 0
    --- stdout

    ── network@dev ──
    OpenTofu used the selected providers to generate the following execution
    plan. Resource actions are indicated with the following symbols:
      + create

    OpenTofu will perform the following actions:

      # terraform_data.vpc will be created
      + resource "terraform_data" "vpc" {
          + id     = (known after apply)
          + input  = "10.0.0.0/16"
          + output = (known after apply)
        }

    Plan: 1 to add, 0 to change, 0 to destroy.

    Changes to Outputs:
      + subnet = (known after apply)

    The state of network@dev is EMPTY (stacks/network/terraform.tfstate.d/dev/terraform.tfstate), so everything in it will be created.

    ── app@dev ──
    OpenTofu used the selected providers to generate the following execution
    plan. Resource actions are indicated with the following symbols:
      + create

    OpenTofu will perform the following actions:

      # terraform_data.web will be created
      + resource "terraform_data" "web" {
          + id     = (known after apply)
          + input  = "10.0.0.5"
          + output = (known after apply)
        }

    Plan: 1 to add, 0 to change, 0 to destroy.

    Changes to Outputs:
      + address = (known after apply)

    The state of app@dev is EMPTY (stacks/app/terraform.tfstate.d/dev/terraform.tfstate), so everything in it will be created.
    [ENGINE] · 2 units

      ✓ network@dev   applied: 1 to add
          + terraform_data.vpc
          note: its state was EMPTY: stacks/network/terraform.tfstate.d/dev/terraform.tfstate
      ✓ app@dev       applied: 1 to add
          + terraform_data.web
          note: its state was EMPTY: stacks/app/terraform.tfstate.d/dev/terraform.tfstate

    2 applied in [TIME]
    --- stderr
    [network@dev] init
    [network@dev] plan
    [network@dev] apply
    [network@dev] terraform_data.vpc: Creating...
    [network@dev] terraform_data.vpc: Creation complete after [TIME] [id=[ID]]
    [network@dev] Apply complete! Resources: 1 added, 0 changed, 0 destroyed.
    [network@dev] applied (1/2)
    [app@dev] init
    [app@dev] plan
    [app@dev] apply
    [app@dev] terraform_data.web: Creating...
    [app@dev] terraform_data.web: Creation complete after [TIME] [id=[ID]]
    [app@dev] Apply complete! Resources: 1 added, 0 changed, 0 destroyed.
    [app@dev] applied (2/2)
    "#);
}

#[test]
fn a_guards_refusal() {
    let p = project();
    p.apply("network");
    p.replace(NETWORK, "\"vpc\"", "\"main\"");
    p.replace(NETWORK, ".vpc.", ".main.");
    assert_snapshot!(screen(&p, "apply --auto-approve network"), @r#"
    status 1
    --- stdout
    [ENGINE] · 1 unit

      ✗ network@dev   failed   see below

    1 failed in [TIME]
    --- stderr
    [network@dev] plan
    [network@dev] failed (1/1)
    error: network@dev: this would destroy or replace what `protect_resources` names: terraform_data.vpc
     --> Buildfile:3:1
      |
    3 | stack "network" {
      | ^^^^^^^^^^^^^^^
    hint: pass `--allow-destroy` to `tfgraph apply` or `destroy` if that is meant
    "#);
}

#[test]
fn an_error_with_its_source() {
    let p = project();
    p.replace("Buildfile", "network.subnet", "network.subnte");
    assert_snapshot!(screen(&p, "build"), @r"
    status 1
    --- stdout
    [ENGINE] · 1 unit

      + network@dev   1 to add   no earlier plan
          + terraform_data.vpc
      ✗ app@dev       failed     see below
      ⊘ mesh@dev      blocked    app@dev failed

    1 failed, 1 blocked, 1 planned in [TIME]
    --- stderr
    [network@dev] init
    [network@dev] plan
    [network@dev] planned (1/3)
    error: app@dev: stack `network` has no output `subnte`
      --> Buildfile:10:23
       |
    10 |   inputs = { subnet = stack.network.subnte }
       |                       ^^^^^^^^^^^^^^^^^^^^
    hint: did you mean `subnet`?
    ");
}

#[test]
fn check() {
    let p = project();
    p.append(APP, variable("size", &["type = number"]));
    assert_snapshot!(screen(&p, "check app"), @r#"
    status 1
    --- stdout
    error: missing_value: required variable `size` has no value
      --> stacks/app/main.tf:12:1
       |
    12 | variable "size" {
       | ^^^^^^^^^^^^^^^
      in app@dev
    hint: set it in a .tfvars file, in the stack's `inputs`, or with -var size=…

    warning: missing_required_version: the stack does not say which versions of the engine it works with
     --> stacks/app/main.tf:1:1
      |
    1 | variable "subnet" {
      | ^^^^^^^^^^^^^^^^^^^
      in app@dev
    hint: set `required_version` in a `terraform` block

    warning: unused_variable: variable `size` is never used
      --> stacks/app/main.tf:12:1
       |
    12 | variable "size" {
       | ^^^^^^^^^^^^^^^
      in app@dev

    1 error, 2 warnings in 1 unit
    --- stderr
    "#);
}

#[test]
fn drift() {
    let p = project();
    let page = p.scratch.join("page.txt");
    p.write(
        "stacks/app/page.tf",
        format!(
            "resource \"local_file\" \"page\" {{\n  filename = \"{}\"\n  content = \"hello\"\n}}\n",
            page.display()
        ),
    );
    p.apply("");
    p.remove("../page.txt");
    assert_snapshot!(screen(&p, "drift"), @r"
    status 2
    --- stdout
    [ENGINE] · 3 units

      ! app@dev   1 drifted; 1 to add   the state changed
          ! local_file.page was deleted outside
          + local_file.page

    3 planned in [TIME]
    --- stderr
    [network@dev] plan
    [network@dev] planned (1/3)
    [app@dev] plan
    [app@dev] planned (2/3)
    [mesh@dev] plan
    [mesh@dev] planned (3/3)
    ");
}
