//! What one file says, and how an included file's is merged with the unit's.

use std::collections::BTreeMap;

use super::section::{Field, Section, blocks_of, check_names, put_by_label};
use crate::base::{Diagnostic, Place, Result};
use crate::lang::{Attribute, Block, Body, Value};

const ATTRIBUTES: &[&str] = &[
    "download_dir",
    "iam_assume_role_duration",
    "iam_assume_role_session_name",
    "iam_role",
    "iam_web_identity_token",
    "prevent_destroy",
    "terraform_binary",
    "terraform_version_constraint",
    "terragrunt_version_constraint",
];
const BLOCKS: &[&str] = &[
    "catalog",
    "dependencies",
    "dependency",
    "engine",
    "errors",
    "exclude",
    "feature",
    "generate",
    "include",
    "locals",
    "remote_state",
    "terraform",
];
/// For a file whose name does not tell.
pub fn reads_as_terragrunt(body: &crate::lang::Body) -> bool {
    let has_content = !body.blocks.is_empty() || body.attribute("inputs").is_some();
    has_content
        && body
            .blocks
            .iter()
            .all(|it| BLOCKS.contains(&it.kind.as_str()))
}

const COPY_LISTS: [&str; 2] = ["exclude_from_copy", "include_in_copy"];
const TERRAFORM: &[&str] = &[
    "copy_terraform_lock_file",
    "exclude_from_copy",
    "include_in_copy",
    "mutable",
    "source",
    "update_source_with_cas",
];
const HOOK: &[&str] = &[
    "commands",
    "execute",
    "if",
    "run_on_error",
    "suppress_stdout",
    "working_dir",
];
/// The blocks inside `terraform`, with their attributes.
const IN_TERRAFORM: [(&str, &[&str]); 4] = [
    (
        "extra_arguments",
        &[
            "arguments",
            "commands",
            "env_vars",
            "optional_var_files",
            "required_var_files",
        ],
    ),
    ("before_hook", HOOK),
    ("after_hook", HOOK),
    (
        "error_hook",
        &[
            "commands",
            "execute",
            "on_errors",
            "suppress_stdout",
            "working_dir",
        ],
    ),
];
const IN_ERRORS: [(&str, &[&str]); 2] = [
    (
        "retry",
        &["max_attempts", "retryable_errors", "sleep_interval_sec"],
    ),
    ("ignore", &["ignorable_errors", "message", "signals"]),
];
const GENERATE: &[&str] = &[
    "comment_prefix",
    "contents",
    "disable",
    "disable_signature",
    "hcl_fmt",
    "if_disabled",
    "if_exists",
    "path",
];
const REMOTE_STATE: &[&str] = &[
    "backend",
    "config",
    "disable_dependency_optimization",
    "disable_init",
    "encryption",
    "generate",
];
const EXCLUDE: &[&str] = &["actions", "exclude_dependencies", "if", "no_run"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    None,
    Shallow,
    Deep,
}

/// Without the blocks that others can refer to: `locals`, `include`, `dependency` and `feature`.
#[derive(Clone)]
pub struct Config {
    pub attributes: Section,
    pub inputs: BTreeMap<String, Field>,
    /// Where an `inputs` stands of which not even the names are known.
    pub unknown_inputs: Option<Place>,
    pub terraform: Option<Section>,
    /// The labelled blocks by their kind, wherever they stand.
    labelled: BTreeMap<&'static str, Vec<Section>>,
    pub remote_state: Option<Section>,
    pub exclude: Option<Section>,
    /// The `dependencies` blocks.
    pub orderings: Vec<Section>,
}

type Evaluate<'a> = &'a dyn Fn(&Attribute) -> Result<Value>;

/// The one block of a kind.
pub fn single(body: &Body, kind: &str) -> Result<Option<Block>> {
    let mut blocks = blocks_of(body, kind, false).into_iter();
    match (blocks.next(), blocks.next()) {
        (_, Some(second)) => {
            Err(Diagnostic::new(format!("a file takes one `{kind}` block")).at(second.place()))
        }
        (first, None) => Ok(first),
    }
}

/// The attribute that stands for a block, which in JSON is that block.
fn as_attribute<'b>(body: &'b Body, kind: &str) -> Option<&'b Attribute> {
    body.attribute(kind)
        .filter(|it| !it.place().file.name().ends_with(".json"))
}

