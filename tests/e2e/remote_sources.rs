//! Stacks whose code lies elsewhere, and their homes.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::downloaded_modules::serve_registry;
use crate::support::*;

/// A repository beside the project, in which the stack `units/web` calls a sibling.
fn catalogue(p: &Project) -> Project {
    let other = p.clone("catalogue");
    let name = variable("name", &["default = \"n\""]);
    let call = module("label", "../../label", &["name = var.name"]);
    other.write(
        "units/web/main.tf",
        name + &call + &data("x", "module.label.o") + &output("module.label.o"),
    );
    other.write(
        "label/main.tf",
        variable("name", &[]) + &output("\"${var.name}-${file(\"${path.module}/word.txt\")}\""),
    );
    release(&other, "one", "v1.0.0");
    other
}

fn release(catalogue: &Project, word: &str, tag: &str) {
    catalogue.write("label/word.txt", word);
    catalogue.commit();
    catalogue.git(&format!("tag --force {tag}"));
}

fn repository_url(p: &Project) -> String {
    format!("git::file://{}/catalogue", p.scratch.display())
}

fn block(name: &str, source: &str, lines: &[&str]) -> String {
    format!(
        "stack \"{name}\" {{\n  source = \"{source}\"\n{}\n}}\n",
        lines.join("\n")
    )
}

fn web(p: &Project, name: &str, version: &str, lines: &[&str]) -> String {
    block(
        name,
        &format!("{}//units/web?ref={version}", repository_url(p)),
        lines,
    )
}

/// Another checkout of the same user.
fn second_checkout(p: &Project) -> Project {
    let mut other = p.clone("second");
    other.unset("XDG_CACHE_HOME");
    if other.exists(".tfgraph") {
        other.remove(".tfgraph");
    }
    other
}

on_both_engines!(
    each_env_runs_its_version_and_a_new_one_keeps_the_state,
    https_takes_one_fetch_for_all_units_and_checkouts_and_hides_the_token,
    a_source_comes_over_ssh_from_a_registry_or_in_an_archive,
    a_moved_tag_counts_after_an_upgrade_and_a_branch_is_not_shared,
    a_branch_may_be_named_like_a_release,
    a_home_is_laid_over_its_source,
    local_states_start_at_the_home_and_previews_see_into_the_source,
    an_engines_error_names_the_sources_file
);

fn each_env_runs_its_version_and_a_new_one_keeps_the_state(p: &mut Project) {
    let other = catalogue(p);
    release(&other, "two", "v2.0.0");
    let envs = "env \"dev\" { release = \"v2.0.0\" }\nenv \"prod\" { release = \"v1.0.0\" }\n";
    p.write(
        "Buildfile",
        envs.to_owned() + &web(p, "web", "${env.release}", &[]),
    );
    p.write("web/tfvars/prod.tfvars", "name = \"p\"");
    p.apply("");
    assert_eq!(
        [p.applied("web@dev", "o"), p.applied("web@prod", "o")],
        ["n-two", "p-one"]
    );
    assert!(p.exists("web/terraform.tfstate.d/prod/terraform.tfstate"));
    assert_eq!(p.count("get"), 2);
    p.run("build --detailed-exitcode");

    p.replace("Buildfile", "v1.0.0", "v2.0.0");
    p.run("build")
        .says("remote-source/catalogue/label/word.txt changed")
        .says("1 to change")
        .says("1 cached");
    p.run("explain web@prod")
        .says("?ref=v2.0.0")
        .says("its home is web");
    assert_eq!(p.count("get"), 2);
    p.assert_no_work();
}

fn https_takes_one_fetch_for_all_units_and_checkouts_and_hides_the_token(p: &mut Project) {
    catalogue(p);
    let server = GitServer::start(p);
    let source = server.url("${getenv(\"LOGIN\")}", "catalogue//units/web?ref=v1.0.0");
    p.write(
        "Buildfile",
        block("web", &source, &["for_each = [\"a\", \"b\", \"c\"]"]),
    );
    p.set("LOGIN", "wrong-token-marker");
    p.fails("build")
        .says("cannot fetch")
        .says("Buildfile:2")
        .never_says("token-marker");

    p.set("LOGIN", GitServer::TOKEN);
    let other = second_checkout(p);
    let before = p.count("get");
    let both = [p.spawn("build --json"), other.spawn("check")];
    for running in both {
        running.finish().exited(0).never_says("token-marker");
    }
    assert_eq!(p.count("get") - before, 1);
    assert!(server.take_requests() > 0);
    p.run("explain web/a").never_says("token-marker");
    let found = Running::start(&mut p.command("grep", "-r token-marker .tfgraph ../home")).finish();
    found.exited(1);

    p.set("LOGIN", "rotated");
    p.assert_no_work();
    other.run("clean");
    assert_eq!(other.planned("--offline web/a"), ["web/a"]);
    assert_eq!(server.take_requests(), 0);
}

