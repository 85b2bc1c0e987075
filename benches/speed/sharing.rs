//! Data that many units share: a catalogue of services, or a hub's map of outputs.

use serde_json::{Value, json};

use crate::measure::{
    FORGET, NO_CHANGES, TFGRAPH, Timing, growth_row, project, repeated, row, tfgraph, time,
};
use crate::support::{Project, data, module, output, stack, variable};

/// As JSON, which is YAML too. An entry has about 120 bytes.
pub fn catalogue(entries: usize) -> String {
    let entry = |at| {
        let fields = json!({"name": format!("service-{at}"), "port": at, "tags": {"team": "platform", "tier": "web"}, "cidrs": ["10.0.0.0/24", "10.0.1.0/24"]});
        (format!("s{at}"), fields)
    };
    Value::from_iter((0..entries).map(entry)).to_string()
}

fn takes_v() -> String {
    variable("v", &[]) + &output("var.v")
}

fn run(p: &Project, prepare: &str, args: &str) -> Timing {
    repeated(p, 3, prepare, &format!("{TFGRAPH} {args}"))
}

/// A script answers the plans that fill the cache.
fn no_op(p: &Project) -> Timing {
    p.before_each("init", "exit 0");
    p.before_each("plan", NO_CHANGES);
    tfgraph(p, "build --engine tofu", "planned");
    tfgraph(p, "build", "cached");
    run(p, "true", "build")
}

fn terragrunt_catalogue(p: &Project, units: usize, entries: usize) -> Timing {
    p.write("c.yaml", catalogue(entries));
    p.write("root.hcl", "locals { c = yamldecode(file(\"${get_parent_terragrunt_dir()}/c.yaml\")) }\ninputs = { v = local.c.s0.name }\n");
    for at in 0..units {
        p.write(
            &format!("s{at}/terragrunt.hcl"),
            "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n",
        );
        p.write(&format!("s{at}/main.tf"), takes_v());
    }
    no_op(p)
}

fn hub_with(p: &Project, units: usize, entries: usize) -> Timing {
    p.write("stacks/hub/main.tf", output("jsondecode(file(\"c.json\"))"));
    p.write("stacks/hub/c.json", catalogue(entries));
    p.write("Buildfile", stack("hub", &[]));
    tfgraph(p, "apply --auto-approve", "1 applied");
    tfgraph(p, "build --engine tofu", "hub");
    for at in 0..units {
        p.append(
            "Buildfile",
            stack(
                &format!("s{at}"),
                &[&format!(
                    "inputs = {{ v = stack.hub.o.s{}.name }}",
                    at % entries
                )],
            ),
        );
        p.write(&format!("stacks/s{at}/main.tf"), takes_v());
    }
    no_op(p)
}

fn decoders(p: &Project, units: usize) -> Timing {
    p.write("c.yaml", catalogue(5 * units));
    for at in 0..units {
        p.write(
            &format!("s{at}/main.tf"),
            output(&format!("yamldecode(file(\"../c.yaml\")).s{at}.name")),
        );
    }
    run(p, FORGET, "list")
}

fn layer(p: &Project, units: usize) -> Timing {
    p.write("tfvars/base.tfvars", format!("v = {}\n", catalogue(units)));
    p.write("Buildfile", "");
    for at in 0..units {
        p.write(
            &format!("stacks/s{at}/main.tf"),
            variable("v", &[]) + &output(&format!("var.v.s{at}.name")),
        );
    }
    run(p, FORGET, "check")
}

fn looping_root(p: &Project, units: usize) -> Timing {
    p.write("c.yaml", catalogue(units));
    let locals = "locals {\n c = yamldecode(file(\"${get_parent_terragrunt_dir()}/c.yaml\"))\n ports = { for name, it in local.c : name => it.port }\n}\n";
    p.write(
        "root.hcl",
        locals.to_owned() + "inputs = { v = merge(local.ports, { ssh = 22 }), all = local.c }\n",
    );
    for at in 0..units {
        p.write(
            &format!("s{at}/terragrunt.hcl"),
            "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n",
        );
        p.write(
            &format!("s{at}/main.tf"),
            variable("v", &["type = map(number)"]) + &output("var.v.ssh"),
        );
    }
    run(p, FORGET, "list")
}

