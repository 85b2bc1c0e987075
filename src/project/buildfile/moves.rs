//! `moved` blocks: a stack that was renamed, or resources that change stacks.

use std::sync::Arc;

use super::scope::Names;
use super::shape::{attribute, required};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::graph::NodeId;
use crate::lang::Block;
use crate::project::spec::{Env, Move, MoveSource, UnitSpec};

/// Gives a unit's spec under another name, in another home and in another env.
pub(super) type Renamer<'a> =
    &'a dyn Fn(&UnitSpec, String, ProjectPath, Option<Arc<Env>>) -> UnitSpec;

struct Declared<'a> {
    from: String,
    to: String,
    block: &'a Block,
}

impl Declared<'_> {
    fn is_rename(&self) -> bool {
        attribute(self.block, "resources").is_none()
    }
}

/// Renames come first, so that resources move between stacks under their present names.
pub fn read_moves<'a>(
    names: Names,
    blocks: impl Iterator<Item = &'a Block>,
    units: &[UnitSpec],
    rename: Renamer,
) -> Result<Vec<Move>> {
    let mut declared = Vec::new();
    for block in blocks {
        declared.push(Declared {
            from: names.text(required(block, "from")?)?,
            to: names.text(required(block, "to")?)?,
            block,
        });
    }
    declared.sort_by_key(|block| !block.is_rename());
    let reader = Reader {
        names,
        units,
        rename,
        declared: &declared,
    };
    let mut moves = Vec::new();
    for block in &declared {
        moves.extend(reader.moves(block).map_err(|error| match error.place {
            Some(_) => error,
            None => error.at(block.block.place()),
        })?);
    }
    Ok(moves)
}

struct Reader<'a> {
    names: Names<'a>,
    units: &'a [UnitSpec],
    rename: Renamer<'a>,
    declared: &'a [Declared<'a>],
}

