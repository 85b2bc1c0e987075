//! The cache on a real directory.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::*;
use crate::files::HashKey;

#[test]
fn the_least_recently_used_entries_go_first() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, hash) = (
        Cache::open(dir.path().into(), 3500, None).unwrap(),
        HashKey::random(),
    );
    let put = |n: u8| cache.put(&hash.key("test", &n), 1, &vec![n; 1000]);
    let has = |n: u8| cache.get::<Vec<u8>>(&hash.key("test", &n), 1).is_some();
    (0..3).for_each(put);
    cache.finish();
    for entry in walkdir::WalkDir::new(dir.path()).min_depth(2) {
        File::open(entry.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(9000))
            .unwrap();
    }
    assert!(has(1));
    put(3);
    cache.finish();
    assert_eq!([0, 1, 2, 3].map(has), [false, true, false, true]);
    assert_eq!(cache.prune(Duration::ZERO, false).unwrap().entries, 2);
}
