//! What the targets in `tests/fuzz` call. Each takes any bytes, and must return: an error is a fine
//! answer. None starts a program.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::base::{Place, ProjectPath, Result};
use crate::files::{Entry, Files, HashKey, Kind, Listing, Memo, Overlay, Tree};
use crate::lang::{
    Deployment, Flavor, Module, Parser, Value, bind_variables, parse_variable_flag,
    read_variable_file,
};
use crate::project::{Loader, Silent};
use crate::template::{Context, Query, render_jinja};

/// One directory, with no disk behind it.
struct Flat<'a>(&'a [(&'a str, &'a [u8])]);

impl Tree for Flat<'_> {
    fn root(&self) -> &Path {
        Path::new("/project")
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        self.read(path).map_or(
            if path.is_root() {
                Kind::Dir
            } else {
                Kind::Absent
            },
            |_| Kind::File,
        )
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        let found = self.0.iter().find(|(name, _)| *name == path.as_str());
        found
            .map(|(_, bytes)| Arc::from(*bytes))
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> std::io::Result<()> {
        self.read(path).map(|bytes| take(&bytes))
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        let names = self.0.iter().filter(|_| dir.is_root());
        let entries = names.map(|(name, _)| Entry {
            name: (*name).into(),
            kind: Kind::File,
            symlink: false,
        });
        Ok(entries.collect())
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        path.clone()
    }

    fn getenv(&self, _: &str) -> Option<String> {
        None
    }
}

impl Context for Flat<'_> {
    fn answer(&self, query: &Query, _: &Place) -> Result<Value> {
        Ok(match query {
            Query::Unit(..) => Value::unknown(),
            Query::Whole(_) => {
                Value::from_json(&serde_json::json!({"name": "${x}\"", "list": [1, 2.5, null]}))
            }
            _ => Value::string("text\n"),
        })
    }
}

fn evaluate(tree: &Flat, flag: &str) {
    let (parser, flavor) = (Parser::default(), Flavor::Tofu);
    let root = Module::load(tree, &parser, &ProjectPath::root(), flavor);
    let files = ["x.tfvars", "x.tfvars.json"]
        .map(|name| read_variable_file(tree, &parser, &ProjectPath::new(name)));
    let given: Vec<_> = files
        .into_iter()
        .flatten()
        .flatten()
        .chain(parse_variable_flag(flag))
        .collect();
    let values = bind_variables(&root, &given)
        .into_iter()
        .map(|(name, binding)| (name, binding.value))
        .collect();
    let deployment = Deployment::new(
        tree,
        &parser,
        flavor,
        root.into(),
        values,
        Value::string("default"),
    );
    deployment.survey();
    deployment.refusals();
    let root = deployment.root();
    let variables = root
        .module()
        .variables
        .keys()
        .map(|name| root.variable(name));
    for value in variables.chain(root.module().locals.keys().map(|name| root.local(name))) {
        drop((value.to_hcl(), value.to_json(), value.canonical()));
    }
}

pub fn hcl(bytes: &[u8]) {
    evaluate(&Flat(&[("main.tf", bytes)]), "");
}

pub fn json(bytes: &[u8]) {
    evaluate(&Flat(&[("main.tf.json", bytes)]), "");
}

/// The functions that read a format of their own.
pub fn decoders(bytes: &[u8]) {
    let code = b"locals {\n text = file(\"text\")\n yaml = yamlencode(yamldecode(local.text))\n json = jsonencode(jsondecode(local.text))\n\
        csv = csvdecode(local.text)\n format = format(local.text, 1.5, \"a\")\n date = formatdate(local.text, \"2001-02-03T04:05:06Z\")\n}\n";
    evaluate(&Flat(&[("main.tf", &code[..]), ("text", bytes)]), "");
}

pub fn variables(bytes: &[u8]) {
    let declared = b"variable \"a\" {}\nvariable \"n\" { type = number }\nvariable \"s\" { type = set(any) }\n\
        variable \"o\" { type = map(object({ l = optional(list(string), []), t = tuple([bool, any]) })) }\n";
    let files = [
        ("main.tf", &declared[..]),
        ("x.tfvars", bytes),
        ("x.tfvars.json", bytes),
    ];
    evaluate(&Flat(&files), &String::from_utf8_lossy(bytes));
}

pub fn template(bytes: &[u8]) {
    let tree = Flat(&[
        ("part", b"{% macro m(x) %}{{ x }}{% endmacro %}"),
        ("t.j2", bytes),
    ]);
    for target in ["t.tf", "t.txt"] {
        drop(render_jinja(
            &ProjectPath::new("t.j2"),
            &ProjectPath::new(target),
            &tree,
            &tree,
            &HashKey::random(),
        ));
    }
}

pub fn buildfile(bytes: &[u8]) {
    static EMPTY: LazyLock<tempfile::TempDir> =
        LazyLock::new(|| tempfile::tempdir().expect("a directory is made"));
    // The loader has a real disk under it, so paths that plainly leave the project are kept out.
    if bytes
        .windows(2)
        .any(|pair| matches!(pair, b"\"/" | b".." | b"\"~"))
    {
        return;
    }
    let file = |(path, bytes): (&str, &[u8])| {
        (
            ProjectPath::new(path),
            Overlay::File {
                bytes: bytes.to_vec(),
                executable: false,
            },
        )
    };
    let changes = BTreeMap::from([("Buildfile", bytes), ("stacks/app/main.tf", b"")].map(file));
    let files = Files::open(EMPTY.path(), None).overlaid(changes);
    let (hash, parser, outlines) = (&HashKey::random(), &Parser::default(), &Memo::open(None));
    if let Ok(project) = (Loader {
        files: &files,
        hash,
        parser,
        outlines,
        host: &Silent,
        is_past: true,
        has_tested_modules: false,
        falls_back_to_generators: false,
    })
    .load()
    {
        project.units.iter().for_each(|unit| {
            let context = crate::project::InputContext {
                tree: &files,
                outputs: &|_, _, _| Ok(Value::unknown()),
                decrypt: &|_| Ok(Value::unknown()),
                declares: &|_| true,
                witness: &|_| (),
                may_read: &|_| (),
            };
            drop(unit.inputs(&project, &context))
        });
    }
}
