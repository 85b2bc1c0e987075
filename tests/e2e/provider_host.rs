//! Hosted providers give the plan that the engine gives by itself, and leave nothing behind. The tests that
//! need the AWS provider are ignored here, and run by `scripts/providers`.

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const HOSTED: &str = "providers of its last plan were hosted";

on_both_engines!(
    random_stacks_get_the_plain_ways_plan,
    each_units_provider_has_its_environment_and_directory,
    a_provider_of_protocol_6_is_hosted,
    what_is_in_doubt_takes_the_plain_way,
    a_crash_is_made_good_and_nothing_outlives_tfgraph
);

/// The plan's text and JSON, without the time and the ids of AWS sessions.
fn plan_of(p: &Project, unit: &str) -> (Value, Value) {
    let text = p.units(&format!("build {unit} --refresh"))[unit]["plan"].clone();
    let shown = p.json(&format!("show {unit}")).to_string();
    let session = regex::Regex::new(r"aws-go-sdk-\d+|AROA\w+").unwrap();
    let mut json: Value = serde_json::from_str(&session.replace_all(&shown, "")).unwrap();
    json["timestamp"].take();
    // Their order is that of a Go map.
    for name in ["relevant_attributes", "checks"] {
        if let Some(list) = json[name].as_array_mut() {
            list.sort_by_key(Value::to_string);
        }
    }
    (text, json)
}

fn assert_as_the_plain_way(p: &mut Project, unit: &str) -> Value {
    let hosted = plan_of(p, unit);
    p.run(&format!("explain {unit}")).says(HOSTED);
    p.set("TFGRAPH_PROVIDER_HOST", "off");
    let plain = plan_of(p, unit);
    p.run(&format!("explain {unit}"))
        .says("not hosted: TFGRAPH_PROVIDER_HOST is off");
    p.unset("TFGRAPH_PROVIDER_HOST");
    assert_eq!(hosted, plain);
    assert!(!hosted.0.to_string().contains(" complete after"));
    hosted.1
}

fn random_stacks_get_the_plain_ways_plan(p: &mut Project) {
    const BLOCKS: [&str; 10] = [
        "resource \"random_id\" \"NAME\" { byte_length = SIZE }",
        "resource \"random_password\" \"NAME\" { length = SIZE }",
        "resource \"random_pet\" \"NAME\" {\n provider = random.other\n count = SIZE\n}",
        "resource \"null_resource\" \"NAME\" { triggers = { size = SIZE } }",
        "resource \"local_file\" \"NAME\" {\n filename = \"NAME.txt\"\n content = SIZE\n}",
        "data \"local_file\" \"NAME\" { filename = \"versions.tf\" }",
        "output \"NAME\" { value = provider::local::direxists(\"no-SIZE\") }",
        "ephemeral \"random_password\" \"NAME\" { length = SIZE }",
        "module \"NAME\" { source = \"LIBRARY\" }",
        "",
    ];
    let library = p.clone("library");
    library.write("main.tf", "resource \"random_uuid\" \"only_here\" {}\n");
    library.commit();
    let sources = ["random", "local"]
        .map(|it| format!("{it} = {{ source = \"hashicorp/{it}\" }}\n"))
        .concat();
    p.write("a/versions.tf", format!("terraform {{\n required_providers {{\n{sources}}}\n}}\nprovider \"random\" {{ alias = \"other\" }}\n"));
    for seed in seeds(p) {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..steps(2) {
            let block = |number| {
                let block = pick(&mut rng, &BLOCKS)
                    .replace("NAME", &format!("n{number}"))
                    .replace("SIZE", &rng.u8(1..4).to_string());
                block.replace(
                    "LIBRARY",
                    &format!("git::file://{}", library.root.display()),
                ) + "\n"
            };
            p.write("a/main.tf", String::from_iter((0..8).map(block)));
            assert_as_the_plain_way(p, "a");
            p.apply("");
        }
    }
    // Each of these types is now only in the state, or only in an address.
    p.write("a/main.tf", "resource \"random_integer\" \"old\" {\n min = 1\n max = 2\n}\nresource \"null_resource\" \"old\" {}\nresource \"random_bytes\" \"gone\" { length = 1 }\n");
    p.apply("");
    let blocks = "moved {\n from = null_resource.old\n to = null_resource.new\n}\nresource \"null_resource\" \"new\" {}\n\
                  removed {\n from = random_integer.old\n lifecycle { destroy = false }\n}\n\
                  import {\n to = random_id.found\n id = \"AA\"\n}\nresource \"random_id\" \"found\" { byte_length = 1 }\n";
    p.write("a/main.tf", blocks);
    assert_as_the_plain_way(p, "a");
}

