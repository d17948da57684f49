//! One contract for every backend.

use crate::support::{DEFAULTS, Sandbox, checkout, run, say, text};
use std::process::Command;

/// `spec` may decline so many of the cases.
pub fn holds_for(spec: &str, declined: usize) {
    let cases = checkout("corpus/contract.cases");
    let lines =
        Sandbox::new().convict_with("run --json --timeout 60s -b", &[spec, cases.to_str().unwrap()]).expect(0).json();
    let agreeing = lines.iter().filter(|line| line["verdict"] == "agrees").count();
    assert!(agreeing + declined >= lines.len() && lines.len() > 20, "{spec} declines too much: {lines:#?}");
    for line in &lines {
        assert_eq!(line["backend"], spec);
        assert!(
            !text(line, "version").is_empty()
                && line["kind"].is_null()
                && text(line, "case").starts_with(text(line, "op"))
        );
    }
}

#[test]
fn every_default_backend_keeps_the_contract() {
    // libtorch has no neighbours and no ConvInteger, and no counterpart of two of the rules.
    DEFAULTS.into_iter().zip([1, 1, 1, 5, 3]).for_each(|(spec, declined)| holds_for(spec, declined));
}

#[test]
fn the_gpu_backends_keep_the_contract_or_say_that_there_is_no_gpu() {
    let sandbox = Sandbox::new();
    if sandbox.convict("backends -b cuda").status == 0 {
        return holds_for("cuda", 3);
    }
    say("the contract on a GPU, because there is none");
    for spec in ["cuda", "ort:device=cuda", "torch:device=cuda"] {
        sandbox.convict_with("run -b", &[spec, "MaxPool x=1x1x2 kernel_shape=2"]).expect_error("no GPU");
    }
    run(Command::new(checkout("scripts/gpu-check")).arg(crate::support::CONVICT)).expect_error("no GPU");
}
