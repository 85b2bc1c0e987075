//! Templates: what they read, how they escape, their limits, and external renderers.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

pub fn declared(name: &str, source: &str, output: &str) -> String {
    format!("template \"{name}\" {{\n  source = \"{source}\"\n  output = \"{output}\"\n}}\n")
}

/// The templates that a `render` rendered anew.
fn rendered(p: &Project) -> Vec<String> {
    let files = p.json("render")["files"].take();
    let built = files
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["status"] == "built");
    built
        .map(|file| file["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Strings made of what HCL, JSON, Jinja and the shell give a meaning to.
pub fn awkward_strings(mut seed: u64, count: usize) -> Vec<String> {
    const PIECES: [&str; 30] = [
        "$", "%", "{", "}", "${", "%{", "$${", "\"", "'", "\\", "\n", "\r\n", "\t", " ", "EOT",
        "\\n", "\\u0041", "é", "🙂", "`", "$(x)", "#", "*/", "~", "{{", "a", "\u{8}", "\u{c}",
        "\u{7f}", "\\b",
    ];
    let mut next = |below: usize| {
        seed = seed
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (seed >> 33) as usize % below
    };
    (0..count)
        .map(|_| (0..next(6)).map(|_| PIECES[next(PIECES.len())]).collect())
        .collect()
}

on_both_engines!(
    any_string_comes_back_unchanged,
    what_a_render_reads_becomes_its_edges,
    an_engine_error_points_at_the_templates_line,
    the_renderers_example_follows_what_each_program_read
);

fn any_string_comes_back_unchanged(p: &mut Project) {
    let strings = awkward_strings(7, 400);
    p.write(
        "Buildfile",
        "locals { all = jsondecode(file(\"strings.json\")) }\n".to_owned()
            + &declared("sh", "print.sh.j2", "out/print.sh"),
    );
    p.write_bytes("strings.json", json!(strings).to_string().as_bytes());
    let each = |body: &str| format!("[\n{{% for x in local.all %}}{body},\n{{% endfor %}}]");
    let forms = [
        ("quoted", "\"{{ x }}\""),
        (
            "framed",
            "trimsuffix(trimprefix(\"${\"<\"}{{ x }}${\">\"}\", \"<\"), \">\")",
        ),
        ("hcl", "{{ x | tohcl }}"),
        ("json", "{{ x | tojson }}"),
        ("nested", "jsondecode(\"{{ x | tojson }}\")"),
        ("heredoc", "trimsuffix(<<EOT\n{{ x }}\nEOT\n, \"\\n\")"),
        ("commented", "/* {{ x }} */ # {{ x }}\n\"{{ x }}\""),
    ];
    p.write(
        "a/main.tf.j2",
        forms
            .map(|(name, body)| format!("output \"{name}\" {{\n value = {}\n}}\n", each(body)))
            .concat(),
    );
    let json_list = |body: &str| {
        format!("[{{% for x in local.all %}}{body}{{{{ ',' if not loop.last }}}}{{% endfor %}}]")
    };
    let outputs = r#"{"output": {"json_quoted": {"value": LIST }, "json_whole": {"value": {{ local.all | tojson }} } } }"#;
    p.write(
        "a/more.tf.json.j2",
        outputs.replace("LIST", &json_list("\"{{ x }}\"")),
    );
    p.write(
        "a/vars.tf",
        variable("v", &[])
            + &variable("w", &[])
            + "output \"v\" { value = var.v }\noutput \"w\" { value = var.w }\n",
    );
    p.write(
        "a/terraform.tfvars.j2",
        format!("v = {}", each("\"{{ x }}\"")),
    );
    p.write(
        "a/terraform.tfvars.json.j2",
        format!("{{\"w\": {} }}", json_list("\"{{ x }}\"")),
    );
    p.write(
        "print.sh.j2",
        "{% for x in local.all %}printf '%s\\0' {{ x | shellquote }}\n{% endfor %}",
    );
    assert_eq!(p.planned(""), ["a"]);

    let plan = p.json("show a");
    for name in
        forms
            .map(|(name, _)| name)
            .into_iter()
            .chain(["json_quoted", "json_whole", "v", "w"])
    {
        let values: &Vec<Value> = plan["output_changes"][name]["after"].as_array().unwrap();
        assert_eq!(values.len(), strings.len(), "{name}");
        values
            .iter()
            .zip(&strings)
            .for_each(|(value, string)| assert_eq!(value, string, "{name}"));
    }
    let printed = p.command("sh", "out/print.sh").output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(printed)
            .unwrap()
            .split_terminator('\0')
            .collect::<Vec<_>>(),
        strings
    );
}

fn what_a_render_reads_becomes_its_edges(p: &mut Project) {
    let stacks = ["web", "flag", "only-if", "never", "app"]
        .map(|name| stack(name, &[]))
        .concat();
    p.write(
        "Buildfile",
        "env \"dev\" { peer = \"web\" }\n".to_owned()
            + &stacks
            + &declared("hosts", "hosts.j2", "out/${env.name}/hosts"),
    );
    p.write("modules/pool/main.tf", "resource \"terraform_data\" \"node\" {\n for_each = toset([\"b\", \"a\"])\n input = each.key\n}\n");
    let web = module("pool", "../../modules/pool", &["count = 2"])
        + &remote_state("far", "../../../far/terraform.tfstate");
    p.write(
        "stacks/web/main.tf",
        web + &output("\"known\"")
            + "output \"key\" {\n value = \"hidden-key\"\n sensitive = true\n}\n",
    );
    p.write("../far/main.tf", output("\"far\""));
    p.by_hand("../far", "apply -auto-approve");
    p.write(
        "stacks/flag/main.tf",
        data("x", "\"on\"") + &output("terraform_data.x.output"),
    );
    ["only-if", "never"]
        .iter()
        .for_each(|name| p.write(&format!("stacks/{name}/main.tf"), output("7")));
    p.write(
        "lib/macros.j2",
        "{% macro peer(name) %}{{ output(env.peer ~ '.' ~ name) }}{% endmacro %}",
    );
    p.write("stacks/app/vars.tf", variable("size", &["default = 3"]));
    p.write("stacks/app/main.tf.j2", r#"
        {% from "lib/macros.j2" import peer %}
        output "o" {
          value = ["{{ peer('o') }}", {{ var.size }}, {{ resources("web", "module.pool.terraform_data.node") | map(attribute="input") | list }}]
        }
        {% if env.name == "prod" %}# {{ output("never.o") }}{% endif %}
    "#);
    p.write("hosts.j2", r#"
        {% if output("flag.o") == "on" %}{{ output("only" ~ "-if.o") }}{% endif %}
        {{ resources("web", "data.terraform_remote_state.far")[0].outputs.o }} {{ output("web.key") }}
    "#);
    assert_eq!(p.units("list")["app@dev"]["needs"], json!(["web@dev"]));
    p.run("graph template.hosts")
        .says("a template reads only-if@dev.o (hosts.j2:1)")
        .never_says("never");

    let built = p.json("build");
    assert_eq!(
        (&built["files"][0]["status"], p.exists("out")),
        (&json!("deferred"), false)
    );
    assert_eq!(
        p.value("app", "o"),
        json!(["known", 3, ["a", "b", "a", "b"]])
    );
    p.apply("").never_says("hidden-key");
    assert_eq!(p.read("out/dev/hosts"), "7\nfar hidden-key\n");
    assert_eq!(
        p.path("out/dev/hosts")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    p.run("build --detailed-exitcode");
    p.assert_no_work();

    p.write(
        "stacks/app/main.tf.j2",
        output("\"{{ resources('flag', 'terraform_data.x')[0].id }}\""),
    );
    p.replace(
        "stacks/flag/main.tf",
        "input =",
        "triggers_replace = 1\ninput =",
    );
    assert_eq!(
        p.units("build")["app@dev"]["reasons"][0]
            .as_str()
            .unwrap()
            .split(':')
            .next(),
        Some("waits for flag@dev.terraform_data.x")
    );
}

fn an_engine_error_points_at_the_templates_line(p: &mut Project) {
    p.write(
        "lib/part.j2",
        "{# a note #}\nresource \"terraform_data\" \"b\" {\n  nonsense = 1\n}\n",
    );
    p.write(
        "a/main.tf.j2",
        "{% for n in range(5) %}\n# {{ n }}\n{% endfor %}\n{% include \"lib/part.j2\" %}",
    );
    p.fails("build").says("lib/part.j2:3").says("nonsense = 1");
}

fn the_renderers_example_follows_what_each_program_read(p: &mut Project) {
    p.copy_from(&repository("examples/renderers"));
    assert_eq!(p.planned("").len(), 3);
    p.assert_no_work();
    p.replace("lib/queue.libsonnet", "7", "14");
    assert_eq!(p.planned(""), ["stacks/queues@dev"]);
    p.write("lib/owner.txt", "others\n");
    assert_eq!(p.planned(""), ["stacks/queues@dev"]);
    p.run("show stacks/queues").says("\"others\"").says("= 14");
    p.append("lib/teams.txt", "growth\n");
    assert_eq!(p.planned(""), ["stacks/teams@dev"]);
    p.replace("Buildfile", "size = 2", "size = 3");
    assert_eq!(p.planned(""), ["stacks/queues@dev", "stacks/workers@dev"]);

    p.replace("Buildfile", "[\"erb\"", "[\"no-such-erb\"");
    p.fails("build")
        .says("you need `no-such-erb` to render stacks/workers/main.tf.erb");
}

#[test]
fn a_template_is_rendered_only_when_something_that_it_read_changed() {
    let mut p = Project::new("tofu");
    let blocks = ["a", "b", "c"]
        .map(|name| declared(name, &format!("t/{name}.j2"), &format!("out/{name}")))
        .concat();
    p.write(
        "Buildfile",
        format!("locals {{\n used = 1\n unused = 1\n}}\n{blocks}"),
    );
    p.write("t/a.j2", "{% include \"./part.j2\" %}");
    p.write("t/b.j2", "{{ local.used }} {{ getenv('WHO', 'nobody') }}");
    p.write(
        "t/c.j2",
        "{{ fileset('users', '*') | join(',') }} {{ file('./data') }}",
    );
    p.write("t/part.j2", "one");
    p.write("t/data", "one");
    assert_eq!(rendered(&p).len(), 3);

    p.replace("Buildfile", "unused = 1", "unused = 2");
    p.set("OTHER", "1");
    assert!(rendered(&p).is_empty());
    p.write("t/part.j2", "two");
    assert_eq!(rendered(&p), ["template.a"]);
    p.replace("Buildfile", " used = 1", " used = 2");
    assert_eq!(rendered(&p), ["template.b"]);
    p.set("WHO", "me");
    assert_eq!(rendered(&p), ["template.b"]);
    p.write("users/x", "");
    assert_eq!(rendered(&p), ["template.c"]);
    p.write("out/a", "edited by hand");
    assert_eq!(rendered(&p), ["template.a"]);
    assert_eq!(
        ["a", "b", "c"].map(|name| p.read(&format!("out/{name}"))),
        ["two", "2 me", "x one"]
    );
}

#[test]
fn a_renderer_runs_only_when_something_that_it_may_have_read_changed() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "renderer \"sh\" {\n suffix = \".sh\"\n command = [\"sh\", render.source]\n}\n".to_owned()
            + &declared("t", "t/x.sh", "out/t"),
    );
    p.write("t/x.sh", "echo ran >> ../runs; cat t/beside");
    p.write("t/beside", "one");
    p.run("render");
    p.write("elsewhere", "");
    p.run("render");
    assert_eq!(p.read("../runs"), "ran\n");
    p.write("t/beside", "two");
    p.run("render");
    assert_eq!(p.read("out/t"), "two");
    p.write("t/x.sh", "echo broken >&2; exit 3");
    p.fails("render")
        .says("could not render t/x.sh")
        .says("broken");
    assert_eq!(p.read("out/t"), "two");
}

#[test]
fn text_passes_through_as_it_was_saved() {
    let p = Project::new("tofu");
    p.write("Buildfile", declared("t", "t.j2", "out/t"));
    for (template, wanted) in [
        ("\u{feff}a\r\n{% if true %}é{% endif %}\r\n", "a\r\né\r\n"),
        ("no final newline", "no final newline"),
        (
            "${#a[@]} {# gone #}${x} %{ if y } ${#b}\n\n",
            "${#a[@]} ${x} %{ if y } ${#b}\n\n",
        ),
        (
            "{% raw %}{{ x }} ${#a[@]} and some more text{% endraw %} {{ '${#' }}",
            "{{ x }} ${#a[@]} and some more text ${#",
        ),
        (
            "a long enough line   {%- set x = 1 -%}   \n  another long enough line {{- x }}",
            "a long enough lineanother long enough line1",
        ),
    ] {
        p.write_bytes("t.j2", template.as_bytes());
        p.run("render");
        assert_eq!(p.read("out/t"), wanted);
    }
}

#[test]
fn a_bad_template_is_refused_with_its_line() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"dev\" { region = \"x\" }\n".to_owned() + &stack("a", &[]) + &stack("b", &[]),
    );
    p.write("stacks/b/main.tf", output("1") + &data("x", "1"));
    for (template, words) in [
        ("{{ regoin }}", "`regoin` is undefined"),
        ("{{ env.regoin }}", "did you mean `region`?"),
        ("{% if %}", "syntax error"),
        ("{% include 'gone.j2' %}", "gone.j2"),
        ("{% include './main.tf.j2' %}", "nest too deeply"),
        (
            "{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('x') }}",
            "grew past",
        ),
        (
            "{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "grew past",
        ),
        (
            &format!(
                "{{% for i in range(9999) %}}{}{{% endfor %}}",
                "x".repeat(9999)
            ),
            "writes more than",
        ),
        ("{{ output('a.o') }}", "templatefile()"),
        ("{{ output('b.typo') }}", "no output `typo`"),
        (
            "{{ resources('b', 'terraform_data.y') }}",
            "did you mean `terraform_data.x`?",
        ),
        (
            "{{ output(output('b.o') ~ '.o') }}",
            "cannot come from another unit's values",
        ),
        (
            "{{ [{'name': 1}] | selectattr('nme') | list }}",
            "did you mean `name`?",
        ),
        (
            "{{ [{'a': 1}] | rejectattr('b', 'eq', 1) | list }}",
            "no attribute `b`",
        ),
        (
            "{{ [{'a': 1}] | map(attribute='a.b') | list }}",
            "no attribute `a.b`",
        ),
        (
            "{{ [{'a': 1}] | sort(attribute='a,b') }}",
            "no attribute `b`",
        ),
        ("{{ [{'a': 1}] | groupby('b') }}", "no attribute `b`"),
        (
            "{{ [{'a': 1}] | join(',', attribute='b') }}",
            "no attribute `b`",
        ),
        ("{{ 'abc' | regexall('b') }}", "regexall(PATTERN, TEXT)"),
        ("{{ fail('no region') }}", "no region"),
        ("{{ 'a' ~ nothing }}", "`nothing` is undefined"),
        ("{{ nothing() }}", "nothing"),
        ("{% autoescape false %}{% endautoescape %}", "has no effect"),
        ("{{ timestamp() }}", "no value that a template could keep"),
        ("{{ getenv('NOT_SET') }}", "`NOT_SET` is not set"),
        ("{{ expansion(':NOPE') }}", "`:NOPE`"),
        (
            "variable \"v\" { default = {{ var.v }} }",
            "declares itself",
        ),
    ] {
        p.write("stacks/a/main.tf.j2", format!("# first\n{template}"));
        p.fails("render")
            .says(words)
            .says("stacks/a/main.tf.j2:2")
            .never_says("__");
    }
    p.write("stacks/a/main.tf.j2", "");
    p.write("stacks/a/main.tf", "");
    p.fails("render").says("which exists too");
}

