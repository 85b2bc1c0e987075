//! Evaluates a unit's `inputs`, its own and those that it inherits.

use super::scope::{Names, OutputReader, wrong};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Expr, File, Value};
use crate::project::spec::{Decrypter, Given, Input, Project, UnitSpec};

/// What `inputs` can ask for.
pub struct InputContext<'a> {
    pub tree: &'a dyn Tree,
    pub outputs: OutputReader<'a>,
    pub decrypt: Decrypter<'a>,
    /// Whether the unit has a variable of that name.
    pub declares: &'a dyn Fn(&str) -> bool,
    /// Sees the value of each name that is used.
    pub witness: &'a dyn Fn(&Value),
    /// Gets a glob for each file that is read by a path with an unknown part.
    pub may_read: &'a dyn Fn(ProjectPath),
}

impl UnitSpec {
    /// Weakest first, so a name may come more than once. `None` while even the names are unknown.
    pub fn inputs(&self, project: &Project, context: &InputContext) -> Result<Option<Vec<Input>>> {
        let names = Names {
            outputs: Some(context.outputs),
            decrypt: Some(context.decrypt),
            witness: Some(context.witness),
            may_read: Some(context.may_read),
            ..Names::new(context.tree, &project.locals).of_unit(self)
        };
        let mut inputs = Vec::new();
        let mut is_known = true;
        for given in self.given_inputs() {
            let attribute = &given.attribute;
            let place = attribute.place();
            let mut add = |name, value| {
                let place = place.clone();
                inputs.push(Input { name, value, place });
            };
            // An entry that the unit has no use for must give it no edge, and need no key.
            if let Some(members) = inherited_members(given) {
                for (name, expr) in members {
                    if (context.declares)(&name) {
                        add(name, names.evaluate(attribute, &expr)?);
                    }
                }
                continue;
            }
            let value = names.value(attribute)?;
            if value.is_unknown() {
                is_known = false;
                continue;
            }
            let fields = value.fields();
            for (name, value) in fields.ok_or_else(|| wrong(attribute, "an object", &value))? {
                if !given.is_inherited || (context.declares)(&name) {
                    add(name, value);
                }
            }
        }
        Ok(is_known.then_some(inputs))
    }
}

impl Project {
    /// An expression that a person has typed. It decrypts nothing.
    pub fn evaluate(
        &self,
        tree: &dyn Tree,
        text: &str,
        unit: Option<&UnitSpec>,
        outputs: OutputReader,
    ) -> Result<Value> {
        let unplaced = |mut error: Diagnostic| {
            error.place.take_if(|place| place.file.as_str() == "EXPR");
            error
        };
        let file = File::parse(
            &ProjectPath::new("EXPR"),
            format!("value = (\n{text}\n)\n").as_bytes(),
        )
        .map_err(unplaced)?;
        let [attribute] = &file.body.attributes[..] else {
            return Err(Diagnostic::new("this is more than one expression"));
        };
        let names = Names {
            outputs: Some(outputs),
            decrypt: Some(&|_| Ok(Value::unknown().sensitive())),
            ..Names::new(tree, &self.locals)
        };
        unit.map_or(names, |unit| names.of_unit(unit))
            .value(attribute)
            .map_err(unplaced)
    }
}

/// Of two entries with one key, the later counts.
fn inherited_members(given: &Given) -> Option<std::collections::BTreeMap<String, Expr>> {
    let members = given.is_inherited.then(|| given.attribute.expr.members());
    Some(members??.into_iter().collect())
}