impl Config {
    pub fn read(body: &Body, place: Place, evaluate: Evaluate) -> Result<Config> {
        check_names(
            body,
            &[ATTRIBUTES, &["generate", "inputs", "remote_state"]].concat(),
            BLOCKS,
        )?;
        let plain = |kind: &str, names: &[&str]| {
            let block = single(body, kind)?;
            block
                .map(|block| Section::of_block(&block, names, evaluate))
                .transpose()
        };
        let mut config = Config {
            attributes: Section::of_body(body, place, ATTRIBUTES, evaluate)?,
            inputs: BTreeMap::new(),
            unknown_inputs: None,
            terraform: None,
            labelled: BTreeMap::new(),
            remote_state: plain("remote_state", REMOTE_STATE)?,
            exclude: plain("exclude", EXCLUDE)?,
            orderings: Vec::from_iter(plain("dependencies", &["paths"])?),
        };
        if let Some(block) = single(body, "terraform")? {
            check_names(&block.body, TERRAFORM, &IN_TERRAFORM.map(|(kind, _)| kind))?;
            config.terraform = Some(Section::of_body(
                &block.body,
                block.place(),
                TERRAFORM,
                evaluate,
            )?);
            config.read_labelled(&block.body, &IN_TERRAFORM, evaluate)?;
        }
        if let Some(block) = single(body, "errors")? {
            check_names(&block.body, &[], &IN_ERRORS.map(|(kind, _)| kind))?;
            config.read_labelled(&block.body, &IN_ERRORS, evaluate)?;
        }
        config.read_labelled(body, &[("generate", GENERATE)], evaluate)?;
        config.read_objects(body, evaluate)?;
        config.check_generate_labels()?;
        Ok(config)
    }

