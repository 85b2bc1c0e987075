//! The AWS role under which a unit runs.

use super::options::{ROLE, ROLE_DURATION, ROLE_SESSION, ROLE_TOKEN, Variable};
use super::section::{Halt, Section};
use crate::base::Result;
use crate::cloud::aws::AssumedRole;
use crate::files::Tree;

/// Terragrunt's variables win over its files.
pub fn role(tree: &dyn Tree, attributes: &Section) -> Result<Option<AssumedRole>, Halt> {
    let setting = |variable: Variable, name: &str| -> Result<Option<String>, Halt> {
        let given = variable.get(tree);
        Ok(given.or(attributes.text(name)?).filter(|it| !it.is_empty()))
    };
    let Some(arn) = setting(ROLE, "iam_role")? else {
        return Ok(None);
    };
    Ok(Some(AssumedRole {
        arn,
        seconds: setting(ROLE_DURATION, "iam_assume_role_duration")?,
        session_name: setting(ROLE_SESSION, "iam_assume_role_session_name")?,
        web_identity: setting(ROLE_TOKEN, "iam_web_identity_token")?,
    }))
}
