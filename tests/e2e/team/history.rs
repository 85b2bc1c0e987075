//! The main branch so far, and what a change makes of its code. It runs nothing.

use fastrand::Rng;

use super::code::{Code, Presence, THINGS, UPSTREAM};
use super::files::address;
use super::steps::{Block, Change, Reaction};

pub struct History {
    /// The last code that was applied whole.
    pub base: Code,
    pub main: Code,
    /// Nothing was merged since `base`.
    pub is_whole: bool,
    merged: Vec<Merged>,
    numbers: usize,
}

struct Merged {
    before: Code,
    after: Code,
    words: String,
}

/// A change that is not merged yet.
pub struct Draft {
    pub code: Code,
    pub words: String,
    /// Whether tfgraph must let it pass on a healthy main.
    pub is_right: bool,
    /// The block that it came with.
    written: Option<String>,
    /// The block that it should have come with.
    wanted: Option<String>,
}

impl History {
    pub fn new(code: Code) -> History {
        History {
            base: code.clone(),
            main: code,
            is_whole: true,
            merged: Vec::new(),
            numbers: 0,
        }
    }

    /// For a name or a value that was never used.
    pub fn new_number(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    pub fn merge(&mut self, code: &Code, words: &str) {
        let before = std::mem::replace(&mut self.main, code.clone());
        self.is_whole = false;
        self.merged.push(Merged {
            before,
            after: code.clone(),
            words: words.to_owned(),
        });
    }

    pub fn note_whole(&mut self) {
        self.base.clone_from(&self.main);
        self.is_whole = true;
    }

    /// Nobody reshapes a stack whose last reshaping still waits. Two of them in one diff can look
    /// like a stack deleted and another added, to any reader.
    fn can_reshape(&self, stack: usize) -> bool {
        self.main.is_built(stack)
            && self.main.envs == self.base.envs
            && self.main.has_same_shape(&self.base, stack)
    }

    fn allows(&self, change: Change, stack: usize) -> bool {
        match change {
            Change::Edit => self.main.is_built(stack),
            Change::Publish => self.main.is_built(UPSTREAM) && self.main.sign.is_some(),
            Change::MoveResource(_) => self.can_reshape(0) && self.can_reshape(1),
            Change::RenameEnv | Change::DeleteEnv | Change::Revert => self.is_whole,
            Change::RevertUnapplied | Change::Retry => !self.is_whole,
            _ => self.can_reshape(stack),
        }
    }

    /// `None` if the change makes no sense now.
    pub fn draft(&mut self, change: Change, stack: usize, rng: &mut Rng) -> Option<Draft> {
        if !self.allows(change, stack) {
            return None;
        }
        let number = self.new_number();
        let mut draft = Draft {
            code: self.main.clone(),
            words: String::new(),
            is_right: matches!(
                change,
                Change::Edit
                    | Change::AddResource
                    | Change::DeleteResource
                    | Change::DeleteEnv
                    | Change::DeleteStack
            ),
            written: None,
            wanted: None,
        };
        // Blocks that are done stay through edits, and go with the next change of shape.
        if !matches!(
            change,
            Change::Edit | Change::Publish | Change::AddResource | Change::Retry
        ) {
            let done = &self.base.blocks;
            draft.code.blocks.retain(|block| !done.contains(block));
        }
        let code = &mut draft.code;
        let name = code.stacks[stack].name.clone();
        let words = match change {
            Change::Edit => {
                code.stacks[stack].size = number;
                format!("edit a variable of {name}")
            }
            Change::Publish => {
                code.sign = Some(number);
                "change what the reader's data source will find".to_owned()
            }
            Change::AddResource => {
                let thing = rng.choice(code.things(None))?;
                code.homes[thing] = Some(stack);
                format!("add resource {} to {name}", THINGS[thing])
            }
            Change::DeleteResource => {
                let thing = rng.choice(code.things(Some(stack)))?;
                code.homes[thing] = None;
                format!("delete resource {} of {name}", THINGS[thing])
            }
            Change::MoveResource(block) => draft.move_resource(stack, block, rng)?,
            Change::Rename(block) => {
                let new = format!("web{number}");
                let renamed = &mut code.stacks[stack];
                renamed.name.clone_from(&new);
                if let Some(key) = &mut renamed.key {
                    key.clone_from(&new);
                }
                let with = draft.move_state(&name, &new, block);
                format!("rename {name} to {new}, in its key too, with {with}")
            }
            Change::RenameKeepingKey => {
                let renamed = &mut code.stacks[stack];
                renamed.name = format!("web{number}");
                renamed.key.get_or_insert_with(|| name.clone());
                format!("rename {name} to web{number}, and keep its key")
            }
            Change::NewKey(block) => {
                code.stacks[stack].key = Some(format!("key{number}"));
                let with = draft.move_state(&name, &name, block);
                format!("give {name} the key key{number}, with {with}")
            }
            Change::RenameEnv => {
                let account = rng.choice(code.accounts())?.0;
                let old = code.envs[account].replace(format!("env{number}"))?;
                format!("rename env {old} to env{number}")
            }
            Change::DeleteEnv => {
                let account = rng.choice(code.accounts())?.0;
                let old = code.envs[account].take()?;
                format!("delete env {old}")
            }
            Change::Exclude => {
                code.stacks[stack].presence = Presence::Excluded;
                format!("put {name} into `exclude`")
            }
            Change::Ignore => {
                code.stacks[stack].presence = Presence::Ignored;
                format!("put {name} into .gitignore")
            }
            Change::DeleteStack => {
                code.stacks[stack].presence = Presence::Deleted;
                format!("delete stack {name}")
            }
            Change::Revert => {
                let earlier = self.merged.iter().filter(|it| it.before != it.after);
                let step = rng.choice(earlier.collect::<Vec<_>>())?;
                code.revert(&step.before, &step.after)?;
                format!("revert \"{}\"", step.words)
            }
            Change::RevertUnapplied => {
                code.clone_from(&self.base);
                "revert all since the last run that was applied whole".to_owned()
            }
            Change::Retry => "try main again".to_owned(),
        };
        draft.words = words;
        draft.code.is_worth_running().then_some(draft)
    }
}

impl Draft {
    fn move_resource(&mut self, stack: usize, block: Block, rng: &mut Rng) -> Option<String> {
        let index = rng.choice(self.code.things(Some(stack)))?;
        self.code.homes[index] = Some(1 - stack);
        let from = self.code.stacks[stack].name.clone();
        let to = self.code.stacks[1 - stack].name.clone();
        let thing = THINGS[index];
        let text = |old: &str, new: &str| {
            let (old, new) = (address(old), address(new));
            moved(
                &from,
                &to,
                &format!("  resources = {{ \"{old}\" = \"{new}\" }}\n"),
            )
        };
        let mistyped = if rng.bool() {
            text("typo", thing)
        } else {
            text(thing, "typo")
        };
        let with = self.add_block(block, text(thing, thing), mistyped);
        Some(format!(
            "move resource {thing} from {from} to {to}, with {with}"
        ))
    }

