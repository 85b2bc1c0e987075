//! Makes units of the declared and the discovered stacks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::defaults::{Defaults, winner};
use super::instances::{check_name, instances};
use super::location::Location;
use super::scope::Names;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::lang::{Attribute, Block, Value};
use crate::project::discovery::Found;
use crate::project::spec::{Declaration, Env, Settings, UnitSpec, Verdict};

const MOST_UNITS: usize = 200_000;

/// What all units are made with.
pub struct UnitMaker<'a> {
    pub names: Names<'a>,
    pub defaults: &'a Defaults<'a>,
    pub envs: &'a [Arc<Env>],
}

/// A stack before it is multiplied by its envs.
struct Stack<'a> {
    name: String,
    each: Option<Value>,
    /// `None` for a discovered one, whose name is its directory.
    block: Option<&'a Block>,
}

impl UnitMaker<'_> {
    pub fn declared(&self, blocks: &[&Block]) -> Result<Vec<UnitSpec>> {
        let mut units = Vec::new();
        for &block in blocks {
            let label = &block.labels[0];
            for (key, each) in instances(self.names, block)? {
                let name = key.map_or_else(|| label.clone(), |key| format!("{label}/{key}"));
                check_name(&name, &['@'], block.place())?;
                let block = Some(block);
                self.add(&mut units, &Stack { name, each, block })?;
            }
        }
        Ok(units)
    }

    /// All units, by id.
    pub fn with_discovered(
        &self,
        mut units: Vec<UnitSpec>,
        found: &mut Found,
    ) -> Result<Vec<UnitSpec>> {
        for candidate in &found.candidates {
            if candidate.verdict.is_stack() && candidate.verdict != Verdict::Declared {
                let stack = Stack {
                    name: candidate.dir.to_string(),
                    each: None,
                    block: None,
                };
                let first = units.len();
                self.add(&mut units, &stack)?;
                if let Some(doubt) = found
                    .doubt_about_uncalled
                    .as_ref()
                    .filter(|_| candidate.verdict == Verdict::Uncalled)
                {
                    units[first..]
                        .iter_mut()
                        .for_each(|unit| unit.fault = Some(doubt.clone()));
                }
            }
        }
        drop_overlays(&mut units, found);
        units.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some([a, b]) = units.array_windows().find(|[a, b]| a.id == b.id) {
            let message = format!("`{}` and `{}` are both named `{}`", a.home, b.home, a.id);
            return Err(Diagnostic::new(message)
                .at(a.place.clone().or(b.place.clone()))
                .hint("give the stack another name"));
        }
        let mut sharing: HashMap<ProjectPath, usize> = HashMap::new();
        for unit in &units {
            *sharing.entry(unit.home.clone()).or_default() += 1;
        }
        for unit in &mut units {
            unit.alone = sharing[&unit.home] == 1;
        }
        Ok(units)
    }

    fn add(&self, units: &mut Vec<UnitSpec>, stack: &Stack) -> Result<()> {
        let (deciding, chosen) = self.envs_of(stack);
        let fault = chosen.as_ref().err().cloned();
        let mut envs = Vec::from_iter(chosen.into_iter().flatten().map(Some));
        if envs.is_empty() {
            envs.push(None);
        }
        for env in envs {
            let location = self.locate(stack, env.as_deref());
            let location = location.map_err(|error| fault.clone().unwrap_or(error))?;
            let mut unit = self.settle(unsettled(stack, location, env), stack.block);
            let overlooked = overlooked_envs(&unit, deciding.as_ref());
            unit.fault = fault.clone().or(overlooked).or(unit.fault);
            units.push(unit);
        }
        if units.len() > MOST_UNITS {
            return Err(
                Diagnostic::new(format!("the project has more than {MOST_UNITS} units"))
                    .at(stack.block.map(Block::place))
                    .hint("narrow a `for_each` or `envs`"),
            );
        }
        Ok(())
    }

    fn locate(&self, stack: &Stack, env: Option<&Env>) -> Result<Location> {
        let Some(block) = stack.block else {
            return Ok(Location::of_dir(ProjectPath::new(&stack.name)));
        };
        let each = stack.each.as_ref();
        Location::read(
            Names {
                env,
                each,
                ..self.names
            },
            block,
        )
    }

    /// The envs that a stack is built in, and the attribute that says so.
    fn envs_of(&self, stack: &Stack) -> (Option<Attribute>, Result<Vec<Arc<Env>>>) {
        if !self.defaults.may_set("envs", stack.block) {
            return (None, Ok(self.envs.to_vec()));
        }
        // Its source may depend on the env while its home does not.
        let mut any_env = std::iter::once(None).chain(self.envs.iter().map(|env| Some(&**env)));
        let location = any_env.find_map(|env| self.locate(stack, env).ok());
        let location = location.unwrap_or_else(|| Location::of_dir(ProjectPath::root()));
        let mut unit = unsettled(stack, location, None);
        let given = self.defaults.given(self.names, &mut unit, stack.block);
        let deciding = winner(&given, "envs");
        let chosen = match deciding {
            Some(deciding) => chosen_envs(self.names.of_unit(&unit), deciding, self.envs),
            None => Ok(self.envs.to_vec()),
        };
        (deciding.cloned(), chosen)
    }

    pub fn settle(&self, mut unit: UnitSpec, block: Option<&Block>) -> UnitSpec {
        unit.given = self.defaults.given(self.names, &mut unit, block);
        let (settings, fault) = Settings::read(self.names, &unit);
        UnitSpec {
            settings,
            fault,
            ..unit
        }
    }

    /// A unit's spec as it would be with another name and home.
    pub fn renamed(
        &self,
        block: Option<&Block>,
        unit: &UnitSpec,
        name: String,
        home: ProjectPath,
        env: Option<Arc<Env>>,
    ) -> UnitSpec {
        let former = UnitSpec {
            home,
            remote: unit.remote.clone(),
            each: unit.each.clone(),
            place: unit.place.clone(),
            alone: unit.alone,
            ..UnitSpec::new(name, unit.source.clone(), env)
        };
        self.settle(former, block)
    }
}