fn runs(line: &str) -> String {
    format!(
        "data \"external\" \"x\" {{ program = [\"sh\", \"-c\", {}] }}\n",
        json!(line)
    ) + &output("data.external.x.result")
}

fn each_units_provider_has_its_environment_and_directory(p: &mut Project) {
    let code = runs(
        r#"printf '{"who": "%s %s %s%s"}' "$WHO" "$(basename "$(pwd)")" "$LOGIN" "$TF_REATTACH_PROVIDERS""#,
    );
    p.write(
        "Buildfile",
        ["a", "b"]
            .map(|it| stack(it, &[&format!("environment = {{ WHO = \"{it}\" }}")]))
            .concat(),
    );
    for name in ["a", "b"] {
        p.write(&format!("stacks/{name}/main.tf"), &code);
    }
    p.before_each("plan", "export LOGIN=wrappers");
    p.run("build");
    for name in ["a", "b"] {
        assert_eq!(
            p.value(name, "o"),
            json!({"who": format!("{name} {name} wrappers")})
        );
        p.run(&format!("explain {name}")).says(HOSTED);
    }
}

fn what_is_in_doubt_takes_the_plain_way(p: &mut Project) {
    let code = |version: &str| {
        format!(
            "terraform {{\n required_providers {{\n null = {{ source = \"hashicorp/null\", version = \"{version}\" }}\n }}\n}}\nresource \"null_resource\" \"x\" {{}}\n"
        )
    };
    p.write("a/main.tf", code(">= 3.0"));
    p.run("build");
    p.run("explain a").says(HOSTED);
    let locked = p.read("a/.terraform.lock.hcl");
    p.run("clean");
    p.run("build --verify");
    p.run("explain a").says("not hosted: `--verify`");
    p.run("clean");
    p.run("build");
    assert_eq!(p.read("a/.terraform.lock.hcl"), locked);

    p.set("TF_REATTACH_PROVIDERS", "{}");
    p.run("build --refresh");
    p.run("explain a")
        .says("not hosted: TF_REATTACH_PROVIDERS is set");
    p.unset("TF_REATTACH_PROVIDERS");

    p.write("a/main.tf", code("< 3.0"));
    p.fails("build").says("constraint");
    p.write("a/main.tf", code(">= 3.0") + &output("1"));
    let checksum = locked
        .split("\"h1:")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    p.write(
        "a/.terraform.lock.hcl",
        locked.replace(checksum, &("A".repeat(43) + "=")),
    );
    p.fails("build").says("checksums");
    p.write("a/.terraform.lock.hcl", &locked);

    let mirror = repository(".tools/providers");
    let only_entry =
        |dir: std::path::PathBuf| dir.read_dir().unwrap().next().unwrap().unwrap().path();
    let package = only_entry(only_entry(
        mirror.join("registry.terraform.io/hashicorp/null"),
    ));
    p.write("../rc", format!("provider_installation {{\n dev_overrides {{ \"hashicorp/null\" = {package:?} }}\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n"));
    p.set("TF_CLI_CONFIG_FILE", p.path("../rc").to_str().unwrap());
    p.run("build");
    p.run("explain a").says("not hosted: `dev_overrides`");
}

