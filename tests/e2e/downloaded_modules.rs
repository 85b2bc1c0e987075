//! Downloaded modules are fetched once, and analysed like local ones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

/// A git repository with one module, and its URL.
fn library(p: &Project, name: &str, code: &str) -> (Project, String) {
    let library = p.clone(name);
    library.write("m/main.tf", code);
    library.commit();
    let url = format!("git::file://{}//m", library.root.display());
    (library, url)
}

fn calls(source: &str) -> String {
    module("m", source, &[]) + &output("module.m.o")
}

/// Makes `registry.example.com` a registry on loopback that has version 1.2.0, or the one in the file `../version`, of every module at
/// `location`, for those who have its token. Returns the count of its requests.
pub fn serve_registry(p: &mut Project, location: String) -> Arc<AtomicUsize> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let services = format!(
        "\"modules.v1\" = \"http://{}/\"",
        listener.local_addr().unwrap()
    );
    let host = format!("host \"registry.example.com\" {{\nservices = {{\n{services}\n}}\n}}\n");
    let host = host + "credentials \"registry.example.com\" {\ntoken = \"registry-token\"\n}\n";
    let mirror = std::fs::read_to_string(repository(".tools/terraformrc")).unwrap();
    p.write("../registry.tfrc", host + &mirror);
    p.set(
        "TF_CLI_CONFIG_FILE",
        &format!("{}/registry.tfrc", p.scratch.display()),
    );
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let version_file = p.scratch.join("version");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            counter.fetch_add(1, SeqCst);
            let version = std::fs::read_to_string(&version_file).unwrap_or("1.2.0".into());
            let versions = serde_json::json!({"modules": [{"versions": [{"version": version}]}]});
            let answer = match head.first().is_some_and(|line| line.contains("/versions")) {
                _ if !head
                    .iter()
                    .any(|line| line.ends_with("Bearer registry-token")) =>
                {
                    "401 Unauthorized\r\nConnection: close\r\n\r\n".into()
                }
                true => format!("200 OK\r\nConnection: close\r\n\r\n{versions}"),
                false => format!(
                    "204 No Content\r\nConnection: close\r\nX-Terraform-Get: {location}\r\n\r\n"
                ),
            };
            let _ = write!(stream, "HTTP/1.1 {answer}");
        }
    });
    requests
}

on_both_engines!(
    a_registry_module_with_a_range_is_downloaded_once,
    a_remote_state_in_a_module_is_an_edge_once_it_is_fetched,
    all_units_get_the_fetched_copy_until_an_upgrade,
    a_module_that_was_upgraded_by_hand_is_not_put_back,
    a_file_url_is_read_in_place,
    an_archive_is_fetched_and_what_it_reads_counts,
    a_module_that_cannot_be_fetched_leaves_its_unit_uncached
);

fn a_registry_module_with_a_range_is_downloaded_once(p: &mut Project) {
    let (library, url) = library(p, "library", &(variable("v", &[]) + &output("var.v")));
    library.write(
        "m/sub/main.tf",
        variable("v", &[]) + &module("m", "../", &["v = var.v"]) + &output("module.m.o"),
    );
    library.commit();
    let requests = serve_registry(p, url);
    let call = |source| {
        module("m", source, &["version = \"~> 1.0\"", "v = \"top\""]) + &output("module.m.o")
    };
    p.write("a/main.tf", call("registry.example.com/acme/thing/aws"));
    p.write(
        "b/main.tf",
        call("registry.example.com/acme/thing/aws//sub"),
    );
    assert_eq!(p.planned(""), ["a", "b"]);
    assert_eq!(p.value("b", "o"), "top");
    assert_eq!((requests.load(SeqCst), p.count("get")), (2, 1));
    p.assert_no_work();
}

fn a_remote_state_in_a_module_is_an_edge_once_it_is_fetched(p: &mut Project) {
    let code = remote_state("net", "../net/terraform.tfstate")
        + &output("data.terraform_remote_state.net.outputs.o");
    let (_, url) = library(p, "library", &code);
    p.write("net/main.tf", output("1"));
    p.write("app/main.tf", calls(&format!("{url}?ref=main")));
    p.run("list").says("has not been fetched");
    assert_eq!(p.count("get"), 0);

    p.apply("");
    assert_eq!(p.applied("app", "o"), 1);
    assert_eq!(p.units("list")["app"]["needs"][0], "net");
    p.write("net/main.tf", output("2"));
    p.apply("");
    assert_eq!(p.applied("app", "o"), 2);
    // Each apply fetches a branch again, and a build does not.
    p.run("build");
    assert_eq!(p.count("get"), 2);
}

