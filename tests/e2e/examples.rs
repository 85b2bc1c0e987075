//! The examples do what their comments and the README say.

use crate::support::*;

on_both_engines!(
    conftest,
    functions,
    quickstart,
    monorepo,
    estate,
    load_balancer,
    terraspace
);

fn quickstart(p: &mut Project) {
    p.copy_from(&repository("examples/quickstart"));
    assert_eq!(p.planned(""), ["app", "database", "dns", "network"]);
    p.assert_no_work();
    p.replace("modules/server/main.tf", "debian-12", "debian-13");
    p.run("build")
        .says("modules/server/main.tf changed")
        .says("2 planned, 2 cached");
    p.assert_no_work();
}

fn functions(p: &mut Project) {
    p.copy_from(&repository("examples/functions"));
    p.apply("functions");
    assert_eq!(p.read("out/functions.txt").lines().count(), 3);
    p.append("src/notify/main.py", "# edited\n");
    p.write("src/resize/__pycache__/main.pyc", "");
    p.run("build")
        .says("[task.package/notify] run")
        .never_says("package/resize")
        .says("src/notify/main.py changed");
    p.write("src/extra/main.py", "");
    p.apply("functions");
    assert!(p.read("out/functions.txt").contains("extra "));
    p.remove("src/archive");
    p.apply("");
    assert!(!p.exists("dist/archive.tar"));
    p.run("destroy --auto-approve");
    assert!(!p.exists("out/functions.txt"));
}

fn monorepo(p: &mut Project) {
    p.copy_from(&repository("examples/monorepo"));
    assert_eq!(p.planned("").len(), 8);
    p.assert_no_work();
    p.write(
        "services/search.yaml",
        "envs: [dev]\nreplicas: { dev: 2 }\n",
    );
    assert_eq!(p.planned(""), ["service/search@dev"]);

    p.apply("--env dev").never_says("postgres://admin");
    p.run("build --env dev --detailed-exitcode");
    p.write("migrations/003.sql", "SELECT 1;\n");
    assert_eq!(p.planned("--env dev"), ["database@dev"]);
}

fn estate(p: &mut Project) {
    p.copy_from(&repository("examples/estate"));
    Running::start(&mut p.command("bash", "setup"))
        .finish()
        .exited(0);
    p.set(
        "SOPS_AGE_KEY_FILE",
        p.path(".local/age.key").to_str().unwrap(),
    );
    p.run("check").says("0 errors, 0 warnings");
    assert_eq!(p.units("list --env stage=dev").len(), 8);
    p.apply("").says("16 applied").never_says("example-");
    assert_eq!(p.count("get"), 2);
    assert_eq!(
        p.applied("shop-database@eu-dev", "size"),
        "postgres-17, 20 GB"
    );
    assert_eq!(
        p.applied("data-database@us-prod", "size"),
        "postgres-16, 500 GB"
    );
    let tags =
        serde_json::json!({"org": "acme", "on_call": "yes", "stage": "prod", "team": "data"});
    let settings = serde_json::json!({"account": "222222222222", "region": "us", "tags": tags});
    assert_eq!(p.applied("data-network@us-prod", "settings"), settings);
    p.fails("destroy --env stage=prod --auto-approve")
        .says("protect");

    p.run("build --env 'eu-*' --detailed-exitcode");
    let map = format!(
        "--source-map git::file://{}/.local/catalogue=catalogue",
        p.root.display()
    );
    assert_eq!(
        p.planned(&format!("--env 'eu-*' {map}")),
        ["data-database@eu-prod", "shop-database@eu-prod"]
    );
}

fn load_balancer(p: &mut Project) {
    p.copy_from(&repository("examples/load-balancer"));
    p.apply("");
    assert!(
        p.read("out/haproxy.cfg").ends_with(
            "    server web1 10.0.1.10:8080 check\n    server web2 10.0.1.11:8080 check\n"
        )
    );
    p.replace("Buildfile", "servers = 2", "servers = 3");
    p.run("build").says("deferred");
    p.apply("")
        .says(r#"["serve","--port","8080","--name","web"]"#);
    assert!(
        p.read("out/haproxy.cfg")
            .ends_with("server web3 10.0.1.12:8080 check\n")
    );
    p.run("build --detailed-exitcode");
    p.assert_no_work();
}

fn terraspace(p: &mut Project) {
    p.copy_from(&repository("examples/terraspace"));
    p.apply("");
    assert_eq!(
        p.applied("app/stacks/demo@dev", "bucket"),
        "dev-demo: 7 days"
    );
    assert_eq!(p.applied("bucket@prod", "bucket"), "prod-logs: 90 days");
    assert_eq!(p.applied("bucket@prod", "region"), "us-east-1");
    assert!(p.exists("state/main/us-west-2/dev/stacks/demo/terraform.tfstate"));
    assert!(p.exists("state/main/us-east-1/prod/modules/bucket/terraform.tfstate"));
    p.set("AWS_REGION", "eu-north-1");
    assert_eq!(p.planned("bucket@dev"), ["bucket@dev"]);
    assert_eq!(p.value("bucket@dev", "region"), "eu-north-1");
}

fn conftest(p: &mut Project) {
    p.copy_from(&repository("examples/conftest"));
    p.run("build --report markdown=../plan.md");
    assert!(
        p.read("../plan.md")
            .contains("terraform_data.server has no owner")
    );
    p.replace("stacks/app/main.tf", "\"small\"", "\"huge\"");
    p.fails("build --report markdown=../plan.md")
        .says("is huge");
    assert!(p.read("../plan.md").contains("size = \"huge\""));
    p.fails("apply --auto-approve");
    assert_eq!(p.count("apply"), 0);
}
