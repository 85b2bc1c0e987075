//! Each format, read back by a real parser or browser, with hostile names and values.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::support::*;

const NAME: &str = "x|`<b>&$(id) ##[error]";
const VALUE: &str =
    r#""</script><script>alert(1)</script>\n```\n::error::forged\n/merge\n@all ]]> \u0007""#;

/// A unit that destroys, one that fails and one that this blocks, and a hostile one.
fn eventful() -> Project {
    let p = Project::new("tofu");
    p.write("db/main.tf", data("old", "1"));
    p.apply("");
    p.write("db/main.tf", data("new", "1"));
    p.write(&format!("{NAME}/main.tf"), data("x", VALUE));
    p.write("bad/main.tf", output("nothing(1)"));
    p.write(
        "after/main.tf",
        remote_state("bad", "../bad/terraform.tfstate"),
    );
    p
}

/// Runs `steps` on the page in Chromium, and returns what they pass to `say`.
fn browse(p: &Project, page: &str, steps: &str) -> Value {
    p.write(
        "../driver.html",
        format!(
            r#"<iframe src="{page}" width="1300" height="800"></iframe><pre></pre><script>
            onload = () => {{
              const page = frames[0].document, said = [], say = (it) => said.push(it);
              const text = (selector) => page.querySelector(selector).textContent;
              const shown = () => [...page.querySelectorAll(".layer button:not([hidden])")];
              const press = (key) => page.activeElement.dispatchEvent(new KeyboardEvent("keydown", {{key, bubbles: true}}));
              const type = (words) => Object.assign(page.activeElement, {{value: words}}).dispatchEvent(new Event("input"));
              try {{ {steps} }} catch (error) {{ say(String(error)); }}
              document.querySelector("pre").textContent = "SAID " + encodeURIComponent(JSON.stringify(said)) + " ";
            }};</script>"#
        ),
    );
    let args = format!(
        "--headless --no-sandbox --disable-gpu --disable-background-networking --no-proxy-server \
         '--host-resolver-rules=MAP * ~NOTFOUND' --allow-file-access-from-files --user-data-dir={0}/browser \
         --dump-dom file://{0}/driver.html",
        p.scratch.display()
    );
    let dom = Running::start(&mut p.command(tool("chromium"), &args))
        .finish()
        .exited(0)
        .stdout;
    let said = dom
        .split_once("<pre>SAID ")
        .and_then(|(_, rest)| rest.split(' ').next())
        .expect(&dom);
    serde_json::from_str(&percent_encoding::percent_decode_str(said).decode_utf8_lossy()).unwrap()
}

#[test]
fn hostile_text_stays_text_in_every_format() {
    let p = eventful();
    let reports = ["markdown", "junit", "gitlab", "html"]
        .map(|format| format!("--report {format}=../r.{format}"));
    p.fails(&format!("build {}", reports.join(" ")));
    assert_eq!(
        p.read("../r.gitlab"),
        "{\"create\":2,\"delete\":1,\"update\":0}\n"
    );

    let markdown = p.read("../r.markdown");
    let at = |words: &str| {
        markdown
            .find(words)
            .unwrap_or_else(|| panic!("{words:?} is not in {markdown}"))
    };
    assert!(
        at("**destroy** `terraform_data.old`") < at("bad/main.tf:2")
            && at("bad/main.tf:2") < at("### Plans")
    );
    let (mut cells, mut in_code, mut spans) = (0, false, Vec::new());
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::TableCell) => cells += 1,
            Event::Start(tag) => in_code = matches!(tag, Tag::CodeBlock(_)),
            Event::Code(code) => spans.push(code.to_string()),
            Event::Text(text) => assert!(in_code || !text.contains(['@', '<', '$']), "{text}"),
            Event::Html(html) | Event::InlineHtml(html) => {
                assert!(!html.contains("<b>") && !html.contains("script"))
            }
            _ => {}
        }
    }
    assert!(
        cells == 15 && spans.contains(&NAME.to_owned()) && !markdown.contains("\n/"),
        "{markdown}"
    );

    let junit = p.read("../r.junit");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let case = |name: &str| {
        junit
            .descendants()
            .find(|it| it.attribute("name") == Some(name))
            .unwrap()
            .first_child()
            .unwrap()
    };
    assert!(case("bad").has_tag_name("failure") && case("after").has_tag_name("skipped"));
    assert!(case(NAME).text().unwrap().contains("</script><script>"));

    let steps = r##"
        say(text("#details h2")); say(shown().length); say(page.querySelector("#edges .near").getAttribute("d") != "");
        press("ArrowDown"); say(text("#details h2"));
        press("/"); type("forged"); press("Enter"); say(text("#details h2"));
        say(text("#details pre").includes("</" + "script><script>")); say(page.querySelectorAll("script, b").length);
        press("Escape"); shown().find((it) => it.className.includes("destroys")).click();
        say(text("#details").includes("terraform_data.old"));"##;
    assert_eq!(
        browse(&p, "r.html", steps),
        json!(["bad", 4, true, "after", NAME, true, 2, true])
    );
    p.write("../graph.html", p.run("graph --format html").stdout);
    let steps = r##"shown().at(-1).click(); say(text("#details h2")); say(text("#details dd").includes("after/main.tf:1"));"##;
    assert_eq!(browse(&p, "graph.html", steps), json!(["after", true]));
}

