//! The names that an expression in a Terragrunt file can use.

use std::collections::BTreeMap;

use super::config::{Config, Strategy};
use super::evaluation::{Evaluation, Frame, Include, Patch};
use super::options::FEATURES;
use super::section::{Section, blocks_of};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Attribute, Notice, Scope, Value};
use crate::project::landmarks::STACK_FILE;

const ROOTS: [&str; 5] = ["dependency", "feature", "include", "local", "values"];

#[derive(Clone, Copy)]
pub struct Names<'e> {
    pub evaluation: &'e Evaluation<'e>,
    /// Set in an included file.
    pub include: Option<&'e Include>,
    pub frame: &'e Frame,
    is_in_locals: bool,
    /// In an `autoinclude`: the unit whose dependencies it sees.
    patched: Option<&'e Evaluation<'e>>,
    /// The attribute has a `try` or a `can`, so what it reads may be missing.
    pub is_guarded: bool,
}

fn missing(root: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Diagnostic {
    Diagnostic::new(format!("there is no `{root}.{name}`")).suggest(name, known)
}

impl<'e> Names<'e> {
    pub fn new(evaluation: &'e Evaluation<'e>, include: Option<&'e Include>) -> Names<'e> {
        let frame = include.map_or(&evaluation.own, |it| &it.frame);
        Names {
            evaluation,
            include,
            frame,
            patched: None,
            is_in_locals: false,
            is_guarded: false,
        }
    }

    pub fn value(&self, attribute: &Attribute) -> Result<Value> {
        let text = attribute.expr.text();
        let is_guarded = text.contains("try(") || text.contains("can(");
        attribute.expr.eval(&Names {
            is_guarded,
            ..*self
        })
    }

    fn local(&self, name: &str) -> Result<Value> {
        let locals = &self.frame.locals;
        let (attribute, value) = locals
            .get(name)
            .ok_or_else(|| missing("local", name, locals.keys()))?;
        let in_locals = Names {
            is_in_locals: true,
            ..*self
        };
        let compute = || self.evaluation.shared.deeper(|| in_locals.value(attribute));
        value.get(&format!("local.{name}"), compute).cloned()
    }

    /// In the order of the file, so that the usual chain of locals takes no depth.
    pub fn all_locals(&self) -> Result<Value> {
        let mut locals: Vec<&Attribute> = self
            .frame
            .locals
            .values()
            .map(|(attribute, _)| attribute)
            .collect();
        locals.sort_by_key(|it| it.place().line);
        let named = locals
            .iter()
            .map(|it| Ok((it.name.clone(), self.local(&it.name)?)));
        Ok(Value::object(named.collect::<Result<_>>()?))
    }

    /// A file as `read_terragrunt_config` and an exposed include give it.
    pub fn whole_file(&self, config: &Config) -> Result<Value> {
        let mut fields = config.to_fields();
        fields.insert("locals".into(), self.all_locals()?);
        fields.insert("feature".into(), self.features()?);
        let place = Place::line(self.frame.file.path.clone(), 1);
        fields.insert("dependency".into(), self.dependency(&[], place)?.0);
        Ok(Value::object(fields))
    }

    fn exposed(&self, steps: &[Value]) -> Result<(Value, usize)> {
        let includes = self
            .evaluation
            .includes
            .iter()
            .filter(|it| it.is_exposed && self.include.is_none());
        let includes: Vec<&Include> = includes.collect();
        let label = steps.first().and_then(Value::as_str);
        match (&includes[..], label) {
            ([only], _) if only.label.is_empty() => self.part_of(only, steps),
            (_, Some(label)) => {
                let found = includes
                    .iter()
                    .find(|it| it.label == label)
                    .ok_or_else(|| {
                        missing("include", label, includes.iter().map(|it| &it.label))
                            .hint("an include needs `expose = true` to be read")
                    })?;
                self.part_of(found, &steps[1..])
                    .map(|(value, used)| (value, used + 1))
            }
            (_, None) => {
                let whole = |it: &&Include| Ok((it.label.clone(), self.part_of(it, &[])?.0));
                Ok((
                    Value::object(includes.iter().map(whole).collect::<Result<_>>()?),
                    0,
                ))
            }
        }
    }

    /// Works out no more of an include than is asked for, since the rest may need the unit's own.
    fn part_of(&self, include: &Include, steps: &[Value]) -> Result<(Value, usize)> {
        let names = self.evaluation.names(Some(include));
        let config = || self.evaluation.config_of(Some(include));
        match steps.first().and_then(Value::as_str) {
            Some("locals") => Ok((names.all_locals()?, 1)),
            Some("feature") => Ok((names.features()?, 1)),
            Some("dependency") => {
                let place = Place::line(include.frame.file.path.clone(), 1);
                names
                    .dependency(&steps[1..], place)
                    .map(|(value, used)| (value, used + 1))
            }
            Some(_) => Ok((Value::object(config()?.to_fields()), 0)),
            None => Ok((names.whole_file(config()?)?, 0)),
        }
    }

    fn features(&self) -> Result<Value> {
        let evaluation = self.evaluation;
        let features = evaluation.features.get("feature", || {
            let mut defaults: BTreeMap<String, Value> = BTreeMap::new();
            let unmerged = evaluation
                .includes
                .iter()
                .filter(|it| it.strategy == Strategy::None);
            let is_deep = evaluation
                .includes
                .iter()
                .any(|it| it.strategy == Strategy::Deep);
            let files = unmerged
                .map(Some)
                .chain(evaluation.merged_frames())
                .map(|it| evaluation.names(it));
            let patch = evaluation
                .patch
                .as_ref()
                .map(|it| (evaluation.names_in_patch(it), &it.body));
            for (names, body) in files.map(|it| (it, &it.frame.file.body)).chain(patch) {
                for block in blocks_of(body, "feature", true) {
                    let section = Section::of_block(&block, &["default"], &|it| names.value(it))?;
                    let weaker = defaults.get(&section.label);
                    let value = section.value("default").or(weaker);
                    let value = value
                        .ok_or_else(|| section.error("default", "a `feature` needs a `default`"))?;
                    let merged = weaker
                        .filter(|_| is_deep)
                        .and_then(|weaker| value.merged_over(weaker));
                    defaults.insert(
                        section.label.clone(),
                        merged.unwrap_or_else(|| value.clone()),
                    );
                }
            }
            self.override_features(defaults)
        })?;
        let entry = |(name, value): (&String, &Value)| {
            let fields = [
                ("name".into(), Value::string(name.as_str())),
                ("value".into(), value.clone()),
            ];
            (name.clone(), Value::object(fields.into()))
        };
        Ok(Value::object(features.iter().map(entry).collect()))
    }

    fn override_features(
        &self,
        mut features: BTreeMap<String, Value>,
    ) -> Result<BTreeMap<String, Value>> {
        for pair in FEATURES.items(self.tree()) {
            let (name, text) = pair
                .split_once('=')
                .ok_or_else(|| Diagnostic::new("TG_FEATURE has an item that is no `NAME=VALUE`"))?;
            let (name, text) = (name.trim(), text.trim());
            let value = read_feature(text, features.get(name)).ok_or_else(|| {
                Diagnostic::new(format!(
                    "TG_FEATURE gives `{name}` a value of another type than its default"
                ))
            })?;
            features.insert(name.into(), value);
        }
        Ok(features)
    }
}

/// A flag's words are those of Go's `ParseBool`.
fn read_feature(text: &str, default: Option<&Value>) -> Option<Value> {
    let json = match (default, text) {
        (None, _) => return Some(Value::string(text)),
        (Some(default), _) if default.as_str().is_some() => return Some(Value::string(text)),
        (Some(default), _) if default.as_bool().is_none() => serde_json::from_str(text).ok()?,
        (_, "1" | "t" | "T" | "true" | "True" | "TRUE") => true.into(),
        (_, "0" | "f" | "F" | "false" | "False" | "FALSE") => false.into(),
        _ => return None,
    };
    Some(Value::from_json(&json))
}

impl Scope for Names<'_> {
    fn reference(
        &self,
        root: &str,
        steps: &[Value],
        place: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)> {
        match (root, steps.first().and_then(Value::as_str)) {
            ("local", Some(name)) => Ok((self.local(name)?, 1)),
            ("local", None) => Ok((self.all_locals()?, 0)),
            ("include", _) => self.exposed(steps),
            ("feature", _) => Ok((self.features()?, 0)),
            ("dependency", _) if self.is_in_locals => {
                Err(Diagnostic::new("`locals` cannot use a dependency").hint("read it in `inputs`"))
            }
            ("dependency", _) => Names {
                evaluation: self.patched.unwrap_or(self.evaluation),
                ..*self
            }
            .dependency(steps, place()),
            ("unit" | "stack", label) if self.evaluation.own.file.path.name() == STACK_FILE => {
                Ok((self.evaluation.component_paths(root, label)?, 0))
            }
            ("values", _) => match &self.evaluation.values {
                Some(values) => Ok((values.clone(), 0)),
                None => Err(Diagnostic::new("this unit has no `values`")
                    .hint("a stack file's `unit` block gives them")),
            },
            _ => Err(
                Diagnostic::new(format!("a Terragrunt file has no name `{root}`"))
                    .suggest(root, ROOTS),
            ),
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        self.call_own(name, args)
    }

    fn settle(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        self.ask_engine(name, args)
    }

    fn notice(&self, notice: Notice, place: &dyn Fn() -> Place) {
        let possible = notice.possible_files(self.tree(), self.directory());
        self.evaluation
            .shared
            .possible_files
            .borrow_mut()
            .extend(possible);
        if let Notice::Derived(text) = notice {
            self.evaluation.shared.note_derived(text);
        }
        if let Notice::Unreadable(error) = notice {
            self.evaluation
                .shared
                .unreadable
                .get_or_init(|| error.clone().at(place()));
        }
    }

    fn hides_fallbacks(&self) -> bool {
        true
    }

    fn tree(&self) -> &dyn Tree {
        self.evaluation.shared.context.tree
    }

    fn directory(&self) -> &ProjectPath {
        &self.frame.dir
    }
}

impl Evaluation<'_> {
    /// The names in the file itself, or in one that it includes.
    pub fn names<'e>(&'e self, include: Option<&'e Include>) -> Names<'e> {
        Names::new(self, include)
    }

    pub fn names_in_patch<'e>(&'e self, patch: &'e Patch<'e>) -> Names<'e> {
        Names {
            patched: Some(self),
            ..Names::new(&patch.context, None)
        }
    }
}
