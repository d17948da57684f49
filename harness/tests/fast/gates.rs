//! What a command may call an all-clear, and how it ends. These run convict's own kernels, which need no runtime.

use crate::common::{Output, Sandbox, case, run, text};
use convict::run::cgroup_limit;
use convict_backends::{Release, Spec};
use std::io::Read;
use std::process::{Command, Stdio};

const GOOD: &str = "MaxPool x=1x1x3 kernel_shape=2";

/// convict with a cache of its own, which has no runtime and takes the compiled kernels.
fn command(sandbox: &Sandbox, words: &str, more: &[&str]) -> Command {
    let mut command = sandbox.command(words, more);
    command.env("CONVICT_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/home-without-runtimes"));
    command
}

fn convict(sandbox: &Sandbox, words: &str) -> Output {
    run(&mut command(sandbox, words, &[]))
}

/// `cause` must be in the summary for CI and in JUnit, as an error.
#[track_caller]
fn is_reported(sandbox: &Sandbox, folder: &str, cause: &str) {
    let [summary, junit] = ["summary.md", "junit.xml"].map(|name| sandbox.read(&format!("{folder}/{name}")));
    assert!(summary.contains("Not whole") && summary.contains(cause), "{summary}");
    assert!(junit.contains("errors=\"1\"") && junit.contains(cause), "{junit}");
}

#[test]
fn with_no_runtime_convict_s_own_kernels_clear_nothing_unless_they_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("model.onnx", convict_core::onnx::model(&[&case(GOOD)]));
    // Even by name, they clear no one's model.
    for (words, status) in [("fuzz --cases 20 --ops MaxPool", 0), ("run model.onnx", 0), ("scan model.onnx", 2)] {
        convict(&sandbox, &format!("{words} -b cuda-host")).expect(status);
        convict(&sandbox, words).expect_error("no runtime is available");
    }
    is_reported(&sandbox, "reports/latest", "no runtime is available");
}

#[test]
fn a_backend_that_judged_nothing_breaks_the_run_and_its_merge() {
    let sandbox = Sandbox::new();
    convict(&sandbox, "fuzz --cases 20 --ops GlobalMaxPool -b cuda-host").expect_error("judged on cuda-host");
    convict(&sandbox, "merge reports/latest --reports all").expect_error("judged on cuda-host");
    ["reports/latest", "all"].into_iter().for_each(|folder| is_reported(&sandbox, folder, "judged on cuda-host"));
}

#[test]
fn a_run_that_a_signal_cut_off_is_not_green() {
    let sandbox = Sandbox::new();
    let mut command = command(&sandbox, "fuzz --cases 100000000 --ops MaxPool --jobs 1 -b cuda-host", &[]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let has_judged = |store: serde_json::Value| store["backends"][0]["verdicts"]["agrees"].as_u64() > Some(0);
    while !(sandbox.path("reports/latest/findings.json").exists() && has_judged(sandbox.store("reports/latest"))) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Command::new("kill").arg(child.id().to_string()).status().unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ended.stdout).contains("Not whole: a signal cut the run off"));
    is_reported(&sandbox, "reports/latest", "a signal cut the run off");
    convict(&sandbox, "accept --all").expect(0);
    is_reported(&sandbox, "reports/latest", "a signal cut the run off");
    convict(&sandbox, "merge reports/latest --reports all").expect_error("a signal cut the run off");
}

#[test]
fn no_stale_shard_stands_in_for_a_missing_one() {
    let sandbox = Sandbox::new();
    let fuzz = |shard: u32, flags: &str| {
        convict(&sandbox, &format!("fuzz --ops MaxPool --shard {shard}/2 --reports {shard} {flags}"))
    };
    let (usual, merge) = ("--cases 20 -b cuda-host", || convict(&sandbox, "merge 1 2 --reports all"));
    [1, 2].into_iter().for_each(|shard| drop(fuzz(shard, usual).expect(0)));
    merge().expect(0);
    // One that the destination holds from an earlier merge.
    convict(&sandbox, "merge 1 --reports all").expect_error("missing shard 2/2");
    is_reported(&sandbox, "all", "missing shard 2/2");
    // One from the round before.
    fuzz(1, usual).expect(0);
    merge().expect_error("2/2 (the one here is stale");
    // One whose last run did not start.
    fuzz(2, "--cases 20 -b ort@/absent/library.so").expect(2);
    merge().expect_error("does not exist");
    fuzz(2, usual).expect(0);
    merge().expect(0);
    // One of other cases.
    fuzz(2, "--cases 10 -b cuda-host").expect(0);
    merge().expect_error("other backends or options");
}

#[test]
fn one_bad_model_is_named_and_the_others_are_run() {
    let sandbox = Sandbox::new();
    sandbox.write("many/a.onnx", "no model");
    sandbox.write("many/b.cases", format!("MaxPool x=huge\n{GOOD}\n"));
    let ran = run(&mut command(&sandbox, "run --json -b cuda-host many", &[GOOD])).expect(2);
    assert_eq!(ran.json().iter().map(|line| text(line, "verdict")).collect::<Vec<_>>(), ["agrees"; 2]);
    assert!(ran.err.contains("a.onnx") && ran.err.contains("b.cases:1"), "{}", ran.err);
}

#[test]
fn a_kernel_that_is_nearly_all_padding_gets_no_more_time() {
    let wide = case("AveragePool x=1x1x1 kernel_shape=1099511627776 pads=1099511627775,0 count_include_pad=1");
    assert!(convict_backends::cost::time(&wide, &wide.plan().unwrap()).as_millis() < 1);
}

#[test]
fn sparse_marks_lie_inside_an_input_that_a_pad_follows() {
    let padded = case("MaxPool x=1x1x5 kernel_shape=2 before=Pad:1,1 data=sparse");
    let convict_core::data::Source::Sparse(marks) = convict_core::data::Source::of(&padded, 0) else { panic!() };
    assert!(!marks.is_empty() && marks.keys().all(|&offset| offset < 3), "{marks:?}");
}

#[test]
fn generate_ends_when_its_reader_has_gone() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command("generate --cases 1000000000000", &[]).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_path_may_hold_colons_and_equals_signs() {
    for path in ["a:b/lib.so", "/x/a=b:c=d/lib.so", "/x/lib:1.so"] {
        let spec: Spec = format!("ort@{path}:opt=off").parse().unwrap();
        assert!(spec.has_optimiser_off() && spec.release == Release::Path(std::path::absolute(path).unwrap()));
        assert_eq!(spec.to_string().parse::<Spec>().unwrap(), spec);
    }
}

#[test]
fn the_memory_limit_is_the_lowest_of_the_nested_groups() {
    let sandbox = Sandbox::new();
    for (file, limit) in [("a/memory.max", "500"), ("a/b/memory.max", "max"), ("memory/c/memory.limit_in_bytes", "70")]
    {
        sandbox.write(file, limit);
    }
    let limits =
        ["0::/a/b\n", "3:cpu:/a\n4:memory:/c/d\n", "0::/\n"].map(|groups| cgroup_limit(&sandbox.path(""), groups));
    assert_eq!(limits, [Some(500), Some(70), None]);
}