fn a_source_comes_over_ssh_from_a_registry_or_in_an_archive(p: &mut Project) {
    let other = catalogue(p);
    let archive = p.scratch.join("code.tar.gz");
    other.git(&format!(
        "archive --prefix=code-1.2.0/ -o {} HEAD",
        archive.display()
    ));
    let files = HttpServer::start();
    files.put("code.tar.gz", &std::fs::read(&archive).unwrap());
    let login = format!("//{}:{}@", HttpServer::USERNAME, HttpServer::PASSWORD);
    let download = files.url("code.tar.gz").replacen("//", &login, 1);
    let requests = serve_registry(p, format!("{}//units/web?ref=v1.0.0", repository_url(p)));
    let (_server, ssh) = GitServer::over_ssh(p);
    let blocks = [
        block("ssh", &format!("{ssh}catalogue//units/web?ref=main"), &[]),
        block(
            "registry",
            "registry.example.com/acme/web/aws",
            &["version = \"~> 1.0\""],
        ),
        block(
            "archive",
            &format!("{}//code-1.2.0/units/web", archive.display()),
            &[],
        ),
        block("download", &format!("{download}//*/units/web"), &[]),
    ];
    p.write("Buildfile", blocks.concat());
    assert_eq!(p.planned(""), ["archive", "download", "registry", "ssh"]);
    for unit in ["archive", "download", "registry", "ssh"] {
        assert_eq!(p.value(unit, "o"), "n-one");
    }
    p.assert_no_work();
    assert_eq!(requests.load(SeqCst), 2);
}

fn a_moved_tag_counts_after_an_upgrade_and_a_branch_is_not_shared(p: &mut Project) {
    let other = catalogue(p);
    p.write(
        "Buildfile",
        web(p, "tag", "v1.0.0", &[]) + &web(p, "branch", "main", &[]),
    );
    p.run("build");
    release(&other, "two", "v1.0.0");
    p.assert_no_work();
    let second = second_checkout(p);
    second.run("build branch");
    assert_eq!(second.value("branch", "o"), "n-two");
    assert_eq!(p.planned("--upgrade"), ["branch", "tag"]);
    assert_eq!(p.value("tag", "o"), "n-two");
    p.assert_no_work();
}

fn a_branch_may_be_named_like_a_release(p: &mut Project) {
    let other = catalogue(p);
    other.git("checkout -b v2.0.0");
    p.write(
        "Buildfile",
        web(p, "web", "v2.0.0", &[]) + &stack("app", &[]),
    );
    let label = format!("{}//label?ref=v2.0.0&depth=1", repository_url(p));
    p.write(
        "stacks/app/main.tf",
        module("m", &label, &["name = \"n\""]) + &output("module.m.o"),
    );
    p.apply("");
    other.write("label/word.txt", "two");
    other.commit();
    let second = second_checkout(p);
    second.run("build");
    assert_eq!(second.value("web", "o"), "n-two");
    p.apply("");
    assert_eq!([p.applied("web", "o"), p.applied("app", "o")], ["n-two"; 2]);
}

