//! OpenTofu's `encryption`, however it is written.

use crate::support::*;

#[track_caller]
fn assert_applied_and_encrypted(p: &Project) {
    p.write("app/main.tf", data("x", "1") + &output("1"));
    p.apply("");
    assert!(p.read("app/terraform.tfstate").contains("encrypted_data"));
    assert_eq!(p.applied("app", "o"), 1);
    p.by_hand("app", "init");
    p.by_hand("app", "plan -detailed-exitcode");
}

#[test]
fn it_may_be_written_in_json() {
    let p = Project::new("tofu");
    let settings = serde_json::json!({
        "key_provider": {"pbkdf2": {"k": {"passphrase": "correct horse battery staple", "iterations": 200_000}}},
        "method": {"aes_gcm": {"m": {"keys": "${key_provider.pbkdf2.k}"}}},
        "state": {"method": "method.aes_gcm.m", "enforced": true},
    });
    let code = serde_json::json!({"terraform": {"encryption": settings}});
    p.write("app/encryption.tf.json", code.to_string());
    assert_applied_and_encrypted(&p);
}

#[test]
fn an_override_file_may_change_its_key() {
    let p = Project::new("tofu");
    p.write("app/encryption.tf", encryption());
    p.write(
        "app/encryption_override.tf",
        encryption().replace("correct", "another"),
    );
    assert_applied_and_encrypted(&p);
}

#[test]
fn a_reader_of_an_encrypted_state_is_previewed_with_its_planned_outputs() {
    let p = Project::new("tofu");
    let sources = "remote_state_data_sources {\ndefault { method = method.aes_gcm.m }\n}\nstate {";
    let read = remote_state("net", "../net/terraform.tfstate")
        + &output("data.terraform_remote_state.net.outputs.o");
    p.write("net/main.tf", encryption() + &output("\"one\""));
    p.write("modules/reader/main.tf", &read);
    let both = "[data.terraform_remote_state.net.outputs.o, module.m[\"k\"].o]";
    p.write(
        "app/main.tf",
        encryption().replace("state {", sources)
            + &remote_state("net", "../net/terraform.tfstate")
            + &module("m", "../modules/reader", &["for_each = { k = 1 }"])
            + &output(both),
    );
    p.apply("");
    p.replace("net/main.tf", "one", "two");
    p.run("build").never_says("Unencrypted");
    assert_eq!(p.value("app", "o"), serde_json::json!(["two", "two"]));
}

#[test]
fn an_apply_without_changes_turns_it_on() {
    let p = Project::new("tofu");
    p.write("app/main.tf", data("x", "1"));
    p.apply("");
    let fallback = "fallback { method = method.unencrypted.old }";
    let migration = encryption()
        .replace("enforced = true", fallback)
        .replace("state {", "method \"unencrypted\" \"old\" {}\nstate {");
    p.write("app/encryption.tf", migration);
    p.apply("");
    assert!(p.read("app/terraform.tfstate").contains("encrypted_data"));
}