    fn move_state(&mut self, from: &str, to: &str, block: Block) -> String {
        self.add_block(block, moved(from, to, ""), moved("typo", to, ""))
    }

    /// Says in words what it added.
    fn add_block(&mut self, block: Block, right: String, mistyped: String) -> String {
        self.is_right = block == Block::Right;
        (self.written, self.wanted) = match block {
            Block::Right => (Some(right), None),
            Block::Mistyped => (Some(mistyped), Some(right)),
            Block::Missing => (None, Some(right)),
        };
        self.code.blocks.extend(self.written.clone());
        match &self.written {
            Some(text) => one_line(text),
            None => "no block".to_owned(),
        }
    }

    /// Replaces its block after tfgraph has `answered`, and says so in words. `None` if it stays.
    pub fn rework(&mut self, reaction: Reaction, answered: &str) -> Option<String> {
        let (blocks, verb): (Vec<String>, &str) = match reaction {
            _ if self.is_right => return None,
            Reaction::PasteBlock => (printed_blocks(answered), "pastes"),
            Reaction::WriteRightBlock => (self.wanted.iter().cloned().collect(), "writes"),
            Reaction::GiveUp | Reaction::MergeAnyway => return None,
        };
        if blocks.is_empty() {
            return None;
        }
        let words = format!("the author {verb} {}", one_line(&blocks.concat()));
        let written = self.written.take();
        self.code
            .blocks
            .retain(|block| Some(block) != written.as_ref() && !blocks.contains(block));
        self.code.blocks.extend(blocks);
        self.is_right = true;
        Some(words)
    }

    /// An apply does not plan the dependents of a refused unit, so it prints their blocks one run later.
    pub fn paste_further_blocks(&mut self, answered: &str) -> Option<String> {
        let mut blocks = printed_blocks(answered);
        blocks.retain(|block| !self.code.blocks.contains(block));
        if blocks.is_empty() {
            return None;
        }
        let words = format!("the author pastes {}", one_line(&blocks.concat()));
        self.code.blocks.extend(blocks);
        Some(words)
    }
}

fn moved(from: &str, to: &str, more: &str) -> String {
    format!("moved {{\n  from = \"{from}\"\n  to = \"{to}\"\n{more}}}\n")
}

fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    format!("`{}`", words.join(" "))
}

/// Each `moved` block in tfgraph's output, once.
fn printed_blocks(output: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut block = String::new();
    for line in output.lines().map(str::trim) {
        if block.is_empty() && line != "moved {" {
            continue;
        }
        block += line;
        block.push('\n');
        if block.matches('{').count() == block.matches('}').count() {
            blocks.push(std::mem::take(&mut block));
        }
    }
    blocks.sort();
    blocks.dedup();
    blocks
}