#[test]
fn github_actions_gets_annotations_and_folds_and_no_forged_command() {
    let mut p = eventful();
    p.write(
        "Buildfile",
        "hook \"loud\" {\n on = \"after_plan\"\n stacks = [\"db\"]\n command = [\"./loud\"]\n}\n",
    );
    p.script(
        "loud",
        r"printf 'x\r::error::forged\n  ::add-mask::x\n##[error]forged\n'; false",
    );
    p.git("init -q ..");
    p.set("GITHUB_ACTIONS", "true");
    for args in ["build", "build --json", "apply --auto-approve"] {
        let text = p.fails(args).text();
        let lines = text.split(['\n', '\r']).map(str::trim_start);
        let (commands, rest): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("::"));
        assert!(
            rest.iter().all(|line| !line.contains("##[")) && rest.concat().contains("forged"),
            "{text}"
        );
        let mut heads: Vec<_> = commands
            .iter()
            .map(|line| line.split("::").nth(1).unwrap())
            .collect();
        heads.sort();
        let errors = [
            "error file=project/Buildfile,line=1,title=db",
            "error file=project/bad/main.tf,line=2,title=bad",
        ];
        // A build also shows the plan that the hook has denied.
        let folds = if args.starts_with("build") { 2 } else { 1 };
        assert_eq!(
            heads,
            [
                vec!["endgroup"; folds],
                errors.to_vec(),
                vec!["group"; folds]
            ]
            .concat(),
            "{text}"
        );
    }
    assert!(p.units("build").contains_key(NAME));
    p.write("Buildfile", "project {\n");
    p.fails("build")
        .says("::error file=project/Buildfile,line=");
}

#[test]
fn a_thousand_units_fit_a_comment_and_a_page() {
    let p = eventful();
    let mut document = p.json("build db");
    let unit = |at: usize| {
        let mut unit = document["units"][0].clone();
        unit["id"] = format!("stacks/étage-{at}").into();
        unit["needs"] = json!([format!("stacks/étage-{}", at / 10)][..at.min(1)]);
        if at != 999 {
            (unit["resources"], unit["changes"]["destroy"]) = (json!([]), json!(0));
        }
        unit["plan"] = unit["plan"]
            .as_str()
            .unwrap()
            .replace("new", &format!("new{at}"))
            .repeat(10)
            .into();
        unit
    };
    document["units"] = (0..1000).map(unit).collect();
    p.write("../big.json", document.to_string());
    p.run("ci merge ../big.json --report markdown=../r.md --report html=../r.html");
    let markdown = p.read("../r.md");
    assert!(
        (55_000..=65_536).contains(&markdown.len()),
        "{}",
        markdown.len()
    );
    assert!(
        markdown[..400].contains("`stacks/étage-999`: **destroy**")
            && markdown.contains("more lines")
    );
    assert!(
        markdown
            .lines()
            .last()
            .unwrap()
            .starts_with("**Left out to fit:")
    );
    assert_eq!(
        markdown.matches("<details>").count(),
        markdown.matches("</details>").count()
    );
    let steps = r##"say(shown().length); say(text("#details h2")); page.querySelector("#related").click(); say(shown().length);"##;
    assert_eq!(
        browse(&p, "r.html", steps),
        json!([1000, "stacks/étage-999", 4])
    );
}

