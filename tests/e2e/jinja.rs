//! Templates against two oracles: Python's Jinja2 for their text, and the engines for their values.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;
use crate::templates::{awkward_strings, declared};

on_both_engines!(
    a_string_arrives_as_it_went_in_however_it_travels,
    what_a_template_makes_of_a_secret_is_hidden
);

/// Renders `t/N.j2` into `python/N`, with the differences that the docs list.
const JINJA2: &str = r#"
import json, pathlib, jinja2
loader = jinja2.FileSystemLoader(".")
env = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
env.globals["local"] = json.loads(pathlib.Path("locals.json").read_text())
pathlib.Path("python").mkdir(exist_ok=True)
for path in pathlib.Path("t").glob("*.j2"):
    pathlib.Path("python", path.stem).write_text(env.get_template(str(path)).render())
"#;

const LIBRARY: &str = "{% macro wrap(it, end='>') %} <{{ it }}{{ end }}\n {% endmacro %}\
                       {% macro frame() %}[\n{{ caller() | trim }}\n]{% endmacro %}";

/// Draws templates. `@` in a form stands for an expression, and `^` for a body.
struct Author {
    rng: Rng,
    /// The files that its templates include.
    parts: Vec<String>,
}

impl Author {
    fn fill(&mut self, form: &str, depth: usize) -> String {
        let expand = |letter| match letter {
            '@' => self.expression(depth),
            '^' => self.body(depth),
            other => other.to_string(),
        };
        form.chars().map(expand).collect()
    }

    fn expression(&mut self, depth: usize) -> String {
        const LEAVES: [&str; 8] = [
            "local.word",
            "local.lines",
            "local.users[1].name",
            "'a b'",
            "' x\\n\\ny\\n'",
            "''",
            "kept",
            "local.map.get('q', 'd')",
        ];
        const FORMS: [&str; 32] = [
            "@ ~ @",
            "@ ~ 1 ~ (@)",
            "(@) + (@)",
            "(@) | upper",
            "(@) | trim",
            "(@) | trim('a<')",
            "(@) | indent(2)",
            "(@) | indent(3, true)",
            "(@) | indent(width=1, blank=true)",
            "(@) | replace('a', @ ~ 'z')",
            "[@, @] | join(@)",
            "[@, @] | map('trim') | join(', ')",
            "(@) | default('d', true)",
            "(missing | default(@))",
            "(@) | length | string",
            "(@)[1:4]",
            "(@).strip()",
            "(@).split('a') | last",
            "(@ if (@) == (@) else @)",
            "(@ if 'a' in (@) else 'no')",
            "(@) | truncate(9)",
            "(@) | truncate(5, true, '.', 0)",
            "lib.wrap(@)",
            "wrap(@, end=@)",
            "local.users | selectattr('on') | map(attribute='name') | join(@)",
            "local.users | sort(attribute='name') | join('-', attribute='name')",
            "local.users | selectattr('note', 'defined') | map(attribute='note') | first",
            "local.users | map(attribute='note', default=@) | join",
            "'%s:%s' | format(@, @)",
            "{'z': @, 'a': @}.values() | join('/')",
            "(@) | reverse",
            "(2 + 3 - 1 + 4 * 2) ~ (@)",
        ];
        if depth == 0 || self.rng.u8(..4) == 0 {
            return pick(&mut self.rng, &LEAVES).to_owned();
        }
        let form = pick(&mut self.rng, &FORMS);
        self.fill(form, depth - 1)
    }

