//! The GPU's path through cudarc, over a stand-in for the driver.

use crate::support::{CONVICT, Output, Sandbox, checkout, run, text};
use std::process::Command;

const PLAIN: &str = "MaxPool x=1x1x3 kernel_shape=2";

fn stand_in(sandbox: &Sandbox) -> Command {
    let mut command = Command::new(checkout("scripts/stand-in"));
    command.env("STAND_IN_CONVICT", CONVICT).env("OUT", sandbox.path("")).current_dir(sandbox.path(""));
    command
}

fn verdicts(ran: Output) -> Vec<String> {
    ran.json().iter().map(|line| text(line, "verdict").into()).collect()
}

#[test]
fn the_gpu_check_runs_to_its_end() {
    let ran =
        run(stand_in(&Sandbox::new()).env("GPU_CHECK_PATIENCE", "10").arg(checkout("scripts/gpu-check")).arg(CONVICT));
    let out = ran.expect(0).out;
    assert!(out.contains("Nothing ran on a GPU") && out.find("== timing") < out.find("== selftest"), "{out}");
    assert!(out.find("none (large)") < out.find("int32-offset"), "{out}");
}

#[test]
fn a_sticky_error_is_one_crash_and_the_next_case_gets_a_new_worker() {
    let flags = [
        "run",
        "--json",
        "-b",
        "cuda:large=probed:fault=int32-offset",
        "Conv x=1x8x600x600 w=1x8x32x32 data=positive",
        PLAIN,
    ];
    let ran = run(stand_in(&Sandbox::new()).arg(CONVICT).args(flags)).expect(1);
    assert!(ran.out.contains("CUDA_ERROR_ILLEGAL_ADDRESS"), "{}", ran.out);
    assert_eq!(verdicts(ran), ["crashes", "agrees"]);
}

#[test]
fn a_sparse_input_costs_only_its_marks_and_a_full_gpu_is_no_finding() {
    let huge = "MaxPool x=1x1x100000x100000 kernel_shape=2,2 strides=99998,99998 data=sparse";
    let run_with = |bytes: u64| {
        let flags = ["run", "--strict", "--json", "--memory", "1G", "-b", "cuda", huge, PLAIN];
        run(stand_in(&Sandbox::new()).env("STAND_IN_BYTES", bytes.to_string()).arg(CONVICT).args(flags))
    };
    assert_eq!(verdicts(run_with(80 << 30).expect(0)), ["agrees"; 2]);
    assert_eq!(verdicts(run_with(1 << 30).expect(2)), ["unsupported", "agrees"]);
}

#[test]
fn the_known_list_has_the_answer_to_an_empty_window() {
    let sandbox = Sandbox::new();
    run(stand_in(&sandbox).arg(CONVICT).args(["fuzz", "-b", "cuda", "--cases", "3000"])).expect(0);
    assert_eq!(sandbox.findings("reports/latest").len(), 1);
}

#[test]
fn a_library_s_sticky_error_is_a_crash_and_its_lack_of_memory_is_no_verdict() {
    let sandbox = Sandbox::new();
    let module = "def prepare(model, device):\n    raise RuntimeError({'MaxPool': 'CUDA error: misaligned address', \
                  'LpPool': 'CUDNN_STATUS_ALLOC_FAILED'}[model.graph.node[0].op_type])\n";
    sandbox.write("library.py", module);
    let cases = [PLAIN, "LpPool x=1x1x3 kernel_shape=2"];
    let ran =
        run(&mut crate::support::with_packages(&sandbox, "run --json -b python:module=library:device=cuda", &cases));
    assert_eq!(verdicts(ran.expect(1)), ["crashes", "unsupported"]);
}