fn all_units_get_the_fetched_copy_until_an_upgrade(p: &mut Project) {
    let (inner, inner_url) = library(p, "inner", &output("\"one\""));
    let (outer, outer_url) = library(p, "outer", &calls(&format!("{inner_url}?ref=main")));
    outer.git("tag v1.0.0");
    p.write(
        "modules/local/main.tf",
        calls(&format!("{outer_url}?ref=v1.0.0")),
    );
    p.write("a/main.tf", calls("../modules/local"));
    assert_eq!(p.planned(""), ["a"]);

    inner.write("m/main.tf", output("\"two\""));
    inner.commit();
    p.write("b/main.tf", calls("../modules/local"));
    assert_eq!(p.planned(""), ["b"]);
    assert_eq!(p.value("b", "o"), "one");
    assert_eq!(p.planned("--upgrade"), ["a", "b"]);
    assert_eq!(p.value("a", "o"), "two");
    p.assert_no_work();
}

fn a_module_that_was_upgraded_by_hand_is_not_put_back(p: &mut Project) {
    let (library, url) = library(p, "library", &output("1"));
    serve_registry(p, url);
    p.write(
        "a/main.tf",
        module(
            "m",
            "registry.example.com/acme/thing/aws",
            &["version = \"~> 1.0\""],
        ),
    );
    p.apply("");
    library.append("m/main.tf", data("added", "1"));
    library.commit();
    p.write("../version", "1.3.0");
    p.by_hand("a", "init -upgrade");
    p.by_hand("a", "apply -auto-approve");
    p.fails("apply --auto-approve")
        .says("has version 1.3.0")
        .says("build --upgrade");
    p.run("build --upgrade --detailed-exitcode");

    // One that the code no longer takes is replaced, as by hand.
    library.write("m/main.tf", output("1"));
    library.commit();
    p.write("../version", "1.2.0");
    p.replace("a/main.tf", "~> 1.0", "~> 1.2.0");
    p.run("build").says("1 to destroy");
}

fn a_file_url_is_read_in_place(p: &mut Project) {
    p.write("../draft/main.tf", output("1"));
    let url = format!("file://{}/draft", p.scratch.display());
    p.write("a/main.tf", module("first", &url, &[]) + &calls(&url));
    assert_eq!(p.planned(""), ["a"]);
    p.write("../draft/main.tf", output("2"));
    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.value("a", "o"), 2);
    p.assert_no_work();
}

fn an_archive_is_fetched_and_what_it_reads_counts(p: &mut Project) {
    let (library, _) = library(p, "library", &output("file(\"../outside.txt\")"));
    let archive = p.scratch.join("library.tar.gz");
    library.git(&format!("archive -o {} HEAD", archive.display()));
    p.write(
        "a/main.tf",
        calls(&format!("{}//m", Path::display(&archive))),
    );
    p.write("outside.txt", "one");
    assert_eq!(p.planned(""), ["a"]);
    p.write("outside.txt", "two");
    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.value("a", "o"), "two");
    p.assert_no_work();
}

fn a_module_that_cannot_be_fetched_leaves_its_unit_uncached(p: &mut Project) {
    let (_, url) = library(p, "library", &output("1"));
    p.write("a/main.tf", calls(&format!("{url}?ref=main")));
    p.before_each("get", "exit 1");
    p.run("build").says("cannot fetch the module");
    assert_eq!(p.planned(""), ["a"]);
}

#[test]
fn a_build_keeps_what_a_module_wrote_beside_itself_by_hand() {
    let p = Project::new("tofu");
    let code = "resource \"local_file\" \"f\" {\n filename = \"${path.module}/out.txt\"\n content = \"x\"\n}\n";
    let (_library, url) = library(&p, "library", code);
    p.write("a/main.tf", module("m", &url, &[]));
    p.by_hand("a", "init");
    p.by_hand("a", "apply -auto-approve");
    p.run("build --detailed-exitcode");
    assert_eq!(p.read("a/.terraform/modules/m/m/out.txt"), "x");
}