    fn body(&mut self, depth: usize) -> String {
        const LEAVES: [&str; 7] = [
            "text ",
            "\n  line\n",
            "\"a\" ",
            "{{ @ }}",
            " {{- @ -}} ",
            "{{ @ }}\n",
            "{# note #}",
        ];
        const FORMS: [&str; 11] = [
            "^^",
            "^^^",
            "{% if (@) | length > 3 %}^{% elif @ %}^{% else %}^{% endif %}",
            "{% for key, it in local.map.items() %}{{ key }}^{{ it }}{{ ',' if not loop.last }}{% endfor %}",
            "{% set kept %}^{% endset %}^{{ kept }}",
            "{% set kept | trim | indent(2) %}^{% endset %}{{ kept ~ (@) }}",
            "{% set kept = @ %}^",
            "{% filter indent(2) %}^{% endfilter %}",
            "{% filter trim | upper %}^{% endfilter %}",
            "{% call lib.frame() %}^{% endcall %}",
            "{% with kept = @ %}^{% endwith %}",
        ];
        if depth == 0 {
            let leaf = pick(&mut self.rng, &LEAVES);
            return self.fill(leaf, 2);
        }
        if self.rng.u8(..12) == 0 {
            let part = self.start() + &self.body(depth - 1);
            self.parts.push(part);
            return format!("{{% include 'parts/{}.j2' %}}", self.parts.len() - 1);
        }
        let form = pick(&mut self.rng, &FORMS);
        self.fill(form, depth - 1)
    }

    fn start(&self) -> String {
        "{% import 'lib.j2' as lib %}{% from 'lib.j2' import wrap %}{% set kept = 'k' %}".to_owned()
    }

    fn template(&mut self) -> String {
        let own = self.start() + &self.body(3);
        if self.rng.u8(..4) > 0 {
            return own;
        }
        let parent = format!(
            "head {{% block one %}}{}{}{{% endblock %}} tail\n",
            self.start(),
            self.body(1)
        );
        self.parts.push(parent);
        let parent = self.parts.len() - 1;
        format!(
            "{{% extends 'parts/{parent}.j2' %}}{{% block one %}}{own}{{{{ super() | indent(2) }}}}{{{{ super() }}}}{{% endblock %}}"
        )
    }
}

#[test]
fn random_templates_render_as_jinja2_does() {
    let p = Project::new("tofu");
    let locals = json!({
        "word": "a \"b\" ${c}", "lines": " one\ntwo a\n", "map": {"a": "1", "b": "x,y"},
        "users": [{"name": "zoe", "on": true}, {"name": "al", "on": false, "note": "é"}],
    });
    p.write("locals.json", locals.to_string());
    let names = locals.as_object().unwrap().keys();
    let assignments = String::from_iter(
        names.map(|name| format!("{name} = jsondecode(file(\"locals.json\")).{name}\n")),
    );
    let count = steps(400);
    let blocks = String::from_iter((0..count).map(|it| {
        declared(
            &format!("t{it}"),
            &format!("t/{it}.j2"),
            &format!("out/{it}"),
        )
    }));
    p.write("Buildfile", format!("locals {{\n{assignments}}}\n{blocks}"));
    p.write("lib.j2", LIBRARY);
    p.write("oracle.py", JINJA2);
    for seed in seeds(&p) {
        let mut author = Author {
            rng: Rng::with_seed(seed),
            parts: Vec::new(),
        };
        for number in 0..count {
            p.write(&format!("t/{number}.j2"), author.template());
        }
        for (number, part) in author.parts.iter().enumerate() {
            p.write(&format!("parts/{number}.j2"), part);
        }
        let python = repository(".tools/conda/bin/python");
        let oracle = p
            .command(python.to_str().unwrap(), "oracle.py")
            .output()
            .unwrap();
        assert!(
            oracle.status.success(),
            "{}",
            String::from_utf8_lossy(&oracle.stderr)
        );
        p.run("render");
        for number in 0..count {
            let template = p.read(&format!("t/{number}.j2"));
            assert_eq!(
                p.read(&format!("out/{number}")),
                p.read(&format!("python/{number}")),
                "seed {seed}: {template}"
            );
        }
    }
}

/// Each prints `x`.
const ROUTES: [&str; 10] = [
    "{{ x }}",
    "{% set kept %}{{ x }}{% endset %}{{ kept }}",
    "{{ same(x) }}",
    "{{ same(x) | safe }}",
    "{{ same(same(x)) ~ '' }}",
    "{{ [same(x[:1]), x[1:]] | join }}",
    "{{ x[:1] }}{{ x[1:2] }}{{ x[2:] }}",
    "{% include 'lib/x.j2' %}",
    "{% call around() %}{{ x }}{% endcall %}",
    "{{ same(x) | base64encode | base64decode }}",
];