/// Each row `| template | file | result |` of the reference's tables of examples.
#[test]
fn the_references_examples_hold() {
    let mut p = Project::new("tofu");
    p.set("TEAM", "core");
    p.write("users/ann.json", "{\"admin\": true}");
    p.write(
        "lib/tag.j2",
        "{% macro tag(name) %}#{{ name }}{% endmacro %}",
    );
    let reference = std::fs::read_to_string(repository("docs/reference/templates.md"))
        .unwrap()
        .replace("\\|", "\0");
    let rows = reference.lines().map(|line| {
        line.split('|')
            .map(|cell| cell.trim().trim_matches('`').replace('\0', "|"))
            .collect::<Vec<_>>()
    });
    let examples: Vec<_> = rows
        .filter(|cells| cells.len() == 5 && cells[2].starts_with("x."))
        .collect();
    assert!(examples.len() >= 15, "the tables have changed their form");
    let mut buildfile =
        "locals { name = \"a \\\"b\\\" $${c}\" }\nenv \"dev\" { region = \"eu-west-1\" }\n"
            .to_owned();
    for (number, cells) in examples.iter().enumerate() {
        p.write(&format!("{number}.j2"), &cells[1]);
        buildfile += &declared(
            &number.to_string(),
            &format!("{number}.j2"),
            &format!("out/${{env.name}}/{number}/{}", cells[2]),
        );
    }
    p.write("Buildfile", buildfile);
    p.run("render");
    for (number, cells) in examples.iter().enumerate() {
        assert_eq!(
            p.read(&format!("out/dev/{number}/{}", cells[2])),
            cells[3],
            "{}",
            cells[1]
        );
    }
}
