//! What tfgraph itself spends on changing states. Its cost must grow linearly.

use serde_json::{Value, json};

use crate::measure::{project, row, tfgraph, time};
use crate::support::{data, stack, tool};

/// Stands in for the engine: a unit without a state has one resource to create.
const ENGINE: &str = r#"case $1 in
version) exec "$REAL_ENGINE" "$@" ;;
plan)
  for word; do case $word in -out=*) out=${word#-out=} ;; esac; done
  if [ -s terraform.tfstate ]; then echo 'No changes.'; exit; fi
  echo plan >"$out"; echo 'Plan: 1 to add, 0 to change, 0 to destroy.' ;;
show) cat "$SCRATCH/plan.json" ;;
apply) cp "$SCRATCH/state.json" terraform.tfstate ;;
esac
"#;

fn state(instances: impl Iterator<Item = Value>) -> String {
    let provider = "provider[\"terraform.io/builtin/terraform\"]";
    let instances = Vec::from_iter(instances);
    let resource = json!({"mode": "managed", "type": "terraform_data", "name": "x", "provider": provider, "instances": instances});
    json!({"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "l", "resources": [resource]}).to_string()
}

fn report_growth(work: &str, small: f64, large: f64) {
    let measured = format!("{} ({:.1}× a tenth of that)", time(large), large / small);
    row(work, measured, "at most 12×", large <= 12.0 * small);
}

fn apply_half_new(units: usize) -> f64 {
    let mut p = project();
    let change = json!({"actions": ["create"], "before": null, "after": {}});
    let resource = json!({"address": "terraform_data.x", "mode": "managed", "type": "terraform_data", "name": "x", "change": change});
    p.write(
        "../plan.json",
        json!({"format_version": "1.2", "resource_changes": [resource]}).to_string(),
    );
    let applied = state([json!({"attributes": {"id": "1"}})].into_iter());
    p.write("../state.json", &applied);
    p.script("../stand-in/tofu", ENGINE);
    p.set("REAL_ENGINE", tool("tofu").to_str().unwrap());
    p.set(
        "TFGRAPH_ENGINE",
        &format!("{}/stand-in/tofu", p.scratch.display()),
    );
    for unit in 0..units {
        p.write(&format!("s{unit}/main.tf"), data("x", &unit.to_string()));
        if unit % 2 == 0 {
            p.write(&format!("s{unit}/terraform.tfstate"), &applied);
        }
    }
    tfgraph(
        &p,
        "apply --auto-approve",
        &format!("{0} applied, {0} unchanged", units / 2),
    )
}

pub fn apply() {
    let [small, large] = [100, 1000].map(apply_half_new);
    report_growth("`apply`, 1,000 units, half of them new", small, large);
}

fn work_out_a_move(instances: usize) -> f64 {
    let p = project();
    let block = "moved {\nfrom = \"app\"\nto = \"net\"\nresources = { \"terraform_data.x\" = \"terraform_data.x\" }\n}\n";
    p.write("Buildfile", stack("app", &[]) + &stack("net", &[]) + block);
    p.write("stacks/app/main.tf", data("keep", "1"));
    p.write("stacks/net/main.tf", data("x", "1"));
    let instance = |at: usize| json!({"index_key": at, "attributes": {"id": at.to_string()}});
    p.write(
        "stacks/app/terraform.tfstate",
        state((0..instances).map(instance)),
    );
    tfgraph(&p, "explain net", "net")
}

pub fn large_move() {
    let [small, large] = [2000, 20_000].map(work_out_a_move);
    report_growth("Working out a move of 20,000 instances", small, large);
}
