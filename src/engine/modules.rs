//! Module calls: which of them float, and what an `init` really fetched for one.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::{Diagnostic, ProjectPath};
use crate::files::{Digest, copy_tree, make_dir, remove_all, tree_digest, write_atomic};
use crate::lang::{Flavor, is_config_file, is_local_source, meets_constraint};
use crate::sources::{Package, floats};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleCall {
    /// The names of the calls from the root down, joined by dots.
    pub key: String,
    /// Without its credentials.
    pub source: String,
    pub has_credentials: bool,
    pub version: Option<String>,
    /// A local module's real directory.
    pub resolved: Option<String>,
    /// Of a local module that the engine may copy.
    pub content: Option<Digest>,
    /// What `init` installs for it, in place of a download.
    pub package: Option<Package>,
}

impl ModuleCall {
    pub fn is_remote(&self) -> bool {
        self.resolved.is_none() && !is_local(&self.source)
    }

    /// Whether `init` downloads it.
    pub fn is_left_to_init(&self) -> bool {
        self.is_remote() && self.package.is_none()
    }

    /// Whether only an `init` can tell which code it gets.
    pub(super) fn floats(&self) -> bool {
        self.is_left_to_init() && floats(&self.source, self.version.as_deref())
    }

    pub fn name(&self) -> String {
        // A source's user name and options may be credentials.
        let (address, _) = self.source.split_once('?').unwrap_or((&self.source, ""));
        let address = match address.split_once("://") {
            Some((scheme, rest)) => {
                let host = rest[..rest.find('/').unwrap_or(rest.len())]
                    .rfind('@')
                    .map_or(0, |at| at + 1);
                format!("{scheme}://{}", &rest[host..])
            }
            None => address.to_owned(),
        };
        let options = self
            .options()
            .filter(|(name, _)| ["ref", "rev", "version"].contains(&name.as_ref()));
        let options: String = options
            .map(|(name, value)| format!("?{name}={value}"))
            .collect();
        format!(
            "module {address}{options} {}",
            self.version.as_deref().unwrap_or_default()
        )
        .trim_end()
        .to_owned()
    }

    fn options(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(
            self.source
                .split_once('?')
                .map_or("", |(_, query)| query)
                .as_bytes(),
        )
    }
}

fn is_local(source: &str) -> bool {
    source.starts_with("./") || source.starts_with("../")
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Record {
    key: String,
    source: String,
    version: Option<String>,
}

/// The version of each package that was fetched for the call and the calls inside it, or else a
/// digest of its files.
pub(super) fn installed(data_dir: &Path, call: &ModuleCall) -> io::Result<String> {
    let dir = data_dir.join("modules");
    let mut records =
        serde_json::from_slice::<Manifest>(&std::fs::read(dir.join("modules.json"))?)?.modules;
    let inner = format!("{}.", call.key);
    records.retain(|record| {
        (record.key == call.key || record.key.starts_with(&inner)) && !is_local(&record.source)
    });
    if records.is_empty() {
        return Err(io::Error::other("the engine installed no such module"));
    }
    records.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    // Of a package that one `init` needs twice, the second copy may lack the hidden files.
    let content =
        |key: &str| Ok(tree_digest(&dir.join(key), |name| !name.starts_with('.'))?.short());
    let found = records
        .into_iter()
        .map(|record| record.version.map_or_else(|| content(&record.key), Ok));
    Ok(found.collect::<io::Result<Vec<_>>>()?.join(" "))
}

/// An engine by hand keeps a version that fits. Going back from it would undo what it has applied.
pub(super) fn refuse_downgrade(dir: &Path, calls: &[ModuleCall]) -> crate::base::Result<()> {
    let manifest = std::fs::read(dir.join(".terraform/modules/modules.json")).unwrap_or_default();
    let records = serde_json::from_slice(&manifest).map_or(Vec::new(), |it: Manifest| it.modules);
    for record in &records {
        let Some(call) = calls
            .iter()
            .find(|it| it.key == record.key && record.source.ends_with(&it.source))
        else {
            continue;
        };
        let stored = call.package.as_ref().and_then(|it| it.version.as_ref());
        let Some((stored, installed)) = stored.zip(record.version.as_ref()) else {
            continue;
        };
        let meets = |constraint: &str| meets_constraint(installed, constraint) == Ok(true);
        if meets(&format!("> {stored}")) && call.version.as_deref().is_none_or(meets) {
            let message = format!(
                "`.terraform` has version {installed} of module `{}`, and tfgraph's copy is the older {stored}",
                call.key
            );
            return Err(Diagnostic::new(message).hint(
                "run `tfgraph build --upgrade`; or remove `.terraform/modules`, to go back",
            ));
        }
    }
    Ok(())
}

/// Makes a data directory share its modules with the `.terraform` of a run by hand.
pub(super) fn keep_beside_code(dir: &Path, data_dir: &Path) -> io::Result<()> {
    let (shared, own) = (dir.join(".terraform/modules"), data_dir.join("modules"));
    if !shared.is_dir() {
        // Its list holds each source with its credentials.
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&shared)?;
        write_atomic(&shared.join(".gitignore"), b"*\n", 0o644)?;
    }
    remove_all(&shared.join("modules.json"))?;
    remove_all(&own)?;
    std::os::unix::fs::symlink(shared, own)
}

