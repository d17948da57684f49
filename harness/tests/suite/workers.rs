//! Whatever a worker does costs one case, and leaves no process behind.

use crate::support::{CONVICT, Sandbox, eventually, marked_processes, run, script, text};
use std::process::Command;

/// Runs convict with a worker that does `how` on the cases whose lines hold every word of `when`.
pub fn misbehaving(sandbox: &Sandbox, words: &str, more: &[&str], how: &str, when: &str) -> Command {
    let mut command = sandbox.command(words, more);
    command.env("CONVICT_WORKER", script("proxy_worker.py")).env("REAL_WORKER", CONVICT);
    command.env("HOW", how).env("WHEN", when).env("MARK", sandbox.path(""));
    command
}

const CASES: [&str; 3] =
    ["MaxPool x=1x1x3 kernel_shape=2", "MaxPool x=1x1x4 kernel_shape=2", "MaxPool x=1x1x5 kernel_shape=2"];

fn costs_one_case(how: &str, verdict: &str, message: &str) {
    let sandbox = Sandbox::new();
    let timeout = if how == "hang" { "3s" } else { "60s" };
    let flags = format!("run --json -b ort --memory 600M --timeout {timeout}");
    let lines = run(&mut misbehaving(&sandbox, &flags, &CASES, how, "x=1x1x4")).json();
    assert_eq!(lines.iter().map(|line| text(line, "verdict")).collect::<Vec<_>>(), ["agrees", verdict, "agrees"]);
    assert!(text(&lines[1], "message").contains(message), "{}", lines[1]);
    eventually("no worker is left", || marked_processes(&sandbox.path("")) == 0);
}

#[test]
fn a_segfault() {
    costs_one_case("segfault", "crashes", "SIGSEGV");
}

#[test]
fn a_sigkill() {
    costs_one_case("kill", "crashes", "SIGKILL");
}

#[test]
fn a_panic_in_the_worker_is_unchecked_and_never_green() {
    costs_one_case("panic", "unchecked", "convict worker panicked: planted");
    let sandbox = Sandbox::new();
    run(&mut misbehaving(&sandbox, "run -b ort", &CASES, "panic", "x=1x1x4")).expect_error("`unchecked`");
}

#[test]
fn an_endless_loop_on_a_large_case_is_a_hang() {
    let (sandbox, large) = (Sandbox::new(), ["MaxPool x=1x1x20000000 kernel_shape=1 strides=10000000 data=sparse"]);
    let ran = run(&mut misbehaving(&sandbox, "run --json -b ort --timeout 0.3", &large, "spin", "MaxPool"));
    assert_eq!(ran.expect(1).json()[0]["verdict"], "hangs");
}

#[test]
fn a_hang() {
    costs_one_case("hang", "hangs", "no answer in 3 s");
}

#[test]
fn exhausted_memory() {
    costs_one_case("hog", "crashes", "a small case passed the memory cap");
}

#[test]
fn an_invalid_node_that_fills_gigabytes_is_stopped_before_it_passes_for_a_hang() {
    let (sandbox, invalid) = (Sandbox::new(), ["MaxPool x=1x1x4 kernel_shape=2 pads=-1,0"]);
    let line = &run(&mut misbehaving(&sandbox, "run --json -b ort --memory 64G", &invalid, "hog", "x=1x1x4")).json()[0];
    assert!(line["verdict"] == "unsupported" && text(line, "message").contains("passed the memory cap"), "{line}");
}

#[test]
fn garbage_and_a_frame_that_lies() {
    costs_one_case("garbage", "crashes", "does not start with CVT1");
    costs_one_case("short", "crashes", "too short");
}

#[test]
fn a_node_that_spoils_its_whole_model_gets_no_other_into_triage() {
    let (sandbox, scope) = (Sandbox::new(), "--cases 256 --ops GlobalMaxPool");
    let generated = sandbox.convict(&format!("generate {scope}")).expect(0).out;
    let plain =
        |line: &&str| line.contains("opset=22 float32") && line.contains("data=ints") && !line.contains("dynamic");
    let guilty = generated.lines().filter(plain).nth(3).unwrap();
    let flags = format!("fuzz {scope} -b ort:opt=off --strict");
    run(&mut misbehaving(&sandbox, &flags, &["--reports", "alone"], "tamper", guilty)).expect(1);
    run(&mut misbehaving(&sandbox, &flags, &["--reports", "spread"], "spread", guilty)).expect(1);
    let [alone, spread] = ["alone", "spread"].map(|folder| sandbox.store(folder)["runs"][0]["backends"][0].clone());
    assert!(spread["verdicts"] == alone["verdicts"]);
}

#[test]
fn the_case_of_a_flaky_finding_does_not_agree_by_luck() {
    let sandbox = Sandbox::new();
    let finding = serde_json::json!({"id": "it", "backend": "ort", "version": "1", "op": "MaxPool", "verdict": "crashes",
        "trigger": [], "case": CASES[0], "hits": 1, "status": "new", "flaky": true});
    let store = serde_json::json!({"format": 1, "backends": [], "findings": [finding]});
    sandbox.write("reports/latest/findings.json", store.to_string());
    run(&mut misbehaving(&sandbox, "run -b ort", &CASES[..1], "on-one-heap", "MaxPool")).expect(0);
    run(&mut misbehaving(&sandbox, "run -b ort it", &[], "on-one-heap", "MaxPool")).expect(1);
}

#[test]
fn a_hung_worker_dies_with_a_killed_parent() {
    let sandbox = Sandbox::new();
    let mut parent = misbehaving(&sandbox, "run -b ort --timeout 1h", &CASES, "hang", "x=1x1x3").spawn().unwrap();
    eventually("the proxy and the worker run", || marked_processes(&sandbox.path("")) >= 3);
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually("no worker is left", || marked_processes(&sandbox.path("")) == 0);
}

mod full {
    use super::*;

    #[test]
    fn a_crash_one_case_late_is_not_blamed_on_the_next() {
        let sandbox = Sandbox::new();
        run(&mut misbehaving(&sandbox, "run -b ort", &CASES, "late", "x=1x1x3")).expect(1);

        let flags = "fuzz --cases 300 --solo -b cuda-host --known none --ops Conv";
        run(&mut misbehaving(&sandbox, flags, &[], "late", "Conv dilations=2 b=")).expect(1);
        let findings = sandbox.findings("reports/latest");
        for finding in findings {
            assert!(text(&finding, "case").contains("dilations=2") && text(&finding, "then").starts_with("MaxPool"));
        }
        assert_eq!(sandbox.store("reports/latest")["backends"][0]["verdicts"]["crashes"], 0);
    }
}
