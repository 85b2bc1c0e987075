//! Measures tfgraph beside Terragrunt, ninja and TFLint, and prints each figure with its target.
//! Run it with `scripts/bench`, on an idle machine; docs/reference/performance.md has the method.

#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;

mod changes;
mod engines;
mod hosted;
mod latency;
mod measure;
mod monorepo;
mod same_tree;
mod sharing;
mod sources;
mod statics;
mod warm;

const BENCHMARKS: [(&str, fn()); 25] = [
    ("dirty", hosted::one_edit),
    ("aws", hosted::many_units),
    ("noop", warm::no_op),
    ("scale", warm::scale),
    ("sharing", sharing::growth),
    ("catalogue", sharing::overhead),
    ("source", sources::remote_source),
    ("edit", warm::one_edit),
    ("watch", warm::watch),
    ("graph", statics::graph),
    ("check", statics::check),
    ("templates", statics::templates),
    ("apply", changes::apply),
    ("move", changes::large_move),
    ("jobs", engines::jobs),
    ("new", engines::new_units),
    ("applied", engines::applied_units),
    ("terragrunt", same_tree::plans),
    ("list", same_tree::list),
    ("shared", engines::shared_cache),
    ("role", latency::assumed_role),
    ("gcs", latency::gcs),
    ("azurerm", latency::azurerm),
    ("quick", latency::quick_preview),
    ("provider", engines::large_provider),
];

fn main() {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    if let [verb, units, dir] = &args[..]
        && verb == "generate"
    {
        let mut project = support::Project::new("tofu");
        project.root = std::path::absolute(dir).unwrap();
        return monorepo::write(
            &project,
            units.parse().expect("UNITS is a number"),
            &monorepo::State::Beside,
        );
    }

    let names = BENCHMARKS.map(|(name, _)| name);
    assert!(
        args.iter().all(|arg| names.contains(&arg.as_str())),
        "the benchmarks are {names:?}"
    );
    println!("| Work | Measured | Target | |\n|---|---|---|---|");
    BENCHMARKS
        .iter()
        .filter(|(name, _)| args.is_empty() || args.iter().any(|arg| arg == name))
        .for_each(|(_, run)| run());
}
