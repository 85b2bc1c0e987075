//! Keeps a unit's secrets out of what is shown of its plan.
//!
//! First by place: an attribute or output that a secret can reach is hidden whole, in its old and
//! new value, however the code has transformed the secret. Then by search, in the free text that is
//! left.

use serde_json::Value as Json;

use super::output_value::OutputValues;
use crate::lang::SecretPlaces;
use crate::secrets::Mask;

/// Where a resource's attributes, and where outputs, have their names in a plan's text.
const ATTRIBUTE_COLUMN: usize = 8;

const OUTPUT_COLUMN: usize = 4;

const FORCES: &str = " # forces replacement";

pub struct Secrets<'a> {
    pub mask: &'a Mask,
    pub present: &'a SecretPlaces,
    /// Those of the applied code: the state still holds what reached them.
    pub former: &'a SecretPlaces,
}

impl<'a> Secrets<'a> {
    /// A secret that passes through a plain variable into a plain output is a secret to the next
    /// unit too.
    pub fn mark_outputs(&self, outputs: &mut OutputValues) {
        for (name, output) in outputs.iter_mut().filter(|(_, output)| !output.is_secret) {
            let holds_one = || {
                output
                    .bare()
                    .sensitive()
                    .secrets()
                    .iter()
                    .any(|text| self.mask.finds(text))
            };
            output.is_secret = self.present.outputs.contains(name) || holds_one();
        }
    }

    fn hides_output(&self, name: &str) -> bool {
        self.present.outputs.contains(name) || self.former.outputs.contains(name)
    }

    /// `resource` has no instance keys.
    fn hides(&self, resource: &str, attribute: &str) -> bool {
        self.present.hides(resource, attribute) || self.former.hides(resource, attribute)
    }

    /// Adds the secret places in the value of a resource or an `output.NAME` to the engine's own
    /// mask for it.
    pub fn marks(&self, address: &str, value: &Json, engine_marks: &Json) -> Json {
        if let Some(name) = address.strip_prefix("output.") {
            return if self.hides_output(name) {
                true.into()
            } else {
                engine_marks.clone()
            };
        }
        let Some(attributes) = value.as_object().filter(|_| *engine_marks != true) else {
            return engine_marks.clone();
        };
        let resource = resource_of(address);
        let mut marks = engine_marks.as_object().cloned().unwrap_or_default();
        for name in attributes.keys().filter(|name| self.hides(&resource, name)) {
            marks.insert(name.clone(), true.into());
        }
        marks.into()
    }

    /// An address is data, but for its instance keys, which may be anything.
    pub fn address(&self, address: &str) -> String {
        let shown = |(piece, is_key): (&str, bool)| {
            if is_key {
                self.mask.text(piece)
            } else {
                piece.to_owned()
            }
        };
        split_keys(address).into_iter().map(shown).collect()
    }

    pub fn plan_text(&self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut resource = None;
        let mut in_outputs = false;
        let mut attribute_column = ATTRIBUTE_COLUMN;
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            // For a resource that is forgotten, Terraform indents the heading less, and OpenTofu the attributes.
            let heading = line
                .strip_prefix("  # ")
                .or_else(|| line.strip_prefix(" # "));
            if let Some(heading) = heading.filter(|it| !it.starts_with('(')) {
                resource = Some(resource_of(heading));
                attribute_column = ATTRIBUTE_COLUMN;
            } else if line.starts_with("  . resource ") {
                let next = lines.peek().unwrap_or(&"");
                attribute_column = next.len() - next.trim_start().len();
            } else if line.starts_with(|first: char| first != ' ' && first.is_alphabetic()) {
                resource = None;
                in_outputs = line == "Changes to Outputs:";
            }
            let column = if in_outputs {
                OUTPUT_COLUMN
            } else {
                attribute_column
            };
            let is_hidden = |name: &&str| match &resource {
                Some(resource) => self.hides(resource, name),
                None => in_outputs && self.hides_output(name),
            };
            let name = name_at(line, column).filter(is_hidden);
            // What the engine has hidden itself stays as it is.
            let Some(name) = name.filter(|_| !is_hidden_by_engine(line)) else {
                shown.extend([line, "\n"]);
                continue;
            };
            let mut forces = line.ends_with(FORCES);
            while let Some(more) = lines.next_if(|next| continues_value(next, column)) {
                forces |= more.ends_with(FORCES);
            }
            let head = line
                .find(" = ")
                .map_or(&line[..column + name.len()], |end| &line[..end]);
            shown.extend([
                head,
                " = ",
                Mask::TEXT,
                if forces { FORCES } else { "" },
                "\n",
            ]);
            if lines.peek().is_none_or(|next| !next.starts_with(' ')) {
                shown.push('\n');
            }
        }
        self.mask.text(&shown)
    }

    /// Only the code that runs now matters, and only what is passed to a provisioner.
    fn hides_provisioners(&self, resource: &str) -> bool {
        let attributes = self.present.attributes.get(resource);
        attributes.is_some_and(|names| names.contains("provisioner"))
    }

    /// A line that an apply prints; `None` for one of a provisioner that a secret reaches.
    pub fn apply_line(&self, line: &str) -> Option<String> {
        let resource = resource_of(line);
        let resource = resource.trim_end_matches(':');
        if is_from_provisioner(line) && self.hides_provisioners(resource) {
            return None;
        }
        // An id is often made of a resource's attributes.
        let shown = match line.find(" [id=").filter(|_| self.hides(resource, "id")) {
            Some(id) => &line[..id],
            None => line,
        };
        Some(self.mask.text(shown))
    }
}