fn a_home_is_laid_over_its_source(p: &mut Project) {
    let other = catalogue(p);
    other.write(
        "units/web/extra.tf",
        "output \"extra\" { value = \"theirs\" }",
    );
    other.write("units/web/terraform.tfvars", "name = \"theirs\"");
    other.write("units/web/.terraform.lock.hcl", "this is not read");
    other.write(
        "units/web/random.tf",
        "resource \"random_id\" \"r\" { byte_length = 1 }",
    );
    other.write("units/web/notes/a.txt", "a");
    release(&other, "one", "v1.0.0");
    p.write(
        "Buildfile",
        web(p, "web", "v1.0.0", &["home = \"live/a wéb\""]),
    );
    p.write(
        "live/a wéb/extra.tf",
        "output \"extra\" { value = [for f in fileset(\"notes\", \"*\") : file(\"notes/${f}\")] }",
    );
    p.write("live/a wéb/notes/b.txt", "b");
    assert_eq!(p.planned(""), ["web"]);
    assert_eq!(
        (p.value("web", "o"), p.value("web", "extra")),
        (json!("theirs-one"), json!(["a", "b"]))
    );
    assert!(p.read("live/a wéb/.terraform.lock.hcl").contains("random"));
    p.assert_no_work();

    p.write("live/a wéb/terraform.tfvars", "name = \"mine\"");
    p.write("live/a wéb/notes/a.txt", "mine");
    assert_eq!(p.planned(""), ["web"]);
    assert_eq!(
        (p.value("web", "o"), p.value("web", "extra")),
        (json!("mine-one"), json!(["mine", "b"]))
    );
    p.write("live/a wéb/README.md", "prose");
    p.assert_no_work();
}

fn local_states_start_at_the_home_and_previews_see_into_the_source(p: &mut Project) {
    let other = catalogue(p);
    let read = remote_state("net", "../net/terraform.tfstate")
        + &data("x", "data.terraform_remote_state.net.outputs.o");
    other.write(
        "units/web/main.tf",
        read + &output("terraform_data.x.input"),
    );
    release(&other, "one", "v1.0.0");
    p.write(
        "modules/net/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    let net = block("net", "modules/net", &["home = \"live/net\""]);
    p.write(
        "Buildfile",
        net + &web(p, "web", "v1.0.0", &["home = \"live/web\""]),
    );
    assert_eq!(p.planned(""), ["net", "web"]);
    assert_eq!(p.units("list")["web"]["needs"], json!(["net"]));
    p.run("build --report json=../review.json");
    p.run("apply --reviewed ../review.json");
    assert_eq!(p.applied("web", "o"), p.applied("net", "o"));
    assert_eq!(p.files("modules").len(), 1);
    p.run("build --detailed-exitcode");
    p.assert_no_work();
}

fn an_engines_error_names_the_sources_file(p: &mut Project) {
    let other = catalogue(p);
    other.append(
        "label/main.tf",
        "resource \"terraform_data\" \"bad\" { nothing = 1 }\n",
    );
    release(&other, "one", "v1.0.0");
    p.write("Buildfile", web(p, "web", "v1.0.0", &[]));
    p.fails("build")
        .says(".tfgraph/modules/")
        .says("/label/main.tf:6")
        .says("nothing = 1");
}

#[test]
fn only_check_and_builds_fetch_and_offline_forbids_it() {
    let p = Project::new("tofu");
    catalogue(&p);
    p.write("Buildfile", web(&p, "web", "v1.0.0", &[]));
    p.write("plain/main.tf", output("1"));
    let call = module(
        "m",
        &format!("{}//units/web?ref=main", repository_url(&p)),
        &[],
    );
    p.write("caller/main.tf", call);
    p.run("list").says("has not been fetched");
    p.run("graph");
    assert_eq!(
        p.statuses("build --offline"),
        ["caller failed", "plain planned", "web failed"]
    );
    assert_eq!((p.count("get"), p.count("init")), (0, 1));
    p.run("check");
    assert_eq!(p.count("get"), 1);
    assert_eq!(p.planned("--offline web"), ["web"]);
    assert_eq!(p.planned(""), ["caller"]);
    p.remove("../catalogue");
    assert_eq!(p.planned("--offline"), [""; 0]);
}

