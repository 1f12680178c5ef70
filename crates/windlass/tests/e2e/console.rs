//! The web console in headless Chromium. The steps are in `browser/src`, which `.ci/test` builds.

use crate::lab::{Lab, text};

/// Runs these parts of `browser/src/main.ts` in the lab.
fn drive(lab: &Lab, parts: &str) {
    let node = std::env::var("NODE").expect("run these tests with .ci/test");
    let main = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/e2e/browser/built/main.js"
    );
    let mut command = lab.command_within(900, &format!("'{node}' '{main}' {parts} 2>&1"));
    command.envs(std::env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    let output = command.output().unwrap();
    println!("{}", text(&output.stdout));
    assert!(output.status.success());
}

#[test]
fn each_role_sees_and_does_in_the_console_what_it_may_and_no_more() {
    let parts = "entering creating fleet looking changing hosts roles doctor sessions deleting";
    drive(&Lab::new(), parts);
}

#[test]
fn users_sign_in_at_an_identity_provider_to_a_console_with_the_sites_certificate() {
    drive(&Lab::new(), "oidc");
}
