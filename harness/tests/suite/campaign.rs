//! `convict fuzz` as a whole.

use crate::support::{DEFAULTS, Sandbox, case, eventually, has_trigger, marked_processes, text};
use serde_json::{Value, json};
use std::process::Stdio;
use std::sync::LazyLock;

/// One run on all five backends, which several tests look at.
pub static REAL: LazyLock<Sandbox> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let backends = DEFAULTS.map(|spec| format!("-b {spec}")).join(" ");
    let ran = sandbox
        .convict(&format!(
            "fuzz --cases 6000 --seed 1 --ops MaxPool,AveragePool,Conv --known none --timeout 20s {backends}"
        ))
        .expect(1);
    sandbox.write("stdout", ran.out);
    sandbox
});

#[test]
fn it_finds_minimal_wrong_results_in_both_onnx_runtimes() {
    let (store, findings) = (REAL.store("reports/latest"), REAL.findings("reports/latest"));
    assert_eq!(store["format"], 1);
    for (tally, spec) in store["backends"].as_array().unwrap().iter().zip(DEFAULTS) {
        assert_eq!(tally["backend"], spec);
        assert_eq!(
            tally["verdicts"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum::<u64>(),
            6000
        );
    }
    let minimal =
        |id: &str| findings.iter().find(|f| f["id"] == id && convict_core::volume(&case(text(f, "case")).x) <= 3);
    let same = minimal("ort-wrong-8d121201").unwrap();
    assert_eq!((&same["also"], &same["needs_optimiser"]), (&json!(["ort:opt=off"]), &json!(false)));
    assert_eq!(same["misreadings"], json!(["SAME pads are worked out without the dilation"]));
    assert_eq!(minimal("openvino-wrong-2c6088f5").unwrap()["trigger"], json!(["last window starts past the input"]));
    assert!(findings.is_sorted_by_key(|finding| !["wrong", "crashes"].contains(&text(finding, "verdict"))));
    let table = REAL.convict("show --all").expect(0).out;
    assert!(findings.iter().all(|finding| table.contains(text(finding, "id"))));
}

#[test]
fn the_summary_fits_one_screen_and_opens_on_silent_wrong_results() {
    let summary = REAL.read("stdout");
    assert!(summary.lines().count() <= 36 && summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    let first = summary.lines().find(|line| line.starts_with(" 1. ")).unwrap();
    assert!(["ort 1.", "openvino 20", "torch 2."].iter().all(|title| summary.contains(&format!("\n\n{title}"))));
    assert!(first.contains("-wrong-") && summary.contains("more causes: ") && summary.contains("Next: "), "{summary}");
    let narrow =
        crate::support::run(REAL.command("merge reports/latest --reports narrow", &[]).env("COLUMNS", "60")).out;
    assert!(narrow.lines().all(|line| line.chars().count() <= 60), "{narrow}");
}

#[test]
fn show_filters_and_takes_a_built_in_id_with_no_store() {
    let listed = REAL.convict("show --verdict wrong -b ort --ops MaxPool --search dilated").expect(0).out;
    let listed = listed.split_once("\n\n").unwrap().1;
    assert!(
        listed.contains("ort-wrong-8d121201") && !listed.contains("openvino") && !listed.contains("refuses"),
        "{listed}"
    );
    let empty = Sandbox::new();
    let shown = empty.convict("show openvino-wrong-3b171330").expect(0).out;
    assert!(shown.contains("storage_order=1") && shown.contains("issues/20879"), "{shown}");
    empty.convict("export ort-wrong-8d121201 --to out").expect(0);
    assert!(empty.read("out/ort-wrong-8d121201/regression_test.cc").contains("OpTester test(\"MaxPool\", 22)"));
}

#[test]
fn a_pad_as_wide_as_the_kernel_is_shown_as_refused_by_two_and_run_by_one() {
    let findings = REAL.findings("reports/latest");
    let is_it = |f: &&Value| {
        f["backend"] == "openvino" && f["trigger"] == json!(["window with no input element", "pad >= kernel"])
    };
    let finding = findings.iter().find(is_it).unwrap();
    assert_eq!((text(finding, "verdict"), text(finding, "kind")), ("ambiguous", "validation"));
    let behaviour = finding["behaviour"].as_array().unwrap();
    let did = |b: &Value| (text(b, "verdict") == "ambiguous", b["shape"].is_null());
    assert_eq!(
        behaviour.iter().map(did).collect::<Vec<_>>(),
        [(true, true), (true, true), (true, false), (true, true), (true, false)]
    );
}

#[test]
fn show_works_the_window_out_and_names_the_rule() {
    let findings = REAL.findings("reports/latest");
    let finding = findings.iter().find(|f| f["verdict"] == "wrong" && has_trigger(f, "count_include_pad")).unwrap();
    let shown = REAL.convict_with("show", &[text(finding, "id")]).expect(0).out;
    for part in [
        "is past the end pad",
        "the overhang past the end pad is counted",
        "text is silent",
        "onnx.ai/onnx/operators",
        "passes",
        "expected",
        "torch 2.",
    ] {
        assert!(shown.contains(part), "`{part}` is not in:\n{shown}");
    }
    REAL.convict_with("run -b openvino", &[text(finding, "control")]).expect(0);
}

#[test]
fn packed_and_solo_runs_give_the_same_verdicts_on_openvino() {
    let sandbox = Sandbox::new();
    let verdicts = |flags: &str| {
        sandbox.convict(&format!("fuzz --cases 400 --seed 2 -b openvino --timeout 60s --reports {flags}"));
        sandbox.store(flags.split(' ').next().unwrap())["runs"][0]["backends"][0]["features"].clone()
    };
    assert_eq!(verdicts("packed"), verdicts("solo --solo"));
}

#[test]
fn the_report_knows_openvino_s_kernels_and_the_pairs_that_never_ran() {
    let run = &REAL.store("reports/latest")["runs"][0];
    let kernels = run["backends"][2]["kernels"].to_string();
    assert!(kernels.contains("jit_") && kernels.contains("ref_"), "{kernels}");
    let page = REAL.read("reports/latest/report.html");
    let of_openvino = page.split("class=\"pairs\"").nth(3).unwrap();
    assert!(of_openvino.contains("openvino") && of_openvino.contains(">float64</th><td class=\"text\">never ran"));
}

#[test]
fn two_releases_side_by_side_say_which_fixed_a_bug() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 1500 --ops AveragePool -b ort@1.22.1 -b ort --known none").expect(1);
    let ran = sandbox.convict("show --all").expect(0);
    assert!(
        ran.out.lines().any(|row| row.contains("count_include_pad") && row.contains("[fixed in 1.32.0]")),
        "{}",
        ran.out
    );
}

#[test]
fn ctrl_c_ends_with_a_summary_and_keeps_what_was_found() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("fuzz --time 1h -b ort --known none", &[]);
    let child = command.env("MARK", sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("it finds something", || {
        sandbox.path("reports/latest/findings.json").exists() && !sandbox.findings("reports/latest").is_empty()
    });
    // SAFETY: it signals the child that this test started.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let summary = String::from_utf8(output.stdout).unwrap();
    assert!(summary.contains(&format!("{} new,", sandbox.findings("reports/latest").len())), "{summary}");
    eventually("no worker is left", || marked_processes(&sandbox.path("")) == 0);
}
