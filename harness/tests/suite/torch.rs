//! libtorch through tch: backward passes, PyTorch's own options, and the quantised engines.

use crate::export::{export_made_up, repro, reproduces};
use crate::support::{Sandbox, backend, checkout, judge, python, run, text};
use convict::generate::{Generator, Tier};
use convict::judge::Verdict;
use convict::run::{Repro, RunSettings};
use convict_core::Op;

/// One for each way in which the adapter calls libtorch.
pub fn calls() -> Vec<String> {
    let all = std::fs::read_to_string(checkout("corpus/calls.cases")).unwrap();
    all.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
}

fn gets_each_call_right(spec: &str) {
    let torch = backend(spec);
    calls().iter().for_each(|line| {
        assert_eq!(judge(&torch, line).verdict, Verdict::Agrees, "{line}: {}", judge(&torch, line).message)
    });
}

#[test]
fn libtorch_gets_each_call_right_and_a_runtime_of_onnx_declines_what_onnx_lacks() {
    gets_each_call_right("torch");
    let ort = backend("ort");
    for line in calls().iter().filter(|line| !crate::support::case(line).is_onnx()) {
        assert_eq!(judge(&ort, line).verdict, Verdict::Unsupported, "{line}");
    }
}

#[test]
fn the_reported_bugs_of_the_pinned_release_show() {
    let torch = backend("torch");
    let indices = judge(
        &torch,
        "AdaptiveMaxPool x=1x2x1x1x2 output_size=1,1,2 backward=x i_channels_last data=[0,1,2,3][1,2,3,4]",
    );
    assert!(indices.verdict == Verdict::Wrong && indices.message.contains("is 3, expected 1"), "{indices:?}");
    let channels = judge(&torch, "AdaptiveAveragePool x=1x1x2x2 output_size=1,1 backward=x dy=1x3x1x1");
    assert_eq!(channels.verdict, Verdict::AcceptsInvalid);
    // Both need the kernels of AVX2, which libtorch can be held to on any CPU that has it.
    let strided = judge(&torch, "Conv x=2x3x32x32 w=8x3x1x1 strides=2,2 backward=w channels_last isa=avx2 data=ties");
    let (x, w) = (["250"; 36].join(","), ["120"; 36].join(","));
    let line = format!("QLinearConv uint8 x=1x4x3x3 w=1x4x3x3 qy=uint8:10000:0 engine_fbgemm isa=avx2 data=[{x}][{w}]");
    let saturated = judge(&torch, &line);
    assert_eq!(strided.verdict == Verdict::Crashes, is_x86_feature_detected!("avx2"));
    assert_eq!(saturated.message.contains("is 59, expected 108"), is_x86_feature_detected!("avx2"), "{saturated:?}");
}

#[test]
fn most_of_a_mix_is_judged_on_libtorch() {
    let torch = backend("torch");
    let generator = Generator {
        takes: Some(torch.target.spec.runtime.takes),
        ..Generator::new(Op::ALL, Tier::Mixed).with_neighbours()
    };
    let repros: Vec<Repro> = (0..1500).map(|nth| generator.nth(1, nth).into()).collect();
    let all = torch.executor().run(&repros, RunSettings { packed: true, ..RunSettings::HURRIED }).unwrap();
    assert!(all.iter().filter(|own| own.judgement.verdict.is_judged()).count() > 1200);
}

#[test]
fn a_home_with_a_space_in_its_path_has_guard_pages_too() {
    let (sandbox, home) = (Sandbox::new(), convict_backends::setup::home().unwrap());
    std::os::unix::fs::symlink(home, sandbox.path("my home")).unwrap();
    let mut command =
        sandbox.command("run -b torch -b torch:fence=start", &["MaxPool x=1x1x3 kernel_shape=2 backward=x"]);
    run(command.env("CONVICT_HOME", sandbox.path("my home"))).expect(0);
}

#[test]
fn the_fuzz_targets_are_built_without_tch() {
    assert!(!std::fs::read_to_string(checkout("fuzz/Cargo.lock")).unwrap().contains("name = \"tch\""));
}

mod full {
    use super::*;
    use rayon::prelude::*;

    #[test]
    fn the_script_of_each_call_passes_where_libtorch_is_right() {
        calls().par_iter().for_each(|line| {
            let sandbox = Sandbox::new();
            export_made_up(&sandbox, "torch", "2.15.0", "refuses-valid", line);
            let ran = repro(&sandbox.path("out/it"), "torch", "2.15.0");
            assert!(ran.status == 0 && ran.out.contains("the outputs are right"), "{line}: {}{}", ran.out, ran.err);
            assert!(!sandbox.read("out/it/repro.py").contains("numpy"), "{line}");
            assert_eq!(sandbox.path("out/it/model.onnx").exists(), crate::support::case(line).is_onnx());
        });
    }

    #[test]
    fn a_blind_run_finds_bugs_of_calls_that_reproduce_in_torch_alone() {
        let sandbox = Sandbox::new();
        sandbox.convict("fuzz -b torch --tier calls --cases 2500 --known none --timeout 60s").expect(1);
        sandbox.convict("export --all --to out").expect(0);
        let mut findings = sandbox.findings("reports/latest");
        findings.retain(|own| {
            own["verdict"] == "wrong" && own["flaky"] == false && !crate::support::case(text(own, "case")).is_onnx()
        });
        assert!(!findings.is_empty());
        findings.par_iter().for_each(|own| reproduces(&sandbox.path("out"), own));
    }

    #[test]
    fn an_installed_pytorch_2_11_keeps_the_contract() {
        // These two are what its CPU library needs of CUDA.
        let python =
            python(&[&["--no-deps", "torch==2.11.0", "nvidia-cuda-cupti==13.0.85", "nvidia-cuda-runtime==13.0.96"]]);
        let folder = python.get_envs().find(|own| own.0 == "PYTHONPATH").unwrap().1.unwrap().display().to_string();
        let spec = format!("torch@{folder}/torch");
        assert_eq!(backend(&spec).target.version(), "2.11.0");
        gets_each_call_right(&spec);
        let cases = checkout("corpus/contract.cases");
        Sandbox::new().convict_with("run --timeout 60s -b", &[&spec, cases.to_str().unwrap()]).expect(0);
    }
}
