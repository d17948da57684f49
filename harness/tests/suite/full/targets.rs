//! WebGPU, emulated ARM, OpenCV and tract, and the options that pass through to a runtime.

use crate::contract::holds_for;
use crate::export::{repro_command, reproduces};
use crate::support::{Sandbox, run, text};
use serde_json::Value;

const WEBGPU_CONV: &str = "Conv x=1x6x8x8 w=16x6x3x3 pads=1,1,1,1";
const PLAIN: &str = "MaxPool opset=12 x=1x1x2x2 kernel_shape=2,2";
const SWIFTSHADER: &str = "/usr/lib/chromium/vk_swiftshader_icd.json";

/// Files `case` on `spec`, which the built-in list must know as `wrong`. Exports that into `out`, and runs its script.
fn confirmed(sandbox: &Sandbox, spec: &str, case: &str) -> Value {
    sandbox.convict_with("fuzz --cases 1 --ops GlobalMaxPool --timeout 60s -b", &[spec, "--first", case]);
    let findings = sandbox.findings("reports/latest");
    let finding = findings.iter().find(|one| one["verdict"] == "wrong" && one["status"] == "known");
    let finding = finding.unwrap_or_else(|| panic!("{case} is no known wrong result on {spec}: {findings:#?}"));
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    reproduces(&sandbox.path("out"), finding);
    finding.clone()
}

fn exported(sandbox: &Sandbox, finding: &Value, file: &str) -> String {
    sandbox.read(&format!("out/{}/{file}", text(finding, "id")))
}

#[test]
fn a_wrong_shader_is_confirmed_on_two_drivers_and_attached() {
    let sandbox = Sandbox::new();
    let finding = confirmed(&sandbox, "ort:ep=webgpu", WEBGPU_CONV);
    assert!(finding["also_on_cpu"] == false && text(&finding, "device").starts_with("WebGPU on "), "{finding}");
    assert!(exported(&sandbox, &finding, "shader.wgsl").contains("@compute"));
    assert!(exported(&sandbox, &finding, "report.md").contains("WebGPU on "));
    let mut script = repro_command(&sandbox.path("out").join(text(&finding, "id")), "ort:ep=webgpu", "1.32.0");
    assert!(run(script.env("VK_ICD_FILENAMES", SWIFTSHADER)).expect(1).out.contains("expected"));
}

#[test]
fn a_plug_in_is_reached_by_its_path_and_the_cpu_never_answers_for_it() {
    let home = convict_backends::setup::home().unwrap();
    let library = "tools/onnxruntime-ep-webgpu-0.4.0/onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so";
    let spec = format!("ort:ep={}", home.join(library).display());
    let ran = Sandbox::new().convict_with("run --json -b", &[&spec, PLAIN, "LpPool x=1x1x2 kernel_shape=2"]);
    let lines = ran.expect(0).json();
    assert_eq!([text(&lines[0], "verdict"), text(&lines[1], "verdict")], ["agrees", "unsupported"]);
}

#[test]
fn settings_reach_the_runtime_and_unknown_ones_are_errors() {
    let run = |spec: &str, case: &str| Sandbox::new().convict_with("run -b", &[spec, case]);
    let folded = "MaxPool opset=13 x=1x1x3 kernel_shape=2 pads=0,0 before=Pad:1,0 data=[-1,-2]";
    run("ort@1.22.1:opt=basic:threads=2", folded).expect(1);
    run("ort@1.22.1:opt=basic:config.optimization.disable_specified_optimizers=Pad_Fusion", folded).expect(0);
    let openvino = convict_backends::setup::home().unwrap().join("runtimes/openvino-2026.5.1/openvino/libs");
    for (spec, cause) in [
        ("ort:ep=nosuch", "no provider `nosuch`"),
        ("ort:ep=./absent.so", "does not exist"),
        ("ort:ep=webgpu:ep.nosuch=1", "no option `nosuch`"),
        (&format!("openvino@{}:device=NOSUCH", openvino.display()), "no device NOSUCH"),
        ("openvino:property.NOSUCH=1", "NOSUCH"),
        ("ort:arch=aarch64:cpu=nosuch", "QEMU has no CPU"),
    ] {
        run(spec, PLAIN).expect_error(cause);
    }
}

#[test]
fn indices_that_only_arm_loses_are_confirmed_under_the_emulator() {
    let sandbox = Sandbox::new();
    let finding = confirmed(&sandbox, "ort:arch=aarch64", "MaxPool float16 x=1x1x2x2 kernel_shape=2,2 indices");
    assert_eq!(finding["also_on_cpu"], false);
    assert!(exported(&sandbox, &finding, "report.md").contains("emulated: QEMU's neoverse-n1"));
}

#[test]
fn opencv_and_tract_each_have_a_confirmed_wrong_result() {
    for (spec, case, heading) in [
        ("opencv", "MaxPool x=1x1x1x1 kernel_shape=1,1 indices data=lowest", "### System Information"),
        ("tract", "GlobalLpPool x=1x1x2", "### What happens"),
    ] {
        let sandbox = Sandbox::new();
        let finding = confirmed(&sandbox, spec, case);
        assert!(exported(&sandbox, &finding, "report.md").contains(heading));
    }
}

#[test]
fn the_other_targets_keep_the_contract() {
    ["opencv", "tract", "ort:arch=aarch64", "openvino:arch=aarch64"].into_iter().for_each(|spec| holds_for(spec, 2));
    // It has no Indices, no MaxPool at opset 22, no quantisation, and only float32 and float16.
    holds_for("ort:ep=webgpu", 11);
}