fn is_alive(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn a_crash_is_made_good_and_nothing_outlives_tfgraph(p: &mut Project) {
    // Only a hosted provider has this variable.
    p.write(
        "a/main.tf",
        runs(r#"test -z "$PLUGIN_UNIX_SOCKET_DIR" || kill -9 $PPID; echo '{"a": "b"}'"#),
    );
    p.run("build");
    assert_eq!(p.value("a", "o"), json!({"a": "b"}));
    p.run("explain a")
        .says("not hosted")
        .says("hashicorp/external: ");

    p.write("a/main.tf", runs(r#"echo $PPID $$ $PLUGIN_UNIX_SOCKET_DIR > ../../new; mv ../../new ../../hangs; kill -STOP $PPID; sleep 600"#));
    for signals in [&[Signal::INT, Signal::INT][..], &[Signal::KILL]] {
        let mut build = p.spawn("build");
        build.wait_until("the provider hangs", |_| p.exists("../hangs"));
        for &signal in signals {
            build.signal(signal);
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        build.finish();
        let said = p.read("../hangs");
        let [provider, program, sockets] = Vec::from_iter(said.split_whitespace())[..] else {
            panic!("it was not hosted: {said}")
        };
        wait_until("nothing is left", || {
            !is_alive(provider) && !is_alive(program) && !p.exists(sockets)
        });
        p.remove("../hangs");
    }
}

fn aliases_act_in_their_own_accounts_and_regions(engine: &'static str) {
    let moto = Moto::start();
    let mut p = Project::new(engine);
    p.set(
        "TF_CLI_CONFIG_FILE",
        repository(".tools/aws/terraformrc").to_str().unwrap(),
    );
    for name in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "HTTPS_PROXY"] {
        p.set(name, &moto.front.url());
    }
    let aliases = [
        ("one", "111111111111", "eu-west-1"),
        ("two", "222222222222", "us-west-2"),
        ("three", "333333333333", "ap-south-1"),
    ];
    let reads = |name: &str, provider: &str| {
        format!(
            "data \"aws_caller_identity\" \"{name}\" {{ provider = {provider} }}\ndata \"aws_region\" \"{name}\" {{ provider = {provider} }}\n\
                 output \"{name}\" {{ value = [data.aws_caller_identity.{name}.account_id, data.aws_region.{name}.region] }}\n"
        )
    };
    let alias = |(name, account, region)| {
        format!(
            "provider \"aws\" {{\n alias = \"{name}\"\n region = \"{region}\"\n assume_role {{ role_arn = \"arn:aws:iam::{account}:role/r\" }}\n}}\n"
        ) + &reads(name, &format!("aws.{name}"))
    };
    let rest = "terraform {\n required_providers {\n aws = { source = \"hashicorp/aws\" }\n }\n}\n\
                output \"parsed\" { value = provider::aws::arn_parse(\"arn:aws:iam::444444444444:role/x\").account_id }\n\
                variable \"secret\" {\n default = \"write only\"\n ephemeral = true\n}\n\
                resource \"aws_ssm_parameter\" \"p\" {\n name = \"p\"\n type = \"SecureString\"\n value_wo = var.secret\n value_wo_version = 1\n}\n";
    let mut buildfile = String::new();
    let units = [("a", "eu-north-1"), ("b", "sa-east-1")];
    for (name, region) in units {
        buildfile += &(stack(
            name,
            &[&format!("environment = {{ AWS_REGION = \"{region}\" }}")],
        ) + "\n");
        p.write("Buildfile", &buildfile);
        p.write(
            &format!("stacks/{name}/main.tf"),
            aliases.map(alias).concat() + &reads("own", "aws") + rest,
        );
    }
    p.run("build");
    for (unit, own_region) in units {
        p.run(&format!("explain {unit}")).says(HOSTED);
        let outputs = p.json(&format!("show {unit}"))["output_changes"].take();
        assert_eq!(outputs["own"]["after"], json!(["123456789012", own_region]));
        for (name, account, region) in aliases {
            assert_eq!(outputs[name]["after"], json!([account, region]));
        }
    }
    assert_as_the_plain_way(&mut p, "a");
}

#[test]
#[ignore = "needs the AWS provider"]
fn aws_with_opentofu() {
    aliases_act_in_their_own_accounts_and_regions("tofu");
}

#[test]
#[ignore = "needs the AWS provider"]
fn aws_with_terraform() {
    aliases_act_in_their_own_accounts_and_regions("terraform");
}

#[test]
fn a_rewritten_lock_file_is_the_one_that_init_writes_by_hand() {
    let p = Project::new("tofu");
    let code = |version: &str| {
        format!(
            "terraform {{\n required_providers {{\n random = {{ version = \"{version}\" }}\n }}\n}}\n"
        )
    };
    p.write("app/outputs.tf", output("1"));
    p.write("app/main.tf", code(">= 3.1"));
    p.run("build");
    p.write(
        "app/main.tf",
        code(">= 3.0") + "resource \"null_resource\" \"x\" {}\n",
    );
    p.run("build");
    let locked = p.read("app/.terraform.lock.hcl");
    assert!(
        locked.contains(">= 3.0.0") && !locked.contains(">= 3.1"),
        "{locked}"
    );
}

/// The tests' other providers speak protocol 5.
fn a_provider_of_protocol_6_is_hosted(p: &mut Project) {
    let provider = format!(
        "provider \"restapi\" {{ uri = \"http://127.0.0.1:{}\" }}\n",
        free_port()
    );
    let object = "resource \"restapi_object\" \"x\" {\n path = \"/things\"\n data = jsonencode({ id = \"1\" })\n}\n";
    p.write("app/main.tf", provider + object);
    let plan = assert_as_the_plain_way(p, "app");
    assert_eq!(
        plan["resource_changes"][0]["change"]["after"]["path"],
        "/things"
    );
}
