//! The archive, the wheel, the setup action and the pre-commit hooks, with the binary at hand.

use crate::support::*;

#[test]
fn the_archive_and_the_wheel_install_and_plan_the_quickstart() {
    let p = Project::new("tofu");
    let tried = Running::start(
        p.command(repository("scripts/try-packages"), "")
            .arg(env!("CARGO_BIN_EXE_tfgraph")),
    )
    .finish();
    assert_eq!(tried.exited(0).stdout.matches("4 planned").count(), 2);
}