/// Each is an expression that gives what `^` prints.
const IN_HCL: [&str; 8] = [
    "\"^\"",
    "trimsuffix(<<EOT\n^\nEOT\n, \"\\n\")",
    "trimsuffix(trimprefix(<<-EOT\n  $^{\n  EOT\n, \"$\"), \"{\\n\")",
    "\"${true ? \"^\" : \"\"}\"",
    "{% if x %}\"{% else %}\"{% endif %}^\"",
    "/* ^*/ # ^\n\"^\"",
    "{% filter indent(2) | trim %} (\n\"^\"\n) {% endfilter %}",
    "{% set code %}(\n\"^\"\n){% endset %}{{ [code, '/**/' | safe] | join(' ') | indent(4) + '\\n' }}",
];

const IN_JSON: [&str; 3] = [
    r#""^""#,
    r#""${true ? \"^\" : \"\"}""#,
    r#""${\"\"}^${\"\"}""#,
];

fn a_string_arrives_as_it_went_in_however_it_travels(p: &mut Project) {
    const START: &str = "{% macro same(it) %}{{ it }}{% endmacro %}{% macro around() %}{{ caller() }}{% endmacro %}";
    p.write(
        "Buildfile",
        "locals { all = jsondecode(file(\"strings.json\")) }\n",
    );
    p.write("lib/x.j2", "{{ x }}");
    let lists = |places: &[&str], route: &str| {
        let list = |place: &&str| {
            format!(
                "[{{% for x in local.all %}}{}{{{{ ',' if not loop.last }}}}{{% endfor %}}]",
                place.replace('^', route)
            )
        };
        format!("[{}]", Vec::from_iter(places.iter().map(list)).join(","))
    };
    for (number, route) in ROUTES.iter().enumerate() {
        // A sign before an empty value would join the brace after it, as the template says.
        let hcl = lists(&IN_HCL, route).replace("{\n  EOT", "{{ '' if x else ' ' }}{\n  EOT");
        let hcl = hcl.replace("\"{\\n\")", "\"{{ '' if x else ' ' }}{\\n\")");
        let outputs = format!(
            "output \"hcl{number}\" {{ value = {hcl} }}\noutput \"default{number}\" {{ value = var.v{number} }}\n"
        );
        p.write(&format!("a/{number}.tf.j2"), START.to_owned() + &outputs);
        let (in_output, in_default) = (lists(&IN_JSON, route), lists(&IN_JSON[..1], route));
        let document = format!(
            r#"{{"output": {{"json{number}": {{"value": {in_output} }} }}, "variable": {{"v{number}": {{"default": {in_default} }} }} }}"#
        );
        p.write(
            &format!("a/{number}.tf.json.j2"),
            START.to_owned() + &document,
        );
    }
    let whole = "{'output': {'whole': {'value': [local.all]} }, 'variable': {'whole': {'default': [local.all]} } }";
    p.write(
        "a/whole.tf.json.j2",
        format!("{{{{ {whole} | tojson(indent=2) }}}}"),
    );
    p.write(
        "a/whole.tf.j2",
        "{% extends 'lib/base.j2' %}{% block text %}{{ x }}{% endblock %}",
    );
    p.write("lib/base.j2", "output \"block\" { value = [var.whole[0], [{% for x in local.all %}trimsuffix(<<EOT\n{% block text scoped %}{% endblock %}\nEOT\n, \"\\n\"),{% endfor %}]] }\n");
    for seed in seeds(p) {
        let mut strings = awkward_strings(seed, steps(60));
        strings.extend(
            ["25%", "E", "EOT", "a\nb\n", "$", "*", "\u{fdd0}0\u{fdd0}"].map(str::to_owned),
        );
        p.write_bytes("strings.json", json!(strings).to_string().as_bytes());
        assert_eq!(p.planned(""), ["a"]);
        let plan = p.json("show a");
        let outputs = plan["output_changes"].as_object().unwrap();
        assert_eq!(outputs.len(), 3 * ROUTES.len() + 2);
        for (name, change) in outputs {
            for (place, values) in change["after"].as_array().unwrap().iter().enumerate() {
                let values: &Vec<Value> = values.as_array().unwrap();
                assert_eq!(values.len(), strings.len(), "{name}");
                for (value, string) in values.iter().zip(&strings) {
                    assert_eq!(value, string, "seed {seed}: {name}, place {place}");
                }
            }
        }
    }
}