#[test]
fn one_change_to_three_hundred_units_reads_on_one_screen() {
    let p = Project::new("tofu");
    let inputs = |label: &str, size: &str| {
        let envs = "env \"all\" {\n  for_each = toset([for at in range(7) : \"r${at}\"])\n}\n";
        envs.to_owned()
            + &stack(
                "app",
                &[&format!("inputs = {{ label = {label}, size = {size} }}")],
            )
    };
    p.write("Buildfile", inputs("\"before\"", "\"small\""));
    let code = data("label", "var.label") + &data("size", "var.size");
    p.write(
        "stacks/app/main.tf",
        variable("label", &[]) + &variable("size", &[]) + &code,
    );
    p.apply("");
    p.write(
        "Buildfile",
        inputs(
            "env.name == \"r4\" ? \"odd-one\" : \"usual\"",
            "\"size-of-${env.name}\"",
        ),
    );
    let built = p.run("build --report json=../r.json");
    built
        .says("~ 6 units")
        .says("unlike the others: terraform_data.label: input = \"before\" -> \"odd-one\"")
        .says("\"size-of-r6\"");

    let mut document: Value = serde_json::from_str(&p.read("../r.json")).unwrap();
    let units = document["units"].as_array().unwrap().clone();
    assert!(
        units
            .iter()
            .all(|unit| unit["plan"].to_string().contains("before"))
    );
    let copy = |at: usize| {
        let mut unit = units[at % 4].clone();
        unit["id"] = format!("copy-{at}").into();
        unit
    };
    document["units"] = units.iter().cloned().chain((7..300).map(copy)).collect();
    p.write("../big.json", document.to_string());
    p.run("ci merge ../big.json --report markdown=../r.md --report html=../r.html");
    let markdown = p.read("../r.md");
    let unfolded = markdown.split("<details>").next().unwrap();
    assert!(
        unfolded.lines().count() < 20 && unfolded.contains("**unlike the others**"),
        "{markdown}"
    );
    assert_eq!(
        ["\"usual\"", "\"odd-one\"", "size-of-r6", "`copy-299`"]
            .map(|it| markdown.matches(it).count()),
        [1; 4],
        "{markdown}"
    );
    let steps = r##"const folds = [...page.querySelectorAll("#folds button")]; folds.forEach((it) => say(it.textContent));
        folds[0].click(); say(shown().length); say(page.querySelectorAll("#details tr").length);
        folds[1].click(); say(text("#details h2"));"##;
    assert_eq!(
        browse(&p, "r.html", steps),
        json!([
            "299 units: 2 to change",
            "app@r4: 2 to change, unlike the others",
            299,
            7,
            "app@r4"
        ])
    );
}

#[test]
fn a_folded_destroy_names_every_unit() {
    let p = Project::new("tofu");
    (0..10).for_each(|at| p.write(&format!("s{at}/main.tf"), data("x", "1")));
    p.apply("");
    (0..10).for_each(|at| p.write(&format!("s{at}/main.tf"), output("1")));
    p.run("build --report markdown=../r.md")
        .says("10 units")
        .says("s7, s8, s9\n")
        .says("- terraform_data.x (destroy)");
    assert!(
        p.read("../r.md")
            .contains("`s8`, `s9`: **destroy** `terraform_data.x`")
    );
}

#[test]
fn a_policys_remark_is_masked_and_cached_and_a_denied_plan_is_shown() {
    let mut p = Project::new("tofu");
    p.set("TF_VAR_v", "marker-of-a-secret");
    p.write(
        "app/main.tf",
        variable("v", &["sensitive = true"]) + &data("x", "var.v") + &data("y", "\"large\""),
    );
    let hook = "echo ran >>$SCRATCH/runs; grep -o 'marker-of-a-[a-z]*' $TFGRAPH_PLAN_JSON | head -n 1; echo costs $((40 + 2))";
    p.write("Buildfile", shell_hook("cost", "after_plan", hook));
    for _ in 0..2 {
        p.run("build --report markdown=../r.md")
            .says("costs 42")
            .never_says("marker-of");
        assert!(p.read("../r.md").contains("(sensitive)\ncosts 42"));
    }
    assert_eq!(p.read("../runs"), "ran\n");
    p.append("Buildfile", shell_hook("deny", "after_plan", "false"));
    for command in ["build", "apply --auto-approve"] {
        p.fails(&format!("{command} --report json=../r.json"))
            .says("a policy denies")
            .says("+ terraform_data.y");
        assert!(
            p.read("../r.json").contains("large") && !p.read("../r.json").contains("marker-of")
        );
    }
    p.write("Buildfile", "");
    p.fails("apply --reviewed ../r.json")
        .says("nobody saw its plan");
}