fn unsettled(stack: &Stack, location: Location, env: Option<Arc<Env>>) -> UnitSpec {
    UnitSpec {
        home: location.home,
        remote: location.remote,
        each: stack.each.clone(),
        place: stack.block.map(Block::place),
        declaration: stack
            .block
            .map_or(Declaration::Code, |block| Declaration::Block {
                file: block.place().file,
                label: block.labels[0].clone(),
            }),
        ..UnitSpec::new(stack.name.clone(), location.source, env)
    }
}

/// Which `defaults` cover a unit may depend on its env, and those cannot choose the envs.
fn overlooked_envs(unit: &UnitSpec, deciding: Option<&Attribute>) -> Option<Diagnostic> {
    let own = winner(&unit.given, "envs").map(Attribute::place);
    let deciding = deciding.map(Attribute::place);
    (own != deciding).then(|| {
        Diagnostic::new(format!(
            "these `envs` cover `{}` in some envs only",
            unit.stack
        ))
        .at(own.or(deciding))
        .hint("set `envs` in its `stack` block")
    })
}

fn drop_overlays(units: &mut Vec<UnitSpec>, found: &mut Found) {
    let overlays: HashSet<ProjectPath> = units
        .iter()
        .flat_map(|unit| unit.settings.overlay.clone())
        .collect();
    let is_overlay =
        |dir: &ProjectPath| overlays.iter().any(|overlay| dir.under(overlay).is_some());
    units.retain(|unit| unit.place.is_some() || !is_overlay(&unit.source));
    for candidate in &mut found.candidates {
        if candidate.verdict != Verdict::Declared && is_overlay(&candidate.dir) {
            candidate.verdict = Verdict::Overlay;
        }
    }
}

fn chosen_envs(names: Names, given: &Attribute, envs: &[Arc<Env>]) -> Result<Vec<Arc<Env>>> {
    let mut wanted = names.texts(given)?;
    wanted.sort();
    wanted.dedup();
    let find = |name: &String| {
        envs.iter()
            .find(|env| env.name == *name)
            .cloned()
            .ok_or_else(|| {
                Diagnostic::new(format!("there is no env `{name}`"))
                    .at(given.expr.place())
                    .hint(format!("declare it: `env \"{name}\" {{}}`"))
                    .suggest(name, envs.iter().map(|env| &env.name))
            })
    };
    wanted.iter().map(find).collect()
}
