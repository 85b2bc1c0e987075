//! The server that an `s3` backend's profile names, which is a part of its state's address.

use super::view::View;
use crate::base::ProjectPath;
use crate::cloud::Section;
use crate::files::{Kind, Tree};
use crate::state::Backend;

/// The engines take it where no setting and no variable names a server.
pub fn endpoint_of_profile(view: &View, backend: &Backend) -> Option<String> {
    let first = |name: &str, variables: &[&str]| {
        let given = backend.settings.get(name).cloned().flatten();
        let mut all = given
            .into_iter()
            .chain(variables.iter().filter_map(|it| view.getenv(it)));
        all.find(|value| !value.is_empty())
    };
    let profile = first("profile", &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"])
        .unwrap_or_else(|| "default".into());
    let file = first("shared_config_files.0", &["AWS_CONFIG_FILE"])
        .unwrap_or_else(|| "~/.aws/config".into());
    let path = match file.strip_prefix("~/") {
        Some(rest) => ProjectPath::new(&view.getenv("HOME")?).join(rest),
        None => view.unit.source.join(&file),
    };
    let bytes = (view.kind(&path) == Kind::File)
        .then(|| view.read(&path))?
        .ok()?;
    endpoint_in(
        &Section::all_in(&String::from_utf8_lossy(&bytes))?,
        &profile,
    )
}

fn endpoint_in(sections: &[Section], profile: &str) -> Option<String> {
    let settings_of = |kind: &str, name: &str| {
        let is_it = |it: &&Section| {
            it.is_named(name) && (it.header.starts_with(kind) || it.header == "default")
        };
        Vec::from_iter(sections.iter().filter(is_it).flat_map(|it| &it.settings))
    };
    let own = settings_of("profile", profile);
    let setting = |wanted: &str| {
        own.iter()
            .rfind(|(name, _)| name == wanted)
            .map(|(_, value)| value.clone())
    };
    // Each service's name is followed by its own settings.
    let of_service = setting("services").and_then(|name| {
        let from_s3 = settings_of("services", &name)
            .into_iter()
            .skip_while(|(name, _)| name != "s3");
        let mut of_s3 = from_s3.skip(1).take_while(|(_, value)| !value.is_empty());
        of_s3
            .find(|(name, _)| name == "endpoint_url")
            .map(|(_, url)| url.clone())
    });
    of_service.or_else(|| setting("endpoint_url"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_services_endpoint_wins_over_the_profiles() {
        let text = "[profile a]\nendpoint_url = one\n[profile b]\nendpoint_url = two\nservices = s\n\
                    [services s]\nsts =\n  endpoint_url = other\ns3 =\n  endpoint_url = three\n";
        let sections = Section::all_in(text).unwrap();
        let found = ["a", "b", "c"].map(|profile| endpoint_in(&sections, profile));
        assert_eq!(found, [Some("one".into()), Some("three".into()), None]);
    }
}
