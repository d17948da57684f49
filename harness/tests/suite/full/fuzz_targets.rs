//! The real cargo-fuzz targets, on stable Rust.

use crate::support::{CONVICT, Output, Sandbox, checkout, python, run};
use std::process::Command;

fn cargo_fuzz(sandbox: &Sandbox, target: &str, runs: u32, variables: &[(&str, &str)]) -> Output {
    let corpus = sandbox.path(target);
    std::fs::create_dir_all(&corpus).unwrap();
    let mut command = Command::new("cargo");
    command.args(["fuzz", "run", "-s", "none", target]).arg(corpus).current_dir(checkout(""));
    command.args([
        "--",
        "-seed=1",
        &format!("-runs={runs}"),
        &format!("-artifact_prefix={}/", sandbox.path("").display()),
    ]);
    run(command
        .env("CONVICT_WORKER", CONVICT)
        .env("CONVICT_REPORTS", sandbox.path("store"))
        .envs(variables.iter().copied()))
}

#[test]
fn each_target_judges_cases_on_all_five_backends() {
    // The first inputs are mutants of a few, which libtorch may all lack, and timing decides which few.
    for (target, runs, least) in [("maxpool", 400, 12), ("avgpool", 400, 12), ("conv", 400, 12), ("large_conv", 8, 1)] {
        let sandbox = Sandbox::new();
        cargo_fuzz(&sandbox, target, runs, &[("CONVICT_KEEP_GOING", "1")]).expect(0);
        let store = sandbox.store("store");
        let agreeing =
            store["backends"].as_array().unwrap().iter().map(|tally| tally["verdicts"]["agrees"].as_u64().unwrap());
        assert!(agreeing.filter(|&count| count > least).count() >= 5, "{target}: {}", store["backends"]);
        // The corpus holds one-line cases.
        assert!(sandbox.convict_with("run --json -b cuda-host", &[target]).json().len() > 1);
    }
}

#[test]
fn the_quantised_target_judges_quantised_cases() {
    let sandbox = Sandbox::new();
    let variables = [("CONVICT_KEEP_GOING", "1"), ("CONVICT_BACKENDS", "ort"), ("CONVICT_KNOWN", "none")];
    let ran = cargo_fuzz(&sandbox, "quantised", 400, &variables).expect(0);
    assert!(ran.err.contains(" qx="), "{}", ran.err);
}

#[test]
fn a_backend_that_takes_none_of_a_target_s_cases_does_not_break_a_night_s_merge() {
    let (sandbox, backends) = (Sandbox::new(), ("CONVICT_BACKENDS", "ort,cuda-host"));
    cargo_fuzz(&sandbox, "siblings", 100, &[("CONVICT_KEEP_GOING", "1"), backends]).expect(0);
    sandbox.convict("merge store --reports merged").expect(0);
}

#[test]
fn the_siblings_target_judges_its_operators() {
    let sandbox = Sandbox::new();
    cargo_fuzz(&sandbox, "siblings", 200, &[("CONVICT_KEEP_GOING", "1"), ("CONVICT_BACKENDS", "torch")]).expect(0);
    assert!(sandbox.store("store")["runs"][0]["backends"][0]["features"].as_object().unwrap().len() >= 4);
}

#[test]
fn the_calls_target_judges_backward_passes() {
    let sandbox = Sandbox::new();
    cargo_fuzz(&sandbox, "calls", 300, &[("CONVICT_KEEP_GOING", "1"), ("CONVICT_BACKENDS", "torch")]).expect(0);
    assert!(sandbox.store("store")["backends"][0]["tiers"]["calls"].as_u64() > Some(50));
}

#[test]
fn the_parsers_survive_their_targets() {
    let sandbox = Sandbox::new();
    for target in ["parse_words", "parse_onnx", "parse_stored"] {
        cargo_fuzz(&sandbox, target, 20_000, &[]).expect(0);
    }
}

#[test]
fn a_new_finding_stops_the_run_with_an_artifact_that_replays_and_a_known_one_does_not() {
    let sandbox = Sandbox::new();
    let stopped =
        cargo_fuzz(&sandbox, "maxpool", 5000, &[("CONVICT_BACKENDS", "ort"), ("CONVICT_KNOWN", "none")]).expect(1);
    assert!(stopped.err.contains("convict: new finding") && stopped.err.contains("MaxPool opset="));
    let mut names =
        std::fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let artifact = names.find(|name| name.starts_with("crash-")).unwrap();
    sandbox.convict_with("run -b ort", &[&artifact]).expect(1);

    let replay = Sandbox::new();
    replay.write("maxpool/input", sandbox.read(&artifact));
    sandbox.convict("accept --all --reports store --known k.toml").expect(0);
    cargo_fuzz(
        &replay,
        "maxpool",
        0,
        &[("CONVICT_BACKENDS", "ort"), ("CONVICT_KNOWN", sandbox.path("k.toml").to_str().unwrap())],
    )
    .expect(0);
    assert_eq!(replay.findings("store")[0]["status"], "known");
}

#[test]
fn the_artifact_of_a_planted_fault_exports_to_a_script_in_an_empty_folder() {
    let (sandbox, empty) = (Sandbox::new(), Sandbox::new());
    let stopped =
        cargo_fuzz(&sandbox, "maxpool", 50_000, &[("CONVICT_BACKENDS", "cuda-host:fault=clamp-start")]).expect(1);
    let mut artifacts = stopped.err.lines().filter_map(|line| line.strip_prefix("Test unit written to "));
    let artifact = artifacts.find(|path| path.contains("-wrong-") || path.contains("-crashes-")).unwrap();
    let folder = empty.convict_with("export", &[artifact]).expect(0).out;
    let script = empty.path(folder.lines().next().unwrap()).join("repro.py");
    let ran = run(python(&[]).arg(script).env("CONVICT", CONVICT)).expect(1);
    assert!(ran.out.contains("fault=clamp-start"), "{}", ran.out);
}

#[test]
fn a_finding_of_a_slow_backend_in_the_last_input_still_fails_the_run_with_its_artifact() {
    let sandbox = Sandbox::new();
    sandbox.write("maxpool/input", "MaxPool x=1x1x3x4 kernel_shape=2,2 storage_order=1 indices");
    let variables = [("CONVICT_BACKENDS", "cuda-host,openvino"), ("CONVICT_KNOWN", "none")];
    let stopped = cargo_fuzz(&sandbox, "maxpool", 0, &variables).expect(1);
    assert!(stopped.err.contains("crash-openvino-wrong-3b171330"), "{}", stopped.err);
    sandbox.convict("run -b openvino crash-openvino-wrong-3b171330").expect(1);
    let store = sandbox.store("store");
    assert_eq!(store["runs"][0]["finished"], true);
}

#[test]
fn raw_bytes_replay_too() {
    let sandbox = Sandbox::new();
    sandbox.write("conv/crash-1", convict_core::random::bytes::<90>(3));
    let lines = sandbox.convict("run --json -b ort:opt=off conv/crash-1").json();
    assert!(lines.len() == 1 && lines[0]["op"] == "Conv");
}
