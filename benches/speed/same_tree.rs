//! Both tools on one Terragrunt repository.

use crate::engines::{PLAN, terragrunt};
use crate::measure::{TFGRAPH, against, project, repeated, row, tfgraph};
use crate::monorepo::{State, apply, write, write_for_terragrunt};

use crate::support::Project;

const UNITS: usize = 100;

const FIND: &str = "terragrunt find --dag --dependencies";

/// With an empty catalogue. With the real one and 1,000 units it had not ended after seven minutes, and held 12 GB.
pub fn terragrunt_find(p: &Project) -> f64 {
    let catalogue = p.read("catalogue.yaml");
    p.write("catalogue.yaml", "{}");
    let seconds = repeated(p, 3, "true", FIND).seconds;
    p.write("catalogue.yaml", catalogue);
    seconds
}

pub fn plans() {
    let (plain, p) = (project(), project());
    let state = State::At(plain.scratch.join("states"));
    write(&plain, UNITS, &state);
    apply(&plain, UNITS, &state);
    write_for_terragrunt(&p, UNITS, &state);
    let ours = tfgraph(&p, "build --detailed-exitcode", &format!("{UNITS} planned"));
    let theirs = terragrunt(&p, "", PLAN);
    let work = "One Terragrunt tree, 100 applied units, nothing cached";
    row(
        work,
        against(ours, "Terragrunt", theirs),
        "faster",
        ours < theirs,
    );

    let theirs = terragrunt(&p, "", PLAN);
    tfgraph(&p, "build --detailed-exitcode", &format!("{UNITS} cached"));
    let ours = repeated(&p, 30, "true", &format!("{TFGRAPH} build")).seconds;
    let work = "One Terragrunt tree, 100 units, no-op";
    row(
        work,
        against(ours, "Terragrunt", theirs),
        "1,000× as fast",
        theirs / ours >= 1000.0,
    );
}

pub fn list() {
    let p = project();
    write_for_terragrunt(&p, 1000, &State::Beside);
    assert_eq!(p.units("list").len(), 1000);
    let theirs = terragrunt_find(&p);
    for (cache, prepare) in [
        ("nothing cached", "rm -rf .tfgraph"),
        ("a second time", "true"),
    ] {
        let ours = repeated(&p, 7, prepare, &format!("{TFGRAPH} list")).seconds;
        let work = format!("One Terragrunt tree, `list` of 1,000 units, {cache}");
        row(
            &work,
            against(ours, &format!("`{FIND}`"), theirs),
            "5× as fast",
            theirs / ours >= 5.0,
        );
    }
}
