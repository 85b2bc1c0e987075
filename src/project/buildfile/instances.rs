//! The instances of a block, and the names that they may have.

use super::scope::Names;
use super::shape::attribute;
use crate::base::{Diagnostic, Place, Result};
use crate::lang::{Block, Value};

/// A block's one instance, or one for each key of its `for_each`.
pub fn instances(names: Names, block: &Block) -> Result<Vec<(Option<String>, Option<Value>)>> {
    Ok(match attribute(block, "for_each") {
        Some(for_each) => names
            .instances(for_each)?
            .into_iter()
            .map(|(key, each)| (Some(key), Some(each)))
            .collect(),
        None => vec![(None, None)],
    })
}

/// Names become parts of ids and of state paths.
pub fn check_name(name: &str, forbidden: &[char], place: Place) -> Result<()> {
    let odd_part = name.split('/').any(|part| matches!(part, "" | "." | ".."));
    if odd_part || name.contains(forbidden) || name.contains(char::is_control) {
        return Err(Diagnostic::new(format!("{name:?} cannot be a name")).at(place).hint(
            "a name is not empty, `.` or `..`, and holds no `@` and no control character; an env's holds no `/`",
        ));
    }
    Ok(())
}