#[test]
fn indenting_the_inside_of_a_heredoc_indents_its_values_too() {
    let p = Project::new("tofu");
    p.write("Buildfile", "locals { script = \"a \\\"1\\\"\\nb\" }\n");
    let yaml = "{% set yaml %}run: |\n  {{ local.script | indent(2) }}{% endset %}";
    p.write(
        "a/main.tf.j2",
        yaml.to_owned()
            + &output("yamldecode(<<EOT\nstep:\n  {{ yaml | indent(2) }}\nEOT\n).step.run"),
    );
    p.run("build");
    assert_eq!(p.value("a", "o"), json!("a \"1\"\nb\n"));
    p.write(
        "a/main.tf.j2",
        output("<<-EOT\n    run:\n      {{ local.script | indent(6) }}\n    EOT\n"),
    );
    p.run("build");
    assert_eq!(p.value("a", "o"), json!("run:\n  a \"1\"\n  b\n"));
}

fn what_a_template_makes_of_a_secret_is_hidden(p: &mut Project) {
    let forms = [
        "{{ pw | upper }}",
        "{{ pw.replace('-', '_') }}",
        "{{ 'x' ~ pw[2:] | reverse }}",
        "{{ pw.split('-')[1] }}",
        "{{ [pw] | map('title') | join }}",
        "{% set kept %}={{ pw }}{% endset %}{{ kept | upper | strrev }}",
        "{% filter upper %}{{ pw }}{% endfilter %}",
        "{{ substr(pw, 3, 12) }}",
    ];
    let resources = forms
        .iter()
        .enumerate()
        .map(|(number, form)| data(&format!("r{number}"), &format!("\"{form}\"")));
    let open = data("open", "\"{{ 'visible' | upper }}\"");
    p.write(
        "a/main.tf.j2",
        "{% set pw = getenv('DB_PASSWORD') %}\n".to_owned() + &String::from_iter(resources) + &open,
    );
    p.write("Buildfile", "");
    let is_hidden = |said: &str| {
        ["marker", "rekram"]
            .iter()
            .all(|it| !said.to_lowercase().contains(it))
    };
    for password in ["old-marker-111", "new-marker-222"] {
        p.set("DB_PASSWORD", password);
        for command in [
            "build",
            "show a",
            "render a --print main.tf",
            "render --diff",
            "apply --auto-approve",
        ] {
            let run = p.run(command);
            assert!(
                is_hidden(&run.stdout) && is_hidden(&run.stderr),
                "{command}: {}{}",
                run.stdout,
                run.stderr
            );
        }
        p.run("render a --print main.tf").says("VISIBLE");
    }
}

#[test]
fn neither_a_diff_nor_an_error_shows_a_secret() {
    let mut p = Project::new("tofu");
    p.set("MY_TOKEN", "Marker-token-99");
    p.write("Buildfile", declared("t", "t.j2", "out"));
    p.write("t.j2", "{{ getenv('MY_TOKEN') }}\n");
    p.run("render");
    p.write("t.j2", "{{ 'false' | bool }}\n");
    p.run("render --diff").says("+false").never_says("Marker");
    p.write("t.j2", "{{ file(getenv('MY_TOKEN') | lower) }}");
    p.fails("render").says("no file").never_says("marker");
}
