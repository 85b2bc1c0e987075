//! What a plan's text says will change, without the values that it shows only as context.

/// A line that two equal changes both have.
pub struct Line {
    /// All of the line but its value.
    pub frame: String,
    /// Such as `aws_instance.web: tags.Name`.
    pub place: String,
    /// Such as `"a" -> "b"`.
    pub value: String,
}

impl Line {
    /// Whether its value tells nothing but what was there before.
    pub fn is_about_the_old(&self) -> bool {
        let value = self.value.trim_end_matches(FORCES);
        value.ends_with("-> (known after apply)") || value.ends_with("-> null")
    }
}

const FORCES: &str = " # forces replacement";
/// A sign and its blank stand before the column of the names.
const SIGN_WIDTH: usize = 2;
/// Each object has its own.
const IDENTITIES: [&str; 3] = ["id", "arn", "self_link"];
const SIGNS: [&str; 6] = ["+", "-", "~", "-/+", "+/-", "<="];

/// An attribute or a block whose lines are being read.
struct Open {
    indent: usize,
    name: String,
    /// No name tells one of a list's elements or of several blocks from another. Only what stands in and beside it does.
    has_nameless_parts: bool,
}

#[derive(Default)]
struct Reader {
    lines: Vec<Line>,
    address: String,
    path: Vec<Open>,
    /// The object stays, so an attribute without a sign is context. In an import it is what is taken over.
    has_context: bool,
    is_import: bool,
    /// The indentation of the attribute whose heredoc is open.
    heredoc: Option<usize>,
}

pub fn changed_lines(plan: &str) -> Vec<Line> {
    let mut reader = Reader::default();
    plan.lines().for_each(|line| reader.read(line));
    reader.lines
}

impl Reader {
    fn read(&mut self, line: &str) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if let Some(opened_at) = self.heredoc {
            if !text.starts_with("EOT") || indent > opened_at + 2 {
                return self.add(String::new(), line);
            }
            self.heredoc = None;
        }
        if text.ends_with("<<-EOT") {
            self.heredoc = Some(indent);
        }
        let signed = text
            .split_once(' ')
            .filter(|(sign, _)| SIGNS.contains(sign));
        if let Some((sign, rest)) = signed {
            return self.read_signed(indent, sign, rest);
        }
        self.path.retain(|open| open.indent + SIGN_WIDTH < indent);
        let tells_position = self.path.iter().any(|open| open.has_nameless_parts);
        match text.split_once(' ') {
            Some(("#", rest)) if rest.starts_with('(') && rest.ends_with(" hidden)") => {
                if self.path.last().is_some_and(|open| open.has_nameless_parts)
                    && rest.contains(" element")
                {
                    self.add(line.to_owned(), "");
                }
            }
            Some(("#", rest)) if indent <= 2 => {
                if !rest.starts_with('(') {
                    self.address = [" will ", " must ", " has ", " is "]
                        .iter()
                        .find_map(|verb| Some(rest.rsplit_once(verb)?.0))
                        .unwrap_or(rest)
                        .to_owned();
                    self.is_import = false;
                }
                self.is_import |=
                    rest.ends_with("will be imported") || rest.starts_with("(imported from");
                self.has_context = false;
                self.add(line.to_owned(), "");
            }
            _ if indent == 0 => {
                self.address = "outputs".into();
                self.has_context = false;
                self.path.clear();
                self.add(line.to_owned(), "");
            }
            _ if self.has_context
                && text.contains(" = ")
                && !text.ends_with(['{', '[', '('])
                && self.heredoc.is_none() =>
            {
                if let Some((name, value)) = text.split_once(" = ").filter(|_| tells_position) {
                    self.open(indent - SIGN_WIDTH, name.trim_end(), false);
                    self.add(format!("{indent} {}", name.trim_end()), value);
                }
            }
            _ => self.add(line.to_owned(), ""),
        }
    }

    fn read_signed(&mut self, indent: usize, sign: &str, rest: &str) {
        self.path.retain(|open| open.indent < indent);
        if indent <= 2 && rest.ends_with("\" {") {
            self.has_context = matches!(sign, "~" | "-/+" | "+/-") && !self.is_import;
            return self.add(format!("{sign} {rest}"), "");
        }
        let (name, value) = match (
            rest.split_once(" = "),
            rest.trim_end_matches(FORCES).strip_suffix(" {"),
        ) {
            (Some((name, value)), _) if name.matches('"').count() % 2 == 0 => {
                (name.trim_end(), value)
            }
            (_, Some(block)) => (block, ""),
            _ => ("", rest),
        };
        let opening = value.trim_end_matches(FORCES);
        self.open(indent, name, opening.ends_with('[') || value.is_empty());
        let is_former_identity = self.path.len() == 1
            && IDENTITIES.contains(&name)
            && value.ends_with("-> (known after apply)");
        let frame = format!("{indent} {sign} {name} {}", rest.ends_with(FORCES));
        match name {
            _ if is_former_identity => self.add(frame, ""),
            "" => self.add(frame, &format!("{sign} {}", value.trim_end_matches(','))),
            _ => self.add(frame, value),
        }
    }

    fn open(&mut self, indent: usize, name: &str, has_nameless_parts: bool) {
        self.path.push(Open {
            indent,
            name: name.trim_matches('"').to_owned(),
            has_nameless_parts,
        });
    }

    fn add(&mut self, frame: String, value: &str) {
        let names = self
            .path
            .iter()
            .map(|open| open.name.as_str())
            .filter(|name| !name.is_empty());
        let place = match value {
            "" => String::new(),
            _ => format!("{}: {}", self.address, Vec::from_iter(names).join(".")),
        };
        self.lines.push(Line {
            frame,
            place,
            value: value.to_owned(),
        });
    }
}
