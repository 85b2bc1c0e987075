//! tfgraph reads some states without an engine. It must see what the engine would, at any size.

use std::io::Write;
use std::sync::Arc;

use tiny_http::{Header, Response, Server};

use crate::support::*;

/// Answers every request with one status, and a `Location` under `target`.
struct FixedServer(Arc<Server>);

impl FixedServer {
    fn start(status: u16, target: String) -> FixedServer {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let listener = server.clone();
        std::thread::spawn(move || {
            for request in listener.incoming_requests() {
                let location = Header::from_bytes("Location", target.as_str()).unwrap();
                let _ = request.respond(Response::empty(status).with_header(location));
            }
        });
        FixedServer(server)
    }

    fn url(&self) -> String {
        format!("http://{}", self.0.server_addr())
    }
}

impl Drop for FixedServer {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

fn applied_state(p: &mut Project) -> HttpServer {
    let server = HttpServer::start();
    server.authorize(p);
    p.write("a/main.tf", server.backend("a") + &output("\"live\""));
    p.clone("by-hand").by_hand("a", "apply -auto-approve");
    server
}

on_both_engines!(
    a_redirect_is_left_to_the_engine,
    a_proxy_that_the_engine_ignores_is_not_asked
);

/// An HTTP library drops the login on the way to another port, where the engine keeps it.
fn a_redirect_is_left_to_the_engine(p: &mut Project) {
    let server = applied_state(p);
    let front = FixedServer::start(307, server.url("a"));
    p.replace("a/main.tf", &server.url("a"), &front.url());
    assert_eq!(p.applied("a", "o"), "live");
    assert!(p.count("state pull") > 0);
}

fn a_proxy_that_the_engine_ignores_is_not_asked(p: &mut Project) {
    let _server = applied_state(p);
    let proxy = FixedServer::start(404, String::new());
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        p.set(name, &proxy.url());
    }
    assert_eq!(p.applied("a", "o"), "live");
    assert_eq!(p.count("state pull"), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_state_takes_less_than_twice_its_size() {
    const MEGABYTES: usize = 100;
    let p = Project::new("tofu");
    p.write("a/main.tf", output("1"));
    let attributes: Vec<_> = (0..20)
        .map(|n| format!(r#""a{n}":"{}""#, "x".repeat(500)))
        .collect();
    let instance = format!(r#"{{"attributes":{{{}}}}}"#, attributes.join(","));
    let mut file = std::fs::File::create(p.path("a/terraform.tfstate")).unwrap();
    let outputs = r#"{"o":{"value":1,"type":"number"}}"#;
    write!(
        file,
        r#"{{"version":4,"lineage":"l","outputs":{outputs},"resources":["#
    )
    .unwrap();
    for n in 0..MEGABYTES * 100 {
        let comma = if n == 0 { "" } else { "," };
        let resource = format!(
            r#"{comma}{{"mode":"managed","type":"t","name":"n{n}","instances":[{instance}]}}"#
        );
        file.write_all(resource.as_bytes()).unwrap();
    }
    write!(file, "]}}").unwrap();

    let mut timed = p.command(tool("time"), "-f %M -o ../peak");
    timed.args([env!("CARGO_BIN_EXE_tfgraph"), "output", "a"]);
    Running::start(&mut timed).finish().exited(0).says("o = 1");
    let kilobytes: usize = p.read("../peak").trim().parse().unwrap();
    assert!(kilobytes / 1000 < 2 * MEGABYTES, "it took {kilobytes} kB");
}
