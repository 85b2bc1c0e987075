//! Work that needs no engine, with nothing cached.

use crate::measure::{FORGET, TFGRAPH, against, once, project, repeated, row, tfgraph, time};
use crate::monorepo::{State, stack, write, write_for_terragrunt};
use crate::same_tree::terragrunt_find;
use crate::support::tool;

pub fn graph() {
    let (p, theirs) = (project(), project());
    write(&p, 1000, &State::Beside);
    write_for_terragrunt(&theirs, 1000, &State::Beside);
    p.commit();
    p.write(&format!("{}/boot.sh", stack(504)), "edited\n");
    assert_eq!(p.units("list --since main").len(), 1);
    let terragrunt = terragrunt_find(&theirs);
    for command in ["graph", "list --since main"] {
        let ours = repeated(&p, 7, FORGET, &format!("{TFGRAPH} {command}")).seconds;
        let work = format!("`{command}`, 1,000 units, nothing cached");
        row(
            &work,
            against(ours, "`terragrunt find --dag --dependencies`", terragrunt),
            "3× as fast",
            terragrunt / ours >= 3.0,
        );
    }
}

pub fn check() {
    let p = project();
    write(&p, 200, &State::Beside);
    let ours = repeated(&p, 10, FORGET, &format!("{TFGRAPH} check")).seconds;
    let (tflint, _) = once(&p, tool("tflint"), "--recursive --force");
    row(
        "`check`, 200 units, nothing cached",
        against(ours, "`tflint --recursive`", tflint),
        "50× as fast",
        tflint / ours >= 50.0,
    );
}

pub fn templates() {
    let p = project();
    let block = |n| {
        format!("template \"t{n}\" {{\n  source = \"t/{n}.j2\"\n  output = \"out/{n}.cfg\"\n}}\n")
    };
    p.write(
        "Buildfile",
        "locals { net = \"10.0.0.0/16\" }\n".to_owned() + &(0..5000).map(block).collect::<String>(),
    );
    (0..50).for_each(|part| p.write(&format!("parts/{part}.j2"), "timeout 30s\n"));
    let servers =
        "{% for n in range(20) %}server s{{ n }} {{ cidrhost(local.net, n) }}:80\n{% endfor %}";
    (0..5000).for_each(|n| {
        p.write(
            &format!("t/{n}.j2"),
            format!("# {n}\n{{% include \"parts/{}.j2\" %}}{servers}", n % 50),
        )
    });
    let cold = repeated(&p, 5, "rm -rf .tfgraph out", &format!("{TFGRAPH} render")).seconds;
    p.write("parts/7.j2", "timeout 60s\n");
    let edit = tfgraph(&p, "render", "100 built, 4900 cached");
    let measured = format!(
        "{}; after an edit of one include, only its 100 readers, in {}",
        time(cold),
        time(edit)
    );
    row(
        "`render`, 5,000 templates, nothing cached",
        measured,
        "under 2 s",
        cold < 2.0,
    );
}
