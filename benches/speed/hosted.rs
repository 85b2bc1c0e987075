//! Dirty units with the AWS provider, whose cloud is 100 ms away.

use std::time::Instant;

use crate::engines::{PLAN, terragrunt};
use crate::latency::{LATENCY, point_at};
use crate::measure::{against, median, once, project, row, tfgraph};
use crate::support::{Moto, Project, repository, tool};

const ROUNDS: usize = 3;

fn on_aws(moto: &Moto) -> Project {
    let mut p = project();
    point_at(&mut p, moto);
    p.set(
        "TF_CLI_CONFIG_FILE",
        repository(".tools/aws/terraformrc").to_str().unwrap(),
    );
    p
}

/// Ten roles, under two configurations of the provider.
fn write_stack(p: &Project, name: &str, edited: &str) {
    let policy = r#"jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }] })"#;
    let mut code = "provider \"aws\" { region = \"us-east-1\" }\nprovider \"aws\" {\n alias = \"west\"\n region = \"us-west-2\"\n}\n".to_owned();
    for at in 0..10 {
        let (provider, description) = (
            ["aws", "aws.west"][at % 2],
            if at == 0 { edited } else { "unedited" },
        );
        code += &format!(
            "resource \"aws_iam_role\" \"r{at}\" {{\n provider = {provider}\n name = \"r{at}\"\n description = \"{description}\"\n assume_role_policy = {policy}\n}}\n"
        );
    }
    p.write(&format!("{name}/main.tf"), code);
}

pub fn one_edit() {
    let moto = Moto::start();
    let p = on_aws(&moto);
    write_stack(&p, "s", "applied");
    tfgraph(&p, "apply --auto-approve", "1 applied");
    tfgraph(&p, "build", "1 planned");
    let by_hand = p.clone("by-hand");
    write_stack(&by_hand, "s", "edited");
    once(&by_hand, tool("tofu"), "-chdir=s init");
    moto.front.set_latency(LATENCY);
    let pair = |round| {
        write_stack(&p, "s", &format!("edit {round}"));
        (
            tfgraph(&p, "build", "1 planned"),
            once(&by_hand, tool("tofu"), "-chdir=s plan -lock=false").0,
        )
    };
    let (ours, engine) = (0..ROUNDS).map(pair).unzip();
    let (ours, engine) = (median(ours), median(engine));
    row(
        "One edit of 10 AWS resources, fully planned",
        against(ours, "`tofu plan`", engine),
        "3× as fast",
        engine / ours >= 3.0,
    );

    let mut watch = p.spawn("watch --json");
    watch.json_line(1);
    let save = |round| {
        let saved = Instant::now();
        write_stack(&p, "s", &format!("save {round}"));
        assert_eq!(watch.json_line(round + 2)["units"][0]["status"], "planned");
        saved.elapsed().as_secs_f64()
    };
    let ours = median((0..ROUNDS).map(save).collect());
    row(
        "The same in `watch`, from the save",
        against(ours, "`tofu plan`", engine),
        "5× as fast",
        engine / ours >= 5.0,
    );
}

pub fn many_units() {
    const UNITS: usize = 20;
    let moto = Moto::start();
    let first = on_aws(&moto);
    write_stack(&first, "s", "applied");
    tfgraph(&first, "apply --auto-approve", "1 applied");
    moto.front.set_latency(LATENCY);
    // Each has a home of its own, and so no package and no schema.
    let tree = || {
        let p = on_aws(&moto);
        for unit in 0..UNITS {
            write_stack(&p, &format!("s{unit}"), "edited");
            p.write(&format!("s{unit}/terragrunt.hcl"), "");
            p.write(
                &format!("s{unit}/.terraform.lock.hcl"),
                first.read("s/.terraform.lock.hcl"),
            );
            let state = p.scratch.join(format!("s{unit}.tfstate"));
            std::fs::copy(first.path("s/terraform.tfstate"), &state).unwrap();
            p.write(
                &format!("s{unit}/backend.tf"),
                crate::support::backend("local", &[&format!("path = {state:?}")]),
            );
        }
        p
    };
    let ours = tfgraph(&tree(), "build", &format!("{UNITS} planned"));
    let theirs = terragrunt(&tree(), "", PLAN);
    row(
        "20 such units on a new machine",
        against(ours, "Terragrunt", theirs),
        "5× as fast",
        theirs / ours >= 5.0,
    );
}
