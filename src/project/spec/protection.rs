//! The patterns of `protect_resources`. Only `*` is special, since an address has brackets.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::{Diagnostic, Result};

/// A pattern covers its instances and its module's contents, at any depth of modules.
pub fn address_matcher(patterns: &[String]) -> Result<Regex> {
    let each = patterns
        .iter()
        .map(|it| regex::escape(it).replace(r"\*", ".*"));
    let any = Vec::from_iter(each).join("|");
    Regex::new(&format!(r"^(module\..*\.)?({any})($|[.\[ ])"))
        .map_err(|_| Diagnostic::new("`protect_resources` is too long"))
}

/// Whether a pattern can match anything in code that has these blocks, each named as `aws_vpc.main`
/// or `module.net`. It does not ask which module holds a block, nor for an instance's key.
pub fn may_match_blocks(pattern: &str, blocks: &[String]) -> bool {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\[("(\\.|[^"\\])*"|[^\]]*)\]|\[.*$"#).expect("valid"));
    static STEP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"module\.[^.]+|[^.].*").expect("valid"));
    let keyless = KEY.replace_all(pattern, "");
    STEP.find_iter(&keyless).all(|step| {
        let Ok(matcher) = address_matcher(&[step.as_str().to_owned()]) else {
            return true;
        };
        // A `*` may stand for several steps, so what follows it can be in any block.
        let after_star = step
            .as_str()
            .rsplit_once("*.")
            .filter(|(_, rest)| rest.contains('.'));
        let is_inside = after_star.is_some_and(|(_, rest)| may_match_blocks(rest, blocks));
        is_inside || blocks.iter().any(|block| matcher.is_match(block))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_instances_and_modules() {
        let protected =
            address_matcher(&["db.*", "t.x", "module.m", "u.y[\"a\"]"].map(String::from)).unwrap();
        for address in [
            "db.one",
            "module.n[0].db.one",
            "t.x[1]",
            "t.x (deposed 1)",
            "module.m.v.z",
            "u.y[\"a\"]",
        ] {
            assert!(protected.is_match(address), "{address}");
        }
        for address in ["mydb.one", "t.xy", "module.mm.v.z", "u.y[\"b\"]"] {
            assert!(!protected.is_match(address), "{address}");
        }
    }

    #[test]
    fn a_slip_matches_no_block() {
        let blocks = ["aws_db.main", "module.net", "aws_vpc.this"].map(String::from);
        for pattern in [
            "*",
            "aws_db",
            "aws_db.*",
            "*.main",
            "aws_db.main[\"a.]\"]",
            "aws_db.main[*",
            "module.net",
            "module.net.*",
            "module.net[0].aws_vpc.this",
            "module.*.aws_vpc.this",
            "*.aws_vpc.this",
        ] {
            assert!(may_match_blocks(pattern, &blocks), "{pattern}");
        }
        for pattern in [
            "aws_db.mian",
            "aws_bd.*",
            "module.nte",
            "module.nte.aws_vpc.this",
            "module.net.aws_vpc.that",
        ] {
            assert!(!may_match_blocks(pattern, &blocks), "{pattern}");
        }
    }
}