/// The engine names what it has downloaded by the way through the data directory.
pub(super) fn name_as_by_hand(dir: &Path, data_dir: &Path) -> io::Result<()> {
    let file = data_dir.join("modules/modules.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(&file)?)?;
    let own = data_dir.join("modules");
    for record in manifest["Modules"].as_array_mut().into_iter().flatten() {
        let place = dir.join(record["Dir"].as_str().unwrap_or_default());
        let place = ProjectPath::new(&place.to_string_lossy());
        if let Ok(rest) = Path::new(place.as_str()).strip_prefix(&own) {
            record["Dir"] = Path::new(".terraform/modules")
                .join(rest)
                .to_string_lossy()
                .into();
        }
    }
    write_atomic(&file, &serde_json::to_vec(&manifest)?, 0o600)
}

/// Like the engine, it leaves a module that is there already, with all that this has written.
fn put_package(stored: &Path, copy: &Path) -> io::Result<()> {
    let receipt = copy.with_added_extension("package");
    let name = stored.file_name().unwrap_or_default().as_encoded_bytes();
    let may_be_same = std::fs::read(&receipt).map_or(true, |earlier| earlier == name);
    if !(may_be_same && holds_package(stored, copy)) {
        remove_all(copy)?;
        copy_tree(stored, copy)?;
    }
    write_atomic(&receipt, name, 0o644)
}

/// Whether a directory has all the files of a package as they are, and no further code.
fn holds_package(stored: &Path, copy: &Path) -> bool {
    let files = |dir: &Path| {
        let entries = walkdir::WalkDir::new(dir)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        Vec::from_iter(entries.filter_map(|it| Some(it.path().strip_prefix(dir).ok()?.to_owned())))
    };
    let is_same = |path: &PathBuf| {
        std::fs::read(stored.join(path)).ok() == std::fs::read(copy.join(path)).ok()
    };
    let is_code = |path: &&PathBuf| {
        is_config_file(
            &path.file_name().unwrap_or_default().to_string_lossy(),
            Flavor::Tofu,
        )
    };
    copy.is_dir()
        && files(stored).iter().all(is_same)
        && files(copy).iter().filter(is_code).all(is_same)
}

/// Copies the stored packages into a data directory, with a manifest by which the engine takes them
/// for installed. They are copies because a module may write into its own directory.
pub(super) fn install(
    store: &Path,
    calls: &[ModuleCall],
    dir: &Path,
    data_dir: &Path,
) -> io::Result<()> {
    if calls.iter().all(|call| call.package.is_none()) {
        return Ok(());
    }
    let modules = data_dir.join("modules");
    make_dir(&modules)?;
    let real_dir = dir.canonicalize()?;
    let mut dirs: BTreeMap<&str, PathBuf> = BTreeMap::from([("", real_dir.clone())]);
    let mut records = vec![json!({"Key": "", "Source": "", "Dir": "."})];
    for call in calls {
        let caller = call.key.rsplit_once('.').map_or("", |(caller, _)| caller);
        let Some(caller_dir) = dirs.get(caller) else {
            continue;
        };
        let own_dir = match &call.package {
            Some(package) => {
                let copy = modules.join(&call.key);
                put_package(&store.join(&package.content), &copy)?;
                copy.join(&package.dir)
            }
            // The engine forgets all that lies inside a module of which it has no record.
            None if is_local_source(&call.source) => {
                let joined = caller_dir.join(call.source.replace('\\', "/"));
                ProjectPath::new(&joined.to_string_lossy()).as_str().into()
            }
            None => continue,
        };
        // The engine says what is wrong with a directory that is missing.
        let Ok(own_dir) = own_dir.canonicalize() else {
            continue;
        };
        let mut record = json!({"Key": call.key, "Source": call.source});
        record["Dir"] = pathdiff::diff_paths(&own_dir, &real_dir)
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        if let Some(version) = call.package.as_ref().and_then(|it| it.version.clone()) {
            record["Version"] = version.into();
        }
        records.push(record);
        dirs.insert(&call.key, own_dir);
    }
    let manifest = serde_json::to_vec(&json!({"Modules": records}))?;
    write_atomic(&modules.join("modules.json"), &manifest, 0o644)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(source: &str, version: Option<&str>) -> ModuleCall {
        ModuleCall {
            key: "m".into(),
            source: source.into(),
            version: version.map(Into::into),
            ..ModuleCall::default()
        }
    }

    #[test]
    fn branches_and_ranges_float() {
        for (source, version, floats) in [
            ("../m", None, false),
            ("acme/vpc/aws", Some("= 1.2.3"), false),
            ("acme/vpc/aws", Some("~> 1.2.3"), true),
            ("acme/vpc/aws", None, true),
            ("git::https://example.com/m.git//a?ref=v1.2.3", None, false),
            ("git::https://example.com/m.git?ref=v1", None, true),
            (
                "git::https://example.com/m.git?ref=0123456789abcdef0123456789abcdef01234567",
                None,
                false,
            ),
        ] {
            assert_eq!(
                call(source, version).floats(),
                floats,
                "{source} {version:?}"
            );
        }
    }

    #[test]
    fn a_name_holds_no_credentials() {
        let name = call(
            "git::https://me:secret@example.com/m.git//a?sshkey=secret&ref=main",
            None,
        )
        .name();
        assert_eq!(name, "module git::https://example.com/m.git//a?ref=main");
    }
}