/// As in `a.b (local-exec): text`. The engine's own lines have a colon after the address.
pub fn is_from_provisioner(line: &str) -> bool {
    !resource_of(line).ends_with(':')
}

/// Cuts an address into pieces, each with whether it is an instance key with its brackets.
fn split_keys(address: &str) -> Vec<(&str, bool)> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut in_key = false;
    let mut in_quotes = false;
    let mut is_escaped = false;
    for (at, letter) in address.char_indices() {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' if in_quotes => is_escaped = true,
            '"' if in_key => in_quotes = !in_quotes,
            '[' if !in_key => {
                pieces.push((&address[start..at], false));
                start = at;
                in_key = true;
            }
            ']' if in_key && !in_quotes => {
                pieces.push((&address[start..=at], true));
                start = at + 1;
                in_key = false;
            }
            _ => {}
        }
    }
    pieces.push((&address[start..], in_key));
    pieces
}

/// The address with which a text starts, without its instance keys.
pub fn resource_of(text: &str) -> String {
    let names = split_keys(text).into_iter().filter(|(_, is_key)| !is_key);
    let bare: String = names.map(|(piece, _)| piece).collect();
    bare.split(' ').next().unwrap_or_default().to_owned()
}

/// The name of the attribute, nested block or output that starts at `column` of the line.
fn name_at(line: &str, column: usize) -> Option<&str> {
    let (margin, rest) = line.split_at_checked(column)?;
    let is_margin = matches!(margin.trim(), "" | "+" | "-" | "~");
    let is_letter = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    let name = &rest[..rest.find(|letter| !is_letter(letter))?];
    (is_margin && !name.is_empty()).then_some(name)
}

fn is_hidden_by_engine(line: &str) -> bool {
    let value = line
        .split_once(" = ")
        .map(|(_, value)| value.trim_end_matches(FORCES));
    let hidden = [
        "(sensitive value)",
        "(sensitive value) -> null",
        "(known after apply)",
    ];
    value.is_some_and(|value| hidden.contains(&value))
}

/// Whether a line is a further one of the value whose name stood at `column`.
fn continues_value(line: &str, column: usize) -> bool {
    let text = line.trim_start_matches(' ');
    let indent = line.len() - text.len();
    let closes = text.starts_with(['}', ']', ')']) || text.starts_with("EOT");
    text.is_empty() || indent > column || indent == column && closes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_hidden_in_all_its_lines_and_its_neighbours_are_not() {
        let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let mask = Mask::default();
        mask.add("postgres");
        let present = SecretPlaces {
            attributes: [("module.m.t.x".into(), names(&["input", "login", "key"]))].into(),
            outputs: names(&["dsn"]),
            ..SecretPlaces::default()
        };
        let secrets = Secrets {
            mask: &mask,
            present: &present,
            former: &SecretPlaces::default(),
        };
        let plan = r#"
  # module.m["a ] b"].t.x[0] must be replaced
-/+ resource "t" "x" {
      ~ input = <<-EOT # forces replacement
          - hunter2

          + hunter3
        EOT
      ~ key   = (sensitive value)
        name  = "open"
      + login {
          + user = "hunter2"
        }
    }

  # t.x will be created
  + resource "t" "x" {
      + input = "open"
    }

Changes to Outputs:
  - dsn  = {
      - a = "hunter2"
    } -> null
  + port = 1
"#;
        let expected = r#"
  # module.m["a ] b"].t.x[0] must be replaced
-/+ resource "t" "x" {
      ~ input = (sensitive) # forces replacement
      ~ key   = (sensitive value)
        name  = "open"
      + login = (sensitive)
    }

  # t.x will be created
  + resource "t" "x" {
      + input = "open"
    }

Changes to Outputs:
  - dsn  = (sensitive)
  + port = 1
"#;
        assert_eq!(secrets.plan_text(plan), expected);
        assert_eq!(
            secrets.address(r#"postgres_db.x["postgres"]"#),
            r#"postgres_db.x["(sensitive)"]"#
        );
    }
}
