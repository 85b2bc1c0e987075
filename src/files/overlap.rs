//! What two globs have in common, told without a look at the disk.

use super::matching::compile;
use crate::base::ProjectPath;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub fn is_glob(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// The path before the first name with a wildcard.
pub fn fixed_part(glob: &ProjectPath) -> ProjectPath {
    let names = glob.as_str().split('/').take_while(|name| !is_glob(name));
    ProjectPath::new(&Vec::from_iter(names).join("/"))
}

/// False only if no path can match both.
pub fn may_overlap(one: &ProjectPath, other: &ProjectPath) -> bool {
    let (mut ours, mut theirs) = (one.as_str().split('/'), other.as_str().split('/'));
    let spans_names =
        |name: &str| name == "**" || name.matches('{').count() != name.matches('}').count();
    loop {
        match (ours.next(), theirs.next()) {
            (None, None) => return true,
            (Some(a), Some(b)) if spans_names(a) || spans_names(b) => {
                let is_open = |name: &str| spans_names(name) || name.contains('}');
                return is_open(one.name())
                    || is_open(other.name())
                    || names_overlap(one.name(), other.name());
            }
            (Some(a), Some(b)) if names_overlap(a, b) => {}
            _ => return false,
        }
    }
}

fn names_overlap(one: &str, other: &str) -> bool {
    let matches = |glob: &str, name: &str| {
        compile(glob, true)
            .ok()
            .is_none_or(|it| it.compile_matcher().is_match(name))
    };
    let start = |glob: &str| glob.split(WILDCARDS).next().unwrap_or_default().to_owned();
    let end = |glob: &str| {
        glob.rsplit(['*', '?', ']', '}'])
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let have_common_start =
        start(one).starts_with(&start(other)) || start(other).starts_with(&start(one));
    let have_common_end = end(one).ends_with(&end(other)) || end(other).ends_with(&end(one));
    match (is_glob(one), is_glob(other)) {
        (false, false) => one == other,
        _ if !have_common_start || !have_common_end => false,
        (true, false) => matches(one, other),
        (false, true) => matches(other, one),
        (true, true) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_globs_overlap_unless_their_names_rule_it_out() {
        for (one, other, expected) in [
            ("dist/**", "dist/a/b.zip", true),
            ("dist/**", "dist", false),
            ("dist/*.zip", "dist/a.zip", true),
            ("dist/*.zip", "dist/*.tf", false),
            ("dist/a-*", "dist/b-*", false),
            ("dist/a-*", "dist/*.zip", true),
            ("dist/*.zip", "dist/a/b.zip", false),
            ("**/*.py", "dist/*.zip", false),
            ("**/*.py", "dist/**", true),
            ("{a/b,c}/x", "a/b/x", true),
        ] {
            let (one, other) = (ProjectPath::new(one), ProjectPath::new(other));
            assert_eq!(
                [may_overlap(&one, &other), may_overlap(&other, &one)],
                [expected; 2],
                "{one} {other}"
            );
        }
    }
}
