//! What the team's repository says at one commit. It knows nothing of files or of tfgraph.

use std::collections::BTreeSet;

/// The resources' names. With an account, one names an object through every rename and move.
pub const THINGS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
/// A stack with no entry in the ledger, which reads [`UPSTREAM`] while that is built.
pub const READER: &str = "dns";
pub const UPSTREAM: usize = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Built,
    Excluded,
    Ignored,
    Deleted,
}

#[derive(Clone, PartialEq)]
pub struct Stack {
    pub name: String,
    /// The backend's key, unless that is made from the stack's name.
    pub key: Option<String>,
    pub presence: Presence,
    /// A variable that updates its resources in place.
    pub size: usize,
}

/// A stack, an env and a thing each keep their index, whatever they are called.
#[derive(Clone, PartialEq)]
pub struct Code {
    /// The name of each account's env.
    pub envs: [Option<String>; 2],
    pub stacks: [Stack; 2],
    /// The stack that declares each of [`THINGS`].
    pub homes: [Option<usize>; 8],
    /// The Buildfile's `moved` blocks.
    pub blocks: Vec<String>,
    /// The reader's variable, which it joins to a value of the upstream.
    pub ttl: usize,
    /// What the upstream publishes outside its state, and the reader takes from a data source.
    pub sign: Option<usize>,
}

#[derive(Clone, PartialEq)]
pub struct Unit {
    pub id: String,
    /// Its state's name on the server.
    pub state: String,
    pub account: usize,
    /// `None` for the reader.
    pub stack: Option<usize>,
}

impl Code {
    /// `net`, whose key follows its name, and `app`, whose key is written out.
    pub fn first() -> Code {
        let stack = |name: &str, key: Option<&str>| Stack {
            name: name.to_owned(),
            key: key.map(str::to_owned),
            presence: Presence::Built,
            size: 0,
        };
        Code {
            envs: [Some("dev".to_owned()), None],
            stacks: [stack("net", None), stack("app", Some("app"))],
            homes: [Some(0), Some(0), Some(1), Some(1), None, None, None, None],
            blocks: Vec::new(),
            ttl: 0,
            sign: None,
        }
    }

    pub fn is_built(&self, stack: usize) -> bool {
        self.stacks[stack].presence == Presence::Built
    }

    /// The things with this home, or the unused ones for `None`.
    pub fn things(&self, home: Option<usize>) -> Vec<usize> {
        (0..THINGS.len())
            .filter(|&thing| self.homes[thing] == home)
            .collect()
    }

    /// Each env's account and name.
    pub fn accounts(&self) -> Vec<(usize, &str)> {
        let envs = self.envs.iter().enumerate();
        envs.filter_map(|(account, env)| env.as_deref().map(|env| (account, env)))
            .collect()
    }

    pub fn units(&self) -> Vec<Unit> {
        let mut units = Vec::new();
        for (account, env) in self.accounts() {
            let unit = |name: &str, key: &str, stack: Option<usize>| Unit {
                id: format!("{name}@{env}"),
                state: format!("{key}-{env}"),
                account,
                stack,
            };
            for (index, stack) in self.stacks.iter().enumerate() {
                if self.is_built(index) {
                    let key = stack.key.as_deref().unwrap_or(&stack.name);
                    units.push(unit(&stack.name, key, Some(index)));
                }
            }
            units.push(unit(READER, READER, None));
        }
        units
    }

    /// The objects that nobody has deleted, as `THING@ACCOUNT`. An excluded stack's count too.
    pub fn declared(&self) -> BTreeSet<String> {
        let mut objects = BTreeSet::new();
        for (thing, home) in THINGS.iter().zip(self.homes) {
            if home.is_some_and(|home| self.stacks[home].presence != Presence::Deleted) {
                for (account, _) in self.accounts() {
                    objects.insert(format!("{thing}@{account}"));
                }
            }
        }
        objects
    }

    /// Whether the stack has the same name, key and resources in both.
    pub fn has_same_shape(&self, other: &Code, stack: usize) -> bool {
        let (ours, theirs) = (&self.stacks[stack], &other.stacks[stack]);
        ours.name == theirs.name
            && ours.key == theirs.key
            && ours.presence == theirs.presence
            && self.things(Some(stack)) == other.things(Some(stack))
    }

    /// Whether the code of a unit, or of what it reads, is not as at `base`.
    pub fn affects(&self, base: &Code, unit: &Unit) -> bool {
        let edited = |stack: usize| {
            !self.has_same_shape(base, stack)
                || self.stacks[stack].size != base.stacks[stack].size
                || (stack == UPSTREAM && self.sign != base.sign)
        };
        let reads = self.is_built(UPSTREAM) || base.is_built(UPSTREAM);
        !base.units().contains(unit)
            || match unit.stack {
                Some(stack) => edited(stack),
                None => self.ttl != base.ttl || (reads && edited(UPSTREAM)),
            }
    }

    /// An env and a built stack are left, and no stack is empty.
    pub fn is_worth_running(&self) -> bool {
        let mut stacks = 0..self.stacks.len();
        !self.accounts().is_empty()
            && stacks.clone().any(|stack| self.is_built(stack))
            && stacks.all(|stack| !self.things(Some(stack)).is_empty())
    }

    /// Takes back an earlier step, as `git revert` does. `None` is a conflict.
    pub fn revert(&mut self, before: &Code, after: &Code) -> Option<()> {
        for (index, env) in self.envs.iter_mut().enumerate() {
            take_back(env, &before.envs[index], &after.envs[index])?;
        }
        for (index, home) in self.homes.iter_mut().enumerate() {
            take_back(home, &before.homes[index], &after.homes[index])?;
        }
        for (index, stack) in self.stacks.iter_mut().enumerate() {
            let (before, after) = (&before.stacks[index], &after.stacks[index]);
            take_back(&mut stack.name, &before.name, &after.name)?;
            take_back(&mut stack.key, &before.key, &after.key)?;
            take_back(&mut stack.presence, &before.presence, &after.presence)?;
            take_back(&mut stack.size, &before.size, &after.size)?;
        }
        take_back(&mut self.sign, &before.sign, &after.sign)
    }
}

fn take_back<T: Clone + PartialEq>(now: &mut T, before: &T, after: &T) -> Option<()> {
    if before == after {
        return Some(());
    }
    (*now == *after).then(|| now.clone_from(before))
}
