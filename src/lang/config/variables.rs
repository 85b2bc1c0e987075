//! Variables: their declarations, the text and files that set them, and the values that they get.
//! Which assignment comes before which is the caller's business.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::constraint::declared_type;
use super::{Module, flag};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::{Block, Expr, File, Parser, Type, Value};

pub struct Variable {
    pub sensitive: bool,
    pub ephemeral: bool,
    pub nullable: bool,
    /// `None` if none is written; `Type::Unknown` for one that tfgraph cannot read.
    pub declared_type: Option<Type>,
    pub block: Arc<Block>,
}

/// With an override's type, the engines keep the `optional()` defaults of the first declaration.
fn type_in(block: &Block, written: &Expr) -> Type {
    let is_overriding_object =
        written.place().file != block.place().file && written.text().contains("object");
    declared_type(written)
        .ok()
        .filter(|_| !is_overriding_object)
        .unwrap_or(Type::Unknown)
}

impl Variable {
    pub(super) fn new(block: Arc<Block>) -> Variable {
        Variable {
            sensitive: flag(&block.body, "sensitive") == Some(true),
            ephemeral: flag(&block.body, "ephemeral") == Some(true),
            nullable: flag(&block.body, "nullable") != Some(false),
            declared_type: block.body.expr("type").map(|expr| type_in(&block, expr)),
            block,
        }
    }

    pub fn name(&self) -> &str {
        self.block.label(0)
    }

    pub fn place(&self) -> Place {
        self.block.place()
    }

    pub fn is_required(&self) -> bool {
        self.block.body.attribute("default").is_none()
    }

    /// As written, before conversion.
    pub(crate) fn default(&self) -> Option<Value> {
        Some(
            self.block
                .body
                .expr("default")?
                .constant()
                .unwrap_or_else(|_| Value::unknown()),
        )
    }

    /// The value that it takes when it is given that one, or none. The error is a clause about the
    /// variable.
    pub(crate) fn receive(&self, given: Option<Value>) -> Result<Value, String> {
        let value = match given {
            Some(given) if given.is_null() && !self.nullable => {
                self.default().ok_or("cannot be null")?
            }
            Some(given) if given.is_unknown() && !self.nullable => {
                Value::one_of(given.type_of(), [&given].into_iter().chain(&self.default()))
            }
            Some(given) => given,
            None => self.default().ok_or("has no value")?,
        };
        match &self.declared_type {
            Some(Type::Unknown) => Ok(self.mark(Value::unknown().marked(value.all_marks()))),
            Some(of) => self
                .mark(value)
                .convert(of)
                .map_err(|error| format!("has a value of the wrong type: {error}")),
            None => Ok(self.mark(value)),
        }
    }

    pub(crate) fn unknown(&self) -> Value {
        self.mark(Value::unknown_of(
            self.declared_type
                .as_ref()
                .map_or(Type::Unknown, |of| of.settled(&Type::Unknown)),
        ))
    }

    fn mark(&self, value: Value) -> Value {
        if self.sensitive {
            value.sensitive()
        } else {
            value
        }
    }

    /// What it is given where `value` is passed as `TF_VAR_*` text.
    pub fn given_as_text(&self, value: &Value) -> Given {
        let marked = |plain: Value| {
            Given::Value(if value.is_sensitive() {
                plain.sensitive()
            } else {
                plain
            })
        };
        let takes_hcl = self
            .declared_type
            .as_ref()
            .is_some_and(|of| !of.is_primitive());
        if takes_hcl
            && let Some(parsed) =
                value.shared_after_text(|| self.parse(&value.to_variable_text()?).ok())
        {
            return Given::Value(parsed);
        }
        let Some(text) = value.to_variable_text() else {
            let keeps_its_shape =
                takes_hcl && !value.is_unknown() || value.is_unknown() && !takes_hcl;
            return if keeps_its_shape {
                Given::Value(value.clone())
            } else {
                marked(Value::unknown())
            };
        };
        match self.parse(&text) {
            Ok(parsed) if value.is_sensitive() => marked(parsed),
            _ => Given::Text(text),
        }
    }

    /// Text is a string for a variable of a primitive type or of none, and HCL for any other.
    fn parse(&self, text: &str) -> Result<Value> {
        match &self.declared_type {
            Some(of) if !of.is_primitive() => Expr::parse(&ProjectPath::root(), text)?.constant(),
            _ => Ok(Value::string(text)),
        }
    }
}

#[derive(Clone)]
pub enum Given {
    /// From `-var` or `TF_VAR_*`.
    Text(String),
    Value(Value),
}

impl Given {
    /// Text is taken as a string.
    pub fn to_value(&self) -> Value {
        match self {
            Given::Value(value) => value.clone(),
            Given::Text(text) => Value::string(text.as_str()),
        }
    }
}

#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub given: Given,
    /// `a/x.tfvars:3`, `TF_VAR_x` or `-var`.
    pub source: String,
    pub place: Option<Place>,
    /// Its value holds that of the assignment before it.
    pub is_merged: bool,
}

pub fn read_variable_file(
    tree: &dyn Tree,
    parser: &Parser,
    path: &ProjectPath,
) -> Result<Vec<Assignment>> {
    if tree.kind(path) == Kind::Absent {
        return Err(Diagnostic::new(format!(
            "the variable file {path} does not exist"
        )));
    }
    assignments_in(&*parser.file(tree, path)?)
}