#[test]
fn a_bad_source_fails_only_its_users() {
    let p = Project::new("tofu");
    let other = catalogue(&p);
    p.write("secret.txt", "text");
    p.write("modules/m/main.tf", "");
    other.write("reads/main.tf", output("file(\"../../../secret.txt\")"));
    other.write("calls/main.tf", module("m", "../../../modules/m", &[]));
    other.write("links/main.tf", output("file(\"link\")"));
    other.symlink("links/link", p.path("secret.txt").to_str().unwrap());
    other.symlink("linked", p.path("modules/m").to_str().unwrap());
    release(&other, "one", "v1.0.0");
    let url = repository_url(&p);
    let cases = [
        (
            "reads",
            "reads?ref=v1.0.0",
            "leads out of the stack's remote source",
        ),
        (
            "calls",
            "calls?ref=v1.0.0",
            "lies outside the stack's remote source",
        ),
        ("links", "links?ref=v1.0.0", "symlink"),
        ("linked", "linked?ref=v1.0.0", "symlink"),
        (
            "climbs",
            "../../../modules/m?ref=v1.0.0",
            "outside its package",
        ),
        ("absent", "nothing?ref=v1.0.0", "has no directory nothing"),
        ("untagged", "units/web?ref=v9.0.0", "v9.0.0"),
    ];
    let blocks = cases.map(|(name, rest, _)| block(name, &format!("{url}//{rest}"), &[]));
    p.write(
        "Buildfile",
        blocks.concat() + &web(&p, "web", "v1.0.0", &[]),
    );
    let units = p.units("build");
    assert_eq!(units["web"]["status"], "planned", "{units:#?}");
    for (name, _, words) in cases {
        assert!(units[name].to_string().contains(words), "{}", units[name]);
    }
    assert_eq!(p.count("plan"), 1);

    p.write(
        "Buildfile",
        web(&p, "web", "v1.0.0", &["version = \"1.0.0\""]),
    );
    p.fails("list").says("only a source in a registry");
    p.write(
        "Buildfile",
        web(&p, "web", "v1.0.0", &["home = \".tfgraph/x\""]),
    );
    p.fails("list").says("a home cannot lie in");
}

#[test]
fn a_source_map_tries_a_local_checkout() {
    let p = Project::new("tofu");
    let other = catalogue(&p);
    p.write("Buildfile", web(&p, "web", "v1.0.0", &[]));
    let map = format!("--source-map {}=../catalogue", repository_url(&p));
    assert_eq!(p.planned(&map), ["web"]);
    assert_eq!(p.count("get"), 0);
    assert_eq!(p.planned(""), [""; 0]);

    let mut watch = p.spawn(&format!("watch {map}"));
    watch.wait_for("cached");
    other.write("label/word.txt", "draft");
    watch.wait_for("word.txt changed");
    drop(watch);
    p.run(&format!("show web {map}")).says("n-draft");
    assert_eq!(p.planned(""), [""; 0]);
    p.fails("build --source-map git::file:///other=../catalogue")
        .says("no stack has its source at");
    p.fails(&format!("build {map}-typo"))
        .says("is no directory");
}

#[test]
fn since_and_reviews_see_a_new_version() {
    let p = Project::new("tofu");
    let other = catalogue(&p);
    other.write("README.md", "prose");
    release(&other, "one", "v1.0.1");
    release(&other, "two", "v2.0.0");
    let buildfile = |a, b| web(&p, "a", a, &[]) + &web(&p, "b", b, &[]);
    p.write("Buildfile", buildfile("v1.0.0", "v1.0.0"));
    p.commit();
    p.write("Buildfile", buildfile("v1.0.1", "v2.0.0"));
    assert_eq!(p.units("list --since main").len(), 2);
    assert_eq!(
        p.planned("--since main --report json=../review.json"),
        ["b"]
    );

    p.write("Buildfile", buildfile("v1.0.1", "v1.0.0"));
    p.fails("apply b --reviewed ../review.json");
    assert!(!p.exists("b/terraform.tfstate"));
}

#[test]
fn a_state_is_not_left_behind_by_a_new_home_or_a_new_source() {
    let p = Project::new("tofu");
    p.write("stacks/a/main.tf", data("x", "1"));
    p.write("Buildfile", stack("a", &[]));
    p.apply("");
    p.write("Buildfile", stack("a", &["home = \"live/a\""]));
    p.remove(".tfgraph");
    p.fails("apply --auto-approve")
        .says("stacks/a/terraform.tfstate has resources");
    p.run("migrate a --from stacks/a/terraform.tfstate --auto-approve");
    p.run("build --detailed-exitcode");

    // An engine that outlived its tfgraph leaves this behind.
    let mirrored = p
        .files(".tfgraph/units")
        .into_iter()
        .find(|file| file.ends_with("stacks/a/main.tf"));
    let unsaved = p.read("live/a/terraform.tfstate").replace("\"x\"", "\"y\"");
    std::fs::write(
        p.root
            .join(mirrored.unwrap())
            .with_file_name("errored.tfstate"),
        unsaved,
    )
    .unwrap();
    p.rename("stacks/a", "stacks/b");
    p.replace("Buildfile", "stacks/a", "stacks/b");
    p.fails("apply --auto-approve")
        .says("could not be saved")
        .says("live/a/errored");
}