    fn read_labelled(
        &mut self,
        body: &Body,
        kinds: &[(&'static str, &[&str])],
        evaluate: Evaluate,
    ) -> Result<()> {
        for (kind, names) in kinds {
            for block in blocks_of(body, kind, true) {
                let section = Section::of_block(&block, names, evaluate)?;
                self.labelled.entry(kind).or_default().push(section);
            }
        }
        Ok(())
    }

    fn read_objects(&mut self, body: &Body, evaluate: Evaluate) -> Result<()> {
        let given = |attribute: Option<&Attribute>| -> Result<Option<(Value, Place)>> {
            let given = attribute
                .map(|it| evaluate(it).map(|value| (value, it.place())))
                .transpose()?;
            Ok(given.filter(|(value, _)| !value.is_null()))
        };
        if let Some((value, place)) = given(as_attribute(body, "remote_state"))? {
            self.remote_state = Some(Section::of_object("", &value, place, REMOTE_STATE)?);
        }
        if let Some((value, place)) = given(as_attribute(body, "generate"))? {
            for (label, field) in
                Section::of_object("", &value, place.clone(), &["unknown"])?.fields
            {
                let section = Section::of_object(&label, &field.value, place.clone(), GENERATE)?;
                self.labelled.entry("generate").or_default().push(section);
            }
        }
        let Some((value, place)) = given(body.attribute("inputs"))? else {
            return Ok(());
        };
        if value.is_unknown() {
            self.unknown_inputs = Some(place);
            return Ok(());
        }
        let members = body
            .expr("inputs")
            .and_then(|expr| expr.members())
            .unwrap_or_default();
        let places: BTreeMap<String, Place> = members
            .into_iter()
            .map(|(name, expr)| (name, expr.place()))
            .collect();
        let fields = value
            .fields()
            .ok_or_else(|| Diagnostic::new("`inputs` must be an object").at(place.clone()))?;
        for (name, value) in fields {
            let place = places.get(&name).unwrap_or(&place).clone();
            self.inputs.insert(
                name,
                Field {
                    value,
                    place,
                    source: String::new(),
                },
            );
        }
        Ok(())
    }

    fn check_generate_labels(&self) -> Result<()> {
        let all = self.all("generate");
        let mut repeated = all
            .iter()
            .enumerate()
            .filter(|(at, one)| all[..*at].iter().any(|it| it.label == one.label));
        repeated.next().map_or(Ok(()), |(_, second)| {
            let message = format!("there are two `generate` blocks named `{}`", second.label);
            let hint =
                "rename one; or, to replace an included one, set `merge_strategy = \"deep\"`";
            Err(Diagnostic::new(message).at(second.place.clone()).hint(hint))
        })
    }

    /// The labelled blocks of one kind, such as `before_hook` or `retry`.
    pub fn all(&self, kind: &str) -> &[Section] {
        self.labelled.get(kind).map_or(&[], Vec::as_slice)
    }

    /// Without the `generate` blocks that the other has too.
    pub fn without_generated(mut self, other: &Config) -> Config {
        let own = self.labelled.entry("generate").or_default();
        own.retain(|it| {
            other
                .all("generate")
                .iter()
                .all(|theirs| theirs.label != it.label)
        });
        self
    }

    /// Lays a stronger file's over this one, which is included.
    pub fn under(mut self, mut stronger: Config, strategy: Strategy) -> Result<Config> {
        if strategy == Strategy::None {
            return Ok(stronger);
        }
        let is_deep = strategy == Strategy::Deep;
        stronger
            .attributes
            .fields
            .retain(|_, it| it.value.as_str() != Some(""));
        self.attributes.fields.extend(stronger.attributes.fields);
        self.attributes.place = stronger.attributes.place;
        self.remote_state = stronger.remote_state.or(self.remote_state);
        self.exclude = stronger.exclude.or(self.exclude);
        self.orderings.extend(stronger.orderings);
        self.unknown_inputs = stronger.unknown_inputs.or(self.unknown_inputs);
        for (name, mut field) in stronger.inputs {
            let weaker = self.inputs.get(&name).filter(|_| is_deep);
            field.value = weaker
                .and_then(|it| field.value.merged_over(&it.value))
                .unwrap_or(field.value);
            self.inputs.insert(name, field);
        }
        self.terraform = match (self.terraform, stronger.terraform) {
            (Some(weaker), Some(stronger)) => Some(merge_terraform(weaker, stronger, is_deep)),
            (weaker, stronger) => stronger.or(weaker),
        };
        if !is_deep
            && IN_ERRORS
                .iter()
                .any(|(kind, _)| stronger.labelled.contains_key(kind))
        {
            self.labelled
                .retain(|kind, _| IN_ERRORS.iter().all(|(other, _)| kind != other));
        }
        for (kind, sections) in stronger.labelled {
            let all = self.labelled.entry(kind).or_default();
            if kind == "generate" && !is_deep {
                all.extend(sections)
            } else {
                put_by_label(all, sections)
            }
        }
        self.check_generate_labels()?;
        Ok(self)
    }

    /// As `read_terragrunt_config` and an exposed include give it.
    pub fn to_fields(&self) -> BTreeMap<String, Value> {
        let by_label = |kind: &str, names: &[&str]| {
            let named = |it: &Section| {
                let mut fields = it.to_fields(names);
                fields.extend(
                    (kind != "generate").then(|| ("name".into(), Value::string(it.label.as_str()))),
                );
                (it.label.clone(), Value::object(fields))
            };
            Value::object(self.all(kind).iter().map(named).collect())
        };
        let is_text =
            |name: &&&str| !matches!(**name, "prevent_destroy" | "iam_assume_role_duration");
        let unset = ATTRIBUTES
            .iter()
            .filter(is_text)
            .map(|name| (name.to_string(), Value::string("")));
        let mut fields: BTreeMap<String, Value> =
            unset.chain(self.attributes.to_fields(&[])).collect();
        if let Some(terraform) = &self.terraform {
            let mut inner = terraform.to_fields(TERRAFORM);
            inner
                .extend(IN_TERRAFORM.map(|(kind, names)| (kind.to_owned(), by_label(kind, names))));
            fields.insert("terraform".into(), Value::object(inner));
        }
        for (kind, section, names) in [
            ("remote_state", &self.remote_state, REMOTE_STATE),
            ("exclude", &self.exclude, EXCLUDE),
        ] {
            fields.extend(
                section
                    .as_ref()
                    .map(|it| (kind.to_owned(), Value::object(it.to_fields(names)))),
            );
        }
        let paths = self
            .orderings
            .iter()
            .filter_map(|it| it.value("paths")?.items())
            .flatten();
        if !self.orderings.is_empty() {
            fields.insert(
                "dependencies".into(),
                Value::object([("paths".into(), Value::tuple(paths.collect()))].into()),
            );
        }
        let inputs = self
            .inputs
            .iter()
            .map(|(name, it)| (name.clone(), it.value.clone()));
        let inputs = if self.unknown_inputs.is_some() {
            Value::unknown()
        } else {
            Value::object(inputs.collect())
        };
        fields.insert("inputs".into(), inputs);
        fields.insert("generate".into(), by_label("generate", GENERATE));
        fields
    }
}

/// A shallow merge drops the unit's lists of what to copy, as Terragrunt's does.
fn merge_terraform(mut weaker: Section, stronger: Section, is_deep: bool) -> Section {
    for (name, mut field) in stronger.fields {
        if COPY_LISTS.contains(&name.as_str()) {
            if !is_deep {
                continue;
            }
            field.value = weaker
                .value(&name)
                .and_then(|it| field.value.merged_over(it))
                .unwrap_or(field.value);
        }
        weaker.fields.insert(name, field);
    }
    weaker
}
