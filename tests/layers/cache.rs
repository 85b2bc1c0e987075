//! The shared cache, on each kind of store and under damage.

use std::fs;
use std::net::TcpListener;
use std::sync::LazyLock;
use std::time::Duration;

use crate::cache::{Cache, CacheMode, SharedConfig};
use crate::files::{HashKey, Key, generate_key};
use crate::support::{Azurite, HttpServer, Project, S3};

const MARKER: &str = "marker-secret";

fn key(number: usize) -> Key {
    static HASH: LazyLock<HashKey> = LazyLock::new(HashKey::random);
    HASH.key("test", &number)
}

fn project(env: Vec<(String, String)>) -> Project {
    let mut p = Project::new("tofu");
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.root.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &generate_key());
    p.env.extend(env);
    p
}

fn machine(p: &Project, name: &str, mode: CacheMode) -> Cache {
    let shared = SharedConfig {
        url: p.env["TFGRAPH_CACHE_URL"].clone(),
        mode,
    };
    Cache::open_with(p.path(name), u64::MAX, Some(shared), p.env.clone()).unwrap()
}

fn get(cache: &Cache, number: usize) -> Option<String> {
    cache.get(&key(number), 1)
}

/// Several writers at once, and then a reader. Gives the number of entries that the store lists.
fn share(p: &Project, writers: usize) -> Option<u64> {
    std::thread::scope(|scope| {
        for writer in
            (0..writers).map(|number| machine(p, &format!("writer-{number}"), CacheMode::Write))
        {
            scope.spawn(move || {
                (0..2)
                    .for_each(|number| writer.put(&key(number), 1, &format!("{MARKER} {number}")));
                writer.put_local(&key(2), 1, &"private");
                assert_eq!(
                    (get(&writer, 2), writer.finish()),
                    (Some("private".into()), vec![])
                );
            });
        }
    });
    let reader = machine(p, "reader", CacheMode::Read);
    assert_eq!(
        [get(&reader, 1), get(&reader, 2)],
        [Some(format!("{MARKER} 1")), None]
    );
    assert!(reader.get_local::<String>(&key(1), 1).is_some());
    reader.put(&key(3), 1, &"untrusted");
    assert_eq!(reader.finish(), [""; 0]);
    Some(reader.stats().ok()?.shared?.entries)
}

fn share_and_prune(p: &Project, writers: usize) {
    assert_eq!(share(p, writers), Some(2));
    let prune = |seconds| {
        machine(p, "pruner", CacheMode::Write)
            .prune(Duration::from_secs(seconds), true)
            .unwrap()
            .entries
    };
    assert_eq!([prune(3600), prune(0), prune(0)], [0, 2, 0]);
}

#[test]
fn a_directory_serves() {
    share_and_prune(&project(vec![]), 8);
}

#[test]
fn s3_serves() {
    let server = S3::start();
    // SeaweedFS makes each further writer of one object wait two seconds.
    share_and_prune(&project(server.cache_env()), 2);
}

#[test]
fn azure_serves() {
    let server = Azurite::start();
    share_and_prune(&project(server.cache_env()), 8);
}

#[test]
fn http_serves_and_gets_each_local_entry_once() {
    let server = HttpServer::start();
    let url = server.url("cache").replace(
        "//",
        &format!("//{}:{}@", HttpServer::USERNAME, HttpServer::PASSWORD),
    );
    let p = project(vec![("TFGRAPH_CACHE_URL".into(), url)]);
    share(&p, 8);
    server.take_requests();
    machine(&p, "offline", CacheMode::Off).put(&key(4), 1, &"made offline");
    let cache = machine(&p, "offline", CacheMode::Write);
    for requests in [2, 0] {
        assert!(get(&cache, 4).is_some() && cache.finish().is_empty());
        assert_eq!(server.take_requests().len(), requests);
    }
    server.fail("*", 403);
    assert_eq!(get(&cache, 5), None);
    assert!(
        matches!(&cache.finish()[..], [warning] if warning.contains("403") && !warning.contains(HttpServer::PASSWORD))
    );
}

#[test]
fn damage_and_a_wrong_key_are_misses_with_a_warning() {
    let mut p = project(vec![]);
    share(&p, 8);
    let files = p.files("shared");
    let sound: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    assert!(!String::from_utf8_lossy(&sound.concat()).contains(MARKER));
    let misses = |p: &Project, words: &str| {
        let cache = machine(p, "victim", CacheMode::Read);
        assert_eq!([get(&cache, 0), get(&cache, 1)], [None, None]);
        assert!(matches!(&cache.finish()[..], [warning] if warning.contains(words)));
    };
    let flipped = |bytes: &Vec<u8>| [&bytes[..30], &[bytes[30] ^ 1], &bytes[31..]].concat();
    for damaged in [
        [flipped(&sound[0]), sound[1][..40].into()],
        [sound[1].clone(), sound[0].clone()],
    ] {
        files
            .iter()
            .zip(damaged)
            .for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        misses(&p, "damaged");
    }
    p.set("TFGRAPH_CACHE_KEY", &generate_key());
    misses(&p, "another TFGRAPH_CACHE_KEY");
    p.set("TFGRAPH_CACHE_KEY", "");
    misses(&p, "is not set");
}

#[test]
fn a_silent_server_is_asked_once() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let p = project(vec![(
        "TFGRAPH_CACHE_URL".into(),
        format!("http://{}/cache", server.local_addr().unwrap()),
    )]);
    let cache = machine(&p, "local", CacheMode::Write);
    for number in 0..20 {
        assert_eq!(get(&cache, number), None);
        cache.put(&key(number), 1, &"kept here");
    }
    assert!(matches!(&cache.finish()[..], [warning] if warning.contains("no answer")));
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
}