#[test]
fn a_remote_stack_is_renamed_and_later_removed() {
    let p = Project::new("tofu");
    catalogue(&p);
    p.write("keep/main.tf", output("1"));
    p.write("Buildfile", web(&p, "old", "main", &[]));
    p.apply("");
    let moved = "moved {\n from = \"old\"\n to = \"new\"\n}\n";
    p.write("Buildfile", web(&p, "new", "main", &[]) + moved);
    p.apply("");
    p.run("build --detailed-exitcode");
    assert!(p.read("new/terraform.tfstate").contains("n-one"));
    assert!(!p.read("old/terraform.tfstate").contains("n-one"));

    p.commit();
    p.write("Buildfile", "");
    p.remove(".tfgraph");
    p.apply("--since main --destroy-removed");
    assert!(!p.read("new/terraform.tfstate").contains("n-one"));
}

#[test]
fn a_home_takes_overlays_templates_and_what_a_task_writes() {
    let p = Project::new("tofu");
    let other = catalogue(&p);
    let script = provisioner("run", "sh ${abspath(path.module)}/../../run.sh");
    other.write(
        "units/web/more.tf",
        script + "output \"made\" { value = file(\"made.txt\") }",
    );
    other.write("run.sh", "true");
    release(&other, "one", "v1.0.0");
    let task = "task \"t\" {\n command = [\"cp\", \"in.txt\", \"web/made.txt\"]\n outputs = [\"web/made.txt\"]\n}\n";
    p.write(
        "Buildfile",
        web(&p, "web", "v1.0.0", &["overlay = [\"shared\"]"]) + task,
    );
    p.write("in.txt", "first");
    p.write(
        "shared/backend.tf.j2",
        "terraform {\n backend \"local\" { path = \"{{ self.name }}.json\" }\n}\n",
    );
    p.write("web/terraform.tfvars.j2", "name = \"{{ self.path }}\"");
    p.apply("");
    assert_eq!(
        [p.applied("web", "o"), p.applied("web", "made")],
        ["web-one", "first"]
    );
    assert!(p.exists("web/web.json"));
    p.run("build --detailed-exitcode");
    p.run("explain web")
        .says("remote-source/catalogue/run.sh")
        .never_says("units/web/web.json");
    p.assert_no_work();
    p.write("in.txt", "second");
    p.run("build");
    assert_eq!(p.value("web", "made"), "second");
}

#[test]
fn watch_follows_a_new_version() {
    let p = Project::new("tofu");
    let other = catalogue(&p);
    release(&other, "two", "v2.0.0");
    p.write("Buildfile", web(&p, "web", "v1.0.0", &[]));
    let mut watch = p.spawn("watch");
    watch.wait_for("1 planned");
    p.replace("Buildfile", "v1.0.0", "v2.0.0");
    watch.wait_for("word.txt changed");
    p.write("web/terraform.tfvars", "name = \"mine\"");
    watch.wait_for("var.name is new");
}

#[test]
fn an_edited_copy_is_refused_and_a_damaged_cache_is_passed_over() {
    let p = Project::new("tofu");
    catalogue(&p);
    p.write("Buildfile", web(&p, "web", "v1.0.0", &[]));
    p.run("build");
    for store in [".tfgraph/modules", "../home/.cache/tfgraph/sources"] {
        let word = p
            .files(store)
            .into_iter()
            .find(|file| file.ends_with("word.txt"));
        std::fs::write(p.root.join(word.unwrap()), "edited").unwrap();
    }
    p.fails("apply --auto-approve").says("has been changed");
    let second = second_checkout(&p);
    second.run("build");
    assert_eq!(second.value("web", "o"), "n-one");
    p.run("build --upgrade");
    assert_eq!(p.value("web", "o"), "n-one");
}

#[test]
fn fmt_formats_a_local_source_and_its_home() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("a", &["home = \"live/a\""]));
    p.write("stacks/a/main.tf", "locals {\nx=1\n}\n");
    p.run("run a -- fmt");
    assert!(p.read("stacks/a/main.tf").contains("  x = 1"));
    p.write("live/a/terraform.tfvars", "y=1\n");
    p.run("run a -- fmt");
    assert_eq!(p.read("live/a/terraform.tfvars"), "y = 1\n");
}
