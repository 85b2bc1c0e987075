//! Work in which the engine's time counts most.

use crate::measure::{
    JOBS, NO_CHANGES, TFGRAPH, against, median_by, once, project, row, tfgraph, time,
};
use crate::monorepo::{State, apply, stack, write, write_for_terragrunt};
use crate::support::{Project, S3, repository, tool};
use crate::warm::no_op_against;

const UNITS: usize = 100;

/// With OpenTofu, Terragrunt shares a provider cache by itself.
pub fn terragrunt(p: &Project, flags: &str, command: &str) -> f64 {
    once(
        p,
        tool("terragrunt"),
        &format!("run --all --non-interactive --parallelism {JOBS} {flags} -- {command}"),
    )
    .0
}

pub const PLAN: &str = "plan -lock=false";

/// What the default of `-j` rests on.
pub fn jobs() {
    let p = project();
    write(&p, 20, &State::Beside);
    apply(&p, 20, &State::Beside);
    tfgraph(&p, "build", "20 planned");
    let times = [1, 2, 3, 4, 8].map(|jobs| {
        (
            jobs,
            once(&p, TFGRAPH, &format!("build --refresh -j {jobs}")).0,
        )
    });
    let best = times
        .iter()
        .map(|(_, seconds)| *seconds)
        .fold(f64::MAX, f64::min);
    let default = once(&p, TFGRAPH, "build --refresh").0;
    let measured = times
        .map(|(jobs, seconds)| format!("`-j {jobs}` {}", time(seconds)))
        .join(", ");
    row(
        "20 plans",
        format!("{measured}; the default {}", time(default)),
        "the default within 10% of the best",
        default <= 1.1 * best,
    );
}

const INIT_AND_PLAN: &str =
    "$0 init -input=false && $0 plan -input=false -lock=false -var service=s -out=plan";

/// The seconds that these commands take in every stack of a new clone. `$0` is the engine.
fn under_xargs(p: &Project, steps: &str) -> f64 {
    let by_hand = p.clone("by-hand");
    let stacks = (0..UNITS).map(|unit| stack(unit) + "\n");
    by_hand.write("stacks.txt", stacks.collect::<String>());
    let engine = tool("tofu");
    let args = format!(
        "-a stacks.txt -n 1 -P {JOBS} sh -c 'cd \"$1\" && {steps}' {}",
        engine.display()
    );
    once(&by_hand, tool("xargs"), &args).0
}

/// The seconds of tfgraph, and of the bare commands.
fn plan_new_units() -> (f64, f64) {
    let p = project();
    write(&p, UNITS, &State::Beside);
    let bare = under_xargs(&p, &format!("{INIT_AND_PLAN} && $0 show -json plan"));
    (tfgraph(&p, "build", &format!("{UNITS} planned")), bare)
}

pub fn new_units() {
    let (ours, bare) = median_by(
        (0..3).map(|_| plan_new_units()).collect(),
        |(ours, bare)| ours / bare,
    );
    let measured = format!(
        "{}; `init`, `plan` and `show -json` under `xargs` {} ({:.2}×)",
        time(ours),
        time(bare),
        ours / bare
    );
    row(
        "Nothing cached, 100 new units",
        measured,
        "at most 1.05×",
        ours <= 1.05 * bare,
    );
}

pub fn applied_units() {
    let (mut p, theirs) = (project(), project());
    let state = State::At(p.scratch.join("states"));
    write(&p, UNITS, &state);
    write_for_terragrunt(&theirs, UNITS, &state);
    apply(&p, UNITS, &state);
    let bare = under_xargs(&p, INIT_AND_PLAN);
    let (ours, fresh) = (
        tfgraph(&p, "build --detailed-exitcode", &format!("{UNITS} planned")),
        terragrunt(&theirs, "", PLAN),
    );
    row(
        "Nothing cached, 100 applied units",
        format!(
            "{}; `init` and `plan` under `xargs` {}",
            against(ours, "Terragrunt", fresh),
            time(bare)
        ),
        "2× as fast",
        fresh / ours >= 2.0,
    );
    p.set("TF_LOG", "error");
    p.set(
        "TF_LOG_PATH",
        p.scratch.join("engine-started").to_str().unwrap(),
    );
    no_op_against(&p, terragrunt(&theirs, "", PLAN));
}

pub fn shared_cache() {
    let (server, mut p, theirs) = (S3::start(), project(), project());
    let state = State::S3(&server);
    p.env.extend(server.cache_env());
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    write(&p, UNITS, &state);
    write_for_terragrunt(&theirs, UNITS, &state);
    apply(&p, UNITS, &state);
    tfgraph(&p, "build --detailed-exitcode", &format!("{UNITS} planned"));
    let ours = crate::measure::median(
        (0..5)
            .map(|n| {
                tfgraph(
                    &p.clone(&format!("clone-{n}")),
                    "build",
                    &format!("{UNITS} cached"),
                )
            })
            .collect(),
    );
    let fresh = terragrunt(
        &theirs,
        "--experiment dependency-fetch-output-from-state",
        PLAN,
    );
    row(
        "Fresh clone, warm S3 cache, S3 state, 100 units",
        against(ours, "Terragrunt", fresh),
        "50× as fast",
        fresh / ours >= 50.0,
    );
}

/// The mirror holds the provider as a zip, as a registry does, so each tool has to unpack it.
pub fn large_provider() {
    let prepare = |mut p: Project| {
        p.set(
            "TF_CLI_CONFIG_FILE",
            repository(".tools/aws/terraformrc").to_str().unwrap(),
        );
        for unit in 0..20 {
            p.write(
                &format!("s{unit}/main.tf"),
                "provider \"aws\" {}\nresource \"aws_vpc\" \"main\" {}\n",
            );
        }
        p
    };
    let copies = |p: &Project| {
        p.files("..")
            .iter()
            .filter(|file| file.metadata().unwrap().len() > 100 << 20)
            .count()
    };
    let p = prepare(project());
    p.before_each("plan", NO_CHANGES);
    let (ours, our_copies) = (tfgraph(&p, "build --engine tofu", "20 planned"), copies(&p));
    drop(p);
    let theirs = prepare(project());
    (0..20).for_each(|unit| theirs.write(&format!("s{unit}/terragrunt.hcl"), ""));
    let seconds = terragrunt(&theirs, "", "init");
    let measured = format!(
        "{}; {our_copies} on disk against {}",
        against(ours, "Terragrunt", seconds),
        copies(&theirs)
    );
    row(
        "`init` of 20 units with the AWS provider",
        measured,
        "one copy; no slower",
        our_copies == 1 && ours <= seconds,
    );
}