impl Reader<'_> {
    /// The unit that is named with its env.
    fn unit_with_id(&self, id: &str) -> Option<NodeId> {
        let found = self
            .units
            .iter()
            .position(|it| it.env.is_some() && it.id.as_str() == id);
        found.map(NodeId::new)
    }

    /// The units of a stack, each with the `/KEY` that a `for_each` adds to its name.
    fn units_of(&self, stack: &str) -> Vec<(NodeId, &str)> {
        if let Some(unit) = self.unit_with_id(stack) {
            return vec![(unit, "")];
        }
        let numbered = NodeId::all(self.units.len()).zip(self.units);
        let named = numbered.filter_map(|(node, unit)| {
            let key = unit.stack.strip_prefix(stack)?;
            (key.is_empty() || key.starts_with('/') && unit.each.is_some()).then_some((node, key))
        });
        named.collect()
    }

    /// A block may stay while its stack is renamed again.
    fn present_name<'n>(&'n self, stack: &'n str) -> &'n str {
        let mut name = stack;
        for _ in self.declared {
            let renamed = self
                .declared
                .iter()
                .find(|it| it.is_rename() && it.from == name);
            match renamed.filter(|_| self.units_of(name).is_empty()) {
                Some(renamed) => name = &renamed.to,
                None => break,
            }
        }
        name
    }

    /// Whether the renames lead from a present stack through others back to it.
    fn is_swap(&self, block: &Declared) -> bool {
        let next = |it: &&Declared| {
            self.declared
                .iter()
                .find(|other| other.is_rename() && other.from == it.to)
        };
        let chain = std::iter::successors(Some(block), next).take(self.declared.len());
        let mut among_present = chain.take_while(|it| {
            it.is_rename() && it.from != it.to && !self.units_of(&it.from).is_empty()
        });
        among_present.any(|it| it.to == block.from)
    }

    fn moves(&self, block: &Declared) -> Result<Vec<Move>> {
        if self.is_swap(block) {
            let message = format!(
                "`{}` and `{}` cannot swap their states, since a move overwrites nothing",
                block.from, block.to
            );
            return Err(Diagnostic::new(message).hint(
                "give one of them a third name first, and apply each rename before the next",
            ));
        }
        let receivers = self.units_of(self.present_name(&block.to));
        if receivers.is_empty() {
            return Err(Diagnostic::new(format!(
                "`moved` leads to `{}`, which is no stack",
                block.to
            ))
            .hint("if that stack is gone too, remove the block")
            .suggest(&block.to, self.units.iter().map(|unit| &unit.stack)));
        }
        let givers = self.units_of(self.present_name(&block.from));
        let mut moves: Vec<Move> = Vec::new();
        for (to, key) in receivers {
            let receiver = &self.units[to.index()];
            let from = if block.is_rename() || givers.is_empty() {
                MoveSource::Former(Box::new(self.former(block, receiver, key)?))
            } else {
                match self.giver(
                    &givers,
                    receiver,
                    key,
                    self.unit_with_id(&block.from).is_some(),
                )? {
                    Some(giver) if giver == to => {
                        return Err(Diagnostic::new("these resources stay in their stack")
                            .hint("a `moved` block in the stack's own code renames them"));
                    }
                    Some(giver) => MoveSource::Unit(giver),
                    None => continue,
                }
            };
            let resources = attribute(block.block, "resources");
            let next = Move {
                from,
                to,
                resources: resources
                    .map(|it| self.names.of_unit(receiver).text_map(it))
                    .transpose()?,
                place: block.block.place(),
            };
            let giver = &next.source(self.units).id;
            if moves
                .iter()
                .any(|earlier| earlier.source(self.units).id == *giver)
            {
                return Err(Diagnostic::new(format!(
                    "`{giver}` cannot give the same resources to several units"
                ))
                .hint("both stacks must be built in the same envs"));
            }
            moves.push(next);
        }
        Ok(moves)
    }

    /// `None` where the giving stack is not built in the receiver's env.
    fn giver(
        &self,
        givers: &[(NodeId, &str)],
        receiver: &UnitSpec,
        key: &str,
        is_named_in_full: bool,
    ) -> Result<Option<NodeId>> {
        let fits = |(node, own_key): &&(NodeId, &str)| {
            let has_env = receiver.env.is_none()
                || is_named_in_full
                || self.units[node.index()].serves(receiver.env.as_deref());
            has_env && (own_key.is_empty() || key.is_empty() || *own_key == key)
        };
        match givers.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(only, _)] => Ok(Some(*only)),
            _ => Err(Diagnostic::new(format!(
                "`{}` cannot take the same resources from several units",
                receiver.id
            ))
            .hint("both stacks must be built in the same envs")),
        }
    }

    /// A block that names an env on either side names both units in full.
    fn former_name<'b>(
        &self,
        block: &'b Declared,
        receiver: &UnitSpec,
    ) -> (&'b str, Option<Arc<Env>>) {
        match block
            .from
            .rsplit_once('@')
            .filter(|(_, env)| !env.contains('/') && !receiver.stack.contains('@'))
        {
            Some((stack, env)) => {
                let attributes = receiver.env.as_ref().map(|it| it.attributes.clone());
                (
                    stack,
                    Some(Env::new(env.to_owned(), attributes.unwrap_or_default()).into()),
                )
            }
            None if self.unit_with_id(&block.to).is_some() => (&block.from, None),
            None => (&block.from, receiver.env.clone()),
        }
    }

    fn former(&self, block: &Declared, receiver: &UnitSpec, key: &str) -> Result<UnitSpec> {
        let (stack, env) = self.former_name(block, receiver);
        let name = format!("{stack}{key}");
        // A stack that is named by its directory was in the directory of its old name.
        let is_named_by_path = receiver.stack == receiver.home.as_str();
        let mut home = if is_named_by_path {
            ProjectPath::new(&name)
        } else {
            receiver.home.clone()
        };
        // The home of a remote source is its label, unless it has been given one.
        if let Some(remote) = &receiver.remote
            && let Some(label) = receiver.stack.strip_suffix(key)
            && receiver.home == remote.place.file.parent().join(label)
        {
            home = remote.place.file.parent().join(stack);
        }
        if let Some(given) = attribute(block.block, "home") {
            home = self.names.of_unit(receiver).path(given)?;
        }
        let mut former = (self.rename)(receiver, name, home, env);
        let mut settings = std::mem::take(&mut former.settings);
        if attribute(block.block, "backend_config").is_some() {
            settings.backend_config.clear();
        }
        for given in ["workspace", "backend_config"]
            .iter()
            .filter_map(|name| attribute(block.block, name))
        {
            settings.set(&self.names.of_unit(&former), given)?;
        }
        former.settings = settings;
        Ok(former)
    }
}