/// What a variable file sets.
pub fn assignments_in(file: &File) -> Result<Vec<Assignment>> {
    if let Some(block) = file.body.blocks.first() {
        let hint = match block.kind.as_str() {
            "variable" => format!(
                "declare it in a .tf file, and set it here with `{} = …`",
                block.label(0)
            ),
            name => format!("to set a variable, write `{name} = {{ … }}`"),
        };
        let message = format!("a variable file cannot hold a `{}` block", block.kind);
        return Err(Diagnostic::new(message).at(block.place()).hint(hint));
    }
    let attributes = &file.body.attributes;
    let evaluate = || attributes.iter().map(|it| it.expr.constant()).collect();
    let values = file.constants.get_or_init(evaluate).clone()?;
    let assignments = attributes.iter().zip(values).map(|(attribute, value)| {
        let place = attribute.place();
        Assignment {
            name: attribute.name.clone(),
            given: Given::Value(value),
            source: place.to_string(),
            place: Some(place),
            is_merged: false,
        }
    });
    Ok(assignments.collect())
}

/// Reads `name=value`. No error repeats the text, which may be a secret that lost its name.
pub fn parse_variable_flag(text: &str) -> Result<Assignment> {
    let hint = "write it as -var NAME=VALUE";
    match text.split_once('=') {
        None => {
            Err(Diagnostic::new("a -var option has no `=` between a name and a value").hint(hint))
        }
        Some(("", _)) => {
            Err(Diagnostic::new("a -var option has no name before its `=`").hint(hint))
        }
        Some((name, _)) if name.ends_with(' ') => Err(Diagnostic::new(format!(
            "-var `{}` has a space before its `=`",
            name.trim_end()
        ))
        .hint(hint)),
        Some((name, value)) => Ok(Assignment {
            name: name.into(),
            given: Given::Text(value.into()),
            source: "-var".into(),
            place: None,
            is_merged: false,
        }),
    }
}

#[derive(Clone, Debug)]
pub struct Binding {
    /// The winner before conversion; `None` if the default, or nothing, applies.
    pub given: Option<Value>,
    /// Converted, with defaults applied, and sensitive if so declared. Unknown if it is missing or
    /// wrong.
    pub value: Value,
    /// The winner's, or `default`.
    pub source: String,
    /// The sources whose values are a part of the winner's, strongest first.
    pub merged_with: Vec<String>,
    /// The sources that lost, strongest first.
    pub overrides: Vec<String>,
    /// It is missing, does not parse, or has the wrong type.
    pub error: Option<Diagnostic>,
}

impl Binding {
    pub fn is_from(&self, file: &ProjectPath) -> bool {
        let mut sources = self.merged_with.iter().chain([&self.source]);
        sources.any(|source| {
            source
                .rsplit_once(':')
                .is_some_and(|(name, _)| name == file.as_str())
        })
    }
}

/// Binds each declared variable. A later assignment beats an earlier one.
pub fn bind_variables(module: &Module, assignments: &[Assignment]) -> BTreeMap<String, Binding> {
    let mut by_name: BTreeMap<&String, Vec<&Assignment>> = BTreeMap::new();
    for assignment in assignments.iter().rev() {
        by_name
            .entry(&assignment.name)
            .or_default()
            .push(assignment);
    }
    let bind = |(name, variable): (&String, &Variable)| {
        let own = by_name.remove(name).unwrap_or_default();
        (name.clone(), bind(variable, &own))
    };
    module.variables.iter().map(bind).collect()
}

/// The strongest assignment comes first.
fn bind(variable: &Variable, assignments: &[&Assignment]) -> Binding {
    let winner = assignments.first().copied();
    let merges = assignments.iter().take_while(|it| it.is_merged).count();
    let weaker = assignments.iter().skip(1).map(|it| it.source.clone());
    let parsed = winner.map(|winner| match &winner.given {
        Given::Value(value) => Ok(value.clone()),
        Given::Text(text) => variable
            .parse(text)
            .map_err(|error| match variable.sensitive {
                true => "has a value that is not valid HCL".into(),
                false => format!("has a value that is not valid HCL: {}", error.message),
            }),
    });
    let given = parsed.clone().and_then(Result::ok);
    let received = parsed.transpose().and_then(|given| variable.receive(given));
    let error = received.as_ref().err().map(|problem| {
        let name = variable.name();
        match winner {
            Some(Assignment {
                place: None,
                source,
                ..
            }) => Diagnostic::new(format!("variable `{name}`, set by {source}, {problem}"))
                .at(variable.place()),
            Some(winner) => {
                Diagnostic::new(format!("variable `{name}` {problem}")).at(winner.place.clone())
            }
            None if variable.is_required() => {
                Diagnostic::new(format!("required variable `{name}` {problem}"))
                    .at(variable.place())
                    .hint(format!(
                        "set it in a .tfvars file, in the stack's `inputs`, or with -var {name}=…"
                    ))
            }
            None => Diagnostic::new(format!("the default of variable `{name}` {problem}"))
                .at(variable.place()),
        }
    });
    Binding {
        given,
        value: received.unwrap_or_else(|_| variable.unknown()),
        source: winner.map_or_else(|| "default".into(), |winner| winner.source.clone()),
        merged_with: weaker.clone().take(merges).collect(),
        overrides: weaker.skip(merges).collect(),
        error,
    }
}