fn indexed_local(p: &Project, entries: usize) -> Timing {
    p.write("c.json", catalogue(entries));
    p.write("modules/m/main.tf", takes_v());
    let tenants = "stack \"t\" {\n for_each = local.c\n source = \"modules/m\"\n inputs = { v = local.c[each.key].name }\n}\n";
    p.write(
        "Buildfile",
        "locals { c = jsondecode(file(\"c.json\")) }\n".to_owned() + tenants,
    );
    run(p, FORGET, "list")
}

fn template_loop(p: &Project, entries: usize) -> Timing {
    p.write("c.json", catalogue(entries));
    p.write(
        "t.j2",
        "{% for k in local.c %}{{ local.c[k].name }}\n{% endfor %}",
    );
    p.write("Buildfile", "locals { c = jsondecode(file(\"c.json\")) }\ntemplate \"t\" {\n source = \"t.j2\"\n output = \"t.cfg\"\n}\n");
    run(p, "rm -rf .tfgraph t.cfg", "render")
}

fn typed_map(p: &Project, entries: usize) -> Timing {
    let kind = "type = map(object({ name = string, port = number, tags = map(string), cidrs = list(string) }))";
    p.write("app/c.json", catalogue(entries));
    let call = module(
        "m",
        "../modules/m",
        &["for_each = local.c", "name = each.key", "all = local.c"],
    );
    p.write(
        "app/main.tf",
        "locals { c = jsondecode(file(\"c.json\")) }\n".to_owned() + &call,
    );
    p.write(
        "modules/m/main.tf",
        variable("name", &[]) + &variable("all", &[kind]) + &data("x", "var.all[var.name].name"),
    );
    run(p, FORGET, "list")
}

fn inspected(p: &Project, entries: usize) -> Timing {
    p.write("app/c.json", catalogue(entries));
    p.write("app/main.tf", "resource \"terraform_data\" \"x\" {\n for_each = jsondecode(file(\"c.json\"))\n input = each.value.name\n}\n");
    run(p, FORGET, "inspect app resource --json")
}

/// The same units with one entry, and with 5,000.
pub fn overhead() {
    let [few, many] =
        [1, 5000].map(|entries| terragrunt_catalogue(&project(), 1000, entries).seconds);
    overhead_row("1,000 Terragrunt units with a catalogue", few, many);
    let [few, many] = [1, 5000].map(|entries| hub_with(&project(), 1000, entries).seconds);
    overhead_row("1,000 readers of a hub", few, many);
}

fn overhead_row(work: &str, few: f64, many: f64) {
    let measured = format!("{}; {:.2}× that with one entry", time(many), many / few);
    row(
        &format!("No-op, {work} of 5,000 entries"),
        measured,
        "at most 1.5×",
        many / few <= 1.5,
    );
}

/// Makes an input of some size, and measures a command on it.
type Shape = fn(&Project, usize) -> Timing;

pub fn growth() {
    let shapes: [(&str, usize, Shape); 9] = [
        (
            "No-op, Terragrunt units whose root decodes 5 entries for each",
            1000,
            |p, units| terragrunt_catalogue(p, units, 5 * units),
        ),
        (
            "No-op, readers of a hub's map with 20 entries for each",
            500,
            |p, units| hub_with(p, units, 20 * units),
        ),
        (
            "`list`, stacks that decode one file with 5 entries for each",
            500,
            decoders,
        ),
        (
            "`check`, stacks with one layer that has an entry for each",
            1000,
            layer,
        ),
        (
            "`list`, Terragrunt units whose root has a `for` and a `merge` over an entry for each",
            1000,
            looping_root,
        ),
        ("`list`, stacks that index a local", 3000, indexed_local),
        (
            "`render`, a loop that indexes a local",
            10_000,
            template_loop,
        ),
        (
            "`list`, module instances that get one typed map",
            6000,
            typed_map,
        ),
        (
            "`inspect --json`, instances of a `for_each`",
            10_000,
            inspected,
        ),
    ];
    for (work, size, measure) in shapes {
        let [small, large] = [size / 10, size].map(|size| measure(&project(), size));
        growth_row(&format!("{work}: {size}"), small, large);
    }
}
