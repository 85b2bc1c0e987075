//! Terragrunt makes copies: the working directory, and the directory of a stack file's unit. tfgraph makes
//! neither, so there is nothing at those paths, or something old. A value that names a file in one of them
//! is led to where the present file is.

use super::evaluation::Shared;
use super::source::Source;
use crate::base::ProjectPath;
use crate::files::Kind;
use crate::lang::Value;

pub struct CopiedPaths<'a> {
    pub shared: &'a Shared<'a>,
    pub source: &'a Source,
}

impl CopiedPaths<'_> {
    pub fn in_value(&self, value: &Value) -> Value {
        value.with_strings(&|text| Some(self.in_text(text)).filter(|new| new != text))
    }

    pub fn in_text(&self, text: &str) -> String {
        let origin = self.shared.origin;
        // The engine runs in a mirror, which has the working directory's files.
        let text = self.replace(text, &self.source.working_dir, ".", &|_| true);
        let template = origin.real(&origin.dir);
        if template == origin.dir {
            return text;
        }
        let is_there =
            |name: &str| self.shared.context.tree.kind(&template.join(name)) != Kind::Absent;
        self.replace(
            &text,
            &origin.dir,
            &self.shared.absolute(&template),
            &is_there,
        )
    }

    /// `is_copied` tells of a name in the directory. A state stays where Terragrunt keeps it.
    fn replace(
        &self,
        text: &str,
        dir: &ProjectPath,
        place: &str,
        is_copied: &dyn Fn(&str) -> bool,
    ) -> String {
        let dir = self.shared.absolute(dir);
        if text == dir {
            return place.to_owned();
        }
        let inside = format!("{dir}/");
        let mut pieces = text.split(&inside);
        let mut led = pieces.next().unwrap_or_default().to_owned();
        for rest in pieces {
            let path = rest
                .split(['"', '\'', ' ', '\n'])
                .next()
                .unwrap_or_default();
            let name = path.split('/').next().unwrap_or_default();
            let is_file = !name.starts_with("..") && !path.contains(".tfstate") && is_copied(name);
            led.extend([if is_file { place } else { &dir }, "/", rest]);
        }
        led
    }
}
