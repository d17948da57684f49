//! The nightly job and the release files.

use crate::support::{Sandbox, checkout, python, run, text};
use std::process::Command;

fn nightly(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = Command::new(checkout("scripts/nightly"));
    command.args(words.split(' ')).current_dir(sandbox.path("")).env_remove("CONVICT_KNOWN");
    command
}

#[test]
fn a_night_fails_with_reproducers_until_its_findings_are_accepted() {
    let sandbox = Sandbox::new();
    let flags =
        "--time 10s --seed 1 --jobs 1 --memory 4G --corpus corpus -b ort --known none --shard 1/1 --reports one";
    run(&mut nightly(&sandbox, flags)).expect(1);
    let new: Vec<_> = sandbox.findings("one").into_iter().filter(|finding| finding["status"] == "new").collect();
    assert!(new.iter().any(|finding| finding["verdict"] == "wrong"));
    assert!(
        new.iter().all(|finding| sandbox.path(&format!("one/reproducers/{}/repro.py", text(finding, "id"))).is_file())
    );
    let runs = sandbox.store("one")["runs"].as_array().unwrap().clone();
    assert!(runs.iter().any(|run| run["tier"] == "large") && runs.iter().any(|run| run["seed"].is_null()));
    assert!(std::fs::read_dir(sandbox.path("corpus/maxpool")).unwrap().count() > 0);

    run(&mut nightly(&sandbox, "--reports merged --merge one")).expect(1);
    sandbox.convict("accept --new --reports merged").expect(0);
    run(&mut nightly(&sandbox, "--reports again --merge one")).expect(0);
    run(&mut nightly(&sandbox, "--reports lacking --merge one two")).expect_error("two has no findings.json");
    run(&mut nightly(&sandbox, "--time soon")).expect_error("--time takes");
}

#[test]
fn a_backend_that_judged_nothing_breaks_a_run_and_its_merge() {
    let sandbox = Sandbox::new();
    sandbox
        .convict("fuzz --cases 50 --ops GlobalAveragePool -b torch -b cuda-host")
        .expect_error("judged on cuda-host");
    sandbox.convict("merge reports/latest --reports merged").expect_error("judged on cuda-host");
}

#[test]
fn the_release_archive_and_the_wheel_need_no_compiler_and_have_the_known_list() {
    let sandbox = Sandbox::new();
    let files = run(Command::new(checkout("scripts/release")).arg(sandbox.path("dist"))).expect(0).out;
    let (archive, wheel) = files.trim().split_once('\n').unwrap();
    run(Command::new("tar").args(["--strip-components=1", "-xf", archive, "-C"]).arg(sandbox.path(""))).expect(0);
    // A cache with the wheels, and with nothing that was compiled.
    std::fs::create_dir(sandbox.path("home")).unwrap();
    std::os::unix::fs::symlink(
        convict_backends::setup::home().unwrap().join("runtimes"),
        sandbox.path("home/runtimes"),
    )
    .unwrap();
    run(python(&[]).args(["-m", "venv"]).arg(sandbox.path("venv"))).expect(0);
    run(Command::new(sandbox.path("venv/bin/pip")).args(["install", "--no-index", wheel])).expect(0);
    run(Command::new(sandbox.path("venv/bin/python")).args(["-I", "-c", "from convict import check"])).expect(0);
    let installed = |program: &str, words: &str| {
        let mut command = Command::new(sandbox.path(program));
        run(command
            .args(words.split(' '))
            .current_dir(sandbox.path(""))
            .env_clear()
            .env("PATH", "/nowhere")
            .env("CONVICT_HOME", "home"))
    };
    let convict = |words: &str| installed("bin/convict", words);
    assert_eq!(installed("venv/bin/convict", "setup").expect(0).out.matches("is ready").count(), 5);
    convict("setup").expect(0);
    let [contract, calls] =
        ["contract", "calls"].map(|name| checkout(&format!("corpus/{name}.cases")).display().to_string());
    convict(&format!("run --timeout 60s -b torch {contract} {calls}")).expect(0);
    let ran = convict("fuzz --cases 100 --ops MaxPool --timeout 60s");
    assert!(ran.status < 2 && !format!("{}{}", ran.out, ran.err).contains('\x1b'), "{}", ran.err);
    assert_eq!(sandbox.store("reports/latest")["backends"].as_array().unwrap().len(), 5);
    assert!(sandbox.findings("reports/latest").iter().any(|finding| finding["status"] == "known"));
    assert!(sandbox.read("share/bash-completion/completions/convict").contains("scan"));
}
