//! The names of variables that say that they hold a secret.

use crate::base::inherited_variables;

const WORDS: [&str; 8] = [
    "APIKEY",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PGPASSWORD",
    "SECRET",
    "TOKEN",
];
const ENDINGS: [&str; 11] = [
    "ACCESS_KEY",
    "AGE_KEY",
    "API_KEY",
    "CLIENT_KEY",
    "CONN_STR",
    "CUSTOMER_KEY",
    "ENCRYPTION_KEY",
    "HTTP_AUTH",
    "PRIVATE_KEY",
    "TFGRAPH_CACHE_KEY",
    "TF_ENCRYPTION",
];

pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    name.split('_').any(|word| WORDS.contains(&word))
        || ENDINGS.iter().any(|end| name.ends_with(end))
}

/// Whether a variable of the environment holds a secret. A shorter value, such as `true` or `test`, is a
/// setting or a placeholder, and a file's path only says where a secret is.
pub fn holds_secret(name: &str, value: &str) -> bool {
    const SHORTEST: usize = 8;
    let is_path = || value.starts_with('/') && std::path::Path::new(value).exists();
    sounds_secret(name) && value.len() >= SHORTEST && !is_path()
}

/// Those of tfgraph's own environment, which every program inherits.
pub fn inherited_secrets() -> Vec<String> {
    inherited_variables()
        .filter(|(name, value)| holds_secret(name, value))
        .map(|(_, value)| value)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_a_value_tell_a_secret() {
        for name in [
            "DB_PASSWORD",
            "TF_VAR_api_key",
            "SOPS_AGE_KEY",
            "PGPASSWORD",
            "PG_CONN_STR",
            "TF_ENCRYPTION",
            "GOOGLE_ENCRYPTION_KEY",
        ] {
            assert!(holds_secret(name, "long enough"), "{name}");
        }
        for (name, value) in [
            ("TOKENIZER", "long enough"),
            ("STATE_KEY", "long enough"),
            ("USE_TOKEN", "true"),
            ("CREDENTIALS", "/dev/null"),
        ] {
            assert!(!holds_secret(name, value), "{name}");
        }
    }
}
