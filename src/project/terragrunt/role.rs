//! The AWS role under which a unit runs.

use super::section::{Halt, Section};
use crate::base::Result;
use crate::cloud::aws::AssumedRole;
use crate::files::Tree;

/// Terragrunt's variables win over its files.
pub fn role(tree: &dyn Tree, attributes: &Section) -> Result<Option<AssumedRole>, Halt> {
    let setting = |variable: &str, name: &str| -> Result<Option<String>, Halt> {
        let given = tree.getenv(variable).filter(|it| !it.is_empty());
        Ok(given.or(attributes.text(name)?).filter(|it| !it.is_empty()))
    };
    let Some(arn) = setting("TG_IAM_ASSUME_ROLE", "iam_role")? else {
        return Ok(None);
    };
    Ok(Some(AssumedRole {
        arn,
        seconds: setting("TG_IAM_ASSUME_ROLE_DURATION", "iam_assume_role_duration")?,
        session_name: setting(
            "TG_IAM_ASSUME_ROLE_SESSION_NAME",
            "iam_assume_role_session_name",
        )?,
        web_identity: setting(
            "TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
            "iam_web_identity_token",
        )?,
    }))
}
